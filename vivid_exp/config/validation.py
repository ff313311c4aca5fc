"""Refusing settings that their types alone let through."""

import json
import math
import re
from collections.abc import Collection
from dataclasses import fields, is_dataclass
from typing import Any
from urllib.parse import urlsplit

from vivid_exp.config.settings import ModelSettings, PromptSettings, Settings
from vivid_exp.core.errors import ConfigError, NoModel, suggest

_FUNCTION_SETTINGS = ("name", "label", "revision", "engine", "stop", "rejects", "concurrency", "timeout_s")
_LOCAL_SETTINGS = (
    "adapter",
    "trust_remote_code",
    "dtype",
    "max_model_len",
    "tensor_parallel",
    "processor_kwargs",
    "vllm_args",
)
_HOSTED_SETTINGS = (
    "api_key_env",
    "headers",
    "requests_per_minute",
    "starts_in_reasoning",
    "start_token",
    "same_as",
    "router",
)
_RESERVED_REQUEST_FIELDS = {
    *("model", "messages", "temperature", "max_tokens", "max_completion_tokens", "n", "stream"),
    *("logprobs", "top_logprobs", "stop", "chat_template_kwargs"),
}


def validate(settings: Settings) -> None:
    _validate_values(settings, "")
    _validate_model(settings.model, "model")
    _validate_model(settings.judge.model, "judge.model")
    _validate_prompt(settings.prompt)
    if settings.until and settings.precision:
        raise ConfigError("until and precision are two rules for when to stop. Keep one.")
    if not settings.model.chosen and settings.asks_model:
        raise NoModel("No model is chosen. Add model=PRESET, or judge saved answers with task.predictions=PATH.")


def _validate_values(section: Any, prefix: str) -> None:
    for spec in fields(section):
        key, value = prefix + spec.name, getattr(section, spec.name)
        if is_dataclass(value):
            _validate_values(value, f"{key}.")
        elif value == "" and spec.default != "":  # An unset shell variable leaves an empty value.
            raise ConfigError(f"{key} is empty. Give it a value, or leave it out.")
        elif isinstance(value, list) and not all(isinstance(part, str) and part for part in value):
            raise ConfigError(f"{key} must be a list of texts, none of them empty.")
        elif value is not None and "choices" in spec.metadata:
            _validate_choice(key, value, spec.metadata["choices"])
        elif value is not None and "range" in spec.metadata:
            _validate_range(key, value, *spec.metadata["range"])


def _validate_choice(key: str, value: object, choices: Collection[object]) -> None:
    """In a list or a mapping, each value must be one of the choices."""
    if isinstance(value, dict):
        value = list(value.values())
    entries = value if isinstance(value, list) else [value]
    for entry in entries:
        if entry not in choices:
            raise ConfigError(f"{key} cannot be {entry}. {suggest(str(entry), map(str, choices))}")


def _validate_range(key: str, value: float, low: float, high: float) -> None:
    if not (low <= value <= high and math.isfinite(value)):
        bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ConfigError(f"{key} must be {bounds}, not {value}.")


def _validate_prompt(prompt: PromptSettings) -> None:
    takes_examples = prompt.strategy not in ("zero_shot", "own")
    if prompt.strategy == "few_shot" and not prompt.shots:
        raise ConfigError("few_shot needs prompt.shots of 1 or more. For no examples, use prompt=zero_shot.")
    if prompt.shots and not takes_examples:
        raise ConfigError(f"{prompt.strategy} takes no prompt.shots. Use prompt=few_shot or prompt=cot.")
    if prompt.examples is None:
        return
    if not (isinstance(prompt.examples, str | list) and prompt.examples):
        raise ConfigError("prompt.examples must be a table's path, or a list of ids such as '[a1,b2]'.")
    if not takes_examples:
        raise ConfigError(f"{prompt.strategy} takes no prompt.examples. Use prompt=few_shot or prompt=cot.")


def _validate_model(model: ModelSettings, key: str) -> None:
    if model.chosen and not model.name:
        raise ConfigError(f"{key}.name is missing. Add {key}.name=NAME.")
    if model.is_function:
        return _validate_function(model, key)
    if model.engine == "api" and not (model.provider or model.base_url):
        raise ConfigError(f"{key}.base_url is missing. Add, for one, {key}.base_url=http://localhost:8000/v1")
    if model.temperature is not None and "temperature" in model.rejects:
        raise ConfigError(
            f"{model.name} is listed as rejecting a temperature, so {key}.temperature would be ignored. "
            f"Drop it, or send it anyway with '{key}.rejects=[]'."
        )
    prices = (model.price_in, model.price_out, model.price_cached, model.price_cache_write)
    has_a_price = any(price is not None for price in prices)
    if has_a_price and (model.price_in is None or model.price_out is None or not model.hosted):
        raise ConfigError(
            f"A hosted model's price takes both {key}.price_in and {key}.price_out, in dollars a million."
        )
    if model.batch and (not model.hosted or model.provider not in (None, "openai")):
        raise ConfigError(f"{key}.batch is for OpenAI's Batch API, and {model.name} is not served there. Drop it.")
    if clash := sorted(_RESERVED_REQUEST_FIELDS & model.extra_body.keys()):
        raise ConfigError(f"{key}.extra_body cannot set {clash[0]}: the runner sets that itself.")
    try:
        json.dumps([model.extra_body, model.chat_template_kwargs, model.processor_kwargs], allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ConfigError(
            f"{key}.extra_body, .chat_template_kwargs and .processor_kwargs must be JSON: {error}"
        ) from error
    _refuse_secrets(model, key)
    _refuse_idle_settings(model, key)
    if model.hosted and model.engine in ("vllm", "transformers"):
        raise ConfigError(f"{model.name} is hosted, so it cannot run on {key}.engine={model.engine}.")


def _refuse_idle_settings(model: ModelSettings, key: str) -> None:
    kind = "hosted" if model.hosted else "local"
    idle = _LOCAL_SETTINGS if model.hosted else _HOSTED_SETTINGS
    for name in idle:
        if getattr(model, name):
            raise ConfigError(f"{key}.{name} has no effect on a {kind} model such as {model.name}. Drop it.")


def _validate_function(model: ModelSettings, key: str) -> None:
    for spec in fields(model):
        if spec.name not in _FUNCTION_SETTINGS and getattr(model, spec.name) != getattr(ModelSettings(), spec.name):
            raise ConfigError(f"{key}.{spec.name} has no effect on a function, which gets only the messages. Drop it.")


def _refuse_secrets(model: ModelSettings, key: str) -> None:
    """Refuse an API key in the settings, which are saved with the run. The messages never echo the value."""
    remedy = f"Put the key in an environment variable and pass that variable's name as {key}.api_key_env."
    if model.api_key_env and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_][a-z0-9_]{,23}", model.api_key_env):
        raise ConfigError(f"{key}.api_key_env is not the name of an environment variable. {remedy}")
    for name in ("base_url", "same_as"):
        if url := getattr(model, name):
            validate_url(url, f"{key}.{name}", remedy)


def validate_url(url: str, source: str, key_remedy: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ConfigError(f"{source} must be a URL such as http://localhost:8000/v1")
    if parts.username or parts.password or parts.query:
        raise ConfigError(f"{source} must not hold a password or a query. {key_remedy}")
