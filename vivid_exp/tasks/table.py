"""A task whose items are the rows of a table: its definition, finding its data, and turning rows into items."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import JsonValue

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.core.files import CONF_DIR, SAMPLES_DIR, cache_folder
from vivid_exp.core.text import compose, digest
from vivid_exp.core.transcripts import Item
from vivid_exp.data import hub
from vivid_exp.data.columns import Columns, find_column, input_key
from vivid_exp.data.download import Downloads, download
from vivid_exp.data.run_files import item_hashes
from vivid_exp.data.tables import Layout, Row, Table, read_table, rows_where
from vivid_exp.scoring.answers import last_match
from vivid_exp.tasks.saved_answers import SavedAnswers
from vivid_exp.tasks.task import Dataset

_HUB_SETTINGS = ("subset", "split", "revision")
DATA_SETTINGS = ("data", "columns", "where", "encoding", "sheet", "download", "templates", *_HUB_SETTINGS)
_ROLES_OF_ANSWERS = ("prediction", "rating", "baseline")  # These roles are for tables of answers.
Groups = dict[str, tuple[str, ...]]


class FollowUp(NamedTuple):
    """How a model is asked what its reply chose. Each text has {choices}, and {no_choice} for the word for none."""

    one: str
    several: str = ""


@dataclass(frozen=True)
class Definition:
    """A task on a table, as a YAML file, a user's class or a bundled module describes it."""

    name: str
    columns: Mapping[str, str | Sequence[str]]  # Each role has a column, or a list of that column's usual names.
    inputs: Sequence[str]  # These roles tell items apart, and a prompt may show them.
    optional_inputs: Sequence[str] = ()
    shared_by_copies: Sequence[str] = ()  # An example must differ from the item in these. By default, in any input.
    groups: Sequence[str] = ()
    group_labels: Mapping[str, Sequence[str]] = field(default_factory=dict)  # These give known labels their order.
    read_groups: Callable[[Columns, Row], Groups] | None = None  # By default, each group is a column of labels.

    home: Path | None = None  # A user's task has the folder of its file here.
    read_rows: Callable[[], Table | None] = lambda: None  # A user's class may give its rows in place of `data`.
    data: str | None = None
    sheet: str | None = None
    subset: str | None = None
    split: str | None = None
    revision: str | None = None
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)
    downloads: Downloads | None = None
    sample_file: str | None = None
    layout: Layout = field(default_factory=Layout)
    has_subsets: bool = False  # `task.subset` chooses among its own files.
    has_splits: bool = False  # `task.split` chooses a part of its own files, and not only of a Hub data set.

    prompt: str | Mapping[str, str] = "prompt.j2"  # This is a template or its file's name, or those by strategy.
    system: str | None = None
    turns: Sequence[str] = ()
    examples: str | Sequence[str] | None = None
    answer_marker: str | None = None  # A `cot` prompt asks the model to write this before its answer.
    answer_pattern: str | None = None
    reference_pattern: str | None = None
    follow_up: FollowUp | None = None  # By default, this is in English.
    temperature: float | str = 0.0  # A text is a template over the item's inputs.
    max_tokens: int | None = None  # By default, the usual limit for the kind of task applies.
    scorers: Sequence[str] = ()


class AnswerKey:
    """The columns that say what is right, which a prompt may not show. By default, each holds a text."""

    identifies_item = False  # Where this is true, items with equal inputs but other references are no copies.

    def __init__(
        self, roles: Sequence[str], may_be_lists: bool = False, respell: Callable[[str], str] | None = None
    ) -> None:
        """`respell` is applied to each reference that no pattern is applied to."""
        self.respell = respell
        self.roles, self._may_be_lists = roles, may_be_lists
        self.warnings: list[str] = []

    def read(self, columns: Columns, rows: Sequence[Row]) -> list[dict[str, str]]:
        """The fields that each row's item gets."""
        return [{role: columns.text(row, role) for role in self.roles} for row in rows]

    def added_to(self, items: Sequence[Item], columns: Columns, rows: Sequence[Row]) -> list[Item]:
        listed = ["reference"] if self._may_be_lists and "reference" in columns else []
        return [
            replace(item, fields={**item.fields, **fields}, lists={**item.lists, **_lists(columns, row, listed)})
            for item, row, fields in zip(items, rows, self.read(columns, rows), strict=True)
        ]


class TaskTable:
    """A definition's table, opened as the run's settings say."""

    def __init__(
        self,
        definition: Definition,
        settings: Settings,
        key: AnswerKey,
        takes_saved_answers: bool = False,
        judge_sees_images: bool = False,
    ) -> None:
        self.definition, self.settings, self.key = definition, settings, key
        self._judge_sees_images = judge_sees_images
        self.warnings: list[str] = []
        self._hub_source: hub.HubSource | None = None
        self.usual_columns = self._usual_columns(takes_saved_answers)

        task, downloads = settings.task, definition.downloads
        # This names other data than the task's own.
        self._other_data = None if downloads and downloads.folder else task.data
        self.layout = self._layout(task.sheet or (None if self._other_data else definition.sheet))
        self.where = self._where()
        self.saved = None
        if task.predictions:
            self.saved = SavedAnswers(
                settings, self.usual_columns, self.layout, bool(self._other_data), bool(self.where)
            )
        if self.saved and task.sheet and not self._other_data:  # The setting was for the saved answers.
            self.layout = self._layout(definition.sheet)
        self.rows: Sequence[Row]
        if self.saved and self._saved_answers_hold_the_items(self.saved):
            self.columns, self.rows = self.saved.columns, self.saved.item_rows()
            was_filtered = self.saved.run_provenance.get("data", {}).get("where", {}) == self.where
            if not (was_filtered or (self.saved.is_sheet and not task.where)):
                self.rows = self._kept(replace(self.columns.table, rows=list(self.rows))).rows
        else:
            table = self._kept(self._read_data())
            self.columns, self.rows = Columns(table, self.usual_columns, task.columns), table.rows
        self._refuse_idle_hub_settings()

    @property
    def folder(self) -> Path:
        """The templates that the task names are here."""
        usual = self.definition.home or CONF_DIR / "templates" / self.definition.name
        return Path(self.settings.task.templates or usual)

    def path_of(self, name: str) -> Path:
        """Where a file is that the task names."""
        downloads = self.definition.downloads
        if downloads and name in downloads:
            return downloads.path(name)
        return (self.definition.home or Path()) / Path(name).expanduser()

    def _where(self) -> dict[str, Sequence[str]]:
        """`task.where` replaces the task's values for the columns that it names, and null keeps all their rows."""
        where = {column: list(values) for column, values in self.definition.where.items()}
        for column, values in self.settings.task.where.items():
            listed = values if isinstance(values, list) else [values]
            if any(isinstance(value, float) for value in listed):
                raise ConfigError(
                    f"task.where.{column} has a decimal without quotes, so 1.1 cannot be told from 1.10. Quote it as "
                    f"the data writes it, as in \"task.where.{column}='1.10'\"."
                )
            name = next((name for name in where if name.casefold() == column.casefold()), column)
            where[name] = [str(value) for value in listed if value is not None]
        return {column: values for column, values in where.items() if values}

    def _kept(self, table: Table) -> Table:
        """`where` names columns, or roles."""
        places = set(range(len(table.rows)))
        for name, values in self.where.items():
            as_role = [self.settings.task.columns.get(name) or "", *self.usual_columns.get(name, ())]
            if not (column := find_column(table, name, *filter(None, as_role))):
                is_a_runs = self.saved and self.saved.from_a_run and not self._other_data
                remedy = "Name the data too, with task.data=PATH." if is_a_runs else suggest(name, table.columns)
                raise ConfigError(f"{table.path} has no column {name}, which `where` names. {remedy}")
            places &= rows_where(table, column, values)
        if not places:
            raise ConfigError(f"No row of {table.path} meets all of `where`.")
        return replace(table, rows=[table.rows[place] for place in sorted(places)])

    def _saved_answers_hold_the_items(self, saved: SavedAnswers) -> bool:
        # A published benchmark's items are its own, so that answers which lack some are seen to.
        if self._other_data or (self.definition.downloads and not (saved.from_a_run or saved.is_sheet)):
            return False
        return all(role in saved.columns for role in self._roles_to_judge(saved.is_sheet))

    def _usual_columns(self, takes_saved_answers: bool) -> dict[str, Sequence[str]]:
        definition = self.definition
        usual = {role: role for role in ("id", *definition.groups, *self.key.roles)} | dict(definition.columns)
        usual.setdefault("cluster", ())
        roles = [*usual, *_ROLES_OF_ANSWERS] if takes_saved_answers else [*usual]
        if unknown := sorted(self.settings.task.columns.keys() - set(roles)):
            raise ConfigError(f"task.columns.{unknown[0]} is not a role. {suggest(unknown[0], roles)}")
        return {role: [names] if isinstance(names, str) else names for role, names in usual.items()}

    def _layout(self, sheet: str | None) -> Layout:
        task, usual = self.settings.task, self.usual_columns
        names = [*filter(None, task.columns.values()), *chain.from_iterable(usual.values())]
        roles = [*self.definition.inputs, *self.key.roles]
        needed = [[chosen] if (chosen := task.columns.get(role)) else usual[role] for role in roles]
        return replace(self.definition.layout, names=names, encoding=task.encoding, sheet=sheet, needed=needed)

    def _roles_to_judge(self, from_a_sheet: bool) -> list[str]:
        """Saved answers that have these roles too need no other data."""
        definition = self.definition
        roles = [*definition.inputs, *self.key.roles]
        if self._judge_sees_images:
            roles.append("image")
        if definition.turns:  # No table of answers has this role, so a script's items always come from its data.
            roles.append("turns")
        if definition.home and not from_a_sheet:
            roles += definition.groups
        return roles

    def _read_data(self) -> Table:
        task, definition = self.settings.task, self.definition
        if task.data == "sample" and definition.sample_file:
            self.warnings.append("The bundled sample is model-written: its scores are not the benchmark's.")
            return read_table(SAMPLES_DIR / definition.sample_file, self.layout)
        if self._other_data:
            table = self._read_named(self._other_data, Path())
            if definition.downloads and table.path.name == definition.data:
                definition.downloads.check(table.path.name, table.path)
            return table
        if given := definition.read_rows():
            return (
                replace(given, path=Path(f"{definition.name}_{definition.subset}")) if definition.has_subsets else given
            )
        if definition.downloads and definition.data in definition.downloads:
            return read_table(self.path_of(str(definition.data)), self.layout)
        if definition.data:
            return self._read_named(definition.data, definition.home or Path())
        if not task.download.url:
            raise ConfigError(f"{definition.name} names no data. Add `data` to it, or pass task.data=PATH.")
        if not (task.download.sha256 or task.download.git_blob):
            self.warnings.append("The download is not pinned to a version. Report provenance.data.sha256 with a score.")
        return read_table(download(task.download, cache_folder(self.settings.cache_dir)), self.layout)

    def _read_named(self, name: str, folder: Path) -> Table:
        """Reads a Hub data set, or a file whose name is relative to `folder`."""
        if not name.startswith(hub.PREFIX):
            return read_table(folder / Path(name).expanduser(), self.layout)
        task = self.settings.task
        # The definition's subset, split and revision are those of its own data.
        parts = (getattr(task, key) or (None if task.data else getattr(self.definition, key)) for key in _HUB_SETTINGS)
        source = hub.HubSource(name.removeprefix(hub.PREFIX), *parts)
        table, self._hub_source = hub.read_hub(source, folder, self.layout)
        return table

    def _refuse_idle_hub_settings(self) -> None:
        if self._hub_source:
            return
        for key in _HUB_SETTINGS:
            is_of_own_files = {"split": self.definition.has_splits, "subset": self.definition.has_subsets}.get(key)
            if getattr(self.settings.task, key) and not is_of_own_files:
                raise ConfigError(f"task.{key} is for a Hub data set, such as task.data=hf:ORG/NAME. Drop it.")

    def items(self) -> list[Item]:
        return self.with_answer_key(self.items_without_key(), self.columns, self.rows)

    def with_answer_key(self, items: Sequence[Item], columns: Columns, rows: Sequence[Row]) -> list[Item]:
        """The items of these rows, with the fields that say what is right."""
        pattern = self.definition.reference_pattern
        if not pattern or (self.saved and columns is self.saved.columns and self.saved.has_used("reference_pattern")):
            view = columns.with_reference_part(self.key.respell) if self.key.respell else columns
            return self.key.added_to(items, view, rows)
        keyed = self.key.added_to(items, columns.with_reference_part(partial(last_match, pattern)), rows)
        wholes = (compose(columns.cell(row, "reference")) for row in rows)
        return [replace(item, whole_reference=whole) for item, whole in zip(keyed, wholes, strict=True)]

    def items_without_key(self) -> list[Item]:
        definition, columns, rows = self.definition, self.columns, self.rows
        with_images = "image" in definition.columns and (self.settings.asks_model or self._judge_sees_images)
        self._require_columns(with_images)
        items = [
            Item(
                item_id,
                self._inputs(columns, row),
                self._groups(row),
                images=(columns.image(row),) if with_images else (),
                cluster=(compose(columns.cell(row, "cluster")) or None) if "cluster" in columns else None,
                lists=_lists(columns, row, definition.inputs),
            )
            for row, item_id in zip(rows, columns.ids(rows, definition.inputs, self.key.roles), strict=True)
        ]
        for role in definition.optional_inputs:
            if blank := sum(not item.fields[role] for item in items):
                self.warnings.append(f"The {role} is blank in {blank} of {len(items)} items.")
        return _with_one_spelling(items)

    def _require_columns(self, with_images: bool) -> None:
        definition, columns = self.definition, self.columns
        roles = [*definition.inputs, *self.key.roles]
        if definition.home and self.settings.asks_model:  # A bundled task knows columns that its data may lack.
            roles += [*definition.columns, *definition.groups]
        roles += [role for role in self.settings.task.columns if columns.is_named(role)]
        columns.require(*(role for role in roles if role not in ("image", *_ROLES_OF_ANSWERS)))
        if with_images:
            columns.require("image")

    def _inputs(self, columns: Columns, row: Row) -> dict[str, str]:
        optional = self.definition.optional_inputs
        return {
            role: compose(columns.cell(row, role)) if role in optional else columns.text(row, role)
            for role in self.definition.inputs
        }

    def _groups(self, row: Row) -> Groups:
        if self.definition.read_groups:
            return self.definition.read_groups(self.columns, row)
        return {group: self.columns.parts(row, group) for group in self.definition.groups}

    def read_examples(self, path: Path) -> tuple[list[Item], str]:
        """The rows of another table that has the task's columns, and the hash of its file."""
        inputs = self.definition.inputs
        table = read_table(path, replace(self.layout, sheet=None, member=None))
        columns = Columns(table, self.usual_columns, self.settings.task.columns)
        columns.require(*inputs, *self.key.roles)
        examples = [
            Item(item_id, self._inputs(columns, row), lists=_lists(columns, row, inputs))
            for row, item_id in zip(table.rows, columns.ids(table.rows, inputs, self.key.roles), strict=True)
        ]
        return self.with_answer_key(examples, columns, table.rows), table.sha256

    def copy_key(self, item: Item) -> str:
        """A text that is equal for copies of one item."""
        definition = self.definition
        if definition.shared_by_copies:
            return input_key(item.fields[role] for role in definition.shared_by_copies)
        roles = [*definition.inputs, "reference"] if self.key.identifies_item else definition.inputs
        return input_key(item.fields[role] for role in roles)

    def dataset(self, all_items: Sequence[Item], sample: Sequence[Item]) -> Dataset:
        table = self.columns.table
        data: dict[str, JsonValue] = {
            "path": str(table.path),
            "sha256": table.sha256,
            "items": len(all_items),
            **item_hashes((item.id, item.fields.values()) for item in all_items),
        }
        if images := sorted(image for item in all_items for image in item.images):
            data["images_sha256"] = digest([digest(image.hex()) for image in images])
        if self._hub_source:
            data |= {key: getattr(self._hub_source, key) for key in _HUB_SETTINGS}
        downloads = self.definition.downloads
        if downloads:
            data["downloads"] = downloads.hashes
        if self.where:
            data["where"] = {column: [*values] for column, values in self.where.items()}
        if self.definition.has_subsets:
            data["subset"] = self.definition.subset
        label_order = dict(self.definition.group_labels)
        if turns := self.definition.turns:
            label_order["turn"] = [str(number) for number in range(1, len(turns) + 1)]
        warnings = [*self.warnings, *self.key.warnings, *(downloads.warnings if downloads else ())]
        patterns = {key: getattr(self.definition, key) for key in ("answer_pattern", "reference_pattern")}
        provenance = {"data": data, **{key: pattern for key, pattern in patterns.items() if pattern}}
        return Dataset(sample, provenance, self.settings.repeats, label_order, warnings, table)


def _lists(columns: Columns, row: Row, roles: Sequence[str]) -> dict[str, list[Any]]:
    return {role: entries for role in roles if (entries := columns.listed(row, role)) is not None}


def _with_one_spelling(items: list[Item]) -> list[Item]:
    """Labels that differ only in case, such as `Noun` and `noun`, are one group."""
    found = sorted({(group, label) for item in items for group, labels in item.groups.items() for label in labels})
    spelling = {(group, label.casefold()): label for group, label in found}

    def respelt(groups: Mapping[str, tuple[str, ...]]) -> Groups:
        return {
            group: tuple(dict.fromkeys(spelling[group, label.casefold()] for label in labels))
            for group, labels in groups.items()
        }

    return [replace(item, groups=respelt(item.groups)) for item in items]
