"""Starting and ending the server, against a scripted `vllm`. test_vllm_real.py has the real one."""

import json
import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from endpoint import error
from helpers import SMALL_MODEL, column, finish, start, stored_replies, wait_for

from vivid_exp import ConfigError

MODEL = ("model=smollm2_135m", "hardware.vllm_command='scripted-vllm serve'")
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_retries")]


def install(name, command):
    path = Path("bin", name)
    path.write_text(f"#!/bin/sh\n{command}\n")
    path.chmod(0o755)


@pytest.fixture(autouse=True)
def machine(isolated, monkeypatch):
    """A `vllm` and four GPUs of 1 GiB. Afterwards, nothing that was started may be left."""
    Path("bin").mkdir()
    install("scripted-vllm", f'exec "{sys.executable}" "{Path(__file__).parents[1] / "scripted_vllm.py"}" "$@"')
    install("nvidia-smi", "for n in 0 1 2 3; do echo $n, GPU-$n, 1024; done")
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    yield
    wait_for(lambda: not any(is_running(pid) for each in starts() for pid in each["pids"]), timeout=30)


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()] if Path(name).exists() else []


def starts():
    return lines("vllm_starts.jsonl")


def test_it_is_chosen_started_asked_and_not_started_again(lab, adapter, caplog):
    caplog.set_level("INFO", "vivid_exp")
    settings = ["hardware.tensor_parallel=2", "hardware.data_parallel=2", "model.max_model_len=2048"]
    settings += ["hardware.vllm_args=[--enforce-eager]", "model.vllm_args=[--seed,7]", f"model.adapter={adapter}"]
    assert column(lab.run(*MODEL, *settings), "score") == [4] * 3
    assert "runs on vllm, cuda, bfloat16: vLLM and a GPU were found" in caplog.text
    (started,) = starts()
    command = " ".join(started["arguments"])
    assert command.startswith(f"serve {SMALL_MODEL} ")
    for expected in (
        *("--host 127.0.0.1", "--generation-config vllm", "--tensor-parallel-size 2", "--data-parallel-size 2"),
        *("--gpu-memory-utilization 0.85", "--dtype bfloat16", "--max-model-len 2048", "--enforce-eager --seed 7"),
        *("--max-num-seqs 256", "--enable-lora", f"--lora-modules adapter={adapter}", "--max-lora-rank 32"),
        "--worker-extension-cls vivid_exp_adapter_guard.AdapterGuard",
    ):
        assert expected in command
    assert (started["no_usage_stats"], "--trust-remote-code" in command) == ("1", False)
    assert "--enable-tower-connector-lora" not in command
    requests = lines("vllm_requests.jsonl")
    assert ({body["model"] for body in requests}, len({body["seed"] for body in requests})) == ({"adapter"}, 3)

    assert lab.run(*MODEL, *settings, "hardware.gpu_memory=0.5").complete
    assert len(starts()) == 1
    lab.run(*MODEL, *settings, "hardware.dtype=float16")
    assert len(starts()) == 2


def test_one_model_in_both_roles_starts_once_and_its_verdict_is_constrained(lab):
    assert lab.run(*MODEL, "judge=smollm2_135m", "judge.strategy=zero_shot").complete
    assert len(starts()) == 1
    assert lines("vllm_requests.jsonl")[-1]["structured_outputs"] == {"regex": "Điểm: (0|1|2|3|4|5)"}


def test_another_judge_starts_after_the_model_has_stopped(lab):
    assert lab.run(*MODEL, "judge=smollm2_135m", "judge.model.dtype=float16").complete
    assert [each["others_running"] for each in starts()] == [0, 0]


def test_a_hybrid_model_runs_fewer_sequences_unless_the_user_says(lab, variant):
    config = variant() / "config.json"
    config.write_text(json.dumps(json.loads(config.read_bytes()) | {"layer_types": ["linear_attention"]}))
    for seed, overrides in enumerate(([], ["model.concurrency=9"], ["model.vllm_args=[--max-num-seqs,5]"])):
        lab.run(*MODEL, f"model.name={config.parent}", f"seed={seed}", *overrides)
    commands = [" ".join(start["arguments"]) for start in starts()]
    assert [re.findall(r"--max-num-seqs (\d+)", command) for command in commands] == [["64"], ["9"], ["5"]]


def test_a_large_presets_gpus_yield_to_the_machine_and_to_the_user(lab):
    for seed, overrides in enumerate(
        (["model.usual_gpus=2"], ["model.usual_gpus=8"], ["model.usual_gpus=4", "hardware.tensor_parallel=3"])
    ):
        lab.run(*MODEL, f"seed={seed}", *overrides)
    assert [start["arguments"][start["arguments"].index("--tensor-parallel-size") + 1] for start in starts()] == [
        "2",
        "4",
        "3",
    ]


def test_multi_gpu_takes_the_visible_gpus(lab, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,GPU-3")
    lab.run(*MODEL, "hardware=multi_gpu")
    assert "--tensor-parallel-size 2" in " ".join(starts()[0]["arguments"])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["hardware.gpu_memory=0.1"], "hardware=multi_gpu"),
        (["model.tensor_parallel=8"], "8 GPUs, but 4"),
        (["model.vllm_args=[--port,1]"], "cannot hold --port"),
        (["model.engine=vllm", "hardware.vllm_command=absent-vllm"], r'pip install -e "\.\[vllm\]"'),
    ],
)
def test_what_cannot_work_is_refused_without_a_start(lab, overrides, message):
    with pytest.raises(ConfigError, match=message):
        lab.run(*MODEL, *overrides)
    assert starts() == []


def test_a_bad_judge_is_found_without_a_start(lab):
    lab.judge.listing = error(401)
    lab.judge.script = lab.judge.probe_script = lambda call: error(401)
    with pytest.raises(ConfigError, match="wants a key"):
        lab.run(*MODEL)
    assert starts() == []


def test_without_a_gpu_transformers_is_chosen(lab, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = lab.run(*MODEL, "limit=1", "model.max_tokens=1")
    assert result.summary["provenance"]["model"]["engine"] == "transformers"
    with pytest.raises(ConfigError, match="finds no such device"):
        lab.run(*MODEL, "hardware=gpu", "model.engine=vllm")


@pytest.mark.parametrize(
    ("behaviour", "expected"),
    [
        ("exit", ["exited with status 1", "vllm_model.log", "unknown architecture", "core failed"]),
        ("out_of_memory", ["ran out of memory", "hardware.max_model_len"]),
        ("never_ready", ["not ready after 3 s", "hardware.startup_timeout_s"]),
    ],
)
def test_a_failed_start_shows_the_cause(lab, monkeypatch, behaviour, expected):
    monkeypatch.setenv("SCRIPTED_VLLM", behaviour)
    result = lab.run(*MODEL, f"hardware.startup_timeout_s={3 if behaviour == 'never_ready' else 60}")
    assert not result.complete
    assert [part for part in expected if part not in result.summary["stopped"]] == []


def test_a_server_that_dies_stops_the_run_and_the_next_one_goes_on(lab, monkeypatch):
    monkeypatch.setenv("SCRIPTED_VLLM", "die")
    assert "was killed" in lab.run(*MODEL, "model.concurrency=1").summary["stopped"]
    monkeypatch.delenv("SCRIPTED_VLLM")
    assert lab.run(*MODEL).summary["usage"]["model"]["now"]["requests"] == 2


@pytest.mark.parametrize("behaviour", ["never_ready", "hang"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_runner(lab, monkeypatch, behaviour, number):
    monkeypatch.setenv("SCRIPTED_VLLM", behaviour)
    process = start(*lab.args(*MODEL), start_new_session=True)
    wait_for(lambda: stored_replies() if behaviour == "hang" else starts())
    pids = starts()[0]["pids"]
    assert all(map(is_running, pids))
    os.killpg(process.pid, number)  # the whole group, as a terminal's Ctrl-C does
    assert finish(process, timeout=60)[0] == (-number if number == signal.SIGKILL else 3)
    wait_for(lambda: not any(map(is_running, pids)), timeout=30)


def test_a_sweep_starts_each_model_and_the_judge_once_and_one_at_a_time(lab, variant):
    a, b, c = (variant(name, model_max_length=1000 + ord(name)) for name in "abc")
    models = ("model=local", f"model.name={a},{b}", "judge=local", f"judge.model.name={c}", MODEL[1])
    job = ("-m", *lab.args("prompt=zero_shot,cot", "judge.strategy=aspect,zero_shot", *models))
    assert finish(start(*job))[0] == 0
    assert [(Path(start["arguments"][1]).name, start["others_running"]) for start in starts()] == [
        ("a", 0),
        ("b", 0),
        ("c", 0),
    ]
    assert finish(start(*job))[0] == 0
    assert len(starts()) == 3
