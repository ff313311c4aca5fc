"""Across a comparison's leaderboards: which judge agrees best with people, and what changes with the judge."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import fmean

from vivid_exp.analysis.conditions import on_one_subject
from vivid_exp.analysis.leaderboard import Board
from vivid_exp.analysis.people import common_measure, differences_of_judges, on_common_ground, rated_answers, ratings_in
from vivid_exp.core.transcripts import ANSWERED
from vivid_exp.results.comparison import (
    Flip,
    JudgeChange,
    JudgePair,
    JudgesAgainstPeople,
    RankedJudge,
    RejudgedRun,
)
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.stats.agreement import Row, agreement
from vivid_exp.stats.estimates import in_clusters, mean_with_t_interval
from vivid_exp.stats.paired import ALPHA

_SHOWN = ("kappa", "kappa_quadratic", "spearman", "kendall")


def by_subject(boards: Sequence[Board]) -> list[list[Board]]:
    return on_one_subject([board for board in boards if board.table.judge], _runs)


def _runs(board: Board) -> list[SavedRun]:
    return list(board.by_run.runs.values())


def judges_against_people(tables: Sequence[Board]) -> JudgesAgainstPeople | None:
    """A rating holds for an answer whoever judged it, so one table's ratings serve the others too."""
    ratings = ratings_in([run for board in tables for run in _runs(board)])
    rows, certifies = on_common_ground({board.table.table: rated_answers(_runs(board), ratings) for board in tables})
    judges = [_ranked_judge(board, [*rows[board.table.table].values()]) for board in tables if rows[board.table.table]]
    if not judges:
        return None
    measure = common_measure(rows)
    judges.sort(
        key=lambda judge: (not judge.complete, -judge.metrics[measure].value if measure in judge.metrics else 2)
    )
    differences = differences_of_judges({judge.table: rows[judge.table] for judge in judges}, measure)
    pairs = [JudgePair(**dict(gap), a=a, b=b, p_adjusted=p) for (a, b), (gap, p) in differences.items()]
    against_best = {pair.b: pair.p_adjusted for pair in pairs if pair.a == judges[0].table}
    for judge in judges:
        judge.p_against_best = against_best.get(judge.table)
        is_close = judge is judges[0] or (judge.p_against_best or 0) >= ALPHA
        judge.tied_with_best = judge.complete and measure in judge.metrics and is_close
    task = tables[0].table.task
    return JudgesAgainstPeople(task=task, measure=measure, certifies=certifies, judges=judges, pairs=pairs)


def _ranked_judge(judged: Board, rows: Sequence[Row]) -> RankedJudge:
    found = agreement(rows, _SHOWN)
    factor, grades = _runs(judged)[0].summary.display_factor, _runs(judged)[0].summary.grades
    if "bias" in found.metrics:
        found.metrics["bias"] = found.metrics["bias"].times(factor)
    return RankedJudge(
        table=judged.table.table,
        judge=str(judged.table.judge),
        complete=all(row.complete for row in judged.by_run.rows),
        mean=factor * fmean(grades[row.labels[int(row.judge)]] if row.labels else row.judge for row in rows),
        n=found.n,
        metrics=found.metrics,
        left_out=found.left_out,
        tokens=sum(run.summary.usage["judge"].tokens for run in _runs(judged)),
    )


def changes_of_judge(tables: Sequence[Board]) -> Iterator[JudgeChange]:
    """Each table is set against the earliest one that has judged some of the same answers."""
    for place, later in enumerate(tables):
        for earlier in tables[:place]:
            if change := _change_of_judge(earlier, later):
                yield change
                break


def _change_of_judge(first: Board, second: Board) -> JudgeChange | None:
    """What changes on the answers that both have judged."""
    before = _verdicts(first)
    after = _verdicts(second)
    rows = [Row(before[key][0], after[key][1], (before[key][1],)) for key in before if key in after]
    bounds = first.table.bounds
    if not rows or not bounds:
        return None
    factor = _runs(first)[0].summary.display_factor
    width = bounds.high - bounds.low
    shifts = in_clusters([row.cluster for row in rows], [factor * (row.judge - row.people[0]) for row in rows])
    found = agreement(rows, ("kappa", "kappa_quadratic", "spearman"))
    del found.metrics["bias"]

    later = {run.answers_hash: row for row, run in zip(second.by_run.rows, _runs(second), strict=True)}
    twins = ((row, later.get(run.answers_hash)) for row, run in zip(first.by_run.rows, _runs(first), strict=True))
    both = [
        (twin.name, RejudgedRun(name=row.name, values=[row.value or 0, twin.value or 0], ranks=[row.rank, twin.rank]))
        for row, twin in twins
        if row.rank and twin and twin.rank
    ]

    def told_apart(judged: Board, *names: str) -> bool:
        return any(pair.p_adjusted < ALPHA for pair in judged.by_run.pairs if {pair.a, pair.b} == set(names))

    flips = [
        Flip(
            was_ahead=a.name,
            is_ahead=b.name,
            significant_before=told_apart(first, a.name, b.name),
            significant_after=told_apart(second, later_a, later_b),
        )
        for (later_a, a), (later_b, b) in combinations(both, 2)
        if a.ranks[0] < b.ranks[0] and a.ranks[1] > b.ranks[1]
    ]
    return JudgeChange(
        from_table=first.table.table,
        to=second.table.table,
        n=found.n,
        metrics=found.metrics,
        left_out=found.left_out,
        shift=mean_with_t_interval(shifts, -width, width),
        runs=[run for _, run in both],
        flips=flips,
    )


def _verdicts(judged: Board) -> dict[tuple[str, int], tuple[str, float]]:
    """The cluster and the score of each answer, by its key and repeat."""
    return {
        (record.key, record.repeat): (run.cluster_of(record), record.score)
        for run in _runs(judged)
        for record in run.records
        if record.status in ANSWERED and record.score is not None
    }
