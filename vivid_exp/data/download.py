"""Downloading a benchmark's data once, into the cache."""

import hashlib
import http.client
import logging
import urllib.error
import urllib.request
from pathlib import Path

from vivid_exp.config.settings import DownloadSettings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import write_atomically
from vivid_exp.core.text import digest
from vivid_exp.data.tables import read_table

log = logging.getLogger(__name__)


def download(source: DownloadSettings, cache: Path, key: str = "task.data") -> Path:
    """Return the cached file, downloading it if needed. `key` names the setting that takes a local copy."""
    pinned = _cached_path(source.url, cache)
    if pinned.is_file() and _matches_pins(pinned.read_bytes(), source):
        return pinned
    try:
        return _download_or_fall_back(source, cache)
    except (OSError, ValueError, http.client.HTTPException, ConfigError) as error:
        raise ConfigError(
            f"Cannot download the data: {error}\nGet it by hand from {source.url}\n"
            f"and pass {key}=PATH, or try the bundled sample with task.data=sample."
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
        raise ConfigError("the file does not match its pinned hash")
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
            read_table(path)  # An error page must not stay in the cache.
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
