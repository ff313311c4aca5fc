"""The plain way to run a batch, which suits any architecture: padded rows, in transformers' own loop."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from vivid_exp.models.local.likelihoods import Window
from vivid_exp.models.transformers.decoding import Decoder


def left_padded(prompts: Sequence[list[int]], pad: int, device: Any) -> dict[str, Any]:
    width = max(map(len, prompts))
    return {
        "input_ids": torch.tensor([[pad] * (width - len(p)) + p for p in prompts], device=device),
        "attention_mask": torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in prompts], device=device),
    }


def write(model: Any, inputs: dict[str, Any], decoder: Decoder) -> None:
    def leave_one_token(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        chosen = torch.tensor(decoder.step(decoder.rows, logits), device=logits.device)
        return torch.full_like(logits, -torch.inf).scatter_(1, chosen[:, None], 0.0)

    most = max(row.limit for row in decoder.rows)
    model.generate(**inputs, max_new_tokens=most, logits_processor=transformers.LogitsProcessorList([leave_one_token]))


@torch.inference_mode()
def logits_of(model: Any, windows: Sequence[Window], pad: int) -> list[torch.Tensor]:
    """Return, for each window, the logits that predict its weighed tokens."""
    prompts = [window.tokens[:-1] for window in windows]
    # Padding goes on the right, where a causal model cannot see it, whatever its position encoding.
    width = max(map(len, prompts))
    tokens = torch.tensor([prompt + [pad] * (width - len(prompt)) for prompt in prompts], device=model.device)
    first = min(len(prompt) - window.weighed for prompt, window in zip(prompts, windows, strict=True))
    keep = {"logits_to_keep": width - first} if "logits_to_keep" in inspect.signature(model.forward).parameters else {}
    logits = model(input_ids=tokens, **keep).logits[:, first - width :]
    return [
        row[len(prompt) - window.weighed - first : len(prompt) - first]
        for row, prompt, window in zip(logits, prompts, windows, strict=True)
    ]
