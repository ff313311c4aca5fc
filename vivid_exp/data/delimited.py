"""Splitting CSV and similar text into lines of cells, and finding the header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Literal

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.text import fold
from vivid_exp.data import limits

Line = tuple[int, list[str]]  # A line is its number in the file and its cells.
_DELIMITERS = ",;\t"
HEADER_WITHIN = 20  # The header is looked for within this many lines.


def delimited_lines(path: Path, text: str, names: Collection[str], quoted: bool, width: int = 0) -> list[Line]:
    """Return the non-blank lines, split at the delimiter that gives the likeliest header, or else `width` cells."""
    # Lift the csv module's limit, because our own limit on a cell gives a better message.
    csv.field_size_limit(max(csv.field_size_limit(), limits.BYTES))
    if declared := re.match(r'\s*"?sep=(.)"?[,;\t]*(?=[\r\n])', text, re.IGNORECASE):
        # The `sep=` line is emptied and not removed, so that the other lines keep their numbers.
        blanked = re.sub(r"[^\r\n]", "", declared[0]) + text[declared.end() :]
        return list(_lines(path, blanked, declared[1], quoted))

    folded = set(map(fold, names))

    def likeness(delimiter: str) -> tuple[int, int]:
        top: list[Line] = []
        with suppress(ConfigError):
            top.extend(islice(_lines(path, text[:1_000_000], delimiter, quoted), HEADER_WITHIN))
        if width:
            return sum(len(cells) == width for _, cells in top), 0
        header = top[header_place(top, names)][1] if top else []
        return _count_of_known_names(header, folded), len(header)

    best, second, _ = sorted(_DELIMITERS, key=likeness, reverse=True)
    if width and path.suffix.lower() == ".tsv":
        best = "\t"
    elif width > 1 and likeness(best) == likeness(second) != (0, 0):
        raise ConfigError(f"{path} could be split at {best!r} or at {second!r}. Give it a first line such as sep=;")
    return list(_lines(path, text, best, quoted))


def header_place(lines: Sequence[Line], names: Collection[str]) -> int:
    """Find the header: the first line with the most of `names`, or else the first with several filled cells."""
    folded = set(map(fold, names))
    likeness = [(_count_of_known_names(cells, folded), sum(map(bool, cells)) > 1) for _, cells in lines[:HEADER_WITHIN]]
    return likeness.index(max(likeness))


def refuse_repeated_columns(path: Path, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ConfigError(f"{path} has two columns named {name}. Rename or remove one.")


def _count_of_known_names(cells: Sequence[str], folded_names: set[str]) -> int:
    return len({fold(cell) for cell in cells if len(cell) < 500} & folded_names)


def _lines(path: Path, text: str, delimiter: str, quoted: bool) -> Iterator[Line]:
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, quoting=quoting, strict=True)
    line = 0
    try:
        for cells in reader:
            start = line + 1  # A quoted cell may span several lines.
            line = reader.line_num
            if any(cell.strip() for cell in cells):
                yield start, cells
    except csv.Error as error:
        raise ConfigError(f"{path}, line {line + 1}: {error}. Check the double quotes there.") from error
