"""Saved answers, as other programs write them."""

import pytest
from helpers import column, task_file, write_csv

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
