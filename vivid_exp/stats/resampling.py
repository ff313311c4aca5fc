"""The bootstrap and the jackknife, over clusters of rows that are not independent."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from vivid_exp.stats.estimates import Estimate

Counts = NDArray[np.int_]  # These say how often each row is in a resample.
Statistic = Callable[[Counts], float]  # A statistic is NaN on a resample where it does not exist.
Numbers = NDArray[np.float64]
Statistics = Callable[[Counts], Numbers]  # This takes many resamples at once, one in each row, which is far quicker.
MOST_BLOCKS = 200


def resamples_of(clusters: Sequence[str], resamples: int) -> Iterator[Counts]:
    cluster_of = np.unique(clusters, return_inverse=True)[1]
    size = int(cluster_of.max()) + 1
    random = np.random.default_rng(0)
    return (np.bincount(random.integers(size, size=size), minlength=size)[cluster_of] for _ in range(resamples))


def sums_by(groups: Counts, weights: Counts | Numbers, size: int) -> Numbers:
    """In each row of `weights`, the sum over each group of its columns. `groups` has each column's, below `size`."""
    places = groups + size * np.arange(len(weights))[:, None]
    return np.bincount(places.ravel(), weights.ravel(), size * len(weights)).reshape(-1, size).astype(float)


def ratio(top: Numbers, bottom: Numbers, otherwise: float = math.nan) -> Numbers:
    top, bottom = np.broadcast_arrays(top, bottom)
    return np.asarray(np.divide(top, bottom, out=np.full(top.shape, otherwise, float), where=np.abs(bottom) > 1e-9))


def one_by_one(statistic: Statistic) -> Statistics:
    return lambda resamples: np.array([statistic(counts) for counts in resamples])


def bootstrap(
    statistic: Statistic, clusters: Sequence[str], resamples: int, if_constant: Callable[[float, int], Estimate]
) -> Estimate:
    """The percentile interval. If no resample differs, `if_constant` gives one for that many clusters."""
    values = [statistic(np.ones(len(clusters), int)), *map(statistic, resamples_of(clusters, resamples))]
    return percentile_interval(np.array(values), clusters, if_constant)


def bootstrap_counts(clusters: Sequence[str], resamples: int) -> Counts:
    """The first row is the sample itself, and each further one is a resample."""
    cluster_of = np.unique(clusters, return_inverse=True)[1]
    size = int(cluster_of.max()) + 1
    draws = np.random.default_rng(0).integers(size, size=(resamples, size)) + size * np.arange(resamples)[:, None]
    counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
    return np.vstack([np.ones(size, int), counts])[:, cluster_of]


def percentile_interval(
    values: Numbers, clusters: Sequence[str], if_constant: Callable[[float, int], Estimate]
) -> Estimate:
    """`values` are a statistic's on the sample, and then on each resample."""
    value, resampled = float(values[0]), values[1:]
    defined = resampled[~np.isnan(resampled)]
    low, high = map(float, np.quantile(defined if len(defined) else [value], [0.025, 0.975]))
    if high - low < 1e-12:
        return if_constant(value, len(set(clusters)))
    return Estimate(value=value).spanning(low, high)


def jackknife(statistic: Statistic, clusters: Sequence[str]) -> list[float] | None:
    return jackknife_at_once(one_by_one(statistic), clusters)


def jackknife_at_once(statistics: Statistics, clusters: Sequence[str]) -> list[float] | None:
    """The statistic on all rows, then without each cluster in turn. None where it rests on one or two clusters."""
    block_of = np.unique(clusters, return_inverse=True)[1] % MOST_BLOCKS
    values = statistics((block_of != np.arange(-1, block_of.max() + 1)[:, None]).astype(int))
    return values.tolist() if len(values) > 3 and not np.isnan(values).any() else None


def jackknife_error(each_left_out: Sequence[float]) -> float:
    return math.sqrt((len(each_left_out) - 1) * np.var(each_left_out))
