"""Bradley–Terry ratings, which put runs that were compared with different baselines on one scale."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from vivid_exp.analysis.conditions import comparable_sets
from vivid_exp.core.grader_view import BASELINE
from vivid_exp.results.comparison import Rating
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.stats.preferences import bradley_terry


def ratings(names: Mapping[SavedRun, str], tables: Mapping[SavedRun, int]) -> list[Rating]:
    paired = [run for run in names if run.summary.of_pairs and run.summary.provenance.baseline and run.scores]
    found = []
    for runs in comparable_sets(paired, apart_from=["baseline"]):
        players, sides = _players(runs, names)
        for linked in _connected_runs(sides, len(players)):
            baselines = {sides[run][1] for run in linked}
            if len(baselines) > 1:
                found += _fit_ratings({run: sides[run] for run in linked}, players, tables)
    return found


def _players(
    runs: Sequence[SavedRun], names: Mapping[SavedRun, str]
) -> tuple[list[str], dict[SavedRun, tuple[int, int]]]:
    """A player is one set of answers. Returns the players' names, and the numbers of each run's model and baseline."""
    players: list[tuple[str, dict[str, object]]] = []

    def number_of(name: str, answers: dict[str, object]) -> int:
        for number, (_, known) in enumerate(players):
            shared = known.keys() & answers.keys()
            if shared and all(known[unit] == answers[unit] for unit in shared):
                known |= answers
                return number
        taken = sum(other.partition(" #")[0] == name for other, _ in players)
        players.append((f"{name} #{taken + 1}" if taken else name, answers))
        return len(players) - 1

    firsts = {run: [record for record in run.records if record.is_scored and not record.repeat] for run in runs}
    tested = {run: number_of(names[run], {record.unit: record.prediction for record in firsts[run]}) for run in runs}
    sides = {}
    for run in runs:
        baseline_name = (run.summary.provenance.baseline or {})["name"]
        baseline = number_of(baseline_name, {record.unit: record.inputs[BASELINE] for record in firsts[run]})
        sides[run] = (tested[run], baseline)
    return [name for name, _ in players], sides


def _connected_runs(sides: Mapping[SavedRun, tuple[int, int]], players: int) -> list[list[SavedRun]]:
    """Groups of runs that are linked through shared players, in the order of each group's last run."""
    from scipy.sparse.csgraph import connected_components

    played = np.zeros((players, players), dtype=bool)
    for tested, baseline in sides.values():
        played[tested, baseline] = True
    _, component_of = connected_components(played, directed=False)
    groups = defaultdict(list)
    for run, (tested, _) in sides.items():
        groups[component_of[tested]].append(run)
    runs = list(sides)
    return sorted(groups.values(), key=lambda group: runs.index(group[-1]))


def _fit_ratings(
    sides: Mapping[SavedRun, tuple[int, int]], names: Sequence[str], tables: Mapping[SavedRun, int]
) -> list[Rating]:
    numbers = sorted({number for pair in sides.values() for number in pair})
    games = [
        ((numbers.index(a), numbers.index(b)), score, run.clusters[unit])
        for run, (a, b) in sides.items()
        for unit, score in run.scores.items()
    ]
    estimates = bradley_terry(*zip(*games, strict=True))
    task = next(iter(sides)).summary.provenance.task
    among = sorted({tables[run] for run in sides})
    rows = [
        Rating(
            **dict(estimate),
            name=names[number],
            rank=1 + sum(other.value > estimate.value + 1e-6 for other in estimates),
            task=task,
            tables=among,
        )
        for number, estimate in zip(numbers, estimates, strict=True)
    ]
    return sorted(rows, key=lambda row: row.rank)
