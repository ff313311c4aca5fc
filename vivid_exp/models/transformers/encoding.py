"""Turning requests into a transformers model's inputs."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import transformers
from jinja2 import TemplateError

from vivid_exp.core.errors import RunStopped
from vivid_exp.core.requests import Message, Request
from vivid_exp.data.images import to_rgb
from vivid_exp.models.local.local_model import LocalModel
from vivid_exp.models.local.prompts import SHIELD, SYSTEM_PROBE, ZERO_WIDTH_SPACE, break_up, choose_template, pattern_of


def added_bos_of(tokenizer: Any) -> str | None:
    """The BOS token, if the tokenizer starts each text with it."""
    return str(tokenizer.bos_token) if tokenizer.encode("Hi")[0] == tokenizer.bos_token_id else None


class Encoder:
    """Renders and tokenises prompts. A special token's name in a chat message stays text, and cannot end the turn."""

    def __init__(self, local: LocalModel, load: Callable[[Any], Any]) -> None:
        self._local = local
        self._load = load
        self.tokenizer = tokenizer = load(transformers.AutoTokenizer)
        self._processor: Any = None
        # A vision model's processor is left alone where it can be: it may need packages that text does not.
        template = tokenizer.get_chat_template() if tokenizer.chat_template else None
        self._uses_processors_template = not template and local.checkpoint.has_vision
        if self._uses_processors_template:
            template = self.processor.chat_template
        self._added_bos = added_bos_of(tokenizer)
        self.template = choose_template(template, self._added_bos)
        self.special = {n: token.content for n, token in tokenizer.added_tokens_decoder.items() if token.special}
        self._special = pattern_of(self.special.values())

    @property
    def processor(self) -> Any:
        self._processor = self._processor or self._load(transformers.AutoProcessor)
        return self._processor

    @cached_property
    def has_system_role(self) -> bool:
        try:
            probe = Request((Message("system", SYSTEM_PROBE[0]["content"]), Message("user", "Hi")))
            return probe.messages[0].text in self.render(probe)
        except TemplateError:
            return False

    def render(self, request: Request) -> str:
        if request.plain:
            return request.messages[0].text
        images = "images" in request.needs()
        renderer = self.tokenizer
        template = self.template.replacement
        if images or (self._uses_processors_template and self.template.format == "chat"):
            renderer = self.processor
            if not getattr(renderer, "chat_template", None) or not hasattr(renderer, "image_processor"):
                raise RunStopped(
                    f"transformers has no common way to show {self._local.settings.name} an image. "
                    f"Use {self._local.key}.engine=vllm; docs/koffvqa.md lists the engines by architecture."
                )
            template = choose_template(renderer.chat_template, self._added_bos).replacement

        def turn(message: Message) -> dict[str, Any]:
            text = break_up(self._special, message.text, ZERO_WIDTH_SPACE if images else SHIELD)
            parts = [*({"type": "image"} for _ in message.images), {"type": "text", "text": text}]
            return {"role": message.role, "content": text if renderer is self.tokenizer else parts}

        prompt: str = renderer.apply_chat_template(
            [turn(message) for message in request.messages],
            chat_template=template,
            add_generation_prompt=not request.prefilled,
            continue_final_message=request.prefilled,
            tokenize=False,
            **self._local.settings.chat_template_kwargs,
        )
        return prompt

    def encode(self, text: str, plain: bool = False) -> list[int]:
        """A chat template writes its own special tokens; a plain prompt gets the tokenizer's."""
        text = text.encode(errors="replace").decode()
        if plain:
            has_bos = self.tokenizer.bos_token and text.startswith(self.tokenizer.bos_token)
            return list(self.tokenizer.encode(text, add_special_tokens=not has_bos))
        return [n for piece in text.split(SHIELD) for n in self.tokenizer.encode(piece, add_special_tokens=False)]

    def with_images(self, requests: Sequence[Request]) -> Any:
        """Encode requests that have images as one batch, padded on the left."""
        self.processor.tokenizer.padding_side = "left"
        return self.processor(
            text=[self.render(request).encode(errors="replace").decode() for request in requests],
            images=[[to_rgb(image) for m in request.messages for image in m.images] for request in requests],
            add_special_tokens=False,
            padding=len(requests) > 1,
            return_tensors="pt",
            **self._local.settings.processor_kwargs,
        )

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False))
