"""Lines and tables for the terminal, in which nothing is read as markup."""

from collections.abc import Mapping

from rich.console import Console
from rich.table import Table

from vivid_exp.core.text import printable
from vivid_exp.stats.estimates import Estimate

MOST_ROWS = 30


def plain_console() -> Console:
    # The console is wide, because a narrow table would cut its numbers.
    return Console(markup=False, highlight=False, emoji=False, width=400)


def say(text: str = "", style: str | None = None) -> None:
    plain_console().print(printable(text), style=style, soft_wrap=True)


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
        return f"{value.value:.3f}" + ("" if value.low is None else f" ({value.low:.3f} to {value.high:.3f})")
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else str(value)
