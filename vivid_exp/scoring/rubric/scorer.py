"""A judge scores each answer on a scale, by a rubric."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field, JsonValue

from vivid_exp.core.transcripts import ANSWERED, Item, Scale, Status, Transcript
from vivid_exp.data.templates import Template
from vivid_exp.models.model import Models
from vivid_exp.scoring.rubric.judged import JudgedKeys, JudgedScorer, judge_values
from vivid_exp.scoring.rubric.rubric import Rubric
from vivid_exp.scoring.scorer import Bounds, Declaration, Findings, TaskContext, Text, by_cluster, share
from vivid_exp.scoring.text.keys import TextKeys
from vivid_exp.stats.estimates import Estimate, Metrics, mean_with_interval, median_with_interval

_Point = Annotated[int, Field(ge=0, le=100)]


def _rising(ends: tuple[int, int]) -> tuple[int, int]:
    if ends[0] >= ends[1]:
        raise ValueError("it does not rise")
    return ends


def _distinct_labels(aspects: dict[str, str]) -> dict[str, str]:
    labels = [re.sub("[ _]", "", name.casefold()) for name in (*aspects, "score")]
    if len(set(labels)) < len(labels) or not all(re.fullmatch(r"[^\W\d][\w -]*", name) for name in aspects):
        raise ValueError("a verdict could not tell them apart")
    return aspects


class RubricKeys(JudgedKeys, TextKeys):
    rubric: Text | dict[Literal["aspect", "zero_shot", "demonstration", "cot"], Text] | None = Field(
        default=None,
        description="a template, a .j2 file's name, or a mapping from zero_shot, demonstration and cot to those",
    )
    scale: Annotated[tuple[_Point, _Point], AfterValidator(_rising)] = Field(
        default=(0, 5), description="the lowest and the highest score, whole numbers from 0 to 100, as in [1, 5]"
    )
    aspects: Annotated[dict[Text, Text], AfterValidator(_distinct_labels)] = Field(
        default={}, description="a mapping to descriptions from different names, which are words other than `score`"
    )

    @property
    def needs_judge(self) -> bool:
        return bool(self.rubric or self.aspects)

    def check(self, roles: Collection[str]) -> None:
        if not (self.needs_judge or self.metrics):
            raise ValueError("`rubric` is missing. To score without a judge, give `metrics`.")


class RubricScorer(JudgedScorer):
    Keys = RubricKeys
    additions = ("metrics",)
    display_factor: ClassVar[int] = 1
    guide_file: ClassVar[str | None] = None  # People get this file as their rubric, in place of the judge's.

    def __init__(self, keys: RubricKeys, task: TaskContext) -> None:
        super().__init__(keys, task)
        self.keys, self.scale, source = keys, Scale(*keys.scale), keys.rubric or ""
        by_strategy = {"zero_shot": source, "cot": source} if isinstance(source, str) else source
        self._wordings = {str(strategy): text for strategy, text in by_strategy.items()}  # The first is the default.

    @property
    def criteria(self) -> str:
        """The source of a template that says what a good answer is."""
        return self.guide_file or next(iter(self._wordings.values()))

    def prepare(self, items: Sequence[Item], copy_key: Callable[[Item], str]) -> None:
        super().prepare(items, copy_key)
        variables, constants = [*self.variables, "prediction"], self._constants("zero_shot")
        guide = Template.named(self.criteria, self.task.folder, "the task's rubric", variables, [], constants=constants)
        if own := self.settings.judge.template:
            guide = Template(Path(own).expanduser(), variables, ["prediction"], constants)
        aspects = (f"\n{name}: {text}" for name, text in self.keys.aspects.items())
        self._guide = (guide.render(**{role: f"[{role}]" for role in variables}) + "".join(aspects)).strip()

    def _constants(self, strategy: str) -> dict[str, object]:
        aspects = {"aspects": self.keys.aspects} if self.keys.aspects else {}
        return {"low": self.scale.low, "high": self.scale.high, "cot": strategy == "cot", **aspects}

    def load_rubric(self) -> Rubric:
        strategy = self.strategy_among(list(self._wordings))
        ending = "aspects_ending.j2" if self.keys.aspects else "rubric_ending.j2"
        template = self.load_template(self._wordings[strategy], ["prediction"], ending, **self._constants(strategy))
        return self.make_rubric(template, strategy)

    def make_rubric(self, template: Template, strategy: str) -> Rubric:
        """A task in another language overrides this to give its verdict's form."""
        whole = f"a whole number from {self.scale.low} to {self.scale.high}"
        reminder = f"Be brief. Your last line must be “Score: N”, where N is {whole}."
        if aspects := {name: (name,) for name in self.keys.aspects}:
            reminder += f" Before it, give one line each for {', '.join(f'“{name}: N”' for name in aspects)}."
        return Rubric(template, strategy, self.scale, "Score: {}", reminder, aspects, needs_aspects=bool(aspects))

    def try_prompt(self, item: Item) -> None:
        assert self.rubric
        self.rubric.template.render(**judge_values(item), prediction="")

    def disqualifies(self, answer: str) -> Status | None:
        """A benchmark may give some answers its lowest score by rule. The status says which rule."""
        return None

    async def score(self, transcript: Transcript, models: Models) -> None:
        assert transcript.answer
        if not self.rubric:
            return
        if transcript.answer.status not in ANSWERED:
            transcript.score = float(self.scale.low)
        elif status := self.disqualifies(transcript.answer.text):
            transcript.status, transcript.score = status, float(self.scale.low)
        else:
            prompt = self.rubric.template.render(**judge_values(transcript.item), prediction=transcript.answer.text)
            await self.judge(models).grade(transcript, prompt)

    def declaration(self) -> Declaration:
        factor = self.display_factor
        bounds = Bounds(low=factor * self.scale.low, high=factor * self.scale.high)
        return Declaration(headline="mean", bounds=bounds, scale=self.scale, display_factor=factor)

    def metrics(self, scored: Sequence[Transcript]) -> Metrics:
        metrics = scale_metrics(scored, self.scale)
        return metrics | {"mean": metrics["mean"].times(self.display_factor)}

    def findings(self, transcripts: Sequence[Transcript]) -> Findings:
        found, scored = Findings(), [transcript for transcript in transcripts if transcript.score is not None]
        for name in self.rubric.aspects if self.rubric and self.rubric.by_aspect else ():
            if any(name in transcript.aspects for transcript in scored):
                clusters = by_cluster(scored, partial(self._aspect, name))
                found.metrics[f"aspect.{name}"] = mean_with_interval(clusters, self.scale.low, self.scale.high)
                if (given := sum(map(len, clusters))) < len(scored):
                    found.warnings.append(f"aspect.{name} rests on the {given} of {len(scored)} verdicts that give it.")
        return found

    def _aspect(self, name: str, transcript: Transcript) -> float | None:
        """An answer that has its score by rule has that score for every aspect."""
        return transcript.aspects.get(name) if transcript.verdicts else transcript.score

    def provenance(self, models: Models) -> dict[str, JsonValue]:
        return {"guide": self._guide, **super().provenance(models)}


def scale_metrics(scored: Sequence[Transcript], scale: Scale) -> Metrics:
    """The mean, the median, and the shares of the scores that round to each end of the scale."""
    clusters = by_cluster(scored, lambda transcript: transcript.score)

    def share_at(end: int) -> Estimate:
        return share(scored, lambda transcript: math.floor((transcript.score or 0) + 0.5) == end)

    return {
        "mean": mean_with_interval(clusters, scale.low, scale.high),
        "median": median_with_interval(clusters, scale.low, scale.high),
        **{f"share_{end}": share_at(end) for end in (scale.low, scale.high)},
    }
