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
    of_race = _after_a_race(runs) if comparison.race and comparison.race.spent_share < 1 else []
    found = [*of_race, *comparison.notes, *table.notes, *against_judge, *_flips(table, comparison), *_lapses(table)]
    found += _warnings(table, runs)
    if suspects := sum(item.table == table.table for item in comparison.suspect_items):
        found.append(f"{suspects} items may have a wrong reference. They are leads to read: suspect_items.csv")
    return list(dict.fromkeys(found))


def _after_a_race(runs: Sequence[SavedRun]) -> list[str]:
    cost = "pays only for the rest"
    if any(run.summary.roles_asked_anew for run in runs):
        cost = "does that, but calls a function without a `revision` for every item again"
    return [
        "The winner's score rests on the sample that it won on, so finish its run before you publish that score. "
        f"The same command without `until` {cost}."
    ]


def _who(names: Sequence[str]) -> str:
    return "; ".join(sorted(names)) if len(names) <= _MOST_NAMED else f"{min(names)} and {len(names) - 1} other runs"


def _flips(table: Leaderboard, comparison: Comparison) -> Iterator[str]:
    for change in comparison.judge_changes:
        if table.table not in (change.from_table, change.to):
            continue
        shown = [flip for flip in change.flips if flip.significant_before or flip.significant_after]
        if shown:
            yield (
                f"{shown[0].is_ahead} leads {shown[0].was_ahead} with the judge of table {change.to}, and trails with "
                f"that of table {change.from_table}. Pairs that one judge tells apart and the other reverses: "
                f"{len(shown)}."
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
