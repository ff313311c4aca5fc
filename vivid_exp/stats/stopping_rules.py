"""The rules by which a run stops early. docs/cost.md gives their reasons and their measured cost."""

import math

from vivid_exp.stats.estimates import Estimate
from vivid_exp.stats.paired import ALPHA, Difference

_FIRST_ROUND = 20
_GROWTH = 1.5
_FEWEST_FOR_PRECISION = 40


def race_rounds(total: int) -> list[int]:
    """The number of items in each round. They are fixed beforehand, so that the risk can be shared out among them."""
    sizes = [_FIRST_ROUND]
    while sizes[-1] * _GROWTH < total:
        sizes.append(round(sizes[-1] * _GROWTH))
    return [*(size for size in sizes if size < total), total]


def is_shown_worse(rival_minus_run: Difference, runs: int, rounds: int) -> bool:
    """Any run can be dropped by any other in any round, so all those one-sided tests share the risk equally."""
    tests = runs * (runs - 1) * rounds
    return rival_minus_run.difference > 0 and rival_minus_run.p / 2 <= ALPHA / tests


def half_width(estimate: Estimate | None) -> float:
    if not estimate or estimate.low is None or estimate.high is None:
        return math.inf
    return (estimate.high - estimate.low) / 2


def next_size(n: int, estimate: Estimate | None, precision: float, total: int) -> int:
    """The sample that should be just large enough. It at most doubles, since an early interval is a rough guide."""
    growth = min(2, max(1.1, 1.05 * (half_width(estimate) / precision) ** 2))
    return min(total, max(_FEWEST_FOR_PRECISION, math.ceil(n * growth)))
