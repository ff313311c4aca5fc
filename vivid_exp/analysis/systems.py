"""A system is what a paper compares: a model with a prompt. Its runs differ only by seed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean, variance

from vivid_exp.analysis.conditions import sets_by
from vivid_exp.analysis.derived_runs import recounted
from vivid_exp.analysis.labels import origin_of
from vivid_exp.results.fingerprints import Parts
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.scoring.metrics import Bounds
from vivid_exp.stats.estimates import Estimate
from vivid_exp.stats.seeds import SeedSpread, estimate_with_seeds


def systems_of(runs: Sequence[SavedRun]) -> list[list[SavedRun]]:
    """Sets of runs that differ only by seed."""

    def system(run: SavedRun) -> Parts:
        provenance = run.summary.provenance
        model = {f"model.{key}": value for key, value in run.fingerprints.model.items()}
        sample = {"limit": provenance.limit or origin_of(run)["limit"], "repeats": provenance.repeats}
        return model | run.fingerprints.prompt | sample

    return sets_by(runs, system)


def duplicates(runs: Sequence[SavedRun]) -> dict[SavedRun, SavedRun]:
    """Maps each run whose results are all in another run to that other run."""

    def results(run: SavedRun) -> set[object]:
        return {
            (record.unit, record.repeat, record.prediction, record.score) for record in run.records if record.is_scored
        }

    def completeness(run: SavedRun) -> tuple[int, bool, int, bool]:
        labelled = any("label" in (origin_of(run).get(part) or ()) for part in ("model", "prompt", "judge"))
        return run.summary.counts.scored, bool(run.summary.agreement), len(run.summary.definitions), labelled

    found: dict[SavedRun, SavedRun] = {}
    system_of = {run: number for number, members in enumerate(systems_of(runs)) for run in members}
    alike: dict[object, list[SavedRun]] = defaultdict(list)
    for run in sorted(runs, key=completeness, reverse=True):
        kept = alike[system_of[run], origin_of(run)["seed"], run.summary.counts.total]
        if original := next((other for other in kept if results(run) <= results(other)), None):
            found[run] = original
        else:
            kept.append(run)
    return found


def merged(runs: Sequence[SavedRun]) -> tuple[SavedRun, dict[str, SeedSpread]]:
    """The seeds as one run, whose intervals hold the spread between them. The spreads are by metric."""
    first = runs[0]
    if len(runs) == 1:
        return first, {}
    records = [
        record.model_copy(update={"repeat": record.repeat * len(runs) + place})
        for place, run in enumerate(runs)
        for record in run.records
    ]
    shared = {
        name: metric
        for name, metric in first.summary.definitions.items()
        if name == first.summary.headline or all(run.summary.definitions.get(name) == metric for run in runs)
    }
    system = recounted(replace(first, summary=first.summary.model_copy(update={"definitions": shared})), records)
    summary = system.summary
    spreads = {}
    for name, metric in shared.items():
        seeds = [run.on_metric(name) for run in runs if name in run.summary.metrics]
        if not metric.on_leaderboard and name != summary.headline:
            summary.metrics.pop(name, None)  # Its interval would leave out the spread between the seeds.
        elif len(seeds) > 1:
            spreads[name] = _spread(seeds, system.clusters)
            summary.metrics[name] = widened(
                _mean_of_seeds(seeds, summary.metrics.get(name)), [spreads[name]], metric.bounds
            )
    return system, spreads


def _spread(seeds: Sequence[SavedRun], clusters: Mapping[str, str]) -> SeedSpread:
    if all(run.summary.statistic == "mean" for run in seeds):
        return SeedSpread.of_means([run.scores for run in seeds], clusters)
    return SeedSpread(len(seeds), variance(run.summary.metrics[run.summary.headline].value for run in seeds))


def _mean_of_seeds(seeds: Sequence[SavedRun], pooled: Estimate | None) -> Estimate:
    """The mean of the seeds' values, with the interval of their pooled records moved there."""
    estimates = [run.summary.metrics[run.summary.headline] for run in seeds]
    pooled = pooled or estimates[0]
    shift = fmean(estimate.value for estimate in estimates) - pooled.value
    return Estimate(**{part: number + shift for part, number in pooled.model_dump().items()})


def widened(estimate: Estimate, spreads: Sequence[SeedSpread], bounds: Bounds | None) -> Estimate:
    wider = estimate_with_seeds(estimate, *spreads) if spreads else estimate
    return wider.within(bounds.low, bounds.high) if bounds else wider


def seeds_that_count(runs: Sequence[SavedRun]) -> list[SavedRun]:
    """One run for each seed of a system. Incomplete seeds are left out if any is complete, so the system has a rank."""
    by_seed: dict[object, SavedRun] = {}
    for run in sorted(runs, key=lambda run: (-run.summary.counts.scored, run.summary.provenance.started)):
        by_seed.setdefault(origin_of(run)["seed"], run)
    counted = [run for run in runs if run in by_seed.values()]
    return [run for run in counted if run.summary.complete] or counted
