"""Estimates as text: the digits that a scale deserves, and the note that an interval is rough."""

from vivid_exp.scoring.metrics import Bounds
from vivid_exp.stats.estimates import Estimate

# Below these counts, benchmarks/simulation.py finds that a 95% interval covers the truth too seldom.
_ENOUGH = {"items": 50, "rated answers": 100, "seeds": 5}


def number_text(value: float, bounds: Bounds | None) -> str:
    highest = bounds.high if bounds else 1
    if highest <= 1:
        return f"{value:z.3f}"
    return f"{value:z.2f}" if highest <= 10 else f"{value:z.1f}"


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
