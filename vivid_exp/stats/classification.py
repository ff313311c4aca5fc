"""Figures of choice tasks: by label, and by the options' positions."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from vivid_exp.stats.intervals import share_with_interval
from vivid_exp.stats.summary import share
from vivid_exp.types import Record

_Figures = tuple[dict[str, Any], dict[str, Any]]  # metrics, and tables
_RESAMPLES = 2000
NO_LABEL = "(no answer)"


def label_figures(records: Sequence[Record], labels: Sequence[str], several: bool) -> _Figures:
    """From scored records."""
    import numpy

    items = {item_id: place for place, item_id in enumerate(sorted({record.item.id for record in records}))}
    counts = numpy.zeros((len(items), 3, len(labels)))  # for each item and label: both, right, chosen
    for record in records:
        right = numpy.isin(labels, record.item.fields["reference"].split("; "))
        chosen = numpy.isin(labels, record.details["chosen"] or [])
        counts[items[record.item.id]] += [right & chosen, right, chosen]

    def f1(totals: Any) -> Any:
        """A label that is neither right nor chosen anywhere has none, as in scikit-learn."""
        both, right, chosen = totals
        seen = right + chosen > 0
        return numpy.where(seen, 2 * both / numpy.maximum(right + chosen, 1), numpy.nan)

    def overall(totals: Any) -> dict[str, float]:
        if not totals.any():
            return {"macro_f1": 0.0, "micro_f1": 0.0}
        return {"macro_f1": float(numpy.nanmean(f1(totals))), "micro_f1": float(f1(totals.sum(axis=1)))}

    totals, random = counts.sum(axis=0), numpy.random.default_rng(0)
    draws = (
        numpy.bincount(random.integers(len(items), size=len(items)), minlength=len(items)) for _ in range(_RESAMPLES)
    )
    resampled = [overall(numpy.tensordot(weights, counts, 1)) for weights in draws]
    metrics: dict[str, Any] = {}
    for name in ("macro_f1", "micro_f1") if several else ("macro_f1",):
        value = overall(totals)[name]
        low, high = map(float, numpy.quantile([figures[name] for figures in resampled], [0.025, 0.975]))
        # Where no resample differs, the width would be 0. A perfect or hopeless accuracy's interval stands in.
        flat = share_with_interval([[value]] * len(items)) if low == high else {"low": low, "high": high}
        metrics[name] = {"value": value, "low": min(flat["low"], value), "high": max(flat["high"], value)}
    commonest = Counter(record.item.fields["reference"] for record in records).most_common(1)[0][1]
    metrics["majority_baseline"] = {"value": commonest / len(records)}

    by_label = {}
    for label, (both, right, chosen), score in zip(labels, totals.T.tolist(), f1(totals).tolist(), strict=True):
        by_label[label] = {
            "support": int(right),
            "chosen": int(chosen),
            "precision": both / chosen if chosen else None,
            "recall": both / right if right else None,
            "f1": score if right + chosen else None,
        }
    tables: dict[str, Any] = {"labels": by_label}
    if not several:
        pairs = Counter((r.item.fields["reference"], (r.details["chosen"] or [NO_LABEL])[0]) for r in records)
        tables["confusion"] = {right: {got: pairs[right, got] for got in [*labels, NO_LABEL]} for right in labels}
    return metrics, tables


def position_figures(records: Sequence[Record], keys: Sequence[str]) -> _Figures:
    """From every rotation of each item's options."""
    positions = {}
    for key in keys:
        when_right = [record for record in records if key in record.details.get("right_key", "").split(", ")]
        positions[key] = {
            "chosen": share(records, lambda record, key=key: record.details["chosen_key"] == key),  # type: ignore[misc]
            "accuracy": share(when_right, lambda record: record.score == 1) if when_right else None,
        }
    rounds: dict[str, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    unfinished = {(record.item.id, record.repeat) for record in records if record.score is None}
    for record in records:
        if (record.item.id, record.repeat) not in unfinished:
            rounds[record.item.id][record.repeat].append(record.details["chosen"])
    steady = [
        [float(None not in chosen and all(one == chosen[0] for one in chosen)) for chosen in by_repeat.values()]
        for by_repeat in rounds.values()
    ]
    accuracies = [position["accuracy"]["value"] for position in positions.values() if position["accuracy"]]
    metrics = {"position_bias": {"value": max(accuracies) - min(accuracies)}}
    if steady:
        metrics["consistency"] = share_with_interval(steady)
    return metrics, {"positions": positions}
