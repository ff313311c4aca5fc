"""Laying prompts out as one padded batch, with their common start computed once."""

import inspect
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import torch
import transformers

# Padding after the common start is harmless only where attention is global and positions follow the mask.
_SHARING_MODEL_TYPES = {"gemma", "llama", "mistral", "qwen2", "qwen3", "qwen3_moe"}
_WORTH_SHARING = 16  # tokens


def batch_inputs(model: Any, prompts: Sequence[list[int]], pad: int) -> dict[str, Any]:
    """Arguments for `model.generate`."""
    inputs: dict[str, Any] = {}
    # The last token is left out: generation needs one of each row's own to start from.
    columns = zip(*(prompt[:-1] for prompt in prompts), strict=False)
    common = [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
    shared = 0
    if len(prompts) > 1 and len(common) >= _WORTH_SHARING and _can_share(model):
        shared = len(common)
        # transformers is renaming this argument.
        name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
        inputs[name] = transformers.DynamicCache(config=model.config)
        with torch.no_grad():
            model(torch.tensor([common], device=model.device), use_cache=True, logits_to_keep=1, **inputs)
        inputs[name].batch_repeat_interleave(len(prompts))

    width = max(map(len, prompts))

    def padded(row: list[int], filler: int) -> list[int]:
        return row[:shared] + [filler] * (width - len(row)) + row[shared:]

    inputs["input_ids"] = torch.tensor([padded(prompt, pad) for prompt in prompts], device=model.device)
    inputs["attention_mask"] = torch.tensor([padded([1] * len(p), 0) for p in prompts], device=model.device)
    return inputs


def _can_share(model: Any) -> bool:
    return (
        model.config.model_type in _SHARING_MODEL_TYPES
        and type(model).__module__.startswith("transformers.")
        and not any(transformers.DynamicCache(config=model.config).is_sliding)
    )
