"""Whether two runs differ, from the items that they share. docs/comparing.md gives the method."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from vivid_exp.stats.estimates import Estimate, mean_with_interval, t_quantile
from vivid_exp.stats.resampling import jackknife_error

ALPHA = 0.05
_POWER = 0.8
_FEW = 12  # With this many differing items or fewer, every way of flipping their signs is counted.


class Difference(BaseModel):
    n: int
    difference: float
    low: float | None
    high: float | None
    p: float
    test: str
    detectable: float | None = None  # This is the smallest true difference that the test would find 4 times in 5.

    @property
    def estimate(self) -> Estimate:
        return Estimate(value=self.difference, low=self.low, high=self.high)


def paired_means(a: Sequence[float], b: Sequence[float], width: float) -> Difference:
    """Each run gives one score for each shared item, on a scale that is `width` wide."""
    from scipy import stats

    gaps = np.round(np.subtract(a, b), 12)
    n, differing = len(gaps), gaps[gaps != 0]
    if not len(differing):
        p, test = 1.0, "identical"
    elif len(differing) == 1 or not np.ptp(gaps):  # Student's t would be undefined, or infinite.
        p, test = stats.binomtest(0, len(differing)).pvalue, "exact"
    elif len(differing) <= _FEW:
        flips = stats.permutation_test((differing,), np.sum, permutation_type="samples", n_resamples=math.inf)
        p, test = flips.pvalue, "exact"
    else:
        p, test = stats.ttest_rel(a, b).pvalue, "paired t"
    mean = mean_with_interval([[gap] for gap in gaps.tolist()], -width, width)
    detectable = _detectable(float(stats.sem(gaps)), n) if np.ptp(gaps) else None
    return Difference(n=n, difference=mean.value, low=mean.low, high=mean.high, p=p, test=test, detectable=detectable)


def paired_jackknife(n: int, a: Sequence[float], b: Sequence[float], width: float = 2.0) -> Difference:
    """For a metric that is no mean. Each run gives its `jackknife` values on the same clusters."""
    from scipy import stats

    gap, *each_left_out = np.subtract(a, b).tolist()
    if (error := jackknife_error(each_left_out)) < 1e-12:
        # The two rank the items alike, or there is too little to measure the spread by.
        margin, test = (0.0, "identical") if abs(gap) < 1e-12 else (width, "jackknife")
        return Difference(n=n, difference=gap, low=0 - margin, high=margin, p=1.0, test=test)
    clusters = len(each_left_out)
    p, margin = 2 * stats.t.sf(abs(gap) / error, clusters - 1), t_quantile(clusters - 1) * error
    low, high, detectable = gap - margin, gap + margin, _detectable(error, clusters)
    return Difference(n=n, difference=gap, low=low, high=high, p=p, test="jackknife", detectable=detectable)


def _detectable(error: float, n: int) -> float:
    return (t_quantile(n - 1) + t_quantile(n - 1, _POWER)) * error


def holm(p_values: Sequence[float]) -> list[float]:
    """The p values, adjusted for being tested together."""
    if not p_values:
        return []
    from statsmodels.stats.multitest import multipletests

    return list(map(float, multipletests(p_values, method="holm")[1]))
