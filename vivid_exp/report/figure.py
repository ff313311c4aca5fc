"""A run's score distribution and group means, as a picture."""

import io
from collections.abc import Mapping
from typing import Any

_COLOURS = ("#3b6ea5", "#c46f2b", "#4f8f5b")


def draw_scores(summary: Mapping[str, Any]) -> bytes:
    """A PNG. The axes are the same for every run, so that two pictures can be compared by eye."""
    from matplotlib.figure import Figure

    counts, mean = summary["counts"], summary["metrics"]["mean"]
    points = [int(point) for point in summary["distribution"]]
    groups = summary["groups"]
    figure = Figure(figsize=(10 if groups else 5.5, 4), layout="constrained")
    histogram, *by_group = figure.subplots(1, 2 if groups else 1, squeeze=False)[0]
    figure.suptitle(
        f"{summary['name']}\nmean {mean['value']:.2f} (95% interval {mean['low']:.2f} to {mean['high']:.2f}), "
        f"{counts['scored']} of {counts['total']} scored",
        fontsize=11,
        parse_math=False,
    )
    shares = [100 * count / counts["scored"] for count in summary["distribution"].values()]
    bars = histogram.bar(points, shares, color=_COLOURS[0])
    histogram.bar_label(bars, labels=[str(count) for count in summary["distribution"].values()])
    histogram.set(xlabel="score", ylabel="% of scored answers", ylim=(0, 108), xticks=points)
    for axes in by_group:
        labels: list[str] = []
        for number, (group, members) in enumerate(groups.items()):
            for label, figures in members.items():
                if interval := figures["metrics"].get("mean"):
                    colour, place = _COLOURS[number % len(_COLOURS)], len(labels)
                    axes.plot([interval["low"], interval["high"]], [place, place], color=colour)
                    axes.plot(interval["value"], place, "o", color=colour)
                    labels.append(f"{group}: {label} ({figures['counts']['scored']})")
        axes.axvline(mean["value"], color="grey", linestyle=":")
        axes.set_yticks(range(len(labels)), labels, fontsize=9, parse_math=False)
        axes.set(xlabel="mean and 95% interval", xlim=(points[0] - 0.1, points[-1] + 0.1))
        axes.invert_yaxis()
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    return picture.getvalue()
