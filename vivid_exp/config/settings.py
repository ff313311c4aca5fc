"""The typed schema of every setting. docs/configuration.md says what each one means."""

import math
import os
from dataclasses import dataclass, field, replace
from typing import Any

DEFAULT_TRACKING_URI = "sqlite:///mlflow.db"
_DTYPES = ("auto", "float32", "float16", "bfloat16")
_AGGREGATIONS = ("direct", "logprob", "sampling")
_REJECTABLE = ("temperature", "logprobs", "images", "system")
TEXT_METRICS = ("exact_match", "numeric_match", "f1", "chrf", "bleu", "rouge_l")


def _one_of(default: str | None, *choices: str) -> Any:
    return field(default=default, metadata={"choices": choices})


def _within(default: float | None, low: float, high: float = math.inf) -> Any:
    return field(default=default, metadata={"range": (low, high)})


@dataclass
class ModelSettings:
    name: str | None = None
    label: str | None = None
    revision: str | None = None
    engine: str | None = None  # models/backends.py has the choices.
    temperature: float | None = _within(None, 0)
    max_tokens: int | None = _within(None, 1)
    reasoning_room: int = _within(0, 0)
    starts_in_reasoning: bool = False
    stop: list[str] = field(default_factory=list)
    rejects: list[str] = field(default_factory=list, metadata={"choices": _REJECTABLE})
    chat_template_kwargs: dict[str, Any] = field(default_factory=dict)
    extra_body: dict[str, Any] = field(default_factory=dict)
    concurrency: int | None = _within(None, 1)
    timeout_s: float | None = _within(None, 0.1)
    max_attempts: int = _within(8, 1)
    # The settings below are for hosted models.
    provider: str | None = _one_of(None, "openai", "gemini", "anthropic")
    base_url: str | None = None
    same_as: str | None = None
    api_key_env: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    requests_per_minute: float | None = _within(None, 0.01)
    neutral_headers: list[str] = field(default_factory=list)
    finish_reasons: dict[str, str] = field(default_factory=dict, metadata={"choices": ("stop", "length")})
    ignores_temperature: bool | None = None
    start_token: str | None = None
    successor: str | None = None
    router: bool = False
    batch: bool = False
    price_in: float | None = _within(None, 0)
    price_out: float | None = _within(None, 0)
    price_cached: float | None = _within(None, 0)
    price_cache_write: float | None = _within(None, 0)
    # The settings below are for local models. Null takes the value from `hardware`, if it has that setting.
    adapter: str | None = None
    processor_kwargs: dict[str, Any] = field(default_factory=dict)
    trust_remote_code: bool = False
    dtype: str | None = _one_of(None, *_DTYPES)
    max_model_len: int | None = _within(None, 1)
    tensor_parallel: int | None = _within(None, 1)
    usual_gpus: int = _within(1, 1)
    vllm_args: list[str] = field(default_factory=list)

    def gpus_wanted(self, hardware: "HardwareSettings", present: float = math.inf) -> int | None:
        """The GPUs for one replica, or None for all that there are. Any choice of the user's wins over the preset's."""
        if self.tensor_parallel:
            return self.tensor_parallel
        if hardware.tensor_parallel != 1:
            return hardware.tensor_parallel
        return int(min(self.usual_gpus, present))

    @property
    def chosen(self) -> bool:
        return bool(self.name or self.engine)

    @property
    def is_function(self) -> bool:
        return self.engine == "function"

    @property
    def is_local(self) -> bool:
        """Whether its weights are loaded on this machine."""
        return self.chosen and not self.hosted and self.engine in (None, "auto", "vllm", "transformers")

    @property
    def hosted(self) -> bool:
        return self.engine == "api" or bool(self.provider or self.base_url)


@dataclass
class PromptSettings:
    strategy: str = _one_of("zero_shot", "zero_shot", "few_shot", "cot", "own")
    shots: int = _within(0, 0)
    reasoning_room: int = _within(512, 0)  # Only the `cot` strategy uses this.
    template: str | None = None
    system: str | None = None
    examples: Any = None  # This is a table's path, or a list of ids.
    all_examples: bool = True  # This is false where the user has set `shots`, which then says how many to take.
    label: str | None = None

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
    system: str | None = None
    examples: str | None = None
    baseline: str | None = None
    images: bool | None = None
    label: str | None = None
    audit: bool = False
    audit_pairs: bool = False
    # Only a task's default judge has these: its name, and the preset of the model that stands in once it is retired.
    default: str | None = None
    successor: dict[str, Any] = field(default_factory=dict)

    def with_successor(self) -> "JudgeSettings":
        """The user's settings, such as an address or `batch`, carry over. The retired model's price does not."""
        prices = dict.fromkeys(("price_in", "price_out", "price_cached", "price_cache_write"))
        changes: dict[str, Any] = {**prices, "successor": None, "label": None, **self.successor}
        changes["extra_body"] = self.successor.get("extra_body", {}) | self.model.extra_body
        return replace(self, model=replace(self.model, **changes), successor={}, label=None)

    @property
    def stands_in(self) -> bool:
        """Whether `model` is the successor of the retired default."""
        return self.default not in (None, self.model.name)


@dataclass
class DownloadSettings:
    url: str = ""
    git_blob: str | None = None
    sha256: str | None = None
    fallback_url: str | None = None


@dataclass
class TaskSettings:
    source: str = ""  # This names a bundled task, a YAML file, or module:Class.
    name: str | None = None
    data: str | None = None
    predictions: str | None = None
    ratings: str | None = None
    columns: dict[str, str | None] = field(default_factory=dict)
    where: dict[str, Any] = field(default_factory=dict)  # Each column has a value, or a list of them.
    templates: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    subset: str | None = None
    split: str | None = None
    revision: str | None = None
    metrics: list[str] | None = field(default=None, metadata={"choices": TEXT_METRICS})
    scorers: list[str] | None = None  # Each names a function as MODULE:NAME.
    download: DownloadSettings = field(default_factory=DownloadSettings)
    temperature: float | None = _within(None, 0)
    max_tokens: int | None = _within(None, 1)
    # The settings below are for choice tasks.
    mode: str = _one_of("chat", "chat", "logprob", "likelihood")
    rotations: bool = False
    # The settings below are for summeval.
    style: str = _one_of("human", "human", "model", "base")
    scale: int = field(default=5, metadata={"choices": (5, 100)})
    joint: bool = False
    aggregation: str = _one_of("direct", *_AGGREGATIONS)
    samples: int = _within(20, 1)
    constrain: bool | None = None
    # The settings below are for lm_eval.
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
    batch_size: int | None = _within(None, 1)
    tensor_parallel: int | None = _within(1, 1)
    data_parallel: int = _within(1, 1)
    gpu_memory: float = _within(0.85, 0.01, 1)
    vllm_command: str = "vllm serve"
    vllm_args: list[str] = field(default_factory=list)
    startup_timeout_s: float = _within(3600.0, 0.1)
    # The settings below say what each job asks of a cluster.
    gpus: int | None = _within(None, 0)
    gpu_type: str | None = None
    cpus: int | None = _within(None, 1)
    memory_gb: int | None = _within(None, 1)
    partition: str | None = None
    time_min: int | None = _within(None, 1)


@dataclass
class TrackingSettings:
    uri: str | None = DEFAULT_TRACKING_URI
    experiment: str | None = None
    step: int | None = None
    tags: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_environment(cls) -> "TrackingSettings":
        return cls(
            uri=os.environ.get("MLFLOW_TRACKING_URI") or DEFAULT_TRACKING_URI,
            experiment=os.environ.get("MLFLOW_EXPERIMENT_NAME") or None,
        )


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
    until: str | None = _one_of(None, "best")
    precision: float | None = _within(None, 1e-9)
    dry_run: bool = False
    budget_usd: float | None = _within(None, 0)
    store_dir: str = "reply_store"
    cache_dir: str | None = None
    note: str | None = None

    def of_role(self, role: str) -> tuple[str, ModelSettings]:
        """The settings of the model that plays a role, with their key for messages."""
        return {"model": ("model", self.model), "judge": ("judge.model", self.judge.model)}[role]

    @property
    def stops_early(self) -> bool:
        return bool(self.until or self.precision)

    @property
    def asks_model(self) -> bool:
        return not (self.task.predictions or self.judge.audit)
