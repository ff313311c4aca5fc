"""Lines and tables for the terminal, in which nothing is read as markup."""

import textwrap
from collections.abc import Mapping

from rich.console import Console
from rich.table import Table
from rich.text import Text

from vivid_exp.core.text import printable
from vivid_exp.render.cells import CellGrid
from vivid_exp.results.numbers import estimate_text
from vivid_exp.stats.estimates import Estimate

MOST_ROWS = 30
WIDTH = 100
_MOST_INTERVALS = 4  # A row with more intervals has them on a line of their own.
Block = list[str | Text | Table]  # These are printed together or not at all.


def plain_console() -> Console:
    # The console is wide, because a narrow table would cut its numbers.
    return Console(markup=False, highlight=False, emoji=False, width=400)


def say(text: str = "", style: str | None = None) -> None:
    plain_console().print(printable(text), style=style, soft_wrap=True)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def paragraph(text: str, style: str = "", bullet: str = "", most_lines: int | None = None) -> Text:
    """A path or an address stays whole, so that it can be copied."""
    wrapper = textwrap.TextWrapper(WIDTH, bullet, " " * len(bullet), max_lines=most_lines, placeholder=" …")
    wrapper.break_long_words = wrapper.break_on_hyphens = False
    return Text(wrapper.fill(one_line(text)), style)


def show(block: Block) -> None:
    console = plain_console()
    for part in block:
        console.print(
            printable(part) if isinstance(part, str) else part, crop=False, soft_wrap=not isinstance(part, Table)
        )


def height(block: Block) -> int:
    """How many lines the block takes on a screen that is `WIDTH` wide."""
    lines = []
    for part in block:
        if isinstance(part, Table):
            lines += [""] * len(plain_console().render_lines(part))
        else:
            lines += str(part).split("\n")
    return sum(max(1, -(-len(line) // WIDTH)) for line in lines)


def width(table: Table) -> int:
    return plain_console().measure(table).maximum


def cells_table(grid: CellGrid) -> Table:
    table = Table(box=None, padding=(0, 1), header_style="bold")
    for place, heading in enumerate(grid.header):
        table.add_column(one_line(heading), justify="right" if place else "left")
    for row in grid.rows:
        between = "\n" if sum(bool(cell.detail) for cell in row) > _MOST_INTERVALS else " "
        texts = []
        for place, cell in enumerate(row):
            text = one_line(cell.text) + (cell.mark or " " * bool(place))
            texts.append(Text(text + (cell.detail and between + cell.detail), "bold" if cell.best else ""))
        table.add_row(*texts)
    return table


def print_grid(grid: CellGrid) -> None:
    table: Block = [cells_table(grid)] if grid.rows else []
    show(["", Text(one_line(grid.title), "bold"), *table, *map(one_line, grid.notes)])


def grid_table(title: str, rows: Mapping[str, Mapping[str, object]]) -> Table:
    table = Table(box=None, padding=(0, 1), header_style="bold")
    table.add_column(f"{printable(title):<19}")
    headings = list(dict.fromkeys(heading for row in rows.values() for heading in row))
    for heading in headings:
        table.add_column(printable(heading), justify="right")
    for label, row in list(rows.items())[:MOST_ROWS]:
        table.add_row(printable(label), *(cell_text(row.get(heading)) for heading in headings))
    return table


def cell_text(value: object) -> str:
    if isinstance(value, Estimate):
        return estimate_text(value, None)
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else str(value)
