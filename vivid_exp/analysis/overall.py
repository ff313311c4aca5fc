"""The one table over several tasks."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from statistics import fmean

import numpy as np

from vivid_exp.analysis.conditions import are_rated_apart
from vivid_exp.analysis.labels import origin_of
from vivid_exp.analysis.leaderboard import Board
from vivid_exp.core.text import digest, fold
from vivid_exp.results.comparison import Leaderboard, Overall, System
from vivid_exp.results.fingerprints import Parts, alike
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.stats.estimates import Estimate
from vivid_exp.stats.paired import influence_of


def overall(boards: Sequence[Board]) -> tuple[list[Overall], dict[str, int], list[str]]:
    """The systems that are ranked in every task, by their mean over the tasks; each task's table; and notes."""
    chosen = _one_for_each_task(boards)
    notes = _about_unbounded(boards)
    if len(chosen) < 2:
        return [], {}, notes
    # Tasks may have different prompts. Where each model has only one in every task, systems are matched by model.
    by_model = all(
        len({system.model for system in _ranked_systems(board)}) == len(_ranked_systems(board)) for board in chosen
    )
    tasks = _task_names([board.table for board in chosen])
    scaled = defaultdict[str, dict[str, Estimate]](dict)
    runs = defaultdict[str, list[SavedRun]](list)
    names: dict[str, str] = {}
    entries = [(board, system) for board in chosen for system in _ranked_systems(board)]
    matched = alike(entries, lambda entry: _identity(*entry, by_model))
    key_of = {(system.table, system.name): str(number) for number, same in enumerate(matched) for _, system in same}
    for board, task in zip(chosen, tasks, strict=True):
        table = board.table
        keys = [key_of[system.table, system.name] for system in _ranked_systems(board)]
        for key, system in zip(keys, _ranked_systems(board), strict=True):
            name = system.model if by_model else system.name
            if keys.count(key) > 1:
                key += f" {name}"
            scaled[key][task] = _on_unit_scale(system, table)
            runs[key].append(board.by_system.runs[system.name])
            names[key] = max(names.get(key, ""), name, key=len)
    means = {
        key: mean_over_tasks(list(by_task.values()), _correlations(runs[key]))
        for key, by_task in scaled.items()
        if len(by_task) == len(chosen)
    }
    rows = [
        Overall(
            **dict(mean),
            name=names[key],
            rank=1 + sum(other.value > mean.value + 1e-12 for other in means.values()),
            tasks={task: estimate.value for task, estimate in scaled[key].items()},
        )
        for key, mean in sorted(means.items(), key=lambda entry: -entry[1].value)
    ]
    if lacking := dict.fromkeys(names[key] for key in scaled if key not in means):
        notes.append(f"Not in the overall table, for want of a complete run of every task: {'; '.join(lacking)}.")
    if len(chosen) < len(boards):
        numbers = ", ".join(str(board.table.table) for board in chosen)
        notes.append(f"The overall table rests on tables {numbers}: for each task the fullest, or else the newest.")
    tables = {task: board.table.table for task, board in zip(tasks, chosen, strict=True)}
    return (rows, tables, notes) if rows else ([], {}, [])


def _about_unbounded(boards: Sequence[Board]) -> list[str]:
    numbers = [str(board.table.table) for board in boards if not board.table.bounds]
    if not numbers or len({board.table.task for board in boards}) < 2:
        return []
    return [f"No overall score takes in table {', '.join(numbers)}, since its headline has no known range."]


def _task_names(tables: Sequence[Leaderboard]) -> list[str]:
    """Tasks of one name are told apart by their data's file, or else by its content."""
    names = [table.task for table in tables]
    for details in ([table.data.rpartition(", ")[0] for table in tables], [table.key for table in tables]):
        if len(set(zip(names, details, strict=True))) == len(tables):
            return [
                f"{name} ({detail})" if names.count(name) > 1 else name
                for name, detail in zip(names, details, strict=True)
            ]
    return names


def _ranked_systems(board: Board) -> list[System]:
    return [system for system in board.systems if system.rank]


def _one_for_each_task(boards: Sequence[Board]) -> list[Board]:
    def preference(board: Board) -> tuple[int, str]:
        return len(_ranked_systems(board)), max(run.summary.provenance.started for run in board.by_run.runs.values())

    chosen: list[Board] = []
    for board in sorted(boards, key=preference, reverse=True):
        if board.table.bounds and _ranked_systems(board) and not any(_is_one_task(board, other) for other in chosen):
            chosen.append(board)
    return sorted(chosen, key=lambda board: board.table.table)


def _is_one_task(one: Board, other: Board) -> bool:
    """Two rubrics for the same answers are one task. Files in two folders may have one name, and yet be two tasks."""
    first, second = (list(board.by_run.runs.values()) for board in (one, other))
    if {run.answers_hash for run in first} & {run.answers_hash for run in second}:
        return not are_rated_apart(first, second)

    def data(board: Board) -> set[str]:
        run = max(board.by_run.runs.values(), key=lambda run: len(run.records))
        return {run.summary.provenance.data.content_sha256, *(digest(run.data_of(record)) for record in run.records)}

    return one.table.task == other.table.task and not data(one).isdisjoint(data(other))


def _identity(board: Board, system: System, by_model: bool) -> Parts:
    """Names are unique only within a table, so systems are matched by those settings that no task decides."""
    run = board.by_system.runs[system.name]
    origin = origin_of(run)
    prompt = origin.get("prompt", {})
    model: Parts = {"name": system.model}
    if "model" in origin:
        temperature = run.summary.provenance.settings["model"]["temperature"]
        model = run.fingerprints.model | {"temperature": temperature, "max_tokens": None}
    return model | {"prompt": None if by_model else [prompt.get("strategy"), prompt.get("label")]}


def _on_unit_scale(system: System, table: Leaderboard) -> Estimate:
    assert table.bounds and system.value is not None
    worst, best = table.bounds.low, table.bounds.high
    if not table.higher_is_better:
        worst, best = best, worst
    value = (system.value - worst) / (best - worst)
    ends = [(end - worst) / (best - worst) for end in (system.low, system.high) if end is not None]
    return Estimate(value=value).spanning(*ends or (0, 1))


def _correlations(runs: Sequence[SavedRun]) -> list[list[float]]:
    """How the errors of one system's means go together, where its tasks ask about the same items."""
    errors = list(map(_errors_by_trait, runs))
    return [[1.0 if one is other else _correlation(one, other) for other in errors] for one in errors]


def _errors_by_trait(run: SavedRun) -> list[dict[str, float]]:
    """Each item's part in the error of the run's mean, summed by each thing that could tell the item in another task.

    Those things are its cluster or id, and each input that few items share.
    """
    records = {record.unit: record for record in run.records if record.unit in run.scores}
    if not records:
        return []
    traits = [run.clusters]
    for role in run.data_of(run.records[0]):
        values = {unit: fold(str(record.inputs[role])) for unit, record in records.items()}
        if 2 * len(set(values.values())) > len({record.id for record in records.values()}):
            traits.append(values)
    sign = 1 if run.summary.higher_is_better else -1
    return [influence_of({unit: sign * score for unit, score in run.scores.items()}, trait) for trait in traits]


def _correlation(one: Sequence[Mapping[str, float]], other: Sequence[Mapping[str, float]]) -> float:
    """The largest that any way of matching the items gives, which is on the safe side."""
    found = [0.0]
    for first, second in product(one, other):
        if sizes := math.hypot(*first.values()) * math.hypot(*second.values()):
            found.append(sum(first[name] * second[name] for name in first.keys() & second.keys()) / sizes)
    return max(found)


def mean_over_tasks(tasks: Sequence[Estimate], correlations: Sequence[Sequence[float]]) -> Estimate:
    """`correlations` are between the tasks' errors."""

    def margin(margins: Sequence[float]) -> float:
        return math.sqrt(np.array(margins) @ np.array(correlations) @ np.array(margins)) / len(tasks)

    value = fmean(task.value for task in tasks)
    below = margin([task.value - (task.low or 0) for task in tasks])
    above = margin([(task.high or 0) - task.value for task in tasks])
    return Estimate(value=value, low=value - below, high=value + above)
