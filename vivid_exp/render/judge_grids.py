"""What a comparison says about its judges, as grids of cells."""

from collections.abc import Iterator, Mapping

from vivid_exp.core.text import digest
from vivid_exp.render.cells import INCOMPLETE, TIED, Cell, CellGrid, estimate_cell, p_cell
from vivid_exp.results.agreement import Panel
from vivid_exp.results.comparison import Comparison, JudgeChange, JudgesAgainstPeople, Leaderboard
from vivid_exp.results.numbers import interval_text, number_text, rough_interval_notes
from vivid_exp.scoring.metrics import Bounds

_HEADINGS = {"kappa": "kappa", "kappa_quadratic": "quadratic kappa", "kendall": "Kendall", "spearman": "Spearman"}


def judge_grids(comparison: Comparison) -> Iterator[CellGrid]:
    tables = {table.table: table for table in comparison.tables}
    for found in comparison.judges:
        yield _against_people(found, tables)
    # A judge that is measured against people needs no table against another judge. That comparison is in the JSON.
    rated = {judge.table for found in comparison.judges for judge in found.judges}
    for change in comparison.judge_changes:
        if len(change.runs) > 1 or change.to not in rated:
            yield _change(change, tables[change.from_table], tables[change.to])
    for panel in comparison.panels:
        first = next(table for table in comparison.tables if (table.task, table.judge) == (panel.task, panel.judges[0]))
        yield panel_grid(panel, first.bounds, f"{panel.task}-{first.key}-panel")


def panel_grid(panel: Panel, bounds: Bounds | None, key: str = "") -> CellGrid:
    rows = [[Cell(run.name), Cell(str(run.rank)), estimate_cell(run, bounds)] for run in panel.runs]
    notes = [f"The panel is the mean of: {'; '.join(panel.judges)}."]
    if gap := panel.against_best:
        finding = "beats" if panel.beats_best else "does not beat"
        notes.append(
            f"On {panel.n:,} rated answers, its Pearson correlation with people is "
            f"{panel.metrics['pearson'].value:.3f}. It {finding} the best single judge, "
            f"{panel.best_judge}: the difference is {gap.difference:.3f} "
            f"({interval_text(gap.estimate, None)})."
        )
    title = f"{panel.task + ': the' if panel.task else 'The'} panel of {len(panel.judges)} judges"
    return CellGrid(key, title, ["run", "rank", "mean"], rows, notes)


def _against_people(found: JudgesAgainstPeople, tables: Mapping[int, Leaderboard]) -> CellGrid:
    judges = found.judges
    shown = ("kappa", "kappa_quadratic", "kendall")
    behind = {pair.b: pair.estimate for pair in found.pairs if pair.a == judges[0].table}
    rows = []
    for judge in judges:
        bounds = tables[judge.table].bounds
        twice = sum(other.judge == judge.judge for other in judges) > 1
        mark = ""
        if not judge.complete:
            mark = INCOMPLETE
        elif judge.tied_with_best and len(judges) > 1:
            mark = TIED
        rows.append(
            [
                Cell(judge.judge + (f", table {judge.table}" if twice else ""), mark),
                Cell(number_text(judge.mean, bounds)),
                *(estimate_cell(judge.metrics.get(name), None) for name in shown),
                estimate_cell(judge.metrics.get("bias"), bounds),
                Cell(f"{judge.n:,}"),
                Cell(f"{judge.tokens:,}"),
                estimate_cell(behind.get(judge.table), None),
                p_cell(judge.p_against_best),
            ]
        )
    measure = _HEADINGS[found.measure]
    header = ["judge", "mean", *map(_HEADINGS.__getitem__, shown), "bias", "n", "tokens", f"{measure} behind", "Holm p"]
    notes = []
    if found.certifies is False:
        notes.append("These ratings are older than the newest judge. They can choose a judge, but not certify it.")
    if len(judges) > 1:
        notes.append(f"{TIED} The best by {measure}, or not told apart from it (paired jackknife, Holm's correction).")
    if not all(judge.complete for judge in judges):
        notes.append(f"{INCOMPLETE} Incomplete.")
    notes += [f"{judge.judge}: {reason}" for judge in judges for reason in dict.fromkeys(judge.left_out.values())]
    notes += rough_interval_notes(min(judge.n for judge in judges), "rated answers")
    key = f"{found.task}-{digest(sorted(tables[judge.table].key for judge in judges))[:6]}-judges"
    return CellGrid(key, f"{found.task}: judges against people, with 95% intervals", header, rows, notes)


def _change(change: JudgeChange, first: Leaderboard, second: Leaderboard) -> CellGrid:
    metrics = change.metrics
    bounds = first.bounds
    notes = [
        f"On {change.n:,} verdicts, the two give the same score to {metrics['exact'].value:.0%}"
        + "".join(f"; {heading} {metrics[name].value:.2f}" for name, heading in _HEADINGS.items() if name in metrics)
        + f". Scores shift by {number_text(change.shift.value, bounds)} ({interval_text(change.shift, bounds)})."
    ]
    for flip in change.flips:
        real = []
        if flip.significant_before:
            real.append("first")
        if flip.significant_after:
            real.append("second")
        detail = f"significant under the {' and the '.join(real)} judge" if real else "significant under neither judge"
        notes.append(f"Flips: {flip.is_ahead} now leads {flip.was_ahead} ({detail}).")
    if len(change.runs) > 1 and not change.flips:
        notes.append("No ranking flips.")
    rows = [
        [
            Cell(run.name),
            *(Cell(number_text(value, bounds)) for value in run.values),
            Cell("{} to {}".format(*run.ranks)),
        ]
        for run in change.runs
    ]
    title = f"{first.task}: from judge {first.judge} to {second.judge}"
    return CellGrid(f"{first.task}-{first.key}-to-{second.key}", title, ["run", "before", "after", "rank"], rows, notes)
