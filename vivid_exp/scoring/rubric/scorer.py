"""A judge scores each answer on a scale, by a rubric."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field, JsonValue

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import CONF_DIR
from vivid_exp.core.requests import Request
from vivid_exp.core.transcripts import ANSWERED, Item, Scale, Transcript
from vivid_exp.data.templates import Template
from vivid_exp.models.model import Models
from vivid_exp.scoring.rubric.judge import Judge, judge_sampling
from vivid_exp.scoring.rubric.rubric import Rubric
from vivid_exp.scoring.scorer import Bounds, Declaration, Scorer, ScorerKeys, TaskContext, Text, by_cluster, share
from vivid_exp.stats.estimates import Estimate, Metrics, mean_with_interval

_RUBRIC_ENDING = CONF_DIR / "templates" / "rubric_ending.j2"
_Point = Annotated[int, Field(ge=0, le=100)]


def _rising(ends: tuple[int, int]) -> tuple[int, int]:
    if ends[0] >= ends[1]:
        raise ValueError("it does not rise")
    return ends


class RubricKeys(ScorerKeys):
    rubric: Text | dict[Literal["aspect", "zero_shot", "demonstration", "cot"], Text] | None = Field(
        default=None,
        description="a template, a .j2 file's name, or a mapping from zero_shot, demonstration and cot to those",
    )
    scale: Annotated[tuple[_Point, _Point], AfterValidator(_rising)] = Field(
        default=(0, 5), description="the lowest and the highest score, whole numbers from 0 to 100, as in [1, 5]"
    )

    @property
    def needs_judge(self) -> bool:
        return bool(self.rubric)

    def check(self, roles: Collection[str]) -> None:
        if not self.rubric:
            raise ValueError("`rubric` is missing.")


class RubricScorer(Scorer):
    Keys = RubricKeys
    scores_saved_answers = True
    display_factor: ClassVar[int] = 1
    guide_file: ClassVar[str | None] = None  # People get this file as their rubric, in place of the judge's.

    def __init__(self, keys: RubricKeys, task: TaskContext) -> None:
        super().__init__(keys, task)
        self.scale, source = Scale(*keys.scale), keys.rubric or ""
        by_strategy = {"zero_shot": source, "cot": source} if isinstance(source, str) else source
        self._wordings = {str(strategy): text for strategy, text in by_strategy.items()}  # The first is the default.
        self._variables = [*task.inputs, *self.answer_roles, "prediction"]
        self.rubric: Rubric | None = None  # Without one, the answers are saved and not scored.
        self._has_wording = bool(source)

    def prepare(self, items: Sequence[Item], copy_key: Callable[[Item], str]) -> None:
        self._guide = self._load_guide()
        if self._has_wording and self.settings.judge.model.chosen:
            self.rubric = self._load_rubric()
            self.rubric.template.render(**_judge_values(items[0], ""))
        elif self._has_wording and self.settings.task.predictions:
            raise ConfigError("task.predictions with judge=none leaves nothing to do. Choose a judge.")

    def _load_guide(self) -> str:
        """The rubric as people get it on a rating sheet."""
        constants = {"low": self.scale.low, "high": self.scale.high, "cot": False}
        text = self.guide_file or next(iter(self._wordings.values()))
        template = Template.named(text, self.task.folder, "the task's rubric", self._variables, [], constants=constants)
        if own := self.settings.judge.template:
            template = Template(Path(own).expanduser(), self._variables, ["prediction"], constants)
        return template.render(**{role: f"[{role}]" for role in self._variables})

    def _load_rubric(self) -> Rubric:
        judge = self.settings.judge
        strategy = judge.strategy or next(iter(self._wordings))
        if strategy not in self._wordings:
            known = ", ".join(self._wordings)
            raise ConfigError(f"{self.task.name} has no judge.strategy={strategy}. It takes: {known}.")
        constants = {"low": self.scale.low, "high": self.scale.high, "cot": strategy == "cot"}
        load = partial(Template.named, self._wordings[strategy], self.task.folder, "the task's rubric", required=[])
        if judge.template:
            template = Template(Path(judge.template).expanduser(), self._variables, ["prediction"], constants)
        elif "prediction" not in (template := load(self._variables, constants=constants)).uses:
            ending = _RUBRIC_ENDING.read_text(encoding="utf-8")
            template = load([*self._variables, "fields"], constants=constants, ending=ending)
        return self.make_rubric(template, strategy)

    def make_rubric(self, template: Template, strategy: str) -> Rubric:
        """A task in another language, or with aspects, overrides this to give its verdict's form."""
        whole = f"a whole number from {self.scale.low} to {self.scale.high}"
        reminder = f"Be brief. Your last line must be “Score: N”, where N is {whole}."
        return Rubric(template, strategy, self.scale, "Score: {}", reminder)

    def samplings(self) -> dict[str, Request]:
        return {"judge": judge_sampling(self.settings.judge, self.rubric, self.settings.seed)} if self.rubric else {}

    def check(self, models: Models) -> None:
        if self.rubric:
            Judge(models["judge"], self.rubric, self.settings.judge).check()

    @property
    def gives_scores(self) -> bool:
        return bool(self.rubric)

    async def score(self, transcript: Transcript, models: Models) -> None:
        assert transcript.answer
        if self.rubric and transcript.answer.status in ANSWERED:
            prompt = self.rubric.template.render(**_judge_values(transcript.item, transcript.answer.text))
            await Judge(models["judge"], self.rubric, self.settings.judge).grade(transcript, prompt)
        elif self.rubric:
            transcript.score = float(self.scale.low)

    def declaration(self) -> Declaration:
        factor = self.display_factor
        bounds = Bounds(low=factor * self.scale.low, high=factor * self.scale.high)
        return Declaration(headline="mean", bounds=bounds, scale=self.scale, display_factor=factor)

    def metrics(self, scored: Sequence[Transcript]) -> Metrics:
        metrics = scale_metrics(scored, self.scale)
        return metrics | {"mean": metrics["mean"].times(self.display_factor)}

    def provenance(self, models: Models) -> dict[str, JsonValue]:
        if not self.rubric:
            return {"guide": self._guide}
        settings = self.settings.judge
        judge: dict[str, JsonValue] = {
            "strategy": self.rubric.strategy,
            "aggregation": settings.aggregation,
            "samples": settings.samples if settings.aggregation == "sampling" else None,
            "constrained": Judge(models["judge"], self.rubric, settings).constrained,
            "template_sha256": self.rubric.template.sha256,
        }
        return {"guide": self._guide, "judge": judge}


def scale_metrics(scored: Sequence[Transcript], scale: Scale) -> Metrics:
    """The mean, the median, and the shares of the scores that round to each end of the scale."""
    clusters = by_cluster(scored, lambda transcript: transcript.score)

    def share_at(end: int) -> Estimate:
        return share(scored, lambda transcript: math.floor((transcript.score or 0) + 0.5) == end)

    return {
        "mean": mean_with_interval(clusters, scale.low, scale.high),
        "median": Estimate(value=median(score for cluster in clusters for score in cluster)),
        **{f"share_{end}": share_at(end) for end in (scale.low, scale.high)},
    }


def _judge_values(item: Item, prediction: str) -> dict[str, object]:
    return {**item.fields, "fields": item.fields, "prediction": prediction}
