"""Across a comparison's tables: which judge agrees best with people, and what changes with the judge."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import combinations
from statistics import fmean
from typing import Any

from vivid_exp.comparing.labels import conditions
from vivid_exp.comparing.runs import SavedRun, rated_answers
from vivid_exp.stats.agreement import Row, agreement, why_not, with_each_left_out
from vivid_exp.stats.intervals import mean_with_interval
from vivid_exp.stats.paired import ALPHA, holm, paired_jackknife
from vivid_exp.stats.rated import as_row, score_factor
from vivid_exp.text import digest
from vivid_exp.types import ANSWERED

Ranked = tuple[Mapping[str, Any], Mapping[str, SavedRun]]  # a table, and its runs by name
_SHOWN = ("kappa", "kappa_quadratic", "spearman", "kendall")


def by_subject(tables: Sequence[Ranked]) -> list[list[Ranked]]:
    """Sets of tables whose runs differ only in how they were judged."""
    alike: dict[str, list[Ranked]] = {}
    for table, runs in tables:
        if table["judge"]:
            own = conditions(next(iter(runs.values())))
            alike.setdefault(digest([own["task"], own["data"], table["bounds"]]), []).append((table, runs))
    return list(alike.values())


def judges_against_people(tables: Sequence[Ranked]) -> dict[str, Any] | None:
    """A rating holds for an answer whoever judged it, so one table's ratings serve the others too."""
    ratings = {item["key"]: item["ratings"] for _, runs in tables for item in rated_answers(list(runs.values()))}
    rated = [{item["key"]: as_row(item) for item in rated_answers(list(runs.values()), ratings)} for _, runs in tables]
    judges, rows = [], {}
    for (table, runs), answers in zip(tables, rated, strict=True):
        if answers:
            rows[table["table"]], found = answers, agreement(list(answers.values()), _SHOWN)
            factor = score_factor(next(iter(runs.values())).summary)
            found["metrics"]["bias"] = {part: factor * value for part, value in found["metrics"]["bias"].items()}
            usage = [run.summary["usage"]["judge"]["total"] for run in runs.values()]
            judges.append(
                {
                    **{key: table[key] for key in ("table", "judge")},
                    "complete": all(row["complete"] for row in table["runs"]),
                    "mean": factor * fmean(row.judge for row in answers.values()),
                    **{key: found[key] for key in ("n", "metrics", "left_out")},
                    "tokens": sum(spent["input_tokens"] + spent["output_tokens"] for spent in usage),
                }
            )
    if not judges:
        return None
    # One measure for all. A judge that gives one score to everything has none.
    measure = "kappa" if all("kappa" in own["metrics"] for own in judges if "kendall" in own["metrics"]) else "kendall"
    judges.sort(key=lambda own: (not own["complete"], -own["metrics"].get(measure, {"value": -2})["value"]))
    pairs = _test_judges([own["table"] for own in judges], rows, measure)
    against_best = {pair["b"]: pair["p_adjusted"] for pair in pairs if pair["a"] == judges[0]["table"]}
    for own in judges:
        own["p_against_best"] = p = against_best.get(own["table"])
        ranked = own["complete"] and measure in own["metrics"]
        own["tied_with_best"] = ranked and (own is judges[0] or (p is not None and p >= ALPHA))
    return {"task": tables[0][0]["task"], "measure": measure, "judges": judges, "pairs": pairs}


def _test_judges(order: Sequence[int], rows: Mapping[int, Mapping[str, Row]], measure: str) -> list[dict[str, Any]]:
    known: dict[tuple[int, tuple[str, ...]], list[float] | None] = {}
    pairs = []
    for a, b in combinations(order, 2):
        shared = tuple(sorted(rows[a].keys() & rows[b].keys()))
        for table in (a, b):
            own = [rows[table][key] for key in shared]
            if (table, shared) not in known:
                known[table, shared] = with_each_left_out(measure, own) if own and measure not in why_not(own) else None
        if (one := known[a, shared]) and (other := known[b, shared]):
            pairs.append({"a": a, "b": b, **asdict(paired_jackknife(len(shared), one, other))})
    return [{**pair, "p_adjusted": p} for pair, p in zip(pairs, holm([pair["p"] for pair in pairs]), strict=True)]


def change_of_judge(first: Ranked, second: Ranked, pairs: Sequence[Mapping[str, Any]]) -> dict[str, Any] | None:
    """On the answers that both have judged."""
    before, after = _verdicts(first), _verdicts(second)
    rows = [Row(before[key][0], after[key][1], (before[key][1],)) for key in before if key in after]
    if not rows:
        return None
    factor, bounds = score_factor(next(iter(first[1].values())).summary), first[0]["bounds"]
    shifts: dict[str, list[float]] = {}
    for row in rows:
        shifts.setdefault(row.cluster, []).append(factor * (row.judge - row.people[0]))
    found = agreement(rows, ("kappa", "kappa_quadratic", "spearman"))
    del found["metrics"]["bias"]

    same_answers = {run.answers_hash: name for name, run in second[1].items()}
    later = {row["name"]: row for row in second[0]["runs"] if row["rank"]}
    twins = ((row, later.get(same_answers.get(first[1][row["name"]].answers_hash, ""))) for row in first[0]["runs"])
    both = [(row, twin) for row, twin in twins if row["rank"] and twin]

    def told_apart(table: Mapping[str, Any], *names: str) -> bool:
        own = (pair for pair in pairs if pair["table"] == table["table"] and {pair["a"], pair["b"]} == set(names))
        return any(pair["p_adjusted"] < ALPHA for pair in own)

    flips = [
        {
            "was_ahead": a["name"],
            "is_ahead": b["name"],
            "significant_before": told_apart(first[0], a["name"], b["name"]),
            "significant_after": told_apart(second[0], new_a["name"], new_b["name"]),
        }
        for (a, new_a), (b, new_b) in combinations(both, 2)
        if a["rank"] < b["rank"] and new_a["rank"] > new_b["rank"]
    ]
    width = bounds["high"] - bounds["low"]
    return {
        "from": first[0]["table"],
        "to": second[0]["table"],
        **{key: found[key] for key in ("n", "metrics", "left_out")},
        "shift": mean_with_interval(list(shifts.values()), -width, width),
        "runs": [
            {"name": row["name"], "values": [row["value"], twin["value"]], "ranks": [row["rank"], twin["rank"]]}
            for row, twin in both
        ],
        "flips": flips,
    }


def _verdicts(ranked: Ranked) -> dict[tuple[str, int], tuple[str, float]]:
    """By answer and repeat, its item and its score."""
    return {
        (run.key_of(item), item["repeat"]): (run.cluster_of(item), item["score"])
        for run in ranked[1].values()
        for item in run.items
        if item["status"] in ANSWERED and item["score"] is not None
    }
