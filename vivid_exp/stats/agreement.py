"""How closely two sets of scores agree. docs/choosing_a_judge.md gives the method."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from vivid_exp.stats.intervals import mean_with_interval, share_with_interval

CORRELATIONS = {"pearson": "pearsonr", "spearman": "spearmanr", "kendall": "kendalltau"}
KAPPAS = {"kappa": None, "kappa_quadratic": "quadratic"}
_MOST_CATEGORIES = 21
Measure = Callable[[Any], float]  # of how often each row counts


@dataclass(frozen=True)
class Row:
    """One answer, with the judge's score and one or more people's."""

    cluster: str  # rows that are not independent, such as answers to one item, share it
    judge: float
    people: tuple[float, ...]


def agreement(rows: Sequence[Row], only: Collection[str] | None = None) -> dict[str, Any]:
    """`metrics`, the `confusion` matrix, and by name why a figure is `left_out`."""
    import numpy
    from sklearn.metrics import cohen_kappa_score

    left_out = why_not(rows)
    wanted = [name for name in (*KAPPAS, *CORRELATIONS) if name not in left_out and (only is None or name in only)]
    judged, given = zip(*((row.judge, rating) for row in rows for rating in row.people), strict=True)
    points = range(int(min(*judged, *given)), int(max(*judged, *given)) + 1)
    clusters = numpy.unique([row.cluster for row in rows], return_inverse=True)[1]
    size, random = clusters.max() + 1, numpy.random.default_rng(0)
    resamples = max(200, min(1000, 1_000_000 // len(rows)))
    draws = [numpy.bincount(random.integers(size, size=size), minlength=size)[clusters] for _ in range(resamples)]

    metrics = {}
    for name in wanted:
        measure = measure_of(name, rows)
        value = measure(numpy.ones(len(rows), int))
        if name in KAPPAS:  # every point between the ends is a category, or the weights would shrink a gap
            value = float(cohen_kappa_score(judged, given, labels=points, weights=KAPPAS[name]))
        resampled = [own for own in map(measure, draws) if not math.isnan(own)] or [value]
        low, high = map(float, numpy.quantile(resampled, [0.025, 0.975]))
        if high - low < 1e-12:  # no resample differs, which is no certainty: as for a mean without variation
            low, high = (mean_with_interval([[value]] * size, -1, 1)[end] for end in ("low", "high"))
        metrics[name] = {"value": value, "low": min(low, value), "high": max(high, value)}

    def by_cluster(values: Callable[[Row], list[float]]) -> list[list[float]]:
        grouped: dict[str, list[float]] = {}
        for row in rows:
            grouped.setdefault(row.cluster, []).extend(values(row))
        return list(grouped.values())

    for name, slack in {"exact": 0, "within_one": 1}.items():
        near = by_cluster(lambda row, slack=slack: [float(abs(row.judge - own) <= slack + 1e-9) for own in row.people])  # type: ignore[misc]
        metrics[name] = share_with_interval(near)
    width = max(*judged, *given) - min(*judged, *given)
    metrics["bias"] = mean_with_interval(by_cluster(lambda row: [row.judge - fmean(row.people)]), -width, width)
    pairs = Counter(zip(given, judged, strict=True))
    confusion = None if _why_not_categories(rows) else {str(a): {str(b): pairs[a, b] for b in points} for a in points}
    return {"n": len(rows), "metrics": metrics, "confusion": confusion, "left_out": left_out}


def why_not(rows: Sequence[Row]) -> dict[str, str]:
    """The figures that these rows do not allow."""
    sides = {"judge's": {row.judge for row in rows}, "people's": {own for row in rows for own in row.people}}
    for side, scores in sides.items():
        if len(scores) == 1:
            reason = f"The {side} scores are all {scores.pop():g}, so nothing shows whether the two rise together."
            return dict.fromkeys((*KAPPAS, *CORRELATIONS), reason)
    reasons = dict.fromkeys(KAPPAS, why) if (why := _why_not_categories(rows)) else {}
    if len({round(fmean(row.people), 12) for row in rows}) == 1:
        reasons |= dict.fromkeys(CORRELATIONS, "The people's mean score is the same for every answer.")
    return reasons


def _why_not_categories(rows: Sequence[Row]) -> str | None:
    scores = [own for row in rows for own in (row.judge, *row.people)]
    if fractional := sum(own != int(own) for own in scores):
        return f"Kappa needs categories, and {fractional} of the {len(scores)} scores are not whole numbers."
    if max(scores) - min(scores) >= _MOST_CATEGORIES:
        return f"Kappa needs categories, and scores from {min(scores):g} to {max(scores):g} are a continuous scale."
    return None


def measure_of(name: str, rows: Sequence[Row]) -> Measure:
    """NaN where it does not exist. Kappa is between the judge and each person; a correlation, their mean."""
    import numpy
    from scipy import stats

    if name in CORRELATIONS:
        judge, people = numpy.array([(row.judge, round(fmean(row.people), 12)) for row in rows]).T

        def correlation(counts: Any) -> float:
            x, y = judge.repeat(counts), people.repeat(counts)
            varies = len(x) > 1 and numpy.ptp(x) and numpy.ptp(y)
            return float(getattr(stats, CORRELATIONS[name])(x, y).statistic) if varies else math.nan

        return correlation

    places, *scores = numpy.array([(n, row.judge, own) for n, row in enumerate(rows) for own in row.people], int).T
    a, b = numpy.array(scores) - numpy.min(scores)
    size = max(a.max(), b.max()) + 1
    gaps = numpy.abs(numpy.subtract.outer(range(size), range(size)))
    cost = gaps**2 if KAPPAS[name] else gaps > 0

    def kappa(counts: Any) -> float:
        """scikit-learn's, which is too slow to call for each resample."""
        seen = numpy.bincount(a * size + b, counts[places], size**2).reshape(size, size)
        by_chance = (cost * numpy.outer(seen.sum(axis=1), seen.sum(axis=0))).sum()
        return float(1 - (cost * seen).sum() * seen.sum() / by_chance) if by_chance else math.nan

    return kappa


def with_each_left_out(name: str, rows: Sequence[Row]) -> list[float] | None:
    """The figure on all rows, then without each cluster in turn. None where one of these does not exist."""
    import numpy

    blocks = numpy.unique([row.cluster for row in rows], return_inverse=True)[1] % 200
    measure = measure_of(name, rows)
    values = [measure((blocks != block).astype(int)) for block in range(-1, blocks.max() + 1)]
    return values if len(values) > 3 and not any(map(math.isnan, values)) else None
