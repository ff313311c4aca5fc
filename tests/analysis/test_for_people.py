"""Rankings that hold for people: corrected comparisons, sheets by item, panels and raters."""

import json
import re
from collections import Counter
from pathlib import Path

import krippendorff
import numpy
import pandas
import pytest
from helpers import (
    SAMPLES,
    cli,
    corrected_mean,
    filled,
    judged_answers,
    last_sweep,
    read_csv,
    scored_run,
    values,
    write_csv,
)
from scipy import stats
from sklearn.metrics import cohen_kappa_score

import vivid_exp
from vivid_exp.stats.raters import alternative_annotator_test, p_skipped_at_random

pytestmark = pytest.mark.usefixtures("quick_bootstrap")
RANDOM = numpy.random.default_rng(0)
TRUTH, NOISE = RANDOM.integers(1, 4, 90).tolist(), RANDOM.integers(0, 2, (4, 90)).tolist()


def said(row):
    return int(re.findall(r"\((\d)\)", row["prediction"])[0])


@pytest.mark.slow
def test_a_claim_holds_is_reversed_or_is_refuted(lab):
    def run(name, by_judge, by_people, noise):
        people = [
            own + by_people + more if n < 40 else None for n, (own, more) in enumerate(zip(TRUTH, noise, strict=True))
        ]
        return judged_answers(lab, name, [own + by_judge for own in TRUTH], people=people)

    found = vivid_exp.compare(
        run("flatterer", 2, 0, NOISE[0]), run("good", 1, 1, NOISE[1]), run("plain", 0, 0, NOISE[2]), out="out"
    )
    corrected = {(pair["a"][:4], pair["b"][:4]): pair["corrected"] for pair in found["pairs"]}
    assert {names: own["claim"] for names, own in corrected.items()} == {
        ("flat", "good"): "reversed",
        ("flat", "plai"): "refuted",
        ("good", "plai"): "holds",
    }
    gaps, own = numpy.subtract(NOISE[0], NOISE[1])[:40] - 1, corrected["flat", "good"]
    assert (own["difference"], own["rated"]) == (pytest.approx(gaps.mean()), 40)
    assert (own["low"], own["high"]) == pytest.approx(stats.ttest_1samp(gaps, 0).confidence_interval(), abs=0.01)
    text = Path("out/leaderboard.md").read_text()
    assert re.match(
        r"For people, good is [^\n]*\n\n\*\*Table 1\. [^\n]*as people would give it[^\n]*\n\n.*\n.*\n\| good", text
    )
    assert all(part in text for part in ("reversed for people", "holds for people", "people refute"))
    assert re.findall(r"With fewer than (.*), a 95% interval is rough", text) == ["100 rated answers"]


@pytest.mark.slow
def test_the_correction_is_ppi_pythons():
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    judge = RANDOM.normal(size=3000)
    people = 0.3 + 0.6 * judge + RANDOM.normal(size=3000)
    found = corrected_mean(judge, people[:400], (-9, 9))
    given = people[:400], judge[:400], judge[400:]
    expected = [ppi_mean_pointestimate(*given), *ppi_mean_ci(*given, alpha=0.05)]
    assert [found.value, found.low, found.high] == pytest.approx(numpy.ravel(expected), abs=0.004)


@pytest.mark.slow
def test_a_sheet_draws_items_across_runs_and_a_second_round_adds_to_the_first(lab, capsys):
    lab.use_items(60)
    lab.model.script, lab.model.listing.status = (
        lambda call: f"{call.body['model']} ({(int(call.phrase.split()[-1]) * ord(call.body['model'])) % 5})",
        404,
    )
    lab.judge.script = lambda call: f"Điểm: {call.prompt.rpartition('(')[2][0]}"
    assert cli("-m", *lab.args("model.name=a,b,c"))[0] == 0
    first = read_csv(vivid_exp.sheet(last_sweep(), out="1.csv", n=36))
    assert re.search(r"cover 12 items, each in all 3 runs.*a difference of about \d", capsys.readouterr().out)
    further = read_csv(vivid_exp.sheet(last_sweep(), out="2.csv", n=36, exclude="1.csv"))
    assert set(Counter(row["phrase"] for row in first + further).values()) == {3}
    vivid_exp.agree(
        last_sweep(), filled("1.csv", "anna1.csv", lambda row: {"score": said(row) + 1, "comment": "too curt"})
    )
    assert read_csv(vivid_exp.sheet(last_sweep(), out="3.csv", n=36)) == further
    found = vivid_exp.agree(last_sweep(), filled("2.csv", "anna2.csv", said))
    comparison = json.loads((last_sweep() / "comparison.json").read_bytes())
    assert (found["n"], [pair["corrected"]["rated"] for pair in comparison["pairs"]]) == (72, [24] * 3)
    assert "anna1: too curt" in (last_sweep() / "report.html").read_text()


@pytest.mark.slow
def test_files_are_one_raters_only_if_the_user_says_so(lab):
    run = scored_run(lab, "m", TRUTH[:20])
    vivid_exp.sheet(run, out="s.csv")
    for name, part in {"x": range(10), "y": range(10, 20), "z": range(20), "w": range(5, 20)}.items():
        places = iter(range(20))
        filled("s.csv", f"{name}.csv", lambda row, part=part, places=places: said(row) if next(places) in part else "")

    def raters(*files, **options):
        vivid_exp.agree(run, *files, **options)
        return {
            name for own in json.loads((run.folder / "agreement.json").read_bytes())["ratings"].values() for name in own
        }

    assert (raters("x.csv", "y.csv"), raters("x.csv", "y.csv", "z.csv")) == ({"x", "y"}, {"x", "y", "z"})
    assert raters("z.csv", raters={"lan": ["x.csv", "w.csv"]}) == {"lan", "z"}


def test_a_sheet_over_two_rubrics_is_refused(lab):
    Path("r.j2").write_text("Strictly: <bai_lam>{{ prediction }}")
    with pytest.raises(vivid_exp.ConfigError, match=r"2 rubrics.*r\.j2"):
        vivid_exp.sheet(scored_run(lab, "m", TRUTH[:3]), scored_run(lab, "m", TRUTH[:3], "judge.template=r.j2"))


@pytest.mark.parametrize("skips_hard_rows", [True, False])
@pytest.mark.slow
def test_a_rater_who_skips_hard_rows_gets_a_warning_and_no_correction(lab, skips_hard_rows):
    run, places = scored_run(lab, "m", [n % 6 for n in range(90)]), iter(range(90))
    sheet = filled(
        vivid_exp.sheet(run, out="s.csv"),
        "r.csv",
        lambda row: "" if (said(row) in (2, 3) if skips_hard_rows else next(places) > 59) else said(row),
    )
    found = vivid_exp.agree(run, sheet)
    assert ("not at random" in str(found["warnings"]), found["runs"][0]["corrected_mean"] is None) == (
        skips_hard_rows,
    ) * 2


def test_skipping_at_random_is_seldom_taken_for_more():
    draws = (RANDOM.integers(0, 6, 200) for _ in range(200))
    assert numpy.mean([p_skipped_at_random(own[:150], own[150:]) < 0.03 for own in draws]) <= 0.05


@pytest.mark.slow
def test_the_rated_mean_takes_in_blank_answers_and_repeats_are_no_further_ratings(lab):
    run = scored_run(lab, "m", [4] * 12 + [""] * 12, "repeats=5")
    found = vivid_exp.agree(run, filled(vivid_exp.sheet(run, out="s.csv"), "r.csv", lambda row: 3))
    assert (found["n"], found["runs"][0]["rated_mean"]["value"]) == (12, 1.5)
    few = scored_run(lab, "few", [1, 2, 3], "repeats=5", says="Khác")
    assert (
        vivid_exp.agree(few, filled(vivid_exp.sheet(few, out="t.csv"), "u.csv", said))["runs"][0]["corrected_mean"]
        is None
    )


def test_half_points_have_a_kappa_and_lines_above_a_table_move_no_interval():
    judge, people = numpy.array(TRUTH) + numpy.array(NOISE[0]) / 2, numpy.array(TRUTH) + numpy.array(NOISE[1]) / 2
    found = vivid_exp.agree(
        write_csv("t.csv", zip(judge, people, strict=True), ("judge", "human")), judge="judge", human="human"
    )
    assert found["metrics"]["kappa"]["value"] == pytest.approx(cohen_kappa_score(2 * judge, 2 * people))
    Path("u.csv").write_text("Ratings,\n\n" + Path("t.csv").read_text().replace("\n", "\n\n", 7))
    assert vivid_exp.agree("u.csv", judge="judge", human="human")["metrics"] == found["metrics"]


@pytest.mark.slow
def test_agree_takes_summeval_runs_and_gives_koffvqas_bias_on_its_means_scale(lab):
    lab.model.script = lambda call: f"Score: {len(call.prompt) % 4 + 1}"
    assert cli("agree", lab.task("summeval", "task.data=sample").folder)[0] == 0
    lab.model.script, lab.judge.script = lambda call: "빨간 원입니다.", lambda call: "10점 만점에 7점"
    run = lab.task("koffvqa", "task.data=sample")
    found = vivid_exp.agree(run, filled(vivid_exp.sheet(run, out="s.csv"), "r.csv", lambda row: 5))
    assert (values(run)["mean"], found["metrics"]["bias"]["value"]) == (70, 20)


@pytest.mark.slow
def test_on_hanna_the_panel_beats_the_best_judge_and_alpha_is_krippendorffs(real_data):
    judges = [f"relevance_{name}" for name in ("beluga_13b", "orcaplatypus", "mistral_7b", "llama_13b", "chatgpt")]
    people, path = [f"relevance_human_{n}" for n in (1, 2, 3)], real_data / "hanna/ratings.csv"
    found = vivid_exp.agree(path, judge=judges, human=people, cluster="prompt_id")
    (panel,), alpha = found["panels"], found["judges"][0]["metrics"]["raters_alpha"]["value"]
    assert (round(panel["metrics"]["pearson"]["value"], 6), panel["best_judge"], panel["beats_best"]) == (
        0.54035,
        judges[1],
        True,
    )
    assert (round(alpha, 6), alpha) == (
        0.137547,
        pytest.approx(krippendorff.alpha(pandas.read_csv(path)[people].T.to_numpy())),
    )


@pytest.mark.slow
def test_on_llmbar_it_does_not(real_data):
    rows = pandas.read_csv(real_data / "llmbar/winners.csv")
    rows["winner"] = rows.filter(like="winner_when").fillna(1.5).mean(axis=1)
    (table := rows.pivot(index=["id", "human_label"], columns="judge", values="winner")).to_csv("t.csv")
    (panel,) = vivid_exp.agree("t.csv", judge=list(table), human="human_label")["panels"]
    assert (panel["best_judge"], panel["beats_best"]) == ("GPT-4", False)


@pytest.mark.slow
def test_judges_of_the_same_answers_make_a_panel(lab):
    runs = []
    for judge, noise in zip("jm", NOISE, strict=False):
        lab.judge.script = lambda call, noise=noise: f"Điểm: {TRUTH[n := int(call.phrase.split()[-1])] + 2 * noise[n]}"
        write_csv(
            "a.csv",
            [(f"câu {n}", "x", "y", own) for n, own in enumerate(TRUTH)],
            ("phrase", "reference", "prediction", "p"),
        )
        runs.append(
            vivid_exp.run(*lab.judging("task.predictions=a.csv", "task.columns.rating=p", f"judge.model.name={judge}"))
        )
    (panel,), mean = vivid_exp.compare(*runs)["panels"], numpy.add(TRUTH, numpy.add(*NOISE[:2]))
    assert (panel["runs"][0]["value"], panel["metrics"]["pearson"]["value"]) == pytest.approx(
        (mean.mean(), stats.pearsonr(mean, TRUTH).statistic)
    )
    assert vivid_exp.agree(*runs)["panels"][0]["against_best"] == panel["against_best"]


def test_the_alternative_annotator_test_passes_a_good_judge_and_fails_a_poor_one():
    ratings = [{f"r{k}": own + NOISE[k][n] - NOISE[3][(n + k) % 90] for k in range(3)} for n, own in enumerate(TRUTH)]
    good, poor = (alternative_annotator_test(judge, ratings, 0.1) for judge in (TRUTH, TRUTH[::-1]))
    closer = [
        sum((TRUTH[n] - o) ** 2 - (own[r] - o) ** 2 for k, o in own.items() if k != r) <= 0
        for n, own in enumerate(ratings)
        for r in own
    ]
    assert (good.winning_rate, poor.winning_rate, good.advantage_probability) == (
        1,
        0,
        pytest.approx(numpy.mean(closer)),
    )
    assert alternative_annotator_test(TRUTH[:29], ratings[:29], 0.1) is None


def test_the_audit_fails_a_judge_that_rewards_length(lab):
    def verdict(call):
        reference, answer = re.search(r"reference: (.*)\n<answer_to_grade>\n(.*)", call.prompt).groups()
        return f"Score: {2 if answer.startswith(reference) or len(answer) > 250 else 0}"

    lab.judge.script = verdict
    result = vivid_exp.run(*lab.judging(f"task={SAMPLES / 'own/explain.yaml'}", "judge.audit=true", "limit=3"))
    assert result.summary["verdict"]["text"].startswith(
        "This judge fails the audit: it rewards the length of a wrong answer"
    )
