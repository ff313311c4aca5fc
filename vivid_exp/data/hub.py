"""A data set from the Hugging Face Hub, or a local folder in its layout, as a table."""

import json
import logging
import os
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.core.files import absolute, as_noted, note_file, to_json, write_atomically
from vivid_exp.core.text import digest
from vivid_exp.data import limits
from vivid_exp.data.arrow import plain_rows
from vivid_exp.data.hub_files import read_rows, typed_rows
from vivid_exp.data.tables import Layout, Row, Table, row_of, table_of_rows

log = logging.getLogger(__name__)

PREFIX = "hf:"
_PLAINLY_A_PATH = re.compile(r"^[./~]|[\\:]|/.*/|/$|^$")  # No name on the Hub has such a form.
_CARDS = ("README.md", ".huggingface.yaml", "dataset_infos.json")
_METADATA = ("metadata.csv", "metadata.jsonl")


@dataclass(frozen=True)
class HubSource:
    name: str
    subset: str | None
    split: str | None
    revision: str | None


@dataclass(frozen=True)
class _Files:
    """All that is needed to read a data set's files without asking `datasets` again."""

    by_split: dict[str, list[str]]  # A split that was not asked for has no files here.
    options: dict[str, Any]
    features: dict[str, Any] | None
    has_pictures_beside: bool
    revision: str | None


def read_hub(source: HubSource, folder: Path, layout: Layout) -> tuple[Table, HubSource]:
    """The table, and its source with the commit and the split that were read. A local name is relative to `folder`."""
    local = absolute(folder / Path(source.name).expanduser())
    title = Path(PREFIX + source.name)
    if local.is_file():
        raise ConfigError(f"{local} is a file, and {PREFIX} takes a folder. Name it without {PREFIX}.")
    if not local.is_dir() and _PLAINLY_A_PATH.search(source.name):
        raise ConfigError(f"There is no folder {local}, which {title} names.")
    if local.is_dir() and source.revision:
        raise ConfigError(f"{local} is a folder, so it has no revisions. Drop task.revision.")
    import datasets

    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # Counting a download would contact a host other than the Hub.
    try:
        if (local / "dataset_dict.json").is_file() or (local / "state.json").is_file():
            rows, source = _read_saved(source, local)
        elif local.is_dir():
            rows, source = _read_folder(source, local, layout)
        else:
            rows, source = _read_remote(source, layout)
    except ConfigError:
        raise
    except Exception as error:  # The library passes on the errors of its builders and of its HTTP client.
        cause = " ".join(str(error.__cause__ or error).split())[:600]
        raise ConfigError(f"Cannot load {title}: {cause}\nCheck task.subset, task.split and task.revision.") from error
    return table_of_rows([replace(row, line=line) for line, row in enumerate(rows, start=1)], title), source


def _read_saved(source: HubSource, local: Path) -> tuple[list[Row], HubSource]:
    """Read what `save_to_disk` wrote. Only the splits that are asked for are opened, so a run's copy needs no more."""
    import datasets

    def rows_of(split: str) -> list[Row]:
        found = datasets.load_from_disk(str(local / split))
        for name in ("state.json", "dataset_info.json", *(Path(file["filename"]).name for file in found.cache_files)):
            note_file(local / split / name)
        return _prepared_rows(found, source)

    if source.subset:
        log.warning("%s has no subsets to choose from, so task.subset changes nothing.", local)
    listing = local / "dataset_dict.json"
    if not listing.is_file():
        if source.split:
            log.warning("%s has no splits to choose from, so task.split changes nothing.", local)
        return rows_of(""), source
    note_file(listing)
    return _rows_of_chosen_splits(source, json.loads(listing.read_bytes())["splits"], rows_of)


def _read_folder(source: HubSource, local: Path, layout: Layout) -> tuple[list[Row], HubSource]:
    import datasets

    def as_named(file: str) -> Path:
        """`datasets` follows links, and a run must find the files under the name that it was given."""
        path = Path(file)
        real = local.resolve()
        return local / path.relative_to(real) if path.is_relative_to(real) else path

    def paths_in(by_split: Any) -> list[Path]:
        paths = [as_named(file) for files in by_split.values() for file in files]
        return [path for path in paths if path.is_file()]

    builder = datasets.load_dataset_builder(str(local), source.subset)
    if files := _files_of(builder, source):
        named = {split: [str(as_named(file)) for file in found] for split, found in files.by_split.items()}
        result = _read_files(source, replace(files, by_split=named), layout)
    else:
        result = _read_prepared(source, builder)
        for path in paths_in(builder.config.data_files):
            note_file(path)
    cards = [local / name for name in _CARDS if (local / name).is_file()]
    for card in cards:
        note_file(card)
    if cards:
        # `datasets` refuses a folder that lacks a file of the card's first subset, or of the chosen one. A run's copy
        # of the folder therefore needs those files too.
        first = builder.BUILDER_CONFIGS[0].data_files
        if hasattr(first, "resolve"):
            first = first.resolve(str(local.resolve()))
        for path in (*paths_in(first), *paths_in(builder.config.data_files)):
            if not as_noted(path):  # An empty file will do, unless `datasets` has to look inside it.
                note_file(path, content=None if path.suffix == ".zip" else bytes)
    return result


def _read_remote(source: HubSource, layout: Layout) -> tuple[list[Row], HubSource]:
    import datasets
    from huggingface_hub import HfApi, constants

    if constants.HF_HUB_OFFLINE:
        return _read_cached(source, layout)
    pinned = replace(source, revision=HfApi().dataset_info(source.name, revision=source.revision, timeout=30).sha)
    builder = datasets.load_dataset_builder(source.name, source.subset, revision=pinned.revision)
    files = _files_of(builder, pinned)
    if not files:
        return _read_prepared(pinned, builder)
    downloaded = datasets.DownloadManager(record_checksums=False).download(files.by_split)
    files = replace(files, by_split={split: list(map(str, found)) for split, found in downloaded.items()})
    for asked in (source, pinned):
        with suppress(OSError):  # A cache that many people share may be read-only.
            write_atomically(_listing_path(asked), to_json(asdict(files)))
    return _read_files(pinned, files, layout)


def _listing_path(source: HubSource) -> Path:
    """Without the Hub, `datasets` cannot say which files make a split, so its last answer is kept in its cache."""
    import datasets

    return Path(datasets.config.HF_DATASETS_CACHE, "vivid-exp", f"{digest(asdict(source))[:32]}.json")


def _read_cached(source: HubSource, layout: Layout) -> tuple[list[Row], HubSource]:
    import datasets
    from huggingface_hub import constants

    log.warning("The Hub is not asked for the commit of %s, since HF_HUB_OFFLINE is set.", source.name)
    for asked in (source, replace(source, split=None)):
        listing = _listing_path(asked)
        if listing.is_file():
            return _read_files(source, _Files(**json.loads(listing.read_bytes())), layout)
    cached = datasets.load_dataset_builder(source.name, source.subset, revision=source.revision)
    if not re.search("csv|json", str(cached.info.builder_name)):
        return _read_prepared(source, cached)
    # `datasets` has converted the cached values, so the raw files are looked for in the Hub's cache, by their commit.
    commit = source.revision if re.fullmatch("[0-9a-f]{40}", source.revision or "") else Path(cached.cache_dir).name
    snapshot = Path(constants.HF_HUB_CACHE, f"datasets--{source.name.replace('/', '--')}", "snapshots", str(commit))
    if snapshot.is_dir():
        with suppress(FileNotFoundError, ValueError):
            builder = datasets.load_dataset_builder(str(snapshot), source.subset)
            if files := _files_of(builder, replace(source, revision=commit)):
                return _read_files(source, files, layout)
    raise ConfigError(
        f"The cache has {PREFIX}{source.name} only as `datasets` converted it, in which 007 may have become 7. "
        "Run once without HF_HUB_OFFLINE, or download the files and name their folder."
    )


def _files_of(builder: Any, source: HubSource) -> _Files | None:
    """Return None where `datasets` has to make the rows, as for Arrow files or a filtered Parquet file."""
    config = builder.config
    options = {}
    by_split = {str(split): list(map(str, files)) for split, files in (config.data_files or {}).items()}
    names = {Path(file).name for files in by_split.values() for file in files}
    match builder.name:
        case "csv":
            usual = type(config)().pd_read_csv_kwargs
            options = {key: value for key, value in config.pd_read_csv_kwargs.items() if value != usual.get(key)}
            options.pop("chunksize", None)
            if options == {"sep": "\t"} and all(".tsv" in name.lower() for name in names):
                options = {}  # `datasets` adds this by itself.
        case "json":
            options = {"field": config.field, "encoding": None if config.encoding == "utf-8" else config.encoding}
        case "parquet" if config.columns is None and config.filters is None:
            pass
        case "imagefolder" if names & {*_METADATA} and not (config.drop_metadata or config.filters):
            if any(name.endswith(".zip") for name in names):
                return None
        case _:
            return None
    wanted = _splits_in(_chosen_split(source, by_split))
    by_split = {split: files if split in wanted else [] for split, files in by_split.items()}
    features = config.features or builder.info.features
    return _Files(by_split, options, features and features.to_dict(), builder.name == "imagefolder", source.revision)


def _read_files(source: HubSource, files: _Files, layout: Layout) -> tuple[list[Row], HubSource]:
    import datasets

    features = datasets.Features.from_dict(files.features) if files.features else None

    def rows_of(split: str) -> list[Row]:
        paths = [Path(file) for file in files.by_split[split]]
        if not files.has_pictures_beside:
            return read_rows(paths, files.options, features, layout)
        tables = [path for path in paths if path.name in _METADATA]
        for path in paths:
            note_file(path)
        return list(map(_with_pictures, read_rows(tables, {}, features, layout)))

    return _rows_of_chosen_splits(replace(source, revision=files.revision), files.by_split, rows_of)


def _with_pictures(row: Row) -> Row:
    """In a folder of pictures, `file_name` gives the column `image`, and `x_file_name` the column `x`."""
    assert row.origin
    folder = row.origin[0].parent.resolve()
    pictures: dict[str, object] = {}
    for name, cell in row.cells.items():
        match = re.fullmatch(r"(?:(.+)_)?file_name(s?)", name)
        if not (cell and match):
            continue
        column, plural = match.groups()
        files = getattr(cell, "value", [cell])
        paths = [os.path.normpath(folder / file.replace("\\", "/")) for file in files]
        pictures[column or f"image{plural}"] = paths if plural else paths[0]
    return replace(row, cells={**row.cells, **row_of(row.line, pictures).cells})


def _read_prepared(source: HubSource, builder: Any) -> tuple[list[Row], HubSource]:
    """Have `datasets` make the rows, for files that our readers cannot read."""
    builder.download_and_prepare()
    splits = list(map(str, builder.info.splits))
    files = [file for found in (builder.config.data_files or {}).values() for file in found]
    has_metadata = builder.name.endswith("folder") and len(builder.info.features.keys() - {"label"}) > 1
    if has_metadata and not any(file.endswith(".parquet") for file in files):
        problem = "is read by `datasets`, which may turn 007 into 7. Unzip the pictures, or save it as Parquet."
        log.warning("The metadata of %s%s %s", PREFIX, source.name, problem)
    return _rows_of_chosen_splits(source, splits, lambda split: _prepared_rows(builder.as_dataset(split), source))


def _prepared_rows(found: Any, source: HubSource) -> list[Row]:
    title = Path(PREFIX + source.name)
    limits.refuse_beyond(limits.BYTES, found.data.nbytes, "bytes", title)
    return typed_rows(plain_rows(found.with_format("arrow")[:]), found.features, title)


def _splits_in(choice: str) -> list[str]:
    """A choice may join and slice splits, as in `train[:100]+test`."""
    return [part.partition("[")[0].strip() for part in choice.split("+")]


def _chosen_split(source: HubSource, splits: Collection[str]) -> str:
    choice = source.split or ""
    if not choice and len(splits) == 1:
        [choice] = splits
    if choice == "all":
        choice = "+".join(splits)
    if unknown := [split for split in _splits_in(choice) if split not in splits]:
        raise ConfigError(f"Name a split of {PREFIX}{source.name} with task.split=NAME. {suggest(unknown[0], splits)}")
    return choice


def _rows_of_chosen_splits(
    source: HubSource, splits: Collection[str], rows_of: Callable[[str], list[Row]]
) -> tuple[list[Row], HubSource]:
    import datasets

    choice = _chosen_split(source, splits)
    rows = {split: rows_of(split) for split in _splits_in(choice)}
    sizes = {split: len(found) for split, found in rows.items()}
    parts: Iterable[Any] = datasets.ReadInstruction.from_spec(choice).to_absolute(sizes)
    chosen = [row for part in parts for row in rows[part.splitname][part.from_ : part.to]]
    return chosen, replace(source, split=source.split or choice)
