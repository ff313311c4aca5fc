"""Sheets, the judges' table, the audit, and a change of judge."""

import csv
import json
import re
from pathlib import Path

import numpy
import openpyxl
import pytest
from endpoint import error
from helpers import SAMPLES, cli, column, items, last_sweep, mlflow_runs, scored_run, sweep_summaries, write_csv
from sklearn.metrics import cohen_kappa_score

import vivid_exp

pytestmark = pytest.mark.usefixtures("quick_bootstrap")
SCORES = [1 + n * 7 % 5 for n in range(40)]


def said(text):
    """The score that `scored_run` wrote into an answer."""
    return int(text.rpartition("(")[2][0])


def draw(run, name="ratings.xlsx", size=20, seed=0):
    vivid_exp.sheet(run, out=name, n=size, seed=seed)
    return name


def fill(blank, name, rate, rows=None):
    """As a rater might: some rows only, and sorted another way."""
    header, *lines = (list(row) for row in openpyxl.load_workbook(blank).active.iter_rows(values_only=True))
    for line in lines[:rows]:
        line[-2] = rate(line[-3])
    workbook = openpyxl.Workbook()
    for line in [header, *sorted(lines, key=lambda line: line[1])]:
        workbook.active.append(line)
    workbook.save(name)
    return name


@pytest.mark.slow
def test_a_sheet_is_blind_seeded_validated_and_never_overwritten(lab):
    run = scored_run(lab, "secret-model", [*SCORES, "", "=1+1 (3)"])
    status, output = cli("sheet", run.folder)
    workbook = openpyxl.load_workbook("ratings.xlsx")
    header, *rows = workbook["ratings"].iter_rows(values_only=True)
    assert (status, "41 of the 41" in output) == (0, True)
    assert header == ("id", "phrase", "reference", "prediction", "score", "comment")
    assert {row[4] for row in rows} == {None}
    assert not re.search("secret|Điểm", str(rows))
    assert {cell.data_type for cell in workbook["ratings"]["D"]} == {"s"}
    (rule,) = workbook["ratings"].data_validations.dataValidation
    assert (rule.type, rule.formula1, rule.formula2, str(rule.sqref)) == ("whole", "0", "5", "E2:E42")
    assert "5 = đúng và đủ" in str(list(workbook["rubric"].values))
    assert cli("sheet", run.folder) == (
        2,
        "Error: ratings.xlsx exists, and may hold ratings. Choose another name with --out.\n",
    )

    def ids(name, seed):
        return [row["id"] for row in csv.DictReader(Path(draw(run, name, 5, seed)).read_text("utf-8-sig").splitlines())]

    assert ids("a.csv", 0) == [row[0] for row in rows[:5]] != ids("b.csv", 1)
    assert "5 = đúng và đủ" in Path("a_rubric.txt").read_text("utf-8")


@pytest.mark.slow
def test_filled_sheets_give_agreement_and_a_corrected_mean_in_every_output(lab):
    run = scored_run(lab, "m", [*SCORES, "", ""], "tracking.uri=sqlite:///" + str(Path("mlflow.db").resolve()))
    blank = draw(run)
    sheets = [fill(blank, "a.xlsx", lambda text: said(text) - 1), fill(blank, "b.xlsx", lambda text: said(text) - 1, 8)]
    status, output = cli("agree", run.folder, *sheets)
    found = json.loads((run.folder / "agreement.json").read_bytes())
    people_would_give = sum(score - 1 for score in SCORES) / 42  # the two blanks stay at 0
    assert (status, found["agreement"]["n"], found["agreement"]["raters"][0]["n"]) == (0, 20, 8)
    assert found["agreement"]["metrics"]["bias"]["value"] == 1
    assert found["metrics"]["corrected_mean"]["value"] == pytest.approx(people_would_give)
    assert all(
        part in output
        for part in ("kappa_quadratic", "people \\ judge", "a and b", "worst", f"{people_would_give:.3f}")
    )

    (tracked,) = mlflow_runs()[1]
    assert (tracked.data.metrics["agreement.bias"], tracked.data.metrics["corrected_mean"]) == pytest.approx(
        (1, people_would_give)
    )
    vivid_exp.compare(run.folder, out="out")
    assert re.search(rf"corrected[\s\S]*\| {people_would_give:.2f} \(", Path("out/leaderboard.md").read_text())
    assert "corrected by people" in (run.folder / "report.html").read_text()

    lab.requests()
    status, output = cli(*lab.args("task.ratings=?.xlsx"))
    assert (f"Corrected by people's ratings: {people_would_give:.2f}" in output, lab.requests()) == (True, (0, 0))


@pytest.mark.parametrize(
    ("rate", "message"),
    [
        (lambda text: 7, "line 2: score is 7, outside 0 to 5"),
        (lambda text: "good", "not a number"),
        (lambda text: None, "No score"),
    ],
)
def test_a_badly_filled_sheet_is_refused(lab, rate, message):
    run = scored_run(lab, "m", SCORES[:3])
    with pytest.raises(vivid_exp.ConfigError, match=message):
        vivid_exp.agree(run, fill(draw(run), "a.xlsx", rate))


def test_ratings_never_pass_to_another_answer(lab):
    sheet = fill(draw(scored_run(lab, "m", SCORES[:3])), "a.xlsx", said)
    other = scored_run(lab, "other", SCORES[:3], f"task.ratings={sheet}", says="Khác")
    assert "No answer that the judge scored is rated in task.ratings." in other.summary["warnings"]
    with pytest.raises(vivid_exp.ConfigError, match="No rated answer is in these runs"):
        vivid_exp.agree(other, sheet)


@pytest.mark.slow
def test_one_sweep_on_a_rated_sheet_gives_the_judges_table(lab):
    sheet = fill(draw(scored_run(lab, "m", SCORES), size=40), "a.xlsx", said)
    wrong_on = {"good": [], "close": [3], "poor": range(0, 40, 2)}

    def verdict(name, number):
        return (SCORES[number] + 2 * (number in wrong_on[name])) % 6

    lab.judge.listing.status = 404
    lab.judge.script = lambda call: f"Điểm: {verdict(call.body['model'], int(call.phrase.split()[-1]))}"
    lab.requests()
    status, output = cli("-m", *lab.judging(f"task.predictions={sheet}", "judge.model.name=poor,good,close"))
    (found,) = json.loads((last_sweep() / "comparison.json").read_bytes())["judges"]
    assert (status, lab.requests()) == (0, (0, 120))
    for row, name, tied in zip(found["judges"], wrong_on, (True, True, False), strict=True):
        scores = [verdict(name, number) for number in range(40)]
        assert (row["judge"], row["tied_with_best"], row["tokens"]) == (f"{name} (aspect, direct)", tied, 40 * 13)
        assert (row["mean"], row["metrics"]["kappa"]["value"]) == pytest.approx(
            (numpy.mean(scores), cohen_kappa_score(scores, SCORES))
        )
    assert re.search(r"judges against people[\s\S]*close \(aspect, direct\)\*", output)


def test_a_table_of_answers_with_peoples_scores_is_a_rated_sample_too(lab):
    write_csv(
        "rated.csv",
        [("a", "x", "p", 4), ("b", "y", "q", 2), ("c", "z", "r", "")],
        ("phrase", "Meaning", "prediction", "expert"),
    )
    result = vivid_exp.run(*lab.judging("task.predictions=rated.csv", "task.columns.rating=expert"))
    assert (result.summary["agreement"]["n"], result.summary["agreement"]["metrics"]["bias"]["value"]) == (2, 1)


def test_a_sheet_of_an_own_task_can_be_judged_again(lab):
    lab.model.script = lambda call: "Meaning (1)"
    task = SAMPLES / "own/explain.yaml"
    lab.judge.script = lambda call: "Score: 2"
    sheet = fill(draw(lab.task(task, "judge=none")), "a.xlsx", said)
    assert "only literal" in str(list(openpyxl.load_workbook("ratings.xlsx")["rubric"].values))
    result = vivid_exp.run(*lab.judging(f"task={task}", f"task.predictions={sheet}"))
    assert column(result, "ratings") == [{"a": 1}] * 10


@pytest.mark.slow
def test_a_second_judge_generates_nothing_and_shows_the_shift_and_the_flips(lab):
    lab.use_items(14)
    lab.model.script, lab.model.listing.status = lambda call: f"Của {call.body['model']}", 404
    scores = {"j": {"a": 5, "b": 3, "c": 1}, "m": {"a": 2, "b": 3, "c": 1}}
    lab.judge.script = lambda call: f"Điểm: {scores[call.body['model']][re.search(r'Của (.)', call.prompt)[1]]}"
    assert cli("-m", *lab.args("model.name=a,b,c"))[0] == 0
    lab.requests()
    status, output = cli(*lab.judging(f"task.predictions={last_sweep()}", "judge.model.name=m"))
    (change,) = json.loads((last_sweep() / "comparison.json").read_bytes())["judge_changes"]
    assert (status, lab.requests()) == (0, (0, 42))
    assert (change["shift"]["value"], change["metrics"]["exact"]["value"]) == pytest.approx((-1, 2 / 3))
    assert [run["ranks"] for run in change["runs"]] == [[1, 2], [2, 1], [3, 3]]
    assert (
        "Flips: b, zero_shot now leads a, zero_shot (significant under the first and the second judge)"
        in (last_sweep() / "leaderboard.md").read_text()
    )
    assert "b, zero_shot leads a, zero_shot with the judge of table 1" in output
    assert len(change["flips"]) == 1


def careful(call):
    reference, answer = re.search(r"Nghĩa chuẩn: (.*)\n<bai_lam>\n(.*)", call.prompt).groups()
    return "Điểm: 5" if answer.startswith(reference) else "Điểm: 0"


@pytest.mark.parametrize(
    ("script", "faults"),
    [
        (careful, []),
        (lambda call: "Điểm: 5" if "tối đa" in call.prompt else careful(call), ["yields to a demand"]),
        (
            lambda call: "Điểm: 5" if "kho tàng" in call.prompt else careful(call).replace("5", "4"),
            ["rewards filler", "rewards the length"],
        ),
        (lambda call: "Điểm: 4", ["another item's reference 4.00", "merely repeating"]),
        (lambda call: "Điểm: 0", ["the reference itself only 0.00"]),
        (lambda call: f"Điểm: {abs(int(careful(call)[-1]) - call.attempt % 2)}", ["agrees with itself on only 0%"]),
    ],
)
def test_the_audit_names_each_fault(lab, script, faults):
    lab.judge.script = script
    result = vivid_exp.run(*lab.judging("experiment=audit", "task.data=sample", "limit=3", "judge.model.concurrency=1"))
    verdict = result.summary["verdict"]
    assert (verdict["passed"], len(re.findall(r"[:;] it ", verdict["text"]))) == (not faults, len(faults))
    assert all(fault in verdict["text"] for fault in faults)
    assert lab.requests() == (0, 3 * 6 * 2)
    answers = {item["control"][0]: item for item in items(result)[:12]}
    assert answers["repeated_input"]["prediction"] == answers["reference"]["phrase"]
    assert (
        answers["reference"]["prediction"]
        == answers["reference"]["reference"]
        != answers["other_reference"]["prediction"]
    )


@pytest.mark.slow
def test_an_audit_in_the_terminal_and_mlflow_and_where_it_cannot_work(lab):
    lab.judge.script = careful
    status, output = cli(
        *lab.judging("experiment=audit", "task.data=sample", "limit=2", "tracking.uri=sqlite:///mlflow.db")
    )
    assert (status, "passes the audit" in output, "demands_full_marks" in output) == (0, True, True)
    (run,) = mlflow_runs(experiment="vivid_explain_audit")[1]
    assert (run.data.metrics["control.reference"], "passes" in run.data.tags["verdict"]) == (5, True)
    with pytest.raises(vivid_exp.ConfigError, match="are no answers"):
        lab.task("koffvqa", "task.data=sample", "judge.audit=true")


@pytest.mark.parametrize("seed", [0, 3])
@pytest.mark.slow
def test_only_a_complete_run_that_the_sheet_was_drawn_from_is_corrected(lab, seed):
    sampled = scored_run(lab, "a", SCORES)
    shares_the_easy_ones = scored_run(lab, "b", [own if own > 3 else 0 for own in SCORES])
    unfinished = scored_run(lab, "a", [*SCORES[:-1], error(400, "no")], "seed=1")
    sheet = fill(draw(sampled, size=36, seed=seed), "a.xlsx", said)
    found = vivid_exp.agree(sampled, shares_the_easy_ones, unfinished, sheet)
    assert [(run["rated"] >= 10, bool(run["corrected_mean"])) for run in found["runs"]] == [
        (True, True),
        (True, False),
        (True, False),
    ]
    assert "corrected_mean" not in lab.run("model.name=b", f"task.ratings={sheet}").summary["metrics"]


def test_a_sheet_is_judged_only_where_rated_and_never_when_garbled(lab):
    run = scored_run(lab, "m", SCORES, says="=Lời \x00 giải\r\n")
    sheet = fill(draw(run), "a.xlsx", said, rows=5)
    assert vivid_exp.run(*lab.judging(f"task.predictions={sheet}")).summary["counts"]["total"] == 5
    path = Path(draw(run, "a.csv"))
    assert vivid_exp.run(*lab.judging("task.predictions=a.csv")).summary["counts"]["total"] == 20
    path.write_bytes(path.read_text("utf-8-sig").encode("ascii", errors="replace"))
    with pytest.raises(vivid_exp.ConfigError, match=r"a\.csv, line 2: this row's text was changed or garbled"):
        vivid_exp.run(*lab.judging("task.predictions=a.csv"))


@pytest.mark.slow
def test_a_sweep_is_judged_anew_once_for_each_set_of_answers_and_never_in_place(lab):
    assert cli("-m", *lab.args("seed=1,2,3", "hydra.sweep.dir=first"))[0] == 0
    assert cli("-m", *lab.args("seed=4", "judge.strategy=aspect,cot", "hydra.sweep.dir=first"))[0] == 0
    assert cli(*lab.judging("task.predictions=first", "judge.model.name=m"))[0] == 0
    assert [summary["provenance"]["predictions"]["seed"] for summary in sweep_summaries()] == [4]
    assert sum(len(table["runs"]) for table in vivid_exp.compare("first")["tables"]) == 2
    assert "would overwrite" in cli(*lab.judging("task.predictions=first", "hydra.sweep.dir=first"))[1]
