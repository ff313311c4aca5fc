"""Reading plain, zipped and compressed files. They are unpacked in memory, so that nothing lands on the disk."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import note_file
from vivid_exp.data import limits

_HIDDEN_OR_FOLDER = re.compile(r"(^|/)(\.|__)|/$")  # macOS adds __MACOSX and .DS_Store to a zip file.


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


def unpacked_files(path: Path) -> Iterator[tuple[Path, bytes]]:
    """The name and content of each file in a zip file, of a compressed file once unpacked, or of a plain file."""
    from fsspec.compression import compr
    from fsspec.utils import infer_compression

    _, content = read_file(path)
    compression = infer_compression(path.name)
    try:
        if compression == "zip":
            archive = zipfile.ZipFile(io.BytesIO(content))
            limits.refuse_beyond(limits.BYTES, sum(part.file_size for part in archive.filelist), "unzipped bytes", path)
            for name in sorted(archive.namelist()):
                if not _HIDDEN_OR_FOLDER.search(name):
                    yield path / name, archive.read(name)
        elif compression:
            yield path.with_suffix(""), compr[compression](io.BytesIO(content), mode="rb").read(limits.BYTES + 1)
        else:
            yield path, content
    except ConfigError:
        raise
    except Exception as error:  # Each kind of compression raises its own types of error.
        raise ConfigError(f"Cannot unzip {path}: {error}. Download it again.") from error
