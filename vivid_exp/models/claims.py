"""Claims on requests, so that two processes on one store do not both pay for one. docs/resume.md gives the limits.

A claim is a hard link to its process's own file. Making a link is atomic on NFS too, where locks are not dependable.
"""

import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

_HEARTBEAT_S = 5.0  # A process touches its file this often, to show that it is alive.
_STALE_S = 60.0


class Claims:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._process_file = folder / f"{uuid.uuid4().hex}.process"
        self._closed: threading.Event | None = None
        # By a claim's inode, this has the claim's last modification time, and the time here when we first saw that.
        self._last_heartbeats: dict[int, tuple[int, float]] = {}

    def take(self, name: str) -> bool:
        """False while another process has the claim."""
        try:
            self._open()
            os.link(self._process_file, self._folder / name)
        except FileExistsError:
            with suppress(OSError, ValueError):
                self._release_if_abandoned(name)
            return False
        except OSError:  # Without hard links, or without room, each process asks for itself.
            pass
        return True

    def _release_if_abandoned(self, name: str) -> None:
        """The takeover is claimed too, or a slower process would release the claim that a quicker one has just made."""
        claim = self._folder / name
        takeover = f"{name}.takeover"
        if self._is_abandoned(claim) and self.take(takeover):
            try:
                if self._is_abandoned(claim):
                    self.release(name)
            finally:
                self.release(takeover)

    def release(self, name: str) -> None:
        with suppress(OSError):
            (self._folder / name).unlink()

    def _open(self) -> None:
        if not self._closed:
            self._folder.mkdir(exist_ok=True)
            self._process_file.write_text(f"{os.getpid()} {socket.gethostname()}", encoding="utf-8")
            self._closed = threading.Event()
            threading.Thread(target=self._send_heartbeats, args=(self._closed,), name="claims", daemon=True).start()

    def _send_heartbeats(self, closed: threading.Event) -> None:
        while not closed.wait(_HEARTBEAT_S):
            with suppress(OSError):
                os.utime(self._process_file)

    def _is_abandoned(self, claim: Path) -> bool:
        """Whether the claim's process has died or gone silent. Clocks differ, so silence is timed on this machine."""
        pid, _, host = claim.read_text(encoding="utf-8").partition(" ")
        if host == socket.gethostname():
            try:
                if psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE:
                    return True
            except psutil.NoSuchProcess:
                return True
        status = claim.stat()
        modified_ns, seen_at = self._last_heartbeats.get(status.st_ino, (None, 0.0))
        if modified_ns != status.st_mtime_ns:
            seen_at = time.monotonic()
            self._last_heartbeats[status.st_ino] = status.st_mtime_ns, seen_at
        return time.monotonic() - seen_at > _STALE_S

    def close(self) -> None:
        if self._closed:
            self._closed.set()
            self._closed = None
            self.release(self._process_file.name)
