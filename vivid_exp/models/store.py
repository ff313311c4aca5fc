"""Saved replies, by request hash. docs/resume.md describes the format."""

import hashlib
import json
import logging
import os
import re
import tempfile
import time
import uuid
import zlib
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from functools import cached_property
from io import FileIO
from itertools import accumulate, repeat
from operator import itemgetter
from pathlib import Path
from typing import IO, Any

import numpy as np

from vivid_exp.config.secrets import shown
from vivid_exp.core.errors import ConfigError, RunStopped
from vivid_exp.core.files import to_json, write_atomically
from vivid_exp.core.requests import Message, Reply, Request, Token
from vivid_exp.core.text import digest

FORMAT = 1
_OPENING = b'{"key": "'
_KEY_LENGTH = 64
_RESERVE_BYTES = 4 << 20
_RECENT_S = 600
_CHUNK = 1 << 18
_OFFSET_BITS = 40  # A line's place is its file's number, followed by this many bits of offset.
_UNNAMED = "local"
_LINE = re.compile(rb'\{"key": "(\w+)", "crc": (\d+), "reply": (\{.*\})\}\r?\n?')
_ROUTE_IN_NAME = re.compile(r"\d+-[0-9a-f]{8}-([0-9a-f]{12})")
NOW = "now"  # This stands for the file of a new reply. It sorts after every real name, which starts with a digit.
_DEFAULTS = {kind: {spec.name: spec.default for spec in fields(kind)} for kind in (Message, Reply, Request, Token)}
log = logging.getLogger(__name__)


def request_key(request: Request) -> str:
    return digest(_plain(request))


def request_seed(request: Request) -> int:
    """A seed for a local engine's sampler, which is repeatable and differs between items and repeats."""
    return int(request_key(request)[:15], 16)


def _plain(value: Any) -> Any:
    """Convert a value for JSON, leaving out the fields that are at their default."""
    if defaults := _DEFAULTS.get(type(value)):
        return {name: _plain(content) for name, content in vars(value).items() if content != defaults[name]}
    if isinstance(value, tuple):
        return [_plain(part) for part in value]
    return hashlib.sha256(value).hexdigest() if isinstance(value, bytes) else value


@dataclass(frozen=True)
class Stored:
    reply: Reply
    file: str  # A later file's name sorts later.
    is_confirmed: bool  # If this is false, the address may have served another model when this reply came.


class LineIndex:
    """Finds lines of many files by their first bytes, without parsing them or holding them in memory."""

    def __init__(self, paths: Sequence[Path], opening: bytes, width: int) -> None:
        """Every line should begin with `opening`, and is known by its first `width` bytes."""
        self._paths = paths
        self.malformed: set[Path] = set()
        hashes = array("q")
        places = array("q")
        start_of = itemgetter(slice(width))
        for number, path in enumerate(paths):
            with path.open("rb", buffering=_CHUNK) as file:
                # A Python loop over each line would be slow, because there may be millions.
                while lines := file.readlines(_CHUNK):
                    lengths = list(map(len, lines))
                    first_place = (number << _OFFSET_BITS) + file.tell() - sum(lengths)
                    places.fromlist(list(accumulate(lengths[:-1], initial=first_place)))
                    hashes.fromlist(list(map(hash, map(start_of, lines))))
                    all_open_well = all(map(bytes.startswith, lines, repeat(opening)))
                    if not all_open_well and any(_is_malformed(line, opening) for line in lines):
                        self.malformed.add(path)
        order = np.argsort(hashes)
        self._hashes = np.asarray(hashes)[order]
        self._places = np.asarray(places)[order]

    def lines(self, start: bytes) -> Iterator[tuple[Path, bytes]]:
        """Yield the lines that begin with `start`, in the order of the files."""
        low, high = self._hashes.searchsorted([hash(start), hash(start) + 1])
        for place in sorted(self._places[low:high].tolist()):
            number, offset = divmod(place, 1 << _OFFSET_BITS)
            with self._paths[number].open("rb", buffering=4096) as file:
                file.seek(offset)
                line = file.readline()
            if line.startswith(start):
                yield self._paths[number], line


def _is_malformed(line: bytes, opening: bytes) -> bool:
    """A blank line is harmless, and an unfinished last line is normal after a kill."""
    return not line.startswith(opening) and line.endswith(b"\n") and bool(line.strip())


class Store:
    """One model's replies. Each writer appends to a file of its own, so none needs a lock.

    A file's name ends with its route, which is a hash of the routing headers and of the model's version.
    """

    def __init__(self, root: Path, identity: Mapping[str, Any], may_write: bool = True) -> None:
        self._identity = _folder_identity(identity)
        self.folder = store_folder(root, identity)
        # Routing headers mark a file and not the folder, so that files that record no headers are still found.
        self._headers = identity.get("routing_headers")
        self.headers_route = digest(self._headers or {})[:12]
        self._may_write = may_write
        self._has_looked_elsewhere = False
        self._file: FileIO | None = None
        self._reserve: IO[bytes] | None = None
        self._full: RunStopped | None = None
        self._damaged: set[Path] = set()
        self._seen_files: set[str] = set()
        self._written: list[Path] = []
        self._unclaimed: set[Path] = set()  # These files are from before routes were recorded.
        self._read_to: dict[str, int] = {}  # Each file that another process may add to is read up to this offset.
        self._saved_here: dict[str, list[bytes]] = {}
        # Other processes saved these replies after the index was built. Each comes with its file's name.
        self._saved_by_others: dict[str, list[tuple[str, bytes]]] = {}
        self.use({self.headers_route: True}, self.headers_route)

    def use(self, routes: Mapping[str, bool], route: str) -> None:
        """Reads the files of `routes`, and writes to `route`.

        `routes` says of each route whether its replies are confirmed to be from the model that answers today.
        """
        self.routes = routes
        self.route = route
        vars(self).pop("_index", None)
        self._saved_by_others.clear()

    @property
    def has_new_replies(self) -> bool:
        return bool(self._saved_here)

    def move_new_replies(self, route: str) -> None:
        """Moves the replies that this process has saved to `route`. They stay in use only if that route is read."""
        self.close()
        for number, path in enumerate(self._written):
            with suppress(OSError):
                self._written[number] = path.rename(path.with_name(f"{path.stem.rpartition('-')[0]}-{route}.jsonl"))
        if route not in self.routes:
            self._saved_here = {}
            self._written = []
        self.use(self.routes, self.route)

    @cached_property
    def _index(self) -> LineIndex:
        # File names start with their time, so the earliest reply to a request wins in every rerun.
        with _reading():
            routes = {path: _route_of(path) for path in sorted(self.folder.glob("*.jsonl"))}
            self._unclaimed = {path for path, route in routes.items() if route is None and self._headers is not None}
            self._follow_recent(list(routes))
            paths = [path for path, route in routes.items() if (route or self.headers_route) in self.routes]
            paths = [path for path in paths if path not in self._written]
            index = LineIndex(paths, _OPENING, len(_OPENING) + _KEY_LENGTH)
        for path in index.malformed:
            self._warn_of(path)
        return index

    def _follow_recent(self, paths: Sequence[Path]) -> None:
        """A file that was written lately may belong to a process that is still at work."""
        self._seen_files = {path.name for path in paths}
        self._read_to = {}
        for path in paths:
            status = path.stat()
            if status.st_mtime > time.time() - _RECENT_S and path not in self._written:
                self._read_to[path.name] = max(0, status.st_size - _RESERVE_BYTES)

    def catch_up(self) -> None:
        """Takes in the replies that other processes have saved since this store was opened."""
        endings = tuple(f"-{route}.jsonl" for route in self.routes)
        with suppress(OSError):
            for name in set(os.listdir(self.folder)) - self._seen_files:  # noqa: PTH208
                self._seen_files.add(name)
                self._read_to[name] = 0
            for name, place in [*self._read_to.items()]:
                if not name.endswith(endings):
                    del self._read_to[name]
                elif os.stat(f"{self.folder}/{name}").st_size > place:  # noqa: PTH116
                    self._read_new_lines(name)

    def _read_new_lines(self, name: str) -> None:
        with (self.folder / name).open("rb") as file:
            file.seek(self._read_to[name])
            for line in file:
                if not line.endswith(b"\n"):  # The other process is still writing this line.
                    break
                self._read_to[name] += len(line)
                if match := _intact(line):
                    self._saved_by_others.setdefault(match[1].decode(), []).append((name, match[3]))

    def same_name_elsewhere(self) -> str | None:
        """Another address that has replies of a model with these settings, while this address has none.

        It is returned only once, so that a sweep suggests `same_as` only once.
        """
        if self._has_looked_elsewhere or "base_url" not in self._identity or any(self.folder.glob("*.jsonl")):
            return None
        self._has_looked_elsewhere = True
        for folder in self.folder.parent.glob(f"{self.folder.name.rpartition('-')[0]}-*"):
            with suppress(OSError, ValueError, LookupError, TypeError):
                other = json.loads((folder / "model.json").read_bytes())
                if other == shown(self._identity) | {"base_url": other["base_url"]} and any(folder.glob("*.jsonl")):
                    return str(other["base_url"])
        return None

    def replies(self, key: str) -> Iterator[Stored]:
        """Every stored reply to a request, with the earliest first."""
        damaged = None
        with _reading():
            for path, line in self._index.lines(_OPENING + key.encode()):
                if match := _intact(line):
                    if self._claim(path):
                        yield self._stored(path.name, match[3])
                elif line.endswith(b"\n"):  # An unfinished last line is normal after a kill, and is not damage.
                    damaged = path
        for name, body in self._saved_by_others.get(key, ()):
            yield self._stored(name, body)
        for body in self._saved_here.get(key, ()):
            yield Stored(_to_reply(body), NOW, is_confirmed=True)
        if damaged:
            self._warn_of(damaged)

    def _stored(self, name: str, body: bytes) -> Stored:
        named = _ROUTE_IN_NAME.match(name)
        route = named[1] if named else self.headers_route
        return Stored(_to_reply(body), name, is_confirmed=self.routes[route])

    def _claim(self, path: Path) -> bool:
        """Whether this run may use the file. An old file with no route goes to the first run that finds a reply."""
        if path not in self._unclaimed:
            return True
        if route := _route_of(path):  # Another run has claimed it since this store was opened.
            return route == self.headers_route
        self._unclaimed.remove(path)
        if self._headers:
            log.warning(
                "%s is from before headers were recorded. Its replies are taken to be those for today's %s. "
                "If that header had another value then, move the file away.",
                path,
                ", ".join(self._headers),
            )
        if self._may_write:
            with suppress(OSError):  # A store that is read-only still serves.
                write_atomically(path.with_suffix(".route"), self.headers_route.encode())
        return True

    def _warn_of(self, path: Path) -> None:
        if path not in self._damaged:
            self._damaged.add(path)
            log.warning("%s has damaged lines. The others are used, and what is missing is asked for again.", path)

    def check_writable(self) -> None:
        """Check that the store is writable, and reserve space for the replies in flight if the disk fills up."""
        try:
            write_atomically(self.folder / "model.json", to_json(shown(self._identity), indent=2))
            self._reserve = self._reserve or tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
            # The bytes are random, because zeros might take no space on the disk.
            self._reserve.write(os.urandom(_RESERVE_BYTES - self._reserve.tell()))
            self._reserve.flush()
            self._full = None
        except OSError as error:
            self.close()
            raise ConfigError(f"Cannot write the reply store: {error}. Fix that, or set store_dir.") from error

    def check_room(self) -> None:
        if self._full:
            raise self._full

    def put(self, key: str, reply: Reply) -> None:
        body = to_json(_plain(reply))
        if body in self._saved_here.get(key, ()):  # The batch backend has already stored its replies.
            return
        line = b'%s%s", "crc": %d, "reply": %s}\n' % (_OPENING, key.encode(), zlib.crc32(key.encode() + body), body)
        for last_try in (False, True):
            try:
                self._append(line)
                break
            except OSError as error:
                # Closing frees the reserve, and keeps a later reply from being appended to this torn line.
                self.close()
                self._full = RunStopped(f"Cannot save more replies in {self.folder}: {error}. Free some space.")
                if last_try:
                    raise self._full from error
        self._saved_here.setdefault(key, []).append(body)

    def _append(self, line: bytes) -> None:
        if self._file is None:
            self.folder.mkdir(parents=True, exist_ok=True)
            name = f"{time.time_ns()}-{uuid.uuid4().hex[:8]}-{self.route}.jsonl"
            self._seen_files.add(name)
            # The file is unbuffered, so the reply survives a kill -9 once this method returns.
            self._file = FileIO(self.folder / name, "x")
            self._written.append(self.folder / name)
        while line:
            line = line[self._file.write(line) :]

    def close(self) -> None:
        if self._reserve:
            with suppress(OSError):
                self._reserve.close()
        if self._file:
            self._file.close()
        self._file = self._reserve = None


def store_folder(root: Path, identity: Mapping[str, Any]) -> Path:
    """The folder for the replies of a backend with this identity."""
    named = _folder_identity(identity)
    return root / f"v{FORMAT}" / f"{_label(named.get('name', _UNNAMED))}-{digest(named)[:16]}"


def _folder_identity(identity: Mapping[str, Any]) -> dict[str, Any]:
    """Empty settings stay out, so that a new setting leaves stored replies valid."""
    return {name: value for name, value in identity.items() if value and name != "routing_headers"}


def has_replies_of(root: Path, names: Sequence[str]) -> bool:
    """Whether `root` is a store with a folder for one of these models, or for any model in a local folder."""
    return any(any((root / f"v{FORMAT}").glob(f"{_label(name)}-*/*.jsonl")) for name in (*names, _UNNAMED))


def _label(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "_", name)[-60:]


def _to_reply(body: bytes) -> Reply:
    saved = json.loads(body)
    saved["tokens"] = tuple(
        Token(token["text"], token["logprob"], tuple(map(tuple, token.get("top", ()))))
        for token in saved.get("tokens", ())
    )
    return Reply(**{name: value for name, value in saved.items() if name in _DEFAULTS[Reply]})


def _intact(line: bytes) -> re.Match[bytes] | None:
    """The line's key, checksum and reply as the groups 1 to 3, or None if the line is damaged."""
    match = _LINE.fullmatch(line)
    return match if match and zlib.crc32(match[1] + match[3]) == int(match[2]) else None


def _route_of(path: Path) -> str | None:
    """The hash of the routing headers and the version that a file's replies were asked with, if that is known."""
    if named := _ROUTE_IN_NAME.match(path.name):
        return named[1]
    claim = path.with_suffix(".route")
    return claim.read_text(encoding="ascii") if claim.is_file() else None


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(f"Cannot read the reply store: {error}. Fix that, or set store_dir.") from error
