"""A backend in one role of a run, behind the store, so that nothing is paid for twice."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, TypeVar

from vivid_exp.config.settings import ModelSettings
from vivid_exp.core.errors import RequestFailed, RunStopped, Unsupported
from vivid_exp.core.requests import Capability, Message, Reply, Request
from vivid_exp.core.text import digest
from vivid_exp.models.backend import Backend, PendingBatches
from vivid_exp.models.budget import Account, Budget
from vivid_exp.models.claims import Claims
from vivid_exp.models.costs import Usage
from vivid_exp.models.snapshots import Snapshots
from vivid_exp.models.store import Store, Stored, request_key
from vivid_exp.models.versions import Identification, Identifier

log = logging.getLogger(__name__)
T = TypeVar("T")
_POLL_S = 0.1
_SHORTEST_GRACE_S, _LONGEST_GRACE_S = 2.0, 20.0  # After Ctrl-C, the replies on their way have this long to arrive.


def sampling_for(model: ModelSettings, temperature: float, max_tokens: int, seed: int) -> Request:
    """A protocol's sampling settings, as the model's own settings amend them."""
    if model.temperature is not None:
        temperature = model.temperature
    return Request(
        temperature=None if "temperature" in model.rejects else float(temperature),
        max_tokens=model.max_tokens or max_tokens + model.reasoning_room,
        seed=seed,
    )


async def all_settled(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Like asyncio.gather, but a lost request is raised only after the others, which are paid for, have arrived."""

    async def settle(job: Awaitable[T]) -> T | RequestFailed:
        try:
            return await job
        except RequestFailed as failure:
            return failure

    first, *others = map(settle, jobs)
    if others:
        outcomes = await asyncio.gather(first, *others)
    else:  # A single job needs no task, which saves time on every item.
        outcomes = [await first]
    results = []
    for outcome in outcomes:
        if isinstance(outcome, RequestFailed):
            raise outcome
        results.append(outcome)
    return results


class Model:
    """A backend behind the store. The backend is not asked until the store lacks a reply."""

    _may_change_snapshot = True

    def __init__(
        self,
        backend: Backend,
        sampling: Request,
        store: Store,
        *,
        budget: Budget | None = None,
        batches: PendingBatches | None = None,
        identifier: Identifier | None = None,
        snapshots: Snapshots | None = None,
        check_first: Sequence["Model"] = (),
        on_reply: Callable[[], None] = lambda: None,
    ) -> None:
        """The models in `check_first` must be shown to work before this one is loaded or paid for."""
        self.backend = backend
        self.sampling = sampling
        self.store = store
        self._account = Account(backend, budget)
        self._claims = Claims(store.folder / "claims")
        self._batches = batches
        self._identifier = identifier
        self._snapshots = snapshots
        self._check_first = check_first
        self._on_reply = on_reply
        if identifier:
            identifier.add_user(self)

        self.spent_in_total = Usage()  # This counts every reply that the run uses, whether stored or new.
        self._checking: asyncio.Task[None] | None = None
        self._stopped: RunStopped | None = None
        self._slowest_s = 0.0
        # Each of these holds the keys of requests.
        self._fetches: dict[str, asyncio.Task[Reply]] = {}
        self._asked: set[str] = set()
        self._in_flight: set[str] = set()
        self._counted: set[str] = set()  # Their stored replies are in `spent_in_total` already.
        self._remembered: set[str] = set()  # Their stored replies may be from another version of the model.

    @property
    def spent_now(self) -> Usage:
        """What the run's requests have cost, without the replies that were stored already."""
        return self._account.spent_on_requests

    @property
    def spent_on_probes(self) -> Usage:
        return self._account.spent_on_probes

    def expect(self, items: int) -> None:
        """Says how many items are still to come, since the limiter takes no risks near the end."""
        self.backend.expect(items)

    def require(self, needs: Iterable[Capability]) -> None:
        if lacking := sorted(set(needs) - self.backend.capabilities):
            raise Unsupported(self.backend.name, "likelihoods" if "likelihoods" in lacking else lacking[0])

    def request(self, messages: tuple[Message, ...], sample: tuple[int, ...], **changes: Any) -> Request:
        return replace(self.sampling, messages=messages, sample=sample, **changes)

    @property
    def identification(self) -> Identification:
        return self._identifier.found if self._identifier else Identification()

    async def identify(self) -> None:
        """Finds out which stored replies are from the model that answers today, before any of them is used."""
        if self._identifier:
            await self._identifier.identify(self.backend, self._account.pay_for_probe)
            self.backend.use_evidence(self.identification.evidence)

    def assume_unchanged(self) -> None:
        if self._identifier:
            self._identifier.assume_unchanged()
            self.backend.use_evidence(self.identification.evidence)

    async def conclude(self) -> bool:
        """Checks that the model has not changed meanwhile. Returns whether the stored replies must be chosen again."""
        if not self._identifier:
            return False
        if self._snapshots and self._snapshots.has_moved:  # The replies have named the new version themselves.
            return False
        is_newly_identified = await self._identifier.conclude(self, self.backend, self._account.pay_for_probe)
        return is_newly_identified and bool(self._remembered)

    @property
    def remembered(self) -> int:
        """How many of the replies that the run has used may be another version's."""
        if self.identification.wavered_at_the_end:
            return self.spent_in_total.requests
        return len(self._remembered)

    async def ask(self, request: Request, urgent: bool = False) -> Reply:
        """An urgent request goes before those that are waiting."""
        key = request_key(request)
        if key not in self._fetches:
            if stored := self._from_store(key, request):
                return stored
            self._asked.add(key)
            self._fetches[key] = asyncio.create_task(self._fetch(key, request, urgent))
        # Equal requests share one fetch, and a caller that is cancelled must not lose a paid reply.
        return await asyncio.shield(self._fetches[key])

    async def recall(self, request: Request) -> Reply:
        """Asks for a reply that a later request builds on."""
        return await self.ask(request, urgent=True)

    def asked_now(self, request: Request) -> bool:
        """Whether this run sent the request, rather than finding its reply in the store."""
        return request_key(request) in self._asked

    def stored(self, key: str, request: Request) -> Reply | None:
        usable = (stored for stored in self.store.replies(key) if self.backend.can_reuse(request, stored.reply))
        chosen = self._choose(usable)
        if not chosen:
            return None
        if not chosen.is_confirmed:
            self._remembered.add(key)
        return chosen.reply

    def _choose(self, replies: Iterator[Stored]) -> Stored | None:
        if self._snapshots:
            return self._snapshots.choose(replies, self._may_change_snapshot)
        return next(replies, None)

    def _from_store(self, key: str, request: Request) -> Reply | None:
        reply = self.stored(key, request)
        if reply and key not in self._counted:
            self._counted.add(key)
            self.spent_in_total.add(reply, self.backend.price)
        return reply

    async def _fetch(self, key: str, request: Request, urgent: bool) -> Reply:
        self.require(request.needs())
        await self._check_once()
        try:
            reply, is_new = await self._collect_or_send(key, request, urgent)
        except RunStopped as stop:
            self._stopped = stop
            raise
        if is_new:
            self._account.count_reply(reply)
        self.spent_in_total.add(reply, self.backend.price)
        self._on_reply()
        if self._snapshots:
            self._snapshots.check_new(reply)
        return reply

    async def _collect_or_send(self, key: str, request: Request, urgent: bool) -> tuple[Reply, bool]:
        """Returns the reply, and whether this run has paid for it."""
        if self._batches:
            collected = await self._batches.collect(request)
            if collected:
                return collected, True
        return await self.backend.retries.run(lambda: self._send_unless_claimed(key, request), urgent)

    async def _send_unless_claimed(self, key: str, request: Request) -> tuple[Reply, bool]:
        """Another process on the same store may be asking for this very reply, and this one then waits for it."""
        if self.backend.mode != "live":
            return await self._send_within_budget(key, request), True
        claim = f"{self.store.headers_route}-{key}"
        while not self._claims.take(claim):
            await asyncio.sleep(_POLL_S)
        try:
            self.store.catch_up()
            if stored := self.stored(key, request):
                return stored, False
            return await self._send_within_budget(key, request), True
        finally:
            self._claims.release(claim)

    async def _send_within_budget(self, key: str, request: Request) -> Reply:
        return await self._account.pay_for_request(request, lambda: self._send(key, request))

    async def _send(self, key: str, request: Request) -> Reply:
        if self._stopped:
            raise self._stopped
        self.store.check_room()
        self._in_flight.add(key)
        sent = time.monotonic()
        try:
            reply = await self.backend.generate(request)
            await self.backend.check_whole(request, reply, self._account.count_follow_up)
        finally:
            self._in_flight.discard(key)
        self._slowest_s = max(self._slowest_s, time.monotonic() - sent)
        self.store.put(key, reply)
        return reply

    async def check_served(self) -> None:
        """Raises ModelGone if the service no longer has the model. This takes the place of the usual check."""
        self._checking = asyncio.create_task(self._check(self.backend.check_served))
        try:
            await self._checking
        finally:
            await self.backend.close()

    async def _check_once(self) -> None:
        """Runs the check once. All requests wait for it, and share its failure."""
        self._checking = self._checking or asyncio.create_task(self._check(self.backend.check))
        await self._checking

    async def _check(self, check_backend: Callable[[], Awaitable[None]]) -> None:
        for other in self._check_first:
            await other._check_once()
        await check_backend()
        self.store.check_writable()

    async def finish(self, interrupted: bool = False) -> None:
        """Sends nothing more, and saves the replies that are on their way."""
        self._stopped = self._stopped or RunStopped("The run has ended.")
        for key, fetch in self._fetches.items():
            if key not in self._in_flight:
                fetch.cancel()
        try:
            await self._wait_for_replies(interrupted)
        finally:
            for fetch in self._fetches.values():
                fetch.cancel()
            await asyncio.gather(*self._fetches.values(), return_exceptions=True)
            if self._batches:
                await self._batches.close()
            self.store.close()
            self._claims.close()
            if self.backend.mode == "live":  # Local and batch backends are shared between runs.
                await self.backend.close()

    def begin_again(self) -> None:
        """Forgets which replies the run has used. What it has spent still counts."""
        self._fetches = {}
        self._counted = set()
        self._remembered = set()
        self._stopped = None
        self._checking = None
        self.spent_in_total = Usage()

    async def _wait_for_replies(self, interrupted: bool) -> None:
        """A service bills the requests that it has begun, so each is awaited until its own timeout."""
        if self.backend.mode != "live":
            patience_s = _SHORTEST_GRACE_S
        elif interrupted:
            patience_s = min(max(1.5 * self._slowest_s, _SHORTEST_GRACE_S), _LONGEST_GRACE_S)
        else:
            patience_s = math.inf
        began = time.monotonic()
        has_told_user = False
        while self._in_flight:
            waited_s = time.monotonic() - began
            if waited_s >= patience_s:
                return
            if waited_s > _SHORTEST_GRACE_S and not has_told_user:
                has_told_user = True
                message = "Waiting for %d replies from %s, which are paid for. Ctrl-C gives them up."
                log.info(message, len(self._in_flight), self.backend.name)
            await asyncio.sleep(_POLL_S)


class OfflineModel(Model):
    """A copy of a model that notes every request, and answers from the store alone."""

    _may_change_snapshot = False

    def __init__(self, model: Model) -> None:
        super().__init__(model.backend, model.sampling, model.store, snapshots=deepcopy(model._snapshots))
        self.requests: list[Request] = []
        self.stand_ins: set[str] = set()

    def stand_in(self, request: Request) -> str:
        """A unique text in place of a reply that is still to come. Its digits pass any language filter."""
        number = int(digest([self.backend.identity, request_key(request)])[:12], 16)
        text = f"[{number:016}]"
        self.stand_ins.add(text)
        return text

    async def recall(self, request: Request) -> Reply:
        return self.stored(request_key(request), request) or Reply(self.stand_in(request))

    async def ask(self, request: Request, urgent: bool = False) -> Reply:
        self.requests.append(request)
        stored = self._from_store(request_key(request), request)
        if not stored:
            raise RequestFailed("The store lacks this reply.")
        return stored


Models = Mapping[str, Model]  # A run's models are known by their roles: `model` is tested, and `judge` scores it.
