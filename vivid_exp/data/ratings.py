"""People's ratings, from filled sheets. A rating belongs to an answer's text, not to a run or a row."""

import glob
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from pathlib import Path

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import note_file
from vivid_exp.core.text import compose, digest, fitted, fold, from_cell, normalise
from vivid_exp.core.transcripts import Scale
from vivid_exp.data.columns import find_column
from vivid_exp.data.tables import Layout, Row, Table, read_table

AGREEMENT_FILE = "agreement.json"
Ratings = dict[str, dict[str, float]]  # Ratings are indexed by the answer's key, then by rater.
# A row's id is the answer's key, then `_i` and the draw's seed. The first release drew answers and not items. Its ids
# have no `i`, and no seed where that was 0.
_ID = re.compile(r"(r_[0-9a-f]{12})(?:_(i?)(\d+))?")
_SHEETS = (".xlsx", ".csv", ".tsv")
_SUMS = {"total", "sum", "mean", "average", "tổng", "tổng cộng", "trung bình", "합계", "평균", "合计", "总计", "平均"}


@dataclass(frozen=True)
class Draw:
    """One random choice of the answers to rate."""

    seed: int
    by_item: bool = True

    def id_of(self, key: str) -> str:
        return f"{key}_i{self.seed}"


@dataclass(frozen=True)
class Sheets:
    ratings: Ratings
    comments: dict[str, dict[str, str]]  # These are indexed as the ratings are.
    draws: Sequence[tuple[Draw, frozenset[str]]]  # Each draw comes with the keys that it drew, rated or not.
    # A run's kept ratings say which of its records were drawn. That holds only for a run with the same answers.
    drawn_by_answers: Mapping[str | None, Sequence[int]] = field(default_factory=dict)

    @property
    def listed(self) -> set[str]:
        return {key for _, keys in self.draws for key in keys}


def is_shown_first(key: str) -> bool:
    """Whether a sheet of pairs shows the tested model's answer as A. The key is a hash, so this is a coin's toss."""
    return int(key[-1], 16) < 8


def text_key(fields: Iterable[str], answer: str) -> str:
    """Return an answer's key, which reveals neither the model nor the run, and survives a spreadsheet."""
    return f"r_{digest([' '.join(compose(fitted(text)).split()) for text in (*fields, answer)])[:12]}"


def answer_key(item_id: str, fields: Iterable[str], answer: str) -> str:
    """Return an answer's key. An item that was read from a sheet already has the key in its id."""
    match = _ID.fullmatch(item_id)
    return match[1] if match else text_key(fields, answer)


def is_sheet(table: Table) -> bool:
    return any(_id_in(table, row) for row in table.rows)


def number_in(table: Table, row: Row, column: str, scale: Scale | None = None) -> float | None:
    """Read a cell as a number, or return None if it is blank."""
    cell = compose(row.get(column) or "").replace("．", ".")
    if not cell:
        return None
    number = _finite_number(cell)
    if number is None:
        raise table.error(row, f"{column} is {cell!r}, not a number. Correct it, or leave it blank.")
    if scale and number not in scale:
        raise table.error(row, f"{column} is {cell}, outside {scale.low} to {scale.high}.")
    return number


def _finite_number(cell: str) -> float | None:
    if re.fullmatch(r"[1-9]\d{,2},\d{3}", cell):  # The comma in 1,234 could mark either thousands or decimals.
        return None
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _choice_in(table: Table, row: Row, column: str) -> float | None:
    """Answer A's score, from the letter of the better answer."""
    cell = normalise(row.get(column) or "").strip().casefold()
    if cell not in ("", "a", "b", "tie"):
        raise table.error(row, f"{column} is {cell!r}, not A, B or tie. Correct it, or leave it blank.")
    return {"a": 1.0, "b": 0.0, "tie": 0.5}.get(cell)


def refuse_a_row_of_totals(table: Table) -> None:
    last = table.rows[-1]
    first_cell = next(iter(last.cells.values()), None)
    label = fold(first_cell or "")
    if label in _SUMS:
        raise table.error(last, f"this row, {label!r}, seems to sum up the others. Remove it, or rename it.")


def find_sheets(given: Sequence[str | Path]) -> list[Path]:
    """Expand files, folders and glob patterns into the paths of rating sheets."""
    found: dict[Path, Path] = {}
    for entry in given:
        name = Path(entry).expanduser()
        if name.is_dir():  # Excel keeps a ~$ lock file beside an open workbook.
            paths = [path for path in name.iterdir() if path.suffix.lower() in _SHEETS and path.name[0] not in "~."]
        elif name.exists():
            paths = [name]
        else:
            paths = list(map(Path, glob.glob(str(name))))  # noqa: PTH207
        if not paths:
            raise ConfigError(f"There is no sheet of ratings at {name}.")
        found |= {path.resolve(): path for path in sorted(paths)}
    return list(found.values())


def read_kept_ratings(path: Path, scale: Scale) -> Sheets:
    """The ratings that `agree` has kept in a run's agreement.json, for a run that finishes or repeats that one."""
    note_file(path, is_wording=True)
    try:
        kept = json.loads(path.read_bytes())
        ratings: Ratings = {}
        for key, by_rater in kept["ratings"].items():
            ratings[key] = {rater: float(score) for rater, score in by_rater.items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ConfigError(f"Cannot read the ratings in {path}: {error!r}") from error
    if (kept.get("scale") or asdict(scale)) != asdict(scale):
        raise ConfigError(f"The ratings in {path} are not on this run's scale. Set task.ratings=null.")
    return Sheets(ratings, kept.get("comments", {}), [], {kept.get("answers_sha256"): kept.get("drawn") or []})


def read_sheets(
    paths: Sequence[Path],
    scale: Scale,
    layout: Layout,
    of_pairs: bool = False,
    raters: Mapping[Path, str] | None = None,
) -> Sheets:
    """Each column whose name starts with `score` is one rater. `raters` may name the person who filled a file."""
    tables = {
        path: read_table(path, replace(layout, names=("id", "score"), member=None, sheet=None, needed=[["id"]]))
        for path in paths
    }
    scores = {path: _scores_in(table, scale, of_pairs) for path, table in tables.items()}
    rated_keys = {path: {key for key, _ in scores[path]} for path in tables}
    names = _names_of_raters(rated_keys, raters or {})
    found = Sheets({}, {}, [])
    # Draws are kept for each file and for all files together (None), because raters may split one draw.
    draws: dict[tuple[Path | None, Draw], set[str]] = defaultdict(set)
    for path, table in tables.items():
        several = len(_score_columns(table)) > 1
        for (key, column), score in scores[path].items():
            rater = f"{names[path]}: {column}" if several else names[path]
            if found.ratings.setdefault(key, {}).setdefault(rater, score) != score:
                raise ConfigError(f"{rater} gave {key} two different scores, the second in {path}. Remove one.")
        for row in table.rows:
            match = _id_in(table, row)
            if not match:
                continue
            key, item_mark, seed = match.groups()
            draw = Draw(int(seed or 0), by_item=bool(item_mark))
            draws[path, draw].add(key)
            draws[None, draw].add(key)
            if comment := compose(from_cell(row.get(find_column(table, "comment") or "") or "")):
                found.comments.setdefault(key, {})[names[path]] = comment
    return replace(found, draws=[(draw, frozenset(keys)) for (_, draw), keys in draws.items()])


def _id_in(table: Table, row: Row) -> re.Match[str] | None:
    return _ID.fullmatch((row.get(find_column(table, "id") or "") or "").strip())


def _score_columns(table: Table) -> list[str]:
    return [name for name in table.columns if fold(name).startswith("score")]


def _scores_in(table: Table, scale: Scale, of_pairs: bool) -> dict[tuple[str, str], float]:
    """The scores by the answer's key and the column."""
    columns = _score_columns(table)
    if not (columns and is_sheet(table)):
        raise ConfigError(f"{table.path} is not a sheet from the `sheet` command: it needs that `id` and a `score`.")
    found: dict[tuple[str, str], float] = {}
    for row, column in product(table.rows, columns):
        score = _choice_in(table, row, column) if of_pairs else number_in(table, row, column, scale)
        if score is None:
            continue
        match = _id_in(table, row)
        if not match:
            raise table.error(row, "this row has a score, but its id is missing or changed. Copy it back.")
        key = match[1]
        if of_pairs and not is_shown_first(key):  # The score is answer A's, and the tested model's answer was B.
            score = 1 - score
        if found.setdefault((key, column), score) != score:
            raise table.error(row, "an earlier row has this id and another score. Remove one.")
    return found


def _names_of_raters(rated: Mapping[Path, set[str]], given: Mapping[Path, str]) -> dict[Path, str]:
    """The rater of each file: the one that the user gave, or else one that is named after that rater's first file.

    One person may fill several files, but rates no answer twice. If the user named no rater and no answer is in two
    files, all the files are one rater's. Otherwise the same test groups the files whose names differ only in digits.
    """

    def are_disjoint(paths: Sequence[Path]) -> bool:
        keys = [key for path in paths for key in rated[path]]
        return len(keys) == len(set(keys))

    def letters_of(path: Path) -> str:
        return re.sub(r"[\d\W_]", "", path.stem)

    unnamed = [path for path in rated if path.resolve() not in given]
    first_file = {}
    for path in unnamed:
        alike = [other for other in unnamed if letters_of(other) == letters_of(path)]
        if not given and are_disjoint(unnamed):
            first_file[path] = unnamed[0]
        elif are_disjoint(alike):
            first_file[path] = alike[0]
        else:
            first_file[path] = path

    stems = [path.stem for path in set(first_file.values())]
    names = {}
    for path in rated:
        if path in first_file:
            first = first_file[path]
            names[path] = first.stem if stems.count(first.stem) == 1 else str(first)
        else:
            names[path] = given[path.resolve()]
    return names
