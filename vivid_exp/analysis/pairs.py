"""The test between every two runs of a leaderboard, by the judge and as people would find."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import combinations

from vivid_exp.analysis.corrections import add_corrections
from vivid_exp.results.comparison import RunPair
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.stats.paired import Difference, holm, paired_jackknife, paired_means, partly_paired_means
from vivid_exp.stats.resampling import jackknife
from vivid_exp.stats.seeds import SeedSpread, difference_with_seeds


def find_pairs(table: int, runs: Mapping[str, SavedRun], spreads: Mapping[str, SeedSpread]) -> list[RunPair]:
    """`runs` are by name, and so are the spreads of those that hold several seeds. A pair may have nothing to test."""
    testable = [name for name, run in runs.items() if run.summary.estimate]
    found = {
        (a, b): difference_with_seeds(gap, [spreads[name] for name in (a, b) if name in spreads])
        for a, b in combinations(testable, 2)
        if (gap := difference(runs[a], runs[b]))
    }
    _with_each_left_out.cache_clear()
    pairs = [
        RunPair(**dict(gap), table=table, a=a, b=b, p_adjusted=adjusted)
        for ((a, b), gap), adjusted in zip(found.items(), holm([gap.p for gap in found.values()]), strict=True)
    ]
    add_corrections(pairs, runs, spreads)
    return pairs


def difference(a: SavedRun, b: SavedRun) -> Difference | None:
    """The headline of `a` minus that of `b`."""
    shared, statistic = sorted(a.scores.keys() & b.scores.keys()), a.summary.statistic
    is_nested = a.clusters.keys() <= b.clusters.keys() or b.clusters.keys() <= a.clusters.keys()
    if statistic == "mean" and not is_nested and min(len(a.scores), len(b.scores)) > 1:
        return partly_paired_means(a.scores, b.scores, b.clusters | a.clusters)
    # A few shared items would say nothing about two different samples.
    if not statistic or len(shared) < (2 if is_nested else min(len(a.scores), len(b.scores)) / 2):
        return None
    scores = [[run.scores[unit] for unit in shared] for run in (a, b)]
    width = width_of(a, [*scores[0], *scores[1]])
    if statistic == "mean":
        # One run may have declared the clusters, and the other not.
        clusters = min(([run.clusters[unit] for unit in shared] for run in (a, b)), key=lambda own: len(set(own)))
        items = len({unit.rpartition(" (turn ")[0] for unit in shared} if a.records[0].turn else shared)
        return paired_means(scores[0], scores[1], width, clusters).model_copy(update={"n": items})
    one, other = (_with_each_left_out(run, frozenset(shared)) for run in (a, b))
    return paired_jackknife(len(shared), one, other, width) if one and other and len(one) == len(other) else None


@lru_cache
def _with_each_left_out(run: SavedRun, shared: frozenset[str]) -> list[float] | None:
    metric = run.summary.definitions[run.summary.headline]
    records = [record for record in run.records if record.unit in shared and metric.value(record) is not None]
    statistic = metric.statistic(records)
    return jackknife(statistic, [run.clusters[record.unit] for record in records]) if statistic else None


def width_of(run: SavedRun, scores: Sequence[float]) -> float:
    """No two of the run's scores differ by more than this."""
    bounds = run.summary.bounds
    return max(bounds.high - bounds.low if bounds else 0, max(scores) - min(scores))
