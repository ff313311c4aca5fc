"""Which options a reply chooses. What is unclear is no answer: never a guess."""

import math
from collections.abc import Sequence

from vivid_exp.choices import phrasing
from vivid_exp.choices.mentions import OUT_OF_RANGE, Mention, find_mentions, normalise
from vivid_exp.types import Token


def read_choice(
    reply: str, keys: Sequence[str], names: Sequence[Sequence[str]], several: bool = False, cut_off: bool = False
) -> frozenset[int] | None:
    """The places of the chosen options. `keys` are the letters or numbers that they were shown under."""
    text = normalise(reply)
    mentions = find_mentions(text, keys, names)
    if several and not mentions and phrasing.NONE.fullmatch(text.partition("\n")[0][:200]):
        return frozenset()
    offered = [mention for mention in mentions if not mention.denied]
    found = _stated(offered) or _opening(offered, mentions, several) or (None if cut_off else _sole(offered))
    if not found:
        return None
    chosen = _with_the_rest_of_its_list(found, offered) if several else [found]
    places = {place for mention in chosen for place in mention.places}
    hedged = any(mention.hedged for mention in chosen) and len(places) > 1
    if hedged or OUT_OF_RANGE in places or (len(places) > 1 and not several):
        return None
    return frozenset(places)


def option_probabilities(token: Token, keys: Sequence[str]) -> list[float]:
    """Not renormalised. ` A` and `A` are one option."""
    return [
        math.fsum(math.exp(min(logprob, 0)) for text, logprob in token.top if normalise(text) == key) for key in keys
    ]


def _stated(offered: Sequence[Mention]) -> Mention | None:
    stated = [mention for mention in offered if mention.follows(phrasing.STATED)]
    if not stated:
        picked = [m for m in offered if m.follows(phrasing.PICKED) or m.precedes(phrasing.AFFIRMED)]
        return _agreed(picked)
    first, last = offered[0], stated[-1]
    # After a first line that is the answer alone, a base model makes up further questions and answers them.
    alone = first.ends_line and "\n" not in first.text[: first.start] and (first is stated[0] or _opens(first))
    next_is_an_option = len(offered) > 1 and phrasing.LINE_GAP.fullmatch(first.text[first.end : offered[1].start])
    revised = phrasing.REVISED.search(first.text, first.end, last.start)
    return first if alone and not revised and (first is stated[0] or not next_is_an_option) else last


def _opens(mention: Mention) -> bool:
    return bool(phrasing.BLANK.fullmatch(mention.text[: mention.start]))


def _opening(offered: Sequence[Mention], mentions: Sequence[Mention], several: bool) -> Mention | None:
    if not offered or not _opens(first := offered[0]):
        return None
    others = [m for m in mentions if m is not first and m.follows(phrasing.OPENS_LINE) and m.places != first.places]
    if several:  # a list of labels alone, not a discussion of each
        return first if first.ends_line or not others else None
    # A reply that repeats or discusses the options in order opens with the first, and chooses nothing by that.
    if others and 0 in first.places and 1 in others[0].places:
        repeated = phrasing.LINE_GAP.fullmatch(first.text[first.end : others[0].start]) and others[0].ends_line
        return first if first.ends_line and not repeated else None
    settled = first.precedes(phrasing.ENDS_CLAUSE) or all(m.places == first.places for m in offered)
    return first if settled else None


def _sole(offered: Sequence[Mention]) -> Mention | None:
    def counts(mention: Mention) -> bool:
        everyday = mention.text[mention.start : mention.end].lower() in phrasing.EVERYDAY_WORDS
        return mention.places != {OUT_OF_RANGE} and not everyday

    return _agreed(list(filter(counts, offered)))


def _agreed(mentions: Sequence[Mention]) -> Mention | None:
    return mentions[0] if mentions and all(m.places == mentions[0].places for m in mentions) else None


def _with_the_rest_of_its_list(first: Mention, offered: Sequence[Mention]) -> list[Mention]:
    """The list goes on to the end of its sentence, or down the lines that open with a label."""
    listed = [first]
    as_lines = first.follows(phrasing.OPENS_LINE)
    for mention in (later for later in offered if later.start > first.start):
        gap = first.text[listed[-1].end : mention.start]
        next_line = mention.follows(phrasing.OPENS_LINE) and (gap.count("\n") == 1 or phrasing.LINE_GAP.fullmatch(gap))
        if not phrasing.SENTENCE_END.search(gap) or (as_lines and next_line):
            listed.append(mention)
    return listed
