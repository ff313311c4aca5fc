"""The content of comparison.json: a ranked table for each set of comparable runs, and the pairs' tests."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from vivid_exp.comparing.judges import by_subject, change_of_judge, judges_against_people
from vivid_exp.comparing.labels import comparable_sets, conditions, describe, judge_name, name_runs
from vivid_exp.comparing.pairs import find_pairs
from vivid_exp.comparing.runs import SavedRun
from vivid_exp.report.numbers import interval_text, number_text
from vivid_exp.stats.paired import ALPHA


def make_comparison(runs: Sequence[SavedRun], missing: int = 0) -> dict[str, Any]:
    sets = comparable_sets(runs)
    tables, all_pairs = [], []
    for number, members in enumerate(sets, start=1):
        table, pairs = _table(members)
        tables.append({"table": number, "apart_because": _why_apart(members[0], sets[: number - 1]), **table})
        all_pairs += [{"table": number, **pair} for pair in pairs]
    notes = [f"{missing} of the sweep's jobs left no results, and are not shown."] if missing else []
    by_folder = {str(run.folder): run for run in runs}
    subjects = by_subject(
        [(table, {row["name"]: by_folder[row["folder"]] for row in table["runs"]}) for table in tables]
    )
    changes = (change_of_judge(first, other, all_pairs) for first, *others in subjects for other in others)
    return {
        "format": 1,
        "notes": notes,
        "tables": tables,
        "pairs": all_pairs,
        "judges": list(filter(None, map(judges_against_people, subjects))),
        "judge_changes": list(filter(None, changes)),
    }


def _why_apart(run: SavedRun, earlier: Sequence[Sequence[SavedRun]]) -> str | None:
    """Against the earlier table that is most like it."""
    own = conditions(run)
    firsts = [next(key for key in own if own[key] != conditions(others[0])[key]) for others in earlier]
    if not firsts:
        return None
    key = max(firsts, key=list(own).index)
    number = firsts.index(key)
    ours, theirs = describe(run, key), describe(earlier[number][0], key)
    detail = f"{ours}, not {theirs}" if ours != theirs else f"{ours} too, but with another address, version or setting"
    return f"Not comparable with table {number + 1}: another {key} ({detail}).".replace("another data", "other data")


def _table(members: Sequence[SavedRun]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    first = members[0]
    about = {key: first.summary[key] for key in ("headline", "higher_is_better", "bounds")}
    named = [(_row(run, *labels), run) for run, labels in zip(members, name_runs(members), strict=True)]
    prompts = list(dict.fromkeys(row["prompt"] for row, _ in named))
    sign = -1 if about["higher_is_better"] else 1
    # A mean over a small sample must not outrank one over all the data.
    sizes = {row["name"]: len({item["id"] for item in run.items}) for row, run in named}
    fullest = max((sizes[row["name"]] for row, _ in named if row["complete"]), default=0)

    def is_ranked(row: Mapping[str, Any]) -> bool:
        return row["complete"] and row["value"] is not None and sizes[row["name"]] == fullest

    named.sort(key=lambda own: (not is_ranked(own[0]), own[0]["value"] is None, sign * (own[0]["value"] or 0)))
    rows, pairs = [row for row, _ in named], find_pairs({row["name"]: run for row, run in named})

    ranked = list(filter(is_ranked, rows))
    against_best = {pair["b"]: pair for pair in pairs if ranked and pair["a"] == ranked[0]["name"]}
    for row in ranked:
        row["rank"] = 1 + sum(sign * other["value"] < sign * row["value"] - 1e-12 for other in ranked)
        pair = against_best.get(row["name"])
        row["tied_with_best"] = row["rank"] == 1 or (
            pair and (pair["p_adjusted"] >= ALPHA or sign * pair["difference"] > 0)
        )
    detectable = [pair["detectable"] for pair in pairs if pair["detectable"]]
    table = {
        "task": first.provenance["task"],
        "data": describe(first, "data"),
        "judge": judge_name(first),
        **about,
        "prompts": prompts,
        "detectable_difference": median(detectable) if detectable else None,
        "runs": rows,
    }
    return {**table, "notes": _notes(table, pairs, [run for _, run in named])}, pairs


def _row(run: SavedRun, model: str, prompt: str) -> dict[str, Any]:
    def figures(own: Mapping[str, Any]) -> dict[str, Any]:
        metric = own["metrics"].get(run.summary["headline"], {})
        counts = {name: own["counts"][name] for name in ("scored", "total")}
        return {part: metric.get(part) for part in ("value", "low", "high")} | counts

    groups = run.summary["groups"]
    return {
        "name": f"{model}, {prompt}",
        "model": model,
        "prompt": prompt,
        "folder": str(run.folder),
        "complete": run.summary["status"] == "complete",
        "rank": None,
        "tied_with_best": None,
        **figures(run.summary),
        "metrics": run.summary["metrics"],
        "rated": (run.summary.get("agreement") or {}).get("n", 0),
        "tokens": {
            role: usage["total"]["input_tokens"] + usage["total"]["output_tokens"]
            for role, usage in run.summary["usage"].items()
        },
        "mean_range": run.summary.get("mean_range"),
        "distribution": run.summary["distribution"],
        "groups": {group: {label: figures(own) for label, own in groups[group].items()} for group in groups},
    }


def _notes(table: Mapping[str, Any], pairs: Sequence[Mapping[str, Any]], runs: Sequence[SavedRun]) -> list[str]:
    notes, rows = [run.summary["verdict"]["text"] for run in runs if "verdict" in run.summary], table["runs"]
    if smallest := table["detectable_difference"]:
        items = round(median(pair["n"] for pair in pairs))
        notes.append(
            f"With {items:,} shared items, a true difference of {number_text(smallest, table)} between two runs "
            f"would be found 4 times in 5 (one test at the 5% level; the median over pairs)."
        )
    if len({frozenset(item["id"] for item in run.items) for run in runs}) > 1:
        notes.append(
            "The runs cover different samples of the data. Each test uses only the items that its two runs share."
        )
    if untested := [row["name"] for row in rows if row["rank"] and row["tied_with_best"] is None]:
        reason = "they share too few items with it, or the metric is not a mean over items"
        notes.append(f"Not tested against the best, since {reason}: {'; '.join(untested)}.")
    if len(judges := {name for run in runs for name in run.provenance.get("judge", {}).get("reported_names", ())}) > 1:
        notes.append(f"The judge's replies came under several names: {', '.join(sorted(judges))}.")
    for row in rows:
        if not row["complete"]:
            possible = f"; it could end from {interval_text(row['mean_range'], table)}" if row["mean_range"] else ""
            notes.append(
                f"{row['name']} is incomplete and has no rank: {row['scored']} of {row['total']} scored{possible}."
            )
    if smaller := [row["name"] for row in rows if row["complete"] and row["value"] is not None and not row["rank"]]:
        notes.append(f"Without a rank, because they cover fewer items than the others: {'; '.join(smaller)}.")
    if all(row["value"] is None for row in rows):
        notes.append("No run here has a score to rank.")
    return notes
