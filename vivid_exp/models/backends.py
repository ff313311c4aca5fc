"""The backends, and the choice between them. Each is imported only when chosen."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from vivid_exp.config.settings import HardwareSettings, ModelSettings
from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.core.requests import Capability
from vivid_exp.models.backend import NOT_IN_BATCHES, Backend


@dataclass(frozen=True)
class Setup:
    """All that a backend may need to be made."""

    model: ModelSettings
    key: str  # Messages name the model's settings by this: `model` or `judge.model`.
    hardware: HardwareSettings
    cache: Path
    log_folder: Path


def _function_backend(setup: Setup) -> Backend:
    from vivid_exp.models.function import FunctionBackend

    return FunctionBackend(setup.model, setup.key)


def _http_backend(setup: Setup) -> Backend:
    from vivid_exp.models.http.hosted import HostedBackend
    from vivid_exp.models.http.providers import find_endpoint
    from vivid_exp.models.http.users_server import UsersServerBackend

    if find_endpoint(setup.model, setup.key).serves_providers_model(str(setup.model.name)):
        return HostedBackend(setup.model, setup.key)
    return UsersServerBackend(setup.model, setup.key)


def _local_backend(setup: Setup) -> Backend:
    from vivid_exp.models.local.local_model import LocalModel

    local = LocalModel.resolve(setup.model, setup.key, setup.hardware, setup.cache)
    if local.engine == "vllm":
        from vivid_exp.models.vllm.backend import VllmBackend

        return VllmBackend(local, setup.log_folder)

    from vivid_exp.models.transformers.backend import EmbeddedBackend

    return EmbeddedBackend(local)


# These are the values of the setting `engine`. A new backend gets one entry.
ENGINES: dict[str, Callable[[Setup], Backend]] = {
    "auto": _local_backend,
    "api": _http_backend,
    "function": _function_backend,
    "vllm": _local_backend,
    "transformers": _local_backend,
}


def _engine_of(model: ModelSettings, key: str) -> str:
    engine = model.engine or "auto"
    if engine not in ENGINES:
        raise ConfigError(f"{key}.engine cannot be {engine}. {suggest(engine, ENGINES)}")
    if engine == "auto" and model.hosted:
        return "api"
    return engine


def make_backend(model: ModelSettings, key: str, hardware: HardwareSettings, cache: Path, log_folder: Path) -> Backend:
    """The model's backend, whatever its setting `batch` says. A `BatchBackend` needs a store, and is made apart."""
    make = ENGINES[_engine_of(model, key)]
    return make(Setup(model, key, hardware, cache, log_folder))


def capabilities_of(model: ModelSettings, key: str, cache: Path) -> frozenset[Capability]:
    """Find a model's capabilities without inspecting this machine, which may not be the one that runs it."""
    if ENGINES[_engine_of(model, key)] is _local_backend:
        from vivid_exp.models.local.local_model import capabilities, find_checkpoints

        checkpoint, _ = find_checkpoints(model, key, cache)
        return capabilities(checkpoint)
    offered = make_backend(model, key, HardwareSettings(), cache, Path()).capabilities
    return offered - NOT_IN_BATCHES if model.batch else offered
