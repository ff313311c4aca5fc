"""Paying for a model's requests within the spending limit. docs/cost.md gives the method."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from vivid_exp.core.errors import RequestError, RunStopped
from vivid_exp.core.requests import Reply, Request
from vivid_exp.models.backend import Backend
from vivid_exp.models.costs import TIER_FACTORS, Usage, cost_of, dollars, highest_cost

_Send = Callable[[], Awaitable[Reply]]
_Charge = Callable[[float | None], None]  # It takes what a request has cost, or None if that is unknown.


@dataclass(frozen=True)
class Quote:
    """The most that a request can cost."""

    at_known_tier: float
    at_any_tier: float


class Budget:
    """A spending limit. A request is sent only if the highest costs of it and all those in flight would fit."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.spent = 0.0
        self._reserved: list[float] = []  # Each request in flight has an amount here.
        self._turn = asyncio.Lock()
        self._released = asyncio.Event()

    @asynccontextmanager
    async def reserving(self, get_quote: Callable[[], Quote]) -> AsyncIterator[_Charge]:
        """Reserves a request's cost. Yields a function that records the real cost, or the quote if that is unknown."""
        async with self._turn:
            quote = await self._wait_for_room(get_quote)
            self._reserved.append(quote.at_any_tier)

        def charge(cost: float | None) -> None:
            self.spent += quote.at_known_tier if cost is None else cost

        try:
            yield charge
        finally:
            self._reserved.remove(quote.at_any_tier)
            self._released.set()

    async def _wait_for_room(self, get_quote: Callable[[], Quote]) -> Quote:
        """A request that fits only at the known tier goes alone."""
        while True:
            quote = get_quote()  # Other replies may have shown the tier while this request waited.
            needed = quote.at_any_tier if self._reserved else quote.at_known_tier
            if self.spent + sum(self._reserved) + needed <= self.limit:
                return quote
            if not self._reserved:
                raise RunStopped(
                    f"budget_usd={self.limit:g} is reached: {dollars(self.spent)} is spent, and the next request "
                    f"could cost {dollars(needed)}. The same command again may spend as much again."
                )
            self._released.clear()
            await self._released.wait()


class Account:
    """One model's spending in one run. It sends each attempt within the budget, if there is one."""

    def __init__(self, backend: Backend, budget: Budget | None) -> None:
        self._backend = backend
        self._budget = budget
        self.spent_on_requests = Usage()
        self.spent_on_probes = Usage()
        # A provider's project settings may choose the priority tier for any request, and only a reply shows that.
        self._may_have_tiers = backend.mode == "live"
        self._is_priority = backend.mode == "live" and backend.service_tier == "priority"

    async def pay_for_request(self, request: Request, send: _Send) -> Reply:
        """The caller passes the reply to `count_reply`, as it does one that an earlier command's batch gives."""
        batched = self._backend.mode == "batch"
        reply = await self._pay(request, send, self.spent_on_requests, batched)
        if not batched:
            self._may_have_tiers = reply.service_tier is not None
            self._is_priority |= reply.service_tier == "priority"
        return reply

    def count_reply(self, reply: Reply) -> None:
        self.spent_on_requests.add(reply, self._backend.price)

    async def pay_for_probe(self, request: Request, send: _Send) -> Reply:
        reply = await self._pay(request, send, self.spent_on_probes, batched=False)
        self.spent_on_probes.add(reply, self._backend.price)
        return reply

    def count_follow_up(self, reply: Reply) -> None:
        """Counts a probe that tested whether a prompt was cut.

        The prompt's own reservation covers it, because that allows a token for every byte.
        """
        self.spent_on_probes.add(reply, self._backend.price)
        if self._budget:
            self._budget.spent += cost_of(reply, self._backend.price) or 0

    async def _pay(self, request: Request, send: _Send, usage: Usage, batched: bool) -> Reply:
        """An attempt that gives no reply but may be billed is added to `usage`, at its highest cost."""
        async with self._reserving(request, batched) as charge:
            try:
                reply = await send()
            except (RequestError, asyncio.CancelledError) as error:
                may_be_billed = error.billed if isinstance(error, RequestError) else True
                if may_be_billed and self._backend.mode == "live":
                    cost = self._highest_cost(request, batched)
                    charge(cost)
                    usage.add_lost(cost)
                raise
            charge(cost_of(reply, self._backend.price))
        return reply

    @asynccontextmanager
    async def _reserving(self, request: Request, batched: bool) -> AsyncIterator[_Charge]:
        if self._budget:
            async with self._budget.reserving(lambda: self._quote(request, batched)) as charge:
                yield charge
        else:
            yield lambda cost: None

    def _quote(self, request: Request, batched: bool) -> Quote:
        cost = self._highest_cost(request, batched) or 0.0
        if self._may_have_tiers and not self._is_priority:
            return Quote(at_known_tier=cost, at_any_tier=cost * TIER_FACTORS["priority"])
        return Quote(at_known_tier=cost, at_any_tier=cost)

    def _highest_cost(self, request: Request, batched: bool) -> float | None:
        price = self._backend.price
        if not price:
            return None
        factor = TIER_FACTORS["priority"] if self._is_priority else 1.0
        return factor * highest_cost(request, price, batched)
