"""What each setting that a sweep varied does to the score, averaged over the other settings."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from statistics import fmean

import numpy as np

from vivid_exp.analysis.corrections import add_corrections
from vivid_exp.analysis.labels import Name
from vivid_exp.analysis.leaderboard import Board
from vivid_exp.analysis.pairs import width_of, with_each_left_out
from vivid_exp.analysis.people import collected
from vivid_exp.analysis.systems import widened
from vivid_exp.results.comparison import Effect, EffectPair, RunPair, SettingValue, System
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.stats.estimates import Estimate, in_clusters, mean_with_interval, t_quantile
from vivid_exp.stats.paired import ALPHA, Difference, holm, paired_jackknife, paired_means
from vivid_exp.stats.resampling import jackknife_error
from vivid_exp.stats.seeds import SeedSpread, difference_with_seeds

# Any other key in a prompt's name is one of the task's.
_OVERRIDES = {key: f"prompt.{key}" for key in ("shots", "examples", "template", "system")}
_OVERRIDES |= {"limit": "limit", "repeats": "repeats"}
_LEAST_SHARED = 0.9
# Each value of a setting has one system for each combination of the other settings, and those are in one order.
Columns = Mapping[str, Sequence[System]]


def effects_of(board: Board) -> list[Effect]:
    """Where the runs are no grid, the one setting is `run`."""
    systems = [system for system in board.systems if system.rank]
    names = [board.by_system.names[system.name] for system in systems]
    settings = _settings("model", [model for model, _ in names]) | _settings("prompt", [prompt for _, prompt in names])
    effects = []
    for setting, values in settings.items():
        others = {other: texts for other, texts in settings.items() if other != setting}
        by_others: dict[tuple[str, ...], dict[str, System]] = defaultdict(dict)
        for place, system in enumerate(systems):
            by_others[tuple(texts[place] for texts in others.values())][values[place]] = system
        columns, left_out = _fullest_grid(by_others, list(dict.fromkeys(values)))
        if columns:
            effects.append(_effect(board, setting, columns, list(others), left_out))
    if len(systems) > 1 and (not effects or len(effects) < len(settings)):
        effects.insert(0, _effect(board, "run", {system.name: [system] for system in systems}, [], []))
    return effects


def _fullest_grid(
    rows: Mapping[tuple[str, ...], Mapping[str, System]], values: Sequence[str]
) -> tuple[Columns, list[str]]:
    """A value must not gain from having been run only with the easier combinations of the other settings.

    So either the combinations that lack a value are left out, or the values that lack a combination, whichever keeps
    more runs. Returns their names too.
    """
    full_rows = [others for others, row in rows.items() if len(row) == len(values)]
    full_values = [value for value in values if all(value in row for row in rows.values())]
    if len(full_values) > 1 and len(full_values) * len(rows) > len(full_rows) * len(values):
        left_out = [value for value in values if value not in full_values]
        return {value: [row[value] for row in rows.values()] for value in full_values}, left_out
    left_out = [" ".join(others) for others in rows if others not in full_rows]
    return {value: [rows[others][value] for others in full_rows] for value in values if full_rows}, left_out


def _settings(group: str, names: Sequence[Name]) -> dict[str, list[str]]:
    """Each varied setting's value in each name. Keys that are not fully crossed stay one setting, the group."""
    keys = dict.fromkeys(key for name in names for key, _ in name.settings)
    parts = {group: [name.base for name in names]}
    for key in keys:
        setting = f"model.{key}" if group == "model" else _OVERRIDES.get(key, f"task.{key}")
        parts[setting] = [dict(name.settings).get(key, "") for name in names]
    varied = {setting: values for setting, values in parts.items() if len(set(values)) > 1}
    is_crossed = len(set(names)) == math.prod(len(set(values)) for values in varied.values())
    return varied if is_crossed and all(map(all, varied.values())) else {group: list(map(str, names))}


def _effect(board: Board, setting: str, columns: Columns, over: list[str], left_out: list[str]) -> Effect:
    table = board.table
    sign = 1 if table.higher_is_better else -1
    means = {name: fmean(system.value or 0 for system in systems) for name, systems in columns.items()}
    columns = dict(sorted(columns.items(), key=lambda column: -sign * means[column[0]]))
    estimates, gaps = _tests(board, columns)
    if estimates:  # On the items that all runs share, the order may be another.
        columns = dict(sorted(columns.items(), key=lambda column: -sign * estimates[column[0]].value))
    pairs = []
    for ((a, b), gap), p in zip(gaps.items(), holm([gap.p for gap in gaps.values()]), strict=True):
        holds_in = _holds_in(gap.difference, columns[a], columns[b], table.headline)
        pairs.append(
            EffectPair(**dict(gap), p_adjusted=p, holds_in=holds_in, of=len(columns[a]), table=table.table, a=a, b=b)
        )
    values = [SettingValue(name=name, **dict(estimates.get(name, Estimate(value=means[name])))) for name in columns]
    _correct(board, columns, values, pairs)
    between_systems = {(pair.a, pair.b): pair for pair in board.by_system.pairs}
    for pair in pairs:
        pair.reversed_in = _reversed_in(pair, columns, between_systems)
    return Effect(table=table.table, setting=setting, over=over, left_out=left_out, values=values, pairs=pairs)


def _holds_in(difference: float, a: Sequence[System], b: Sequence[System], metric: str) -> int:
    gaps = (one.metrics[metric].value - other.metrics[metric].value for one, other in zip(a, b, strict=True))
    return sum(abs(gap) > 1e-9 and gap * difference > 0 for gap in gaps)


def _reversed_in(pair: EffectPair, columns: Columns, between_systems: Mapping[tuple[str, str], RunPair]) -> int:
    """In how many combinations the leaderboard's own tests show the opposite sign. People's tests come first."""
    count = 0
    for one, other in zip(columns[pair.a], columns[pair.b], strict=True):
        for names, side in (((one.name, other.name), 1), ((other.name, one.name), -1)):
            if found := between_systems.get(names):
                test = found.corrected if pair.corrected and found.corrected else found
                sign = math.copysign(1, (pair.corrected or pair).difference)
                count += test.p_adjusted < ALPHA and side * test.difference * sign < 0
    return count


def _tests(board: Board, columns: Columns) -> tuple[dict[str, Estimate], dict[tuple[str, str], Difference]]:
    """Each value's mean, and each difference. Both are empty if the means cannot be had from the items' scores."""
    if all(len(systems) == 1 for systems in columns.values()):  # The leaderboard has tested these.
        value_of = {systems[0].name: name for name, systems in columns.items()}
        pairs = [pair for pair in board.by_system.pairs if pair.a in value_of and pair.b in value_of]
        estimates = {name: systems[0].metrics[board.table.headline] for name, systems in columns.items()}
        return estimates, {(value_of[pair.a], value_of[pair.b]): Difference(**dict(pair)) for pair in pairs}
    runs = {name: [board.by_system.runs[system.name] for system in systems] for name, systems in columns.items()}
    every = [run for members in runs.values() for run in members]
    statistics = {run.summary.statistic for run in every}
    units = [unit for unit in every[0].scores if all(unit in run.scores for run in every)]
    # A few failed requests must not cost the test, but a few shared items would say nothing of different samples.
    if (
        len(statistics) > 1
        or None in statistics
        or len(units) < max(2, _LEAST_SHARED * max(len(run.scores) for run in every))
    ):
        return {}, {}
    of_means = statistics == {"mean"}
    for run in every:  # A clipped mean, or a statistic over pooled seeds, is not the one that its run shows.
        whole = [fmean(run.scores.values())] if of_means else with_each_left_out(run, frozenset(run.scores))
        if not (whole and run.summary.estimate and math.isclose(whole[0], run.summary.estimate.value, abs_tol=1e-6)):
            return {}, {}
    estimates, gaps = _of_means(runs, units) if of_means else _by_jackknife(runs, units)
    spreads = {name: _spreads(board, systems) for name, systems in columns.items()}
    return (
        {name: widened(estimate, spreads[name], board.table.bounds) for name, estimate in estimates.items()},
        {(a, b): difference_with_seeds(gap, [*spreads[a], *spreads[b]]) for (a, b), gap in gaps.items()},
    )


def _of_means(
    runs: Mapping[str, Sequence[SavedRun]], units: Sequence[str]
) -> tuple[dict[str, Estimate], dict[tuple[str, str], Difference]]:
    """An item's scores are averaged first, because the runs' errors on one item are not independent."""
    every = [run for members in runs.values() for run in members]
    first = every[0]
    clusters = min(([run.clusters[unit] for unit in units] for run in every), key=lambda names: len(set(names)))
    scores = {
        name: np.mean([[run.scores[unit] for unit in units] for run in members], axis=0).tolist()
        for name, members in runs.items()
    }
    pooled = [score for averaged in scores.values() for score in averaged]
    bounds = first.summary.bounds
    low, high = (min(bounds.low, *pooled), max(bounds.high, *pooled)) if bounds else (-math.inf, math.inf)
    estimates = {name: mean_with_interval(in_clusters(clusters, values), low, high) for name, values in scores.items()}
    shared = set(units)
    items = {"n": len({record.id for record in first.records if record.unit in shared})}
    return estimates, {
        (a, b): paired_means(scores[a], scores[b], width_of(first, pooled), clusters).model_copy(update=items)
        for a, b in combinations(scores, 2)
    }


def _by_jackknife(
    runs: Mapping[str, Sequence[SavedRun]], units: Sequence[str]
) -> tuple[dict[str, Estimate], dict[tuple[str, str], Difference]]:
    averaged = {}
    estimates = {}
    for name, members in runs.items():
        values = [with_each_left_out(run, frozenset(units)) for run in members]
        found = [each for each in values if each]
        if len(found) < len(members) or len(set(map(len, found))) > 1:
            return {}, {}
        averaged[name] = np.mean(found, axis=0).tolist()
        value, *each_left_out = averaged[name]
        margin = t_quantile(len(each_left_out) - 1) * jackknife_error(each_left_out)
        estimates[name] = (
            Estimate(value=value).spanning(value - margin, value + margin) if margin else Estimate(value=value)
        )
    first = next(iter(runs.values()))[0]
    width = width_of(first, [estimate.value for estimate in estimates.values()])
    return estimates, {
        (a, b): paired_jackknife(len(units), averaged[a], averaged[b], width) for a, b in combinations(runs, 2)
    }


def _spreads(board: Board, systems: Sequence[System]) -> list[SeedSpread]:
    """What the seeds of each system add to the variance of the systems' mean.

    One seed may move all the systems alike, so their spreads are averaged, and not divided by their number again.
    """
    found = (board.by_system.spreads.get(system.name) for system in systems)
    count = len(systems)
    return [
        replace(spread, variance=spread.variance / count, from_items=spread.from_items / count)
        for spread in found
        if spread
    ]


def _correct(board: Board, columns: Columns, values: Sequence[SettingValue], pairs: Sequence[EffectPair]) -> None:
    """Adds what people would find, if one fit corrects all the systems."""
    if not all(system.corrected_rank for systems in columns.values() for system in systems):
        return
    ranking = board.by_system
    runs = {name: [ranking.runs[system.name] for system in systems] for name, systems in columns.items()}
    fit = ranking.fits[0].averaged(list(runs.values()))
    spreads = {name: _spreads(board, systems) for name, systems in columns.items()}
    firsts = {name: members[0] for name, members in runs.items()}
    add_corrections(pairs, firsts, [fit], spreads, collected(list(ranking.runs.values())).rounds)
    for value in values:
        mean = fit.metrics(firsts[value.name])["corrected_mean"]
        value.corrected = widened(mean, spreads[value.name], board.table.bounds)
    for pair in pairs:
        assert pair.corrected
        pair.corrected_holds_in = _holds_in(
            pair.corrected.difference, columns[pair.a], columns[pair.b], "corrected_mean"
        )
