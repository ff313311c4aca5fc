"""What a reader needs to name and repeat a run."""

import platform
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import PurePath
from typing import Any

from vivid_exp.asking import Asker
from vivid_exp.judging.judge import Judge
from vivid_exp.settings import Settings
from vivid_exp.tasks.judged import JudgedTask
from vivid_exp.text import digest
from vivid_exp.types import Record, Reply
from vivid_exp.version import __version__


def run_name(settings: Settings, records: Sequence[Record]) -> str:
    if saved := settings.task.predictions:
        authors = {record.reply.model for record in records if record.reply and record.reply.model}
        parts = [PurePath(authors.pop() if len(authors) == 1 else saved).name, "saved answers"]
    else:
        adapter = f"+{PurePath(settings.model.adapter).name}" if settings.model.adapter else ""
        parts = [PurePath(str(settings.model.name)).name + adapter, settings.prompt.strategy]
    judge = settings.judge
    if not judge.model.name:
        return ", ".join([*parts, "not judged"])
    unusual = [way for way in (judge.strategy, judge.aggregation) if way not in ("aspect", "direct")]
    return ", ".join([*parts, " ".join(["judge", PurePath(judge.model.name).name, *unusual])])


def provenance(
    settings: Settings, task: JudgedTask, records: Sequence[Record], model: Asker | None, judge: Judge | None
) -> dict[str, Any]:
    found: dict[str, Any] = {
        "task": settings.task.name,
        "data": {
            "path": str(task.data.path),
            "sha256": task.data.sha256,
            "items": len(task.all_items),
            # Equal for equal items, whatever the file's format and row order.
            "content_sha256": digest(sorted(list(item.fields.values()) for item in task.all_items)),
        },
        "limit": settings.limit,
        "seed": settings.seed,
        "repeats": task.repeats,
    }
    if task.predictions:
        table = task.predictions.columns.table
        found["predictions"] = {"path": str(table.path), "sha256": table.sha256}
    if model:
        found["model"] = _describe(model, (record.reply for record in records if record.reply))
        found["prompt"] = {
            "strategy": settings.prompt.strategy,
            "shots": settings.prompt.shots,
            "examples": [item.id for item in task.examples.chosen],
            "template_sha256": task.templates["prompt"].sha256,
        }
    if judge:
        found["judge"] = {
            **_describe(judge.asker, (verdict.reply for record in records for verdict in record.verdicts)),
            "strategy": settings.judge.strategy,
            "aggregation": settings.judge.aggregation,
            "constrained": judge.constrained,
            "template_sha256": judge.rubric.template.sha256,
        }
    everything = asdict(settings)
    # Headers and a tracking address may hold a secret taken from the environment.
    del everything["model"]["headers"], everything["judge"]["model"]["headers"], everything["tracking"]
    return {**found, "versions": _versions(), "settings": everything}


def _describe(asker: Asker, replies: Iterable[Reply]) -> dict[str, Any]:
    seen = {(reply.model, reply.prompt_format, reply.engine_version) for reply in replies}
    return {
        **{name: value for name, value in asker.backend.identity.items() if value},
        "name": asker.backend.name,
        "temperature": asker.sampling.temperature,
        "max_tokens": asker.sampling.max_tokens,
        "reported_names": sorted({name for name, _, _ in seen if name}),
        "prompt_format": ", ".join(sorted({prompt_format for _, prompt_format, _ in seen})),
        "engine_versions": sorted({version for _, _, version in seen if version}),
    }


def _versions() -> dict[str, str]:
    versions = {"vivid-exp": __version__, "python": platform.python_version()}
    for package in ("hydra-core", "openai", "scipy"):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
