"""`until=best` and `precision`."""

import json
import signal
from pathlib import Path

import pytest
from helpers import (
    SMALL_MODEL,
    cli,
    finish,
    judged_answers,
    last_summary,
    last_sweep,
    start,
    stored_replies,
    sweep_summaries,
    task_file,
    wait_for,
)

import vivid_exp

pytestmark = pytest.mark.slow
LEVELS = {"best": 4, "twin": 4, "close": 3.5, "poor": 1}


@pytest.fixture
def race(lab):
    def answer(call):
        name, number = call.body["model"], int(call.phrase.split()[-1])
        return (
            f"{name} ({int(LEVELS[name] + (number * (len(name) + 3)) % 10 / 10 + (number % 3 == len(name) % 3) - 1)})"
        )

    lab.use_items(300)
    lab.model.script, lab.model.listing.status = answer, 404
    lab.judge.script = lambda call: f"Điểm: {call.prompt.rpartition('(')[2][0]}"
    return lambda names, *overrides: ["-m", *lab.args(f"model.name={names}", *overrides)]


def comparison():
    return json.loads((last_sweep() / "comparison.json").read_bytes())


def test_losers_are_dropped_and_the_same_command_without_it_pays_for_the_rest(lab, race):
    status, output = cli(*race("poor,best,close", "until=best"))
    stops, paid = [own["stopped"] for own in sweep_summaries()], lab.requests()
    assert (status, [own["reason"] for own in stops], stops[0]["n"]) == (0, ["dropped", "best", "dropped"], 20), output
    assert paid == (sum(own["n"] for own in stops),) * 2
    assert [own["usage"]["judge"]["now"]["requests"] for own in sweep_summaries()] == [own["n"] for own in stops]
    found = comparison()
    assert (found["race"]["best"], found["race"]["spent_share"], found["pairs"]) == (
        "best, zero_shot",
        paid[0] / 900,
        [],
    )
    assert ([run["rank"] for run in found["tables"][0]["runs"]], "dropped at 20" in output, "saved" in output) == (
        [1, None, None],
        True,
        True,
    )
    assert "dropped at 20" in cli("runs")[1]
    assert (cli(*race("poor,best,close"))[0], lab.requests()) == (0, (900 - paid[0],) * 2)


def test_runs_that_are_equal_spend_the_items(race):
    assert cli(*race("best,twin", "until=best", "limit=50"))[0] == 0
    assert ([own["stopped"]["reason"] for own in sweep_summaries()], len(comparison()["race"]["undecided"])) == (
        ["items_spent"] * 2,
        1,
    )


def test_it_keeps_to_the_budget_and_decides_nothing_then(lab, race):
    prices = ["judge.model.price_in=100", "judge.model.price_out=100", "model.price_in=0", "model.price_out=0"]
    status, output = cli(*race("best,twin", "until=best", "budget_usd=0.45", *prices))
    assert (status, comparison()["race"], "budget_usd=0.45 is reached" in output) == (3, None, True)
    assert 40 < lab.requests()[1] * 13 * 100 / 1e6 * 1000 <= 450


def test_it_resumes_after_a_kill(lab, race):
    process = start(*race("best,close", "until=best", "model.concurrency=1", "judge.model.concurrency=1"))
    wait_for(lambda: stored_replies() > 50)
    process.send_signal(signal.SIGKILL)
    finish(process)
    assert cli(*race("best,close", "until=best"))[0] == 0
    assert 0 <= sum(lab.requests()) - 2 * sum(own["stopped"]["n"] for own in sweep_summaries()) <= 2


def test_a_race_on_an_own_task_that_was_killed_resumes_as_the_list_of_runs_says(lab, race):
    keys = {"data": "data.csv", "columns": {"phrase": "Idiom_Proverb"}, "prompt": "{{ phrase }}", "rubric": "Grade."}
    lab.model.script = lambda call: f"{call.body['model']} {call.prompt}"
    lab.judge.script = lambda call: "Score: 3"
    arguments = race("best,twin", "until=best", "limit=160", f"task={task_file(**keys)}", "model.label=Ours")
    process = start(*arguments, "model.concurrency=1", "judge.model.concurrency=1")
    wait_for(lambda: stored_replies() > 90)
    process.send_signal(signal.SIGKILL)
    finish(process)
    (row,) = json.loads(cli("runs", "--json", "--model", "twin")[1])
    assert (row["status"], row["resume"].split()[-2:]) == ("unfinished", ["rerun", str(last_sweep())])
    assert (cli("rerun", last_sweep())[0], comparison()["race"]["spent_share"]) == (0, 1)


def test_a_stop_counts_the_items_of_whole_clusters(lab):
    run = judged_answers(
        lab, "a", [1, 2] * 100, "precision=2", "task.columns.cluster=p", p=[n // 7 for n in range(200)]
    )
    assert run.summary["stopped"]["n"] == run.summary["counts"]["total"] == lab.requests()[1] < 200


def test_a_local_model_is_loaded_once_and_only_its_judge_is_raced(lab, monkeypatch):
    from vivid_exp.models.transformers import engine

    loads, load = [], engine.TransformersEngine.__init__
    monkeypatch.setattr(engine.TransformersEngine, "__init__", lambda *given: loads.append(load(*given)))
    lab.use_items(40)
    Path("a.j2").write_text("{{ phrase }}: say yes")
    Path("b.j2").write_text("{{ phrase }}: 1 + 1 =")
    lab.judge.script = lambda call: f"Điểm: {5 * ('yes' in call.prompt.lower().rpartition('<bai_lam>')[2])}"
    model = ["model=local", f"model.name={SMALL_MODEL}", "model.max_tokens=2", "prompt.template=a.j2,b.j2"]
    found = vivid_exp.sweep(*lab.args(*model, "until=best"))
    assert (len(loads), [own.summary["usage"]["model"]["now"]["requests"] for own in found.results]) == (1, [40, 40])
    assert all(own.summary["counts"]["total"] == own.summary["stopped"]["n"] for own in found.results)


@pytest.mark.parametrize("setting", ["seed=1,2", "judge=none", "precision=0.1"])
def test_a_race_that_could_not_be_fair_is_refused(lab, race, setting):
    assert (cli(*race("best,poor", "until=best", setting))[0], lab.requests()) == (2, (0, 0))


@pytest.mark.parametrize(("precision", "reason"), [(0.12, "precision"), (0.001, "items_spent")])
def test_a_sample_grows_until_its_interval_is_narrow_enough(lab, race, precision, reason):
    status, output = cli(*race("close", f"precision={precision}")[1:])
    summary = last_summary()
    n, mean = summary["stopped"]["n"], summary["metrics"]["mean"]
    assert (status, summary["stopped"]["reason"], lab.requests(), f"at {n} of 300" in output) == (
        0,
        reason,
        (n, n),
        True,
    )
    assert (n < 300) == (mean["high"] - mean["low"] <= 2 * precision)


def test_a_first_round_of_zeros_is_no_reason_to_stop(lab, race):
    lab.judge.script = lambda call: "Điểm: 0"
    assert vivid_exp.run(*race("best", "precision=0.1")[1:]).summary["stopped"]["n"] > 80


def test_runs_that_a_race_cut_short_are_not_exported(race):
    cli(*race("poor,best", "until=best"))
    status, output = cli("export", last_sweep(), "--out", "shared")
    assert (status, output.count("cut it short"), Path("shared").exists()) == (3, 2, False)
    assert cli("rerun", last_sweep() / "1", "precision=null", "tracking.uri=null", "hydra.run.dir=whole")[0] == 0
    assert cli("export", "whole", "--out", "shared")[0] == 0
