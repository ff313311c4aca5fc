"""Makes vLLM refuse an adapter that it would not apply in full. By itself, it skips such weights and answers.

This file runs in vLLM's workers, whose environment may lack this package. Only they know which layers take an
adapter. They import it as their worker extension, which may add methods but not replace one, so it wraps the loader.
"""

from typing import Any

from vllm.lora.worker_manager import LRUCacheWorkerLoRAManager
from vllm.model_executor.models.utils import is_pp_missing_parameter

_add_adapter = LRUCacheWorkerLoRAManager.add_adapter


class AdapterGuard:
    """vLLM wants a class to import."""


def _add_whole_adapter(loader: Any, request: Any) -> Any:
    is_new = request.lora_int_id not in loader.list_adapters()
    added = _add_adapter(loader, request)
    if is_new:
        manager = loader._adapter_manager
        _check(manager, manager.get_adapter(request.lora_int_id).loras)
    return added


def _check(manager: Any, layers: dict[str, Any]) -> None:
    trained = [name for name, weights in layers.items() if _is_trained(weights.lora_b)]
    if not trained:
        raise ValueError("Adapter refused: it changes nothing, because it is untrained.")
    ignored = [
        name
        for name in trained
        # The two halves of fused experts go into one layer, and another stage of a pipeline checks its layers itself.
        if name.removesuffix(".base_layer") not in manager.modules
        and not is_pp_missing_parameter(f"{name}.weight", manager.model)
    ]
    if ignored:
        raise ValueError(
            f"Adapter refused: vLLM would ignore {len(ignored)} of its layers, such as {ignored[0]}. "
            "It was made for another model, or vLLM cannot adapt that part of this one."
        )


def _is_trained(second_factor: Any) -> bool:
    """LoRA's second factor starts at zero. Layers that vLLM fuses have a list of them."""
    parts = second_factor if isinstance(second_factor, list) else [second_factor]
    return any(part is not None and bool(part.any()) for part in parts)


LRUCacheWorkerLoRAManager.add_adapter = _add_whole_adapter
