"""A task in which the model writes an answer, and a judge scores it against a reference."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from vivid_exp.answers import read_answer
from vivid_exp.asking import Asker
from vivid_exp.data.columns import Columns
from vivid_exp.data.download import download
from vivid_exp.data.predictions import Predictions, SavedAnswer
from vivid_exp.data.sampling import Examples, draw_sample
from vivid_exp.data.tables import Row, read_table
from vivid_exp.errors import ConfigError, suggest
from vivid_exp.files import SAMPLES_DIR, cache_folder
from vivid_exp.judging.judge import Judge
from vivid_exp.judging.rubric import Rubric
from vivid_exp.settings import Settings
from vivid_exp.templates import Template, bundled_template
from vivid_exp.types import ANSWERED, Answer, Item, Record, Scale, Status

log = logging.getLogger(__name__)


class JudgedTask(ABC):
    scale: ClassVar[Scale]
    input_role: ClassVar[str]
    usual_columns: ClassVar[Mapping[str, Sequence[str]]]  # by role
    group_labels: ClassVar[Mapping[str, Sequence[str]]]
    sample_file: ClassVar[str]
    final_answer_marker: ClassVar[str]  # what a `cot` prompt asks the model to write before its answer

    @abstractmethod
    def read_groups(self, columns: Columns, row: Row) -> dict[str, tuple[str, ...]]: ...

    @abstractmethod
    def make_rubric(self, template: Template, strategy: str) -> Rubric: ...

    def __init__(self, settings: Settings) -> None:
        self._settings, task, prompt = settings, settings.task, settings.prompt
        roles = [*self.usual_columns, "prediction"]
        if unknown := sorted(task.columns.keys() - set(roles)):
            raise ConfigError(f"task.columns.{unknown[0]} is not a role. {suggest(unknown[0], roles)}")
        self.predictions = None
        if task.predictions:
            self.predictions = Predictions(Path(task.predictions).expanduser(), self.usual_columns, task.columns)
        self.all_items = self._read_items()
        self.items = draw_sample(self.all_items, settings.limit, settings.seed)
        self.repeats = settings.repeats
        self.templates: dict[str, Template] = {}

        self._saved: Mapping[tuple[str, int], SavedAnswer] = {}
        if self.predictions:
            self._saved = self.predictions.match(self.all_items, self.input_role)
            if self.predictions.repeats > 1 and self.repeats not in (1, self.predictions.repeats):
                raise ConfigError(f"{task.predictions} holds {self.predictions.repeats} repeats. Drop repeats.")
            self.repeats = max(self.repeats, self.predictions.repeats)
        else:
            self.examples = Examples(self.all_items, prompt.shots, settings.seed, self.input_role)
            # The reference is not offered, so that no template can give the answer away.
            required = [self.input_role, *(["examples"] if prompt.shots else [])]
            self._load_template("prompt", prompt.template, prompt.strategy, ["examples"], required)
            self._prompt(self.items[0])
        self.rubric = None
        if settings.judge.model.chosen:
            name, offered = f"judge_{settings.judge.strategy}", ["reference", "prediction"]
            template = self._load_template("judge", settings.judge.template, name, offered, ["prediction"])
            template.render(**self.items[0].fields, prediction="")
            self.rubric = self.make_rubric(template, settings.judge.strategy)

    def _read_items(self) -> list[Item]:
        task = self._settings.task
        if self.predictions and not task.data and "reference" in self.predictions.columns:
            columns, rows = self.predictions.columns, self.predictions.item_rows()
        else:
            columns = Columns(read_table(self._data_path()), self.usual_columns, task.columns)
            rows = columns.table.rows
        self.data = columns.table
        named = (role for role in self.usual_columns if columns.is_named(role))
        columns.require(self.input_role, "reference", *named)
        return [
            Item(
                id=item_id,
                fields={role: columns.text(row, role) for role in (self.input_role, "reference")},
                groups=self.read_groups(columns, row),
            )
            for row, item_id in zip(rows, columns.ids(rows, self.input_role, "reference"), strict=True)
        ]

    def _data_path(self) -> Path:
        task = self._settings.task
        if task.data == "sample":
            log.info("The bundled sample is model-written: its scores are not the benchmark's.")
            return SAMPLES_DIR / self.sample_file
        if task.data:
            return Path(task.data).expanduser()
        return download(task.download, cache_folder(self._settings.cache_dir))

    def _load_template(
        self, role: str, own: str | None, bundled: str, offered: list[str], required: list[str]
    ) -> Template:
        path = Path(own).expanduser() if own else bundled_template(self._settings.task.name, bundled)
        self.templates[role] = Template(path, [self.input_role, *offered], required)
        return self.templates[role]

    def _prompt(self, item: Item) -> str:
        examples = [example.fields for example in self.examples.for_item(item)]
        return self.templates["prompt"].render(**{self.input_role: item.fields[self.input_role]}, examples=examples)

    async def answer(self, record: Record, model: Asker | None) -> None:
        if model:
            record.prompt = self._prompt(record.item)
            record.reply = await model.ask(model.request(record.prompt, sample=(record.repeat,)))
            marker = self.final_answer_marker if self._settings.prompt.strategy == "cot" else None
            record.answer = read_answer(record.reply, self._settings.model.stop, marker)
            return
        # One saved answer with repeats=N is judged N times.
        repeat = record.repeat if self.predictions and self.predictions.repeats > 1 else 0
        if not (saved := self._saved.get((record.item.id, repeat))):
            record.status, record.error = Status.MISSING, "The saved answers have none for this item."
            return
        record.reply = reply = saved.reply
        record.answer = Answer(saved.status, reply.text, reply.reasoning) if saved.status else read_answer(reply)

    async def grade(self, record: Record, judge: Judge | None) -> None:
        if not record.answer:
            return
        if judge and record.answer.status in ANSWERED:
            await judge.grade(record, **record.item.fields, prediction=record.answer.text)
        elif judge:
            record.score = float(self.scale.low)
        if record.status is Status.PENDING:
            record.status = record.answer.status
