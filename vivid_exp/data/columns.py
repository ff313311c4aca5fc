"""Finding the column that plays each role, and reading labels and ids from it."""

import base64
import copy
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Self

from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.core.text import compose, digest, fold, shortened
from vivid_exp.data.cell_formats import Formatted
from vivid_exp.data.containers import read_file
from vivid_exp.data.images import checked_image
from vivid_exp.data.nested_values import Nested, as_text, holds_bytes, value_in
from vivid_exp.data.tables import Row, Table


def input_key(texts: Iterable[str]) -> str:
    """Return a key that is equal for copies of one item."""
    return "\n".join(map(fold, texts)).rstrip()


def find_column(table: Table, *names: str) -> str | None:
    """The first of `names` that the table has, whatever its case and spacing."""
    for name in names:
        if name in table.columns:
            return name
        matches = [column for column in table.columns if fold(column) == fold(name)]
        if len(matches) > 1:
            raise ConfigError(f"{table.path}: both {matches[0]} and {matches[1]} could be {name}. Rename one.")
        if matches:
            return matches[0]
        if re.search(r"[.\[]", name) and any(row.get(name) is not None for row in table.rows):
            return name
    return None


class AllOf(tuple[str, ...]):
    """The names of columns that each hold one entry of a role's list. A plain list of names gives alternatives."""


class Columns:
    """A table's columns by role: the one named in `task.columns`, else one of the usual names."""

    def __init__(self, table: Table, usual: Mapping[str, Sequence[str]], chosen: Mapping[str, str | None]) -> None:
        self.table = table
        self._usual = usual
        self._chosen = chosen
        self._found: dict[str, str | None] = {}
        self._parts: dict[str, list[str]] = {}  # This holds the columns of each role that is an `AllOf`.
        for role, names in usual.items():
            if chosen_name := chosen.get(role):
                self._found[role] = find_column(table, chosen_name)
            elif isinstance(names, AllOf):
                columns = [find_column(table, name) for name in names]
                self._parts[role] = [column for column in columns if column]
                self._found[role] = ", ".join(self._parts[role]) if all(columns) else None
            else:
                self._found[role] = find_column(table, *names)
        self._holds_lists: dict[str, bool] = {}
        self._turn_of: dict[str, int] = {}
        self._find_reference: Callable[[str], str | None] | None = None

    def of_turn(self, place: int, roles: Sequence[str]) -> Self:
        """A view in which each of these roles, if it holds one entry for each turn, holds only this turn's."""
        view = copy.copy(self)
        view._turn_of = dict.fromkeys(roles, place)
        return view

    def with_reference_part(self, find: Callable[[str], str | None]) -> Self:
        """A view in which each reference is only the part of it that `find` gives."""
        view = copy.copy(self)
        view._find_reference = find
        return view

    def __contains__(self, role: str) -> bool:
        return self._found.get(role) is not None

    def name_of(self, role: str) -> str:
        return self._found.get(role) or ""

    def is_named(self, role: str) -> bool:
        return bool(self._chosen.get(role))

    def require(self, *roles: str) -> None:
        for role in roles:
            if role not in self:
                absent = [name for name in self._usual[role] if not find_column(self.table, name)]
                wanted = self._chosen.get(role) or " or ".join(absent)
                raise ConfigError(
                    f"{self.table.path} has no column {wanted}. Name the right one with "
                    f"task.columns.{role}=NAME. Its header names: {', '.join(self.table.columns)}."
                )

    def has_cell(self, row: Row, role: str) -> bool:
        """Return False for a null or absent JSON value, which is not the same as a blank one."""
        return row.get(self.name_of(role)) is not None

    def cell(self, row: Row, role: str) -> str:
        cell = self._cell_of_turn(row, role)
        if role != "reference" or not self._find_reference:
            return cell
        entries = self.listed(row, role)
        return self._reference_part(row, cell) if entries is None else "; ".join(filter(None, entries))

    def _reference_part(self, row: Row, reference: str) -> str:
        assert self._find_reference
        part = self._find_reference(reference) if reference.strip() else ""
        if part is None:
            raise self.table.error(row, f"`reference_pattern` finds nothing in the reference: {shortened(reference)}")
        return part

    def _cell_of_turn(self, row: Row, role: str) -> str:
        cell = self._whole_cell(row, role)
        if role not in self._turn_of:
            return cell
        entries = self._entries(row, role, cell)
        if entries is None:
            return cell
        # A flat list of references has one for each turn. Another flat list, such as a checklist, is for all turns.
        if role == "reference" or role in self._parts or all(isinstance(entry, list) for entry in entries):
            entry = dict(enumerate(entries)).get(self._turn_of[role])
            return "" if entry is None else as_text(entry)
        return cell

    def listed(self, row: Row, role: str) -> list[Any] | None:
        """The entries of a cell that holds a list, or None."""
        entries = self._listed_as_given(row, role)
        if entries is None or role != "reference" or not self._find_reference:
            return entries
        return [self._reference_part(row, as_text(entry)) for entry in entries if entry is not None]

    def _listed_as_given(self, row: Row, role: str) -> list[Any] | None:
        saved = value_in(row.get(f"lists.{role}"))  # A run's records keep each list under `lists`.
        if saved is not None:
            return list(saved)
        cell = self._cell_of_turn(row, role)
        if role in self._turn_of and role in self._parts:
            value = value_in(cell)
            return value if isinstance(value, list) else None
        return self._entries(row, role, cell)

    def _entries(self, row: Row, role: str, cell: str) -> list[Any] | None:
        """Text such as `[1, 2]` may be an answer in itself, so it is a list only where the whole column is lists."""
        value = value_in(cell)
        if not isinstance(value, list):
            return None
        if isinstance(cell, Nested):
            return value
        if role not in self._holds_lists:
            cells = (self._whole_cell(other, role) for other in self.table.rows)
            self._holds_lists[role] = all(isinstance(value_in(text), list) for text in cells if text.strip())
        return value if self._holds_lists[role] else None

    def _whole_cell(self, row: Row, role: str) -> str:
        if role not in self._parts:
            return self._shown(row, role, self.name_of(role))
        entries = [self._shown(row, role, column) for column in self._parts[role]]
        cell = Nested("; ".join(filter(str.strip, entries)))
        cell.value = entries
        return cell

    def _shown(self, row: Row, role: str, column: str) -> str:
        cell = row.get(column)
        if role != "image" and holds_bytes(cell):
            problem = f"the {role} ({column}) holds bytes that are not UTF-8 text"
            raise self.table.error(row, f"{problem}. Save it as text, or give a picture the role `image`.")
        if not isinstance(cell, Formatted):
            return "" if cell is None else cell
        if cell.shown is None:
            problem = f"a spreadsheet shows the {role} ({column}), {cell}, in a form that cannot be known"
            raise self.table.error(row, f"{problem} here. Format the column as text, or save the sheet as CSV.")
        return cell.shown

    def text(self, row: Row, role: str) -> str:
        text = compose(self.cell(row, role))
        if text or role in self._turn_of:  # Not every turn has a reference.
            return text
        raise self.table.error(row, f"the {role} ({self._found[role]}) is empty. Fill it, or remove the row.")

    def parts(self, row: Row, role: str) -> tuple[str, ...]:
        """Split a cell into its values, which `;` separates."""
        return tuple(filter(None, map(compose, self.cell(row, role).split(";"))))

    def labels(self, row: Row, role: str, names: Sequence[str]) -> tuple[str, ...]:
        """Read a cell's labels, given by name, or by number from 1 unless a name is itself a number."""
        numbered, known = _spellings(tuple(names))

        def find(label: str) -> str | None:
            number = whole_number(label)
            return known.get(label.casefold()) or known.get(fold(label) if number is None else str(number))

        found = set()
        for label in self.parts(row, role):
            listed = [find(label)] if find(label) else [find(part.strip()) for part in label.split(",")]
            if None in listed:
                forms = f"1 to {len(names)}, or a name" if numbered else "a name"
                raise self.table.error(row, f"{label!r} is not a {role}: {forms}. {suggest(label, names)}")
            found.update(listed)
        return tuple(name for name in names if name in found)

    def flag(self, row: Row, role: str) -> bool:
        cell = self.cell(row, role).strip().upper()
        value = {"": 0, "F": 0, "FALSE": 0, "T": 1, "TRUE": 1}.get(cell, whole_number(cell))
        if value not in (0, 1):
            raise self.table.error(row, f"the flag for {role} is {self.cell(row, role)!r}, not 1, T, 0, F or blank.")
        return bool(value)

    def image(self, row: Row) -> bytes:
        """Read a row's image from a file named relative to the table, or from base64."""
        cell = self.text(row, "image")
        try:
            if re.fullmatch(r"(?!data:).{1,1000}\.\w{2,5}", cell):
                path = self.table.path.parent / cell
                if row.origin and (row.origin[0].parent / cell).is_file():
                    path = row.origin[0].parent / cell
                return checked_image(read_file(path)[1])
            return checked_image(base64.b64decode(re.sub(r"^data:[^,]*,|\s", "", cell), validate=True))
        except (ConfigError, ValueError) as error:
            remedy = "The cell must hold base64, or the path of a file."
            raise self.table.error(row, f"cannot read the image: {str(error).rstrip('.')}. {remedy}") from error

    def key(self, row: Row, roles: Sequence[str]) -> str:
        return input_key(self.cell(row, role) for role in roles)

    def ids(self, rows: Sequence[Row], inputs: Sequence[str], tiebreak: Sequence[str]) -> list[str]:
        """Return each row's id, or a hash of its inputs without an id column. Neither depends on row order."""
        if "id" in self:
            return self._given_ids(rows)
        seen: dict[str, int] = defaultdict(int)
        by_line = {}
        for row in sorted(rows, key=lambda row: [compose(self.cell(row, role)) for role in tiebreak]):
            base = digest(self.key(row, inputs) + self.cell(row, "image"))[:12]
            seen[base] += 1
            by_line[row.line] = base if seen[base] == 1 else f"{base}-{seen[base]}"
        return [by_line[row.line] for row in rows]

    def _given_ids(self, rows: Sequence[Row]) -> list[str]:
        by_id: dict[str, Row] = {}
        for row in rows:
            row_id = self.text(row, "id")
            earlier = by_id.setdefault(row_id, row)
            if earlier is not row:
                place = f"{earlier.origin[1]} of {earlier.origin[0].name}" if earlier.origin else earlier.line
                raise self.table.error(row, f"the id {row_id} is on line {place} too. Give each its own.")
        return list(by_id)


@cache
def _spellings(names: tuple[str, ...]) -> tuple[bool, dict[str, str]]:
    """Whether labels may be given by number, and the name that each spelling stands for."""
    numbered = all(whole_number(name) is None for name in names)
    known = {}
    if numbered:
        known = {str(number): name for number, name in enumerate(names, start=1)}
    folded = [fold(name) for name in names]
    known |= {key: name for key, name in zip(folded, names, strict=True) if folded.count(key) == 1}
    return numbered, known | {compose(name).casefold(): name for name in names}


def whole_number(cell: str) -> int | None:
    """Parse a whole number as spreadsheets write it: `3`, `3.0` or `3,0`."""
    match = re.fullmatch(r"\s*([-+]?\d{1,9})(?:[.,]0*)?\s*", cell)
    return int(match[1]) if match else None
