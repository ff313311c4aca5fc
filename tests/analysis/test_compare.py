import csv
import json
import re
import subprocess
from pathlib import Path

import numpy
import pytest
from endpoint import error
from helpers import SAMPLES, cli, column, installed, program, scored_run
from scipy import stats

import vivid_exp
from vivid_exp.stats.paired import holm, paired_means

GOOD = [5, 4, 5, 3, 4, 5, 4, 5, 3, 5, 4, 4, 5, 3, 4, 5]
CLOSE = [4, 5, 4, 4, 3, 4, 5, 3, 4, 4, 5, 3, 4, 4, 3, 4]
POOR = [1, 0, 2, 1, 0, 1, 2, 0, 1, 3, 0, 1, 2, 0, 1, 1]


def compare(*runs):
    return vivid_exp.compare(*(run.folder for run in runs), out="out")


@pytest.mark.slow
def test_the_ranking_the_tests_and_the_marks(lab):
    runs = [scored_run(lab, name, scores) for name, scores in {"poor": POOR, "good": GOOD, "close": CLOSE}.items()]
    status, output = cli("compare", "outputs", "--out", "out")
    comparison = json.loads(Path("out/comparison.json").read_bytes())
    (table,), pairs = comparison["tables"], comparison["pairs"]
    assert status == 0
    assert [(row["model"], row["rank"], row["tied_with_best"]) for row in table["runs"]] == [
        *[("good", 1, True), ("close", 2, True), ("poor", 3, False)]
    ]
    expected = [stats.ttest_rel(*scores) for scores in ((GOOD, CLOSE), (GOOD, POOR), (CLOSE, POOR))]
    for pair, test in zip(pairs, expected, strict=True):
        assert (pair["p"], pair["low"], pair["high"]) == pytest.approx((test.pvalue, *test.confidence_interval()))
    assert (pairs[1]["a"], pairs[1]["b"], pairs[1]["difference"]) == ("good, zero_shot", "poor, zero_shot", 3.25)
    assert [pair["p_adjusted"] for pair in pairs] == holm([pair["p"] for pair in pairs])
    mean = runs[1].summary["metrics"]["mean"]
    assert f"4.25* ({mean['low']:.2f} to {mean['high']:.2f})" in output
    assert re.search(r"poor +1\.00  \(", output)
    assert f"a true difference of {table['detectable_difference']:.2f}" in Path("out/leaderboard.md").read_text()
    assert "| good | **4.25**\\* (" in Path("out/leaderboard.md").read_text()
    rows = list(csv.DictReader(Path("out/leaderboard.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert (rows[0]["model"], float(rows[0]["low"]), rows[0]["scored"]) == ("good", mean["low"], "16")
    assert float(rows[0]["theme:love"]) == numpy.mean(GOOD[::2])
    for kind in ("intervals", "distributions", "groups"):
        assert Path(f"out/figures/table1_{kind}.pdf").read_bytes().startswith(b"%PDF")


def test_holms_correction():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])
    assert holm([0.7, 0.6]) == [1, 1]


@pytest.mark.slow
def test_identical_scores_give_a_p_of_1_and_two_names(lab):
    (pair,) = compare(scored_run(lab, "m", GOOD), scored_run(lab, "m", GOOD))["pairs"]
    assert (pair["difference"], pair["p"], pair["p_adjusted"]) == (0, 1, 1)
    assert (pair["a"], pair["b"]) == ("m, zero_shot", "m #2, zero_shot")


def test_a_few_differing_items_are_not_taken_for_proof():
    assert paired_means([1, 1, 1], [0, 0, 0], 1).p == 0.25
    assert paired_means([1] * 4 + [0] * 96, [0] * 100, 1).p == stats.binomtest(4, 4).pvalue


@pytest.mark.parametrize("kind", ["scores from 0 to 5", "right or wrong"])
@pytest.mark.slow
def test_by_simulation_intervals_cover_95_percent_and_false_alarms_stay_near_5(kind):
    random, top = numpy.random.default_rng(0), 5 if kind.startswith("scores") else 1

    def draw(*skills, n=150):
        """Items differ in difficulty, which makes scores skewed, and alike between runs."""
        ease = random.beta(0.6, 1.4, n)  # its mean is 0.3
        return [random.binomial(top, skill * ease).tolist() for skill in skills]

    unequal = [paired_means(*draw(1, 0.7), top) for _ in range(1000)]
    assert 0.935 <= numpy.mean([own.low <= top * 0.09 <= own.high for own in unequal]) <= 0.965
    alone, corrected = [], []
    for _ in range(2000):
        a, b, c = draw(1, 1, 1)
        p_values = [paired_means(*pair, top).p for pair in ((a, b), (a, c), (b, c))]
        alone += [p < 0.05 for p in p_values]
        corrected.append(3 * min(p_values) < 0.05)  # This is Holm's first step, which alone decides on any alarm.
    assert 0.025 <= numpy.mean(alone) <= 0.06  # The exact test for right or wrong stays below 5%.
    assert 0.02 <= numpy.mean(corrected) <= 0.06

    smallest = numpy.median([paired_means(*draw(1, 0.8), top).detectable for _ in range(50)])
    found = [paired_means(*draw(1, 1 - smallest / (0.3 * top)), top).p < 0.05 for _ in range(500)]
    assert 0.73 <= numpy.mean(found) <= 0.87


@pytest.mark.slow
def test_what_is_not_comparable_gets_a_table_of_its_own_with_the_reason(lab):
    Path("rubric.j2").write_text("<bai_lam>{{ prediction }}")
    runs = [
        scored_run(lab, "m", GOOD),
        scored_run(lab, "m", GOOD, "judge.model.name=m"),
        scored_run(lab, "m", GOOD, "judge.template=rubric.j2"),
        scored_run(lab, "m", GOOD[:5]),
    ]
    lab.model.script = lambda call: "A"
    comparison = compare(*runs, lab.task("swordsman_imp", "task.data=sample"))
    reasons = [table["apart_because"] for table in comparison["tables"]]
    assert (comparison["pairs"], reasons[0]) == ([], None)
    for reason, cause in zip(
        reasons[1:], ("judge.model.name is m, not j", "another rubric", "other data", "another task"), strict=True
    ):
        assert cause in reason
        assert cause in Path("out/leaderboard.md").read_text()


@pytest.mark.slow
def test_an_incomplete_run_is_marked_and_never_the_best(lab):
    comparison = compare(scored_run(lab, "lucky", [5, 5, 5, *[error(400, "no")] * 13]), scored_run(lab, "m", CLOSE))
    rows = comparison["tables"][0]["runs"]
    assert [(row["model"], row["rank"], row["complete"]) for row in rows] == [("m", 1, True), ("lucky", None, False)]
    assert comparison["pairs"][0]["n"] == 3
    assert re.search(
        r"lucky \| 5\.00! .* 3/16 .*could end from 0\.94 to 5\.00", Path("out/leaderboard.md").read_text(), re.S
    )


@pytest.mark.slow
def test_samples_repeats_and_saved_answers_are_paired_on_their_shared_items(lab):
    full, part = scored_run(lab, "a", GOOD, "repeats=2"), scored_run(lab, "b", POOR, "limit=6", "judge=none")
    judged = vivid_exp.run(*(arg for arg in lab.args(f"task.predictions={part.folder}") if arg != "task.data=data.csv"))
    comparison = compare(full, judged)
    (pair,), shared = comparison["pairs"], [int(phrase.split()[-1]) for phrase in column(judged, "phrase")]
    assert (pair["n"], pair["difference"]) == (6, pytest.approx(numpy.mean([GOOD[n] - POOR[n] for n in shared])))
    assert pair["b"].startswith("b, zero_shot")
    assert any("different samples" in note for note in comparison["tables"][0]["notes"])


@pytest.mark.slow
def test_runs_of_one_model_are_named_by_what_differs(lab):
    runs = [
        scored_run(lab, "m", GOOD, f"model.temperature={t}", f"prompt={p}")
        for t in (0, 1)
        for p in ("zero_shot", "few_shot")
    ]
    (table,) = compare(*runs)["tables"]
    assert {row["model"] for row in table["runs"]} == {"m temperature=0.0", "m temperature=1.0"}
    assert table["prompts"] == ["zero_shot", "few_shot"]


@pytest.mark.slow
def test_differences_are_on_each_tasks_own_scale(lab):
    runs = []
    for name, answer in {"m": "3", "j": "5"}.items():
        lab.model.script = lambda call, answer=answer: answer
        lab.judge.script = lambda call, answer=answer: f"10점 만점에 {answer}점"
        runs.append(lab.task("koffvqa", "task.data=sample", f"model.name={name}"))
        lab.model.script = lambda call, answer=answer: str(1 + len(call.prompt) % int(answer))
        runs.append(lab.task("summeval", "task.data=sample", f"model.name={name}"))
    koffvqa, summeval = compare(*runs)["pairs"]
    kendalls = [run.summary["metrics"]["kendall"]["value"] for run in runs[1::2]]
    assert (koffvqa["difference"], summeval["test"]) == (20, "jackknife")
    assert summeval["low"] < summeval["difference"] == pytest.approx(max(kendalls) - min(kendalls))


@pytest.mark.slow
def test_the_latex_compiles_and_names_stay_text(lab):
    program("pdflatex"), program("pdftotext")
    installed(["kpsewhich", "booktabs.sty"], "LaTeX's booktabs")
    names = [r"\input{x}_$&%#~^", "[1]<b>|*", "=1+1"]
    compare(*(scored_run(lab, f"'{name}'", scores) for name, scores in zip(names, (GOOD, CLOSE, POOR), strict=True)))
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{out/leaderboard}\end{document}"
    )
    compiled = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], capture_output=True, text=True, errors="replace"
    )
    assert (compiled.returncode, "Overfull" in compiled.stdout) == (0, False), compiled.stdout
    shown = subprocess.run(["pdftotext", "paper.pdf", "-"], capture_output=True, encoding="utf-8").stdout
    assert all(part in shown for part in (r"\input{x}", "[1]<b>|*", "4.25"))
    assert r"| \[1\]&lt;b&gt;\|\* |" in Path("out/leaderboard.md").read_text()
    assert ",'=1+1," in Path("out/leaderboard.csv").read_text(encoding="utf-8")


@pytest.mark.slow
def test_what_is_no_run_is_refused_with_the_cause(lab):
    Path("empty").mkdir()
    assert cli("compar", "empty")[1].endswith("Did you mean compare?\n")
    cut = lab.run().folder
    (cut / "items.jsonl").write_bytes((cut / "items.jsonl").read_bytes().partition(b"\n")[0])
    for folder, message in (("absent", "no folder absent"), ("empty", "holds no run"), (cut, "has 1 of 3 records")):
        with pytest.raises(vivid_exp.ConfigError, match=message):
            vivid_exp.compare(folder)


@pytest.mark.slow
def test_a_lucky_small_sample_is_not_ranked(lab):
    rows = compare(scored_run(lab, "lucky", [5] * 16, "limit=3"), scored_run(lab, "m", GOOD))["tables"][0]["runs"]
    assert [(row["model"], row["rank"]) for row in rows] == [("m", 1), ("lucky", None)]


@pytest.mark.slow
def test_other_sampling_of_the_judge_and_other_numbers_of_options_are_not_comparable(lab):
    sampled = [scored_run(lab, "m", GOOD[:2], "judge.aggregation=sampling", f"judge.samples={n}") for n in (1, 2)]
    lab.model.script, quizzes = lambda call: "A", []
    for count in (1, 3):
        definition = (SAMPLES / "own/choose.yaml").read_text().replace("distractors: 3", f"distractors: {count}")
        Path("quiz.yaml").write_text(definition)
        quizzes.append(lab.task("quiz.yaml", f"task.data={SAMPLES}/own/idioms.csv"))
    tables = compare(*sampled, *quizzes)["tables"]
    assert "judge.samples is 1, not 2" in tables[1]["apart_because"]
    assert "4 drawn" in tables[3]["apart_because"]
