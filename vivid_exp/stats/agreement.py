"""How closely a judge's scores agree with people's. docs/choosing_a_judge.md gives the method."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from statistics import fmean

import numpy as np
from pydantic import BaseModel

from vivid_exp.stats.correlations import correlations_at_once
from vivid_exp.stats.estimates import Metrics, in_clusters, mean_with_t_interval, share_with_interval, without_variation
from vivid_exp.stats.paired import Difference, by_students_t
from vivid_exp.stats.resampling import (
    Counts,
    Numbers,
    Statistics,
    bootstrap_counts,
    jackknife_at_once,
    jackknife_error,
    percentile_interval,
    ratio,
    sums_by,
)

_KAPPAS = ("kappa", "kappa_quadratic")
_CORRELATIONS = ("pearson", "spearman", "kendall")
_MOST_CATEGORIES = 21
MOST_RESAMPLES = 1000


@dataclass(frozen=True)
class Row:
    """One answer, with the judge's score and one or more people's."""

    cluster: str  # Rows that are not independent, such as answers to one item, share this.
    judge: float
    people: tuple[float, ...]
    labels: tuple[str, ...] = ()  # Where the verdicts are unordered labels, each score is a place among these.


class Agreement(BaseModel):
    n: int
    metrics: Metrics
    confusion: dict[str, dict[str, int]] | None  # People's scores are its rows, and the judge's its columns.
    left_out: dict[str, str]  # This says why each metric that is absent could not be given.


def agreement(rows: Sequence[Row], only: Collection[str] = (*_KAPPAS, *_CORRELATIONS)) -> Agreement:
    left_out = why_not(rows)
    clusters = [row.cluster for row in rows]
    counts = bootstrap_counts(clusters, min(max(200, 1_000_000 // len(rows)), MOST_RESAMPLES))
    if_constant = partial(without_variation, low=-1, high=1)
    metrics = {
        name: percentile_interval(agreement_statistics(name, rows)(counts), clusters, if_constant)
        for name in (*_KAPPAS, *_CORRELATIONS)
        if name in only and name not in left_out
    }

    # These three lists have one entry for each score that a person gave.
    cluster_of_score = [row.cluster for row in rows for _ in row.people]
    judged = [row.judge for row in rows for _ in row.people]
    given = [score for row in rows for score in row.people]
    gaps = np.abs(np.subtract(judged, given))
    # A score that is weighted by probabilities never equals a rating, so it counts at its nearest point.
    point = next((step for step in (1, 0.5) if not np.mod(given, step).any()), 0) if np.mod(judged, 0.25).any() else 0
    metrics["exact"] = share_with_interval(in_clusters(cluster_of_score, (gaps <= point / 2 + 1e-9).tolist()))
    lowest, highest = min(*judged, *given), max(*judged, *given)
    names: dict[float, str] = dict(enumerate(rows[0].labels))
    if not names:
        if lowest < 0 or highest > 1:  # Any two scores from 0 to 1 are within one.
            metrics["within_one"] = share_with_interval(in_clusters(cluster_of_score, (gaps <= 1 + 1e-9).tolist()))
        biases = in_clusters(clusters, [row.judge - fmean(row.people) for row in rows])
        metrics["bias"] = mean_with_t_interval(biases, lowest - highest, highest - lowest)
        if step := _category_step(rows):
            names = {point: f"{point:g}" for point in np.arange(lowest, highest + step / 2, step).tolist()}
    pairs = Counter(zip(given, judged, strict=True))
    confusion = {names[person]: {names[judge]: pairs[person, judge] for judge in names} for person in names}
    return Agreement(n=len(rows), metrics=metrics, confusion=confusion or None, left_out=left_out)


def why_not(rows: Sequence[Row]) -> dict[str, str]:
    """The metrics that these rows do not allow, each with the reason."""
    sides = {"judge's": {row.judge for row in rows}, "people's": {score for row in rows for score in row.people}}
    for side, scores in sides.items():
        if len(scores) == 1:
            score = scores.pop()
            shown = rows[0].labels[int(score)] if rows[0].labels else f"{score:g}"
            reason = f"The {side} scores are all {shown}, so nothing shows whether the two rise together."
            return dict.fromkeys((*_KAPPAS, *_CORRELATIONS), reason)
    if rows[0].labels:
        return dict.fromkeys(("kappa_quadratic", *_CORRELATIONS), "The labels have no order.")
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


def with_each_left_out(name: str, rows: Sequence[Row]) -> list[float] | None:
    """The metric's jackknife values, or None where these rows do not allow it."""
    if not rows or name in why_not(rows):
        return None
    return jackknife_at_once(agreement_statistics(name, rows), [row.cluster for row in rows])


def gap_between_parts(name: str, rows: Sequence[Row], inside: Sequence[bool], fewest: int) -> Difference | None:
    """The metric on the rows that are `inside`, minus that on the others. Each part needs `fewest` clusters."""
    is_inside = np.array(inside)
    parts = [list(compress(rows, is_inside)), list(compress(rows, ~is_inside))]
    draws = min(len({row.cluster for row in part}) for part in parts)
    if draws < fewest or any(name in why_not(part) for part in parts):
        return None
    statistics = agreement_statistics(name, rows)
    clusters = [row.cluster for row in rows]
    values = jackknife_at_once(
        lambda counts: statistics(counts * is_inside) - statistics(counts * ~is_inside), clusters
    )
    if not values:
        return None
    return by_students_t(len(parts[0]), values[0], max(jackknife_error(values[1:]), 1e-9), draws - 1, "jackknife")


def agreement_statistics(name: str, rows: Sequence[Row]) -> Statistics:
    """Kappa is between the judge and each person, and the other metrics between the judge and the people's mean."""
    if name == "bias":
        gaps = np.array([row.judge - fmean(row.people) for row in rows])
        return lambda counts: ratio(counts @ gaps, counts.sum(axis=1))
    if name in _CORRELATIONS:
        return correlations_at_once(name, [row.judge for row in rows], [fmean(row.people) for row in rows])
    places = np.array([n for n, row in enumerate(rows) for _ in row.people])
    judged, given = np.array([(row.judge, score) for row in rows for score in row.people]).T
    points, categories = np.unique([judged, given], return_inverse=True)
    of_judge, of_people = categories.reshape(2, -1)
    # The weights go by the scores themselves, so a point that nobody gave still counts in a gap.
    penalties = np.subtract.outer(points, points) ** 2 if name == "kappa_quadratic" else 1 - np.eye(len(points))

    def kappa(counts: Counts) -> Numbers:
        weights = counts[:, places]
        observed = weights @ penalties[of_judge, of_people] * weights.sum(axis=1)
        judges, peoples = (sums_by(side, weights, len(points)) for side in (of_judge, of_people))
        return 1 - ratio(observed, (judges @ penalties * peoples).sum(axis=1))

    return kappa
