"""Seeds, duplicates, clusters and tasks in a comparison."""

import re
import shutil
from pathlib import Path

import numpy
import pytest
from endpoint import error
from helpers import SAMPLES, column, judged_answers, scored_run, task_file, values, write_csv
from scipy import stats
from statsmodels.api import OLS
from statsmodels.stats.contingency_tables import mcnemar

import vivid_exp
from vivid_exp.render.summary import print_summary
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.stats.paired import paired_means

BASE = numpy.random.default_rng(0).integers(1, 4, 30).tolist()


def shifted(by, every=1):
    return [own + by * (n % every == 0) for n, own in enumerate(BASE)]


@pytest.mark.slow
def test_seeds_are_one_system_whose_interval_holds_their_spread(lab):
    seeds = [scored_run(lab, "a", shifted(by), f"seed={seed}") for seed, by in enumerate((0, 1, 2))]
    found = vivid_exp.compare(*seeds, scored_run(lab, "b", shifted(1, 2)), out="out")
    (a, b), (pair,) = found["systems"], found["system_pairs"]
    assert (a["name"], len(a["runs"]), a["seed_sd"], b["seed_sd"], b["rank"]) == (
        "a, zero_shot",
        3,
        pytest.approx(1),
        None,
        2,
    )
    assert (a["value"], a["value"] - a["low"] > 1.5, pair["p"] > 0.3) == (
        pytest.approx(numpy.mean(BASE) + 1),
        True,
        True,
    )
    assert (len(found["tables"][0]["runs"]), len(found["pairs"])) == (4, 6)
    assert "seed=" not in Path("out/leaderboard.md").read_text().partition("Table 1a")[0]


@pytest.mark.slow
def test_a_duplicate_changes_nothing(lab):
    runs = [scored_run(lab, name, shifted(1, every)) for name, every in (("a", 2), ("b", 4), ("c", 30))]
    before, after = vivid_exp.compare(*runs), vivid_exp.compare(*runs, shutil.copytree(runs[0].folder, "copy"))
    assert (after["systems"], after["system_pairs"]) == (before["systems"], before["system_pairs"])
    assert [pair for pair in after["pairs"] if "#2" not in pair["a"] + pair["b"]] == before["pairs"]


@pytest.mark.slow
def test_many_systems_may_share_the_highest_mean(lab):
    lab.model.listing.status, lab.judge.script = 404, lambda call: "Score: 1"
    runs = [lab.run(f"model.name={model}") for model in "abcd"]
    runs += [lab.task(SAMPLES / "own/explain.yaml", f"model.name={model}") for model in "abcd"]
    assert "the highest mean is that of 4 systems: " in vivid_exp.compare(*runs)["finding"]


@pytest.mark.slow
def test_a_finding_over_tasks_says_what_it_leaves_out(lab):
    lab.model.listing.status, lab.judge.script = 404, lambda call: "Score: 1"
    runs = [lab.run(f"model.name={model}") for model in "abc"]
    others = [lab.task(SAMPLES / "own/explain.yaml", f"model.name={model}") for model in "ab"]
    assert "among the 2 systems that have a rank in each" in vivid_exp.compare(*runs, *others)["finding"]
    unbounded = vivid_exp.run(*lab.args("judge=none"), scorers=[lambda item, prediction: len(prediction)])
    assert "its headline has no known range" in str(vivid_exp.compare(unbounded, *others)["notes"])


@pytest.mark.slow
def test_several_tasks_get_one_overall_table(lab):
    runs = []
    for model, level in (("m", 2), ("j", 1)):
        lab.judge.script = lambda call, level=level: f"Score: {level}"
        lab.model.script = lambda call: call.body["model"]
        runs += [lab.run(f"model.name={model}"), lab.task(SAMPLES / "own/explain.yaml", f"model.name={model}")]
    overall = vivid_exp.compare(*runs, out="out")["overall"]
    assert [(own["name"], own["rank"], own["value"]) for own in overall] == [
        ("m", 1, pytest.approx(0.7)),
        ("j", 2, pytest.approx(0.35)),
    ]
    assert Path("out/leaderboard.md").read_text().split("\n\n")[1].startswith("**Table O1. Overall")


@pytest.mark.slow
def test_a_cluster_is_one_draw_in_intervals_tests_and_samples(lab):
    passages, given = [n // 5 for n in range(100)], ("task.columns.cluster=passage",)
    scores = [[(own * step) % 6 for own in passages] for step in (1, 5)]
    a, b = (judged_answers(lab, name, own, *given, passage=passages) for name, own in zip("ab", scores, strict=True))
    assert a.summary["metrics"]["mean"] == pytest.approx(
        judged_answers(lab, "one", scores[0][::5]).summary["metrics"]["mean"]
    )
    fit = OLS(numpy.subtract(*scores), numpy.ones(100)).fit(
        cov_type="cluster", cov_kwds={"groups": passages}, use_t=True
    )
    assert vivid_exp.compare(a, b)["pairs"][0]["p"] == pytest.approx(fit.pvalues[0])
    sample = column(judged_answers(lab, "a", scores[0], *given, "limit=12", passage=passages), "cluster")
    assert (len(sample), len(set(sample))) == (15, 3)


@pytest.mark.slow
def test_runs_on_different_samples_are_not_tied_by_their_few_shared_items(lab):
    good, poor = (
        scored_run(lab, name, [own + n % 2 for n in range(60)], "limit=12", f"seed={own}")
        for name, own in (("a", 4), ("b", 0))
    )
    assert [run["tied_with_best"] for run in vivid_exp.compare(good, poor)["tables"][0]["runs"]] == [True, False]


@pytest.mark.parametrize(("rival", "ranks"), [(shifted(-1), [1, 2]), (BASE, [1, None])])
@pytest.mark.slow
def test_a_missing_score_costs_a_rank_only_if_it_could_change_it(lab, rival, ranks):
    runs = scored_run(lab, "a", [error(400, "no"), *BASE[1:]]), scored_run(lab, "b", rival)
    assert [run["rank"] for run in vivid_exp.compare(*runs)["tables"][0]["runs"]] == ranks


def test_discordant_answers_get_the_exact_test_and_an_interval_that_agrees():
    found = paired_means([1] * 12 + [0] * 88, [0] * 12 + [1] * 4 + [0] * 84, 1)
    assert (found.p, round(found.p, 3), found.low <= 0) == (
        pytest.approx(mcnemar([[0, 12], [4, 84]]).pvalue),
        0.077,
        True,
    )


@pytest.mark.slow
def test_rare_high_scores_are_allowed_for_and_medians_and_groups_have_intervals(lab):
    run = scored_run(lab, "m", [0] * 49 + [1])
    assert run.summary["metrics"]["mean"]["high"] > 0.2
    spread = judged_answers(lab, "s", scores := [n / 8 for n in range(40)], theme=[1] * 39 + [2])
    median, expected = spread.summary["metrics"]["median"], stats.quantile_test(scores).confidence_interval()
    assert (median["low"], median["high"]) == pytest.approx(expected)
    vivid_exp.compare(spread, out="out")
    assert re.search(r"\| 2\.38 \(1\.\d\d to 2\.\d\d\) \| 4\.88\? \(", Path("out/leaderboard.md").read_text())


def test_every_format_rounds_alike_and_shows_what_went_wrong(lab):
    run = scored_run(lab, "m", [1, 2, 2, 3, 3, 3, 3, ""])
    vivid_exp.compare(run, out="out")
    assert values(run)["mean"] == 2.125
    assert all(
        "2.12" in (text := Path(f"out/leaderboard.{end}").read_text()) and "1 empty" in text for end in ("md", "tex")
    )
    assert re.search(r",empty,.*\n.*,1,", Path("out/leaderboard.csv").read_text())


@pytest.mark.slow
def test_an_incomplete_or_repeated_seed_changes_nothing_for_its_system(lab):
    runs = [scored_run(lab, "a", shifted(2), "seed=1"), scored_run(lab, "b", BASE)]
    failed = scored_run(lab, "a", [error(400, "no")] * 30, "seed=2")
    again = scored_run(lab, "a", shifted(2, 2), "seed=1", "store_dir=other")
    found = vivid_exp.compare(*runs, failed, again)
    assert [(own["rank"], len(own["runs"]), own["value"]) for own in found["systems"]] == [
        (rank, 1, values(run)["mean"]) for rank, run in enumerate(runs, start=1)
    ]
    assert any(note.startswith("Not counted in their systems") for note in found["tables"][0]["notes"])


@pytest.mark.slow
def test_the_overall_table_goes_by_settings_and_data_and_takes_the_newest_rubric(lab):
    def run(language, model, rubric="Old."):
        Path(language).mkdir(exist_ok=True)
        write_csv(f"{language}/d.csv", [(f"{language} {n}",) for n in range(3)], ("q",))
        keys = {"data": "d.csv", "columns": {"q": "q"}, "prompt": "{{ q }}", "rubric": rubric}
        return lab.task(task_file(f"{language}/t.yaml", **keys), f"model.name={model}")

    lab.model.listing.status, lab.judge.script = 404, lambda call: f"Score: {5 if 'New.' in call.prompt else 0}"
    assert vivid_exp.compare(run("vi", "one/a"), run("ko", "two/a"))["overall"] == []
    runs = [run("vi", "one/a"), run("ko", "one/a"), run("ko", "one/a", "New.")]
    for order in (runs, runs[::-1]):
        assert [(own["name"], own["value"]) for own in vivid_exp.compare(*order)["overall"]] == [("a", 0.5)]


def test_an_edited_headline_is_named(lab):
    path = scored_run(lab, "m", [1, 2]).folder / "summary.json"
    path.write_text(path.read_text().replace('"value": 1.5', '"value": 4.5', 1))
    assert "is not the mean of its scores" in str(vivid_exp.compare(path.parent)["tables"][0]["notes"])


def test_intervals_that_cover_too_seldom_are_called_rough(lab, capsys):
    def rough(text):
        return re.findall(r"With fewer than (.*), a 95% interval is rough", text)

    runs = [scored_run(lab, name, BASE, f"seed={seed}") for name, seed in (("a", 0), ("a", 1), ("b", 0))]
    vivid_exp.compare(*runs, out="out")
    assert rough(Path("out/leaderboard.md").read_text()) == ["5 seeds", "50 items"]
    for run, expected in ((runs[0], ["50 items"]), (scored_run(lab, "a", BASE * 2), [])):
        capsys.readouterr()
        print_summary(SavedRun.load(run.folder))
        assert rough(capsys.readouterr().out) == expected
