"""Reading a score from a judge's words. What is unclear is unreadable: never clamped, never guessed."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vivid_exp.types import Scale


class Unreadable(Exception):
    pass


@dataclass(frozen=True)
class Reading:
    score: float
    span: tuple[int, int]  # where the score stands in the normalised text
    aspects: Mapping[str, float]


_ENGLISH = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_VIETNAMESE = ("không", "một", "hai", "ba", "bốn", "năm", "sáu", "bảy", "tám", "chín", "mười")
_WORDS = {word: n for words in (_ENGLISH, _VIETNAMESE, "零一二三四五六七八九十") for n, word in enumerate(words)}
del _WORDS["không"]  # also "no" and "not"
_DIGITS = r"\d+(?:[.,]\d+)?"
_NUMBER = rf"(?<![\d.])(?<!\d,)(?P<number>[-−]?{_DIGITS})(?![\da-z%]|[.,]\d| ?점 ?만점)"
_WORD = rf"(?<![^\W\u4e00-\u9fff])(?P<number>{'|'.join(_WORDS)})"
_UNIT = r"(?:(?:điểm|sao|points?|stars?)\b|점|分(?![钟析]))"
_OUT_OF = r"(?:/|out of|trên(?: thang(?: điểm)?)?)"
_DECOR = r"[ \t*_`\"'\[\]{}()<>|$]*"
_LATIN = "a-zà-ỹ"  # Korean and Chinese put no space around a label, so \b will not do
# Between a label and its number, as in `** (0-5):** `
_LINK = (
    r"[ \t*_`\"']*(?:\([^()\n]{0,30}\))?[ \t*_`]*(?:[:=|>]|[-–—] |is\b|of\b|là\b|[은는为是])?"
    rf"{_DECOR}(?:\n\s*(?!\d+[.)] +\S){_DECOR})?(?:{_DIGITS} ?점 ?만점에{_DECOR})?"
)
_SCORE = r"(?:score|rating|grade|verdict|điểm số|số điểm|điểm|점수|평점|分数|得分|评分)"
_OVERALL = (
    rf"(?:(?:overall|final|total)[ _]?{_SCORE}|(?:điểm|đánh giá)[ _](?:tổng(?:[ _](?:thể|quát|kết|hợp|cộng))?"
    r"|chung(?: cuộc)?|cuối(?: cùng)?)|tổng[ _]điểm|총점|(?:최종|종합) ?점수|总分|(?:最终|总体?|综合)(?:得分|评分))"
)
_CLAUSE_START = r"(?:^|[.,;:!?。{—]|\s-\s)[ \t#>*_`\"'(<|•-]*(?:(?:my|the) )?"
_BARE_END = rf"{_DECOR}(?:{_OUT_OF} ?{_DIGITS})? ?{_UNIT}?{_DECOR}[.。!]?{_DECOR}"


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.MULTILINE)


_LABELLED_OVERALL = _compile(
    rf"(?:(?<![{_LATIN}]){_OVERALL}|{_CLAUSE_START}(?:overall|total|tổng(?: thể| quát| kết)?)(?=[ *_\"']*[:=|]))"
    rf"{_LINK}{_NUMBER}"
)
# A judge may revise a labelled score, so the last counts; scores in running text must agree.
_LAST_COUNTS = (
    _compile(rf"{_CLAUSE_START}(?:{_SCORE}|\[result\])(?! +\d+ *(?::|[{_LATIN}])(?<!/)){_LINK}{_NUMBER}"),
    _compile(rf"\[\[ *{_NUMBER}(?: ?/ ?{_DIGITS})? *\]\]"),
    _compile(rf"\\boxed\{{ *{_NUMBER}"),
    _compile(rf"{_CLAUSE_START}(?:kết luận|kết quả|đánh giá|result|conclusion){_LINK}{_NUMBER}(?={_BARE_END}$)"),
)
_MUST_AGREE = (
    _compile(rf"(?<![{_LATIN}_]){_SCORE}(?=[ *_\"']*(?:[:=]|is\b|of\b|là\b|[은는为是])){_LINK}{_NUMBER}"),
    _compile(rf"{_DIGITS} ?점 ?만점에 ?{_DECOR}{_NUMBER}"),
    _compile(rf"(?<!/){_NUMBER}[* ]*{_UNIT}? ?{_OUT_OF} ?{_DIGITS}(?![\d/])"),
    _compile(rf"(?:\b(?:cho|chấm|được|đạt|give it|rate it|deserves|earns|gets)\b|[给得打]){_DECOR}{_NUMBER} ?{_UNIT}"),
    _compile(rf"{_NUMBER} ?점(?=입니다|을|으로|이다)"),
    _compile(rf"^{_DECOR}{_NUMBER}{_BARE_END}$"),
    _compile(rf"{_CLAUSE_START}(?:{_SCORE}{_LINK})?{_WORD} ?(?:{_UNIT}|out of \w+){_DECOR}(?:[.。!]|$)"),
    _compile(rf"{_CLAUSE_START}{_SCORE}{_LINK}{_WORD}{_DECOR}(?:[.。!]|$)"),
)
_OR = r"[* ]*(?:[-–—~]|or|to|hoặc|hay|đến|或者?|到|至|또는|혹은|에서),?[* ]*"
_DENOMINATOR = _compile(rf"[*\] ]*{_UNIT}? ?\(?{_OUT_OF} ?({_DIGITS}|[a-z]+)")
_DENOMINATOR_BEFORE = _compile(rf"({_DIGITS}) ?점 ?만점에 ?{_DECOR}\Z")
_HEDGED_AFTER = _compile(rf"(?: ?/ ?{_DIGITS})? ?{_UNIT}?,?{_OR}\d| ?\?")
_HEDGED_BEFORE = _compile(rf"\d ?{_UNIT}?{_OR}\Z")
_QUOTED = re.compile(r'"(?:[^"\\\n]|\\.)*"|“[^”\n]*”|「[^」\n]*」|^ *>.*$', re.MULTILINE)
_PART_SCORE = _compile(rf"(?:tiêu chí|criterion|기준|标准) ?\d+{_LINK}{_NUMBER}(?: ?/ ?\d+)?")


def normalise(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\r\n", "\n")


def read_score(reply: str, scale: Scale, aspects: Mapping[str, Sequence[str]] | None = None) -> Reading:
    """The overall score of `reply`, and those of the aspects that it gives under the listed labels."""
    text = _without_quotations(normalise(reply))
    overall = list(_LABELLED_OVERALL.finditer(text))
    aspect_scores = {}
    for name, labels in (aspects or {}).items():
        score, text = _take_aspect(text, labels, scale)
        if score is not None:
            aspect_scores[name] = score
    for part in _PART_SCORE.finditer(text):
        text = _blank(text, *part.span())
    match = overall[-1] if overall else _find_score(text, scale)
    return Reading(_value(match, scale), match.span("number"), aspect_scores)


def _without_quotations(text: str) -> str:
    """A judge may quote a `Score: 5` that the tested answer planted."""
    for match in _QUOTED.finditer(text):
        quote = match[0]
        is_key = text[match.end() :].lstrip().startswith(":")
        if quote != text.strip() and not is_key and re.search(r"\d", quote) and re.search(r"[^\W\d]", quote):
            text = _blank(text, *match.span())
    return text


def _take_aspect(text: str, labels: Sequence[str], scale: Scale) -> tuple[float | None, str]:
    """One aspect's score, and the text without it, so that it cannot pass for the overall score."""
    names = "|".join(re.escape(label).replace(r"\ ", "[ _]?") for label in labels)
    label = rf"(?<![{_LATIN}])(?:{names})(?:[ _](?:sub)?{_SCORE})?"
    nested = rf'(?:"\s*:\s*\{{[^{{}}]*?"{_SCORE})?'
    direct = rf"{label}{nested}(?=[ *_`\"']*(?:[:=|(>–—-]|is\b|là\b|\d+ ?/)){_LINK}{_NUMBER}(?: ?/ ?{_DIGITS})?"
    if matches := list(_compile(direct).finditer(text)):
        for match in matches:
            text = _blank(text, *match.span())
        return _value(matches[-1], scale), text
    # A heading, comments, then the score: on that line, or on the indented or listed lines below.
    heading = rf"^[ \t#*_\d.)•-]*{label}[ *_]*(?::.*|$)(?:\n(?:[ \t]+|[-*•] )(?![^\n:]*\*\*).*)*"
    for section in _compile(heading).finditer(text):
        text = _blank(text, *section.span())
        try:
            match = _find_score(_LABELLED_OVERALL.split(section[0])[0], scale)
        except Unreadable:
            continue
        return _value(match, scale), text
    return None, text


def _find_score(text: str, scale: Scale) -> re.Match[str]:
    for pattern in _LAST_COUNTS:
        if matches := list(pattern.finditer(text)):
            return matches[-1]
    for pattern in _MUST_AGREE:
        if matches := list(pattern.finditer(text)):
            if len({_value(match, scale) for match in matches}) > 1:
                raise Unreadable("it gives several scores")
            return matches[-1]
    raise Unreadable("it gives no score")


def _value(match: re.Match[str], scale: Scale) -> float:
    start, end = match.span("number")
    before, after = match.string[max(0, start - 30) : start], match.string[end:]
    if _HEDGED_AFTER.match(after) or _HEDGED_BEFORE.search(before):
        raise Unreadable("it gives several scores")
    denominator = _DENOMINATOR.match(after) or _DENOMINATOR_BEFORE.search(before)
    if denominator and _to_number(denominator[1]) not in (None, scale.high):
        raise Unreadable(f"it scores out of {denominator[1]}, not {scale.high}")
    score = _to_number(match["number"])
    if score is None or score not in scale:
        raise Unreadable(f"{match['number']} is outside {scale.low} to {scale.high}")
    return score


def _to_number(text: str) -> float | None:
    try:
        return float(_WORDS.get(text.lower(), text.replace(",", ".").replace("−", "-")))
    except ValueError:
        return None


def _blank(text: str, start: int, end: int) -> str:
    """Positions are kept: token probabilities are read where the score stands."""
    return text[:start] + re.sub(r"[^\n]", " ", text[start:end]) + text[end:]
