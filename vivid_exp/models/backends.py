"""The three backends, and the choice between them. Each is imported only when chosen."""

from pathlib import Path

from vivid_exp.config.settings import HardwareSettings, ModelSettings
from vivid_exp.core.requests import Capability
from vivid_exp.models.backend import NOT_IN_BATCHES, Backend


def make_backend(model: ModelSettings, key: str, hardware: HardwareSettings, cache: Path, log_folder: Path) -> Backend:
    """The backend that answers at once. `key` is where the settings live, `model` or `judge.model`, for messages."""
    if model.is_function:
        from vivid_exp.models.function import FunctionBackend

        return FunctionBackend(model, key)
    if model.hosted:
        from vivid_exp.models.http.hosted import HostedBackend
        from vivid_exp.models.http.providers import find_endpoint
        from vivid_exp.models.http.users_server import UsersServerBackend

        is_providers = find_endpoint(model, key).serves_providers_model(str(model.name))
        return HostedBackend(model, key) if is_providers else UsersServerBackend(model, key)

    from vivid_exp.models.local.local_model import LocalModel

    local = LocalModel.resolve(model, key, hardware, cache)
    if local.engine == "vllm":
        from vivid_exp.models.vllm.backend import VllmBackend

        return VllmBackend(local, log_folder)

    from vivid_exp.models.transformers.backend import EmbeddedBackend

    return EmbeddedBackend(local)


def capabilities_of(model: ModelSettings, key: str, cache: Path) -> frozenset[Capability]:
    """Find a model's capabilities without inspecting this machine, which may not be the one that runs it."""
    if not model.is_local:
        offered = make_backend(model, key, HardwareSettings(), cache, Path()).capabilities
        return offered - NOT_IN_BATCHES if model.batch else offered
    from vivid_exp.models.local.local_model import capabilities, find_checkpoints

    return capabilities(find_checkpoints(model, key, cache)[0])
