"""Runs that are made from saved records: several seeds as one, or the items that versions of the data share."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from vivid_exp.analysis.conditions import comparable_sets
from vivid_exp.analysis.people import corrected_metrics
from vivid_exp.core.text import digest
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.tallies import is_complete, tally, tally_groups
from vivid_exp.scoring.record import Record
from vivid_exp.scoring.registry import STATISTICS
from vivid_exp.stats.estimates import (
    Estimate,
    Metrics,
    in_clusters,
    mean_with_interval,
    share_with_interval,
    t_quantile,
)
from vivid_exp.stats.resampling import jackknife, jackknife_error


def recounted(like: SavedRun, records: Sequence[Record]) -> SavedRun:
    """A run with these records. Of the metrics, only the headline and its correction are found again."""
    run, summary = SavedRun(like.folder, like.summary, records), like.summary
    headline = partial(_headline, run)

    def in_order(group: str, labels: Sequence[str]) -> list[str]:
        return [label for label in dict.fromkeys([*summary.groups.get(group, ()), *labels]) if label in labels]

    whole = tally(records, summary, headline)
    whole.metrics |= {name: own for name, own in summary.metrics.items() if name == "majority_baseline"}
    changes = {
        **dict(whole),
        "status": "complete" if is_complete(records) else "incomplete",
        "groups": tally_groups(records, summary, headline, in_order),
    }
    run = SavedRun(like.folder, summary.model_copy(update=changes), records)
    run.summary.metrics |= corrected_metrics(run)
    return run


def _headline(run: SavedRun, scored: Sequence[Record]) -> Metrics:
    summary, clusters = run.summary, [run.clusters[record.unit] for record in scored]
    low, high = (summary.bounds.low, summary.bounds.high) if summary.bounds else (-math.inf, math.inf)
    if summary.statistic == "mean":
        scores = in_clusters(clusters, [summary.display_factor * (record.score or 0) for record in scored])
        if summary.headline in ("accuracy", "exact_match") and {record.score for record in scored} <= {0, 1}:
            return {summary.headline: share_with_interval(scores)}
        found = mean_with_interval(scores, min(low, summary.scale.low) if summary.scale else low, high)
    elif summary.statistic:
        statistic = STATISTICS[summary.statistic]([record.to_line() for record in scored])
        found = Estimate(value=statistic(np.ones(len(scored), int)))
        if values := jackknife(statistic, clusters):
            margin = t_quantile(len(values) - 2) * jackknife_error(values[1:])
            found = found.spanning(found.value - margin, found.value + margin)
    else:
        return {}
    found = found if math.isfinite(found.high or 0) else Estimate(value=found.value)
    return {} if math.isnan(found.value) else {summary.headline: found.within(low, high)}


def on_shared_items(runs: Sequence[SavedRun]) -> tuple[list[SavedRun], list[str]]:
    """Cuts runs on several versions of one task's data down to the items that are the same. Returns notes too."""
    cut, notes = {}, []
    for members in comparable_sets(runs, apart_from=["data"]):
        # Runs on one version may have samples of different sizes, and keep those.
        versions = defaultdict[str, set[tuple[str, int | None, str]]](set)
        for run in members:
            items = ((own.id, own.turn, digest(run.data_of(own))) for own in run.records)
            versions[run.summary.provenance.data.content_sha256].update(items)
        if len(contents := list(versions.values())) < 2 or not members[0].summary.statistic:
            continue
        same = set.intersection(*contents)
        if not (ids := {own[0] for own in same} - {own[0] for own in set.union(*contents) - same}):
            continue
        left_out = len({own[0] for content in contents for own in content}) - len(ids)
        task = members[0].summary.provenance.task
        notes.append(
            f"{task} is compared on the {len(ids)} items that all versions of its data share; {left_out} are left out."
        )
        for run in (run for run in members if any(record.id in ids for record in run.records)):
            cut[run] = own = recounted(run, [record for record in run.records if record.id in ids])
            own.summary.provenance = provenance = run.summary.provenance.model_copy(deep=True)
            provenance.data.content_sha256 = digest(sorted(item for item in same if item[0] in ids))
            provenance.fingerprints.data |= dict.fromkeys(
                ("content_sha256", "ids_sha256"), provenance.data.content_sha256
            )
    return [cut.get(run, run) for run in runs], notes
