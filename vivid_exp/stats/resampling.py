"""The bootstrap and the jackknife, over clusters of rows that are not independent."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from vivid_exp.stats.estimates import Estimate

Counts = NDArray[np.int_]  # These say how often each row is in a resample.
Statistic = Callable[[Counts], float]  # A statistic is NaN on a resample where it does not exist.
_MOST_BLOCKS = 200


def resamples_of(clusters: Sequence[str], resamples: int) -> Iterator[Counts]:
    cluster_of = np.unique(clusters, return_inverse=True)[1]
    size = int(cluster_of.max()) + 1
    random = np.random.default_rng(0)
    return (np.bincount(random.integers(size, size=size), minlength=size)[cluster_of] for _ in range(resamples))


def bootstrap(
    statistic: Statistic, clusters: Sequence[str], resamples: int, if_constant: Callable[[float, int], Estimate]
) -> Estimate:
    """The percentile interval. If no resample differs, `if_constant` gives one for that many clusters."""
    value = statistic(np.ones(len(clusters), int))
    resampled = [statistic(counts) for counts in resamples_of(clusters, resamples)]
    defined = [result for result in resampled if not math.isnan(result)]
    low, high = map(float, np.quantile(defined or [value], [0.025, 0.975]))
    if high - low < 1e-12:
        return if_constant(value, len(set(clusters)))
    return Estimate(value=value).spanning(low, high)


def jackknife(statistic: Statistic, clusters: Sequence[str]) -> list[float] | None:
    """The statistic on all rows, then without each cluster in turn. None where it rests on one or two clusters."""
    block_of = np.unique(clusters, return_inverse=True)[1] % _MOST_BLOCKS
    values = [statistic(np.ones(len(clusters), int))]
    values += [statistic((block_of != block).astype(int)) for block in range(block_of.max() + 1)]
    return values if len(values) > 3 and not any(map(math.isnan, values)) else None


def jackknife_error(each_left_out: Sequence[float]) -> float:
    return math.sqrt((len(each_left_out) - 1) * np.var(each_left_out))
