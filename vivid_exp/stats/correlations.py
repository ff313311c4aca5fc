"""How well a scorer's scores follow people's ratings, with intervals clustered by article."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any

from vivid_exp.stats.intervals import mean_with_interval, t_quantile

_KINDS = {"kendall": "kendalltau", "spearman": "spearmanr", "pearson": "pearsonr"}
_MOST_BLOCKS = 200


@dataclass(frozen=True)
class Pair:
    id: str
    article: str
    system: str
    score: float
    human: float


def correlation_figures(
    pairs: Sequence[Pair], by_aspect: Mapping[str, Sequence[Pair]]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Metrics and tables. What the data does not allow is left out."""
    pairs = _means(pairs, "id")
    if not pairs:
        return {}, {}
    articles = list(_grouped(pairs, "article").values())
    metrics = _each_kind(pairs, _correlation)
    low, high = min(pair.score for pair in pairs), max(pair.score for pair in pairs)
    metrics["mean"] = {"value": low}
    if low < high:
        metrics["mean"] = mean_with_interval([[p.score for p in own] for own in articles], -math.inf, math.inf)

    within = {kind: [[r] for own in articles if (r := _correlation(kind, own)) is not None] for kind in _KINDS}
    levels: dict[str, Any] = {}
    if within["kendall"]:
        averaged = {kind: mean_with_interval(values, -1, 1) for kind, values in within.items()}
        levels["per_article"] = {"n": len(within["kendall"]), **averaged}
    systems = _grouped(pairs, "system")
    if len(systems) > 2 and (between := _each_kind(pairs, lambda kind, own: _correlation(kind, _means(own, "system")))):
        levels["per_system"] = {"n": len(systems), **between}
    aspects = {name: row for name, own in by_aspect.items() if (row := _each_kind(_means(own, "id"), _correlation))}
    return metrics, {name: table for name, table in {"aspects": aspects, "levels": levels}.items() if table}


def _grouped(pairs: Sequence[Pair], key: str) -> dict[str, list[Pair]]:
    groups = defaultdict(list)
    for pair in pairs:
        groups[getattr(pair, key)].append(pair)
    return groups


def _means(pairs: Sequence[Pair], key: str) -> list[Pair]:
    """Rounded, so that equal means tie whatever the order of their sums."""
    return [
        replace(own[0], score=round(fmean(p.score for p in own), 9), human=round(fmean(p.human for p in own), 9))
        for own in _grouped(pairs, key).values()
    ]


def _correlation(kind: str, pairs: Sequence[Pair]) -> float | None:
    from scipy import stats

    scores, ratings = [pair.score for pair in pairs], [pair.human for pair in pairs]
    if len(set(scores)) < 2 or len(set(ratings)) < 2:
        return None
    return float(getattr(stats, _KINDS[kind])(scores, ratings).statistic)


def _each_kind(pairs: Sequence[Pair], measure: Callable[[str, Sequence[Pair]], float | None]) -> dict[str, Any]:
    return {kind: found for kind in _KINDS if (found := _jackknife(pairs, partial(measure, kind)))}


def _jackknife(pairs: Sequence[Pair], measure: Callable[[Sequence[Pair]], float | None]) -> dict[str, float] | None:
    """Leaves out one article at a time, on Fisher's z scale."""
    if (value := measure(pairs)) is None:
        return None
    without = _each_left_out(pairs, measure)
    blocks = len(without)
    zs = [_fisher(r) for r in without if r is not None]
    if blocks < 3 or len(zs) < blocks:  # it rests on one or two articles
        return {"value": value, "low": -1.0, "high": 1.0}
    if max(zs) - min(zs) < 1e-9:  # no article moves it, as with a ranking of few systems, and no width is known
        return {"value": value}
    centre = fmean(zs)
    margin = t_quantile(blocks - 1) * math.sqrt((blocks - 1) * fmean((z - centre) ** 2 for z in zs))
    low, high = (math.tanh(_fisher(value) + shift) for shift in (-margin, margin))
    return {"value": value, "low": min(low, value), "high": max(high, value)}


def _each_left_out(pairs: Sequence[Pair], measure: Callable[[Sequence[Pair]], float | None]) -> list[float | None]:
    block_of = {article: place % _MOST_BLOCKS for place, article in enumerate(sorted(_grouped(pairs, "article")))}
    blocks = sorted(set(block_of.values()))
    return [measure([pair for pair in pairs if block_of[pair.article] != block]) for block in blocks]


def kendall_with_each_left_out(pairs: Sequence[Pair]) -> list[float] | None:
    """On all pairs, then without each article in turn. None where one of these does not exist."""
    pairs, measure = _means(pairs, "id"), partial(_correlation, "kendall")
    values = [measure(pairs), *_each_left_out(pairs, measure)]
    return [value for value in values if value is not None] if None not in values and len(values) > 3 else None


def _fisher(r: float) -> float:
    return math.atanh(max(-0.999999, min(r, 0.999999)))
