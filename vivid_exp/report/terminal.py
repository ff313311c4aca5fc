"""The closing summary."""

from collections.abc import Mapping
from typing import Any

from rich.table import Table

from vivid_exp.costs import dollars
from vivid_exp.report.agreement import print_agreement
from vivid_exp.report.layout import MOST_ROWS, cell_text, figure_table, plain_console, say
from vivid_exp.report.numbers import interval_text, number_text

_BAR_WIDTH = 36


def print_summary(summary: Mapping[str, Any], brief: bool = False) -> None:
    """`brief` leaves out the histogram and the tables, which a sweep's comparison has."""
    console = plain_console()
    counts, metrics = summary["counts"], summary["metrics"]
    statuses = ", ".join(f"{count} {status}" for status, count in summary["statuses"].items())
    say(f"\n{summary['provenance']['task']}: {summary['name']}", "bold")
    say(f"{counts['total']} total, {counts['scored']} scored, {counts['unscored']} unscored ({statuses})")
    name = summary["headline"]
    if (headline := metrics.get(name)) and "verdict" not in summary:  # a mean over control answers says nothing
        interval = f", 95% interval {interval_text(headline, summary)}" if "low" in headline else ""
        say(f"\n{name[0].upper()}{name[1:]} {number_text(headline['value'], summary)}{interval}", "bold")
        if corrected := metrics.get("corrected_mean"):
            value, interval = number_text(corrected["value"], summary), interval_text(corrected, summary)
            say(f"Corrected by people's ratings: {value}, 95% interval {interval}", "bold")
        if "median" in metrics:
            shares = [f"share of {name[6:]}s {m['value']:.1%}" for name, m in metrics.items() if name[:6] == "share_"]
            say(", ".join([f"Median {metrics['median']['value']:.3g}", *shares]))
    for other, metric in metrics.items():
        if other not in (name, "median", "corrected_mean") and other[:6] != "share_":
            say(f"  {other:<{max(map(len, metrics))}}  {cell_text(metric)}")
    detailed = counts["scored"] and (not brief or "verdict" in summary)
    if detailed and "verdict" not in summary and len(summary["distribution"]) > 2:
        say()
        block = "█" if console.encoding.startswith("utf") else "#"
        for point, count in summary["distribution"].items():
            bar = block * round(_BAR_WIDTH * count / max(summary["distribution"].values()))
            say(f"{point:>3} {bar:<{_BAR_WIDTH}} {count:>5} {count / counts['scored']:>6.1%}")
    groups = {group: _group_rows(members, summary) for group, members in summary["groups"].items()}
    for title, rows in [*groups.items(), *summary["tables"].items()] if detailed else ():
        say()
        console.print(_numbered_matrix(rows) if title == "confusion" else figure_table(title, rows), crop=False)
        if len(rows) > MOST_ROWS:
            say(f" and {len(rows) - MOST_ROWS} more, in summary.json")
    if "agreement" in summary:
        print_agreement(summary["agreement"], brief)
    if "verdict" in summary:
        say(f"\n{summary['verdict']['text']}", "bold")
    say()
    for role, usage in summary["usage"].items():
        now, total = usage["now"], usage["total"]
        say(
            f"{role.capitalize()}: {now['requests']:,} new replies, {total['requests'] - now['requests']:,} from "
            f"the store; {total['input_tokens']:,} tokens in and {total['output_tokens']:,} out in all"
            + _cost(now, total)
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


def _cost(now: Mapping[str, Any], total: Mapping[str, Any]) -> str:
    if total["usd"] is None:
        return "; the cost is unknown"
    return f"; {dollars(now['usd'])} now, {dollars(total['usd'])} in all" if total["usd"] else ""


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


def _numbered_matrix(rows: Mapping[str, Mapping[str, Any]]) -> Table:
    """Labels as headings would be too wide."""
    headings = [*(str(number) for number in range(1, len(rows) + 1)), "none"]
    numbered = {
        f"{number} {label}": dict(list(zip(headings, row.values(), strict=True))[:MOST_ROWS])
        for number, (label, row) in enumerate(rows.items(), start=1)
    }
    return figure_table("right \\ chosen", numbered)
