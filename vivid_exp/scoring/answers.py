"""Telling a reply's visible answer from its reasoning."""

import re
import unicodedata
from collections.abc import Sequence

from vivid_exp.core.requests import Message, Reply
from vivid_exp.core.transcripts import Answer, Status
from vivid_exp.models.reasoning import CLOSES, FRAMING, MARKER, OPENS, ORDINARY_TAG, WORDED

NO_ANSWER_TEXT = "(no answer)"  # Some services refuse a conversation that has an empty turn.
_SHOWN_PART = 10_000
_ANSWER_TAGS = re.compile(r"\s*+<(answer|response)>(.*?)(?:</\1>\s*+)?", re.DOTALL)


def read_answer(reply: Reply, stop: Sequence[str] = (), marker: str | None = None) -> Answer:
    """`marker` is the label after which a step-by-step prompt asks for the final answer."""
    (text, thoughts, unclosed), cut_off = _without_reasoning(reply), reply.cut_off
    if tagged := _ANSWER_TAGS.fullmatch(text):
        text = tagged[2]
    if marker:
        steps, text = _split_at(marker, text, cut_off, first=bool(stop))
        thoughts.append(steps)
    text = text.lstrip()
    for string in stop:  # Stop strings are applied here, not by the engine, so that none can end the reasoning.
        if string in text:
            text, cut_off = text.partition(string)[0], False

    text = text.strip()
    reasoning = "\n\n".join(filter(None, (MARKER.sub("", FRAMING.sub("", part)).strip() for part in thoughts)))
    if text:
        return Answer(Status.TRUNCATED if cut_off else Status.OK, text, reasoning)
    if reply.refusal:
        return Answer(Status.REFUSED, reasoning=reasoning)
    # Services that hide their reasoning show a spent token limit as a success with no text.
    return Answer(Status.CUT_IN_REASONING if cut_off or unclosed else Status.EMPTY, reasoning=reasoning)


def shown_again(reply: Reply, stop: Sequence[str] = ()) -> Message:
    """A model's reply as its own turn in a follow-up. Of a reply that is stuck in a loop, the middle is left out."""
    text = read_answer(reply, stop).text or reply.refusal or NO_ANSWER_TEXT
    if len(text) > 2 * _SHOWN_PART:
        text = f"{text[:_SHOWN_PART]}\n…\n{text[-_SHOWN_PART:]}"
    return Message("assistant", text)


def _without_reasoning(reply: Reply) -> tuple[str, list[str], bool]:
    """The visible text, the parts of the reasoning, and whether the reply ends inside its reasoning."""
    text, thoughts = reply.text, [reply.reasoning]
    # The opening marker may have been in the prompt, so everything before the last closing one is reasoning.
    if end := max((closed.end() for closed in CLOSES.finditer(text)), default=0):
        text, thoughts = text[end:], [*thoughts, text[:end]]
    elif worded := WORDED.match(text):
        text, thoughts = text[worded.end() :], [*thoughts, worded[1]]
    elif reply.starts_in_reasoning and reply.cut_off and not (reply.reasoning or ORDINARY_TAG.search(text)):
        return "", [text], True
    if unclosed := OPENS.search(text):
        text, thoughts = text[: unclosed.start()], [*thoughts, text[unclosed.start() :]]
    visible, place, opening = [], 0, None
    for tag in ORDINARY_TAG.finditer(text):
        if not tag[1]:
            opening = opening or tag
        elif opening or (not place and tag[2] != "reasoning"):
            visible.append(text[place : opening.start() if opening else 0])
            thoughts.append(text[opening.end() if opening else 0 : tag.start()])
            place, opening = tag.end(), None
    if opening and not text[: opening.start()].strip():
        return "", [*thoughts, text[opening.end() :]], True
    return FRAMING.sub("", "".join(visible) + text[place:]), thoughts, bool(unclosed)


def _split_at(marker: str, text: str, cut_off: bool, first: bool) -> tuple[str, str]:
    """A model that needs stop strings writes on after its answer, so its `first` marker counts, not its last."""
    forms = "|".join(re.escape(unicodedata.normalize(form, marker)) for form in ("NFC", "NFD"))
    at_line_start = rf"^[*_#\d.)\- ]*+(?:{forms})[*_ ]*+(?:[:：][*_]*|$)"
    for label in (at_line_start, rf"[*_]{{,3}}(?:{forms})[*_ ]*+[:：][*_]*"):
        if labels := list(re.finditer(label, text, re.IGNORECASE | re.MULTILINE)):
            start, end = labels[0 if first else -1].span()
            return text[:start], text[end:]
    return (text, "") if cut_off else ("", text)
