"""Which layers an adapter changes, told from the names of its weights."""

import re

from vivid_exp.core.errors import ConfigError
from vivid_exp.models.local.checkpoints import Checkpoint, weight_names_in

_LORA_WEIGHT = re.compile(r"(?:base_model\.model\.)?(.+)\.lora_(?:embedding_)?[AB](?:\.weight)?")
_VISION_PART = re.compile(r"vision|visual|projector|connector|merger|resampler|aligner|\b(mlp1|vpm|vit)\b")


def adapted_layers(adapter: Checkpoint) -> set[str]:
    if not (path := adapter.fetch("adapter_model.safetensors") or adapter.fetch("adapter_model.bin")):
        raise ConfigError(f"The adapter {adapter.source} has no adapter_model.safetensors.")
    return {match[1] for name in weight_names_in(path) if (match := _LORA_WEIGHT.fullmatch(name))}


def is_for_vision(layer: str) -> bool:
    """Whether the layer belongs to the vision tower, or to its connection with the language model."""
    return bool(_VISION_PART.search(layer))
