"""An item's options: where they come from, which are right, and the order that they are shown in."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from string import ascii_uppercase

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.questions import Option, Question
from vivid_exp.core.text import compose, digest, fold
from vivid_exp.core.transcripts import Item
from vivid_exp.data.columns import Columns, whole_number
from vivid_exp.data.nested_values import as_text, value_in
from vivid_exp.data.tables import Row
from vivid_exp.tasks.keys import ChoiceKeys
from vivid_exp.tasks.table import AnswerKey, TaskTable

_KNOWN_LANGUAGES = ("en", "vi", "ko", "zh", "wuu", "yue")  # Short Chinese texts are often taken for its varieties.
_CLEAR_LEAD = 5  # In the logarithm of the likelihood, this makes one language over a hundred times as likely.
_FEWEST_LETTERS = 15  # Options with fewer letters than this in all are numbers or names, and show no language.
_REFERS_TO_OTHERS = re.compile(
    r"(?i:\b(?:all|none|both|neither|any|either|of|the) (?:the )?(?:\w+ )?(?:above|below|preceding|foregoing)\b"
    r"|\b(?:tất cả|cả|không|các|những)\b.{,30}\b(?:ý|án|câu|điều|chọn|lời|nào|đều|ở|hai|ba) trên\b)"
    r"|^(?:以上|上述|위의? (?:모든|모두|보기|내용|어느)|이상 모두)"
    r"|(?<![A-Za-z])[A-H]\)? ?(?:[,、&+和与及或와과및]|and|n?or|và|hoặc|lẫn) ?\(?[A-H](?![A-Za-z])"
    r"|\b(?:as|[Oo]ption) [A-H]\b"
    # Whatever the language, a short word between two keys joins them.
    r"|(?<![A-Za-z])[A-H](?: [^\WA-Z\d]{1,4} |[ぁ-ん]{1,3})[A-H](?![A-Za-z])"
    r"|(?i:\b(?:anteriores|ci-dessus|précédente?s|(?:oben )?genannten|precedenti|acima|выше\w*|di atas)\b)|上記"
)


def answer_key_of(keys: ChoiceKeys, has_reference: bool, several: bool) -> AnswerKey:
    if keys.labels:
        return _RightLabels(list(keys.labels), several)
    if keys.options:
        return _Options(keys.options, has_reference)
    return AnswerKey(["reference"])


class _RightLabels(AnswerKey):
    def __init__(self, labels: Sequence[str], several: bool) -> None:
        super().__init__(["reference"])
        self._labels, self._several = labels, several

    def read(self, columns: Columns, rows: Sequence[Row]) -> list[dict[str, str]]:
        found = []
        for row in rows:
            right = columns.labels(row, "reference", self._labels)
            if len(right) != 1 and not self._several:
                raise columns.table.error(row, f"the reference must be one label, not {len(right)}.")
            found.append({"reference": "; ".join(right)})
        return found


class _Options(AnswerKey):
    """Each option becomes a field, and the right one's text is the `reference`."""

    identifies_item = True  # A question such as "Which is spelt right?" may head many different items.

    def __init__(self, columns: Sequence[str], has_reference: bool) -> None:
        super().__init__([*columns, "reference"] if has_reference else columns)
        self._columns, self._has_reference = columns, has_reference

    def read(self, columns: Columns, rows: Sequence[Row]) -> list[dict[str, str]]:
        options = [read_options(columns, row, self._columns) for row in rows]
        roles = _option_roles(self._columns)[: max(map(len, options))]
        # Without a reference, the first option is the right one.
        right = right_places(columns, rows, options, self._columns) if self._has_reference else {}
        found = []
        for row, texts in zip(rows, options, strict=True):
            reference = texts[right.get(row.line, 0)]
            if not reference:
                raise columns.table.error(row, "the first option, which is the right one, is empty.")
            found.append(dict(itertools.zip_longest(roles, texts, fillvalue="")) | {"reference": reference})
        return found


def _option_roles(columns: Sequence[str]) -> Sequence[str]:
    """One column holds a list of options, whose entries get roles of their own."""
    return columns if len(columns) > 1 else [f"option_{letter}" for letter in ascii_uppercase]


class Questions:
    """Makes each item's question, with its options in the order that the task and the seed give."""

    def __init__(
        self,
        table: TaskTable,
        items: Sequence[Item],
        keys: ChoiceKeys,
        several: bool,
        aliases: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """A reply may name a label by its `aliases` too."""
        settings = table.settings
        self._seed, self._rotates, self._several = settings.seed, settings.task.rotations, several
        texts = keys.labels if isinstance(keys.labels, dict) else {name: name for name in keys.labels}
        self.labels = {name: (text, *(aliases or {}).get(name, ())) for name, text in texts.items()}
        self._roles = [role for role in _option_roles(keys.options) if role not in table.definition.inputs]
        self._distractors = None
        self.description = ", ".join(self.labels or keys.options)
        if keys.distractors:
            self._distractors = Distractors(items, keys.distractors, settings.seed, table.copy_key)
            self.description = f"{keys.distractors + 1} drawn from the references"
        self._fixed = set(map(fold, keys.fixed_options or ()))
        if self._rotates and keys.options and keys.fixed_options is None:
            _require_a_known_language(items, self._roles)
        right_comes_first = bool(keys.distractors) or "reference" not in table.definition.columns
        self._shuffles = right_comes_first if keys.shuffle is None else keys.shuffle

    def of(self, item: Item) -> Question:
        reference = item.fields["reference"]
        if self._distractors:
            question = self._distractors.question(item)
        elif self.labels:
            question = replace(_from_labels(self.labels, reference.split("; ")), takes_several=self._several)
        else:
            texts = {role: item.fields[role] for role in self._roles if item.fields.get(role)}
            question = lettered(Option(role, text, text == reference) for role, text in texts.items())
        # Other items' references, drawn as distractors, have no order of their own to keep.
        if (self._shuffles or self._rotates) and not self._distractors and self._refers_to_others(question):
            return replace(question, is_kept_in_order=True)
        if not self._shuffles:
            return question
        shuffled = sorted(question.options, key=lambda option: digest(["options", self._seed, item.id, option.name]))
        return replace(question, options=tuple(shuffled))

    def in_each_order(self, item: Item) -> list[Question]:
        question = self.of(item)
        if not self._rotates:
            return [question]
        options = question.options
        rotations = 1 if question.is_kept_in_order else len(options)
        return [replace(question, options=options[n:] + options[:n], rotation=n) for n in range(rotations)]

    def _refers_to_others(self, question: Question) -> bool:
        """An option such as "Both A and B" or "None of the above" would mean something else in another order."""
        return any(
            _REFERS_TO_OTHERS.search(option.text) or fold(option.text) in self._fixed for option in question.options
        )


def _require_a_known_language(items: Sequence[Item], roles: Sequence[str]) -> None:
    """Options that refer to others can be told only in the languages that the pattern covers."""
    import py3langid

    options = " ".join(item.fields.get(role, "") for item in items[:200] for role in roles)
    words = re.findall(r"[^\W\d_]{2,}", options)
    if sum(map(len, words)) < _FEWEST_LETTERS:
        return
    text = " ".join(text for item in items[:200] for role, text in item.fields.items() if role != "reference")
    likelihoods = dict(py3langid.rank(text[:20_000]))
    language = max(likelihoods, key=likelihoods.__getitem__)
    if likelihoods[language] - max(likelihoods.get(known, -math.inf) for known in _KNOWN_LANGUAGES) > _CLEAR_LEAD:
        raise ConfigError(
            f"These items seem to be in the language `{language}`, in which an option such as “None of the above” "
            "cannot be told, and task.rotations would change its meaning. List any such options' texts under the "
            "task's `fixed_options`, or write `fixed_options: []` if there are none."
        )


def lettered(options: Iterable[Option]) -> Question:
    listed = tuple(options)
    return Question(tuple(ascii_uppercase[: len(listed)]), listed)


def _from_labels(labels: Mapping[str, Sequence[str]], right: Sequence[str]) -> Question:
    """`labels` has, by name, the text to show and then any aliases."""
    options = tuple(Option(name, words[0], name in right, (name, *words[1:])) for name, words in labels.items())
    # A label that looks like a key is its own key, or a `1` could mean two things.
    if all(name.isdecimal() and str(int(name)) == name for name in labels) or set(labels) <= set(ascii_uppercase):
        keys = tuple(labels)
    elif any(name.isdecimal() for name in labels):
        keys = lettered(options).keys
    else:
        keys = tuple(str(number) for number in range(1, len(labels) + 1))
    return Question(keys, options, has_labels=True)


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
            for way, fits in ways.items():
                if fits and text:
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
