"""lm-eval's metrics under its own names, with our intervals."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, TypeVar

import numpy

from vivid_exp.stats.intervals import mean_with_interval, share_with_interval, t_quantile

T = TypeVar("T")
_ACCURACIES = ("acc", "acc_norm", "exact_match")


def number(value: object) -> float | None:
    """None for what only has a meaning over a corpus, such as BLEU's pairs of texts."""
    return float(value) if isinstance(value, Real | numpy.bool_) and math.isfinite(value) else None


def of_one_item(samples: Sequence[Mapping[str, Any]]) -> dict[str, float | None]:
    return {f"{name},{sample['filter']}": number(sample[name]) for sample in samples for name in sample["metrics"]}


def as_listed(metrics: Mapping[str, T], task: Any) -> dict[str, T]:
    """In the order of the task's `metric_list`, which lm-eval's results do not keep."""
    places = {name: place for place, name in enumerate(task.aggregation())}
    return dict(sorted(metrics.items(), key=lambda metric: places.get(metric[0].partition(",")[0], len(places))))


def is_accuracy(name: str) -> bool:
    return name.partition(",")[0] in _ACCURACIES


def with_intervals(result: Mapping[str, Any], items: Sequence[Mapping[str, float | None]]) -> dict[str, Any]:
    """`result` is lm-eval's for a task or a group, and `items` are the values behind it."""
    metrics = {}
    for name, given in result.items():
        if "," not in name or "_stderr," in name or (value := number(given)) is None:
            continue
        metrics[name] = {"value": value}
        clusters = [[own] for item in items if (own := item.get(name)) is not None]
        is_their_mean = clusters and math.isclose(value, sum(own for (own,) in clusters) / len(clusters))
        if is_their_mean and all(own in (0, 1) for (own,) in clusters):
            metrics[name] = share_with_interval(clusters)
        elif is_their_mean and len({own for (own,) in clusters}) > 1:
            metrics[name] = mean_with_interval(clusters, -math.inf, math.inf)
        elif len(items) > 1 and (error := number(result.get(name.replace(",", "_stderr,", 1)))):
            margin = t_quantile(len(items) - 1) * error
            low, high = value - margin, value + margin
            if "perplexity" in name:  # the exponential of a mean
                low, high = value * math.exp(-margin / value), value * math.exp(margin / value)
            metrics[name] |= {"low": low, "high": high}
    return metrics
