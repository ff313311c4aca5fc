"""A value reaches the prompt as it stands in the file."""

import io
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import numpy
import pyarrow
import pyarrow.parquet
import pytest
from helpers import column, task_file, write_jsonl
from PIL import Image

from vivid_exp import ConfigError
from vivid_exp.data import images
from vivid_exp.data.tables import read_table, table_of

DAY, MOMENT = date(1969, 7, 20), datetime(1969, 7, 20, 20, 17, 40)
TYPED = [
    (pyarrow.float32(), 0.1, "0.1"),
    (pyarrow.float16(), numpy.float16(0.1), "0.1"),
    (pyarrow.float64(), 0.1 + 0.2, "0.30000000000000004"),
    (pyarrow.decimal128(5, 2), Decimal("1.50"), "1.50"),
    (pyarrow.decimal128(12, 9), Decimal("1E-9"), "0.000000001"),
    (pyarrow.date32(), DAY, "1969-07-20"),
    (pyarrow.timestamp("ns"), datetime(1969, 7, 20), "1969-07-20"),
    (pyarrow.timestamp("ms"), MOMENT, "1969-07-20 20:17:40"),
    (pyarrow.timestamp("us", "UTC"), MOMENT.replace(tzinfo=UTC), "1969-07-20 20:17:40+00:00"),
    (pyarrow.time64("us"), time(20, 17), "20:17:00"),
    (pyarrow.binary(), "câu".encode(), "câu"),
    (pyarrow.large_binary(), b"007", "007"),
    (pyarrow.int64(), 2**60 + 1, str(2**60 + 1)),
]


def parquet(**columns):
    pyarrow.parquet.write_table(pyarrow.table(columns), "t.parquet")
    return "t.parquet"


def cells(**columns):
    return [row.cells["q"] for row in read_table(Path(parquet(**columns))).rows]


def prompts(lab, data, prompt="{{ q }}", **columns):
    task = task_file(data=data, columns={"q": "q", **columns}, prompt=prompt, rubric="Grade.")
    return column(lab.task(task, "judge=none"), "prompt")


@pytest.mark.parametrize(("kind", "value", "text"), TYPED)
def test_a_parquet_value_is_as_written_at_any_depth(kind, value, text):
    deep = pyarrow.large_list(pyarrow.struct({"a": pyarrow.list_(kind)}))
    values = {
        "q": pyarrow.array([value, None], kind),
        "listed": pyarrow.array([[None, value], None], pyarrow.list_(kind)),
        "deep": pyarrow.array([[{"a": [value]}, None], []], deep),
        "map": pyarrow.array([[("k", value)], None], pyarrow.map_(pyarrow.string(), kind)),
    }
    first, second = read_table(Path(parquet(**values))).rows
    assert [first.get(path) for path in ("q", "listed", "listed.1", "deep.0.a.0", "map.k")] == [text] * 5
    assert second.get("q") is None


def test_a_column_decides_how_its_values_are_written():
    assert cells(q=[datetime(1969, 7, 20)] * 99 + [MOMENT])[0] == "1969-07-20 00:00:00"
    assert cells(q=[3.0, 1e23, float("nan")]) == ["3", "1" + "0" * 23, None]
    assert cells(q=[[1.0, float("nan")]]) == ["1.0"]
    assert cells(q=pyarrow.array([b"a", b"a"]).dictionary_encode()) == ["a", "a"]
    assert cells(q=pyarrow.array([uuid.UUID(int=1).bytes], pyarrow.uuid())) == [str(uuid.UUID(int=1))]
    assert cells(q=pyarrow.array(['"a"', '{"a":1}'], pyarrow.json_(pyarrow.string()))) == ["a", '{"a":1}']


def test_a_null_in_a_list_is_never_shown(lab):
    for data in (parquet(q=[["x", None]]), write_jsonl("t.jsonl", [{"q": ["x", None]}])):
        assert prompts(lab, data, "{{ q }}|{{ q[1] }}|{% for entry in q %}<{{ entry }}>{% endfor %}") == ["x||<x><>"]


def test_an_objects_numbers_get_no_quotes(lab):
    text = '{"a": 3.10, "b": ["007", 7, null, true], "é": {}}'
    Path("t.jsonl").write_text(f'{{"q": {text}}}', "utf-8")
    assert prompts(lab, "t.jsonl") == [text]
    assert prompts(lab, parquet(q=[{"a": Decimal("1.50"), "b": DAY}])) == ['{"a": 1.50, "b": "1969-07-20"}']
    assert prompts(lab, write_jsonl("t.jsonl", [{"q": [1, {"a": 2}]}])) == ['1; {"a": 2}']


def test_rows_from_a_tasks_class_get_no_quotes_either():
    (row,) = table_of([{"a": DAY, "b": Decimal("1.50"), "c": numpy.float32(0.1)}], Path("rows")).rows
    assert list(row.cells.values()) == ["1969-07-20", "1.50", "0.1"]


def test_bytes_that_are_no_text_can_only_be_a_picture(lab):
    Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "GIF")
    prompts(lab, parquet(q=[b"What?"], image=[picture.getvalue()]), image="image")
    assert images.data_url(picture.getvalue()) in str(lab.model.calls[0].body)
    for value in ("정답".encode("cp949"), [b"\xff"]):
        with pytest.raises(ConfigError, match=r"line 1: the q \(q\) holds bytes that are not UTF-8"):
            prompts(lab, parquet(q=[value]))


def test_a_turns_reference_may_be_zero(lab):
    columns = {"q": "q", "reference": "answers"}
    task = task_file(data=parquet(q=["x"], answers=[[0, 1]]), columns=columns, turns=["{{ q }}", "Add 1."], rubric="x")
    assert column(lab.task(task, "judge=none"), "reference") == ["0", "1"]


def test_a_key_with_two_values_is_named(lab):
    Path("t.jsonl").write_text('{"q": "a", "q": "a"}\n{"q": {"n": 1, "n": 2}}')
    with pytest.raises(ConfigError, match=r"line 2: .*the key n is given twice"):
        prompts(lab, "t.jsonl")
    Path("t.yaml").write_text("kind: judged\ncolumns: {q: a, q: b}")
    with pytest.raises(ConfigError, match="q is given twice"):
        lab.task("t.yaml")
