"""Other people's machines: their paths, their locale, their notebooks, and an installed wheel."""

import asyncio
import os
import shutil
import signal
import site
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import hydra
import pytest
from helpers import RUN_PY, cli, column, idioms, last_folder, stored_replies, wait_for, write_csv

import vivid_exp
from vivid_exp.config.composer import composer
from vivid_exp.sweeps.overrides import expand, read_overrides


@pytest.mark.parametrize(
    "value",
    [
        "thành ngữ.csv",
        "한국어/자료 1.csv",
        "成语（新）.csv",
        "tha\u0300nh.csv",
        "a (1).csv",
        "x=y/đ, e.csv",
        "bà's.csv",
    ],
)
def test_a_value_needs_no_quotes_of_hydras(value):
    with composer() as configs:
        settings, _ = configs.compose(expand(["model=gpt_4o", f"task.data={value}"], sweeping=False))
    assert settings.task.data == value


def test_such_values_can_be_swept_and_listed():
    with composer() as configs:
        jobs = configs.jobs(
            expand(["model=gpt_4o", "task.data=một.csv,둘 2.csv", "model.stop=[hết, 끝]"], sweeping=True)
        )
        settings = [configs.compose(job)[0] for job in jobs]
    assert [own.task.data for own in settings] == ["một.csv", "둘 2.csv"]
    assert settings[0].model.stop == ["hết", "끝"]


@pytest.mark.slow
def test_a_sweep_and_its_commands_work_under_an_ascii_locale(lab):
    write_csv("thành ngữ 成语.csv", idioms(2), ("Câu", "Meaning"))
    locale = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    own = ["task.data=thành ngữ 成语.csv", "task.columns.phrase=Câu", "hydra.sweep.dir=결과 1", "seed=0,1"]
    assert cli("-m", *lab.args(*own), env=locale)[0] == 0
    assert column(Path("결과 1/1"), "prediction") == ["Lời giải cho câu số 0", "Lời giải cho câu số 1"]
    assert cli("compare", "결과 1", "--out", "so sánh", env=locale)[0] == 0
    assert Path("so sánh/report.html").exists()


@pytest.mark.slow
def test_from_python_under_an_ascii_locale(lab):
    """There it cannot restart in UTF-8, so every file must name its encoding."""
    script = f"import vivid_exp; assert vivid_exp.run(*{lab.args('prompt=few_shot', 'task.data=sample')}).complete"
    locale = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    subprocess.run([sys.executable, "-c", f"{script}; vivid_exp.compare('outputs')"], env=locale, check=True)
    assert "Lời giải" in column(last_folder(), "prediction")[0]


def in_a_running_loop(call):
    async def cell():
        return call()

    loop = asyncio.new_event_loop()  # as a notebook's, it leaves Ctrl-C to Python
    try:
        return loop.run_until_complete(cell())
    finally:
        loop.close()


def test_the_api_works_inside_a_running_loop_with_the_users_presets(lab):
    Path("mine/model").mkdir(parents=True)
    Path("mine/model/own.yaml").write_text(f"name: m\nengine: api\nbase_url: {lab.model.url}\n")
    result = in_a_running_loop(lambda: vivid_exp.run(*lab.args("model=own"), config_dir="mine"))
    assert result.summary["metrics"]["mean"]["value"] == 4
    assert in_a_running_loop(lambda: vivid_exp.compare(result.folder))["tables"]


@pytest.mark.slow
def test_interrupting_a_notebook_stops_the_requests_and_keeps_the_replies(lab):
    release = threading.Event()

    def script(call):
        if call.number == 2 and not release.is_set():
            wait_for(lambda: stored_replies() == 4)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            release.wait(60)
        return f"Lời giải cho {call.phrase}"

    lab.use_items(9)
    lab.model.script, before = script, signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            in_a_running_loop(lambda: lab.run("model.concurrency=1"))
    finally:
        release.set()
        signal.signal(signal.SIGINT, before)
    assert lab.requests() == (3, 2)
    assert lab.run().complete
    assert lab.requests() == (7, 7)


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_the_wheel_is_whole_and_runs_the_demo_outside_the_checkout(tmp_path, small_model_folder):
    """Its environment borrows this one's dependencies, but not the checkout: .pth files are not followed."""
    from huggingface_hub.constants import HF_HOME

    source, home, work = tmp_path / "source", tmp_path / "home", tmp_path / "my work"
    for name in ("vivid_exp", "conf", "data"):
        shutil.copytree(RUN_PY.with_name(name), source / name, ignore=shutil.ignore_patterns("__pycache__"))
    bundled = {f"vivid_exp/{name}" for name in files_in(source / "vivid_exp")}
    bundled |= {f"vivid_exp/conf/{name}" for name in files_in(source / "conf")}
    bundled |= {f"vivid_exp/samples/{name}" for name in files_in(source / "data")}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(RUN_PY.with_name(name), source)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", source], check=True)
    shutil.rmtree(source)
    (wheel,) = tmp_path.glob("*.whl")
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {name for name in names if name.startswith("vivid_exp/")} == bundled
    assert f"vivid_exp-{vivid_exp.__version__}.dist-info/licenses/LICENSE" in names

    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    subprocess.run([*pip, "--python", "env/bin/python", "install", "--no-deps", wheel], check=True)
    (next(Path("env/lib").glob("*/site-packages")) / "borrowed.pth").write_text(site.getsitepackages()[0])
    installed = files_in(tmp_path / "env")
    (work / "mine/experiment").mkdir(parents=True)
    (work / "mine/experiment/short.yaml").write_text("# @package _global_\ndefaults: [demo, _self_]\nlimit: 2\n")
    variables = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    variables |= {"HOME": str(home), "HF_HOME": HF_HOME, "PYTHONDONTWRITEBYTECODE": "1"}

    def run(script, *args):
        done = subprocess.run([tmp_path / "env/bin" / script, *args], cwd=work, env=variables, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return (done.stdout + done.stderr).decode()

    assert run("vivid-exp", "--version") == run("vivid-eval", "--version") == f"vivid-exp {vivid_exp.__version__}\n"
    output = run("vivid-exp", "experiment=demo", "limit=2")
    for expected in ("runs on transformers", "this score means nothing", "mlflow ui"):
        assert expected in output
    assert [len(aspects) for aspects in column(next(work.glob("outputs/*/*")), "aspects")] == [4] * 2
    assert "limit: 2" in run("vivid-exp", "--config-dir", "mine", "experiment=short", "--cfg", "job")
    assert files_in(tmp_path / "env") == installed
    assert [name for name in files_in(home) if not name.startswith(".cache/")] == []


def test_a_dry_run_works_in_a_running_loop(lab):
    async def cell():
        return lab.run("dry_run=true")

    assert asyncio.run(cell()).summary["estimate"]["model"]["needed"] == 3


def test_a_run_leaves_the_callers_own_hydra_as_it_was(lab):
    Path("theirs").mkdir()
    Path("theirs/app.yaml").write_text("size: 7")
    with hydra.initialize_config_dir(str(Path("theirs").resolve()), version_base=None):
        assert lab.run().complete
        assert hydra.compose("app").size == 7


def test_a_list_of_any_text_is_swept_where_only_an_experiment_makes_the_sweep():
    with composer() as configs:
        overrides, is_sweep = read_overrides(configs, ["experiment=summeval_aggregations", "task.data=một.csv,둘.csv"])
        assert (is_sweep, len(configs.jobs(overrides))) == (True, 6)
