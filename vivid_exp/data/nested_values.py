"""Cells that hold a list or an object, and the columns inside them."""

import ast
import base64
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any


class Nested(str):
    """The text of a cell whose `value` is a list or an object."""

    value: Any


class Number(str):
    """A number, as it is written."""


class Binary(str):
    """Bytes that are not text, such as a picture's, in base64."""


def as_text(value: object) -> str:
    # Hugging Face datasets save an image in this form.
    if isinstance(value, dict) and isinstance(value.get("bytes"), bytes):
        value = value["bytes"]
    if isinstance(value, bytes):
        return Binary(base64.b64encode(value).decode())
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple) and not any(isinstance(entry, list | tuple) for entry in value):
        text = Nested("; ".join(as_text(entry) for entry in value if entry is not None))
    elif isinstance(value, dict | list | tuple):  # A list of lists would lose its shape between semicolons.
        text = Nested(_as_json(value))
    elif isinstance(value, int | float | None):
        return Number(json.dumps(value)) if isinstance(value, float) else json.dumps(value)
    else:
        return Number(f"{value:f}") if isinstance(value, Decimal) else str(value)
    text.value = list(value) if isinstance(value, tuple) else value
    return text


def _as_json(value: object) -> str:
    """json.dumps would put quotes around a number that is kept as it is written."""
    if isinstance(value, dict):
        pairs = (f"{_as_json(str(as_text(key)))}: {_as_json(entry)}" for key, entry in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_as_json, value))}]"
    return value if isinstance(value, Number) else json.dumps(value, ensure_ascii=False, default=str)


def holds_bytes(value: object) -> bool:
    if isinstance(value, Nested):
        value = value.value
    if isinstance(value, dict):
        return any(map(holds_bytes, value.values()))
    if isinstance(value, list):
        return any(map(holds_bytes, value))
    return isinstance(value, Binary | bytes)


def _object_without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        for key, value in pairs:
            if found[key] != value:
                raise ValueError(f"the key {key} is given twice, with different values")
    return found


# Numbers stay as they are written.
JSON = json.JSONDecoder(
    parse_int=Number, parse_float=Number, parse_constant=lambda _: None, object_pairs_hook=_object_without_conflicts
)


def parse_json(text: str) -> Any:
    return JSON.decode(text)


def value_in(cell: str | None) -> Any:
    """A cell's list or object, also where a spreadsheet holds it as JSON or as pandas writes it. Otherwise None."""
    if isinstance(cell, Nested):
        return cell.value
    text = (cell or "").strip()
    if not text.startswith(("[", "{")):
        return None
    with suppress(ValueError, RecursionError):
        return parse_json(text)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        value = ast.literal_eval(text)
        # numpy writes ['a' 'b'], which Python would read as ['ab'], so the value must give the text back.
        if repr(value) == text and isinstance(value, list | dict):
            return value
    return None


def cell_at(cells: Mapping[str, str | None], path: str) -> str | None:
    """The cell of a column, or the part of one that a path such as `answers.text` or `turns[0]` leads to."""
    if path in cells:
        return cells[path]
    steps = re.sub(r"\[(\d+)\]", r".\1", path).split(".")
    for length in range(len(steps) - 1, 0, -1):  # A column's name may hold dots, so the longest name is tried first.
        value = value_in(cells.get(".".join(steps[:length])))
        if value is None:
            continue
        for step in steps[length:]:
            if isinstance(value, list):
                value = {str(index): entry for index, entry in enumerate(value)}
            value = value.get(step) if isinstance(value, dict) else None
        return None if value is None else as_text(value)
    return None
