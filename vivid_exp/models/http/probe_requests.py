"""Sending the probes that show which model an address serves. Each has one attempt, so that they stay few."""

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING

from vivid_exp.config.settings import ModelSettings
from vivid_exp.core.errors import RequestError
from vivid_exp.core.requests import Reply, Request
from vivid_exp.models.backend import PayForProbe
from vivid_exp.models.faults import Fault
from vivid_exp.models.limiter import Limiter
from vivid_exp.models.probes import MOST_PROBES, PROBES

if TYPE_CHECKING:
    from vivid_exp.models.http.chat_client import ChatClient

_REFUSALS = (400, 422, 500, 501)


async def send_probes(
    client: "ChatClient", model: ModelSettings, limiter: Limiter, pay: PayForProbe
) -> list[list[Reply]]:
    """The replies to each of the probes. The first goes alone, since a refusal may show how to ask."""
    replies: list[list[Reply]] = [[] for _ in PROBES]
    with_logprobs = "logprobs" not in model.rejects

    def probe(number: int) -> Request:
        request = PROBES[number] if with_logprobs else replace(PROBES[number], top_logprobs=0)
        return replace(request, temperature=None) if "temperature" in model.rejects else request

    async def send(number: int) -> None:
        await limiter.enter()
        try:
            replies[number].append(await pay(probe(number), lambda: client.attempt(probe(number))))
        finally:
            limiter.leave()

    left = MOST_PROBES
    while not replies[0]:
        if left < len(PROBES):
            return replies
        left, body = left - 1, client.body_of(probe(0))
        try:
            await send(0)
        except RequestError as error:
            if not (isinstance(error, Fault) and error.status in _REFUSALS):
                return replies
            if not client.adapts_to(error, probe(0), body):
                if not with_logprobs:
                    return replies
                with_logprobs = False

    # The others go at once, so that they show the noise that batching makes.
    for outcome in await asyncio.gather(*map(send, (1, 0, 1)[:left]), return_exceptions=True):
        if outcome and not isinstance(outcome, RequestError):
            raise outcome
    return replies
