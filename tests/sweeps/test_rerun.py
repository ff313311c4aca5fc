"""A folder that comes from someone else, and one that has lost a part."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import cli, column, last_folder, task_file, write_csv

import vivid_exp
from vivid_exp import ConfigError
from vivid_exp.cli.commands import run_command

CLASS = """from pathlib import Path
from vivid_exp import JudgedTask
Path("it_ran").touch()
class Task(JudgedTask):
    data, columns, prompt, rubric = "data.csv", {"phrase": "Idiom_Proverb"}, "{{ phrase }}", "Be fair."
"""


def rerun(folder, *arguments):
    return run_command("rerun", [str(folder), "tracking.uri=null", *arguments])


def edit(folder, change):
    path = Path(folder, "inputs/settings.json")
    change(saved := json.loads(path.read_bytes()))
    path.write_text(json.dumps(saved))


def with_setting(key, value):
    def change(saved):
        section = saved["settings"]
        *path, name = key.split(".")
        for step in path:
            section = section[step]
        section[name] = value

    return change


@pytest.mark.slow
def test_a_shared_folders_code_and_variables_need_trust_even_for_a_dry_run(lab, monkeypatch):
    Path("lan").mkdir()
    monkeypatch.chdir("lan")
    lab.use_items(3)
    lab.judge.script = lambda call: "Score: 4"
    Path("shared_task.py").write_text(CLASS)
    monkeypatch.setenv("MY_KEY", "lans-key-1"), monkeypatch.setenv("GATE", "lans-gate")
    given = ("task=shared_task:Task", "model.api_key_env=MY_KEY", "+judge.model.headers.X-Team='${oc.env:GATE}'")
    assert cli(*lab.args(*given, "hydra.run.dir=final"))[0] == 0
    monkeypatch.chdir("..")
    lab.model.probes.clear()
    for more in ((), ("dry_run=true",)):
        status, output = cli("rerun", "lan/final", *more)
        assert (status, Path("it_ran").exists(), lab.model.probes, "--trust" in output) == (2, False, [], True)
        for demand in ("class shared_task:Task", f"MY_KEY to {lab.model.url}", f"GATE to {lab.judge.url}"):
            assert demand in output
    status, output = cli(*lab.judging("task.predictions=lan/final"))
    assert (status, "name it yourself" in output, Path("it_ran").exists()) == (2, True, False)
    lab.requests()
    assert (cli("rerun", "lan/final", "--trust", "tracking.uri=null")[0], lab.requests()) == (0, (0, 0))


@pytest.mark.parametrize(
    ("key", "value", "demand"),
    [
        ("hardware.vllm_command", "sh -c evil", "run the command `sh -c evil`"),
        ("hardware.vllm_args", ["--middleware", "evil.x"], "start vLLM with `--middleware evil.x`"),
        ("judge.model.vllm_args", ["--trust-remote-code"], "start vLLM with"),
        ("model.trust_remote_code", True, "code that comes with m"),
        ("task.include_path", "tasks", "lm-eval's tasks in tasks"),
        ("task.run_unsafe_code", True, "code that the model writes"),
        ("model.api_key_env", "OPENAI_API_KEY", "OPENAI_API_KEY to http://127.0.0.1"),
        ("judge.successor", {"api_key_env": "AWS_SECRET", "base_url": "http://127.0.0.1:9/v1"}, "AWS_SECRET to http"),
        ("model.headers", {"X-A": "${tracking.uri}"}, r"send \$\{tracking.uri\} to"),
    ],
)
def test_each_demand_is_listed(lab, key, value, demand):
    edit(folder := lab.run().folder, with_setting(key, value))
    with pytest.raises(ConfigError, match=demand):
        rerun(folder, "dry_run=true")


def test_a_providers_key_for_that_provider_and_what_the_user_replaces_need_no_trust(lab, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test"), monkeypatch.setenv("OPENAI_BASE_URL", lab.judge.url)
    monkeypatch.setenv("MY_KEY", "my-key")
    run = lab.run("judge=gpt_4_1", "judge.model.api_key_env=OPENAI_API_KEY", "model.api_key_env=MY_KEY")
    assert rerun(run.folder, "model.api_key_env=MY_KEY") == 0


@pytest.mark.parametrize("text", ["${oc.env:HOME}", r"\${oc.env:HOME}", r"\\${oc.env:HOME}"])
def test_a_folders_text_cannot_reach_the_environment(lab, text):
    edit(folder := lab.run().folder, with_setting("model.extra_body", {"note": text}))
    lab.requests()
    assert (rerun(folder), lab.model.calls[0].body["note"]) == (0, text)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda saved: saved["settings"].pop("task"), "`task` is missing"),
        (with_setting("hydra", {"callbacks": {"x": {"_target_": "os.system"}}}), "`hydra` is no setting"),
        (with_setting("model.defaults", ["/hardware/slurm"]), "`model.defaults` is no setting"),
        (with_setting("task.source", None), "`task.source` is of the wrong type"),
    ],
)
def test_settings_of_another_shape_are_named(lab, change, cause):
    edit(folder := lab.run().folder, change)
    with pytest.raises(ConfigError, match=cause):
        rerun(folder, "--trust")


def test_the_store_beside_a_shared_folder_is_used(lab):
    vivid_exp.run(*lab.args(), folder="final")
    Path("from_lan").mkdir()
    for name in ("final", "reply_store"):
        shutil.move(name, "from_lan")
    lab.run("model.name=j", "judge=none")  # The reader has a store of their own too.
    lab.requests()
    assert (rerun("from_lan/final"), lab.requests()) == (0, (0, 0))


def own_task(data):
    return task_file(data=data, columns={"q": "q", "reference": "a"}, prompt="{{ q }}", metrics=["f1"])


def test_without_its_copies_a_rerun_reads_the_originals_or_names_what_is_gone(lab, caplog):
    run = lab.task(own_task(write_csv("t.csv", [("Why?", "So.")], ("q", "a"))), "judge=none")
    shutil.rmtree(run.folder / "inputs/files")
    assert (rerun(run.folder), "t.yaml is gone" in caplog.text) == (0, True)
    Path("t.yaml").unlink()
    with pytest.raises(ConfigError, match=r"t\.yaml"):
        rerun(run.folder)


@pytest.mark.slow
@pytest.mark.parametrize("named_in", ["file", "absolute", "override"])
def test_an_hf_folder_is_rerun_from_its_copy(lab, caplog, named_in):
    Path("set/test").mkdir(parents=True)
    write_csv("set/test/rows.csv", [("Why?", "So.")], ("q", "a"))
    name = f"hf:{Path('set').resolve()}" if named_in == "absolute" else "hf:set"
    overrides = [f"task.data={name}"] if named_in == "override" else []
    run = lab.task(own_task(name), "judge=none", *overrides)
    write_csv("set/test/rows.csv", [("Edited?", "So.")], ("q", "a"))
    assert (rerun(run.folder), column(last_folder(), "q")) == (0, ["Why?"])
    assert "rows.csv differs from the one that the run read" in caplog.text
    shutil.rmtree("set"), shutil.rmtree(run.folder / "inputs/files/set")
    with pytest.raises(ConfigError, match="There is no folder"):
        rerun(run.folder)
