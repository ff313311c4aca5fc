"""What the runner needs of any task."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from vivid_exp.asking import Asker, sampling_for
from vivid_exp.errors import ConfigError
from vivid_exp.judging.judge import Judge
from vivid_exp.judging.rubric import Rubric
from vivid_exp.settings import Settings, TaskSettings
from vivid_exp.types import Capability, Item, Record, Request

_ALWAYS_TAKEN = ("source", "temperature", "max_tokens")


class Task(ABC):
    """Making one reads and checks its data and templates, and sends nothing."""

    name: str = ""
    temperature: float = 0.0
    max_tokens: int = 512

    headline = "mean"
    higher_is_better = True
    bounds: tuple[float, float] | None = None  # of the headline
    inputs_taken: tuple[str, ...] = ()  # the `task.*` settings that say where its data is
    options_taken: tuple[str, ...] = ()  # and those that change how it is asked
    modes: tuple[str, ...] = ("chat",)
    strategies: tuple[str, ...] = ("zero_shot", "few_shot", "cot")

    items: Sequence[Item]
    judge_rubric: Rubric | None = None
    asks_model = True

    @classmethod
    def takes_judge(cls) -> bool:
        return False

    def __init__(self, settings: Settings) -> None:
        self.settings, self.repeats = settings, settings.repeats
        self.warnings: list[str] = []
        self._refuse_what_has_no_effect()

    def _refuse_what_has_no_effect(self) -> None:
        task, judge, usual = self.settings.task, self.settings.judge, asdict(TaskSettings())
        if task.mode not in self.modes:
            raise ConfigError(f"{self.name} has no task.mode={task.mode}. It takes: {', '.join(self.modes)}.")
        taken = (*self.inputs_taken, *self.options_taken)
        for key, value in asdict(task).items():
            if value != usual[key] and key not in (*_ALWAYS_TAKEN, *taken):
                instead = f"judge.{key}" if self.takes_judge() and hasattr(judge, key) else ""
                remedy = f"Use {instead}." if instead else f"It takes: {', '.join(f'task.{name}' for name in taken)}."
                raise ConfigError(f"task.{key} has no effect on {self.name}. {remedy}")
        if (strategy := self.settings.prompt.strategy) not in self.strategies:
            raise ConfigError(f"{self.name} has no prompt={strategy}. It takes: {', '.join(self.strategies)}.")
        for key, value in asdict(judge).items():
            if not self.takes_judge() and key != "model" and value != getattr(type(judge)(), key):
                remedy = f"Use task.{key}." if key in taken else "Drop it."
                raise ConfigError(f"{self.name} has no judge, so judge.{key} has no effect. {remedy}")

    def sampling(self) -> Request:
        """What the tested model's requests have in common."""
        task, prompt = self.settings.task, self.settings.prompt
        temperature = self.temperature if task.temperature is None else task.temperature
        max_tokens = (task.max_tokens or self.max_tokens) + prompt.extra_tokens
        return sampling_for(self.settings.model, temperature, max_tokens, self.settings.seed)

    def needs(self) -> set[Capability]:
        """Of the tested model, which is refused before any request if it lacks one."""
        return self.sampling().needs() | ({"images"} if any(item.images for item in self.items) else set())

    def attach(self, model: Asker) -> None:  # noqa: B027
        """Called once, before any request."""

    def records(self) -> list[Record]:
        return [Record(item, repeat) for item in self.items for repeat in range(self.repeats)]

    @abstractmethod
    async def answer(self, record: Record, model: Asker | None) -> None: ...

    async def grade(self, record: Record, judge: Judge | None) -> None:  # noqa: B027
        """Score one answer, as soon as it has come."""

    def conclude(self, records: Sequence[Record]) -> None:  # noqa: B027
        """Score what can only be scored together. Called also when the run has stopped early."""

    @abstractmethod
    def figures(self, records: Sequence[Record]) -> dict[str, Any]:
        """`counts`, `statuses`, `metrics` and `distribution`, for the run or for one group."""

    def summarise(self, records: Sequence[Record]) -> dict[str, Any]:
        members: dict[str, dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
        for record in records:
            for group, labels in record.item.groups.items():
                for label in labels:
                    members[group][label].append(record)
        groups = {
            group: {
                label: {"n": len(members[group][label]), **self.figures(members[group][label])}
                for label in self.in_order(group, list(members[group]))
            }
            for group in records[0].item.groups
            if members[group]
        }
        bounds = self.bounds and dict(zip(("low", "high"), self.bounds, strict=True))
        about = {"headline": self.headline, "higher_is_better": self.higher_is_better, "bounds": bounds}
        return {**about, **self.figures(records), "groups": groups, "tables": {}}

    def in_order(self, group: str, labels: list[str]) -> list[str]:
        return sorted(labels)

    def files(self, records: Sequence[Record], summary: dict[str, Any]) -> dict[str, bytes]:
        """More files for the run's folder, by name."""
        return {}

    @abstractmethod
    def provenance(self) -> dict[str, Any]:
        """`data`, and `prompt` or `predictions`."""
