"""The leaderboard as CSV, Markdown and LaTeX. A name is never read as markup."""

import re
from collections.abc import Mapping

from vivid_exp.core.text import digest
from vivid_exp.data import spreadsheets
from vivid_exp.render.cells import Cell, CellGrid
from vivid_exp.render.console import one_line
from vivid_exp.render.grids import sections
from vivid_exp.results.comparison import Comparison
from vivid_exp.stats.estimates import Estimate

_RUN_COLUMNS = ("model", "prompt", "rank", "value", "low", "high", "scored", "total", "complete", "tied_with_best")
_LATEX_NEEDS = (
    "% Needs \\usepackage{booktabs,graphicx}. Names beyond Western European letters need XeLaTeX or LuaLaTeX."
)
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After a row's closing \\, LaTeX would read these as its options.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "–": "--",
    "|": r"\textbar{}",
}


def suspects_to_csv(comparison: Comparison) -> bytes:
    roles = dict.fromkeys(role for item in comparison.suspect_items for role in item.inputs)
    rows = [
        {"table": item.table, "id": item.id, "turn": item.turn, **roles, **item.inputs}
        | {"lead": item.reason, "mean_score": item.mean, "best_runs_answer": item.best_runs_answer}
        for item in comparison.suspect_items
    ]
    return spreadsheets.to_csv(rows)


def to_csv(comparison: Comparison) -> bytes:
    tables = comparison.tables
    rows = []
    labels = dict.fromkeys(
        (group, label) for table in tables for group, members in table.group_labels.items() for label in members
    )
    any_corrected = any("corrected_mean" in run.metrics for table in tables for run in table.runs)
    lapses = dict.fromkeys(name for table in tables for run in table.runs for name in run.lapses)
    further = dict.fromkeys(name for table in tables for name in table.further_metrics)
    system_of = {(system.table, name): system.name for system in comparison.systems for name in system.runs}
    for table in tables:
        for run in table.runs:
            row = {key: getattr(table, key) for key in ("table", "task", "data", "judge")} | {"metric": table.headline}
            row |= {key: getattr(run, key) for key in _RUN_COLUMNS}
            if any_corrected:
                for part in ("value", "low", "high"):
                    row[f"corrected_{part}"] = getattr(run.metrics.get("corrected_mean"), part, None)
            row |= {
                f"{group}:{label}": getattr(run.groups.get(group, {}).get(label), "value", None)
                for group, label in labels
            }
            row |= {"folder": run.folder} | {name: run.lapses.get(name, 0) for name in lapses}
            row |= {"system": system_of.get((table.table, run.name)), "majority_baseline": table.majority_baseline}
            row |= {"corrected_rank": run.corrected_rank, "dropped_at": run.dropped_at}
            for name in further:
                _add_metric(row, name, run.metrics.get(name) if name in table.further_metrics else None)
            rows.append(row)
    return spreadsheets.to_csv(rows)


def _add_metric(row: dict[str, object], name: str, estimate: Estimate | None) -> None:
    """A metric's column gets a suffix if the row already has a column of that name."""
    for part, column in {"value": name, "low": f"{name}_low", "high": f"{name}_high"}.items():
        row[f"{column} (metric)" if column in row else column] = getattr(estimate, part, None)


def table_files(comparison: Comparison) -> dict[str, bytes]:
    """All the tables in one file of each format, and each table in files of its own."""
    grids = dict(sections(comparison))
    names = {number: _file_name(grid.key) for number, grid in grids.items()}
    markdown = {number: to_markdown(grid, f"Table {number}. ") for number, grid in grids.items()}
    latex = {number: _to_latex(grid, names[number], names) for number, grid in grids.items()}
    texts = {
        "leaderboard.md": "\n".join([markdown_text(comparison.finding) + "\n", *markdown.values()]),
        "leaderboard.tex": "\n\n".join([_LATEX_NEEDS, *latex.values()]) + "\n",
    }
    for number in grids:
        texts[f"tables/{names[number]}.md"] = markdown[number]
        texts[f"tables/{names[number]}.tex"] = f"{_LATEX_NEEDS}\n\n{latex[number]}\n"
    return {name: text.encode() for name, text in texts.items()}


def _file_name(key: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_-]+", "", key)
    return plain if plain == key else f"{plain}-{digest(key)[:4]}"


def markdown_text(text: str) -> str:
    text = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])|^#", lambda match: f"\\{match[0]}", text)


def to_markdown(grid: CellGrid, prefix: str = "") -> str:
    def cell_text(cell: Cell) -> str:
        text = f"**{markdown_text(cell.text)}**" if cell.best else markdown_text(cell.text)
        return f"{text}{markdown_text(cell.mark)} {cell.detail}".strip()

    lines = [
        map(markdown_text, grid.header),
        ["---", *["---:"] * (len(grid.header) - 1)],
        *(map(cell_text, row) for row in grid.rows),
    ]
    table = ["\n".join(f"| {' | '.join(line)} |" for line in lines)] if grid.rows else []
    return "\n\n".join([f"**{prefix}{markdown_text(grid.title)}**", *table, *map(markdown_text, grid.notes)]) + "\n"


def _to_latex(grid: CellGrid, name: str, names: Mapping[str, str]) -> str:
    """`names` has the other tables' names, by their numbers."""

    def escaped(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in one_line(text))

    def cell_text(cell: Cell) -> str:
        def signed(text: str) -> str:
            return re.sub(r"(?<![^ (])-(?=\d+\.\d)", "$-$", escaped(text))

        text = rf"\textbf{{{signed(cell.text)}}}" if cell.best else signed(cell.text)
        mark = rf"\rlap{{$^{{{cell.mark}}}$}}" if cell.mark else ""
        return text + mark + (rf"\enspace{{\scriptsize {signed(cell.detail)}}}" if cell.detail else "")

    caption = re.sub(
        r"(?<=Not comparable with table) (\d+)",
        lambda found: f"~\\ref{{tab:vivid-{names[found[1]]}}}" if found[1] in names else found[0],
        escaped(" ".join([f"{grid.title}.", *grid.notes])),
    )
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\small",
        r"\sbox0{%",
        rf"\begin{{tabular}}{{l{'r' * (len(grid.header) - 1)}}}",
        r"\toprule",
        " & ".join(map(escaped, grid.header)) + r" \\",
        r"\midrule",
        *(" & ".join(map(cell_text, row)) + r" \\" for row in grid.rows),
        r"\bottomrule",
        r"\end{tabular}}%",
        r"\ifdim\wd0>\linewidth\ifdefined\resizebox\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi\else\usebox0\fi",
        rf"\caption{{{caption}}}\label{{tab:vivid-{name}}}",
        r"\end{table}",
    ]
    return "\n".join(lines)
