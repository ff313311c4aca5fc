"""One line of items.jsonl. docs/results.md describes its fields."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import fmean
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field

from vivid_exp.core.grader_view import BASELINE
from vivid_exp.core.transcripts import ANSWERED, NO_ANSWER, ReadAs, Score, Status, Transcript, Verdict
from vivid_exp.data.predictions import input_column
from vivid_exp.data.ratings import Rating, answer_key
from vivid_exp.stats.estimates import omitted_if_none

ONLY_IN_JSON = (
    "prompt",
    "prompts",
    "prompt_messages",
    "options_shown",
    "reply",
    "verdicts",
)  # These are too long for a table.
_FLATTENED = ("inputs", "benchmark_columns", "groups")  # A line has the entries of these at its top level.
_EMPTY_IF_NULL = BeforeValidator(lambda entries: entries or {})


class SavedVerdict(BaseModel):
    reply: str
    reasoning: str
    score: float | None
    aspects: dict[str, float]
    score_mass: float | None
    problem: str | None
    about: str | None = omitted_if_none()

    @classmethod
    def of(cls, verdict: Verdict) -> Self:
        return cls(
            reply=verdict.reply.text,
            reasoning=verdict.reply.reasoning,
            score=verdict.score,
            aspects=dict(verdict.aspects),
            score_mass=verdict.score_mass,
            problem=verdict.problem,
            about=verdict.about,
        )


class CriterionMet(BaseModel):
    criterion: str
    points: float
    met: bool | float  # This is a probability where the judge's verdicts are weighted or sampled.


class Record(BaseModel):
    """What is saved of one item in one repeat. The fields are in the order of the file.

    A field with a default is in the file only if some record of the run has set it.
    """

    id: str
    repeat: int
    status: Status
    score: float | None
    inputs: dict[str, str | float]  # These are the item's fields, by role.
    prediction: str | None

    # A choice task sets these.
    rotation: int | None = None
    probabilities: dict[str, float] | None = None
    option_mass: float | None = None
    likelihoods: list[float | None] | None = None
    right_key: str | None = None
    chosen_key: str | None = None
    chosen: list[str] | None = None
    options_shown: dict[str, str] | None = None  # These are by key. Labels, which all items share, are left out.
    follow_up_reply: str | None = None
    # Grades, pairs, checklists and text metrics set these.
    grade: str | None = None
    order_scores: list[float] | None = None
    criteria_met: list[CriterionMet] | None = None
    chrf_counts: list[int] | None = None
    bleu_counts: list[int] | None = None
    vote: str | None = None  # `majority_vote` counts the answers by this.
    # A benchmark's reference tool has these columns. No result is computed from them.
    benchmark_columns: dict[str, Any] = Field(default_factory=dict)

    turn: int | None = None
    cluster: str | None = None
    lists: dict[str, list[Any]] | None = None
    metrics: Annotated[dict[str, float | None], _EMPTY_IF_NULL] = Field(default_factory=dict)
    scorer_note: str | None = None
    read_as: ReadAs | Literal["prose"] | None = None  # Only an earlier release read prose.
    judge_first_reply: str | None = None  # After a follow-up, this has the reasons that `judge_reply` lacks.
    prompts: list[str] | None = None
    prompt_messages: list[dict[str, str]] | None = None
    ratings: Annotated[dict[str, float], _EMPTY_IF_NULL] = Field(default_factory=dict)
    drawn_at_random: bool | None = None
    rater_comments: dict[str, str] | None = None
    rater_labels: dict[str, list[str]] | None = None
    drawn_for: list[str] | None = None
    taught_judge: bool | None = None

    judge_reply: str | None
    aspects: dict[str, float]
    groups: dict[str, list[str]]
    reasoning: str | None
    refusal: str | None
    answer_status: Status | None
    error: str | None
    model: str | None
    judge_model: str | None
    prompt: str | None = None
    reply: str | None = None
    verdicts: list[SavedVerdict] = Field(default_factory=list)

    @classmethod
    def from_line(cls, line: Mapping[str, Any], inputs: Sequence[str], groups: Sequence[str]) -> Self:
        rest = dict(line)
        labels = {group: rest.pop(group) for group in groups}
        texts = {role: rest.pop(input_column(role) if role in labels else role) for role in inputs}
        for role in (*inputs, *groups):
            if _result_column(role) in rest:
                rest[role] = rest.pop(_result_column(role))
        known = {name: rest.pop(name) for name in _COLUMNS if name in rest}
        return cls(**known, inputs=texts, groups=labels, benchmark_columns=rest)

    def to_line(self) -> dict[str, Any]:
        """A role keeps its name in the line, and a result of the same name gives way."""
        line: dict[str, Any] = {}
        for name, value in self.model_dump(exclude_unset=True).items():
            if name == "inputs":
                line |= {input_column(role) if role in self.groups else role: text for role, text in value.items()}
            elif name in _FLATTENED:
                line |= value
            else:
                column = _result_column(name) if name in self.inputs or name in self.groups else name
                line[column] = (value or None) if name in ("metrics", "ratings") else value
        return line

    @cached_property
    def key(self) -> str:
        """A rating belongs to this, which is equal for one answer to one item in any run."""
        return answer_key(self.id, map(str, self.inputs.values()), self.prediction or "")

    @property
    def rating(self) -> Rating:
        return Rating(self.ratings, self.rater_comments or {}, self.rater_labels or {}, self.drawn_for)

    def rated(self, rating: Rating, drawn: bool) -> Self:
        changes = {
            "ratings": rating.scores,
            "drawn_at_random": drawn,
            "rater_comments": rating.comments or None,
            "rater_labels": rating.labels or None,
            "drawn_for": rating.drawn_for if rating.scores else None,
        }
        return self.model_copy(update=changes)

    @property
    def labels(self) -> Mapping[str, Sequence[str]]:
        return {**self.groups, "turn": [str(self.turn)]} if self.turn else self.groups

    @property
    def is_scored(self) -> bool:
        return self.score is not None

    @property
    def unit(self) -> str:
        """What two runs are paired by: the item, or one turn of it."""
        return f"{self.id} (turn {self.turn})" if self.turn else self.id

    @property
    def is_rateable(self) -> bool:
        """An answer that gets the lowest score by rule says nothing about the judge."""
        return self.answer_status in ANSWERED and self.status not in NO_ANSWER and not self.is_pair_by_rule

    @property
    def is_pair_by_rule(self) -> bool:
        """Whether the answer and the baseline's are identical, or one is blank, so that no judge has compared them."""
        return (
            self.scorer_note is not None and self.judge_reply is None and BASELINE in self.inputs and not self.right_key
        )


_COLUMNS = [name for name in Record.model_fields if name not in _FLATTENED]


def _result_column(name: str) -> str:
    return f"{name} (result)"


def columns_of(transcript: Transcript, scores: Sequence[Score]) -> dict[str, Any]:
    """The fields of a transcript's record. Without scores, an answer that could be scored is still pending."""
    item, answer, reply = transcript.item, transcript.answer, transcript.reply
    failure = transcript.failure or next((score.failure for score in scores if score.failure), None)
    verdicts = [*transcript.verdicts, *(verdict for score in scores for verdict in score.verdicts)]
    last = verdicts[-1].reply if verdicts else None
    if failure:
        status = failure.status
    elif scores and answer:
        status = scores[0].status or answer.status
    else:
        status = Status.PENDING
    columns: dict[str, Any] = {
        "id": item.id,
        "repeat": transcript.repeat,
        "status": status,
        "score": scores[0].value if scores and not failure else None,
        "inputs": {role: float(text) if role in item.numeric else text for role, text in item.fields.items()},
        "prediction": answer.text if answer else None,
        "judge_reply": last.text if last else None,
        "aspects": mean_aspects(verdicts),
        "groups": item.groups,
        "reasoning": answer.reasoning if answer else None,
        "refusal": reply.refusal if reply else None,
        "answer_status": answer.status if answer else None,
        "error": (failure.error or None) if failure else None,
        "model": reply.model if reply else None,
        "judge_model": last.model if last else None,
        "prompt": "\n\n".join(message.text for message in transcript.messages) if transcript.messages else None,
        "reply": reply.text if reply else None,
        "verdicts": list(map(SavedVerdict.of, verdicts)),
    }
    optional = _about_transcript(transcript)
    if scores and not failure:
        optional |= _about_scores(scores) | {"read_as": _hardest_reading(verdicts)}
        if verdicts and verdicts[-1].read_as == "asked_again":
            first_asks = [verdict for verdict in verdicts if verdict.read_as != "asked_again"]
            optional["judge_first_reply"] = first_asks[-1].reply.text
    return columns | _about_choice(transcript) | {name: value for name, value in optional.items() if value}


def _about_transcript(transcript: Transcript) -> dict[str, Any]:
    item, messages = transcript.item, transcript.messages
    columns: dict[str, Any] = {
        "turn": item.turn,
        "cluster": item.cluster,
        "lists": item.lists,
        "likelihoods": transcript.likelihoods,
        "prompts": transcript.prompts,
    }
    if len(messages) > 1:
        columns["prompt_messages"] = [{"role": message.role, "content": message.text} for message in messages]
    if transcript.ratings:  # The user vouches that the rated rows are a random part of the file.
        columns |= {"ratings": transcript.ratings, "rater_labels": transcript.rater_labels, "drawn_at_random": True}
    return columns


def _about_choice(transcript: Transcript) -> dict[str, Any]:
    question, choice = transcript.item.question, transcript.choice
    columns: dict[str, Any] = {}
    if question and question.rotation is not None:
        columns["rotation"] = question.rotation
    if question and choice:
        columns["right_key"] = question.keys_of(question.right)
        columns["chosen_key"] = None if choice.places is None else question.keys_of(choice.places)
        columns["chosen"] = None if choice.places is None else question.names_of(choice.places)
        if not question.has_labels:
            columns["options_shown"] = dict(
                zip(question.keys, (option.text for option in question.options), strict=True)
            )
        if choice.read_as:
            columns["read_as"] = choice.read_as
        if choice.follow_up:
            columns["follow_up_reply"] = choice.follow_up.text
        if choice.probabilities:
            columns["probabilities"] = choice.probabilities
        if choice.option_mass is not None:
            columns["option_mass"] = choice.option_mass
    return columns


def _about_scores(scores: Sequence[Score]) -> dict[str, Any]:
    first = scores[0]
    return {
        "metrics": {name: value for score in scores for name, value in score.named.items()},
        "scorer_note": first.note,
        "grade": first.grade,
        "vote": first.vote,
        "order_scores": first.order_scores,
        "criteria_met": [
            CriterionMet(criterion=text, points=points, met=bool(met) if met in (0, 1) else met)
            for text, points, met in first.criteria_met
        ],
        **{f"{name}_counts": counts for score in scores for name, counts in score.ngram_counts.items()},
    }


def _hardest_reading(verdicts: Sequence[Verdict]) -> ReadAs | None:
    used = {verdict.read_as for verdict in verdicts}
    ways: tuple[ReadAs, ...] = ("asked_again", "form")
    return next((way for way in ways if way in used), None)


def mean_aspects(verdicts: Sequence[Verdict]) -> dict[str, float]:
    """The mean of each aspect over the verdicts that give it."""
    scores: dict[str, list[float]] = {}
    for verdict in verdicts:
        for name, score in verdict.aspects.items():
            scores.setdefault(name, []).append(score)
    return {name: fmean(given) for name, given in scores.items()}


def to_records(rows: Sequence[dict[str, Any]]) -> list[Record]:
    """Every record gets every column that any has."""
    blanks = dict.fromkeys(name for row in rows for name in row)
    benchmark_blanks = dict.fromkeys(name for row in rows for name in row["benchmark_columns"])
    return [
        Record.model_validate(blanks | row | {"benchmark_columns": benchmark_blanks | row["benchmark_columns"]})
        for row in rows
    ]


def to_table(records: Sequence[Record]) -> list[dict[str, object]]:
    """Rows of single values, with a column for each aspect and each named score."""
    aspects = dict.fromkeys(name for record in records for name in record.aspects)
    named_scores = dict.fromkeys(name for record in records for name in record.metrics)
    rows = []
    for record in records:
        line = record.to_line()
        row: dict[str, object] = {}
        for name, value in line.items():
            if name == "aspects":
                for aspect in aspects:
                    row[f"aspect.{aspect}" if aspect in line else aspect] = value.get(aspect)
            elif name not in ONLY_IN_JSON:
                row[name] = _as_one_value(value)
        row |= {f"metrics.{name}": record.metrics.get(name) for name in named_scores}
        rows.append(row)
    return rows


def _as_one_value(value: object) -> object:
    if not isinstance(value, list | dict):
        return value
    if isinstance(value, list) and all(isinstance(part, str) for part in value):
        return "; ".join(value)
    return json.dumps(value, ensure_ascii=False)
