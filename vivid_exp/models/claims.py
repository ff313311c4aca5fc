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

_BEAT_S, _STALE_S = 5.0, 60.0


class Claims:
    def __init__(self, folder: Path) -> None:
        self._folder, self._own = folder, folder / f"{uuid.uuid4().hex}.process"
        self._closed: threading.Event | None = None
        self._last_beats: dict[int, tuple[int, float]] = {}

    def take(self, name: str) -> bool:
        """False while another process has the claim."""
        try:
            self._open()
            os.link(self._own, self._folder / name)
        except FileExistsError:
            with suppress(OSError, ValueError):
                self._release_if_abandoned(name)
            return False
        except OSError:  # Without hard links, or without room, each process asks for itself.
            pass
        return True

    def _release_if_abandoned(self, name: str) -> None:
        """The takeover is claimed too, or a slower process would release the claim that a quicker one has just made."""
        claim, takeover = self._folder / name, f"{name}.takeover"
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
            self._own.write_text(f"{os.getpid()} {socket.gethostname()}", encoding="utf-8")
            self._closed = threading.Event()
            threading.Thread(target=self._beat, args=(self._closed,), name="claims", daemon=True).start()

    def _beat(self, closed: threading.Event) -> None:
        while not closed.wait(_BEAT_S):
            with suppress(OSError):
                os.utime(self._own)

    def _is_abandoned(self, claim: Path) -> bool:
        """Another machine's clock may differ, so a beat counts as missed only by this one's."""
        pid, _, host = claim.read_text(encoding="utf-8").partition(" ")
        if host == socket.gethostname():
            try:
                if psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE:
                    return True
            except psutil.NoSuchProcess:
                return True
        state = claim.stat()
        if self._last_beats.get(state.st_ino, (None,))[0] != state.st_mtime_ns:
            self._last_beats[state.st_ino] = state.st_mtime_ns, time.monotonic()
        return time.monotonic() - self._last_beats[state.st_ino][1] > _STALE_S

    def close(self) -> None:
        if self._closed:
            self._closed.set()
            self._closed = None
            self.release(self._own.name)
