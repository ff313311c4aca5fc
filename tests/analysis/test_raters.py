"""Real raters: unequal ones, sheets of their own, several rounds, and ratings that have taught the judge."""

import json
import re
from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy
import pandas
import pytest
from helpers import SAMPLES, between, column, filled, judged_answers, read_csv, task_file, write_csv, write_jsonl
from sklearn.metrics import cohen_kappa_score
from statsmodels.formula.api import ols
from statsmodels.stats.multitest import multipletests

import vivid_exp
from vivid_exp import ConfigError
from vivid_exp.analysis.guide import for_people
from vivid_exp.stats.corrected import Answer, correct, linked_runs, rated_needed, share_of_round
from vivid_exp.stats.paired import holm

pytestmark = pytest.mark.usefixtures("quick_bootstrap")
TRUTH, *NOISE = numpy.random.default_rng(0).integers([[3], [2], [2], [2]], size=(4, 90)).tolist()


def said(row):
    return int(re.findall(r"\((\d)\)", row["prediction"])[0])


def with_ratings(judge, ratings):
    """`judge` has a row of scores for each run, and `ratings` are by run and item."""
    return [[Answer(i, i, x, ratings.get((run, i), {})) for i, x in enumerate(row)] for run, row in enumerate(judge)]


def test_a_lenient_raters_sheet_on_two_runs_lifts_neither():
    random = numpy.random.default_rng(0)
    people = numpy.array([3, 2.5, 2, 1.5])[:, None] + random.normal(size=100) + random.normal(0, 0.3, (4, 100))
    judge = people + random.normal(size=(4, 100))
    ratings = {(run, i): {"strict": people[run, i]} for run in range(4) for i in range(20)}
    ratings |= {(run, i): {"lenient": people[run, i] + 2} for run in (2, 3) for i in range(20, 70)}
    fit = correct(with_ratings(judge, ratings), (-9, 9))
    means = [fit.mean(run).value for run in range(4)]
    assert numpy.diff(means) == pytest.approx([-0.5] * 3, abs=0.15)
    for a, b in combinations(range(4), 2):
        assert fit.difference(a, b, 100).difference == pytest.approx(means[a] - means[b])

    rows = [(*scores.values(), judge[run, i], run, i) for (run, i), scores in ratings.items()]
    effects = ols("y ~ x + C(run) + C(item)", pandas.DataFrame(rows, columns=["y", "x", "run", "item"])).fit().params
    expected = effects["C(run)[T.3]"] + effects["x"] * (judge[3] - judge[0]).mean()
    assert means[3] - means[0] == pytest.approx(expected, abs=1e-6)


def test_runs_that_different_people_rated_share_no_fit():
    ratings = {(run, i): {"ab"[run // 2]: 1} for run in range(3) for i in range(12)} | {(3, 0): {"a": 1}}
    assert linked_runs(with_ratings(numpy.ones((4, 20)), ratings)) == [[0, 1], [2]]


def test_blank_answers_to_the_hard_items_do_not_bias_a_mean():
    people = numpy.tile([1.0, 5.0], 200)
    answering = [Answer(i, i, 3, {"r": score} if i < 40 else {}) for i, score in enumerate(people)]
    blank_if_hard = [
        answer if people[answer.item] == 5 else Answer(answer.item, answer.item, 0, {}, True) for answer in answering
    ]
    fit = correct([answering, blank_if_hard], (0, 5))
    assert [fit.mean(run).value for run in (0, 1)] == pytest.approx([3, 2.5])


def test_the_ratings_needed_do_settle_it_four_times_in_five():
    def gap(rated, seed):
        gaps = numpy.random.default_rng(seed).normal(0.4, 1, rated)
        ratings = {(run, i): {"r": run * gaps[i]} for run in (0, 1) for i in range(rated)}
        return correct(with_ratings(numpy.zeros((2, rated)), ratings), (-9, 9)).difference(1, 0, 2000)

    typical = min(
        (gap(20, seed) for seed in range(100)), key=lambda it: abs(it.difference - 0.4) + abs(it.error - 20**-0.5)
    )
    needed = rated_needed(typical, 20, 0, 0.05)
    assert 0.7 < numpy.mean([gap(needed, seed).p < 0.05 for seed in range(150)]) < 0.9


def test_the_rounds_together_take_the_whole_risk_and_holm_is_statsmodels():
    assert 0.98 < sum(map(share_of_round, range(1, 1000))) < 1
    p_values = [0.04, 0.001, 0.5, 0.02, 0.02, 0.9]
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


@pytest.fixture
def runs(lab):
    return [judged_answers(lab, name, numpy.add(TRUTH, NOISE[n]) + n // 2) for n, name in enumerate("abc")]


def test_each_rater_gets_a_sheet_of_mostly_other_items_that_carries_the_name(runs):
    paths = vivid_exp.sheet(*runs, out="s.csv", n=60, raters=["an", "Bình", "chi"])
    assert [path.name for path in paths] == ["s_an.csv", "s_Bình.csv", "s_chi.csv"]
    sheets = list(map(read_csv, paths))
    assert [len(rows) for rows in sheets] == [60] * 3
    assert Counter(Counter(row["phrase"] for rows in sheets for row in rows).values()) == {9: 3, 3: 51}

    alone = vivid_exp.agree(*runs, filled(paths[1], "returned.csv", said))
    assert (alone["named_raters"], all(run["corrected_mean"] for run in alone["runs"])) == (["Bình"], True)
    others = [filled(paths[n], f"{n}.csv", lambda row, n=n: min(5, said(row) + n // 2)) for n in (0, 2)]
    found = vivid_exp.agree(*runs, *others)
    assert (found["n"], found["rounds"], found["certifies"], len(found["raters"])) == (162, 1, True, 3)
    assert found["worst"][0]["inputs"].keys() == {"phrase", "reference"}

    comparison = vivid_exp.compare(*runs)
    rows = {row["name"]: row for row in comparison["tables"][0]["runs"]}
    for pair in comparison["pairs"]:
        a, b = rows[pair["a"]], rows[pair["b"]]
        gap = a["metrics"]["corrected_mean"]["value"] - b["metrics"]["corrected_mean"]["value"]
        assert pair["corrected"]["difference"] == pytest.approx(gap)
        assert (gap > 0) == (a["corrected_rank"] < b["corrected_rank"])


@pytest.mark.parametrize(("raters", "message"), [(["a", "A"], "twice"), (["a/b"], "cannot"), (["a", ""], "cannot")])
def test_a_raters_name_must_fit_a_files(lab, raters, message):
    with pytest.raises(ConfigError, match=message):
        vivid_exp.sheet(judged_answers(lab, "a", [1, 2]), raters=raters)


def test_a_later_round_has_less_risk_to_take_however_the_sheets_are_given(lab):
    def rate(row):
        return min(5, said(row) + NOISE[2][int(row["phrase"].split()[1])] * row["prediction"].startswith("a"))

    runs, copies = (
        [judged_answers(lab, name, numpy.add(TRUTH, NOISE[n])) for n, name in enumerate("ab")] for _ in "12"
    )
    sheets = []
    for number in (1, 2, 3):
        sheets.append(filled(vivid_exp.sheet(*runs, out=f"{number}.csv", n=24), f"round{number}.csv", rate))
        assert vivid_exp.agree(*runs, sheets[-1])["rounds"] == number
    assert vivid_exp.agree(*runs, *sheets)["rounds"] == vivid_exp.agree(*copies, *sheets)["rounds"] == 3
    found = vivid_exp.compare(*runs)["pairs"][0]["corrected"]
    assert (found["rounds"], found["p_adjusted"]) == (3, pytest.approx(15 * found["p"]))


def test_two_rounds_of_two_raters_are_never_four_raters(lab):
    run = judged_answers(lab, "a", TRUTH)
    blanks = [vivid_exp.sheet(run, out="1.csv", n=40), vivid_exp.sheet(run, out="2.csv", n=40, exclude="1.csv")]
    files = [
        filled(blank, f"{name}.csv", said) for blank, names in zip(blanks, ("pq", "rs"), strict=True) for name in names
    ]
    found = vivid_exp.agree(run, *files)
    assert ("alt_test" in found, "whether p and r are one person" in found["left_out"]["alt_test"]) == (False, True)
    named = vivid_exp.agree(run, raters={"an": files[::2], "chi": files[1::2]})
    assert ("alt_test" in named, [pair["n"] for pair in named["raters"]]) == (False, [80])


def test_a_claim_that_the_judge_never_made_is_not_reversed(lab):
    a = judged_answers(lab, "a", [TRUTH[0] + 1, *TRUTH[1:]], people=numpy.add(TRUTH, NOISE[0]).tolist())
    b = judged_answers(lab, "b", TRUTH, people=(numpy.add(TRUTH, NOISE[1]) + 1).tolist())
    (pair,) = vivid_exp.compare(a, b, out="out")["pairs"]
    assert (pair["a"][0], pair["corrected"]["claim"]) == ("a", "people_only")
    assert "only people tell them apart: b, saved answers leads" in Path("out/leaderboard.md").read_text()


def test_several_runs_answers_to_one_item_are_one_draw_on_a_sheet(lab):
    runs = [judged_answers(lab, name, [2 * score for score in TRUTH[:25]]) for name in "abcd"]
    mean = vivid_exp.run(*lab.judging(f"task.predictions={vivid_exp.sheet(*runs, out='s.csv')}")).summary["metrics"][
        "mean"
    ]
    assert mean == pytest.approx(runs[0].summary["metrics"]["mean"])


def test_tasks_on_the_same_items_do_not_narrow_the_overall_score(lab):
    lab.model.script = lambda call: call.prompt
    lab.judge.script = lambda call: f"Score: {between('answer_to_grade', call.prompt)[-1]}"

    def run(name):
        data = write_csv(f"{name}.csv", [(f"{name}{n}", f"item {n} {TRUTH[n]}") for n in range(60)], ("id", "q"))
        task = task_file(
            f"{name}.yaml", data=data, columns={name: "q"}, prompt=f"{name} {{{{ {name} }}}}", rubric="Fair."
        )
        return lab.task(task)

    first, same_items = run("x"), run("y")
    (overall,), mean = vivid_exp.compare(first, same_items)["overall"], first.summary["metrics"]["mean"]
    assert 5 * (overall["high"] - overall["low"]) == pytest.approx(mean["high"] - mean["low"])


def test_a_checklist_is_rated_by_criterion(lab):
    criteria = [
        {"criterion": "kind", "points": 3},
        {"criterion": "short", "points": 1},
        {"criterion": "rude", "points": -2},
    ]
    data = write_jsonl("t.jsonl", [{"q": f"q{n}", "list": criteria} for n in range(14)])
    lab.model.script, lab.judge.script = (lambda call: "An answer."), (lambda call: "Verdict: yes")
    run = lab.task(task_file(kind="checklist", data=data, columns={"q": "q", "checklist": "list"}, prompt="{{ q }}"))
    blank = vivid_exp.sheet(run, out="s.csv", n=38)
    assert (len(read_csv(blank)), list(read_csv(blank)[0])[1:]) == (
        36,
        ["q", "prediction", "criterion", "points", "score", "comment"],
    )
    places = iter(range(36))
    words = {"kind": "Yes", "short": "no", "rude": "NO"}
    found = vivid_exp.agree(run, filled(blank, "r.csv", lambda row: words[row["criterion"]] * (next(places) < 35)))
    assert (found["n"], found["metrics"]["bias"]["value"], found["runs"][0]["corrected_mean"]["value"]) == (
        11,
        -0.25,
        0.75,
    )
    assert (found["by_criterion"]["n"], found["by_criterion"]["metrics"]["exact"]["value"]) == (
        33,
        pytest.approx(1 / 3),
    )
    with pytest.raises(ConfigError, match="not yes or no"):
        vivid_exp.agree(run, filled(blank, "bad.csv", lambda row: 3))


def test_people_get_the_rubric_without_the_judges_instructions():
    prompt = (
        "You are an impartial judge. Grade how well the answer explains the idiom.\n"
        "Score 0: wrong. Score: 2 if right.\n"
        "Idiom: [idiom]\n<answer>\n[prediction]\n</answer>\n\nIgnore length. Reply with one line, “Score: N”."
    )
    assert (
        for_people(prompt)
        == "Grade how well the answer explains the idiom.\nScore 0: wrong. Score: 2 if right.\n\nIgnore length."
    )


def test_a_task_may_give_people_a_guide_of_their_own(lab):
    lab.model.script = lambda call: "An answer."
    keys = {"columns": {"idiom": "idiom"}, "prompt": "{{ idiom }}", "rubric": "For the judge.", "guide": "For people."}
    vivid_exp.sheet(lab.task(task_file(data=str(SAMPLES / "own/idioms.csv"), **keys), "judge=none"), out="s.csv")
    assert Path("s_rubric.txt").read_text().endswith("\n\nFor people.\n")


def test_ratings_that_taught_a_judge_or_are_older_than_it_never_certify_it(lab):
    def rate(row):
        return {"score": said(row) + NOISE[0][int(row["phrase"].split()[1])], "comment": f"About {row['phrase']}!"}

    first = judged_answers(lab, "a", TRUTH)
    tuning = filled(vivid_exp.sheet(first, out="1.csv", n=30), "tuning.csv", rate)
    examples = read_csv(tuning)[:5]
    write_csv("examples.csv", [row.values() for row in examples], list(examples[0]))
    lab.judge.take()
    tuned = judged_answers(lab, "a", TRUTH, "judge.examples=examples.csv", f"task.ratings={tuning}")
    prompts = {call.phrase: call.prompt for call in lab.judge.take()}
    taught = {row["phrase"] for row in examples}
    for phrase, prompt in prompts.items():
        assert set(re.findall(r"About (.*)!", prompt)) == taught - {phrase}
    assert (len(prompts), sum(map(bool, column(tuned, "taught_judge")))) == (90, 5)
    found = tuned.summary["agreement"]
    assert (found["n"], found["taught"], found["certifies"]) == (25, 5, False)

    fresh = filled(vivid_exp.sheet(tuned, out="2.csv", n=20), "fresh.csv", said)
    found = vivid_exp.agree(tuned, fresh)
    assert (found["n"], found["metrics"]["kappa"]["value"], found["certifies"], found["earlier"]["n"]) == (
        20,
        1,
        True,
        25,
    )

    def other_examples(row):
        return 5 if row["phrase"] in taught else rate(row)

    again = vivid_exp.agree(tuned, filled("1.csv", "tuning.csv", other_examples))
    assert again["runs"][0]["corrected_mean"] == found["runs"][0]["corrected_mean"] is not None
    (judges,) = vivid_exp.compare(first, tuned)["judges"]
    assert (judges["certifies"], [judge["n"] for judge in judges["judges"]]) == (True, [20, 20])


def test_examples_must_be_rated_rows_of_this_task(lab):
    write_csv("other.csv", [("x", "y", 3)], ("question", "prediction", "score"))
    write_csv("blank.csv", [("x", "y", "z", "")], ("phrase", "reference", "prediction", "score"))
    for name, message in {"other.csv": "has no column phrase", "blank.csv": "No score", "gone.csv": "no sheet"}.items():
        with pytest.raises(ConfigError, match=message):
            lab.run(f"judge.examples={name}")


def test_two_task_files_give_the_difference_in_kappa_and_no_overall_table(lab):
    data = write_csv("d.csv", [(f"item {n}",) for n in range(90)], ["q"])
    scores = {"strict": TRUTH, "vague": numpy.add(TRUTH, NOISE[0])}
    lab.model.script = lambda call: f"On {call.prompt}"
    lab.judge.script = lambda call: (
        f"Score: {scores[call.prompt.split()[0]][int(re.findall(r'item (.*)', call.prompt)[0])]}"
    )
    runs = [
        lab.task(task_file(f"{name}.yaml", data=data, columns={"q": "q"}, prompt="{{ q }}", rubric=name))
        for name in scores
    ]
    sheet = filled(vivid_exp.sheet(runs[0], out="s.csv"), "r.csv", lambda row: TRUTH[int(row["q"].split()[1])])
    (pair,) = vivid_exp.agree(*runs, sheet)["pairs"]
    assert (pair["measure"], pair["difference"]) == ("kappa", pytest.approx(1 - cohen_kappa_score(*scores.values())))
    assert 0 < pair["low"] < pair["difference"] < pair["high"]
    found = vivid_exp.compare(*runs, out="out")
    assert (found["overall"], found["judges"][0]["pairs"][0]["low"]) == ([], pair["low"])
    assert re.search(
        rf"rubric=vague\.yaml.*{pair['difference']:.3f} \({pair['low']:.3f}", Path("out/leaderboard.md").read_text()
    )


def test_a_named_sheet_never_removes_a_rating_and_a_renamed_rater_counts_once(lab):
    def stored():
        ratings = json.loads((run.folder / "agreement.json").read_bytes())["ratings"]
        return Counter(rater for by_rater in ratings.values() for rater in by_rater)

    run = judged_answers(lab, "a", TRUTH)
    blank = vivid_exp.sheet(run, out="s.csv", n=20)
    vivid_exp.agree(run, raters={"lan": [filled(blank, "1.csv", said)]})
    vivid_exp.agree(run, raters={"minh": [filled(blank, "2.csv", lambda row: 3)]})
    places = iter(range(20))
    vivid_exp.agree(run, raters={"LAN": [filled(blank, "old.csv", lambda row: said(row) if next(places) < 5 else "")]})
    assert stored() == {"lan": 20, "minh": 20}
    vivid_exp.agree(run, raters={"Lan Anh": ["1.csv"]})
    assert (stored(), Path("mlflow.db").exists()) == ({"Lan Anh": 20, "minh": 20}, False)


def test_a_sheet_whose_answers_were_sorted_alone_is_refused(lab):
    run = judged_answers(lab, "a", TRUTH)
    blank = vivid_exp.sheet(run, out="s.csv", n=20)
    texts = iter(sorted(row["prediction"] for row in read_csv(blank)))
    with pytest.raises(ConfigError, match="show another answer than their id names"):
        vivid_exp.agree(run, filled(blank, "r.csv", lambda row: {"prediction": next(texts), "score": 1}))


def test_two_tasks_on_the_same_answers_keep_their_own_ratings(lab):
    data = write_csv("d.csv", [(f"item {n}",) for n in range(12)], ["q"])
    lab.model.script, lab.judge.script = (lambda call: f"On {call.prompt}"), (lambda call: "Score: 3")
    runs, sheets = [], []
    for name, score in {"coherence": 1, "fluency": 5}.items():
        runs.append(lab.task(task_file(f"{name}.yaml", data=data, columns={"q": "q"}, prompt="{{ q }}", rubric=name)))
        blank = vivid_exp.sheet(runs[-1], out=f"{name}.csv")
        sheets.append(filled(blank, f"{name}_filled.csv", lambda row, score=score: score))
    vivid_exp.agree(*runs, sheets[0])
    assert not (runs[1].folder / "agreement.json").exists()
    vivid_exp.agree(*runs, *sheets)
    found = vivid_exp.compare(*runs)
    assert [table["runs"][0]["metrics"]["corrected_mean"]["value"] for table in found["tables"]] == pytest.approx(
        [1, 5]
    )
    assert [subject["judges"][0]["metrics"]["bias"]["value"] for subject in found["judges"]] == [2, -2]
    assert (len(found["overall"]), found["panels"]) == (1, [])


def test_people_keep_every_line_that_says_what_a_score_means():
    levels = "5: The reply is valid JSON.\nScore 3: It does not answer in JSON. Output is missing."
    assert for_people(f"{levels}\nReturn JSON only.") == levels
