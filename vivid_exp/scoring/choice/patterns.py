"""The ways in which models name an option, in Vietnamese, English, Korean and Chinese, as regular expressions.

Those that end in \\Z are tried on the text just before a mention, and most others on the text just after it.
"""

import re


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


LATIN = "A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ"  # Korean and Chinese put no space around a letter, so \b will not do
_CLOSER = r"[ \t*_`\"'”’」』】\]})$]"
_MARKUP = r"[ \t*_`\"'“”‘’「」『』【】\[\]{}()<>$#•]"
_DECOR = rf"(?:{_MARKUP}|\n)"
_OPTION_WORD = r"(?:options?|choices?|letter|number|label|phương án|lựa chọn|chủ đề|đặc điểm|số|选项|第|보기|선택지)"

LETTER = re.compile(
    rf"(?<![{LATIN}\d])(?<![{LATIN}]['’-])(?:[A-Z]{{2,9}}|[A-Za-z])(?![{LATIN}\d]|['’-][{LATIN}][a-z]|['’][a-z]|\.[A-Za-z]\.)"
)
NUMBER = re.compile(rf"(?<![{LATIN}\d])(?<!\d\.)(?<![\s:]-)(?<!^-)(\d{{1,6}})(?:\.0)?(?![{LATIN}\d%个种개]|\.\d|가지)")
# Around an option's own text, which must not be part of a longer word or number.
NAME_START = rf"(?:(?![{LATIN}\d])|(?<![{LATIN}\d])(?<![{LATIN}]-)(?!(?<=[-−])\d)(?!(?<=\d[.,])\d))"
NAME_END = rf"(?:(?<![{LATIN}\d])|(?![{LATIN}\d])(?!(?<=\d)[.,]\d))"
_CONNECTIVE = (
    r"(?:is|was|are|seems?|would|could|might|best|fits|because|since|as|and|or|but|not|only"
    r"|là|vì|do|bởi|và|hoặc|hay|nhưng|chứ|đúng|sai|không|chưa|đều|mới|cũng|thì|nhé|phù|chính)\b"
)
# A number that counts something, as in "2 vế", or the English article.
BEFORE_A_NOUN = re.compile(rf" (?!{_CONNECTIVE})[a-zà-öø-ÿđăơưạ-ỹ]")
ENDS_CLAUSE = _compile(rf"{_MARKUP}*+(?:[.,;:。!\n]|\Z|입니다)|[)\]]")
ENDS_SENTENCE = _compile(rf"{_MARKUP}*+(?:입니다)?(?:[。!\n]|\.(?: |\Z|\n)|\Z)")
AS_A_BULLET = _compile(rf"{_CLOSER}*+[.):、]")

_AND = r"[,;、&+/]|\b(?:and|và|cùng)\b|以及|[和与及와과및]|그리고"
_OR = r"\b(?:or(?: maybe| possibly)?|maybe|hoặc(?: là)?|hay(?: là)?)\b|或者?是?|还是|또는|혹은|이?나|아니면|~"
LIST_GAP = _compile(rf"(?:{_MARKUP}|{_OPTION_WORD}|{_AND}|{_OR}|[번项])*+")
NAME_GAP = _compile(rf"(?:{_MARKUP}|[.:、–—-])*+")  # between a key and its own text
LINE_GAP = _compile(rf"(?:{_MARKUP}|[.,;。])*+\n(?:{_DECOR}|-)*+")
NEXT_ITEM_GAP = _compile(rf"[^\n]*+\n(?:{_DECOR}|-|\d\. )*+")
HEDGE = _compile(_OR)
LIST_END = _compile(r"[.!?]\s|[。\n而但]|\b(?:còn|nhưng|but|while|whereas)\b")
BLANK = _compile(rf"(?:{_DECOR}|{_OPTION_WORD}|[.。:!번项-]|입니다)*+")
OPENS_LINE = _compile(rf"(?:\A|\n)(?:{_MARKUP}|{_OPTION_WORD}|-|\d\. )*+\Z")

_ANSWER = (
    r"(?:\banswers?\b|\bconclusion\b|\b(?:correct|right|best) (?:option|choice)s?|\blabels?\b|\btopic\b|\btheme\b"
    r"|đáp án|dap an|trả lời|kết luận|kết quả|chủ đề|đặc điểm|(?:lựa chọn|phương án) (?:đúng|phù hợp)"
    r"|答案?|结论|(?:正确|最佳|合适|恰当|符合)的?(?:选项|解释|理解|选择|(?=是))|정답|답변?|결론|적절한 것)"
)
_QUALIFIER = (
    r"(?:\b(?:đúng|nhất|chính xác|phù hợp|cuối cùng|của (?:tôi|câu này)|ở đây|chính|sẽ|here|therefore|clearly"
    r"|probably|likely|most)\b|应该?|就|可能)"
)
_LINK = r"(?:[:=]|\b(?:is|are|be|would|should|must|là)\b|[是为選选은는])"
_FILLER = rf"(?:{_DECOR}|{_OPTION_WORD}|{_QUALIFIER}|{_LINK}|\\text|[–—-]|(?<=\n)\d\. )"
_PICK = r"(?:\b(?:choose|chose|pick|select|go with|chọn|thuộc(?: về)?)\b|选择?)"
_THUS = r"(?:\b(?:so|thus|therefore|hence|vậy|do đó|nên)\b|所以|因此|综上(?:所述)?|故|따라서)"
STATED = _compile(
    rf"(?:{_ANSWER}(?:{_MARKUP}|{_QUALIFIER})*+(?:{_LINK}|\n)|[【\[<]{_ANSWER}[】\]>]|\\boxed|应选"
    rf"|{_THUS}[, ]*+(?:tôi |I |我)?{_PICK})"
    rf"{_FILLER}*+\Z"
)
PICKED = _compile(rf"{_PICK}{_FILLER}*+\Z")
CONCLUDES = _compile(rf"(?:\n|{_THUS},?|[.,] (?=it\b))(?:{_DECOR}|{_OPTION_WORD}|是|là|it is|it['’]s)*+\Z")
_VERB = (
    rf"(?:{_CLOSER}|\b(?:is|are|the|là|đều|mới|thì|đáp án|câu trả lời|lựa chọn|phương án)\b"
    r"|选?项|[是为都均也的번이가은는])*+"
)
AFFIRMED = _compile(
    rf"{_VERB}(?:correct|right\b|best\b|answer|đúng|chính xác|phù hợp|正确|对的|最(?:符合|合适|恰当)|정답|맞)"
)
ABOUT_IT = _compile(rf"{_CLOSER}*+(?:(?:is|are|seems?|là|đều|chỉ|thì)\b|选?项|[是只均都则은는])")
REVISED = _compile(
    r"\b(?:actually,|wait\b|hold on|correction|mistake|sorry|oops|second thought|on reflection|reconsider|khoan|sửa lại"
    r"|nhầm rồi|tôi nhầm|xin lỗi|nghĩ lại)|更正|等等[,!。]|不对[,!]应|我[搞弄看]错|抱歉|정정|잠깐|죄송"
)
NEW_QUESTION = _compile(r"\n[ *#]*+(?:question|q|câu(?: hỏi)?|问题|题目|질문|문제)[ \d*]*+:|\?\n++\W?A[.)] ")
ANSWER_LINE = _compile(rf"(?:\A|\n)[ *#【]*+(?:final )?{_ANSWER}\**+[:】]")

DENIED_BEFORE = _compile(
    r"(?:\b(?:not|neither|nor|no|rule out|eliminate|exclude|except|rather than|instead of|unlike|if|whether"
    r"|không(?: phải| thể| thuộc| có)?|chẳng phải|(?<!thuộc )(?<!phân )(?<!thể )loại(?: bỏ| trừ)?|trừ|nếu)\b|n't"
    rf"|不能?[是选]|排除|[而并]非|除了|如果)(?:(?!\n){_FILLER}|\b(?:the|very|really|so|quite|hẳn)\b|{_PICK}|{_ANSWER})*+\Z"
)
# What someone else would answer, or what would be right in another case.
SUPPOSED = _compile(
    r"(?:\b(?:(?:some|one|you|people|many)\b[^.\n,]{,20}\b(?:may|might|could)|tempt\w+|nhiều người|dễ nhầm)\b"
    r"|可能会|误选|有人|如果|\bnếu\b|\bif\b(?=[^.\n]*\bwould\b))(?:(?!\bbut\b|nhưng|但)[^.。\n])*+\Z"
    rf"|(?:\b(?:wrong|incorrect|other|each|từng) |错误的?|其[他余]|[各每]个?|오|나머지 ){_ANSWER}{_FILLER}*+\Z"
)
DENIED_AFTER = _compile(
    rf"(?:{_VERB}|[:–—-])*+(?:not\b|n't|isn't|aren't|does ?n[o']t|wrong|incorrect|too\b|no\b"
    r"|quá\b|sai\b|không\b|chưa\b|bị loại"
    r"|不(?![仅但错])|与[^,。]{,9}不|太|错|(?:정답이 )?아[니닙]|맞지|틀|오답|\?)"
)
NONE = _compile(
    rf"(?:.*?{_ANSWER}{_FILLER}*+)?{_DECOR}*+(?:none(?: of .*)?|no labels?.*|không(?: có(?: .* nào)?)?"
    rf"|无|没有|없음|\[\]){_DECOR}*+[.。]?"
)
EVERYDAY_WORDS = {"other", "khác", "其他", "기타", "no", "none", "không"}  # as labels, they count only where stated
