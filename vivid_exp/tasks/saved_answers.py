"""Answers that were given before this run, and the ratings that people have given to answers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import JsonValue

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.transcripts import Answer, Item, Scale, Status, Transcript
from vivid_exp.data.predictions import Predictions, SavedAnswer
from vivid_exp.data.ratings import Sheets, answer_key, text_key
from vivid_exp.data.tables import Layout
from vivid_exp.scoring.answers import read_answer


class SavedAnswers(Predictions):
    """The file that `task.predictions` names, in place of the tested model."""

    def __init__(self, settings: Settings, usual: Mapping[str, Sequence[str]], layout: Layout) -> None:
        task = settings.task
        layout = replace(layout, sheet=None if task.data else task.sheet)
        super().__init__(Path(str(task.predictions)), usual, task.columns, layout)
        self._settings = settings
        if settings.task.data and self.is_sheet:
            raise ConfigError(f"{settings.task.predictions} is a rating sheet, which holds its items. Drop task.data.")

    def holds_its_items(self, roles: Sequence[str]) -> bool:
        return not self._settings.task.data and all(role in self.columns for role in roles)

    def match(self, items: Sequence[Item], inputs: Sequence[str], scale: Scale | None) -> int:
        """Finds each item's answers, and returns how many repeats the run has."""
        self._answers, wanted = self.by_item(items, inputs, scale), self._settings.repeats
        if self.repeats > 1 and wanted not in (1, self.repeats):
            raise ConfigError(f"{self._settings.task.predictions} holds {self.repeats} repeats. Drop repeats.")
        return max(wanted, self.repeats)

    def own_items(self, items: Sequence[Item]) -> list[Item]:
        """A run's answers may be to a sample of the task's data, which is then the sample to judge."""
        answered = {item_id for item_id, _, _ in self._answers}
        return [item for item in items if item.id in answered or not self.from_a_run or self._settings.task.data]

    def rated_items(self, items: Sequence[Item], sheets: Sheets) -> list[Item]:
        """A rating sheet's rated rows. They are judged as the sheet has them, so they must be as they were drawn."""
        if not self.is_sheet:
            return []
        table = self.columns.table
        for item, row in zip(items, self.item_rows(), strict=True):
            if text_key(item.fields.values(), self.columns.cell(row, "prediction")) != answer_key(item.id, (), ""):
                problem = "this row's text was changed or garbled after the draw"
                raise table.error(row, f"{problem}. Judge the unfilled sheet, with task.ratings={table.path}")
        return [item for item in items if answer_key(item.id, (), "") in sheets.ratings]

    def answer(self, transcript: Transcript) -> None:
        if not (saved := self.of(transcript.item, transcript.repeat)):
            transcript.status, transcript.error = Status.MISSING, "The saved answers have none for this item."
            return
        if saved.rating is not None:  # The user vouches that the rated rows are a random part of the file.
            transcript.details |= {"ratings": {"rating": saved.rating}, "drawn_at_random": True}
        transcript.reply, transcript.answer = saved.reply, as_answer(saved)

    def of(self, item: Item, repeat: int) -> SavedAnswer | None:
        """With repeats=N, one saved answer is judged N times."""
        return self._answers.get((item.id, item.turn, repeat if self.repeats > 1 else 0))

    def provenance(self) -> dict[str, JsonValue]:
        table, origin = self.columns.table, self.origin() or {}
        asked: dict[str, JsonValue] = {
            key: origin[key] for key in ("model", "prompt", "seed", "limit", "repeats") if key in origin
        }
        return {"path": str(table.path), "sha256": table.sha256, **asked}


def as_answer(saved: SavedAnswer) -> Answer:
    return Answer(saved.status, saved.reply.text, saved.reply.reasoning) if saved.status else read_answer(saved.reply)
