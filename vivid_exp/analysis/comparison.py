"""Comparing saved runs: a leaderboard for each set of comparable ones, and what holds across those."""

from collections.abc import Sequence

from vivid_exp.analysis import bradley_terry
from vivid_exp.analysis.conditions import comparable_sets, fullest_record, on_one_subject, table_keys, why_apart
from vivid_exp.analysis.effects import effects_of
from vivid_exp.analysis.finding import finding_of
from vivid_exp.analysis.judges import by_subject, changes_of_judge, judges_against_people
from vivid_exp.analysis.labels import judge_names
from vivid_exp.analysis.leaderboard import Board, make_board
from vivid_exp.analysis.overall import overall
from vivid_exp.analysis.panels import panel_of_runs
from vivid_exp.analysis.suspects import suspect_items
from vivid_exp.results.agreement import Panel
from vivid_exp.results.comparison import Comparison, Race
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.sweep_file import Sweep


def compare_runs(runs: Sequence[SavedRun], notes: Sequence[str] = ()) -> Comparison:
    """`notes` say what the caller has had to leave out."""
    sets = _newest_judge_first(comparable_sets(runs))
    examples = list(map(fullest_record, sets))
    boards = [
        make_board(members, place + 1, key, judge, why_apart(examples[place], examples[:place]))
        for place, (members, key, judge) in enumerate(zip(sets, table_keys(sets), judge_names(examples), strict=True))
    ]
    tables = [board.table for board in boards]
    systems = [system for board in boards for system in board.systems]
    subjects = by_subject(boards)
    overall_rows, overall_tables, about_overall = overall(boards)
    names = {run: name for board in boards for name, run in board.by_run.runs.items()}
    numbers = {run: board.table.table for board in boards for run in board.by_run.runs.values()}
    comparison = Comparison(
        effects=[effect for board in boards for effect in effects_of(board)],
        notes=[*notes, *about_overall],
        tables=tables,
        pairs=[pair for board in boards for pair in board.pairs],
        judges=list(filter(None, map(judges_against_people, subjects))),
        judge_changes=[change for subject in subjects for change in changes_of_judge(subject)],
        systems=systems,
        system_pairs=[pair for board in boards for pair in board.by_system.pairs],
        overall=overall_rows,
        overall_tables=overall_tables,
        panels=list(filter(None, (_panel(subject, names) for subject in subjects if len(subject) > 1))),
        ratings=bradley_terry.ratings(names, numbers),
        suspect_items=[
            item for board in boards for item in suspect_items(board.table.table, [*board.by_system.runs.values()])
        ],
        race=next(filter(None, map(_race, boards)), None),
    )
    verdict = runs[0].summary.verdict if len(runs) == 1 else None
    comparison.finding = verdict.text if verdict else finding_of(comparison)
    return comparison


def _newest_judge_first(sets: Sequence[list[SavedRun]]) -> list[list[SavedRun]]:
    """Sets on one subject change places only with each other. The judges of one sweep are equally new."""

    def last_used(place: int) -> str:
        run = max(sets[place], key=lambda run: run.summary.provenance.started)
        sweep = Sweep.of_run(run.folder)
        return str(sweep.content["started"]) if sweep else run.summary.provenance.started

    ordered = list(sets)
    for places in map(sorted, on_one_subject(range(len(sets)), sets.__getitem__)):
        for place, newer in zip(places, sorted(places, key=last_used, reverse=True), strict=True):
            ordered[place] = sets[newer]
    return ordered


def _panel(boards: Sequence[Board], names: dict[SavedRun, str]) -> Panel | None:
    return panel_of_runs({str(board.table.judge): list(board.by_run.runs.values()) for board in boards}, names)


def _race(board: Board) -> Race | None:
    stops = {name: run.summary.early_stop for name, run in board.by_run.runs.items()}
    raced = {name: stop for name, stop in stops.items() if stop and stop.by == "until"}
    left = [name for name, stop in raced.items() if stop.reason != "dropped"]
    if not left:
        return None
    paid = [stop for stop in raced.values() if stop.paid]
    return Race(
        best=left[0],
        undecided=left[1:],
        spent_share=sum(stop.n for stop in paid) / sum(stop.of for stop in paid) if paid else 1.0,
        rounds=max(stop.rounds for stop in raced.values()),
    )
