"""Workbooks: choosing the sheet that holds the data, reading its rows as text, and copying it into a run."""

import io
import logging
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.core.files import NotedFile, note_file
from vivid_exp.core.text import fold
from vivid_exp.data import limits
from vivid_exp.data.cell_formats import Formatted, cell_text
from vivid_exp.data.delimited import HEADER_WITHIN, Line
from vivid_exp.data.spreadsheets import saved

log = logging.getLogger(__name__)
_LONGEST_TEXT = 32_767  # openpyxl cuts a longer text, unless it is rich text.
_ROW = re.compile(rb"<(?:\w{1,20}:)?row[\s/>]")
_CELL = re.compile(rb"<(?:\w{1,20}:)?c[\s/>]")


@dataclass(frozen=True)
class Sheet:
    title: str
    is_hidden: bool
    lines: list[Line]


def read_sheet(path: Path, content: bytes, name: str | None, needed: Sequence[Collection[str]], setting: str) -> Sheet:
    """The rows that hold anything. Without a `name`, the sheet must have one column from each of `needed`."""
    import openpyxl

    try:
        _refuse_beyond_limits(path, zipfile.ZipFile(io.BytesIO(content)))
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles and extensions, which are not read.
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True)
            name = _choose_sheet(path, book.worksheets, name, needed, setting)
            lines = list(_lines(path, book[name]))
            if any(cell.startswith("=") for _, cells in lines for cell in cells):
                computed = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)[name]
                # pandas saves a text that starts with = as a formula, which has no value until a spreadsheet opens it.
                values = dict(_lines(path, computed))
                for number, cells in lines:
                    cells[:] = [value or cell for cell, value in zip(cells, values.get(number, cells), strict=True)]
    except ConfigError:
        raise
    except Exception as error:  # openpyxl passes on the errors of zipfile and of the XML parser.
        raise ConfigError(f"{path} is not a readable workbook ({error}). Save it again as xlsx or CSV.") from error
    width = max((len(cells) for _, cells in lines), default=0)
    limits.refuse_beyond(limits.CELLS, width * len(lines), "cells", path)
    padded = [(number, cells + [""] * (width - len(cells))) for number, cells in lines]
    return Sheet(name, book[name].sheet_state != "visible", padded)


def _refuse_beyond_limits(path: Path, archive: zipfile.ZipFile) -> None:
    """The cells are counted in the raw file, because openpyxl holds a whole row in memory."""
    limits.refuse_beyond(limits.BYTES, sum(part.file_size for part in archive.infolist()), "unzipped bytes", path)
    for name in archive.namelist():
        if "worksheets/" not in name:
            continue
        with archive.open(name) as part:
            in_row = in_sheet = 0
            while chunk := part.read(1 << 20):
                counts = [len(_CELL.findall(row)) for row in _ROW.split(chunk)]
                in_sheet += sum(counts)
                limits.refuse_beyond(limits.CELLS, in_sheet, "cells", path)
                counts[0] += in_row  # The chunk starts inside the last row of the chunk before.
                limits.refuse_beyond(limits.COLUMNS, max(counts), "cells in one row", path)
                in_row = counts[-1]


def _choose_sheet(
    path: Path, sheets: Sequence[Any], name: str | None, needed: Sequence[Collection[str]], setting: str
) -> str:
    titles = [str(sheet.title) for sheet in sheets]
    if name:
        if name not in titles:
            raise ConfigError(f"{path} has no sheet {name}. {suggest(name, titles)}")
        return name
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    tops = {sheet.title: list(islice(_lines(path, sheet), HEADER_WITHIN)) for sheet in visible}
    filled = [str(title) for title, top in tops.items() if top]

    def is_header(cells: Sequence[str]) -> bool:
        folded = {fold(cell) for cell in cells if len(cell) < 500}
        return all(folded & set(map(fold, names)) for names in needed)

    fitting = [title for title in filled if any(is_header(cells) for _, cells in tops[title])]
    # A sheet of notes, such as a rubric, may have a line that equals a column's name. It gives way to a real table.
    notes = [title for title in fitting if _is_one_column(tops[title]) and not is_header(tops[title][0][1])]
    if not all(_is_one_column(tops[title]) for title in fitting):
        fitting = [title for title in fitting if title not in notes]
    if len(fitting) == 1:
        if fitting[0] != titles[0]:
            log.info("%s: the data is taken from the sheet %s.", path, fitting[0])
        return fitting[0]
    if len(filled) <= 1 and len(tops) == len(titles):  # The caller's message is better, since it lists the columns.
        return (filled or titles)[0]
    problem = "several sheets have the needed columns" if fitting else "no visible sheet has the needed columns"
    listed = ", ".join(title + ("" if title in tops else " (hidden)") for title in fitting or titles)
    raise ConfigError(f"{path}: {problem}. Choose one of {listed}, with {setting}NAME.")


def _is_one_column(lines: Sequence[Line]) -> bool:
    return not any(cell.strip() for _, cells in lines for cell in cells[1:])


def _lines(path: Path, sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # Some programs save wrong dimensions, and openpyxl would drop rows.
    total = 0
    for number, row in enumerate(sheet.iter_rows(), start=1):
        limits.refuse_beyond(limits.SHEET_ROWS, number, "rows", path)
        total += len(row)
        limits.refuse_beyond(limits.CELLS, total, "cells", path)
        cells = ["" if cell.value is None else cell_text(cell.value, cell.number_format) for cell in row]
        if any(cell.strip() for cell in cells):
            yield number, cells


def note_sheet(path: Path, sheet: Sheet, earlier: NotedFile | None) -> None:
    """Have the run copy this sheet. `earlier` is the file's previous note, whose sheets are copied too."""
    others = earlier.content.sheets if earlier and isinstance(earlier.content, _Copy) else {}
    note_file(path, content=_Copy({**others, sheet.title: sheet}))


@dataclass(frozen=True)
class _Copy:
    """A run's copy of a workbook. It is written anew from the cells that were read, so that it holds nothing else."""

    sheets: Mapping[str, Sheet]

    def __call__(self) -> bytes:
        import openpyxl

        book = openpyxl.Workbook(iso_dates=True)
        book.remove(book.active)
        for sheet in sorted(self.sheets.values(), key=lambda sheet: sheet.is_hidden):
            with warnings.catch_warnings(action="ignore"):  # openpyxl warns of long titles.
                written = book.create_sheet(sheet.title)
            # A hidden sheet stays hidden, or a rerun could find two visible sheets with the needed columns.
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
        escaped = text.replace("\r", "_x000D_")  # XML would turn a carriage return into a line feed.
        cell.value = CellRichText(escaped) if len(escaped) > _LONGEST_TEXT else escaped
        cell.data_type = "s"
        return
    if isinstance(text.value, int | float):  # openpyxl would write only 16 digits of a number.
        cell.value = repr(text.value)
        cell.data_type = "n"
    else:
        cell.value = text.value
    cell.number_format = text.number_format
