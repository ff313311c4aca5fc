"""A task before it has met a run's settings: which settings it takes, and how its parts are put together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from pydantic import JsonValue

from vivid_exp.config.settings import JudgeSettings, Settings, TaskSettings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.users_code import find_object
from vivid_exp.scoring.functions import AsyncFunctionScorer, PlainFunctionScorer, function_scorer
from vivid_exp.scoring.scorer import AnyScorer
from vivid_exp.tasks.task import Task

_ALWAYS_TAKEN = ("source", "temperature", "max_tokens", "scorers")


@dataclass(frozen=True)
class TaskType:
    name: str
    build: Callable[[Settings, Sequence[AnyScorer]], Task]  # This gets the user's scorers, to put after its own.
    settings: Sequence[str]  # It takes these `task.*` settings, and its options.
    options: Sequence[str] = ()  # These `task.*` settings change how it is asked.
    usual_options: Mapping[str, str] = field(default_factory=dict)  # These stand for options that are null.
    modes: Sequence[str] = ("chat",)
    strategies: Sequence[str] = ("zero_shot", "few_shot", "cot")
    takes_system: bool = True
    needs_judge: bool = False
    scorers: Sequence[str] = ()  # These are the user's functions that the task file names.
    home: Path | None = None  # A user's task has the folder of its file here.

    def load(self, settings: Settings) -> Task:
        self._refuse_idle_settings(settings)
        users_scorers = self._users_scorers(settings)
        task = self.build(settings, users_scorers)
        for scorer in users_scorers:
            if scorer.name in task.name_owners:
                raise ConfigError(f"{task.name} has a metric named {scorer.name} already. Rename {scorer.source}.")
        options: dict[str, JsonValue] = {}
        unusual = []
        for key in self.options:
            usual = self.usual_options.get(key, getattr(TaskSettings(), key))
            chosen = getattr(settings.task, key)
            options[key] = usual if chosen is None else chosen
            if options[key] != usual:
                unusual.append(key)
        return replace(task, options=options, unusual_options=unusual, has_default_judge=self.home is None)

    def _users_scorers(self, settings: Settings) -> list[PlainFunctionScorer | AsyncFunctionScorer]:
        """A module that a task file names may lie beside that file."""
        if settings.task.scorers is None:
            return [function_scorer(find_object(name, self.home), name) for name in self.scorers]
        return [function_scorer(find_object(name), name) for name in dict.fromkeys(settings.task.scorers)]

    def _refuse_idle_settings(self, settings: Settings) -> None:
        task, judge, prompt = settings.task, settings.judge, settings.prompt
        if task.mode not in self.modes:
            raise ConfigError(f"{self.name} has no task.mode={task.mode}. It takes: {', '.join(self.modes)}.")
        taken = (*self.settings, *self.options)
        for key in _changed(task):
            if key not in (*_ALWAYS_TAKEN, *taken):
                if self.needs_judge and hasattr(judge, key):
                    remedy = f"Use judge.{key}."
                else:
                    remedy = f"It takes: {', '.join(f'task.{name}' for name in taken)}."
                raise ConfigError(f"task.{key} has no effect on {self.name}. {remedy}")
        if prompt.strategy not in self.strategies:
            raise ConfigError(f"{self.name} has no prompt={prompt.strategy}. It takes: {', '.join(self.strategies)}.")
        if prompt.system and not self.takes_system:
            raise ConfigError(f"{self.name} takes no prompt.system. Put its text in a prompt.template.")
        if self.needs_judge:
            return
        for key in _changed(judge):
            if key != "model":
                remedy = f"Use task.{key}." if key in taken else "Drop it."
                raise ConfigError(f"{self.name} has no judge, so judge.{key} has no effect. {remedy}")


def _changed(section: TaskSettings | JudgeSettings) -> list[str]:
    usual = asdict(type(section)())
    return [key for key, value in asdict(section).items() if value != usual[key]]
