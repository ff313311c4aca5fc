"""What makes two runs the same: their data, prompt, model and judge. docs/comparing.md describes the four.

Everything that a run records is a part of one of them, unless it is named here or in config/effects.py.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel

from vivid_exp.config.effects import plain_parts
from vivid_exp.config.settings import TaskSettings

T = TypeVar("T")
Parts = dict[str, Any]
UNKNOWN = "?"  # A part that a run could not record, such as the version of a server that was down, fits any value.
_OBSERVED = {
    "data": {"path", "sha256", "items", "subset", "split", "revision", "downloads"},
    "prompt": {"label", "template", "system", "examples", "examples_from", "temperatures"},
    "model": {
        *("label", "served_at", "stands_in_for", "remembered", "unconfirmed", "top_logprobs", "system_merged"),
        *("providers", "reported_names", "examples", "prompt_format", "engine_versions"),
    },
}
_OF_THE_JUDGING = (
    *("strategy", "aggregation", "samples", "constrained", "images"),
    *("template_sha256", "system_sha256", "examples_sha256", "words"),
)


class Fingerprints(BaseModel):
    """Each is kept as its parts, so that a table can say which part differs."""

    data: Parts
    prompt: Parts
    model: Parts
    judge: Parts  # This is all that turns an answer into a score, also where no model judges.


def fingerprints_of(provenance: Mapping[str, Any], headline: str, scale: Sequence[float] | None) -> Fingerprints:
    settings = provenance["settings"]
    saved = provenance.get("predictions")
    if not saved:
        prompt = _prompt(provenance, settings)
        model = _model(provenance.get("model"), settings["model"], settings)
    elif origin := saved.get("fingerprints"):  # Answers that are judged again are still those of their first run.
        prompt = origin["prompt"]
        model = origin["model"]
    else:
        prompt = {}
        model = {"answers": saved["sha256"], "column": settings["task"]["columns"].get("prediction")}
    scoring = {
        "scale": scale and list(scale),
        "baseline": (provenance.get("baseline") or {}).get("answers_sha256"),
        "metric": headline,
        "answer_pattern": provenance.get("answer_pattern"),
        "score_method": provenance.get("score_method_sha256"),
    }
    judge = _judge(provenance.get("judge"), settings) | _without_none(scoring)
    return Fingerprints(data=data_parts(provenance), prompt=prompt, model=model, judge=judge)


def data_parts(provenance: Mapping[str, Any]) -> Parts:
    about_items = _identifying_parts(provenance["data"], "data")
    return _without_none({"task": provenance["task"], **about_items, "options": provenance.get("choices")})


def _prompt(provenance: Mapping[str, Any], settings: Mapping[str, Any]) -> Parts:
    described = provenance.get("prompt") or {}
    examples = described.get("examples_sha256") or described.get("examples_from")
    options = {key: value for key, value in provenance["options"].items() if value != getattr(TaskSettings(), key)}
    chosen = (
        plain_parts(settings["prompt"], "prompt") | plain_parts(settings["task"], "task") | plain_parts(settings, "")
    )
    return chosen | options | _identifying_parts(described, "prompt") | _without_none({"examples_sha256": examples})


def _model(described: Mapping[str, Any] | None, chosen: Mapping[str, Any], settings: Mapping[str, Any]) -> Parts:
    if not described:
        return {}
    parts = {"name": described["name"]} | _identifying_parts(described, "model") | plain_parts(chosen, "model")
    if described.get("engine") != "api":
        return parts | plain_parts(settings["hardware"], "hardware")
    snapshots = [name for name in described.get("reported_names", ()) if name != described["name"]]
    snapshot = snapshots[0] if len(snapshots) == 1 else UNKNOWN
    return parts | {"snapshot": snapshot, "version": described.get("version", UNKNOWN)}


def _judge(described: Mapping[str, Any] | None, settings: Mapping[str, Any]) -> Parts:
    if not described:
        return {}
    of_model = {key: value for key, value in described.items() if key not in _OF_THE_JUDGING}
    model = {f"model.{key}": value for key, value in _model(of_model, settings["judge"]["model"], settings).items()}
    return (
        model
        | _without_none({key: described.get(key) for key in _OF_THE_JUDGING})
        | plain_parts(settings["judge"], "judge")
    )


def _identifying_parts(description: Mapping[str, Any], kind: str) -> Parts:
    return _without_none({key: value for key, value in description.items() if key not in _OBSERVED[kind]})


def _without_none(parts: Mapping[str, Any]) -> Parts:
    return {key: value for key, value in parts.items() if value is not None}


def differences(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    """The names of the parts in which two fingerprints are known to differ."""
    pairs = {key: (one.get(key), other.get(key)) for key in {**one, **other}}
    return [key for key, pair in pairs.items() if pair[0] != pair[1] and UNKNOWN not in pair]


def without(parts: Parts, names: Collection[str]) -> Parts:
    return {key: value for key, value in parts.items() if key not in names}


def alike(things: Sequence[T], parts_of: Callable[[T], Parts]) -> list[list[T]]:
    """Sets whose parts do not differ. A thing with an unknown part joins the first set that it fits."""
    sets: list[tuple[Parts, list[T]]] = []
    for thing in things:
        parts = parts_of(thing)
        for known, members in sets:
            if not differences(known, parts):
                known.update({key: parts.get(key) for key, value in known.items() if value == UNKNOWN})
                members.append(thing)
                break
        else:
            sets.append((dict(parts), [thing]))
    return [members for _, members in sets]
