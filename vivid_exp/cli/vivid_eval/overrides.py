"""The reference tool's flags as our overrides."""

import os
import re
from argparse import Namespace
from pathlib import Path

import yaml

from vivid_exp.config.composer import presets
from vivid_exp.config.quotes import quoted
from vivid_exp.core.files import CONF_DIR
from vivid_exp.models.http.providers import PROVIDERS

DEFAULT_JUDGE = "gpt-4.1"
_DTYPES = {"half": "float16", "float": "float32"}  # vLLM's other names
_USUAL_DATASET = Path("dataset/VIVID_Dataset.csv")


def provider_of(name: str) -> str | None:
    found = (own.name for own in PROVIDERS.values() if re.match(own.model_names, name, re.IGNORECASE))
    return None if "/" in name else next(found, None)


def place_keys(args: Namespace) -> None:
    """In this process's environment, so that no key becomes a setting, and each goes to one provider."""
    if os.environ.get("OPENAI_API_KEY", "").startswith("AIza"):  # the reference tool keeps Gemini's there
        key = os.environ.pop("OPENAI_API_KEY")
        os.environ["GEMINI_API_KEY"] = os.environ.get("GEMINI_API_KEY") or key
    if args.api_key:
        judge = (args.judge_model or DEFAULT_JUDGE) if "judge_model" in args else ""
        used = {provider_of(vars(args).get("model", "")), provider_of(judge)}
        owners = [own for own in PROVIDERS.values() if own.key_prefix and args.api_key.startswith(own.key_prefix)]
        owners += [own for own in PROVIDERS.values() if own.name in used]
        if owners:
            os.environ[owners[0].key_variable] = args.api_key


def for_model(args: Namespace, group: str) -> list[str]:
    """`group` is `model` or `judge`. A model that has a preset gets it."""
    name, key = (args.model, "model") if group == "model" else (args.judge_model, "judge.model")
    if not name:  # The task's default judge is left unnamed, so that its successor may stand in.
        return as_overrides({f"{key}.requests_per_minute": 60 / args.api_delay if args.api_delay else None})
    preset = next((own for own in presets("model") if _name_in(own) == name), None)
    given: dict[str, object] = {f"{key}.name": name}
    if provider := provider_of(name):
        given[f"{key}.provider"] = provider
        given[f"{key}.requests_per_minute"] = 60 / args.api_delay if args.api_delay else None
    elif group == "model":
        given |= {
            "model.dtype": _DTYPES.get(args.dtype, args.dtype),
            "model.tensor_parallel": args.tensor_parallel,
            "model.max_model_len": args.max_model_len,
            "hardware.gpu_memory": args.gpu_memory_util,
            "hardware.batch_size": args.batch_size,
        }
    return [f"{group}={preset or ('api' if provider else 'local')}", *as_overrides(given)]


def for_data(args: Namespace) -> list[str]:
    path = args.dataset or _USUAL_DATASET
    downloaded = path == _USUAL_DATASET and not path.exists()
    return as_overrides({"task.data": None if downloaded else str(path), "task.encoding": args.encoding})


def as_overrides(given: dict[str, object]) -> list[str]:
    values = {key: quoted(value) if isinstance(value, str) else value for key, value in given.items()}
    return [f"{key}={value}" for key, value in values.items() if value is not None]


def _name_in(preset: str) -> object:
    return yaml.safe_load((CONF_DIR / "model" / f"{preset}.yaml").read_bytes()).get("name")
