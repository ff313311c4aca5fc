"""VIVID's classification, through lm-eval: one of seven themes, or any of five traits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.questions import Question
from vivid_exp.core.requests import Capability
from vivid_exp.core.transcripts import Choice, Item, Transcript
from vivid_exp.data.columns import Columns
from vivid_exp.data.tables import Row
from vivid_exp.models.model import Model
from vivid_exp.scoring.choice.scorer import ChoiceScorer
from vivid_exp.scoring.record import Record
from vivid_exp.scoring.scorer import AnyScorer
from vivid_exp.tasks.builtin.vivid import COLUMNS, DEFINITION, THEME_WORDS, TRAIT_WORDS, read_labels
from vivid_exp.tasks.choices import USUAL_MAX_TOKENS, ChoiceReader, choice_dataset, choice_prompts, task_keys_of
from vivid_exp.tasks.keys import ChoiceKeys
from vivid_exp.tasks.lm_eval.evaluation import Evaluation
from vivid_exp.tasks.lm_eval.loader import from_docs
from vivid_exp.tasks.options import Questions
from vivid_exp.tasks.prompts import Prompts, SystemPrompt
from vivid_exp.tasks.solvers import Chat
from vivid_exp.tasks.table import DATA_SETTINGS, AnswerKey, FollowUp, TaskTable
from vivid_exp.tasks.task import BenchmarkOutput, Dataset, Solver, Task
from vivid_exp.tasks.task_type import TaskType

_WORDS: Mapping[str, Mapping[str, Sequence[str]]] = {"theme": THEME_WORDS, "trait": TRAIT_WORDS}
_FOLLOW_UP = FollowUp(
    one="Đừng làm lại bài. Ở trên bạn đã chọn chủ đề nào? Chỉ trả lời một trong các số: {choices}. "
    "Nếu bạn chưa chọn, hoặc chọn nhiều chủ đề, chỉ trả lời: {no_choice}",
    several="Đừng làm lại bài. Ở trên bạn đã chọn những đặc điểm nào? Chỉ trả lời các số đó, cách nhau bằng dấu phẩy, "
    "trong: {choices}. Nếu bạn chưa chọn, chỉ trả lời: {no_choice}",
)


class _LabelsOfGroup(AnswerKey):
    """The right labels are those of one of the item's groups."""

    def __init__(self, group: str) -> None:
        super().__init__([])
        self._group = group

    def read(self, columns: Columns, rows: Sequence[Row]) -> list[dict[str, str]]:
        if self._group not in columns:  # The traits may come as a column of flags each.
            columns.require(*([role for role in COLUMNS if role.startswith(f"{self._group}_")] or [self._group]))
        found = []
        for row in rows:
            right = read_labels(columns, row)[self._group]
            if len(right) > 1 and self._group == "theme":
                raise columns.table.error(row, f"an item has one theme, not {len(right)}.")
            found.append({"reference": "; ".join(right)})
        return found


class _ThroughLmEval(Solver, BenchmarkOutput):
    """lm-eval builds the requests, and writes its own results for the labels that were read in the replies."""

    def __init__(self, table: TaskTable, chat: Chat, prompts: Prompts, dataset: Dataset) -> None:
        name, settings = table.definition.name, table.settings
        self._reader = ChoiceReader(table, prompts.template.uses)
        self.sampling, self.provenance = chat.sampling, chat.provenance(prompts.provenance())
        self._name, self._marker = name, chat.marker
        self._by_likelihood = settings.task.mode == "likelihood"
        self.follow_ups = 0 if self._by_likelihood else 1
        blanks = dataset.blank_transcripts()
        self._places = {(blank.item.id, blank.repeat): place for place, blank in enumerate(blanks)}
        self._answers = _possible_answers(_question(blanks[0].item))
        self._texts = {places: text for text, places in self._answers.items()}
        self._chosen: dict[int, str] = {}
        docs = [
            {
                "place": place,
                "id": blank.item.id,
                "prompt": prompts.render(blank.item),
                "target": self._texts[_question(blank.item).right],
            }
            for place, blank in enumerate(blanks)
        ]
        config = {"task": name, "doc_to_text": "prompt", "metadata": {"num_fewshot": settings.prompt.shots}}
        self._evaluation = Evaluation(from_docs(docs, config | self._way_of_asking()), True, settings)

    def _way_of_asking(self) -> dict[str, object]:
        if self._by_likelihood:
            return {
                "output_type": "multiple_choice",
                "doc_to_choice": list(self._answers),
                "doc_to_target": lambda doc: list(self._answers).index(doc["target"]),
                "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
            }

        def chosen_labels(_: object, docs: Sequence[dict[str, int]]) -> list[str]:
            return [self._chosen[doc["place"]] for doc in docs]

        return {
            "output_type": "generate_until",
            "doc_to_target": "target",
            "generation_kwargs": {"until": [], "temperature": 0.0, "max_gen_toks": USUAL_MAX_TOKENS},
            "filter_list": [{"name": "labels", "filter": [{"function": "custom", "filter_fn": chosen_labels}]}],
            "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
        }

    def needs(self) -> set[Capability]:
        return self._evaluation.requests((self._name, 0))[0].needs()

    async def solve(self, blank: Transcript, model: Model | None) -> Transcript:
        assert model
        place = self._places[blank.item.id, blank.repeat]
        transcript = await self._evaluation.ask((self._name, place), blank, model, self._marker)
        if transcript.failure:
            return transcript
        if self._by_likelihood:
            return replace(transcript, choice=Choice(self._answers[transcript.prediction]))
        transcript = await self._reader.read(transcript, model)
        if transcript.choice:
            self._chosen[place] = self._texts.get(transcript.choice.places or frozenset(), "none")
        return transcript

    def files(self, records: Sequence[Record]) -> dict[str, bytes]:
        if not self._by_likelihood:  # A reply whose follow-up is lacking has no labels to score.
            for place in set(self._places.values()) - self._chosen.keys():
                self._evaluation.forget((self._name, place))
        self._evaluation.score()
        return self._evaluation.files()


def _question(item: Item) -> Question:
    assert item.question
    return item.question


def _possible_answers(question: Question) -> dict[str, frozenset[int]]:
    """Each set of labels that could be right, by the text that names it."""
    places = range(len(question.keys))
    if not question.takes_several:
        return {question.keys[place]: frozenset([place]) for place in places}
    sets = [frozenset(chosen) for size in places for chosen in combinations(places, size + 1)]
    # Without a closing mark, `1` would always be likelier than `1, 3`.
    return {f"{question.keys_of(chosen)}.": chosen for chosen in sets}


def _build(name: str, group: str, settings: Settings, users_scorers: Sequence[AnyScorer]) -> Task:
    definition = replace(DEFINITION, name=name, prompt="prompt.j2", answer_marker="Đáp án", follow_up=_FOLLOW_UP)
    table = TaskTable(definition, settings, _LabelsOfGroup(group))
    every_item = table.items()
    items = [item for item in every_item if item.fields["reference"]]
    if not items:
        raise ConfigError(f"No row of {table.columns.table.path} has a {group}.")
    if left_out := len(every_item) - len(items):
        table.warnings.append(f"{left_out} of {len(every_item)} rows have no {group}, and are left out.")
    keys = ChoiceKeys(labels={label: words[0] for label, words in _WORDS[group].items()})
    questions = Questions(table, items, keys, several=group == "trait", aliases=_WORDS[group])
    system = SystemPrompt(table)
    prompts = choice_prompts(table, system, items, questions)
    dataset = choice_dataset(table, items, questions)
    solver = _ThroughLmEval(
        table, Chat(table, system, USUAL_MAX_TOKENS, task_keys_of(keys), prompts, items), prompts, dataset
    )
    scorers = [ChoiceScorer(dataset.items, list(keys.labels)), *users_scorers]
    return Task(name, settings, dataset, solver, scorers, output=solver)


def _task_type(name: str, group: str) -> TaskType:
    build = partial(_build, name, group)
    return TaskType(name, build, DATA_SETTINGS, options=["mode"], modes=["chat", "likelihood"], takes_system=False)


TOPIC = _task_type("vivid_topic", "theme")
PATTERN = _task_type("vivid_pattern", "trait")
