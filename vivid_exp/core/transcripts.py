"""The values that pass through a run: a dataset's items, a solver's transcripts, and a scorer's scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, Self

from vivid_exp.core.errors import Filtered, RequestFailed
from vivid_exp.core.questions import Question
from vivid_exp.core.requests import Message, Reply

ReadAs = Literal["form", "asked_again"]


@dataclass(frozen=True, slots=True)
class Scale:
    low: int
    high: int

    def __contains__(self, score: float) -> bool:
        return self.low <= score <= self.high

    @property
    def points(self) -> range:
        return range(self.low, self.high + 1)


@dataclass(frozen=True, slots=True)
class Item:
    """One row of a task's data. Its `fields` are its texts, by role."""

    id: str
    fields: Mapping[str, str]
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    images: tuple[bytes, ...] = ()
    cluster: str | None = None  # Items that share this value are one draw in an interval.
    lists: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # These are the entries of fields that are lists.
    turn: int | None = None  # A scripted conversation has one item for each turn, from 1, and they share their id.
    earlier_references: tuple[str, ...] = ()  # These are the references of the turns before this one.
    spoken: frozenset[str] = frozenset()  # The field `conversation` holds the fields with these roles.
    numeric: frozenset[str] = frozenset()  # A record has the fields with these roles as numbers.
    whole_reference: str | None = None  # An example shows this, where `reference_pattern` has kept only a part.
    question: Question | None = None  # A choice has one item for each order of its options, and they share their id.


class Status(StrEnum):
    OK = "ok"
    TRUNCATED = "truncated"
    # These are the tested model's fault, and get the lowest score.
    EMPTY = "empty"
    REFUSED = "refused"
    CUT_IN_REASONING = "cut_in_reasoning"
    NO_OPTION = "no_option"
    NO_ANSWER = "no_answer"
    WRONG_LANGUAGE = "wrong_language"
    # These are not its fault, and get no score.
    PENDING = "pending"
    MISSING = "missing"
    FILTERED = "filtered"
    MODEL_FAILED = "model_failed"
    JUDGE_FAILED = "judge_failed"
    SCORER_FAILED = "scorer_failed"
    UNREADABLE_VERDICT = "unreadable_verdict"
    OTHER_TURN_UNSCORED = "other_turn_unscored"

    @property
    def is_final(self) -> bool:
        """Whether running again would leave the record as it is."""
        return self in ANSWERED or self in NO_ANSWER


ANSWERED = frozenset({Status.OK, Status.TRUNCATED})
NO_ANSWER = frozenset(
    {Status.EMPTY, Status.REFUSED, Status.CUT_IN_REASONING, Status.NO_OPTION, Status.NO_ANSWER, Status.WRONG_LANGUAGE}
)


@dataclass(frozen=True, slots=True)
class Answer:
    """A reply's visible text, apart from its reasoning."""

    status: Status
    text: str = ""
    reasoning: str = ""
    # This says whether the reply had the task's marker or pattern. It is None if none was looked for.
    has_marker: bool | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Verdict:
    """One reply from a judge, with the scores parsed from it."""

    reply: Reply
    score: float | None = None
    aspects: Mapping[str, float] = field(default_factory=dict)
    score_mass: float | None = None  # With `logprob`, this is the probability that fell on valid scores.
    read_as: ReadAs | None = None
    words: Mapping[str, float] = field(default_factory=dict)  # Where the verdict is a word, each has its weight here.
    problem: str | None = None  # This says why there is no score.
    about: str | None = None  # Where an answer needs several verdicts, this says what each one was asked about.


@dataclass(frozen=True, slots=True)
class Failure:
    """Why an item has no score."""

    status: Status
    error: str

    @classmethod
    def of_request(cls, error: RequestFailed, status: Status) -> Self:
        return cls(Status.FILTERED if isinstance(error, Filtered) else status, str(error))


@dataclass(frozen=True, slots=True)
class Choice:
    """The options that an answer picks."""

    places: frozenset[int] | None  # This is None if the answer names no option.
    probabilities: Mapping[str, float] | None = None  # With `logprob`, these are by the options' keys.
    option_mass: float | None = None  # With `logprob`, this is the probability that fell on the keys.
    read_as: ReadAs | None = None  # This says how a written choice was found.
    follow_up: Reply | None = None  # The model gave this reply when it was asked which option it had chosen.


@dataclass(frozen=True, slots=True)
class Transcript:
    """What the tested model was asked about one item in one repeat, and what it answered."""

    item: Item
    repeat: int
    messages: tuple[Message, ...] = ()
    reply: Reply | None = None
    answer: Answer | None = None
    failure: Failure | None = None
    choice: Choice | None = None
    likelihoods: tuple[float | None, ...] = ()  # These are the log probabilities of texts that the model was given.
    # A saved answer may come with these, by rater.
    ratings: Mapping[str, float] = field(default_factory=dict)
    rater_labels: Mapping[str, list[str]] = field(default_factory=dict)
    # Where the tested model is itself a judge, these are its prompts, its verdicts and the score that it gives.
    prompts: tuple[str, ...] = ()
    verdicts: tuple[Verdict, ...] = ()
    given_score: float | None = None

    @property
    def is_scorable(self) -> bool:
        return self.answer is not None and self.failure is None

    @property
    def prediction(self) -> str:
        """The visible answer, which is empty if there is none."""
        return self.answer.text if self.answer else ""

    @property
    def has_answered(self) -> bool:
        """False for a reply that is empty, a refusal, or all reasoning."""
        return self.answer is not None and self.answer.status in ANSWERED


@dataclass(frozen=True, slots=True)
class Score:
    """What one scorer says of one transcript."""

    value: float | None = None  # The first scorer's is the record's `score`.
    named: Mapping[str, float | None] = field(default_factory=dict)
    status: Status | None = None  # This names the rule by which the answer has the lowest score.
    failure: Failure | None = None
    note: str | None = None  # The report shows this reason for the score, in place of a judge's reply.
    verdicts: tuple[Verdict, ...] = ()
    order_scores: tuple[float, float] | None = None  # In a pair, these are the answer's as the first and the second.
    criteria_met: tuple[tuple[str, float, float], ...] = ()  # Each has a criterion, its points, and how far it is met.
    grade: str | None = None
    vote: str | None = None  # Where answers can be counted, equal ones have an equal text here.
    ngram_counts: Mapping[str, Sequence[int]] = field(default_factory=dict)  # These are by the corpus metric's name.
