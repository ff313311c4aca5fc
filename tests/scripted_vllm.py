"""Stands in for `vllm serve` in the life cycle tests. SCRIPTED_VLLM says how it behaves."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
from endpoint import Endpoint, Http

behaviour, arguments = os.environ.get("SCRIPTED_VLLM", ""), sys.argv[1:]
signal.signal(signal.SIGTERM, signal.SIG_IGN if behaviour == "hang" else signal.SIG_DFL)
# Like vLLM's engine core: a child that holds the GPU, and does not end just because it is asked to.
worker = subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 600"])
starts = Path("vllm_starts.jsonl")
earlier = [json.loads(line)["pids"][0] for line in starts.read_text().splitlines()] if starts.exists() else []
record = {
    "arguments": arguments,
    "pids": [os.getpid(), worker.pid, os.getppid()],
    "others_running": sum(map(psutil.pid_exists, earlier)),
    "no_usage_stats": os.environ.get("VLLM_NO_USAGE_STATS"),
}
with starts.open("a") as file:
    print(json.dumps(record), file=file)

if behaviour == "exit":
    print("WARNING: this can cause `OSError: Too many open files`")
    print("ValueError: unknown architecture", *["  traceback line"] * 40, "RuntimeError: core failed", sep="\n")
    sys.exit(1)
if behaviour == "out_of_memory":
    sys.exit("torch.OutOfMemoryError: CUDA out of memory.")
if behaviour == "never_ready":
    time.sleep(600)


def script(call):
    if call.headers.get("authorization") != f"Bearer {os.environ['VLLM_API_KEY']}":
        return Http(401)
    with Path("vllm_requests.jsonl").open("a") as file:
        print(json.dumps(call.body), file=file)
    if call.number >= 1 and behaviour == "hang":
        time.sleep(600)
    if call.number >= 1 and behaviour == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    return "Điểm: 3" if "<bai_lam>" in call.prompt else f"Lời giải cho {call.phrase}"


time.sleep(0.3)
Endpoint(script, port=int(arguments[arguments.index("--port") + 1]))
time.sleep(600)
