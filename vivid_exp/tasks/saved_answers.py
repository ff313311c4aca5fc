"""Answers that were given before this run: those to judge, and those of a baseline."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from pydantic import JsonValue

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.text import digest
from vivid_exp.core.transcripts import Answer, Item
from vivid_exp.data.predictions import Predictions, SavedAnswer
from vivid_exp.data.ratings import Sheets, answer_key, text_key
from vivid_exp.data.sheets import RatingForm
from vivid_exp.data.tables import Layout
from vivid_exp.scoring.answers import read_answer

log = logging.getLogger(__name__)


class SavedAnswers(Predictions):
    """The file that `task.predictions` names, in place of the tested model."""

    def __init__(
        self,
        settings: Settings,
        usual: Mapping[str, Sequence[str]],
        layout: Layout,
        on_other_data: bool,
        is_filtered: bool,
    ) -> None:
        """`on_other_data` says that `task.data` replaces the task's own, and `is_filtered` that `where` drops rows."""
        task = settings.task
        self._on_other_data, self._is_filtered = on_other_data, is_filtered
        layout = replace(layout, sheet=None if on_other_data else task.sheet)
        super().__init__(Path(str(task.predictions)), usual, task.columns, layout)
        self._settings = settings
        if self.is_sheet and "criterion" in self.columns.table.columns and "checklist" in usual:
            raise ConfigError(
                f"{task.predictions} has a row for each criterion. Judge the run's folder, with task.ratings=SHEET."
            )
        if on_other_data and self.is_sheet:
            raise ConfigError(f"{settings.task.predictions} is a rating sheet, which holds its items. Drop task.data.")

    def has_used(self, key: str) -> bool:
        """Whether a pattern under this key of the task has been applied already. A sheet holds what was scored."""
        return self.is_sheet or key in self.run_provenance

    def match(self, items: Sequence[Item], inputs: Sequence[str], form: RatingForm | None) -> int:
        """Finds each item's answers, and returns how many repeats the run has."""
        self._answers, wanted = self.by_item(items, inputs, form, self._is_filtered), self._settings.repeats
        if self.repeats > 1 and wanted not in (1, self.repeats):
            raise ConfigError(f"{self._settings.task.predictions} holds {self.repeats} repeats. Drop repeats.")
        return max(wanted, self.repeats)

    def answered_items(self, items: Sequence[Item]) -> list[Item]:
        """A run's answers may be to a sample of the task's data, which is then the sample to judge."""
        answered = {item_id for item_id, _, _ in self._answers}
        return [item for item in items if item.id in answered or not self.from_a_run or self._on_other_data]

    def rated_items(self, items: Sequence[Item], sheets: Sheets) -> list[Item]:
        """A rating sheet's rated rows. They are judged as the sheet has them, so they must be as they were drawn."""
        if not self.is_sheet:
            return []
        table, rated = self.columns.table, sheets.rated
        for item, row in zip(items, self.item_rows(), strict=True):
            if text_key(item.fields.values(), self.columns.cell(row, "prediction")) != answer_key(item.id, (), ""):
                problem = "this row's text was changed or garbled after the draw"
                raise table.error(row, f"{problem}. Judge the unfilled sheet, with task.ratings={table.path}")
        return [item for item in items if answer_key(item.id, (), "") in rated]

    def of(self, item: Item, repeat: int) -> SavedAnswer | None:
        """With repeats=N, one saved answer is judged N times."""
        return self._answers.get((item.id, item.turn, repeat if self.repeats > 1 else 0))

    def provenance(self) -> dict[str, JsonValue]:
        table, origin = self.columns.table, self.origin() or {}
        asked: dict[str, JsonValue] = {
            key: origin[key] for key in ("model", "prompt", "seed", "limit", "repeats") if key in origin
        }
        if author := self.author():
            asked["author"] = author
        return {"path": str(table.path), "sha256": table.sha256, **asked}


def as_answer(saved: SavedAnswer, marker: str | None = None) -> Answer:
    if saved.status:  # A run has read the reply already.
        return Answer(saved.status, saved.reply.text, saved.reply.reasoning)
    return read_answer(saved.reply, marker=marker)


class Baseline(Predictions):
    """The answers that `judge.baseline` names, which the tested model's are compared with."""

    def __init__(self, path: Path, settings: Settings, usual: Mapping[str, Sequence[str]], layout: Layout) -> None:
        chosen = {**settings.task.columns, "rating": None}
        super().__init__(path, usual, chosen, replace(layout, sheet=None), "baseline")
        origin, path = self.origin() or {}, self.columns.table.path
        by_file = chosen.get("baseline") or self.author() or (path.parent.name if path.stem == "items" else path.stem)
        self.name = PurePath(origin["model"]["name"]).name if "model" in origin else str(by_file)

    def match(self, all_items: Sequence[Item], items: Sequence[Item], inputs: Sequence[str]) -> None:
        """A blank is an answer, which loses. A null, or a request that failed, is none."""
        found = self.by_item(all_items, inputs, None, strays_allowed=True)
        self._texts = {key: as_answer(saved).text for key, saved in found.items() if saved}
        repeats = range(self.repeats)
        if lacking := [item for item in items if any((item.id, item.turn, n) not in self._texts for n in repeats)]:
            first = lacking[0]
            which = f"{first.id}{f', turn {first.turn}' if first.turn else ''}"
            raise ConfigError(
                f"{self.columns.table.path} has no answer for {len(lacking)} of the {len(items)} items. The first is "
                f"{which} ({first.fields[inputs[0]][:60] if inputs else 'a picture'}). Complete the baseline, or use "
                "the limit and seed that it was made with."
            )
        if blank := sum(not self.of(item, repeat) for item in items for repeat in repeats):
            path, total = self.columns.table.path, len(items) * self.repeats
            log.warning("%s: %d of the baseline's %d answers are blank, and a blank loses.", path, blank, total)

    def of(self, item: Item, repeat: int) -> str:
        return self._texts[item.id, item.turn, repeat % self.repeats]

    def provenance(self) -> dict[str, JsonValue]:
        answers = digest(sorted(self._texts.items()))
        return {"name": self.name, "path": str(self.columns.table.path), "answers_sha256": answers}
