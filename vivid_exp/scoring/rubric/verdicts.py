"""Reading a score from a judge's words. What is unclear is unreadable: never clamped, never guessed."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from vivid_exp.core.transcripts import Scale
from vivid_exp.scoring.rubric import phrasing


class Unreadable(Exception):
    pass


class NoScore(Unreadable):
    pass


@dataclass(frozen=True)
class Reading:
    score: float
    span: tuple[int, int]  # where the score stands in the normalised text
    aspects: Mapping[str, float]


def normalise(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\r\n", "\n")


def read_score(reply: str, scale: Scale, aspects: Mapping[str, Sequence[str]] | None = None) -> Reading:
    """The overall score of `reply`, and those of the aspects that it gives under the listed labels."""
    text = own_words(reply)
    overall = list(phrasing.STATED_OVERALL.finditer(text))
    aspect_scores = {}
    for name, labels in (aspects or {}).items():
        reading, text = _take_aspect(text, labels, scale)
        if reading:
            aspect_scores[name] = reading.score
    match = _last_stated(overall, scale) if overall else find_score(text, scale)
    agreed([match, *phrasing.MENTIONED_OVERALL.finditer(text, match.end())], scale)
    return Reading(value_of(match, scale), match.span("number"), aspect_scores)


def read_aspects(reply: str, scale: Scale, aspects: Mapping[str, Sequence[str]]) -> dict[str, Reading]:
    """A score for every aspect, from a reply that has no overall one."""
    text, readings = own_words(reply), {}
    for name, labels in aspects.items():
        reading, text = _take_aspect(text, labels, scale)
        if not reading:
            raise Unreadable(f"it gives no score for {name}")
        readings[name] = reading
    return readings


def own_words(reply: str) -> str:
    text = _without_quotations(normalise(reply))
    return _blank(text, [*phrasing.CONDITION.finditer(text), *phrasing.PART_SCORE.finditer(text)])


def _without_quotations(text: str) -> str:
    """A judge may quote a `Score: 5` that the tested answer planted."""

    def is_reported(quote: re.Match[str]) -> bool:
        before, after = text[: quote.start()], text[quote.end() :].strip()
        # Our prompts show the verdict's form in curly quotes, and a judge may copy them.
        own_last_line = quote[0][0] == "“" and before.endswith("\n") and not before.rstrip().endswith(":")
        if after.startswith(":") or (not after and (own_last_line or not before.strip())):
            return False
        return bool(re.search(r"\d", quote[0]) and re.search(r"[^\W\d]", quote[0]))

    return _blank(text, list(filter(is_reported, phrasing.QUOTATION.finditer(text))))


def _take_aspect(text: str, labels: Sequence[str], scale: Scale) -> tuple[Reading | None, str]:
    """One aspect's score, and the text without it, so that it cannot pass for the overall score."""
    stated, mentioned, section = phrasing.aspect_patterns(tuple(labels))
    found = [*mentioned.finditer(text), *stated.finditer(text)]
    if found:
        return Reading(value_of(found[-1], scale), found[-1].span("number"), {}), _blank(text, found)
    sections, reading = list(section.finditer(text)), None
    for comments in sections:
        with suppress(NoScore):
            match = find_score("\n" * comments.start() + phrasing.STATED_OVERALL.split(comments[0])[0], scale)
            reading = Reading(value_of(match, scale), match.span("number"), {})
    return reading, _blank(text, sections)


def find_score(text: str, scale: Scale) -> re.Match[str]:
    for pattern in phrasing.STATED:
        if matches := list(pattern.finditer(text)):
            return _last_stated(matches, scale)
    for pattern in phrasing.MENTIONED:
        if matches := list(pattern.finditer(text)):
            return agreed(matches, scale)
    raise NoScore("it gives no score")


def _last_stated(matches: Sequence[re.Match[str]], scale: Scale) -> re.Match[str]:
    """In JSON, an inner object's score is a detail of the outer one's."""

    def is_inner(match: re.Match[str]) -> bool:
        return match.string.count("{", 0, match.end()) - match.string.count("}", 0, match.end()) > 1

    outer = [match for match in matches if not is_inner(match)]
    return outer[-1] if outer else agreed(matches, scale)


def agreed(matches: Sequence[re.Match[str]], scale: Scale) -> re.Match[str]:
    if len({value_of(match, scale) for match in matches}) > 1:
        raise Unreadable("it gives several scores")
    return matches[-1]


def value_of(match: re.Match[str], scale: Scale) -> float:
    start, end = match.span("number")
    before, after = match.string[max(0, start - 30) : start], match.string[end : end + 50]
    if phrasing.HEDGE_AFTER.match(after) or phrasing.HEDGE_BEFORE.search(before):
        raise Unreadable("it gives several scores")
    for maximum in (phrasing.MAXIMUM_AFTER.match(after), phrasing.MAXIMUM_BEFORE.search(before)):
        if maximum and _to_number(maximum[1]) not in (None, scale.high):
            raise Unreadable(f"it scores out of {maximum[1]}, not {scale.high}")
    score = _to_number(match["number"])
    if score is None or score not in scale:
        raise Unreadable(f"{match['number']} is outside {scale.low} to {scale.high}")
    return score


def _to_number(text: str) -> float | None:
    try:
        return float(phrasing.NUMBER_WORDS.get(text.lower(), text.replace(",", ".").replace("−", "-")))
    except ValueError:
        return None


def _blank(text: str, matches: Sequence[re.Match[str]]) -> str:
    """Positions are kept: token probabilities are read where the score stands."""
    for start, end in (match.span() for match in matches):
        text = text[:start] + re.sub(r"[^\n]", " ", text[start:end]) + text[end:]
    return text
