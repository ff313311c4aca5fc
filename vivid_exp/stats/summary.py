"""The counts and figures of a set of records."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

from vivid_exp.stats.intervals import mean_with_interval, share_with_interval
from vivid_exp.types import ANSWERED, NO_ANSWER, Record, Scale, Status


def is_complete(records: Sequence[Record]) -> bool:
    return all(record.status in ANSWERED | NO_ANSWER for record in records)


def by_item(records: Sequence[Record], value: Callable[[Record], float | None]) -> list[list[float]]:
    """A value of each scored record, with those of one item together."""
    clusters: dict[str, list[float]] = defaultdict(list)
    for record in records:
        if record.score is not None and (found := value(record)) is not None:
            clusters[record.item.id].append(float(found))
    return list(clusters.values())


def share(records: Sequence[Record], holds: Callable[[Record], bool]) -> dict[str, float]:
    """Among the scored records, of which there must be one."""
    return share_with_interval(by_item(records, holds))


def tally(records: Sequence[Record], scale: Scale | None) -> dict[str, Any]:
    """What every task reports, with `metrics` left for the task to fill."""
    scores = [record.score for record in records if record.score is not None]
    counts = {
        "total": len(records),
        "scored": len(scores),
        "unscored": len(records) - len(scores),
        "truncated": sum(bool(r.answer and r.answer.status is Status.TRUNCATED) for r in records),
    }
    distribution = {}
    if scale:
        step = math.ceil((scale.high - scale.low) / 10)  # a scale to 100 is counted in tens
        points = sorted({*scale.points[::step], scale.high})
        nearest = Counter(min(points, key=lambda point: (abs(point - score), -point)) for score in scores)
        distribution = {str(point): nearest[point] for point in points}
    statuses = dict(Counter(record.status.value for record in records).most_common())
    return {"counts": counts, "statuses": statuses, "metrics": {}, "distribution": distribution}


def score_figures(records: Sequence[Record], scale: Scale) -> dict[str, Any]:
    figures = tally(records, scale) | _mean_range(records, scale)
    if clusters := by_item(records, lambda record: record.score):
        figures["metrics"]["mean"] = mean_with_interval(clusters, scale.low, scale.high)
        figures["metrics"]["median"] = {"value": median(score for cluster in clusters for score in cluster)}
        for end in (scale.low, scale.high):
            at_end = [[float(math.floor(score + 0.5) == end) for score in cluster] for cluster in clusters]
            figures["metrics"][f"share_{end}"] = share_with_interval(at_end)
    return figures


def accuracy_figures(records: Sequence[Record]) -> dict[str, Any]:
    figures = tally(records, Scale(0, 1)) | _mean_range(records, Scale(0, 1))
    if figures["counts"]["scored"]:
        figures["metrics"]["accuracy"] = share(records, lambda record: record.score == 1)
    return figures


def _mean_range(records: Sequence[Record], scale: Scale) -> dict[str, Any]:
    def mean_if_unscored_were(score: float) -> float:
        return math.fsum(score if record.score is None else record.score for record in records) / len(records)

    if is_complete(records):
        return {}
    return {"mean_range": {"low": mean_if_unscored_were(scale.low), "high": mean_if_unscored_were(scale.high)}}
