"""Runs that are made from saved records: several seeds as one, or the items that versions of the data share."""

from collections import defaultdict
from collections.abc import Sequence

from vivid_exp.analysis.conditions import comparable_sets
from vivid_exp.core.text import digest
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.tallies import is_complete, tally, tally_groups
from vivid_exp.scoring.record import Record


def recounted(like: SavedRun, records: Sequence[Record]) -> SavedRun:
    """A run with these records, and with the metrics that follow from them."""
    summary = like.summary
    whole = tally(records, summary)
    if baseline := summary.metrics.get("majority_baseline"):
        whole.metrics["majority_baseline"] = baseline
    changes = {
        **dict(whole),
        "status": "complete" if is_complete(records) else "incomplete",
        "groups": tally_groups(records, summary, {group: list(labels) for group, labels in summary.groups.items()}),
    }
    return SavedRun(like.folder, summary.model_copy(update=changes), records)


def on_shared_items(runs: Sequence[SavedRun]) -> tuple[list[SavedRun], list[str]]:
    """Cuts runs on several versions of one task's data down to the items that are the same. Returns notes too."""
    cut = {}
    notes = []
    for members in comparable_sets(runs, apart_from=["data"]):
        # Runs on one version may have samples of different sizes, and keep those.
        versions = defaultdict[str, set[tuple[str, int | None, str]]](set)
        for run in members:
            items = ((record.id, record.turn, digest(run.data_of(record))) for record in run.records)
            versions[run.summary.provenance.data.content_sha256].update(items)
        contents = list(versions.values())
        if len(contents) < 2 or not members[0].summary.statistic:
            continue
        same = set.intersection(*contents)
        differing = set.union(*contents) - same
        ids = {item_id for item_id, _, _ in same} - {item_id for item_id, _, _ in differing}
        if not ids:
            continue
        left_out = len({item_id for item_id, _, _ in same | differing}) - len(ids)
        task = members[0].summary.provenance.task
        notes.append(
            f"{task} is compared on the {len(ids)} items that all versions of its data share; {left_out} are left out."
        )
        shared_hash = digest(sorted(item for item in same if item[0] in ids))
        for run in members:
            records = [record for record in run.records if record.id in ids]
            if not records:
                continue
            provenance = run.summary.provenance.model_copy(deep=True)
            provenance.data.content_sha256 = shared_hash
            provenance.fingerprints.data |= {"content_sha256": shared_hash, "ids_sha256": shared_hash}
            cut[run] = recounted(run, records)
            cut[run].summary.provenance = provenance
    return [cut.get(run, run) for run in runs], notes
