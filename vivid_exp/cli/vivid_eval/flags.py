"""The reference tool's commands and flags, and what they come to as our overrides."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import yaml
from pydantic import BaseModel, Field, ValidationError

from vivid_exp.config.composer import presets
from vivid_exp.config.quotes import quoted
from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.core.files import CONF_DIR
from vivid_exp.models.http.providers import PROVIDERS

DEFAULT_JUDGE = "gpt-4.1"
_DTYPES = {"half": "float16", "float": "float32"}  # These are vLLM's other names.
_USUAL_DATASET = Path("dataset/VIVID_Dataset.csv")


class Flags(BaseModel):
    command: str
    results_dir: Path = Field(Path("results"), description="by default results")
    model: str = Field("", description="a hosted model's name, a Hugging Face id, or a folder")
    prompt: Literal["zero-shot", "few-shot"] = Field("zero-shot", description="zero-shot (the default) or few-shot")
    dataset: Path = Field(_USUAL_DATASET, description="by default dataset/VIVID_Dataset.csv, else the download")
    max_tokens: int = 150
    temperature: float = 0.7
    input: Path = Field(Path(), description="a file that `generate` wrote")
    model_col: str = Field("", description="its column of explanations")
    judge_model: str | None = Field(None, description="by default gpt-4.1, or its successor once it is retired")
    task: Literal["both", "topic", "pattern"] = Field("both", description="both (the default), topic or pattern")
    num_fewshot: int = 3
    rebuild_eval_data: bool = Field(False, description="has no effect: it is built anew each time")
    batch_size: int | None = Field(None, description="for a local model on transformers")
    tensor_parallel: int | None = None
    gpu_memory_util: float | None = None
    dtype: str | None = None
    max_model_len: int | None = None
    api_key: str | None = Field(None, repr=False, description="by default the provider's environment variable")
    api_delay: float | None = Field(None, description="the least seconds between two requests")
    encoding: str | None = Field(None, description="of a file that is not Unicode, such as cp1258")


class Command(NamedTuple):
    summary: str
    required: tuple[str, ...]
    optional: tuple[str, ...]
    ignored: tuple[str, ...] = ()


_COMMON = ("results_dir", "api_key", "api_delay", "encoding")
_LOCAL = ("batch_size", "tensor_parallel", "gpu_memory_util", "dtype", "max_model_len")
_GENERATE = ("prompt", "dataset", "max_tokens", "temperature", *_LOCAL, *_COMMON)
COMMANDS = {
    "generate": Command("explain each idiom", ("model",), _GENERATE),
    "judge": Command("score explanations from 0 to 5", ("input", "model_col"), ("judge_model", *_COMMON)),
    "discriminate": Command(
        "name each idiom's theme and traits",
        ("model",),
        ("task", "num_fewshot", "dataset", "rebuild_eval_data", *_LOCAL, *_COMMON),
    ),
    # Users' scripts pass full-pipeline an input too, although it judges what it has generated.
    "full-pipeline": Command("generate, then judge", ("model",), ("judge_model", *_GENERATE), ("input", "model_col")),
}


def flag_of(key: str) -> str:
    return f"--{key.replace('_', '-')}"


def checked_flags(name: str, given: Mapping[str, object]) -> Flags:
    command = COMMANDS[name]
    given = {key: value for key, value in given.items() if value is not None and key not in command.ignored}
    known = [*command.required, *command.optional]
    if unknown := [key for key in given if key not in known]:
        raise ConfigError(f"{name} has no flag {flag_of(unknown[0])}. {suggest(unknown[0], known)}")
    if missing := [key for key in command.required if key not in given]:
        raise ConfigError(f"{name} needs {flag_of(missing[0])}.")
    texts = {key: str(value) if isinstance(value, Path) else value for key, value in given.items()}
    try:
        return Flags.model_validate({"command": name, "batch_size": 32 if name == "discriminate" else 64, **texts})
    except ValidationError as error:
        problem = error.errors()[0]
        raise ConfigError(f"{flag_of(str(problem['loc'][0]))}: {problem['msg']}.") from None


def provider_of(name: str) -> str | None:
    if "/" in name:
        return None
    return next((provider.name for provider in PROVIDERS.values() if re.match(provider.model_names, name, re.I)), None)


def api_keys(flags: Flags) -> dict[str, str]:
    """The keys that replace those of the environment, by their variables. Each goes to only one provider."""
    keys = {}
    key = os.environ.get("OPENAI_API_KEY", "")
    if key.startswith("AIza"):  # The reference tool keeps Gemini's there.
        keys = {"OPENAI_API_KEY": "", "GEMINI_API_KEY": os.environ.get("GEMINI_API_KEY") or key}
    if flags.api_key:
        used = {provider_of(flags.model)}
        if "judge_model" in COMMANDS[flags.command].optional:
            used.add(provider_of(flags.judge_model or DEFAULT_JUDGE))
        providers = PROVIDERS.values()
        owners = [owner for owner in providers if owner.key_prefix and flags.api_key.startswith(owner.key_prefix)]
        owners += [owner for owner in providers if owner.name in used]
        if owners:
            keys[owners[0].key_variable] = flags.api_key
    return keys


def for_model(flags: Flags, group: str) -> list[str]:
    """`group` is `model` or `judge`. A model that has a preset gets it."""
    name = flags.model if group == "model" else flags.judge_model
    key = "model" if group == "model" else "judge.model"
    pace = {f"{key}.requests_per_minute": 60 / flags.api_delay if flags.api_delay else None}
    if not name:  # The task's default judge is left unnamed, so that its successor may stand in.
        return as_overrides(pace)
    preset = next((preset for preset in presets("model") if _name_in(preset) == name), None)
    given: dict[str, object] = {f"{key}.name": name}
    if provider := provider_of(name):
        given |= {f"{key}.provider": provider, **pace}
    elif group == "model":
        given |= {
            "model.dtype": _DTYPES.get(flags.dtype or "", flags.dtype),
            "model.tensor_parallel": flags.tensor_parallel,
            "model.max_model_len": flags.max_model_len,
            "hardware.gpu_memory": flags.gpu_memory_util,
            "hardware.batch_size": flags.batch_size,
        }
    return [f"{group}={preset or ('api' if provider else 'local')}", *as_overrides(given)]


def for_data(flags: Flags) -> list[str]:
    is_downloaded = flags.dataset == _USUAL_DATASET and not flags.dataset.exists()
    return as_overrides({"task.data": None if is_downloaded else str(flags.dataset), "task.encoding": flags.encoding})


def as_overrides(given: Mapping[str, object]) -> list[str]:
    values = {key: quoted(value) if isinstance(value, str) else value for key, value in given.items()}
    return [f"{key}={value}" for key, value in values.items() if value is not None]


def _name_in(preset: str) -> object:
    return yaml.safe_load((CONF_DIR / "model" / f"{preset}.yaml").read_bytes()).get("name")
