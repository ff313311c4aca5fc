"""Finding how many requests an endpoint takes at once. docs/speed.md gives the rules."""

import asyncio
import math
import time
from contextlib import suppress
from dataclasses import dataclass

FIRST_PAUSE_S = 0.1
_LONGEST_PAUSE_S = 5.0  # unless the endpoint asks for more
_START, _NARROW, _MOST, _LEAST = 32, 16, 1024, 1 / 8
_PROBING = 0.025  # about this share of requests is refused at an endpoint's limit
_CLOSED_AFTER = 4  # refusals in a row
_TRIAL_S = 0.1  # after a pause, how long the first request goes alone


@dataclass(frozen=True)
class Turn:
    number: int
    started: float


class Throttle:
    """A window of requests in flight. Below 1, it is the share of the time that one is in flight."""

    def __init__(self, concurrency: int | None, requests_per_minute: float | None) -> None:
        self._window, self._most = float(concurrency or _START), concurrency or _MOST
        self._gap_s = 60 / requests_per_minute if requests_per_minute else 0.0
        self._line, self._changed = asyncio.Lock(), asyncio.Event()
        self._sent = self._in_flight = 0
        self._not_before = self._latency_s = self._unqueued_s = 0.0
        self._served_since_cut = math.inf
        self._sent_at_refusal = self._refused_in_a_row = 0
        self._paused, self._last_start = False, -math.inf
        self.resting = 0  # refused requests that wait outside the window
        self.remaining, self._refusal_costs_s = math.inf, 0.0

    @property
    def wanted(self) -> int:
        """How many requests keep the window full, with one waiting."""
        return min(max(int(self._window), 1) + self.resting + 1, self._most)

    async def enter(self) -> Turn:
        async with self._line:
            await asyncio.sleep(0)  # one at a time, so that a refusal is seen before a whole burst has left
            while (delay := self._due - time.monotonic()) > 0 or self._in_flight + 1 > max(self._window, 1):
                self._changed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(delay if delay > 0 else None):
                        await self._changed.wait()
            now = time.monotonic()
            # From when it was due, so that timers that fire late do not lower the rate.
            self._last_start = max(self._due, now - 0.01)
            self._not_before, self._paused = now + _TRIAL_S if self._paused else 0.0, False
            self._sent += 1
            self._in_flight += 1
            return Turn(self._sent, now)

    @property
    def _due(self) -> float:
        """Requests are spread out, since a limit per minute refuses bursts; but not the one that tests a refusal."""
        testing = self._refused_in_a_row == 1 and self._sent == self._sent_at_refusal
        spread_s = 0 if testing else self._latency_s / (self._window if self._window < 1 else 2 * self._window)
        return max(self._not_before, self._last_start + max(self._gap_s, spread_s))

    def leave(self) -> None:
        self._in_flight -= 1
        self._changed.set()

    def served(self, turn: Turn) -> None:
        taken_s = time.monotonic() - turn.started
        self._latency_s += (taken_s - self._latency_s) / 8
        if turn.number <= _START or not self._unqueued_s:
            self._unqueued_s = max(self._unqueued_s, taken_s)
        self._served_since_cut += 1
        # A server that queues never refuses: its replies slow down, and more requests would only time out.
        queueing = self._window >= _NARROW and taken_s > 2 * self._unqueued_s
        # Nor is the limit probed when a refused request would still be waiting after all others.
        ending = self.remaining * self._latency_s < 1.5 * self._refusal_costs_s * self._window
        if not (queueing or ending) and self._window < 2 * self._in_flight + _START:
            rounds = min(self._served_since_cut / max(self._window, 64), 3)
            self._window = min(self._window + self._step * min(_PROBING * 4 ** (rounds**2), 1), self._most)

    def refused(self, turn: Turn, wait_s: float) -> None:
        self._refusal_costs_s = min(wait_s, 2)
        if turn.number > self._sent_at_refusal:  # else it had left before the last refusal was known
            follows = turn.number == self._sent_at_refusal + 1
            self._sent_at_refusal, self._refused_in_a_row = self._sent, self._refused_in_a_row * follows + 1
        if self._refused_in_a_row == 1 and self._window <= _NARROW:  # it may be chance: the next request tells
            return
        if (excess := self._refused_in_a_row - _CLOSED_AFTER) < 0:
            self._window = min(self._window, self._in_flight)
            self._window = max(self._window - self._step, _LEAST)
            if self._latency_s:  # before the first reply, the limit may be what an earlier run left
                self._served_since_cut = 0
        else:  # it is out of this minute's requests or tokens, whatever the window
            pause_s = max(wait_s, min(FIRST_PAUSE_S * 2 ** min(excess, 30), _LONGEST_PAUSE_S))
            self._not_before, self._paused = max(self._not_before, time.monotonic() + pause_s), True

    def hand_over(self, heir: "Throttle") -> None:
        """To one that may have shared the endpoint's capacity. If it has not, its next refusal takes this back."""
        if heir._served_since_cut < math.inf:
            heir._window = min(heir._window + self._window, heir._most)
            heir._changed.set()

    def failed(self) -> None:
        """An error or a timeout may mean overload, or nothing, so it never closes the window."""
        self._window, self._served_since_cut = max(self._window - 1, min(self._window, _NARROW)), 0

    @property
    def _step(self) -> float:
        return 1.0 if self._window > 8 else self._window / 8
