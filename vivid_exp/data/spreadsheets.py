"""Rows as files for a spreadsheet, in which text is never evaluated."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from vivid_exp.core.text import fitted, to_cell

Rows = Sequence[Mapping[str, object]]


def to_csv(rows: Rows, encoding: str = "utf-8-sig") -> bytes:
    """Write a BOM by default, because Excel garbles non-ASCII text without one."""
    text = io.StringIO(newline="")
    lines = [list(rows[0]), *(row.values() for row in rows)]
    writer = csv.writer(text)
    for line in lines:
        writer.writerow([to_cell(cell) if isinstance(cell, str) else cell for cell in line])
    return text.getvalue().encode(encoding)


def to_xlsx(rows: Rows) -> bytes:
    import openpyxl

    workbook = openpyxl.Workbook()
    fill_sheet(workbook.active, [list(rows[0]), *(row.values() for row in rows)])
    return saved(workbook)


def fill_sheet(sheet: Any, lines: Iterable[Iterable[Any]]) -> None:
    for number, line in enumerate(lines, start=1):
        for column, value in enumerate(line, start=1):
            cell = sheet.cell(number, column, fitted(value) if isinstance(value, str) else value)
            if isinstance(value, str):
                cell.data_type = "s"  # The string type keeps text from becoming a formula or an error such as #N/A.


def saved(workbook: Any) -> bytes:
    """The bytes of the workbook's xlsx file."""
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()
