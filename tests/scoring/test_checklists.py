"""Checklists, and a rubric's own aspects."""

import pytest
from helpers import SAMPLES, between, column, items, read_jsonl, task_file, values, write_csv, write_jsonl

import vivid_exp
from vivid_exp import ConfigError


def checklist_task(data):
    return task_file(kind="checklist", data=data, columns={"q": "q", "checklist": "list"}, prompt="{{ q }}")


def with_points(**points):
    return [{"criterion": name, "points": own} for name, own in points.items()]


@pytest.fixture(autouse=True)
def judge(lab):
    lab.model.script = lambda call: "An answer."
    lab.judge.script = lambda call: {"m": "Verdict: yes", "u": "Verdict: no"}.get(
        between("criterion", call.whole)[0], "Hmm"
    )


def test_the_score_is_healthbenchs(lab):
    lists = [with_points(met=3, unmet=1), with_points(met=2, mistake=-6), ["met", "unmet"]]
    result = lab.task(
        checklist_task(write_jsonl("t.jsonl", [{"q": f"q{n}", "list": own} for n, own in enumerate(lists)]))
    )
    assert (column(result, "score"), values(result), lab.requests()) == ([0.75, -2, 0.5], {"mean": 0}, (3, 6))
    assert items(result)[1]["criteria_met"][1] == {"criterion": "mistake", "points": -6, "met": True}
    assert "Met (-6)" in (result.folder / "report.html").read_text()
    again = vivid_exp.run(*lab.judging(f"task.predictions={result.folder}"))
    assert (column(again, "score"), lab.requests()) == ([0.75, -2, 0.5], (0, 0))


def test_a_spreadsheet_has_a_criterion_on_each_line_and_an_unreadable_one_leaves_no_score(lab):
    result = lab.task(
        checklist_task(write_csv("t.csv", [("a", "[3] met; really\r\nunmet"), ("b", "met\nodd")], ("q", "list")))
    )
    assert (column(result, "score"), column(result, "status")[1]) == ([0.75, None], "unreadable_verdict")


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        ([], "is empty"),
        (None, "is empty"),
        (with_points(x=-1), "has no criterion with points above 0"),
        (with_points(x="many"), "gives 'many'"),
        ('["a", ', "is not a whole"),
        (with_points(x="None"), "gives 'None'"),
        (["met", "[-2,5] mistake"], "gives '-2,5'"),
        ([{"criterion": "x", "points": 2, "Weight": -5}], "gives one criterion `points` 2 and `Weight` -5"),
        ([{"criterion": "x", "pts": -5}], "has a criterion with no `points`, .* unknown key `pts`"),
        ([{"text": "x"}], "must hold questions, .* not `text`"),
    ],
)
def test_a_bad_checklist_is_refused_with_its_row(lab, bad, problem):
    with pytest.raises(ConfigError, match=f"line 2: the checklist {problem}"):
        lab.task(checklist_task(write_jsonl("t.jsonl", [{"q": "a", "list": ["met"]}, {"q": "b", "list": bad}])))
    assert lab.requests() == (0, 0)


@pytest.mark.parametrize(
    ("entry", "points"),
    [
        *(({"criterion": "mistake", key: -5}, -5) for key in ("weight", "Points", "score", "WEIGHT ")),
        ({"Criterion": "mistake", "points": -5, "weight": "-5.0", "score": None, "note": None}, -5),
        ({"criterion": "mistake", "points": -5, "tags": ["axis:accuracy"]}, -5),
        ({"criterion": "mistake", "weight": 0}, 0),
        ({"criterion": "mistake", "weight": -0.00001}, -0.00001),
        ('{"criterion": "mistake", "weight": -5}', -5),
        ("[−5] mistake", -5),
        ("[ -5 ]mistake", -5),
    ],
)
def test_points_are_read_under_each_of_their_names(lab, entry, points):
    result = lab.task(checklist_task(write_jsonl("t.jsonl", [{"q": "a", "list": ["met", entry]}])))
    assert items(result)[0]["criteria_met"][1] == {"criterion": "mistake", "points": points, "met": True}
    assert not any("unknown key" in warning for warning in result.summary["warnings"])


def test_an_unknown_key_is_named_once(lab, caplog):
    entries = [{"criterion": "met", "weight": 2, "axis": "style"}] * 2
    result = lab.task(checklist_task(write_jsonl("t.jsonl", [{"q": "a", "list": entries}])))
    (warning,) = (warning for warning in result.summary["warnings"] if "`axis`" in warning)
    assert (warning.startswith("t.jsonl, line 1"), warning in caplog.text) == (True, True)


def test_structflowbenchs_checklists_run(lab, real_data):
    lab.judge.script, data = lambda call: "Verdict: yes", real_data / "structflow/checklist.jsonl"
    columns = {"request": "user_message", "checklist": "checklist", "cluster": "conversation_id"}
    result = lab.task(
        task_file(kind="checklist", data=str(data), columns=columns, prompt="{{ request }}", groups=["task"])
    )
    assert [[own["criterion"] for own in met] for met in column(result, "criteria_met")] == [
        [" ".join(own.split()) for own in row["checklist"]] for row in read_jsonl(data)
    ]
    assert (lab.requests(), len(set(column(result, "cluster")))) == ((40, 114), 12)


def test_each_aspect_has_a_mean_and_a_verdict_without_one_is_asked_for_again(lab):
    lab.model.script = lambda call: "" if "soup" in call.prompt else "An answer."
    lab.judge.script = lambda call: "usefulness: 5\n" + "**Clarity:** 3\n" * call.is_follow_up + "Score: 4"
    result = lab.task(SAMPLES / "own/aspects.yaml")
    assert (values(result)["aspect.usefulness"], values(result)["aspect.clarity"], values(result)["mean"]) == (
        4,
        2.5,
        3.25,
    )
    assert (result.summary["metrics"]["aspect.clarity"]["low"] < 2.5, result.summary["read_as"]["asked_again"]) == (
        True,
        3,
    )


def test_vivids_aspects_have_theirs(lab):
    lab.judge.script = lambda call: "Đúng nghĩa: 4\nSắc thái: 3\nTrôi chảy: 5\nĐầy đủ: 2\nĐiểm tổng: 4"
    found = {name: value for name, value in values(lab.run()).items() if name.startswith("aspect.")}
    assert found == {"aspect.semantic_accuracy": 4, "aspect.nuance": 3, "aspect.fluency": 5, "aspect.completeness": 2}
