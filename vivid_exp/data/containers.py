"""Zip files, workbooks and Parquet. All are read in memory, so that nothing is unpacked onto the disk."""

import io
import warnings
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

from vivid_exp.core.errors import ConfigError
from vivid_exp.data import limits
from vivid_exp.data.delimited import Line


def read_file(path: Path, member: str | None = None, password: str | None = None) -> tuple[Path, bytes]:
    """Read a file, or its `member` if it is a zip file. Return the path for messages, and the content."""
    try:
        limits.refuse_beyond(limits.BYTES, path.stat().st_size, "bytes", path)
        if not member or path.suffix.lower() != ".zip":
            return path, path.read_bytes()
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if PurePosixPath(name).name == member]
            if len(names) != 1:
                raise ConfigError(f"{path} must hold one {member}. It holds: {', '.join(archive.namelist()[:20])}.")
            limits.refuse_beyond(limits.BYTES, archive.getinfo(names[0]).file_size, "unzipped bytes", path)
            return path / names[0], archive.read(names[0], password.encode() if password else None)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ConfigError(f"Cannot unzip {path}: {error}. Download it again.") from error


def sheet_lines(path: Path, content: bytes) -> list[Line]:
    """The first sheet's non-blank rows, as text."""
    written = _values(path, content, computed=False)
    has_formulas = any(isinstance(value, str) and value.startswith("=") for row in written for value in row)
    computed = _values(path, content, computed=True) if has_formulas else written
    lines = []
    for number, (formulas, values) in enumerate(zip(written, computed, strict=True), start=1):
        # pandas saves a text that starts with = as a formula, which has no value until a spreadsheet opens it.
        cells = [_text(formula if value is None else value) for formula, value in zip(formulas, values, strict=True)]
        if any(cell.strip() for cell in cells):
            lines.append((number, cells))
    width = max((len(cells) for _, cells in lines), default=0)
    limits.refuse_beyond(limits.CELLS, width * len(lines), "cells", path)
    return [(number, cells + [""] * (width - len(cells))) for number, cells in lines]


def _values(path: Path, content: bytes, computed: bool) -> list[tuple[Any, ...]]:
    import openpyxl

    rows, cells = [], 0
    try:
        unzipped = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist())
        limits.refuse_beyond(limits.BYTES, unzipped, "unzipped bytes", path)
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles and extensions, which are not read.
            sheet = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=computed).worksheets[0]
            sheet.reset_dimensions()  # Some writers state the wrong dimensions, which would drop rows.
            for row in sheet.iter_rows(values_only=True):
                limits.refuse_beyond(limits.CELLS, cells := cells + max(len(row), 1), "cells", path)
                rows.append(row)
    except ConfigError:
        raise
    except Exception as error:  # openpyxl passes on the errors of zipfile and the XML parser.
        raise ConfigError(f"{path} is not a readable workbook ({error}). Save it again as xlsx or CSV.") from error
    return rows


def parquet_rows(path: Path, content: bytes) -> list[dict[str, Any]]:
    import pyarrow
    import pyarrow.parquet

    rows, unpacked = [], 0
    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        about = file.metadata
        limits.refuse_beyond(limits.CELLS, about.num_rows * about.num_columns, "cells", path)
        stated = sum(about.row_group(number).total_byte_size for number in range(about.num_row_groups))
        limits.refuse_beyond(limits.BYTES, stated, "unzipped bytes", path)
        # The stated size counts a repeated value once, so the unpacked size is checked too.
        for batch in file.iter_batches(64):
            limits.refuse_beyond(limits.BYTES, unpacked := unpacked + batch.nbytes, "unzipped bytes", path)
            rows += [{name: _whole(value) for name, value in row.items()} for row in batch.to_pylist()]
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise ConfigError(f"{path} is not a readable Parquet file ({error}). Download or save it again.") from error
    return rows


def _whole(value: object) -> object:
    """Turn 3.0 into 3, because spreadsheets, and pandas columns with a blank, store integers as floats."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _text(value: object) -> str:
    return "" if value is None else str(_whole(value)).replace("_x000D_", "\r")
