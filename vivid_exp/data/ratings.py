"""People's ratings, from filled sheets. A rating belongs to an answer's text, not to a run or a row."""

import glob
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.text import compose, digest, fitted, fold
from vivid_exp.core.transcripts import Scale
from vivid_exp.data.columns import find_column
from vivid_exp.data.tables import Layout, Row, Table, read_table

Ratings = dict[str, dict[str, float]]  # Ratings are indexed by the answer's key, then by rater.
_ID = re.compile(r"(r_[0-9a-f]{12})(?:_(\d+))?")  # An id is an answer's key, then the draw's seed unless it is 0.
_SHEETS = (".xlsx", ".csv", ".tsv")
_SUMS = {"total", "sum", "mean", "average", "tổng", "tổng cộng", "trung bình", "합계", "평균", "合计", "总计", "平均"}
_COVERED = 0.95  # A sheet needs only this share of its draw, because a rater may have deleted a few rows.


@dataclass(frozen=True)
class Sheets:
    ratings: Ratings
    draws: Sequence[tuple[int, frozenset[str]]]  # Each draw is a seed and the keys it drew, rated or not.

    def random_part(self, keys: Collection[str]) -> set[str]:
        """Return those of a run's `keys` that the sheets drew from that run at random.

        A sheet from another run holds only the answers that both gave, which are often the easy ones. A sheet from
        this run holds all its answers up to some place in the draw.
        """
        found: set[str] = set()
        for seed, drawn in self.draws:
            last = max(place_in_draw(key, seed) for key in drawn)
            due = {key for key in keys if place_in_draw(key, seed) <= last}
            if len(due & drawn) >= _COVERED * len(due):
                found |= due & drawn
        return found


def place_in_draw(key: str, seed: int) -> str:
    return digest([seed, key])


def sheet_id(key: str, seed: int) -> str:
    return f"{key}_{seed}" if seed else key


def text_key(fields: Iterable[str], answer: str) -> str:
    """Return an answer's key, which reveals neither the model nor the run, and survives a spreadsheet."""
    return f"r_{digest([' '.join(compose(fitted(text)).split()) for text in (*fields, answer)])[:12]}"


def answer_key(item_id: str, fields: Iterable[str], answer: str) -> str:
    """Return an answer's key. An item that was read from a sheet already has the key in its id."""
    return match[1] if (match := _ID.fullmatch(item_id)) else text_key(fields, answer)


def is_sheet(table: Table) -> bool:
    column = find_column(table, "id") or ""
    return any(_ID.fullmatch((row.cells.get(column) or "").strip()) for row in table.rows)


def number_in(table: Table, row: Row, column: str, scale: Scale | None = None) -> float | None:
    """Read a cell as a number, or return None if it is blank."""
    if not (cell := compose(row.cells.get(column) or "").replace("．", ".")):
        return None
    try:
        if re.fullmatch(r"[1-9]\d{,2},\d{3}", cell) or not math.isfinite(number := float(cell.replace(",", "."))):
            raise ValueError  # The comma in 1,234 could mark either thousands or decimals.
    except ValueError:
        raise table.error(row, f"{column} is {cell!r}, not a number. Correct it, or leave it blank.") from None
    if scale and number not in scale:
        raise table.error(row, f"{column} is {cell}, outside {scale.low} to {scale.high}.")
    return number


def refuse_a_row_of_totals(table: Table) -> None:
    last = table.rows[-1]
    if (label := fold(next(iter(last.cells.values()), None) or "")) in _SUMS:
        raise table.error(last, f"this row, {label!r}, seems to sum up the others. Remove it, or rename it.")


def find_sheets(given: Sequence[str | Path]) -> list[Path]:
    """Expand files, folders and glob patterns into the paths of rating sheets."""
    found: dict[Path, Path] = {}
    for name in (Path(own).expanduser() for own in given):
        if name.is_dir():  # Excel keeps a ~$ lock file beside an open workbook.
            paths = [path for path in name.iterdir() if path.suffix.lower() in _SHEETS and path.name[0] not in "~."]
        else:
            paths = [name] if name.exists() else list(map(Path, glob.glob(str(name))))  # noqa: PTH207
        if not paths:
            raise ConfigError(f"There is no sheet of ratings at {name}.")
        found |= {path.resolve(): path for path in sorted(paths)}
    return list(found.values())


def read_sheets(paths: Sequence[Path], scale: Scale, layout: Layout) -> Sheets:
    """Read the ratings. Each column whose name starts with `score`, in each file, is one rater."""
    ratings: Ratings = {}
    # Draws are kept for each file and for all files together (None), because raters may split one draw.
    draws: dict[tuple[Path | None, int], set[str]] = defaultdict(set)
    for path in paths:
        table = read_table(path, replace(layout, names=("id", "score"), member=None, sheet=None, needed=[["id"]]))
        columns = [name for name in table.columns if fold(name).startswith("score")]
        if not (columns and is_sheet(table)):
            raise ConfigError(f"{path} is not a sheet from the `sheet` command: it needs that `id` and a `score`.")
        name = path.stem if [own.stem for own in paths].count(path.stem) == 1 else str(path)
        for row, column in ((row, column) for row in table.rows for column in columns):
            if match := _ID.fullmatch((row.cells.get(find_column(table, "id") or "") or "").strip()):
                for where in (path, None):
                    draws[where, int(match[2] or 0)].add(match[1])
            if (score := number_in(table, row, column, scale)) is None:
                continue
            if not match:
                raise table.error(row, "this row has a score, but its id is missing or changed. Copy it back.")
            rater = name if len(columns) == 1 else f"{name}: {column}"
            if ratings.setdefault(match[1], {}).setdefault(rater, score) != score:
                raise table.error(row, "an earlier row has this id and another score. Remove one.")
    return Sheets(ratings, [(seed, frozenset(keys)) for (_, seed), keys in draws.items()])
