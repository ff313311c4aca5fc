"""Saved answers: an earlier run's items, or any table with a column of answers."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.requests import Reply
from vivid_exp.core.text import CUT_MARK, from_cell
from vivid_exp.core.transcripts import ANSWERED, NO_ANSWER, Item, Scale, Status
from vivid_exp.data.columns import Columns, input_key, whole_number
from vivid_exp.data.ratings import is_sheet, number_in, refuse_a_row_of_totals
from vivid_exp.data.tables import Layout, Row, read_table

_RUN_COLUMNS = {"id", "repeat", "status", "prediction", "answer_status"}


def input_column(role: str) -> str:
    """Name the column for an input's text when its role is also a group, whose labels take the role's own name."""
    return f"{role} (text)"


@dataclass(frozen=True)
class SavedAnswer:
    reply: Reply
    status: Status | None = None  # The status is known only if a run has already read the reply.
    rating: float | None = None  # A person gave this rating.


class Predictions:
    def __init__(
        self, path: Path, usual: Mapping[str, Sequence[str]], chosen: Mapping[str, str | None], layout: Layout
    ) -> None:
        path = path.expanduser()
        needed = [[chosen.get("prediction") or "prediction"]]
        layout = Layout([*layout.names, *usual, "prediction"], layout.encoding, layout.sheet, needed)
        table = read_table(path / "items.jsonl" if path.is_dir() else path, layout)
        self._from_a_run = _RUN_COLUMNS.issubset(table.columns)
        self.is_sheet = not self._from_a_run and is_sheet(table)
        if self._from_a_run or self.is_sheet:  # Runs and rating sheets name their columns after the roles.
            chosen = {role: chosen.get(role) for role in ("prediction", "rating")}
            usual = {role: [input_column(role), role] for role in usual}
        # VIVID's reference tool names the answers' column after the model.
        named = [name for name in table.columns if name.endswith("_shot_explanation")]
        # This program may have written the file, so its escaping of formulas is undone.
        if table.path.suffix == ".csv" and (self._from_a_run or self.is_sheet or named):
            rows = [Row(r.line, {k: from_cell(v or "") for k, v in r.cells.items()}) for r in table.rows]
            table = replace(table, rows=rows)
        self.columns = Columns(table, {**usual, "prediction": ["prediction", *named], "rating": []}, chosen)
        self.columns.require("prediction", *(["rating"] if chosen.get("rating") else []))
        if chosen.get("rating"):
            refuse_a_row_of_totals(table)
        if len(named) > 1 and not chosen.get("prediction"):
            raise ConfigError(
                f"{path} holds several sets of answers: {', '.join(named)}. "
                "Choose one with task.columns.prediction=NAME."
            )
        self._by_repeat: dict[int, list[Row]] = defaultdict(list)
        for row, repeat in zip(table.rows, self._repeats_of_rows(), strict=True):
            if repeat is None or repeat < 0:
                raise table.error(row, "repeat must be a whole number from 0.")
            self._by_repeat[repeat].append(row)
        self.repeats = max(self._by_repeat) + 1

    def _repeats_of_rows(self) -> list[int | None]:
        """KOFFVQA's gen.xlsx has no column for the repeat. It lists each item's repeats in a row."""
        rows = self.columns.table.rows
        if self._from_a_run:
            return [whole_number(row.cells.get("repeat") or "") for row in rows]
        sizes = {len([*own]) for _, own in groupby(self.columns.cell(row, "id") for row in rows)}
        repeats = sizes.pop() if self.columns.name_of("id") == "index" and len(sizes) == 1 else 1
        return [place % repeats for place in range(len(rows))]

    def origin(self) -> dict[str, Any] | None:
        """The provenance of the run that gave these answers, if they are as it wrote them."""
        table = self.columns.table
        with suppress(OSError, ValueError, LookupError):
            provenance = json.loads(table.path.with_name("summary.json").read_bytes())["provenance"]
            if provenance["items_sha256"] == table.sha256:
                return {**provenance, **provenance.get("predictions", {})}
        return None

    def item_rows(self) -> list[Row]:
        """One row for each item, to read the items from when no other data is given."""
        if not self._from_a_run:
            return self._by_repeat[0]
        return list({row.cells.get("id"): row for row in self.columns.table.rows}.values())

    def by_item(
        self, items: Sequence[Item], inputs: Sequence[str], scale: Scale | None
    ) -> dict[tuple[str, int], SavedAnswer]:
        """The answers by item id and repeat. Every row must belong to an item."""
        has_inputs = inputs and all(role in self.columns for role in inputs)
        if "id" not in self.columns:
            self.columns.require(*inputs or ["image"])
        by_id = {item.id: item for item in items}
        by_input: dict[str, list[Item]] = defaultdict(list)
        for item in items:
            by_input[input_key(item.fields[role] for role in inputs)].append(item)
        tells_apart = any(role in self.columns for role in ("id", "reference", "image"))
        answers, taken = {}, set()
        for repeat, rows in self._by_repeat.items():
            for row, row_id in zip(rows, self.columns.ids(rows, inputs, ["reference"]), strict=True):
                text = self.columns.key(row, inputs) if has_inputs else ""
                candidates = by_input.get(text, []) if text else [by_id[row_id]] if row_id in by_id else []
                if len(candidates) > 1 and tells_apart and by_id.get(row_id) in candidates:
                    candidates = [by_id[row_id]]
                if len(candidates) != 1:
                    problem = "several items of the data; add their ids" if candidates else "no item of the data"
                    raise self.columns.table.error(row, f"this answer belongs to {problem}.")
                key = (candidates[0].id, repeat)
                if key in taken:
                    raise self.columns.table.error(row, "this item has an answer already. Remove one.")
                taken.add(key)
                if answer := self._answer(row):
                    rating = number_in(self.columns.table, row, self.columns.name_of("rating"), scale)
                    answers[key] = replace(answer, rating=rating)
        return answers

    def _answer(self, row: Row) -> SavedAnswer | None:
        text = self.columns.cell(row, "prediction")
        if not self.columns.has_cell(row, "prediction"):
            return None
        if text.endswith(CUT_MARK):
            raise self.columns.table.error(row, "this answer was cut to fit a cell. Pass items.jsonl instead.")
        if "answer_status" not in row.cells:
            return SavedAnswer(Reply(text))
        was = row.cells.get("answer_status") or ""
        if not text.strip():
            if was not in ANSWERED | NO_ANSWER:
                return None  # A failed request is not the model's fault, so it must not score 0.
            status = Status(was) if was in NO_ANSWER else Status.EMPTY
        else:
            status = Status.TRUNCATED if was == Status.TRUNCATED else Status.OK
        reply = Reply(text, row.cells.get("reasoning") or "", model=row.cells.get("model") or None)
        return SavedAnswer(reply, status)
