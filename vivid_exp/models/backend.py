"""What every backend offers, whether it plays the tested model or a judge."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from vivid_exp.core.requests import FREE, Capability, Price, Reply, Request
from vivid_exp.models.probes import Evidence
from vivid_exp.models.retries import Retries

NOT_IN_BATCHES: frozenset[Capability] = frozenset({"likelihoods", "completions"})  # A batch takes only chats.
# This sends a probe's one attempt within the budget, and counts its cost.
PayForProbe = Callable[[Request, Callable[[], Awaitable[Reply]]], Awaitable[Reply]]


@dataclass(frozen=True)
class Address:
    """Where a model is asked, if that place may serve another one under the same name tomorrow."""

    url: str
    secrets: str  # This is a hash of the secret headers and fields, since one of them may choose the model.
    is_vouched_for: bool  # With `same_as`, the user says that another address's replies are this one's too.
    has_revision: bool  # The user has named the version, so nothing is asked about it.


class Backend(ABC):
    """A source of replies. Constructing a backend loads nothing and sends nothing."""

    name: str
    identity: dict[str, Any]  # This holds everything outside a request that can change its reply, and nothing else.
    capabilities: frozenset[Capability]
    retries: Retries  # Each call of `generate` goes through this, and so through its limiter.
    # A live backend answers each request at once, and belongs to one run.
    # A local model holds this machine's memory until it is closed. A batch's replies come together, hours later.
    mode: Literal["live", "local", "batch"] = "live"
    ignores_temperature = False
    outlives_command = True  # If this is false, the backend's replies are kept only until the command ends.
    service_tier: str | None = None  # The user's settings ask for this tier.
    description: str | None = None  # A run prints this sentence when it starts.
    address: Address | None = None  # This is None where the identity says which model answers.

    @property
    def price(self) -> Price | None:
        """The price of tokens, or None if it is unknown."""
        return FREE

    @abstractmethod
    async def check(self) -> None:
        """Raises ConfigError for what would stop the run, without loading the model."""

    async def check_served(self) -> None:
        """Like `check`, but a service must prove that it has the model. Raises ModelGone if it has not."""
        await self.check()

    async def describe(self) -> Evidence | None:
        """What the server at `address` says of its model, which costs nothing. None if it is down."""
        return None

    async def probe(self, pay: PayForProbe, most: int) -> list[list[Reply]]:
        """The replies to each of the probes, from at most `most` requests. Empty if any probe gets no reply."""
        return []

    async def repeat_last_probe(self, pay: PayForProbe, with_logprobs: bool) -> Reply | None:
        return None

    def use_evidence(self, evidence: Evidence) -> None:  # noqa: B027
        """Takes what the command has learnt of the server at `address`, which may decide how to ask it."""

    def expect(self, items: int) -> None:  # noqa: B027
        """Takes the number of items that are still to come, for a backend whose pace depends on it."""

    def can_reuse(self, request: Request, reply: Reply) -> bool:
        """False for a stored reply that was asked for in a way that may have made it wrong."""
        return True

    @abstractmethod
    async def generate(self, request: Request) -> Reply:
        """Makes one attempt.

        Raises Fault if another attempt may succeed, RequestFailed if this request cannot, and RunStopped if none can.
        """

    async def check_whole(self, request: Request, reply: Reply, on_probe: Callable[[Reply], None]) -> None:  # noqa: B027
        """Raises RequestFailed if the model did not see all of the prompt. `on_probe` gets any further reply."""

    @abstractmethod
    async def close(self) -> None: ...


class PendingBatches(Protocol):
    """The batches that earlier commands submitted. They are paid for, so a live model collects them too."""

    async def collect(self, request: Request) -> Reply | None: ...

    async def close(self) -> None: ...
