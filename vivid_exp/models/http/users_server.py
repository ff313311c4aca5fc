"""A model at an address of the user's own, whose server may sample and cut prompts as it sees fit."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cached_property

from vivid_exp.config.settings import ModelSettings
from vivid_exp.core.errors import RequestError, RequestFailed
from vivid_exp.core.requests import Reply, Request
from vivid_exp.models.faults import TOO_LONG
from vivid_exp.models.http import ollama_api, servers
from vivid_exp.models.http.cut_prompts import CutPrompts, looks_cut
from vivid_exp.models.http.hosted import HostedBackend
from vivid_exp.models.http.llama_cpp_api import LlamaCppApi
from vivid_exp.models.http.vllm_api import VllmApi


class UsersServerBackend(HostedBackend):
    def __init__(self, model: ModelSettings, key: str) -> None:
        super().__init__(model, key)
        self._cut_prompts = CutPrompts()

    @cached_property
    def _vllm(self) -> VllmApi:
        return VllmApi(self._client, self._model, self._model.start_token)

    @cached_property
    def _llama_cpp(self) -> LlamaCppApi:
        return LlamaCppApi(self._client, self._completions, self._model)

    async def _ask(self, request: Request) -> Reply:
        server = self._evidence.server
        try:
            if server == servers.VLLM:
                reply = await self._vllm.generate(request)
            elif server == servers.LLAMA_CPP:
                reply = await self._llama_cpp.generate(request)
            elif server == servers.OLLAMA and request.continuation is None and not request.prefilled:
                reply = await ollama_api.generate(self._client, request)
            else:
                reply = await super()._ask(request)
        except RequestFailed as failure:
            if TOO_LONG.search(str(failure)):
                failure.args = (f"{str(failure).rstrip('.')}. {self._context_remedy}",)
            raise
        return replace(reply, server=server)

    async def check_whole(self, request: Request, reply: Reply, on_probe: Callable[[Reply], None]) -> None:
        async def send(trial: Request) -> Reply:
            answer = await self._ask(trial)
            on_probe(answer)
            return answer

        ended_early = reply.cut_off and 0 < (reply.output_tokens or 0) < (request.max_tokens or 0)
        if ended_early and self._evidence.server in (servers.LLAMA_CPP, servers.OLLAMA):
            problem = "The server's context was full before the reply had ended."
        elif self._may_cut(request) and await self._was_cut(request, reply, send):
            problem = f"The server cut the prompt to {reply.input_tokens:,} tokens, so the model did not see all of it."
        else:
            return
        failure = RequestFailed(f"{problem} {self._context_remedy}")
        failure.billed = True
        raise failure

    async def _was_cut(self, request: Request, reply: Reply, send: Callable[[Request], Awaitable[Reply]]) -> bool:
        try:
            return await self._cut_prompts.was_cut(request, reply, self._evidence.short_count, send)
        except RequestError as error:
            if isinstance(error, RequestFailed) and TOO_LONG.search(str(error)):
                return False  # This server refuses what does not fit.
            error.billed = True
            raise

    def _may_cut(self, request: Request) -> bool:
        """vLLM and llama.cpp refuse a prompt that is too long. An older Ollama cuts it, whatever it is told."""
        refuses = self._evidence.server in (servers.VLLM, servers.LLAMA_CPP)
        return not refuses and request.continuation is None

    @property
    def _context_remedy(self) -> str:
        return servers.CONTEXT_REMEDIES[self._evidence.server or servers.OTHER]

    def can_reuse(self, request: Request, reply: Reply) -> bool:
        """A reply that names no server is from a release that left the sampling to the server, and missed cuts."""
        if request.continuation is not None:  # A perplexity shares its key with a likelihood that has no context.
            return reply.rolling == request.rolling
        if self._evidence.server in (servers.VLLM, servers.LLAMA_CPP, servers.OLLAMA):
            return reply.server == self._evidence.server
        if reply.server or not self._may_cut(request):
            return True
        return not looks_cut(request, reply, self._evidence.short_count)

    async def close(self) -> None:
        for name in ("_vllm", "_llama_cpp"):
            vars(self).pop(name, None)
        await super().close()
