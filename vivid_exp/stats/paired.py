"""Whether two runs differ. docs/comparing.md gives the methods."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import BaseModel, Field

from vivid_exp.stats.estimates import Estimate, error_of_mean, in_clusters, mean_with_t_interval, t_quantile
from vivid_exp.stats.resampling import jackknife_error

ALPHA = 0.05
POWER = 0.8
_FEW = 12  # With this many differing items or fewer, every way of flipping their signs is counted.


class Difference(BaseModel):
    n: int
    difference: float
    low: float | None
    high: float | None
    p: float
    test: str
    detectable: float | None = None  # This is the smallest true difference that the test would find 4 times in 5.
    error: float = Field(default=0.0, exclude=True)  # This is the standard error.

    @property
    def estimate(self) -> Estimate:
        return Estimate(value=self.difference, low=self.low, high=self.high)

    def times(self, factor: float) -> "Difference":
        sizes = {name: getattr(self, name) for name in ("difference", "low", "high", "detectable", "error")}
        return self.model_copy(update={name: factor * size for name, size in sizes.items() if size is not None})


def by_students_t(n: int, gap: float, error: float, freedom: float, test: str) -> Difference:
    from scipy.special import stdtr

    margin = t_quantile(freedom) * error
    p = 2 * float(stdtr(freedom, -abs(gap) / error))
    detectable = margin + t_quantile(freedom, POWER) * error
    return Difference(
        n=n, difference=gap, low=gap - margin, high=gap + margin, p=p, test=test, detectable=detectable, error=error
    )


def paired_means(
    a: Sequence[float], b: Sequence[float], width: float, clusters: Sequence[object] | None = None
) -> Difference:
    """Each run gives one score for each shared item, on a scale that is `width` wide."""
    gaps = in_clusters(clusters or range(len(a)), np.round(np.subtract(a, b), 12).tolist())
    sums = np.round(list(map(math.fsum, gaps)), 12)
    differing = sums[sums != 0]
    error = error_of_mean(gaps)
    mean = mean_with_t_interval(gaps, -width, width)
    found = Difference(n=len(a), difference=mean.value, low=mean.low, high=mean.high, p=1.0, test="identical")
    if error:
        found = by_students_t(len(a), mean.value, error, len(gaps) - 1, "paired t")
    if len(differing) and (len(differing) <= _FEW or not np.ptp(np.abs(differing)) or not error):
        # A few differences understate the spread, so one of each sign is added, as Bonett and Price do.
        usual = math.sqrt(np.mean(differing**2))
        padded = mean_with_t_interval([*gaps, [usual], [-usual]], -width, width)
        found.p = _exact_p(differing)
        found.test = "exact"
        if error:  # The padded interval replaces Student's. For equal differences, it only widens theirs.
            mean = Estimate(value=mean.value)
        mean = mean.spanning(padded.low, padded.high)
        if found.p >= ALPHA:  # The interval must not exclude 0 where the test finds no difference.
            mean = mean.spanning(0, 0)
    return found.model_copy(update={"low": mean.low, "high": mean.high})


def _exact_p(differing: np.ndarray) -> float:
    """The share of all ways to flip the signs whose sum is as far from 0. With equal sizes, this is McNemar's test."""
    n = len(differing)
    if n > _FEW:
        from scipy.stats import binomtest

        return float(binomtest(int((differing > 0).sum()), n).pvalue)
    signs = 1 - 2 * (np.arange(2**n)[:, None] >> np.arange(n) & 1)  # Each row is one way to flip the signs.
    return float((np.abs(signs @ differing) >= abs(differing.sum()) - 1e-9).mean())


def partly_paired_means(a: Mapping[str, float], b: Mapping[str, float], clusters: Mapping[str, str]) -> Difference:
    """For two runs on different samples: all the scores of each count, and those of shared items are paired."""
    parts = influence_of(a, clusters)
    for cluster, part in influence_of(b, clusters).items():
        parts[cluster] = parts.get(cluster, 0) - part
    gap = float(np.mean([*a.values()]) - np.mean([*b.values()]))
    n = len(a.keys() & b.keys())
    draws = min(len({clusters[item] for item in scores}) for scores in (a, b))
    error = math.sqrt(math.fsum(part**2 for part in parts.values()) * draws / max(1, draws - 1))
    if error > 1e-12:
        return by_students_t(n, gap, error, max(1, draws - 1), "partly paired t")
    p = min(1.0, 2 * 0.5**draws) if abs(gap) > 1e-12 else 1.0
    return Difference(n=n, difference=gap, low=None, high=None, p=p, test="exact")


def influence_of(scores: Mapping[str, float], clusters: Mapping[str, str]) -> dict[str, float]:
    """Each cluster's part in the error of the mean."""
    mean = math.fsum(scores.values()) / len(scores)
    parts: dict[str, float] = {}
    for item, score in scores.items():
        parts[clusters[item]] = parts.get(clusters[item], 0) + (score - mean) / len(scores)
    return parts


def paired_jackknife(n: int, a: Sequence[float], b: Sequence[float], width: float = 2.0) -> Difference:
    """Compare two runs on a metric that is not a mean. Each run gives its `jackknife` values on the same clusters."""
    gap, *each_left_out = np.subtract(a, b).tolist()
    error = jackknife_error(each_left_out)
    if error < 1e-12 and abs(gap) < 1e-12:  # The two runs rank the items alike.
        return Difference(n=n, difference=gap, low=0.0, high=0.0, p=1.0, test="identical")
    if error < 1e-12:  # No cluster moves the gap, so its spread cannot be measured.
        return Difference(n=n, difference=gap, low=-width, high=width, p=1.0, test="jackknife")
    return by_students_t(n, gap, error, len(each_left_out) - 1, "jackknife")


def between_clipped(gap: Difference, a: Difference, b: Difference) -> Difference:
    """The difference between two means that are clipped at a floor.

    `gap` is between the unclipped means, and `a` and `b` compare each with the floor. The clipped difference is `gap`,
    but no more than a's height above the floor, and no less than minus b's. The interval's ends follow in that way.
    """

    def limited(end: float | None, of_a: float | None, of_b: float | None) -> float | None:
        return None if end is None or of_a is None or of_b is None else min(max(end, -max(of_b, 0)), max(of_a, 0)) + 0.0

    value = round(max(a.difference, 0) - max(b.difference, 0), 12) + 0.0
    higher = a if value > 0 else b
    # The clipped means differ only if the unclipped ones do, and the higher one is above the floor.
    p = max(gap.p, higher.p) if value * gap.difference > 0 and (higher.high or 0) > 0 else 1.0
    ends = Estimate(value=value, low=limited(gap.low, a.low, b.high), high=limited(gap.high, a.high, b.low))
    if ends.low is not None:
        ends = ends.spanning(0, 0) if p >= ALPHA else ends.spanning(value, value)
    found = gap.model_copy(update={"difference": value, "low": ends.low, "high": ends.high, "p": p})
    if min(a.difference, b.difference) >= 0:
        return found
    # Below the floor, a change of any size may not show.
    clipped = {"test": f"{gap.test}, clipped", "detectable": None, "error": higher.error if value else 0.0}
    return found.model_copy(update=clipped)


def holm(p_values: Sequence[float]) -> list[float]:
    """The p values, adjusted for being tested together."""
    # statsmodels' version collects all garbage in each call, which takes longer than the tests themselves.
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return list(map(float, np.minimum(adjusted, 1)))
