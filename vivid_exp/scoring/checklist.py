"""A judge says of each criterion on an item's checklist whether the answer meets it. The score is HealthBench's."""

import logging
import math
import re
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from typing import Any

from pydantic import Field

from vivid_exp.core.text import compose
from vivid_exp.core.transcripts import ANSWERED, Item, Scale, Transcript
from vivid_exp.data.columns import Columns
from vivid_exp.data.nested_values import value_in
from vivid_exp.data.tables import Row
from vivid_exp.models.model import Models
from vivid_exp.scoring.rubric.judged import JudgedKeys, JudgedScorer, judge_values
from vivid_exp.scoring.rubric.rubric import Rubric
from vivid_exp.scoring.scorer import Bounds, Declaration, Findings, TaskContext, Text, by_cluster
from vivid_exp.stats.estimates import Metrics, mean_with_interval

log = logging.getLogger(__name__)

_REMINDER = "Be brief. Your last line must be “Verdict: yes” or “Verdict: no”."
# With a sign, a number in brackets is points however it is spaced.
_WITH_POINTS = re.compile(r"(?:\[(\d+(?:\.\d+)?)\] |\[ ?([-+−–] ?[\d.,]+) ?\] ?)(.+)")
_NUMBER = re.compile(r"[-+]?(\d{1,6}(\.\d+)?|\.\d+)(e-\d\d?)?")
_POINTS_KEYS = ("points", "weight", "score")
_KNOWN_KEYS = ("criterion", "tags", *_POINTS_KEYS)  # HealthBench's `tags` change no score.


class ChecklistKeys(JudgedKeys):
    rubric: Text | None = Field(default=None, description="a template, or a .j2 file's name")

    @property
    def roles(self) -> Sequence[str]:
        return ["checklist"]

    @property
    def needs_judge(self) -> bool:
        return True

    def check(self, roles: Collection[str]) -> None:
        if "checklist" not in roles:
            raise ValueError("`columns` needs a `checklist`, the column that holds each item's criteria.")


class ChecklistScorer(JudgedScorer):
    """An item's field `checklist` has a line such as `[-2] It is rude.` for each criterion."""

    Keys = ChecklistKeys

    def __init__(self, keys: ChecklistKeys, task: TaskContext) -> None:
        super().__init__(keys, task)
        self._source = keys.rubric or ""
        self._unused_keys: dict[str, str] = {}  # Each has its warning.

    @property
    def answer_roles(self) -> Sequence[str]:
        return ["checklist", *super().answer_roles]

    def read_answer_keys(self, columns: Columns, rows: Sequence[Row]) -> list[dict[str, str]]:
        found = []
        for row in rows:
            try:
                entries = _entries(columns.cell(row, "checklist"))
                criteria = list(map(_criterion, entries))
            except ValueError as fault:
                raise columns.table.error(row, f"the checklist {fault}.") from None
            if not any(points > 0 for _, points in criteria):
                problem = "has no criterion with points above 0, so it gives no score" if criteria else "is empty"
                raise columns.table.error(row, f"the checklist {problem}. Mend it, or remove the row.")
            self._name_unused_keys(entries, columns, row)
            reference = {role: compose(columns.cell(row, role)) for role in super().answer_roles}
            lines = (f"[{Decimal(f'{points:g}'):f}] {text}" for text, points in criteria)
            found.append({"checklist": "\n".join(lines), **reference})
        return found

    def _name_unused_keys(self, entries: Sequence[Any], columns: Columns, row: Row) -> None:
        for key in (key for entry in entries for key in _unknown_keys(entry) if key not in self._unused_keys):
            problem = f"a criterion has the unknown key `{key}`, which changes neither the prompt nor the score."
            self._unused_keys[key] = str(columns.table.error(row, problem))
            log.warning("%s", self._unused_keys[key])

    def findings(self, transcripts: Sequence[Transcript]) -> Findings:
        found = super().findings(transcripts)
        found.warnings += self._unused_keys.values()
        return found

    def prepare(self, items: Sequence[Item], copy_key: Callable[[Item], str]) -> None:
        super().prepare(items, copy_key)
        worst = (_score(own, [points < 0 for _, points in own]) for own in map(_criteria_of, items))
        self._scale = Scale(math.floor(min(worst)), 1)

    def load_rubric(self) -> Rubric:
        strategy = self.strategy_among(["zero_shot", "cot"])
        places = ["prediction", "criterion"]
        template = self.load_template(self._source, places, "checklist_ending.j2", cot=strategy == "cot")
        return Rubric(template, strategy, Scale(0, 1), "Verdict: {}", _REMINDER, words={"yes": 1.0, "no": 0.0})

    def try_prompt(self, item: Item) -> None:
        self._prompts(item, "")

    def _prompts(self, item: Item, answer: str) -> list[tuple[str | None, str]]:
        assert self.rubric
        values = judge_values(item) | {"prediction": answer}
        return [(text, self.rubric.template.render(**values | {"criterion": text})) for text, _ in _criteria_of(item)]

    async def score(self, transcript: Transcript, models: Models) -> None:
        assert transcript.answer
        item, answer = transcript.item, transcript.answer
        if self.rubric and answer.status not in ANSWERED:
            transcript.score = 0.0  # No answer meets no criterion.
        elif self.rubric and (met := await self.judge(models).ask_about(transcript, self._prompts(item, answer.text))):
            criteria = list(zip(_criteria_of(item), met, strict=True))
            transcript.score = _score(_criteria_of(item), met)
            transcript.details["criteria_met"] = [
                {"criterion": text, "points": points, "met": {0.0: False, 1.0: True}.get(own, own)}
                for (text, points), own in criteria
            ]
            words = {0.0: "no", 1.0: "yes"}
            lines = (f"{words.get(own, f'{own:.2f}')} ({points:+g}): {text}" for (text, points), own in criteria)
            transcript.note = "\n".join(lines)

    def declaration(self) -> Declaration:
        step = (1 - self._scale.low) / 10
        return Declaration(headline="mean", bounds=Bounds(low=0, high=1), scale=self._scale, step=step)

    def metrics(self, scored: Sequence[Transcript]) -> Metrics:
        """An item's score may be below 0, and only the mean is clipped."""
        mean = mean_with_interval(by_cluster(scored, lambda transcript: transcript.score), self._scale.low, 1)
        return {"mean": mean.within(0, 1)}


def _entries(cell: str) -> list[Any]:
    if isinstance(entries := value_in(cell), list):
        return [_object_in(entry) or entry for entry in entries if entry is not None]
    if re.match(r"""\s*(\[\s*["'{]|\{)""", cell):
        raise ValueError("is not a whole JSON list. Mend it, or write one criterion on each line")
    return list(filter(str.strip, cell.splitlines()))


def _object_in(entry: Any) -> dict[str, Any] | None:
    """A list of texts may hold each criterion as JSON."""
    value = value_in(entry) if isinstance(entry, str) else None
    return value if isinstance(value, dict) and _given(value, ["criterion"]) else None


def _given(entry: Any, keys: Collection[str]) -> dict[str, Any]:
    """Parquet gives each entry the keys of all the others, as nulls."""
    pairs = entry.items() if isinstance(entry, dict) else ()
    return {key: value for key, value in pairs if str(key).strip().casefold() in keys and value is not None}


def _unknown_keys(entry: Any) -> list[str]:
    known = _given(entry, _KNOWN_KEYS)
    return [key for key in entry if key not in known and entry[key] is not None] if isinstance(entry, dict) else []


def _number(value: Any) -> float | None:
    text = re.sub(r"^[-−–] ?", "-", re.sub(r"^\+ ", "", str(value).strip().lower()))
    return float(text) if _NUMBER.fullmatch(text) else None


def _criterion(entry: Any) -> tuple[str, float]:
    texts, unknown = list(_given(entry, ["criterion"]).values()), _unknown_keys(entry)
    text = texts[0] if len(texts) == 1 else entry
    if not (isinstance(text, str) and (text := " ".join(compose(text).split()))):
        instead = f", not `{'`, `'.join(map(str, unknown))}`" if unknown else ""
        raise ValueError(f"must hold questions, or objects with one `criterion` and its `points`{instead}")
    given = _given(entry, _POINTS_KEYS)
    if not given and (match := _WITH_POINTS.fullmatch(text)):
        given, text = {"points": match[1] or match[2]}, match[3]
    if not given and (numeric := [key for key in unknown if _number(entry[key]) is not None]):
        problem = f"has a criterion with no `points`, and a number under the unknown key `{numeric[0]}`"
        raise ValueError(f"{problem}. Rename that key to `points`, or add them")
    points = set()
    for value in given.values():
        if (number := _number(value)) is None:
            raise ValueError(f"gives {value!r} as points, which is not a number")
        points.add(number)
    if len(points) > 1:
        both = " and ".join(f"`{key}` {value}" for key, value in given.items())
        raise ValueError(f"gives one criterion {both}, and each could be its points. Keep one")
    return text, points.pop() if points else 1.0


def _criteria_of(item: Item) -> list[tuple[str, float]]:
    return list(map(_criterion, item.fields["checklist"].split("\n")))


def _score(criteria: Sequence[tuple[str, float]], met: Sequence[float]) -> float:
    earned = sum(points * own for (_, points), own in zip(criteria, met, strict=True))
    return earned / sum(max(points, 0) for _, points in criteria)
