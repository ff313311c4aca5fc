"""A judge says of each criterion on an item's checklist whether the answer meets it. The score is HealthBench's."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from pydantic import Field

from vivid_exp.core.text import compose
from vivid_exp.core.transcripts import ANSWERED, Item, Scale, Transcript
from vivid_exp.data.columns import Columns
from vivid_exp.data.nesting import value_in
from vivid_exp.data.tables import Row
from vivid_exp.models.model import Models
from vivid_exp.scoring.rubric.judged import JudgedKeys, JudgedScorer, judge_values
from vivid_exp.scoring.rubric.rubric import Rubric
from vivid_exp.scoring.scorer import Bounds, Declaration, TaskContext, Text, by_cluster
from vivid_exp.stats.estimates import Metrics, mean_with_interval

_REMINDER = "Be brief. Your last line must be “Verdict: yes” or “Verdict: no”."
_WITH_POINTS = re.compile(r"\[([-+]?\d+(?:\.\d+)?)\] (.*)")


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

    @property
    def answer_roles(self) -> Sequence[str]:
        return ["checklist", *super().answer_roles]

    def read_answer_keys(self, columns: Columns, rows: Sequence[Row]) -> list[dict[str, str]]:
        found = []
        for row in rows:
            try:
                criteria = list(map(_criterion, _entries(columns.cell(row, "checklist"))))
            except ValueError as fault:
                raise columns.table.error(row, f"the checklist {fault}.") from None
            if not any(points > 0 for _, points in criteria):
                problem = "has no criterion with points above 0, so it gives no score" if criteria else "is empty"
                raise columns.table.error(row, f"the checklist {problem}. Mend it, or remove the row.")
            reference = {role: compose(columns.cell(row, role)) for role in super().answer_roles}
            found.append({"checklist": "\n".join(f"[{points:g}] {text}" for text, points in criteria), **reference})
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
        return entries
    if re.match(r"""\s*(\[\s*["'{]|\{)""", cell):
        raise ValueError("is not a whole JSON list. Mend it, or write one criterion on each line")
    return list(filter(str.strip, cell.splitlines()))


def _criterion(entry: Any) -> tuple[str, float]:
    text, points = (entry.get("criterion"), entry.get("points")) if isinstance(entry, dict) else (entry, None)
    if not (isinstance(text, str) and (text := " ".join(compose(text).split()))):
        raise ValueError("must hold questions, or objects with a `criterion` and its `points`")
    if points is None and (match := _WITH_POINTS.fullmatch(text)):
        points, text = match.groups()
    if not re.fullmatch(r"[-+]?\d{1,6}(\.\d+)?|None", str(points)):
        raise ValueError(f"gives {points!r} as points, which is not a number")
    return text, 1.0 if points is None else float(points)


def _criteria_of(item: Item) -> list[tuple[str, float]]:
    return list(map(_criterion, item.fields["checklist"].split("\n")))


def _score(criteria: Sequence[tuple[str, float]], met: Sequence[float]) -> float:
    earned = sum(points * own for (_, points), own in zip(criteria, met, strict=True))
    return earned / sum(max(points, 0) for _, points in criteria)
