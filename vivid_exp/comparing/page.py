"""One HTML file that needs nothing else. Its script builds the page from data, and never reads any as markup."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from vivid_exp.comparing.grids import further_grids, group_labels, title_of
from vivid_exp.comparing.judge_grids import judge_grids
from vivid_exp.comparing.runs import SavedRun
from vivid_exp.files import CONF_DIR, to_json

_PARTS = CONF_DIR / "report"
_SCRIPTS = ("dom.js", "charts.js", "answers.js", "page.js")


def to_page(comparison: Mapping[str, Any], runs: Sequence[SavedRun]) -> bytes:
    by_folder = {str(run.folder): run for run in runs}
    tables = [_table(table, [by_folder[row["folder"]] for row in table["runs"]]) for table in comparison["tables"]]
    about_judges = [{**asdict(grid), "notes": notes} for grid, notes in judge_grids(comparison)]
    data = to_json({**comparison, "tables": tables, "judge_grids": about_judges}).replace(b"<", b"\\u003c")
    script = b"\n".join((_PARTS / name).read_bytes() for name in _SCRIPTS).replace(b"\r\n", b"\n")
    page = (_PARTS / "page.html").read_bytes()
    # The data comes last, so that nothing in it can be taken for a placeholder.
    parts = {
        b"$HASH": base64.b64encode(hashlib.sha256(script).digest()),
        b"$STYLE": (_PARTS / "page.css").read_bytes(),
        b"$SCRIPT": script,
        b"$DATA": data,
    }
    for placeholder, content in parts.items():
        page = page.replace(placeholder, content)
    return page


def _table(table: Mapping[str, Any], runs: Sequence[SavedRun]) -> dict[str, Any]:
    items: dict[str, dict[str, Any]] = {}
    for place, run in enumerate(runs):
        for item in run.items:
            if item["id"] not in items:
                items[item["id"]] = {
                    "id": item["id"],
                    "fields": [(key, str(item[key])) for key in run.fields],
                    "labels": [label for group in run.summary["groups"] for label in item[group]],
                    "answers": [[] for _ in runs],
                }
            answer = (item["score"], item["status"], item["prediction"] or "", _reasons(item, run), _people(item))
            items[item["id"]]["answers"][place].append(answer)
    details = [{key: run.summary.get(key) for key in ("tables", "statuses", "warnings", "agreement")} for run in runs]
    return {
        **table,
        "title": title_of(table),
        "labels": group_labels(table),
        "details": details,
        "grids": [asdict(grid) for grid in further_grids(table)],
        "items": [*items.values()],
    }


def _people(item: Mapping[str, Any]) -> str:
    scores = (item.get("ratings") or {}).values()
    return f"people: {', '.join(f'{score:g}' for score in scores)}" if scores else ""


def _reasons(item: Mapping[str, Any], run: SavedRun) -> str:
    if item.get("chosen") is not None:
        return f"chose {', '.join(item['chosen']) or 'none'}; the right key was {item['right_key']}"
    judged = item["judge_reply"] if "judge" in run.provenance else None
    return "\n".join(filter(None, [judged, item["error"]]))
