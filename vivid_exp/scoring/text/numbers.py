"""Whether two texts are the same number or expression. math-verify decides, once the notation is plain."""

import re
import threading
import unicodedata
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.text import normalise
from vivid_exp.data import nested_values

_LONGEST = 300  # A longer text is no single expression.
_DASHES = str.maketrans(dict.fromkeys("−–‐‑‒", "-") | {"⁄": "/", "٫": ".", "٬": ""})
_DECIMAL = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?")
_NUMBER = re.compile(r"(?:(?<![A-Za-z\d)])-)?[$€£¥]?-?\d+(?:\.\d+)?(?:[eE][-+]?\d{1,3}|/\d+)?")
_POWER_OF_TEN = r"(?<![\d.,/^_])([\d.,]+) ?(?:[x×*·]|\\times|\\cdot) ?10\^(?:\{(-?\d{1,3})\}|(-?\d{1,3})\b)"
# A repeating decimal becomes a fraction, which would bind otherwise after a slash or before a power.
_REPEATING = re.compile(
    r"(?<![\d.,/^])(?<!/ )(\d{1,20})[.,](\d{0,20})(?:\\(?:overline|bar|dot)\{(\d{1,20})\}|\((\d{1,20})\))(?! ?\^)"
)
_TIME_OR_DATE = re.compile(r"\d+(?::\d\d){1,2}|\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d{4}")
_MATH_WORDS = re.compile(r"\\[A-Za-z]+|\b(?:sqrt|pi|sin|cos|tan|log|ln|exp)\b")
_PROSE = re.compile(r"(?<![\w}])[A-Za-z]{2}|[^\x00-\x7f×÷·√∞−α-ωΑ-Ω€£¥]|#")
_UNMARKED_FUNCTION = re.compile(r"(?<![\\A-Za-z])(pi|sin|cos|tan|log|ln|exp)\b")
_STATED = re.compile(
    r"(?:\banswer(?: is:?|:)|(?:đáp án|đáp số)(?: là:?|:)|答案[是为:]|정답[은:]|####)(.+)", re.IGNORECASE
)
# Words beside a number may change its value.
_FACTORS = {
    **{"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12},
    "bn": 10**9,
    **{"trăm": 100, "nghìn": 10**3, "ngàn": 10**3, "triệu": 10**6, "tỷ": 10**9, "tỉ": 10**9},
    **{"百万": 10**6, "千万": 10**7, "万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8, "만": 10**4, "억": 10**8},
}
_FACTOR = re.compile(rf" ?({'|'.join(_FACTORS)})s?(?![a-z])", re.IGNORECASE)
_NEGATIVE = re.compile(r"(?:\b(?:negative|minus|âm) |[负負])$", re.IGNORECASE)
_DOUBTFUL = re.compile(
    r"\b(?:not|no|cannot|than|least|most|half|twice|squared|cubed|không|hơn|rưỡi)\b|n't|root of \d|[不半≠≤≥<>±]",
    re.IGNORECASE,
)
_PERCENT = re.compile(r" ?(?:\\?%|per ?cent|phần trăm)", re.IGNORECASE)
_UNITS = {
    spelling: spellings.split()[0]
    for spellings in [
        *(
            "kg kilograms kilogram",
            "g grams gram",
            "mg",
            "lb lbs pounds pound",
            "oz ounces",
            "L l liters litres",
            "ml mL",
        ),
        *("km kilometers kilometres", "m meters metres", "cm centimeters", "mm", "mi miles", "ft feet", "in inches"),
        *("s sec seconds", "min minutes", "h hr hours hour", "days day", "weeks", "years"),
        *("dollars dollar $", "cents ¢", "m/s", "km/h", "mph", "°C", "°F"),
        *("N newtons newton", "J joules", "V volts", "W watts", "A amperes amps", "K kelvin", "Ω \\Omega ohms"),
        *("kN", "kJ", "kV", "kW", "mV", "mA", "kΩ", "N·m Nm", "Hz hertz", "kHz", "Pa pascals", "kPa"),
    ]
    for spelling in spellings.split()
}
_ANY_UNIT = "|".join(map(re.escape, sorted(_UNITS, key=len, reverse=True)))
# With no space before it, a capital is a variable, as in 2A.
_UNIT = re.compile(rf"(?![NJVWAK]\b) ?({_ANY_UNIT})(?:\^\{{?[23]\}}?)?(?!\w)")
_TOLERANCE = 1e-5  # Two values that are not plain decimals may differ by this share, as 1/3 and 0.333333 do.
# Working out a tower of powers or a huge factorial would not end.
_TOO_LARGE = re.compile(r"\^\W*\d+\W*\^|\^\W*\d{5}|\d{5}\W*!|!\W*!")


class Number(NamedTuple):
    text: str  # This is the number or the expression in plain notation.
    exact: Fraction | None  # A plain decimal needs no algebra.
    unit: str | None = None  # This is `%`, or a unit that we know.


def has_decimal_comma(language: str | None) -> bool:
    from babel import Locale, UnknownLocaleError

    try:
        locale = Locale.parse((language or "en").replace("-", "_"))
    except (UnknownLocaleError, ValueError):
        raise ConfigError(
            f"numeric_match does not know how `language: {language}` writes numbers. Try en or vi."
        ) from None
    return bool(locale.number_symbols["latn"]["decimal"] == ",")


def with_decimal_comma(cell: str) -> str:
    """A file's typed number has no language, so it is put as the task's language writes it."""
    return cell.replace(".", ",") if isinstance(cell, nested_values.Number) else cell


def read_number(text: str, decimal_comma: bool) -> Number | None:
    """The one number or expression that a text is, boxes, states or holds. None if it has none, or several."""
    text = _in_plain_notation(text, decimal_comma)
    stated = _STATED.findall(text.rpartition("\\boxed")[2])
    last_stated = _as_number(stated[-1]) if stated else None
    if "\\boxed" not in text:
        return _as_number(text) or last_stated
    boxes = {_in_braces(text[box.end() : box.end() + _LONGEST]) for box in re.finditer(r"\\boxed *\{", text)}
    boxed = _as_number(boxes.pop()) if len(boxes) == 1 else None
    return None if boxed and last_stated and not are_equal(boxed, last_stated) else boxed


def _in_plain_notation(text: str, decimal_comma: bool) -> str:
    def fraction(match: re.Match[str]) -> str:
        part = normalise(match[2]).translate(_DASHES)
        return f"({match[1]}+{part})" if match[1] else part

    def repeating(match: re.Match[str]) -> str:
        whole, fixed, period = match[1], match[2], match[3] or match[4]
        if match[4] and fixed and not decimal_comma:  # In English, 0.5(2) is a product.
            return match[0]
        return str(Fraction(f"{whole}.{fixed}") + Fraction(int(period), 10 ** len(fixed) * (10 ** len(period) - 1)))

    text = re.sub("[⁰¹²³⁴-⁹⁺⁻]+", lambda raised: f"^{{{normalise(raised[0])}}}", text)
    text = re.sub(r"(?:(?<!\d)(\d+) ?)?([¼-¾⅐-⅞])", fraction, text)
    text = re.sub(r"\d", lambda digit: str(unicodedata.digit(digit[0])), normalise(text).translate(_DASHES))
    text = text.replace("{,}", ",").replace("\\,", " ").replace("\\!", "").replace("π", r"\pi ")
    text = re.sub(r"\\(?:text|mathrm)\{ ?([^{}]*)\}", r" \1", text)
    text = re.sub(r"(?<=\d)\*\*(?=\d)", "^", text)
    text = _REPEATING.sub(repeating, text)
    text = re.sub(_POWER_OF_TEN, r"\1e\2\3", text)
    text = re.sub(r"(?<![\d.,/])(\d+) (\d)/(\d\d?)\b", r"(\1+\2/\3)", text)
    group = "[. ]" if decimal_comma else "[, ]"
    grouped = rf"(?<![\d.,])[1-9]\d{{0,2}}(?:(?:{group}\d{{2}}){{,9}}{group}\d{{3}})+(?!\d)"
    text = re.sub(grouped, lambda number: re.sub(group, "", number[0]), text)
    return re.sub(r"(?<=\d),(?=\d)", ".", text) if decimal_comma else text


def _in_braces(text: str) -> str:
    """What stands before the brace that closes an open one."""
    depth = 1
    for place, sign in enumerate(text):
        depth += {"{": 1, "}": -1}.get(sign, 0)
        if not depth:
            return text[:place]
    return ""


def _as_number(text: str) -> Number | None:
    text = " ".join(text.split()).strip("*`_").removesuffix(".").strip(" *_")
    if _TIME_OR_DATE.fullmatch(text):
        return None
    numbers = list(_NUMBER.finditer(text))
    if numbers and numbers[0].start() == 0:
        rest = text[numbers[0].end() :]
        if not rest or _UNIT.fullmatch(rest) or _PERCENT.fullmatch(rest):
            return _with_its_words(numbers[0])
    if _PROSE.search(_MATH_WORDS.sub(" ", text)):
        has_algebra = re.search(r"\\(?![$%()\[\]])|[\^√*]|sqrt", text.replace("**", ""))
        return (
            _with_its_words(numbers[0]) if len(numbers) == 1 and not (has_algebra or _DOUBTFUL.search(text)) else None
        )
    bare = re.sub(r"\\?[$€£¥]|\\[()\[\]]", "", text).strip()
    if bare != text:
        return _as_number(bare)
    return Number(text, Fraction(text) if _DECIMAL.fullmatch(text) else None) if 0 < len(text) <= _LONGEST else None


def _with_its_words(number: re.Match[str]) -> Number | None:
    """The number, with the sign, the magnitude and the unit that stand beside it."""
    before, after = number.string[: number.start()].rstrip("*"), number.string[number.end() :].lstrip("*")
    if len(number[0]) > _LONGEST:
        return None
    try:
        value = Fraction(re.sub("[$€£¥]", "", number[0]))
    except (ValueError, ZeroDivisionError):
        return None
    while factor := _FACTOR.match(after):
        value, after = value * _FACTORS[factor[1].lower()], after[factor.end() :]
    if _NEGATIVE.search(before):
        value = -value
    unit = "%" if _PERCENT.match(after) else None
    if known := _UNIT.match(after):
        unit = _UNITS[known[1]]
    elif "$" in number[0] and "$" not in after:
        unit = _UNITS["$"]
    return Number(str(value), None if "/" in number[0] else value, unit)


def are_equal(answer: Number, reference: Number) -> bool:
    """A percentage equals a bare number of either size, since a question may ask for either."""
    if answer.unit and reference.unit and answer.unit != reference.unit:
        return False
    if "%" in (answer.unit, reference.unit) and answer.unit != reference.unit:
        percentage, bare = (answer, reference) if answer.unit else (reference, answer)
        share = Fraction(percentage.text) / 100
        if _are_equal_values(Number(str(share), share), bare):
            return True
    return _are_equal_values(answer, reference)


def _are_equal_values(answer: Number, reference: Number) -> bool:
    if answer.exact is not None and reference.exact is not None:
        return answer.exact == reference.exact
    if answer.text == reference.text or _TOO_LARGE.search(answer.text + " ; " + reference.text):
        return answer.text == reference.text
    from math_verify import verify

    given, wanted = _parsed(answer), _parsed(reference)
    if given and wanted and all(getattr(side[0], "is_number", False) for side in (given, wanted)):
        # math-verify rounds to a fixed place, so it takes any two tiny numbers for equal.
        with suppress(TypeError, OverflowError):
            one, other = complex(given[0].doit()), complex(wanted[0].doit())
            if abs(one - other) > _TOLERANCE * max(abs(one), abs(other)):
                return False
    return bool(verify(wanted, given, timeout_seconds=_timeout_s()))


def canonical(number: Number) -> str:
    """A text that is equal for most ways of writing one value."""
    if number.exact is not None:
        return str(number.exact)
    parsed = [] if _TOO_LARGE.search(number.text) else _parsed(number)
    return str(parsed[0]) if parsed else number.text


def _parsed(number: Number) -> list[Any]:
    from math_verify import LatexExtractionConfig, parse

    latex = re.sub(r"(?<!\\)(?:sqrt|√) ?(?:\(([^()]*)\)|(\d+))", r"\\sqrt{\1\2}", number.text)
    latex = re.sub(r"(?<=\d)e(-?\d+)", r"\\times10^{\1}", latex)
    latex = _UNMARKED_FUNCTION.sub(r"\\\1 ", latex)
    config = LatexExtractionConfig()
    # math-verify would drop a last letter that may be a unit, as in 4t.
    config = replace(config, normalization_config=replace(config.normalization_config, units=False))
    return list(parse(f"${latex}$", [config], "no_fallback", parsing_timeout=_timeout_s()))


def _timeout_s() -> int | None:
    """math-verify's time limit uses a signal, which only the main thread can have."""
    return 5 if threading.current_thread() is threading.main_thread() else None
