"""A run's own copy of what it was given: its settings, its task file, its templates and any small data."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, TypeAdapter, ValidationError

from vivid_exp.config.secrets import as_written, dotted, places_of_secrets
from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import CONF_DIR, SAMPLES_DIR, NotedFile, absolute, cache_folder, sha256_of, to_json
from vivid_exp.data.run_files import INPUTS
from vivid_exp.results.manifest import Manifest
from vivid_exp.results.migration import migrate_inputs, migrate_settings

MOST_DATA_BYTES = 20_000_000
_NAME = "settings.json"


class InputFile(BaseModel):
    path: str  # This is where the file was, as an absolute path.
    sha256: str
    copied_to: str | None  # This is relative to the folder `inputs`.
    copy_sha256: str | None = None  # This is set where the copy holds only what was read of the file.


class Inputs(BaseModel):
    format: int = 1
    directory: str  # Relative paths in the settings start here.
    settings: dict[str, Any]
    from_environment: list[list[str | int]] = []  # Each leads to a setting that is saved as `${oc.env:NAME}`.
    files: list[InputFile] = []
    versions: dict[str, str] = {}

    @classmethod
    def of_run(cls, folder: Path) -> "Inputs | None":
        try:
            path = folder / INPUTS / _NAME
            saved = json.loads(path.read_bytes()) if path.is_file() else None
            if saved := migrate_inputs(folder, saved):
                return cls.model_validate(saved)._with_defaults()
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise ConfigError(f"Cannot read the settings of the run in {folder}: {error}") from error
        return None

    def _with_defaults(self) -> Self:
        self.settings = migrate_settings(self.settings, Settings())
        try:
            TypeAdapter(Settings).validate_python(self.settings)
        except ValidationError as error:
            raise ValueError(f"`{dotted(error.errors()[0]['loc'])}` is of the wrong type.") from error
        del self.settings["tracking"][
            "uri"
        ]  # The folder may be someone else's, so it must not choose MLflow's address.
        return self

    def path_of(self, name: str) -> Path:
        return absolute(Path(self.directory) / Path(name).expanduser())

    def copy_of(self, name: str, folder: Path) -> Path | None:
        """The copy of a file or of a folder that a setting names, if there is one."""
        path = self.path_of(name)
        for file in self.files:
            if not file.copied_to:
                continue
            copy = folder / INPUTS / file.copied_to
            if Path(file.path).is_relative_to(path) and copy.is_file():
                depth = len(Path(file.path).relative_to(path).parts)
                if depth < len(Path(file.copied_to).parts):
                    return [copy, *copy.parents][depth]
        return None


def keep_inputs(folder: Path, settings: Settings, read: Mapping[Path, NotedFile], versions: dict[str, str]) -> None:
    """`read` has the files that were read, and whether each is wording. The copies keep their relative places."""
    bundled = CONF_DIR / "templates"
    not_kept = [absolute(cache_folder(settings.cache_dir))]
    is_users_task = ":" in settings.task.source or "." in settings.task.source
    if not is_users_task:
        not_kept.append(SAMPLES_DIR)
    files = {path: noted.is_wording for path, noted in read.items() if not any(map(path.is_relative_to, not_kept))}
    parts = {path: content() for path in files if (content := read[path].content)}
    sizes = (len(parts[path]) if path in parts else path.stat().st_size for path in files if not files[path])
    copies_data = sum(sizes) <= MOST_DATA_BYTES
    root = os.path.commonpath([path.parent for path in files if not path.is_relative_to(bundled)] or [bundled])
    kept = Inputs(directory=str(Path.cwd()), settings=as_written(settings), versions=versions)
    kept.from_environment = [list(place) for place in places_of_secrets(settings)]
    copies = {}
    for path, is_wording in files.items():
        if path.is_relative_to(bundled):
            place = Path("templates", path.relative_to(bundled)).as_posix()
        else:
            place = Path("files", path.relative_to(root)).as_posix()
        if not (is_wording or copies_data):
            file = InputFile(path=str(path), sha256=sha256_of(path) or "", copied_to=None)
        elif path in parts:
            copies[f"{INPUTS}/{place}"] = parts[path]
            file = InputFile(path=str(path), sha256=sha256_of(path) or "", copied_to=place)
            file.copy_sha256 = hashlib.sha256(parts[path]).hexdigest()
        else:
            whole = path.read_bytes()
            copies[f"{INPUTS}/{place}"] = whole
            file = InputFile(path=str(path), sha256=hashlib.sha256(whole).hexdigest(), copied_to=place)
        kept.files.append(file)
    Manifest(folder).write(copies | {f"{INPUTS}/{_NAME}": to_json(kept.model_dump(), indent=2)})
