"""A run's closing summary, in the terminal."""

from collections.abc import Mapping

from rich.table import Table

from vivid_exp.models.costs import dollars
from vivid_exp.render.agreement import print_agreement
from vivid_exp.render.console import MOST_ROWS, cell_text, grid_table, plain_console, say
from vivid_exp.results.numbers import interval_text, number_text, rough_interval_notes
from vivid_exp.results.summary import Spending, Summary, Tally
from vivid_exp.scoring.metrics import Median, ShareAt
from vivid_exp.stats.estimates import Estimate, Grid, Metrics

_BAR_WIDTH = 36
_TITLES = {"bleu": "BLEU", "chrf": "chrF", "rouge_l": "ROUGE-L", "exact_match": "Exact match", "win_rate": "Win rate"}
_STOPS = {
    "dropped": "The race dropped this run",
    "best": "The race was won by this run",
    "precision": "The interval was narrow enough",
    "items_spent": "The stopping rule was still not met",
}


def print_summary(summary: Summary, brief: bool = False) -> None:
    """`brief` leaves out the histogram and the tables, which a sweep's comparison has."""
    counts = summary.counts
    statuses = ", ".join(f"{count} {status}" for status, count in summary.statuses.items())
    say(f"\n{summary.provenance.task}: {summary.name}", "bold")
    say(f"{counts.total} total, {counts.scored} scored, {counts.unscored} unscored ({statuses})")
    if summary.read_as and summary.read_as["asked_again"]:
        say("Read: {form} at once, {asked_again} after a follow-up".format(**summary.read_as))
    _print_metrics(summary)
    if summary.estimate and not (brief or summary.verdict):
        for note in rough_interval_notes(counts.scored // summary.provenance.settings["repeats"], "items"):
            say(note)
    if counts.scored and (summary.verdict or not brief):
        _print_details(summary)
    if summary.agreement:
        print_agreement(summary.agreement, brief)
    if summary.verdict:
        say(f"\n{summary.verdict.text}", "bold")
    say()
    for role, spending in summary.usage.items():
        say(f"{role.capitalize()}: {_spending(spending)}")
    if stop := summary.early_stop:
        saving = f", which saved {1 - stop.n / stop.of:.0%}" if stop.paid else ""
        say(f"{_STOPS[stop.reason]} at {stop.n:,} of {stop.of:,} items{saving}.")
    for warning in summary.warnings:
        say(f"Warning: {warning}", "yellow")
    if not summary.complete:
        _print_what_is_missing(summary)


def _print_metrics(summary: Summary) -> None:
    name = summary.headline
    metrics = summary.metrics
    bounds = summary.bounds
    headline = summary.estimate
    if headline and not summary.verdict:  # A mean over an audit's control answers says nothing.
        value = number_text(headline.value, bounds)
        interval = interval_text(headline, bounds)
        title = _TITLES.get(name, name[:1].upper() + name[1:])
        say(f"\n{title} {value}{interval and f', 95% interval {interval}'}", "bold")
        if corrected := metrics.get("corrected_mean"):
            value = number_text(corrected.value, bounds)
            interval = interval_text(corrected, bounds)
            say(f"Corrected by people's ratings: {value}, 95% interval {interval}", "bold")
        if _has_median(summary):
            shares = [f"share of {point}s {share:.1%}" for point, share in _shares(metrics, summary).items()]
            say(", ".join([f"Median {_median(metrics['median'])}", *shares]))
    for other, metric in metrics.items():
        if other not in (name, "corrected_mean") and not isinstance(summary.definitions.get(other), Median | ShareAt):
            say(f"  {other:<{max(map(len, metrics))}}  {cell_text(metric)}")


def _has_median(summary: Summary) -> bool:
    return isinstance(summary.definitions.get("median"), Median)


def _print_details(summary: Summary) -> None:
    console = plain_console()
    if not summary.verdict and len(summary.distribution) > 2:
        say()
        block = "█" if console.encoding.startswith("utf") else "#"
        for point, count in summary.distribution.items():
            bar = block * round(_BAR_WIDTH * count / max(summary.distribution.values()))
            label = point.rjust(4 if summary.step else 3)
            say(f"{label} {bar:<{_BAR_WIDTH}} {count:>5} {count / summary.counts.scored:>6.1%}")
    tables = [
        (grid_table(group, _group_rows(members, summary)), len(members)) for group, members in summary.groups.items()
    ]
    for title, rows in summary.tables.items():
        tables.append((_numbered_matrix(rows) if title == "confusion" else grid_table(title, rows), len(rows)))
    for table, length in tables:
        say()
        console.print(table, crop=False)
        if length > MOST_ROWS:
            say(f" and {length - MOST_ROWS} more, in summary.json")


def _print_what_is_missing(summary: Summary) -> None:
    say("\nThis run is incomplete.", "bold red")
    if summary.estimate and summary.mean_range:
        possible = interval_text(summary.mean_range, summary.bounds)
        say(f"With all items scored, the {summary.headline} could be from {possible}.")
    for error, count in summary.errors.items():
        say(f"{count} x {error}")
    if isinstance(summary.stopped, str):
        say(summary.stopped, "red")
    if "missing" in summary.statuses:
        say("Complete the saved answers, or use the limit and seed that they were made with.")
    if summary.has_many_unreadable:  # The warnings show one such reply, and the same judge would write it again.
        say("Every reply received is saved. Choose another judge, or have the rubric ask for the verdict's form.")
        return
    for role, key in (("model", "model"), ("judge", "judge.model")):
        described = getattr(summary.provenance, role) or {}
        if described.get("engine") == "function" and "revision" not in described:
            say(
                f"Running again calls the {role} function for every item. To keep its replies, set {key}.revision=NAME."
            )
            return
    say("Every reply received is saved. Run the same command again to ask for the rest.")


def _spending(spending: Spending) -> str:
    now = spending.now
    total = spending.total
    cost = f"; {dollars(now.usd)} now, {dollars(total.usd)} in all" if total.usd or now.usd else ""
    if now.lost_requests and now.usd:
        cost += f"; {now.lost_requests:,} requests that gave no reply count at their highest cost"
    probes = ""
    probed = spending.probes
    if probed and (probed.requests or probed.usd):
        probes = f", {probed.requests + probed.lost_requests} probes"
        if probed.usd:
            probes += f" for {dollars(probed.usd)}"
    return (
        f"{now.requests:,} new replies, {max(0, total.requests - now.requests):,} from the store{probes}; "
        f"{total.input_tokens:,} tokens in and {total.output_tokens:,} out in all"
        f"{'; the cost is unknown' if total.usd is None else cost}"
    )


def _median(median: Estimate) -> str:
    return f"{median.value:.3g}" + ("" if median.low is None else f" ({median.low:.3g} to {median.high:.3g})")


def _shares(metrics: Metrics, summary: Summary) -> dict[int, float]:
    """The share of the scores at each end of the scale."""
    return {
        metric.point: metrics[name].value for name, metric in summary.definitions.items() if isinstance(metric, ShareAt)
    }


def _group_rows(members: Mapping[str, Tally], summary: Summary) -> dict[str, dict[str, str]]:
    rows = {}
    for label, tally in members.items():
        rows[label] = row = {"scored": f"{tally.counts.scored}/{tally.counts.total}"}
        if headline := tally.metrics.get(summary.headline):
            row[summary.headline] = number_text(headline.value, summary.bounds)
            row["95% interval"] = interval_text(headline, summary.bounds)
        if _has_median(summary) and "median" in tally.metrics:
            row["median"] = _median(tally.metrics["median"])
            row |= {f"{point}s": f"{share:.0%}" for point, share in _shares(tally.metrics, summary).items()}
    return rows


def _numbered_matrix(rows: Grid) -> Table:
    """The columns are numbered, because labels as headings would be too wide."""
    headings = [*(str(number) for number in range(1, len(rows) + 1)), "none"]
    numbered = {
        f"{number} {label}": dict(list(zip(headings, row.values(), strict=True))[:MOST_ROWS])
        for number, (label, row) in enumerate(rows.items(), start=1)
    }
    return grid_table("right \\ chosen", numbered)
