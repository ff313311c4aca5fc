"""The closing summary."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.table import Table

from vivid_exp.text import printable

_BAR_WIDTH = 36


def print_summary(summary: Mapping[str, Any]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)

    def say(text: str = "", style: str | None = None) -> None:
        console.print(printable(text), style=style, soft_wrap=True)

    counts, metrics = summary["counts"], summary["metrics"]
    statuses = ", ".join(f"{count} {status}" for status, count in summary["statuses"].items())
    say(f"\n{summary['provenance']['task']}: {summary['name']}", "bold")
    say(f"{counts['total']} total, {counts['scored']} scored, {counts['unscored']} unscored ({statuses})")
    if mean := metrics.get("mean"):
        say(f"\nMean {mean['value']:.2f}, 95% interval {mean['low']:.2f} to {mean['high']:.2f}", "bold")
        shares = [f"share of {name[6:]}s {m['value']:.1%}" for name, m in metrics.items() if name[:6] == "share_"]
        say(", ".join([f"Median {metrics['median']['value']:.3g}", *shares]) + "\n")
        block = "█" if console.encoding.startswith("utf") else "#"
        for point, count in summary["distribution"].items():
            bar = block * round(_BAR_WIDTH * count / max(summary["distribution"].values()))
            say(f"  {point} {bar:<{_BAR_WIDTH}} {count:>5} {count / counts['scored']:>6.1%}")
        for group, members in summary["groups"].items():
            say()
            console.print(_group_table(group, members, [name for name in metrics if name[:6] == "share_"]))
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
        if mean and (possible := summary.get("mean_range")):
            say(f"With all items scored, the mean could be from {possible['low']:.2f} to {possible['high']:.2f}.")
        for error, count in summary["errors"].items():
            say(f"{count} x {error}")
        if summary["stopped"]:
            say(summary["stopped"], "red")
        if "missing" in summary["statuses"]:
            say("Complete the saved answers, or use the limit and seed that they were made with.")
        say("Every reply received is saved. Run the same command again to ask for the rest.")


def _group_table(group: str, members: Mapping[str, Any], shares: list[str]) -> Table:
    table = Table(box=None, padding=(0, 1), header_style="bold")
    table.add_column(f"{group:<19}")
    for heading in ("scored", "mean", "95% interval", "median", *(f"{name[6:]}s" for name in shares)):
        table.add_column(heading, justify="right")
    for label, figures in members.items():
        metrics, cells = figures["metrics"], []
        if mean := metrics.get("mean"):
            cells = [f"{mean['value']:.2f}", f"{mean['low']:.2f} to {mean['high']:.2f}"]
            cells += [
                f"{metrics['median']['value']:.3g}",
                *(f"{metrics[name]['value']:.0%}" for name in shares),
            ]
        table.add_row(printable(label), f"{figures['counts']['scored']}/{figures['n']}", *cells)
    return table
