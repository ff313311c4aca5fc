"""Files as people save them, and files that must be refused."""

import csv
import io
import json
import unicodedata
import zipfile
from pathlib import Path

import openpyxl
import pandas
import pytest
from helpers import cli, column, items, write_csv
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from vivid_exp import ConfigError
from vivid_exp.data import images, limits
from vivid_exp.data.tables import Layout, read_table

HEADER = ["phrase", "Meaning"]
CELLS = st.sampled_from(["None", "NA", "007", "1,5", "a;b", 'nói "to"', "hai\ndòng", "정답", "答案", "x\ty", "=1"])
CELLS |= st.text(st.characters(exclude_categories=["C", "Z"]), min_size=1, max_size=6)
ROWS = st.lists(st.lists(CELLS, min_size=2, max_size=2), min_size=1, max_size=4)
in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def read(path, **layout):
    return [[row.cells[name] for name in HEADER] for row in read_table(Path(path), Layout(HEADER, **layout)).rows]


@in_one_folder
@given(
    ROWS,
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(",;\t"),
    st.sampled_from(["", "Bảng 1", "Thành ngữ, tục ngữ; bản 2, đã sửa"]),
    st.sets(st.sampled_from(["sep", "index", "blanks", "trailing"])),
)
def test_a_delimited_file_reads_the_same_however_it_was_saved(rows, encoding, end, delimiter, title, quirks):
    lines = [HEADER, *(row + [""] * ("trailing" in quirks) for row in rows)]
    if "index" in quirks:
        lines = [[number or "", *line] for number, line in enumerate(lines)]
    text = io.StringIO(newline="")
    text.write(f"sep={delimiter}{end}" * ("sep" in quirks) + (title and title + end))
    for line in lines:
        csv.writer(cells := io.StringIO(newline=""), delimiter=delimiter).writerow(line)
        text.write(cells.getvalue()[:-2] + end + f"{delimiter}{end}{end}" * ("blanks" in quirks))
    Path("data.csv").write_bytes(text.getvalue().encode(encoding))
    assert read("data.csv") == rows


@settings(in_one_folder, max_examples=20)
@given(ROWS)
def test_every_format_keeps_text_as_text(rows):
    table = pandas.DataFrame(rows, columns=HEADER)
    table.to_parquet("a.parquet")
    table.to_excel("a.xlsx", startrow=2)
    table.to_json("a.json", orient="records")
    table.to_json("a.jsonl", orient="records", lines=True)
    assert [read(f"a.{suffix}") for suffix in ("parquet", "xlsx", "json", "jsonl")] == [rows] * 4


@in_one_folder
@given(
    st.sampled_from(["csv", "json", "jsonl", "xlsx", "parquet"]),
    st.binary(max_size=30) | st.text('ab,;"\n\r\t[]{}:1\0', max_size=30).map(str.encode),
)
def test_any_content_is_read_or_refused_by_name(suffix, content):
    Path(f"any.{suffix}").write_bytes(content)
    try:
        assert read_table(Path(f"any.{suffix}")).rows
    except ConfigError as error:
        assert f"any.{suffix}" in str(error)


def test_a_title_is_passed_over_aloud_and_rows_keep_their_numbers(lab, caplog):
    book = openpyxl.Workbook()
    for line in (["Thành ngữ", "bản 2"], [], [" PHRASE", "meaning "], ["a", "b"], [], ["c", None]):
        book.active.append(line)
    book.save("data.xlsx")
    with caplog.at_level("INFO", "vivid_exp"), pytest.raises(ConfigError, match="line 6: the reference"):
        lab.run("task.data=data.xlsx")
    assert "the header is on line 3" in caplog.text


def test_parquet_has_whole_numbers_lists_and_pictures(lab):
    Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "PNG")
    rows = {"id": [1.0, 2.0], "q": ["a", "b"], "tags": [["x", "y"], []], "image": [{"bytes": picture.getvalue()}] * 2}
    pandas.DataFrame(rows).to_parquet("own.parquet")
    Path("own.yaml").write_text(
        "kind: judged\ndata: own.parquet\ncolumns: {q: q, image: image}\n"
        "groups: [tags]\nprompt: '{{ q }}'\nrubric: Rate."
    )
    result = lab.task("own.yaml")
    assert [(record["id"], record["tags"]) for record in items(result)] == [("1", ["x", "y"]), ("2", [])]
    assert images.data_url(picture.getvalue()) in json.dumps(lab.model.calls[0].body)


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("cp1258", "Ti\u0300nh yêu đe\u0323p"), ("cp949", "똠방각하"), ("gb18030", "画蛇添足"), ("utf-16-le", "a")],
)
def test_a_legacy_encoding_is_refused_until_it_is_named(lab, encoding, text):
    Path("data.csv").write_bytes(f"phrase,Meaning\n{text},b\n".encode(encoding))
    with pytest.raises(ConfigError, match=r"data\.csv, line [12]: .*task\.encoding=cp1258"):
        lab.run()
    composed = [unicodedata.normalize("NFC", text)]
    assert column(lab.run(f"task.encoding={encoding}"), "phrase") == composed
    with pytest.raises(ConfigError, match="names no encoding"):
        lab.run("task.encoding=vietnamese")
    write_csv("data.csv", [(text, "b")])
    assert column(lab.run(f"task.encoding={encoding}"), "phrase") == composed  # UTF-8 is not garbled by it


@pytest.mark.slow
def test_agree_names_its_own_flag_for_an_encoding():
    Path("a.csv").write_bytes("점수,사람\n1,1\n2,3\n3,3\n".encode("cp949"))
    command = ("agree", "a.csv", "--judge", "점수", "--human", "사람", "--json")
    assert "--encoding cp1258" in cli(*command)[1]
    assert json.loads(cli(*command, "--encoding", "cp949")[1])["n"] == 3


def test_a_file_beyond_the_limit_is_refused_unread():
    with Path("huge.csv").open("wb") as file:
        file.truncate(limits.BYTES + 1)
    with pytest.raises(ConfigError, match="limit of 1,000,000,000 bytes"):
        read("huge.csv")


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.zip"])
def test_a_small_file_that_unpacks_beyond_it_is_refused(monkeypatch, name):
    table = pandas.DataFrame([[f"{n}", "b" * 30_000] for n in range(40)], columns=HEADER)
    table.assign(Meaning=table.Meaning + table.phrase).to_excel("a.xlsx")
    table.to_parquet("a.parquet")
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", table.to_csv())
    assert len(read(name, member="a.csv")) == 40
    monkeypatch.setattr(limits, "BYTES", 1_000_000)
    with pytest.raises(ConfigError, match="1,000,000 unzipped bytes"):
        read(name, member="a.csv")


def test_a_cell_or_a_picture_beyond_its_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "CELL_CHARACTERS", 10)
    with pytest.raises(ConfigError, match="line 3: a cell is beyond the limit"):
        read(write_csv("a.csv", [("a", "b"), ("c", "d" * 11)], HEADER))
    Image.new("1", (9000, 9000)).save(picture := io.BytesIO(), "PNG")
    with pytest.raises(ValueError, match="80,000,000 pixels"):
        images.checked_image(picture.getvalue())


def test_a_workbook_under_another_name_is_refused():
    openpyxl.Workbook().save("a.csv")
    with pytest.raises(ConfigError, match="is not text"):
        read("a.csv")


def test_a_picture_is_sent_upright_and_on_white():
    def sent(picture, *kind, **options):
        picture.save(content := io.BytesIO(), *kind, **options)
        return content.getvalue(), images.checked_image(content.getvalue())

    (exif := Image.Exif())[0x0112] = 6
    assert Image.open(io.BytesIO(sent(Image.new("RGB", (40, 20)), "JPEG", exif=exif)[1])).size == (20, 40)
    assert Image.open(io.BytesIO(sent(Image.new("RGBA", (4, 4)), "PNG")[1])).getpixel((0, 0)) == (255, 255, 255)
    saved, opaque = sent(Image.new("RGBA", (4, 4), "red"), "PNG")
    assert opaque == saved


def test_a_row_of_totals_among_saved_ratings_is_refused(lab):
    write_csv("rated.csv", [("a", "x", "y", 2), ("Total", "-", "-", 2)], (*HEADER, "prediction", "mark"))
    with pytest.raises(ConfigError, match="seems to sum up"):
        lab.task("vivid_explain", "task.predictions=rated.csv", "+task.columns.rating=mark")
