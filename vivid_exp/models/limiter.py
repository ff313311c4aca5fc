"""The one place where requests wait for a backend. docs/speed.md says how it finds an endpoint's capacity."""

import asyncio
import math
import time
from collections import deque
from dataclasses import dataclass

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 5.0  # An endpoint may ask for a longer pause.
# The window is the number of requests that may be in flight. These are sizes of it.
_START = 32
_NARROW = 16
MOST_IN_FLIGHT = 1024
_LEAST = 1 / 8
_FIRST_GAP_S = 0.005  # The first requests leave this far apart, so that a refusal comes before all have left.
_PROBING = 0.025  # About this share of requests is refused at an endpoint's limit.
_CLOSED_AFTER = 4  # This many refusals in a row pause all requests.
_TRIAL_S = 0.1  # After a pause, the first request goes alone for this long.


@dataclass(frozen=True)
class Turn:
    number: int
    started: float


class Limiter:
    """Keeps a fixed number of requests in flight. They go in their order, and urgent ones first."""

    def __init__(self, concurrency: float) -> None:
        self._window = float(concurrency)
        self._urgent: deque[asyncio.Future[Turn]] = deque()
        self._ordinary: deque[asyncio.Future[Turn]] = deque()
        self._wake_up: asyncio.Handle | None = None
        self._sent = self._in_flight = 0

    async def enter(self, urgent: bool = False) -> Turn:
        admitted: asyncio.Future[Turn] = asyncio.get_running_loop().create_future()
        queue = self._urgent if urgent else self._ordinary
        queue.append(admitted)
        self._schedule_admission()
        try:
            return await admitted
        except asyncio.CancelledError:
            if not admitted.cancelled():  # The request had already been admitted.
                self.leave()
            raise

    def leave(self) -> None:
        self._in_flight -= 1
        self._schedule_admission()

    def _schedule_admission(self) -> None:
        if self._wake_up:
            self._wake_up.cancel()
        self._wake_up = asyncio.get_running_loop().call_soon(self._admit)

    def _admit(self) -> None:
        while (self._urgent or self._ordinary) and self._in_flight + 1 <= max(self._window, 1):
            queue = self._urgent or self._ordinary
            if queue[0].cancelled():
                queue.popleft()
                continue
            delay_s = self._due() - time.monotonic()
            if delay_s > 0:
                self._wake_up = asyncio.get_running_loop().call_later(delay_s, self._admit)
                return
            queue.popleft().set_result(self._start())

    def _due(self) -> float:
        """The earliest time at which the next request may leave."""
        return 0.0

    def _start(self) -> Turn:
        self._sent += 1
        self._in_flight += 1
        return Turn(self._sent, time.monotonic())

    def served(self, turn: Turn) -> None: ...

    def refused(self, turn: Turn, wait_s: float) -> None: ...

    def failed(self, timed_out: bool) -> None: ...


class AdaptiveLimiter(Limiter):
    """Adapts its window to the replies. A window below 1 is the share of time that a request is in flight."""

    def __init__(self, concurrency: int | None, requests_per_minute: float | None, timeout_s: float = math.inf) -> None:
        super().__init__(concurrency or _START)
        self._most = concurrency or MOST_IN_FLIGHT
        self._timeout_s = timeout_s
        self._gap_s = 60 / requests_per_minute if requests_per_minute else 0.0
        self._latency_s = 0.0  # This is a moving average.
        self._unqueued_s = 0.0  # The slowest of the first replies took this long, before the server had a queue.
        self._refusal_costs_s = 0.0  # A refused request loses about this much time.
        self._served_since_cut = math.inf  # This counts the replies since the window was last narrowed.
        self._sent_at_refusal = 0
        self._refused_in_a_row = 0
        self._paused = False
        self._not_before = 0.0
        self._last_start = -math.inf
        self._remaining = math.inf

    def expect(self, items: int) -> None:
        """Takes the number of items that are still to come. Near the end, the window stops growing."""
        self._remaining = items

    def _due(self) -> float:
        """Requests are spread out, since a limit per minute refuses bursts. The first after a refusal goes at once."""
        if self._refused_in_a_row == 1 and self._sent == self._sent_at_refusal:
            spread_s = 0.0
        elif self._sent < _START:
            spread_s = _FIRST_GAP_S
        elif self._window < 1:
            spread_s = self._latency_s / self._window
        else:
            spread_s = self._latency_s / (2 * self._window)
        return max(self._not_before, self._last_start + max(self._gap_s, spread_s))

    def _start(self) -> Turn:
        now = time.monotonic()
        # The next gap counts from when this request was due, so that timers that fire late do not lower the rate.
        self._last_start = max(self._due(), now - 0.01) if self._sent else now
        self._not_before = now + _TRIAL_S if self._paused else 0.0
        self._paused = False
        return super()._start()

    def served(self, turn: Turn) -> None:
        taken_s = time.monotonic() - turn.started
        self._latency_s += (taken_s - self._latency_s) / 8
        if turn.number <= _START or not self._unqueued_s:
            self._unqueued_s = max(self._unqueued_s, taken_s)
        self._served_since_cut += 1
        # A server that queues never refuses: its replies slow down, and more requests would only time out.
        queueing = (self._window >= _NARROW and taken_s > 2 * self._unqueued_s) or taken_s > self._timeout_s / 2
        # The limit is not probed near the end, when a refused request would still be waiting after all others.
        ending = self._remaining * self._latency_s < 1.5 * self._refusal_costs_s * self._window
        if not (queueing or ending) and self._window < 2 * self._in_flight + _START:
            rounds = min(self._served_since_cut / max(self._window, 64), 3)
            self._window = min(self._window + self._step * min(_PROBING * 4 ** (rounds**2), 1), self._most)

    def refused(self, turn: Turn, wait_s: float) -> None:
        self._refusal_costs_s = min(wait_s, 2)
        if turn.number > self._sent_at_refusal:  # Otherwise the request was sent before the last refusal was known.
            follows_refusal = turn.number == self._sent_at_refusal + 1
            self._refused_in_a_row = self._refused_in_a_row + 1 if follows_refusal else 1
            self._sent_at_refusal = self._sent
        # One refusal may be chance, so the next request decides.
        if self._refused_in_a_row == 1 and self._window <= _NARROW:
            return
        if self._refused_in_a_row < _CLOSED_AFTER:
            self._window = min(self._window, self._in_flight)
            self._window = max(self._window - self._step, _LEAST)
            # A refusal before the first reply does not slow the growth: an earlier run may have used up the limit.
            if self._latency_s:
                self._served_since_cut = 0
        else:  # The endpoint is out of this minute's requests or tokens, whatever the window.
            doublings = min(self._refused_in_a_row - _CLOSED_AFTER, 30)
            pause_s = max(wait_s, min(_FIRST_PAUSE_S * 2**doublings, _LONGEST_PAUSE_S))
            self._not_before = max(self._not_before, time.monotonic() + pause_s)
            self._paused = True

    def failed(self, timed_out: bool) -> None:
        """An error may be chance, so errors narrow the window only to _NARROW. Timeouts show a queue, so down to 1."""
        least = 1 if timed_out else _NARROW
        self._window = max(self._window - 1, min(self._window, least))
        self._served_since_cut = 0

    def hand_over(self, heir: Limiter) -> None:
        """Give this window to a limiter that may share the endpoint's capacity. If it does not, refusals narrow it."""
        if isinstance(heir, AdaptiveLimiter) and heir._served_since_cut < math.inf:
            heir._window = min(heir._window + self._window, heir._most)
            heir._schedule_admission()

    @property
    def _step(self) -> float:
        return 1.0 if self._window > 8 else self._window / 8
