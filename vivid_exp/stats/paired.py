"""Whether two runs differ, from the items that they share. docs/comparing.md gives the method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from vivid_exp.stats.intervals import mean_with_interval, t_quantile

ALPHA = 0.05
_POWER = 0.8
_FEW = 12  # differing items, up to which every way of flipping their signs is counted


@dataclass(frozen=True)
class Difference:
    n: int
    difference: float
    low: float
    high: float
    p: float
    test: str
    detectable: float | None = None  # the smallest true difference that this test would find 4 times in 5


def paired_means(a: Sequence[float], b: Sequence[float], width: float) -> Difference:
    """One score for each shared item, on a scale that is `width` wide."""
    import numpy
    from scipy import stats

    gaps = numpy.round(numpy.subtract(a, b), 12)
    n, differing = len(gaps), gaps[gaps != 0]
    if not len(differing):
        p, test = 1.0, "identical"
    elif len(differing) == 1 or not numpy.ptp(gaps):  # Student's t would be undefined, or infinite
        p, test = stats.binomtest(0, len(differing)).pvalue, "exact"
    elif len(differing) <= _FEW:
        flips = stats.permutation_test((differing,), numpy.sum, permutation_type="samples", n_resamples=math.inf)
        p, test = flips.pvalue, "exact"
    else:
        p, test = stats.ttest_rel(a, b).pvalue, "paired t"
    interval = mean_with_interval([[gap] for gap in gaps.tolist()], -width, width)
    error = float(stats.sem(gaps)) if numpy.ptp(gaps) else 0.0
    return Difference(n, interval["value"], interval["low"], interval["high"], float(p), test, _detectable(error, n))


def paired_jackknife(n: int, a: Sequence[float], b: Sequence[float]) -> Difference:
    """For a correlation. Each run gives its value on all shared items, then without each cluster in turn."""
    import numpy
    from scipy import stats

    gap, *without = numpy.subtract(a, b).tolist()
    clusters = len(without)
    if (error := math.sqrt((clusters - 1) * numpy.var(without))) < 1e-12:
        # The two rank the items alike, or there is too little to measure the spread by.
        same = abs(gap) < 1e-12
        return Difference(n, gap, *((0.0, 0.0) if same else (-2.0, 2.0)), 1.0, "identical" if same else "jackknife")
    p, margin = 2 * stats.t.sf(abs(gap) / error, clusters - 1), t_quantile(clusters - 1) * error
    return Difference(n, gap, gap - margin, gap + margin, float(p), "jackknife", _detectable(error, clusters))


def _detectable(error: float, n: int) -> float | None:
    from scipy.special import stdtrit

    return (t_quantile(n - 1) + float(stdtrit(n - 1, _POWER))) * error if error else None


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, highest = list(p_values), 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[place] = highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[place]))
    return adjusted
