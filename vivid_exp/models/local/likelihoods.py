"""Which tokens a likelihood is taken over. The rules are lm-eval's, so that the figures are too."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from vivid_exp.core.errors import RequestFailed, RunStopped
from vivid_exp.core.requests import Reply


@dataclass(frozen=True)
class Window:
    tokens: list[int]
    weighed: int  # The likelihood is taken over this many tokens at the end.


def texts_to_encode(context: str, continuation: str) -> tuple[str, str]:
    """Return the context and the whole text. The context's trailing space belongs to the continuation."""
    return context.rstrip(), context + continuation


def windows(context: list[int], whole: list[int], start_token: int | None, size: int, rolling: bool) -> list[Window]:
    """Fit the tokens into windows of at most `size`. Only a text with no context may take several."""
    has_context = context not in ([], [start_token])
    if rolling and start_token is not None:  # If the text's tokens begin with the start token, that is scored too.
        context = [start_token]
        whole = [start_token, *whole]
    elif not context:
        if start_token is None:
            raise RequestFailed("A text with no context needs a start token, and this model names none.")
        context = [start_token]
        if whole[:1] != [start_token]:
            whole = [start_token, *whole]
    tokens = context + whole[len(context) :]
    if len(tokens) == len(context):
        raise RequestFailed("The continuation has no token of its own.")
    if len(tokens) <= size:
        return [Window(tokens, len(tokens) - len(context))]
    if has_context:
        raise RequestFailed(f"Too long: {len(tokens)} tokens, of {size}.")
    spans = [(start, min(start + size - 1, len(tokens))) for start in range(1, len(tokens), size - 1)]
    return [Window(tokens[end - size : end], end - start) for start, end in spans]


def to_reply(parts: Sequence[Window], weights: Sequence[tuple[float, bool]], rolling: bool) -> Reply:
    total = sum(logprob for logprob, _ in weights)
    if math.isnan(total):
        raise RunStopped("The model's output is not a number. Try hardware.dtype=bfloat16 or float32.")
    return Reply(
        "",
        input_tokens=sum(len(window.tokens) for window in parts),
        output_tokens=0,
        likelihood=max(total, -1e30),  # JSON has no infinity.
        greedy=all(greedy for _, greedy in weights),
        rolling=rolling,
    )
