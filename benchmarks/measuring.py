"""What the benchmarks share: the data, the endpoint, and the cost of a whole command."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
OURS = [sys.executable, str(ROOT / "run.py")]
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ITEMS = 1636

with (ROOT / "data/vivid_sample.csv").open(encoding="utf-8") as file:
    HEADER, *ROWS = csv.reader(file)


def write_items(path, count=ITEMS):
    """The bundled sample, numbered so that no two items are equal."""
    rows = ([f"{ROWS[n % len(ROWS)][0]} {n}", *ROWS[n % len(ROWS)][1:]] for n in range(count))
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([HEADER, *rows])


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@contextmanager
def endpoint(**limits):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in limits.items()]
    command = [sys.executable, HERE / "limited_endpoint.py", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def counts(url):
    """The requests served and refused since the last call, and the seconds from the first to the last reply."""
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/stats") as reply:
        return tuple(json.load(reply).values())


def our_job(url):
    roles = {"model": "model", "judge": "judge.model"}
    named = [(f"{role}=api", f"{key}.name={role}", f"{key}.base_url={url}") for role, key in roles.items()]
    return [*OURS, *named[0], *named[1], "task.data=data.csv"]


@dataclass
class Cost:
    wall: float
    cpu: float
    megabytes: float  # This is the peak of the sum over the command's processes.


def measure(command, folder, status=0, **variables):
    peak = 0
    start = time.perf_counter()
    before = os.times()
    with (folder / "output.txt").open("w") as output:
        process = psutil.Popen(command, cwd=folder, env=os.environ | variables, stdout=output, stderr=output)
        while True:
            with suppress(psutil.Error):
                peak = max(
                    peak, sum(member.memory_info().rss for member in [process, *process.children(recursive=True)])
                )
            for _ in range(20):  # Reading the memory is slow, so it is done less often than polling.
                if process.poll() is None:
                    time.sleep(0.005)
            if process.returncode is not None:
                break
    wall = time.perf_counter() - start
    after = os.times()
    if process.returncode != status:
        sys.exit(f"{command} ended with {process.returncode}:\n{(folder / 'output.txt').read_text()[-3000:]}")
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Cost(wall, cpu, peak / 1e6)


def report(what, figure, target=None, met=None):
    verdict = "" if target is None else f"  [target {target}: {'met' if met else 'MISSED'}]"
    print(f"{what}: {figure}{verdict}", flush=True)
