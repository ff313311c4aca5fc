"""A run's scores and its groups' figures, as a picture. In Pillow: matplotlib would add a second to every run."""

import io
from collections.abc import Mapping
from functools import cache
from typing import Any

from vivid_exp.report.fonts import font_file
from vivid_exp.report.numbers import interval_text, number_text
from vivid_exp.text import printable

_COLOURS = ("#3b6ea5", "#c46f2b", "#4f8f5b")
_MOST_ROWS = 30
_WIDTH, _HEIGHT = 640, 540  # of a panel
_TOP, _BOTTOM, _RIGHT, _LABELS = 75, 480, 615, 270  # of its plot; the last is the room for the rows' labels
_Summary = Mapping[str, Any]


def draw_scores(summary: _Summary) -> bytes | None:
    """A PNG, if anything is scored. The axes are the same for every run of a task, to compare two by eye."""
    if not (headline := summary["metrics"].get(summary["headline"])):
        return None
    from PIL import Image

    panels = [_distribution] if len(summary["distribution"]) > 2 else []
    panels += [_confusion] if 0 < len(summary["tables"].get("confusion", ())) <= _MOST_ROWS else []
    panels += [_intervals] if summary["groups"] or not panels else []
    picture = Image.new("RGB", (_WIDTH * len(panels), _HEIGHT), "white")
    for place, draw in enumerate(panels):
        draw(_pen(panel := Image.new("RGB", (_WIDTH, _HEIGHT), "white")), summary)
        picture.paste(panel, (place * _WIDTH, 0))
    interval = f" (95% interval {interval_text(headline, summary)})" if "low" in headline else ""
    scored = "{scored} of {total} scored".format(**summary["counts"])
    figure = f"{summary['headline']} {number_text(headline['value'], summary)}{interval}, {scored}"
    for y, line in ((18, summary["name"]), (40, figure)):
        _write(_pen(picture), picture.width / 2, y, line, size=16, room=picture.width - 20)
    picture.save(content := io.BytesIO(), "PNG", compress_level=3)
    return content.getvalue()


def _distribution(pen: Any, summary: _Summary) -> None:
    counts, left, height = summary["distribution"], 60, _BOTTOM - _TOP - 20
    for percent in range(0, 101, 20):
        y = _BOTTOM - height * percent / 100
        pen.line((left, y, _RIGHT, y), "#e4e4e4" if percent else "black")
        _write(pen, left - 8, y, f"{percent}%", "rm")
    step = (_RIGHT - left) / len(counts)
    for place, (point, count) in enumerate(counts.items()):
        x, y = left + step * (place + 0.5), _BOTTOM - height * count / summary["counts"]["scored"]
        pen.rectangle((x - 0.4 * step, y, x + 0.4 * step, _BOTTOM), _COLOURS[0])
        if len(counts) <= 21:
            _write(pen, x, y - 10, str(count))
        if not place % (len(counts) // 22 + 1):
            _write(pen, x, _BOTTOM + 14, point)
    _write(pen, (left + _RIGHT) / 2, _BOTTOM + 40, "share of the scored answers, by score", room=_WIDTH)


def _confusion(pen: Any, summary: _Summary) -> None:
    rows = summary["tables"]["confusion"]
    most = max(1, *(count for row in rows.values() for count in row.values()))
    height, width = (_BOTTOM - _TOP) / len(rows), (_RIGHT - _LABELS) / (len(rows) + 1)
    for number, (label, row) in enumerate(rows.items()):
        y = _TOP + height * number
        _write(pen, _LABELS - 8, y + height / 2, f"{number + 1}. {label}", "rm")
        for place, count in enumerate(row.values()):
            x, shade = _LABELS + width * place, count / most
            pen.rectangle((x, y, x + width, y + height), f"hsl(211, 50%, {96 - round(66 * shade)}%)")
            _write(pen, x + width / 2, y + height / 2, str(count or ""), fill="white" if shade > 0.55 else "black")
    for place, heading in enumerate([*range(1, len(rows) + 1), "none"]):
        _write(pen, _LABELS + width * (place + 0.5), _BOTTOM + 14, str(heading), size=min(13, int(width * 0.7)))
    _write(pen, (_LABELS + _RIGHT) / 2, _BOTTOM + 40, "rows: the right label; columns: the chosen one", room=_WIDTH)


def _intervals(pen: Any, summary: _Summary) -> None:
    name, rows = summary["headline"], [("all", summary, "black")]
    for number, (group, members) in enumerate(summary["groups"].items()):
        rows += [(f"{group}: {label}", own, _COLOURS[number % len(_COLOURS)]) for label, own in members.items()]
    rows = [row for row in rows if name in row[1]["metrics"]][:_MOST_ROWS]
    ends = (summary["bounds"] or {}).values() or [end for row in rows for end in row[1]["metrics"][name].values()]
    low, span = min(ends), max(ends) - min(ends) or 1

    def x_of(value: float) -> float:
        return float(_LABELS + (_RIGHT - _LABELS) * (value - low) / span)

    ticks = 4 if span in (2, 4) else 5
    for tick in (low + span * step / ticks for step in range(ticks + 1)):
        pen.line((x_of(tick), _TOP, x_of(tick), _BOTTOM), "#e4e4e4")
        _write(pen, x_of(tick), _BOTTOM + 14, f"{tick:.4g}")
    overall = x_of(summary["metrics"][name]["value"])
    pen.line((overall, _TOP, overall, _BOTTOM), "grey")
    for place, (label, figures, colour) in enumerate(rows):
        metric, y = figures["metrics"][name], round(_TOP + (_BOTTOM - _TOP) * (place + 0.5) / len(rows))
        pen.line([(x_of(metric.get(end, metric["value"])), y) for end in ("low", "high")], colour, 3)
        pen.circle((round(x_of(metric["value"])), y), 5, colour)
        _write(pen, _LABELS - 10, y, f"{label} ({figures['counts']['scored']})", "rm")
    _write(pen, (_LABELS + _RIGHT) / 2, _BOTTOM + 40, f"{name} and 95% interval")


def _write(
    pen: Any, x: float, y: float, text: str, anchor: str = "mm", size: int = 13, room: int = 258, fill: str = "black"
) -> None:
    """A text wider than `room` loses its middle."""
    text = " ".join(printable(text).split())
    font, shown, kept = _font(font_file(text), size), text, min(len(text) // 2, 100)
    while font.getlength(shown) > room:
        shown = f"{text[: (kept := kept - 1)]}…{text[-kept:]}"
    pen.text((x, y), shown, fill, font, anchor)


@cache
def _font(path: str, size: int) -> Any:
    from PIL import ImageFont

    return ImageFont.truetype(path, size)


def _pen(image: Any) -> Any:
    from PIL import ImageDraw

    return ImageDraw.Draw(image)
