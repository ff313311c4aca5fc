"""Loading a model with transformers, and running one batch."""

import logging
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import llguidance
import llguidance.hf
import torch
import transformers

from vivid_exp.core.errors import RequestFailed, RunStopped
from vivid_exp.core.requests import Reply, Request, Token
from vivid_exp.models.local import likelihoods
from vivid_exp.models.local.local_model import LocalModel
from vivid_exp.models.reasoning import marks_reasoning, opens_reasoning
from vivid_exp.models.transformers import packed, padded
from vivid_exp.models.transformers.decoding import Decoder, Row
from vivid_exp.models.transformers.encoding import Encoder

log = logging.getLogger(__name__)
_Deliver = Callable[[int, Reply | Exception], None]
_LOGITS_IN_A_PASS = 2**28  # This many logits take a gigabyte in float32.


class TransformersEngine:
    def __init__(self, local: LocalModel) -> None:
        download = " (the first time, this includes its download)" if local.checkpoint.commit else ""
        log.info("Loading %s%s", local.settings.name, download)
        # Under the run's own progress bar, each redraw of transformers' bar would be a new line.
        transformers.logging.disable_progress_bar()
        self._local = local

        def load(kind: Any, **options: Any) -> Any:
            source = local.checkpoint.source
            trusted = local.settings.trust_remote_code
            return kind.from_pretrained(source, revision=local.checkpoint.commit, trust_remote_code=trusted, **options)

        self.encoder = Encoder(local, load)
        # On a GPU, transformers would otherwise fetch kernels from the Hub, and run them.
        self._model = load(_model_class(local), dtype=local.dtype, device_map=_device_map(local), use_kernels=False)
        if local.adapter:
            self._model = _adapted(self._model, local.adapter.source, local.adapter.commit)
        model_ends = self._model.generation_config.eos_token_id
        if not isinstance(model_ends, list):
            model_ends = [model_ends]
        ends = [self.encoder.tokenizer.eos_token_id, *model_ends]
        self._ends = list(dict.fromkeys(token for token in ends if token is not None))
        # The model's own file would add a repetition penalty and the like to the protocol's sampling.
        self._model.generation_config = transformers.GenerationConfig(
            eos_token_id=self._ends, pad_token_id=self._ends[0]
        )
        config = self._model.config.get_text_config()
        self._context = local.max_model_len or getattr(config, "max_position_embeddings", None) or sys.maxsize
        self._packed = packed.Packed(self._model)
        self._packs_up_to = self._checked_packing_limit()
        self._hidden = {token for token, text in self.encoder.special.items() if not marks_reasoning(text)}

    def _checked_packing_limit(self) -> float:
        """The longest sequence that the packed path may take, or 0 if it cannot be used for this model."""
        longest = packed.longest_sequence(self._model)
        if not longest:
            return 0
        if fault := packed.find_packing_fault(self._model, self.encoder.encode, longest):
            log.warning("%s runs in padded batches, which is slower. %s", self._local.settings.name, fault)
            return 0
        return longest

    def generate(self, requests: Sequence[Request], deliver: _Deliver, before_step: Callable[[], None]) -> None:
        """Run requests of one kind, and deliver each reply with its place as soon as it ends. Raise MemoryError."""
        try:
            if requests[0].continuation is None:
                self._write(requests, deliver, before_step)
            else:
                self._weigh(requests, deliver, before_step)
        except RuntimeError as error:
            if not re.search("out of memory|allocate memory", str(error)):
                raise
            raise MemoryError from None

    @property
    def shares_starts(self) -> bool:
        return self._packs_up_to > 0

    def encode(self, request: Request) -> list[int]:
        if "images" not in request.needs():
            return self.encoder.encode(self.encoder.render(request), request.plain)
        try:
            return list(self.encoder.with_images([request])["input_ids"][0].tolist())
        except ValueError as error:  # A picture may be too narrow for this model, for example.
            raise RequestFailed(f"The model's processor refuses this item: {error}") from error

    def _write(self, requests: Sequence[Request], deliver: _Deliver, before_step: Callable[[], None]) -> None:
        rows = []
        for place, request in enumerate(requests):
            try:
                rows.append(self._row(place, request))
            except RequestFailed as failure:
                deliver(place, failure)
        if not rows:
            return
        decoder = Decoder(
            rows, self._ends, self.encoder.decode, lambda row: deliver(row.place, self._reply(row)), before_step
        )
        model = self._model
        if "images" in requests[0].needs():
            inputs = self.encoder.with_images([row.request for row in rows])
            padded.write(model, inputs.to(device=model.device, dtype=model.dtype), decoder)
        elif max(len(row.prompt) + row.limit for row in rows) <= self._packs_up_to:
            self._packed.write(decoder)
        else:
            padded.write(model, padded.left_padded([row.prompt for row in rows], self._ends[0], model.device), decoder)

    def _row(self, place: int, request: Request) -> Row:
        prompt = self.encode(request)
        length = len(prompt) + (request.max_tokens or 1)
        if length > self._context:
            raise RequestFailed(f"Too long: {length} tokens with the reply, of {self._context}.")
        limit = request.max_tokens or self._context - len(prompt)
        named = [tokens[0] for tokens in map(self.encoder.encode, request.named_tokens) if len(tokens) == 1]
        return Row(place, request, prompt, limit, self._matcher(request.pattern), named)

    def _weigh(self, requests: Sequence[Request], deliver: _Deliver, before_step: Callable[[], None]) -> None:
        tokenizer = self.encoder.tokenizer
        parts = {}  # This has the windows of each request, by the request's place.
        start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        for place, request in enumerate(requests):
            texts = likelihoods.texts_to_encode(self.encoder.render(request), str(request.continuation))
            context, whole = (self.encoder.encode(text, request.plain) for text in texts)
            try:
                # A window may exceed the context by one, because its last token is only predicted.
                parts[place] = likelihoods.windows(context, whole, start, self._context + 1, request.rolling)
            except RequestFailed as failure:
                deliver(place, failure)
        windows = [window for part in parts.values() for window in part]
        if not windows:
            return
        span = max(len(w.tokens) for w in windows) - min(len(w.tokens) - w.weighed for w in windows)
        at_once = max(1, _LOGITS_IN_A_PASS // (span * len(tokenizer)))
        weights: list[tuple[float, bool]] = []
        for first in range(0, len(windows), at_once):
            before_step()
            some = windows[first : first + at_once]
            packs = max(len(window.tokens) for window in some) <= self._packs_up_to
            logits = self._packed.logits_of(some) if packs else padded.logits_of(self._model, some, self._ends[0])
            weights += map(_weight, some, logits)
        for place, part in parts.items():
            reply = likelihoods.to_reply(part, weights[: len(part)], requests[place].rolling)
            deliver(place, self._with_origin(reply, requests[place]))
            del weights[: len(part)]

    @cached_property
    def _grammar_tokenizer(self) -> Any:
        return llguidance.hf.from_tokenizer(self.encoder.tokenizer, eos_token=self._ends)

    def _matcher(self, pattern: str | None) -> Any:
        if pattern is None:
            return None
        grammar = llguidance.LLMatcher.grammar_from_regex(pattern)
        return llguidance.LLMatcher(self._grammar_tokenizer, grammar, log_level=0)

    def _reply(self, row: Row) -> Reply:
        decode = self.encoder.decode
        request = row.request
        visible = [token for token in row.tokens if token not in self._hidden and token not in self._ends]
        reply = Reply(
            # The token limit may fall inside a character.
            text=decode(visible).rstrip("" if row.stopped else "\ufffd"),
            cut_off=not row.stopped,
            input_tokens=len(row.prompt),
            output_tokens=len(row.tokens),
            tokens=tuple(
                Token(decode([token]), logprob, tuple((decode([other]), value) for other, value in top))
                for token, (logprob, top) in zip(row.tokens, row.logprobs, strict=False)
            ),
            starts_in_reasoning=not request.pattern and opens_reasoning(decode(row.prompt[-8:])),
        )
        return self._with_origin(reply, request)

    def _with_origin(self, reply: Reply, request: Request) -> Reply:
        return replace(
            reply,
            model=self._local.settings.name,
            server="transformers",
            engine_version=f"transformers {transformers.__version__}, torch {torch.__version__}",
            prompt_format="plain" if request.plain else self.encoder.template.format,
        )


def _weight(window: likelihoods.Window, logits: torch.Tensor) -> tuple[float, bool]:
    """The log probability of the window's weighed tokens, and whether each of them was the likeliest."""
    logprobs = logits.float().log_softmax(dim=-1)
    wanted = torch.tensor(window.tokens[-window.weighed :], device=logprobs.device)
    return logprobs.gather(1, wanted[:, None]).cpu().double().sum().item(), bool((logprobs.argmax(-1) == wanted).all())


def _model_class(local: LocalModel) -> Any:
    from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES as known

    config = local.checkpoint.config
    sees = config.get("model_type") in known or "AutoModelForImageTextToText" in config.get("auto_map", ())
    return transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM


def _adapted(model: Any, source: str, revision: str | None) -> Any:
    """The adapter's layers go into the model in place, so peft's wrapper is not kept."""
    import peft

    config = peft.PeftConfig.from_pretrained(source, revision=revision)
    # With this initialisation, a layer whose weights are not loaded changes nothing, which is checked below.
    config.init_lora_weights = config.init_lora_weights or True
    with warnings.catch_warnings(record=True, action="always") as complaints:
        wrapper = peft.PeftModel.from_pretrained(model, source, revision=revision, config=config)
    # peft only warns when saved weights fit no layer, and the base model would answer in the adapter's name.
    if any("unexpected adapter keys" in str(complaint.message) for complaint in complaints):
        raise RunStopped(f"The adapter {source} has weights that fit no layer: it was made for another model.")
    if not any(weight.any() for name, weight in wrapper.named_parameters() if re.search("lora_(embedding_)?B", name)):
        raise RunStopped(f"The adapter {source} changes nothing: it is untrained, or was made for another model.")
    return wrapper.get_base_model()


def _device_map(local: LocalModel) -> str:
    """Layers are spread over the GPUs only for a model that would crowd one: spreading gains no speed."""
    crowded = len(local.gpus) > 1 and not 0 < local.needed_bytes() < 0.8 * local.gpus[0]
    return "auto" if crowded else local.device


def release_memory() -> None:
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
    elif torch.backends.mps.is_available():
        torch.mps.empty_cache()
