"""The difference between every two runs of a leaderboard: by the judge, and corrected by people's ratings."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from statistics import fmean
from typing import Literal

from vivid_exp.analysis.people import random_rating
from vivid_exp.results.comparison import AdjustedDifference, Corrected, RunPair
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.scoring.metrics import Mean
from vivid_exp.stats.corrected import FEWEST_RATED, Correction, correct
from vivid_exp.stats.paired import (
    ALPHA,
    Difference,
    between_clipped,
    by_students_t,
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
    add_corrections(pairs, runs, _spreads_of(headline, spreads))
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
    _with_each_left_out.cache_clear()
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
    one, other = (_with_each_left_out(run, frozenset(shared)) for run in (a, b))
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
def _with_each_left_out(run: SavedRun, shared: frozenset[str]) -> list[float] | None:
    metric = run.summary.definitions[run.summary.headline]
    records = [record for record in run.records if record.unit in shared and metric.value(record) is not None]
    statistic = metric.statistic(records)
    return jackknife(statistic, [run.clusters[record.unit] for record in records]) if statistic else None


def width_of(run: SavedRun, scores: Sequence[float]) -> float:
    """No two of the run's scores differ by more than this."""
    bounds = run.summary.bounds
    return max(bounds.high - bounds.low + _reach_below_bounds(run) if bounds else 0, max(scores) - min(scores))


@dataclass(frozen=True)
class _Scores:
    """What is known of one run's answers to one item."""

    judge: float
    people: float | None
    by_rule: bool
    answers: list[str]

    def is_rated_with(self, other: "_Scores | None") -> bool:
        return bool(other and None not in (self.people, other.people) and not (self.by_rule and other.by_rule))


def add_corrections(pairs: Sequence[RunPair], runs: Mapping[str, SavedRun], spreads: Mapping[str, SeedSpread]) -> None:
    scores = {
        name: _scores_of(run) for name, run in runs.items() if run.summary.agreement and run.summary.statistic == "mean"
    }
    found = []
    for pair in pairs:
        if pair.a not in scores or pair.b not in scores:
            continue
        if correction := _correct_difference(scores[pair.a], scores[pair.b], runs[pair.a]):
            of_seeds = [spreads[name] for name in (pair.a, pair.b) if name in spreads]
            found.append((pair, correction, _test_correction(pair, correction, of_seeds)))
    adjusted = holm([gap.p for *_, gap in found])
    unsettled = sum(p >= ALPHA for p in adjusted)
    for (pair, correction, gap), p in zip(found, adjusted, strict=True):
        needed = correction.rated_needed(ALPHA / unsettled) if p >= ALPHA else None
        pair.corrected = Corrected(
            **dict(gap),
            p_adjusted=p,
            rated=sum(item.is_rated_with(scores[pair.b].get(unit)) for unit, item in scores[pair.a].items()),
            claim=_claim(pair, gap, p),
            ratings_needed=2 * (needed - correction.rated) if needed and needed > correction.rated else None,
        )


def _claim(pair: RunPair, for_people: Difference, p_adjusted: float) -> Literal["holds", "reversed", "not_shown"]:
    """Whether people would put the two runs in the judge's order."""
    if p_adjusted >= ALPHA:
        return "not_shown"
    return "holds" if for_people.difference * (pair.difference or 1) > 0 else "reversed"


def _scores_of(run: SavedRun) -> dict[str, _Scores]:
    """Where only some of an item's repeats are rated, the judge's error on those stands for its error on the rest."""
    by_unit = defaultdict(list)
    found = {}
    factor = run.summary.display_factor
    for record in run.records:
        if record.is_scored:
            by_unit[record.unit].append(record)
    for unit, records in by_unit.items():
        errors = [rating - (record.score or 0) for record in records if (rating := random_rating(record)) is not None]
        rateable = fmean(record.is_rateable for record in records)
        judge = run.scores[unit]
        people: float | None = None
        if errors:
            people = judge + factor * rateable * fmean(errors)
        elif not rateable:
            people = judge
        found[unit] = _Scores(judge, people, not rateable, sorted(record.key for record in records))
    return found


def _correct_difference(a: Mapping[str, _Scores], b: Mapping[str, _Scores], run: SavedRun) -> Correction | None:
    """People would find no difference between identical answers, nor dispute scores that are given by rule."""
    units = [unit for unit in a if unit in b]
    both = [(a[unit], b[unit]) for unit in units]
    settled = [one.answers == other.answers or (one.by_rule and other.by_rule) for one, other in both]
    judge = [0 if fixed else one.judge - other.judge for (one, other), fixed in zip(both, settled, strict=True)]
    people = [None if one.people is None or other.people is None else one.people - other.people for one, other in both]
    rated = {
        run.clusters[u] for u, gap, fixed in zip(units, people, settled, strict=True) if gap is not None and not fixed
    }
    bounds = run.summary.bounds
    if len(rated) < FEWEST_RATED or not bounds:
        return None
    width = bounds.high - bounds.low
    return correct([run.clusters[unit] for unit in units], judge, people, settled, (-width, width))


def _test_correction(pair: RunPair, correction: Correction, spreads: Sequence[SeedSpread]) -> Difference:
    estimate = correction.estimate
    gap = by_students_t(pair.n, estimate.value, max(correction.error, 1e-12), correction.freedom, "prediction-powered")
    # Where the judge and people never disagreed, the interval is wider than the error, and the test must follow it.
    reaches_0 = (estimate.low or 0) <= 0 <= (estimate.high or 0)
    p = max(gap.p, ALPHA if reaches_0 else 0)
    return difference_with_seeds(gap.model_copy(update={"low": estimate.low, "high": estimate.high, "p": p}), spreads)
