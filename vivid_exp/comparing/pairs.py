"""The paired test between every two runs of a table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cache
from itertools import combinations
from statistics import fmean
from typing import Any

from vivid_exp.comparing.runs import SavedRun
from vivid_exp.stats.correlations import Pair, kendall_with_each_left_out
from vivid_exp.stats.paired import Difference, holm, paired_jackknife, paired_means


def find_pairs(runs: Mapping[str, SavedRun]) -> list[dict[str, Any]]:
    """`runs` are by name. A pair that has nothing to test is left out."""

    @cache
    def kendalls(run: SavedRun, shared: tuple[str, ...]) -> list[float] | None:
        rows = {item["id"]: item for item in run.items}
        return kendall_with_each_left_out(
            [Pair(i, rows[i]["article"], "", run.scores[i], rows[i]["human"]) for i in shared]
        )

    def difference(a: SavedRun, b: SavedRun) -> Difference | None:
        shared = tuple(sorted(a.scores.keys() & b.scores.keys()))
        if len(shared) < 2:
            return None
        if a.summary["headline"] == "kendall":
            one, other = kendalls(a, shared), kendalls(b, shared)
            return paired_jackknife(len(shared), one, other) if one and other else None
        scores = [[run.scores[item_id] for item_id in shared] for run in (a, b)]
        return paired_means(scores[0], scores[1], _width(a, [*scores[0], *scores[1]]))

    testable = [name for name, run in runs.items() if is_testable(run)]
    found = ((a, b, difference(runs[a], runs[b])) for a, b in combinations(testable, 2))
    pairs = [{"a": a, "b": b, **asdict(gap)} for a, b, gap in found if gap]
    for pair, adjusted in zip(pairs, holm([pair["p"] for pair in pairs]), strict=True):
        pair["p_adjusted"] = adjusted
    return pairs


def is_testable(run: SavedRun) -> bool:
    """Not where the headline is no mean over items, as with BLEU, perplexity, or a group that weighs its subtasks."""
    headline = run.summary["metrics"].get(run.summary["headline"])
    if not (headline and run.scores):
        return False
    is_lm_eval = run.provenance["settings"]["task"]["source"] == "lm_eval"
    return not is_lm_eval or math.isclose(headline["value"], fmean(run.scores.values()), abs_tol=1e-9)


def _width(run: SavedRun, scores: Sequence[float]) -> float:
    bounds = run.summary["bounds"]
    return float(bounds["high"] - bounds["low"] if bounds else max(scores) - min(scores))
