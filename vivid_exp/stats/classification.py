"""F1 scores, from which labels are right and which were chosen in each row.

The arrays `right` and `chosen` have a row for each answer, and a column for each label.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from vivid_exp.stats.estimates import Grid
from vivid_exp.stats.resampling import Counts, Statistic

Flags = NDArray[np.bool_]


def label_flags(rows: Sequence[Sequence[str]], labels: Sequence[str]) -> Flags:
    return np.array([[label in row for label in labels] for row in rows])


def f1_statistic(right: Flags, chosen: Flags, average: Literal["macro", "micro"]) -> Statistic:
    outcomes = _outcomes(right, chosen)

    def f1(counts: Counts) -> float:
        totals = np.tensordot(counts.astype(float), outcomes, 1)
        if not totals.any():
            return 0.0
        return float(np.nanmean(_f1(totals)) if average == "macro" else _f1(totals.sum(axis=1)))

    return f1


def results_by_label(right: Flags, chosen: Flags, labels: Sequence[str]) -> Grid:
    totals = _outcomes(right, chosen).sum(axis=0)
    results: Grid = {}
    for label, (both, support, picked), f1 in zip(labels, totals.T.tolist(), _f1(totals).tolist(), strict=True):
        results[label] = {
            "support": int(support),
            "chosen": int(picked),
            "precision": both / picked if picked else None,
            "recall": both / support if support else None,
            "f1": f1 if support + picked else None,
        }
    return results


def _outcomes(right: Flags, chosen: Flags) -> NDArray[np.float64]:
    return np.stack([right & chosen, right, chosen], axis=1).astype(float)


def _f1(totals: NDArray[np.float64]) -> NDArray[np.float64]:
    """A label that is neither right nor chosen anywhere has no F1, as in scikit-learn."""
    both, right, chosen = totals
    return np.where(right + chosen > 0, 2 * both / np.maximum(right + chosen, 1), np.nan)
