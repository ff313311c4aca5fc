"""A file gives the same values through `hf:` as when it is named directly."""

import bz2
import gzip
import json
import shutil
import zipfile
from datetime import date
from decimal import Decimal
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
import yaml
from helpers import column, task_file
from PIL import Image

from vivid_exp import ConfigError
from vivid_exp.data.hub import HubSource, read_hub
from vivid_exp.data.tables import Layout, read_table

CSV = "q,a,b,c,answer\n007,None,N/A,3.10,C\nTrue,1e3,,null,A\n"
LINES = '{"q": "1969-07-20", "n": 3.10, "o": {"a": [1, null]}}\n\n{"q": 7, "n": "007"}\n'
LABELS = {"class_label": {"names": {"0": "1", "1": "0", "2": "yes"}}}


@pytest.fixture(autouse=True)
def no_hub(monkeypatch, tmp_path):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("huggingface_hub.HfApi.dataset_info", lambda *_, **__: pytest.fail("The Hub was asked."))


def folder(files, **card):
    files = files | ({"README.md": f"---\n{yaml.safe_dump(card)}---\n"} if card else {})
    for name, content in files.items():
        (path := Path("set", name)).parent.mkdir(exist_ok=True, parents=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def cells(name="set", split=None, subset=None):
    return [row.cells for row in read_hub(HubSource(name, subset, split, None), Path(), Layout())[0].rows]


def direct(path):
    return [row.cells for row in read_table(Path(path)).rows]


def task(**columns):
    return task_file(data="hf:set", columns={"q": "q", **columns}, prompt="{{ q }}", rubric="Grade.")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("test.csv", CSV),
        ("test.csv", "\ufeffA title\r\n" + CSV.replace(",", ";")),
        ("test.tsv", CSV.replace(",", "\t")),
        ("test.jsonl", LINES),
        ("test.json", f"[{LINES.replace(chr(10), ',', 1)}]"),
    ],
)
@pytest.mark.parametrize("packed", ["", ".gz", ".bz2", ".zip"])
def test_a_file_reads_as_it_does_directly(name, content, packed):
    Path(name).write_bytes(content.encode())
    folder({name + packed: {".gz": gzip.compress, ".bz2": bz2.compress}.get(packed, bytes)(content.encode())})
    if packed == ".zip":
        with zipfile.ZipFile(f"set/{name}.zip", "w") as archive:
            archive.write(name)
    assert cells() == direct(name)


def test_no_option_vanishes(lab):
    folder({"test.csv": CSV})
    columns, prompt = {"q": "q", "reference": "answer"}, "{{ q }}\n{{ options }}"
    result = lab.task(task_file(kind="choice", data="hf:set", columns=columns, options=[*"abc"], prompt=prompt))
    assert (column(result, "prompt")[0], column(result, "right_key")[0]) == ("007\nA. None\nB. N/A\nC. 3.10", "C")


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", "q|a\n007|None\n", {"sep": "|"}),
        ("a.csv", "007,None\n", {"column_names": ["q", "a"]}),
        ("a.csv", "x\n# y\nq;a\n'007';None\n", {"delimiter": ";", "skiprows": 1, "comment": "#", "quotechar": "'"}),
        ("a.csv", "q,a\n007,None\n".encode("utf-16-le"), {"encoding": "utf-16-le"}),
        ("a.json", '{"q": "007", "a": "None"}\n', {}),
        ("a.json", '{"v": 1,\n"data": [{"q": "007", "a": "None"}]}', {"field": "data"}),
        ("a.json", '{"data": {"q": ["007"], "a": ["None"]}}', {"field": "data"}),
    ],
)
def test_a_cards_options_apply(name, content, options):
    folder({name: content}, configs=[{"config_name": "default", "data_files": name, **options}])
    assert cells() == [{"q": "007", "a": "None"}]


def test_a_row_that_is_too_long_for_a_cards_options_is_refused():
    folder({"a.csv": "q|a\n1|2|3\n"}, configs=[{"config_name": "default", "data_files": "a.csv", "sep": "|"}])
    with pytest.raises(ConfigError, match=r"a\.csv with its card's options \(sep\)"):
        cells()


def test_class_labels_get_their_names_at_any_depth():
    features = [{"name": "a", "dtype": LABELS}, {"name": "o", "struct": [{"name": "b", "list": LABELS}]}]
    folder({"test.jsonl": '{"a": 0, "o": {"b": [2, 1]}}\n{"a": -1}'}, dataset_info={"features": features})
    assert [(row["a"], row.get("o.b")) for row in cells()] == [("1", "yes; 0"), (None, None)]
    Path("set/test.jsonl").unlink()
    folder({"test.csv": "a,o\n2,\nyes,\n0,\n"})
    assert [row["a"] for row in cells()] == ["yes", "yes", "0"]
    folder({"test.csv": "a,o\n2,\n3,\n"})
    with pytest.raises(ConfigError, match=r"test\.csv, line 3: '3' is none of the data set's class labels"):
        cells()


@pytest.mark.parametrize("form", ["parquet", "arrow", "saved"])
def test_typed_values_read_as_they_do_directly(form):
    import datasets

    values = {"a": pyarrow.array([0.1], pyarrow.float32()), "b": [Decimal("1.50")], "c": [date(1969, 7, 20)]}
    table = pyarrow.table(values | {"d": [["x", None]], "e": [b"text"], "label": [1]})
    found = datasets.Dataset(table).cast_column("label", datasets.ClassLabel(names=["no", "yes"]))
    found.save_to_disk("set" if form == "saved" else "saved")
    if form == "parquet":
        found.to_parquet("set/test.parquet")
    elif form == "arrow":
        folder({"test.arrow": next(Path("saved").glob("*.arrow")).read_bytes()})
    assert [list(row.values()) for row in cells()] == [["0.1", "1.50", "1969-07-20", "x", "text", "yes"]]


def test_splits_are_joined_and_sliced_and_a_fault_names_its_file(lab):
    folder({"train.csv": "q,id\nt,1\n", "test-1.csv": "q,id\na,1\nb,2\n", "test-2.csv": "q,id\n\nc,2\n"})
    found = ["".join(row["q"] for row in cells(split=split)) for split in ("test", "test[1:]+train", "all")]
    assert found == ["abc", "bct", "tabc"]
    with pytest.raises(ConfigError, match="Did you mean test"):
        cells(split="tst")
    with pytest.raises(ConfigError, match=r"test-2\.csv, line 3: the id 2 is on line 3 of test-1\.csv too"):
        lab.task(task(), "task.split=test")


@pytest.mark.parametrize(("name", "header"), [("test/metadata.csv", "file_name"), ("test/rows.csv", "image")])
def test_pictures_lie_beside_their_table(lab, name, header):
    card = {"configs": [{"config_name": "default", "data_files": name}]} if header == "image" else {}
    folder({name: f"{header},q\na.png,007\nb.png,3.10\n"}, **card)
    for picture in "ab":
        Image.new("RGB", (4, 4)).save(f"set/test/{picture}.png")
    result = lab.task(task(image="image"), "judge=none")
    assert (column(result, "q"), "data:image/png" in str(lab.model.calls[0].body)) == (["007", "3.10"], True)
    assert (result.folder / "inputs/files/set/test/b.png").is_file()


@pytest.mark.parametrize("name", ["./set", "../no/set", "/no/set", "~/no-such-set", "a/b/c", "set/", "C:\\set", ".set"])
def test_a_missing_folder_is_not_asked_of_the_hub(name):
    with pytest.raises(ConfigError, match="There is no folder"):
        cells(name)


@pytest.mark.parametrize("form", ["plain", "linked", "card", "saved"])
def test_a_runs_copy_of_a_folder_reads_the_same_and_holds_only_what_was_read(lab, form):
    import datasets

    subset = "b" if form == "card" else None
    if form == "saved":
        splits = {"train": {"q": ["unread"]}, "test": {"q": ["007"]}}
        datasets.DatasetDict({k: datasets.Dataset.from_dict(v) for k, v in splits.items()}).save_to_disk("set")
    else:
        folder({"train.csv": "q\nunread\n", "test.csv": "q\n007\n"})
    if form == "card":
        splits = [{"split": name, "path": f"{name}.csv"} for name in ("train", "test")]
        configs = [{"config_name": "a", "data_files": "a/*.csv"}, {"config_name": "b", "data_files": splits}]
        folder({"a/x.csv": "q\nunread\n"}, configs=configs)
    if form == "linked":
        Path("set").symlink_to(shutil.move("set", "elsewhere"))
    inputs = lab.task(task(), "judge=none", "task.split=test", f"task.subset={subset or 'null'}").folder / "inputs"
    assert cells(str(inputs / "files/set"), "test", subset) == [{"q": "007"}]
    assert not any(b"unread" in path.read_bytes() for path in (inputs / "files").rglob("*.*"))
    assert all(file["sha256"] for file in json.loads((inputs / "settings.json").read_bytes())["files"])
