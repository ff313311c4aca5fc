"""A run's headline figure as text, with the digits that its scale deserves."""

from collections.abc import Mapping
from typing import Any


def number_text(value: float, summary: Mapping[str, Any]) -> str:
    highest = summary["bounds"]["high"] if summary["bounds"] else 1
    return f"{value:z.{3 if highest <= 1 else 2 if highest <= 10 else 1}f}"


def interval_text(metric: Mapping[str, float], summary: Mapping[str, Any]) -> str:
    return " to ".join(number_text(metric[end], summary) for end in ("low", "high") if end in metric)
