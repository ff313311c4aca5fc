"""The typed schema of every setting. docs/configuration.md says what each one means."""

import json
import math
import re
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any
from urllib.parse import urlsplit

from vivid_exp.errors import ConfigError, NoModel, suggest

_DTYPES = ("auto", "float32", "float16", "bfloat16")
_AGGREGATIONS = ("direct", "logprob", "sampling")
_OWN_REQUEST_FIELDS = {
    *("model", "messages", "temperature", "max_tokens", "max_completion_tokens", "n", "stream"),
    *("logprobs", "top_logprobs", "stop", "chat_template_kwargs"),
}


def _one_of(default: str | None, *choices: str) -> Any:
    return field(default=default, metadata={"choices": choices})


def _within(default: float | None, low: float, high: float = math.inf) -> Any:
    return field(default=default, metadata={"range": (low, high)})


@dataclass
class ModelSettings:
    name: str | None = None
    engine: str | None = _one_of(None, "auto", "api", "vllm", "transformers")
    temperature: float | None = _within(None, 0)
    max_tokens: int | None = _within(None, 1)
    reasoning_room: int = _within(0, 0)
    starts_in_reasoning: bool = False
    stop: list[str] = field(default_factory=list)
    rejects: list[str] = field(default_factory=list, metadata={"choices": ("temperature", "logprobs", "images")})
    chat_template_kwargs: dict[str, Any] = field(default_factory=dict)
    extra_body: dict[str, Any] = field(default_factory=dict)
    concurrency: int | None = _within(None, 1)
    timeout_s: float | None = _within(None, 0.1)
    max_attempts: int = _within(8, 1)
    # Hosted models
    provider: str | None = _one_of(None, "openai", "gemini", "anthropic")
    base_url: str | None = None
    api_key_env: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    requests_per_minute: float | None = _within(None, 0.01)
    successor: str | None = None
    batch: bool = False
    price_in: float | None = _within(None, 0)
    price_out: float | None = _within(None, 0)
    price_cached: float | None = _within(None, 0)
    # Local models; null takes the value from `hardware`
    revision: str | None = None
    adapter: str | None = None
    processor_kwargs: dict[str, Any] = field(default_factory=dict)
    trust_remote_code: bool = False
    dtype: str | None = _one_of(None, *_DTYPES)
    max_model_len: int | None = _within(None, 1)
    tensor_parallel: int | None = _within(None, 1)
    vllm_args: list[str] = field(default_factory=list)

    @property
    def chosen(self) -> bool:
        return bool(self.name or self.engine)

    @property
    def hosted(self) -> bool:
        return self.engine == "api" or bool(self.provider or self.base_url)


@dataclass
class PromptSettings:
    strategy: str = _one_of("zero_shot", "zero_shot", "few_shot", "cot", "own")
    shots: int = _within(0, 0)
    reasoning_room: int = _within(512, 0)  # with `cot` only
    template: str | None = None

    @property
    def extra_tokens(self) -> int:
        return self.reasoning_room if self.strategy == "cot" else 0


@dataclass
class JudgeSettings:
    model: ModelSettings = field(default_factory=ModelSettings)
    strategy: str | None = _one_of(None, "aspect", "zero_shot", "demonstration", "cot")
    aggregation: str = _one_of("direct", *_AGGREGATIONS)
    samples: int = _within(20, 1)
    constrain: bool | None = None
    template: str | None = None
    audit: bool = False


@dataclass
class DownloadSettings:
    url: str = ""
    git_blob: str | None = None
    sha256: str | None = None
    fallback_url: str | None = None


@dataclass
class TaskSettings:
    source: str = ""  # a bundled task, a YAML file, or module:Class
    name: str | None = None
    data: str | None = None
    predictions: str | None = None
    ratings: str | None = None
    columns: dict[str, str | None] = field(default_factory=dict)
    encoding: str | None = None
    download: DownloadSettings = field(default_factory=DownloadSettings)
    temperature: float | None = _within(None, 0)
    max_tokens: int | None = _within(None, 1)
    # Choice tasks
    mode: str = _one_of("chat", "chat", "logprob", "likelihood")
    rotations: bool = False
    # summeval
    split: str = _one_of("dev", "dev", "train")
    style: str = _one_of("human", "human", "model", "base")
    scale: int = field(default=5, metadata={"choices": (5, 100)})
    joint: bool = False
    aggregation: str = _one_of("direct", *_AGGREGATIONS)
    samples: int = _within(20, 1)
    constrain: bool | None = None
    # lm_eval
    include_path: str | None = None
    chat_template: bool | None = None
    run_unsafe_code: bool = False


@dataclass
class HardwareSettings:
    engine: str = _one_of("auto", "auto", "vllm", "transformers")
    device: str = _one_of("auto", "auto", "cpu", "cuda", "mps")
    dtype: str = _one_of("auto", *_DTYPES)
    max_model_len: int | None = _within(None, 1)
    check_memory: bool = True
    batch_size: int = _within(16, 1)
    tensor_parallel: int | None = _within(1, 1)
    data_parallel: int = _within(1, 1)
    gpu_memory: float = _within(0.85, 0.01, 1)
    vllm_command: str = "vllm serve"
    vllm_args: list[str] = field(default_factory=list)
    startup_timeout_s: float = _within(3600.0, 0.1)
    # What each job asks of a cluster
    gpus: int | None = _within(None, 0)
    gpu_type: str | None = None
    cpus: int | None = _within(None, 1)
    memory_gb: int | None = _within(None, 1)
    partition: str | None = None
    time_min: int | None = _within(None, 1)


@dataclass
class TrackingSettings:
    uri: str | None = "sqlite:///mlflow.db"
    experiment: str | None = None


@dataclass
class Settings:
    model: ModelSettings = field(default_factory=ModelSettings)
    prompt: PromptSettings = field(default_factory=PromptSettings)
    judge: JudgeSettings = field(default_factory=JudgeSettings)
    task: TaskSettings = field(default_factory=TaskSettings)
    hardware: HardwareSettings = field(default_factory=HardwareSettings)
    tracking: TrackingSettings = field(default_factory=TrackingSettings)
    limit: int | None = _within(None, 1)
    seed: int = 0
    repeats: int = _within(1, 1)
    dry_run: bool = False
    budget_usd: float | None = _within(None, 0)
    store_dir: str = "reply_store"
    cache_dir: str | None = None
    note: str | None = None

    @property
    def asks_model(self) -> bool:
        return not (self.task.predictions or self.judge.audit)


def validate(settings: Settings) -> None:
    """Refuse what the types alone let through."""
    _validate_values(settings, "")
    _validate_model(settings.model, "model")
    _validate_model(settings.judge.model, "judge.model")
    if settings.prompt.strategy == "few_shot" and not settings.prompt.shots:
        raise ConfigError("few_shot needs prompt.shots of 1 or more. For no examples, use prompt=zero_shot.")
    if settings.prompt.strategy in ("zero_shot", "own") and settings.prompt.shots:
        raise ConfigError(f"{settings.prompt.strategy} takes no prompt.shots. Use prompt=few_shot or prompt=cot.")
    if not settings.model.chosen and settings.asks_model:
        raise NoModel("No model is chosen. Add model=PRESET, or judge saved answers with task.predictions=PATH.")


def _validate_values(section: Any, prefix: str) -> None:
    for spec in fields(section):
        key, value = prefix + spec.name, getattr(section, spec.name)
        if is_dataclass(value):
            _validate_values(value, f"{key}.")
        elif value == "" and spec.default != "":  # as an unset shell variable leaves it
            raise ConfigError(f"{key} is empty. Give it a value, or leave it out.")
        elif isinstance(value, list) and not all(isinstance(part, str) and part for part in value):
            raise ConfigError(f"{key} must be a list of texts, none of them empty.")
        elif value is not None and "choices" in spec.metadata:
            for choice in value if isinstance(value, list) else [value]:
                if choice not in spec.metadata["choices"]:
                    hint = suggest(str(choice), map(str, spec.metadata["choices"]))
                    raise ConfigError(f"{key} cannot be {choice}. {hint}")
        elif value is not None and "range" in spec.metadata:
            low, high = spec.metadata["range"]
            if not (low <= value <= high and math.isfinite(value)):
                bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
                raise ConfigError(f"{key} must be {bounds}, not {value}.")


def _validate_model(model: ModelSettings, key: str) -> None:
    if model.chosen and not model.name:
        raise ConfigError(f"{key}.name is missing. Add {key}.name=NAME.")
    if model.engine == "api" and not (model.provider or model.base_url):
        raise ConfigError(f"{key}.base_url is missing. Add, for one, {key}.base_url=http://localhost:8000/v1")
    if model.temperature is not None and "temperature" in model.rejects:
        raise ConfigError(
            f"{model.name} is listed as rejecting a temperature, so {key}.temperature would be ignored. "
            f"Drop it, or send it anyway with '{key}.rejects=[]'."
        )
    priced = [price is not None for price in (model.price_in, model.price_out, model.price_cached)]
    if any(priced) and not (all(priced[:2]) and model.hosted):
        raise ConfigError(
            f"A hosted model's price takes both {key}.price_in and {key}.price_out, in dollars a million."
        )
    if model.batch and (not model.hosted or model.provider not in (None, "openai")):
        raise ConfigError(f"{key}.batch is for OpenAI's Batch API, and {model.name} is not served there. Drop it.")
    if clash := sorted(_OWN_REQUEST_FIELDS & model.extra_body.keys()):
        raise ConfigError(f"{key}.extra_body cannot set {clash[0]}: the runner sets that itself.")
    try:
        json.dumps([model.extra_body, model.chat_template_kwargs, model.processor_kwargs], allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ConfigError(
            f"{key}.extra_body, .chat_template_kwargs and .processor_kwargs must be JSON: {error}"
        ) from error
    _refuse_secrets(model, key)

    local_only = ("revision", "adapter", "trust_remote_code", "dtype", "max_model_len", "tensor_parallel")
    hosted_only = ("api_key_env", "headers", "requests_per_minute", "starts_in_reasoning")
    idle = (*local_only, "processor_kwargs", "vllm_args") if model.hosted else hosted_only
    if name := next((name for name in idle if getattr(model, name)), None):
        kind = "hosted" if model.hosted else "local"
        raise ConfigError(f"{key}.{name} has no effect on a {kind} model such as {model.name}. Drop it.")
    if model.hosted and model.engine in ("vllm", "transformers"):
        raise ConfigError(f"{model.name} is hosted, so it cannot run on {key}.engine={model.engine}.")


def _refuse_secrets(model: ModelSettings, key: str) -> None:
    """Settings are copied into the run's folder, so a key must never be one. None is echoed here."""
    remedy = f"Put the key in an environment variable and pass that variable's name as {key}.api_key_env."
    if model.api_key_env and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_][a-z0-9_]{,23}", model.api_key_env):
        raise ConfigError(f"{key}.api_key_env is not the name of an environment variable. {remedy}")
    if model.base_url:
        validate_url(model.base_url, f"{key}.base_url", remedy)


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
