"""An item's options: where they come from, which are right, and the order that they are shown in."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.text import compose, digest, fold
from vivid_exp.core.transcripts import Item
from vivid_exp.data.columns import Columns, whole_number
from vivid_exp.data.nested_values import as_text, value_in
from vivid_exp.data.tables import Row

_REFERS_TO_OTHERS = re.compile(
    r"(?i:\b(?:all|none|both|neither|any|either|of|the) (?:the )?(?:\w+ )?(?:above|below|preceding|foregoing)\b"
    r"|\b(?:tất cả|cả|không|các|những)\b.{,30}\b(?:ý|án|câu|điều|chọn|lời|nào|đều|ở|hai|ba) trên\b)"
    r"|^(?:以上|上述|위의? (?:모든|모두|보기|내용|어느)|이상 모두)"
    r"|(?<![A-Za-z])[A-H]\)? ?(?:[,、&+和与及或와과및]|and|n?or|và|hoặc|lẫn) ?\(?[A-H](?![A-Za-z])"
    r"|\b(?:as|[Oo]ption) [A-H]\b"
)


@dataclass(frozen=True)
class Option:
    name: str  # This is the label, or the column's role.
    text: str
    right: bool
    aliases: tuple[str, ...] = ()  # A reply may name the option by these words too.


@dataclass(frozen=True)
class Question:
    keys: tuple[str, ...]
    options: tuple[Option, ...]

    @property
    def right(self) -> frozenset[int]:
        return frozenset(place for place, option in enumerate(self.options) if option.right)

    @property
    def names(self) -> list[tuple[str, ...]]:
        return [(option.text, *option.aliases) for option in self.options]

    @property
    def listing(self) -> str:
        pairs = zip(self.keys, self.options, strict=True)
        return "\n".join(key if key == option.text else f"{key}. {option.text}" for key, option in pairs)

    @property
    def keeps_its_order(self) -> bool:
        """An option such as "Both A and B" or "None of the above" would mean something else in another order."""
        return any(_REFERS_TO_OTHERS.search(option.text) for option in self.options)

    def keys_of(self, places: Iterable[int]) -> str:
        return ", ".join(self.keys[place] for place in sorted(places)) or "none"

    def shuffled(self, seed: int, item: Item) -> "Question":
        ordered = sorted(self.options, key=lambda option: digest(["options", seed, item.id, option.name]))
        return replace(self, options=tuple(ordered))

    def rotated(self, steps: int) -> "Question":
        return replace(self, options=self.options[steps:] + self.options[:steps])


def lettered(options: Iterable[Option]) -> Question:
    listed = tuple(options)
    return Question(tuple(ascii_uppercase[: len(listed)]), listed)


def from_labels(labels: Mapping[str, Sequence[str]], right: Sequence[str]) -> Question:
    """`labels` has, by name, the text to show and then any aliases."""
    options = tuple(Option(name, words[0], name in right, (name, *words[1:])) for name, words in labels.items())
    # A label that looks like a key is its own key, or a `1` could mean two things.
    if all(name.isdecimal() and str(int(name)) == name for name in labels) or set(labels) <= set(ascii_uppercase):
        return Question(tuple(labels), options)
    if any(name.isdecimal() for name in labels):
        return lettered(options)
    return Question(tuple(str(number) for number in range(1, len(labels) + 1)), options)


def read_options(columns: Columns, row: Row, roles: Sequence[str]) -> list[str]:
    """A row's options, from a column each, or from one column that holds their list."""
    if roles[1:]:
        texts = [compose(columns.cell(row, role)) for role in roles]
    elif isinstance(entries := value_in(columns.cell(row, roles[0])), list) and len(entries) <= len(ascii_uppercase):
        texts = ["" if entry is None else compose(as_text(entry)) for entry in entries]
    else:
        raise columns.table.error(row, f'{roles[0]} must hold a list of at most 26 options, such as ["red", "blue"].')
    if sum(map(bool, texts)) < 2:
        raise columns.table.error(row, "this item has fewer than two options.")
    return texts


def right_places(
    columns: Columns, rows: Sequence[Row], options: Sequence[Sequence[str]], roles: Sequence[str]
) -> dict[int, int]:
    """The places by line. The reference is a letter, the option's text, or its number: one way for the whole file."""
    may_count_from_0 = len(roles) == 1
    if may_count_from_0 and (labelled := _labelled_places(columns, rows, options, roles[0])):
        return labelled
    readings: dict[str, dict[int, int]] = defaultdict(dict)
    for row, texts in zip(rows, options, strict=True):
        cell = columns.text(row, "reference")
        for place, text in reversed(list(enumerate(texts))):
            ways = {
                "letter": fold(cell).upper() == ascii_uppercase[place],
                "text": cell == text or (cell not in texts and cell.casefold() == text.casefold()),
                "number": whole_number(cell) == place + 1,
                "index": may_count_from_0 and whole_number(cell) == place,
            }
            for way in (way for way, fits in ways.items() if fits and text):
                readings[way][row.line] = place
    whole = {way: places for way, places in readings.items() if len(places) == len(rows)}
    # ARC joins exams that letter their options with exams that number them.
    mixed, as_texts = readings["number"] | readings["letter"], readings["text"] | readings["letter"]
    if not whole and len(mixed) == len(rows):
        if len(as_texts) == len(rows) and as_texts != mixed:
            row = next(row for row in rows if as_texts[row.line] != mixed[row.line])
            raise columns.table.error(row, "the reference could be an option's text or its number. Use letters.")
        return mixed
    if not whole:
        best = max([mixed, *readings.values()], key=len)
        row = next(row for row in rows if row.line not in best)
        problem = f"{columns.cell(row, 'reference')!r} names none of this row's options"
        raise columns.table.error(row, f"{problem}. Give a letter, a number from 1, or the text, alike in all rows.")
    if {"number", "index"} <= whole.keys():
        raise ConfigError(f"{columns.table.path}: the reference could count from 0 or from 1. Use letters.")
    if "letter" not in whole and len({tuple(sorted(places.items())) for places in whole.values()}) > 1:
        raise ConfigError(f"{columns.table.path}: the reference could be an option's text or its number. Use letters.")
    return whole.get("letter") or next(iter(whole.values()))


def _labelled_places(
    columns: Columns, rows: Sequence[Row], options: Sequence[Sequence[str]], role: str
) -> dict[int, int]:
    """ARC gives the options' keys in `choices.label`, beside `choices.text`. They count only if every row fits them."""
    parent, places = columns.name_of(role).rpartition(".")[0], {}
    for row, texts in zip(rows, options, strict=True):
        labels = value_in(row.get(f"{parent}.label"))
        keys = [compose(as_text(label)) for label in labels] if isinstance(labels, list) else []
        if not len(set(keys)) == len(keys) == len(texts) or (cell := columns.text(row, "reference")) not in keys:
            return {}
        places[row.line] = keys.index(cell)
    return places


class Distractors:
    """Wrong options, drawn from other items' references by seed and id."""

    def __init__(self, items: Sequence[Item], count: int, seed: int, copy_key: Callable[[Item], str]) -> None:
        self._count, self._seed, self._copy_key = count, seed, copy_key
        self._pool = list({fold(text): text for text in sorted(item.fields["reference"] for item in items)}.items())
        self._right: dict[str, set[str]] = defaultdict(set)  # A repeated input may have several right answers.
        for item in items:
            self._right[copy_key(item)].add(fold(item.fields["reference"]))
        if len(self._pool) - max(map(len, self._right.values())) < count:
            raise ConfigError(f"The data has too few different references for {count} distractors.")

    def question(self, item: Item) -> Question:
        options, used = [Option("reference", item.fields["reference"], True)], set(self._right[self._copy_key(item)])
        for draw in itertools.count():
            folded, text = self._pool[int(digest(["distractor", self._seed, item.id, draw]), 16) % len(self._pool)]
            if folded not in used:
                used.add(folded)
                options.append(Option(f"distractor{len(options)}", text, False))
            if len(options) > self._count:
                break
        return lettered(options)
