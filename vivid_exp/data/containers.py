"""Zip files and Parquet. Both are read in memory, so that nothing is unpacked onto the disk."""

import io
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import note_file
from vivid_exp.data import limits
from vivid_exp.data.arrow_values import plain_rows
from vivid_exp.data.delimited import refuse_repeated_columns


def read_file(path: Path, member: str | None = None, password: str | None = None) -> tuple[Path, bytes]:
    """Read a file, or its `member` if it is a zip file. Return the path for messages, and the content."""
    try:
        limits.refuse_beyond(limits.BYTES, path.stat().st_size, "bytes", path)
        note_file(path)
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


def read_parquet(path: Path, content: bytes) -> tuple[list[dict[str, Any]], Any]:
    """Return the rows, and their Arrow schema."""
    import pyarrow
    import pyarrow.parquet

    batches, unpacked = [], 0
    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        about = file.metadata
        limits.refuse_beyond(limits.CELLS, about.num_rows * about.num_columns, "cells", path)
        stated = sum(about.row_group(number).total_byte_size for number in range(about.num_row_groups))
        limits.refuse_beyond(limits.BYTES, stated, "unzipped bytes", path)
        # The stated size counts a repeated value once, so the unpacked size is checked too.
        for batch in file.iter_batches(64):
            limits.refuse_beyond(limits.BYTES, unpacked := unpacked + batch.nbytes, "unzipped bytes", path)
            batches.append(batch)
        refuse_repeated_columns(path, file.schema_arrow.names)
        return plain_rows(pyarrow.Table.from_batches(batches)) if batches else [], file.schema_arrow
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise ConfigError(f"{path} is not a readable Parquet file ({error}). Download or save it again.") from error
