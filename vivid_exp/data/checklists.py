"""Reading an item's checklist: its criteria, each with its points."""

import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any

from vivid_exp.core.text import compose
from vivid_exp.data.nested_values import value_in

Criterion = tuple[str, float]  # A criterion is a text and its points.

CRITERION_WORDS = {"yes": 1.0, "no": 0.0}
# With a sign, a number in brackets is points however it is spaced.
_WITH_POINTS = re.compile(r"(?:\[(\d+(?:\.\d+)?)\] |\[ ?([-+−–] ?[\d.,]+) ?\] ?)(.+)")
_NUMBER = re.compile(r"[-+]?(\d{1,6}(\.\d+)?|\.\d+)(e-\d\d?)?")
_POINTS_KEYS = ("points", "weight", "score")
_KNOWN_KEYS = ("criterion", "tags", *_POINTS_KEYS)  # HealthBench's `tags` change no score.


def read_checklist(cell: str) -> tuple[list[Criterion], list[str]]:
    """The cell's criteria, and the keys in it that mean nothing here. Raises ValueError."""
    entries = _entries(cell)
    criteria = list(map(_criterion, entries))
    if not any(points > 0 for _, points in criteria):
        problem = "has no criterion with points above 0, so it gives no score" if criteria else "is empty"
        raise ValueError(f"{problem}. Mend it, or remove the row")
    return criteria, [key for entry in entries for key in _unknown_keys(entry)]


def checklist_score(points: Sequence[float], met: Sequence[float]) -> float:
    """HealthBench's score: the points that are earned, as a share of the most that could be."""
    earned = sum(worth * share for worth, share in zip(points, met, strict=True))
    return earned / sum(max(worth, 0) for worth in points)


def checklist_text(criteria: Sequence[Criterion]) -> str:
    """A line such as `[-2] It is rude.` for each criterion."""
    return "\n".join(f"[{Decimal(f'{points:g}'):f}] {text}" for text, points in criteria)


def criteria_in(text: str) -> list[Criterion]:
    """The criteria that `checklist_text` was given."""
    return list(map(_criterion, text.split("\n")))


def _entries(cell: str) -> list[Any]:
    if isinstance(entries := value_in(cell), list):
        return [_object_in(entry) or entry for entry in entries if entry is not None]
    if re.match(r"""\s*(\[\s*["'{]|\{)""", cell):
        raise ValueError("is not a whole JSON list. Mend it, or write one criterion on each line")
    return list(filter(str.strip, cell.splitlines()))


def _object_in(entry: Any) -> dict[str, Any] | None:
    """A list of texts may hold each criterion as JSON."""
    value = value_in(entry) if isinstance(entry, str) else None
    return value if isinstance(value, dict) and _given(value, ["criterion"]) else None


def _given(entry: Any, keys: Collection[str]) -> dict[str, Any]:
    """Parquet gives each entry the keys of all the others, as nulls."""
    pairs = entry.items() if isinstance(entry, dict) else ()
    return {key: value for key, value in pairs if str(key).strip().casefold() in keys and value is not None}


def _unknown_keys(entry: Any) -> list[str]:
    known = _given(entry, _KNOWN_KEYS)
    return [key for key in entry if key not in known and entry[key] is not None] if isinstance(entry, dict) else []


def _number(value: Any) -> float | None:
    text = re.sub(r"^[-−–] ?", "-", re.sub(r"^\+ ", "", str(value).strip().lower()))
    return float(text) if _NUMBER.fullmatch(text) else None


def _criterion(entry: Any) -> tuple[str, float]:
    texts, unknown = list(_given(entry, ["criterion"]).values()), _unknown_keys(entry)
    text = texts[0] if len(texts) == 1 else entry
    if not (isinstance(text, str) and (text := " ".join(compose(text).split()))):
        instead = f", not `{'`, `'.join(map(str, unknown))}`" if unknown else ""
        raise ValueError(f"must hold questions, or objects with one `criterion` and its `points`{instead}")
    given = _given(entry, _POINTS_KEYS)
    if not given and (match := _WITH_POINTS.fullmatch(text)):
        given, text = {"points": match[1] or match[2]}, match[3]
    if not given and (numeric := [key for key in unknown if _number(entry[key]) is not None]):
        problem = f"has a criterion with no `points`, and a number under the unknown key `{numeric[0]}`"
        raise ValueError(f"{problem}. Rename that key to `points`, or add them")
    points = set()
    for value in given.values():
        if (number := _number(value)) is None:
            raise ValueError(f"gives {value!r} as points, which is not a number")
        points.add(number)
    if len(points) > 1:
        both = " and ".join(f"`{key}` {value}" for key, value in given.items())
        raise ValueError(f"gives one criterion {both}, and each could be its points. Keep one")
    return text, points.pop() if points else 1.0
