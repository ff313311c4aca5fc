"""What a comparison's reader must not miss, the most pressing first."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from vivid_exp.render.grids import AGAINST, claim_text
from vivid_exp.results.comparison import Comparison, Leaderboard
from vivid_exp.results.saved_run import SavedRun

_MOST_NAMED = 2
_LAPSES = {
    "empty": "Empty answers",
    "truncated": "Answers that the token limit truncated",
    "refused": "Refusals",
    "cut_in_reasoning": "Replies that were cut off in their reasoning",
    "no_option": "Replies that chose no option",
    "no_answer": "Replies without a final answer",
    "wrong_language": "Answers in the wrong language",
    "unreadable": "Unreadable verdicts",
}


def needing_attention(table: Leaderboard, comparison: Comparison, runs: Sequence[SavedRun]) -> list[str]:
    """`runs` may hold those of other tables too."""
    against_judge = [
        f"The judge puts {pair.a} above {pair.b}: {claim_text(pair)}."
        for pair in comparison.system_pairs
        if pair.table == table.table and pair.corrected and pair.corrected.claim in AGAINST
    ]
    found = [*comparison.notes, *table.notes, *against_judge, *_flips(table, comparison), *_lapses(table)]
    found += _warnings(table, runs)
    if suspects := sum(item.table == table.table for item in comparison.suspect_items):
        found.append(f"{suspects} items may have a wrong reference. They are leads to read: suspect_items.csv")
    return list(dict.fromkeys(found))


def _who(names: Sequence[str]) -> str:
    return "; ".join(sorted(names)) if len(names) <= _MOST_NAMED else f"{len(names)} runs"


def _flips(table: Leaderboard, comparison: Comparison) -> Iterator[str]:
    for change in comparison.judge_changes:
        if change.flips and table.table in (change.from_table, change.to):
            shown = sum(flip.significant_before or flip.significant_after for flip in change.flips)
            yield (
                f"From the judge of table {change.from_table} to that of table {change.to}, pairs of runs change "
                f"places: {len(change.flips)} in all, and {shown} that one of the two judges tells apart."
            )


def _lapses(table: Leaderboard) -> Iterator[str]:
    counts = sum((Counter(run.lapses) for run in table.runs), Counter())
    for lapse, count in counts.most_common():
        names = [run.name for run in table.runs if lapse in run.lapses]
        yield f"{_LAPSES[lapse]}: {count:,}" + (f", in {_who(names)}." if len(table.runs) > 1 else ".")


def _warnings(table: Leaderboard, runs: Sequence[SavedRun]) -> Iterator[str]:
    by_folder = {str(run.folder): run for run in runs}
    names_by_warning = defaultdict(list)
    for row in table.runs:
        for warning in by_folder[row.folder].summary.warnings:
            names_by_warning[warning].append(row.name)
    for warning, names in names_by_warning.items():
        yield warning if len(names) == len(table.runs) else f"{_who(names)}: {warning}"
