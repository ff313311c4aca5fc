"""Attention in which rows share the keys and values of a common start, and nothing is padded outside it.

The model gets one flat row of tokens. Its layers call `attend`, which knows what each token may see. Tensors are
laid out as (1, heads, tokens, size).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers.integrations.sdpa_attention import sdpa_attention_forward

KeysAndValues = tuple[torch.Tensor, torch.Tensor]
_ROOM = 64  # The replies' buffers grow by this many tokens at a time.


@dataclass(frozen=True)
class Prefix:
    tokens: list[int]
    layers: dict[int, KeysAndValues]


class PromptTree:
    """Each token that prompts have in common, with all before it, gets one slot and is computed once."""

    def __init__(self, prompts: Sequence[list[int]], known: Prefix, usable: int) -> None:
        """The first `usable` tokens of `known` are not computed again, and give no logits."""
        self._known = known
        self._first = min(usable, len(known.tokens))  # This is the first slot that must be computed.
        self.tokens: list[int] = []
        self.positions: list[int] = []
        self.paths: list[list[int]] = []  # A path lists the slots of one prompt.
        self.layers: dict[int, KeysAndValues] = {}
        # A branch is a path, and the number of new slots at its end.
        self._branches: list[tuple[torch.Tensor, int]] = []
        slots = {(slot - 1, token): slot for slot, token in enumerate(known.tokens[: self._first])}
        for prompt in prompts:
            path = [-1]  # The slot -1 stands for the tree's root.
            before = len(slots)
            for token in prompt:
                path.append(slots.setdefault((path[-1], token), len(slots)))
            self.paths.append(path[1:])
            if new := len(slots) - before:
                self.tokens += prompt[-new:]
                self.positions += range(len(prompt) - new, len(prompt))
                self._branches.append((torch.tensor(path[1:]), new))
        self._trunk = [slots[0] for slots in zip(*self.paths, strict=False) if len(set(slots)) == 1]
        self._trunk_tokens = prompts[0][: len(self._trunk)]

    def place_of(self, slot: int) -> int:
        """The slot's index in `tokens`."""
        return slot - self._first

    def attend(self, module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float) -> Any:
        if self._first:
            known_key, known_value = (part[:, :, : self._first] for part in self._known.layers[module.layer_idx])
            key, value = torch.cat([known_key, key], dim=2), torch.cat([known_value, value], dim=2)
        self.layers[module.layer_idx] = key, value
        outputs = []
        queries = torch.split(query, [new for _, new in self._branches], dim=2)
        for branch_query, (path, new) in zip(queries, self._branches, strict=True):
            seen = path.to(key.device)
            mask = torch.ones(1, 1, new, len(path), dtype=torch.bool, device=key.device).tril_(len(path) - new)
            keys, values = key.index_select(2, seen), value.index_select(2, seen)
            outputs.append(sdpa_attention_forward(module, branch_query, keys, values, mask, scaling=scale)[0])
        return torch.cat(outputs, dim=1)

    def common_start(self) -> Prefix:
        layers = {layer: (k[:, :, self._trunk], v[:, :, self._trunk]) for layer, (k, v) in self.layers.items()}
        return Prefix(self._trunk_tokens, layers)


class Replies:
    """Rows that get one token a step.

    What follows the shared prefix is a row's suffix. Suffixes are (heads, rows, tokens, size), padded on the left.
    """

    def __init__(self, tree: PromptTree, start: Prefix) -> None:
        self._start = start
        shared = len(start.tokens)
        longest = max(map(len, tree.paths))
        slots = torch.tensor([[0] * (longest - len(path)) + path[shared:] for path in tree.paths], dtype=torch.long)
        self._padding = torch.tensor([longest - len(path) for path in tree.paths])
        self._length = longest - shared
        self._suffixes: dict[int, list[torch.Tensor]] = {}
        while tree.layers:  # Layers are moved one by one, so that memory never holds both layouts in full.
            layer, parts = tree.layers.popitem()
            self._suffixes[layer] = [part[0][:, slots.to(part.device)] for part in parts]

    def keep(self, rows: list[int]) -> None:
        self._padding = self._padding[rows]
        for layer, parts in self._suffixes.items():
            self._suffixes[layer] = [part[:, rows] for part in parts]

    def step(self) -> None:
        self._length += 1
        device = next(iter(self._suffixes.values()))[0].device
        self._hidden = (torch.arange(self._length) < self._padding[:, None])[:, None].to(device)
        for layer, parts in self._suffixes.items():
            if parts[0].shape[2] < self._length:
                self._suffixes[layer] = [torch.nn.functional.pad(part, (0, 0, 0, _ROOM)) for part in parts]

    def attend(self, module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float) -> Any:
        keys, values = (part[:, :, : self._length] for part in self._suffixes[module.layer_idx])
        keys[:, :, -1], values[:, :, -1] = key[0], value[0]
        shared_keys, shared_values = (part[0] for part in self._start.layers[module.layer_idx])
        _, heads, rows, size = key.shape
        # Several heads of the query may read one head of keys: (heads, rows, readers, size).
        query = torch.unflatten(query[0] * scale, 0, (heads, -1)).transpose(1, 2)
        on_shared = torch.unflatten(query.flatten(1, 2) @ shared_keys.mT, 1, query.shape[1:3])
        on_suffix = (query @ keys.mT).masked_fill_(self._hidden.to(key.device), -torch.inf)
        weights = torch.cat([on_shared, on_suffix], dim=-1).softmax(dim=-1, dtype=torch.float32).to(query.dtype)
        on_shared, on_suffix = torch.split(weights, [on_shared.shape[-1], self._length], dim=-1)
        output = torch.unflatten(on_shared.flatten(1, 2) @ shared_values, 1, query.shape[1:3]) + on_suffix @ values
        return output.transpose(0, 1).reshape(1, rows, -1, size)
