"""Saved replies, by request hash. docs/resume.md describes the format."""

import hashlib
import json
import logging
import re
import time
import uuid
import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import fields
from io import FileIO
from pathlib import Path
from typing import Any

from vivid_exp.errors import ConfigError, RunStopped
from vivid_exp.files import to_json, write_atomically
from vivid_exp.text import digest
from vivid_exp.types import Message, Reply, Request, Token

FORMAT = 1
_LINE = re.compile(rb'\{"key": "(\w+)", "crc": (\d+), "reply": (\{.*\})\}\r?\n?')
_DEFAULTS = {kind: {spec.name: spec.default for spec in fields(kind)} for kind in (Message, Reply, Request, Token)}
log = logging.getLogger(__name__)


def request_key(request: Request) -> str:
    return digest(_plain(request))


def request_seed(request: Request) -> int:
    """For a local engine's sampler: repeatable, and independent between items and repeats."""
    return int(request_key(request)[:15], 16)


def _plain(value: Any) -> Any:
    """JSON-ready, without the fields that are at their default."""
    if defaults := _DEFAULTS.get(type(value)):
        return {name: _plain(content) for name, content in vars(value).items() if content != defaults[name]}
    if isinstance(value, tuple):
        return [_plain(part) for part in value]
    return hashlib.sha256(value).hexdigest() if isinstance(value, bytes) else value


class Store:
    """One model's replies. Each writer appends to a file of its own, so none needs a lock."""

    def __init__(self, root: Path, identity: Mapping[str, Any]) -> None:
        # Empty settings stay out, so that a new setting leaves stored replies valid.
        self._identity = {name: value for name, value in identity.items() if value}
        label = re.sub(r"[^A-Za-z0-9._-]+", "_", self._identity.get("name", "local"))[-60:]
        self.folder = root / f"v{FORMAT}" / f"{label}-{digest(self._identity)[:16]}"
        self._replies: dict[str, bytes] = {}
        self._file: FileIO | None = None
        try:
            self._load()
        except OSError as error:
            raise ConfigError(f"Cannot read the reply store: {error}. Fix that, or set store_dir.") from error

    def _load(self) -> None:
        damaged: dict[Path, int] = defaultdict(int)
        # File names start with their time, so the earliest reply to a request wins in every rerun.
        for path in sorted(self.folder.glob("*.jsonl")):
            with path.open("rb") as lines:
                for line in lines:
                    match = _LINE.fullmatch(line)
                    if match and zlib.crc32(match[1] + match[3]) == int(match[2]):
                        self._replies.setdefault(match[1].decode(), match[3])
                    elif line.endswith(b"\n") and line.strip():  # a torn last line is routine
                        damaged[path] += 1
        for path, count in damaged.items():
            log.warning("Skipped %d damaged lines of %s; those replies are asked for again.", count, path)

    def get(self, key: str) -> Reply | None:
        if key not in self._replies:
            return None
        saved = json.loads(self._replies[key])
        saved["tokens"] = tuple(
            Token(token["text"], token["logprob"], tuple(map(tuple, token.get("top", ()))))
            for token in saved.get("tokens", ())
        )
        return Reply(**{name: value for name, value in saved.items() if name in _DEFAULTS[Reply]})

    def check_writable(self) -> None:
        try:
            write_atomically(self.folder / "model.json", to_json(self._identity, indent=2))
        except OSError as error:
            raise ConfigError(f"Cannot write the reply store: {error}. Fix that, or set store_dir.") from error

    def __contains__(self, key: str) -> bool:
        return key in self._replies

    def put(self, key: str, reply: Reply) -> None:
        if key in self._replies:  # a batch stores its own
            return
        body = to_json(_plain(reply))
        crc = zlib.crc32(key.encode() + body)
        line = b'{"key": "%s", "crc": %d, "reply": %s}\n' % (key.encode(), crc, body)
        try:
            if self._file is None:
                self.folder.mkdir(parents=True, exist_ok=True)
                # Unbuffered: once this method returns, the reply outlives a kill -9.
                self._file = FileIO(self.folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.jsonl", "x")
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            self.close()  # a later reply must not be glued to this torn line
            raise RunStopped(f"Cannot save a reply in {self.folder}: {error}. Free some space.") from error
        self._replies.setdefault(key, body)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None
