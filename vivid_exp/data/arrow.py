"""Reading Parquet files and Arrow tables. Each value comes out as whoever saved it would write it."""

import io
import math
from contextlib import suppress
from datetime import time
from pathlib import Path
from typing import Any

from vivid_exp.core.errors import ConfigError
from vivid_exp.data import limits
from vivid_exp.data.cell_formats import int_if_whole
from vivid_exp.data.delimited import refuse_repeated_columns
from vivid_exp.data.nested_values import Number, parse_json


def read_parquet(path: Path, content: bytes) -> tuple[list[dict[str, Any]], Any]:
    """Return the rows, and their Arrow schema."""
    import pyarrow
    import pyarrow.parquet

    batches = []
    unpacked = 0
    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        metadata = file.metadata
        limits.refuse_beyond(limits.CELLS, metadata.num_rows * metadata.num_columns, "cells", path)
        stated = sum(metadata.row_group(number).total_byte_size for number in range(metadata.num_row_groups))
        limits.refuse_beyond(limits.BYTES, stated, "unzipped bytes", path)
        # The stated size counts a repeated value once, so the unpacked size is checked too.
        for batch in file.iter_batches(64):
            unpacked += batch.nbytes
            limits.refuse_beyond(limits.BYTES, unpacked, "unzipped bytes", path)
            batches.append(batch)
        refuse_repeated_columns(path, file.schema_arrow.names)
        rows = plain_rows(pyarrow.Table.from_batches(batches)) if batches else []
        return rows, file.schema_arrow
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise ConfigError(f"{path} is not a readable Parquet file ({error}). Download or save it again.") from error


def plain_rows(table: Any) -> list[dict[str, Any]]:
    """Each value is text, a number, a truth value, None, bytes that are not text, or a list or object of those."""
    columns = []
    for column in table.itercolumns():
        values = _plain_values(column.to_pylist(), column.type, is_nested=False)
        columns.append([int_if_whole(value) for value in values])
    return [dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True)]


def _plain_values(values: list[Any], kind: Any, is_nested: bool = True) -> list[Any]:
    """Convert the values of one Arrow type. Nulls keep their places."""
    found = iter(_converted([value for value in values if value is not None], kind, is_nested))
    return [None if value is None else next(found) for value in values]


def _converted(values: list[Any], kind: Any, is_nested: bool) -> list[Any]:
    """A field's values are converted together, because its timestamps are dates only if all are at midnight."""
    import numpy
    from pyarrow import types

    if types.is_dictionary(kind):
        return _converted(values, kind.value_type, is_nested)
    if getattr(kind, "extension_name", None) == "arrow.json":
        return [_from_json(value, is_nested) for value in values]
    if hasattr(kind, "storage_type"):
        return _converted(values, kind.storage_type, is_nested)
    if types.is_map(kind):
        keys = iter(_plain_values([key for pairs in values for key, _ in pairs], kind.key_type))
        entries = iter(_plain_values([entry for pairs in values for _, entry in pairs], kind.item_type))
        return [{str(next(keys)): next(entries) for _ in pairs} for pairs in values]
    if hasattr(kind, "value_type"):  # Arrow has five kinds of list.
        entries = iter(_plain_values([entry for value in values for entry in value], kind.value_type))
        return [[next(entries) for _ in value] for value in values]
    if types.is_struct(kind):
        fields = {field.name: _plain_values([value[field.name] for value in values], field.type) for field in kind}
        return [{name: column[place] for name, column in fields.items()} for place in range(len(values))]
    if types.is_floating(kind):  # numpy writes the fewest digits that give the same number at this width.
        narrow = numpy.dtype(f"float{kind.bit_width}").type
        return [None if math.isnan(value) else float(str(narrow(value))) for value in values]
    if types.is_decimal(kind):
        return [Number(f"{value:f}") for value in values]
    if types.is_timestamp(kind) and not kind.tz and all(value.time() == time.min for value in values):
        return [str(value.date()) for value in values]  # pandas and `datasets` save a date as its midnight.
    return list(map(_scalar, values))


def _from_json(text: str, is_nested: bool) -> Any:
    """A whole cell's object or list keeps its spacing, and is parsed where its parts are needed."""
    if not is_nested and text.lstrip().startswith(("{", "[")):
        return text
    return parse_json(text)


def _scalar(value: Any) -> Any:
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value if b"\0" in value else value.decode("utf-8-sig")
    return value if isinstance(value, str | bytes | int) else str(value)
