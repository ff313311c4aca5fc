"""What a comparison says about its judges, as grids."""

from collections.abc import Iterator, Mapping
from typing import Any

from vivid_exp.comparing.grids import INCOMPLETE, TIED, Cell, Grid, metric_cell, p_cell
from vivid_exp.report.numbers import interval_text, number_text

_Json = Mapping[str, Any]
_HEADINGS = {"kappa": "kappa", "kappa_quadratic": "quadratic kappa", "kendall": "Kendall", "spearman": "Spearman"}


def judge_grids(comparison: _Json) -> Iterator[tuple[Grid, list[str]]]:
    """Each with the notes that go under it."""
    tables = {table["table"]: table for table in comparison["tables"]}
    for found in comparison["judges"]:
        yield _against_people(found, tables)
    # Where people have rated, they are the measure, and how judges differ from each other is in the JSON.
    rated = {own["table"] for found in comparison["judges"] for own in found["judges"]}
    for change in comparison["judge_changes"]:
        if len(change["runs"]) > 1 or change["to"] not in rated:
            yield _change(change, tables[change["from"]], tables[change["to"]])


def _against_people(found: _Json, tables: Mapping[int, _Json]) -> tuple[Grid, list[str]]:
    judges, measure = found["judges"], found["measure"]
    shown, rows = ("kappa", "kappa_quadratic", "kendall"), []
    for own in judges:
        table = tables[own["table"]]
        twice = sum(other["judge"] == own["judge"] for other in judges) > 1
        mark = INCOMPLETE if not own["complete"] else TIED if own["tied_with_best"] and judges[1:] else ""
        rows.append(
            [
                Cell(own["judge"] + (f", table {own['table']}" if twice else ""), mark),
                Cell(number_text(own["mean"], table)),
                *(metric_cell(own["metrics"].get(name), {"bounds": None}) for name in shown),
                metric_cell(own["metrics"]["bias"], table),
                Cell(f"{own['n']:,}"),
                Cell(f"{own['tokens']:,}"),
                p_cell(own["p_against_best"]),
            ]
        )
    header = ["judge", "mean", *(_HEADINGS[name] for name in shown), "bias", "n", "tokens", "Holm p"]
    notes = [
        f"{TIED} The best by {_HEADINGS[measure]}, or not told apart from it (paired jackknife, Holm's correction)."
    ]
    notes = notes * bool(judges[1:]) + [f"{INCOMPLETE} Incomplete."] * any(not own["complete"] for own in judges)
    notes += [f"{own['judge']}: {reason}" for own in judges for reason in dict.fromkeys(own["left_out"].values())]
    return Grid(f"{found['task']}: judges against people, with 95% intervals", header, rows), notes


def _change(change: _Json, first: _Json, second: _Json) -> tuple[Grid, list[str]]:
    metrics = change["metrics"]
    figures = [f"{_HEADINGS[name]} {metrics[name]['value']:.2f}" for name in _HEADINGS if name in metrics]
    notes = [
        f"On {change['n']:,} verdicts, the two give the same score to {metrics['exact']['value']:.0%}"
        + "".join(f"; {figure}" for figure in figures)
        + f". Scores shift by {number_text(change['shift']['value'], first)} ({interval_text(change['shift'], first)})."
    ]
    for flip in change["flips"]:
        real = [name for name, key in (("first", "significant_before"), ("second", "significant_after")) if flip[key]]
        detail = f"significant under the {' and the '.join(real)} judge" if real else "significant under neither judge"
        notes.append(f"Flips: {flip['is_ahead']} now leads {flip['was_ahead']} ({detail}).")
    notes += ["No ranking flips."] * (len(change["runs"]) > 1 and not change["flips"])
    rows = [
        [
            Cell(run["name"]),
            *(Cell(number_text(value, first)) for value in run["values"]),
            Cell("{} to {}".format(*run["ranks"])),
        ]
        for run in change["runs"]
    ]
    title = f"{first['task']}: from judge {first['judge']} to {second['judge']}"
    return Grid(title, ["run", "before", "after", "rank"], rows), notes
