"""The leaderboard in the terminal, and as CSV, Markdown and LaTeX. Names stay text in each."""

import re
from collections.abc import Iterator

from rich.table import Table
from rich.text import Text

from vivid_exp.core.text import printable
from vivid_exp.data import spreadsheets
from vivid_exp.render.console import plain_console
from vivid_exp.render.grids import Cell, CellGrid, grids_of, notes_of
from vivid_exp.render.judge_grids import judge_grids
from vivid_exp.results.comparison import Comparison

_RUN_COLUMNS = ("model", "prompt", "rank", "value", "low", "high", "scored", "total", "complete", "tied_with_best")
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After a row's closing \\, LaTeX would read these as its options.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def _sections(comparison: Comparison) -> Iterator[tuple[str, CellGrid, list[str]]]:
    """Each grid, with a label and the notes that go under it."""
    # In a sweep over judges, each judge has a table of one run, which the table of judges makes redundant.
    judged = {own.table for found in comparison.judges if found.judges[1:] for own in found.judges}
    for table in comparison.tables:
        if table.table in judged and len(table.runs) == 1 and table.runs[0].rated == table.runs[0].total:
            continue
        for place, grid in enumerate(grids_of(table, comparison.pairs)):
            notes = [] if place else [*notes_of(table), *comparison.notes]
            yield f"{table.table}{chr(ord('a') + place - 1) if place else ''}", grid, notes
    for number, (grid, notes) in enumerate(judge_grids(comparison), start=1):
        yield f"J{number}", grid, notes


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def print_comparison(comparison: Comparison) -> None:
    console = plain_console()
    for label, grid, notes in _sections(comparison):
        console.print("\n" + _one_line(f"Table {label}. {grid.title}"), style="bold", soft_wrap=True)
        table = Table(box=None, padding=(0, 1), header_style="bold")
        for place, heading in enumerate(grid.header):
            table.add_column(_one_line(heading), justify="right" if place else "left")
        for row in grid.rows:
            texts = (
                f"{cell.text}{cell.mark or ' '} {cell.detail}" if cell.detail else cell.text + cell.mark for cell in row
            )
            table.add_row(
                *(Text(printable(text), "bold" if cell.best else "") for text, cell in zip(texts, row, strict=True))
            )
        console.print(table, crop=False)
        for note in notes:
            console.print(_one_line(note), soft_wrap=True)


def to_csv(comparison: Comparison) -> bytes:
    tables, rows = comparison.tables, []
    labels = dict.fromkeys(
        (group, label) for table in tables for group, own in table.group_labels.items() for label in own
    )
    any_corrected = any("corrected_mean" in run.metrics for table in tables for run in table.runs)
    for table in tables:
        for run in table.runs:
            row = {key: getattr(table, key) for key in ("table", "task", "data", "judge")} | {"metric": table.headline}
            row |= {key: getattr(run, key) for key in _RUN_COLUMNS}
            for part in ("value", "low", "high") if any_corrected else ():
                row[f"corrected_{part}"] = getattr(run.metrics.get("corrected_mean"), part, None)
            row |= {
                f"{group}:{label}": getattr(run.groups.get(group, {}).get(label), "value", None)
                for group, label in labels
            }
            rows.append(row | {"folder": run.folder})
    return spreadsheets.to_csv(rows)


def to_markdown(comparison: Comparison) -> str:
    def escaped(text: str) -> str:
        text = _one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        return re.sub(r"[\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])", lambda match: f"\\{match[0]}", text)

    def cell(own: Cell) -> str:
        text = f"**{escaped(own.text)}**" if own.best else escaped(own.text)
        return f"{text}{escaped(own.mark)} {own.detail}".strip()

    blocks = []
    for label, grid, notes in _sections(comparison):
        lines = [
            map(escaped, grid.header),
            ["---", *["---:"] * (len(grid.header) - 1)],
            *(map(cell, row) for row in grid.rows),
        ]
        table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        blocks += [f"**Table {label}. {escaped(grid.title)}**", table, *map(escaped, notes)]
    return "\n\n".join(blocks) + "\n"


def to_latex(comparison: Comparison) -> str:
    def escaped(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in _one_line(text))

    def cell(own: Cell) -> str:
        def signed(text: str) -> str:
            return re.sub(r"(?<![^ (])-(?=\d+\.\d)", "$-$", escaped(text))

        text = rf"\textbf{{{signed(own.text)}}}" if own.best else signed(own.text)
        mark = rf"\rlap{{$^{{{own.mark}}}$}}" if own.mark else ""
        return text + mark + (rf"\enspace{{\scriptsize {signed(own.detail)}}}" if own.detail else "")

    blocks = [
        "% Needs \\usepackage{booktabs,graphicx}. Names beyond Western European letters need XeLaTeX or LuaLaTeX."
    ]
    for label, grid, notes in _sections(comparison):
        caption = escaped(" ".join([f"{grid.title}.", *notes]))
        caption = re.sub(r"(?<=Not comparable with table) (\d+)", r"~\\ref{tab:vivid-\1}", caption)
        lines = [
            r"\begin{table}[htbp]",
            r"\centering\small",
            r"\sbox0{%",
            rf"\begin{{tabular}}{{l{'r' * (len(grid.header) - 1)}}}",
            r"\toprule",
            " & ".join(map(escaped, grid.header)) + r" \\",
            r"\midrule",
            *(" & ".join(map(cell, row)) + r" \\" for row in grid.rows),
            r"\bottomrule",
            r"\end{tabular}}%",
            r"\ifdim\wd0>\linewidth\ifdefined\resizebox\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi\else\usebox0\fi",
            rf"\caption{{{caption}}}\label{{tab:vivid-{label}}}",
            r"\end{table}",
        ]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks) + "\n"
