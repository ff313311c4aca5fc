"""Hydra's own settings work, or are refused before anything is paid for."""

import json
import os
from pathlib import Path

import pytest
from helpers import cli, last_sweep, mlflow_runs

import vivid_exp
from vivid_exp.cli import program as command_line
from vivid_exp.cli.commands import run_command

pytestmark = pytest.mark.slow
CALLBACK = "+hydra.callbacks.own._target_=own_callback.Callback"


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("hydra.job.chdir=true", "not supported"),
        ("hydra.sweep.subdir=same", "a folder of its own"),
        ("hydra.sweep.subdir='${prompt.strategy}'", "a folder of its own"),
        ("hydra.sweep.subdir='../${hydra.job.num}'", "inside the sweep's"),
        ("hydra.sweep.subdir='${nothing}'", "nothing"),
        ("hydra.sweep.dir='sweeps/${model.name}'", "the same for all jobs"),
        ("+hydra.job.env_set.NAME=value", "set any variable in the shell"),
        (CALLBACK, "hydra.callbacks"),
        ("hydra.sweeper._target_=optuna.Sweeper", "hydra/sweeper"),
    ],
)
def test_a_sweep_refuses_what_it_cannot_honour(lab, monkeypatch, setting, message):
    monkeypatch.setattr("sys.argv", ["run.py", "-m", *lab.args("model.name=m,j", setting)])
    with pytest.raises(vivid_exp.ConfigError, match=message):
        command_line._dispatch()
    assert (lab.requests(), list(Path().rglob("summary.json"))) == ((0, 0), [])


def test_one_run_refuses_another_working_directory(lab):
    with pytest.raises(vivid_exp.ConfigError, match=r"hydra\.job\.chdir"):
        lab.run("hydra.job.chdir=true")


def test_one_run_gets_its_variables_and_its_callback_sees_its_results(lab):
    Path("own_callback.py").write_text(
        "import os\nfrom hydra.experimental.callback import Callback\n"
        "Callback.on_job_end = lambda self, job_return, **_: print('SAW', os.listdir('here'))\n"
    )
    own = ("+hydra.job.env_set.OWN_KEY=own-key", "model.api_key_env=OWN_KEY", CALLBACK, "hydra.run.dir=here")
    status, output = cli(*lab.args(*own), env=os.environ | {"PYTHONPATH": "."})
    assert (status, lab.model.calls[0].headers["authorization"]) == (0, "Bearer own-key")
    assert "summary.json" in output.partition("SAW")[2]


@pytest.mark.parametrize("subdir", ["'${seed}'", "'a/b/c/${hydra.job.num}'"])
def test_jobs_in_folders_of_any_name_are_all_compared_and_judged_again(lab, subdir):
    assert cli("-m", *lab.args("seed=7,8", f"hydra.sweep.subdir={subdir}"))[0] == 0
    sweep = last_sweep()
    assert len(vivid_exp.compare(sweep)["tables"][0]["runs"]) == 2
    assert cli(*lab.args(f"task.predictions={sweep}"))[0] == 0
    assert len(json.loads((last_sweep() / "sweep.json").read_bytes())["jobs"]) == 2


def test_mlflows_variables_rank_below_an_override_and_above_the_default(lab, monkeypatch):
    def logged(store, experiment):
        return len(mlflow_runs(store, experiment)[1])

    job = [own for own in lab.args() if not own.startswith("tracking")]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path('team.db').resolve()}")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "2026")
    vivid_exp.run(*job)
    vivid_exp.run(*job, "tracking.experiment=mine")
    unlogged = vivid_exp.run(*job, "tracking.uri=null")
    assert (logged("team.db", "2026"), logged("team.db", "mine"), Path("mlflow.db").exists()) == (1, 1, False)
    assert run_command("sync", [str(unlogged.folder)]) == 0
    assert logged("team.db", "2026") == 2
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME"):
        monkeypatch.setenv(name, "")
    vivid_exp.run(*job)
    assert logged("mlflow.db", "vivid_explain") == 1
