"""How people agree with each other, whether a judge could stand in for one, and whether they skipped at random."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from pydantic import BaseModel

from vivid_exp.stats.estimates import Estimate, without_variation
from vivid_exp.stats.resampling import bootstrap_counts, percentile_interval, ratio

USUAL_EPSILON = 0.2  # The test's authors advise this for experts, 0.15 for skilled raters, and 0.1 for a crowd.
FEWEST_FOR_ALT_TEST = 30
_RESAMPLES = 1000


class AltTest(BaseModel):
    winning_rate: float
    advantage_probability: float
    epsilon: float
    raters: int


def krippendorffs_alpha(
    ratings: Sequence[Sequence[float]], clusters: Sequence[str], are_labels: bool = False
) -> Estimate | None:
    """The interval form, or for labels the nominal one, over the answers with several ratings. None if undefined."""
    shared = [place for place, scores in enumerate(ratings) if len(scores) > 1]
    if not shared:
        return None
    # As a point, a label lies equally far from all other labels.
    points = np.eye(int(max(map(max, ratings))) + 1) if are_labels else None
    vectors = [
        np.array(ratings[place])[:, None] if points is None else points[np.array(ratings[place], int)]
        for place in shared
    ]
    sizes = np.array([len(of_answer) for of_answer in vectors])
    sums = np.array([of_answer.sum(axis=0) for of_answer in vectors])
    squares = np.array([(of_answer**2).sum() for of_answer in vectors])

    names = [clusters[place] for place in shared]
    counts = bootstrap_counts(names, min(max(200, 1_000_000 // len(shared)), _RESAMPLES))
    n = counts @ sizes
    within = counts @ ((sizes * squares - (sums**2).sum(axis=1)) / (sizes - 1))
    between = n * (counts @ squares) - ((counts @ sums) ** 2).sum(axis=1)
    alphas = 1 - ratio((n - 1) * within, between)
    if math.isnan(alphas[0]):
        return None
    return percentile_interval(alphas, names, partial(without_variation, low=-1, high=1))


def alternative_annotator_test(
    judge: Sequence[float], ratings: Sequence[Mapping[str, float]], epsilon: float, are_labels: bool = False
) -> AltTest | None:
    """Calderon, Reichart and Dror (2025). None with fewer than three raters who each share enough answers."""
    raters = raters_to_test(ratings)
    if len(raters) < 3:
        return None
    from scipy.stats import false_discovery_control, ttest_1samp

    p_values = []
    advantages = []
    for rater in raters:
        further = _extra_distances(judge, ratings, rater, are_labels)
        lead = np.sign(further)
        if np.ptp(lead):
            p_values.append(ttest_1samp(lead, epsilon, alternative="less").pvalue)
        else:  # The t test is undefined for equal values.
            p_values.append(float(lead[0] >= epsilon))
        advantages.append((further <= 0).mean())
    wins = false_discovery_control(p_values, method="by") <= 0.05
    return AltTest(
        winning_rate=wins.mean(), advantage_probability=np.mean(advantages), epsilon=epsilon, raters=len(wins)
    )


def raters_to_test(ratings: Sequence[Mapping[str, float]]) -> list[str]:
    """The raters who share enough answers with others for the alternative annotator test."""
    shared = Counter(name for by_rater in ratings if len(by_rater) > 1 for name in by_rater)
    return [name for name, answers in shared.items() if answers >= FEWEST_FOR_ALT_TEST]


def _extra_distances(
    judge: Sequence[float], ratings: Sequence[Mapping[str, float]], rater: str, are_labels: bool
) -> np.ndarray:
    """For each answer that `rater` shares, how much further the judge is from the other raters than `rater` is."""

    def distance(one: float, other: float) -> float:
        return float(one != other) if are_labels else (one - other) ** 2

    distances = []
    for score, by_rater in zip(judge, ratings, strict=True):
        if rater in by_rater and len(by_rater) > 1:
            others = [rating for name, rating in by_rater.items() if name != rater]
            distances.append(sum(distance(score, other) - distance(by_rater[rater], other) for other in others))
    return np.round(distances, 9)


def p_skipped_at_random(rated: Sequence[float], skipped: Sequence[float]) -> float:
    """Test whether the judge's scores of the skipped answers are unlike those of the rated ones.

    They may be higher or lower, nearer the middle, or spread in another way. Each has a test, with Bonferroni's rule.
    """
    scores = np.array([*rated, *skipped])
    if min(len(rated), len(skipped)) < 3 or not np.ptp(scores):
        return 1.0
    from scipy.stats import chi2_contingency, mannwhitneyu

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
