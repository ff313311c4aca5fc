"""Runs a command, and ends it and all its children once standard input closes.

The runner holds the other end of that pipe, and the system closes it however the runner dies, even by
SIGKILL. Run as a script; standard library only.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

_GRACE_S = 5.0


def supervise(command: list[str]) -> int:
    ending = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: ending.set())

    def wait_for_parent() -> None:
        os.read(0, 1)
        ending.set()

    threading.Thread(target=wait_for_parent, daemon=True).start()
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)
    while child.poll() is None and not ending.is_set():
        time.sleep(0.05)
    # Workers outlive a crashed server, and keep the GPU.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_S)
        os.killpg(child.pid, signal.SIGKILL)
    status = child.wait()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(supervise(sys.argv[1:]))
