"""Telling the user how far a long computation has come."""

import logging
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

log = logging.getLogger(__name__)
_QUIET_S = 2
T = TypeVar("T")


def with_progress(steps: Sequence[T], title: str) -> Iterator[T]:
    """Gives the steps. Work that ends soon says nothing."""
    last_word = time.monotonic()
    for done, step in enumerate(steps):
        if time.monotonic() - last_word > _QUIET_S:
            log.info("%s: %d of %d", title, done, len(steps))
            last_word = time.monotonic()
        yield step
