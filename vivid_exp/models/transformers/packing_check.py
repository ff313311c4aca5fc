"""Checking the shared-prefix path against the plain one, on the device and in the precision that a run will use."""

from collections.abc import Callable
from typing import Any

import torch

from vivid_exp.core.requests import Request
from vivid_exp.models.local.likelihoods import Window
from vivid_exp.models.transformers import padded
from vivid_exp.models.transformers.decoding import Decoder, Row
from vivid_exp.models.transformers.packed import Packed

_START = "Answer in one word. The"
# The second batch goes on from the start that the first has left.
_LONG = " old man who had walked along the river all day, from the mill down to the harbour, and back again, was very"
_BATCHES = ((" capital of France is", " sun is", _LONG), (" colour of snow is", _LONG))
# These bound the mean gap between log probabilities. SmolLM2's rounding gives a quarter of this or less.
_ROUNDING = {torch.float32: 0.01, torch.float16: 0.1, torch.bfloat16: 0.3}


def find_packing_fault(model: Any, encode: Callable[[str], list[int]], longest: float) -> str | None:
    """A sentence that says why the shared-prefix path cannot be trusted here, or None."""
    try:
        gap = _largest_gap(model, encode, int(min(longest, 64)))
    except Exception as error:  # Whatever torch raises, the plain path may still work.
        return f"The shared-prefix path failed on a probe: {str(error).strip().partition(chr(10))[0][:200]}"
    if gap <= _ROUNDING.get(model.dtype, 0.3):
        return None
    return f"On a probe, the shared-prefix path differed from the plain one by {gap:.2g} in log probability."


def _largest_gap(model: Any, encode: Callable[[str], list[int]], longest: int) -> float:
    packed, request, rows = Packed(model), Request(temperature=0, top_logprobs=5), list[Row]()
    for endings in _BATCHES:
        prompts = [encode(_START + ending)[: longest - 4] for ending in endings]
        batch = [Row(place, request, prompt, 2 + place, None, []) for place, prompt in enumerate(prompts)]
        packed.write(Decoder(batch, [-1], lambda _: "", lambda _: None, lambda: None))
        rows += batch
    plain = padded.logits_of(model, [Window(row.prompt + row.tokens, len(row.tokens)) for row in rows], pad=0)
    gaps = [
        [logprobs[token] - value for logprobs, (_, top) in zip(own, row.logprobs, strict=True) for token, value in top]
        for row, own in zip(rows, (logits.float().log_softmax(dim=-1).cpu() for logits in plain), strict=True)
    ]
    return float(torch.stack([torch.stack(own).abs().mean() for own in gaps]).max())
