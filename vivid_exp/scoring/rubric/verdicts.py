"""Reading a score from a judge's words. docs/judging.md gives the rules. What is unclear is never guessed."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from vivid_exp.core.text import normalise
from vivid_exp.core.transcripts import ReadAs, Scale
from vivid_exp.scoring.rubric import patterns

Aspects = Mapping[str, Sequence[str]]  # Each aspect has the labels that it may be given under.
_NEAR = 80  # This many characters on each side of a number can bear on it.
_MOST_CANDIDATES = 20
_PART = 25_000  # A judge's usual token limit leaves its reply far shorter than this many characters.


class Unreadable(Exception):
    """The message says why, as the end of the sentence "The verdict is unreadable: ..."."""


class NoScore(Unreadable):
    def __init__(self) -> None:
        super().__init__("it gives no score")


@dataclass(frozen=True)
class Reading:
    score: float
    span: tuple[int, int]  # This is where the score stands in the reply's readable part.
    read_as: ReadAs
    aspects: Mapping[str, "Reading"] = field(default_factory=dict)


def read_score(reply: str, scale: Scale, aspects: Aspects | None = None, label: str = "Score") -> Reading:
    """The overall score, which the prompt asked for under `label`, and those of the aspects that the reply gives."""
    for text in own_words(reply):
        found, rest = take_aspects(text, scale, aspects or {})
        outer = patterns.INNER_OBJECT.sub(blank, rest)  # In JSON, an inner object's score is a detail.
        with suppress(NoScore):
            if form := last(patterns.asked_form(label).finditer(outer)) or last(patterns.USUAL_FORM.finditer(outer)):
                final = last(patterns.FINAL_SCORE.finditer(text, form.end()))
                agreed([form, *([final] if final and not patterns.COUNTS.match(text, final.end()) else [])], scale)
                return Reading(value_of(form, scale), form.span("number"), "form", found)
            return replace(read_prose(rest, scale), aspects=found)
    raise NoScore


def read_aspects(reply: str, scale: Scale, aspects: Aspects) -> Mapping[str, Reading]:
    """A score for every aspect, from a reply that has no overall one."""
    for text in own_words(reply):
        if len(found := take_aspects(text, scale, aspects)[0]) == len(aspects):
            return found
    raise Unreadable(f"it gives no score for {next(name for name in aspects if name not in found)}")


def readable_part(reply: str) -> str:
    """Of a reply that is stuck in a loop, this is the end; and the start too, if no digit stands between them."""
    if len(text := normalise(reply).rstrip()) <= 2 * _PART:
        return text
    return ("" if re.search(r"\d", text[_PART:-_PART]) else f"{text[:_PART]}\n") + text[-_PART:]


def own_words(reply: str) -> Iterator[str]:
    """The reply without what it quotes, since the tested answer may have planted a score there.

    Then, for a judge that put its own verdict in quotes or in a code block, the reply with that part.
    """
    text = readable_part(reply)

    def without_quotations(quote: re.Match[str]) -> str:
        is_key = text.startswith(":", quote.end())  # In JSON, a key is no quotation, and nor is a bare number.
        return quote[0] if is_key or not re.search(r"[^\W\d]", quote[0]) else blank(quote)

    yield patterns.ASIDE.sub(blank, unquoted := patterns.QUOTATION.sub(without_quotations, text))
    if own := patterns.OWN_QUOTATION.search(text, max(0, text.rfind("```", 0, -3), len(text) - 10_000)):
        start, end = own.span(own.lastindex or 0)
        yield unquoted[:start] + next(own_words(text[start:end])).ljust(end - start) + unquoted[end:]


def take_aspects(text: str, scale: Scale, aspects: Aspects) -> tuple[dict[str, Reading], str]:
    """The aspects' scores, and the text without them, so that none can pass for the overall score."""
    labels = {label: name for name, own in aspects.items() for label in (*own, name)}
    names = {_squeezed(label): name for label, name in labels.items()}
    aspect_patterns = patterns.aspect_patterns(tuple(labels)) if labels else ()
    found: dict[str, Reading] = {}
    for pattern in aspect_patterns:
        latest = {match["label"]: match for match in pattern.finditer(text)}.values()
        for name, match in {names[_squeezed(m["label"])]: m for m in sorted(latest, key=re.Match.start)}.items():
            if match.lastgroup == "number":
                found[name] = Reading(value_of(match, scale), match.span("number"), "form")
            elif name not in found:
                with suppress(NoScore):
                    comments = patterns.FINAL_SCORE.split(match["comments"], 1)[0]
                    found[name] = read_prose(" " * match.start("comments") + comments, scale)
        text = pattern.sub(blank, text) if latest else text
    return {name: found[name] for name in aspects if name in found}, text


def read_prose(text: str, scale: Scale) -> Reading:
    """Every number that could be a score must be the same, none may be doubted, and one must be called a score."""

    def set_aside(mention: re.Match[str]) -> str:
        if (top := _to_number(mention["top"] or mention["ten"])) != scale.high:
            raise Unreadable(f"it scores out of {top:g}, not {scale.high}")
        return blank(mention)[1:] + ("\n" if mention[0][-1] in ",:.에중" else " ")

    text = patterns.SCALE.sub(set_aside, text)
    candidates, called = list(islice(patterns.CANDIDATE.finditer(text), _MOST_CANDIDATES)), []
    for match in candidates:
        start, end = match.span("number")
        before, after = text[max(0, start - _NEAR) : start], text[end : end + _NEAR]
        if patterns.DOUBT_BEFORE.search(before) or patterns.DOUBT_AFTER.match(after):
            raise Unreadable("it denies or doubts a score")
        alone = patterns.OPENS_SENTENCE.search(before) and patterns.STANDS_ALONE.match(after)
        if alone or patterns.CALLED_A_SCORE.search(before) or patterns.SCORE_FOLLOWS.match(after):
            called.append(match)
    if not called:
        raise NoScore
    if len(candidates) == _MOST_CANDIDATES:
        raise Unreadable("it gives several scores")
    return Reading(agreed(candidates, scale), called[-1].span("number"), "prose")


def agreed(matches: Iterable[re.Match[str]], scale: Scale) -> float:
    if len(values := {value_of(match, scale) for match in matches}) > 1:
        raise Unreadable("it gives several scores")
    return values.pop()


def value_of(match: re.Match[str], scale: Scale) -> float:
    start, end = match.span("number")
    before, after = match.string[max(0, start - _NEAR) : start], match.string[end : end + _NEAR]
    if patterns.HEDGE_AFTER.match(after) or patterns.COUNTS.match(after):
        raise Unreadable("it gives no single score")
    for maximum in (patterns.MAXIMUM_AFTER.match(after), patterns.MAXIMUM_BEFORE.search(before)):
        if maximum and _to_number(maximum[1]) not in (None, scale.high):
            raise Unreadable(f"it scores out of {maximum[1]}, not {scale.high}")
    if (score := _to_number(match["number"])) is None or score not in scale:
        raise Unreadable(f"{match['number'][:20]} is outside {scale.low} to {scale.high}")
    return score


def last(matches: Iterable[re.Match[str]]) -> re.Match[str] | None:
    return next(iter(deque(matches, maxlen=1)), None)


def blank(match: re.Match[str]) -> str:
    """Positions are kept, because token probabilities are read where the score stands."""
    return " " * len(match[0])


def _squeezed(label: str) -> str:
    return label.casefold().replace(" ", "").replace("_", "")


def _to_number(text: str) -> float | None:
    with suppress(ValueError):
        return float(patterns.NUMBER_WORDS.get(text.lower(), text.replace(",", ".").replace("−", "-")))
    return None
