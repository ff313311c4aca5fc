"""Sending the probes that show which model an address serves. Each has one attempt, so that they stay few."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from vivid_exp.config.settings import ModelSettings
from vivid_exp.core.errors import RequestError
from vivid_exp.core.requests import Reply, Request
from vivid_exp.models.backend import PayForProbe
from vivid_exp.models.faults import Fault
from vivid_exp.models.limiter import Limiter
from vivid_exp.models.probes import PROBES

if TYPE_CHECKING:
    from vivid_exp.models.http.chat_client import ChatClient

_REFUSALS = (400, 422, 500, 501)


class ProbeSender:
    def __init__(self, client: "ChatClient", model: ModelSettings, limiter: Limiter, pay: PayForProbe) -> None:
        self._client = client
        self._model = model
        self._limiter = limiter
        self._pay = pay

    async def send_both(self, most: int) -> list[list[Reply]]:
        """The replies to each of the probes. The first goes alone, since a refusal may show how to ask."""
        first = None
        with_logprobs = "logprobs" not in self._model.rejects
        while not first:
            if most < len(PROBES):
                return []
            most -= 1
            request = self._request(0, with_logprobs)
            body = self._client.body_of(request)
            try:
                first = await self._send(request)
            except RequestError as error:
                if not (isinstance(error, Fault) and error.status in _REFUSALS):
                    return []
                if not self._client.adapts_to(error, request, body):
                    if not with_logprobs:
                        return []
                    with_logprobs = False
        # The first probe is repeated together with the second. The repeat may then meet another replica or be
        # batched, and so shows how much the server's replies vary.
        numbers = (0, 1) if most > 1 else (1,)
        *repeats, second = await asyncio.gather(*(self.send_one(number, with_logprobs) for number in numbers))
        if not second:
            return []
        return [[first, *filter(None, repeats)], [second]]

    async def send_one(self, number: int, with_logprobs: bool) -> Reply | None:
        with suppress(RequestError):
            return await self._send(self._request(number, with_logprobs))
        return None

    def _request(self, number: int, with_logprobs: bool) -> Request:
        request = PROBES[number] if with_logprobs else replace(PROBES[number], top_logprobs=0)
        return replace(request, temperature=None) if "temperature" in self._model.rejects else request

    async def _send(self, request: Request) -> Reply:
        await self._limiter.enter()
        try:
            return await self._pay(request, lambda: self._client.attempt(request))
        finally:
            self._limiter.leave()
