"""All the grids of a comparison, in the order in which every format shows them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from vivid_exp.core.text import digest
from vivid_exp.render.cells import Cell, CellGrid, estimate_cell
from vivid_exp.render.grids import TableGrids
from vivid_exp.render.judge_grids import judge_grids
from vivid_exp.results.comparison import Comparison
from vivid_exp.scoring.metrics import Bounds


def sections(comparison: Comparison) -> list[tuple[str, CellGrid]]:
    """Each grid comes with its number."""
    found = [(f"O{number}", grid) for number, grid in enumerate(across_tables(comparison), start=1)]
    # In a sweep over judges, each judge has a table of one run, which the table of judges makes redundant.
    judged: set[int] = set()
    for subject in comparison.judges:
        if len(subject.judges) > 1:
            judged.update(judge.table for judge in subject.judges)
    for table in comparison.tables:
        first = table.runs[0]
        if table.table in judged and len(table.runs) == 1 and first.rated == first.total and not first.lapses:
            continue
        for place, grid in enumerate(TableGrids.of(table, comparison).in_order()):
            letter = chr(ord("a") + place - 1) if place else ""
            found.append((f"{table.table}{letter}", grid))
    found += [(f"J{number}", grid) for number, grid in enumerate(judge_grids(comparison), start=1)]
    label, opening = found[0]
    found[0] = (label, replace(opening, notes=[*opening.notes, *general_notes(comparison)]))
    return found


def general_notes(comparison: Comparison) -> list[str]:
    if not (race := comparison.race):
        return comparison.notes
    outcome = f"leads, and is not told apart from {'; '.join(race.undecided)}" if race.undecided else "is the best"
    told = (
        f"After {race.rounds} rounds, {race.best} {outcome}. The race paid for {race.spent_share:.0%} of the items, "
        f"and saved {1 - race.spent_share:.0%}. The same command without `until` pays only for the rest."
    )
    return [told, *comparison.notes]


def across_tables(comparison: Comparison) -> Iterator[CellGrid]:
    if overall := comparison.overall:
        tasks = list(overall[0].tasks)
        rows = [
            [
                Cell(system.name),
                Cell(str(system.rank)),
                estimate_cell(system, None),
                *(Cell(f"{system.tasks[task]:.3f}") for task in tasks),
            ]
            for system in overall
        ]
        title = f"Overall: the mean over {len(tasks)} tasks, each scaled from 0 to 1, and its 95% interval"
        yield CellGrid(f"overall-{digest(sorted(tasks))[:6]}", title, ["system", "rank", "overall", *tasks], rows)
    by_tables, keys = defaultdict(list), {table.table: table.key for table in comparison.tables}
    for rating in comparison.ratings:
        by_tables[tuple(rating.tables)].append(rating)
    for tables, ratings in by_tables.items():
        rows = [
            [Cell(rating.name), Cell(str(rating.rank)), estimate_cell(rating, Bounds(low=0, high=2000))]
            for rating in ratings
        ]
        key = f"{ratings[0].task}-{digest(sorted(keys[table] for table in tables))[:6]}-ratings"
        title = (
            f"{ratings[0].task}: Bradley–Terry ratings from tables {', '.join(map(str, tables))}, with 95% intervals"
        )
        yield CellGrid(key, title, ["answers", "rank", "rating"], rows)
