"""A model behind any OpenAI-compatible endpoint."""

import asyncio
import logging
import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from vivid_exp.config.secrets import split_keys, without_last_slash
from vivid_exp.config.settings import ModelSettings
from vivid_exp.core.errors import (
    ConfigError,
    ModelGone,
    ModelNotFound,
    RequestError,
    RequestFailed,
    RunStopped,
    Unsupported,
)
from vivid_exp.core.requests import Capability, Message, Price, Reply, Request
from vivid_exp.core.text import digest
from vivid_exp.models.backend import Address, Backend, PayForProbe
from vivid_exp.models.costs import find_price
from vivid_exp.models.faults import Fault, Kind
from vivid_exp.models.http import servers
from vivid_exp.models.http.completions import Completions
from vivid_exp.models.http.probe_requests import ProbeSender
from vivid_exp.models.http.providers import UNKNOWN_PROVIDER, find_endpoint
from vivid_exp.models.limiter import AdaptiveLimiter
from vivid_exp.models.probes import PROBES, Evidence
from vivid_exp.models.retries import Retries

if TYPE_CHECKING:
    from vivid_exp.models.http.chat_client import ChatClient

log = logging.getLogger(__name__)
_LISTING_TIMEOUT_S = 30
_GREETING = Request((Message("user", "Hi"),), max_tokens=16)


class HostedBackend(Backend):
    def __init__(self, model: ModelSettings, key: str) -> None:
        self.name = str(model.name)
        self._model = model
        self._key = key
        self._endpoint = endpoint = find_endpoint(model, key)
        self._timeout_s = model.timeout_s or 300
        self._limiter = AdaptiveLimiter(model.concurrency, model.requests_per_minute, self._timeout_s)
        # HTTP calls go through these. A batch backend keeps them for its uploads and polls, and replaces `retries`.
        self._call_retries = Retries(f"{self.name} at {endpoint.shown_url}", model.max_attempts, self._limiter)
        self.retries = self._call_retries
        self._evidence = Evidence()
        offered: list[Capability] = ["images", "logprobs"]
        if endpoint.provider.honours_schemas:
            offered.append("schemas")
        if endpoint.provider is UNKNOWN_PROVIDER:  # An unknown endpoint may be a vLLM server.
            offered += ["likelihoods", "completions"]
        self.capabilities = frozenset(capability for capability in offered if capability not in model.rejects)
        reported = bool(re.match(endpoint.provider.ignores_temperature, self.name))
        self.ignores_temperature = reported if model.ignores_temperature is None else model.ignores_temperature
        self.identity = {
            "engine": "api",
            "name": model.name,
            "base_url": without_last_slash(model.same_as or endpoint.url),
            "chat_template_kwargs": model.chat_template_kwargs,
            "extra_body": split_keys(model.extra_body)[0],
            "starts_in_reasoning": model.starts_in_reasoning,
            "start_token": model.start_token,
            "revision": model.revision,
            "routing_headers": endpoint.routing_headers(model.neutral_headers),
        }
        self.address = self._address()
        self.service_tier = model.extra_body.get("service_tier")
        self._is_served = False  # This is true once the server's description or a probe shows that it has the model.
        self._unusable_listing: RequestFailed | None = None  # Asking again would give the same endless response.
        self._trying_capability = asyncio.Lock()
        self._tried: set[Capability] = set()  # A request that needed each of these has had a reply.
        self._unsupported: Unsupported | None = None

    def _address(self) -> Address | None:
        """None for a provider's model, since its replies name their snapshot, also through a gateway.

        Any other server may give the same name to another model tomorrow.
        """
        model = self._model
        endpoint = self._endpoint
        secrets = endpoint.secret_headers(model.neutral_headers) | split_keys(model.extra_body)[1]
        is_providers = endpoint.serves_providers_model(self.name) and not (secrets or model.same_as)
        if endpoint.is_official or is_providers:
            return None
        hashed = digest(secrets)[:12] if secrets else ""
        return Address(endpoint.shown_url, hashed, bool(model.same_as), has_revision=bool(model.revision))

    @cached_property
    def price(self) -> Price | None:
        return find_price(self._model, self._endpoint.provider.price_list)

    @cached_property
    def _client(self) -> "ChatClient":
        from vivid_exp.models.http.chat_client import ChatClient

        return ChatClient(self._endpoint, self._model, self._key, self._call_retries, self._timeout_s)

    @cached_property
    def _completions(self) -> Completions:
        return Completions(self._client, self._model, self._model.start_token)

    def expect(self, items: int) -> None:
        self._limiter.expect(items)

    def use_evidence(self, evidence: Evidence) -> None:
        self._evidence = evidence

    async def describe(self) -> Evidence | None:
        try:
            async with asyncio.timeout(min(_LISTING_TIMEOUT_S, self._timeout_s)):
                listed = await self._list_models()
        except RequestFailed as failure:
            self._unusable_listing = failure
            return None
        except (RequestError, TimeoutError):
            return None
        evidence = await servers.describe(self._client, self.name, listed or {})
        self._is_served |= bool(evidence.weights)
        return evidence

    async def probe(self, pay: PayForProbe, most: int) -> list[list[Reply]]:
        replies = await ProbeSender(self._client, self._model, self._limiter, pay).send_both(most)
        self._is_served |= bool(replies)
        if self._model.router:  # The name in a router's replies says nothing about a version.
            return [[replace(reply, model=None) for reply in of_probe] for of_probe in replies]
        return replies

    async def repeat_last_probe(self, pay: PayForProbe, with_logprobs: bool) -> Reply | None:
        sender = ProbeSender(self._client, self._model, self._limiter, pay)
        return await sender.send_one(len(PROBES) - 1, with_logprobs)

    async def check(self) -> None:
        await self._check(always_probe=False)

    async def check_served(self) -> None:
        await self._check(always_probe=True)  # A gateway's list goes on naming a model that is retired.

    async def _check(self, always_probe: bool) -> None:
        try:
            if self._unusable_listing:
                raise self._unusable_listing
            listed = await self._call_retries.run(self._list_models)
            if listed is None:
                await self._check_path()
            if not self._evidence.server and not self._endpoint.serves_providers_model(self.name):
                self._evidence = await servers.describe(self._client, self.name, listed or {})
            # Lists omit aliases and deployments, and a key may be barred from the list alone.
            # A tiny request settles it, and is free if it fails.
            is_unlisted = listed is not None and self.name not in listed
            if (always_probe or is_unlisted) and not self._is_served:
                with suppress(RequestFailed):
                    await self._client.with_retries(self._client.complete, _GREETING)
            if date := (listed or {}).get(self.name, {}).get("shutdown_date"):
                log.warning("%s shuts down on %s.", self.name, date)
        except ModelNotFound as stop:
            raise ModelGone(str(stop)) from None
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
        """Return the endpoint's models by name, or None if it answers but keeps no list."""
        try:
            listing = await self._client.connection.send(path)
            return {str(entry["id"]).removeprefix("models/"): entry for entry in listing["data"]}
        except (LookupError, TypeError):
            return None
        except Fault as fault:
            if fault.kind in (Kind.UNREACHABLE, Kind.TIMEOUT):
                raise
            return {} if fault.kind in (Kind.KEY, Kind.QUOTA) else None

    async def generate(self, request: Request) -> Reply:
        """Only a reply can show what an endpoint lacks, so the first request with a new need goes alone."""
        if not request.needs() <= self._tried:
            async with self._trying_capability:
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
        reply = await self._ask(request)
        if self._model.starts_in_reasoning and request.is_chat:
            return replace(reply, starts_in_reasoning=True)
        return reply

    async def _ask(self, request: Request) -> Reply:
        if not request.is_chat:
            return await self._completions.generate(request, {"model": self.name})
        return await self._client.complete(request)

    async def close(self) -> None:
        vars(self).pop("_completions", None)
        if client := vars(self).pop("_client", None):
            await client.connection.close()
