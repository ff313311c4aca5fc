"""The closing summary."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.table import Table

from vivid_exp.report.numbers import interval_text, number_text
from vivid_exp.text import printable

_BAR_WIDTH = 36
_MOST_ROWS = 30


def plain_console() -> Console:
    return Console(markup=False, highlight=False, emoji=False, width=400)  # a narrow table would cut its numbers


def print_summary(summary: Mapping[str, Any], brief: bool = False) -> None:
    """`brief` leaves out the histogram and the tables, which a sweep's comparison has."""
    console = plain_console()

    def say(text: str = "", style: str | None = None) -> None:
        console.print(printable(text), style=style, soft_wrap=True)

    counts, metrics = summary["counts"], summary["metrics"]
    statuses = ", ".join(f"{count} {status}" for status, count in summary["statuses"].items())
    say(f"\n{summary['provenance']['task']}: {summary['name']}", "bold")
    say(f"{counts['total']} total, {counts['scored']} scored, {counts['unscored']} unscored ({statuses})")
    name = summary["headline"]
    if headline := metrics.get(name):
        interval = f", 95% interval {interval_text(headline, summary)}" if "low" in headline else ""
        say(f"\n{name[0].upper()}{name[1:]} {number_text(headline['value'], summary)}{interval}", "bold")
        if "median" in metrics:
            shares = [f"share of {name[6:]}s {m['value']:.1%}" for name, m in metrics.items() if name[:6] == "share_"]
            say(", ".join([f"Median {metrics['median']['value']:.3g}", *shares]))
    for other, metric in metrics.items():
        if other not in (name, "median") and other[:6] != "share_":
            say(f"  {other:<{max(map(len, metrics))}}  {_cell(metric)}")
    detailed = counts["scored"] and not brief
    if detailed and len(summary["distribution"]) > 2:
        say()
        block = "█" if console.encoding.startswith("utf") else "#"
        for point, count in summary["distribution"].items():
            bar = block * round(_BAR_WIDTH * count / max(summary["distribution"].values()))
            say(f"{point:>3} {bar:<{_BAR_WIDTH}} {count:>5} {count / counts['scored']:>6.1%}")
    groups = {group: _group_rows(members, summary) for group, members in summary["groups"].items()}
    for title, rows in [*groups.items(), *summary["tables"].items()] if detailed else ():
        say()
        console.print(_numbered_matrix(rows) if title == "confusion" else _table(title, rows), crop=False)
        if len(rows) > _MOST_ROWS:
            say(f" and {len(rows) - _MOST_ROWS} more, in summary.json")
    say()
    for role, usage in summary["usage"].items():
        now, total = usage["now"], usage["total"]
        say(
            f"{role.capitalize()}: {now['requests']:,} new replies, {total['requests'] - now['requests']:,} from "
            f"the store; {total['input_tokens']:,} tokens in and {total['output_tokens']:,} out in all"
        )
    for warning in summary["warnings"]:
        say(f"Warning: {warning}", "yellow")
    if summary["status"] != "complete":
        say("\nThis run is incomplete.", "bold red")
        if headline and (possible := summary.get("mean_range")):
            say(f"With all items scored, the {name} could be from {interval_text(possible, summary)}.")
        for error, count in summary["errors"].items():
            say(f"{count} x {error}")
        if summary["stopped"]:
            say(summary["stopped"], "red")
        if "missing" in summary["statuses"]:
            say("Complete the saved answers, or use the limit and seed that they were made with.")
        say("Every reply received is saved. Run the same command again to ask for the rest.")


def _group_rows(members: Mapping[str, Any], summary: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    rows = {}
    for label, figures in members.items():
        metrics = figures["metrics"]
        rows[label] = row = {"scored": f"{figures['counts']['scored']}/{figures['n']}"}
        if headline := metrics.get(summary["headline"]):
            row[summary["headline"]] = number_text(headline["value"], summary)
            row["95% interval"] = interval_text(headline, summary)
        if "median" in metrics:
            row["median"] = f"{metrics['median']['value']:.3g}"
            row |= {f"{name[6:]}s": f"{m['value']:.0%}" for name, m in metrics.items() if name[:6] == "share_"}
    return rows


def _table(title: str, rows: Mapping[str, Mapping[str, Any]]) -> Table:
    table = Table(box=None, padding=(0, 1), header_style="bold")
    table.add_column(f"{printable(title):<19}")
    headings = list(dict.fromkeys(heading for row in rows.values() for heading in row))
    for heading in headings:
        table.add_column(printable(heading), justify="right")
    for label, row in list(rows.items())[:_MOST_ROWS]:
        table.add_row(printable(label), *(_cell(row.get(heading)) for heading in headings))
    return table


def _numbered_matrix(rows: Mapping[str, Mapping[str, Any]]) -> Table:
    """Labels as headings would be too wide."""
    headings = [*(str(number) for number in range(1, len(rows) + 1)), "none"]
    numbered = {
        f"{number} {label}": dict(list(zip(headings, row.values(), strict=True))[:_MOST_ROWS])
        for number, (label, row) in enumerate(rows.items(), start=1)
    }
    return _table("right \\ chosen", numbered)


def _cell(value: Any) -> str:
    if isinstance(value, dict):
        return _cell(value["value"]) + (f" ({value['low']:.3f} to {value['high']:.3f})" if "low" in value else "")
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
