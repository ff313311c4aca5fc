"""What format 1 stored must open in every later version. Never write tests/results/format_1 anew."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import items, mlflow_runs

import vivid_exp
from vivid_exp.cli.commands import run_command

pytestmark = pytest.mark.usefixtures("quick_bootstrap")
ADDRESS = "http://127.0.0.1:18741/v1"  # part of the stored models' identity
JOB = [
    *("model=api", "model.name=m", f"model.base_url={ADDRESS}", "prompt.template=prompt.j2"),
    *("judge=api", "judge.model.name=j", f"judge.model.base_url={ADDRESS}", "judge.template=rubric.j2"),
    *("judge.strategy=zero_shot", "judge.aggregation=logprob", "task.data=data.csv", "repeats=2", "tracking.uri=null"),
]


@pytest.fixture(autouse=True)
def saved(isolated, monkeypatch):
    shutil.copytree(Path(__file__).with_name("format_1"), ".", dirs_exist_ok=True)
    monkeypatch.setattr("vivid_exp.models.http.hosted.HostedBackend.check", lambda _: pytest.fail("a reply is lacking"))
    return json.loads(Path("run/summary.json").read_bytes())


def test_the_store_gives_every_reply_and_the_same_run(saved):
    again = vivid_exp.run(*JOB)
    for old, new in zip(items(Path("run")), items(again), strict=True):
        assert old == {name: new[name] for name in old}
    assert again.summary["metrics"]["mean"]["value"] == pytest.approx(saved["metrics"]["mean"]["value"])


@pytest.mark.slow
def test_the_run_can_be_judged_again_compared_rated_and_logged(saved):
    again = vivid_exp.run(*(own for own in JOB[4:] if own != "repeats=2"), "task.predictions=run")
    comparison = vivid_exp.compare("run", again.folder)
    assert [(pair["n"], pair["difference"]) for pair in comparison["pairs"]] == [(6, 0)]
    assert run_command("agree", ["run", "ratings.csv", "tracking.uri=null"]) == 0
    assert run_command("sync", ["run", f"tracking.uri=sqlite:///{Path('mlflow.db').resolve()}"]) == 0
    (logged,) = mlflow_runs()[1]
    assert logged.data.metrics["mean"] == saved["metrics"]["mean"]["value"]
