"""Saved answers, as other programs write them."""

import json

import openpyxl
import pytest
from helpers import column, read_jsonl, task_file, write_csv, write_jsonl

import vivid_exp
from vivid_exp import ConfigError


def joined(lab, ids, answered):
    write_csv("t.csv", [(item_id, f"q{n}") for n, item_id in enumerate(ids)], ("id", "q"))
    write_csv("a.csv", [(item_id, f"to {item_id}") for item_id in answered], ("id", "prediction"))
    task = task_file(data="t.csv", columns={"q": "q"}, prompt="{{ q }}", rubric="Grade.")
    return column(vivid_exp.run(*lab.judging(f"task={task}", "task.predictions=a.csv")), "prediction")


@pytest.mark.parametrize(
    ("ids", "answered"),
    [(["1", "20", "12345678901"], ["1.0", "20,00", "12345678901.0"]), (["1.0"], ["1"]), (["1", "1.0"], ["1", "1.0"])],
)
def test_an_id_may_have_gained_or_lost_its_decimals(lab, ids, answered):
    assert joined(lab, ids, answered[::-1]) == [f"to {item_id}" for item_id in answered]


@pytest.mark.parametrize(
    ("ids", "answered", "problem"),
    [
        (["1"], ["1.000"], "no item"),
        (["1.1"], ["1.10"], "no item"),
        (["007"], ["7"], "no item"),
        (["1", "1.0"], ["1.00"], "several items"),
        (["1"], ["1", "1.0"], "has an answer already"),
    ],
)
def test_an_id_that_could_be_another_is_not_joined(lab, ids, answered, problem):
    with pytest.raises(ConfigError, match=problem):
        joined(lab, ids, answered)


def two_turns(lab, answers, *overrides, data=None, id_column="id", turns="turns"):
    data = data or write_jsonl("t.jsonl", [{"id": 1, "turns": ["a", "b"]}, {"id": 2, "turns": ["c"]}])
    columns = {"id": id_column, "first": f"{turns}.0", "second": f"{turns}.1"}
    task = task_file(data=str(data), columns=columns, turns=["{{ first }}", "{{ second }}"], rubric="Grade.")
    return vivid_exp.run(*lab.judging(f"task={task}", f"task.predictions={answers}", *overrides))


@pytest.mark.parametrize("form", ["prediction", "outputs", "choices", json.dumps, repr])
def test_a_list_has_an_answer_for_each_turn(lab, form):
    lists = {2: ["C", None], 1: ["A; a", "B"]}
    if callable(form):
        answers = write_csv("a.csv", [(n, form(texts)) for n, texts in lists.items()], ("id", "prediction"))
    else:
        rows = [{"id": n, form: [{"turns": texts}] if form == "choices" else texts} for n, texts in lists.items()]
        answers = write_jsonl("a.jsonl", rows)
    result = two_turns(lab, answers)
    assert (column(result, "prediction"), column(result, "turn")) == (["A; a", "B", "C"], [1, 2, 1])
    assert any("<assistant>\nA; a\n</assistant>" in call.prompt for call in lab.judge.calls)
    assert column(two_turns(lab, answers, f"judge.baseline={answers}"), "score") == [0.5] * 3


def test_a_turn_that_a_list_lacks_is_missing_and_a_blank_one_is_not(lab):
    answers = write_jsonl("a.jsonl", [{"id": 1, "outputs": ["A"]}, {"id": 2, "outputs": [""]}])
    assert column(two_turns(lab, answers), "status")[1:] == ["missing", "empty"]


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ({"outputs": ["A", "B", "C"]}, "3 answers, and the task has 2 turns"),
        ({"id": 2, "outputs": ["A", "B"]}, "for turn 2 belongs to no item"),
        ({"outputs": [{"role": "assistant", "content": "A"}]}, "one text for each turn"),
        ({"prediction": "A"}, "needs its `turn`"),
        ({"choices": [{"turns": ["A"]}, {"turns": ["B"]}]}, "several sets of answers: choices.0.turns, choices.1"),
    ],
)
def test_a_list_that_does_not_fit_the_turns_is_refused(lab, row, problem):
    with pytest.raises(ConfigError, match=problem):
        two_turns(lab, write_jsonl("a.jsonl", [{"id": 1} | row]))


def test_ratings_go_with_their_turns(lab):
    answers = write_jsonl("a.jsonl", [{"id": 1, "outputs": ["A", "B"], "marks": [1, 5], "mark": 3}])
    assert column(two_turns(lab, answers, "task.columns.rating=marks"), "ratings")[:2] == [{"rating": 1}, {"rating": 5}]
    with pytest.raises(ConfigError, match="as many ratings"):
        two_turns(lab, answers, "task.columns.rating=mark")


def test_a_list_of_turns_is_not_taken_for_one_answer(lab):
    answers = write_jsonl("a.jsonl", [{"phrase": "a", "reference": "b", "outputs": ["A", "B"]}])
    with pytest.raises(ConfigError, match=r"has no turns.*outputs\.0"):
        vivid_exp.run(*lab.judging(f"task.predictions={answers}"))


def test_logickors_and_fastchats_answers_are_read(lab, real_data):
    answers = real_data / "logickor/gukbap_evaluated.jsonl"
    result = two_turns(lab, answers, data=real_data / "logickor/questions.jsonl", turns="questions")
    assert column(result, "prediction") == [text.strip() for row in read_jsonl(answers) for text in row["outputs"]]
    answers, data = (real_data / "mt_bench/published" / name for name in ("gpt-4.jsonl", "question.jsonl"))
    found = filter(None, column(two_turns(lab, answers, data=data, id_column="question_id"), "prediction"))
    assert list(found) == [text.strip() for row in read_jsonl(answers) for text in row["choices"][0]["turns"]]


def test_our_filled_workbook_is_read_whatever_its_rubric_says(lab):
    write_csv("t.csv", [("a",), ("b",)], ("q",))
    lab.model.script = lambda call: f"to {call.prompt}"
    task = task_file(
        data="t.csv", columns={"q": "q"}, prompt="{{ q }}", rubric="Id:\n{{ q }}\n{{ prediction }}\nPrediction"
    )
    book = openpyxl.load_workbook(vivid_exp.sheet(lab.task(task), out="blank.xlsx"))
    for row in book["ratings"].iter_rows(min_row=2):
        row[-2].value = 3
    book.save("filled.xlsx")
    result = vivid_exp.run(*lab.judging(f"task={task}", "task.predictions=filled.xlsx"))
    assert (sorted(column(result, "prediction")), column(result, "ratings")) == (["to a", "to b"], [{"filled": 3}] * 2)
