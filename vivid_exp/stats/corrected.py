"""The mean that people would have given to all answers, from their ratings of a random part of them.

This is prediction-powered inference with power tuning (PPI++; Angelopoulos, Duchi and Zrnic, 2023). For a mean,
the tuned estimate is the regression of people's ratings on the judge's scores, averaged over all answers.
A difference between two runs is the mean of their items' differences, and is corrected in the same way.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vivid_exp.stats.estimates import Estimate, t_quantile, without_variation
from vivid_exp.stats.paired import POWER

FEWEST_RATED = 10


@dataclass(frozen=True)
class Correction:
    estimate: Estimate
    error: float
    freedom: int
    rated: int
    rateable: int
    unexplained: float  # The variance from rating only some answers is this divided by the number rated.

    def rated_needed(self, alpha: float) -> int | None:
        """How many ratings would tell a true value of this size from 0, 4 times in 5. None if all are too few."""
        allowed_variance = (self.estimate.value / (t_quantile(1000, 1 - alpha / 2) + t_quantile(1000, POWER))) ** 2
        item_variance = max(0, self.error**2 - self.unexplained / self.rated)
        if allowed_variance <= item_variance:
            return None
        needed = self.unexplained / (allowed_variance - item_variance)
        if needed > self.rateable:
            return None
        return min(self.rateable, max(math.ceil(needed), self.rated + 1))


def correct(
    clusters: Sequence[str],
    judge: Sequence[float],
    people: Sequence[float | None],
    settled: Sequence[bool],
    bounds: tuple[float, float],
    uses_judge: bool = True,
) -> Correction:
    """`people` is None where unrated. A `settled` answer, such as a blank, has its score by rule and is not rated."""
    scores = np.array(judge, float)
    fixed = np.array(settled, bool)
    rated = np.array([rating is not None for rating in people]) & ~fixed
    x, y = scores[rated], np.array(people, float)[rated]
    fits = uses_judge and np.ptp(x) > 1e-9
    weight = np.cov(x, y)[0, 1] / x.var(ddof=1) if fits else 0.0  # PPI++ calls this slope lambda.
    expected = np.where(fixed, scores, y.mean() + weight * (scores - x.mean()))
    value = float(expected.mean())
    residuals = y - expected[rated]

    # The error is built from each answer's influence. A cluster's answers are not independent, so theirs are summed.
    cluster_of = np.unique(clusters, return_inverse=True)[1]
    independent = len(set(cluster_of[rated]))
    freedom = max(1, independent - 1 - int(fits))
    weights = np.full(len(y), 1 / len(y))
    if fits:
        # A rated answer weighs more where it makes up for the sample's scores being unlike those of all answers.
        weights += (scores[~fixed].mean() - x.mean()) * (x - x.mean()) / (len(x) * x.var())
    of_ratings = (~fixed).mean() * weights * residuals
    influence = (expected - value) / len(scores)
    influence[rated] += of_ratings
    error = math.sqrt((np.bincount(cluster_of, influence) ** 2).sum() * independent / freedom)
    margin = t_quantile(freedom) * error
    found = Estimate(value=value, low=value - margin, high=value + margin)
    if not (np.abs(residuals) > 1e-9).any():  # Seeing no disagreement is no proof that there is none.
        unseen = without_variation(value, independent, *bounds)
        found = found.spanning(unseen.low, unseen.high)
    unexplained = len(y) * float((of_ratings**2).sum())
    return Correction(found.within(*bounds), error, freedom, len(y), int((~fixed).sum()), unexplained)
