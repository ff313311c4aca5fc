"""VIVID's classification, through lm-eval: one of seven themes, or any of five traits."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

from vivid_exp.asking import Asker
from vivid_exp.data.columns import Columns
from vivid_exp.data.tables import Row
from vivid_exp.errors import ConfigError
from vivid_exp.harness.evaluation import Evaluation
from vivid_exp.harness.loading import from_docs
from vivid_exp.kinds.choice import ChoiceTask
from vivid_exp.settings import Settings
from vivid_exp.tasks.vivid import THEME_WORDS, TRAIT_WORDS, VividData
from vivid_exp.types import Capability, Item, Record


class _VividLabels(VividData, ChoiceTask):
    answer_marker = "Đáp án"
    options_taken = ("mode",)
    modes = ("chat", "likelihood")
    group: str  # whose labels are the answers

    def answer_roles(self) -> Sequence[str]:
        return []

    def read_fields(self, columns: Columns, row: Row) -> dict[str, str]:
        right = self.read_groups(columns, row)[self.group]
        if len(right) > 1 and not self.several:
            raise columns.table.error(row, f"an item has one {self.group}, not {len(right)}.")
        return self.read_inputs(columns, row) | {"reference": "; ".join(right)}

    def read_items(self, columns: Columns, rows: Sequence[Row]) -> list[Item]:
        if self.group not in columns:
            columns.require(
                *(role for role in self.columns if role == "theme" == self.group or f"{self.group}_" in role)
            )
        items = super().read_items(columns, rows)
        if not (labelled := [item for item in items if item.fields["reference"]]):
            raise ConfigError(f"No row of {columns.table.path} has a {self.group}.")
        if left_out := len(items) - len(labelled):
            self.warnings.append(f"{left_out} of {len(items)} rows have no {self.group}, and are left out.")
        return labelled

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._records = super().records()
        self._docs = {id(record): (self.name, place) for place, record in enumerate(self._records)}
        question = self.question(self.items[0])
        places = range(len(question.keys))
        sets = [frozenset(own) for size in places for own in combinations(places, size + 1) if self.several or not size]
        # Without a closing mark, `1` would always be likelier than `1, 3`.
        self._sets = {question.keys_of(own) + ("." if self.several else ""): own for own in sets}
        docs = [
            {
                "place": place,
                "id": r.item.id,
                "prompt": self.prompts.render(r.item),
                "target": self._text(self.question(r.item).right),
            }
            for place, r in enumerate(self._records)
        ]
        config = {"task": self.name, "doc_to_text": "prompt", "metadata": {"num_fewshot": settings.prompt.shots}}
        self._evaluation = Evaluation(from_docs(docs, config | self._way_of_asking()), True, settings)

    def _text(self, chosen: frozenset[int] | None) -> str:
        return next((text for text, own in self._sets.items() if own == chosen), "none")

    def _way_of_asking(self) -> dict[str, Any]:
        if self.settings.task.mode == "likelihood":
            return {
                "output_type": "multiple_choice",
                "doc_to_choice": list(self._sets),
                "doc_to_target": lambda doc: list(self._sets).index(doc["target"]),
                "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
            }

        def read_labels(_: object, docs: Sequence[dict[str, Any]]) -> list[str]:
            return [self._text(self._chosen(self._records[doc["place"]])) for doc in docs]

        return {
            "output_type": "generate_until",
            "doc_to_target": "target",
            "generation_kwargs": {"until": [], "temperature": self.temperature, "max_gen_toks": self.max_tokens},
            "filter_list": [{"name": "labels", "filter": [{"function": "custom", "filter_fn": read_labels}]}],
            "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
        }

    def _chosen(self, record: Record) -> frozenset[int] | None:
        assert record.answer
        if self.settings.task.mode == "likelihood":
            return self._sets[record.answer.text]
        return self.read(record.answer, self.question(record.item))

    def needs(self) -> set[Capability]:
        return self._evaluation.requests((self.name, 0))[0].needs()

    def records(self) -> list[Record]:
        return self._records

    async def answer(self, record: Record, model: Asker | None) -> None:
        assert model
        await self._evaluation.ask(self._docs[id(record)], record, model, self.marker)

    def conclude(self, records: Sequence[Record]) -> None:
        for (_, place), (sample,) in self._evaluation.score().items():
            self.settle(records[place], self._chosen(records[place]))
            records[place].score = float(sample[sample["metrics"][0]])

    def files(self, records: Sequence[Record], summary: dict[str, Any]) -> dict[str, bytes]:
        return self._evaluation.files()


class VividTopic(_VividLabels):
    name, group = "vivid_topic", "theme"
    labels = {name: words[0] for name, words in THEME_WORDS.items()}
    aliases = THEME_WORDS


class VividPattern(_VividLabels):
    name, group = "vivid_pattern", "trait"
    labels = {name: words[0] for name, words in TRAIT_WORDS.items()}
    aliases = TRAIT_WORDS
    several = True
