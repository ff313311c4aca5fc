"""lm-eval's metrics under its own names, with our intervals."""

import math
import sys
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from vivid_exp.core.transcripts import Transcript
from vivid_exp.models.model import Models
from vivid_exp.scoring.scorer import Bounds, Declaration, Scorer, TaskContext
from vivid_exp.stats.estimates import Estimate, Metrics, mean_with_interval, share_with_interval, t_quantile
from vivid_exp.tasks.lm_eval.evaluation import Doc, Evaluation

T = TypeVar("T")
_ACCURACIES = ("acc", "acc_norm", "exact_match")


class LmEvalScorer(Scorer):
    def __init__(self, task: TaskContext, evaluation: Evaluation, docs: Mapping[str, Doc]) -> None:
        """`docs` says which of lm-eval's documents each item is, by the item's id."""
        self.task, self._evaluation, self._docs = task, evaluation, docs
        self._declaration = Declaration(headline="accuracy", bounds=Bounds(low=0, high=1), statistic=None)

    async def score(self, transcript: Transcript, models: Models) -> None:
        """lm-eval scores all the answers together, in `finish`."""

    def finish(self, transcripts: Sequence[Transcript]) -> None:
        samples = self._evaluation.score()
        for transcript in transcripts:
            own = samples.get(self._docs[transcript.item.id], ())
            found = {
                f"{name},{sample['filter']}": _number(sample[name]) for sample in own for name in sample["metrics"]
            }
            transcript.named_scores = _as_listed(found, self._task_of(transcript))
            transcript.score = next(iter(transcript.named_scores.values()), None)
        metrics, first = self.metrics(transcripts), transcripts[0]
        headline = next(iter(metrics or self.metrics([first])), "accuracy")
        scores = [transcript.score for transcript in transcripts if transcript.score is not None]
        # BLEU, perplexity and a group that weighs its subtasks are no means over the items.
        is_mean = headline in metrics and _is_mean(metrics[headline].value, scores)
        self._declaration = Declaration(
            headline=headline,
            higher_is_better=self._task_of(first).higher_is_better().get(headline.partition(",")[0]) is not False,
            bounds=Bounds(low=0, high=1) if headline == "accuracy" else None,
            statistic="mean" if is_mean else None,
        )

    def declaration(self) -> Declaration:
        """The headline is known only after `finish`."""
        return self._declaration

    def _task_of(self, transcript: Transcript) -> Any:
        return self._evaluation.tasks[self._docs[transcript.item.id][0]]

    def metrics(self, scored: Sequence[Transcript]) -> Metrics:
        names = {self._docs[transcript.item.id][0] for transcript in scored}
        result = self._evaluation.results.get("results", {}).get(names.pop() if len(names) == 1 else self.task.name, {})
        found = {
            name: _with_interval(name, value, result, [own for own in scored if own.is_scored])
            for name, given in result.items()
            if "," in name and "_stderr," not in name and (value := _number(given)) is not None
        }
        found = _as_listed(found, self._task_of(scored[0]))
        first = next(iter(found), "")
        return {"accuracy": found[first], **found} if first.partition(",")[0] in _ACCURACIES else found


def _with_interval(name: str, value: float, result: Mapping[str, object], scored: Sequence[Transcript]) -> Estimate:
    values = [own for transcript in scored if (own := transcript.named_scores.get(name)) is not None]
    if _is_mean(value, values) and set(values) <= {0, 1}:
        return share_with_interval([[own] for own in values])
    if _is_mean(value, values) and len(set(values)) > 1:
        return mean_with_interval([[own] for own in values], -math.inf, math.inf)
    if len(scored) < 2 or not (error := _number(result.get(name.replace(",", "_stderr,", 1)))):
        return Estimate(value=value)
    margin = t_quantile(len(scored) - 1) * error
    if "perplexity" in name:  # A perplexity is the exponential of a mean.
        if math.log(value) + margin / value >= math.log(sys.float_info.max):
            return Estimate(value=value)
        return Estimate(value=value, low=value * math.exp(-margin / value), high=value * math.exp(margin / value))
    return Estimate(value=value, low=value - margin, high=value + margin)


def _is_mean(value: float, values: Sequence[float]) -> bool:
    return bool(values) and math.isclose(value, sum(values) / len(values), abs_tol=1e-12)


def _number(value: object) -> float | None:
    """The value as a finite number, or None for one that only a corpus metric can use, such as BLEU's text pairs."""
    return float(value) if isinstance(value, Real | np.bool_) and math.isfinite(value) else None


def _as_listed(metrics: Mapping[str, T], task: Any) -> dict[str, T]:
    """The metrics in the order of the task's `metric_list`, which lm-eval's results do not keep."""
    places = {name: place for place, name in enumerate(task.aggregation())}
    return dict(sorted(metrics.items(), key=lambda metric: places.get(metric[0].partition(",")[0], len(places))))
