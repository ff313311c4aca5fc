"""What a reader needs to name and repeat a run."""

import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import PurePath
from typing import Any

from vivid_exp.asking import Asker
from vivid_exp.judging.judge import Judge
from vivid_exp.kinds.task import Task
from vivid_exp.settings import TaskSettings
from vivid_exp.types import Record, Reply
from vivid_exp.version import __version__


def run_name(task: Task, records: Sequence[Record]) -> str:
    settings, judge = task.settings, task.settings.judge
    if judge.audit:
        parts = ["control answers"]
    elif saved := settings.task.predictions:
        authors = {record.reply.model for record in records if record.reply and record.reply.model}
        parts = [PurePath(authors.pop() if len(authors) == 1 else saved).name, "saved answers"]
    else:
        adapter = f"+{PurePath(settings.model.adapter).name}" if settings.model.adapter else ""
        parts = [PurePath(str(settings.model.name)).name + adapter, settings.prompt.strategy]
    for key, value in _options(task).items():
        if value != getattr(TaskSettings, key):
            parts.append(key if value is True else value if isinstance(value, str) else f"{key} {value}")
    if task.judge_rubric:
        unusual = [way for way in (judge.strategy, judge.aggregation) if way not in (None, "aspect", "direct")]
        parts.append(" ".join(["judge", PurePath(str(judge.model.name)).name, *map(str, unusual)]))
    elif task.takes_judge():
        parts.append("not judged")
    return ", ".join(parts)


def _options(task: Task) -> dict[str, Any]:
    return {key: getattr(task.settings.task, key) for key in task.options_taken}


def provenance(task: Task, records: Sequence[Record], model: Asker | None, judge: Judge | None) -> dict[str, Any]:
    settings = task.settings
    found: dict[str, Any] = {
        "task": task.name,
        "options": _options(task),
        **task.provenance(),
        "limit": settings.limit,
        "seed": settings.seed,
        "repeats": task.repeats,
    }
    if model:
        found["model"] = _describe(model, [record.reply for record in records if record.reply])
    if judge:
        found["judge"] = {
            **_describe(judge.asker, [verdict.reply for record in records for verdict in record.verdicts]),
            "strategy": judge.rubric.strategy,
            "aggregation": settings.judge.aggregation,
            "samples": settings.judge.samples if settings.judge.aggregation == "sampling" else None,
            "constrained": judge.constrained,
            "template_sha256": judge.rubric.template.sha256,
        }
    everything = asdict(settings)
    # Headers and a tracking address may hold a secret taken from the environment.
    del everything["model"]["headers"], everything["judge"]["model"]["headers"], everything["tracking"]["uri"]
    return {**found, "versions": _versions(), "settings": everything}


def _describe(asker: Asker, replies: Sequence[Reply]) -> dict[str, Any]:
    seen = {(reply.model, reply.prompt_format, reply.engine_version) for reply in replies}
    likeliest = max((len(token.top) for reply in replies for token in reply.tokens), default=0)
    return {
        **({"top_logprobs": likeliest} if likeliest else {}),
        **{name: value for name, value in asker.backend.identity.items() if value},
        "name": asker.backend.name,
        "temperature": None if asker.backend.ignores_temperature else asker.sampling.temperature,
        "max_tokens": asker.sampling.max_tokens,
        "reported_names": sorted({name for name, _, _ in seen if name}),
        "prompt_format": ", ".join(sorted({prompt_format for _, prompt_format, _ in seen})),
        "engine_versions": sorted({version for _, _, version in seen if version}),
    }


def _versions() -> dict[str, str]:
    versions = {"vivid-exp": __version__, "python": platform.python_version()}
    for package in ("hydra-core", "lm-eval", "openai", "scipy"):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
