"""The fast way to run a batch: common starts are computed once, nothing is padded, and a finished row leaves.

When a model is loaded, this path is checked against the padded one, on the run's device and in its precision.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import transformers

from vivid_exp.core.requests import Request
from vivid_exp.models.local.likelihoods import Window
from vivid_exp.models.transformers import padded
from vivid_exp.models.transformers.decoding import Decoder, Row
from vivid_exp.models.transformers.shared_attention import Prefix, PromptTree, Replies

# These architectures mix tokens only in plain causal attention. A test compares each with the padded path.
MODEL_TYPES = {"gemma", "gemma3_text", "granite", "llama", "mistral", "olmo2", "qwen2", "qwen3", "qwen3_moe", "smollm3"}
_ATTENTION = "vivid_exp_shared"

# The check runs two batches of prompts with one start, so that the second uses the prefix that the first has left.
_START = "Answer in one word. The"
_LONG = " old man who had walked along the river all day, from the mill down to the harbour, and back again, was very"
_BATCHES = ((" capital of France is", " sun is", _LONG), (" colour of snow is", _LONG))
# These bound the mean gap between log probabilities. SmolLM2's rounding gives a quarter of this or less.
_ROUNDING = {torch.float32: 0.01, torch.float16: 0.1, torch.bfloat16: 0.3}


def _attend(module: Any, query: Any, key: Any, value: Any, _: Any, *, layout: Any, scaling: float, **__: Any) -> Any:
    return layout.attend(module, query, key, value, scaling), None


transformers.AttentionInterface.register(_ATTENTION, _attend)


def longest_sequence(model: Any) -> float:
    """The longest sequence for which this path is exact, or 0.

    The path applies no sliding window. It also puts all rows in one, so a position encoding that depends on the
    sequence's length would differ.
    """
    config = model.config
    known = config.model_type in MODEL_TYPES and type(model).__module__.startswith("transformers.")
    rope = str(getattr(config, "rope_parameters", ""))
    if not known or getattr(config, "use_bidirectional_attention", False) or "dynamic" in rope or "longrope" in rope:
        return 0
    return getattr(config, "sliding_window", None) or float("inf")


class Packed:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._start = Prefix([], {})  # The last batch's shared prefix is kept for the next batch.

    @torch.inference_mode()
    def write(self, decoder: Decoder) -> None:
        rows = list(decoder.rows)
        tree, logits = self._read([row.prompt for row in rows], [1] * len(rows))
        replies = Replies(tree, self._start)
        last = torch.cat(logits)
        while True:
            decoder.step(rows, last.float())
            going = [place for place, row in enumerate(rows) if not row.done]
            if not going:
                return
            if len(going) < len(rows):
                rows = [rows[place] for place in going]
                replies.keep(going)
            replies.step()
            positions = [len(row.prompt) + len(row.tokens) - 1 for row in rows]
            last = self._forward(replies, [row.tokens[-1] for row in rows], positions, range(len(rows)))

    @torch.inference_mode()
    def logits_of(self, windows: Sequence[Window]) -> list[torch.Tensor]:
        """Return, for each window, the logits that predict its weighed tokens."""
        return self._read([window.tokens[:-1] for window in windows], [window.weighed for window in windows])[1]

    def _read(self, prompts: list[list[int]], wanted: list[int]) -> tuple[PromptTree, list[torch.Tensor]]:
        """Run the prompts, and return their tree with the logits of each prompt's last `wanted` tokens."""
        usable = min(len(prompt) - count for prompt, count in zip(prompts, wanted, strict=True))
        tree = PromptTree(prompts, self._start, usable)
        places = [list(map(tree.place_of, path[-count:])) for path, count in zip(tree.paths, wanted, strict=True)]
        distinct = sorted({place for prompt_places in places for place in prompt_places})
        logits = self._forward(tree, tree.tokens, tree.positions, distinct)
        row_of = {place: row for row, place in enumerate(distinct)}
        self._start = tree.common_start()
        return tree, [logits[[row_of[place] for place in prompt_places]] for prompt_places in places]

    def _forward(self, layout: Any, tokens: list[int], positions: list[int], wanted: Sequence[int]) -> torch.Tensor:
        config = self._model.config
        device = self._model.device
        usual = config._attn_implementation
        config._attn_implementation = _ATTENTION
        try:
            output = self._model(
                input_ids=torch.tensor([tokens], device=device),
                position_ids=torch.tensor([positions], device=device),
                logits_to_keep=torch.tensor(list(wanted)),
                use_cache=False,
                layout=layout,
            )
        finally:
            config._attn_implementation = usual
        logits: torch.Tensor = output.logits[0]
        return logits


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
    """The two paths' mean difference in log probability, for the row where it is largest."""
    packed = Packed(model)
    request = Request(temperature=0, top_logprobs=5)
    rows: list[Row] = []
    for endings in _BATCHES:
        prompts = [encode(_START + ending)[: longest - 4] for ending in endings]
        batch = [Row(place, request, prompt, 2 + place, None, []) for place, prompt in enumerate(prompts)]
        packed.write(Decoder(batch, [-1], lambda _: "", lambda _: None, lambda: None))
        rows += batch
    plain = padded.logits_of(model, [Window(row.prompt + row.tokens, len(row.tokens)) for row in rows], pad=0)
    mean_gaps = []
    for row, logits in zip(rows, plain, strict=True):
        gaps = []
        for plain_logprobs, (_, top) in zip(logits.float().log_softmax(dim=-1).cpu(), row.logprobs, strict=True):
            gaps += [plain_logprobs[token] - packed_logprob for token, packed_logprob in top]
        mean_gaps.append(torch.stack(gaps).abs().mean())
    return float(torch.stack(mean_gaps).max())
