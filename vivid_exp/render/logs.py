"""Where the product's messages go: standard error for the command, and each run's own file."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from vivid_exp.core.text import printable

_log = logging.getLogger("vivid_exp")
_open_files: ContextVar[tuple[logging.Handler, ...]] = ContextVar("open_files", default=())


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        # sys.stderr is looked up each time, because a progress bar replaces it to keep lines above itself.
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


class _LogFile(logging.FileHandler):
    """A log file that ignores write errors, since the store or the results will report a full disk."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            super().emit(record)
        # Python prints warnings by itself only while there is no handler, so this handler prints them in its place.
        is_first = next(iter(_open_files.get()), self) is self
        if is_first and record.levelno >= logging.WARNING and logging.lastResort and not _has_other_handlers():
            logging.lastResort.handle(record)

    def handleError(self, record: logging.LogRecord) -> None:
        pass


def _has_other_handlers() -> bool:
    others = any(not isinstance(handler, _LogFile) for handler in _log.handlers)
    return others or (_log.propagate and logging.getLogger().hasHandlers())


def show_messages() -> None:
    _log.handlers = [_Stderr()]
    _log.propagate = False
    _log.setLevel(logging.INFO)


def complain(error: object) -> None:
    print(f"Error: {printable(str(error))}", file=sys.stderr, flush=True)


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    to_file = _LogFile(path, encoding="utf-8", errors="backslashreplace", delay=True)
    to_file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    # A message from an engine's own thread belongs to no run, and goes to every file.
    to_file.addFilter(lambda _: not _open_files.get() or to_file in _open_files.get())
    token = _open_files.set((*_open_files.get(), to_file))
    _log.addHandler(to_file)
    try:
        yield
    finally:
        _log.removeHandler(to_file)
        _open_files.reset(token)
        with suppress(OSError):
            to_file.close()
