"""F1 scores, from which labels are right and which were chosen in each row."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vivid_exp.stats.estimates import Estimate, Grid, Metrics, share_with_interval
from vivid_exp.stats.resampling import Counts, bootstrap

_RESAMPLES = 2000


def f1_scores(
    right: NDArray[np.bool_], chosen: NDArray[np.bool_], labels: Sequence[str], clusters: Sequence[str]
) -> tuple[Metrics, Grid]:
    """Macro and micro F1, and each label's own results. The arrays have a column for each label."""
    counted = np.stack([right & chosen, right, chosen], axis=1).astype(float)

    def macro_f1(counts: Counts) -> float:
        totals = np.tensordot(counts.astype(float), counted, 1)
        return float(np.nanmean(_f1(totals))) if totals.any() else 0.0

    def micro_f1(counts: Counts) -> float:
        return float(np.nan_to_num(_f1(np.tensordot(counts.astype(float), counted, 1).sum(axis=1))))

    def wilson_interval(value: float, n: int) -> Estimate:
        """Where no resample moves an F1 score, it gets the interval of an accuracy of that value."""
        share = share_with_interval([[value]] * n)
        return Estimate(value=value).spanning(share.low, share.high)

    metrics = {
        "macro_f1": bootstrap(macro_f1, clusters, _RESAMPLES, wilson_interval),
        "micro_f1": bootstrap(micro_f1, clusters, _RESAMPLES, wilson_interval),
    }
    totals = counted.sum(axis=0)
    by_label: Grid = {}
    for label, (both, support, picked), f1 in zip(labels, totals.T.tolist(), _f1(totals).tolist(), strict=True):
        by_label[label] = {
            "support": int(support),
            "chosen": int(picked),
            "precision": both / picked if picked else None,
            "recall": both / support if support else None,
            "f1": f1 if support + picked else None,
        }
    return metrics, by_label


def _f1(totals: NDArray[np.float64]) -> NDArray[np.float64]:
    """A label that is neither right nor chosen anywhere has no F1, as in scikit-learn."""
    both, right, chosen = totals
    return np.where(right + chosen > 0, 2 * both / np.maximum(right + chosen, 1), np.nan)
