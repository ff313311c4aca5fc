"""lm-eval's metrics under its own names, with our intervals."""

import math
import sys
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from vivid_exp.core.transcripts import Score, Transcript
from vivid_exp.scoring.metrics import UNIT, Declaration, Mean, Metric, Reported
from vivid_exp.scoring.record import Record
from vivid_exp.scoring.scorer import BatchScorer, Findings
from vivid_exp.stats.estimates import Estimate, Metrics, t_quantile
from vivid_exp.tasks.lm_eval.evaluation import Doc, Evaluation

T = TypeVar("T")
_ACCURACIES = ("acc", "acc_norm", "exact_match")


class LmEvalScorer(BatchScorer):
    def __init__(self, name: str, evaluation: Evaluation, docs: Mapping[str, Doc]) -> None:
        """`docs` says which of lm-eval's documents each item is, by the item's id."""
        self._name, self._evaluation, self._docs = name, evaluation, docs
        self._first_task = next(iter(evaluation.tasks))

    def score_all(self, transcripts: Sequence[Transcript]) -> list[Score]:
        samples, scores = self._evaluation.score(), []
        for transcript in transcripts:
            doc = self._docs[transcript.item.id]
            named = {
                f"{name},{sample['filter']}": _number(sample[name])
                for sample in samples.get(doc, ())
                for name in sample["metrics"]
            }
            named = _as_listed(named, self._evaluation.tasks[doc[0]])
            scores.append(Score(next(iter(named.values()), None), named))
        return scores

    def _result(self, task: str) -> Mapping[str, object]:
        result: Mapping[str, object] = self._evaluation.results.get("results", {}).get(task, {})
        return result

    def _values(self, task: str) -> dict[str, float]:
        """lm-eval's metrics for a task or a group, in the task's order."""
        values = {
            name: value
            for name, given in self._result(task).items()
            if "," in name and "_stderr," not in name and (value := _number(given)) is not None
        }
        return _as_listed(values, self._evaluation.tasks.get(task) or self._evaluation.tasks[self._first_task])

    @property
    def _whole(self) -> str:
        """The name under which lm-eval has the whole run's results."""
        return self._first_task if len(self._evaluation.tasks) == 1 else self._name

    def declare(self, scores: Sequence[Score]) -> Declaration:
        """BLEU, perplexity and a group that weighs its subtasks are no means over the items."""
        values = self._values(self._whole)
        first = next(iter(values or self._values(self._first_task)), "acc,none")
        headline = "accuracy" if _is_accuracy(first) else first
        bounds = UNIT if headline == "accuracy" else None
        is_mean = first in values and _is_mean(values[first], [score.value for score in scores])
        definitions: dict[str, Metric] = {headline: Mean(bounds=bounds) if is_mean else Reported(bounds=bounds)}
        for name, value in values.items():
            if _is_mean(value, [score.named.get(name) for score in scores]):
                definitions.setdefault(name, Mean(of=name, on_leaderboard=name != first))
            else:
                definitions.setdefault(name, Reported(on_leaderboard=name != first))
        directions = self._evaluation.tasks[self._first_task].higher_is_better()
        higher_is_better = directions.get(headline.partition(",")[0]) is not False
        return Declaration(headline=headline, definitions=definitions, higher_is_better=higher_is_better)

    def findings(self, records: Sequence[Record]) -> Findings:
        found = Findings(self._metrics(self._whole, records))
        if len(self._evaluation.tasks) > 1:
            for subtask in self._evaluation.tasks:
                members = [record for record in records if record.groups["subtask"] == [subtask]]
                found.group_metrics["subtask", subtask] = self._metrics(subtask, members)
        return found

    def _metrics(self, task: str, records: Sequence[Record]) -> Metrics:
        scored = [record for record in records if record.metrics]
        metrics = {
            name: _with_interval(name, value, self._result(task), scored) for name, value in self._values(task).items()
        }
        first = next(iter(metrics), "")
        return {"accuracy": metrics[first], **metrics} if _is_accuracy(first) else metrics


def _is_accuracy(name: str) -> bool:
    return name.partition(",")[0] in _ACCURACIES


def _with_interval(name: str, value: float, result: Mapping[str, object], scored: Sequence[Record]) -> Estimate:
    """A mean has our interval, and any other metric one from lm-eval's standard error."""
    mean = Mean(of=name)
    covered = [record for record in scored if mean.value(record) is not None]
    if _is_mean(value, list(map(mean.value, covered))):
        return mean.estimate(covered, [record.id for record in covered]) or Estimate(value=value)
    if len(scored) < 2 or not (error := _number(result.get(name.replace(",", "_stderr,", 1)))):
        return Estimate(value=value)
    margin = t_quantile(len(scored) - 1) * error
    if "perplexity" in name:  # A perplexity is the exponential of a mean.
        if math.log(value) + margin / value >= math.log(sys.float_info.max):
            return Estimate(value=value)
        return Estimate(value=value, low=value * math.exp(-margin / value), high=value * math.exp(margin / value))
    return Estimate(value=value, low=value - margin, high=value + margin)


def _is_mean(value: float, values: Sequence[float | None]) -> bool:
    numbers = [number for number in values if number is not None]
    return bool(numbers) and math.isclose(value, sum(numbers) / len(numbers), abs_tol=1e-12)


def _number(value: object) -> float | None:
    """The value as a finite number, or None for one that only a corpus metric can use, such as BLEU's text pairs."""
    return float(value) if isinstance(value, Real | np.bool_) and math.isfinite(value) else None


def _as_listed(metrics: Mapping[str, T], task: Any) -> dict[str, T]:
    """The metrics in the order of the task's `metric_list`, which lm-eval's results do not keep."""
    places = {name: place for place, name in enumerate(task.aggregation())}
    return dict(sorted(metrics.items(), key=lambda metric: places.get(metric[0].partition(",")[0], len(places))))
