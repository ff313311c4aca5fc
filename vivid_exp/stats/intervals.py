"""95% intervals. docs/results.md gives the method."""

import math
from collections.abc import Sequence


def mean_with_interval(clusters: Sequence[Sequence[float]], low: float, high: float) -> dict[str, float]:
    """The mean of all scores, which lie from `low` to `high`. A cluster is one item's repeats."""
    from scipy.special import stdtrit

    n, total = len(clusters), sum(map(len, clusters))
    mean = math.fsum(map(math.fsum, clusters)) / total
    spread = math.fsum((math.fsum(cluster) - mean * len(cluster)) ** 2 for cluster in clusters)
    if spread < 1e-18:
        # No variation is no certainty: this share of items could differ and yet not have been drawn.
        unseen = 1 - 0.025 ** (1 / n)
        return {"value": mean, "low": mean - unseen * (mean - low), "high": mean + unseen * (high - mean)}
    margin = float(stdtrit(n - 1, 0.975)) * math.sqrt(spread * n / (n - 1)) / total
    return {"value": mean, "low": max(float(low), mean - margin), "high": min(float(high), mean + margin)}
