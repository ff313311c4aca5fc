"""A run in the Every Eval Ever format: one file for its results, and one for its items."""

import hashlib
import re
import uuid
from datetime import datetime
from pathlib import Path, PurePath
from typing import Any

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import to_json, write_atomically
from vivid_exp.core.grader_view import CONVERSATION, messages_in, shown_fields
from vivid_exp.core.text import digest
from vivid_exp.core.transcripts import Scale
from vivid_exp.data import hub
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.summary import Description, Summary
from vivid_exp.scoring.record import Record

_VERSION = "0.3.0"
_Json = dict[str, Any]


def export(run: SavedRun, out: Path, organization: str, relationship: str) -> Path:
    """The files' name follows from the run, so exporting it again replaces them."""
    summary = run.summary
    provenance = run.summary.provenance
    saved = provenance.predictions or {}
    model = _model_info(provenance.model or saved.get("model") or {"name": PurePath(saved.get("path", "audit")).stem})
    name = uuid.UUID(digest([provenance.items_sha256, provenance.started])[:32], version=4)
    place = PurePath(
        "data", *(re.sub(r"[^\w.-]+|^\.+", "_", part) for part in (provenance.task, *model["id"].split("/")))
    )
    ended = str(datetime.fromisoformat(provenance.ended).timestamp())
    shared = {"schema_version": _VERSION, "evaluation_id": f"{provenance.task}/{model['id']}/{ended}"}
    of_rows = shared | {
        "model_id": model["id"],
        "evaluation_name": provenance.task,
        "evaluation_result_id": summary.headline,
    }
    # The format needs a score in every row, so an answer to which a scorer gave None has no row.
    records = [record for record in run.whole_records() if record.is_scored or not summary.counts.scored]
    rows = b"".join(to_json(of_rows | _row(record, run)) + b"\n" for record in records)
    content = shared | {
        "retrieved_timestamp": ended,
        "evaluation_timestamp": provenance.started,
        "source_metadata": {
            "source_type": "evaluation_run",
            "source_organization_name": organization,
            "evaluator_relationship": relationship,
        },
        "eval_library": {"name": "vivid-exp", "version": provenance.versions["vivid-exp"]},
        "model_info": model,
        "evaluation_results": [
            _result(metric, summary) for metric in dict.fromkeys([summary.headline, *summary.metrics])
        ],
        "detailed_evaluation_results": {
            "format": "jsonl",
            "file_path": (place / f"{name}_samples.jsonl").as_posix(),
            "hash_algorithm": "sha256",
            "checksum": hashlib.sha256(rows).hexdigest(),
            "total_rows": len(records),
        },
    }
    try:
        write_atomically(out / place / f"{name}_samples.jsonl", rows)
        write_atomically(out / place / f"{name}.json", to_json(content, indent=2))
    except OSError as error:
        raise ConfigError(f"Cannot write in {out}: {error}. Choose another folder with --out.") from error
    return out / place / f"{name}.json"


def _model_info(model: Description) -> _Json:
    """A local engine shows who runs a model, and that its weights are open. An unknown address shows neither."""
    parts = PurePath(model["name"]).parts
    host = re.match(r"https://(?:api|generativelanguage)\.(openai|anthropic|google)", model.get("base_url", ""))
    developer = deployment = availability = "unknown"
    if host:
        developer = host[1]
        deployment = "externally_managed"
        availability = "closed_weights"
    is_hub_name = len(parts) == 2
    if is_hub_name:
        developer = parts[0]
    if model.get("engine") in ("vllm", "transformers"):
        deployment = "self_deployed"
        if is_hub_name:
            availability = "open_weights"
    details = {"deployment_type": deployment, "model_availability": availability}
    return {
        "name": model["name"],
        "id": f"{developer}/{parts[-1]}",
        "developer": developer,
        "additional_details": details,
    }


def _result(metric: str, summary: Summary) -> _Json:
    provenance = summary.provenance
    estimate = summary.metrics[metric]
    is_headline = metric == summary.headline
    config: _Json = {"metric_name": metric, "lower_is_better": _is_lower_better(metric, summary)}
    if is_headline and summary.bounds:
        config |= {"score_type": "continuous", "min_score": summary.bounds.low, "max_score": summary.bounds.high}
    if judge := provenance.judge:
        prompt = provenance.guide or f"The template with the SHA-256 {judge['template_sha256']}"
        config["llm_scoring"] = {"judges": [{"model_info": _model_info(judge)}], "input_prompt": prompt}
    uncertainty: _Json = {"num_samples": summary.counts.scored}
    if estimate.low is not None:
        uncertainty["confidence_interval"] = {"lower": estimate.low, "upper": estimate.high, "confidence_level": 0.95}
    source = {"dataset_name": PurePath(provenance.data.path).name, "source_type": "other"}
    if provenance.data.path.startswith(hub.PREFIX):
        source |= {"source_type": "hf_dataset", "hf_repo": provenance.data.path.removeprefix(hub.PREFIX)}
    asked = {**(provenance.model or {}), **(provenance.prompt or {}), "seed": provenance.seed}
    shown = ("temperature", "max_tokens", "strategy", "shots", "seed")
    return {
        "evaluation_result_id": metric,
        "evaluation_name": provenance.task,
        "source_data": source | {"additional_details": {"content_sha256": provenance.data.content_sha256}},
        "metric_config": config,
        "score_details": {"score": estimate.value, "uncertainty": uncertainty},
        "generation_config": {"additional_details": {key: str(asked[key]) for key in shown if key in asked}},
    }


def _is_lower_better(metric: str, summary: Summary) -> bool:
    if metric == summary.headline:
        return not summary.higher_is_better
    definition = summary.definitions.get(metric)
    if definition and not definition.higher_is_better:
        return True
    return "perplexity" in metric or "per_byte" in metric  # These are lm-eval's names.


def _row(record: Record, run: SavedRun) -> _Json:
    """The format wants to know if an answer is correct. On a scale, that is taken to mean the best score."""
    summary = run.summary
    answer = record.prediction or ""
    fields = shown_fields({role: str(text) for role, text in run.data_of(record).items()}, summary.spoken_inputs)
    reference = fields.pop("reference", None)
    messages = messages_in(str(record.inputs[CONVERSATION])) if summary.spoken_inputs or record.turn else []
    turns = [
        {"turn_idx": n, "role": role, "content": text}
        for n, (role, text) in enumerate([*messages, ("assistant", answer)])
    ]
    score = record.score or 0.0
    scale = summary.scale or Scale(0, 1)
    is_conversation = len(messages) > 1
    return {
        "sample_id": record.unit,
        "interaction_type": "multi_turn" if is_conversation else "single_turn",
        "input": {
            "raw": messages[-1][1] if messages else "\n".join(fields.values()),
            "formatted": record.prompt,
            "reference": [str(text) for text in (record.lists or {}).get("reference", [reference]) if text],
        },
        **({"messages": turns} if is_conversation else {"output": {"raw": [record.reply or answer]}}),
        "answer_attribution": [
            {
                "turn_idx": len(messages) if is_conversation else 0,
                "source": f"messages[{len(messages)}].content" if is_conversation else "output.raw",
                "extracted_value": record.chosen_key or answer,
                "extraction_method": "llm_judge" if record.verdicts else "rule",
                "is_terminal": True,
            }
        ],
        "evaluation": {
            "score": score * summary.display_factor,
            "is_correct": score == (scale.high if summary.higher_is_better else scale.low),
            **({"num_turns": len(turns)} if is_conversation else {}),
        },
        "metadata": {"status": record.status.value, "repeat": str(record.repeat)},
    }
