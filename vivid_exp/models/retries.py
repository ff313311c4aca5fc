"""Sending a request through its limiter, and waiting out transient faults for a bounded time."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from vivid_exp.core.errors import RequestFailed, RunStopped
from vivid_exp.models.faults import Fault, Kind
from vivid_exp.models.limiter import Limiter

FIRST_WAIT_S = 0.5
_LONGEST_BACKOFF_S = 15.0
_LONGEST_RATE_LIMIT_S = 600.0
_LOST_IN_A_ROW = 5  # This is more than bad luck with single items: the endpoint is down.
_ALIVE_S = 10.0  # An overloaded endpoint that has served a request this lately is full, not down.
_NOTICE_EVERY_S = 30.0
_WORTH_A_NOTICE_S = 3.0  # Shorter waits are how an endpoint's limit is found.

log = logging.getLogger(__name__)
T = TypeVar("T")


class Retries:
    def __init__(self, who: str, max_attempts: int, limiter: Limiter) -> None:
        self._who = who
        self._max_attempts = max_attempts
        self.limiter = limiter
        self._lost_in_a_row = 0
        self._last_success = self._last_notice = -float("inf")

    async def run(self, attempt: Callable[[], Awaitable[T]], urgent: bool = False) -> T:
        limiter = self.limiter
        started: float | None = None
        failures = 0
        while True:
            is_retry = started is not None
            turn = await limiter.enter(urgent or is_retry)
            if started is None:
                started = turn.started
            try:
                result = await attempt()
            except Fault as fault:
                if fault.kind is not Kind.RATE_LIMIT:
                    failures += 1
                wait_s = self._wait_after(fault, failures, started)
                if fault.kind is Kind.RATE_LIMIT:
                    limiter.refused(turn, wait_s)
                elif fault.kind is Kind.OVERLOADED and time.monotonic() - self._last_success < _ALIVE_S:
                    limiter.refused(turn, fault.wait_s)
                else:
                    limiter.failed(timed_out=fault.kind is Kind.TIMEOUT)
                    # A failed request keeps its place while it waits, so an outage costs few requests their attempts.
                    await asyncio.sleep(wait_s)
                    continue
            else:
                limiter.served(turn)
                self._lost_in_a_row = 0
                self._last_success = time.monotonic()
                return result
            finally:
                limiter.leave()
            await asyncio.sleep(wait_s)

    def _wait_after(self, fault: Fault, failures: int, started: float) -> float:
        """Return the seconds to wait before the next attempt, or raise if waiting will not help."""
        if not fault.is_transient:
            raise fault
        if failures >= self._max_attempts:
            raise self.lose(f"{fault.message} (attempt {failures} of {failures})") from fault
        refused = fault.kind is Kind.RATE_LIMIT
        wait_s = max(fault.wait_s, 0)
        waited_s = time.monotonic() - started
        if refused:  # The first retry goes at once, but a request that is refused again must not crowd the others.
            wait_s = max(wait_s, min(waited_s / 8, _LONGEST_BACKOFF_S))
        else:
            backoff_s = min(FIRST_WAIT_S * 2 ** min(failures - 1, 30), _LONGEST_BACKOFF_S)
            wait_s = max(wait_s, backoff_s) + random.uniform(0, backoff_s / 4)
        idle_s = min(waited_s, time.monotonic() - self._last_success) + wait_s
        if (refused or fault.wait_s > 0) and idle_s > _LONGEST_RATE_LIMIT_S:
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
