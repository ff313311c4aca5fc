"""JSON over HTTP to one endpoint, through the openai SDK's raw calls."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from vivid_exp.backends.endpoints import Endpoint
from vivid_exp.backends.faults import Fault, Kind, classify


@contextmanager
def _openai_variables_hidden() -> Iterator[None]:
    """The SDK would send the organisation, project and headers that they hold to any host."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("OPENAI_")}
    try:
        yield
    finally:
        os.environ.update(hidden)


class Transport:
    def __init__(self, endpoint: Endpoint, headers: Mapping[str, str], timeout_s: float) -> None:
        self._secrets = [endpoint.api_key, *headers.values()]
        self._headers: dict[str, Any] = dict(headers)
        if not endpoint.api_key:
            self._headers["Authorization"] = openai.omit
        # Clusters often set a proxy, which cannot reach this machine's loopback.
        on_loopback = urlsplit(endpoint.url).hostname in ("localhost", "127.0.0.1", "::1")

        def connect() -> openai.AsyncOpenAI:
            return openai.AsyncOpenAI(
                base_url=endpoint.url,
                api_key=endpoint.api_key or "none",
                max_retries=0,
                timeout=httpx2.Timeout(timeout_s, connect=min(timeout_s, 15)),
                http_client=openai.DefaultAioHttpClient(follow_redirects=False, trust_env=not on_loopback),
            )

        if endpoint.provider == "openai" and endpoint.key_variable == "OPENAI_API_KEY":
            self._client = connect()
        else:
            with _openai_variables_hidden():
                self._client = connect()

    async def send(self, path: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """GET, or POST with a body. Raises Fault."""
        parameters = [name for name in body or () if name not in ("model", "messages")]
        with self._as_faults(parameters):
            if body is None:
                response = await self._client.get(path, cast_to=httpx2.Response, options={"headers": self._headers})
            else:
                response = await self._client.post(
                    path,
                    cast_to=httpx2.Response,
                    content=json.dumps(body).encode(),
                    options={"headers": {**self._headers, "Content-Type": "application/json"}},
                )
        try:
            received = response.json()
        except ValueError:
            received = None
        if not isinstance(received, dict):
            raise Fault(Kind.PASSING, f"The reply is not a JSON object: {self._redact(response.text)[:80]!r}")
        if failure := received.get("error"):  # gateways pass on an upstream error with status 200
            code = failure.get("code") if isinstance(failure, dict) else None
            status = code if isinstance(code, int) else 500
            raise classify(status, response.headers, self._redact(response.text), parameters)
        return received

    async def upload(self, content: bytes) -> str:
        """A batch's requests. Returns the file's id."""
        with self._as_faults([]):
            file = ("requests.jsonl", content)
            return (await self._client.files.create(file=file, purpose="batch", extra_headers=self._headers)).id

    async def download(self, file_id: str) -> bytes:
        with self._as_faults([]):
            return (await self._client.files.content(file_id, extra_headers=self._headers)).content

    @contextmanager
    def _as_faults(self, parameters: list[str]) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            text = self._redact(error.response.text)
            raise classify(error.status_code, error.response.headers, text, parameters) from None
        except openai.APIConnectionError as error:
            detail = self._redact(str(error.__cause__ or "") or error.message)
            raise Fault(Kind.UNREACHABLE, f"No reply: {detail}") from None

    def _redact(self, text: str) -> str:
        # Local servers are often given a dummy key such as `x`, which must not garble the message.
        for secret in self._secrets:
            text = text.replace(secret, "[key]") if len(secret) > 5 else text
        return text

    async def close(self) -> None:
        await self._client.close()
