"""A table of the comparison as grids of cells, which every format then only has to draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vivid_exp.report.numbers import interval_text, number_text

TIED, INCOMPLETE = "*", "!"
_MOST_PROMPTS = 4  # side by side; with more, each run gets a row
_Json = Mapping[str, Any]


@dataclass(frozen=True)
class Cell:
    text: str
    mark: str = ""
    detail: str = ""
    best: bool = False


@dataclass(frozen=True)
class Grid:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


def title_of(table: _Json) -> str:
    judge = f", judged by {table['judge']}" if table["judge"] else ""
    return f"{table['task']}: {table['headline']} and its 95% interval{judge}"


def notes_of(table: _Json) -> list[str]:
    tied = f"{TIED} The best, or not told apart from it (paired test with Holm's correction, p of 0.05 or more)."
    marks = [tied] if _is_contest(table) else []
    marks += [f"{INCOMPLETE} Incomplete."] if not all(row["complete"] for row in table["runs"]) else []
    return [*filter(None, [table["apart_because"]]), *marks, *table["notes"]]


def group_labels(table: _Json) -> dict[str, list[str]]:
    labels: dict[str, dict[str, None]] = {}
    for row in sorted(table["runs"], key=lambda row: -row["total"]):  # the fullest run has the task's own order
        for group, members in row["groups"].items():
            labels.setdefault(group, {}).update(dict.fromkeys(members))
    return {group: list(own) for group, own in labels.items()}


def grids_of(table: _Json, pairs: Sequence[_Json]) -> list[Grid]:
    """The leaderboard comes first."""
    rows, prompts = table["runs"], table["prompts"]
    by_place = {(row["model"], row["prompt"]): row for row in rows}
    header, lines = ["model", *(text for prompt in prompts for text in (prompt, "n"))], []
    for model in dict.fromkeys(row["model"] for row in rows):
        lines.append(
            [Cell(model), *(cell for p in prompts for cell in _score_and_count(by_place.get((model, p)), table))]
        )
    if len(prompts) > _MOST_PROMPTS:
        header = ["run", table["headline"], "n"]
        lines = [[Cell(row["name"]), *_score_and_count(row, table)] for row in rows]
    grids = [Grid(title_of(table), header, lines), *further_grids(table)]

    best = rows[0]
    against = [pair for pair in pairs if pair["table"] == table["table"] and pair["a"] == best["name"] and best["rank"]]
    if against:
        names = {row["name"]: _name(row) for row in rows}
        lines = [
            [
                names[pair["b"]],
                metric_cell({**pair, "value": pair["difference"]}, table),
                Cell(f"{pair['n']:,}"),
                p_cell(pair["p_adjusted"]),
            ]
            for pair in against
        ]
        grids.append(
            Grid(f"The best ({best['name']}) minus each other run", ["run", "difference", "n", "Holm p"], lines)
        )
    for group, labels in group_labels(table).items() if best["value"] is not None else ():
        figures = [[row["groups"].get(group, {}).get(label, {}) for label in labels] for row in rows]
        lines = [
            [_name(row), *(Cell(_number(own, table)) for own in line)] for row, line in zip(rows, figures, strict=True)
        ]
        counts = [Cell(f"{max(own.get('total', 0) for own in column):,}") for column in zip(*figures, strict=True)]
        grids.append(Grid(f"{table['headline']} by {group}", ["run", *labels], [*lines, [Cell("n"), *counts]]))
    return grids


def further_grids(table: _Json) -> list[Grid]:
    """The mean as people would have given it; and for scorers, all correlations and what they cost."""
    rows, grids = table["runs"], []

    def cells(row: _Json, *names: str) -> list[Cell]:
        return [_name(row), *(metric_cell(row["metrics"].get(name), table) for name in names)]

    if any("corrected_mean" in row["metrics"] for row in rows):
        lines = [[*cells(row, "mean", "corrected_mean"), Cell(f"{row['rated']:,}")] for row in rows]
        grids.append(
            Grid("The mean, corrected by people's ratings", ["run", "judge's mean", "corrected", "rated"], lines)
        )
    if table["headline"] == "kendall":
        names = ("mean", "kendall", "spearman", "pearson")
        lines = [[*cells(row, *names), Cell(f"{row['tokens']['model']:,}")] for row in rows]
        grids.append(Grid("Scorers against people", ["run", *names, "tokens"], lines))
    return grids


def metric_cell(metric: _Json | None, table: _Json) -> Cell:
    if not metric:
        return Cell("-")
    return Cell(
        number_text(metric["value"], table), detail=f"({interval_text(metric, table)})" if "low" in metric else ""
    )


def p_cell(p: float | None) -> Cell:
    return Cell("-" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}")


def _is_contest(table: _Json) -> bool:
    return sum(bool(row["rank"]) for row in table["runs"]) > 1


def _name(row: _Json) -> Cell:
    return Cell(row["name"], "" if row["complete"] else INCOMPLETE)


def _number(figures: _Json, table: _Json) -> str:
    return "-" if figures.get("value") is None else number_text(figures["value"], table)


def _score_and_count(row: _Json | None, table: _Json) -> tuple[Cell, Cell]:
    if not row:
        return Cell("-"), Cell("-")
    mark = INCOMPLETE if not row["complete"] else TIED if row["tied_with_best"] and _is_contest(table) else ""
    interval = "" if row["low"] is None else f"({interval_text(row, table)})"
    count = f"{row['scored']:,}" + ("" if row["scored"] == row["total"] else f"/{row['total']:,}")
    return Cell(_number(row, table), mark, interval, best=row["rank"] == 1 and _is_contest(table)), Cell(count)
