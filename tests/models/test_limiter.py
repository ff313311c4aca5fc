"""Finding an endpoint's limits. The clock is simulated, so that minutes take no time and load changes nothing."""

import asyncio
import random
import selectors
import threading
import time
from itertools import pairwise
from types import SimpleNamespace

import pytest
from endpoint import error

from vivid_exp.models import limiter, retries
from vivid_exp.models.faults import Fault, Kind


@pytest.fixture
def simulate(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(limiter, "time", clock)
    monkeypatch.setattr(retries, "time", clock)

    class Skipping(selectors.SelectSelector):
        def select(self, timeout=None):
            clock.now += timeout + 1e-6
            return []

    def run(count, latency_s, refusal=lambda now, active: None, concurrency=None, per_minute=None):
        """`refusal` gives the Fault for a request that arrives now; `latency_s` may depend on the load."""
        seen = SimpleNamespace(active=0, peak=0, refused=0, starts=[])

        async def attempt():
            seen.starts.append(clock.now)
            await asyncio.sleep(0.001)
            if fault := refusal(clock.now, seen.active):
                seen.refused += 1
                await asyncio.sleep(0.001)
                raise fault
            seen.active += 1
            seen.peak = max(seen.peak, seen.active)
            await asyncio.sleep(latency_s(seen.active) if callable(latency_s) else latency_s)
            seen.active -= 1

        async def job():
            window = limiter.AdaptiveLimiter(concurrency, per_minute)
            persistent = retries.Retries("it", 8, window)

            remaining = count

            async def ask():
                nonlocal remaining
                await persistent.run(attempt)
                remaining -= 1
                window.expect(remaining)

            window.expect(count)
            await asyncio.gather(*(ask() for _ in range(count)))

        loop = asyncio.SelectorEventLoop(Skipping())
        loop.time = clock.monotonic
        loop.run_until_complete(job())
        loop.close()
        seen.seconds, seen.share_refused = clock.now, seen.refused / len(seen.starts)
        return seen

    return run


@pytest.mark.parametrize("wait_s", [0, 1])
@pytest.mark.parametrize("capacity", [1, 3, 8, 64, 512])
def test_a_capacity_is_found(simulate, capacity, wait_s):
    draw, count = random.Random(0), max(60 * capacity, 1636)
    full = Fault(Kind.RATE_LIMIT, "", wait_s)
    seen = simulate(count, lambda _: draw.uniform(0.5, 1.5), lambda _, active: active >= capacity and full)
    assert seen.seconds < 1.2 * count / capacity
    assert seen.share_refused < 0.1


@pytest.mark.parametrize(("kind", "wait_s"), [(Kind.RATE_LIMIT, 0), (Kind.RATE_LIMIT, 1), (Kind.OVERLOADED, 0)])
def test_a_short_job_finds_a_capacity_of_one_with_few_refusals(simulate, monkeypatch, kind, wait_s):
    monkeypatch.setattr(retries, "FIRST_WAIT_S", 0.5)  # The waits are the real ones.
    monkeypatch.setattr(retries, "random", random.Random(0))
    assert len(simulate(120, 0.02, lambda _, active: active and Fault(kind, "", wait_s)).starts) < 180


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize(("per_minute", "steady"), [(30, True), (600, True), (6000, True), (10, False), (600, False)])
def test_a_limit_per_minute_is_found(simulate, per_minute, steady, told):
    state = SimpleNamespace(allowance=1, since=0 if steady else -60)

    def refusal(now, _):
        if steady:
            state.allowance = min(state.allowance + (now - state.since) * per_minute / 60, 1 + per_minute / 60)
            state.since = now
        elif now - state.since >= 60:
            state.allowance, state.since = per_minute, state.since + 60
        if state.allowance < 1:
            wait_s = (1 - state.allowance) * 60 / per_minute if steady else state.since + 60 - now
            return Fault(Kind.RATE_LIMIT, "", wait_s * told)
        state.allowance -= 1

    count = 3000 if per_minute > 100 else 600
    seen = simulate(count, 0.5, refusal)
    assert seen.seconds < 1.25 * 60 * count / per_minute
    assert seen.share_refused < (0.1 if per_minute > 100 else 0.5)


def test_no_refusal_holds_up_the_end(simulate):
    def seconds(wait_s):
        return simulate(3000, 0.2, lambda _, active: active >= 64 and Fault(Kind.RATE_LIMIT, "", wait_s))

    first = seconds(0).seconds
    assert seconds(1).seconds - first < first + 0.3  # the clock runs on


def test_a_server_that_queues_is_not_flooded(simulate):
    seen = simulate(2000, lambda active: max(1, active / 4))
    assert seen.peak < 150


def test_a_queue_that_makes_requests_time_out_is_shortened(simulate):
    seen = simulate(120, 1, lambda _, active: active >= 4 and Fault(Kind.TIMEOUT, ""))
    assert seen.refused < 60


@pytest.mark.parametrize("kind", [Kind.PASSING, Kind.RATE_LIMIT])
def test_faults_at_random_do_not_close_the_window(simulate, kind):
    draw = random.Random(0)
    assert simulate(2000, 1, lambda *_: draw.random() < 0.1 and Fault(kind, "")).seconds < 2000 / 8


def test_concurrency_and_requests_per_minute_can_be_set(simulate):
    assert simulate(500, 1, concurrency=40).peak == 40
    gaps = [later - earlier for earlier, later in pairwise(simulate(50, 5, per_minute=120).starts)]
    assert gaps == pytest.approx([0.5] * 49, abs=0.02)


@pytest.mark.slow
def test_a_real_endpoints_capacity_costs_no_item(lab):
    places = threading.Semaphore(3)

    def script(call):
        if not places.acquire(blocking=False):
            return error(429)
        time.sleep(0.1)
        places.release()
        return "Biết ơn."

    lab.use_items(120)
    lab.model.script = script
    assert lab.run("judge.model.requests_per_minute=60000").complete
    assert 120 < lab.requests()[0] < 180
