"""Plots of one run, for MLflow, and of each leaderboard, for a paper."""

import io
import math
import textwrap
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import colormaps, font_manager, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import PercentFormatter

from vivid_exp.render.cells import FEW, shortened
from vivid_exp.render.console import one_line
from vivid_exp.render.grids import FEW_ITEMS
from vivid_exp.results.comparison import Comparison, Headline, Leaderboard
from vivid_exp.results.numbers import interval_text, number_text
from vivid_exp.results.summary import Summary, Tally
from vivid_exp.stats.estimates import Estimate

_BLUE, _GREY = "#1f5fa8", "#6b7280"
_GROUP_COLOURS = (_BLUE, "#c46f2b", "#4f8f5b")
_ASIAN_FONTS = {"Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic"}
_MOST_LABELS = 30


def run_plot(summary: Summary) -> bytes | None:
    """A PNG, if anything is scored. Its axes are the same for every run of a task, so that two compare by eye."""
    headline = summary.estimate
    if not headline:
        return None
    panels = []
    if len(summary.distribution) > 2:
        panels.append(_draw_histogram)
    if 0 < len(summary.tables.get("confusion", ())) <= _MOST_LABELS:
        panels.append(_draw_confusion)
    if summary.groups or not panels:
        panels.append(_draw_groups)
    interval = interval_text(headline, summary.bounds)
    result = f"{summary.headline} {number_text(headline.value, summary.bounds)}"
    if interval:
        result += f" (95% interval {interval})"
    result += f", {summary.counts.scored} of {summary.counts.total} scored"
    with _style([summary.name, summary.groups, summary.tables]):
        figure = Figure(figsize=(5.4 * len(panels), 4.5), layout="constrained")
        figure.suptitle(f"{_label(summary.name, 70 * len(panels))}\n{result}")
        for axes, draw in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
            draw(axes, summary)
        return _file_content(figure, "png", dpi=120)


def _draw_histogram(axes: Axes, summary: Summary) -> None:
    counts = list(summary.distribution.values())
    bars = axes.bar(list(summary.distribution), [count / summary.counts.scored for count in counts], color=_BLUE)
    axes.bar_label(bars, map(str, counts))  # type: ignore[arg-type]
    axes.set(xlabel="score", ylabel="share of the scored answers", ylim=(0, 1.05))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _draw_confusion(axes: Axes, summary: Summary) -> None:
    rows = summary.tables["confusion"]
    counts = [[float(count) if isinstance(count, int) else None for count in row.values()] for row in rows.values()]
    _heat_map(axes, counts, [[f"{count:g}" if count else "" for count in row] for row in counts])
    axes.set_yticks(range(len(rows)), [_label(f"{number}. {label}") for number, label in enumerate(rows, start=1)])
    axes.set_xticks(range(len(rows) + 1), [*map(str, range(1, len(rows) + 1)), "none"])
    axes.set(xlabel="the chosen label", ylabel="the right label")


def _draw_groups(axes: Axes, summary: Summary) -> None:
    rows: list[tuple[str, Tally, str]] = [("all", summary, "black")]
    for number, (group, members) in enumerate(summary.groups.items()):
        rows += [(f"{group}: {label}", tally, _GROUP_COLOURS[number % 3]) for label, tally in members.items()]
    rows = [row for row in rows if summary.headline in row[1].metrics][:_MOST_LABELS]
    for place, (_, tally, colour) in enumerate(rows):
        _draw_estimate(axes, place, tally.metrics[summary.headline], colour)
    axes.axvline(summary.metrics[summary.headline].value, color=_GREY, linewidth=0.8)
    _name_rows(axes, [f"{_label(label)} ({tally.counts.scored})" for label, tally, _ in rows])
    axes.set_xlabel(f"{_label(summary.headline)} and 95% interval")
    if summary.bounds:
        axes.set_xlim(summary.bounds.low, summary.bounds.high)


def comparison_plots(comparison: Comparison) -> dict[str, bytes]:
    """The files, by their paths in the comparison's folder."""
    files = {}
    for whole in comparison.tables:
        runs = [system for system in comparison.systems_in(whole) if system.value is not None and not system.dropped_at]
        if not runs:
            continue
        table = whole.model_copy(update={"runs": runs})
        plots = {"intervals": (_draw_for_people if runs[0].corrected_rank else _draw_intervals, 6.5, 0.9)}
        if len(runs[0].distribution) > 2:
            plots["distributions"] = (_draw_distributions, 6.5, 1.3)
        labels = _group_labels(table)
        if labels:
            plots["groups"] = (_draw_by_group, 3.2 + 0.5 * len(labels), 1.8)
        short = shortened([one_line(run.name) for run in runs], 60)
        names = [name + ("" if run.complete else " (incomplete)") for name, run in zip(short, runs, strict=True)]
        for_names = max(0, 0.075 * (max(map(len, names)) - 25))  # Long names widen the figure, in inches.
        title = f"{table.task}, judged by {table.judge}" if table.judge else table.task
        for kind, (draw, width, margin) in plots.items():
            with _style([names, labels, title]):
                figure = Figure(figsize=(width + for_names, margin + 0.3 + 0.26 * len(runs)))
                figure.suptitle(textwrap.fill(one_line(title), round(14 * width)), fontsize=9)
                axes = figure.subplots()
                draw(axes, table)
                _name_rows(axes, names)
                ConstrainedLayoutEngine().execute(figure)  # One layout serves both formats.
                for suffix in ("pdf", "png"):
                    files[f"figures/table{table.table}_{kind}.{suffix}"] = _file_content(figure, suffix, dpi=200)
    return files


def _draw_for_people(axes: Axes, table: Leaderboard) -> None:
    for place, run in enumerate(table.runs):
        if run.corrected_rank:
            _draw_estimate(axes, place, run.metrics["corrected_mean"], "black")
        axes.plot(run.value or 0, place, "x", color=_GREY)
    axes.set_xlabel(f"{table.headline} as people would give it, and 95% interval; cross: the judge's")


def _draw_intervals(axes: Axes, table: Leaderboard) -> None:
    for place, run in enumerate(table.runs):
        assert run.estimate
        _draw_estimate(axes, place, run.estimate, _BLUE if run.tied_with_best else _GREY, filled=run.complete)
    tied = "; blue: not told apart from the best" if len(table.runs) > 1 else ""
    if table.majority_baseline is not None:
        axes.axvline(table.majority_baseline, color=_GREY, linestyle="--", linewidth=0.8)
        tied += "\ndashed: the majority baseline"
    axes.set_xlabel(f"{table.headline} and 95% interval{tied}")


def _draw_distributions(axes: Axes, table: Leaderboard) -> None:
    runs = table.runs
    points = sorted({point for run in runs for point in run.distribution}, key=float)
    left = [0.0] * len(runs)
    for place, point in enumerate(points):
        shares = [100 * run.distribution.get(point, 0) / run.scored for run in runs]
        colour = colormaps["viridis"](place / (len(points) - 1))
        axes.barh(range(len(runs)), shares, left=left, label=point, color=colour)
        left = [before + share for before, share in zip(left, shares, strict=True)]
    axes.set(xlabel="% of scored answers, by score", xlim=(0, 100))
    axes.figure.legend(loc="outside upper right", ncols=len(points), frameon=False, handlelength=1, columnspacing=1)


def _draw_by_group(axes: Axes, table: Leaderboard) -> None:
    labels = _group_labels(table)
    cells = [[run.groups.get(group, {}).get(label) for group, label in labels] for run in table.runs]
    values = [[cell.value if cell else None for cell in line] for line in cells]

    def text_of(headline: Headline | None) -> str:
        if not headline or headline.value is None:
            return ""
        mark = FEW if headline.items < FEW_ITEMS else ""
        return number_text(headline.value, table.bounds) + mark

    texts = [[text_of(cell) for cell in line] for line in cells]
    _heat_map(axes, values, texts)
    axes.set_xlabel(f"{FEW}: fewer than {FEW_ITEMS} items" if FEW in str(texts) else "")
    names = [_label(f"{group}: {label}") for group, label in labels]
    axes.set_xticks(range(len(labels)), names, rotation=35, ha="right", rotation_mode="anchor")


def _group_labels(table: Leaderboard) -> list[tuple[str, str]]:
    return [(group, label) for group, labels in table.group_labels.items() for label in labels][:_MOST_LABELS]


def _draw_estimate(axes: Axes, place: int, estimate: Estimate, colour: str, filled: bool = True) -> None:
    if estimate.low is not None and estimate.high is not None:
        axes.plot([estimate.low, estimate.high], [place, place], color=colour)
    axes.plot(estimate.value, place, "o", color=colour, markerfacecolor=colour if filled else "white", clip_on=False)
    axes.grid(visible=True, axis="x", color="#e5e7eb")


def _heat_map(axes: Axes, values: Sequence[Sequence[float | None]], texts: Sequence[Sequence[str]]) -> None:
    numbers = [[math.nan if value is None else value for value in line] for line in values]
    shades = np.asarray(axes.imshow(numbers, cmap="Blues", aspect="auto").norm(np.array(numbers)))
    for y, line in enumerate(texts):
        for x, text in enumerate(line):
            colour = "white" if shades[y][x] > 0.6 else "black"
            axes.text(x, y, text, ha="center", va="center", color=colour, fontsize=8)


def _name_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)


def _label(text: str, room: int = 40) -> str:
    text = one_line(text)
    return text if len(text) <= room else f"{text[: room // 2]}…{text[-room // 2 + 1 :]}"


def _file_content(figure: Figure, suffix: str, dpi: int) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=suffix, dpi=dpi)
    return content.getvalue()


@contextmanager
def _style(labels: object) -> Iterator[None]:
    """Names are drawn as text, never as TeX, and in a font that has their letters where one is installed."""
    is_asian = any(unicodedata.east_asian_width(letter) == "W" for letter in str(labels))
    asian = sorted(_ASIAN_FONTS & set(font_manager.get_font_names())) if is_asian else []
    style: Any = {"font.family": ["DejaVu Sans", *asian], "font.size": 9, "text.parse_math": False}
    style |= {"axes.spines.top": False, "axes.spines.right": False}
    style["pdf.fonttype"] = 3 if asian else 42  # Publishers ask for Type 42, which cannot hold the usual Asian fonts.
    with rc_context(style), warnings.catch_warnings(action="ignore"):  # matplotlib warns of letters that no font has.
        yield
