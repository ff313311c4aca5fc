"""Which of a folder's files this program wrote. No other file is ever replaced or moved."""

import hashlib
import json
import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path, PurePosixPath

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import from_here, sha256_of, to_json, write_atomically
from vivid_exp.data.run_files import EARLIER

log = logging.getLogger(__name__)
MANIFEST = ".written.json"


class Manifest:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            listed = dict(json.loads((folder / MANIFEST).read_bytes())["files"])
        except (OSError, ValueError, LookupError, TypeError):
            from vivid_exp.results.migration import files_of_earlier_release

            listed = dict.fromkeys(files_of_earlier_release(folder))
        # Each name has its content's hash, or None for a file such as a log, which goes on changing.
        self._files: dict[str, str | None] = {name: sha256 for name, sha256 in listed.items() if self._is_inside(name)}

    def _is_inside(self, name: str) -> bool:
        """The folder may be someone else's, and its list could name any file."""
        parts = PurePosixPath(name).parts
        if not parts or parts[0] == "/" or ".." in parts:
            return False
        return not any(self.folder.joinpath(*parts[:length]).is_symlink() for length in range(1, len(parts)))

    @property
    def names(self) -> list[str]:
        """The files that are ours and are there."""
        return [name for name in self._files if _is_there(self.folder / name)]

    @property
    def paths(self) -> list[Path]:
        """The paths of our files and of the manifest itself, which moves with them."""
        return [self.folder / name for name in (*self.names, MANIFEST) if _is_there(self.folder / name)]

    def require_free(self, names: Iterable[str]) -> None:
        if foreign := [name for name in names if name not in self._files and _is_there(self.folder / name)]:
            raise ConfigError(
                f"{from_here(self.folder / foreign[0])} is not a file that vivid-exp wrote, and the results would "
                "overwrite it. Use another folder, or move that file."
            )

    def claim(self, names: Iterable[str]) -> None:
        """Records files that a library or a child process is about to write."""
        names = list(names)
        self.require_free(names)
        self._record(dict.fromkeys(names))

    def write(self, files: Mapping[str, bytes]) -> None:
        """Writes the files in their order."""
        self.require_free(files)
        self._keep_edits(files)
        # The record comes first, so that a kill leaves no file of ours that looks like someone else's.
        self._record({name: hashlib.sha256(content).hexdigest() for name, content in files.items()})
        for name, content in files.items():
            write_atomically(self.folder / name, content)

    def remove(self, names: Iterable[str]) -> None:
        ours = [name for name in names if name in self._files]
        self._keep_edits(ours)
        for name in ours:
            (self.folder / name).unlink(missing_ok=True)
            del self._files[name]
        if ours:
            self._record({})

    def _keep_edits(self, names: Iterable[str]) -> None:
        aside = place_for_earlier_results(self.folder)
        for name in names:
            if self._files.get(name) and sha256_of(self.folder / name) not in (None, self._files[name]):
                move(self.folder / name, aside / name)
                log.warning(
                    "%s had been edited. That version is now in %s.", *map(from_here, (self.folder / name, aside))
                )

    def _record(self, files: Mapping[str, str | None]) -> None:
        self._files |= files
        write_atomically(self.folder / MANIFEST, to_json({"format": 1, "files": self._files}, indent=2))


def place_for_earlier_results(folder: Path) -> Path:
    return folder / EARLIER / f"{datetime.now():%Y-%m-%d_%H-%M-%S-%f}"


def move(path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    path.replace(target)


def remove_empty_folders(files: Iterable[Path], root: Path) -> None:
    """Removes the folders below `root` that held these files, where nothing else is in them."""
    folders = {folder for path in files for folder in path.parents if root in folder.parents}
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()


def _is_there(path: Path) -> bool:
    return path.exists() or path.is_symlink()
