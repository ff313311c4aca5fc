"""A user's function as the model or the judge, and a class as the task."""

import asyncio
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from helpers import RUN_PY, cli, column, idioms, last_folder, values, write_csv

import vivid_exp
from vivid_exp import ConfigError

JOB = ("task.data=data.csv", "tracking.uri=null")


@pytest.fixture(autouse=True)
def data(isolated):
    write_csv("data.csv", idioms(4))


def phrase_in(messages):
    return re.findall(r"câu số \d", messages[-1]["content"])[-1]


def says(messages, score):
    return f"Về {phrase_in(messages)} ({score})"


async def judge(messages):
    await asyncio.sleep(0)
    return f"Điểm: {messages[-1]['content'].rpartition('(')[2][0]}"


def test_plain_and_async_functions_answer_and_judge():
    run = vivid_exp.run(*JOB, "prompt.system=Be brief.", model=lambda m: says(m, len(m)), judge=judge)
    assert (column(run, "prediction")[1], values(run)["mean"], run.summary["warnings"]) == ("Về câu số 1 (2)", 2, [])
    assert (run.summary["provenance"]["judge"]["name"], Path("reply_store").exists()) == ("test_function:judge", False)


@pytest.mark.parametrize(("concurrency", "parties"), [("null", 4), (1, 1)])
def test_calls_overlap_as_far_as_the_concurrency_allows(concurrency, parties):
    barrier, active, seen = threading.Barrier(parties), [], []

    def model(messages):
        active.append(1)
        barrier.wait(timeout=20)
        seen.append(len(active))
        time.sleep(0.02)
        active.pop()
        return "Biết ơn."

    assert vivid_exp.run(*JOB, "judge=none", f"model.concurrency={concurrency}", model=model).complete
    assert max(seen) == parties


def test_an_exception_leaves_its_item_unscored_and_its_traceback_is_shown_once(caplog):
    def model(messages):
        number = int(phrase_in(messages)[-1])
        return None if number == 3 else says(messages, 4 // (number // 2))

    run = vivid_exp.run(*JOB, model=model, judge=judge)
    assert (column(run, "score"), set(column(run, "status"))) == ([None, None, 4, None], {"model_failed", "ok"})
    assert ("ZeroDivisionError" in column(run, "error")[0], "NoneType" in column(run, "error")[3]) == (True, True)
    assert caplog.text.count("Traceback") == 1


def test_a_cancelled_task_inside_the_function_is_its_fault():
    async def model(messages):
        (lookup := asyncio.create_task(asyncio.sleep(30))).cancel()
        await lookup

    run = vivid_exp.run(*JOB, "judge=none", model=model)
    assert set(column(run, "error")) == {"test_function:model raised CancelledError()."}


def test_a_call_that_takes_too_long_is_unscored():
    run = vivid_exp.run(*JOB, "judge=none", "model.timeout_s=0.1", model=lambda _: asyncio.sleep(30))
    assert set(column(run, "error")) == {"test_function:<lambda> took over 0.1 s (timeout_s)."}


def test_a_later_command_reuses_replies_only_under_one_revision():
    calls, counts = [], []
    for revision in ("null", "null", "a", "a", "b"):
        vivid_exp.run(*JOB, "judge=none", f"model.revision={revision}", model=lambda m: calls.append(m) or "Biết ơn.")
        counts.append(len(calls))
    assert counts == [4, 8, 12, 12, 16]


@pytest.mark.slow
def test_a_sweep_tells_apart_functions_of_one_name_and_asks_each_once_for_all_judges():
    calls = []

    def counted(messages, score):
        calls.append(score)
        return says(messages, score)

    models = [partial(counted, score=score) for score in (1, 5)]
    swept = vivid_exp.sweep(*JOB, "judge.strategy=zero_shot,cot", model=models, judge=judge)
    ranked = [(run["model"], run["value"]) for run in swept.comparison["tables"][0]["runs"]]
    assert (ranked, len(calls)) == ([("test_function:counted_2", 5), ("test_function:counted", 1)], 8)


def test_a_function_made_with_other_values_is_another_system():
    runs = [vivid_exp.run(*JOB, f"seed={score}", model=partial(says, score=score), judge=judge) for score in (1, 5)]
    assert [system["value"] for system in vivid_exp.compare(*runs)["systems"]] == [5, 1]


@pytest.mark.slow
def test_the_command_line_names_a_function_and_a_rerun_needs_trust():
    Path("pipeline.py").write_text("def answer(messages):\n    return 'Biết ơn.'\n", encoding="utf-8")
    assert cli(*JOB, "model=function", "model.name=pipeline:answer", "judge=none")[0] == 0
    status, output = cli("rerun", folder := last_folder())
    assert (status, "run the Python function pipeline:answer" in output) == (2, True)
    assert cli("rerun", folder, "--trust", "tracking.uri=null")[0] == 0


@pytest.mark.parametrize(
    ("overrides", "choices", "cause"),
    [
        (["model=function", "model.name=json"], {}, "must have the form MODULE:NAME"),
        (["model=function", "model.name=json:absent"], {}, "Cannot import json:absent"),
        (["model=function", "model.name=math:pi"], {}, "must name a function"),
        (["model.temperature=1"], {"model": says}, "model.temperature has no effect on a function"),
        (["judge.aggregation=logprob"], {"model": says}, "gives no token probabilities"),
        ([vivid_exp.JudgedTask], {}, "Pass it as model=, judge=, task= or scorers="),
        ([], {"model": 3}, "takes names, or else functions"),
        ([], {"model": says, "task": dict}, "must subclass"),
    ],
)
def test_a_mistake_is_named(overrides, choices, cause):
    with pytest.raises(ConfigError, match=cause):
        vivid_exp.run(*JOB, *overrides, judge=judge, **choices)


def test_a_class_without_a_file_is_a_task():
    namespace = {"__name__": "a_notebook", "JudgedTask": vivid_exp.JudgedTask}
    source = "class Task(JudgedTask):\n data, columns, prompt = 'data.csv', {'p': 'Idiom_Proverb'}, '{{ p }}'\n"
    exec(source + " def score(self, item, prediction): return len(prediction)", namespace)
    assert values(vivid_exp.run("tracking.uri=null", task=namespace["Task"], model=lambda _: "abc"))["mean"] == 3


@pytest.mark.slow
def test_runs_and_sweeps_in_several_threads_overlap_and_keep_their_own_results_and_logs():
    barrier = threading.Barrier(4)

    def work(score):
        def model(messages):
            if phrase_in(messages) == "câu số 0":
                barrier.wait(timeout=120)
                raise ValueError(f"fault of {score}")
            return says(messages, score)

        if score % 2:
            return vivid_exp.run(*JOB, model=model, judge=judge)
        return vivid_exp.sweep(*JOB, model=model, judge=judge).results[0]

    with ThreadPoolExecutor(4) as threads:
        runs = list(threads.map(work, range(4)))
    assert [values(run)["mean"] for run in runs] == [0, 1, 2, 3]
    logged = [re.findall(r"ValueError: fault of (\d)", (run.folder / "run.log").read_text()) for run in runs]
    assert logged == [["0"], ["1"], ["2"], ["3"]]


@pytest.mark.slow
def test_the_guides_examples_run(capsys):
    guide = (RUN_PY.parent / "docs/own_code.md").read_text("utf-8").partition("## Python and notebooks")[0]
    examples = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
    for example in examples:
        exec(example, {"__name__": "guide"})
    printed = capsys.readouterr().out
    assert ("Câu này khuyên" in printed, "'value': 3.0" in printed, "'value': 0.5" in printed) == (True, True, True)
