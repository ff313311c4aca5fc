"""Logistic models of which of two answers wins. docs/pairs.md gives the methods."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vivid_exp.stats.estimates import Estimate, without_variation
from vivid_exp.stats.resampling import Counts, bootstrap, resamples_of

_Numbers = NDArray[np.float64]
_RIDGE = 0.01  # This slight penalty keeps a fit finite where one side wins every time.
_RESAMPLES = 500


def length_controlled_win_rate(
    scores: Sequence[float], gaps: Sequence[int | None], clusters: Sequence[str]
) -> Estimate:
    """`gaps` say how much longer each answer is than its rival. An answer without one keeps its score, by rule."""
    won = np.array(scores)
    judged = np.array([gap is not None for gap in gaps])
    longer = np.array([gap for gap in gaps if gap is not None], float)
    spread = longer.std(ddof=1) if len(longer) > 1 else 0
    if not spread:  # The gaps are all equal, so their size is the only scale.
        spread = np.abs(longer).max(initial=0) or 1
    features = np.column_stack([np.ones(len(longer)), np.tanh(longer / spread)])

    def at_equal_length(counts: Counts) -> float:
        rate = 1 / (1 + math.exp(-_logistic_fit(features, won[judged], counts[judged])[0]))
        return float(np.average(np.where(judged, rate, won), weights=counts))

    return bootstrap(at_equal_length, clusters, _RESAMPLES, partial(without_variation, low=0, high=1))


def bradley_terry(pairs: Sequence[tuple[int, int]], scores: Sequence[float], clusters: Sequence[str]) -> list[Estimate]:
    """A rating for each player, by number. The first of each pair got that score against the second."""
    kinds, kind_of = np.unique(pairs, axis=0, return_inverse=True)
    players = np.eye(kinds.max() + 1)
    features = players[kinds[:, 0]] - players[kinds[:, 1]]
    won = np.array(scores)

    def ratings(counts: Counts) -> _Numbers:
        games = np.bincount(kind_of, counts)
        strengths = _logistic_fit(features, np.bincount(kind_of, counts * won) / np.maximum(games, 1), games)
        return np.asarray(1000 + 400 / math.log(10) * (strengths - strengths.mean()))

    ends = np.quantile([ratings(counts) for counts in resamples_of(clusters, _RESAMPLES)], [0.025, 0.975], axis=0)
    fitted = ratings(np.ones(len(won), int))
    return [Estimate(value=rating).spanning(low, high) for rating, (low, high) in zip(fitted, ends.T, strict=True)]


def _logistic_fit(features: _Numbers, outcomes: _Numbers, weights: Counts) -> _Numbers:
    """Logistic regression by Newton's method. A library's fit takes too long to be repeated for each resample."""
    from scipy.special import expit

    found = np.zeros(features.shape[1])
    for _ in range(100):
        chance = expit(features @ found)
        slope = features.T @ (weights * (outcomes - chance)) - _RIDGE * found
        curvature = (features.T * (weights * chance * (1 - chance))) @ features + _RIDGE * np.eye(len(found))
        step = np.linalg.solve(curvature, slope)
        found += step / max(1, np.abs(step).max() / 2)  # A long step can overshoot.
        if np.abs(step).max() < 1e-9:
            break
    return found
