"""Reading the sheets that people have filled."""

import glob
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.text import compose, digest, fold, from_cell, normalise
from vivid_exp.core.transcripts import Scale
from vivid_exp.data.checklists import CRITERION_WORDS, checklist_score
from vivid_exp.data.columns import find_column
from vivid_exp.data.ratings import Draw, Rating, Rounds, RowId, Sheets, is_shown_first, number_in
from vivid_exp.data.tables import Layout, Row, Table, read_table

RATER_COLUMN = "rated by"  # No role can have this name.
_SUFFIXES = (".xlsx", ".csv", ".tsv")


@dataclass(frozen=True)
class RatingForm:
    """What a rater writes in a row: a number on the `scale`, or else one of the `words`, each of which has a score."""

    scale: Scale
    words: Mapping[str, float] = field(default_factory=dict)
    of_pairs: bool = False
    of_criteria: bool = False

    def read(self, table: Table, row: Row, column: str) -> str | float | None:
        """The word or the number in a cell, or None if it is blank."""
        if not self.words:
            return number_in(table, row, column, self.scale)
        cell = normalise(row.get(column) or "").strip()
        word = next((word for word in self.words if spelling(word) == spelling(cell)), None)
        if cell and word is None:
            raise table.error(row, f"{column} is {cell!r}, not {self.allowed}. Correct it, or leave it blank.")
        return word

    @property
    def allowed(self) -> str:
        if not self.words:
            return f"a whole number from {self.scale.low} to {self.scale.high}"
        *others, last = self.words
        return f"{', '.join(others)} or {last}"


def spelling(word: str) -> str:
    return " ".join(normalise(word).casefold().replace("_", " ").split())


def is_sheet(table: Table) -> bool:
    return any(id_in(table, row) for row in table.rows)


def id_in(table: Table, row: Row) -> RowId | None:
    return RowId.parse(_cell(table, row, "id"))


def _cell(table: Table, row: Row, name: str) -> str:
    return compose(from_cell(row.get(find_column(table, name) or "") or ""))


def _score_columns(table: Table) -> list[str]:
    return [name for name in table.columns if fold(name).startswith("score")]


def find_sheets(given: Sequence[str | Path]) -> list[Path]:
    """Expand files, folders and glob patterns into the paths of rating sheets."""
    found: dict[Path, Path] = {}
    for entry in given:
        name = Path(entry).expanduser()
        if name.is_dir():  # Excel keeps a ~$ lock file beside an open workbook.
            paths = [path for path in name.iterdir() if path.suffix.lower() in _SUFFIXES and path.name[0] not in "~."]
        elif name.exists():
            paths = [name]
        else:
            paths = list(map(Path, glob.glob(str(name))))  # noqa: PTH207
        if not paths:
            raise ConfigError(f"There is no sheet of ratings at {name}.")
        found |= {path.resolve(): path for path in sorted(paths)}
    return list(found.values())


def _read(path: Path, layout: Layout, needed: str) -> Table:
    return read_table(
        path, replace(layout, names=("id", "score", needed), member=None, sheet=None, needed=[[needed]], header=())
    )


def read_sheets(
    paths: Sequence[Path],
    form: RatingForm,
    layout: Layout,
    raters: Mapping[Path, str] | None = None,
    known_names: Sequence[str] = (),
) -> Sheets:
    """Each column whose name starts with `score` is one rater. `raters` may name the person who filled a file."""
    ratings: dict[str, Rating] = defaultdict(Rating)
    # Draws are kept for each file and for all files together (None), because raters may split one draw.
    draws: dict[tuple[Path | None, Draw], set[str]] = defaultdict(set)
    rounds: list[frozenset[str]] = []
    named: set[str] = set()
    everyone: set[str] = set()
    shown: dict[str, str] = {}
    for path in paths:
        table = _read(path, layout, "id")
        if not (_score_columns(table) and is_sheet(table)):
            raise ConfigError(f"{path} is not a sheet from the `sheet` command: it needs that `id` and a `score`.")
        given_name = (raters or {}).get(path.resolve()) or _name_on(table)
        if given_name:  # A name is the same in any case.
            given_name = next(
                (known for known in [*known_names, *named] if fold(known) == fold(given_name)), given_name
            )
        name = given_name or (path.stem if [other.stem for other in paths].count(path.stem) == 1 else str(path))
        shown |= {row_id.key: _cell(table, row, "prediction") for row in table.rows if (row_id := id_in(table, row))}
        for (key, column), (score, labels) in _scores_in(table, form).items():
            rater = f"{name}: {column}" if len(_score_columns(table)) > 1 else name
            rating = ratings[key]
            if rating.scores.setdefault(rater, score) != score or rating.labels.get(rater, labels) != labels:
                raise ConfigError(f"{rater} gave {key} two different scores, the second in {path}. Remove one.")
            if labels:
                rating.labels[rater] = labels
            everyone.add(rater)
            if given_name:
                named.add(rater)
        keys = _add_rows(table, name, ratings)
        for draw, drawn in keys.items():
            draws[path, draw] |= drawn
            draws[None, draw] |= drawn
        on_sheet = frozenset().union(*keys.values())
        joined = [earlier for earlier in rounds if earlier & on_sheet]
        rounds = [*(earlier for earlier in rounds if earlier not in joined), on_sheet.union(*joined)]
    stretches = [(draw, frozenset(drawn)) for (_, draw), drawn in draws.items()]
    return Sheets(
        dict(ratings), stretches, rounds, Rounds(rounds=0, named_raters=sorted(named)), frozenset(everyone), shown
    )


def judges_on(path: Path, layout: Layout) -> set[str]:
    """The stamps of the judges whose runs a sheet was drawn from."""
    table = _read(path, layout, "id")
    return {stamp for row in table.rows if (row_id := id_in(table, row)) for stamp in row_id.judges or ()}


def _name_on(table: Table) -> str | None:
    names = list(dict.fromkeys(filter(None, (_cell(table, row, RATER_COLUMN) for row in table.rows))))
    if len(names) > 1:
        raise ConfigError(f"{table.path} is rated by both {names[0]} and {names[1]}. Give each a file of their own.")
    return names[0] if names else None


def _add_rows(table: Table, rater: str, ratings: dict[str, Rating]) -> dict[Draw, set[str]]:
    """Adds the rows' comments, and the judges that they were drawn for. Returns the keys of each draw."""
    keys = defaultdict(set)
    for row in table.rows:
        row_id = id_in(table, row)
        if not row_id:
            continue
        keys[row_id.draw].add(row_id.key)
        rating = ratings[row_id.key]
        if row_id.judges is not None:  # An answer that was on an earlier sheet is no fresher for being on a later one.
            earlier = row_id.judges if rating.drawn_for is None else rating.drawn_for
            rating.drawn_for = sorted(row_id.judges.intersection(earlier))
        comment = _cell(table, row, "comment")
        if comment and comment not in rating.comments.get(rater, "").split("\n"):
            rating.comments[rater] = f"{rating.comments.get(rater, '')}\n{comment}".lstrip()
    return keys


def _scores_in(table: Table, form: RatingForm) -> dict[tuple[str, str], tuple[float, list[str]]]:
    """Each score, with the words that it follows from, by the answer's key and the column."""
    filled: dict[tuple[str, str], dict[tuple[int, int] | None, tuple[Row, str | float]]] = defaultdict(dict)
    for row, column in product(table.rows, _score_columns(table)):
        value = form.read(table, row, column)
        if value is None:
            continue
        row_id = id_in(table, row)
        if not row_id or bool(row_id.criterion) != form.of_criteria:
            raise table.error(row, "this row has a score, but its id is missing or changed. Copy it back.")
        if filled[row_id.key, column].setdefault(row_id.criterion, (row, value))[1] != value:
            raise table.error(row, "an earlier row has this id and another score. Remove one.")
    found = {}
    for (key, column), rows in filled.items():
        if form.of_criteria:
            if rated := _checklist_rating(table, rows):
                found[key, column] = rated
            continue
        _, value = rows[None]
        if not isinstance(value, str):
            found[key, column] = value, []
        elif form.of_pairs:  # The word is about answer A, which need not be the tested model's.
            found[key, column] = form.words[value] if is_shown_first(key) else 1 - form.words[value], []
        else:
            found[key, column] = form.words[value], [value]
    return found


def _checklist_rating(
    table: Table, rows: Mapping[tuple[int, int] | None, tuple[Row, str | float]]
) -> tuple[float, list[str]] | None:
    """An answer is rated once all its criteria are."""
    numbers = sorted(filter(None, rows))
    if len(numbers) < numbers[0][1]:
        return None
    points, words = [], []
    for row, word in map(rows.__getitem__, numbers):
        if (number := number_in(table, row, find_column(table, "points") or "")) is None:
            raise table.error(row, "this row has lost its `points`. Copy them back.")
        points.append(number)
        words.append(str(word))
    return checklist_score(points, [CRITERION_WORDS[word] for word in words]), words


@dataclass(frozen=True)
class RatedExample:
    """One row of a sheet, with what each of its raters wrote."""

    texts: Mapping[str, str]  # These are by column.
    verdicts: list[str] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)


def read_examples(
    paths: Sequence[Path], form: RatingForm, columns: Sequence[str], layout: Layout
) -> list[RatedExample]:
    """The rated rows of sheets, or of any tables that have these columns and a `score`."""
    examples: dict[tuple[str, ...], RatedExample] = {}
    for path in paths:
        table = _read(path, layout, columns[-1])
        if lacking := [name for name in columns if not find_column(table, name)]:
            raise ConfigError(
                f"{path} has no column {lacking[0]}. The judge's examples come from a sheet of this task."
            )
        for row in table.rows:
            values = [form.read(table, row, column) for column in _score_columns(table)]
            verdicts = [value if isinstance(value, str) else f"{value:g}" for value in values if value is not None]
            if not verdicts:
                continue
            texts = {name: _cell(table, row, name) for name in columns}
            example = examples.setdefault(tuple(texts.values()), RatedExample(texts))
            example.verdicts.extend(verdicts)
            example.comments.extend(filter(None, [_cell(table, row, "comment")]))
    if not examples:
        raise ConfigError(f"No score has been filled in yet, in {', '.join(map(str, paths))}.")
    # Sorting a sheet, or naming the files in another order, must not change the prompts.
    return [
        RatedExample(example.texts, sorted(example.verdicts), sorted(example.comments))
        for _, example in sorted(examples.items(), key=lambda entry: digest(entry[0]))
    ]
