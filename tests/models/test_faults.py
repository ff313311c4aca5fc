"""The machine's faults. Those of services are in test_services.py, and vLLM's in test_vllm_life_cycle.py."""

import json
import random
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import RUN_PY, cli, finish, items, last_folder, start, stored_replies, wait_for

pytestmark = pytest.mark.slow


def on_a_small_disk(script, *args):
    """A real file system of 12 MB at disk/, which only the script sees. `run` in it is the command."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("this needs Linux's user namespaces")
    Path("disk").mkdir()
    run = shlex.join([sys.executable, str(RUN_PY), *args])
    script = f'mount -t tmpfs -o size=12m none disk; cd disk; run() {{ {run} "$@" 2>&1; echo "exit $?"; }}; {script}'
    output = subprocess.run([*unshare, "sh", "-c", script], capture_output=True, encoding="utf-8", check=True).stdout
    assert "Traceback" not in output, output
    return output


def test_a_disk_that_fills_up_loses_no_reply(lab):
    lab.use_items(100)
    lab.model.script = lambda call: f"{call.phrase} {'x' * 60_000}"
    args = lab.args("task.data=../data.csv", "model.concurrency=8")
    output = on_a_small_disk("run; mount -o remount,size=200m .; run; cp -r outputs ..", *args)
    first, second, _ = output.split("exit ")
    assert "No space left" in first
    assert (second[0], output.split()[-1]) == ("3", "0")
    assert lab.requests() == (100, 100)
    assert {item["score"] for item in items(last_folder())} == {4}


def test_a_full_or_read_only_folder_is_found_before_anything_is_paid_for(lab):
    script = "cat /dev/zero >big; run; run hydra.run.dir=../out; mount -o remount,ro .; run; run hydra.run.dir=../out"
    output = on_a_small_disk(script, *lab.args("task.data=../data.csv"))
    assert output.count("exit 2") == 4
    assert (output.count("No space left"), output.count("Read-only file system")) == (2, 2)
    assert (output.count("set hydra.run.dir"), output.count("set store_dir")) == (2, 2)
    assert lab.requests() == (0, 0)


def test_a_damaged_store_file_costs_only_its_damaged_replies(lab, caplog):
    lab.use_items(10)
    first = lab.run()
    lab.requests()
    (path,) = Path("reply_store").glob("*/m-*/*.jsonl")
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([b"\0" * 90 + lines[0][90:], lines[1].replace(b"cho", b"cha"), *lines[2:]]))
    path.with_name("0-noise.jsonl").write_bytes(random.Random(0).randbytes(5000))
    assert items(lab.run()) == items(first)
    assert lab.requests() == (2, 0)
    assert caplog.text.count("has damaged lines") == 2


def test_two_identical_runs_at_once_pay_once_and_keep_answers_with_their_verdicts(lab):
    def answer(call):
        if call.number == 0:
            wait_for(lambda: len(list(Path("reply_store").rglob("m-*/claims/*.process"))) == 2)
        return f"Lời giải ({call.number % 6})"

    lab.use_items(30)
    lab.model.script, lab.judge.script = answer, lambda call: f"Điểm: {call.prompt.rpartition('(')[2][0]}"
    processes = [start(*lab.args("model.concurrency=1")) for _ in range(2)]
    assert [finish(process)[0] for process in processes] == [0, 0]
    assert stored_replies() == sum(lab.requests()) == 60
    later = lab.run()
    assert lab.requests() == (0, 0)
    assert items(lab.run()) == items(later)
    for folder in (folders := list(Path("outputs").glob("*/*"))):
        assert all(item["prediction"] == f"Lời giải ({item['score']:g})" for item in items(folder))
    assert len(folders) == 4


def test_killed_at_20_random_moments_it_ends_as_an_undisturbed_run(lab):
    """Twelve fall among its requests, and eight while it starts, or writes its results."""

    def slowly(text):
        time.sleep(0.01)
        return text

    lab.use_items(150)
    lab.model.script = lambda call: slowly(f"Lời giải cho {call.phrase}")
    lab.judge.script = lambda call: slowly(f"Điểm: {len(call.prompt) % 6}")
    args, draw = lab.args("model.concurrency=2", "judge.model.concurrency=2"), random.Random(0)
    moments = [*sorted(draw.sample(range(1, 300), 12)), *[None] * 4, *[300] * 4]
    for number, replies in enumerate(moments):
        process = start(*args, f"hydra.run.dir=runs/{number}")
        if replies is None:
            time.sleep(draw.uniform(0, 0.8))
        else:
            wait_for(lambda n=number, least=replies: Path(f"runs/{n}").exists() and stored_replies() >= least)
            time.sleep(draw.uniform(0, 0.5 if replies == 300 else 0.01))
        process.kill()
        finish(process)

    assert cli(*args)[0] == 0
    assert 300 <= sum(lab.requests()) <= 300 + 4 * len(moments)
    resumed, undisturbed = last_folder(), lab.run("store_dir=undisturbed")
    for summary in [resumed / "summary.json", *Path("runs").glob("*/summary.json")]:
        assert items(summary.parent) == items(undisturbed)
        assert json.loads(summary.read_bytes())["metrics"] == undisturbed.summary["metrics"]
