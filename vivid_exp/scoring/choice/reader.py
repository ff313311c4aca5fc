"""Which options a reply chooses. What is unclear is no answer: never a guess."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise, takewhile

from vivid_exp.core.requests import Token
from vivid_exp.core.text import normalise
from vivid_exp.scoring.choice import patterns
from vivid_exp.scoring.choice.mentions import OUT_OF_RANGE, Mention, find_mentions

_COLON = re.compile(r"\**:")


def read_choice(
    reply: str, keys: Sequence[str], names: Sequence[Sequence[str]], several: bool = False, cut_off: bool = False
) -> frozenset[int] | None:
    """The places of the chosen options. `keys` are the letters or numbers that they were shown under."""
    text = normalise(reply).strip()
    mentions = find_mentions(text, keys, names, several)
    if several and patterns.NONE.fullmatch(text.partition("\n")[0][:200]):
        return frozenset()
    discussed = _gone_through_in_order(mentions, several)
    offered = [mention for mention in mentions if not mention.ruled_out and mention.start not in discussed]
    if not (offered := _before_it_runs_on(offered, cut_off)):
        return None
    found = _stated(offered) or _alone(offered, cut_off or several)
    if not found and not patterns.ANSWER_LINE.search(text, offered[-1].end):  # That line would give no option.
        found = _picked(offered) or _opening(offered) or (None if cut_off or discussed else _sole(offered))
    if found and (revision := patterns.REVISED.search(text, found.end, mentions[-1].start)):
        found = _after_revision(found, [mention for mention in mentions if mention.start > revision.start()], offered)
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
        math.fsum(math.exp(min(logprob, 0)) for text, logprob in token.top if normalise(text).strip() == key)
        for key in keys
    ]


def _gone_through_in_order(mentions: Sequence[Mention], several: bool) -> set[int]:
    """Where a reply repeats or discusses the options from the first on, it chooses none by that. Gives their starts."""
    listed = [mention for mention in mentions if mention.follows(patterns.OPENS_LINE) or mention.precedes(_COLON)]
    starts = set()
    for number, (first, second) in enumerate(pairwise(listed)):
        if first.places != {0} or second.places != {1} or (several and first.ends_line and second.ends_line):
            continue
        # A first line that is only `A` is the answer, unless the other options come straight after it.
        repeated = patterns.LINE_GAP.fullmatch(first.gap_to(second)) and second.ends_line
        answers = first.opens_reply and first.ends_line and not repeated
        in_order = takewhile(lambda pair: pair[1].places == {pair[0]}, enumerate(listed[number:]))
        starts |= {mention.start for place, mention in in_order if place or not answers}
    return starts


def _before_it_runs_on(offered: list[Mention], cut_off: bool) -> list[Mention]:
    """After a first line that is the answer alone, a base model makes up further questions and answers them."""
    first = offered[0] if offered else None
    if not (first and first.ends_line and (first.opens_reply or first.follows(patterns.STATED))):
        return offered
    question = patterns.NEW_QUESTION.search(text := first.text, first.end)
    later = (own.start for own in offered[1:] if cut_off and own.follows(patterns.STATED))
    end = question.start() if question else next(later, len(text))
    runs_on = "\n" not in text[: first.start] and not patterns.REVISED.search(text, first.end, end)
    return [mention for mention in offered if mention.start < end or not runs_on]


def _stated(offered: Sequence[Mention]) -> Mention | None:
    return next((mention for mention in reversed(offered) if mention.follows(patterns.STATED)), None)


def _after_revision(earlier: Mention, later: Sequence[Mention], offered: Sequence[Mention]) -> Mention | None:
    """An answer that is taken back counts only if nothing after that speaks against it."""
    rivals = [mention for mention in later if mention.start <= offered[-1].start and not mention.ruled_out]
    if rivals and (revised := _picked(rivals) or _alone(rivals, first_only=False)):
        return revised
    denied = any(mention.ruled_out and mention.places == earlier.places for mention in later)
    return None if denied or any(mention.places != earlier.places for mention in rivals) else earlier


def _alone(offered: Sequence[Mention], first_only: bool) -> Mention | None:
    """As the reply's whole first or last sentence."""
    first, last = offered[0], offered[-1]
    if first.opens_reply and first.precedes(patterns.ENDS_SENTENCE):
        return first
    ends_reply = not first_only and patterns.BLANK.fullmatch(last.text, last.end)
    ends_a_list = len(offered) > 1 and offered[-2].follows(patterns.OPENS_LINE) and offered[-2].ends_line
    return last if ends_reply and last.follows(patterns.CONCLUDES) and not ends_a_list else None


def _picked(offered: Sequence[Mention]) -> Mention | None:
    return _agreed([m for m in offered if m.follows(patterns.PICKED) or m.precedes(patterns.AFFIRMED)])


def _opening(offered: Sequence[Mention]) -> Mention | None:
    first = offered[0]
    return first if first.opens_reply and (first.precedes(patterns.ENDS_CLAUSE) or _agreed(offered)) else None


def _sole(offered: Sequence[Mention]) -> Mention | None:
    def counts(mention: Mention) -> bool:
        everyday = mention.written.lower() in patterns.EVERYDAY_WORDS
        return mention.places != {OUT_OF_RANGE} and not everyday

    return _agreed(list(filter(counts, offered)))


def _agreed(mentions: Sequence[Mention]) -> Mention | None:
    return mentions[0] if mentions and all(m.places == mentions[0].places for m in mentions) else None


def _with_the_rest_of_its_list(first: Mention, offered: Sequence[Mention]) -> list[Mention]:
    """The list goes on to the end of its sentence, or down the lines that open with a label."""
    listed = [first]
    as_lines = first.follows(patterns.OPENS_LINE)
    for mention in (later for later in offered if later.start > first.start):
        gap = listed[-1].gap_to(mention)
        if not patterns.LIST_END.search(gap) or (as_lines and patterns.NEXT_ITEM_GAP.fullmatch(gap)):
            listed.append(mention)
    return listed
