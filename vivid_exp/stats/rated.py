"""A judge against people, from records as items.jsonl has them. A rated one has `ratings`, by rater."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

from vivid_exp.stats.agreement import Row, agreement
from vivid_exp.stats.corrected import FEWEST_RATED, corrected_mean
from vivid_exp.stats.intervals import mean_with_interval
from vivid_exp.types import NO_ANSWER

Record = Mapping[str, Any]
CORRECTED = ("corrected_mean", "rated_mean")
_WORST = 10


def is_rated(record: Record) -> bool:
    """Answers that got the lowest score by rule say nothing about the judge."""
    return bool(record.get("ratings")) and record["score"] is not None and record.get("status") not in NO_ANSWER


def as_row(record: Record) -> Row:
    return Row(record.get("cluster", record["id"]), record["score"], tuple(record["ratings"].values()))


def against_people(records: Iterable[Record]) -> dict[str, Any] | None:
    if not (rated := list(filter(is_rated, records))):
        return None

    def gap(record: Record) -> float:
        return float(record["score"] - fmean(record["ratings"].values()))

    shown = ("id", "score", "ratings", "prediction", "judge_reply")
    worst = sorted(filter(gap, rated), key=lambda record: -abs(gap(record)))[:_WORST]
    return {
        **agreement(list(map(as_row, rated))),
        "worst": [{key: record[key] for key in shown if key in record} for record in worst],
        "raters": _between_raters(rated),
    }


def _between_raters(rated: Sequence[Record]) -> list[dict[str, Any]]:
    found = []
    for a, b in combinations(dict.fromkeys(name for record in rated for name in record["ratings"]), 2):
        both = [record for record in rated if {a, b} <= record["ratings"].keys()]
        rows = [Row(as_row(record).cluster, record["ratings"][a], (record["ratings"][b],)) for record in both]
        if rows:
            figures = agreement(rows, ("kappa", "kappa_quadratic", "spearman"))
            found.append({"a": a, "b": b, "n": figures["n"], "metrics": figures["metrics"]})
    return found


def corrected_metrics(records: Sequence[Record], summary: Mapping[str, Any]) -> dict[str, Any]:
    """On the headline's scale. Empty for an incomplete run, or with too few ratings `drawn_at_random`."""

    def counts(record: Record) -> bool:
        return is_rated(record) and bool(record["drawn_at_random"])

    if summary["status"] != "complete" or sum(map(counts, records)) < FEWEST_RATED:
        return {}
    factor, bounds = score_factor(summary), (summary["bounds"]["low"], summary["bounds"]["high"])
    people = [factor * fmean(record["ratings"].values()) if counts(record) else None for record in records]
    by_item: dict[str, list[float]] = {}
    for record, rating in zip(records, people, strict=True):
        if rating is not None:
            by_item.setdefault(record["id"], []).append(rating)
    ids, judge = [record["id"] for record in records], [factor * record["score"] for record in records]
    return {
        "corrected_mean": corrected_mean(ids, judge, people, [r["status"] in NO_ANSWER for r in records], bounds),
        "rated_mean": mean_with_interval(list(by_item.values()), *bounds),
    }


def score_factor(summary: Mapping[str, Any]) -> float:
    """KOFFVQA's items go to 10, and its mean to 100."""
    if summary["headline"] != "mean":
        return 1.0
    return float(summary["bounds"]["high"] / max(map(int, summary["distribution"])))
