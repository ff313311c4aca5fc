"""Telling a reply's visible answer from its reasoning."""

import re
import unicodedata
from collections.abc import Sequence

import regex

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.requests import Message, Reply
from vivid_exp.core.transcripts import Answer, Status
from vivid_exp.models.reasoning import CLOSES, FRAMING, MARKER, OPENS, WORDED

NO_ANSWER_TEXT = "(no answer)"  # Some services refuse a conversation that has an empty turn.
_SHOWN_PART = 10_000
_PATTERN_TIMEOUT_S = 5
# A prompt may ask for these tags, and some templates use them too.
_ORDINARY_OPENS = re.compile(r"<(?:thinking|thought|reasoning)>", re.IGNORECASE)
_ORDINARY_CLOSES = re.compile(r"</(?:thinking|thought|reasoning)>", re.IGNORECASE)
_BARE_CLOSES = re.compile(rf"{CLOSES.pattern}|(?i:</(?:thinking|thought)>)")
_OPENING = re.compile(
    rf"(?:[\s\ufeff]|{FRAMING.pattern})*+(?:(?P<marker>{OPENS.pattern})|(?i:{_ORDINARY_OPENS.pattern}))"
)
_BOTH_MENTIONED = re.compile(rf" (?:\w+|…|\.\.\.) (?:{CLOSES.pattern}) [a-z]")  # "<think> and </think> wrap it."
_ANSWER_TAGS = re.compile(r"\s*+<(answer|response)>(.*?)(?:</\1>\s*+)?", re.DOTALL)


def read_answer(reply: Reply, stop: Sequence[str] = (), marker: str | None = None) -> Answer:
    """`marker` is the label after which a step-by-step prompt asks for the final answer."""
    text, thoughts, unclosed = _without_reasoning(reply)
    cut_off, has_marker = reply.cut_off, None
    if tagged := _ANSWER_TAGS.fullmatch(text):
        text = tagged[2]
    if marker and text.strip():
        if parts := _split_at(marker, text, first=bool(stop)):
            has_marker, (steps, text) = True, parts
            thoughts.append(steps)
        elif cut_off:  # The reply has ended among its steps.
            thoughts.append(text)
            text = ""
        else:
            has_marker = False
    text = text.lstrip()
    for string in stop:  # Stop strings are applied here, not by the engine, so that none can end the reasoning.
        if string in text:
            text, cut_off = text.partition(string)[0], False

    text = text.strip()
    reasoning = "\n\n".join(filter(None, (MARKER.sub("", FRAMING.sub("", part)).strip() for part in thoughts)))
    if text:
        return Answer(Status.TRUNCATED if cut_off else Status.OK, text, reasoning, has_marker)
    if reply.refusal:
        return Answer(Status.REFUSED, reasoning=reasoning)
    # Services that hide their reasoning show a spent token limit as a success with no text.
    return Answer(Status.CUT_IN_REASONING if cut_off or unclosed else Status.EMPTY, reasoning=reasoning)


def last_match(pattern: str, text: str) -> str | None:
    """The first group of the last match, or None if that is absent or blank."""
    try:
        matches = list(regex.finditer(pattern, unicodedata.normalize("NFC", text), timeout=_PATTERN_TIMEOUT_S))
    except TimeoutError:
        raise ConfigError(f"The pattern {pattern} took over {_PATTERN_TIMEOUT_S} s on one text. Simplify it.") from None
    return ((matches[-1][1] or "").strip() or None) if matches else None


def shown_again(reply: Reply, stop: Sequence[str] = ()) -> Message:
    """A model's reply as its own turn in a follow-up. Of a reply that is stuck in a loop, the middle is left out."""
    text = read_answer(reply, stop).text or reply.refusal or NO_ANSWER_TEXT
    if len(text) > 2 * _SHOWN_PART:
        text = f"{text[:_SHOWN_PART]}\n…\n{text[-_SHOWN_PART:]}"
    return Message("assistant", text)


def _without_reasoning(reply: Reply) -> tuple[str, list[str], bool]:
    """The visible text, the parts of the reasoning, and whether the reply ends inside its reasoning.

    A template puts reasoning at the reply's start. Anywhere else, a marker is something that the answer speaks of.
    """
    text, thoughts = reply.text, [reply.reasoning]
    if worded := WORDED.match(text):
        return FRAMING.sub("", text[worded.end() :]), [*thoughts, worded[1]], False
    if not (reply.reasoning or _OPENING.match(text)):
        # The opening marker may have been in the prompt.
        if closing := _closing_without_opening(text, reply.starts_in_reasoning):
            thoughts.append(text[: closing.start()])
            text = text[closing.end() :]
        elif reply.starts_in_reasoning and reply.cut_off:
            return "", [text], True
    start = 0
    while opening := _OPENING.match(text, start):
        if _BOTH_MENTIONED.match(text, opening.end()):
            break
        closing = _closing(text, opening.end(), CLOSES if opening["marker"] else _ORDINARY_CLOSES)
        if not closing:
            return "", [*thoughts, text[opening.end() :]], True
        thoughts.append(text[opening.end() : closing.start()])
        start = closing.end()
    return FRAMING.sub("", text[start:]), thoughts, False


def _is_mentioned(marker: re.Match[str]) -> bool:
    """Whether the marker is in quotes, or stands in a sentence as a word would."""
    text, start, end = marker.string, marker.start(), marker.end()
    before, after = text[max(0, start - 1) : start], text[end : end + 1]
    is_quoted = before in tuple("`\"'“‘「(") and after in tuple("`\"'”’」)")
    return is_quoted or (before == " " and after in tuple(" .,;:)!?"))


def _closing(text: str, start: int, closes: re.Pattern[str]) -> re.Match[str] | None:
    """Reasoning may speak of its own marker, so one that is no mention counts first."""
    first = None
    for marker in closes.finditer(text, start):
        if not _is_mentioned(marker):
            return marker
        first = first or marker
    return first


def _closing_without_opening(text: str, is_expected: bool) -> re.Match[str] | None:
    closing = _closing(text, 0, _BARE_CLOSES)
    if not closing or is_expected:
        return closing
    before = text[: closing.start()]
    is_in_an_example = OPENS.search(before) or _ORDINARY_OPENS.search(before) or before.count("```") % 2
    return None if is_in_an_example or _is_mentioned(closing) else closing


def _split_at(marker: str, text: str, first: bool) -> tuple[str, str] | None:
    """The steps and the answer, or None if the text lacks the marker.

    A model that needs stop strings writes on after its answer, so its `first` marker counts, not its last.
    """
    label = marker.strip().rstrip(":：").rstrip() or marker
    forms = "|".join(re.escape(unicodedata.normalize(form, label)) for form in ("NFC", "NFD"))
    # A marker such as `####` is no word, and needs no colon.
    colon = "[*_ ]*+[:：][*_]*" if label[-1].isalnum() else "[:：]?"
    at_line_start = rf"^[*_#\d.)\- ]*+(?:{forms})(?:{colon}|[*_ ]*+$)"
    for pattern in (at_line_start, rf"[*_]{{,3}}(?:{forms}){colon}"):
        if labels := list(re.finditer(pattern, text, re.IGNORECASE | re.MULTILINE)):
            found = labels[0 if first else -1]
            answer = text[found.end() :]
            if found[0].count("**") % 2:  # The emphasis takes in the answer too.
                answer = answer.replace("**", "", 1)
            return text[: found.start()], answer
    return None
