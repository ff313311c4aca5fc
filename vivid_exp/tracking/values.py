"""A run's summary as MLflow's parameters and metrics."""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from vivid_exp.report.folder import flatten
from vivid_exp.stats.rated import CORRECTED
from vivid_exp.text import digest, printable

_LONGEST_NAME = 240


def legal_name(name: str) -> str:
    """A name that MLflow takes on every system. Different names stay different."""
    parts = unicodedata.normalize("NFC", name).split("/")
    legal = "/".join(re.sub(r"[^\w. -]|^\.*$", "_", part) for part in parts)[:_LONGEST_NAME]
    return legal if legal == name else f"{legal}_{digest(name)[:6]}"


def parameters(summary: Mapping[str, Any]) -> dict[str, str]:
    """What a run is filtered by. Every setting is in the artifact summary.json."""
    provenance = summary["provenance"]
    params = {name: provenance[name] for name in ("task", "limit", "seed", "repeats")}
    params |= {
        "data": Path(provenance["data"]["path"]).name,
        "data.hash": provenance["data"]["content_sha256"][:12],
    }
    params |= {f"task.{name}": value for name, value in provenance["options"].items()}
    params |= {"judge": "none", "predictions": provenance.get("predictions", {}).get("path")}
    for section, headline in (("model", "name"), ("prompt", "strategy"), ("judge", "name")):
        for name, value in provenance.get(section, {}).items():
            if name == "template_sha256":
                params[f"{section}.template"] = value[:12]
            elif name not in ("examples", "engine_versions"):
                params[section if name == headline else f"{section}.{name}"] = value
    return {key: printable(_as_text(value)) for key, value in params.items() if value not in (None, [], "")}


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(str, value))
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else str(value)


def metrics(summary: Mapping[str, Any]) -> Iterator[tuple[str, float, int]]:
    """The UI sorts by name and makes sections at slashes, so these names put the mean first."""

    yield from _figures("", summary["metrics"])
    yield from _figures("agreement.", (summary.get("agreement") or {}).get("metrics", {}))
    yield from ((f"n_{name}", count, 0) for name, count in summary["counts"].items())
    if scored := summary["counts"]["scored"]:
        for point, count in summary["distribution"].items():
            yield f"score_distribution.{point}", count, 0
            # With the score as the step, the UI draws several runs' distributions in one chart.
            yield "share_by_score", count / scored, int(point)
    for group, members in summary["groups"].items():
        for label, member in members.items():
            if headline := member["metrics"].get(summary["headline"]):
                yield f"{group}.{label}", headline["value"], 0
    for table, rows in summary["tables"].items():
        for label, row in rows.items():
            for name, cell in row.items():
                if isinstance(cell, dict | float):  # counts stay in the table's artifact
                    yield f"{table}.{label}.{name}", cell["value"] if isinstance(cell, dict) else cell, 0
    for role, usage in summary["usage"].items():
        yield from ((f"usage.{role}_{name}", usage["total"][name], 0) for name in ("input_tokens", "output_tokens"))
        yield from ((f"usage.{role}_usd_{part}", usd, 0) for part in usage if (usd := usage[part]["usd"]) is not None)


def tables(summary: Mapping[str, Any], items: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    rows = flatten(items)
    keys = list(rows[0])
    # The UI shows the first four columns, until the user picks others.
    inputs = keys[keys.index("score") + 1 : keys.index("prediction")]
    yield "items.json", _table(rows, [*inputs[:2], "prediction", "score"])
    for name, figures in summary["tables"].items():
        rows = [{name: label, **dict(_cells(row))} for label, row in figures.items()]
        yield f"{name}.json", _table(rows, [])


def _cells(row: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, cell in row.items():
        yield from ((f"{name}.{part}", cell[part]) for part in cell) if isinstance(cell, dict) else [(name, cell)]


def _table(rows: Sequence[Mapping[str, Any]], first: Sequence[str]) -> dict[str, Any]:
    columns = list(dict.fromkeys([*first, *(name for row in rows for name in row)]))
    cells = ((row.get(name) for name in columns) for row in rows)
    return {"columns": columns, "data": [[printable(c) if isinstance(c, str) else c for c in row] for row in cells]}


def of_ratings(summary: Mapping[str, Any]) -> list[tuple[str, float, int]]:
    return [metric for metric in metrics(summary) if metric[0].startswith(("agreement.", *CORRECTED))]


def _figures(prefix: str, given: Mapping[str, Any]) -> Iterator[tuple[str, float, int]]:
    for name, metric in given.items():
        for part, value in metric.items():
            yield prefix + (name if part == "value" else f"{name}_{part}"), value, 0
