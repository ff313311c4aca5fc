"""Correlations between two sets of scores, with intervals that respect clusters."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from vivid_exp.stats.estimates import Estimate, t_quantile
from vivid_exp.stats.resampling import Counts, Statistic, jackknife, jackknife_error

CORRELATIONS = ("kendall", "spearman", "pearson")


def correlate(kind: str, x: ArrayLike, y: ArrayLike) -> float:
    """The correlation, or NaN where either side is constant."""
    from scipy import stats

    # Rounding makes equal means tie, in whatever order they were summed.
    x, y = np.round(np.asarray(x, float), 9), np.round(np.asarray(y, float), 9)
    if not (len(x) > 1 and np.ptp(x) and np.ptp(y)):
        return math.nan
    if kind == "kendall":
        return float(stats.kendalltau(x, y).statistic)
    if kind == "spearman":
        x, y = stats.rankdata([x, y], axis=1)
    # scipy's own functions spend most of their time on a p-value, which a bootstrap has no use for.
    return float(np.corrcoef(np.array([x, y]))[0, 1])


def correlation(kind: str, x: ArrayLike, y: ArrayLike, by: Sequence[str] | None = None) -> Statistic:
    """The correlation between the rows. With `by`, it is between the means of the groups that `by` names."""
    first, second = np.asarray(x, float), np.asarray(y, float)
    if by is None:
        return lambda counts: correlate(kind, first.repeat(counts), second.repeat(counts))
    group_of = np.unique(by, return_inverse=True)[1]

    def between_means(counts: Counts) -> float:
        sizes = np.bincount(group_of, counts)
        means = [np.bincount(group_of, counts * side)[sizes > 0] / sizes[sizes > 0] for side in (first, second)]
        return correlate(kind, *means)

    return between_means


def with_jackknife_interval(statistic: Statistic, clusters: Sequence[str]) -> Estimate | None:
    """A correlation and its interval, which is found on Fisher's z scale. None where there is no correlation."""
    value = statistic(np.ones(len(clusters), int))
    if math.isnan(value):
        return None
    values = jackknife(statistic, clusters)
    if not values:
        return Estimate(value=value, low=-1, high=1)
    centre, *each_left_out = np.arctanh(np.clip(values, -0.999999, 0.999999)).tolist()
    if np.ptp(each_left_out) < 1e-9:
        # No cluster moves the correlation, as with a ranking of few systems, so its interval is unknown.
        return Estimate(value=value)
    margin = t_quantile(len(each_left_out) - 1) * jackknife_error(each_left_out)
    return Estimate(value=value).spanning(math.tanh(centre - margin), math.tanh(centre + margin))
