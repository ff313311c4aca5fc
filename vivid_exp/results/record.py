"""One line of items.jsonl. docs/results.md describes its fields."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel

from vivid_exp.core.transcripts import ANSWERED, NO_ANSWER, Status, Transcript
from vivid_exp.data.predictions import input_column
from vivid_exp.data.ratings import answer_key
from vivid_exp.stats.estimates import omitted_if_none

ONLY_IN_JSON = ("prompt", "prompts", "prompt_messages", "reply", "verdicts")  # These are too long for a table.
_NESTED = ("inputs", "details", "groups")  # In a line, these stand at the top level under their own names.


class SavedVerdict(BaseModel):
    reply: str
    reasoning: str
    score: float | None
    aspects: dict[str, float]
    score_mass: float | None
    problem: str | None
    about: str | None = omitted_if_none()


class Record(BaseModel):
    """What is saved of one transcript. The fields are in the order of the file."""

    id: str
    repeat: int
    status: Status
    score: float | None
    inputs: dict[str, str | float]  # These are the item's own fields, by role.
    prediction: str | None
    details: dict[str, Any]  # These are the columns that the task and the scorer add.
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
    verdicts: list[SavedVerdict] = []

    @classmethod
    def of_all(cls, transcripts: Sequence[Transcript]) -> list[Self]:
        """Every record gets every column that any has."""
        details = list(map(_details, transcripts))
        blanks = dict.fromkeys(name for own in details for name in own)
        return [cls._of(transcript, blanks | own) for transcript, own in zip(transcripts, details, strict=True)]

    @classmethod
    def _of(cls, transcript: Transcript, details: dict[str, Any]) -> Self:
        item, answer, reply = transcript.item, transcript.answer, transcript.reply
        last = transcript.verdicts[-1].reply if transcript.verdicts else None
        return cls(
            id=item.id,
            repeat=transcript.repeat,
            status=transcript.status,
            score=transcript.score,
            inputs={role: details.pop(role, text) for role, text in item.fields.items()},
            prediction=answer.text if answer else None,
            details=details,
            judge_reply=last.text if last else None,
            aspects=transcript.aspects,
            groups={group: list(labels) for group, labels in item.groups.items()},
            reasoning=answer.reasoning if answer else None,
            refusal=reply.refusal if reply else None,
            answer_status=answer.status if answer else None,
            error=transcript.error,
            model=reply.model if reply else None,
            judge_model=last.model if last else None,
            prompt=transcript.prompt,
            reply=reply.text if reply else None,
            verdicts=[
                SavedVerdict.model_validate({**vars(own), "reply": own.reply.text, "reasoning": own.reply.reasoning})
                for own in transcript.verdicts
            ],
        )

    @classmethod
    def from_line(cls, line: Mapping[str, Any], inputs: Sequence[str], groups: Sequence[str]) -> Self:
        """The fields that are only in JSON are left out, because many runs may be in memory at once."""
        rest = {name: value for name, value in line.items() if name not in ONLY_IN_JSON}
        labels = {group: rest.pop(group) for group in groups}
        texts = {role: rest.pop(input_column(role) if role in labels else role) for role in inputs}
        own = {name: rest.pop(name) for name in cls.model_fields if name in rest and name not in _NESTED}
        return cls(**own, inputs=texts, groups=labels, details=rest)

    def to_line(self) -> dict[str, Any]:
        line: dict[str, Any] = {}
        for name, value in self.model_dump().items():
            if name == "inputs":
                value = {input_column(role) if role in self.groups else role: text for role, text in value.items()}
            line |= value if name in _NESTED else {name: value}
        return line

    @cached_property
    def key(self) -> str:
        """A rating belongs to this, which is equal for one answer to one item in any run."""
        return answer_key(self.id, map(str, self.inputs.values()), self.prediction or "")

    def rated(self, ratings: dict[str, float] | None, comments: dict[str, str] | None, drawn: bool) -> Self:
        added = {"ratings": ratings or None, "drawn_at_random": drawn, "rater_comments": comments or None}
        return self.model_copy(update={"details": self.details | added})

    @property
    def turn(self) -> int | None:
        return self.details.get("turn")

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
    def ratings(self) -> dict[str, float]:
        return self.details.get("ratings") or {}

    @property
    def is_rateable(self) -> bool:
        """An answer that gets the lowest score by rule says nothing about the judge."""
        return self.answer_status in ANSWERED and self.status not in NO_ANSWER


def _details(transcript: Transcript) -> dict[str, Any]:
    """The columns give way to a user's role of the same name."""
    item = transcript.item
    sent = [{"role": message.role, "content": message.text} for message in transcript.messages]
    optional = {
        "turn": item.turn,
        "cluster": item.cluster,
        "lists": item.lists,
        "metrics": transcript.named_scores,
        "scorer_note": transcript.note,
        "read_as": transcript.read_as,
        "prompt_messages": sent[1:] and sent,
    }
    roles = {*item.fields, *item.groups}
    free = {name: value for name, value in optional.items() if value and name not in roles}
    # A scorer's number under a role's name is that input's own value, as SummEval's `human` is.
    return {
        f"{name} (result)" if name in roles and isinstance(value, list | dict) else name: value
        for name, value in transcript.details.items()
    } | free


def to_table(records: Sequence[Record]) -> list[dict[str, object]]:
    """Rows of single values, with a column for each aspect."""
    aspects = dict.fromkeys(name for record in records for name in record.aspects)
    rows = []
    for record in records:
        row: dict[str, object] = {}
        for name, value in (line := record.to_line()).items():
            if name == "aspects":
                row |= {f"aspect.{k}" if k in line else k: own for k, own in (aspects | value).items()}
            elif name not in ONLY_IN_JSON:
                row[name] = _as_one_value(value)
        rows.append(row)
    return rows


def _as_one_value(value: object) -> object:
    if not isinstance(value, list | dict):
        return value
    if isinstance(value, list) and all(isinstance(part, str) for part in value):
        return "; ".join(value)
    return json.dumps(value, ensure_ascii=False)
