"""One endpoint, reached through the openai SDK. Every failure leaves here as a Fault with no secret in it."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from urllib.parse import urlsplit
from urllib.request import getproxies

import aiohttp
import httpx2
import openai

from vivid_exp.config.secrets import SECRET_HEADER, redacted
from vivid_exp.core.errors import ConfigError, RequestFailed
from vivid_exp.models.faults import Fault, Kind, classify, error_inside
from vivid_exp.models.http.chat_api import Json, optional_parameters
from vivid_exp.models.http.providers import Endpoint, headers_from_openai_variables

log = logging.getLogger(__name__)


class Connection:
    def __init__(self, endpoint: Endpoint, timeout_s: float, secrets: Sequence[str] = ()) -> None:
        self._timeout_s = timeout_s
        passwords = (urlsplit(f"//{proxy.rpartition('//')[2]}").password or "" for proxy in _proxies())
        self._secrets = [endpoint.api_key, *endpoint.headers.values(), *passwords, *secrets]
        # The SDK would send the headers in OpenAI's variables to any host. The endpoint has those that may go to it.
        self._headers: Json = {name.title(): openai.omit for name in headers_from_openai_variables()}
        self._headers["Authorization"] = f"Bearer {endpoint.api_key}" if endpoint.api_key else openai.omit
        self._headers |= {name.title(): value for name, value in endpoint.headers.items()}
        self._sdk = _make_client(endpoint)

    async def send(self, path: str, body: Json | None = None) -> Json:
        """Send a GET, or a POST if there is a body. `path` may be a whole URL."""
        parameters = optional_parameters(body or {})
        options: openai.RequestOptions = {"headers": self._headers}
        async with self._as_faults(parameters):
            if body is None:
                response = await self._sdk.get(path, cast_to=httpx2.Response, options=options)
            else:  # The body is sent as ASCII, because the SDK cannot encode a lone surrogate, which data may hold.
                content = json.dumps(body).encode()
                response = await self._sdk.post(path, cast_to=httpx2.Response, content=content, options=options)
        try:
            received = json.loads(response.text)
        except ValueError:
            received = None
        if fault := error_inside(received, response.headers, parameters, self.redact):
            raise fault
        if not isinstance(received, dict):
            raise Fault(
                Kind.PASSING, f"The reply is not a JSON object: {self.redact(response.text)[:80]!r}", billed=True
            )
        return received

    async def upload(self, content: bytes) -> str:
        """Returns the file's id."""
        async with self._as_faults(()):
            file = ("requests.jsonl", content)
            return (await self._sdk.files.create(file=file, purpose="batch", extra_headers=self._headers)).id

    async def download(self, file_id: str) -> bytes:
        async with self._as_faults(()):
            return (await self._sdk.files.content(file_id, extra_headers=self._headers)).content

    @asynccontextmanager
    async def _as_faults(self, parameters: Collection[str]) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._timeout_s):  # The SDK's own limit starts anew with every byte.
                yield
        except openai.APIStatusError as error:
            response = error.response
            raise classify(response.status_code, response.headers, self.redact(response.text), parameters) from None
        except (openai.APIConnectionError, aiohttp.ClientError) as error:
            cause = error.__cause__ or error
            if isinstance(cause, RequestFailed):  # The SDK has wrapped the error that _LimitedBody raised.
                cause.billed = True
                raise cause from None
            reason = self.redact(str(cause) or repr(cause))
            raise Fault(Kind.UNREACHABLE, f"No reply: {reason}", billed=_had_connected(error)) from None
        except TimeoutError:
            raise Fault(
                Kind.TIMEOUT, f"No reply: it took over {self._timeout_s:g} s (timeout_s)", billed=True
            ) from None

    def redact(self, text: str) -> str:
        return redacted(text, self._secrets)

    async def close(self) -> None:
        await self._sdk.close()


def _had_connected(error: BaseException) -> bool:
    """The SDK gives one error for a connection that was never made and for one that broke, so its causes are read."""
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError | aiohttp.ClientHttpProxyError):
        return False
    return error.__cause__ is None or _had_connected(error.__cause__)


class _LimitedBody(httpx2.AsyncByteStream):
    def __init__(self, body: httpx2.AsyncByteStream, megabytes: int) -> None:
        self._body = body
        self._megabytes = megabytes

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._body:
            size += len(chunk)
            if size > self._megabytes * 1e6:
                raise RequestFailed(f"The response is longer than the limit of {self._megabytes:,} MB.")
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()


async def _limit_body(response: httpx2.Response) -> None:
    """A body without end would fill the memory. Token probabilities and a batch's file need more room than text."""
    if "/files" in response.request.url.path:
        megabytes = 2000
    elif b'logprobs": ' in response.request.content:
        megabytes = 200
    else:
        megabytes = 16
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _LimitedBody(response.stream, megabytes)


def _make_client(endpoint: Endpoint) -> openai.AsyncOpenAI:
    try:
        http = openai.DefaultAioHttpClient(
            follow_redirects=False,
            event_hooks={"response": [_limit_body]},
            trust_env=_may_use_a_proxy(endpoint),
            verify=httpx2.create_ssl_context() if endpoint.url.startswith("https") else False,
            limits=httpx2.Limits(max_connections=1 << 16),  # The limiter decides how many are open.
        )
        timeout = httpx2.Timeout(None, connect=15)
        return openai.AsyncOpenAI(base_url=endpoint.url, api_key="-", max_retries=0, timeout=timeout, http_client=http)
    except (ValueError, OSError, httpx2.InvalidURL) as error:
        raise ConfigError(
            f"Cannot set up a connection to {endpoint.shown_url}: {error}. "
            "Check HTTPS_PROXY, NO_PROXY and SSL_CERT_FILE."
        ) from None


def _may_use_a_proxy(endpoint: Endpoint) -> bool:
    """A cluster's proxy cannot reach this machine's loopback, and it could read a key that goes over plain HTTP."""
    address = urlsplit(endpoint.url)
    if address.hostname in ("localhost", "127.0.0.1", "::1"):
        return False
    exposed = address.scheme == "http" and (endpoint.api_key or any(map(SECRET_HEADER.search, endpoint.headers)))
    if exposed and _proxies():
        log.info(
            "%s is reached without the proxy, which could read a key that is sent over plain HTTP.", endpoint.shown_url
        )
    return not exposed


def _proxies() -> list[str]:
    return [proxy for scheme, proxy in getproxies().items() if scheme in ("http", "https", "all")]
