"""Each table's figures as files for a paper."""

import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from vivid_exp.comparing.grids import group_labels
from vivid_exp.report.fonts import asian_fonts
from vivid_exp.report.numbers import number_text
from vivid_exp.text import printable

_Json = Mapping[str, Any]
_MOST_LABELS = 30


def draw_figures(comparison: _Json) -> dict[str, bytes]:
    from matplotlib.figure import Figure

    files = {}
    for table in comparison["tables"]:
        if not (rows := [row for row in table["runs"] if row["value"] is not None]):
            continue
        labels = [(group, label) for group, own in group_labels(table).items() for label in own][:_MOST_LABELS]
        drawings: dict[str, tuple[Callable[..., None], float, float]] = {"intervals": (_draw_intervals, 6.5, 0.9)}
        drawings |= {"distributions": (_draw_distributions, 6.5, 1.3)} if len(rows[0]["distribution"]) > 2 else {}
        drawings |= {"groups": (_draw_groups, 3.2 + 0.5 * len(labels), 1.8)} if labels else {}
        names = [printable(row["name"])[:60] + ("" if row["complete"] else " (incomplete)") for row in rows]
        for kind, (draw, width, margin) in drawings.items():
            with _style(str([names, labels])):
                figure = Figure(figsize=(width, margin + 0.26 * len(rows)), layout="constrained")
                axes = figure.subplots()
                draw(axes, table, rows, labels)
                axes.set_yticks(range(len(rows)), names)
                axes.set_ylim(len(rows) - 0.5, -0.5)
                axes.spines[["top", "right"]].set_visible(False)
                for suffix in ("pdf", "png"):
                    figure.savefig(content := io.BytesIO(), format=suffix, dpi=200)
                    files[f"figures/table{table['table']}_{kind}.{suffix}"] = content.getvalue()
    return files


def _draw_intervals(axes: Any, table: _Json, rows: list[_Json], _: object) -> None:
    for place, row in enumerate(rows):
        colour = "#1f5fa8" if row["tied_with_best"] else "#6b7280"
        if row["low"] is not None:
            axes.plot([row["low"], row["high"]], [place, place], color=colour)
        axes.plot(row["value"], place, "o", color=colour, markerfacecolor=colour if row["complete"] else "white")
    axes.set_xlabel(
        f"{table['headline']} and 95% interval" + ("; blue: not told apart from the best" if rows[1:] else "")
    )
    axes.grid(axis="x", color="#e5e7eb")


def _draw_distributions(axes: Any, _: _Json, rows: list[_Json], __: object) -> None:
    from matplotlib import colormaps

    points, left = sorted({point for row in rows for point in row["distribution"]}, key=int), [0.0] * len(rows)
    for place, point in enumerate(points):
        shares = [100 * row["distribution"].get(point, 0) / row["scored"] for row in rows]
        axes.barh(
            range(len(rows)), shares, left=left, label=point, color=colormaps["viridis"](place / (len(points) - 1))
        )
        left = [before + share for before, share in zip(left, shares, strict=True)]
    axes.set(xlabel="% of scored answers, by score", xlim=(0, 100))
    axes.figure.legend(loc="outside upper right", ncols=len(points), frameon=False, handlelength=1, columnspacing=1)


def _draw_groups(axes: Any, table: _Json, rows: list[_Json], labels: list[tuple[str, str]]) -> None:
    cells = [[row["groups"].get(group, {}).get(label, {}).get("value") for group, label in labels] for row in rows]
    image = axes.imshow(
        [[float("nan") if v is None else v for v in line] for line in cells], cmap="Blues", aspect="auto"
    )
    for y, line in enumerate(cells):
        for x, value in enumerate(line):
            if value is not None:
                colour = "white" if image.norm(value) > 0.6 else "black"
                axes.text(x, y, number_text(value, table), ha="center", va="center", color=colour, fontsize=8)
    names = [printable(f"{group}: {label}")[:40] for group, label in labels]
    axes.set_xticks(range(len(labels)), names, rotation=35, ha="right", rotation_mode="anchor")


@contextmanager
def _style(labels: str) -> Iterator[None]:
    """Names are drawn as text, never as TeX, and in a font that has their letters where one is installed."""
    from matplotlib import rc_context

    asian = asian_fonts(labels)
    style: Any = {"font.family": ["DejaVu Sans", *asian], "font.size": 9, "text.parse_math": False}
    style["pdf.fonttype"] = 3 if asian else 42  # publishers ask for Type 42, which cannot hold the usual Asian fonts
    with rc_context(style), warnings.catch_warnings(action="ignore"):  # about letters that every font lacks
        yield
