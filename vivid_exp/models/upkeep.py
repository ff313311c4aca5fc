"""What the reply store holds for each model, and removing one model's replies."""

import json
import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.models.store import FORMAT

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredModel:
    name: str
    where: str  # This is the model's address, or its engine.
    replies: int
    bytes: int
    batches: int  # These are submitted and not yet collected.
    folder: Path

    def remove(self) -> None:
        try:
            shutil.rmtree(self.folder)
        except OSError as error:
            raise ConfigError(f"Cannot remove {self.folder}: {error}") from error


def stored_models(root: Path) -> list[StoredModel]:
    if not (root / f"v{FORMAT}").is_dir():
        raise ConfigError(f"There is no reply store in {root}. Name its folder with store_dir=PATH.")
    folders = sorted(path for path in (root / f"v{FORMAT}").iterdir() if path.is_dir())
    return [_read_folder(folder) for folder in folders]


def _read_folder(folder: Path) -> StoredModel:
    identity = {}
    try:
        identity = {key: str(value) for key, value in json.loads((folder / "model.json").read_bytes()).items()}
    except (OSError, ValueError, AttributeError, RecursionError) as error:
        log.warning("Cannot read %s, so the folder's name stands for the model. %r", folder / "model.json", error)
    files = list(folder.glob("*.jsonl"))
    replies = 0
    for path in files:
        with path.open("rb") as file:
            replies += sum(line.endswith(b"\n") for line in file)
    return StoredModel(
        name=identity.get("name", folder.name),
        where=identity.get("base_url") or identity.get("engine", ""),
        replies=replies,
        bytes=sum(path.stat().st_size for path in files),
        batches=len(list(folder.glob("batches/*.json"))),
        folder=folder,
    )


def stored_model(root: Path, name: str) -> StoredModel:
    """The one model that has this name, or this folder."""
    models = stored_models(root)
    found = [model for model in models if name in (model.name, model.folder.name)]
    if not found:
        raise ConfigError(f"The store has no model {name}. {suggest(name, [model.name for model in models])}")
    if len(found) > 1:
        listed = "".join(f"\n  {model.folder.name} ({model.where}, {model.replies:,} replies)" for model in found)
        raise ConfigError(f"The store has {name} with {len(found)} sets of settings. Name one's folder:{listed}")
    return found[0]
