"""Logistic models of which of two answers wins. docs/pairs.md gives the methods."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vivid_exp.stats.estimates import Estimate, without_variation
from vivid_exp.stats.resampling import Counts, Statistic, bootstrap, resamples_of

_Numbers = NDArray[np.float64]
_RIDGE = 0.01  # This slight penalty keeps a fit finite where one side wins every time.
_RESAMPLES = 500
_COMPARABLE = 3  # Two lengths are comparable if neither is more than this many times the other.
_FEWEST_COMPARABLE = 20  # This is the usual ten observations for each of the fit's two coefficients.
_STEEPEST = 1  # At this slope, the odds of a win are in proportion to the answer's length.


def length_controlled_win_rate(
    scores: Sequence[float], ratios: Sequence[float | None], clusters: Sequence[str]
) -> Estimate | None:
    """`ratios` are each answer's length over its rival's. An answer without one keeps its score, by rule."""
    if why_no_length_control(scores, ratios):
        return None
    return bootstrap(at_equal_length(scores, ratios), clusters, _RESAMPLES, partial(without_variation, low=0, high=1))


def why_no_length_control(scores: Sequence[float], ratios: Sequence[float | None]) -> str | None:
    """The reason why these pairs do not show what happens at equal length, or None if they do."""
    ratio = np.array(ratios, float)
    comparable = _are_comparable(ratio)
    within = f"within a factor of {_COMPARABLE} of the baseline's length"
    if (count := comparable.sum()) < _FEWEST_COMPARABLE:
        return f"it needs {_FEWEST_COMPARABLE} judged answers {within}, and the run has {count}"
    if side := _only_side(ratio[comparable]):
        return f"the judged answers {within} are all {side} than the baseline's, so it would extrapolate"
    not_won = ratio[comparable & (np.array(scores) <= 0.5)]
    if not len(not_won):
        return f"all the judged answers {within} won, so they do not show what length is worth"
    if side := _only_side(not_won):
        return f"of the judged answers {within}, only {side} ones lost or tied, so it would extrapolate"
    return None


def at_equal_length(scores: Sequence[float], ratios: Sequence[float | None]) -> Statistic:
    """The win rate after each win is weighed against the help that it had from its length.

    If the odds of a win grow as ratio ** slope, then dividing each win by that leaves the odds at equal length.
    A loss counts the same at any length, so cutting it short can change nothing but the slope, which is bounded.
    """
    score, ratio = np.array(scores, float), np.array(ratios, float)
    judged, comparable = ~np.isnan(ratio), _are_comparable(ratio)
    features = np.column_stack([np.ones(comparable.sum()), np.log(ratio[comparable])])
    # The fit says nothing about lengths beyond the comparable ones, so such a win is weighed as if at the limit.
    ratio_of_win = np.where(judged & (score > 0.5), ratio.clip(1 / _COMPARABLE, _COMPARABLE), 1)

    def win_rate(counts: Counts) -> float:
        slope = _logistic_fit(features, score[comparable], counts[comparable])[1].clip(0, _STEEPEST)
        wins = (counts * judged) @ (score / ratio_of_win**slope)
        losses = (counts * judged) @ (1 - score)
        if not wins + losses:
            return math.nan
        return float(np.average(np.where(judged, wins / (wins + losses), score), weights=counts))

    return win_rate


def _are_comparable(ratios: _Numbers) -> NDArray[np.bool_]:
    return (ratios >= 1 / _COMPARABLE) & (ratios <= _COMPARABLE)


def _only_side(ratios: _Numbers) -> str | None:
    if ratios.min() > 1:
        return "longer"
    return "shorter" if ratios.max() < 1 else None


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
