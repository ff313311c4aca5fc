"""The ways in which judges write a score, in Vietnamese, English, Korean and Chinese, as regular expressions.

A pattern that finds a score captures it as `number`. Every repeat is possessive or bounded, so a search is linear.
Those that end in \\Z are tried on the text just before a number.
"""

import re
from functools import cache

_ENGLISH = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_VIETNAMESE = ("không", "một", "hai", "ba", "bốn", "năm", "sáu", "bảy", "tám", "chín", "mười")
NUMBER_WORDS = {w: n for words in (_ENGLISH, _VIETNAMESE, "零一二三四五六七八九十") for n, w in enumerate(words)}
del NUMBER_WORDS["không"]  # It also means "no" and "not".


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.MULTILINE)


_LATIN = "a-zà-ỹ"  # Korean and Chinese put no space around a label, so \b will not do.
_DIGITS = r"\d++(?:[.,]\d++)?"
_WORD = rf"(?<![{_LATIN}])(?:{'|'.join(NUMBER_WORDS)})(?![{_LATIN}])"
_NUMBER = rf"(?P<number>[-−]?{_DIGITS}|{_WORD})"
_UNIT = r"(?: ?(?:(?:điểm|sao|points?|stars?)\b|점|分(?![钟析])))"
_OVER = rf"(?: ?(?:/|out of|trên) ?(?:{_DIGITS}|{_WORD}))"
_DECOR = r"[ \t*_`\"'“”\[\]{}()<>|$]{,40}+"
_AS_MAXIMUM = rf"{_DECOR}(?:점{_DECOR}(?:만점(?:에서?| ?중)?|중(?:에서?)?)(?: 총)?|分[,;] ?(?:实|最终)?得分?)"
_CLAUSE = r"(?:^|[.,;!?。{—]|\s-\s)[ \t#*_`\"'“(<|•-]{,40}+(?:\d\. \**+)?(?:my )?"
_COLON = (  # As in `** (0-5):** `, or a heading with its number on the next line.
    rf"[ \t*_`\"']{{,40}}+(?:\([^()\n]{{,30}}\)[ *_]*+)?(?:[:=|>]|[-–—] |(?=\n)){_DECOR}"
    rf"(?:\n\s{{,40}}+(?!\d++[.)] ++\S){_DECOR})?(?:\d++{_AS_MAXIMUM}{_DECOR})?"
)
_SCORE = r"(?:score|rating|grade|verdict|điểm(?: của bài(?: làm)?| số)?|số điểm|diem|점수|평점|分数|得分|评分)"
_OVERALL = (
    rf"(?:(?:overall|final|total)[ _]?{_SCORE}|(?:{_SCORE}|đánh giá)[ _](?:t[ổo]ng(?:[ _](?:thể|quát|kết|hợp|cộng))?"
    r"|chung(?: cuộc)?|cuối(?: cùng)?)|tổng[ _]điểm|총점|합계|(?:최종|종합|총|전체) ?점수"
    r"|总分|(?:最终|总体?|综合)(?:得分|评分))"
)
_LABEL = (
    rf"(?:{_OVERALL}|{_SCORE}|overall|total|tổng(?: thể)?|kết luận|kết quả|đánh giá|result|conclusion|final answer)"
)

# A label in another language, or the brackets that other benchmarks ask for, are a form too.
USUAL_FORM = _compile(
    rf"(?:{_CLAUSE}(?:(?:{_OVERALL}|{_SCORE}){_COLON}|\[result\]{_DECOR})|\[\[ ?|\\boxed\{{ ?){_NUMBER}"
)
FINAL_SCORE = _compile(rf"(?<![{_LATIN}])(?<!ghi ){_OVERALL}{_COLON}{_NUMBER}")
OUT_OF_TEN = _compile(rf"^[\W_]{{,40}}+(?:{_LABEL}\W{{,9}}+)?10{_AS_MAXIMUM}{_DECOR}{_NUMBER}")


@cache
def asked_form(label: str) -> re.Pattern[str]:
    return _compile(rf"{_CLAUSE}{re.escape(label)}{_COLON}{_NUMBER}")


# After a number, this shows that it counts something, as in "2 ý chính", or numbers a line.
_LINK = (
    r"(?:because|since|as|but|and|for|on|or|to|is|would|out|overall|vì|do|bởi|nhưng|và|cho|theo|trên|hoặc|hay|đến)\b"
)
_COUNTS = rf"(?:{_UNIT}?+(?: ++(?!{_LINK})(?-i:[a-zà-öø-ÿđăơưạ-ỹ])|(?![或到至吧])[一-鿿])|[a-z%개가번]|-[a-z])"
COUNTS = _compile(_COUNTS)
CANDIDATE = _compile(
    rf"(?:(?=[-−\d])(?<![\d.{_LATIN}])(?<!\d[,/])|(?=\D)(?:(?<![^\n:为给得打])|(?<=: )|(?<= a |of |is |it |là |ho )))"
    rf"(?!^\d++[.)] ++\S){_NUMBER}(?!{_COUNTS}|:|[.,]\d){_OVER}?"
)
CALLED_A_SCORE = _compile(
    rf"(?:(?<![{_LATIN}_]){_LABEL}(?:{_COLON}|[ *]*+(?:is|of|là|would be|[은는为是])?{_DECOR}(?:an? )?)"
    r"|→|->|=>|[给得打]了?"
    r"|\b(?:giv(?:e|es|ing)|rate[sd]?|scor(?:e|es|ed|ing)|award|assign|deserves|earns|gets|merits|say|cho|chấm|được|đạt)"
    rf"(?: (?:it|this|that|the|answer|response|one|an?|as|solid|bài|làm|này|nó)\b){{,4}}){_DECOR}\Z"
)
SCORE_FOLLOWS = _compile(rf"[* ]*+{_UNIT}?{_OVER}|점(?:입니다|을|으로|이다)|{_UNIT}\)")
OPENS_SENTENCE = _compile(r"(?:\A|[\n!。]|\.\s)[\s*_`\"'“\[#]*+\Z")
STANDS_ALONE = _compile(rf"{_UNIT}?[ *_`\"'”\]]*+(?:\([^()\n]{{,40}}\)|[-–—] \D{{,60}})?[.。!]?[ *_\"”]*+$")
_CLAUSE_PART = r"(?:(?!\b(?:so|but|because|since|as|nên|nhưng|vì)\b|所以|因此|但)[^.,;:!\n。])"
_DOUBT = (
    r"\b(?:not|cannot|never|no|unable|hardly|short of|than|at (?:most|least|best)|almost|nearly|far from|too|loses?"
    r"|lost|deduct\w*|minus|others?|perfect|ideal"
    r"|không|chưa|chẳng|khó|trừ|mất|dưới|hơn|quá)\b"
    r"|n['’]t\b|[不没无难扣太않없]|아[니닙]|감점"
)
DOUBT_BEFORE = _compile(rf"(?:{_DOUBT}){_CLAUSE_PART}*+\Z")
DOUBT_AFTER = _compile(rf"(?:(?!\(| [-–—] ){_CLAUSE_PART})*?(?:{_DOUBT})")

_OR = (
    r"[* (]*+(?:[-–—~+×=≈→|]|->|or(?: maybe)?|maybe|to|hoặc|hay|đến|có thể|có lẽ|或者?|到|至|또는|혹은|에서)"
    r",?[* ]*+(?:an? )?"
)
HEDGE_AFTER = _compile(rf"{_OVER}?{_UNIT}?,?{_OR}(?:\d|{_WORD}(?!{_COUNTS}))| ?\?")
_RANGE = r"[01](?: \([^()\n]{,30}\))? ?(?:-|–|~|to|đến|到|至) ?"
_OF_SCALE = (
    r"(?:(?:trên |theo )?thang(?: điểm)?(?: từ)?|(?:on an? )?scale(?: runs| is| goes)?(?: of| from|:)?|满分[为是]?)"
)
MAXIMUM_AFTER = _compile(rf"[*\] ]*+{_UNIT}?[ ,(]*+(?:/|out of|trên|on a|{_OF_SCALE}) ?(?:{_RANGE})?({_DIGITS}|[a-z]+)")
MAXIMUM_BEFORE = _compile(rf"({_DIGITS})(?:{_AS_MAXIMUM}|\)[ *_]*+[:=]){_DECOR}\Z")

# These hold numbers that are not the verdict.
QUOTATION = re.compile(
    r"""```(?s:.*?)(?:```|\Z)|"(?:[^"\\\n]|\\.){,2000}+"|“[^“”\n]*+”|‘[^‘’\n]*+’|「[^「」\n]*+」|'(?<!\w')[^'\n]*+'"""
    r"|^ {,9}+>.*|<(answer_to_grade|answer_[ab]|bai_lam)_*+>(?s:.*?)(?:</\1|\Z)"
    r"|(?:says|reads|wrote|viết|ghi|写道):\s*+(?!`).*",
    re.MULTILINE,
)
OWN_QUOTATION = re.compile(
    r"```(?:json)?\s*+(\{[^`]*+)```"
    r'|(?:\A|(?<=[^:]\n)|따라서 )(?:```\n([^`]*+)```|["“]([^"“”\n]*+)["”][^\d\n]*+)\Z'
)
ASIDE = _compile(
    r"\b(?:nếu|chỉ khi|để đạt|để được|if)\b[^.\n:\"]*+"
    rf"|(?:tiêu chí|criterion|기준|标准) ?\d++(?:{_COLON}{_DIGITS}{_OVER}?)?"
    r"|(?<![\d.])[01] \([^()\n]{,30}\) (?:to|đến) \d++(?: \([^()\n]{,30}\))?"
    rf"|(?<![\d.])\d++{_UNIT}? ?(?:= ?(?=[^\W\d])|(?:means|is reserved|is for|being|nghĩa là|là hoàn hảo)\b|表示|代表)"
)
SCALE = _compile(
    rf"(?:(?:{_OF_SCALE} ?(?:{_RANGE})?|(?:on an? |from |từ )?(?<![\d.]){_RANGE}(?=5|10)|(?<![^\n(])out of |만점[은이] "
    r"|(?:(?:perfect|maximum|highest|top|full|total) (?:possible )?(?:score|marks?)|tối đa|tổng điểm|总分)"
    r"(?: of| is| là)? ?(?!:))(?P<top>\d++)"
    rf"|(?<![\d.])(?P<ten>\d++)(?:{_AS_MAXIMUM}|-point scale|分制)){_UNIT}?(?: scale)?(?: \([^()\n\d]{{,30}}\))?[,:.]?"
)
INNER_OBJECT = re.compile(r"[\[,:]\s*+\{[^{}]*+\}")

# In a verdict that goes through criteria, each has points of its own.
_TOTAL = rf"(?:{_OVERALL}|\b(?:total|overall)\b|총)"
NO_TOTAL = _compile(
    rf"^(?:[^\w\n]*+(?:\d++[.)] |(?:기준|criterion) ?\d)(?!.*{_TOTAL})"
    r"|.*?(?:[았었였했혔]다면|더라면|수 있었|[cw]ould have)).*"
)
TOTAL = _compile(
    rf"(?:(?:{_TOTAL}(?:[^=\n]{{,200}}+=|[은는]?\W{{,9}}+)|10{_AS_MAXIMUM}){_DECOR}|^\W{{,9}}+(?=\d++ ?/ ?10))"
    rf"(?P<number>{_DIGITS})(?!{_AS_MAXIMUM})(?={_OVER}?[^\d\n]*+(?:10\W*+점 만점\W*+)?$)"
)


@cache
def aspect_patterns(labels: tuple[str, ...]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """An aspect's score right after its label, and a section of comments that its label heads."""
    names = "|".join(re.escape(label).replace(r"\ ", "[ _]?") for label in sorted(labels, key=len, reverse=True))
    label = rf"(?<![{_LATIN}])(?P<label>{names})(?:[ _](?:sub)?{_SCORE})?"
    nested = rf'(?:"\s*+:\s*+\{{[^{{}}]{{,400}}?"{_SCORE})?'
    # A bare heading owns the lines down to its score. One with a comment owns only indented or listed lines.
    down_to_score = rf"[ *_:]*+(?:\n(?!\n).*+){{0,3}}?\n[ \t*_]*+{_SCORE}{_COLON}.*"
    with_list = r"[ *_]*+(?::.*|$)(?:\n(?:[ \t]|[-*•] )(?![^\n:]*\*\*).*)*+"
    return (
        _compile(rf"{label}{nested}(?:{_COLON}| (?:is|of|là) | ?\(?(?=\d ?/)){_NUMBER}(?!{_COUNTS}){_OVER}?"),
        _compile(rf"^[ \t#*_\d.)•-]{{,40}}+{label}(?P<comments>{down_to_score}|{with_list})"),
    )
