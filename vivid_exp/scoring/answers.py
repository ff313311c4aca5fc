"""Telling a reply's visible answer from its reasoning."""

import re
import unicodedata
from collections.abc import Sequence

from vivid_exp.core.requests import Reply
from vivid_exp.core.transcripts import Answer, Status
from vivid_exp.models.reasoning import CLOSES, OPENS, REASONING_TAG

_CLOSED_REASONING = re.compile(rf".*(?:{CLOSES})", re.DOTALL | re.IGNORECASE)
_OPEN_REASONING = re.compile(OPENS, re.IGNORECASE)
_ANSWER_TAGS = re.compile(r"\s*<answer>(.*?)(?:</answer>\s*)?", re.DOTALL)


def read_answer(reply: Reply, stop: Sequence[str] = (), marker: str | None = None) -> Answer:
    """`marker` is the label after which a step-by-step prompt asks for the final answer."""
    text, thoughts, cut_off = reply.text, [reply.reasoning], reply.cut_off
    if closed := _CLOSED_REASONING.match(text):  # the opening tag may have been in the prompt
        thoughts.append(closed[0])
        text = text[closed.end() :]
    elif reply.starts_in_reasoning and reply.cut_off and not reply.reasoning:
        thoughts.append(text)
        text = ""
    if unclosed := _OPEN_REASONING.search(text):
        thoughts.append(text[unclosed.start() :])
        text = text[: unclosed.start()]
    if tagged := _ANSWER_TAGS.fullmatch(text):
        text = tagged[1]
    if marker:
        steps, text = _split_at(marker, text, cut_off, first=bool(stop))
        thoughts.append(steps)
    text = text.lstrip()
    for string in stop:  # applied here, not by the engine, so that it cannot end the reasoning
        if string in text:
            text, cut_off = text.partition(string)[0], False

    text = text.strip()
    reasoning = "\n\n".join(filter(None, (REASONING_TAG.sub("", part).strip() for part in thoughts)))
    if text:
        return Answer(Status.TRUNCATED if cut_off else Status.OK, text, reasoning)
    if reply.refusal:
        return Answer(Status.REFUSED, reasoning=reasoning)
    # Services that hide their reasoning show a spent token limit as a success with no text.
    return Answer(Status.CUT_IN_REASONING if cut_off or unclosed else Status.EMPTY, reasoning=reasoning)


def _split_at(marker: str, text: str, cut_off: bool, first: bool) -> tuple[str, str]:
    """A model that needs stop strings writes on after its answer, so its `first` marker counts, not its last."""
    forms = "|".join(re.escape(unicodedata.normalize(form, marker)) for form in ("NFC", "NFD"))
    at_line_start = rf"^[*_#\d.)\- ]*(?:{forms})[*_ ]*(?:[:：][*_]*|$)"
    for label in (at_line_start, rf"[*_]*(?:{forms})[*_ ]*[:：][*_]*"):
        if labels := list(re.finditer(label, text, re.IGNORECASE | re.MULTILINE)):
            start, end = labels[0 if first else -1].span()
            return text[:start], text[end:]
    return (text, "") if cut_off else ("", text)
