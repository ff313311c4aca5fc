"""A workbook's cell as text. Its number format may show it as something else than its value, such as 25% for 0.25."""

import re
from datetime import date, time, timedelta
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

_NUMBER = re.compile(r"([^#0?@]*?)([#,]*0*)(?:\.(0+)#*)?(%?)([^#0?@%E]*)")
_LAYOUT = re.compile(r"_.|\*.|\[[A-Za-z]{3,}\d*\]")  # Padding and colours show no text.
_LITERAL = re.compile(r'\[\$([^-\]]*)[^\]]*\]|"([^"]*)"|\\(.)')
_DATE_PART = re.compile(r'"[^"]*"|\\.|(?<=h):mm|mm(?=:s)|([a-z])\1*|\[', re.IGNORECASE)
_BY_LOCALE = ("mm-dd-yy", "m/d/yy h:mm")  # A spreadsheet shows these in the order of the reader's country.


class Formatted(str):
    """The text of a value that has a number format. `shown` is what a spreadsheet shows, or None if that is unknown."""

    shown: str | None
    value: Any
    number_format: str


def cell_text(value: Any, number_format: str | None) -> str:
    text = "" if value is None else str(int_if_whole(value)).replace("_x000D_", "\r")
    if isinstance(value, date | time | timedelta):
        shown = _shown_date(value, number_format or "")
    elif type(value) in (int, float) and number_format not in (None, "General", "@"):
        shown = _shown_number(value, str(number_format), text)
    else:
        return text
    formatted = Formatted(text)
    formatted.shown = shown
    formatted.value = value
    formatted.number_format = number_format or "General"
    return formatted


def int_if_whole(value: object) -> object:
    """Turn 3.0 into 3. Spreadsheets save every integer as a float, and so does pandas in a column with a blank."""
    return int(Decimal(str(value))) if isinstance(value, float) and value.is_integer() else value


def _unquoted(text: str) -> str:
    return _LITERAL.sub(lambda literal: "".join(literal.groups("")), text)


def _shown_number(value: float, number_format: str, plain: str) -> str | None:
    positive_format = _unquoted(number_format).partition(";")[0]
    parts = _NUMBER.fullmatch(_LAYOUT.sub("", positive_format))
    if not parts:
        return None
    before, digits, decimals, percent, after = parts.groups("")
    if not (f"{before}{after}".strip() or percent or digits.count("0") > 1):
        return plain  # The format only rounds, so the value is given with all its digits.
    if value < 0 and (before.strip() or ";" in number_format):
        return None
    exact = Decimal(repr(value)) * (100 if percent else 1)
    rounded = round(exact.scaleb(len(decimals)).to_integral(ROUND_HALF_UP))
    grouping = "," if "," in digits else ""
    number = format(Decimal(rounded).scaleb(-len(decimals)), f"{grouping}.{len(decimals)}f")
    return f"{before}{number.zfill(digits.count('0'))}{percent}{after}".strip()


def _shown_date(value: date | time | timedelta, number_format: str) -> str | None:
    """The names of months and days depend on the reader's language, so only numbers are written."""
    if isinstance(value, timedelta) or number_format in _BY_LOCALE:
        return None
    codes = {"yyyy": "%Y", "yy": "%y", "mm": "%m", "dd": "%d", "hh": "%H", "ss": "%S", ":mm": ":%M"}

    def written(part: re.Match[str]) -> str:
        code = part[0].lower()
        if code[0] in '"\\':
            return _unquoted(part[0])
        if code == "mm" and part.string.startswith(":", part.end()):
            return f"{value:%M}"
        if code in codes:
            return value.strftime(codes[code])
        return str(int(value.strftime(codes[code * 2])))  # A single letter, such as d, has no leading zero.

    try:
        return _DATE_PART.sub(written, number_format.partition(";")[0])
    except (KeyError, ValueError):
        return None
