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
    shared = [place for place, own in enumerate(ratings) if len(own) > 1]
    sizes, sums, squares = (np.array([sum(r**power for r in ratings[n]) for n in shared]) for power in (0, 1, 2))

    def alpha(counts: Counts) -> float:
        n, within = counts @ sizes, counts @ ((sizes * squares - sums**2) / (sizes - 1))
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

    p_values, advantages = [], []
    for rater in dict.fromkeys(name for own in ratings for name in own):
        # Each entry says how much further the judge is from the other raters than this rater is.
        further = np.round(
            [
                sum((score - other) ** 2 - (own[rater] - other) ** 2 for name, other in own.items() if name != rater)
                for score, own in zip(judge, ratings, strict=True)
                if rater in own and len(own) > 1
            ],
            9,
        )
        if len(further) >= FEWEST_FOR_ALT_TEST:
            lead = np.sign(further)
            p = ttest_1samp(lead, epsilon, alternative="less").pvalue if np.ptp(lead) else float(lead[0] >= epsilon)
            p_values.append(p)
            advantages.append((further <= 0).mean())
    if len(p_values) < 3:
        return None
    wins = multipletests(p_values, 0.05, "fdr_by")[0]
    return AltTest(
        winning_rate=wins.mean(), advantage_probability=np.mean(advantages), epsilon=epsilon, raters=len(wins)
    )


def p_skipped_at_random(rated: Sequence[float], skipped: Sequence[float]) -> float:
    """From the judge's scores: those of the skipped answers may be higher, lower, nearer the middle, or just unlike."""
    from scipy.stats import chi2_contingency, mannwhitneyu

    scores = np.array([*rated, *skipped])
    if min(len(rated), len(skipped)) < 3 or not np.ptp(scores):
        return 1.0
    from_middle = np.abs(scores - (scores.min() + scores.max()) / 2)
    p_values = [
        mannwhitneyu(own[: len(rated)], own[len(rated) :]).pvalue for own in (scores, from_middle) if np.ptp(own)
    ]
    if len(skipped) >= 10 and len(points := np.unique(scores)) <= 11:
        table = np.array([(np.array(own)[:, None] == points).sum(axis=0) for own in (rated, skipped)])
        common = table[:, table.sum(axis=0) * table.sum(axis=1).min() >= 2 * len(scores)]
        p_values += [chi2_contingency(common).pvalue] if common.shape[1] > 1 and common.any(axis=1).all() else []
    return min(1.0, len(p_values) * float(min(p_values)))
