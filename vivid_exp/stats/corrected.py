"""The mean that people would have given to a whole run, from their ratings of a random part of it.

This is prediction-powered inference with power tuning (PPI++; Angelopoulos, Duchi and Zrnic, 2023). For a mean,
the tuned estimate is the regression of people's ratings on the judge's scores, averaged over all answers.
"""

import math
from collections.abc import Sequence

from vivid_exp.stats.intervals import mean_with_interval, t_quantile

FEWEST_RATED = 10


def corrected_mean(
    clusters: Sequence[str],
    judge: Sequence[float],
    people: Sequence[float | None],
    settled: Sequence[bool],
    bounds: tuple[float, float],
) -> dict[str, float]:
    """`people` is None where unrated. A `settled` answer, such as a blank, has its score by rule and is not rated."""
    import numpy

    scores, fixed = numpy.array(judge, float), numpy.array(settled, bool)
    rated = numpy.array([own is not None for own in people]) & ~fixed
    x, y = scores[rated], numpy.array(people, float)[rated]
    weight = numpy.cov(x, y)[0, 1] / x.var(ddof=1) if numpy.ptp(x) else 0.0  # the tuned power
    expected = numpy.where(fixed, scores, y.mean() + weight * (scores - x.mean()))
    value, residuals = float(expected.mean()), y - expected[rated]

    # Each answer's part in the estimate's error. Those of one item are summed, since they are not independent.
    influence = (expected - value) / len(scores)
    influence[rated] += (~fixed).mean() * residuals / math.sqrt(len(y) * (len(y) - 2))
    cluster_of = numpy.unique(clusters, return_inverse=True)[1]
    error = math.sqrt((numpy.bincount(cluster_of, influence) ** 2).sum())
    independent = len(set(cluster_of[rated]))
    margin = t_quantile(max(1, independent - 2)) * error
    low, high = value - margin, value + margin
    if not (numpy.abs(residuals) > 1e-9).any():  # no disagreement seen is no proof of none
        unseen = mean_with_interval([[value]] * independent, *bounds)
        low, high = min(low, unseen["low"]), max(high, unseen["high"])
    return {
        part: float(min(max(own, bounds[0]), bounds[1]))
        for part, own in {"value": value, "low": low, "high": high}.items()
    }
