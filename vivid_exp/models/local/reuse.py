"""Which stored replies of a local model may have been asked for wrongly, on either engine. No weights are loaded.

A reply that names no `server` is from a release that had these faults.
"""

import re
from functools import cached_property

from vivid_exp.core.requests import Reply, Request
from vivid_exp.models.local.checkpoints import adapted_layers, is_for_vision
from vivid_exp.models.local.local_model import LocalModel
from vivid_exp.models.local.prompts import pattern_of, writes_bos
from vivid_exp.models.local.tokenizer_files import TokenizerFiles
from vivid_exp.models.reasoning import marks_reasoning

_PARTS_OF_MARKERS = ("<|open|>",)  # Kimi's markers take several tokens, and leave no trace that can be read.


def weighed_other_tokens(request: Request, reply: Reply, tokenizer: TokenizerFiles) -> bool:
    """A perplexity shares its key with a likelihood that has no context, but only it scores a leading start token."""
    if request.continuation is None or request.rolling == reply.rolling:
        return False
    start = tokenizer.bos or tokenizer.eos
    return bool(tokenizer.added_bos or (start and request.continuation.startswith(start)))


def got_needless_bos(template: str | None, bos: str | None, added_bos: str | None) -> bool:
    """A chat used to get the BOS token even where the tokenizer adds none."""
    return bool(bos and not added_bos and not writes_bos(template, bos))


class EarlierVllmFaults:
    """The ways in which earlier releases asked our vLLM server wrongly."""

    def __init__(self, model: LocalModel, tokenizer: TokenizerFiles) -> None:
        self._model = model
        self._tokenizer = tokenizer

    def may_affect(self, request: Request, reply: Reply) -> bool:
        return (
            self._misread_prompt(request)
            or self._lost_markers(request, reply)
            or self._missed_stop(request)
            or self._probed_another_template(reply)
            or self._ignored_adapter(request)
        )

    def _misread_prompt(self, request: Request) -> bool:
        """A special token's name in a message became that token, and a plain prompt could get a second BOS token."""
        if not request.plain:
            return any(self._special_names.search(message.text) for message in request.messages)
        bos = self._tokenizer.added_bos
        return bool(bos and (request.text + (request.continuation or "")).startswith(bos))

    def _lost_markers(self, request: Request, reply: Reply) -> bool:
        if request.continuation is not None or request.pattern or reply.reasoning or not self._markers:
            return False
        if "--reasoning-parser" in self._model.vllm_flags and not request.needs() & {"completions"}:
            return False
        return not reply.tokens or any(token.text in self._markers for token in reply.tokens)

    def _missed_stop(self, request: Request) -> bool:
        """A stop string could not match a special token that was stripped. The end token stops a reply anyway."""
        return any(stop != self._tokenizer.eos and self._special_names.search(stop) for stop in request.stop)

    def _probed_another_template(self, reply: Reply) -> bool:
        """Whether the template opens the reasoning was found without `extra_body`. It matters for a cut-off reply."""
        settings = {"chat_template", "chat_template_kwargs", "reasoning_effort"} & set(self._model.settings.extra_body)
        return bool(settings) and reply.cut_off and reply.prompt_format == "chat"

    def _ignored_adapter(self, request: Request) -> bool:
        if not self._model.adapter:
            return False
        if "images" in request.needs() and any(map(is_for_vision, self._adapted_layers)):
            return True
        return not self._language_layers_fit

    @cached_property
    def _language_layers_fit(self) -> bool:
        """vLLM finds a layer under the name that it has in the checkpoint. It may not know any other name for it."""
        if "--lora-target-modules" in self._model.vllm_flags:
            return False
        layers = {name.rpartition(".")[0] for name in self._model.checkpoint.weight_names()}
        return all(layer in layers or is_for_vision(layer) for layer in self._adapted_layers)

    @cached_property
    def _adapted_layers(self) -> set[str]:
        return adapted_layers(self._model.adapter) if self._model.adapter else set()

    @cached_property
    def _special_names(self) -> re.Pattern[str]:
        return pattern_of(self._tokenizer.special_tokens)

    @cached_property
    def _markers(self) -> set[str]:
        return {name for name in self._tokenizer.special_tokens if marks_reasoning(name) or name in _PARTS_OF_MARKERS}
