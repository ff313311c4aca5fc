"""Which sheet of a workbook is read, and what its cells show."""

import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest
from helpers import cli, column

from vivid_exp import ConfigError
from vivid_exp.data.tables import read_table


def workbook(hidden=(), **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.remove(book.worksheets[0])
    book.active = len(sheets) - 1
    book.save("data.xlsx")
    return "task.data=data.xlsx"


def idiom(phrase):
    return [("phrase", "Meaning"), (phrase, "nghĩa")]


def test_the_one_visible_sheet_with_the_columns_is_read(lab):
    data = workbook(["old"], old=idiom("cũ"), notes=[("phrase",), ("ghi chú",)], new=[("A title",), *idiom("mới")])
    assert column(lab.run(data), "phrase") == ["mới"]
    assert column(lab.run(data, "task.sheet=old"), "phrase") == ["cũ"]


def test_several_sheets_that_fit_are_named(lab):
    data = workbook(copy=idiom("cũ"), final=idiom("mới"))
    with pytest.raises(ConfigError, match=r"several sheets .* copy, final, with task\.sheet=NAME"):
        lab.run(data)
    with pytest.raises(ConfigError, match="Did you mean final"):
        lab.run(data, "task.sheet=fnal")
    with pytest.raises(ConfigError, match=r"no visible sheet .* old \(hidden\), notes"):
        lab.run(workbook(["old"], old=idiom("cũ"), notes=[("a", "b")]))
    with pytest.raises(ConfigError, match="is no workbook"):
        lab.run("task.sheet=final")
    assert lab.requests() == (0, 0)


@pytest.mark.slow
def test_agree_takes_a_sheet():
    workbook(**{title: [("j", "h"), (1, 1), (2, 3)] for title in ("a", "b")})
    table = ("agree", "data.xlsx", "--judge", "j", "--human", "h")
    assert ("--sheet NAME" in cli(*table)[1], cli(*table, "--sheet", "b")[0]) == (True, 0)


DAY = datetime(2026, 3, 4, 9, 5)


def formatted(value, number_format, cell="A2"):
    data = workbook(only=[("phrase", "Meaning", "unused"), ("câu", "nghĩa")])
    book = openpyxl.load_workbook("data.xlsx")
    book.active[cell], book.active[cell].number_format = value, number_format
    book.save("data.xlsx")
    return data


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        *((0.25, "0%", "25%"), (0.125, "0.00%", "12.50%"), (0.125, "0%", "13%"), (-0.07, "0%", "-7%")),
        *((7, "000", "007"), (1234.5, '"$"#,##0.00', "$1,234.50"), (5, '0" kg"', "5 kg"), (3.5, "0.00", "3.5")),
        *((DAY, "dd/mm/yyyy", "04/03/2026"), (DAY, "yyyy-mm-dd h:mm:ss", "2026-03-04 9:05:00")),
        *((DAY, 'yyyy"年"m"月"d"日"', "2026年3月4日"), (DAY.time(), "h:mm", "9:05")),
    ],
)
def test_a_cell_reaches_the_prompt_as_it_is_shown(lab, value, number_format, shown):
    lab.run(formatted(value, number_format))
    assert lab.model.calls[0].phrase == shown


@pytest.mark.parametrize(("value", "number_format"), [(DAY, "mm-dd-yy"), (DAY, "d-mmm"), (0.5, "# ?/?")])
def test_a_cell_whose_look_is_unknown_is_refused_where_it_is_used(lab, value, number_format):
    with pytest.raises(ConfigError, match=r"line 2: a spreadsheet shows the phrase .* Format the column as text"):
        lab.run(formatted(value, number_format))
    assert lab.run(formatted(value, number_format, cell="C2")).complete


@pytest.mark.parametrize(
    ("row", "limit"),
    [(b"<row>" + b"<c/>" * 3_000_000, "16,384 cells in one row"), (b'<row r="900000000">', "1,048,576 rows")],
    ids=["wide", "far down"],
)
def test_a_small_file_of_countless_empty_cells_is_refused(row, limit):
    workbook(only=idiom("câu"))
    with zipfile.ZipFile("data.xlsx") as old, zipfile.ZipFile("bad.xlsx", "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</sheetData>", row + b"</row></sheetData>"))
    with pytest.raises(ConfigError, match=f"limit of {limit}"):
        read_table(Path("bad.xlsx"))
