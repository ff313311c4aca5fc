"""Reading a table as text. No cell is converted, and no row that holds anything is dropped."""

import codecs
import csv
import hashlib
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from vivid_exp.data.containers import read_file, sheet_rows
from vivid_exp.errors import ConfigError
from vivid_exp.text import digest

_DELIMITERS = ",;\t"
_MAX_CELL_CHARACTERS = 100_000_000


@dataclass(frozen=True)
class Layout:
    """What is peculiar to a benchmark's released files."""

    member: str | None = None  # the table's name inside a zip file
    password: str | None = None
    unquoted_header: str | None = None  # in a file that starts so, a double quote is a character like any other


@dataclass(frozen=True)
class Row:
    line: int
    cells: Mapping[str, str | None]


@dataclass(frozen=True)
class Table:
    path: Path
    sha256: str
    columns: list[str]
    rows: list[Row]

    def error(self, row: Row, problem: str) -> ConfigError:
        return ConfigError(f"{self.path}, line {row.line}: {problem}")


def read_table(path: Path, layout: Layout | None = None) -> Table:
    layout = layout or Layout()
    path, content = read_file(path, layout.member, layout.password)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        rows = _under_header(path, sheet_rows(path, content), None)
    elif path.suffix.lower() in (".jsonl", ".ndjson"):
        rows = _json_rows(path, decode(path, content))
    elif path.suffix.lower() == ".json":
        rows = _json_list(path, decode(path, content))
    else:
        rows = _delimited_rows(path, decode(path, content), layout)
    return _table(path, hashlib.sha256(content).hexdigest(), list(rows))


def table_of(values: Iterable[Mapping[str, object]], name: Path) -> Table:
    """From rows in memory."""
    rows = [_row(number, row) for number, row in enumerate(values, start=1)]
    return _table(name, digest([row.cells for row in rows]), rows)


def _table(path: Path, sha256: str, rows: list[Row]) -> Table:
    if not rows:
        raise ConfigError(f"{path} has no rows of data.")
    return Table(path, sha256, list(dict.fromkeys(name for row in rows for name in row.cells)), rows)


def decode(path: Path, content: bytes) -> str:
    if path.suffix.lower() in (".xls", ".parquet", ".zip"):
        raise ConfigError(f"{path} is not CSV, TSV, xlsx, JSON or JSON Lines. Save it as one of those.")
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}, line {line}: the text is not UTF-8. Save it as UTF-8.") from error
    if re.match(r"\s*(<!doctype html|<html|version https://git-lfs)", text, re.IGNORECASE):
        raise ConfigError(f"{path} is a web page or a Git LFS pointer, not the data. Download the raw file.")
    return text


def _parse_json(text: str) -> object:
    return json.loads(text, parse_int=str, parse_float=str, parse_constant=lambda _: None)


def _json_list(path: Path, text: str) -> Iterator[Row]:
    """Its rows are numbered from 1, in place of lines."""
    try:
        values = _parse_json(text)
    except ValueError as error:
        raise ConfigError(f"{path} is not JSON ({error}). With one object on each line, name it .jsonl.") from error
    if not (isinstance(values, list) and all(isinstance(row, dict) for row in values)):
        raise ConfigError(f"{path} must hold a list of JSON objects, one for each row.")
    return (_row(number, row) for number, row in enumerate(values, start=1))


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        if not line.strip():
            continue
        try:
            values = _parse_json(line)
        except ValueError as error:
            raise ConfigError(f"{path}, line {number}: this is not JSON ({error}).") from error
        if not isinstance(values, dict):
            raise ConfigError(f"{path}, line {number}: each line must be one JSON object.")
        yield _row(number, values)


def _row(number: int, values: Mapping[str, object]) -> Row:
    """An inner object gives columns such as `scores.overall`."""
    inner = {f"{name}.{key}": own[key] for name, own in values.items() if isinstance(own, dict) for key in own}
    values = {**inner, **values}
    missing = [name for name, value in values.items() if value is None or value != value]  # NaN, as pandas has it
    return Row(number, {name: None if name in missing else _as_text(value) for name, value in values.items()})


def _as_text(value: object) -> str:
    if isinstance(value, list | tuple):
        return "; ".join(map(_as_text, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _delimited_rows(path: Path, text: str, layout: Layout) -> Iterator[Row]:
    first_line = re.split(r"[\r\n]", text.lstrip(), maxsplit=1)[0]
    declared = re.fullmatch(r"sep=(.)", first_line)
    delimiter = declared[1] if declared else max(_DELIMITERS, key=first_line.count)
    unquoted = layout.unquoted_header and first_line.startswith(layout.unquoted_header)
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL,
        strict=True,
    )

    def numbered() -> Iterator[tuple[int, list[str]]]:
        line = 0
        try:
            for cells in reader:
                start, line = line + 1, reader.line_num
                if not (declared and start == 1):
                    yield start, cells
        except csv.Error as error:
            raise ConfigError(f"{path}, line {line + 1}: {error}. Check the double quotes there.") from error

    return _under_header(path, numbered(), delimiter)


def _under_header(path: Path, lines: Iterable[tuple[int, list[str]]], delimiter: str | None) -> Iterator[Row]:
    header: list[str] = []
    for line, cells in lines:
        if not any(cell.strip() for cell in cells):
            continue
        if not header:
            header = [cell.strip() for cell in cells]
            if twice := [name for name in header if name and header.count(name) > 1]:
                raise ConfigError(f"{path} has two columns named {twice[0]}. Rename or remove one.")
        elif len(cells) != len(header):
            raise ConfigError(
                f"{path}, line {line}: {len(cells)} cells under a header of {len(header)}. The header "
                f"must be the first line, and a cell that holds {delimiter!r} must be in double quotes."
            )
        else:
            yield Row(line, {name: cell for name, cell in zip(header, cells, strict=True) if name})
