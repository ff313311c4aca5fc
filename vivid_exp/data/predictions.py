"""Saved answers: an earlier run's items, or any table with a column of answers."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import note_file
from vivid_exp.core.requests import Reply
from vivid_exp.core.text import CUT_MARK, from_cell
from vivid_exp.core.transcripts import ANSWERED, NO_ANSWER, Item, Status
from vivid_exp.data.columns import Columns, find_column, input_key, whole_number
from vivid_exp.data.nested_values import Nested, as_text
from vivid_exp.data.ratings import Rating, refuse_a_row_of_totals
from vivid_exp.data.run_files import ITEMS_FILE, SUMMARY_FILE, read_run, summary_to_pass_on
from vivid_exp.data.sheets import RatingForm, is_sheet
from vivid_exp.data.tables import Layout, Row, Table, read_table

log = logging.getLogger(__name__)

_LISTS_OF_TURNS = ("choices.0.turns", "outputs")  # FastChat and LogicKor keep their answers in these columns.
_FAILED_REQUEST = "$ERROR$"  # FastChat writes this in place of an answer that it did not get.
_COPY_REMEDY = "To use answers that you have changed on purpose, copy their file out of the run's folder."
_RUN_COLUMNS = {"id", "repeat", "status", "prediction", "answer_status"}


def input_column(role: str) -> str:
    """Name the column for an input's text when its role is also a group, whose labels take the role's own name."""
    return f"{role} (text)"


def _without_decimals(item_id: str) -> str:
    """pandas and spreadsheets write the id 1 as 1.0 or 1,00. In 1.000, the zeros could be thousands."""
    match = re.fullmatch(r"(-?\d+)[.,](?!000$)0+", item_id)
    return match[1] if match else item_id


def _holds_several_answers(cell: str) -> bool:
    return isinstance(cell, Nested) and isinstance(cell.value, list) and len(cell.value) > 1


@dataclass(frozen=True)
class SavedAnswer:
    reply: Reply
    status: Status | None = None  # The status is known only if a run has already read the reply.
    rating: Rating | None = None  # A person gave this.


def _summary_beside(path: Path) -> dict[str, Any] | None:
    """The summary of the run that the file is in, if it is in one."""
    if path.name not in (ITEMS_FILE, "items.csv") or not path.with_name(SUMMARY_FILE).is_file():
        return None
    note_file(path.with_name(SUMMARY_FILE), content=lambda: summary_to_pass_on(path.parent))
    note_file(path.with_name(ITEMS_FILE))
    try:
        return read_run(path.parent)[0]
    except ConfigError as error:
        raise ConfigError(f"{error}\n{_COPY_REMEDY}") from error


def _file_of_answers(path: Path) -> Path:
    """The file itself, or the records in a run's folder."""
    path = path.expanduser()
    if not path.is_dir():
        return path
    if (path / ITEMS_FILE).is_file() and not (path / SUMMARY_FILE).is_file():
        raise ConfigError(f"{path} has no {SUMMARY_FILE}, so its answers may not be whole. Name {ITEMS_FILE} itself.")
    return path / ITEMS_FILE


def _with_formulas_unescaped(table: Table) -> Table:
    rows = [Row(row.line, {name: from_cell(cell or "") for name, cell in row.cells.items()}) for row in table.rows]
    return replace(table, rows=rows)


class Predictions:
    def __init__(
        self,
        path: Path,
        usual: Mapping[str, Sequence[str]],
        chosen: Mapping[str, str | None],
        layout: Layout,
        role: str = "prediction",
    ) -> None:
        """`role` is the one whose setting in `task.columns` names the column of answers."""
        chosen = {**chosen, "prediction": chosen.get(role)}
        answer_column = chosen["prediction"] or "prediction"
        layout = Layout([*layout.names, *usual, "prediction"], layout.encoding, layout.sheet, needed=[[answer_column]])
        path = _file_of_answers(path)
        self._summary = _summary_beside(path)
        table = read_table(path, layout)
        if self._summary and len(table.rows) != self._summary["counts"]["total"]:
            total = self._summary["counts"]["total"]
            raise ConfigError(f"{path} has {len(table.rows)} of its run's {total} records. {_COPY_REMEDY}")
        self.from_a_run = _RUN_COLUMNS.issubset(table.columns)
        self.is_sheet = not self.from_a_run and is_sheet(table)
        if self.from_a_run or self.is_sheet:  # Runs and rating sheets name their columns after the roles.
            chosen = {role: chosen.get(role) for role in ("prediction", "rating")}
            usual = {role: [input_column(role), role] for role in usual}
        # VIVID's reference tool names the answers' column after the model.
        answer_sets = [name for name in table.columns if name.endswith("_shot_explanation")]
        # This program may have written the file, so its escaping of formulas is undone.
        if table.path.suffix == ".csv" and (self.from_a_run or self.is_sheet or answer_sets):
            table = _with_formulas_unescaped(table)
        lists = [name for name in _LISTS_OF_TURNS if any(isinstance(row.get(name), Nested) for row in table.rows)]
        # AlpacaEval's answers are in `output`, but other tables have their references there.
        outputs = [] if any("output" in names for names in [*usual.values(), chosen.values()]) else ["output"]
        usual = {**usual, "prediction": ["prediction", *answer_sets, *lists, *outputs], "rating": []}
        self.columns = Columns(table, usual, chosen)
        if self.columns.name_of("prediction") == "choices.0.turns" and not chosen.get("prediction"):
            answer_sets = [f"choices.{n}.turns" for n in (0, 1) if any(row.get(f"choices.{n}") for row in table.rows)]
        if "prediction" not in self.columns:
            raise ConfigError(
                f"{table.path} has no column {answer_column}. Name the right one with task.columns.{role}=NAME. "
                f"Its header names: {', '.join(table.columns)}."
            )
        if chosen.get("rating"):
            self.columns.require("rating")
            refuse_a_row_of_totals(table)
        if len(answer_sets) > 1 and not chosen.get("prediction"):
            raise ConfigError(
                f"{path} holds several sets of answers: {', '.join(answer_sets)}. "
                f"Choose one with task.columns.{role}=NAME."
            )
        self._by_repeat: dict[int, list[Row]] = defaultdict(list)
        for row, repeat in zip(table.rows, self._repeats_of_rows(), strict=True):
            if repeat is None or repeat < 0:
                raise table.error(row, "repeat must be a whole number from 0.")
            self._by_repeat[repeat].append(row)
        self.repeats = max(self._by_repeat) + 1

    def _repeats_of_rows(self) -> list[int | None]:
        """Each row's repeat. KOFFVQA's gen.xlsx has no column for it, and lists an item's repeats on adjacent rows."""
        rows = self.columns.table.rows
        if self.from_a_run:
            return [whole_number(row.cells.get("repeat") or "") for row in rows]
        sizes = {len(list(group)) for _, group in groupby(self.columns.cell(row, "id") for row in rows)}
        repeats = sizes.pop() if self.columns.name_of("id") == "index" and len(sizes) == 1 else 1
        return [place % repeats for place in range(len(rows))]

    @property
    def run_provenance(self) -> dict[str, Any]:
        """The provenance of the run whose folder the file is in, which is empty if it is in none."""
        return dict(self._summary["provenance"]) if self._summary else {}

    def origin(self) -> dict[str, Any] | None:
        """The provenance of the run that gave these answers, if they are as it wrote them."""
        if not (self._summary and self.columns.table.path.name == ITEMS_FILE):
            return None
        return {**self._summary["provenance"], **self._summary["provenance"].get("predictions", {})}

    def item_rows(self) -> list[Row]:
        """One row for each item, to read the items from when no other data is given."""
        if not self.from_a_run:
            return self._by_repeat[0]
        return list({row.cells.get("id"): row for row in self.columns.table.rows}.values())

    def by_item(
        self, items: Sequence[Item], inputs: Sequence[str], form: RatingForm | None, strays_allowed: bool = False
    ) -> dict[tuple[str, int | None, int], SavedAnswer | None]:
        """The answers by item id, turn and repeat. A row that holds no answer gives None."""
        columns = self.columns
        turns = {item.turn for item in items}
        if "id" not in columns:
            columns.require(*(inputs or ["image"]))
        batches = self._rows_by_turn_and_repeat(turns)
        if None in turns and any(_holds_several_answers(columns.cell(row, "prediction")) for row in columns.table.rows):
            self._report_lists_without_turns()
        answers: dict[tuple[str, int | None, int], SavedAnswer | None] = {}
        for (turn, repeat), rows in batches.items():
            of_turn = [item for item in items if item.turn == turn]
            subject = f"this answer for turn {turn}" if turn else "this answer"
            for row, matches in zip(rows, self._matching_items(rows, of_turn, inputs), strict=True):
                if len(matches) > 1:
                    raise columns.table.error(row, f"{subject} belongs to several items of the data; add their ids.")
                if not matches:
                    # A list may be padded beyond the end of its conversation.
                    is_padding = turn and turn > 1 and not columns.cell(row, "prediction").strip()
                    if is_padding or strays_allowed:
                        continue
                    raise columns.table.error(row, f"{subject} belongs to no item of the data.")
                key = (matches[0].id, turn, repeat)
                if key in answers:
                    raise columns.table.error(row, "this item has an answer already. Remove one.")
                answer = self._answer(row)
                if answer and form:
                    answer = replace(answer, rating=self._rating(row, form))
                answers[key] = answer
        return answers

    def _rating(self, row: Row, form: RatingForm) -> Rating | None:
        """A grade is given by its name. Any other rating is the answer's score, also in a pair or a checklist."""
        if form.of_pairs or form.of_criteria:
            form = RatingForm(form.scale)
        value = form.read(self.columns.table, row, self.columns.name_of("rating"))
        if isinstance(value, str):
            return Rating({"rating": form.words[value]}, labels={"rating": [value]})
        return None if value is None else Rating({"rating": value})

    def author(self) -> str | None:
        """The model's name, where a published file gives it in every row, as AlpacaEval's and FastChat's do."""
        for column in ("generator", "model_id"):
            names = {row.get(column) for row in self.columns.table.rows}
            if len(names) == 1 and not self.columns.is_named("prediction") and (name := names.pop()):
                return name
        return None

    def _rows_by_turn_and_repeat(self, turns: set[int | None]) -> dict[tuple[int | None, int], list[Row]]:
        batches = defaultdict(list)
        for repeat, rows in self._by_repeat.items():
            for row in rows:
                for turn, row_of_turn in self._by_turn(row, turns).items():
                    batches[turn, repeat].append(row_of_turn)
        return batches

    def _by_turn(self, row: Row, turns: set[int | None]) -> dict[int | None, Row]:
        """A row answers the turn that it names, or holds a list with an answer for each turn."""
        columns = self.columns
        table = columns.table
        if None in turns:
            return {None: row}
        named = (row.get(find_column(table, "turn") or "") or "").strip()
        if whole_number(named) in turns:
            return {whole_number(named): row}
        if not named and not columns.has_cell(row, "prediction"):
            return {}
        answers = None if named else columns.listed(row, "prediction")
        if answers is None:
            problem = f"this answer needs its `turn`, from 1 to {len(turns)}"
            raise table.error(row, f"{problem}. Without one, give a list with an answer for each turn.")
        if any(isinstance(answer, list | dict) for answer in answers):
            raise table.error(row, "the list of answers must hold one text for each turn, and nothing else.")
        if any(answers[len(turns) :]):
            raise table.error(row, f"this list has {len(answers)} answers, and the task has {len(turns)} turns.")
        lists = {columns.name_of("prediction"): answers}
        if columns.cell(row, "rating").strip():
            ratings = columns.listed(row, "rating") or []
            lists[columns.name_of("rating")] = ratings
            if len(ratings) != len(answers):
                raise table.error(row, "a list of answers needs a list of as many ratings, one for each turn.")

        def of_turn(place: int) -> Row:
            cells = {name: None if found[place] is None else as_text(found[place]) for name, found in lists.items()}
            return replace(row, cells={**row.cells, **cells})

        return {place + 1: of_turn(place) for place in range(min(len(answers), len(turns)))}

    def _report_lists_without_turns(self) -> None:
        """Warn of lists of answers in a task without turns. Refuse them if the user did not choose their column."""
        name = self.columns.name_of("prediction")
        problem = f"{self.columns.table.path} has lists of answers in {name}, and this task has no turns."
        if name in _LISTS_OF_TURNS and not self.columns.is_named("prediction"):
            raise ConfigError(f"{problem} Name one entry as the column of answers, such as {name}.0.")
        log.warning("%s Each list is judged as one answer. For its first entry, name %s.0.", problem, name)

    def _matching_items(
        self, rows: Sequence[Row], items: Sequence[Item], inputs: Sequence[str]
    ) -> Iterator[list[Item]]:
        """For each row, the items that it could answer: those with its inputs, or else the one with its id."""
        has_inputs = inputs and all(role in self.columns for role in inputs)
        by_id = {item.id: [item] for item in items}
        by_number: dict[str, list[Item]] = defaultdict(list)
        by_input: dict[str, list[Item]] = defaultdict(list)
        for item in items:
            by_number[_without_decimals(item.id)].append(item)
            by_input[input_key(item.fields[role] for role in inputs)].append(item)
        tells_apart = any(role in self.columns for role in ("id", "reference", "image"))
        for row, row_id in zip(rows, self.columns.ids(rows, inputs, ["reference"]), strict=True):
            text = self.columns.key(row, inputs) if has_inputs else ""
            with_id = by_id.get(row_id) or by_number.get(_without_decimals(row_id), [])
            found = by_input.get(text, []) if text else with_id
            if len(found) > 1 and tells_apart:  # Several items have these inputs, so the id decides where it can.
                found = [item for item in with_id if item in found] or found
            yield found

    def _answer(self, row: Row) -> SavedAnswer | None:
        text = self.columns.cell(row, "prediction")
        if not self.columns.has_cell(row, "prediction") or text == _FAILED_REQUEST:
            return None
        if text.endswith(CUT_MARK):
            raise self.columns.table.error(row, "this answer was cut to fit a cell. Pass items.jsonl instead.")
        if "answer_status" not in row.cells:
            return SavedAnswer(Reply(text))
        saved_status = row.cells.get("answer_status") or ""
        if not text.strip():
            if saved_status not in ANSWERED | NO_ANSWER:
                return None  # A failed request is not the model's fault, so it must not score 0.
            status = Status(saved_status) if saved_status in NO_ANSWER else Status.EMPTY
        else:
            status = Status.TRUNCATED if saved_status == Status.TRUNCATED else Status.OK
        reply = Reply(text, row.get("reasoning") or "", row.get("refusal") or "", model=row.cells.get("model") or None)
        return SavedAnswer(reply, status)
