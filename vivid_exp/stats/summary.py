"""The counts and figures of a set of records, overall and by group."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from vivid_exp.stats.intervals import mean_with_interval
from vivid_exp.types import ANSWERED, NO_ANSWER, Record, Scale, Status


def is_complete(records: Sequence[Record]) -> bool:
    return all(record.status in ANSWERED | NO_ANSWER for record in records)


def summarise(records: Sequence[Record], scale: Scale, labels: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    groups: dict[str, dict[str, Any]] = defaultdict(dict)
    for group, names in labels.items():
        for name in names:
            if members := [record for record in records if name in record.item.groups.get(group, ())]:
                groups[group][name] = {"n": len(members), **_figures(members, scale)}
    return {**_figures(records, scale), "groups": dict(groups)}


def _figures(records: Sequence[Record], scale: Scale) -> dict[str, Any]:
    by_item: dict[str, list[float]] = defaultdict(list)
    for record in records:
        if record.score is not None:
            by_item[record.item.id].append(record.score)
    clusters = list(by_item.values())
    scores = [score for cluster in clusters for score in cluster]
    unscored = len(records) - len(scores)
    points = Counter(map(_nearest_point, scores))
    figures: dict[str, Any] = {
        "counts": {
            "total": len(records),
            "scored": len(scores),
            "unscored": unscored,
            "truncated": sum(bool(r.answer and r.answer.status is Status.TRUNCATED) for r in records),
        },
        "statuses": dict(Counter(record.status.value for record in records).most_common()),
        "metrics": {},
        "distribution": {str(point): points[point] for point in scale.points},
    }
    if scores:
        figures["metrics"]["mean"] = mean_with_interval(clusters, scale.low, scale.high)
        figures["metrics"]["median"] = {"value": median(scores)}
        for end in (scale.low, scale.high):
            at_end = [[float(_nearest_point(score) == end) for score in cluster] for cluster in clusters]
            figures["metrics"][f"share_{end}"] = mean_with_interval(at_end, 0, 1)
    if not is_complete(records):
        figures["mean_range"] = {
            "low": (math.fsum(scores) + unscored * scale.low) / len(records),
            "high": (math.fsum(scores) + unscored * scale.high) / len(records),
        }
    return figures


def _nearest_point(score: float) -> int:
    return math.floor(score + 0.5)
