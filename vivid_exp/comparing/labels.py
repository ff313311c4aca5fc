"""What makes runs comparable, and names that tell comparable ones apart."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from vivid_exp.comparing.runs import SavedRun
from vivid_exp.text import digest

_JUDGE = ("name", "base_url", "revision", "adapter", "extra_body", "chat_template_kwargs", "routing_headers")
_WAY_OF_JUDGING = ("aggregation", "constrained", "temperature", "samples")
_MODEL = ("name", "temperature", "max_tokens", "engine", "dtype", "revision", "adapter", "base_url")
_MODEL_OPTIONS = ("chat_template_kwargs", "extra_body", "processor_kwargs", "vllm_args", "routing_headers")


def conditions(run: SavedRun) -> dict[str, Any]:
    """Runs are comparable where all of these are equal. The first that differs is the reason why not."""
    provenance, judge = run.provenance, run.provenance.get("judge", {})
    return {
        "task": provenance["task"],
        "data": [provenance["data"].get(key) for key in ("content_sha256", "images_sha256")],
        "set of options": provenance.get("choices"),
        "judge": {key: judge.get(key) for key in _JUDGE},
        "rubric": [judge.get("strategy"), judge.get("template_sha256"), run.summary["bounds"]],
        "way of judging": [judge.get(key) for key in _WAY_OF_JUDGING],
        "metric": run.summary["headline"],
    }


def comparable_sets(runs: Sequence[SavedRun]) -> list[list[SavedRun]]:
    alike = defaultdict(list)
    for run in runs:
        alike[digest(conditions(run))].append(run)
    return list(alike.values())


def judge_name(run: SavedRun) -> str | None:
    judge = run.provenance.get("judge")
    return judge and f"{describe(run, 'judge')} ({judge['strategy']}, {_way_of_judging(judge)})"


def _way_of_judging(judge: Mapping[str, Any]) -> str:
    if judge.get("samples"):
        return f"{judge['samples']} samples at temperature {judge['temperature']}"
    return str(judge.get("aggregation")) + (f", temperature {judge['temperature']}" if judge.get("temperature") else "")


def describe(run: SavedRun, condition: str) -> str:
    provenance, judge = run.provenance, run.provenance.get("judge", {})
    match condition:
        case "data":
            return f"{PurePath(provenance['data']['path']).name}, {provenance['data']['content_sha256'][:6]}"
        case "judge":
            return PurePath(judge.get("name", "none")).name
        case "rubric":
            return f"{judge.get('strategy', 'none')}, {judge.get('template_sha256', '')[:6]}".rstrip(", ")
        case "way of judging":
            return _way_of_judging(judge) + (", constrained" if judge.get("constrained") else "")
    return str(conditions(run)[condition])


def name_runs(runs: Sequence[SavedRun]) -> list[tuple[str, str]]:
    """A model and a prompt for each. No two runs get both the same."""
    origins = [{**run.provenance, **run.provenance.get("predictions", {})} for run in runs]
    prompts = [
        origin.get("prompt", {}).get("strategy", "saved answers" if "path" in origin else "audit") for origin in origins
    ]
    for key in runs[0].provenance["options"]:
        prompts = _told_apart(prompts, [""] * len(runs), key, [origin["options"].get(key) for origin in origins])
    for key in ("shots", "seed", "limit", "repeats", "template_sha256"):
        values = [origin.get("prompt", {}).get(key, origin.get(key)) for origin in origins]
        prompts = _told_apart(prompts, prompts, key, values)

    models = [_model_name(run, origin) for run, origin in zip(runs, origins, strict=True)]
    for key in (*_MODEL, *_MODEL_OPTIONS):
        values = [origin.get("model", {}).get(key) for origin in origins]
        # A prompt may bring a token limit of its own, so that counts only between runs with one prompt.
        cells = list(zip(models, prompts, strict=True))
        models = _told_apart(models, cells if key == "max_tokens" else models, key, values)
    seen: dict[tuple[str, str], int] = defaultdict(int)
    named = []
    for cell in zip(models, prompts, strict=True):
        seen[cell] += 1
        named.append((cell[0] + (f" #{seen[cell]}" if seen[cell] > 1 else ""), cell[1]))
    return named


def _model_name(run: SavedRun, origin: Mapping[str, Any]) -> str:
    if "verdict" in run.summary:
        return "control answers"
    if "model" not in origin:
        saved = PurePath(origin["path"])
        column = run.provenance["settings"]["task"]["columns"].get("prediction")
        return str(column or (saved.parent.name if saved.stem == "items" else saved.stem))
    adapter = run.provenance["settings"]["model"]["adapter"]
    return PurePath(origin["model"]["name"]).name + (f"+{PurePath(adapter).name}" if adapter else "")


def _told_apart(labels: Sequence[str], peers: Sequence[object], key: str, values: Sequence[Any]) -> list[str]:
    """Adds `key` to each label whose peers differ in it."""
    texts = [_short(key, value) for value in values]
    seen = defaultdict(set)
    for group, text in zip(peers, texts, strict=True):
        seen[group].add(text)
    return [
        f"{label} {text}" if len(seen[group]) > 1 else label
        for label, group, text in zip(labels, peers, texts, strict=True)
    ]


def _short(key: str, value: Any) -> str:
    if key in ("revision", "adapter", "template_sha256") and value:
        value = value[:6]
    text = json.dumps(value, ensure_ascii=False, sort_keys=True) if isinstance(value, dict | list) else str(value)
    return f"{key.removesuffix('_sha256')}={text.lower() if isinstance(value, bool | None) else text}"
