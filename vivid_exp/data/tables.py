"""Reading a table as text. No cell is converted, and no row that holds anything is dropped."""

import codecs
import hashlib
import io
import logging
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.core.files import as_noted
from vivid_exp.core.text import compose, digest, fold
from vivid_exp.data import limits
from vivid_exp.data.arrow import read_parquet
from vivid_exp.data.containers import read_file
from vivid_exp.data.delimited import Line, delimited_lines, header_place, refuse_repeated_columns
from vivid_exp.data.nested_values import as_text, cell_at, parse_json
from vivid_exp.data.workbooks import note_sheet, read_sheet

log = logging.getLogger(__name__)

_BINARY_SIGNATURES = (
    b"PK\x03\x04",
    b"\xd0\xcf\x11\xe0",
    b"\x1f\x8b",
    b"PAR1\x15",
)  # These are zip, xls, gzip and Parquet.


@dataclass(frozen=True)
class Layout:
    """What is known of a file before it is read."""

    names: Collection[str] = ()  # These likely column names tell the header from a title.
    encoding: str | None = None  # This encoding is tried when the text is not Unicode.
    sheet: str | None = None
    needed: Sequence[Collection[str]] = ()  # Without a `sheet`, the one with a column from each of these is read.
    setting: str = "task.{}="  # Messages name the settings `encoding` and `sheet` in this form.
    member: str | None = None  # This is the table's name inside a zip file.
    password: str | None = None
    unquoted_header: str | None = None  # In a file that starts with this text, double quotes do not quote.
    header: Sequence[str] = ()  # These name the columns of a file that has no header.

    @classmethod
    def for_command(cls, names: Collection[str], encoding: str | None, sheet: str | None = None) -> "Layout":
        """Make a layout for a command, which needs the named columns and takes its settings as flags."""
        return cls(names, encoding, sheet, [[name] for name in names], "--{} ")


@dataclass(frozen=True)
class Row:
    line: int
    cells: Mapping[str, str | None]
    origin: tuple[Path, int] | None = None  # In a table that is made of files, these are the row's file and line.

    def get(self, column: str) -> str | None:
        return cell_at(self.cells, column) if column else None


@dataclass(frozen=True)
class Table:
    path: Path
    sha256: str
    columns: list[str]
    rows: list[Row]

    def error(self, row: Row, problem: str) -> ConfigError:
        path, line = row.origin or (self.path, row.line)
        return ConfigError(f"{path}, line {line}: {problem}")


def read_table(path: Path, layout: Layout | None = None) -> Table:
    layout = layout or Layout()
    earlier = as_noted(path)
    name, content = read_file(path, layout.member, layout.password)
    if name.suffix.lower() in (".xlsx", ".xlsm"):
        sheet = read_sheet(
            name, content, layout.sheet, () if layout.header else layout.needed, layout.setting.format("sheet")
        )
        if name == path:  # A workbook inside a zip file is copied with the zip file.
            note_sheet(path, sheet, earlier)
        rows: Iterable[Row] = _rows_under_header(name, sheet.lines, layout)
    else:
        rows = rows_in(name, content, layout)
    return _checked_table(name, hashlib.sha256(content).hexdigest(), list(rows))


def rows_in(path: Path, content: bytes, layout: Layout) -> Iterable[Row]:
    if layout.sheet:
        raise ConfigError(f"{path} is no workbook, so it has no sheet {layout.sheet}. Drop that setting.")
    match path.suffix.lower():
        case ".parquet":
            return [row_of(number, row) for number, row in enumerate(read_parquet(path, content)[0], start=1)]
        case ".jsonl" | ".ndjson":
            return _json_lines(path, decode(path, content, layout))
        case ".json":
            return _json_list(path, decode(path, content, layout))
    text = decode(path, content, layout)
    unquoted = layout.unquoted_header and text.lstrip().startswith(layout.unquoted_header)
    lines = delimited_lines(path, text, layout.names, not unquoted, len(layout.header))
    return _rows_under_header(path, lines, layout)


def table_of(values: Iterable[Mapping[str, object]], name: Path) -> Table:
    """Build a table from rows in memory."""
    return table_of_rows([row_of(number, row) for number, row in enumerate(values, start=1)], name)


def table_of_rows(rows: list[Row], name: Path) -> Table:
    return _checked_table(name, digest([row.cells for row in rows]), rows)


def rows_where(table: Table, column: str, values: Collection[str]) -> set[int]:
    """The places of the rows whose cell is or lists one of the values. A value in no row is taken for a mistake."""

    def values_in(row: Row) -> set[str]:
        cell = row.get(column) or ""
        return {compose(part).casefold() for part in (cell, *cell.split(";"))}

    def plain(value: str) -> str:
        return re.sub(r"\.0+$", "", unicodedata.normalize("NFKC", value).rstrip("."))

    present = {value for row in table.rows for value in values_in(row)}
    wanted = {compose(value).casefold() for value in values}
    if absent := sorted(wanted - present):
        hint = suggest(absent[0], sorted(present)[:30])
        raise ConfigError(f"No row of {table.path} has {absent[0]} as its {column}, so `where` cannot keep it. {hint}")
    meant_by = {plain(value): value for value in wanted}
    for value in sorted(present - wanted):
        if meant := meant_by.get(plain(value)):
            raise ConfigError(f"{table.path} has both '{meant}' and '{value}' as its {column}. Mend one, or keep both.")
    return {place for place, row in enumerate(table.rows) if wanted & values_in(row)}


def _checked_table(path: Path, sha256: str, rows: list[Row]) -> Table:
    if not rows:
        raise ConfigError(f"{path} has no rows of data.")
    table = Table(path, sha256, list(dict.fromkeys(name for row in rows for name in row.cells)), rows)
    for row in rows:
        if any(cell and len(cell) > limits.CELL_CHARACTERS for cell in row.cells.values()):
            raise table.error(row, f"a cell is beyond the limit of {limits.CELL_CHARACTERS:,} characters. Shorten it.")
    return table


def decode(path: Path, content: bytes, layout: Layout) -> str:
    """The text of a file. A binary file, or a web page that was saved in place of the data, is refused."""
    if content.startswith(_BINARY_SIGNATURES):
        raise ConfigError(f"{path} is not text. Save it as CSV, TSV, xlsx, JSON, JSON Lines or Parquet, named as such.")
    text = _unicode_or_named_encoding(path, content, layout)
    if re.match(r"\s*(<!doctype html|<html|<\?xml|version https://git-lfs)", text, re.IGNORECASE):
        raise ConfigError(f"{path} is a web page or a Git LFS pointer, not the data. Download the raw file.")
    return text.removeprefix("\ufeff")


def _unicode_or_named_encoding(path: Path, content: bytes, layout: Layout) -> str:
    """Unicode is tried first, because one `task.encoding` covers all of a run's files, and some may be UTF-8."""
    setting = layout.setting.format("encoding")
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encodings = ["utf-16" if is_utf16 else "utf-8-sig"]
    if layout.encoding:
        encodings.append(layout.encoding)
    for encoding in encodings:
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError as error:
            line = len((content[: error.start] + b".").splitlines())
        except (LookupError, ValueError) as error:
            raise ConfigError(f"{setting}{encoding} names no encoding. Try cp1258, for one.") from error
        else:
            if "\0" not in text[:20]:  # NUL characters mean that the text is in a wider encoding, such as UTF-16.
                return text
            line = 1
    tried = f"UTF-8 or {layout.encoding}" if layout.encoding else "UTF-8"
    raise ConfigError(
        f"{path}, line {line}: the text is not {tried}. Save it as UTF-8, or name its encoding: "
        f"{setting}cp1258 (Vietnamese), cp949 (Korean) or gb18030 (Chinese)."
    )


def _json_list(path: Path, text: str) -> Iterator[Row]:
    """Read a JSON list of objects. Rows are numbered from 1, in place of line numbers."""
    try:
        values = parse_json(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not JSON ({error}). With one object on each line, name it .jsonl.") from error
    if not (isinstance(values, list) and all(isinstance(row, dict) for row in values)):
        raise ConfigError(f"{path} must hold a list of JSON objects, one for each row: pandas' orient='records'.")
    return (row_of(number, row) for number, row in enumerate(values, start=1))


def _json_lines(path: Path, text: str) -> Iterator[Row]:
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        if not line.strip():
            continue
        try:
            values = parse_json(line)
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"{path}, line {number}: this is not JSON ({error}). Mend or remove it.") from error
        if not isinstance(values, dict):
            raise ConfigError(f"{path}, line {number}: each line must be one JSON object.")
        yield row_of(number, values)


def row_of(number: int, values: Mapping[str, object]) -> Row:
    """Make a row of text cells. A nested object gives columns such as `scores.overall`."""
    inner: dict[str, object] = {}
    for name, value in values.items():
        if isinstance(value, dict):
            inner |= {f"{name}.{key}": entry for key, entry in value.items()}
    values = {**inner, **values}
    # pandas marks a missing value with NaN, which differs from itself.
    missing = [name for name, value in values.items() if value is None or value != value]
    return Row(number, {name: None if name in missing else as_text(value) for name, value in values.items()})


def _rows_under_header(path: Path, lines: Sequence[Line], layout: Layout) -> Iterator[Row]:
    if not lines:
        return
    if layout.header:
        # If the file has that very header after all, it must not become a row.
        has_it = list(map(fold, lines[0][1])) == list(map(fold, layout.header))
        lines = [(0, list(layout.header)), *lines[has_it:]]
    place = 0 if layout.header else header_place(lines, layout.names)
    header = [cell.strip() for cell in lines[place][1]]
    if place:
        log.info("%s: the header is on line %d. What is above it is taken for a title.", path, lines[place][0])
    refuse_repeated_columns(path, [name for name in header if name])
    for line, cells in lines[place + 1 :]:
        if len(cells) < len(header) or any(cell.strip() for cell in cells[len(header) :]):
            raise ConfigError(
                f"{path}, line {line}: {len(cells)} cells under a header of {len(header)}. Give the row one for each "
                "column, with double quotes around a cell that holds the delimiter or a line break."
            )
        yield Row(line, {name: cell for name, cell in zip(header, cells, strict=False) if name})
