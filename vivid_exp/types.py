"""The values that every part of the runner shares. Standard library only."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, Protocol

Capability = Literal["images", "logprobs", "likelihoods", "constraints"]


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant"]
    text: str
    images: tuple[bytes, ...] = ()


@dataclass(frozen=True)
class Request:
    """One thing asked of a model. Fields at their default stay out of the store's key, so a new
    field leaves stored replies valid, and a default must never change."""

    messages: tuple[Message, ...] = ()
    temperature: float | None = None  # None: the service's own
    max_tokens: int | None = None
    seed: int = 0
    sample: tuple[int, ...] = ()  # tells apart draws of one prompt
    pattern: str | None = None  # a regular expression that the whole reply must match
    top_logprobs: int = 0
    continuation: str | None = None  # weigh this text's likelihood instead of generating

    def needs(self) -> set[Capability]:
        wanted: dict[Capability, object] = {
            "images": any(message.images for message in self.messages),
            "logprobs": self.top_logprobs,
            "likelihoods": self.continuation,
            "constraints": self.pattern,
        }
        return {capability for capability, value in wanted.items() if value}


@dataclass(frozen=True)
class Token:
    text: str
    logprob: float
    top: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True)
class Reply:
    """What came back, uninterpreted, so that a better parser can reread it for free."""

    text: str
    reasoning: str = ""  # only where the service sent it apart from the text
    refusal: str = ""
    cut_off: bool = False  # by the token limit
    model: str | None = None  # as the service named it
    engine_version: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    tokens: tuple[Token, ...] = ()
    prompt_format: Literal["chat", "plain"] = "chat"
    starts_in_reasoning: bool = False  # the chat template has already opened the reasoning


class Backend(Protocol):
    """A model or a judge. Making one loads nothing and sends nothing."""

    name: str
    identity: dict[str, Any]  # everything outside a request that can change its reply
    capabilities: frozenset[Capability]
    concurrency: int
    local: bool  # holds this machine's memory until closed

    async def check(self) -> None:
        """Raise ConfigError for what would stop the run, without loading the model."""

    async def generate(self, request: Request) -> Reply:
        """Raise RequestFailed if this request is lost, RunStopped if all would be."""

    async def close(self) -> None: ...


@dataclass(frozen=True)
class Scale:
    low: int
    high: int

    def __contains__(self, score: float) -> bool:
        return self.low <= score <= self.high

    @property
    def points(self) -> range:
        return range(self.low, self.high + 1)


@dataclass(frozen=True)
class Item:
    id: str
    fields: Mapping[str, str]
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


class Status(StrEnum):
    OK = "ok"
    TRUNCATED = "truncated"
    # The tested model's fault: these get the lowest score.
    EMPTY = "empty"
    REFUSED = "refused"
    CUT_IN_REASONING = "cut_in_reasoning"
    # Not its fault: these get no score.
    PENDING = "pending"
    MISSING = "missing"
    FILTERED = "filtered"
    MODEL_FAILED = "model_failed"
    JUDGE_FAILED = "judge_failed"
    UNREADABLE_VERDICT = "unreadable_verdict"


ANSWERED = frozenset({Status.OK, Status.TRUNCATED})
NO_ANSWER = frozenset({Status.EMPTY, Status.REFUSED, Status.CUT_IN_REASONING})


@dataclass(frozen=True)
class Answer:
    status: Status
    text: str = ""
    reasoning: str = ""


@dataclass(frozen=True)
class Verdict:
    reply: Reply
    score: float | None = None
    aspects: Mapping[str, float] = field(default_factory=dict)
    score_mass: float | None = None  # with logprob: the probability that fell on valid scores
    problem: str | None = None  # why there is no score


@dataclass
class Record:
    """One item and repeat, filled in as the run goes."""

    item: Item
    repeat: int
    status: Status = Status.PENDING
    prompt: str | None = None
    reply: Reply | None = None
    answer: Answer | None = None
    verdicts: list[Verdict] = field(default_factory=list)
    score: float | None = None
    error: str | None = None
