"""Downloading a benchmark's data once, into the cache."""

import hashlib
import http.client
import logging
import urllib.error
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, JsonValue, StringConstraints

from vivid_exp.config.settings import DownloadSettings, Settings
from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.core.files import cache_folder, note_file, write_atomically
from vivid_exp.core.text import digest
from vivid_exp.data.tables import Layout, decode, read_table

log = logging.getLogger(__name__)


class Download(BaseModel):
    """A file that a task names under `downloads`."""

    model_config = ConfigDict(extra="forbid")

    url: str = Field(pattern="^https?://")
    sha256: Annotated[str, StringConstraints(pattern="^[0-9a-fA-F]{64}$", to_lower=True)] | None = None


class Downloads:
    """A task's published files, by their names. `task.data` may name a folder that has them all."""

    def __init__(self, sources: Mapping[str, Download], settings: Settings, sample: Path | None) -> None:
        self._sources, self._cache = sources, cache_folder(settings.cache_dir)
        self.warnings: list[str] = []
        self.hashes: dict[str, JsonValue] = {}  # These are of the files that were used.
        self._is_sample = bool(sample) and settings.task.data == "sample"
        named = sample if self._is_sample else Path(settings.task.data or "").expanduser()
        self.folder = named if sources and settings.task.data and named and named.is_dir() else None
        if self._is_sample:
            self.warnings.append("The bundled sample is model-written: its scores are not the benchmark's.")

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    def path(self, name: str) -> Path:
        if name not in self._sources:
            raise ConfigError(f"{name} is not among the task's `downloads`. {suggest(name, self._sources)}")
        source = self._sources[name]
        if not self.folder:
            path = download(DownloadSettings(source.url, sha256=source.sha256), self._cache, place="FOLDER")
        elif not (path := self.folder / name).is_file():
            raise ConfigError(f"{self.folder} has no {name}. Get it from {source.url}")
        note_file(path)
        self.check(name, path)
        return path

    def check(self, name: str, path: Path) -> None:
        """Warns if the file at `path` may not be the one that is published as `name`."""
        if (source := self._sources.get(name)) and name not in self.hashes:
            self.hashes[name] = found = hashlib.sha256(path.read_bytes()).hexdigest()
            if not (source.sha256 or self._is_sample):
                self.warnings.append(f"{name} is not pinned to a version. Report its SHA-256 with a score: {found}")
            elif found != source.sha256 and not self._is_sample:
                self.warnings.append(f"{path} is not the published file, so the score may not be the benchmark's.")


def download(source: DownloadSettings, cache: Path, key: str = "task.data", place: str = "PATH") -> Path:
    """Return the cached file, downloading it if needed. `key` names the setting that takes a local copy."""
    pinned = _cached_path(source.url, cache)
    if pinned.is_file() and _matches_pins(pinned.read_bytes(), source):
        return pinned
    try:
        return _download_or_fall_back(source, cache)
    except (OSError, ValueError, http.client.HTTPException, ConfigError) as error:
        raise ConfigError(
            f"Cannot download the data: {error}\nGet it by hand from {source.url}\n"
            f"and pass {key}={place}, or try a bundled task's sample with task.data=sample."
        ) from error


def _download_or_fall_back(source: DownloadSettings, cache: Path) -> Path:
    # A cached fallback shows that the pinned file was gone before, so its address is not asked again.
    if source.fallback_url and _cached_path(source.fallback_url, cache).is_file():
        return _fall_back(source.fallback_url, cache)
    try:
        content = _fetch(source.url)
    except urllib.error.HTTPError as error:
        if error.code in (404, 410) and source.fallback_url:
            return _fall_back(source.fallback_url, cache)
        raise
    if not _matches_pins(content, source):
        raise ConfigError(
            f"the file does not match its pinned hash: its SHA-256 is {hashlib.sha256(content).hexdigest()}"
        )
    path = _cached_path(source.url, cache)
    _save_in_cache(path, content, verified=bool(source.git_blob or source.sha256))
    return path


def _fall_back(url: str, cache: Path) -> Path:
    path = _cached_path(url, cache)
    if not path.is_file():
        _save_in_cache(path, _fetch(url), verified=False)
    log.warning("The pinned data is gone. Using an unverified copy of %s, kept in %s.", url, path)
    return path


def _save_in_cache(path: Path, content: bytes, verified: bool) -> None:
    write_atomically(path, content)
    if not verified:
        try:
            # An error page must not stay in the cache.
            if path.suffix in (".txt", ".j2", ".md"):
                decode(path, content, Layout())
            else:
                read_table(path)
        except ConfigError:
            path.unlink()
            raise


def _cached_path(url: str, cache: Path) -> Path:
    return cache / "downloads" / digest(url)[:16] / url.rsplit("/", 1)[-1]


def _fetch(url: str) -> bytes:
    log.info("Downloading %s", url)
    with urllib.request.urlopen(url, timeout=30) as response:
        return bytes(response.read())


def _matches_pins(content: bytes, source: DownloadSettings) -> bool:
    blob = hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False)
    return source.git_blob in (None, blob.hexdigest()) and source.sha256 in (None, hashlib.sha256(content).hexdigest())
