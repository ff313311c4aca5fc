"""A batch's files, through the openai SDK."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from vivid_exp.backends.faults import classify

if TYPE_CHECKING:
    from vivid_exp.backends.transport import Transport


async def upload(transport: "Transport", content: bytes) -> str:
    """Returns the file's id."""
    async with _files(transport) as (files, headers):
        return str((await files.create(file=("requests.jsonl", content), purpose="batch", extra_headers=headers)).id)


async def download(transport: "Transport", file_id: str) -> bytes:
    async with _files(transport) as (files, headers):
        return bytes((await files.content(file_id, extra_headers=headers)).content)


@asynccontextmanager
async def _files(transport: "Transport") -> AsyncIterator[tuple[Any, dict[str, Any]]]:
    import httpx2
    import openai

    # The SDK would send the organisation, project and headers that these hold to any host.
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("OPENAI_")}
    try:
        http = openai.DefaultAsyncHttpxClient(
            follow_redirects=False, trust_env=False, proxy=transport.proxy, verify=httpx2.create_ssl_context()
        )
        client = openai.AsyncOpenAI(
            base_url=transport.url, api_key="none", max_retries=0, timeout=transport.timeout_s, http_client=http
        )
    finally:
        os.environ.update(hidden)
    try:
        yield client.files, {"Authorization": openai.omit} | {k.title(): v for k, v in transport.headers.items()}
    except openai.APIStatusError as error:
        raise classify(error.status_code, error.response.headers, transport.redact(error.response.text), []) from None
    except openai.APIConnectionError as error:
        raise transport.unreachable(error.__cause__ or error) from None
    finally:
        await client.close()
