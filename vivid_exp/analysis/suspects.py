"""Items whose reference may be wrong, going by how the runs of one table did on them."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from statistics import fmean

import numpy as np

from vivid_exp.core.text import fold
from vivid_exp.results.comparison import SuspectItem
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.scoring.record import Record

FEWEST_RUNS = 4
_MOST, _MOST_SHARE = 20, 0.1  # The list has room for the larger of these.
_LOW = 0.25  # A score in this part of the scale goes against the reference.
_ALIKE = 0.5  # Answers agree where they share this much of their words.


def suspect_items(table: int, runs: Sequence[SavedRun]) -> list[SuspectItem]:
    """`runs` are in order from the best down. The most suspect item comes first."""
    runs = _best_of_each_model(
        run for run in runs if run.scores and run.summary.statistic and not run.summary.human_field
    )
    if len(runs) < FEWEST_RUNS:
        return []
    bounds = runs[0].summary.bounds
    if not bounds or runs[0].summary.of_pairs:
        return []
    units = [unit for unit in runs[0].scores if all(unit in run.scores for run in runs)]
    if len(units) < 3:
        return []
    scores = np.array([[run.scores[unit] for run in runs] for unit in units])
    records = [{record.unit: record for record in reversed(run.records)} for run in runs]
    all_low = scores.max(axis=1) <= bounds.low + _LOW * (bounds.high - bounds.low)
    agreed = [n for n in np.flatnonzero(all_low) if _answers_agree([of_run[units[n]] for of_run in records])]
    suspects = []
    for n in agreed[: max(_MOST, round(_MOST_SHARE * len(units)))]:
        record = records[0][units[n]]
        suspect = SuspectItem(
            id=record.id,
            turn=record.turn,
            table=table,
            reason="all_agree_against_the_reference",
            mean=scores[n].mean(),
            inputs=runs[0].data_of(record),
            best_runs_answer=record.prediction,
        )
        suspects.append(suspect)
    return suspects


def _best_of_each_model(runs: Iterable[SavedRun]) -> list[SavedRun]:
    """A model repeats its mistakes whatever its prompt or its sampling, so its further runs are no further evidence."""
    best: dict[object, SavedRun] = {}
    for run in runs:
        model = run.fingerprints.model
        if "name" in model:
            best.setdefault((model["name"], model.get("adapter")), run)
        else:  # Only a label can tell that two files of saved answers are one model's.
            best.setdefault(run.summary.provenance.settings["model"].get("label") or tuple(model.values()), run)
    return list(best.values())


def _answers_agree(records: Sequence[Record]) -> bool:
    """Whether the runs gave much the same answer. If they all fail in different ways, the item is only hard."""
    if not all(record.is_rateable for record in records):
        return False
    if records[0].right_key is not None:
        return len({str(record.chosen) for record in records}) == 1
    words = [set(fold(record.prediction or "").split()) for record in records[:20]]
    return fmean(len(a & b) / len(a | b) for a, b in combinations(words, 2)) >= _ALIKE
