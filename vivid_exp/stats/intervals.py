"""95% intervals. docs/results.md gives the method."""

import math
from collections.abc import Sequence

_Z = 1.959963984540054


def mean_with_interval(clusters: Sequence[Sequence[float]], low: float, high: float) -> dict[str, float]:
    """The mean of all scores, which lie from `low` to `high`. A cluster is one item's repeats."""
    n, (mean, variance) = len(clusters), _mean_and_its_variance(clusters)
    if not variance:
        # No variation is no certainty: this share of items could differ and yet not have been drawn.
        unseen = 1 - 0.025 ** (1 / n)
        return {"value": mean, "low": mean - unseen * (mean - low), "high": mean + unseen * (high - mean)}
    margin = t_quantile(n - 1) * math.sqrt(variance * n / (n - 1))
    return {"value": mean, "low": max(float(low), mean - margin), "high": min(float(high), mean + margin)}


def share_with_interval(clusters: Sequence[Sequence[float]]) -> dict[str, float]:
    """Wilson's interval for values of 0 and 1, at the number of independent draws that the clusters are worth."""
    share, variance = _mean_and_its_variance(clusters)
    n = min(share * (1 - share) / variance, sum(map(len, clusters))) if variance else len(clusters)
    centre = (share + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    margin = _Z * math.sqrt(share * (1 - share) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
    return {"value": share, "low": centre - margin if share else 0.0, "high": centre + margin if share < 1 else 1.0}


def t_quantile(degrees_of_freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, 0.975))


def _mean_and_its_variance(clusters: Sequence[Sequence[float]]) -> tuple[float, float]:
    total = sum(map(len, clusters))
    mean = math.fsum(map(math.fsum, clusters)) / total
    spread = math.fsum((math.fsum(cluster) - mean * len(cluster)) ** 2 for cluster in clusters)
    return mean, spread / total**2 if spread > 1e-18 else 0.0
