"""Which sheet of a workbook is read, and what its cells show."""

import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

import openpyxl
import pytest
from helpers import cli, column
from openpyxl.cell.rich_text import CellRichText
from openpyxl.comments import Comment
from openpyxl.utils.datetime import MAC_EPOCH
from openpyxl.workbook.defined_name import DefinedName

from vivid_exp import ConfigError
from vivid_exp.core.files import noting_files
from vivid_exp.data.tables import Layout, read_table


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


def unzipped(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


@pytest.mark.slow
def test_a_run_copies_only_what_it_read_of_a_workbook(lab):
    data = workbook(["secret"], secret=idiom("secret"), notes=[("secret",)], new=idiom("mới"))
    book = openpyxl.load_workbook("data.xlsx")
    book["new"]["A2"].comment, book.properties.creator = Comment("secret", "secret"), "secret"
    book.defined_names["secret"] = DefinedName("secret", attr_text="secret!$A$1")
    book.save("data.xlsx")
    folder = lab.run(data).folder
    assert b"secret" not in unzipped(folder / "inputs/files/data.xlsx")
    Path("data.xlsx").unlink()
    lab.requests()
    status, output = cli("rerun", str(folder))
    assert (status, "not as the run left it" in output, lab.requests()) == (0, False, (0, 0))


@pytest.mark.parametrize("is_from_a_mac", [False, True])
def test_the_copy_reads_back_to_the_same_cells(is_from_a_mac):
    values = [
        *((text, "General") for text in ("007", " a\n b ", "a_x000D_b", "=1+1", "#N/A", "_x005F_", "<&>", True, 0.1)),
        (CellRichText("x" * 40_000), "General"),
        *((0.256, "0.0%"), (7, "000"), (1234.5, '#,##0.00" đ"'), (-3, "0;(0)"), (1e23, "0.00E+00")),
        *((DAY, "dd/mm/yyyy hh:mm"), (DAY, "mm-dd-yy"), (date(1969, 7, 20), "yyyy-mm-dd")),
        *((time(9, 5, 1, 500_000), "hh:mm:ss"), (timedelta(hours=30), "[h]:mm")),
    ]
    workbook(["old"], old=idiom("cũ"), unread=[("a", "b")], new=[("A title",), (), ("phrase", None, "Meaning")])
    book = openpyxl.load_workbook("data.xlsx")
    book.epoch = MAC_EPOCH if is_from_a_mac else book.epoch
    for number, (value, number_format) in enumerate(values, start=5):
        book["new"].cell(number, 1, value).number_format = number_format
    book.save("data.xlsx")

    def read(path):
        layouts = Layout(["phrase"], sheet="old"), Layout(["phrase"], needed=[["phrase"]])
        rows = [row for layout in layouts for row in read_table(Path(path), layout).rows]
        return [
            (row.line, name, cell, getattr(cell, "shown", cell)) for row in rows for name, cell in row.cells.items()
        ]

    with noting_files() as noted:
        cells = read("data.xlsx")
    Path("copy.xlsx").write_bytes(noted[Path("data.xlsx").absolute()].content())
    assert (read("copy.xlsx"), openpyxl.load_workbook("copy.xlsx").sheetnames) == (cells, ["new", "old"])
