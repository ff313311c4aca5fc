"""Likelihoods and plain prompts from a vLLM server, ours or the user's, through its routes beyond chat."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from vivid_exp.config.settings import ModelSettings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.requests import Capability, Reply, Request
from vivid_exp.models.faults import Fault
from vivid_exp.models.http import chat_api
from vivid_exp.models.local import likelihoods
from vivid_exp.models.local.prompts import SHIELD, special_token

if TYPE_CHECKING:
    from vivid_exp.models.http.chat_client import ChatClient


@dataclass
class Completions:
    client: "ChatClient"
    model: ModelSettings
    start_token: str | None  # The first token of a text with no context is predicted from this one.

    async def generate(
        self, request: Request, fields: dict[str, Any], rendering: dict[str, Any] | None = None
    ) -> Reply:
        """`fields` go into the body of each completion, and `rendering` into the one that renders a chat."""
        need: Capability = "completions" if request.continuation is None else "likelihoods"
        prompt = request.messages[0].text if request.plain else await self._render(request, need, rendering or {})
        if request.continuation is None:
            reply = await self._complete(prompt, request, fields)
        else:
            reply = await self._weigh(prompt, request, fields)
        self.client.proven_capabilities.add(need)
        return replace(reply, prompt_format="plain" if request.plain else "chat")

    async def _complete(self, prompt: str, request: Request, fields: dict[str, Any]) -> Reply:
        text_or_tokens: str | list[int] = prompt
        if SHIELD in prompt and not request.plain:
            text_or_tokens, _ = await self._encode(prompt, plain=False)
        body = {
            "prompt": text_or_tokens,
            "temperature": request.temperature,
            "max_tokens": request.max_tokens,
            "stop": list(request.stop) or None,
            "add_special_tokens": None if request.plain and not self._has_start(prompt) else False,
        }
        body = {name: value for name, value in body.items() if value is not None}
        body |= fields | self.model.extra_body
        return await self.client.post("/v1/completions", body, "completions", self.client.to_reply)

    async def single_tokens(self, texts: Sequence[str]) -> list[int]:
        encoded = [(await self._encode(text, False))[0] for text in texts]
        return list(dict.fromkeys(tokens[0] for tokens in encoded if len(tokens) == 1))

    async def _render(self, request: Request, need: Capability, rendering: dict[str, Any]) -> str:
        chat = {
            "messages": chat_api.to_messages(request),
            "chat_template_kwargs": self.model.chat_template_kwargs,
            "add_generation_prompt": not request.prefilled,
            "continue_final_message": request.prefilled,
            **rendering,
        }
        tokens = await self.client.post("/tokenize", chat, need, lambda body: body["tokens"])
        return await self.client.post("/detokenize", {"tokens": tokens}, need, lambda body: str(body["prompt"]))

    async def _encode(self, text: str, plain: bool) -> tuple[list[int], int]:
        """Return the text's tokens, and the server's context length. Only a plain text gets the tokenizer's BOS."""
        tokens: list[int] = []
        pieces = [text] if plain else text.split(SHIELD)
        for piece in pieces:
            body = {"prompt": piece, "add_special_tokens": plain and not self._has_start(text)}
            found, longest = await self.client.post("/tokenize", body, "likelihoods", _tokens_and_context_length)
            tokens += found
        return tokens, longest

    def _has_start(self, text: str) -> bool:
        return bool(self.start_token and text.startswith(self.start_token))

    async def _weigh(self, prompt: str, request: Request, fields: dict[str, Any]) -> Reply:
        context_text, whole_text = likelihoods.texts_to_encode(prompt, str(request.continuation))
        context, _ = await self._encode(context_text, request.plain)
        whole, longest = await self._encode(whole_text, request.plain)
        # An empty text has tokens only if the tokenizer adds a start token.
        start = context[:1] if not context_text else []
        if not context:
            self.start_token = self.start_token or await self._find_start_token()
            start = await self.single_tokens([self.start_token])
        parts = likelihoods.windows(context, whole, next(iter(start), None), longest - 1, request.rolling)
        weights = []
        for window in parts:
            body = {"prompt": window.tokens, "max_tokens": 1, "temperature": 0, "prompt_logprobs": 1, **fields}
            weights.append(await self.client.post("/v1/completions", body, "likelihoods", partial(_read, window)))
        return replace(likelihoods.to_reply(parts, weights, request.rolling), model=self.model.name)

    async def _find_start_token(self) -> str:
        """A user's server shows its tokenizer only if it was told to, but it always names the files that it loaded."""
        from vivid_exp.models.local.checkpoints import Checkpoint

        def in_files(source: str) -> dict[str, Any]:
            return Checkpoint.find(source, None, "config.json", "model.name", cache=None).tokenizer_settings() or {}

        def source_of(listing: dict[str, Any]) -> str:
            served = {entry["id"]: entry for entry in listing["data"]}
            entry = served[self.model.name]
            base_model = served.get(entry.get("parent"), entry)  # An adapter uses its parent's tokenizer.
            return str(base_model["root"])

        settings: dict[str, Any] = {}
        send = self.client.connection.send
        with suppress(Fault):
            settings = await send(f"{self.client.root}/tokenizer_info")
        if not settings:
            with suppress(Fault, LookupError, ConfigError):
                settings = await asyncio.to_thread(in_files, source_of(await send("/models")))
        if token := special_token(settings, "bos") or special_token(settings, "eos"):
            return token
        raise ConfigError(
            f"A text with no context needs a start token, and {self.client.who} does not name one. Give the "
            "tokenizer's BOS token, or its EOS token if it has none: \"model.start_token='<|endoftext|>'\""
        )


def _tokens_and_context_length(body: dict[str, Any]) -> tuple[list[int], int]:
    return body["tokens"], body["max_model_len"]


def _read(window: likelihoods.Window, body: dict[str, Any]) -> tuple[float, bool]:
    places = zip(window.tokens, body["choices"][0]["prompt_logprobs"], strict=True)
    entries = [place[str(token)] for token, place in list(places)[-window.weighed :]]
    return sum(entry["logprob"] for entry in entries), all(entry["rank"] == 1 for entry in entries)
