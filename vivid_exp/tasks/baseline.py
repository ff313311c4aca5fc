"""The answers that `judge.baseline` names, which the tested model's are compared with."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from pydantic import JsonValue

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.text import digest
from vivid_exp.core.transcripts import Item
from vivid_exp.data.predictions import Predictions
from vivid_exp.data.tables import Layout
from vivid_exp.tasks.saved_answers import as_answer

log = logging.getLogger(__name__)


class Baseline(Predictions):
    def __init__(self, settings: Settings, usual: Mapping[str, Sequence[str]], layout: Layout) -> None:
        chosen = {**settings.task.columns, "rating": None}
        super().__init__(Path(str(settings.judge.baseline)), usual, chosen, replace(layout, sheet=None), "baseline")
        origin, path = self.origin() or {}, self.columns.table.path
        by_file = chosen.get("baseline") or (path.parent.name if path.stem == "items" else path.stem)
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
