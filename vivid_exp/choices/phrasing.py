"""The ways in which models name an option, in Vietnamese, English, Korean and Chinese, as regular expressions.

Those that end in \\Z are tried on the text just before a mention, and the rest on the text just after it.
"""

import re


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


LATIN = "A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ"  # Korean and Chinese put no space around a letter, so \b will not do
_DECOR = r"[\s*_`\"'“”‘’「」『』【】\[\]{}()<>$#•]"
_OPTION_WORD = r"(?:options?|choices?|letter|number|label|phương án|lựa chọn|chủ đề|đặc điểm|số|选项|第|보기|선택지)"

LETTER = re.compile(
    rf"(?<![{LATIN}\d])(?<![{LATIN}]['’-])[A-Za-z](?![{LATIN}\d]|['’-][{LATIN}][a-z]|['’][a-z]|\.[A-Za-z]\.)"
)
NUMBER = re.compile(rf"(?<![{LATIN}\d])(?<!\d\.)(?<![\s:]-)(?<!^-)(\d{{1,6}})(?:\.0)?(?![{LATIN}\d%个种개]|\.\d|가지)")
_CONNECTIVE = (
    r"(?:is|was|are|seems?|would|could|might|best|fits|because|since|as|and|or|but|not|only"
    r"|là|vì|do|bởi|và|hoặc|hay|nhưng|chứ|đúng|sai|không|chưa|đều|mới|cũng|nhé|phù|chính)\b"
)
# A number that counts something, as in "2 vế", or the English article.
BEFORE_A_NOUN = re.compile(rf" (?!{_CONNECTIVE})[a-zà-öø-ÿđăơưạ-ỹ]")
ENDS_CLAUSE = _compile(rf"(?:(?!\n){_DECOR})*+(?:[.,;:。!\n]|\Z)|[)\]]")

_AND = r"[,;、&+]|\b(?:and|và|cùng)\b|以及|[和与及와과및]|그리고"
_OR = r"\b(?:or(?: maybe| possibly)?|maybe|hoặc(?: là)?|hay(?: là)?)\b|或者?是?|还是|또는|혹은|이?나|아니면|[/~]"
LIST_GAP = _compile(rf"(?:(?!\n){_DECOR}|{_OPTION_WORD}|{_AND}|{_OR}|[번项])*+")
NAME_GAP = _compile(rf"(?:(?!\n){_DECOR}|[.:、–—-])*+")  # between a key and its own text
LINE_GAP = _compile(rf"(?:(?!\n){_DECOR}|[.,;。])*+\n(?:{_DECOR}|-)*+")
HEDGE = _compile(_OR)
SENTENCE_END = _compile(r"[.!?]\s|[。\n]")
BLANK = _compile(rf"(?:{_DECOR}|{_OPTION_WORD}|[.。:!번项-]|입니다)*+")
OPENS_LINE = _compile(rf"(?:\A|\n)(?:{_DECOR}|{_OPTION_WORD}|-)*+\Z")

_ANSWER = (
    r"(?:\banswers?\b|\bconclusion\b|\b(?:correct|right|best) (?:option|choice)s?|\blabels?\b|\btopic\b|\btheme\b"
    r"|đáp án|dap an|trả lời|kết luận|kết quả|chủ đề|đặc điểm|(?:lựa chọn|phương án) (?:đúng|phù hợp)"
    r"|答案?|结论|(?:正确|最佳|合适|恰当|符合)的?(?:选项|解释|理解|选择|(?=是))|정답|답변?|결론)"
)
_QUALIFIER = (
    r"(?:\b(?:đúng|nhất|chính xác|phù hợp|cuối cùng|của (?:tôi|câu này)|ở đây|chính|sẽ|here|therefore|clearly"
    r"|probably|likely|most)\b|应该?|就|可能)"
)
_LINK = r"(?:[:=]|\b(?:is|are|be|would|should|must|là)\b|[是为選选은는])"
_FILLER = rf"(?:{_DECOR}|{_OPTION_WORD}|{_QUALIFIER}|{_LINK}|\\text|[–—-])"
STATED = _compile(rf"(?:{_ANSWER}(?:{_DECOR}|{_QUALIFIER})*+{_LINK}|\\boxed|[故应]选){_FILLER}*+\Z")
PICKED = _compile(rf"(?:\b(?:choose|chose|pick|select|go with|chọn)\b|选择?){_FILLER}*+\Z")
_VERB = (
    rf"(?:(?!\n){_DECOR}|\b(?:is|are|the|là|đều|mới|đáp án|câu trả lời|lựa chọn|phương án)\b"
    r"|选?项|[是为都均也的번이가은는])*+"
)
AFFIRMED = _compile(
    rf"{_VERB}(?:correct|right\b|best\b|answer|đúng|chính xác|phù hợp|正确|最(?:符合|合适|恰当)|정답|맞)"
)
REVISED = _compile(r"final|actually|wait|correction|instead|cuối cùng|sửa|thực ra|最终|更正|최종")

DENIED_BEFORE = _compile(
    r"(?:\b(?:not|neither|nor|no|rule out|eliminate|exclude|except|rather than|instead of|unlike|if|whether"
    r"|không(?: phải| thể| thuộc| có)?|chẳng phải|(?<!thuộc )(?<!phân )(?<!thể )loại(?: bỏ| trừ)?|trừ|nếu)\b|n't"
    rf"|不能?[是选]|排除|[而并]非|除了|如果)(?:{_FILLER}|\b(?:the|chọn|choose)\b|{_ANSWER})*+\Z"
)
DENIED_AFTER = _compile(
    rf"(?:{_VERB}|[:–—-])*+(?:not\b|n't|isn't|aren't|does ?n[o']t|wrong|incorrect|no\b|sai\b|không\b|chưa\b|bị loại"
    r"|不[对是正符合准]|错|아니|아닙|틀|오답|\?)"
)
NONE = _compile(
    rf"(?:.*?{_ANSWER}{_FILLER}*+)?{_DECOR}*+(?:none|no labels?|không(?: có)?|无|没有|없음|\[\]){_DECOR}*+[.。]?"
)
EVERYDAY_WORDS = {"other", "khác", "其他", "기타", "no", "none", "không"}  # as labels, they count only where stated
