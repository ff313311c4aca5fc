"""Means and shares with their 95% intervals. docs/results.md gives the method."""

import math
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field

_Z = 1.959963984540054
Clusters = Sequence[Sequence[float]]  # The values in one cluster, such as an item's repeats, are not independent.


def omitted_if_none() -> Any:
    """The default of a field that is left out of the JSON until it has a value."""
    return Field(default=None, exclude_if=lambda value: value is None)


class Estimate(BaseModel):
    value: float
    low: float | None = omitted_if_none()
    high: float | None = omitted_if_none()

    def times(self, factor: float) -> "Estimate":
        return Estimate(**{part: factor * number for part, number in self.model_dump().items()})

    def spanning(self, low: float | None, high: float | None) -> "Estimate":
        """This estimate, with an interval that reaches at least from `low` to `high`."""
        ends = [end for end in (self.value, self.low, self.high, low, high) if end is not None]
        return Estimate(value=self.value, low=min(ends), high=max(ends))


Metrics = dict[str, Estimate]
Grid = dict[str, dict[str, Estimate | int | float | None]]  # A grid holds further results by row, then by column.


def mean_with_interval(clusters: Clusters, low: float, high: float) -> Estimate:
    """The mean of all values, which lie from `low` to `high`."""
    n, (mean, variance) = len(clusters), _mean_and_its_variance(clusters)
    if not variance:
        return without_variation(mean, n, low, high)
    margin = t_quantile(n - 1) * math.sqrt(variance * n / (n - 1))
    return Estimate(value=mean, low=max(low, mean - margin), high=min(high, mean + margin))


def without_variation(value: float, n: int, low: float, high: float) -> Estimate:
    """Equal draws give no certainty: a share of the items could lie anywhere, and yet not have been drawn."""
    unseen = 1 - 0.025 ** (1 / n)
    return Estimate(value=value, low=value - unseen * (value - low), high=value + unseen * (high - value))


def share_with_interval(clusters: Clusters) -> Estimate:
    """Wilson's interval for values of 0 and 1, at the number of independent draws that the clusters are worth."""
    share, variance = _mean_and_its_variance(clusters)
    n = min(share * (1 - share) / variance, sum(map(len, clusters))) if variance else len(clusters)
    centre = (share + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    margin = _Z * math.sqrt(share * (1 - share) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
    return Estimate(value=share, low=centre - margin if share else 0.0, high=centre + margin if share < 1 else 1.0)


def in_clusters(names: Sequence[object], values: Sequence[float]) -> list[list[float]]:
    """The values, with those whose cluster has one name together."""
    clusters: dict[object, list[float]] = {}
    for name, value in zip(names, values, strict=True):
        clusters.setdefault(name, []).append(float(value))
    return list(clusters.values())


def t_quantile(degrees_of_freedom: int, probability: float = 0.975) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, probability))


def _mean_and_its_variance(clusters: Clusters) -> tuple[float, float]:
    total = sum(map(len, clusters))
    mean = math.fsum(map(math.fsum, clusters)) / total
    spread = math.fsum((math.fsum(cluster) - mean * len(cluster)) ** 2 for cluster in clusters)
    return mean, spread / total**2 if spread > 1e-18 else 0.0
