"""Estimates as text: the digits that a scale deserves, and the note that an interval is rough."""

import math

from vivid_exp.scoring.metrics import Bounds
from vivid_exp.stats.estimates import Estimate

# Below these counts, benchmarks/simulation.py finds that a 95% interval covers the truth too seldom.
_ENOUGH = {"items": 50, "rated answers": 100, "seeds": 5}
_NEGLIGIBLE = 1e-12  # A smaller number is what rounding has left of a zero.


def number_text(value: float, bounds: Bounds | None) -> str:
    """A score without a scale may be tiny, as a cost in dollars is, so it keeps two significant digits."""
    if not bounds:
        return f"{value:z.{max(3, _leading_zeros(value) + 2)}f}"
    if bounds.high <= 1:
        return f"{value:z.3f}"
    return f"{value:z.2f}" if bounds.high <= 10 else f"{value:z.1f}"


def rounded(value: float, digits: int) -> float:
    """The zeros between the point and a small number's first digit do not count as `digits`."""
    return round(value, digits + _leading_zeros(value))


def _leading_zeros(value: float) -> int:
    return -1 - math.floor(math.log10(abs(value))) if _NEGLIGIBLE < abs(value) < 1 else 0


def interval_text(interval: Estimate | Bounds, bounds: Bounds | None) -> str:
    """The text is empty for an estimate that has no interval."""
    return " to ".join(number_text(end, bounds) for end in (interval.low, interval.high) if end is not None)


def rough_interval_notes(count: int | None, of: str) -> list[str]:
    """`count` is how many items, rated answers or seeds an interval rests on."""
    if not count or count >= _ENOUGH[of]:
        return []
    return [f"With fewer than {_ENOUGH[of]} {of}, a 95% interval is rough: it may miss one time in ten."]


def estimate_text(estimate: Estimate, bounds: Bounds | None) -> str:
    interval = interval_text(estimate, bounds)
    return number_text(estimate.value, bounds) + (interval and f" ({interval})")
