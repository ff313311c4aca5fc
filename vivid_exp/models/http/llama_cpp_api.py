"""Asking llama.cpp's server, which applies sampling settings of its own to a request that leaves them out."""

from dataclasses import replace
from typing import TYPE_CHECKING

from vivid_exp.config.settings import ModelSettings
from vivid_exp.core.requests import Reply, Request
from vivid_exp.models.http import servers
from vivid_exp.models.http.completions import Completions
from vivid_exp.models.reasoning import opens_reasoning

if TYPE_CHECKING:
    from vivid_exp.models.http.chat_client import ChatClient

_NEUTRAL_SAMPLING = {
    "top_k": 0,
    "top_p": 1.0,
    "min_p": 0.0,
    "typical_p": 1.0,
    "top_n_sigma": -1.0,
    "xtc_probability": 0.0,
    "repeat_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "dry_multiplier": 0.0,
    "dynatemp_range": 0.0,
    "mirostat": 0,
    "seed": -1,  # A server's own fixed seed would make all repeats alike.
}


class LlamaCppApi:
    def __init__(self, client: "ChatClient", completions: Completions, model: ModelSettings) -> None:
        self._client = client
        self._completions = completions
        self._model = model
        self._opens_reasoning: bool | None = None

    async def generate(self, request: Request) -> Reply:
        if not request.is_chat:
            return await self._completions.generate(request, {"model": self._model.name, **_NEUTRAL_SAMPLING})
        reply = await self._client.complete(request, None, **_NEUTRAL_SAMPLING)
        if reply.cut_off and not reply.reasoning:  # Only such a reply could be reasoning that has no marker.
            return replace(reply, starts_in_reasoning=await self._template_opens_reasoning())
        return reply

    async def _template_opens_reasoning(self) -> bool:
        if self._opens_reasoning is None:
            body = self._client.body_of(Request()) | {"messages": [{"role": "user", "content": "Hi"}]}
            shown = await servers.ask(self._client, "/apply-template", body)
            self._opens_reasoning = opens_reasoning(str(shown.get("prompt")))
        return self._opens_reasoning
