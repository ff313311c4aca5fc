"""Waiting out an endpoint's passing faults, for a bounded time."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from vivid_exp.backends.faults import Fault, Kind
from vivid_exp.backends.throttle import Throttle
from vivid_exp.errors import RequestFailed, RunStopped

FIRST_WAIT_S = 0.5
LONGEST_BACKOFF_S = 15.0
LONGEST_RATE_LIMIT_S = 600.0
_LOST_IN_A_ROW = 5  # more than bad luck with single items: the endpoint is down
_NOTICE_EVERY_S = 30.0
_WORTH_A_NOTICE_S = 3.0  # shorter waits are how an endpoint's limit is found

log = logging.getLogger(__name__)
T = TypeVar("T")


class Retries:
    def __init__(self, who: str, max_attempts: int, throttle: Throttle) -> None:
        self._who, self._max_attempts, self._throttle = who, max_attempts, throttle
        self._lost_in_a_row = 0
        self._last_success = self._last_notice = -float("inf")

    async def run(self, attempt: Callable[[], Awaitable[T]]) -> T:
        started, failures = time.monotonic(), 0
        while True:
            turn = await self._throttle.enter()
            try:
                result = await attempt()
            except Fault as fault:
                failures += fault.kind is not Kind.RATE_LIMIT
                wait_s = self._wait_after(fault, failures, started)
                if refused := fault.kind is Kind.RATE_LIMIT:
                    self._throttle.refused(turn, wait_s)
                else:
                    self._throttle.failed()
            else:
                self._throttle.served(turn)
                self._lost_in_a_row, self._last_success = 0, time.monotonic()
                return result
            finally:
                self._throttle.leave()
            # Another takes a refused request's place. A failed one keeps it, so that an outage wears out few.
            self._throttle.resting += refused
            try:
                await asyncio.sleep(wait_s)
            finally:
                self._throttle.resting -= refused

    def _wait_after(self, fault: Fault, failures: int, started: float) -> float:
        """Raises where waiting will not help."""
        if fault.kind not in (Kind.UNREACHABLE, Kind.PASSING, Kind.RATE_LIMIT):
            raise fault
        if failures >= self._max_attempts:
            raise self.lose(f"{fault.message} (attempt {failures} of {failures})") from fault
        refused, wait_s = fault.kind is Kind.RATE_LIMIT, max(fault.wait_s, 0)
        waited_s = time.monotonic() - started
        if refused:  # at once the first time; but one that is refused again and again must not crowd the others
            wait_s = max(wait_s, min(waited_s / 8, LONGEST_BACKOFF_S))
        else:
            backoff_s = min(FIRST_WAIT_S * 2 ** min(failures - 1, 30), LONGEST_BACKOFF_S)
            wait_s = max(wait_s, backoff_s) + random.uniform(0, backoff_s / 4)
        idle_s = min(waited_s, time.monotonic() - self._last_success) + wait_s
        if (refused or fault.wait_s > 0) and idle_s > LONGEST_RATE_LIMIT_S:
            raise RunStopped(f"{self._who} takes no requests for now. {fault.message}\nTry again later.") from fault
        if not refused or idle_s > _WORTH_A_NOTICE_S:
            self._notify(fault)
        return wait_s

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
