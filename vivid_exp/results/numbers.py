"""A headline metric as text, with the digits that its scale deserves."""

from vivid_exp.scoring.metrics import Bounds
from vivid_exp.stats.estimates import Estimate


def number_text(value: float, bounds: Bounds | None) -> str:
    highest = bounds.high if bounds else 1
    if highest <= 1:
        return f"{value:z.3f}"
    return f"{value:z.2f}" if highest <= 10 else f"{value:z.1f}"


def interval_text(interval: Estimate | Bounds, bounds: Bounds | None) -> str:
    """The text is empty for an estimate that has no interval."""
    return " to ".join(number_text(end, bounds) for end in (interval.low, interval.high) if end is not None)
