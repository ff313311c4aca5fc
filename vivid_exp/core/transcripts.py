"""A task's items, and the transcript that a run keeps of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from statistics import fmean
from typing import Any, Literal

from vivid_exp.core.requests import Message, Reply

ReadAs = Literal["form", "prose", "asked_again"]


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
    """One row of a task's data. Its `fields` are its texts, by role."""

    id: str
    fields: Mapping[str, str]
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    images: tuple[bytes, ...] = ()
    cluster: str | None = None  # Items that share this value are one draw in an interval.
    lists: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # These are the entries of fields that are lists.
    turn: int | None = None  # A scripted conversation has one item for each turn, from 1, and they share their id.
    spoken: frozenset[str] = frozenset()  # The field `conversation` holds the fields with these roles.


class Status(StrEnum):
    OK = "ok"
    TRUNCATED = "truncated"
    # These are the tested model's fault, and get the lowest score.
    EMPTY = "empty"
    REFUSED = "refused"
    CUT_IN_REASONING = "cut_in_reasoning"
    NO_OPTION = "no_option"
    WRONG_LANGUAGE = "wrong_language"
    # These are not its fault, and get no score.
    PENDING = "pending"
    MISSING = "missing"
    FILTERED = "filtered"
    MODEL_FAILED = "model_failed"
    JUDGE_FAILED = "judge_failed"
    UNREADABLE_VERDICT = "unreadable_verdict"
    OTHER_TURN_UNSCORED = "other_turn_unscored"


ANSWERED = frozenset({Status.OK, Status.TRUNCATED})
NO_ANSWER = frozenset({Status.EMPTY, Status.REFUSED, Status.CUT_IN_REASONING, Status.NO_OPTION, Status.WRONG_LANGUAGE})


@dataclass(frozen=True)
class Answer:
    """A reply's visible text, apart from its reasoning."""

    status: Status
    text: str = ""
    reasoning: str = ""


@dataclass(frozen=True)
class Verdict:
    """One reply from a judge, with the scores parsed from it."""

    reply: Reply
    score: float | None = None
    aspects: Mapping[str, float] = field(default_factory=dict)
    score_mass: float | None = None  # With `logprob`, this is the probability that fell on valid scores.
    read_as: ReadAs | None = None
    problem: str | None = None  # This says why there is no score.
    about: str | None = None  # Where an answer needs several verdicts, this says what each one was asked about.


@dataclass
class Transcript:
    """All that happens to one item in one repeat. The task fills in the answer, and the scorer the rest."""

    item: Item
    repeat: int
    status: Status = Status.PENDING
    messages: tuple[Message, ...] = ()
    reply: Reply | None = None
    answer: Answer | None = None
    verdicts: list[Verdict] = field(default_factory=list)
    score: float | None = None
    named_scores: dict[str, float | None] = field(default_factory=dict)  # A scorer with several metrics fills this.
    error: str | None = None
    note: str | None = None  # The report shows this reason for the score, in place of a judge's reply.
    details: dict[str, Any] = field(default_factory=dict)  # These become further columns of the saved record.

    def copy(self) -> "Transcript":
        return replace(self, verdicts=[*self.verdicts], named_scores={**self.named_scores}, details={**self.details})

    @property
    def answer_status(self) -> Status | None:
        return self.answer.status if self.answer else None

    @property
    def labels(self) -> Mapping[str, tuple[str, ...]]:
        """The item's groups, and its turn as one more."""
        return {**self.item.groups, "turn": (str(self.item.turn),)} if self.item.turn else self.item.groups

    @property
    def prompt(self) -> str | None:
        return "\n\n".join(message.text for message in self.messages) if self.messages else None

    @property
    def is_scored(self) -> bool:
        """A corpus metric such as BLEU scores an answer without giving it a number of its own."""
        return self.score is not None or bool(self.named_scores)

    @property
    def read_as(self) -> ReadAs | None:
        """Of several verdicts, the one that was hardest to read counts."""
        ways: tuple[ReadAs, ...] = ("asked_again", "prose", "form")
        used = {verdict.read_as for verdict in self.verdicts} if self.is_scored else set()
        return next((way for way in ways if way in used), None)

    @property
    def aspects(self) -> dict[str, float]:
        """The mean of each aspect over the readable verdicts."""
        given = [verdict.aspects for verdict in self.verdicts]
        names = dict.fromkeys(name for own in given for name in own)
        return {name: fmean(own[name] for own in given if name in own) for name in names}
