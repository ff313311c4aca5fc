"""A run's scores and its groups' figures, as a picture."""

import io
import unicodedata
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from vivid_exp.report.numbers import interval_text, number_text

_COLOURS = ("#3b6ea5", "#c46f2b", "#4f8f5b")
_MOST_ROWS = 30
_ASIAN_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic")


@contextmanager
def fonts(labels: str) -> Iterator[None]:
    """Names are drawn as text, never as TeX, and in a font that has their letters where one is installed."""
    from matplotlib import font_manager, rc_context

    asian = any(unicodedata.east_asian_width(letter) == "W" for letter in labels)
    installed = {font.name for font in font_manager.fontManager.ttflist}
    families = ["DejaVu Sans", *(name for name in _ASIAN_FONTS if asian and name in installed)]
    # Publishers ask for Type 42, which cannot hold the usual Asian fonts.
    style: Any = {"font.family": families, "font.size": 9, "text.parse_math": False, "pdf.fonttype": 3 if asian else 42}
    with rc_context(style), warnings.catch_warnings(action="ignore"):  # about letters that every font lacks
        yield


def draw_scores(summary: Mapping[str, Any]) -> bytes | None:
    """A PNG, if anything is scored. The axes are the same for every run of a task, to compare two by eye."""
    if summary["headline"] not in summary["metrics"]:
        return None
    with fonts(str([summary["name"], summary["groups"], summary["tables"]])):
        return _draw_scores(summary)


def _draw_scores(summary: Mapping[str, Any]) -> bytes:
    from matplotlib.figure import Figure

    counts, headline = summary["counts"], summary["metrics"][summary["headline"]]
    panels = [_draw_distribution] if len(summary["distribution"]) > 2 else []
    panels += [_draw_confusion] if 0 < len(summary["tables"].get("confusion", ())) <= _MOST_ROWS else []
    panels += [_draw_intervals] if summary["groups"] or not panels else []
    figure = Figure(figsize=(0.5 + 5.5 * len(panels), 4.5), layout="constrained")
    interval = f" (95% interval {interval_text(headline, summary)})" if "low" in headline else ""
    figure.suptitle(
        f"{summary['name']}\n{summary['headline']} {number_text(headline['value'], summary)}{interval}, "
        f"{counts['scored']} of {counts['total']} scored",
        fontsize=11,
    )
    for draw, axes in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
        draw(axes, summary)
        axes.spines[["top", "right"]].set_visible(False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    return picture.getvalue()


def _draw_distribution(axes: Any, summary: Mapping[str, Any]) -> None:
    counts = summary["distribution"]
    shares = [100 * count / summary["counts"]["scored"] for count in counts.values()]
    axes.bar_label(axes.bar(list(counts), shares, color=_COLOURS[0]), labels=[str(n) for n in counts.values()])
    axes.set(xlabel="score", ylabel="% of scored answers", ylim=(0, 108))


def _draw_confusion(axes: Any, summary: Mapping[str, Any]) -> None:
    rows = summary["tables"]["confusion"]
    matrix = [list(row.values()) for row in rows.values()]
    axes.imshow(matrix, cmap="Blues", aspect="auto")
    most = max(map(max, matrix))
    for y, row in enumerate(matrix):
        for x, count in enumerate(row):
            axes.text(x, y, count or "", ha="center", va="center", color="white" if count > most / 2 else "black")
    chosen = list(next(iter(rows.values())))
    axes.set_xticks(range(len(chosen)), chosen, rotation=40, ha="right", fontsize=9)
    axes.set_yticks(range(len(rows)), list(rows), fontsize=9)
    axes.set(xlabel="chosen", ylabel="right")


def _draw_intervals(axes: Any, summary: Mapping[str, Any]) -> None:
    name = summary["headline"]
    rows = [("all", summary, "black")]
    for number, (group, members) in enumerate(summary["groups"].items()):
        rows += [(f"{group}: {label}", own, _COLOURS[number % len(_COLOURS)]) for label, own in members.items()]
    rows = [row for row in rows if name in row[1]["metrics"]][:_MOST_ROWS]
    for place, (_, figures, colour) in enumerate(rows):
        metric = figures["metrics"][name]
        axes.plot([metric.get(end, metric["value"]) for end in ("low", "high")], [place, place], color=colour)
        axes.plot(metric["value"], place, "o", color=colour, clip_on=False)
    axes.axvline(summary["metrics"][name]["value"], color="grey", linestyle=":")
    labels = [f"{label[:40]} ({figures['counts']['scored']})" for label, figures, _ in rows]
    axes.set_yticks(range(len(rows)), labels, fontsize=9)
    axes.set_xlabel(f"{name} and 95% interval")
    if bounds := summary["bounds"]:
        margin = (bounds["high"] - bounds["low"]) / 50
        axes.set_xlim(bounds["low"] - margin, bounds["high"] + margin)
    axes.invert_yaxis()
