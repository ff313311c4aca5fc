"""Telling submitit that a job has ended. It asks `sacct`, and waits for ever on a cluster that keeps no accounts."""

import subprocess
import threading
import time
from contextlib import suppress

from submitit.core.core import InfoWatcher
from submitit.slurm.slurm import SlurmJob


class _Queue(InfoWatcher):  # type: ignore[misc]
    _lock = threading.Lock()

    def update_if_long_enough(self, mode: str) -> None:
        with self._lock:  # Every job's thread polls, and one squeue call answers them all.
            super().update_if_long_enough(mode)

    def update(self) -> None:
        submitted = set(self._registered)
        self._last_status_check = time.time()
        with suppress(OSError, subprocess.SubprocessError):  # A busy controller is asked again later.
            command = ["squeue", "--me", "--all", "--noheader", "--format=%i"]
            queued = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout.split()
            self._info_dict.update({job: {"State": "RUNNING" if job in queued else "ENDED"} for job in submitted})

    def get_state(self, job_id: str, mode: str = "standard") -> str:
        return str(self.get_info(job_id, mode).get("State", "UNKNOWN"))


def watch_the_queue() -> None:
    SlurmJob.watcher = _Queue(delay_s=30)
