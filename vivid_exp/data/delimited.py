"""Lines of cells: from CSV and its like, and where their header is."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Literal

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.text import fold
from vivid_exp.data import limits

Line = tuple[int, list[str]]  # its number in the file, and its cells
_DELIMITERS = ",;\t"
_HEADER_WITHIN = 20  # lines


def delimited_lines(path: Path, text: str, names: Collection[str], quoted: bool) -> list[Line]:
    """Those that hold anything. The delimiter is the one that gives the likeliest header."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.BYTES))  # the cells' limit has a better message
    if declared := re.match(r'\s*"?sep=(.)"?[,;\t]*(?=[\r\n])', text, re.IGNORECASE):
        blanked = re.sub(r"[^\r\n]", "", declared[0]) + text[declared.end() :]
        return list(_lines(path, blanked, declared[1], quoted))

    folded = set(map(fold, names))

    def likeness(delimiter: str) -> tuple[int, int]:
        top: list[Line] = []
        with suppress(ConfigError):
            top.extend(islice(_lines(path, text[:1_000_000], delimiter, quoted), _HEADER_WITHIN))
        header = top[header_place(top, names)][1] if top else []
        return _named(header, folded), len(header)

    return list(_lines(path, text, max(_DELIMITERS, key=likeness), quoted))


def header_place(lines: Sequence[Line], names: Collection[str]) -> int:
    """The first line with the most of `names`. Without any, the first that is more than a title."""
    folded = set(map(fold, names))
    likeness = [(_named(cells, folded), sum(map(bool, cells)) > 1) for _, cells in lines[:_HEADER_WITHIN]]
    return likeness.index(max(likeness))


def _named(cells: Sequence[str], folded_names: set[str]) -> int:
    return len({fold(cell) for cell in cells if len(cell) < 500} & folded_names)


def _lines(path: Path, text: str, delimiter: str, quoted: bool) -> Iterator[Line]:
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader, line = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, quoting=quoting, strict=True), 0
    try:
        for cells in reader:
            start, line = line + 1, reader.line_num
            if any(cell.strip() for cell in cells):
                yield start, cells
    except csv.Error as error:
        raise ConfigError(f"{path}, line {line + 1}: {error}. Check the double quotes there.") from error
