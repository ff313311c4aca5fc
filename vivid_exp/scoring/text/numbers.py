"""Whether two texts are the same number or expression. math-verify decides, once the notation is plain."""

import re
import threading
import unicodedata
from fractions import Fraction
from typing import Any, NamedTuple

from babel import Locale, UnknownLocaleError

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.text import normalise

_LONGEST = 300  # A longer text is no single expression.
_DASHES = str.maketrans(dict.fromkeys("−–‐‑‒", "-") | {"⁄": "/", "٫": ".", "٬": ""})
_DECIMAL = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)")
_NUMBER = re.compile(r"(?:(?<![\w)])-)?[$€£¥]?\d+(?:\.\d+)?(?:/\d+)?%?")
_MATH_WORDS = re.compile(r"\\(?:text|mathrm)\{[^{}]*\}|\\[A-Za-z]+|\b(?:sqrt|pi|sin|cos|tan|log|ln|exp)\b")
_UNMARKED_FUNCTION = re.compile(r"(?<![\\A-Za-z])(pi|sin|cos|tan|log|ln|exp)\b")
_STATED = re.compile(r"(?:\banswer(?: is:?|:)|(?:đáp án|đáp số)(?: là:?|:)|答案[是为:]|정답[은:])(.+)", re.IGNORECASE)
# Working out a tower of powers or a huge factorial would not end.
_TOO_LARGE = re.compile(r"\^\W*\d+\W*\^|\^\W*\d{5}|\d{5}\W*!|!\W*!")


class Number(NamedTuple):
    text: str  # This is the number or the expression in plain notation.
    exact: Fraction | None  # A plain decimal needs no algebra.


def has_decimal_comma(language: str | None) -> bool:
    try:
        locale = Locale.parse((language or "en").replace("-", "_"))
    except (UnknownLocaleError, ValueError):
        raise ConfigError(
            f"numeric_match does not know how `language: {language}` writes numbers. Try en or vi."
        ) from None
    return bool(locale.number_symbols["latn"]["decimal"] == ",")


def read_number(text: str, decimal_comma: bool) -> Number | None:
    """The one number or expression that a text is, boxes, states or holds. None if it has none, or several."""
    text = _in_plain_notation(text, decimal_comma)
    if "\\boxed" in text:
        boxes = {_in_braces(text[box.end() :]) for box in re.finditer(r"\\boxed *\{", text)}
        return _as_number(boxes.pop()) if len(boxes) == 1 else None
    stated = _STATED.findall(text)
    return _as_number(text) or (_as_number(stated[-1]) if stated else None)


def _in_plain_notation(text: str, decimal_comma: bool) -> str:
    def fraction(match: re.Match[str]) -> str:
        part = normalise(match[2]).translate(_DASHES)
        return f"({match[1]}+{part})" if match[1] else part

    text = re.sub("[⁰¹²³⁴-⁹⁺⁻]+", lambda raised: f"^{{{normalise(raised[0])}}}", text)
    text = re.sub(r"(?:(\d+) ?)?([¼-¾⅐-⅞])", fraction, text)
    text = re.sub(r"\d", lambda digit: str(unicodedata.digit(digit[0])), normalise(text).translate(_DASHES))
    text = text.replace("{,}", ",").replace("\\,", " ").replace("\\!", "")
    group = "[. ]" if decimal_comma else "[, ]"
    grouped = rf"(?<![\d.,])[1-9]\d{{0,2}}(?:(?:{group}\d{{2}})*{group}\d{{3}})+(?!\d)"
    text = re.sub(grouped, lambda number: re.sub(group, "", number[0]), text)
    return re.sub(r"(?<=\d),(?=\d)", ".", text) if decimal_comma else text


def _in_braces(text: str) -> str:
    """What stands before the brace that closes an open one."""
    depth = 1
    for place, sign in enumerate(text[:_LONGEST]):
        depth += {"{": 1, "}": -1}.get(sign, 0)
        if not depth:
            return text[:place]
    return ""


def _as_number(text: str) -> Number | None:
    text = text.strip(" \n*`").removesuffix(".").strip(" *")
    if re.search(r"[^\W\d_]{2}|[^\x00-\xff\W]", _MATH_WORDS.sub(" ", text)):  # Words surround the number.
        numbers = _NUMBER.findall(text)
        if len(numbers) != 1 or re.search(r"[\\^√*]|sqrt", text.replace("**", "")):
            return None
        text = numbers[0]
    text = re.sub(r"\\?[$€£¥₫]|\\[()\[\]]", "", text).strip()
    if not text or len(text) > _LONGEST:
        return None
    return Number(text, Fraction(text) if _DECIMAL.fullmatch(text) else None)


def are_equal(answer: Number, reference: Number) -> bool:
    if answer.exact is not None and reference.exact is not None:
        return answer.exact == reference.exact
    if answer.text == reference.text or _TOO_LARGE.search(answer.text + " ; " + reference.text):
        return answer.text == reference.text
    from math_verify import verify

    return bool(verify(_parsed(reference), _parsed(answer), timeout_seconds=_timeout_s()))


def canonical(number: Number) -> str:
    """A text that is equal for most ways of writing one value."""
    if number.exact is not None:
        return str(number.exact)
    parsed = [] if _TOO_LARGE.search(number.text) else _parsed(number)
    return str(parsed[0]) if parsed else number.text


def _parsed(number: Number) -> list[Any]:
    from math_verify import LatexExtractionConfig, parse

    latex = re.sub(r"(?<!\\)(?:sqrt|√) ?(?:\(([^()]*)\)|(\d+))", r"\\sqrt{\1\2}", number.text).replace("π", r"\pi ")
    latex = _UNMARKED_FUNCTION.sub(r"\\\1 ", latex)
    return list(parse(f"${latex}$", [LatexExtractionConfig()], "no_fallback", parsing_timeout=_timeout_s()))


def _timeout_s() -> int | None:
    """math-verify's time limit uses a signal, which only the main thread can have."""
    return 5 if threading.current_thread() is threading.main_thread() else None
