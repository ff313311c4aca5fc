"""Writing a run's folder. docs/results.md describes the files."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vivid_exp.files import to_json, write_atomically
from vivid_exp.text import to_cell
from vivid_exp.types import Record, Verdict

FORMAT = 1
_ONLY_IN_JSON = ("prompt", "reply", "verdicts")


def write_run(folder: Path, records: Sequence[Record], summary: Mapping[str, Any]) -> None:
    items = [_item(record) for record in records]
    (folder / "summary.json").unlink(missing_ok=True)  # an older one must never describe these items
    write_atomically(folder / "items.jsonl", b"".join(to_json(item) + b"\n" for item in items))
    write_atomically(folder / "items.csv", _csv(flatten(items)))
    write_atomically(folder / "summary.json", to_json(summary, indent=2) + b"\n")


def read_items(folder: Path) -> list[dict[str, Any]]:
    with (folder / "items.jsonl").open("rb") as lines:
        return [json.loads(line) for line in lines]


def flatten(items: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Items as the rows of a table, with a column for each aspect."""
    aspects = list(dict.fromkeys(name for item in items for name in item["aspects"]))
    rows = []
    for item in items:
        row: dict[str, Any] = {}
        for name, value in item.items():
            if name == "aspects":
                row |= {aspect: value.get(aspect) for aspect in aspects}
            elif name not in _ONLY_IN_JSON:
                row[name] = "; ".join(value) if isinstance(value, list) else value
        rows.append(row)
    return rows


def _item(record: Record) -> dict[str, Any]:
    answer, reply = record.answer, record.reply
    last = record.verdicts[-1].reply if record.verdicts else None
    readable = [verdict for verdict in record.verdicts if verdict.score is not None]
    given: dict[str, list[float]] = {}
    for verdict in readable:
        for aspect, score in verdict.aspects.items():
            given.setdefault(aspect, []).append(score)
    return {
        "id": record.item.id,
        "repeat": record.repeat,
        "status": record.status.value,
        "score": record.score,
        **record.item.fields,
        "prediction": answer and answer.text,
        "judge_reply": last and last.text,
        "aspects": {aspect: sum(scores) / len(scores) for aspect, scores in given.items()},
        **{group: list(labels) for group, labels in record.item.groups.items()},
        "reasoning": answer and answer.reasoning,
        "refusal": reply and reply.refusal,
        "answer_status": answer and answer.status.value,
        "error": record.error,
        "model": reply and reply.model,
        "judge_model": last and last.model,
        "prompt": record.prompt,
        "reply": reply and reply.text,
        "verdicts": [_verdict(verdict) for verdict in record.verdicts],
    }


def _verdict(verdict: Verdict) -> dict[str, Any]:
    return {
        "reply": verdict.reply.text,
        "reasoning": verdict.reply.reasoning,
        "score": verdict.score,
        "aspects": dict(verdict.aspects),
        "score_mass": verdict.score_mass,
        "problem": verdict.problem,
    }


def _csv(rows: Sequence[Mapping[str, Any]]) -> bytes:
    text = io.StringIO(newline="")
    writer = csv.writer(text)
    writer.writerow(rows[0])
    writer.writerows([to_cell(v) if isinstance(v, str) else v for v in row.values()] for row in rows)
    return text.getvalue().encode("utf-8-sig")  # without the BOM, Excel garbles Vietnamese
