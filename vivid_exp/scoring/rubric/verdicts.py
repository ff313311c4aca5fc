"""Reading a judge's verdict where it stands in a known form. docs/judging.md lists the forms.

No list of doubtful wordings could be complete, so anything else is unreadable, and the judge is asked again.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

from vivid_exp.core.text import normalise_verdict
from vivid_exp.core.transcripts import Scale

_LONGEST_REPLY = 50_000  # A longer reply is stuck in a loop.
_LONGEST_LINE = 200  # A longer line is more than a label and a value.
_HIDDEN = "…"  # This stands for each character of a quotation.
# A judge may answer in another language than it was asked in.
_LABELS = (
    "score",
    "rating",
    "grade",
    "verdict",
    "result",
    "điểm",
    "điểm số",
    "점수",
    "평점",
    "分数",
    "得分",
    "评分",
)
_FINAL_LABELS = (
    *("overall", "overall score", "overall rating", "final score", "final rating", "final verdict"),
    *("điểm tổng", "điểm tổng thể", "điểm cuối cùng", "최종 점수", "最终得分"),
)
_TOTAL_LABELS = ("total score", "tổng điểm", "총점", "总分")  # These may also name the scale's maximum.
_SYNONYMS = {
    "A": ("answer a", "output a", "response a", "assistant a", "a>b", "a>>b"),
    "B": ("answer b", "output b", "response b", "assistant b", "b>a", "b>>a"),
    "tie": ("a tie", "draw", "hòa", "hoà", "平局", "무승부", "a=b"),
    "yes": ("true", "met", "có", "是", "예", "네"),
    "no": ("false", "not met", "không", "否", "아니요", "아니오"),
}

_UNIT = r"(?:[ ]*(?:điểm|points?|stars?|점|分))?"
_NUMBER = re.compile(
    rf"""(?:(?P<before>[0-9]+)점\ *만점에\ *)?  # Korean gives the maximum first.
    [\[(${{"'“ ]*(?P<value>[0-9]{{1,3}}(?:\.[0-9]{{1,4}}|,[05])?)[\]$}}"'” ]*{_UNIT}
    (?:[ (]*(?:/|out\ of|trên)\ *(?P<after>[0-9]+){_UNIT})?
    [\])"'” ]*(?:입니다)?[.。! ]*""",
    re.IGNORECASE | re.VERBOSE,
)
_LABELLED = re.compile(
    r"""[ \t#|]*(?:(?:[-•+]|[0-9]{1,2}[.)])\ +)?  # A line may be a heading, a table's row, or an entry of a list.
    (?:
        <(?P<tag>[^<>]+)>(?=.*</(?P=tag)>$)
      | [\[【](?P<bracketed>[^\[\]【】]+)[\]】]\ *:?
      | (?P<label>[^:=|()]+?)\ *(?:\((?P<range>[^()]*)\)\ *)?(?:[:=|]|\ [-–—]\ )
    )
    \ *(?P<value>.+?)(?:</(?P=tag)>|[ |]*)""",
    re.VERBOSE,
)
_DOUBLE_BRACKETS = re.compile(r"\[\[([^\[\]\n]{1,30})\]\]")
_WRAPPED = re.compile(r"""\s*(?:```\w*\n(?P<block>(?:(?!```).)*)```|["“](?P<quoted>[^"“”\n]*)["”])\s*""", re.DOTALL)
_SAYS = "(?:says|reads|wrote|viết|ghi|写道):"
_QUOTED_BLOCK = re.compile(rf"```(?s:.*?)```|^ {{,9}}>.*|{_SAYS}\s*+(?![`<]).*", re.MULTILINE)
_UNMARKED_PARAGRAPH = re.compile(rf"{_SAYS} *+\n\s*+(?![`<>]).++(?P<later_lines>(?:\n.++)*+)")
_QUOTED_WORDS = re.compile(r""""[^"\n]*+"|“[^“”\n]*+”|‘[^‘’\n]*+’|「[^「」\n]*+」|(?<!\w)'[^'\n]*+'""")
_ONLY_BRACKETS = re.compile(r"(?:[^.:,]{1,30}:)?\W*\[\[")  # At most a label stands before them.
_HEADING = re.compile(r"[ #]*(?:\d+[.)] +)?\w++(?:[ &-]+\w++){,3}")
# A tag that is set as code, or is called a tag, is only spoken of.
_OPENING = re.compile(r"```|(?<!`)(?<!thẻ )<(?:answer\w*|bai_lam|think)>(?! tags?\b)")
_CLOSING_TAG = re.compile(r"</(\w{1,30})>")


class Unreadable(Exception):
    """The message says why, as the end of the sentence "The verdict is unreadable: ..."."""


class _Standing(IntEnum):
    """How surely a line is the verdict, and not a part's score or an example."""

    DOUBTFUL = 0
    IN_A_SENTENCE = 1
    BRACKETED = 2
    ASKED_FOR = 3
    FINAL = 4


@dataclass(frozen=True)
class Reading:
    score: float
    span: tuple[int, int]  # This is where the value stands in the reply, after `normalise_verdict`.
    word: str | None = None


@dataclass(frozen=True)
class Readings:
    overall: Reading | None
    aspects: Mapping[str, Reading]


@dataclass(frozen=True)
class Form:
    """The verdict that a judge is asked for: a number on the `scale`, or one of the `words`."""

    scale: Scale
    label: str | None = "Score"  # Without a label, the verdict is the aspects alone.
    words: Mapping[str, float] = field(default_factory=dict)
    aspects: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Each has the labels that it may come under.
    needed_aspects: Sequence[str] = ()
    aliases: Sequence[str] = ()  # The overall score may come under these labels too.
    is_total: bool = False  # The reasons give points for single criteria, and only their total is the verdict.

    @cached_property
    def standing_by_label(self) -> dict[str, _Standing]:
        asked_for = [self.label, *self.aliases, "criteria met", *(_TOTAL_LABELS if self.is_total else ())]
        return {
            **dict.fromkeys(map(_squeezed, [*_LABELS, *_TOTAL_LABELS]), _Standing.DOUBTFUL),
            **dict.fromkeys(map(_squeezed, filter(None, asked_for)), _Standing.ASKED_FOR),
            **dict.fromkeys(map(_squeezed, _FINAL_LABELS), _Standing.FINAL),
        }

    @cached_property
    def aspect_by_label(self) -> dict[str, str]:
        return {_squeezed(label): name for name, labels in self.aspects.items() for label in (name, *labels)}

    def spelling(self, text: str) -> str:
        """A word without its decoration. Its case counts only where two of the words differ in nothing else."""
        bare = re.sub(r"""[\s_*\[\](){}"'“”]|[.。!]+(?=\W*$)""", "", normalise_verdict(text))
        return bare if self._tells_case else bare.casefold()

    @cached_property
    def _tells_case(self) -> bool:
        return len(set(map(_squeezed, self.words))) < len(self.words)

    @cached_property
    def word_by_spelling(self) -> dict[str, str]:
        synonyms = {self.spelling(text): word for word in self.words for text in _SYNONYMS.get(word, ())}
        return synonyms | {self.spelling(word): word for word in self.words}

    @cached_property
    def attempt(self) -> re.Pattern[str]:
        """Finds what may be a verdict, whether or not it is in a form."""
        labels = _any_of(
            [*filter(None, [self.label]), *self.aliases, *_LABELS, *_FINAL_LABELS, "total", *_TOTAL_LABELS]
        )
        return re.compile(rf"(?:{labels})(?:\W{{,9}}[:=]|[^\n\d]{{,20}}\d)|\[\[|만점에", re.IGNORECASE)

    @cached_property
    def aspect_attempts(self) -> dict[str, re.Pattern[str]]:
        return {
            name: re.compile(rf"(?:{_any_of([name, *labels])})[^\n]{{,40}}?[:=|]", re.IGNORECASE)
            for name, labels in self.aspects.items()
        }


def _squeezed(text: str) -> str:
    return re.sub(r"[\s_]", "", normalise_verdict(text).casefold())


def _any_of(labels: Sequence[str]) -> str:
    return "|".join("[ _]?".join(map(re.escape, re.split("[ _]", normalise_verdict(label)))) for label in labels)


def read_verdict(reply: str, form: Form) -> Readings:
    """Raises Unreadable. `reply` has no reasoning in it."""
    text = normalise_verdict(reply)
    if len(text) > _LONGEST_REPLY:
        raise Unreadable("it is too long to be a verdict")
    if wrapped := _WRAPPED.fullmatch(text):  # A reply that is all in quotes or in a code block quotes nobody.
        start, end = wrapped.span(wrapped.lastgroup or 0)
        text = " " * start + text[start:end]
    readings = _read_json(text, form) or _read_lines(text, form)
    if absent := [name for name in form.needed_aspects if name not in readings.aspects]:
        raise Unreadable(f"it gives no score for {absent[0]}")
    if form.label is not None and not readings.overall:
        raise Unreadable("it has no line that is only a label and a value")
    in_order = {name: readings.aspects[name] for name in form.aspects if name in readings.aspects}
    return replace(readings, aspects=in_order)


def _read_json(text: str, form: Form) -> Readings | None:
    """None if the reply is no JSON object."""
    try:
        given = json.loads(text) if text.lstrip().startswith("{") else None
    except (ValueError, RecursionError):
        return None
    if not isinstance(given, dict):
        return None
    overall, aspects = [], {}
    for key, value in given.items():
        label = _squeezed(key)
        if label not in {*form.aspect_by_label, *form.standing_by_label}:
            if isinstance(value, int | float) and value > 1 and value != form.scale.high:
                raise Unreadable(f"its JSON has the number {key[:30]}, which could be another maximum")
            continue
        places = list(re.finditer(rf'(?<!\\)"{re.escape(key)}"\s*:\s*"?', text))
        written = value if isinstance(value, str) else json.dumps(value)
        reading = _read_value(written, places[0].end(), form) if len(places) == 1 else None
        if not reading:
            raise Unreadable(f"its JSON has no single value for {key}")
        if label in form.aspect_by_label:
            aspects[form.aspect_by_label[label]] = reading
        else:
            overall.append(reading)
    if len({(reading.score, reading.word) for reading in overall}) > 1:
        raise Unreadable("it gives several verdicts")
    return Readings(overall[-1] if overall else None, aspects)


def _read_lines(text: str, form: Form) -> Readings:
    text = re.sub("[*_`]", " ", _without_quotations(text, form))  # Emphasis is only decoration.
    if bare := _read_value(text.replace("\n", " "), 0, form):
        return Readings(bare, {})
    found: list[tuple[Reading, _Standing]] = []
    aspects: dict[str, Reading] = {}
    unclear_aspects: set[str] = set()
    is_unclear = False
    open_to_doubt: Reading | None = None
    between: list[str] = []  # These are the lines since the last verdict.
    for line, start in _lines(text):
        label, reading = _read_line(line, start, form)
        if reading and label in form.aspect_by_label:
            name = form.aspect_by_label[label]
            unclear_aspects.discard(name)
            if found and aspects.get(name, reading).score != reading.score:  # The verdict was complete already.
                unclear_aspects.add(name)
            aspects[name] = reading
        elif reading and (label is None or label in form.standing_by_label):
            found.append((reading, _standing(label, line, between, bool(found), form)))
            is_unclear, between = _is_inside_quotes(text, start), []
            # After a verdict under one aspect's own name, any other label is another aspect's.
            open_to_doubt = None if label in [_squeezed(alias) for alias in form.aliases] else reading
        else:
            between += [line] if line else []
            # The last verdict counts, so an earlier one cannot stand in for a later one that is in no form,
            # or that has a label which we do not know.
            is_unclear |= bool(
                form.attempt.search(line) or (open_to_doubt and reading and _differ(reading, open_to_doubt))
            )
            if re.search(r"\d", line):
                unclear_aspects |= {name for name, attempt in form.aspect_attempts.items() if attempt.search(line)}
    if is_unclear and form.label is not None:
        raise Unreadable("its last verdict is not a line of only a label and a valid value")
    if unclear_aspects:
        raise Unreadable(f"its score for {min(unclear_aspects)} is not one line of only a label and a valid value")
    return Readings(_last_verdict(found, text, form) if found else None, aspects)


def _standing(label: str | None, line: str, between: Sequence[str], follows_a_verdict: bool, form: Form) -> _Standing:
    """`between` has the lines since the verdict before this one, or since the reply's start."""
    if label is not None:
        standing = form.standing_by_label[label]
    elif "[[" in line:
        standing = _Standing.BRACKETED if _ONLY_BRACKETS.match(line) else _Standing.IN_A_SENTENCE
    else:
        standing = _Standing.ASKED_FOR
    # A list's entry may be about one part, and a line after a colon may be an example.
    is_subordinate = bool(re.match(r"\s*(?:[-•+]|\d+[.)]) ", line) or (between and between[-1].endswith(":")))
    if follows_a_verdict and between and standing is not _Standing.FINAL:
        if _is_a_parts_heading(between[0], form):
            return _Standing.DOUBTFUL
        # Without quotation marks, an example or a quotation may run on for several lines.
        is_subordinate |= any(text.endswith((":", _HIDDEN)) for text in between)
    return min(standing, _Standing.BRACKETED) if is_subordinate else standing


def _is_a_parts_heading(line: str, form: Form) -> bool:
    return bool(_HEADING.fullmatch(line)) and _squeezed(line.strip(" #")) not in form.standing_by_label


def _is_inside_quotes(text: str, place: int) -> bool:
    """Whether a quotation of several lines is open at this place, and closes later."""
    if text.rfind("“", 0, place) > text.rfind("”", 0, place) and text.find("”", place) >= 0:
        return True
    return text.count('"', 0, place) % 2 == 1 and text.find('"', place) >= 0


def _differ(one: Reading, other: Reading) -> bool:
    return (one.score, one.word) != (other.score, other.word)


def _last_verdict(found: Sequence[tuple[Reading, _Standing]], text: str, form: Form) -> Reading:
    """The last verdict counts, but it cannot overrule one that is more surely the verdict."""
    last, standing = found[-1]
    rivals = [other for reading, other in found if _differ(reading, last)]
    if rivals and (standing is _Standing.DOUBTFUL or max(rivals) > standing):
        raise Unreadable("it gives several verdicts")
    if form.is_total and standing is _Standing.DOUBTFUL and (len(found) > 1 or "\n" in text[last.span[1] :].rstrip()):
        raise Unreadable("it gives no total")
    return last


def _lines(text: str) -> Iterator[tuple[str, int]]:
    return ((match[0].rstrip(), match.start()) for match in re.finditer(r"[^\n]+", text))


def _read_line(line: str, start: int, form: Form) -> tuple[str | None, Reading | None]:
    """The line's label and its value. A form that needs no label has None for it."""
    if len(line) <= _LONGEST_LINE:
        if (labelled := _LABELLED.fullmatch(line)) and _is_our_range(labelled["range"], form.scale):
            label = _squeezed(labelled["label"] or labelled["tag"] or labelled["bracketed"])
            reading = _read_value(labelled["value"], start + labelled.start("value"), form)
            if reading and ("[[" not in line or label in form.aspect_by_label):
                return label, reading
        if "만점에" in line and (reading := _read_value(line, start, form)):
            return None, reading
    marked = list(_DOUBLE_BRACKETS.finditer(line))
    if len({match[1] for match in marked}) != 1:
        return None, None
    # Only a full stop or our own maximum may follow, since anything else could change the value's meaning.
    return None, _read_value(line[marked[-1].start() :], start + marked[-1].start(), form)


def _is_our_range(text: str | None, scale: Scale) -> bool:
    return text is None or bool(re.fullmatch(rf" *(?:{scale.low} *(?:-|–|to) *|out of |/ *){scale.high} *", text))


def _read_value(text: str, start: int, form: Form) -> Reading | None:
    """Reads a text that is a value as a whole. It stands at `start` in the reply."""
    stripped = text.strip()
    start += len(text) - len(text.lstrip())
    if len(stripped) > _LONGEST_LINE:
        return None
    if form.words:
        word = form.word_by_spelling.get(form.spelling(stripped))
        return Reading(form.words[word], (start, start + len(stripped)), word) if word else None
    number = _NUMBER.fullmatch(stripped)
    if not number or {number["before"], number["after"]} - {None, str(form.scale.high)}:
        return None
    score = float(number["value"].replace(",", "."))
    return Reading(score, (start + number.start("value"), start + number.end("value"))) if score in form.scale else None


def _without_quotations(text: str, form: Form) -> str:
    """The tested answer may have planted a verdict in what the judge quotes of it. Positions are kept."""

    def hidden(quotation: re.Match[str]) -> str:
        return re.sub(r"[^\n]", _HIDDEN, quotation[0])

    for tag in list(dict.fromkeys(_CLOSING_TAG.findall(text)))[:20]:
        if _squeezed(tag) not in {*form.standing_by_label, *form.aspect_by_label}:
            end = text.rfind(f"</{tag}>") + len(tag) + 3
            text = re.sub(rf"<{tag}>(?s:.*?)</{tag}>", hidden, text[:end]) + text[end:]
    # Where nothing marks a quotation's end, only its first line is surely a part of it.
    may_be_quoted = any(form.attempt.search(found["later_lines"]) for found in _UNMARKED_PARAGRAPH.finditer(text))
    text = _QUOTED_BLOCK.sub(hidden, text)
    text = _QUOTED_WORDS.sub(lambda words: hidden(words) if form.attempt.search(words[0]) else words[0], text)
    unclosed = _OPENING.search(text)
    if may_be_quoted or (unclosed and form.attempt.search(text, unclosed.end())):
        raise Unreadable("it cannot be told whether its verdict is a quotation")
    return text
