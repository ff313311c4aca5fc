"""How people agree with each other, whether a judge could stand in for one, and whether they skipped at random."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from pydantic import BaseModel

from vivid_exp.stats.estimates import Estimate, without_variation
from vivid_exp.stats.resampling import Counts, bootstrap

USUAL_EPSILON = 0.2  # The test's authors advise this for experts, 0.15 for skilled raters, and 0.1 for a crowd.
FEWEST_FOR_ALT_TEST = 30
_RESAMPLES = 1000


class AltTest(BaseModel):
    winning_rate: float
    advantage_probability: float
    epsilon: float
    raters: int


def krippendorffs_alpha(ratings: Sequence[Sequence[float]], clusters: Sequence[str]) -> Estimate | None:
    """The interval form, over the answers that have two ratings or more. None where it does not exist."""
    shared = [place for place, scores in enumerate(ratings) if len(scores) > 1]
    sizes = np.array([len(ratings[place]) for place in shared])
    sums = np.array([sum(ratings[place]) for place in shared])
    squares = np.array([sum(score**2 for score in ratings[place]) for place in shared])

    def alpha(counts: Counts) -> float:
        n = counts @ sizes
        within = counts @ ((sizes * squares - sums**2) / (sizes - 1))
        between = n * (counts @ squares) - (counts @ sums) ** 2
        return float(1 - (n - 1) * within / between) if between > 1e-9 else math.nan

    if not shared or math.isnan(alpha(np.ones(len(shared), int))):
        return None
    return bootstrap(alpha, [clusters[n] for n in shared], _RESAMPLES, partial(without_variation, low=-1, high=1))


def alternative_annotator_test(
    judge: Sequence[float], ratings: Sequence[Mapping[str, float]], epsilon: float
) -> AltTest | None:
    """Calderon, Reichart and Dror (2025). None with fewer than three raters who each share enough answers."""
    from scipy.stats import ttest_1samp
    from statsmodels.stats.multitest import multipletests

    p_values = []
    advantages = []
    for rater in dict.fromkeys(name for by_rater in ratings for name in by_rater):
        further = _extra_distances(judge, ratings, rater)
        if len(further) < FEWEST_FOR_ALT_TEST:
            continue
        lead = np.sign(further)
        if np.ptp(lead):
            p_values.append(ttest_1samp(lead, epsilon, alternative="less").pvalue)
        else:  # The t test is undefined for equal values.
            p_values.append(float(lead[0] >= epsilon))
        advantages.append((further <= 0).mean())
    if len(p_values) < 3:
        return None
    wins = multipletests(p_values, 0.05, "fdr_by")[0]
    return AltTest(
        winning_rate=wins.mean(), advantage_probability=np.mean(advantages), epsilon=epsilon, raters=len(wins)
    )


def _extra_distances(judge: Sequence[float], ratings: Sequence[Mapping[str, float]], rater: str) -> np.ndarray:
    """For each answer that `rater` shares, how much further the judge is from the other raters than `rater` is."""
    distances = []
    for score, by_rater in zip(judge, ratings, strict=True):
        if rater in by_rater and len(by_rater) > 1:
            others = [rating for name, rating in by_rater.items() if name != rater]
            distances.append(sum((score - other) ** 2 - (by_rater[rater] - other) ** 2 for other in others))
    return np.round(distances, 9)


def p_skipped_at_random(rated: Sequence[float], skipped: Sequence[float]) -> float:
    """Test whether the judge's scores of the skipped answers are unlike those of the rated ones.

    They may be higher or lower, nearer the middle, or spread in another way. Each has a test, with Bonferroni's rule.
    """
    from scipy.stats import chi2_contingency, mannwhitneyu

    scores = np.array([*rated, *skipped])
    if min(len(rated), len(skipped)) < 3 or not np.ptp(scores):
        return 1.0
    from_middle = np.abs(scores - (scores.min() + scores.max()) / 2)
    p_values = []
    for values in (scores, from_middle):
        if np.ptp(values):
            p_values.append(mannwhitneyu(values[: len(rated)], values[len(rated) :]).pvalue)
    points = np.unique(scores)
    if len(skipped) >= 10 and len(points) <= 11:
        table = np.array([(np.array(group)[:, None] == points).sum(axis=0) for group in (rated, skipped)])
        # The chi-squared test is unreliable on rare scores, so each cell must expect two answers or more.
        common = table[:, table.sum(axis=0) * table.sum(axis=1).min() >= 2 * len(scores)]
        if common.shape[1] > 1 and common.any(axis=1).all():
            p_values.append(chi2_contingency(common).pvalue)
    return min(1.0, len(p_values) * float(min(p_values)))
