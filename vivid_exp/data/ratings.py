"""People's ratings, from filled sheets. A rating belongs to an answer's text, not to a run or a row."""

import glob
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from vivid_exp.data.columns import find_column
from vivid_exp.data.tables import Row, Table, read_table
from vivid_exp.errors import ConfigError
from vivid_exp.text import compose, digest, fold
from vivid_exp.types import Scale

Ratings = dict[str, dict[str, float]]  # by answer's key, then by rater
_KEY = re.compile(r"r_[0-9a-f]{12}")
_SHEETS = (".xlsx", ".csv", ".tsv")


def answer_key(item_id: str, fields: Iterable[str], answer: str) -> str:
    """A sheet's id for a row. It tells neither the model nor the run. An item read from a sheet has it already."""
    return item_id if _KEY.fullmatch(item_id) else f"r_{digest([*fields, compose(answer)])[:12]}"


def is_sheet(table: Table) -> bool:
    column = find_column(table, "id") or ""
    return any(_KEY.fullmatch((row.cells.get(column) or "").strip()) for row in table.rows)


def number_in(table: Table, row: Row, column: str, scale: Scale | None = None) -> float | None:
    """None for a blank."""
    if not (cell := compose(row.cells.get(column) or "")):
        return None
    try:
        if re.fullmatch(r"[1-9]\d{,2},\d{3}", cell) or not math.isfinite(number := float(cell.replace(",", "."))):
            raise ValueError  # 1,234 could be either
    except ValueError:
        raise table.error(row, f"{column} is {cell!r}, not a number. Correct it, or leave it blank.") from None
    if scale and number not in scale:
        raise table.error(row, f"{column} is {cell}, outside {scale.low} to {scale.high}.")
    return number


def find_sheets(given: Sequence[str | Path]) -> list[Path]:
    """Files, folders of them, or patterns."""
    found: dict[Path, Path] = {}
    for name in (Path(own).expanduser() for own in given):
        if name.is_dir():  # Excel keeps a ~$ file beside one that is open
            paths = [path for path in name.iterdir() if path.suffix.lower() in _SHEETS and path.name[0] not in "~."]
        else:
            paths = [name] if name.exists() else list(map(Path, glob.glob(str(name))))  # noqa: PTH207
        if not paths:
            raise ConfigError(f"There is no sheet of ratings at {name}.")
        found |= {path.resolve(): path for path in sorted(paths)}
    return list(found.values())


def read_ratings(paths: Sequence[Path], scale: Scale) -> Ratings:
    """Each file is a rater; or each of its columns whose name starts with `score`."""
    ratings: Ratings = {}
    for path in paths:
        table = read_table(path)
        columns = [name for name in table.columns if fold(name).startswith("score")]
        if not (columns and is_sheet(table)):
            raise ConfigError(f"{path} is not a sheet from the `sheet` command: it needs that `id` and a `score`.")
        name = path.stem if [own.stem for own in paths].count(path.stem) == 1 else str(path)
        for row, column in ((row, column) for row in table.rows for column in columns):
            if (score := number_in(table, row, column, scale)) is None:
                continue
            if not _KEY.fullmatch(key := (row.cells.get(find_column(table, "id") or "") or "").strip()):
                raise table.error(
                    row, "this row has a score, but its id is missing or changed. Copy it from the original."
                )
            rater = name if len(columns) == 1 else f"{name}: {column}"
            if ratings.setdefault(key, {}).setdefault(rater, score) != score:
                raise table.error(row, "an earlier row has this id and another score. Remove one.")
    return ratings
