"""Means and shares with their 95% intervals. docs/statistics.md gives the method."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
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
        ends = sorted(factor * end for end in (self.low, self.high) if end is not None)
        return Estimate(value=factor * self.value, **dict(zip(("low", "high"), ends, strict=False)))

    def within(self, low: float, high: float) -> "Estimate":
        return Estimate(**{part: min(max(number, low), high) for part, number in self.model_dump().items()})

    def spanning(self, low: float | None, high: float | None) -> "Estimate":
        """This estimate, with an interval that reaches at least from `low` to `high`."""
        ends = [end for end in (self.value, self.low, self.high, low, high) if end is not None]
        return Estimate(value=self.value, low=min(ends), high=max(ends))


Metrics = dict[str, Estimate]
Grid = dict[str, dict[str, Estimate | int | float | None]]  # A grid holds further results by row, then by column.


def mean_with_interval(clusters: Clusters, low: float, high: float) -> Estimate:
    """The mean of all values, which lie from `low` to `high`, with its empirical likelihood interval.

    Unlike Student's, it follows the skew of the scores, and allows for rare ones that the sample has missed.
    """
    n = len(clusters)
    mean, variance = _mean_and_its_variance(clusters)
    if not variance or math.isinf(high - low):
        return mean_with_t_interval(clusters, low, high)
    sums_and_sizes = [(math.fsum(cluster), len(cluster)) for cluster in clusters]
    kinds, counts = np.unique(sums_and_sizes, axis=0, return_counts=True)
    sums, sizes = kinds.T
    cutoff = t_quantile(n - 1) ** 2 / 2
    upper = _highest_likely_mean(sums, sizes, counts, high, cutoff)
    lower = -_highest_likely_mean(-sums, sizes, counts, -low, cutoff)
    return Estimate(value=mean).spanning(lower, upper)


def _highest_likely_mean(sums: Any, sizes: Any, counts: Any, bound: float, cutoff: float) -> float:
    """The mean that is `cutoff` less likely, in log terms, if clusters may be reweighted or one added at `bound`."""
    from scipy.optimize import brentq

    usual_size = counts @ sizes / counts.sum()
    start = counts @ sums / (counts @ sizes)

    def beyond_cutoff(mean: float) -> float:
        excess = sums - mean * sizes
        steepest = (1 - 1e-9) / max(usual_size * (bound - mean), excess.max())

        def slope(tilt: float) -> float:
            return float(counts @ (excess / (1 - tilt * excess)))

        if slope(0) >= 0:
            tilt = 0.0
        elif slope(steepest) <= 0:
            tilt = steepest
        else:
            tilt = brentq(slope, 0, steepest)
        return float(counts @ np.log1p(-tilt * excess)) - cutoff

    end = bound - 1e-6 * (bound - start)
    if bound - start < 1e-9 or beyond_cutoff(end) <= 0:
        return bound
    return float(brentq(beyond_cutoff, start, end))


def mean_with_t_interval(clusters: Clusters, low: float, high: float) -> Estimate:
    """Student's interval, for differences and for scores that have no bounds."""
    n = len(clusters)
    mean, variance = _mean_and_its_variance(clusters)
    if not variance:
        return without_variation(mean, n, low, high)
    margin = t_quantile(n - 1) * error_of_mean(clusters)
    return Estimate(value=mean, low=max(low, mean - margin), high=min(high, mean + margin))


def error_of_mean(clusters: Clusters) -> float:
    return math.sqrt(_mean_and_its_variance(clusters)[1] * len(clusters) / max(1, len(clusters) - 1))


def median_with_interval(clusters: Clusters, low: float, high: float) -> Estimate:
    """The order statistics' interval, at the number of independent draws that the clusters are worth."""
    from scipy.special import bdtr

    values = np.sort(np.concatenate([np.asarray(cluster, float) for cluster in clusters]))
    variance = _mean_and_its_variance(clusters)[1]
    n = len(clusters)
    if variance:
        n = round(min(max(values.var() / variance, len(clusters)), len(values)))
    rank = int((bdtr(np.arange(n), n, 0.5) <= 0.025).sum())
    if not rank:  # So few draws give no interval that is narrower than the scale.
        return Estimate(value=np.median(values), low=low, high=high)
    place = (rank - 1) * len(values) // n
    return Estimate(value=np.median(values), low=values[place], high=values[-1 - place])


def without_variation(value: float, n: int, low: float, high: float) -> Estimate:
    """The interval for `n` equal draws. It allows for a share of the items that lie anywhere but were not drawn."""
    unseen = 1 - 0.025 ** (1 / n)
    return Estimate(value=value, low=value - unseen * (value - low), high=value + unseen * (high - value))


def share_with_interval(clusters: Clusters) -> Estimate:
    """Wilson's interval for values of 0 and 1, at the number of independent draws that the clusters are worth."""
    from statsmodels.stats.proportion import proportion_confint

    share, variance = _mean_and_its_variance(clusters)
    total = sum(map(len, clusters))
    n = min(share * (1 - share) / variance, total) if variance else len(clusters)
    if variance and len(clusters) < total:
        # The number of draws is itself an estimate, so it is shrunk by the ratio of the normal quantile to Student's.
        n = max(n * (_Z / t_quantile(len(clusters) - 1)) ** 2, 1)
    low, high = proportion_confint(share * n, n, method="wilson")
    # Rounding would leave the end of an interval just beside a share of exactly 0 or 1.
    return Estimate(value=share, low=low if share else 0.0, high=high if share < 1 else 1.0)


def in_clusters(names: Sequence[object], values: Sequence[float]) -> list[list[float]]:
    """Group the values by the name of their cluster."""
    clusters: dict[object, list[float]] = {}
    for name, value in zip(names, values, strict=True):
        clusters.setdefault(name, []).append(float(value))
    return list(clusters.values())


def t_quantile(degrees_of_freedom: float, probability: float = 0.975) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, probability))


def _mean_and_its_variance(clusters: Clusters) -> tuple[float, float]:
    total = sum(map(len, clusters))
    mean = math.fsum(map(math.fsum, clusters)) / total
    spread = math.fsum((math.fsum(cluster) - mean * len(cluster)) ** 2 for cluster in clusters)
    return mean, spread / total**2 if spread > 1e-18 else 0.0
