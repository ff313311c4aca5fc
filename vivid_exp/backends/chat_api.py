"""The bodies of the chat completions API, to and from our types."""

import math
from typing import Any

from vivid_exp.images import data_url
from vivid_exp.types import Message, Reply, Request, Token


def to_body(request: Request, length_field: str) -> dict[str, Any]:
    """Only what is set: services reject, or silently ignore, parameters that they lack."""
    body = {
        "messages": [_message(message) for message in request.messages],
        "temperature": request.temperature,
        length_field: request.max_tokens,
        "logprobs": True if request.top_logprobs else None,
        "top_logprobs": request.top_logprobs or None,
    }
    return {name: value for name, value in body.items() if value is not None}


def _message(message: Message) -> dict[str, Any]:
    images = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in message.images]
    content = [*images, {"type": "text", "text": message.text}] if images else message.text
    return {"role": message.role, "content": content}


def to_reply(body: dict[str, Any]) -> Reply:
    """Raises LookupError, TypeError or AttributeError for a body of another shape."""
    choice, usage = body["choices"][0], body.get("usage") or {}
    cut_off = choice.get("finish_reason") in ("length", "max_tokens")
    if "message" not in choice and "text" in choice:  # from /completions
        choice = {**choice, "message": {"content": choice["text"]}, "logprobs": None}
    message = (choice.get("message") or {}) if cut_off else choice["message"]
    refused = "refused" if choice.get("finish_reason") == "refusal" else ""
    return Reply(
        text=_text(message.get("content")),
        reasoning=_text(message.get("reasoning") or message.get("reasoning_content")),
        refusal=_text(message.get("refusal")) or refused,
        cut_off=cut_off,
        model=body.get("model") or None,
        engine_version=body.get("system_fingerprint") or None,
        input_tokens=usage.get("prompt_tokens"),
        output_tokens=_billed_output(usage),
        cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
        tokens=tuple(map(_token, (choice.get("logprobs") or {}).get("content") or ())),
    )


def _billed_output(usage: dict[str, Any]) -> int | None:
    """Gemini is reported to count its thinking, which is paid for, only in the total."""
    if (written := usage.get("completion_tokens")) is None:
        return None
    total, prompt = usage.get("total_tokens"), usage.get("prompt_tokens")
    return int(max(written, total - prompt) if total and prompt else written)


def _text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(part["text"] for part in content if part["type"] == "text")


def _token(entry: dict[str, Any]) -> Token:
    top = tuple((_token_text(other), _logprob(other)) for other in entry.get("top_logprobs") or ())
    return Token(_token_text(entry), _logprob(entry), top)


def _token_text(entry: dict[str, Any]) -> str:
    # Half a character comes as an escape such as `\xe1`, whose digits are not the reply's.
    return bytes(entry["bytes"]).decode(errors="ignore") if entry.get("bytes") else str(entry["token"])


def _logprob(entry: dict[str, Any]) -> float:
    value = entry["logprob"]
    return float(value) if value is not None and math.isfinite(value) else -9999.0
