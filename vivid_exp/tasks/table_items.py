"""The half of a table's task that finds the data, and turns its rows into items."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.core.files import CONF_DIR, SAMPLES_DIR, cache_folder
from vivid_exp.core.grader_view import BASELINE
from vivid_exp.core.text import compose, digest
from vivid_exp.core.transcripts import Item, Transcript
from vivid_exp.data import hub
from vivid_exp.data.columns import Columns, input_key
from vivid_exp.data.download import download
from vivid_exp.data.ratings import AGREEMENT_FILE, find_sheets, read_kept_ratings, read_sheets
from vivid_exp.data.run_files import item_hashes
from vivid_exp.data.sampling import draw_sample
from vivid_exp.data.tables import Layout, Row, Table, read_table
from vivid_exp.scoring.registry import as_configured
from vivid_exp.scoring.scorer import Scorer, TaskContext
from vivid_exp.tasks.baseline import Baseline
from vivid_exp.tasks.saved_answers import SavedAnswers
from vivid_exp.tasks.task import Task

_OF_ANSWERS = ("prediction", "rating", "baseline")  # These roles are for tables of answers.
_HUB_SETTINGS = ("subset", "split", "revision")


class TableItems(Task):
    data_settings: tuple[str, ...] = ("data", "columns", "encoding", "sheet", "download", "templates", *_HUB_SETTINGS)
    columns: Mapping[str, str | Sequence[str]] = {}  # Each role has a column, or a list of that column's usual names.
    inputs: Sequence[str] = ()  # These roles tell items apart, and a prompt may show them.
    optional_inputs: Sequence[str] = ()
    shared_by_copies: Sequence[str] = ()  # An example must differ from the item in these. By default, in any input.
    groups: Sequence[str] = ()
    group_labels: Mapping[str, Sequence[str]] = {}  # These give the order of the labels that are known beforehand.
    sample_file: str | None = None
    sheet: str | None = None
    subset: str | None = None
    split: str | None = None
    revision: str | None = None
    layout = Layout()

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        task = settings.task
        self._hub_source: hub.HubSource | None = None
        context = TaskContext(self.name, settings, self.folder, self.inputs, self.columns)
        self.scorer = as_configured(self.make_scorer(context))
        usual = self._usual_columns()
        columns, rows = self._find_rows(usual)
        self.table, self.all_items = columns.table, self.read_items(columns, rows)
        for key in _HUB_SETTINGS:
            if getattr(task, key) not in (None, "dev") and key not in self.options and not self._hub_source:
                raise ConfigError(f"task.{key} is for a Hub data set, such as task.data=hf:ORG/NAME. Drop it.")
        self.scorer.prepare(self.all_items, self.copy_key)
        self.items = draw_sample(self._items_to_ask(), settings.limit, settings.seed)
        self.baseline = None
        if settings.judge.baseline and not settings.judge.audit:
            self.baseline = Baseline(settings, usual, self.layout)
            self.baseline.match(self.all_items, self.items, self.inputs)
            self.baseline_name = self.baseline.name

    def _find_rows(self, usual: Mapping[str, Sequence[str]]) -> tuple[Columns, Sequence[Row]]:
        """The rows of the data, or of the saved answers if those hold all that is needed."""
        task = self.settings.task
        names = [*filter(None, task.columns.values()), *chain.from_iterable(usual.values())]
        roles = [role for role in (*self.inputs, *self.scorer.answer_roles) if role in usual]
        needed = [[chosen] if (chosen := task.columns.get(role)) else usual[role] for role in roles]
        sheet = task.sheet or (None if task.data else self.sheet)
        self.layout = replace(self.layout, names=names, encoding=task.encoding, sheet=sheet, needed=needed)
        self.saved = saved = SavedAnswers(self.settings, usual, self.layout) if task.predictions else None
        if saved and task.sheet and not task.data:  # The setting was for the saved answers.
            self.layout = replace(self.layout, sheet=self.sheet)
        if saved and saved.holds_its_items(self.needed_to_judge(saved.is_sheet)):
            return saved.columns, saved.item_rows()
        return Columns(table := self.read_data(), usual, task.columns), table.rows

    def _items_to_ask(self) -> Sequence[Item]:
        """All the items, or those that a saved run answered, or those that people rated on a saved sheet."""
        saved, declared = self.saved, self.scorer.declaration()
        if self.scorer.scores_saved_answers and declared.scale:
            paths = [self.settings.task.ratings, str(saved.columns.table.path) if saved and saved.is_sheet else None]
            sheets = find_sheets([*filter(None, paths)])
            if [path.name for path in sheets[:1]] == [AGREEMENT_FILE]:
                self.sheets = read_kept_ratings(sheets[0], declared.scale)
            else:
                self.sheets = read_sheets(sheets, declared.scale, self.layout, declared.of_pairs)
        if not saved:
            return self.all_items
        if not self.scorer.gives_scores:
            raise ConfigError("task.predictions with judge=none leaves nothing to do. Choose a judge.")
        self.repeats = saved.match(self.all_items, self.inputs, declared.scale)
        return (self.sheets and saved.rated_items(self.all_items, self.sheets)) or saved.own_items(self.all_items)

    @property
    def folder(self) -> Path:
        """The files that the task names are here."""
        return Path(self.settings.task.templates or CONF_DIR / "templates" / self.name)

    def make_scorer(self, context: TaskContext) -> Scorer:
        return self.scorer_type(self.scorer_keys, context)

    def _usual_columns(self) -> dict[str, Sequence[str]]:
        usual = {role: role for role in ("id", *self.groups, *self.scorer_keys.roles)} | dict(self.columns)
        usual.setdefault("cluster", ())
        roles = [*usual, *(_OF_ANSWERS if self.scorer.scores_saved_answers else [])]
        if unknown := sorted(self.settings.task.columns.keys() - set(roles)):
            raise ConfigError(f"task.columns.{unknown[0]} is not a role. {suggest(unknown[0], roles)}")
        return {role: [names] if isinstance(names, str) else names for role, names in usual.items()}

    def required_roles(self) -> list[str]:
        return [*self.inputs, *self.scorer.answer_roles]

    def needed_to_judge(self, from_a_sheet: bool) -> list[str]:
        """Saved answers that have these roles too need no other data."""
        return [*self.inputs, *self.scorer.answer_roles, *(["image"] if self._judge_sees_images else [])]

    @property
    def _judge_sees_images(self) -> bool:
        return self.settings.judge.model.chosen and self.scorer_keys.shows_images(self.settings.judge)

    def read_data(self) -> Table:
        task = self.settings.task
        if task.data == "sample" and self.sample_file:
            self.warnings.append("The bundled sample is model-written: its scores are not the benchmark's.")
            return read_table(SAMPLES_DIR / self.sample_file, self.layout)
        if task.data:
            return self.read_named(task.data, Path())
        if not task.download.url:
            raise ConfigError(f"{self.name} names no data. Add `data` to it, or pass task.data=PATH.")
        if not (task.download.sha256 or task.download.git_blob):
            self.warnings.append("The download is not pinned to a version. Report provenance.data.sha256 with a score.")
        return read_table(download(task.download, cache_folder(self.settings.cache_dir)), self.layout)

    def read_named(self, name: str, folder: Path) -> Table:
        """Reads a Hub data set, or a file whose name is relative to `folder`."""
        if not name.startswith(hub.PREFIX):
            return read_table(folder / Path(name).expanduser(), self.layout)
        task = self.settings.task
        parts = (getattr(task, key) or (None if task.data else getattr(self, key)) for key in _HUB_SETTINGS)
        source = hub.HubSource(name.removeprefix(hub.PREFIX), *parts)
        table, self._hub_source = hub.read_hub(source, folder, self.layout)
        return table

    def read_items(self, columns: Columns, rows: Sequence[Row]) -> list[Item]:
        with_images = "image" in self.columns and (self.settings.asks_model or self._judge_sees_images)
        named = [role for role, name in self.settings.task.columns.items() if name and columns.is_named(role)]
        columns.require(*(role for role in (*self.required_roles(), *named) if role not in ("image", *_OF_ANSWERS)))
        if with_images:
            columns.require("image")
        ids, clustered = columns.ids(rows, self.inputs, self.scorer.answer_roles), "cluster" in columns
        bare = [
            Item(
                item_id,
                self.read_inputs(columns, row),
                self.read_groups(columns, row),
                (columns.image(row),) if with_images else (),
                (compose(columns.cell(row, "cluster")) or None) if clustered else None,
                _lists(columns, row, self.inputs),
            )
            for row, item_id in zip(rows, ids, strict=True)
        ]
        for role in self.optional_inputs:
            if blank := sum(not item.fields[role] for item in bare):
                self.warnings.append(f"The {role} is blank in {blank} of {len(bare)} items.")
        return self.with_answer_keys(_with_one_spelling(bare), columns, rows)

    def with_answer_keys(self, items: Sequence[Item], columns: Columns, rows: Sequence[Row]) -> list[Item]:
        """The items of these rows, with the fields that say what is right."""
        listed = ["reference"] if self.scorer.scores_saved_answers and "reference" in columns else []
        return [
            replace(item, fields={**item.fields, **key}, lists={**item.lists, **_lists(columns, row, listed)})
            for item, row, key in zip(items, rows, self.scorer.read_answer_keys(columns, rows), strict=True)
        ]

    def read_examples(self, path: Path) -> tuple[list[Item], str]:
        """The rows of another table that has the task's columns, and the hash of its file."""
        table = read_table(path, replace(self.layout, sheet=None, member=None))
        columns = Columns(table, self._usual_columns(), self.settings.task.columns)
        columns.require(*self.inputs, *self.scorer.answer_roles)
        ids = columns.ids(table.rows, self.inputs, self.scorer.answer_roles)
        examples = [
            Item(item_id, self.read_inputs(columns, row), lists=_lists(columns, row, self.inputs))
            for row, item_id in zip(table.rows, ids, strict=True)
        ]
        return self.with_answer_keys(examples, columns, table.rows), table.sha256

    def read_inputs(self, columns: Columns, row: Row) -> dict[str, str]:
        return {
            role: compose(columns.cell(row, role)) if role in self.optional_inputs else columns.text(row, role)
            for role in self.inputs
        }

    def read_groups(self, columns: Columns, row: Row) -> dict[str, tuple[str, ...]]:
        return {group: columns.parts(row, group) for group in self.groups}

    def in_order(self, group: str, labels: Sequence[str]) -> list[str]:
        return [label for label in self.group_labels.get(group, sorted(labels)) if label in labels]

    def copy_key(self, item: Item) -> str:
        if self.shared_by_copies:
            return input_key(item.fields[role] for role in self.shared_by_copies)
        return self.scorer.copy_key(item, input_key(item.fields[role] for role in self.inputs))

    def transcripts(self) -> list[Transcript]:
        transcripts = super().transcripts()
        for own in transcripts if self.baseline else ():
            own.item = replace(own.item, fields={**own.item.fields, **self.baseline_fields(own.item, own.repeat)})
        return transcripts

    def baseline_fields(self, item: Item, repeat: int) -> dict[str, str]:
        assert self.baseline
        return {BASELINE: self.baseline.of(item, repeat)}

    def provenance(self) -> dict[str, JsonValue]:
        data: dict[str, JsonValue] = {
            "path": str(self.table.path),
            "sha256": self.table.sha256,
            "items": len(self.all_items),
            **item_hashes((item.id, item.fields.values()) for item in self.all_items),
        }
        if images := sorted(image for item in self.all_items for image in item.images):
            data["images_sha256"] = digest([digest(image.hex()) for image in images])
        if self._hub_source:
            data |= {key: getattr(self._hub_source, key) for key in _HUB_SETTINGS}
        found: dict[str, JsonValue] = {"data": data}
        if self.saved:
            found["predictions"] = self.saved.provenance()
        if self.baseline:
            found["baseline"] = self.baseline.provenance()
        return found


def _lists(columns: Columns, row: Row, roles: Sequence[str]) -> dict[str, list[Any]]:
    return {role: entries for role in roles if (entries := columns.listed(row, role)) is not None}


def _with_one_spelling(items: list[Item]) -> list[Item]:
    """Labels that differ only in case, such as `Noun` and `noun`, are one group."""
    found = sorted({(group, label) for item in items for group, labels in item.groups.items() for label in labels})
    spelling = {(group, label.casefold()): label for group, label in found}

    def respelt(group: str, labels: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(spelling[group, label.casefold()] for label in labels))

    return [replace(item, groups={name: respelt(name, own) for name, own in item.groups.items()}) for item in items]
