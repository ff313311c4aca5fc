"""A model behind any OpenAI-compatible endpoint."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from vivid_exp.backends.completions import Completions
from vivid_exp.backends.endpoints import find_endpoint
from vivid_exp.backends.faults import Fault, Kind
from vivid_exp.backends.throttle import Throttle
from vivid_exp.costs import find_price
from vivid_exp.errors import ConfigError, RequestFailed, RunStopped, Unsupported
from vivid_exp.settings import ModelSettings
from vivid_exp.types import Capability, Message, Price, Reply, Request

if TYPE_CHECKING:
    from vivid_exp.backends.chat_client import ChatClient

log = logging.getLogger(__name__)
_PROBE = Request((Message("user", "Hi"),), max_tokens=16)
_connected: "WeakSet[HostedBackend]" = WeakSet()


class HostedBackend:
    local = batched = False

    def __init__(self, model: ModelSettings, key: str) -> None:
        self._model, self._key = model, key
        self._endpoint = find_endpoint(model, key)
        self.name = str(model.name)
        self._throttle = Throttle(model.concurrency, model.requests_per_minute)
        offered: list[Capability] = ["images", "logprobs"]
        if not self._endpoint.provider:  # it may be a vLLM server
            offered += ["likelihoods", "completions"]
        self.capabilities = frozenset(capability for capability in offered if capability not in model.rejects)
        self._trial = asyncio.Lock()
        self._tried: set[Capability] = set()
        self._unsupported: Unsupported | None = None
        self.identity: dict[str, Any] = {
            "engine": "api",
            "name": model.name,
            "base_url": self._endpoint.url,
            "chat_template_kwargs": model.chat_template_kwargs,
            "extra_body": model.extra_body,
            "starts_in_reasoning": model.starts_in_reasoning,
        }

    @property
    def concurrency(self) -> int:
        return self._throttle.wanted

    @cached_property
    def price(self) -> Price | None:
        return find_price(self._model, self._endpoint.provider)

    @cached_property
    def _client(self) -> "ChatClient":
        from vivid_exp.backends.chat_client import ChatClient

        _connected.add(self)
        return ChatClient(self._endpoint, self._model, self._key, self._throttle, default_timeout_s=300)

    def expect(self, items: int) -> None:
        self._throttle.remaining = items

    async def check(self) -> None:
        try:
            listed = await self._client.retries.run(self._list_models)
            if listed is None:
                await self._check_path()
                return
            if self.name not in listed:
                # Lists omit aliases and deployments, and a key may be barred from the list alone.
                # A tiny request settles it, and is free if it fails.
                with suppress(RequestFailed):
                    await self._client.complete(_PROBE)
            elif date := listed[self.name].get("shutdown_date"):
                log.warning("%s shuts down on %s.", self.name, date)
        except RunStopped as stop:
            raise ConfigError(str(stop)) from None
        except RequestFailed as failure:
            raise ConfigError(
                f"Cannot reach {self._client.who}. {failure}\nCheck {self._key}.base_url and the network."
            ) from None

    async def _check_path(self) -> None:
        if not self._endpoint.url.endswith("/v1"):
            with suppress(Fault):
                if await self._list_models("/v1/models") is not None:
                    raise ConfigError(f"{self._client.who} was not found. Add /v1 to the end of that address.")

    async def _list_models(self, path: str = "/models") -> dict[str, Any] | None:
        """None where the endpoint answers but keeps no list."""
        try:
            listing = await self._client.transport.send(path)
            return {str(entry["id"]).removeprefix("models/"): entry for entry in listing["data"]}
        except (LookupError, TypeError):
            return None
        except Fault as fault:
            if fault.kind is Kind.UNREACHABLE:
                raise
            return {} if fault.kind in (Kind.KEY, Kind.QUOTA) else None

    async def generate(self, request: Request) -> Reply:
        """Only a reply can show what an endpoint lacks, so the first request with a new need goes alone."""
        if not request.needs() <= self._tried:
            async with self._trial:
                if self._unsupported:
                    raise self._unsupported
                if not request.needs() <= self._tried:
                    try:
                        reply = await self._send(request)
                    except Unsupported as lack:
                        self._unsupported = lack
                        raise
                    self._tried |= request.needs()
                    return reply
        return await self._send(request)

    async def _send(self, request: Request) -> Reply:
        if request.needs() & {"likelihoods", "completions"}:
            return await Completions(self._client, self._model, {"model": self.name}).generate(request)
        reply = await self._client.complete(request)
        return replace(reply, starts_in_reasoning=True) if self._model.starts_in_reasoning else reply

    async def close(self) -> None:
        if client := vars(self).pop("_client", None):
            _connected.discard(self)
            for other in _connected:
                if other._endpoint.url == self._endpoint.url:
                    self._throttle.hand_over(other._throttle)
            await client.transport.close()
