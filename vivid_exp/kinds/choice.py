"""Tasks in which the model picks one option, or several labels. No judge is needed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from vivid_exp.answers import read_answer
from vivid_exp.asking import Asker
from vivid_exp.choices.reading import option_probabilities, read_choice
from vivid_exp.data.columns import Columns
from vivid_exp.data.tables import Row
from vivid_exp.errors import ConfigError, RequestFailed
from vivid_exp.kinds.questions import Distractors, Option, Question, from_labels, lettered, right_places
from vivid_exp.kinds.table import TableTask
from vivid_exp.settings import Settings
from vivid_exp.stats.classification import label_figures, position_figures
from vivid_exp.stats.summary import accuracy_figures
from vivid_exp.text import compose, fold
from vivid_exp.types import ANSWERED, TOP_LOGPROBS, Answer, Item, Record, Reply, Request, Status

_LOW_MASS = 0.5


class ChoiceTask(TableTask):
    # One of these three gives the options.
    labels: Sequence[str] | Mapping[str, str] = ()
    options: Sequence[str] = ()
    distractors: int = 0
    shuffle: bool | None = None

    max_tokens = 256
    headline, bounds = "accuracy", (0, 1)
    options_taken: tuple[str, ...] = ("mode", "rotations")
    modes: tuple[str, ...] = ("chat", "logprob")
    prompt_variables = ("options",)
    several = False
    aliases: Mapping[str, Sequence[str]] = {}  # by label, other words that a reply may use

    def __init__(self, settings: Settings) -> None:
        self.columns = {**{role: role for role in self.options}, **self.columns}
        super().__init__(settings)
        self.load_prompts(required=[*self.inputs[:1], *([] if self.labels else ["options"])])
        self.prompts.render(self.items[0])
        if (settings.task.mode == "logprob" or settings.task.rotations) and not self._shows_keys:
            raise ConfigError("task.mode=logprob and task.rotations need a prompt that shows {{ options }}.")
        if settings.task.mode != "chat" and (settings.prompt.strategy == "cot" or settings.model.reasoning_room):
            raise ConfigError(
                f"task.mode={settings.task.mode} reads the reply's start, where prompt=cot or a reasoning model "
                "has no answer yet. Use task.mode=chat, or turn thinking off and set model.reasoning_room=0."
            )
        if settings.task.mode == "logprob" and any(key[1:] for key in self.question(self.items[0]).keys):
            raise ConfigError("task.mode=logprob reads one token, so it takes at most 9 labels. Use task.mode=chat.")

    @property
    def _shows_keys(self) -> bool:
        return "options" in self.prompts.template.uses or self.question(self.items[0]).keys == tuple(self.labels)

    def copy_key(self, item: Item) -> str:
        """A question such as "Which is spelt right?" may head many different items."""
        by_answer = self.options and not self.shared_by_copies
        return super().copy_key(item) + (f"\n{fold(item.fields['reference'])}" if by_answer else "")

    def answer_roles(self) -> Sequence[str]:
        return [*self.options, *super().answer_roles()]

    def read_items(self, columns: Columns, rows: Sequence[Row]) -> list[Item]:
        self._right_place: Mapping[int, int] = {}  # by line; without a reference, the first option is right
        if self.options and "reference" in self.columns:
            columns.require(*self.answer_roles())
            self._right_place = right_places(columns, rows, self.options)
        return super().read_items(columns, rows)

    def read_fields(self, columns: Columns, row: Row) -> dict[str, str]:
        if self.distractors:
            return super().read_fields(columns, row)
        fields = self.read_inputs(columns, row)
        if self.labels:
            right = columns.labels(row, "reference", list(self.labels))
            if len(right) != 1 and not self.several:
                raise columns.table.error(row, f"the reference must be one label, not {len(right)}.")
            return fields | {"reference": "; ".join(right)}
        texts = {role: compose(columns.cell(row, role)) for role in self.options}
        right_role = self.options[self._right_place.get(row.line, 0)]
        if sum(map(bool, texts.values())) < 2:
            raise columns.table.error(row, "this item has fewer than two options.")
        return fields | texts | {"reference": columns.text(row, right_role)}

    @cached_property
    def _distractors(self) -> Distractors:
        return Distractors(self.all_items, self.distractors, self.settings.seed, self.copy_key)

    def question(self, item: Item, rotation: int = 0) -> Question:
        reference = item.fields["reference"]
        if self.labels:
            shown = self.labels if isinstance(self.labels, Mapping) else {name: name for name in self.labels}
            words = {name: (text, *self.aliases.get(name, ())) for name, text in shown.items()}
            question = from_labels(words, reference.split("; "))
        elif self.distractors:
            question = self._distractors.question(item)
        else:
            texts = {role: item.fields[role] for role in self.options if item.fields[role]}
            question = lettered(Option(role, text, text == reference) for role, text in texts.items())
        right_comes_first = self.distractors or "reference" not in self.columns
        if right_comes_first if self.shuffle is None else self.shuffle:
            question = question.shuffled(self.settings.seed, item)
        return question.rotated(rotation)

    def show(self, item: Item) -> dict[str, Any]:
        question = self.question(item)
        right = question.right if self.several else [min(question.right)]
        by_name = not self._shows_keys
        names = ", ".join(question.options[place].name for place in sorted(right)) or "none"
        return {**item.fields, "options": question.listing, "reference": names if by_name else question.keys_of(right)}

    def sampling(self) -> Request:
        sampling = super().sampling()
        if self.settings.task.mode == "logprob":
            return replace(sampling, max_tokens=1, top_logprobs=TOP_LOGPROBS)
        return sampling

    def records(self) -> list[Record]:
        if not self.settings.task.rotations:
            return super().records()
        if self.labels and self.question(self.items[0]).keys == tuple(self.labels):
            raise ConfigError("These labels are their own keys, so task.rotations cannot move them. Drop it.")
        return [
            replace(record, details={"rotation": rotation}, verdicts=[])
            for record in super().records()
            for rotation in range(len(self.question(record.item).keys))
        ]

    def question_of(self, record: Record) -> Question:
        return self.question(record.item, record.details.get("rotation", 0))

    async def answer(self, record: Record, model: Asker | None) -> None:
        assert model
        question = self.question_of(record)
        record.prompt = self.prompts.render(record.item, options=question.listing)
        by_probability = self.settings.task.mode == "logprob"
        named = tuple(form for key in question.keys for form in (key, f" {key}")) if by_probability else ()
        request = model.request(record.prompt, (record.repeat,), record.item.images, named_tokens=named)
        record.reply = await model.ask(request)
        if by_probability:
            self._take_likeliest(record, record.reply, question)
        else:
            record.answer = read_answer(record.reply, self.settings.model.stop, self.marker)
            self.settle(record, self.read(record.answer, question))

    def read(self, answer: Answer, question: Question) -> frozenset[int] | None:
        return read_choice(answer.text, question.keys, question.names, self.several, answer.status is Status.TRUNCATED)

    def _take_likeliest(self, record: Record, reply: Reply, question: Question) -> None:
        if not reply.tokens and not reply.refusal and reply.cut_off:
            raise RequestFailed("The reply has no token. A reasoning model needs task.mode=chat.")
        weights = option_probabilities(reply.tokens[0], question.keys) if reply.tokens else [0.0]
        likeliest = frozenset(place for place, weight in enumerate(weights) if weight == max(weights))
        if mass := sum(weights):
            record.details["probabilities"] = {key: p / mass for key, p in zip(question.keys, weights, strict=True)}
        record.details["option_mass"] = min(mass, 1.0)
        chosen = likeliest if mass and len(likeliest) == 1 else None
        text = question.keys_of(chosen) if chosen else reply.text
        record.answer = Answer(Status.REFUSED if reply.refusal else Status.OK, text)
        self.settle(record, chosen)

    def settle(self, record: Record, chosen: frozenset[int] | None) -> None:
        assert record.answer
        question, status = self.question_of(record), record.answer.status
        record.status = Status.NO_OPTION if chosen is None and status in ANSWERED else status
        right = chosen == question.right if self.several else chosen is not None and chosen <= question.right
        record.score = float(right)
        record.details |= {
            "right_key": question.keys_of(question.right),
            "chosen_key": None if chosen is None else question.keys_of(chosen),
            "chosen": None if chosen is None else [question.options[place].name for place in sorted(chosen)],
        }

    def provenance(self) -> dict[str, Any]:
        drawn = f"{self.distractors + 1} drawn from the references" if self.distractors else None
        return {**super().provenance(), "choices": drawn or ", ".join(self.labels or self.options)}

    def figures(self, records: Sequence[Record]) -> dict[str, Any]:
        return accuracy_figures(records)

    def summarise(self, records: Sequence[Record]) -> dict[str, Any]:
        summary = super().summarise(records)
        scored = [record for record in records if record.score is not None]
        if not scored:
            return summary
        extras = [label_figures(scored, list(self.labels), self.several)] if self.labels else []
        if self.settings.task.rotations:
            extras.append(position_figures(records, max((self.question_of(r).keys for r in scored), key=len)))
        for metrics, tables in extras:
            summary["metrics"] |= metrics
            summary["tables"] |= tables
        if not self.labels:
            chances = [len(question.right) / len(question.keys) for question in map(self.question_of, scored)]
            summary["metrics"]["chance"] = {"value": sum(chances) / len(chances)}
        if low := sum(record.details.get("option_mass", 1) < _LOW_MASS for record in scored):
            self.warnings.append(
                f"In {low} of {len(scored)} replies the options held under half of the first token's probability, "
                "so the model meant to start otherwise. Compare with task.mode=chat."
            )
        return summary


class MultiLabelTask(ChoiceTask):
    several = True
    options_taken: tuple[str, ...] = ()
    modes: tuple[str, ...] = ("chat",)
