"""The one table over several tasks."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from vivid_exp.analysis.labels import origin_of
from vivid_exp.analysis.leaderboard import Board
from vivid_exp.core.text import digest
from vivid_exp.results.comparison import Leaderboard, Overall, System
from vivid_exp.results.fingerprints import Parts, alike
from vivid_exp.stats.estimates import Estimate


def overall(boards: Sequence[Board]) -> tuple[list[Overall], list[str]]:
    """The systems that are ranked in every task, by their mean over the tasks. Returns notes too."""
    chosen = _one_for_each_task(boards)
    if len(chosen) < 2:
        return [], []
    # Tasks may have different prompts. Where each model has only one in every task, systems are matched by model.
    by_model = all(
        len({system.model for system in _ranked_systems(board)}) == len(_ranked_systems(board)) for board in chosen
    )
    tasks = [board.table.task for board in chosen]
    scaled = defaultdict[str, dict[str, Estimate]](dict)
    names: dict[str, str] = {}
    entries = [(board, system) for board in chosen for system in _ranked_systems(board)]
    matched = alike(entries, lambda entry: _identity(*entry, by_model))
    key_of = {(system.table, system.name): str(number) for number, same in enumerate(matched) for _, system in same}
    for board in chosen:
        table = board.table
        task = f"{table.task} (table {table.table})" if tasks.count(table.task) > 1 else table.task
        keys = [key_of[system.table, system.name] for system in _ranked_systems(board)]
        for key, system in zip(keys, _ranked_systems(board), strict=True):
            name = system.model if by_model else system.name
            if keys.count(key) > 1:
                key += f" {name}"
            scaled[key][task] = _on_unit_scale(system, table)
            names[key] = max(names.get(key, ""), name, key=len)
    means = {
        key: mean_over_tasks(list(by_task.values())) for key, by_task in scaled.items() if len(by_task) == len(chosen)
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
    notes = []
    if lacking := dict.fromkeys(names[key] for key in scaled if key not in means):
        notes.append(f"Not in the overall table, for want of a complete run of every task: {'; '.join(lacking)}.")
    if len(chosen) < len(boards):
        numbers = ", ".join(str(board.table.table) for board in chosen)
        notes.append(f"The overall table rests on tables {numbers}: for each task the fullest, or else the newest.")
    return rows, notes if rows else []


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
    """Task files in two folders may have one name, so the tables must share their data, or some of it."""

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


def mean_over_tasks(tasks: Sequence[Estimate]) -> Estimate:
    """The tasks' errors are taken to be independent, so their margins add as squares."""
    value = fmean(task.value for task in tasks)
    below = math.hypot(*(task.value - (task.low or 0) for task in tasks)) / len(tasks)
    above = math.hypot(*((task.high or 0) - task.value for task in tasks)) / len(tasks)
    return Estimate(value=value, low=value - below, high=value + above)
