"""Loading a model with transformers, and generating one padded batch."""

import logging
import re
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import llguidance
import llguidance.hf
import torch
import transformers

from vivid_exp.answers import REASONING_TAG
from vivid_exp.backends.batching import batch_inputs
from vivid_exp.backends.chat_template import choose_template, opens_reasoning
from vivid_exp.backends.decoding import Decoder, Row
from vivid_exp.backends.local_model import LocalModel
from vivid_exp.errors import RequestFailed
from vivid_exp.types import Reply, Request, Token

log = logging.getLogger(__name__)
_SHIELD = "\U000f0000"  # a private-use character, put inside special tokens that occur in the data


class TransformersEngine:
    def __init__(self, local: LocalModel) -> None:
        download = " (the first time, this includes its download)" if local.checkpoint.commit else ""
        log.info("Loading %s%s", local.settings.name, download)
        transformers.logging.disable_progress_bar()  # under our own bar, each redraw would be a new line
        self._local = local
        source = local.checkpoint.source
        options = {"revision": local.checkpoint.commit, "trust_remote_code": local.settings.trust_remote_code}
        self._tokenizer = tokenizer = transformers.AutoTokenizer.from_pretrained(source, **options)
        self._template = choose_template(tokenizer.chat_template and tokenizer.get_chat_template(), tokenizer.bos_token)
        self._model = transformers.AutoModelForCausalLM.from_pretrained(
            source, dtype=local.dtype, device_map=_device_map(local), **options
        )
        if local.adapter:
            import peft

            adapter = local.adapter
            # Its layers go into the model in place, so the wrapper is not needed afterwards.
            wrapper = peft.PeftModel.from_pretrained(self._model, adapter.source, revision=adapter.commit)
            self._model = wrapper.get_base_model()
        own_ends = self._model.generation_config.eos_token_id
        ends = [tokenizer.eos_token_id, *(own_ends if isinstance(own_ends, list) else [own_ends])]
        self._ends = list(dict.fromkeys(token for token in ends if token is not None))
        # The model's own file would add a repetition penalty and the like to the protocol's sampling.
        self._model.generation_config = transformers.GenerationConfig(
            eos_token_id=self._ends, pad_token_id=self._ends[0]
        )
        config = self._model.config.get_text_config()
        self._context = local.max_model_len or getattr(config, "max_position_embeddings", None) or sys.maxsize
        special = {n: t.content for n, t in tokenizer.added_tokens_decoder.items() if t.special}
        self._hidden = {token for token, text in special.items() if not REASONING_TAG.fullmatch(text)}
        self._special = re.compile("|".join(re.escape(text) for text in special.values() if text[1:]) or "(?!)")

    def generate(
        self,
        requests: Sequence[Request],
        deliver: Callable[[int, Reply | Exception], None],
        before_step: Callable[[], None],
    ) -> None:
        """Each reply is delivered, with its request's place, as soon as it ends. Raises MemoryError."""
        rows = []
        for place, request in enumerate(requests):
            prompt = self.encode(request)
            if (length := len(prompt) + (request.max_tokens or 1)) > self._context:
                deliver(place, RequestFailed(f"Too long: {length} tokens with the reply, of {self._context}."))
            else:
                limit = request.max_tokens or self._context - len(prompt)
                rows.append(Row(place, request, prompt, limit, self._matcher(request.pattern)))
        if not rows:
            return
        decoder = Decoder(rows, self._ends, lambda row: deliver(row.place, self._reply(row)), before_step)
        try:
            self._model.generate(
                **batch_inputs(self._model, [row.prompt for row in rows], pad=self._ends[0]),
                max_new_tokens=max(row.limit for row in rows),
                logits_processor=transformers.LogitsProcessorList([decoder]),
            )
        except RuntimeError as error:
            if not re.search("out of memory|allocate memory", str(error)):
                raise
            raise MemoryError from None

    def encode(self, request: Request) -> list[int]:
        """A special token's name inside the data stays text: it cannot end the turn."""
        shield = lambda match: match[0][0] + _SHIELD + match[0][1:]  # noqa: E731
        prompt = self._tokenizer.apply_chat_template(
            [{"role": m.role, "content": self._special.sub(shield, m.text)} for m in request.messages],
            chat_template=self._template.replacement,
            add_generation_prompt=True,
            tokenize=False,
            **self._local.settings.chat_template_kwargs,
        )
        pieces = prompt.encode(errors="replace").decode().split(_SHIELD)
        return [token for piece in pieces for token in self._tokenizer.encode(piece, add_special_tokens=False)]

    @cached_property
    def _grammar_tokenizer(self) -> Any:
        return llguidance.hf.from_tokenizer(self._tokenizer, eos_token=self._ends)

    def _matcher(self, pattern: str | None) -> Any:
        if pattern is None:
            return None
        grammar = llguidance.LLMatcher.grammar_from_regex(pattern)
        return llguidance.LLMatcher(self._grammar_tokenizer, grammar, log_level=0)

    def _reply(self, row: Row) -> Reply:
        def decode(*tokens: int) -> str:
            return str(self._tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False))

        ended = row.tokens[-1] in self._ends
        visible = [token for token in row.tokens if token not in self._hidden and token not in self._ends]
        return Reply(
            text=decode(*visible).rstrip("" if ended else "\ufffd"),  # the limit may fall inside a letter
            cut_off=not ended,
            model=self._local.settings.name,
            engine_version=f"transformers {transformers.__version__}, torch {torch.__version__}",
            input_tokens=len(row.prompt),
            output_tokens=len(row.tokens),
            tokens=tuple(
                Token(decode(token), logprob, tuple((decode(other), value) for other, value in top))
                for token, (logprob, top) in zip(row.tokens, row.logprobs, strict=False)
            ),
            prompt_format=self._template.format,
            starts_in_reasoning=not row.request.pattern and opens_reasoning(decode(*row.prompt[-8:])),
        )


def _device_map(local: LocalModel) -> str:
    """Layers are spread over the GPUs only for a model that would crowd one: spreading gains no speed."""
    crowded = len(local.gpus) > 1 and not 0 < local.needed_bytes() < 0.8 * local.gpus[0]
    return "auto" if crowded else local.device


def release_memory() -> None:
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
    elif torch.backends.mps.is_available():
        torch.mps.empty_cache()
