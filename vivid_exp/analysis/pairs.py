"""The difference between every two runs of a leaderboard."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from itertools import combinations

from vivid_exp.results.comparison import AdjustedDifference, RunPair
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.scoring.metrics import Mean
from vivid_exp.stats.paired import (
    Difference,
    between_clipped,
    holm,
    paired_jackknife,
    paired_means,
    partly_paired_means,
)
from vivid_exp.stats.resampling import jackknife
from vivid_exp.stats.seeds import SeedSpread, difference_with_seeds

Spreads = Mapping[str, SeedSpread]  # These are by metric. Only a run that holds several seeds has any.


def find_pairs(
    table: int, runs: Mapping[str, SavedRun], spreads: Mapping[str, Spreads], further_metrics: Collection[str] = ()
) -> list[RunPair]:
    """`runs` and `spreads` are by the runs' names. A pair may have nothing to test."""
    if not runs:
        return []
    headline = next(iter(runs.values())).summary.headline
    further = {metric: _test_all(metric, runs, spreads) for metric in further_metrics}
    pairs = []
    for (a, b), gap in _test_all(headline, runs, spreads).items():
        metrics = {metric: gaps[a, b] for metric, gaps in further.items() if (a, b) in gaps}
        pairs.append(RunPair(**dict(gap), table=table, a=a, b=b, metrics=metrics))
    return pairs


def _spreads_of(metric: str, spreads: Mapping[str, Spreads]) -> dict[str, SeedSpread]:
    return {name: by_metric[metric] for name, by_metric in spreads.items() if metric in by_metric}


def _test_all(
    metric: str, runs: Mapping[str, SavedRun], spreads: Mapping[str, Spreads]
) -> dict[tuple[str, str], AdjustedDifference]:
    """Holm's correction is for all the pairs of one metric."""
    testable = {
        name: run.on_metric(metric)
        for name, run in runs.items()
        if metric in run.summary.metrics and metric in run.summary.definitions
    }
    of_seeds = _spreads_of(metric, spreads)
    gaps = {}
    for a, b in combinations(testable, 2):
        if gap := difference(testable[a], testable[b]):
            gaps[a, b] = difference_with_seeds(gap, [of_seeds[name] for name in (a, b) if name in of_seeds])
    with_each_left_out.cache_clear()
    adjusted = holm([gap.p for gap in gaps.values()])
    return {
        pair: AdjustedDifference(**dict(gap), p_adjusted=p)
        for (pair, gap), p in zip(gaps.items(), adjusted, strict=True)
    }


def difference(a: SavedRun, b: SavedRun) -> Difference | None:
    """The headline of `a` minus that of `b`."""
    shared = sorted(a.scores.keys() & b.scores.keys())
    statistic = a.summary.statistic
    is_nested = a.clusters.keys() <= b.clusters.keys() or b.clusters.keys() <= a.clusters.keys()
    if statistic != b.summary.statistic:
        return None
    if statistic == "mean" and not is_nested and min(len(a.scores), len(b.scores)) > 1:
        return _as_clipped(partly_paired_means(a.scores, b.scores, b.clusters | a.clusters), a, b)
    # A few shared items would say nothing about two different samples.
    if not statistic or len(shared) < (2 if is_nested else min(len(a.scores), len(b.scores)) / 2):
        return None
    scores = [[run.scores[unit] for unit in shared] for run in (a, b)]
    width = width_of(a, [*scores[0], *scores[1]])
    if statistic == "mean":
        # One run may have declared the clusters, and the other not.
        clusters = min(([run.clusters[unit] for unit in shared] for run in (a, b)), key=lambda names: len(set(names)))
        items = len({unit.rpartition(" (turn ")[0] for unit in shared} if a.records[0].turn else shared)
        gap = paired_means(scores[0], scores[1], width, clusters).model_copy(update={"n": items})
        return _as_clipped(gap, a, b, dict(zip(shared, clusters, strict=True)))
    one, other = (with_each_left_out(run, frozenset(shared)) for run in (a, b))
    return paired_jackknife(len(shared), one, other, width) if one and other and len(one) == len(other) else None


def _as_clipped(gap: Difference, a: SavedRun, b: SavedRun, paired: Mapping[str, str] | None = None) -> Difference:
    """A checklist's means are clipped, so their difference is too. `paired` has the clusters of the paired units."""
    bounds = a.summary.bounds
    if not bounds or not (_reach_below_bounds(a) or _reach_below_bounds(b)):
        return gap
    return between_clipped(gap, *(_against_floor(run, bounds.low, paired or run.clusters) for run in (a, b)))


def _reach_below_bounds(run: SavedRun) -> float:
    """How far a score can lie below the least that the mean is shown as."""
    metric = run.summary.definitions[run.summary.headline]
    if isinstance(metric, Mean) and metric.scale and metric.bounds:
        return metric.bounds.low - metric.factor * metric.scale.low
    return 0


def _against_floor(run: SavedRun, floor: float, clusters: Mapping[str, str]) -> Difference:
    """The run's mean on the units in `clusters`, minus the floor."""
    units = [unit for unit in clusters if unit in run.scores]
    scores = [run.scores[unit] for unit in units]
    height = paired_means(scores, [floor] * len(units), width_of(run, scores), [clusters[unit] for unit in units])
    shown = run.summary.estimate
    if run.summary.complete and len(units) == len(run.scores) and shown and shown.value > floor:
        height.difference = shown.value - floor  # A system's mean is that of its seeds, each of which is clipped.
    return height


@lru_cache
def with_each_left_out(run: SavedRun, shared: frozenset[str]) -> list[float] | None:
    metric = run.summary.definitions[run.summary.headline]
    records = [record for record in run.records if record.unit in shared and metric.value(record) is not None]
    statistic = metric.statistic(records)
    return jackknife(statistic, [run.clusters[record.unit] for record in records]) if statistic else None


def width_of(run: SavedRun, scores: Sequence[float]) -> float:
    """No two of the run's scores differ by more than this."""
    bounds = run.summary.bounds
    return max(bounds.high - bounds.low + _reach_below_bounds(run) if bounds else 0, max(scores) - min(scores))
