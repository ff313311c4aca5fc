"""Counting a run's statuses and scores, from its transcripts or from its saved records."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import TypeVar

from vivid_exp.core.transcripts import ANSWERED, NO_ANSWER, Scale, Status, Transcript
from vivid_exp.results.summary import Counts, Tally
from vivid_exp.scoring.record import Record
from vivid_exp.scoring.scorer import Bounds, Declaration
from vivid_exp.stats.estimates import Metrics

Entry = TypeVar("Entry", Transcript, Record)


def is_complete(entries: Sequence[Entry]) -> bool:
    return all(entry.status in ANSWERED | NO_ANSWER for entry in entries)


def tally(entries: Sequence[Entry], declared: Declaration, metrics_of: Callable[[Sequence[Entry]], Metrics]) -> Tally:
    scored, scale = [entry for entry in entries if entry.is_scored], declared.scale
    truncated = sum(entry.answer_status is Status.TRUNCATED for entry in entries)
    found = Tally(
        counts=Counts(total=len(entries), scored=len(scored), unscored=len(entries) - len(scored), truncated=truncated),
        statuses=dict(Counter(entry.status.value for entry in entries).most_common()),
        metrics=metrics_of(scored) if scored else {},
        distribution=_distribution([entry.score for entry in scored], scale, declared.step) if scale else {},
    )
    if scale and declared.statistic == "mean" and not is_complete(entries):
        low, high = (
            declared.display_factor * fmean(end if entry.score is None else entry.score for entry in entries)
            for end in (scale.low, scale.high)
        )
        floor = float(declared.bounds.low) if declared.bounds else low
        found.mean_range = Bounds(low=max(low, floor), high=max(high, floor))
    return found


def tally_groups(
    entries: Sequence[Entry],
    declared: Declaration,
    metrics_of: Callable[[Sequence[Entry]], Metrics],
    in_order: Callable[[str, Sequence[str]], Sequence[str]],
) -> dict[str, dict[str, Tally]]:
    """An item counts in every group that it has a label of."""
    import pandas as pd

    found: dict[str, dict[str, Tally]] = {}
    for group in entries[0].labels:
        labels = pd.Series([entry.labels[group] for entry in entries]).explode().dropna()
        places = labels.groupby(labels).groups
        for label in in_order(group, list(places)):
            own = tally([entries[place] for place in places[label]], declared, metrics_of)
            found.setdefault(group, {})[label] = own.model_copy(update={"n": len(places[label])})
    return found


def _distribution(scores: Sequence[float | None], scale: Scale, step: float | None) -> dict[str, int]:
    """Each score counts at its nearest point, and a scale to 100 is counted in tens."""
    step = step or math.ceil((scale.high - scale.low) / 10)
    steps = math.ceil((scale.high - scale.low) / step - 1e-9)
    points = [*(round(scale.low + n * step, 9) + 0 for n in range(steps)), scale.high]
    counts = Counter[float]()
    for score, count in Counter(score for score in scores if score is not None).items():
        counts[min(points, key=lambda point: (abs(point - score), -point))] += count
    return {f"{point:g}": counts[point] for point in points}
