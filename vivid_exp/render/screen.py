"""A comparison in one screen of a terminal: its finding, its grid, and what needs attention."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from vivid_exp.render.attention import needing_attention
from vivid_exp.render.cells import INCOMPLETE, TIED, Cell, CellGrid, estimate_cell, shortened
from vivid_exp.render.console import WIDTH, Block, cells_table, height, paragraph, show, width
from vivid_exp.render.grids import TableGrids, across_tables
from vivid_exp.render.judge_grids import judge_grids
from vivid_exp.results.comparison import Comparison, Leaderboard, System
from vivid_exp.results.saved_run import SavedRun

_MOST_LINES = 40
_MOST_ROWS = 16
_LONGEST_NAME = 44
_LONGEST_ALONE = 68  # A name has this room beside a single score.


def print_screen(comparison: Comparison, runs: Sequence[SavedRun], lines_after: int) -> None:
    """`lines_after` is how many lines the caller has yet to print."""
    main = comparison.main_table
    first, *others = _grids(comparison)
    opening: Block = ["", paragraph(comparison.finding, "bold", most_lines=6), *first]
    room = _MOST_LINES - lines_after - height(opening) - 1
    notes = needing_attention(main, comparison, runs)
    replaced = {change.from_table for change in comparison.judge_changes}  # A newer judge has the same answers.
    for table in comparison.tables:
        if table is not main and table.table not in replaced:
            own = (note for note in needing_attention(table, comparison, runs) if note not in notes)
            notes += [f"Table {table.table}: {note}" for note in own]
    attention = _attention(notes, room)
    room -= height(attention)
    further: Block = []
    for place, block in enumerate(others):
        if height(further) + height(block) + 2 > room:
            attention += ["", f"Further tables, in leaderboard.md and the report: {len(others) - place}."]
            break
        further += block
    show([*opening, *further, *attention, ""])


def _attention(notes: Sequence[str], room: int) -> Block:
    block: Block = ["", paragraph("Needs attention", "bold yellow")] if notes else []
    for place, note in enumerate(notes):
        free = room - 3 - height(block)  # The further tables may need two lines, and the notice below one.
        lines = paragraph(note, bullet="- ", most_lines=min(3, max(1, free)))
        if height([lines]) > free:
            rest = f"And {len(notes) - place} more, in the report" if place else f"Notes in the report: {len(notes)}"
            return [*block, f"- {rest}."]
        block.append(lines)
    return block


def _grids(comparison: Comparison) -> Iterator[Block]:
    """The grid that the finding is about comes first."""
    main = comparison.main_table
    if comparison.leads_with_overall:
        yield _block(next(across_tables(comparison)))
    elif len(comparison.systems_in(main)) == 1 and any(len(found.judges) > 1 for found in comparison.judges):
        yield _block(replace(next(judge_grids(comparison)), notes=()))
    for table in sorted(comparison.tables, key=lambda table: table is not main):
        yield _block(_ranking(table, comparison))
        if table is main and table.further_metrics:
            yield _block(next(TableGrids.of(table, comparison).further_metrics()))


def _block(grid: CellGrid) -> Block:
    names = shortened([row[0].text for row in grid.rows], _LONGEST_NAME if len(grid.header) > 2 else _LONGEST_ALONE)
    rows = [[replace(row[0], text=name), *row[1:]] for name, row in zip(names, grid.rows, strict=True)][:_MOST_ROWS]
    shown = replace(grid, header=shortened(grid.header, _LONGEST_NAME), rows=rows)
    if width(cells_table(shown)) > WIDTH:  # The intervals give way before a score does.
        shown = replace(shown, rows=[[replace(cell, detail="") for cell in row] for row in rows])
    while width(cells_table(shown)) > WIDTH and len(shown.header) > 2:
        shown = replace(shown, header=shown.header[:-1], rows=[row[:-1] for row in shown.rows])
    block: Block = ["", paragraph(grid.title, "bold", most_lines=2), cells_table(shown)]
    if len(rows) < len(grid.rows):
        block.append(f" and {len(grid.rows) - len(rows)} more")
    if left_out := grid.header[len(shown.header) :]:
        block.append(
            paragraph(f"Further columns, in leaderboard.md and the report: {', '.join(left_out)}.", most_lines=2)
        )
    return [*block, *(paragraph(note, most_lines=3) for note in grid.notes)]


def _ranking(table: Leaderboard, comparison: Comparison) -> CellGrid:
    """Models by prompts, with intervals if they fit. If even the scores do not, each run gets a row."""
    grids = TableGrids.of(table, comparison)
    systems = comparison.systems_in(table)
    for_people = any(system.corrected_rank for system in systems)
    models = list(dict.fromkeys(system.model for system in systems))
    prompts = grids.prompts
    cells = {(system.model, system.prompt): _cell(system, grids, for_people) for system in systems}
    means = {
        value.name: estimate_cell(value.corrected if for_people else value, table.bounds)
        for effect in grids.effects
        if effect.setting == "model" and effect.over and not effect.left_out
        for value in effect.in_order(for_people, table.higher_is_better)
    }
    models = list(dict.fromkeys([*means, *models]))
    header = ["model", *prompts, *["mean"] * bool(means)]

    def rows(with_intervals: bool) -> Iterator[list[Cell]]:
        for model, name in zip(models, shortened(models, _LONGEST_NAME), strict=True):
            scores = [cells.get((model, prompt), Cell("-")) for prompt in prompts]
            scores = [cell if with_intervals else replace(cell, detail="") for cell in scores]
            yield [Cell(name), *scores, *([means.get(model, Cell("-"))] if means else [])]

    title = f"Table {table.table}. {grids.title_for_people if for_people else grids.title}"
    notes = [*filter(None, [table.apart_because, _legend(list(cells.values()), grids)])]
    for with_intervals in (True, False):
        grid = CellGrid("", title, header, list(rows(with_intervals)), notes)
        if width(cells_table(grid)) <= WIDTH:
            return grid
    by_run = [[Cell(system.name), cells[system.model, system.prompt]] for system in systems]
    return CellGrid("", title, ["run", table.headline], by_run, notes)


def _cell(system: System, grids: TableGrids, for_people: bool) -> Cell:
    if not for_people:
        return grids.score_cell(system)
    estimate = system.metrics.get("corrected_mean") if system.corrected_rank else None
    return estimate_cell(estimate, grids.table.bounds, best=system.corrected_rank == 1)


def _legend(cells: Sequence[Cell], grids: TableGrids) -> str:
    meanings = {TIED: "The best, or not told apart from it.", INCOMPLETE: "Incomplete."}
    marks = [f"{mark} {meaning}" for mark, meaning in meanings.items() if any(mark in cell.mark for cell in cells)]
    items = max(system.items for system in grids.systems)
    seeds = max(len(system.runs) for system in grids.systems)
    return " ".join([f"{items:,} items{f', and the mean of up to {seeds} seeds' * (seeds > 1)}.", *marks])
