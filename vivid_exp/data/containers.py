"""Zip files and workbooks. Both are read in memory, so that nothing is unpacked onto the disk."""

import io
import warnings
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

from vivid_exp.errors import ConfigError


def read_file(path: Path, member: str | None = None, password: str | None = None) -> tuple[Path, bytes]:
    """The file, or where it is a zip file its `member`, with the path to name it by."""
    try:
        if not member or path.suffix.lower() != ".zip":
            return path, path.read_bytes()
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if PurePosixPath(name).name == member]
            if len(names) != 1:
                raise ConfigError(f"{path} must hold one {member}. It holds: {', '.join(archive.namelist()[:20])}.")
            return path / names[0], archive.read(names[0], password.encode() if password else None)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ConfigError(f"Cannot unzip {path}: {error}. Download it again.") from error


def sheet_rows(path: Path, content: bytes) -> list[tuple[int, list[str]]]:
    """The first sheet as text, with each row's number."""
    written = _values(path, content, computed=False)
    has_formulas = any(isinstance(value, str) and value.startswith("=") for row in written for value in row)
    computed = _values(path, content, computed=True) if has_formulas else written
    width = max(map(len, written), default=0)
    rows = []
    for number, (formulas, values) in enumerate(zip(written, computed, strict=True), start=1):
        # pandas saves a text that starts with = as a formula, which has no value until a spreadsheet opens it.
        cells = [_text(formula if value is None else value) for formula, value in zip(formulas, values, strict=True)]
        rows.append((number, cells + [""] * (width - len(cells))))
    return rows


def _values(path: Path, content: bytes, computed: bool) -> list[tuple[Any, ...]]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            sheet = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=computed).worksheets[0]
            sheet.reset_dimensions()  # some writers state them wrongly, and rows would be dropped
            return list(sheet.iter_rows(values_only=True))
    except Exception as error:  # openpyxl passes on those of zipfile and the XML parser
        raise ConfigError(f"{path} is not a readable workbook ({error}). Save it again as xlsx or CSV.") from error


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).replace("_x000D_", "\r")
