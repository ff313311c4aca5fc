"""Reading which options a reply chooses, where it is an option or states one in a known form.

Being mentioned, or coming first, is no evidence. For any other reply, the model is asked which option it chose.
"""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

from vivid_exp.core.requests import Token
from vivid_exp.core.text import normalise_verdict

_LONGEST_REPLY = 50_000  # A longer reply is stuck in a loop.
_DECORATION = re.compile(r"""\\text(?:bf)?\b|<eoa>|</answer>|[*_`#"“”「」『』{}$•]""")
_OPTION_WORD = r"(?:(?:option|choice|label|phương án|lựa chọn|chủ đề|đặc điểm|选项|보기) *)?"
_ANSWER = (
    r"(?:(?:the |my )?(?:final |correct |best |right )?(?:answers?|choice|option|labels?)"
    r"|(?:đáp án|câu trả lời)(?: đúng| cuối cùng)?|trả lời"
    r"|(?:正确|最终|最佳)?(?:答案|选项)|(?:최종 )?정답|답)"
)
_THUS = r"(?:(?:so|thus|therefore|hence|vậy|do đó|因此|所以|综上所述|综上|故|따라서)[ ,]*)?"
_STATES = rf"{_ANSWER} *(?::\s*|(?:is|are|was|là|[是为은는]) *(?::\s*)?)|(?:故|应|我)选|i (?:chose|choose) +"
# A statement must begin its sentence, so that nothing before it can deny it. The marks at the end need not.
_STATEMENT = re.compile(
    rf"(?:^|(?<=[.。!]))[ -]{{,20}}+{_THUS}(?:{_STATES})|【答案】[ :]*|<answer>\s*|\\boxed",
    re.IGNORECASE | re.MULTILINE,
)
_BETWEEN = re.compile(r"(?:[\s,;、&]|(?<=\n) *- |\b(?:and|và)\b|[和及와과])+", re.IGNORECASE)
# A full stop before a small letter or an initial ends no sentence, as in C. difficile and D. H. Lawrence.
_SENTENCE_END = re.compile(r"[ \])]*(?:입니다)?[ ]*(?:$|[.!](?=\s|$)(?! [a-z]| [A-Z]\.)|。)", re.MULTILINE)
_NONE = re.compile(r"\s*(?:none(?: of the above)?|không có|无|없음|\[\])[ .。]*", re.IGNORECASE)
_LATIN = "A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ"  # Korean and Chinese put no space around a letter, so \b will not do.

Places = frozenset[int]


def read_choice(
    reply: str, keys: Sequence[str], names: Sequence[Sequence[str]], several: bool = False, cut_off: bool = False
) -> Places | None:
    """The places of the chosen options, or None if the reply is in no known form.

    `keys` are the letters or numbers that the options were shown under, if any. `names` has each option's texts.
    """
    if len(reply) > _LONGEST_REPLY:
        return None
    text = _plain(reply).strip()
    options = _options(tuple(keys), tuple(map(tuple, names)), several)
    whole = options.read(text, 0)
    if whole and not text[whole[1] :].strip(" .。!\n"):
        return None if cut_off and several else whole[0]
    return _stated(text, options, cut_off)


def _plain(text: str) -> str:
    return _DECORATION.sub(" ", normalise_verdict(text))


def _stated(text: str, options: "_Options", cut_off: bool) -> Places | None:
    """A model may revise its answer or make up further questions, so all that it states or opens with must agree."""
    statements = [options.read(text, statement.end()) for statement in _STATEMENT.finditer(text)]
    opening = options.read(text, 0)
    if not (statements and statements[-1]) or len({found[0] for found in [opening, *statements] if found}) > 1:
        return None
    places, end = statements[-1]
    if cut_off and end == len(text) and text[-1] not in ".。!":
        return None
    # What follows may take the answer back, in words that we do not know.
    same_line, _, later_lines = text[end:].partition("\n")
    if options.mentioned_in(same_line) or options.mentioned_in(later_lines) - places:
        return None
    return places


class _Options:
    def __init__(self, keys: Sequence[str], names: Sequence[Sequence[str]], several: bool) -> None:
        self._keys, self._several = keys, several
        self._texts = {text.strip() for texts in names for text in texts}
        self._places_by_name: dict[str, set[int]] = {}
        for place, texts in enumerate(names):
            for text in texts:
                if name := " ".join(_plain(text).rstrip(" .。!?").lower().split()):
                    self._places_by_name.setdefault(name, set()).add(place)
        longest_first = sorted(self._places_by_name, key=len, reverse=True)
        any_name = "|".join(" +".join(map(re.escape, name.split())) for name in longest_first) or "(?!)"
        any_key = "|".join(map(re.escape, sorted(keys, key=len, reverse=True))) or "(?!)"
        start, end = rf"(?<![{_LATIN}\d])", rf"(?![{_LATIN}\d])"
        self._name = re.compile(rf"[ (\[]*(?P<name>{any_name})(?:{end}|(?<![{_LATIN}\d]))[ )\]]*", re.IGNORECASE)
        self._key = re.compile(
            rf"[ (\[-]*{_OPTION_WORD}[(\[]?(?<!-)(?P<key>{any_key}){end}[ )\]]*[项번]?", re.IGNORECASE
        )
        self._text_after_key = re.compile(
            rf"[ .:、–—(-]*(?P<name>{any_name})(?:{end}|(?<![{_LATIN}\d]))[ )]*", re.IGNORECASE
        )
        self._key_mention = re.compile(rf"{start}(?:{any_key}){end}")
        self._name_mention = re.compile(rf"{start}(?:{any_name}){end}", re.IGNORECASE)

    def read(self, text: str, start: int) -> tuple[Places, int] | None:
        """The options that stand at `start` and end their sentence, and where that sentence ends."""
        places: set[int] = set()
        position = start
        while found := self._read_one(text, position):
            places.add(found[0])
            between = _BETWEEN.match(text, found[1]) if self._several else None
            if between and self._read_one(text, between.end()):
                position = between.end()
                continue
            end = _SENTENCE_END.match(text, found[1])
            return (frozenset(places), end.end()) if end else None
        if self._several and _NONE.fullmatch(text, start):
            return frozenset(), len(text)
        return None

    def _read_one(self, text: str, position: int) -> tuple[int, int] | None:
        """An option's place, and its end. It is given by its key, its text, or its key and then its text."""
        name, key = self._name.match(text, position), self._key.match(text, position)
        named = self._named(name["name"]) if name else set()
        if key and not (name and name.end("name") > key.end("key")):
            place = [known.lower() for known in self._keys].index(key["key"].lower())
            if name and name.end("name") == key.end("key") and named != {place}:
                # A text such as `a` may look like another option's key, and then only a capital letter is the key.
                written = key["key"]
                if written not in self._keys or written == written.lower() or written in self._texts:
                    return None
            its_text = self._text_after_key.match(text, key.end())
            if its_text and place in self._named(its_text["name"]):
                return place, its_text.end()
            return place, key.end()
        return (min(named), name.end()) if name and len(named) == 1 else None

    def _named(self, written: str) -> set[int]:
        return self._places_by_name.get(" ".join(written.lower().split()), set())

    def mentioned_in(self, text: str) -> set[int]:
        by_key = {self._keys.index(key) for key in self._key_mention.findall(text)}
        return by_key.union(*map(self._named, self._name_mention.findall(text)))


@lru_cache(maxsize=8)
def _options(keys: tuple[str, ...], names: tuple[tuple[str, ...], ...], several: bool) -> _Options:
    return _Options(keys, names, several)


def option_probabilities(token: Token, keys: Sequence[str]) -> list[float]:
    """These are not renormalised. ` A` and `A` are one option."""
    return [
        math.fsum(math.exp(min(logprob, 0)) for text, logprob in token.top if normalise_verdict(text).strip() == key)
        for key in keys
    ]
