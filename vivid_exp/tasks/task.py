"""What the runner needs of any task: its items, the conversation about each, and its scorer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from pydantic import JsonValue

from vivid_exp.config.settings import JudgeSettings, Settings, TaskSettings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.requests import Capability, Request
from vivid_exp.core.transcripts import Item, Transcript
from vivid_exp.data.ratings import Sheets
from vivid_exp.models.model import Model, sampling_for
from vivid_exp.scoring.scorer import Scorer, ScorerKeys

_ALWAYS_TAKEN = ("source", "temperature", "max_tokens")


class Task(ABC):
    """Making one reads and checks its data and templates, and sends nothing."""

    name: str = ""
    temperature: float = 0.0
    max_tokens: int | None = None  # By default, the scorer's usual limit applies.
    scorer_type: type[Scorer]
    scorer_keys: ScorerKeys = ScorerKeys()
    data_settings: tuple[str, ...] = ()  # These `task.*` settings say where its data is.
    options: tuple[str, ...] = ()  # These change how it is asked.
    usual_options: Mapping[str, str] = {}  # These stand for options whose setting is null by default.
    takes_system = False
    baseline_name: str | None = None
    sheets: Sheets | None = None  # These hold the ratings that people have given to its answers.
    strategies: tuple[str, ...] = ("zero_shot", "few_shot", "cot")
    has_default_judge = True

    items: Sequence[Item]
    scorer: Scorer

    def __init__(self, settings: Settings) -> None:
        self.settings, self.repeats = settings, settings.repeats
        self.warnings: list[str] = []
        self._refuse_what_has_no_effect()

    def option_values(self) -> dict[str, JsonValue]:
        values = {key: getattr(self.settings.task, key) for key in (*self.options, *self.scorer_type.options)}
        return {key: self.usual_options.get(key) if value is None else value for key, value in values.items()}

    def _refuse_what_has_no_effect(self) -> None:
        task, judge, scorer = self.settings.task, self.settings.judge, self.scorer_type
        needs_judge = self.scorer_keys.needs_judge
        if task.mode not in scorer.modes:
            raise ConfigError(f"{self.name} has no task.mode={task.mode}. It takes: {', '.join(scorer.modes)}.")
        saved = ("predictions", "ratings") if scorer.scores_saved_answers else ()
        taken = (*self.data_settings, *saved, *self.option_values(), *scorer.additions)
        for key in _changed(task):
            if key not in (*_ALWAYS_TAKEN, *taken):
                instead = f"judge.{key}" if needs_judge and hasattr(judge, key) else ""
                remedy = f"Use {instead}." if instead else f"It takes: {', '.join(f'task.{name}' for name in taken)}."
                raise ConfigError(f"task.{key} has no effect on {self.name}. {remedy}")
        if (strategy := self.settings.prompt.strategy) not in self.strategies:
            raise ConfigError(f"{self.name} has no prompt={strategy}. It takes: {', '.join(self.strategies)}.")
        if self.settings.prompt.system and not self.takes_system:
            raise ConfigError(f"{self.name} takes no prompt.system. Put its text in a prompt.template.")
        for key in () if needs_judge else _changed(judge):
            if key != "model":
                remedy = f"Use task.{key}." if key in taken else "Drop it."
                raise ConfigError(f"{self.name} has no judge, so judge.{key} has no effect. {remedy}")

    @property
    def token_limit(self) -> int:
        own = self.settings.task.max_tokens or self.max_tokens or self.scorer_type.usual_max_tokens
        return own + self.settings.prompt.extra_tokens

    def sampling(self) -> Request:
        """What the tested model's requests have in common."""
        settings = self.settings
        temperature = self.temperature if settings.task.temperature is None else settings.task.temperature
        return self.scorer.adapt_request(sampling_for(settings.model, temperature, self.token_limit, settings.seed))

    def needs(self) -> set[Capability]:
        """A tested model that lacks one of these is refused before any request."""
        return self.sampling().needs() | ({"images"} if any(item.images for item in self.items) else set())

    def check(self, model: Model) -> None:
        model.require(self.needs())

    def transcripts(self) -> list[Transcript]:
        """An empty one for each thing that is to be asked."""
        return [
            Transcript(item, repeat, details=variant)
            for item in self.items
            for repeat in range(self.repeats)
            for variant in self.scorer.variants(item)
        ]

    @abstractmethod
    async def answer(self, transcript: Transcript, model: Model | None) -> None:
        """Fills in the transcript's answer. There is no model where the answers are given already."""

    def finish(self, transcripts: Sequence[Transcript]) -> None:
        """Completes the transcripts once nothing more will be asked."""
        self.scorer.finish(transcripts)

    def in_order(self, group: str, labels: Sequence[str]) -> list[str]:
        return sorted(labels)

    def file_names(self) -> list[str]:
        """The names of its further files, which must be free before anything is paid for."""
        return list(self.files(self.transcripts()))

    def files(self, transcripts: Sequence[Transcript]) -> dict[str, bytes]:
        """Further files for the run's folder, by name."""
        return {}

    @abstractmethod
    def provenance(self) -> dict[str, JsonValue]:
        """The run's `data`, and its `prompt` or `predictions`."""


def _changed(section: TaskSettings | JudgeSettings) -> list[str]:
    usual = asdict(type(section)())
    return [key for key, value in asdict(section).items() if value != usual[key]]
