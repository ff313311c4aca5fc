"""Cells that hold a list or an object, and the columns inside them."""

import ast
import base64
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any


class Nested(str):
    """The text of a cell whose `value` is a list or an object."""

    value: Any


def as_text(value: object) -> str:
    # Hugging Face datasets save an image in this form.
    if isinstance(value, dict) and isinstance(value.get("bytes"), bytes):
        value = value["bytes"]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple):
        text = Nested("; ".join(map(as_text, value)))
    elif isinstance(value, dict):
        text = Nested(json.dumps(value, ensure_ascii=False, default=str))
    else:
        return json.dumps(value, default=str, ensure_ascii=False)
    text.value = list(value) if isinstance(value, tuple) else value
    return text


def parse_json(text: str) -> Any:
    """Numbers stay as they are written."""
    return json.loads(text, parse_int=str, parse_float=str, parse_constant=lambda _: None)


def value_in(cell: str | None) -> Any:
    """A cell's list or object, also where a spreadsheet holds it as JSON or as pandas writes it. Otherwise None."""
    if isinstance(cell, Nested):
        return cell.value
    if not (text := (cell or "").strip()).startswith(("[", "{")):
        return None
    with suppress(ValueError, RecursionError):
        return parse_json(text)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        # numpy writes ['a' 'b'], which Python would read as ['ab'], so the value must give the text back.
        if repr(value := ast.literal_eval(text)) == text and isinstance(value, list | dict):
            return value
    return None


def cell_at(cells: Mapping[str, str | None], path: str) -> str | None:
    """The cell of a column, or the part of one that a path such as `answers.text` or `turns[0]` leads to."""
    if path in cells:
        return cells[path]
    steps = re.sub(r"\[(\d+)\]", r".\1", path).split(".")
    for length in range(len(steps) - 1, 0, -1):
        if (value := value_in(cells.get(".".join(steps[:length])))) is not None:
            for step in steps[length:]:
                entries = {str(n): own for n, own in enumerate(value)} if isinstance(value, list) else value
                value = entries.get(step) if isinstance(entries, dict) else None
            return None if value is None else as_text(value)
    return None
