"""The mean that people would have given to a whole run, from their ratings of a random part of it.

This is prediction-powered inference with power tuning (PPI++; Angelopoulos, Duchi and Zrnic, 2023). For a mean,
the tuned estimate is the regression of people's ratings on the judge's scores, averaged over all answers.
"""

import math
from collections.abc import Sequence

import numpy as np

from vivid_exp.stats.estimates import Estimate, t_quantile, without_variation

FEWEST_RATED = 10


def corrected_mean(
    clusters: Sequence[str],
    judge: Sequence[float],
    people: Sequence[float | None],
    settled: Sequence[bool],
    bounds: tuple[float, float],
) -> Estimate:
    """`people` is None where unrated. A `settled` answer, such as a blank, has its score by rule and is not rated."""
    scores, fixed = np.array(judge, float), np.array(settled, bool)
    rated = np.array([own is not None for own in people]) & ~fixed
    x, y = scores[rated], np.array(people, float)[rated]
    weight = np.cov(x, y)[0, 1] / x.var(ddof=1) if np.ptp(x) else 0.0  # This is the tuned power.
    expected = np.where(fixed, scores, y.mean() + weight * (scores - x.mean()))
    value, residuals = float(expected.mean()), y - expected[rated]

    # Each answer's part in the estimate's error. Those of one item are summed, since they are not independent.
    influence = (expected - value) / len(scores)
    influence[rated] += (~fixed).mean() * residuals / math.sqrt(len(y) * (len(y) - 2))
    cluster_of = np.unique(clusters, return_inverse=True)[1]
    error = math.sqrt((np.bincount(cluster_of, influence) ** 2).sum())
    independent = len(set(cluster_of[rated]))
    margin = t_quantile(max(1, independent - 2)) * error
    found = Estimate(value=value, low=value - margin, high=value + margin)
    if not (np.abs(residuals) > 1e-9).any():  # Seeing no disagreement is no proof that there is none.
        unseen = without_variation(value, independent, *bounds)
        found = found.spanning(unseen.low, unseen.high)
    return Estimate(**{part: np.clip(number, *bounds) for part, number in found.model_dump().items()})
