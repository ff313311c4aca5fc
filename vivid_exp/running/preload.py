"""Importing the libraries that a run's end needs while its requests are in flight, because that takes seconds.

A run with a local model or a function does not do this, since that may import the same libraries on another thread.
"""

import importlib
import threading
from contextlib import suppress

from vivid_exp.tracking import prepare_store

_started: list[threading.Thread] = []
_starting = threading.Lock()


def preload(tracking_uri: str | None) -> None:
    with _starting:
        if not _started:
            (thread := threading.Thread(target=_load, args=(tracking_uri,), name="preloading", daemon=True)).start()
            _started.append(thread)


def wait_for_preloading() -> None:
    """Two threads that import one library at once could each get a part of it."""
    for thread in _started:
        thread.join()


def _load(tracking_uri: str | None) -> None:
    for name in ("scipy.optimize", "statsmodels.stats.proportion"):
        importlib.import_module(name)
    if tracking_uri:
        importlib.import_module("vivid_exp.render.plots")
        with suppress(Exception):  # The same fault is reported when the run is logged.
            prepare_store(tracking_uri)
