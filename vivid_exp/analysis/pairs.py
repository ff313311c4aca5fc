"""The paired test between every two runs of a leaderboard."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import combinations

from vivid_exp.results.comparison import RunPair
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.scoring.registry import STATISTICS
from vivid_exp.stats.paired import Difference, holm, paired_jackknife, paired_means
from vivid_exp.stats.resampling import jackknife


def find_pairs(table: int, runs: Mapping[str, SavedRun]) -> list[RunPair]:
    """`runs` are by name. A pair that has nothing to test is left out."""

    @cache
    def with_each_left_out(run: SavedRun, shared: frozenset[str]) -> list[float] | None:
        records = [record for record in run.records if record.id in shared and record.score is not None]
        statistic = STATISTICS[str(run.summary.statistic)]([record.to_line() for record in records])
        return jackknife(statistic, list(map(run.cluster_of, records)))

    def difference(a: SavedRun, b: SavedRun) -> Difference | None:
        if len(shared := sorted(a.scores.keys() & b.scores.keys())) < 2:
            return None
        scores = [[run.scores[item_id] for item_id in shared] for run in (a, b)]
        width = _width(a, [*scores[0], *scores[1]])
        if a.summary.statistic == "mean":
            return paired_means(scores[0], scores[1], width)
        one, other = (with_each_left_out(run, frozenset(shared)) for run in (a, b))
        return paired_jackknife(len(shared), one, other, width) if one and other else None

    testable = [name for name, run in runs.items() if run.summary.estimate and run.summary.statistic]
    found = {(a, b): gap for a, b in combinations(testable, 2) if (gap := difference(runs[a], runs[b]))}
    return [
        RunPair(**dict(gap), table=table, a=a, b=b, p_adjusted=adjusted)
        for ((a, b), gap), adjusted in zip(found.items(), holm([gap.p for gap in found.values()]), strict=True)
    ]


def _width(run: SavedRun, scores: Sequence[float]) -> float:
    bounds = run.summary.bounds
    return float(bounds.high - bounds.low if bounds else max(scores) - min(scores))
