"""One HTML file that needs nothing else. Its script builds the page from data, and never reads any as markup."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from vivid_exp.core.files import CONF_DIR, to_json
from vivid_exp.render.attention import needing_attention
from vivid_exp.render.grids import FEW_ITEMS, TableGrids, across_tables, claim_text
from vivid_exp.render.judge_grids import judge_grids
from vivid_exp.render.page_items import page_items
from vivid_exp.results.comparison import Comparison, Corrected, Leaderboard, RunPair, System
from vivid_exp.results.numbers import rounded
from vivid_exp.results.saved_run import SavedRun

_PARTS = CONF_DIR / "report"
_SCRIPTS = (
    "dom.js",
    "model.js",
    "view.js",
    "filters.js",
    "charts.js",
    "tables.js",
    "cards.js",
    "export.js",
    "answers.js",
    "page.js",
)


def to_page(comparison: Comparison, runs: Sequence[SavedRun]) -> bytes:
    by_folder = {str(run.folder): run for run in runs}
    members = [[by_folder[row.folder] for row in table.runs] for table in comparison.tables]
    items, texts, left_out = page_items(members)
    content = {
        "finding": comparison.finding,
        "main_table": comparison.main_table.key,
        "left_out": left_out,
        "tables": [
            _table(table, table_runs, comparison) | more
            for table, table_runs, more in zip(comparison.tables, members, items, strict=True)
        ],
        "across_tables": list(map(asdict, across_tables(comparison))),
        "judge_grids": list(map(asdict, judge_grids(comparison))),
        "few_items": FEW_ITEMS,
        **texts.to_json(),
    }
    script = b"\n".join((_PARTS / name).read_bytes() for name in _SCRIPTS).replace(b"\r\n", b"\n")
    page = (_PARTS / "page.html").read_bytes()
    # The data comes last, so that nothing in it can be taken for a placeholder.
    parts = {
        b"$HASH": base64.b64encode(hashlib.sha256(script).digest()),
        b"$STYLE": (_PARTS / "page.css").read_bytes(),
        b"$SCRIPT": script,
        b"$DATA": to_json(content, compact=True).replace(b"<", b"\\u003c"),
    }
    for placeholder, part in parts.items():
        page = page.replace(placeholder, part)
    return page


def _table(table: Leaderboard, runs: Sequence[SavedRun], comparison: Comparison) -> dict[str, Any]:
    grids = TableGrids.of(table, comparison)
    places = {run.name: place for place, run in enumerate(table.runs)}
    systems = comparison.systems_in(table)
    numbers = {system.name: number for number, system in enumerate(systems)}
    for_people = bool(systems[0].corrected_rank)
    shown = {"tables", "statuses", "agreement", "metrics"}
    return {
        **table.model_dump(
            include={
                "table",
                "key",
                "task",
                "data",
                "judge",
                "headline",
                "bounds",
                "higher_is_better",
                "majority_baseline",
            }
        ),
        "title": grids.title_for_people if for_people else grids.title,
        "for_people": for_people,
        "of_pairs": runs[0].summary.of_pairs,
        "attention": needing_attention(table, comparison, runs),
        "notes": grids.notes_for_people if for_people else grids.notes,
        "is_contest": grids.is_contest,
        "labels": table.group_labels,
        "factor": runs[0].summary.display_factor,
        "runs": [
            {"name": row.name, "folder": row.folder, **run.summary.model_dump(include=shown)}
            for row, run in zip(table.runs, runs, strict=True)
        ],
        "systems": [
            system.model_dump(exclude={"metrics"})
            | {"runs": [places[name] for name in system.runs], "corrected": _corrected(system)}
            for system in systems
        ],
        "pairs": [_pair_row(pair, numbers) for pair in grids.pairs],
        "effects": [
            asdict(grid) | {"estimates": [estimate.model_dump() for estimate in estimates]}
            for grid, estimates in grids.by_setting()
        ],
        "grids": list(map(asdict, grids.further())),
        "suspects": [
            {"unit": f"{item.id} (turn {item.turn})" if item.turn else item.id, "reason": item.reason.replace("_", " ")}
            for item in comparison.suspect_items
            if item.table == table.table
        ],
    }


def _corrected(system: System) -> dict[str, float] | None:
    return system.metrics["corrected_mean"].model_dump() if system.corrected_rank else None


def _pair_row(pair: RunPair, numbers: Mapping[str, int]) -> list[object]:
    """`numbers` gives each system's place in its table."""

    def figures(gap: RunPair | Corrected) -> list[float | None]:
        given = (gap.difference, gap.low, gap.high, gap.p_adjusted)
        return [None if figure is None else rounded(figure, 6) for figure in given]

    row: list[object] = [numbers[pair.a], numbers[pair.b], pair.n, figures(pair)]
    return [*row, figures(pair.corrected), pair.corrected.claim, claim_text(pair)] if pair.corrected else row
