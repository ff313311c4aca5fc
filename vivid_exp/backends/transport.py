"""JSON over HTTP to one endpoint. Through aiohttp itself: the openai SDK on top of it takes four times the CPU."""

import json
import os
import urllib.request
from collections.abc import Mapping
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from vivid_exp.backends.endpoints import Endpoint
from vivid_exp.backends.faults import Fault, Kind, classify
from vivid_exp.version import __version__


class Transport:
    def __init__(self, endpoint: Endpoint, headers: Mapping[str, str], timeout_s: float) -> None:
        self.url, self.timeout_s = endpoint.url, timeout_s
        given = {**_openai_headers(endpoint), **headers}
        self._secrets = [endpoint.api_key, *given.values()]
        usual = {"user-agent": f"vivid-exp/{__version__}", "accept": "application/json"}
        usual |= {"authorization": f"Bearer {endpoint.api_key}"} if endpoint.api_key else {}
        self.headers = usual | {name.lower(): value for name, value in given.items()}
        self.proxy = _proxy_for(endpoint.url)

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        checks: Any = True
        if self.url.startswith("https"):
            import httpx2

            checks = httpx2.create_ssl_context()  # the certificates that the SDK trusts
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=checks),
            headers=self.headers | {"content-type": "application/json"},
            timeout=aiohttp.ClientTimeout(self.timeout_s, sock_connect=min(self.timeout_s, 15)),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=self.proxy,
        )

    async def send(self, path: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """GET, or POST with a body. `path` may be a whole URL. Raises Fault."""
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        url = self.url + path if path.startswith("/") else path
        try:
            async with self._session.request(method, url, data=data, allow_redirects=False) as response:
                text = (await response.read()).decode(errors="replace")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise self.unreachable(error) from None
        try:
            received = json.loads(text)
        except ValueError:
            received = None
        status = response.status
        if status < 300:
            if not isinstance(received, dict):
                raise Fault(Kind.PASSING, f"The reply is not a JSON object: {self.redact(text)[:80]!r}")
            if not (failure := received.get("error")):
                return received
            code = failure.get("code") if isinstance(failure, dict) else None  # a gateway passes it on with 200
            status = code if isinstance(code, int) else 500
        parameters = [name for name in body or () if name not in ("model", "messages")]
        raise classify(status, response.headers, self.redact(text), parameters)

    def unreachable(self, error: BaseException) -> Fault:
        timed_out = isinstance(error, TimeoutError) and not str(error)
        detail = f"it took over {self.timeout_s:g} s (timeout_s)" if timed_out else str(error) or repr(error)
        return Fault(Kind.UNREACHABLE, f"No reply: {self.redact(detail)}")

    def redact(self, text: str) -> str:
        # Local servers are often given a dummy key such as `x`, which must not garble the message.
        for secret in [*self._secrets, urlsplit(self.proxy or "").password or ""]:
            text = text.replace(secret, "[key]") if len(secret) > 5 else text
        return text

    async def close(self) -> None:
        if session := vars(self).pop("_session", None):
            await session.close()


def _openai_headers(endpoint: Endpoint) -> dict[str, str]:
    """Those that OpenAI's SDK takes from the environment. They go only where its key does."""
    if (endpoint.provider, endpoint.key_variable) != ("openai", "OPENAI_API_KEY"):
        return {}
    lines = (line.partition(":") for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines())
    found = {
        "OpenAI-Organization": os.getenv("OPENAI_ORG_ID", ""),
        "OpenAI-Project": os.getenv("OPENAI_PROJECT_ID", ""),
    }
    found |= {name.strip(): value.strip() for name, _, value in lines}
    return {name: value for name, value in found.items() if value}


def _proxy_for(url: str) -> str | None:
    """Clusters often set one, which cannot reach this machine's loopback."""
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    if parts.hostname in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(parts.netloc):
        return None
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
