"""Choosing each next token, row by row.

Every row has its own temperature, constraint and random stream, so a reply does not depend on which
other requests share its batch (beyond floating-point rounding).
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from vivid_exp.core.errors import RunStopped
from vivid_exp.core.requests import Request
from vivid_exp.models.store import request_seed


@dataclass
class Row:
    place: int  # This is the request's index in its batch.
    request: Request
    prompt: list[int]
    limit: int
    matcher: Any  # This is an llguidance matcher if the reply is constrained, and otherwise None.
    named: list[int]  # These are the ids of the request's named tokens.
    tokens: list[int] = field(default_factory=list)
    logprobs: list[tuple[float, list[tuple[int, float]]]] = field(default_factory=list)
    stopped: bool = False  # An end token or a stop string ended the reply.
    done: bool = False


class Decoder:
    def __init__(
        self,
        rows: Sequence[Row],
        ends: Sequence[int],
        decode: Callable[[Sequence[int]], str],
        on_done: Callable[[Row], None],
        before_step: Callable[[], None],
    ) -> None:
        self.rows = rows
        self._ends = ends
        self._on_done = on_done
        self._before_step = before_step
        self._decode = decode
        self._streams = {row.place: random.Random(request_seed(row.request)) for row in rows}

    def step(self, rows: Sequence[Row], logits: torch.Tensor) -> list[int]:
        """The next token of each row. One that is done gets an end token."""
        self._before_step()
        broken = (~logits.amax(dim=-1).isfinite()).tolist()
        chosen = []
        for row, row_logits, is_broken in zip(rows, logits, broken, strict=True):
            if not row.done and is_broken:
                raise RunStopped("The model's output is not a number. Try hardware.dtype=bfloat16 or float32.")
            chosen.append(self._ends[0] if row.done else self._advance(row, self._streams[row.place], row_logits))
        return chosen

    def _advance(self, row: Row, stream: random.Random, logits: torch.Tensor) -> int:
        allowed = _constrained(logits, row.matcher) if row.matcher else logits
        token = _sample(allowed, row.request.temperature, stream)
        if row.matcher and token not in self._ends and not row.matcher.consume_token(token):
            raise RunStopped(f"The reply cannot be constrained: {row.matcher.get_error()}\nSet constrain=false.")
        # As in vLLM, log probabilities are taken after the constraint and before the temperature.
        if row.request.top_logprobs:
            logprobs = allowed.log_softmax(dim=-1)
            tokens = list(dict.fromkeys([*logprobs.topk(row.request.top_logprobs).indices.tolist(), *row.named]))
            top = list(zip(tokens, logprobs[tokens].clamp(min=-9999).tolist(), strict=True))
            row.logprobs.append((max(logprobs[token].item(), -9999.0), top))
        row.tokens.append(token)
        text = self._decode(row.tokens) if row.request.stop else ""
        row.stopped = token in self._ends or any(string in text for string in row.request.stop)
        if row.stopped or len(row.tokens) >= row.limit:
            row.done = True
            self._on_done(row)
        return token


def _constrained(logits: torch.Tensor, matcher: Any) -> torch.Tensor:
    permitted = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)[: len(logits)]
    banned = torch.ones(len(logits), dtype=torch.bool)  # A model may have more logits than its tokenizer has tokens.
    banned[: len(permitted)] = permitted == 0
    return logits.masked_fill(banned.to(logits.device), -torch.inf)


def _sample(logits: torch.Tensor, temperature: float | None, stream: random.Random) -> int:
    if temperature == 0:
        return int(logits.argmax())
    # Sample in float64 on the CPU, because a float32 running sum loses the tail and a GPU's is not repeatable.
    cumulative = (logits.cpu().double() / (temperature or 1.0)).softmax(dim=-1).cumsum(dim=-1)
    return int(torch.searchsorted(cumulative, stream.random() * cumulative[-1], right=True))
