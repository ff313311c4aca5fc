"""Results as HTML tables, for a notebook. Every text is escaped."""

from collections.abc import Iterable
from html import escape

from vivid_exp.render.cells import Cell, CellGrid, estimate_cell
from vivid_exp.render.grids import sections
from vivid_exp.results.comparison import Comparison
from vivid_exp.results.summary import Summary


def summary_html(summary: Summary) -> str:
    rows = [[Cell(name), estimate_cell(metric, None)] for name, metric in summary.metrics.items()]
    counts = ", ".join(f"{count} {status}" for status, count in summary.statuses.items())
    notes = [f"This run is {summary.status}: {counts}.", *summary.warnings]
    return _html([CellGrid("", f"{summary.provenance.task}: {summary.name}", ["metric", "95% interval"], rows, notes)])


def comparison_html(comparison: Comparison) -> str:
    return _html((grid for _, grid in sections(comparison)), comparison.finding)


def _html(grids: Iterable[CellGrid], finding: str = "") -> str:
    parts = [f"<p>{escape(finding)}</p>"] if finding else []
    for grid in grids:
        head = "".join(f"<th>{escape(heading)}</th>" for heading in grid.header)
        lines = (
            "".join(f"<td>{escape(f'{cell.text}{cell.mark} {cell.detail}')}</td>" for cell in row) for row in grid.rows
        )
        body = "".join(f"<tr>{line}</tr>" for line in (head, *lines))
        parts += [
            f"<p><b>{escape(grid.title)}</b></p><table>{body}</table>",
            *(f"<p>{escape(note)}</p>" for note in grid.notes),
        ]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
