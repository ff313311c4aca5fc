"""Adding the spread between a system's seeds to the error that its items leave."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from vivid_exp.stats.estimates import Estimate, t_quantile
from vivid_exp.stats.paired import Difference, by_students_t, influence_of

_MANY = 1000.0  # The items' part of the error has about this many degrees of freedom, or enough not to matter.


@dataclass(frozen=True)
class SeedSpread:
    seeds: int
    variance: float  # This is the variance of the headline between the seeds.
    from_items: float = 0.0  # This part of the variance is noise in single items, and is in their error already.

    @classmethod
    def of_means(cls, runs: Sequence[Mapping[str, float]], clusters: Mapping[str, str]) -> "SeedSpread":
        """Each run gives its scores by item."""
        import pandas as pd

        parts = pd.DataFrame([influence_of(scores, clusters) for scores in runs]).fillna(0)
        means = [np.mean([*scores.values()]) for scores in runs]
        return cls(len(runs), float(np.var(means, ddof=1)), float(parts.var().sum()))


def _total_error(error: float, spreads: Sequence[SeedSpread]) -> tuple[float, float]:
    """The standard error, and its degrees of freedom by Satterthwaite's rule."""
    of_items = max(0, error**2 - sum(spread.from_items / spread.seeds for spread in spreads))
    parts = [(of_items, _MANY)]
    parts += [(spread.variance / spread.seeds, spread.seeds - 1) for spread in spreads]
    total = sum(variance for variance, _ in parts)
    if not total:
        return 0.0, _MANY
    return math.sqrt(total), total**2 / sum(variance**2 / freedom for variance, freedom in parts)


def estimate_with_seeds(estimate: Estimate, *spreads: SeedSpread) -> Estimate:
    """The interval never becomes narrower than that of the items alone."""
    if estimate.low is None or estimate.high is None:
        return estimate
    value = estimate.value
    z = t_quantile(_MANY)
    ends = []
    for side, end in ((-1, estimate.low), (1, estimate.high)):
        error, freedom = _total_error(abs(end - value) / z, spreads)
        ends.append(value + side * t_quantile(freedom) * error)
    return estimate.spanning(*ends)


def difference_with_seeds(gap: Difference, spreads: Sequence[SeedSpread]) -> Difference:
    error, freedom = _total_error(gap.error, spreads)
    if not (spreads and error):
        return gap
    wider = by_students_t(gap.n, gap.difference, error, freedom, f"{gap.test}, with seeds")
    ends = gap.estimate.spanning(wider.low, wider.high)
    return wider.model_copy(update={"low": ends.low, "high": ends.high, "p": max(gap.p, wider.p)})
