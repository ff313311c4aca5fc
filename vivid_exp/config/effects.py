"""Which settings cannot change a result. Any setting that is not named here tells two runs apart."""

from collections.abc import Collection, Mapping
from dataclasses import asdict
from functools import cache
from typing import Any

from vivid_exp.config.settings import Settings

# Each table lists settings by section. The top level is "", and `model` also covers the judge's model.
# The neutral settings change no result.
NEUTRAL = {
    "": {"dry_run", "budget_usd", "store_dir", "cache_dir", "tracking", "note"},
    "model": {
        *("concurrency", "timeout_s", "max_attempts", "requests_per_minute", "batch", "api_key_env", "successor"),
        *("price_in", "price_out", "price_cached", "price_cache_write"),
        *("max_model_len", "tensor_parallel", "usual_gpus"),
    },
    "prompt": set(),
    "judge": {"default", "successor"},
    "task": set(),
    "hardware": {
        *("max_model_len", "check_memory", "batch_size", "tensor_parallel", "data_parallel", "gpu_memory"),
        *("vllm_command", "startup_timeout_s", "gpus", "gpu_type", "cpus", "memory_gb", "partition", "time_min"),
    },
}
# A fingerprint holds what these settings resolve to, such as a file's content for its path or a dtype for `auto`.
RESOLVED = {
    "": set(),
    "model": {
        *("name", "engine", "revision", "adapter", "dtype", "vllm_args", "temperature", "ignores_temperature"),
        *("max_tokens", "reasoning_room", "provider", "base_url", "same_as", "headers", "neutral_headers"),
        *("extra_body", "chat_template_kwargs", "processor_kwargs"),
    },
    "prompt": {"strategy", "shots", "reasoning_room", "template", "system", "examples", "all_examples"},
    "judge": {
        *("strategy", "aggregation", "samples", "constrain", "template", "system", "examples", "baseline", "images"),
        *("audit", "audit_pairs"),
    },
    "task": {
        *("source", "name", "data", "predictions", "columns", "templates", "encoding", "sheet", "subset", "split"),
        *("revision", "metrics", "scorers", "download", "temperature", "max_tokens", "include_path", "run_unsafe_code"),
        "where",
    },
    "hardware": {"engine", "device", "dtype", "vllm_args"},
}
# These settings name a run, give it ratings or choose its sample. Runs that differ only in them are one system.
ABOUT_THE_RUN = {
    "": {"limit", "seed", "repeats", "until", "precision"},
    "model": {"label"},
    "prompt": {"label"},
    "judge": {"label"},
    "task": {"ratings"},
    "hardware": set(),
}


@cache
def _defaults(section: str) -> dict[str, Any]:
    defaults = asdict(Settings())
    return defaults[section] if section else defaults


def _without(values: Mapping[str, Any], section: str, names: Collection[str]) -> dict[str, Any]:
    """Settings at their default are left out too, so that a new setting changes nothing for old runs."""
    defaults = _defaults(section)
    return {name: value for name, value in values.items() if name not in names and value != defaults.get(name)}


def plain_parts(values: Mapping[str, Any], section: str) -> dict[str, Any]:
    """The settings of one section that go into a fingerprint as they stand."""
    sections = NEUTRAL.keys()
    return _without(values, section, {*NEUTRAL[section], *RESOLVED[section], *ABOUT_THE_RUN[section], *sections})


def without_neutral(values: Mapping[str, Any], section: str = "") -> dict[str, Any]:
    """The settings, at every depth, that could change what a run writes."""
    kept = {}
    for name, value in _without(values, section, NEUTRAL[section]).items():
        is_section = name in NEUTRAL
        if not is_section:
            kept[name] = value
        elif nested := without_neutral(value, name):
            kept[name] = nested
    return kept
