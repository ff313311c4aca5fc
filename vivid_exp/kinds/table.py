"""A task whose items are the rows of a table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from vivid_exp.data.columns import Columns, input_key
from vivid_exp.data.download import download
from vivid_exp.data.sampling import draw_sample
from vivid_exp.data.tables import Layout, Row, Table, read_table, table_of
from vivid_exp.errors import ConfigError, suggest
from vivid_exp.files import CONF_DIR, SAMPLES_DIR, cache_folder
from vivid_exp.kinds.prompts import Prompts, Wording
from vivid_exp.kinds.task import Task
from vivid_exp.settings import Settings
from vivid_exp.text import compose, digest
from vivid_exp.types import Item


class TableTask(Task):
    # docs/own_benchmark.md describes these to users.
    data: str | None = None
    columns: Mapping[str, str | Sequence[str]] = {}  # by role, the column or its usual names
    groups: Sequence[str] = ()
    prompt: str | Mapping[str, str] = "prompt.j2"
    answer_marker: str | None = None  # what a `cot` prompt asks the model to write before its answer

    inputs_taken: tuple[str, ...] = ("data", "columns", "encoding", "download")
    home: Path | None = None  # of the files that it names; for a bundled task, its templates' folder
    sample_file: str | None = None
    layout = Layout()
    group_labels: Mapping[str, Sequence[str]] = {}  # where they are known beforehand
    inputs: Sequence[str] = ()  # the roles that tell items apart, and that a prompt may show
    shared_by_copies: Sequence[str] = ()  # an example must differ from the item in these; by default, `inputs`
    prompt_variables: Sequence[str] = ()
    prompts: Prompts

    def read_rows(self) -> Iterable[Mapping[str, object]] | None:
        """Rows from anywhere, in place of the file `data`."""
        return None

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.folder = self.home or CONF_DIR / "templates" / self.name
        usual = {"id": "id", **{group: group for group in self.groups}, **self.columns}
        self.usual_columns = {role: [names] if isinstance(names, str) else names for role, names in usual.items()}
        roles = [*usual, *(["prediction", "rating"] if "predictions" in self.inputs_taken else [])]
        if unknown := sorted(settings.task.columns.keys() - set(roles)):
            raise ConfigError(f"task.columns.{unknown[0]} is not a role. {suggest(unknown[0], roles)}")
        names = [*filter(None, settings.task.columns.values()), *chain.from_iterable(self.usual_columns.values())]
        self.layout = replace(self.layout, names=names, encoding=settings.task.encoding)
        self.all_items = self.read_items(*self.source())
        self.items = draw_sample(self.all_items, settings.limit, settings.seed)

    def source(self) -> tuple[Columns, Sequence[Row]]:
        table = self.read_data()
        return Columns(table, self.usual_columns, self.settings.task.columns), table.rows

    def read_data(self) -> Table:
        task = self.settings.task
        if task.data == "sample" and self.sample_file:
            self.warnings.append("The bundled sample is model-written: its scores are not the benchmark's.")
            return read_table(SAMPLES_DIR / self.sample_file, self.layout)
        if task.data:
            return read_table(Path(task.data).expanduser(), self.layout)
        method = f"{type(self).__name__}.read_rows()"
        try:
            if (rows := self.read_rows()) is not None:
                return table_of(rows, Path(self.folder, method))
        except ConfigError:
            raise
        except Exception as error:  # the user's code may raise anything
            raise ConfigError(f"{method} must give a mapping for each row, but: {error!r}") from error
        if self.data:
            return read_table(self.folder / Path(self.data).expanduser(), self.layout)
        if not task.download.url:
            raise ConfigError(f"{self.name} names no data. Add `data` to it, or pass task.data=PATH.")
        if not (task.download.sha256 or task.download.git_blob):
            self.warnings.append("The download is not pinned to a version. Report provenance.data.sha256 with a score.")
        return read_table(download(task.download, cache_folder(self.settings.cache_dir)), self.layout)

    def read_items(self, columns: Columns, rows: Sequence[Row]) -> list[Item]:
        self.table = columns.table
        with_images = "image" in self.columns and self.asks_model
        named = [role for role in self.usual_columns if columns.is_named(role)]
        if self.home:  # a bundled task's other columns are optional
            named += [*self.columns, *self.groups] if self.asks_model else self.inputs
        columns.require(*self.inputs, *self.answer_roles(), *(role for role in named if role != "image"))
        if with_images:
            columns.require("image")
        items = [
            Item(
                id=item_id,
                fields=self.read_fields(columns, row),
                groups=self.read_groups(columns, row),
                images=(columns.image(row),) if with_images else (),
            )
            for row, item_id in zip(rows, columns.ids(rows, self.inputs, self.answer_roles()), strict=True)
        ]
        for role in self.inputs[1:]:
            if blank := sum(not item.fields[role] for item in items):
                self.warnings.append(f"The {role} is blank in {blank} of {len(items)} items.")
        return _with_one_spelling(items)

    def answer_roles(self) -> Sequence[str]:
        """The columns that hold what is right, which a prompt may not show."""
        return ["reference"] if "reference" in self.columns else []

    def read_inputs(self, columns: Columns, row: Row) -> dict[str, str]:
        required = self.inputs[:1] if self.home else self.inputs  # a user's later inputs may be optional
        return {
            role: columns.text(row, role) if role in required else compose(columns.cell(row, role))
            for role in self.inputs
        }

    def read_fields(self, columns: Columns, row: Row) -> dict[str, str]:
        return self.read_inputs(columns, row) | {role: columns.text(row, role) for role in self.answer_roles()}

    def read_groups(self, columns: Columns, row: Row) -> dict[str, tuple[str, ...]]:
        return {group: columns.parts(row, group) for group in self.groups}

    def in_order(self, group: str, labels: list[str]) -> list[str]:
        return [label for label in self.group_labels.get(group, sorted(labels)) if label in labels]

    def load_prompts(self, required: Sequence[str]) -> None:
        if "image" in self.columns and self.settings.prompt.shots:
            raise ConfigError(f"{self.name} has images, so it takes no examples. Use prompt=zero_shot.")
        wording = Wording(self.prompt, self.folder, [*self.inputs, *self.prompt_variables], required)
        self.prompts = Prompts(self.settings, wording, self.all_items, self.copy_key, self.show)

    def copy_key(self, item: Item) -> str:
        return input_key(item.fields[role] for role in self.shared_by_copies or self.inputs)

    def show(self, item: Item) -> dict[str, Any]:
        """An item as a template gets it. Only an example keeps its `reference`."""
        return dict(item.fields)

    @property
    def marker(self) -> str | None:
        return self.answer_marker if self.settings.prompt.strategy == "cot" else None

    def provenance(self) -> dict[str, Any]:
        data = {
            "path": str(self.table.path),
            "sha256": self.table.sha256,
            "items": len(self.all_items),
            # Equal for equal items, whatever the file's format and row order.
            "content_sha256": digest(sorted(list(item.fields.values()) for item in self.all_items)),
        }
        if images := sorted(image for item in self.all_items for image in item.images):
            data["images_sha256"] = digest([digest(image.hex()) for image in images])
        return {"data": data, **({"prompt": self.prompts.provenance()} if self.asks_model else {})}


def _with_one_spelling(items: list[Item]) -> list[Item]:
    """`Noun` and `noun` are one group."""
    found = sorted({(group, label) for item in items for group, labels in item.groups.items() for label in labels})
    spelling = {(group, label.casefold()): label for group, label in found}

    def respelt(group: str, labels: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(spelling[group, label.casefold()] for label in labels))

    return [replace(item, groups={name: respelt(name, own) for name, own in item.groups.items()}) for item in items]
