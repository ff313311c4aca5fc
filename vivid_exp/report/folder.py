"""Writing a run's folder. docs/results.md describes the files."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vivid_exp.files import to_json, write_atomically
from vivid_exp.report.sheets import to_csv
from vivid_exp.types import Record, Verdict

FORMAT = 1
ONLY_IN_JSON = ("prompt", "prompts", "reply", "verdicts")
# A user's column under one of these names would overwrite a result, or be overwritten.
RESERVED_NAMES = (
    *ONLY_IN_JSON,
    *("id", "repeat", "status", "score", "reference", "prediction", "judge_reply", "aspects", "reasoning", "refusal"),
    *("answer_status", "error", "model", "judge_model"),
    *("rotation", "right_key", "chosen_key", "chosen", "probabilities", "option_mass"),
    *("rating", "ratings", "drawn_at_random", "comment"),
)


def to_items(records: Sequence[Record]) -> list[dict[str, Any]]:
    """As items.jsonl has them."""
    details = dict.fromkeys(name for record in records for name in record.details)
    return [_item(record, details | record.details) for record in records]


def write_run(
    folder: Path, items: Sequence[Mapping[str, Any]], summary: Mapping[str, Any], files: Mapping[str, bytes]
) -> None:
    (folder / "summary.json").unlink(missing_ok=True)  # an older one must never describe these items
    write_atomically(folder / "items.jsonl", lines := b"".join(to_json(item) + b"\n" for item in items))
    summary["provenance"]["items_sha256"] = hashlib.sha256(lines).hexdigest()
    write_atomically(folder / "items.csv", to_csv(flatten(items)))
    for name, content in files.items():
        write_atomically(folder / name, content)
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
            elif name not in ONLY_IN_JSON:
                row[name] = _as_one_value(value)
        rows.append(row)
    return rows


def _as_one_value(value: Any) -> Any:
    if not isinstance(value, (list, dict)):
        return value
    if isinstance(value, list) and all(isinstance(part, str) for part in value):
        return "; ".join(value)
    return json.dumps(value, ensure_ascii=False)


def _item(record: Record, details: Mapping[str, Any]) -> dict[str, Any]:
    answer, reply = record.answer, record.reply
    last = record.verdicts[-1].reply if record.verdicts else None
    return {
        "id": record.item.id,
        "repeat": record.repeat,
        "status": record.status.value,
        "score": record.score,
        **record.item.fields,
        "prediction": answer and answer.text,
        **details,
        "judge_reply": last and last.text,
        "aspects": record.aspects,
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
