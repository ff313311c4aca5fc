"""Counting the statuses and scores of a run's records, and of each group of them."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from vivid_exp.core.transcripts import Scale, Status
from vivid_exp.results.summary import Counts, Tally
from vivid_exp.scoring.metrics import Bounds, Declaration
from vivid_exp.scoring.record import Record


def is_complete(records: Sequence[Record]) -> bool:
    return all(record.status.is_final for record in records)


def tally(records: Sequence[Record], declared: Declaration, of_a_group: bool = False) -> Tally:
    # A metric that another tool reports, such as lm-eval's BLEU, scores an answer without giving it a number.
    is_reported = declared.statistic is None
    scored = [record for record in records if record.is_scored or (is_reported and record.metrics)]
    truncated = sum(record.answer_status is Status.TRUNCATED for record in records)
    scale = declared.scale
    return Tally(
        n=len(records) if of_a_group else None,
        counts=Counts(total=len(records), scored=len(scored), unscored=len(records) - len(scored), truncated=truncated),
        statuses=dict(Counter(record.status.value for record in records).most_common()),
        metrics=declared.estimates(records, of_a_group),
        distribution=_distribution([record.score for record in scored], scale, declared.step) if scale else {},
        mean_range=_mean_range(records, declared),
    )


def _mean_range(records: Sequence[Record], declared: Declaration) -> Bounds | None:
    """Where the headline of an incomplete run could still end."""
    if not declared.scale or declared.statistic != "mean" or is_complete(records):
        return None
    low, high = (
        declared.display_factor * fmean(end if record.score is None else record.score for record in records)
        for end in (declared.scale.low, declared.scale.high)
    )
    floor = float(declared.bounds.low) if declared.bounds else low
    return Bounds(low=max(low, floor), high=max(high, floor))


def tally_groups(
    records: Sequence[Record], declared: Declaration, label_order: Mapping[str, Sequence[str]]
) -> dict[str, dict[str, Tally]]:
    """An item counts in every group that it has a label of. Labels that have no given order come last, sorted."""
    members: dict[str, dict[str, list[Record]]] = {group: defaultdict(list) for group in records[0].labels}
    for record in records:
        for group, by_label in members.items():
            for label in record.labels[group]:
                by_label[label].append(record)
    tallies = {}
    for group, by_label in members.items():
        labels = [
            label for label in dict.fromkeys([*label_order.get(group, ()), *sorted(by_label)]) if label in by_label
        ]
        if labels:
            tallies[group] = {label: tally(by_label[label], declared, of_a_group=True) for label in labels}
    return tallies


def _distribution(scores: Sequence[float | None], scale: Scale, step: float | None) -> dict[str, int]:
    """Each score counts at its nearest point, and a scale to 100 is counted in tens."""
    step = step or math.ceil((scale.high - scale.low) / 10)
    steps = math.ceil((scale.high - scale.low) / step - 1e-9)
    points = [*(round(scale.low + n * step, 9) + 0 for n in range(steps)), scale.high]
    counts = Counter[float]()
    for score, count in Counter(score for score in scores if score is not None).items():
        counts[min(points, key=lambda point: (abs(point - score), -point))] += count
    return {f"{point:g}": counts[point] for point in points}
