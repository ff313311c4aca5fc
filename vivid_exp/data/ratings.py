"""People's ratings. A rating belongs to an answer's text, not to a run or a row."""

import json
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypeVar

from pydantic import BaseModel

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import note_file
from vivid_exp.core.text import compose, digest, fitted, fold
from vivid_exp.core.transcripts import Scale
from vivid_exp.data.tables import Row, Table

AGREEMENT_FILE = "agreement.json"
STAMP_LENGTH = 4
T = TypeVar("T")
# The first release drew answers and not items. Its ids have no `i`, and no seed where that was 0.
_ID = re.compile(
    r"(?P<key>r_[0-9a-f]{12})(?:_(?P<by_item>i?)(?P<seed>\d+))?(?:_p(?P<part>\d+))?"
    r"(?:_j(?P<judges>[0-9a-f]*))?(?:_c(?P<criterion>\d+)of(?P<criteria>\d+))?"
)
_SUMS = {"total", "sum", "mean", "average", "tổng", "tổng cộng", "trung bình", "합계", "평균", "合计", "总计", "平均"}


@dataclass(frozen=True)
class Draw:
    """A stretch of one random order of the answers. Each rater's part of a draw is a stretch of its own."""

    seed: int
    by_item: bool = True
    part: int = 0


@dataclass(frozen=True)
class RowId:
    """What the `id` of a sheet's row says."""

    key: str
    draw: Draw
    judges: frozenset[str] | None  # These are the stamps of the judges whose runs the sheet was drawn from.
    criterion: tuple[int, int] | None = None  # A checklist's row has its criterion's number, and their count.

    def __str__(self) -> str:
        part = f"_p{self.draw.part}" if self.draw.part else ""
        criterion = "_c{}of{}".format(*self.criterion) if self.criterion else ""
        return f"{self.key}_i{self.draw.seed}{part}_j{''.join(sorted(self.judges or ()))}{criterion}"

    @classmethod
    def parse(cls, text: str) -> Self | None:
        match = _ID.fullmatch(text.strip())
        if not match:
            return None
        draw = Draw(int(match["seed"] or 0), bool(match["by_item"]), int(match["part"] or 0))
        judges = None if match["judges"] is None else frozenset(re.findall("." * STAMP_LENGTH, match["judges"]))
        criterion = (int(match["criterion"]), int(match["criteria"])) if match["criterion"] else None
        return cls(match["key"], draw, judges, criterion)


@dataclass
class Rating:
    """All that people have said of one answer. Each mapping is by rater."""

    scores: dict[str, float] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)
    # Where people chose words, the score follows from these.
    labels: dict[str, list[str]] = field(default_factory=dict)
    # These judges existed before the rating. An earlier release's sheets do not say.
    drawn_for: list[str] | None = None

    def joined_by(self, other: "Rating", raters: Collection[str]) -> "Rating":
        """This rating, with what these raters have said in another."""

        def theirs(by_rater: Mapping[str, T]) -> dict[str, T]:
            return {rater: said for rater, said in by_rater.items() if rater in raters}

        return Rating(
            theirs(other.scores) | self.scores,
            theirs(other.comments) | self.comments,
            theirs(other.labels) | self.labels,
            self.drawn_for,
        )


class Rounds(BaseModel):
    """What is known of how a run's ratings were collected."""

    rounds: int = 1
    named_raters: list[str] = []  # Any other rater is known only by a file's name.


@dataclass(frozen=True)
class Sheets:
    ratings: dict[str, Rating]  # These are by the answer's key.
    draws: Sequence[tuple[Draw, frozenset[str]]]  # Each draw comes with the keys that it drew, rated or not.
    # Sheets that share rows are one round. Each round has the keys of its rows.
    rounds: Sequence[frozenset[str]] = ()
    collected: Rounds = field(default_factory=lambda: Rounds(rounds=0))  # These rounds come before those of the sheets.
    raters: frozenset[str] = frozenset()  # These are the sheets' raters, named or not.
    shown: Mapping[str, str] = field(default_factory=dict)  # Each row has its `prediction` here, by its key.
    # A run's kept ratings say which of its records were drawn. That holds only for a run with the same answers.
    drawn_by_answers: Mapping[str | None, Sequence[int]] = field(default_factory=dict)

    @property
    def listed(self) -> set[str]:
        return {key for _, keys in self.draws for key in keys}

    @property
    def rated(self) -> set[str]:
        return {key for key, rating in self.ratings.items() if rating.scores}


class RatingsFile(BaseModel):
    """The ratings in agreement.json. Each mapping is by the answer's key."""

    answers_sha256: str | None = None
    scale: Scale | None = None
    agreement: Rounds | None = None
    ratings: dict[str, dict[str, float]]
    comments: dict[str, dict[str, str]] = {}
    labels: dict[str, dict[str, list[str]]] = {}
    drawn_for: dict[str, list[str]] = {}
    drawn: list[int] = []  # These are the places of the records that were drawn at random.

    def of(self, key: str) -> Rating:
        return Rating(
            self.ratings.get(key, {}), self.comments.get(key, {}), self.labels.get(key, {}), self.drawn_for.get(key)
        )


def is_shown_first(key: str) -> bool:
    """Whether a sheet of pairs shows the tested model's answer as A. The key is a hash, so this is a coin's toss."""
    return int(key[-1], 16) < 8


def text_key(fields: Iterable[str], answer: str) -> str:
    """Return an answer's key, which reveals neither the model nor the run, and survives a spreadsheet."""
    return f"r_{digest([' '.join(compose(fitted(text)).split()) for text in (*fields, answer)])[:12]}"


def answer_key(item_id: str, fields: Iterable[str], answer: str) -> str:
    """Return an answer's key. An item that was read from a sheet already has the key in its id."""
    match = _ID.fullmatch(item_id)
    return match["key"] if match else text_key(fields, answer)


def number_in(table: Table, row: Row, column: str, scale: Scale | None = None) -> float | None:
    """Read a cell as a number, or return None if it is blank."""
    cell = compose(row.get(column) or "").replace("．", ".")
    if not cell:
        return None
    number = finite_number(cell)
    if number is None:
        raise table.error(row, f"{column} is {cell!r}, not a number. Correct it, or leave it blank.")
    if scale and number not in scale:
        raise table.error(row, f"{column} is {cell}, outside {scale.low} to {scale.high}.")
    return number


def finite_number(cell: str) -> float | None:
    if re.fullmatch(r"[1-9]\d{,2},\d{3}", cell):  # The comma in 1,234 could mark either thousands or decimals.
        return None
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def refuse_a_row_of_totals(table: Table) -> None:
    last = table.rows[-1]
    first_cell = next(iter(last.cells.values()), None)
    label = fold(first_cell or "")
    if label in _SUMS:
        raise table.error(last, f"this row, {label!r}, seems to sum up the others. Remove it, or rename it.")


def read_kept_ratings(path: Path, scale: Scale) -> Sheets:
    """The ratings that `agree` has kept in a run's agreement.json, for a run that finishes or repeats that one."""
    note_file(path, is_wording=True)
    try:
        kept = RatingsFile.model_validate(json.loads(path.read_bytes()))
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot read the ratings in {path}: {error!r}") from error
    if (kept.scale or scale) != scale:
        raise ConfigError(f"The ratings in {path} are not on this run's scale. Set task.ratings=null.")
    ratings = {key: kept.of(key) for key in {**kept.ratings, **kept.comments}}
    return Sheets(ratings, [], [], kept.agreement or Rounds(), drawn_by_answers={kept.answers_sha256: kept.drawn})
