"""The items, answers and texts of the HTML report, within a bound on its size."""

import base64
import io
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from sys import intern
from typing import Any

from vivid_exp.core.files import to_json
from vivid_exp.core.grader_view import BASELINE, BASELINE_CONVERSATION, CONVERSATION, messages_in, shown_fields
from vivid_exp.core.transcripts import Item
from vivid_exp.data.images import to_rgb
from vivid_exp.results.numbers import rounded
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.scoring.record import CriterionMet, Record

TEXT_BYTES = 30_000_000
_SHORTEST_CUT = 240  # Where even texts of this many bytes do not fit, the later runs' are left out.
_OVERHEAD = 12  # A text takes about this many bytes beyond its own, for its quotes and the references to it.
THUMBNAILS_FILE = "thumbnails.json"


def thumbnails(items: Sequence[Item]) -> dict[str, bytes]:
    """A file for the run's folder with a small copy of each item's picture, if they have any."""
    found = {}
    # The fewer the pictures, the larger each can be within the page's bound.
    side = min(800, max(200, round(5000 / math.sqrt(max(1, len(items))))))
    for item in items:
        if not item.images:
            continue
        picture = to_rgb(item.images[0])
        picture.thumbnail((side, side))
        content = io.BytesIO()
        picture.save(content, "JPEG", quality=70)
        found[item.id] = base64.b64encode(content.getvalue()).decode()
    return {THUMBNAILS_FILE: to_json(found)} if found else {}


@dataclass
class Texts:
    """Each different text once. The page refers to one by its place."""

    longest: int | None = None  # A text with more bytes than this is cut.
    places: dict[str, int] = field(default_factory=lambda: {"": 0})
    size: int = 0

    def add(self, text: str | None) -> int:
        text = text or ""
        if text not in self.places:
            self.places[text] = len(self.places)
            self.size += min(_size(text), self.longest or TEXT_BYTES) + _OVERHEAD
        return self.places[text]

    def to_json(self) -> dict[str, Any]:
        longest = self.longest or TEXT_BYTES
        cut = {place for text, place in self.places.items() if _size(text) > longest}
        kept = (
            text[: len(text) * longest // _size(text)] if place in cut else text for text, place in self.places.items()
        )
        return {"texts": list(kept), "cut": sorted(cut)}


def _size(text: str) -> int:
    return len(text.encode(errors="replace")) + 5 * text.count("<") + text.count("\n") + text.count('"')


def page_items(tables: Sequence[Sequence[SavedRun]]) -> tuple[list[dict[str, Any]], Texts, list[str]]:
    """Each table's items and answers, the texts that they refer to, and notes on the texts that are left out."""
    runs = [run for table in tables for run in table]
    notes = []
    texts = Texts()
    shown = {run: [_answer_of(record, run) for record in run.whole_records()] for run in runs}
    texts.longest = _longest_that_fits({text for run in runs for text in _texts_of(run, shown[run])})
    found = [_items(table, texts) for table in tables]
    if texts.longest:
        notes.append(f"To keep this page small, texts are cut at about {texts.longest:,} bytes, and so is the search.")
    bare = []
    for table, content in zip(tables, found, strict=True):
        places = {item["unit"]: place for place, item in enumerate(content["items"])}
        content["answers"] = []
        for run in table:
            has_room = texts.size < TEXT_BYTES or not texts.longest
            if not has_room:
                bare.append(run)
            content["answers"].append(
                [[places[answer.unit], *answer.to_json(texts, has_room)] for answer in shown[run]]
            )
    if bare:
        notes.append(f"The answers and verdicts of the last {len(bare)} of the {len(runs)} runs are left out.")
    if not _add_prompts(tables, found, shown, texts):
        notes.append("To keep this page small, some prompts are left out.")
    for table, content in zip(tables, found, strict=True):
        if not _add_pictures(table, content["items"]):
            notes.append("Some pictures are left out.")
    where = ["Every score is here. The whole texts are in each run's items.jsonl, which its card names."]
    return found, texts, [*dict.fromkeys(notes), *where] if notes else []


@dataclass(frozen=True)
class _Answer:
    unit: str
    record: Record
    conversation: list[tuple[str, str]]
    verdicts: list[tuple[str, str]]
    prompt: list[tuple[str, str]]

    @property
    def note(self) -> str:
        has_list = self.record.criteria_met or (self.record.options_shown and self.record.chosen_key)
        return "\n".join(filter(None, [None if has_list else self.record.scorer_note, self.record.error]))

    @property
    def entries(self) -> list[tuple[str, str, str]]:
        """A checklist's criteria or a choice's options. Each has a label, a text, and whether it is good or bad."""
        record = self.record
        return [
            *map(_criterion, record.criteria_met or ()),
            *(_option(key, record) for key in record.options_shown or ()),
        ]

    @property
    def comments(self) -> str:
        return "\n".join(f"{rater}: {text}" for rater, text in (self.record.rater_comments or {}).items())

    def to_json(self, texts: Texts, has_room: bool) -> list[Any]:
        """The answer as a list, whose places conf/report/model.js gives names to."""
        record = self.record
        figures = [
            None if record.score is None else rounded(record.score, 4),
            texts.add(record.status),
            [[texts.add(rater), score] for rater, score in record.ratings.items()] or 0,
        ]
        if not has_room:
            return figures
        labelled = (
            [[texts.add(label), texts.add(text)] for label, text in parts] or 0
            for parts in (self.conversation, self.verdicts)
        )
        entries = [list(map(texts.add, entry)) for entry in self.entries] or 0
        own = (record.prediction, self.note, self.comments, record.reasoning, record.grade)
        return [*figures, *map(texts.add, own), *labelled, entries]


def _criterion(criterion: CriterionMet) -> tuple[str, str, str]:
    met = criterion.met
    label = f"{met:.0%} met" if 0 < met < 1 else "Met" if met else "Not met"
    is_good = (met >= 0.5) == (criterion.points > 0)
    return f"{label} ({criterion.points:+g})", criterion.criterion, "good" if is_good else "bad"


def _option(key: str, record: Record) -> tuple[str, str, str]:
    is_right = key in (record.right_key or "").split(", ")
    is_chosen = key in (record.chosen_key or "").split(", ")
    label = ", ".join([key, *["chosen"] * is_chosen, *["right"] * is_right])
    return label, (record.options_shown or {})[key], ("good" if is_right else "bad") * is_chosen


def _answer_of(whole: Record, run: SavedRun) -> _Answer:
    has_conversation = bool(run.summary.spoken_inputs or whole.turn)
    conversation = messages_in(str(whole.inputs[CONVERSATION])) if has_conversation else []
    verdicts = (
        [(verdict.about or "", verdict.reply) for verdict in whole.verdicts] if run.summary.provenance.judge else []
    )
    sent = [(message["role"], message["content"]) for message in whole.prompt_messages or ()]
    prompt = sent or [("user", text) for text in whole.prompts or [whole.prompt or ""] if text]
    # Prompts have most of their paragraphs in common, and Python keeps one copy of each.
    paragraphs = []
    for role, text in prompt:
        for number, paragraph in enumerate(text.split("\n\n")):
            paragraphs.append((role if number == 0 else "", intern(paragraph)))
    record = whole.model_copy(update={"prompt": None, "reply": None, "verdicts": []})
    return _Answer(whole.unit, record, conversation, verdicts, paragraphs)


def _fields(record: Record, run: SavedRun) -> dict[str, str]:
    fields = run.data_of(record)
    if run.summary.of_pairs:
        fields[BASELINE] = record.inputs[BASELINE]
    hidden = [*run.summary.spoken_inputs, BASELINE_CONVERSATION]
    return shown_fields({role: str(text) for role, text in fields.items()}, hidden)


def _texts_of(run: SavedRun, answers: Sequence[_Answer]) -> Iterator[str]:
    for answer in answers:
        yield from _fields(answer.record, run).values()
        yield from (answer.record.prediction or "", answer.record.reasoning or "", answer.note, answer.comments)
        yield from (text for _, text in (*answer.conversation, *answer.verdicts))
        yield from (text for _, text, _ in answer.entries)


def _longest_that_fits(texts: set[str]) -> int | None:
    sizes = sorted(map(_size, texts))
    room = TEXT_BYTES - _OVERHEAD * len(texts)
    for place, size in enumerate(sizes):
        if size * (len(sizes) - place) > room:
            return max(_SHORTEST_CUT, int(0.98 * room / (len(sizes) - place)))
        room -= size
    return None


def _items(runs: Sequence[SavedRun], texts: Texts) -> dict[str, Any]:
    items: dict[str, dict[str, Any]] = {}
    for run in runs:
        for record in run.records:
            if record.unit in items:
                continue
            fields = [(role, texts.add(text)) for role, text in _fields(record, run).items()]
            labels = [(group, label) for group, members in record.labels.items() for label in members]
            items[record.unit] = {
                "unit": record.unit,
                "id": record.id,
                "turn": record.turn,
                "fields": fields,
                "labels": labels,
            }
    return {"items": list(items.values())}


def _add_prompts(
    tables: Sequence[Sequence[SavedRun]],
    found: Sequence[dict[str, Any]],
    shown: dict[SavedRun, list[_Answer]],
    texts: Texts,
) -> bool:
    """Prompts get the room that the answers leave. Returns whether all of them fit."""
    for table, content in zip(tables, found, strict=True):
        for run, rows in zip(table, content["answers"], strict=True):
            for answer, row in zip(shown[run], rows, strict=True):
                if answer.prompt and (texts.longest or texts.size > TEXT_BYTES):
                    return False
                if answer.prompt:
                    row.append([texts.add(text) for part in answer.prompt for text in part])
                texts.size += 8 * len(answer.prompt)
    return True


def _add_pictures(runs: Sequence[SavedRun], items: Sequence[dict[str, Any]]) -> bool:
    pictures: dict[str, str] = {}
    for run in runs:
        if len(pictures) < len(items):
            with suppress(OSError, ValueError):
                pictures |= json.loads((run.folder / THUMBNAILS_FILE).read_bytes())
    room = TEXT_BYTES // 6
    for item in items:
        if item["id"] not in pictures:
            continue
        room -= len(pictures[item["id"]])
        if room < 0:
            return False
        item["picture"] = pictures[item["id"]]
    return True
