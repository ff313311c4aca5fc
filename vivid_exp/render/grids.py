"""A leaderboard as grids of cells, which every format then only has to draw."""

from collections.abc import Sequence
from dataclasses import dataclass

from vivid_exp.results.comparison import Leaderboard, RankedRun, RunPair
from vivid_exp.results.numbers import interval_text, number_text
from vivid_exp.scoring.scorer import Bounds
from vivid_exp.stats.estimates import Estimate

TIED, INCOMPLETE = "*", "!"
_MOST_PROMPTS = 4  # This many prompts stand side by side. With more, each run gets a row.


@dataclass(frozen=True)
class Cell:
    text: str
    mark: str = ""
    detail: str = ""
    best: bool = False


@dataclass(frozen=True)
class CellGrid:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


def title_of(table: Leaderboard) -> str:
    judge = f", judged by {table.judge}" if table.judge else ""
    return f"{table.task}: {table.headline} and its 95% interval{judge}"


def notes_of(table: Leaderboard) -> list[str]:
    tied = f"{TIED} The best, or not told apart from it (paired test with Holm's correction, p of 0.05 or more)."
    marks = [tied] if _is_contest(table) else []
    marks += [f"{INCOMPLETE} Incomplete."] if not all(run.complete for run in table.runs) else []
    return [*filter(None, [table.apart_because]), *marks, *table.notes]


def grids_of(table: Leaderboard, pairs: Sequence[RunPair]) -> list[CellGrid]:
    """The ranking comes first."""
    runs, best = table.runs, table.runs[0]
    grids = [_ranking(table), *further_grids(table)]
    if against := [pair for pair in pairs if pair.table == table.table and pair.a == best.name and best.rank]:
        names = {run.name: _name(run) for run in runs}
        lines = [
            [names[pair.b], estimate_cell(pair.estimate, table.bounds), Cell(f"{pair.n:,}"), p_cell(pair.p_adjusted)]
            for pair in against
        ]
        grids.append(
            CellGrid(f"The best ({best.name}) minus each other run", ["run", "difference", "n", "Holm p"], lines)
        )
    for group, labels in table.group_labels.items() if best.value is not None else ():
        found = [[run.groups.get(group, {}).get(label) for label in labels] for run in runs]
        lines = [
            [_name(run), *(Cell(_number(own.value if own else None, table)) for own in line)]
            for run, line in zip(runs, found, strict=True)
        ]
        counts = [Cell(f"{max(own.total for own in column if own):,}") for column in zip(*found, strict=True)]
        grids.append(CellGrid(f"{table.headline} by {group}", ["run", *labels], [*lines, [Cell("n"), *counts]]))
    return grids


def _ranking(table: Leaderboard) -> CellGrid:
    if len(table.prompts) > _MOST_PROMPTS:
        lines = [[Cell(run.name), *_score_and_count(run, table)] for run in table.runs]
        return CellGrid(title_of(table), ["run", table.headline, "n"], lines)
    by_place = {(run.model, run.prompt): run for run in table.runs}
    lines = [
        [Cell(model), *(cell for own in table.prompts for cell in _score_and_count(by_place.get((model, own)), table))]
        for model in dict.fromkeys(run.model for run in table.runs)
    ]
    return CellGrid(title_of(table), ["model", *(text for prompt in table.prompts for text in (prompt, "n"))], lines)


def further_grids(table: Leaderboard) -> list[CellGrid]:
    """The mean as people would have given it; and for models that are judges, all their metrics and their cost."""
    runs, grids = table.runs, []

    def cells(run: RankedRun, *names: str) -> list[Cell]:
        return [_name(run), *(estimate_cell(run.metrics.get(name), table.bounds) for name in names)]

    if any("corrected_mean" in run.metrics for run in runs):
        lines = [[*cells(run, table.headline, "corrected_mean"), Cell(f"{run.rated:,}")] for run in runs]
        grids.append(
            CellGrid("The mean, corrected by people's ratings", ["run", "judge's mean", "corrected", "rated"], lines)
        )
    if table.scores_like_people:
        names = ("mean", "kendall", "spearman", "pearson")
        lines = [[*cells(run, *names), Cell(f"{run.tokens['model']:,}")] for run in runs]
        grids.append(CellGrid("Scorers against people", ["run", *names, "tokens"], lines))
    return grids


def estimate_cell(estimate: Estimate | None, bounds: Bounds | None) -> Cell:
    if not estimate:
        return Cell("-")
    interval = interval_text(estimate, bounds)
    return Cell(number_text(estimate.value, bounds), detail=interval and f"({interval})")


def p_cell(p: float | None) -> Cell:
    return Cell("-" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}")


def _is_contest(table: Leaderboard) -> bool:
    return sum(bool(run.rank) for run in table.runs) > 1


def _name(run: RankedRun) -> Cell:
    return Cell(run.name, "" if run.complete else INCOMPLETE)


def _number(value: float | None, table: Leaderboard) -> str:
    return "-" if value is None else number_text(value, table.bounds)


def _score_and_count(run: RankedRun | None, table: Leaderboard) -> tuple[Cell, Cell]:
    if not run:
        return Cell("-"), Cell("-")
    mark = INCOMPLETE if not run.complete else TIED if run.tied_with_best and _is_contest(table) else ""
    score = estimate_cell(run.estimate, table.bounds)
    count = f"{run.scored:,}" + ("" if run.scored == run.total else f"/{run.total:,}")
    return Cell(score.text, mark, score.detail, best=run.rank == 1 and _is_contest(table)), Cell(count)
