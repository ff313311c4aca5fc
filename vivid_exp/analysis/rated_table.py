"""A judge's agreement with people, from any table that has a column for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vivid_exp.analysis.agree import Agreements, judge_differences
from vivid_exp.analysis.draws import skipping_warning
from vivid_exp.analysis.panels import panel_against_people
from vivid_exp.analysis.people import Rated, add_groups, against_people
from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.core.progress import with_progress
from vivid_exp.core.text import compose, shortened
from vivid_exp.data import tables
from vivid_exp.data.columns import find_column
from vivid_exp.data.ratings import Rounds, finite_number, number_in, refuse_a_row_of_totals
from vivid_exp.data.sheets import spelling
from vivid_exp.data.tables import Layout, Table, read_table
from vivid_exp.results.agreement import JudgeAgreement, RatedAnswer
from vivid_exp.stats.agreement import Row

_MOST_LABELS = 50


@dataclass(frozen=True)
class ScoreColumns:
    judges: Sequence[str]
    people: Sequence[str]
    cluster: str | None = None
    groups: Sequence[str] = ()


def agree_in_table(path: Path, named: ScoreColumns, layout: Layout, epsilon: float) -> Agreements:
    table = read_table(path, layout)
    columns = _found_in(table, named)
    refuse_a_row_of_totals(table)
    labels = _labels(table, columns)
    results = []
    rows = {}
    for judge in with_progress(columns.judges, "Agreement by judge"):
        rated, skipped = _rated_rows(table, judge, columns, labels)
        rows[judge] = {item.answer.id: item.row for item in rated}
        found = against_people(rated, Rounds(named_raters=list(columns.people)), epsilon=epsilon)
        if not found:
            raise ConfigError(f"No row of {path} has both a score in {judge} and one in {' or '.join(columns.people)}.")
        add_groups(found, rated)
        warning = skipping_warning([item.row.judge for item in rated], skipped, on_sheets=False)
        found.warnings = [warning] if warning else []
        notes = []
        if left_out := len(table.rows) - found.n:
            notes.append(f"{left_out} of {len(table.rows)} rows lack one of the two scores, and are left out.")
        results.append(JudgeAgreement(**dict(found), judge=judge, notes=notes))
    panels = [panel_against_people(rows)] if len(rows) > 1 and not labels else []
    return Agreements(results, panels, judge_differences(rows))


def _found_in(table: Table, named: ScoreColumns) -> ScoreColumns:
    def column(name: str) -> str:
        found = find_column(table, name)
        if not found:
            raise ConfigError(f"{table.path} has no column {name}. {suggest(name, table.columns)}")
        return found

    judges, people, groups = (list(map(column, names)) for names in (named.judges, named.people, named.groups))
    if len({*judges, *people}) < len(judges) + len(people):
        raise ConfigError("Each --judge and each --human must name a different column.")
    return ScoreColumns(judges, people, column(named.cluster) if named.cluster else None, groups)


def _labels(table: Table, columns: ScoreColumns) -> dict[str, str]:
    """The labels by their plain spelling. There are none if any score is a number: a word among those is a fault."""
    by_side = [
        sorted({cell for row in table.rows for name in names if (cell := compose(row.get(name) or ""))})
        for names in (columns.judges, columns.people)
    ]
    cells = [*by_side[0], *by_side[1]]
    if any(finite_number(cell) is not None for cell in cells):
        return {}
    labels = {spelling(cell): cell for cell in reversed(cells)}
    if len(labels) > _MOST_LABELS:
        raise ConfigError(f"The scores in {table.path} are {len(labels)} different texts, and so are no labels.")
    if all(by_side) and set(map(spelling, by_side[0])).isdisjoint(map(spelling, by_side[1])):
        examples = f"{shortened(by_side[0][0])!r} and {shortened(by_side[1][0])!r}"
        raise ConfigError(f"In {table.path}, the judge and people share no label, as with {examples}. Use one set.")
    return dict(sorted(labels.items()))


def _rated_rows(
    table: Table, judge: str, columns: ScoreColumns, labels: dict[str, str]
) -> tuple[list[Rated], list[float]]:
    """The rows that have both scores, and the judge's scores of those that people left blank."""
    names = tuple(labels.values())
    places = {label: float(place) for place, label in enumerate(labels)}

    def score_in(row: tables.Row, column: str) -> float | None:
        return places.get(spelling(row.get(column) or "")) if labels else number_in(table, row, column)

    def shown(score: float) -> float | str:
        return names[int(score)] if labels else score

    others = [name for name in table.columns if name not in (*columns.judges, *columns.people)]
    rated: list[Rated] = []
    skipped = []
    for row in table.rows:
        score = score_in(row, judge)
        ratings = {rater: rating for rater in columns.people if (rating := score_in(row, rater)) is not None}
        if score is None:
            continue
        if not ratings:
            skipped.append(score)
            continue
        # Resampling orders the clusters by name, so a name must not depend on the skipped lines above its row.
        cluster = row.get(columns.cluster or "") or f"row {len(rated):09}"
        answer = RatedAnswer(
            id=f"line {row.line}",
            score=shown(score),
            ratings={rater: shown(rating) for rater, rating in ratings.items()},
            inputs={name: shortened(cell) for name in others if (cell := row.get(name))},
        )
        groups = {
            name: [part for part in map(compose, (row.get(name) or "").split(";")) if part] for name in columns.groups
        }
        rated.append(Rated(answer, Row(cluster, score, tuple(ratings.values()), names), groups))
    return rated, skipped
