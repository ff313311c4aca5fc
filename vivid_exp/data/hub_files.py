"""The files of a Hugging Face data set, read by our readers. `datasets` would guess a type for each column."""

import io
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.data import limits
from vivid_exp.data.arrow import read_parquet
from vivid_exp.data.columns import whole_number
from vivid_exp.data.containers import unpacked_files
from vivid_exp.data.nested_values import JSON, Nested, Number
from vivid_exp.data.tables import Layout, Row, decode, row_of, rows_in

_SPACE = re.compile(r"\s*")


def read_rows(paths: Sequence[Path], options: Mapping[str, Any], features: Any, layout: Layout) -> list[Row]:
    """`options` and `features` are what the data set's card declares."""
    layout = replace(layout, encoding=layout.encoding or options.get("encoding"))
    rows: list[Row] = []
    size = 0
    for path in paths:
        for name, content in unpacked_files(path):
            size += len(content)
            limits.refuse_beyond(limits.BYTES, size, "bytes with the split's other files", path)
            rows += [replace(row, origin=(path, row.line)) for row in _rows(name, content, options, features, layout)]
    return rows


def _rows(path: Path, content: bytes, options: Mapping[str, Any], features: Any, layout: Layout) -> list[Row]:
    import datasets

    suffix = path.suffix.lower()
    if suffix == ".parquet":
        found, schema = read_parquet(path, content)
        return typed_rows(found, features or datasets.Features.from_arrow_schema(schema), path)
    if suffix in (".json", ".jsonl", ".ndjson"):
        first_column = next(iter(features)) if features else "text"
        rows = _json_rows(path, decode(path, content, layout), options.get("field"), first_column)
    elif options.keys() - {"encoding", "field"}:
        rows = _declared_csv_rows(path, decode(path, content, layout), options)
    else:
        rows = list(rows_in(path, content, layout))
    typed = [name for name, feature in (features or {}).items() if not isinstance(feature, datasets.Value)]
    if not typed:
        return rows

    def with_features(row: Row) -> Row:
        cells = {name: row.cells.get(name) for name in typed}
        values = {name: cell.value if isinstance(cell, Nested) else cell for name, cell in cells.items()}
        return replace(row, cells={**row.cells, **_typed_row(row.line, values, features, path).cells})

    return list(map(with_features, rows))


def _json_rows(path: Path, text: str, field: str | None, only_column: str) -> list[Row]:
    """On the Hub, the name of a JSON file does not say whether it holds a list or an object on each line."""
    documents = _json_documents(path, text)
    if field:
        entries = _entries_in(path, [document for _, document in documents], field)
    elif len(documents) == 1 and isinstance(documents[0][1], list):
        entries = documents[0][1]
    else:
        for line, document in documents:
            if not isinstance(document, dict):
                raise ConfigError(f"{path}, line {line}: each line must be one JSON object.")
        return [row_of(line, document) for line, document in documents]
    objects = [entry if isinstance(entry, dict) else {only_column: entry} for entry in entries]
    return [row_of(number, values) for number, values in enumerate(objects, start=1)]


def _json_documents(path: Path, text: str) -> list[tuple[int, Any]]:
    """Each JSON value in the text, with the line on which it starts."""
    documents = []
    line = 1
    previous_start = 0
    start = len(text) - len(text.lstrip())
    while start < len(text):
        line += text.count("\n", previous_start, start)
        try:
            document, end = JSON.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"{path}, line {line}: this is not JSON ({error}). Mend or remove it.") from error
        documents.append((line, document))
        previous_start = start
        space = _SPACE.match(text, end)
        start = space.end() if space else end
    return documents


def _entries_in(path: Path, documents: Sequence[Any], field: str) -> list[Any]:
    """The rows under `field`, which holds a list of rows, or an object with a list for each column."""
    document = documents[0] if len(documents) == 1 and isinstance(documents[0], dict) else {}
    entries = document.get(field)
    if isinstance(entries, list):
        return entries
    columns = list(entries.values()) if isinstance(entries, dict) else []
    if entries and all(isinstance(column, list) for column in columns) and len({*map(len, columns)}) == 1:
        return [dict(zip(entries, row, strict=True)) for row in zip(*columns, strict=True)]
    raise ConfigError(f"{path} must be one object with a list of rows under `{field}`, as the card's `field` says.")


def _declared_csv_rows(path: Path, text: str, options: Mapping[str, Any]) -> list[Row]:
    """A card's options are those of pandas, so pandas splits the file, and is told that every cell is text."""
    import pandas

    as_text = {"dtype": str, "keep_default_na": False, "index_col": False, "encoding": None}
    try:
        with warnings.catch_warnings(action="error", category=pandas.errors.ParserWarning):
            warnings.filterwarnings("ignore", "Falling back")  # Any other warning means that cells are dropped.
            frame = pandas.read_csv(io.StringIO(text, newline=""), **{**options, **as_text})
    except (ValueError, TypeError, pandas.errors.ParserWarning) as error:
        raise ConfigError(f"Cannot read {path} with its card's options ({', '.join(options)}): {error}") from error
    names = list(map(str, frame.columns))
    return [row_of(n, dict(zip(names, cells, strict=True))) for n, cells in enumerate(frame.to_numpy(), start=1)]


def typed_rows(found: Sequence[Mapping[str, Any]], features: Any, path: Path) -> list[Row]:
    return [_typed_row(line, values, features, path) for line, values in enumerate(found, start=1)]


def _typed_row(line: int, values: Mapping[str, Any], features: Any, path: Path) -> Row:
    try:
        return row_of(line, _apply_feature(values, features))
    except ValueError as error:
        raise ConfigError(f"{path}, line {line}: {error}") from None


def _apply_feature(value: Any, feature: Any) -> Any:
    """Turn class labels into their names, and images into their bytes or path, at any depth."""
    import datasets

    if value is None or feature is None or isinstance(feature, datasets.Value):
        return value
    if isinstance(feature, datasets.ClassLabel):
        return _label(value, feature.names)
    if isinstance(feature, datasets.Image) and isinstance(value, dict):
        return value.get("bytes") or value.get("path")
    if isinstance(value, list) and hasattr(feature, "feature"):
        return [_apply_feature(entry, feature.feature) for entry in value]
    if isinstance(value, dict) and isinstance(feature, dict):
        return {key: _apply_feature(entry, feature.get(key)) for key, entry in value.items()}
    return value


def _label(value: Any, names: Sequence[str]) -> str | None:
    """A class label is saved as its number from 0, which would be misread as a number from 1."""
    if isinstance(value, str) and not isinstance(value, Number) and value in names:
        return value
    number = whole_number(str(value))
    if number == -1 or value == "":
        return None
    if number is None or not 0 <= number < len(names):
        raise ValueError(f"{value!r} is none of the data set's class labels. {suggest(str(value), names)}")
    return names[number]
