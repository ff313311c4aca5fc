"""Asking a backend through the store, so that nothing is paid for twice."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from vivid_exp.backends.base import Backend
from vivid_exp.costs import Budget, cost_of, highest_cost
from vivid_exp.errors import ConfigError, RequestFailed, RunStopped, Unsupported
from vivid_exp.settings import ModelSettings
from vivid_exp.store import Store, request_key
from vivid_exp.types import FREE, Capability, Message, Price, Reply, Request

T = TypeVar("T")
_GRACE_S = 2.0  # after a stop, how long replies that are already paid for may take to arrive


@dataclass
class Usage:
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0  # of those in
    requests_without_token_counts: int = 0
    usd: float | None = 0.0  # None once any part of it is unknown

    def add(self, reply: Reply, price: Price | None) -> None:
        cost = cost_of(reply, price)
        self.usd = None if cost is None or self.usd is None else self.usd + cost
        self.cached_tokens += reply.cached_tokens or 0
        self.requests += 1
        self.input_tokens += reply.input_tokens or 0
        self.output_tokens += reply.output_tokens or 0
        self.requests_without_token_counts += reply.output_tokens is None


def sampling_for(model: ModelSettings, temperature: float, max_tokens: int, seed: int) -> Request:
    """A protocol's sampling settings, as the model's own settings amend them."""
    chosen = temperature if model.temperature is None else model.temperature
    return Request(
        temperature=None if "temperature" in model.rejects else float(chosen),
        max_tokens=model.max_tokens or max_tokens + model.reasoning_room,
        seed=seed,
    )


async def all_settled(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """As asyncio.gather, but one lost request does not abandon the others."""

    async def settle(job: Awaitable[T]) -> T | RequestFailed:
        try:
            return await job
        except RequestFailed as failure:
            return failure

    results = []
    for outcome in await asyncio.gather(*map(settle, jobs)):
        if isinstance(outcome, RequestFailed):
            raise outcome
        results.append(outcome)
    return results


class Asker:
    """A backend in one role, model or judge. It is first touched when the store lacks a reply."""

    def __init__(self, backend: Backend, sampling: Request, store: Store, check_first: "Asker | None" = None) -> None:
        self.backend = backend
        self.sampling = sampling
        self.spent_now, self.spent_in_total = Usage(), Usage()
        self.dry_requests: list[Request] | None = None  # where this is a list, they are noted and never sent
        self.store = store
        self._budget: Budget | None = None
        self.check_first = check_first
        self._checking: asyncio.Task[None] | None = None
        self._fetches: dict[str, asyncio.Task[Reply]] = {}
        self._in_flight: set[str] = set()
        self._reused: set[str] = set()
        self._stopped: RunStopped | None = None

    def keep_within(self, budget: Budget, key: str) -> None:
        if not self.backend.price:
            raise ConfigError(
                f"budget_usd cannot be kept, because the price of {self.backend.name} is unknown. Give it, in dollars "
                f"for a million tokens: {key}.price_in=X {key}.price_out=Y"
            )
        self._budget = None if self.backend.price == FREE else budget

    def offline(self) -> "Asker":
        """A copy that notes its requests and answers them from the store alone."""
        copy = Asker(self.backend, self.sampling, self.store)
        copy.dry_requests = []
        return copy

    def is_stored(self, key: str) -> bool:
        return key in self.store

    def require(self, needs: Iterable[Capability]) -> None:
        if lacking := sorted(set(needs) - self.backend.capabilities):
            raise Unsupported(self.backend.name, "likelihoods" if "likelihoods" in lacking else lacking[0])

    def request(self, prompt: str, sample: tuple[int, ...], images: tuple[bytes, ...] = (), **changes: Any) -> Request:
        # One user turn: some models have no system role, and all should see the same prompt.
        return replace(self.sampling, messages=(Message("user", prompt, images),), sample=sample, **changes)

    async def ask(self, request: Request, urgent: bool = False) -> Reply:
        """An urgent request goes before those that are waiting."""
        key = request_key(request)
        if self.dry_requests is not None:
            self.dry_requests.append(request)
            if key not in self.store:
                raise RequestFailed("This is a dry run.")
        if key not in self._fetches:
            if stored := self.store.get(key):
                if key not in self._reused:
                    self._reused.add(key)
                    self.spent_in_total.add(stored, self.backend.price)
                return stored
            self._fetches[key] = asyncio.create_task(self._fetch(key, request, urgent))
        # Shielded: equal requests share one fetch, and a cancelled caller must not lose a paid reply.
        return await asyncio.shield(self._fetches[key])

    def asked_now(self, request: Request) -> bool:
        """Whether this run sent the request, rather than finding its reply in the store."""
        return request_key(request) in self._fetches

    async def _fetch(self, key: str, request: Request, urgent: bool) -> Reply:
        self.require(request.needs())
        await self._checked()
        try:
            reply = await self.backend.retries.run(lambda: self._within_budget(key, request), urgent)
        except RunStopped as stop:
            self._stopped = stop
            raise
        self.spent_now.add(reply, self.backend.price)
        self.spent_in_total.add(reply, self.backend.price)
        return reply

    async def _within_budget(self, key: str, request: Request) -> Reply:
        if not (self._budget and (price := self.backend.price)):
            return await self._send(key, request)
        async with self._budget.holding(highest_cost(request, price, self.backend.mode == "batch")) as charge:
            reply = await self._send(key, request)
            charge(cost_of(reply, price))
            return reply

    async def _send(self, key: str, request: Request) -> Reply:
        if self._stopped:
            raise self._stopped
        self.store.check_room()
        self._in_flight.add(key)
        try:
            reply = await self.backend.generate(request)
        finally:
            self._in_flight.discard(key)
        self.store.put(key, reply)
        return reply

    async def check_served(self) -> None:
        """Raises ModelGone if the service no longer has the model. This takes the place of the usual check."""
        self._checking = asyncio.create_task(self._check(self.backend.check_served))
        await self._checking

    async def _checked(self) -> None:
        self._checking = self._checking or asyncio.create_task(self._check(self.backend.check))
        await self._checking

    async def _check(self, check_backend: Callable[[], Awaitable[None]]) -> None:
        if self.check_first:
            await self.check_first._checked()
        await check_backend()
        self.store.check_writable()

    async def finish(self) -> None:
        """Send nothing more, and save what is about to arrive."""
        for key, fetch in self._fetches.items():
            if key not in self._in_flight:
                fetch.cancel()
        if self._in_flight:
            await asyncio.wait([self._fetches[key] for key in self._in_flight], timeout=_GRACE_S)
        for fetch in self._fetches.values():
            fetch.cancel()
        await asyncio.gather(*self._fetches.values(), return_exceptions=True)
        self.store.close()
