"""Correlations between two sets of scores, with intervals that respect clusters."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from vivid_exp.stats.estimates import Estimate, t_quantile
from vivid_exp.stats.resampling import (
    Counts,
    Numbers,
    Statistic,
    Statistics,
    jackknife,
    jackknife_error,
    one_by_one,
    ratio,
    sums_by,
)

CORRELATIONS = ("kendall", "spearman", "pearson")
_MOST_CELLS = 1500  # Kendall's tau has a table of every two kinds of row, which grows too large beyond this.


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


def correlations_at_once(kind: str, x: ArrayLike, y: ArrayLike) -> Statistics:
    """Gives what `correlate` does, for many resamples at once. Rows with equal scores are one cell, with a count."""
    cells, cell_of = np.unique(np.round(np.array([x, y], float).T, 9), axis=0, return_inverse=True)
    if kind == "kendall" and len(cells) > _MOST_CELLS:
        return one_by_one(correlation(kind, x, y))

    def of_resamples(counts: Counts) -> Numbers:
        weights = sums_by(cell_of, counts, len(cells))
        if kind == "kendall":
            first, second = (np.sign(np.subtract.outer(side, side)) for side in cells.T)

            def product(one: Numbers, other: Numbers) -> Numbers:
                return np.asarray((weights @ (one * other) * weights).sum(axis=1))
        else:
            sides = [_midranks(side, weights) if kind == "spearman" else side / (np.ptp(side) or 1) for side in cells.T]
            first, second = (side - ratio((weights * side).sum(axis=1), weights.sum(axis=1))[:, None] for side in sides)

            def product(one: Numbers, other: Numbers) -> Numbers:
                return np.asarray((weights * one * other).sum(axis=1))

        spreads = product(first, first), product(second, second)
        spread = np.where(np.minimum(*spreads) > 1e-12, np.sqrt(spreads[0] * spreads[1]), 0)
        return np.clip(ratio(product(first, second), spread), -1, 1)

    return of_resamples


def _midranks(values: Numbers, weights: Numbers) -> Numbers:
    """Each value's rank in each resample, where equal values share the mean of their ranks."""
    distinct, place_of = np.unique(values, return_inverse=True)
    sizes = sums_by(place_of, weights, len(distinct))
    return np.asarray((sizes.cumsum(axis=1) - sizes / 2)[:, place_of])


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
