"""A system is what a paper compares: a model with a prompt. Its runs differ only by seed."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, variance

from vivid_exp.analysis.conditions import sets_by
from vivid_exp.analysis.derived_runs import recounted
from vivid_exp.analysis.labels import origin_of
from vivid_exp.results.agreement import CORRECTED
from vivid_exp.results.fingerprints import Parts
from vivid_exp.results.saved_run import SavedRun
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
    """Each run that another one repeats, or has finished, with that other one."""

    def results(run: SavedRun) -> set[object]:
        return {(own.unit, own.repeat, own.prediction, own.score) for own in run.records if own.is_scored}

    def worth(run: SavedRun) -> tuple[int, bool, bool]:
        labelled = any("label" in (origin_of(run).get(part) or ()) for part in ("model", "prompt", "judge"))
        return run.summary.counts.scored, bool(run.summary.agreement), labelled

    found: dict[SavedRun, SavedRun] = {}
    system_of = {run: number for number, members in enumerate(systems_of(runs)) for run in members}
    alike: dict[object, list[SavedRun]] = defaultdict(list)
    for run in sorted(runs, key=worth, reverse=True):
        kept = alike[system_of[run], origin_of(run)["seed"], run.summary.counts.total]
        if original := next((other for other in kept if results(run) <= results(other)), None):
            found[run] = original
        else:
            kept.append(run)
    return found


def merged(runs: Sequence[SavedRun]) -> tuple[SavedRun, SeedSpread | None]:
    """The seeds as one run, whose interval holds the spread between them."""
    first, estimates = runs[0], [own for run in runs if (own := run.summary.estimate)]
    if len(runs) == 1:
        return first, None
    records = [
        record.model_copy(update={"repeat": record.repeat * len(runs) + place})
        for place, run in enumerate(runs)
        for record in run.records
    ]
    system = recounted(first, records)
    summary = system.summary
    if len(estimates) < 2:
        return system, None
    value, spread = (
        fmean(own.value for own in estimates),
        SeedSpread(len(estimates), variance(own.value for own in estimates)),
    )
    if summary.statistic == "mean":
        spread = SeedSpread.of_means([run.scores for run in runs if run.scores], system.clusters)
    pooled = summary.estimate or estimates[0]
    summary.metrics[summary.headline] = Estimate(
        **{k: own + value - pooled.value for k, own in pooled.model_dump().items()}
    )
    for name in {summary.headline, *CORRECTED} & summary.metrics.keys():
        wider = estimate_with_seeds(summary.metrics[name], spread)
        summary.metrics[name] = wider.within(summary.bounds.low, summary.bounds.high) if summary.bounds else wider
    return system, spread


def seeds_that_count(runs: Sequence[SavedRun]) -> list[SavedRun]:
    """One run for each seed of a system. A seed that is not complete does not cost the complete ones their rank."""
    by_seed: dict[object, SavedRun] = {}
    for run in sorted(runs, key=lambda run: (-run.summary.counts.scored, run.summary.provenance.started)):
        by_seed.setdefault(origin_of(run)["seed"], run)
    counted = [run for run in runs if run in by_seed.values()]
    return [run for run in counted if run.summary.complete] or counted
