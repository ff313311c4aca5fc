"""Names that tell runs, judges and rubrics apart: the user's labels, or else presets and files."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath
from typing import Any

from vivid_exp.results.fingerprints import UNKNOWN, Parts, without
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.summary import Description

_NAMED_FIRST = ("name", "temperature", "max_tokens", "engine", "dtype", "revision", "adapter", "base_url")


@dataclass(frozen=True)
class Name:
    base: str
    settings: tuple[tuple[str, str], ...] = ()  # These keys and values tell it from others with the same base.

    def __str__(self) -> str:
        return " ".join([self.base, *(f"{key}={value}" for key, value in self.settings)])


def origin_of(run: SavedRun) -> Description:
    """The provenance of the run's answers, which is an earlier run's if they were saved ones."""
    provenance = run.summary.provenance
    return {**provenance.model_dump(exclude={"settings"}), **(provenance.predictions or {})}


def data_name(run: SavedRun) -> str:
    data = run.summary.provenance.data
    where = getattr(data, "where", {})
    kept = "".join(f", {column}={'|'.join(values)}" for column, values in where.items())
    return f"{PurePath(data.path).name}{kept}, {data.content_sha256[:6]}"


def rubric_names(runs: Sequence[SavedRun]) -> list[str]:
    """The name of the file that holds each run's rubric."""
    settings = [run.summary.provenance.settings for run in runs]
    files = [PurePath(given["judge"]["template"] or given["task"]["source"]).name for given in settings]
    return _add_versions(files, [(run.summary.provenance.judge or {}).get("template_sha256") for run in runs], runs)


def _add_versions(names: Sequence[str], hashes: Sequence[object], runs: Sequence[SavedRun]) -> list[str]:
    """Where one file has had several contents, each is numbered in the order of its first use, and dated."""
    first_use: dict[str, dict[object, str]] = defaultdict(dict)
    for name, content, run in sorted(
        zip(names, hashes, runs, strict=True), key=lambda use: use[2].summary.provenance.started
    ):
        first_use[name].setdefault(content, run.summary.provenance.started)
    dated = []
    for name, content in zip(names, hashes, strict=True):
        uses = first_use[name]
        if len(uses) > 1:
            dated.append(f"{name} v{list(uses).index(content) + 1} of {datetime.fromisoformat(uses[content]):%Y-%m-%d}")
        else:
            dated.append(name)
    return dated


def judge_names(runs: Sequence[SavedRun]) -> list[str | None]:
    """A name for each run's judge. Judges that differ get different names."""
    judged = [run for run in runs if run.summary.provenance.judge]
    judges = [run.summary.provenance.judge or {} for run in judged]
    names = [
        Name(judge.get("label") or f"{PurePath(judge['name']).name} ({judge['strategy']}, {_way_of_judging(judge)})")
        for judge in judges
    ]
    tasks = [run.summary.provenance.data.content_sha256 for run in judged]
    names = _add_where_different(
        names, list(zip(names, tasks, strict=True)), "rubric", rubric_names(judged), _hashes(judges)
    )
    names = _add_where_different(
        names, list(zip(names, tasks, strict=True)), "examples", [judge.get("examples", 0) for judge in judges]
    )
    # The baseline is named beside the judge, and a table shows its own metric.
    parts = [without(run.fingerprints.judge, ("baseline", "metric")) for run in judged]
    for key in _keys_in(parts):
        values = [of_run.get(key) for of_run in parts]
        names = _add_where_different(names, list(zip(names, tasks, strict=True)), key.removeprefix("model."), values)
    return list(map(dict(zip(judged, map(str, names), strict=True)).get, runs))


def _hashes(descriptions: Sequence[Description], key: str = "template_sha256") -> list[object]:
    return [description.get(key) for description in descriptions]


def _way_of_judging(judge: Description) -> str:
    if judge.get("samples"):
        return f"{judge['samples']} samples at temperature {judge['temperature']}"
    return str(judge.get("aggregation")) + (f", temperature {judge['temperature']}" if judge.get("temperature") else "")


def name_runs(runs: Sequence[SavedRun], by_seed: bool = True) -> list[tuple[Name, Name]]:
    """The names of each run's model and prompt. No two runs get the same pair."""
    origins = list(map(origin_of, runs))
    prompts = _prompt_names(runs, origins, by_seed)
    models = [Name(_model_name(run, origin)) for run, origin in zip(runs, origins, strict=True)]
    parts = [without(run.fingerprints.model, ("answers", "column")) for run in runs]
    for key in _keys_in(parts):
        # A prompt may bring a token limit of its own, so that counts only between runs with one prompt.
        peers = list(zip(models, prompts, strict=True)) if key == "max_tokens" else models
        models = _add_where_different(models, peers, key, [of_run.get(key) for of_run in parts])
    seen = Counter[tuple[Name, Name]]()
    named = []
    for model, prompt in zip(models, prompts, strict=True):
        seen[model, prompt] += 1
        named.append((Name(f"{model} #{seen[model, prompt]}") if seen[model, prompt] > 1 else model, prompt))
    return named


def _keys_in(fingerprints: Sequence[Parts]) -> list[str]:
    keys = dict.fromkeys(key for parts in fingerprints for key in parts)
    return [*(key for key in _NAMED_FIRST if key in keys), *(key for key in keys if key not in _NAMED_FIRST)]


def _prompt_names(runs: Sequence[SavedRun], origins: Sequence[Description], by_seed: bool) -> list[Name]:
    asked = [origin.get("prompt", {}) for origin in origins]
    names = [
        Name(prompt.get("label") or prompt.get("strategy", "saved answers" if "path" in origin else "audit"))
        for prompt, origin in zip(asked, origins, strict=True)
    ]
    for key in runs[0].summary.provenance.options:
        peers = [prompt.get("label") for prompt in asked]
        names = _add_where_different(names, peers, key, [origin["options"].get(key) for origin in origins])
    settings = [run.summary.provenance.settings for run in runs]
    parts = [run.fingerprints.prompt for run in runs]
    for key in ("shots", "examples_from"):
        names = _add_where_different(names, names, key.removesuffix("_from"), [prompt.get(key) for prompt in asked])
    paths = [given["prompt"].get("examples") for given in settings]  # Files in two folders may have one name.
    names = _add_where_different(names, names, "examples", paths, _hashes(parts, "examples_sha256"))
    sample_keys = ["seed"] if by_seed else []
    if not any(run.summary.early_stop for run in runs):
        sample_keys.append("limit")
    for key in (*sample_keys, "repeats"):
        names = _add_where_different(names, names, key, [origin.get(key) for origin in origins])
    files = [
        PurePath(prompt.get("template") or given["prompt"]["template"] or given["task"]["source"]).name
        for prompt, given in zip(asked, settings, strict=True)
    ]
    # A task has a wording for each strategy. The strategy is part of the name, so that those are not dated as versions.
    wordings = _add_versions(
        [f"{prompt.get('strategy')}/{file}" for prompt, file in zip(asked, files, strict=True)], _hashes(asked), runs
    )
    names = _add_where_different(
        names, names, "template", [wording.partition("/")[2] for wording in wordings], _hashes(asked)
    )
    systems = _add_versions([prompt.get("system", "none") for prompt in asked], _hashes(asked, "system_sha256"), runs)
    names = _add_where_different(names, names, "system", systems, _hashes(asked, "system_sha256"))
    for key in _keys_in(parts):
        names = _add_where_different(names, names, key, [of_run.get(key) for of_run in parts])
    return names


def _model_name(run: SavedRun, origin: Description) -> str:
    settings = run.summary.provenance.settings
    if label := settings["model"].get("label") or origin.get("model", {}).get("label"):
        return str(label)
    if run.summary.verdict:
        return "control answers"
    if "model" not in origin:
        saved = PurePath(origin["path"])
        column = settings["task"]["columns"].get("prediction")
        return str(column or origin.get("author") or (saved.parent.name if saved.stem == "items" else saved.stem))
    adapter = settings["model"]["adapter"]
    return PurePath(origin["model"]["name"]).name + (f"+{PurePath(adapter).name}" if adapter else "")


def _add_where_different(
    names: Sequence[Name], peers: Sequence[object], key: str, values: Sequence[Any], contents: Sequence[object] = ()
) -> list[Name]:
    """Adds `key` and its value to each name whose peers differ in it, or in `contents` where those are given."""
    texts = list(map(_value_text, values))
    seen = defaultdict(set)
    for group, content, value in zip(peers, contents or texts, values, strict=True):
        if value != UNKNOWN:
            seen[group].add(content)
    return [
        Name(name.base, (*name.settings, (key.removesuffix("_sha256"), text))) if len(seen[group]) > 1 else name
        for name, group, text in zip(names, peers, texts, strict=True)
    ]


def _value_text(value: Any) -> str:
    if isinstance(value, str) and re.fullmatch("[0-9a-f]{40,}", value):
        return value[:6]
    text = json.dumps(value, ensure_ascii=False, sort_keys=True) if isinstance(value, dict | list) else str(value)
    return text.lower() if isinstance(value, bool | None) else text
