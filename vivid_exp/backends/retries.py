"""Waiting out an endpoint's passing faults, for a bounded time."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from vivid_exp.backends.faults import Fault, Kind
from vivid_exp.errors import RequestFailed, RunStopped

FIRST_WAIT_S = 0.5
LONGEST_BACKOFF_S = 15.0
LONGEST_RATE_LIMIT_S = 600.0
_LOST_IN_A_ROW = 5  # more than bad luck with single items: the endpoint is down
_NOTICE_EVERY_S = 30.0

log = logging.getLogger(__name__)
T = TypeVar("T")


class Retries:
    def __init__(self, who: str, max_attempts: int) -> None:
        self._who, self._max_attempts = who, max_attempts
        self._lost_in_a_row = 0
        self._last_success = self._last_notice = -float("inf")

    async def run(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """A waiting request keeps its slot, so the whole run backs off with it."""
        started, failures, backoff_s = time.monotonic(), 0, FIRST_WAIT_S
        while True:
            try:
                result = await attempt()
            except Fault as fault:
                if fault.kind not in (Kind.UNREACHABLE, Kind.PASSING, Kind.RATE_LIMIT):
                    raise
                failures += fault.kind is not Kind.RATE_LIMIT
                if failures >= self._max_attempts:
                    raise self.lose(f"{fault.message} (attempt {failures} of {failures})") from fault
                wait_s = max(fault.wait_s, backoff_s) + random.uniform(0, backoff_s / 4)
                told_to_wait = fault.kind is Kind.RATE_LIMIT or fault.wait_s > 0
                idle_s = time.monotonic() + wait_s - max(started, self._last_success)
                if told_to_wait and idle_s > LONGEST_RATE_LIMIT_S:
                    raise RunStopped(
                        f"{self._who} takes no requests for now. {fault.message}\nTry again later."
                    ) from fault
                self._notify(fault)
                await asyncio.sleep(wait_s)
                backoff_s = min(2 * backoff_s, LONGEST_BACKOFF_S)
            else:
                self._lost_in_a_row, self._last_success = 0, time.monotonic()
                return result

    def lose(self, reason: str) -> Exception:
        """The error for a lost request: it stops the run when none has succeeded for a while."""
        self._lost_in_a_row += 1
        if self._lost_in_a_row >= _LOST_IN_A_ROW:
            return RunStopped(f"{self._who} failed {_LOST_IN_A_ROW} requests in a row. {reason}")
        return RequestFailed(reason)

    def _notify(self, fault: Fault) -> None:
        if time.monotonic() - self._last_notice > _NOTICE_EVERY_S:
            self._last_notice = time.monotonic()
            log.info("Waiting for %s. %s", self._who, fault.message)
