"""How each item's scores follow the runs' strength."""

import numpy as np
from numpy.typing import NDArray

_Numbers = NDArray[np.float64]


def item_total(scores: _Numbers) -> tuple[_Numbers, _Numbers]:
    """Each item's correlation and covariance with the runs' means on the other items. An item is a row.

    The correlation is NaN where all runs have one score.
    """
    rest = (scores.sum(axis=0) - scores) / (len(scores) - 1)
    centred_scores = scores - scores.mean(axis=1, keepdims=True)
    centred_rest = rest - rest.mean(axis=1, keepdims=True)
    covariance = (centred_scores * centred_rest).mean(axis=1)
    spread = centred_scores.std(axis=1) * centred_rest.std(axis=1)
    return np.divide(covariance, spread, out=np.full(len(scores), np.nan), where=spread > 1e-12), covariance
