"""What a reader needs to name and repeat a run."""

import platform
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path, PurePath

from vivid_exp.config.secrets import as_written, shown
from vivid_exp.config.settings import Settings
from vivid_exp.core.requests import Reply
from vivid_exp.core.version import __version__
from vivid_exp.models.model import Model, Models
from vivid_exp.results.fingerprints import fingerprints_of
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.summary import Description, Provenance
from vivid_exp.scoring.metrics import Declaration
from vivid_exp.tasks.task import Task, Trial

_HASHES_OF_DATA = {"content_sha256", "ids_sha256", "images_sha256"}


def run_name(task: Task, trials: Sequence[Trial]) -> str:
    settings = task.settings
    if settings.judge.audit:
        parts = ["control answers"]
    elif saved := settings.task.predictions:
        authors = {reply.model for reply in replies_of("model", trials) if reply.model}
        about = task.solver.provenance.get("predictions")
        if isinstance(about, dict) and "author" in about:
            authors = {str(about["author"])}
        asked = about.get("prompt") if isinstance(about, dict) else None
        prompt = str(asked.get("label") or asked["strategy"]) if isinstance(asked, dict) else "saved answers"
        parts = [settings.model.label or PurePath(authors.pop() if len(authors) == 1 else saved).name, prompt]
    else:
        adapter = f"+{PurePath(settings.model.adapter).name}" if settings.model.adapter else ""
        model = settings.model.label or PurePath(str(settings.model.name)).name + adapter
        parts = [model, settings.prompt.label or settings.prompt.strategy]
    parts += [_option_name(key, task.options[key]) for key in task.unusual_options]
    if task.judge:
        parts.append(f"judge {label_of('judge', settings) or _judge_name(settings)}")
        if isinstance(baseline := task.dataset.provenance.get("baseline"), dict):
            parts.append(f"against {baseline['name']}")
    elif task.unjudged:
        parts.append("not judged")
    return ", ".join(parts)


def _option_name(key: str, value: object) -> str:
    if value is True:
        return key
    return value if isinstance(value, str) else f"{key} {value}"


def _judge_name(settings: Settings) -> str:
    judge = settings.judge
    unusual = [str(way) for way in (judge.strategy, judge.aggregation) if way not in (None, "aspect", "direct")]
    return " ".join([PurePath(str(judge.model.name)).name, *unusual])


def label_of(role: str, settings: Settings) -> str | None:
    return (settings.judge.label if role == "judge" else None) or settings.of_role(role)[1].label


def replies_of(role: str, trials: Sequence[Trial]) -> list[Reply]:
    return [reply for trial in trials for reply in trial.replies(role)]


def provenance(task: Task, declared: Declaration, trials: Sequence[Trial], models: Models, started: str) -> Provenance:
    settings, everything = task.settings, as_written(task.settings)
    del everything["model"]["headers"], everything["judge"]["model"]["headers"]  # Any header may be private.
    found: Description = {
        "started": started,
        "ended": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "task": task.name,
        **deepcopy(task.provenance(models)),
        "limit": settings.limit,
        "seed": settings.seed,
        "repeats": task.dataset.repeats,
        "versions": versions(),
        "settings": everything,
    }
    for role, model in models.items():
        chosen = settings.of_role(role)[1]
        named = {"label": label_of(role, settings), "served_at": chosen.base_url if chosen.same_as else None}
        found[role] = _describe(model, replies_of(role, trials)) | found.get(role, {})
        found[role] = shown(found[role] | {key: value for key, value in named.items() if value})
    if settings.prompt.label and "prompt" in found:
        found["prompt"]["label"] = settings.prompt.label
    if settings.judge.stands_in:
        found["judge"]["stands_in_for"] = settings.judge.default
    if (saved := found.get("predictions")) and "seed" in saved:  # Only answers that come from a run have a seed.
        _take_over_origin(found, SavedRun.load(Path(saved["path"]).parent))
    if code := declared.definitions[declared.headline].code_sha256:
        found["score_method_sha256"] = code
    scale = [declared.bounds.low, declared.bounds.high] if declared.bounds else None
    return Provenance.model_validate(found | {"fingerprints": fingerprints_of(found, declared.headline, scale)})


def _take_over_origin(found: Description, origin: SavedRun) -> None:
    """The answers keep their model and prompt. Their items may be a sample of that run's data, and are still that."""
    found["predictions"]["fingerprints"] = origin.fingerprints.model_dump(include={"prompt", "model"})
    if found["data"]["path"] == found["predictions"]["path"]:
        found["data"] |= origin.summary.provenance.data.model_dump(include=_HASHES_OF_DATA)


def _describe(model: Model, replies: Sequence[Reply]) -> Description:
    likeliest = max((len(token.top) for reply in replies for token in reply.tokens), default=0)
    providers = sorted({reply.provider for reply in replies if reply.provider})
    return {
        **{name: value for name, value in model.backend.identity.items() if value},
        "name": model.backend.name,
        "temperature": None if model.backend.ignores_temperature else model.sampling.temperature,
        "max_tokens": model.sampling.max_tokens,
        **({"top_logprobs": likeliest} if likeliest else {}),
        **({"system_merged": True} if any(reply.system_merged for reply in replies) else {}),
        **({"version": version} if (version := model.identification.version) else {}),
        **({"remembered": model.remembered} if model.remembered else {}),
        **({"unconfirmed": True} if version and not model.identification.is_confirmed else {}),
        **({"providers": providers} if providers else {}),
        "reported_names": sorted({reply.model for reply in replies if reply.model}),
        "prompt_format": ", ".join(sorted({reply.prompt_format for reply in replies})),
        "engine_versions": sorted({reply.engine_version for reply in replies if reply.engine_version}),
    }


@cache
def versions() -> dict[str, str]:
    """The versions that this process runs on. Reading them is slow, and each job of a sweep asks twice."""
    found = {"vivid-exp": __version__, "python": platform.python_version()}
    for package in ("hydra-core", "lm-eval", "openai", "scipy"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found
