"""One scale for runs that were compared with different baselines, where their answers link them up."""

from collections.abc import Mapping, Sequence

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
        for linked in _linked(sides):
            if len({sides[run][1] for run in linked}) > 1:
                found += _rated({run: sides[run] for run in linked}, players, tables)
    return found


def _players(
    runs: Sequence[SavedRun], names: Mapping[SavedRun, str]
) -> tuple[list[str], dict[SavedRun, tuple[int, int]]]:
    """A player is known by its answers. Returns the players' names, and the numbers of the two in each run."""
    players: list[tuple[str, dict[str, object]]] = []

    def number_of(name: str, answers: dict[str, object]) -> int:
        for number, (_, known) in enumerate(players):
            if (shared := known.keys() & answers.keys()) and all(known[unit] == answers[unit] for unit in shared):
                known |= answers
                return number
        taken = sum(other.partition(" #")[0] == name for other, _ in players)
        players.append((f"{name} #{taken + 1}" if taken else name, answers))
        return len(players) - 1

    firsts = {run: [own for own in run.records if own.is_scored and not own.repeat] for run in runs}
    tested = {run: number_of(names[run], {own.unit: own.prediction for own in firsts[run]}) for run in runs}
    rivals = {
        run: number_of(
            (run.summary.provenance.baseline or {})["name"], {own.unit: own.inputs[BASELINE] for own in firsts[run]}
        )
        for run in runs
    }
    return [name for name, _ in players], {run: (tested[run], rivals[run]) for run in runs}


def _linked(sides: Mapping[SavedRun, tuple[int, int]]) -> list[list[SavedRun]]:
    groups: list[list[SavedRun]] = []
    for run, own in sides.items():
        touched = [group for group in groups if any(set(own) & set(sides[other]) for other in group)]
        groups = [group for group in groups if group not in touched]
        groups.append([*(other for group in touched for other in group), run])
    return groups


def _rated(
    sides: Mapping[SavedRun, tuple[int, int]], names: Sequence[str], tables: Mapping[SavedRun, int]
) -> list[Rating]:
    numbers = sorted({number for own in sides.values() for number in own})
    games = [
        ((numbers.index(a), numbers.index(b)), score, run.clusters[unit])
        for run, (a, b) in sides.items()
        for unit, score in run.scores.items()
    ]
    estimates = bradley_terry(*zip(*games, strict=True))
    task, among = next(iter(sides)).summary.provenance.task, sorted({tables[run] for run in sides})
    rows = [
        Rating(
            **dict(own),
            name=names[number],
            rank=1 + sum(o.value > own.value + 1e-6 for o in estimates),
            task=task,
            tables=among,
        )
        for number, own in zip(numbers, estimates, strict=True)
    ]
    return sorted(rows, key=lambda row: row.rank)
