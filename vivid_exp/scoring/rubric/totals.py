"""Reading the total from a verdict that gives points criterion by criterion, out of 10."""

import re

from vivid_exp.core.transcripts import Scale
from vivid_exp.scoring.rubric import phrasing
from vivid_exp.scoring.rubric.verdicts import Reading, Unreadable, agreed, find_score, normalise, own_words, value_of


def read_total(reply: str, scale: Scale) -> Reading:
    match = _find_total(reply, scale)
    return Reading(value_of(match, scale), match.span("number"), {})


def _find_total(reply: str, scale: Scale) -> re.Match[str]:
    """The points for one criterion, and the most that could be had, must not pass for the total."""
    text, whole = own_words(reply), normalise(reply)
    lines = list(re.finditer(r"^(?:[^\d\n]*+\n+(?=\W*\d+\W*점?\W*$))?.*\d.*$", text, re.MULTILINE))  # with any heading
    last_line = whole.rfind("\n") + 1
    asked_for = phrasing.OUT_OF_TEN.search(text, last_line)
    if asked_for and not re.search(r"\w", text[last_line : asked_for.start()]):
        return asked_for
    totals = [total for line in lines if (total := _total_in(text, *line.span()))]
    if (
        not totals and "“" in whole[last_line:] and not re.search("답[안변]|answer", whole[last_line:])
    ):  # the prompt's form, with its quotes
        totals = list(phrasing.OUT_OF_TEN.finditer(whole, last_line))
    if totals:
        return agreed(totals, scale)
    if not last_line:
        return find_score(text, scale)
    bare = [phrasing.SCORE_LINE.match(text, *line.span()) for line in lines]
    if not bare or not bare[-1] or any(bare[:-1]):
        raise Unreadable("it gives no total")
    return bare[-1]


def _total_in(text: str, start: int, end: int) -> re.Match[str] | None:
    label = phrasing.TOTAL_LABEL.search(text, start, end)
    if phrasing.SUPPOSED.search(text, start, end) or (not label and phrasing.CRITERION_LINE.match(text, start)):
        return None
    start = label.end() if label and not phrasing.OUT_OF_TEN.search(text, start, label.end() + 9) else start
    for form in (phrasing.SUM, phrasing.OUT_OF_TEN, phrasing.OVER_TEN):
        found = list(form.finditer(text, start, end))
        alone = found and not re.search(r"\w", text[start : found[0].start()] + text[found[0].end() : end].strip("점"))
        if found and (label or alone or form is phrasing.OUT_OF_TEN):
            at = found[-1].start("number")  # alone, since the sum before it would read as a hedge
            return phrasing.ANY_NUMBER.match(" " * at + text[at:], at) if form is phrasing.SUM else found[-1]
    numbers = list(phrasing.ANY_NUMBER.finditer(text, start, end)) if label else []
    numbers = [number for number in numbers if not re.match(r"\W*점?\W*만점", text[number.end() : end])]
    if len(numbers) > 1:
        raise Unreadable("it gives several scores")
    return numbers[0] if numbers else None
