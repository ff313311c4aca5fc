"""The ways in which judges write a score, in Vietnamese, English, Korean and Chinese, as regular expressions.

A pattern that finds a score captures it as `number`. Repeats are possessive, to keep long blank runs cheap.
"""

import re
from functools import cache

_ENGLISH = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_VIETNAMESE = ("không", "một", "hai", "ba", "bốn", "năm", "sáu", "bảy", "tám", "chín", "mười")
NUMBER_WORDS = {w: n for words in (_ENGLISH, _VIETNAMESE, "零一二三四五六七八九十") for n, w in enumerate(words)}
del NUMBER_WORDS["không"]  # also "no" and "not"


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.MULTILINE)


_LATIN = "a-zà-ỹ"  # Korean and Chinese put no space around a label, so \b will not do
_DIGITS = r"\d+(?:[.,]\d+)?"
_AS_MAXIMUM = r"(?: ?점 ?(?:만점(?:에서?| ?중)?|중)|分(?=[,;] ?(?:实|最终)?得))"  # as in 10점 만점에 7점
_NUMBER = rf"(?<![\d.])(?<!\d,)(?P<number>[-−]?{_DIGITS})(?![\da-z%]|[.,]\d|{_AS_MAXIMUM})"
_WORD = rf"(?<![^\W\u4e00-\u9fff])(?P<number>{'|'.join(NUMBER_WORDS)})"
_UNIT = r"(?:(?:điểm|sao|points?|stars?)\b|점|分(?![钟析]))"
_OUT_OF = r"(?:/|out of|trên)"
# Not a count, as in "2 ý chính", nor a score talked about, as in "5 is reserved for".
_CONNECTIVE = r"(?:because|since|as|but|and|for|on|or|to|vì|do|bởi|nhưng|và|cho|theo|hoặc|hay|đến)\b"
_A_SCORE = rf"{_NUMBER}(?! +(?!{_UNIT}|{_OUT_OF}|{_CONNECTIVE})(?-i:[a-zà-öø-ÿđăơưạ-ỹ]))"

_MARKUP = r"[ \t*_`\"']*+"
_DECOR = r"[ \t*_`\"'“”\[\]{}()<>|$]*+"
_AFTER_LABEL = rf"{_MARKUP}(?:\([^()\n]{{0,30}}\){_MARKUP})?"
_BEFORE_NUMBER = rf"{_DECOR}(?:\n\s*+(?!\d+[.)] +\S){_DECOR})?(?:{_DIGITS}{_AS_MAXIMUM}{_DECOR})?"
_COLON = rf"{_AFTER_LABEL}(?:[:=|>]|[-–—] |(?=\n)){_BEFORE_NUMBER}"  # as in `** (0-5):** `
_IS = rf"{_AFTER_LABEL}(?:is\b|of\b|là\b|[은는为是]|(?<=[分점])(?= ?\d)){_BEFORE_NUMBER}"
_CLAUSE = r"(?:^|[.,;!?。{—]|\s-\s)[ \t#*_`\"'“(<|•-]*+(?:\d\. \**)?(?:my )?"
_LINE_END = rf"{_DECOR}(?:{_OUT_OF} ?{_DIGITS})? ?{_UNIT}?{_DECOR}[.。!]?{_DECOR}$"

_SCORE = r"(?:score|rating|grade|verdict|điểm(?: của bài(?: làm)?| số)?|số điểm|diem|점수|평점|分数|得分|评分)"
_OVERALL = (
    rf"(?:(?:overall|final|total)[ _]?{_SCORE}|(?:{_SCORE}|đánh giá)[ _](?:t[ổo]ng(?:[ _](?:thể|quát|kết|hợp|cộng))?"
    r"|chung(?: cuộc)?|cuối(?: cùng)?)|tổng[ _]điểm|총점|합계|(?:최종|종합|총|전체) ?점수"
    r"|总分|(?:最终|总体?|综合)(?:得分|评分))"
)
_CONCLUSION = r"(?:kết luận|kết quả|đánh giá|result|conclusion|final answer)"

# From the most to the least explicit. A judge may revise a stated score, so the last of a kind counts.
STATED_OVERALL = _compile(rf"{_CLAUSE}(?:{_OVERALL}|overall|total|tổng(?: thể| quát| kết)?){_COLON}{_A_SCORE}")
STATED = (
    _compile(rf"{_CLAUSE}(?:{_SCORE}{_COLON}|\[result\]{_DECOR}){_A_SCORE}"),
    _compile(rf"\[\[ *{_NUMBER}(?: ?/ ?{_DIGITS})? *\]\]"),
    _compile(rf"\\boxed\{{ *{_NUMBER}"),
    _compile(rf"{_CLAUSE}{_CONCLUSION}{_COLON}{_NUMBER}(?={_LINE_END})"),
)
# Scores of one kind in running text must agree.
MENTIONED_OVERALL = _compile(rf"(?<![{_LATIN}]){_OVERALL}{_COLON}{_A_SCORE}")
MENTIONED = (
    MENTIONED_OVERALL,
    _compile(rf"(?<![{_LATIN}]){_OVERALL}{_IS}{_A_SCORE}"),
    _compile(rf"(?<![{_LATIN}_]){_SCORE}{_COLON}{_A_SCORE}"),
    _compile(rf"(?<![{_LATIN}_]){_SCORE}{_IS}{_A_SCORE}"),
    _compile(rf"{_DIGITS}{_AS_MAXIMUM}{_DECOR}{_NUMBER}"),
    _compile(rf"(?<!/){_NUMBER}[* ]*+{_UNIT}? ?{_OUT_OF} ?(?:thang (?:điểm )?)?{_DIGITS}(?![\d/])"),
    _compile(rf"(?:\b(?:cho|chấm|được|đạt|give it|rate it|deserves|earns|gets)\b|[给得打]){_DECOR}{_NUMBER} ?{_UNIT}"),
    _compile(rf"{_NUMBER} ?점(?=입니다|을|으로|이다)"),
    _compile(rf"^{_DECOR}(?:{_SCORE}{_DECOR})?{_NUMBER}{_LINE_END}"),
    _compile(rf"(?:→|->|=>|\((?=[\d.,]+ ?{_UNIT})){_DECOR}{_NUMBER}{_LINE_END}"),
    _compile(rf"{_CLAUSE}(?:{_SCORE}{_COLON})?{_WORD} ?(?:{_UNIT}|out of \w+){_DECOR}(?:[.。!]|$)"),
    _compile(rf"{_CLAUSE}{_SCORE}{_COLON}{_WORD}{_DECOR}(?:[.。!]|$)"),
)

# What makes a score doubtful, tried on the text just after or just before it.
_OR = r"[* (]*+(?:[-–—~+×=≈→]|->|or(?: maybe)?|maybe|to|hoặc|hay|đến|có thể|có lẽ|或者?|到|至|또는|혹은|에서),?[* ]*+"
HEDGE_AFTER = _compile(rf"(?: ?/ ?{_DIGITS})? ?{_UNIT}?,?{_OR}\d| ?\?")
HEDGE_BEFORE = _compile(rf"\d ?{_UNIT}?{_OR}\Z")
MAXIMUM_AFTER = _compile(
    rf"[*\] ]*+{_UNIT}?[ ,(]*+(?:(?:{_OUT_OF}|满分)|(?:trên |theo )?thang(?: điểm)?|on a(?: scale (?:of|from))?) ?"
    rf"(?:[01] ?(?:-|–|to|đến) ?)?({_DIGITS}|[a-z]+)"
)
MAXIMUM_BEFORE = _compile(rf"({_DIGITS})(?:{_AS_MAXIMUM}|\){_MARKUP}[:=]){_DECOR}\Z")

# What holds numbers that are not the verdict.
QUOTATION = re.compile(
    r"""("(?:[^"\\\n]|\\.)*+"|“[^“”\n]*+”|‘[^‘’\n]*+’|「[^「」\n]*+」|(?<!\w)'[^'\n]*+'|^ *+>.*$)""", re.M
)
CONDITION = _compile(r"\b(?:nếu|chỉ khi|để đạt|để được|if)\b[^.\n:\"]*+")
PART_SCORE = _compile(rf"(?:tiêu chí|criterion|기준|标准) ?\d+{_COLON}{_NUMBER}(?: ?/ ?\d+)?")

# In a verdict that goes through criteria, each with points of its own.
_SPACE = r"[ \t*_`“”\"]*+"
_POINTS = rf"{_SPACE}{_UNIT}?{_SPACE}"
OUT_OF_TEN = _compile(rf"(?<![\d.])10{_POINTS}(?:만점(?:에서?| ?중)?|중(?:에서?)?){_SPACE}(?:총 ?)?{_SPACE}{_NUMBER}")
OVER_TEN = _compile(rf"{_NUMBER}{_POINTS}{_OUT_OF}{_SPACE}10(?!\d)")
SUM = _compile(rf"\+[^=\n]*+={_SPACE}{_NUMBER}")
TOTAL_LABEL = _compile(rf"{_OVERALL}|\b(?:total|overall)\b|총(?={_SPACE}\d+{_SPACE}점)")
ANY_NUMBER = _compile(_NUMBER)
CRITERION_LINE = _compile(r"\W*+(?:\d+[.)] |(?:기준|criterion) ?\d)")
SUPPOSED = _compile(r"[았었였했혔]다면|더라면|수 있었|\b(?:would|could) have\b")
SCORE_LINE = _compile(rf"{_DECOR}(?:{_SCORE}{_COLON})?{_NUMBER}{_LINE_END}")


@cache
def aspect_patterns(labels: tuple[str, ...]) -> tuple[re.Pattern[str], re.Pattern[str], re.Pattern[str]]:
    """An aspect's stated score, its score in running text, and a section of comments headed by its label."""
    names = "|".join(re.escape(label).replace(r"\ ", "[ _]?") for label in labels)
    label = rf"(?<![{_LATIN}])(?:{names})(?:[ _](?:sub)?{_SCORE})?"
    nested = rf'(?:"\s*:\s*\{{[^{{}}]*?"{_SCORE})?'
    whole = rf"{_A_SCORE}(?: ?/ ?{_DIGITS})?"
    # A bare heading owns the lines down to its score; one with a comment, only indented or listed lines.
    down_to_score = rf"[ *_:]*+(?:\n(?!\n).*){{0,3}}?\n{_MARKUP}{_SCORE}{_COLON}.*"
    with_list = r"[ *_]*+(?::.*|$)(?:\n(?:[ \t]+|[-*•] )(?![^\n:]*\*\*).*)*"
    return (
        _compile(rf"{label}{nested}(?:{_COLON}| ?\((?=\d ?/)){whole}"),
        _compile(rf"{label}(?:{_IS}| (?=\d ?/)){whole}"),
        _compile(rf"^[ \t#*_\d.)•-]*+{label}(?:{down_to_score}|{with_list})"),
    )
