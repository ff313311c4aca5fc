"""Where bundled files lie, and how files are written."""

import hashlib
import json
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds conf/ and data/ inside the package; a checkout has them beside it.
_INSTALLED = (_PACKAGE / "conf").is_dir()
CONF_DIR = _PACKAGE / "conf" if _INSTALLED else _PACKAGE.parent / "conf"
SAMPLES_DIR = _PACKAGE / "samples" if _INSTALLED else _PACKAGE.parent / "data"


class NotedFile(NamedTuple):
    is_wording: bool = False  # Templates, task files and kept ratings are wording. Any other file holds data.
    content: Callable[[], bytes] | None = None  # This gives what to copy, where only a part of the file was read.


_noted: ContextVar[dict[Path, NotedFile] | None] = ContextVar("noted", default=None)


@contextmanager
def noting_files() -> Iterator[dict[Path, NotedFile]]:
    """Collect the files that are read inside the block, so that a run can copy and hash its inputs."""
    noted: dict[Path, NotedFile] = {}
    token = _noted.set(noted)
    try:
        yield noted
    finally:
        _noted.reset(token)


def note_file(path: Path, is_wording: bool = False, content: Callable[[], bytes] | None = None) -> None:
    if (noted := _noted.get()) is not None:
        noted[absolute(path)] = NotedFile(is_wording, content)


def as_noted(path: Path) -> NotedFile | None:
    """The note on a file, if it has been read inside the current `noting_files` block."""
    return (_noted.get() or {}).get(absolute(path))


def absolute(path: str | Path) -> Path:
    """Make a path absolute. Links are not followed, because a linked file names other files relative to the link."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def with_our_command(text: str) -> str:
    """A preset's note, with the command as this user gives it."""
    return text.strip().replace("python run.py", command_name())


def command_name() -> str:
    return f"python {sys.argv[0]}" if sys.argv[0].endswith(".py") else "vivid-exp"


def from_here(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def cache_folder(chosen: str | None) -> Path:
    if chosen:
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vivid-exp"


def sha256_of(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def to_json(value: object, indent: int | None = None, compact: bool = False) -> bytes:
    """Readable UTF-8 JSON that survives lone surrogates and readers that split on any line break."""
    text = json.dumps(
        value, ensure_ascii=False, indent=indent, allow_nan=False, separators=(",", ":") if compact else None
    )
    for line_break in "\x85\u2028\u2029":
        text = text.replace(line_break, f"\\u{ord(line_break):04x}")
    return text.encode(errors="backslashreplace")
