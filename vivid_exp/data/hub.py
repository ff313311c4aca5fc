"""A data set from the Hugging Face Hub, or a local folder in its layout, as a table."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.data import limits
from vivid_exp.data.cell_formats import whole
from vivid_exp.data.tables import Table, table_of

log = logging.getLogger(__name__)

PREFIX = "hf:"


@dataclass(frozen=True)
class HubSource:
    name: str
    subset: str | None
    split: str | None
    revision: str | None


def read_hub(source: HubSource, folder: Path) -> tuple[Table, HubSource]:
    """The table, and its source with the commit and the split that were read. A local name is relative to `folder`."""
    import datasets

    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # The count is a request to another host than the Hub.
    local, title = folder / Path(source.name).expanduser(), Path(PREFIX + source.name)
    if local.is_dir() and source.revision:
        raise ConfigError(f"{local} is a folder, so it has no revisions. Drop task.revision.")
    try:
        if not local.is_dir():
            source = replace(source, revision=_commit(source))
        name = str(local) if local.is_dir() else source.name
        if (local / "dataset_dict.json").is_file() or (local / "state.json").is_file():
            found = datasets.load_from_disk(name)
        else:
            found = datasets.load_dataset(name, source.subset, split=source.split, revision=source.revision)
    except Exception as error:  # The library passes on the errors of its builders and of its HTTP client.
        cause = " ".join(str(error.__cause__ or error).split())[:600]
        raise ConfigError(f"Cannot load {title}: {cause}\nCheck task.subset, task.split and task.revision.") from error
    if isinstance(found, datasets.DatasetDict):
        split = source.split or (next(iter(found)) if len(found) == 1 else "")
        if split not in found:
            raise ConfigError(f"Name a split of {title} with task.split=NAME. {suggest(split, map(str, found))}")
        source, found = replace(source, split=str(split)), found[split]
    limits.refuse_beyond(limits.BYTES, found.data.nbytes, "bytes", title)

    def plain(value: Any, feature: Any) -> Any:
        """A class label is saved as its number from 0, which would be misread as a number from 1."""
        if isinstance(value, list) and hasattr(feature, "feature"):
            return [plain(entry, feature.feature) for entry in value]
        if isinstance(feature, datasets.ClassLabel) and value is not None:
            return feature.int2str(value) if value >= 0 else None
        return (value["bytes"] or value["path"]) if isinstance(feature, datasets.Image) and value else whole(value)

    rows = found.with_format("arrow")[:].to_pylist()
    features = found.features
    return table_of(({k: plain(value, features[k]) for k, value in row.items()} for row in rows), title), source


def _commit(source: HubSource) -> str | None:
    from huggingface_hub import HfApi, constants

    if constants.HF_HUB_OFFLINE:
        log.warning("The Hub is not asked for the commit of %s, since HF_HUB_OFFLINE is set.", source.name)
        return source.revision
    return HfApi().dataset_info(source.name, revision=source.revision, timeout=30).sha
