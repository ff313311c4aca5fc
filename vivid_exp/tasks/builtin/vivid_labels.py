"""VIVID's classification, through lm-eval: one of seven themes, or any of five traits."""

from collections.abc import Sequence
from itertools import combinations

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.requests import Capability
from vivid_exp.core.transcripts import Item, Transcript
from vivid_exp.data.columns import Columns
from vivid_exp.data.tables import Row
from vivid_exp.models.model import Model, Models
from vivid_exp.scoring.choice.scorer import ChoiceScorer, LabelKeys
from vivid_exp.tasks.builtin.vivid import THEME_WORDS, TRAIT_WORDS, VividData, read_labels
from vivid_exp.tasks.lm_eval.evaluation import Evaluation
from vivid_exp.tasks.lm_eval.loader import from_docs


class _LabelScorer(ChoiceScorer):
    """The right labels are those of one of the item's groups, and lm-eval compares them with the chosen ones."""

    options, modes = ("mode",), ("chat", "likelihood")
    group: str

    @property
    def answer_roles(self) -> Sequence[str]:
        return []

    def read_answer_keys(self, columns: Columns, rows: Sequence[Row]) -> list[dict[str, str]]:
        if self.group not in columns:
            columns.require(
                *(role for role in self.task.roles if role == "theme" == self.group or f"{self.group}_" in role)
            )
        found = []
        for row in rows:
            if len(right := read_labels(columns, row)[self.group]) > 1 and not self.several:
                raise columns.table.error(row, f"an item has one {self.group}, not {len(right)}.")
            found.append({"reference": "; ".join(right)})
        return found

    async def score(self, transcript: Transcript, models: Models) -> None:
        """lm-eval scores all the answers together, when the task finishes."""


class _TopicScorer(_LabelScorer):
    group, aliases = "theme", THEME_WORDS


class _PatternScorer(_LabelScorer):
    group, aliases, several = "trait", TRAIT_WORDS, True


class _VividLabels(VividData):
    answer_marker = "Đáp án"
    takes_system = False
    scorer: _LabelScorer

    def read_items(self, columns: Columns, rows: Sequence[Row]) -> list[Item]:
        items, group = super().read_items(columns, rows), self.scorer.group
        if not (labelled := [item for item in items if item.fields["reference"]]):
            raise ConfigError(f"No row of {columns.table.path} has a {group}.")
        if left_out := len(items) - len(labelled):
            self.warnings.append(f"{left_out} of {len(items)} rows have no {group}, and are left out.")
        return labelled

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._transcripts, several = super().transcripts(), self.scorer.several
        self._places = {(own.item.id, own.repeat): place for place, own in enumerate(self._transcripts)}
        question = self.scorer.question(self._transcripts[0])
        places = range(len(question.keys))
        sets = [frozenset(own) for size in places for own in combinations(places, size + 1) if several or not size]
        # Without a closing mark, `1` would always be likelier than `1, 3`.
        self._sets = {question.keys_of(own) + ("." if several else ""): own for own in sets}
        docs = [
            {
                "place": place,
                "id": own.item.id,
                "prompt": self.prompts.render(own),
                "target": self._text(self.scorer.question(own).right),
            }
            for place, own in enumerate(self._transcripts)
        ]
        config = {"task": self.name, "doc_to_text": "prompt", "metadata": {"num_fewshot": settings.prompt.shots}}
        self._evaluation = Evaluation(from_docs(docs, config | self._way_of_asking()), True, settings)

    def _text(self, chosen: frozenset[int] | None) -> str:
        return next((text for text, own in self._sets.items() if own == chosen), "none")

    def _way_of_asking(self) -> dict[str, object]:
        if self.settings.task.mode == "likelihood":
            return {
                "output_type": "multiple_choice",
                "doc_to_choice": list(self._sets),
                "doc_to_target": lambda doc: list(self._sets).index(doc["target"]),
                "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
            }

        def chosen_labels(_: object, docs: Sequence[dict[str, int]]) -> list[str]:
            return [self._text(self._chosen(self._transcripts[doc["place"]])) for doc in docs]

        limit = self.scorer.usual_max_tokens
        return {
            "output_type": "generate_until",
            "doc_to_target": "target",
            "generation_kwargs": {"until": [], "temperature": self.temperature, "max_gen_toks": limit},
            "filter_list": [{"name": "labels", "filter": [{"function": "custom", "filter_fn": chosen_labels}]}],
            "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
        }

    def _chosen(self, transcript: Transcript) -> frozenset[int] | None:
        assert transcript.answer
        by_likelihood = self.settings.task.mode == "likelihood"
        return self._sets[transcript.answer.text] if by_likelihood else self.scorer.read(transcript)

    def needs(self) -> set[Capability]:
        return self._evaluation.requests((self.name, 0))[0].needs()

    def transcripts(self) -> list[Transcript]:
        return self._transcripts

    async def answer(self, transcript: Transcript, model: Model | None) -> None:
        assert model
        doc = self.name, self._places[transcript.item.id, transcript.repeat]
        await self._evaluation.ask(doc, transcript, model, self.marker)

    def finish(self, transcripts: Sequence[Transcript]) -> None:
        for (_, place), (sample,) in self._evaluation.score().items():
            self.scorer.settle(transcripts[place], self._chosen(transcripts[place]))
            transcripts[place].score = float(sample[sample["metrics"][0]])

    def files(self, transcripts: Sequence[Transcript]) -> dict[str, bytes]:
        return self._evaluation.files()


class VividTopic(_VividLabels):
    name, scorer_type = "vivid_topic", _TopicScorer
    scorer_keys = LabelKeys(labels={name: words[0] for name, words in THEME_WORDS.items()})


class VividPattern(_VividLabels):
    name, scorer_type = "vivid_pattern", _PatternScorer
    scorer_keys = LabelKeys(labels={name: words[0] for name, words in TRAIT_WORDS.items()})
