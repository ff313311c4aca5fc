"""Finding where a reply speaks of options, by key or by name."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from vivid_exp.core.text import normalise
from vivid_exp.scoring.choice import patterns

OUT_OF_RANGE = -1
_NEAR = 100  # This many characters around a mention can bear on it.
_MOST = 300  # Of a reply that is stuck in a loop, only this many mentions at its start and at its end are read.


@dataclass(frozen=True)
class Mention:
    """One option, or several that are listed together."""

    text: str
    start: int
    end: int
    places: frozenset[int]
    by_key: bool = False
    hedged: bool = False

    @property
    def written(self) -> str:
        return self.text[self.start : self.end]

    def follows(self, pattern: re.Pattern[str]) -> bool:
        start = max(0, self.start - _NEAR)
        return bool(pattern.search(("…" if start else "") + self.text[start : self.start]))

    def precedes(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.match(self.text, self.end))

    def gap_to(self, later: "Mention") -> str:
        return self.text[self.end : later.start]

    @property
    def ruled_out(self) -> bool:
        before = self.follows(patterns.DENIED_BEFORE) or self.follows(patterns.SUPPOSED)
        return before or self.precedes(patterns.DENIED_AFTER)

    @property
    def opens_reply(self) -> bool:
        return self.start < _NEAR and bool(patterns.BLANK.fullmatch(self.text[: self.start]))

    @property
    def ends_line(self) -> bool:
        return bool(patterns.BLANK.fullmatch(self.text[self.end : self.end + _NEAR].partition("\n")[0]))


def find_mentions(text: str, keys: Sequence[str], names: Sequence[Sequence[str]], several: bool) -> list[Mention]:
    """`text` is normalised. `names` has, for each option, the texts that mean it."""
    named = {mention.start: mention for mention in _by_name(text, keys, names)}
    inside_names = {position for mention in named.values() for position in range(mention.start, mention.end)}
    keyed = [mention for mention in _by_key(text, keys) if mention.start not in inside_names]
    found = sorted([*named.values(), *keyed], key=lambda mention: mention.start)
    runs: list[list[Mention]] = []
    for mention, following in zip(found, [*found[1:], None], strict=False):
        last = runs[-1][-1] if runs else None
        if mention.by_key and _is_no_option(mention, last, following):
            continue
        if last and (_is_own_text(last, mention) or patterns.LIST_GAP.fullmatch(last.gap_to(mention))):
            runs[-1].append(mention)
        else:
            runs.append([mention])
    return [_joined(part) for run in runs for part in ([run] if several else _by_clause(run))]


def _by_name(text: str, keys: Sequence[str], names: Sequence[Sequence[str]]) -> Iterator[Mention]:
    places: dict[str, set[int]] = {}
    for place, own in enumerate(names):
        for name in filter(None, (normalise(name).strip().rstrip(".。!?") for name in own)):
            places.setdefault(name.lower(), set()).add(place)
    longest_first = sorted(places, key=len, reverse=True)
    spaced = (r"[\s_]+".join(map(re.escape, re.split(r"[\s_]+", name))) for name in longest_first)
    forms = "|".join(f"({form})" for form in spaced)
    for match in _matches(re.compile(rf"{patterns.NAME_START}(?:{forms}){patterns.NAME_END}", re.IGNORECASE), text):
        if match.lastindex and match[0] not in keys:
            yield Mention(text, *match.span(), frozenset(places[longest_first[match.lastindex - 1]]))


def _by_key(text: str, keys: Sequence[str]) -> Iterator[Mention]:
    numbered = keys[0].isdigit()
    for match in _matches(patterns.NUMBER if numbered else patterns.LETTER, text):
        written = [str(int(match[1]))] if numbered else list(match[0].upper())
        places = frozenset(keys.index(key) if key in keys else OUT_OF_RANGE for key in written)
        mention = Mention(text, *match.span(), places, by_key=True)
        as_an_answer = (
            len(written) == 1 or mention.follows(patterns.STATED) or (mention.opens_reply and mention.ends_line)
        )
        # Letters that are run together may be a word or a line in geometry.
        if as_an_answer and (len(written) == 1 or (len(places) == len(written) and OUT_OF_RANGE not in places)):
            yield mention


def _matches(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    found = pattern.finditer(text)
    return [*islice(found, _MOST), *deque(found, _MOST)]


def _is_own_text(key: Mention, name: Mention) -> bool:
    return key.by_key != name.by_key and bool(patterns.NAME_GAP.fullmatch(key.gap_to(name)))


def _is_no_option(key: Mention, last: Mention | None, following: Mention | None) -> bool:
    """A word such as `a`, a count, or the number of a paragraph."""
    name = following if following and _is_own_text(key, following) else None
    if name and name.places == key.places:
        return False
    if key.written.islower():
        hedge = (last and patterns.HEDGE.search(last.gap_to(key))) or key.text.startswith(" or ", key.end)
        placed = key.follows(patterns.OPENS_LINE) or key.follows(patterns.STATED)
        return not (hedge or (placed and key.precedes(patterns.ENDS_CLAUSE)))
    numbers_a_line = key.follows(patterns.OPENS_LINE) and key.precedes(patterns.AS_A_BULLET) and not key.ends_line
    if key.written.isdigit() and numbers_a_line and key.text[key.end] != "*":
        return key.written == "1" or bool(
            re.search(r"^\W{,9}1[.):、] ?\S", key.text[: min(key.start, 20_000)], re.MULTILINE)
        )
    return (key.written in ("A", "I") or key.written[0].isdigit()) and key.precedes(patterns.BEFORE_A_NOUN)


def _by_clause(run: list[Mention]) -> list[list[Mention]]:
    """In `B, A is too literal`, the comma ends the answer."""
    commas = [n for n in range(1, len(run)) if re.search("[,;]", run[n - 1].gap_to(run[n]))]
    goes_on = run[-1].precedes(patterns.DENIED_AFTER) or run[-1].precedes(patterns.ABOUT_IT)
    agrees = run[-1].precedes(patterns.AFFIRMED) or _joined(run).hedged
    if commas and goes_on and run[0].follows(patterns.STATED) and not agrees:
        return [run[: commas[0]], run[commas[0] :]]
    return [run]


def _joined(run: Sequence[Mention]) -> Mention:
    hedged = any(patterns.HEDGE.search(one.gap_to(other)) for one, other in pairwise(run))
    places = frozenset(place for mention in run for place in mention.places)
    return replace(run[0], end=run[-1].end, places=places, hedged=hedged)
