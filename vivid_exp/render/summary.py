"""A run's closing summary, in the terminal."""

from collections.abc import Iterator, Mapping, Sequence

from rich.table import Table

from vivid_exp.models.costs import dollars
from vivid_exp.render.agreement import agreement_in_brief
from vivid_exp.render.console import (
    MOST_ROWS,
    WIDTH,
    Block,
    cell_text,
    grid_table,
    height,
    paragraph,
    plain_console,
    show,
    width,
)
from vivid_exp.render.grids import FEW_ITEMS
from vivid_exp.results.numbers import estimate_text, interval_text, number_text, rough_interval_notes
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.summary import Spending, Summary, Tally
from vivid_exp.scoring.metrics import Median, ShareAt
from vivid_exp.stats.estimates import Estimate, Grid, Metrics

_MOST_LINES = 25
_BAR_WIDTH = 36
_TITLES = {"bleu": "BLEU", "chrf": "chrF", "rouge_l": "ROUGE-L", "exact_match": "Exact match", "win_rate": "Win rate"}
_STOPS = {
    "dropped": "The race dropped this run",
    "best": "The race was won by this run",
    "precision": "The interval was narrow enough",
    "items_spent": "The stopping rule was still not met",
}


def print_summary(run: SavedRun, lines_after: int = 0) -> None:
    """The details get what room is left on the screen. The caller has `lines_after` yet to print."""
    summary = run.summary
    opening = _opening(run)
    ending = _ending(summary)
    room = _MOST_LINES - lines_after - height([*opening, *ending]) - 1
    shown: Block = []
    left_out = []
    for name, block in _details(run):
        if height([*shown, *block]) <= room and all(width(part) <= WIDTH for part in block if isinstance(part, Table)):
            shown += block
        else:
            left_out.append(name)
    if left_out:
        shown.append(paragraph(f"More is in report.html: {', '.join(left_out)}.", most_lines=1))
    show([*opening, *shown, *ending])


def in_brief(summary: Summary) -> str:
    counts = summary.counts
    if summary.verdict:
        return summary.verdict.text
    if not summary.complete:
        return f"incomplete, with {counts.scored} of {counts.total} scored"
    return f"{summary.headline} {estimate_text(summary.estimate, summary.bounds)}" if summary.estimate else "done"


def _opening(run: SavedRun) -> Block:
    summary = run.summary
    counts = summary.counts
    statuses = ", ".join(f"{count} {status}" for status, count in summary.statuses.items())
    block: Block = [
        "",
        paragraph(f"{summary.provenance.task}: {summary.name}", "bold", most_lines=2),
        paragraph(f"{counts.total} total, {counts.scored} scored, {counts.unscored} unscored ({statuses})"),
    ]
    if summary.read_as and summary.read_as["asked_again"]:
        block.append("Read: {form} at once, {asked_again} after a follow-up".format(**summary.read_as))
    if summary.verdict:  # A mean over an audit's control answers says nothing.
        return [*block, "", paragraph(summary.verdict.text, "bold")]
    if not summary.estimate:
        return block
    title = _TITLES.get(summary.headline, summary.headline[:1].upper() + summary.headline[1:])
    block.append("")
    for name, label in ((summary.headline, title), ("corrected_mean", "Corrected by people's ratings:")):
        if metric := summary.metrics.get(name):
            interval = interval_text(metric, summary.bounds)
            value = number_text(metric.value, summary.bounds)
            block.append(paragraph(f"{label} {value}{interval and f', 95% interval {interval}'}", "bold"))
    if _has_median(summary):
        shares = [f"share of {point}s {share:.1%}" for point, share in _shares(summary.metrics, summary).items()]
        block.append(", ".join([f"Median {_median(summary.metrics['median'])}", *shares]))
    return [*block, *rough_interval_notes(run.scored_items, "items")]


def _ending(summary: Summary) -> Block:
    block: Block = [""]
    for role, spending in summary.usage.items():
        line = f"{role.capitalize()}: {_spending(spending)}"
        block.append(line if len(line) <= WIDTH else line.replace("; ", ";\n       ", 1))
    if stop := summary.early_stop:
        saving = f", which saved {1 - stop.n / stop.of:.0%}" if stop.paid else ""
        block.append(f"{_STOPS[stop.reason]} at {stop.n:,} of {stop.of:,} items{saving}.")
    block += [paragraph(f"Warning: {warning}", "yellow") for warning in summary.warnings]
    if not summary.complete:
        block += [paragraph("This run is incomplete.", "bold red"), *map(paragraph, _what_is_missing(summary))]
    return block


def _has_median(summary: Summary) -> bool:
    return isinstance(summary.definitions.get("median"), Median)


def _details(run: SavedRun) -> Iterator[tuple[str, Block]]:
    """Each part has a name, and the most telling comes first."""
    summary = run.summary
    shown_above = (summary.headline, "corrected_mean")
    further = [
        f"{name} {cell_text(metric)}"
        for name, metric in summary.metrics.items()
        if name not in shown_above and not isinstance(summary.definitions.get(name), Median | ShareAt)
    ]
    if further:
        yield "further metrics", list(_in_columns(further))
    if summary.agreement:
        yield "agreement with people", list(map(paragraph, agreement_in_brief(summary.agreement)))
    if not summary.counts.scored:
        return
    if not summary.verdict and len(summary.distribution) > 2 and sum(map(bool, summary.distribution.values())) > 1:
        yield "the histogram", ["", *_histogram(summary)]
    tables = [
        (title, _numbered_matrix(rows) if title == "confusion" else grid_table(title, rows))
        for title, rows in summary.tables.items()
    ]
    groups = []
    fewest = 0 if summary.verdict else FEW_ITEMS  # An audit's groups are its result.
    for group, members in summary.groups.items():
        large = {label: tally for label, tally in members.items() if run.scored_items_by_label[group, label] >= fewest}
        if len(large) > 1:
            title = group if len(large) == len(members) else f"{group} ({len(large)} of {len(members)})"
            groups.append((f"by {group}", grid_table(title, _group_rows(large, summary))))
    for name, table in [*tables, *groups] if summary.verdict else [*groups, *tables]:
        yield name, ["", table]


def _in_columns(texts: Sequence[str]) -> Iterator[str]:
    room = max(map(len, texts)) + 3
    per_line = max(1, WIDTH // room)
    for start in range(0, len(texts), per_line):
        yield "".join(text.ljust(room) for text in texts[start : start + per_line]).rstrip()


def _histogram(summary: Summary) -> Iterator[str]:
    block = "█" if plain_console().encoding.startswith("utf") else "#"
    for point, count in summary.distribution.items():
        bar = block * round(_BAR_WIDTH * count / max(summary.distribution.values()))
        label = point.rjust(4 if summary.step else 3)
        yield f"{label} {bar:<{_BAR_WIDTH}} {count:>5} {count / summary.counts.scored:>6.1%}"


def _what_is_missing(summary: Summary) -> Iterator[str]:
    if summary.estimate and summary.mean_range:
        possible = interval_text(summary.mean_range, summary.bounds)
        yield f"With all items scored, the {summary.headline} could be from {possible}."
    for error, count in summary.errors.items():
        yield f"{count} x {error}"
    if isinstance(summary.stopped, str):
        yield summary.stopped
    if "missing" in summary.statuses:
        yield "Complete the saved answers, or use the limit and seed that they were made with."
    if summary.has_many_unreadable:  # The warnings show one such reply, and the same judge would write it again.
        yield "Every reply received is saved. Choose another judge, or have the rubric ask for the verdict's form."
        return
    for role, key in (("model", "model"), ("judge", "judge.model")):
        if role in summary.roles_asked_anew:
            yield f"Running again calls the {role} function for every item."
            yield f"To keep its replies, set {key}.revision=NAME."
            return
    yield "Every reply received is saved. Run the same command again to ask for the rest."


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
