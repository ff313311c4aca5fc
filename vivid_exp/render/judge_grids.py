"""What a comparison says about its judges, as grids of cells."""

from collections.abc import Iterator, Mapping

from vivid_exp.core.text import digest
from vivid_exp.render.cells import INCOMPLETE, TIED, Cell, CellGrid, estimate_cell, p_cell
from vivid_exp.render.rough_intervals import rough_interval_notes
from vivid_exp.results.agreement import Panel
from vivid_exp.results.comparison import Comparison, JudgeChange, JudgesAgainstPeople, Leaderboard
from vivid_exp.results.numbers import interval_text, number_text
from vivid_exp.scoring.metrics import Bounds

_HEADINGS = {"kappa": "kappa", "kappa_quadratic": "quadratic kappa", "kendall": "Kendall", "spearman": "Spearman"}


def judge_grids(comparison: Comparison) -> Iterator[CellGrid]:
    tables = {table.table: table for table in comparison.tables}
    for found in comparison.judges:
        yield _against_people(found, tables)
    # Where people have rated, they are the measure, and how the judges differ from each other is only in the JSON.
    rated = {own.table for found in comparison.judges for own in found.judges}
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
    judges, shown, rows = found.judges, ("kappa", "kappa_quadratic", "kendall"), []
    for own in judges:
        bounds = tables[own.table].bounds
        twice = sum(other.judge == own.judge for other in judges) > 1
        mark = INCOMPLETE if not own.complete else TIED if own.tied_with_best and judges[1:] else ""
        rows.append(
            [
                Cell(own.judge + (f", table {own.table}" if twice else ""), mark),
                Cell(number_text(own.mean, bounds)),
                *(estimate_cell(own.metrics.get(name), None) for name in shown),
                estimate_cell(own.metrics["bias"], bounds),
                Cell(f"{own.n:,}"),
                Cell(f"{own.tokens:,}"),
                p_cell(own.p_against_best),
            ]
        )
    header = ["judge", "mean", *(_HEADINGS[name] for name in shown), "bias", "n", "tokens", "Holm p"]
    measure = _HEADINGS[found.measure]
    tied = f"{TIED} The best by {measure}, or not told apart from it (paired jackknife, Holm's correction)."
    notes = [tied] * bool(judges[1:]) + [f"{INCOMPLETE} Incomplete."] * any(not own.complete for own in judges)
    notes += [f"{own.judge}: {reason}" for own in judges for reason in dict.fromkeys(own.left_out.values())]
    notes += rough_interval_notes(min(own.n for own in judges), "rated answers")
    key = f"{found.task}-{digest(sorted(tables[own.table].key for own in judges))[:6]}-judges"
    return CellGrid(key, f"{found.task}: judges against people, with 95% intervals", header, rows, notes)


def _change(change: JudgeChange, first: Leaderboard, second: Leaderboard) -> CellGrid:
    metrics, bounds = change.metrics, first.bounds
    notes = [
        f"On {change.n:,} verdicts, the two give the same score to {metrics['exact'].value:.0%}"
        + "".join(f"; {heading} {metrics[name].value:.2f}" for name, heading in _HEADINGS.items() if name in metrics)
        + f". Scores shift by {number_text(change.shift.value, bounds)} ({interval_text(change.shift, bounds)})."
    ]
    for flip in change.flips:
        real = ["first"] * flip.significant_before + ["second"] * flip.significant_after
        detail = f"significant under the {' and the '.join(real)} judge" if real else "significant under neither judge"
        notes.append(f"Flips: {flip.is_ahead} now leads {flip.was_ahead} ({detail}).")
    notes += ["No ranking flips."] * (len(change.runs) > 1 and not change.flips)
    rows = [
        [Cell(run.name), *(Cell(number_text(own, bounds)) for own in run.values), Cell("{} to {}".format(*run.ranks))]
        for run in change.runs
    ]
    title = f"{first.task}: from judge {first.judge} to {second.judge}"
    return CellGrid(f"{first.task}-{first.key}-to-{second.key}", title, ["run", "before", "after", "rank"], rows, notes)
