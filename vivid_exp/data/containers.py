"""Zip files and Parquet. Both are read in memory, so that nothing is unpacked onto the disk."""

import zipfile
import zlib
from pathlib import Path, PurePosixPath

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import note_file
from vivid_exp.data import limits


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
