"""Where the product's messages go: standard error for the command, and each run's own file."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vivid_exp.core.text import printable

_log = logging.getLogger("vivid_exp")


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

    def handleError(self, record: logging.LogRecord) -> None:
        pass


def show_messages() -> None:
    _log.handlers, _log.propagate = [_Stderr()], False
    _log.setLevel(logging.INFO)


def complain(error: object) -> None:
    print(f"Error: {printable(str(error))}", file=sys.stderr, flush=True)


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    to_file = _LogFile(path, encoding="utf-8", errors="backslashreplace", delay=True)
    to_file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    # Python shows warnings by itself only while there is no handler at all.
    added = [to_file] if _log.hasHandlers() or not logging.lastResort else [to_file, logging.lastResort]
    _log.handlers += added
    try:
        yield
    finally:
        with suppress(OSError):
            to_file.close()
        _log.handlers = [handler for handler in _log.handlers if handler not in added]
