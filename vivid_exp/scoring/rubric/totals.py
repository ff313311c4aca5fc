"""Reading the total from a verdict that gives points criterion by criterion, out of 10."""

import re
from itertools import islice

from vivid_exp.core.transcripts import Scale
from vivid_exp.scoring.rubric import patterns
from vivid_exp.scoring.rubric.verdicts import (
    Reading,
    Unreadable,
    agreed,
    blank,
    last,
    own_words,
    read_score,
    readable_part,
    value_of,
)


def read_total(reply: str, scale: Scale) -> Reading:
    """The points for one criterion must not pass for the total."""
    for text in (patterns.NO_TOTAL.sub(blank, own) for own in own_words(reply)):
        if form := last(patterns.OUT_OF_TEN.finditer(text)):
            return Reading(value_of(form, scale), form.span("number"), "form")
        if totals := list(islice(patterns.TOTAL.finditer(text), 20)):
            return Reading(agreed(totals, scale), totals[-1].span("number"), "prose")
    # A plain score counts only on the last line, and only if no other line gives one.
    above, _, closing = readable_part(reply).rpartition("\n")
    if patterns.USUAL_FORM.search(text, 0, len(above)) or (above and not patterns.USUAL_FORM.match(closing)):
        raise Unreadable("it gives no total")
    return read_score(re.sub(r"[^\n]+", blank, above) + "\n" * bool(above) + closing, scale)
