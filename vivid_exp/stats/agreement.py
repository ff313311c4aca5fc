"""How closely a judge's scores agree with people's. docs/choosing_a_judge.md gives the method."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np
from pydantic import BaseModel

from vivid_exp.stats.correlations import correlation
from vivid_exp.stats.estimates import Metrics, in_clusters, mean_with_t_interval, share_with_interval, without_variation
from vivid_exp.stats.resampling import Counts, Statistic, bootstrap

_KAPPAS = {"kappa": None, "kappa_quadratic": "quadratic"}
_CORRELATIONS = ("pearson", "spearman", "kendall")
_MOST_CATEGORIES = 21
MOST_RESAMPLES = 1000


@dataclass(frozen=True)
class Row:
    """One answer, with the judge's score and one or more people's."""

    cluster: str  # Rows that are not independent, such as answers to one item, share this.
    judge: float
    people: tuple[float, ...]


class Agreement(BaseModel):
    n: int
    metrics: Metrics
    confusion: dict[str, dict[str, int]] | None  # People's scores are its rows, and the judge's its columns.
    left_out: dict[str, str]  # This says why each metric that is absent could not be given.


def agreement(rows: Sequence[Row], only: Collection[str] = (*_KAPPAS, *_CORRELATIONS)) -> Agreement:
    left_out = why_not(rows)
    clusters = [row.cluster for row in rows]
    resamples = min(max(200, 1_000_000 // len(rows)), MOST_RESAMPLES)
    if_constant = partial(without_variation, low=-1, high=1)
    metrics = {
        name: bootstrap(agreement_statistic(name, rows), clusters, resamples, if_constant)
        for name in (*_KAPPAS, *_CORRELATIONS)
        if name in only and name not in left_out
    }

    # These three lists have one entry for each score that a person gave.
    cluster_of_score = [row.cluster for row in rows for _ in row.people]
    judged = [row.judge for row in rows for _ in row.people]
    given = [score for row in rows for score in row.people]
    gaps = np.abs(np.subtract(judged, given))
    for name, slack in {"exact": 0, "within_one": 1}.items():
        metrics[name] = share_with_interval(in_clusters(cluster_of_score, (gaps <= slack + 1e-9).tolist()))

    lowest, highest = min(*judged, *given), max(*judged, *given)
    biases = in_clusters(clusters, [row.judge - fmean(row.people) for row in rows])
    metrics["bias"] = mean_with_t_interval(biases, lowest - highest, highest - lowest)

    confusion = None
    if step := _category_step(rows):
        pairs = Counter(zip(given, judged, strict=True))
        points = np.arange(lowest, highest + step / 2, step).tolist()
        confusion = {f"{person:g}": {f"{judge:g}": pairs[person, judge] for judge in points} for person in points}
    return Agreement(n=len(rows), metrics=metrics, confusion=confusion, left_out=left_out)


def why_not(rows: Sequence[Row]) -> dict[str, str]:
    """The metrics that these rows do not allow, each with the reason."""
    sides = {"judge's": {row.judge for row in rows}, "people's": {score for row in rows for score in row.people}}
    for side, scores in sides.items():
        if len(scores) == 1:
            reason = f"The {side} scores are all {scores.pop():g}, so nothing shows whether the two rise together."
            return dict.fromkeys((*_KAPPAS, *_CORRELATIONS), reason)
    reasons: dict[str, str] = {}
    if why := _why_no_kappa(rows):
        reasons |= dict.fromkeys(_KAPPAS, why)
    if len({round(fmean(row.people), 9) for row in rows}) == 1:
        reasons |= dict.fromkeys(_CORRELATIONS, "The people's mean score is the same for every answer.")
    return reasons


def _all_scores(rows: Sequence[Row]) -> list[float]:
    return [score for row in rows for score in (row.judge, *row.people)]


def _category_step(rows: Sequence[Row]) -> float | None:
    """The distance between categories, if the scores fall into few: whole points, halves, or a pair's quarters."""
    scores = np.array(_all_scores(rows))
    steps = (1, 0.5, 0.25) if np.ptp(scores) <= 1 else (1, 0.5)
    for step in steps:
        if not (scores % step).any() and np.ptp(scores) / step < _MOST_CATEGORIES:
            return step
    return None


def _why_no_kappa(rows: Sequence[Row]) -> str | None:
    if _category_step(rows):
        return None
    scores = _all_scores(rows)
    if fractional := sum(bool(score % 0.5) for score in scores):
        return f"Kappa needs categories, and {fractional} of the {len(scores)} scores are not whole or half points."
    return f"Kappa needs categories, and scores from {min(scores):g} to {max(scores):g} are a continuous scale."


def agreement_statistic(name: str, rows: Sequence[Row]) -> Statistic:
    """Kappa is between the judge and each person, and a correlation between the judge and the people's mean."""
    from statsmodels.stats.inter_rater import cohens_kappa

    if name in _CORRELATIONS:
        return correlation(name, [row.judge for row in rows], [fmean(row.people) for row in rows])
    places = np.array([n for n, row in enumerate(rows) for _ in row.people])
    scores = np.array([(row.judge, score) for row in rows for score in row.people]).T
    # Every point between the ends is a category, or the weights would shrink a gap in the scores.
    judged, given = np.rint((scores - scores.min()) / (_category_step(rows) or 1)).astype(int)
    size = max(judged.max(), given.max()) + 1

    def kappa(counts: Counts) -> float:
        table = np.bincount(judged * size + given, counts[places], size**2).reshape(size, size)
        if np.diag(table).max() == table.sum():  # The judge and the people gave one score to everything.
            return math.nan
        with np.errstate(all="ignore"):  # statsmodels also computes kappa's variance, which may not exist.
            return float(cohens_kappa(table, wt=_KAPPAS[name], return_results=False))

    return kappa
