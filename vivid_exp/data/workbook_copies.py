"""A run's copy of a workbook. It is written anew from the cells that were read, so that it holds nothing else."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vivid_exp.core.files import NotedFile, note_file
from vivid_exp.data.cell_formats import Formatted
from vivid_exp.data.spreadsheets import saved
from vivid_exp.data.workbooks import Sheet

_LONGEST_TEXT = 32_767  # openpyxl cuts a longer text, unless it is rich text.


def note_sheet(path: Path, sheet: Sheet, earlier: NotedFile | None) -> None:
    """`earlier` is the note from before this reading, which may have another sheet of the file."""
    others = earlier.content.sheets if earlier and isinstance(earlier.content, _Copy) else {}
    note_file(path, content=_Copy({**others, sheet.title: sheet}))


@dataclass(frozen=True)
class _Copy:
    sheets: Mapping[str, Sheet]

    def __call__(self) -> bytes:
        import openpyxl

        book = openpyxl.Workbook(iso_dates=True)
        book.remove(book.active)
        for sheet in sorted(self.sheets.values(), key=lambda sheet: sheet.is_hidden):
            with warnings.catch_warnings(action="ignore"):  # They are about long titles.
                written = book.create_sheet(sheet.title)
            # A sheet that was read by its name must not become a rival of one that was found by its columns.
            if sheet.is_hidden and not all(other.is_hidden for other in self.sheets.values()):
                written.sheet_state = "hidden"
            for number, cells in sheet.lines:
                for column, text in enumerate(cells, start=1):
                    if text:
                        _fill(written.cell(number, column), text)
        return saved(book)


def _fill(cell: Any, text: str) -> None:
    from openpyxl.cell.rich_text import CellRichText

    if not isinstance(text, Formatted):
        escaped = text.replace("\r", "_x000D_")  # XML would turn it into a line feed.
        cell.value, cell.data_type = CellRichText(escaped) if len(escaped) > _LONGEST_TEXT else escaped, "s"
        return
    if isinstance(text.value, int | float):  # openpyxl would write only 16 digits.
        cell.value, cell.data_type = repr(text.value), "n"
    else:
        cell.value = text.value
    cell.number_format = text.number_format
