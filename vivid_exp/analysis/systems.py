"""A system is what a paper compares: a model with a prompt. Its runs differ only by seed."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, variance

from vivid_exp.analysis.labels import MODEL_SETTINGS, origin_of
from vivid_exp.analysis.recounting import recounted
from vivid_exp.core.text import digest
from vivid_exp.results.agreement import CORRECTED
from vivid_exp.results.comparison import Leaderboard, Overall, System
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.stats.estimates import Estimate
from vivid_exp.stats.seeds import SeedSpread, estimate_with_seeds


def system_of(run: SavedRun) -> str:
    """A key that is equal for runs that differ only by seed."""
    origin, provenance = origin_of(run), run.summary.provenance
    model = {key: origin["model"].get(key) for key in MODEL_SETTINGS} if "model" in origin else None
    saved = None if model else [origin.get("sha256"), provenance.settings["task"]["columns"].get("prediction")]
    prompt = {key: origin.get("prompt", {}).get(key) for key in _PROMPT_SETTINGS}
    sample = [provenance.limit or origin["limit"], provenance.repeats, provenance.settings["model"]["stop"]]
    return digest([model, saved, prompt, origin["options"], sample])


_PROMPT_SETTINGS = ("strategy", "shots", "template_sha256", "system_sha256", "examples_from")


def duplicates(runs: Sequence[SavedRun]) -> dict[SavedRun, SavedRun]:
    """Each run that another one repeats, or has finished, with that other one."""

    def results(run: SavedRun) -> set[object]:
        return {(own.unit, own.repeat, own.prediction, own.score) for own in run.records if own.is_scored}

    def worth(run: SavedRun) -> tuple[int, bool, bool]:
        labelled = any("label" in (origin_of(run).get(part) or ()) for part in ("model", "prompt", "judge"))
        return run.summary.counts.scored, bool(run.summary.agreement), labelled

    found: dict[SavedRun, SavedRun] = {}
    alike: dict[object, list[SavedRun]] = defaultdict(list)
    for run in sorted(runs, key=worth, reverse=True):
        kept = alike[system_of(run), origin_of(run)["seed"], run.summary.counts.total]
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


def overall(tables: Sequence[Leaderboard], systems: Sequence[System]) -> tuple[list[Overall], list[str]]:
    """The systems that are ranked in every task, by their mean over the tasks. Returns notes too."""
    ranked = {table.table: [own for own in systems if own.table == table.table and own.rank] for table in tables}
    by_task: dict[str, Leaderboard] = {}
    for table in sorted(tables, key=lambda table: -len(ranked[table.table])):
        if table.bounds and ranked[table.table]:
            by_task.setdefault(table.task, table)
    chosen = sorted(by_task.values(), key=lambda table: table.table)
    if len(chosen) < 2:
        return [], []
    # Each task may bring a prompt of its own, so a model that has one prompt in each is known by its name alone.
    by_model = all(len({own.model for own in ranked[table.table]}) == len(ranked[table.table]) for table in chosen)
    scaled: dict[str, dict[str, Estimate]] = defaultdict(dict)
    for table, system in ((own, system) for own in chosen for system in ranked[own.table]):
        scaled[system.model if by_model else system.name][table.task] = _scaled(system, table)
    means = {name: mean_over_tasks(list(own.values())) for name, own in scaled.items() if len(own) == len(chosen)}
    rows = [
        Overall(
            **dict(mean),
            name=name,
            rank=1 + sum(other.value > mean.value + 1e-12 for other in means.values()),
            tasks={task: own.value for task, own in scaled[name].items()},
        )
        for name, mean in sorted(means.items(), key=lambda own: -own[1].value)
    ]
    lacking = [name for name in scaled if name not in means]
    notes = [f"Not in the overall table, for want of a complete run of every task: {'; '.join(lacking)}."] * bool(
        lacking
    )
    if len(chosen) < len(tables):
        notes.append(f"The overall table rests on tables {', '.join(str(table.table) for table in chosen)}.")
    return rows, notes if rows else []


def _scaled(system: System, table: Leaderboard) -> Estimate:
    assert table.bounds and system.value is not None
    worst, best = (table.bounds.low, table.bounds.high)[:: 1 if table.higher_is_better else -1]
    value, *ends = (
        (own - worst) / (best - worst) for own in (system.value, system.low, system.high) if own is not None
    )
    return Estimate(value=value).spanning(*ends or (0, 1))


def mean_over_tasks(tasks: Sequence[Estimate]) -> Estimate:
    """The tasks' errors are taken to be independent, so their margins add as squares."""
    value = fmean(own.value for own in tasks)
    below = math.hypot(*(own.value - (own.low or 0) for own in tasks)) / len(tasks)
    above = math.hypot(*((own.high or 0) - own.value for own in tasks)) / len(tasks)
    return Estimate(value=value, low=value - below, high=value + above)
