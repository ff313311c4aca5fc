"""Comparing saved runs: a leaderboard for each set of comparable ones, and the tests between them."""

from collections.abc import Sequence
from statistics import median

from vivid_exp.analysis.judges import JudgedTable, by_subject, change_of_judge, judges_against_people
from vivid_exp.analysis.labels import comparable_sets, describe, judge_name, name_runs, why_apart
from vivid_exp.analysis.pairs import find_pairs
from vivid_exp.results.comparison import Comparison, Headline, Leaderboard, RankedRun, RunPair
from vivid_exp.results.numbers import interval_text, number_text
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.summary import Tally
from vivid_exp.stats.paired import ALPHA


def compare_runs(runs: Sequence[SavedRun], missing: int = 0) -> Comparison:
    """`missing` counts the jobs that left no results."""
    sets, by_folder = comparable_sets(runs), {str(run.folder): run for run in runs}
    ranked = [_rank(members, earlier=sets[:place]) for place, members in enumerate(sets)]
    tables, pairs = [table for table, _ in ranked], [pair for _, own in ranked for pair in own]
    subjects = by_subject([JudgedTable(table, [by_folder[row.folder] for row in table.runs]) for table in tables])
    changes = (change_of_judge(first, other, pairs) for first, *others in subjects for other in others)
    return Comparison(
        notes=[f"{missing} of the sweep's jobs left no results, and are not shown."] if missing else [],
        tables=tables,
        pairs=pairs,
        judges=list(filter(None, map(judges_against_people, subjects))),
        judge_changes=list(filter(None, changes)),
    )


def _rank(members: Sequence[SavedRun], earlier: Sequence[Sequence[SavedRun]]) -> tuple[Leaderboard, list[RunPair]]:
    first, number = members[0], len(earlier) + 1
    rows = [_row(run, *labels) for run, labels in zip(members, name_runs(members), strict=True)]
    runs = {row.name: run for row, run in zip(rows, members, strict=True)}
    prompts, sign = list(dict.fromkeys(row.prompt for row in rows)), -1 if first.summary.higher_is_better else 1
    # A mean over a small sample must not outrank one over all the data.
    sizes = {name: len({record.id for record in run.records}) for name, run in runs.items()}
    fullest = max((sizes[row.name] for row in rows if row.complete), default=0)
    keys = {
        row.name: sign * row.value
        for row in rows
        if row.complete and row.value is not None and sizes[row.name] == fullest
    }
    rows.sort(key=lambda row: (row.name not in keys, row.value is None, sign * (row.value or 0)))
    pairs = find_pairs(number, {row.name: runs[row.name] for row in rows})

    against_best = {pair.b: pair for pair in pairs if pair.a == rows[0].name}
    for row in rows[: len(keys)]:
        row.rank, pair = 1 + sum(key < keys[row.name] - 1e-12 for key in keys.values()), against_best.get(row.name)
        row.tied_with_best = row.rank == 1 or (pair.p_adjusted >= ALPHA or sign * pair.difference > 0 if pair else None)
    detectable = [pair.detectable for pair in pairs if pair.detectable]
    table = Leaderboard(
        table=number,
        apart_because=why_apart(first, [others[0] for others in earlier]),
        task=first.summary.provenance.task,
        data=describe(first, "data"),
        judge=judge_name(first),
        headline=first.summary.headline,
        higher_is_better=first.summary.higher_is_better,
        bounds=first.summary.bounds,
        scores_like_people=bool(first.summary.human_field),
        prompts=prompts,
        detectable_difference=median(detectable) if detectable else None,
        runs=rows,
    )
    table.notes = _notes(table, pairs, [runs[row.name] for row in rows])
    return table, pairs


def _row(run: SavedRun, model: str, prompt: str) -> RankedRun:
    summary = run.summary

    def headline(tally: Tally) -> Headline:
        own = tally.metrics.get(summary.headline)
        value, low, high = (own.value, own.low, own.high) if own else (None, None, None)
        return Headline(value=value, low=low, high=high, scored=tally.counts.scored, total=tally.counts.total)

    return RankedRun(
        **dict(headline(summary)),
        name=f"{model}, {prompt}",
        model=model,
        prompt=prompt,
        folder=str(run.folder),
        complete=summary.complete,
        metrics=summary.metrics,
        rated=summary.agreement.n if summary.agreement else 0,
        tokens={role: spending.tokens for role, spending in summary.usage.items()},
        mean_range=summary.mean_range,
        distribution=summary.distribution,
        groups={
            group: {label: headline(own) for label, own in labels.items()} for group, labels in summary.groups.items()
        },
    )


def _notes(table: Leaderboard, pairs: Sequence[RunPair], runs: Sequence[SavedRun]) -> list[str]:
    notes, rows = [run.summary.verdict.text for run in runs if run.summary.verdict], table.runs
    if smallest := table.detectable_difference:
        items = round(median(pair.n for pair in pairs))
        notes.append(
            f"With {items:,} shared items, a true difference of {number_text(smallest, table.bounds)} between two runs "
            f"would be found 4 times in 5 (one test at the 5% level; the median over pairs)."
        )
    if len({frozenset(record.id for record in run.records) for run in runs}) > 1:
        notes.append(
            "The runs cover different samples of the data. Each test uses only the items that its two runs share."
        )
    if untested := [row.name for row in rows if row.rank and row.tied_with_best is None]:
        reason = "they share too few items with it, or the metric is not a mean over items"
        notes.append(f"Not tested against the best, since {reason}: {'; '.join(untested)}.")
    judges = {name for run in runs for name in (run.summary.provenance.judge or {}).get("reported_names", ())}
    if len(judges) > 1:
        notes.append(f"The judge's replies came under several names: {', '.join(sorted(judges))}.")
    for row in rows:
        if not row.complete:
            possible = f"; it could end from {interval_text(row.mean_range, table.bounds)}" if row.mean_range else ""
            notes.append(f"{row.name} is incomplete and has no rank: {row.scored} of {row.total} scored{possible}.")
    if smaller := [row.name for row in rows if row.complete and row.value is not None and not row.rank]:
        notes.append(f"Without a rank, because they cover fewer items than the others: {'; '.join(smaller)}.")
    if all(row.value is None for row in rows):
        notes.append("No run here has a score to rank.")
    return notes
