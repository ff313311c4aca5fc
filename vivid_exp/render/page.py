"""One HTML file that needs nothing else. Its script builds the page from data, and never reads any as markup."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from vivid_exp.core.files import CONF_DIR, to_json
from vivid_exp.render.grids import further_grids, title_of
from vivid_exp.render.judge_grids import judge_grids
from vivid_exp.results.comparison import Comparison, Leaderboard
from vivid_exp.results.record import Record
from vivid_exp.results.saved_run import SavedRun

_PARTS = CONF_DIR / "report"
_SCRIPTS = ("dom.js", "charts.js", "answers.js", "page.js")


def to_page(comparison: Comparison, runs: Sequence[SavedRun]) -> bytes:
    by_folder = {str(run.folder): run for run in runs}
    tables = [_table(table, [by_folder[row.folder] for row in table.runs]) for table in comparison.tables]
    about_judges = [{**asdict(grid), "notes": notes} for grid, notes in judge_grids(comparison)]
    data = to_json({**comparison.model_dump(), "tables": tables, "judge_grids": about_judges}).replace(b"<", b"\\u003c")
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


def _table(table: Leaderboard, runs: Sequence[SavedRun]) -> dict[str, object]:
    items: dict[str, dict[str, Any]] = {}
    for place, run in enumerate(runs):
        for record in run.records:
            if record.id not in items:
                items[record.id] = {
                    "id": record.id,
                    "fields": [(role, str(text)) for role, text in record.inputs.items()],
                    "labels": [label for labels in record.groups.values() for label in labels],
                    "answers": [[] for _ in runs],
                }
            people = record.ratings and f"people: {', '.join(f'{score:g}' for score in record.ratings.values())}"
            answer = (record.score, record.status, record.prediction or "", _reasons(record, run), people or "")
            items[record.id]["answers"][place].append(answer)
    return {
        **table.model_dump(),
        "title": title_of(table),
        "labels": table.group_labels,
        "details": [run.summary.model_dump(include={"tables", "statuses", "warnings", "agreement"}) for run in runs],
        "grids": [asdict(grid) for grid in further_grids(table)],
        "items": [*items.values()],
    }


def _reasons(record: Record, run: SavedRun) -> str:
    judged = record.judge_reply if run.summary.provenance.judge else None
    return "\n".join(filter(None, [record.details.get("scorer_note") or judged, record.error]))
