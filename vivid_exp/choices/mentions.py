"""Finding where a reply speaks of options, by key or by name."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from vivid_exp.choices import phrasing

OUT_OF_RANGE = -1
_NEAR = 80  # characters before a mention that can bear on it


@dataclass
class Mention:
    """One option, or several that are listed together."""

    text: str
    start: int
    end: int
    places: set[int] = field(default_factory=set)
    by_key: bool = False
    hedged: bool = False

    def follows(self, pattern: re.Pattern[str]) -> bool:
        start = max(0, self.start - _NEAR)
        return bool(pattern.search(("…" if start else "") + self.text[start : self.start]))

    def precedes(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.match(self.text, self.end))

    @property
    def denied(self) -> bool:
        return self.follows(phrasing.DENIED_BEFORE) or self.precedes(phrasing.DENIED_AFTER)

    @property
    def ends_line(self) -> bool:
        return bool(phrasing.BLANK.fullmatch(self.text[self.end : self.end + _NEAR].partition("\n")[0]))


def normalise(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\r\n", "\n").strip()


def find_mentions(text: str, keys: Sequence[str], names: Sequence[Sequence[str]]) -> list[Mention]:
    """`text` is normalised. `names` has, for each option, the texts that mean it."""
    named = list(_by_name(text, keys, names))
    inside_names = {position for mention in named for position in range(mention.start, mention.end)}
    keyed = [mention for mention in _by_key(text, keys) if mention.start not in inside_names]
    name_starts = {mention.start for mention in named}
    joined: list[Mention] = []
    last = None
    for mention in sorted([*named, *keyed], key=lambda mention: mention.start):
        if mention.by_key and mention.end + 1 not in name_starts and _is_an_ordinary_word(mention, last):
            continue
        gap = text[last.end : mention.start] if last else ""
        own_text = last and last.by_key != mention.by_key and phrasing.NAME_GAP.fullmatch(gap)
        if last and (own_text or phrasing.LIST_GAP.fullmatch(gap)):
            joined[-1].places = joined[-1].places | mention.places
            joined[-1].end = mention.end
            joined[-1].hedged |= bool(phrasing.HEDGE.search(gap))
        else:
            joined.append(mention)
        last = mention
    return joined


def _by_name(text: str, keys: Sequence[str], names: Sequence[Sequence[str]]) -> Iterator[Mention]:
    places: dict[str, set[int]] = {}
    for place, own in enumerate(names):
        for name in own:
            if (name := normalise(name).rstrip(".。!?")) and name not in keys:
                places.setdefault(name.lower(), set()).add(place)
    longest_first = sorted(places, key=len, reverse=True)
    spaced = (r"[\s_]+".join(map(re.escape, re.split(r"[\s_]+", name))) for name in longest_first)
    forms = "|".join(f"({form})" for form in spaced)
    edge = rf"[{phrasing.LATIN}\d]"
    pattern = rf"(?:(?<!{edge})|(?!{edge}))(?:{forms})(?:(?!{edge})|(?<!{edge}))"
    for match in re.finditer(pattern, text, re.IGNORECASE) if places else ():
        yield Mention(text, *match.span(), places[longest_first[(match.lastindex or 1) - 1]])


def _by_key(text: str, keys: Sequence[str]) -> Iterator[Mention]:
    numbered = keys[0].isdigit()
    for match in (phrasing.NUMBER if numbered else phrasing.LETTER).finditer(text):
        key = str(int(match[1])) if numbered else match[0].upper()
        yield Mention(text, *match.span(), {keys.index(key) if key in keys else OUT_OF_RANGE}, by_key=True)


def _is_an_ordinary_word(mention: Mention, last: Mention | None) -> bool:
    written = mention.text[mention.start : mention.end]
    if written.islower():
        placed = mention.follows(phrasing.OPENS_LINE) or mention.follows(phrasing.STATED)
        listed = last and phrasing.HEDGE.search(mention.text[last.end : mention.start])
        return not (
            (placed or listed) and (mention.precedes(phrasing.ENDS_CLAUSE) or mention.text[mention.end :][:4] == " or ")
        )
    return (written in ("A", "I") or written[0].isdigit()) and mention.precedes(phrasing.BEFORE_A_NOUN)
