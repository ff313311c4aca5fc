"""What a server of the user's own says about itself, and about the model that it serves."""

import asyncio
import re
from typing import TYPE_CHECKING, Any

from vivid_exp.core.errors import RequestError
from vivid_exp.core.text import digest
from vivid_exp.models.probes import Evidence

if TYPE_CHECKING:
    from vivid_exp.models.http.chat_client import ChatClient

VLLM, LLAMA_CPP, OLLAMA, OTHER = "vllm", "llama.cpp", "ollama", "other"
CONTEXT_REMEDIES = {
    VLLM: "Raise vLLM's --max-model-len.",
    LLAMA_CPP: "Raise llama-server's --ctx-size, which its parallel slots may share.",
    OLLAMA: "Raise Ollama's num_ctx in the Modelfile, or set OLLAMA_CONTEXT_LENGTH for the server.",
    OTHER: "Raise the server's context length: num_ctx or OLLAMA_CONTEXT_LENGTH for Ollama, --ctx-size for llama.cpp.",
}
_TIMEOUT_S = 30


async def describe(client: "ChatClient", name: str, listed: dict[str, Any]) -> Evidence:
    """`listed` has the entries of the server's list of models, by name."""
    entry = listed.get(name) or listed.get(f"{name}:latest") or {}
    owners = {str(model.get("owned_by")) for model in listed.values()}
    # vLLM and llama.cpp give the time of their start or of the request as `created`, so it says nothing there.
    said = {"root": entry.get("root"), "parent": entry.get("parent")}
    if owners == {"vllm"}:
        return _evidence(VLLM, said)
    if owners == {"llamacpp"}:
        properties = await ask(client, "/props")
        shape = entry.get("meta") or {}
        said = {key: shape.get(key) for key in ("n_params", "size")} | {"path": properties.get("model_path")}
        return _evidence(LLAMA_CPP, said)
    if "library" in owners or (listed and all(":" in model for model in listed)):
        shown = await ask(client, "/api/show", {"model": name})
        if "modelfile" in shown:
            return Evidence(server=OLLAMA, weights=_ollama_weights(shown))
        if "library" in owners:  # This is Ollama behind a gateway that hides its own routes, so its date must serve.
            said["created"] = entry.get("created")
    return _evidence(OTHER, said)


def _evidence(server: str, said: dict[str, Any]) -> Evidence:
    return Evidence(server=server, statement={key: digest(value)[:16] for key, value in said.items() if value})


def _ollama_weights(shown: dict[str, Any]) -> str | None:
    """Ollama names its files by their hashes. Sampling and context length are no part of the model."""
    blobs = re.findall(r"^(?:FROM|ADAPTER) .*sha256[-:](\w+)\s*$", str(shown["modelfile"]), re.MULTILINE)
    stops = sorted(re.findall(r"^stop\s+(.*)$", str(shown.get("parameters")), re.MULTILINE))
    wording = [shown.get(key) for key in ("template", "system", "messages", "renderer", "parser")]
    return digest([blobs, stops, wording]) if blobs else None


async def ask(client: "ChatClient", path: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
    """Asks a route that the server may lack, or a gateway may hide. The reply is then empty."""
    try:
        async with asyncio.timeout(_TIMEOUT_S):
            return await client.connection.send(client.root + path, body)
    except (RequestError, TimeoutError):
        return {}
