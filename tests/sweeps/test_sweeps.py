import json
import re
import shutil
import signal
import threading
from collections import Counter

import pytest
from endpoint import error
from helpers import cli, finish, last_sweep, mlflow_runs, start, sweep_summaries, wait_for

import vivid_exp
from vivid_exp.config.composer import composer
from vivid_exp.sweeps.clusters import request_for

pytestmark = pytest.mark.slow


def test_bad_data_and_a_missing_key_are_all_reported_before_any_job_starts(lab):
    assert cli("-m", *lab.args("judge.strategy=cot,coot"))[0] == 2
    status, output = cli("-m", *lab.args("task.data=data.csv,absent.csv", "judge.model.api_key_env=null,NO_SUCH_KEY"))
    assert (status, lab.requests()) == (2, (0, 0))
    assert all(part in output for part in ("3 of 4 jobs cannot run", "Cannot read absent.csv", "NO_SUCH_KEY"))


def test_failures_are_listed_and_the_same_command_finishes_only_them(lab):
    def script(call):
        if call.body["model"] == "broke":
            return error(429, "No credit.", type="insufficient_quota")
        return error(400, "too long") if (call.body["model"], call.phrase) == ("picky", "câu số 0") else "Biết ơn."

    lab.model.script, lab.model.listing = script, error(404)
    job = ("-m", *lab.args("model.name=broke,m,picky", "model.concurrency=1"))
    status, output = cli(*job)
    listed = output.partition("2 of 3 jobs are not complete")[2]
    assert status == 3
    assert re.search(r"Job 0: model.name=broke\. .*out of quota[\s\S]*Job 2: model.name=picky\. 2 of 3 scored", listed)
    assert [job["problem"] is None for job in json.loads((last_sweep() / "sweep.json").read_bytes())["jobs"]] == [
        False,
        True,
        False,
    ]
    lab.requests()
    lab.model.script = lambda call: "Biết ơn."
    assert cli(*job)[0] == 0
    assert Counter(call.body["model"] for call in lab.model.calls) == {"broke": 3, "picky": 1}


def test_jobs_with_one_model_and_prompt_share_its_answers(lab):
    assert cli("-m", *lab.args("judge.strategy=aspect,cot"))[0] == 0
    assert lab.requests() == (3, 6)
    assert [summary["usage"]["model"]["now"]["requests"] for summary in sweep_summaries()] == [3, 0]


def test_real_models_load_once_although_the_prompt_varies_slowest(lab, variant):
    a, b = variant("a", model_max_length=1000), variant("b", model_max_length=1001)
    overrides = ("prompt=zero_shot,cot", "model=local", f"model.name={a},{b}", "judge=local", f"judge.model.name={a}")
    status, output = cli(
        "-m", *lab.args(*overrides, "limit=1", "model.max_tokens=2", "judge.strategy=zero_shot", "hardware=cpu")
    )
    assert (status, re.findall(r"^Loading .*/(\w)$", output, re.MULTILINE)) == (0, ["b", "a"])
    assert [summary["usage"]["model"]["now"]["requests"] for summary in sweep_summaries()] == [1] * 4


def test_ctrl_c_ends_the_whole_sweep_and_keeps_what_it_has(lab):
    release = threading.Event()
    lab.model.script = lambda call: (call.number < 4 or release.wait(60)) and "Biết ơn."
    sweep = start("-m", *lab.args("seed=0,1,2", "model.concurrency=1"))
    wait_for(lambda: len(lab.model.calls) == 5)
    sweep.send_signal(signal.SIGINT)
    status = finish(sweep)[0]
    release.set()
    assert (status, len(lab.model.calls)) == (3, 5)
    assert [summary["status"] for summary in sweep_summaries()] == ["complete", "incomplete"]
    jobs = json.loads((last_sweep() / "sweep.json").read_bytes())["jobs"]
    assert [job["problem"] is None for job in jobs] == [True, False, False]


def test_a_sweep_is_a_parent_run_with_the_comparison_and_sync_makes_no_duplicates(lab):
    def check(uri):
        client, runs = mlflow_runs(uri)
        (parent,) = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
        assert Counter(run.data.tags.get("mlflow.parentRunId") for run in runs) == {None: 1, parent.info.run_id: 2}
        attached = {artifact.path for artifact in client.list_artifacts(parent.info.run_id)}
        assert {"comparison.json", "leaderboard.tex", "report.html", "figures"} <= attached
        assert (parent.info.run_name, parent.info.status) == ("sweep prompt=zero_shot,cot", "FINISHED")
        return client, runs

    assert cli("-m", *lab.args("tracking.uri=sqlite:///mlflow.db", "prompt=zero_shot,cot"))[0] == 0
    client, runs = check("mlflow.db")
    client.delete_tag(next(run for run in runs if "logged" in run.data.tags).info.run_id, "logged")  # as if cut short
    shutil.copytree(last_sweep(), "copy")
    status, output = cli("sync", ".")
    assert (status, "Of 4 runs, 1 were logged" in output) == (0, True)
    check("mlflow.db")

    together = [start("sync", "copy", "tracking.uri=sqlite:///new.db") for _ in range(2)]
    assert [finish(process)[0] for process in together] == [0, 0]
    check("new.db")
    assert cli("sync", "copy", "tracking.uri=nonsense://x")[0] == 3


def test_the_papers_grid():
    with composer() as configs:
        assert configs.implies_sweep(["experiment=vivid_paper"])
        grid = [configs.compose(job)[0] for job in configs.jobs(["experiment=vivid_paper"])]
        assert len(configs.jobs(["experiment=vivid_paper", "model=gpt_6_luna"])) == 2
    assert len({(settings.model.name, settings.prompt.strategy) for settings in grid}) == 16
    assert {(settings.task.source, settings.judge.model.name) for settings in grid} == {("vivid_explain", "gpt-4.1")}


@pytest.mark.parametrize(
    ("overrides", "gpus"),
    [
        ("model=gpt_6_luna", 0),
        ("model=qwen3_14b", 1),
        ("model=qwen3_14b hardware.tensor_parallel=2 hardware.data_parallel=2", 4),
        ("model=gpt_6_luna judge=gemma_4_31b judge.model.tensor_parallel=2", 2),
        ("model=qwen3_14b model.tensor_parallel=4 judge=gemma_4_31b", 4),
        ("model=llama4_scout", 4),
        ("model=llama4_scout hardware.tensor_parallel=8", 8),
        ("model=qwen3_14b task.predictions=x", 0),
        ("model=qwen3_14b hardware.device=cpu", 0),
        ("model=qwen3_14b hardware.gpus=3", 3),
    ],
)
def test_a_jobs_gpus_follow_its_local_models(overrides, gpus):
    with composer() as configs:
        assert request_for(configs.compose(["hardware=slurm", *overrides.split()])[0], "slurm").gpus == gpus


def test_nothing_meant_for_a_cluster_runs_on_this_machine(lab):
    with pytest.raises(vivid_exp.ConfigError, match="make a sweep"):
        lab.run("hardware=slurm")
    with pytest.raises(vivid_exp.ConfigError, match="only with hardware=slurm"):
        lab.run("hardware.partition=gpu")
    assert "cannot sweep over hardware" in cli("-m", *lab.args("hardware=cpu,slurm"))[1]
    assert "Cannot read absent.csv" in cli(*lab.args("hardware=ray", "task.data=absent.csv", "seed=0,1"))[1]
    assert lab.requests() == (0, 0)
