"""Against a real Slurm and a real Ray: `make test-cluster`."""

import json
import os
import signal
import threading
from collections import Counter
from pathlib import Path

import psutil
import pytest
from endpoint import error
from helpers import cli, finish, mlflow_runs, start, stored_replies, sweep_summaries, wait_for
from slurm import one_node_slurm, say

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module", autouse=True)
def only_loopback():
    """Ray probes a public address to learn its own."""
    assert [name for name, link in psutil.net_if_stats().items() if link.isup] == ["lo"], "use `make test-cluster`"


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    with one_node_slurm(tmp_path_factory.mktemp("slurm")):
        yield


@pytest.fixture
def held(lab):
    """Of 8 items, the model answers 3 and then holds its replies until this is set."""
    go_on = threading.Event()
    lab.use_items(8)
    lab.model.script = lambda call: (call.number < 3 or go_on.wait(600)) and f"Lời giải cho {call.phrase}"
    yield go_on
    go_on.set()


def tracked(lab, *overrides):
    return lab.args("tracking.uri=sqlite:///mlflow.db", *overrides)


def slurm_jobs():
    """Each submitted job's settings, as Slurm itself has them."""
    ids = sorted(int(path.name.partition("_")[0]) for path in Path("multirun").glob("*/*/.submitit/*_submitted.pkl"))
    return [dict(part.partition("=")[::2] for part in say("scontrol", "show", "job", str(n)).split()) for n in ids]


def assert_resumed(lab, sweep):
    status, output = finish(sweep)
    assert status == 0, output
    assert [summary["counts"]["scored"] for summary in sweep_summaries()] == [8]
    asked = Counter(call.phrase for call in lab.model.calls)
    assert sorted(asked.values()) == [1] * 7 + [2]  # only the one in flight was sent again


def test_eight_slurm_jobs_share_a_new_store_and_give_eight_runs_under_one_parent(lab, slurm):
    job = tracked(lab, "hardware=slurm", "seed=0,1,2,3", "prompt=zero_shot,cot")
    status, output = cli(*job)
    assert (status, "Table 1." in output) == (0, True), output
    assert len(lab.model.take()) == 8 * 3
    parents = Counter(run.data.tags.get("mlflow.parentRunId") for run in mlflow_runs()[1])
    assert sorted(parents.values()) == [1, 8]
    assert cli(*job)[0] == 0
    assert lab.model.take() == []


def test_slurm_is_asked_for_gpus_by_the_models_parallelism(lab, slurm):
    Path("own/model").mkdir(parents=True)
    Path("own/model/hosted.yaml").write_text(f"name: m\nbase_url: {lab.model.url}\n")
    Path("own/model/wide.yaml").write_text("name: HuggingFaceTB/SmolLM2-135M-Instruct\ntensor_parallel: 2\n")
    settings = ("hardware.partition=long", "hardware.time_min=7", "hardware.memory_gb=3", "model.max_tokens=4")
    status, output = cli("--config-dir", "own", *lab.args("hardware=slurm", "model=hosted,wide", *settings))
    assert status == 0, output
    jobs = slurm_jobs()
    assert sorted(job.get("TresPerNode", "").rpartition("gpu")[2] for job in jobs) == ["", ":2"]
    assert {(job["Partition"], job["TimeLimit"], job["MinMemoryNode"]) for job in jobs} == {("long", "00:07:00", "3G")}


@pytest.mark.parametrize("cause", ["pre-empted", "timed out"])
def test_a_slurm_job_is_requeued_and_resumes(lab, slurm, held, cause):
    limit = ["hardware.time_min=2", "hydra.launcher.signal_delay_s=40"] if cause == "timed out" else []
    sweep = start(*lab.args("hardware=slurm", "model.concurrency=1", *limit))
    wait_for(lambda: len(lab.model.calls) == 4, timeout=120)
    (job,) = slurm_jobs()
    if cause == "pre-empted":
        say("scontrol", "requeue", job["JobId"])  # as PreemptMode=REQUEUE does: SIGTERM, then SIGKILL
    wait_for(lambda: slurm_jobs()[0]["JobState"] == "PENDING", timeout=150)
    held.set()
    # Slurm would wait two minutes. A start in the second of the requeue fails, as its credential is revoked.
    say("scontrol", "update", f"JobId={job['JobId']}", "StartTime=now+3")
    assert_resumed(lab, sweep)
    assert slurm_jobs()[0]["Restarts"] == "1"


def test_a_cancelled_slurm_job_is_listed_and_the_same_command_finishes_it(lab, slurm, held):
    job = lab.args("hardware=slurm", "model.concurrency=1")
    sweep = start(*job)
    wait_for(lambda: len(lab.model.calls) == 4, timeout=120)
    say("scancel", slurm_jobs()[0]["JobId"])
    status, output = finish(sweep)
    assert (status, "1 of 1 jobs are not complete" in output, stored_replies() >= 3) == (3, True, True), output
    held.set()
    assert_resumed(lab, start(*job))


def test_a_job_that_slurm_refuses_does_not_stop_the_others(lab, slurm):
    status, output = cli(*lab.args("hardware=slurm", "hardware.partition=absent,main"))
    assert (status, len(sweep_summaries())) == (3, 1)
    assert "Job 0: hardware.partition=absent" in output.partition("not complete")[2]


def test_a_ray_sweep_with_a_failing_job(lab):
    lab.model.script = lambda call: "Biết ơn." if call.body["model"] == "m" else error(404, "no such model")
    lab.model.probe_script = lab.model.script
    status, output = cli(*tracked(lab, "hardware=ray", "seed=0,1", "model.name=absent,m"))
    assert (status, "2 of 4 jobs are not complete" in output) == (3, True), output
    assert (len(sweep_summaries()), len(mlflow_runs()[1])) == (2, 3)
    (comparison,) = Path("multirun").glob("*/*/comparison.json")
    assert len(json.loads(comparison.read_bytes())["pairs"]) == 1


def test_ray_is_asked_for_gpus_for_a_local_model_alone(lab):
    job = lab.args("hardware=ray", "model=smollm2_135m", "model.max_tokens=4", "model.tensor_parallel=2")
    status, output = cli(*job, "+hydra.launcher.ray.init.num_gpus=1")
    assert (status, "needs GPU 2" in output) == (2, True), output
    assert cli(*job, "+hydra.launcher.ray.init.num_gpus=2", "hardware.engine=transformers")[0] == 0


def test_a_killed_ray_worker_is_started_again_and_resumes(lab, held):
    sweep = start(*lab.args("hardware=ray", "model.concurrency=1"))
    wait_for(lambda: len(lab.model.calls) == 4, timeout=120)
    ours = psutil.Process(sweep.pid).children(recursive=True)
    (worker,) = [own for own in ours if own.is_running() and own.cmdline()[:1] and "_run_job" in own.cmdline()[0]]
    os.kill(worker.pid, signal.SIGKILL)
    held.set()
    assert_resumed(lab, sweep)


@pytest.mark.parametrize("launcher", ["slurm", "ray"])
def test_a_race_runs_in_rounds_of_jobs(lab, slurm, launcher):
    def answer(call):
        number = int(call.phrase.split()[-1])
        return f"({ {'best': 4, 'close': 3 + (number % 3 > 0), 'poor': 0}[call.body['model']] + number % 2 })"

    lab.use_items(200)
    lab.model.script, lab.model.listing.status = answer, 404
    lab.judge.script = lambda call: f"Điểm: {call.prompt.rpartition('(')[2][0]}"
    status, output = cli(*lab.args(f"hardware={launcher}", "model.name=poor,best,close", "until=best"))
    stops = [summary["stopped"] for summary in sweep_summaries()]
    assert (status, [stop["reason"] for stop in stops]) == (0, ["dropped", "best", "dropped"]), output
    assert stops[0]["n"] < stops[1]["n"] < 200
    assert len(lab.model.calls) == sum(stop["n"] for stop in stops)
