"""Asking Ollama through its own routes. Its OpenAI routes cannot set all sampling options, or forbid cutting."""

from dataclasses import replace
from typing import TYPE_CHECKING

from vivid_exp.core.requests import Reply, Request
from vivid_exp.models.http.chat_api import Json

if TYPE_CHECKING:
    from vivid_exp.models.http.chat_client import ChatClient

_NEUTRAL_SAMPLING = {
    "top_k": 0,
    "top_p": 1.0,
    "min_p": 0.0,
    "typical_p": 1.0,
    "repeat_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
}
_SAME_NAME = ("model", "logprobs", "top_logprobs", "tools", "keep_alive", "think", "format")


async def generate(client: "ChatClient", request: Request) -> Reply:
    async def send(body: Json) -> Json:
        path = "/api/generate" if request.plain else "/api/chat"
        return _as_completion(await client.connection.send(client.root + path, _native_body(body, request)))

    reply = await client.complete(request, send=send)
    return replace(reply, prompt_format="plain") if request.plain else reply


def _native_body(body: Json, request: Request) -> Json:
    """`body` is that of a chat completion. What Ollama has no field for is one of its options, such as `num_ctx`."""
    rest = dict(body)
    native = {name: rest.pop(name) for name in _SAME_NAME if name in rest}
    native |= {"stream": False, "truncate": False, "shift": False}
    messages = rest.pop("messages")
    if request.plain:
        native |= {"prompt": request.text, "raw": True}
        if request.stop:
            rest["stop"] = list(request.stop)
    else:
        native["messages"] = list(map(_native_message, messages))
    effort = rest.pop("reasoning_effort", None) or (rest.pop("reasoning", None) or {}).get("effort")
    if effort:
        native["think"] = False if effort == "none" else effort
    if wanted := rest.pop("response_format", None):
        native["format"] = wanted["json_schema"]["schema"] if wanted["type"] == "json_schema" else "json"
    rest.pop("chat_template_kwargs", None)
    if "max_tokens" in rest:
        rest["num_predict"] = rest.pop("max_tokens")
    options = rest.pop("options", {})
    return native | {"options": _NEUTRAL_SAMPLING | rest | options}


def _native_message(message: Json) -> Json:
    if isinstance(message["content"], str):
        return message
    *images, text = message["content"]
    encoded = [image["image_url"]["url"].partition(",")[2] for image in images]
    return {"role": message["role"], "content": text["text"], "images": encoded}


def _as_completion(received: Json) -> Json:
    said = received.get("message") or {"content": received.get("response"), "thinking": received.get("thinking")}
    choice = {
        "message": {"content": said.get("content"), "reasoning": said.get("thinking")},
        "finish_reason": received.get("done_reason") if received.get("done") else "error",
        "logprobs": {"content": received.get("logprobs")},
    }
    usage = {"prompt_tokens": received.get("prompt_eval_count"), "completion_tokens": received.get("eval_count")}
    return {"model": received.get("model"), "choices": [choice], "usage": usage}
