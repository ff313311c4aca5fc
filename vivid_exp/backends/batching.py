"""Laying prompts out as one padded batch, with their common start computed once."""

import inspect
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import torch
import transformers

from vivid_exp.backends.likelihoods import Window

# Padding after the common start is harmless only where attention is global and positions follow the mask.
_SHARING_MODEL_TYPES = {"gemma", "llama", "mistral", "qwen2", "qwen3", "qwen3_moe"}
_WORTH_SHARING = 16  # tokens


def batch_inputs(model: Any, prompts: Sequence[list[int]], pad: int, own: int = 1) -> dict[str, Any]:
    """Arguments for `model.generate`. The last `own` tokens of each prompt are never shared: their logits are read."""
    inputs: dict[str, Any] = {}
    columns = zip(*(prompt[:-own] for prompt in prompts), strict=False)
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


def weigh(model: Any, windows: Sequence[Window], pad: int) -> list[tuple[float, bool]]:
    """The log probability of each window's weighed tokens, and whether each of them was the likeliest."""
    prompts = [window.tokens[:-1] for window in windows]
    inputs = batch_inputs(model, prompts, pad, own=max(window.weighed for window in windows))
    cache = inputs.get("cache", inputs.get("past_key_values"))
    done = cache.get_seq_length() if cache is not None else 0
    # Padding moves to the right, where a causal model cannot see it, whatever its kind of positions.
    width = max(map(len, prompts))
    rows = [(prompt + [pad] * (width - len(prompt)))[done:] for prompt in prompts]
    inputs["input_ids"] = torch.tensor(rows, device=model.device)
    del inputs["attention_mask"]
    first = min(len(prompt) - window.weighed for prompt, window in zip(prompts, windows, strict=True))
    if "logits_to_keep" in inspect.signature(model.forward).parameters:
        inputs["logits_to_keep"] = width - first
    with torch.no_grad():
        logits = model(**inputs).logits[:, first - width :]
    results = []
    for row, prompt, window in zip(logits, prompts, windows, strict=True):
        logprobs = row[len(prompt) - window.weighed - first : len(prompt) - first].float().log_softmax(dim=-1)
        wanted = torch.tensor(window.tokens[-window.weighed :], device=logprobs.device)
        total = logprobs.gather(1, wanted[:, None]).double().sum().item()
        results.append((total, bool((logprobs.argmax(dim=-1) == wanted).all())))
    return results


def _can_share(model: Any) -> bool:
    return (
        model.config.model_type in _SHARING_MODEL_TYPES
        and type(model).__module__.startswith("transformers.")
        and not any(transformers.DynamicCache(config=model.config).is_sliding)
    )
