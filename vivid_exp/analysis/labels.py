"""What makes runs comparable, and names that tell comparable ones apart."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from vivid_exp.core.text import digest
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.summary import Description

_JUDGE = ("name", "base_url", "revision", "adapter", "extra_body", "chat_template_kwargs", "routing_headers")
_WAY_OF_JUDGING = ("aggregation", "constrained", "temperature", "samples")
_MODEL = ("name", "temperature", "max_tokens", "engine", "dtype", "revision", "adapter", "base_url")
_MODEL_OPTIONS = ("chat_template_kwargs", "extra_body", "processor_kwargs", "vllm_args", "routing_headers")


def conditions(run: SavedRun) -> dict[str, object]:
    """Runs are comparable where all of these are equal. The first that differs is the reason why not."""
    summary, provenance, judge = run.summary, run.summary.provenance, run.summary.provenance.judge or {}
    return {
        "task": provenance.task,
        "data": [provenance.data.content_sha256, provenance.data.images_sha256],
        "set of options": provenance.choices,
        "judge": {key: judge.get(key) for key in _JUDGE},
        "rubric": [judge.get("strategy"), judge.get("template_sha256"), summary.bounds and summary.bounds.model_dump()],
        "way of judging": [judge.get(key) for key in _WAY_OF_JUDGING],
        "metric": summary.headline,
    }


def why_apart(run: SavedRun, earlier: Sequence[SavedRun]) -> str | None:
    """Why the run is in none of the earlier tables, each of which is given by one run. It names the most like it."""
    own = conditions(run)
    if not (firsts := [next(key for key in own if own[key] != conditions(other)[key]) for other in earlier]):
        return None
    key = max(firsts, key=list(own).index)
    number = firsts.index(key)
    ours, theirs = describe(run, key), describe(earlier[number], key)
    detail = f"{ours}, not {theirs}" if ours != theirs else f"{ours} too, but with another address, version or setting"
    return f"Not comparable with table {number + 1}: another {key} ({detail}).".replace("another data", "other data")


def comparable_sets(runs: Sequence[SavedRun]) -> list[list[SavedRun]]:
    alike = defaultdict(list)
    for run in runs:
        alike[digest(conditions(run))].append(run)
    return list(alike.values())


def judge_name(run: SavedRun) -> str | None:
    judge = run.summary.provenance.judge
    return f"{describe(run, 'judge')} ({judge['strategy']}, {_way_of_judging(judge)})" if judge else None


def _way_of_judging(judge: Description) -> str:
    if judge.get("samples"):
        return f"{judge['samples']} samples at temperature {judge['temperature']}"
    return str(judge.get("aggregation")) + (f", temperature {judge['temperature']}" if judge.get("temperature") else "")


def describe(run: SavedRun, condition: str) -> str:
    data, judge = run.summary.provenance.data, run.summary.provenance.judge or {}
    match condition:
        case "data":
            return f"{PurePath(data.path).name}, {data.content_sha256[:6]}"
        case "judge":
            return PurePath(judge.get("name", "none")).name
        case "rubric":
            return f"{judge.get('strategy', 'none')}, {judge.get('template_sha256', '')[:6]}".rstrip(", ")
        case "way of judging":
            return _way_of_judging(judge) + (", constrained" if judge.get("constrained") else "")
    return str(conditions(run)[condition])


def name_runs(runs: Sequence[SavedRun]) -> list[tuple[str, str]]:
    """A model and a prompt for each. No two runs get both the same."""
    origins = [{**run.summary.provenance.model_dump(), **(run.summary.provenance.predictions or {})} for run in runs]
    prompts = [
        origin.get("prompt", {}).get("strategy", "saved answers" if "path" in origin else "audit") for origin in origins
    ]
    for key in runs[0].summary.provenance.options:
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


def _model_name(run: SavedRun, origin: Description) -> str:
    if run.summary.verdict:
        return "control answers"
    if "model" not in origin:
        saved = PurePath(origin["path"])
        column = run.summary.provenance.settings["task"]["columns"].get("prediction")
        return str(column or (saved.parent.name if saved.stem == "items" else saved.stem))
    adapter = run.summary.provenance.settings["model"]["adapter"]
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
