"""The bodies of the chat completions API, to and from our types."""

import json
import logging
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from vivid_exp.core.requests import FIRST_TOKEN_ROOM, TOP_LOGPROBS, Message, Reply, Request, Token, without_system_role
from vivid_exp.data.images import data_url
from vivid_exp.models.faults import Fault, Kind
from vivid_exp.models.http.providers import Provider

log = logging.getLogger(__name__)
Json = dict[str, Any]
_NO_SYSTEM_ROLE = re.compile(
    r"system.{,30}(not |un)(supported|allowed|enabled)|(not |un)support.{,40}system|developer instruction"
    r"|roles must alternate|only user and assistant",
    re.IGNORECASE,
)
_FINISH_REASONS = {
    "stop": "stop|eos|eos_token|end_turn|stop_sequence|complete|",  # Some servers give no reason at all.
    "length": "length|max_(output_)?tokens|model_length|model_context_window_exceeded|repetition",
    "refusal": "refusal",
    "content_filter": "content_filter.*|safety|sensitive|recitation|blocklist|prohibited_content|spii|guardrail.*",
    "error": ".*error|abort(ed)?|cancell?ed|timeout|insufficient_system_resource",
}


class Dialect:
    """How one endpoint wants a request written, as its provider is known to or as its refusals have shown.

    A request is written anew only in ways that leave its meaning, and so its key in the store, as they are.
    """

    def __init__(self, provider: Provider) -> None:
        self.length_field = provider.length_field
        self.merges_system = False
        self._first_token_limit = provider.first_token_limit
        self._most_logprobs = TOP_LOGPROBS

    def to_body(self, request: Request) -> Json:
        """The body holds only what is set, because services reject or silently ignore parameters that they lack."""
        if self.merges_system and request.has_system:
            request = replace(request, messages=without_system_role(request.messages))
        body: Json = {
            "messages": to_messages(request),
            "temperature": request.temperature,
            self.length_field: self._first_token_limit if request.reads_first_token else request.max_tokens,
            "logprobs": True if request.top_logprobs else None,
            "top_logprobs": min(request.top_logprobs, self._most_logprobs) or None,
        }
        if request.schema:
            schema = {"name": "verdict", "strict": True, "schema": json.loads(request.schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return {name: value for name, value in body.items() if value is not None}

    def learn(self, fault: Fault, request: Request) -> None:
        if fault.status not in (400, 422):
            return
        said = f"{fault.parameter} {fault.message}"
        if fault.parameter == "max_tokens" and "max_completion_tokens" in said:
            self.length_field = "max_completion_tokens"
        elif request.has_system and _NO_SYSTEM_ROLE.search(said):
            self.merges_system = True
        elif request.reads_first_token and re.search(r"max_(completion_|output_)?tokens|output limit", said):
            self._first_token_limit = FIRST_TOKEN_ROOM
        elif request.top_logprobs and "logprobs" in said:
            # The refusal is expected to state the service's limit, as a number of one or two digits.
            allowed = [int(n) for n in re.findall(r"(?<![\w.-])\d\d?(?!\.?\w)", said) if 0 < int(n) < TOP_LOGPROBS]
            if allowed and max(allowed) < self._most_logprobs:
                self._most_logprobs = max(allowed)
                log.warning("The service gives the probabilities of only the %d likeliest tokens.", max(allowed))


def optional_parameters(body: Json) -> list[str]:
    """The fields of a body that a service might refuse by name."""
    return [name for name in body if name not in ("model", "messages")]


def to_messages(request: Request) -> list[Json]:
    return [_message(message) for message in request.messages]


def _message(message: Message) -> Json:
    images = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in message.images]
    content = [*images, {"type": "text", "text": message.text}] if images else message.text
    return {"role": message.role, "content": content}


def to_reply(body: Json, finish_reasons: Mapping[str, str]) -> Reply | None:
    """Read a reply, or return None for an unknown finish reason. `finish_reasons` holds the user's additions.

    Raises Fault for a reply that failed, and LookupError, TypeError or AttributeError for a body of another shape.
    """
    choice = body["choices"][0]
    usage = body.get("usage") or {}
    given = choice.get("finish_reason") or ""
    known = (meaning for meaning, names in _FINISH_REASONS.items() if re.fullmatch(names, given.lower()))
    finish = finish_reasons.get(given) or next(known, None)
    if not finish:
        return None
    if finish == "content_filter":
        raise Fault(Kind.FILTERED, f"The service's content filter blocked the reply (`{given}`).")
    if finish == "error":
        raise Fault(Kind.PASSING, f"The service ended the reply with `{given}`.")
    cut_off = finish == "length"
    details = usage.get("prompt_tokens_details") or {}
    if "message" not in choice and "text" in choice:  # The /completions route gives text in place of a message.
        choice = {**choice, "message": {"content": choice["text"]}, "logprobs": None}
    message = (choice.get("message") or {}) if cut_off else choice["message"]
    refused = "refused" if finish == "refusal" else ""
    return Reply(
        text=_text(message.get("content")),
        reasoning=_text(message.get("reasoning") or message.get("reasoning_content")),
        refusal=_text(message.get("refusal")) or refused,
        cut_off=cut_off,
        model=body.get("model") or None,
        engine_version=body.get("system_fingerprint") or None,
        input_tokens=usage.get("prompt_tokens"),
        output_tokens=_billed_output(usage),
        cached_tokens=details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens"),
        cache_write_tokens=details.get("cache_write_tokens") or None,
        tokens=tuple(map(_token, (choice.get("logprobs") or {}).get("content") or ())),
        service_tier=_name(body.get("service_tier")),
        usd=_charged(usage),
        provider=_name(body.get("provider")),
    )


def _name(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def _charged(usage: Json) -> float | None:
    """With the user's own key for a provider, OpenRouter's `cost` is only its fee, and the provider bills the rest."""
    parts = [usage.get("cost")]
    if usage.get("is_byok"):
        parts.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    amounts = [part for part in parts if isinstance(part, int | float) and 0 <= part < math.inf]
    return float(sum(amounts)) if len(amounts) == len(parts) else None


def _billed_output(usage: Json) -> int | None:
    """Gemini is reported to count its thinking, which is paid for, only in the total."""
    written = usage.get("completion_tokens")
    if written is None:
        return None
    total, prompt = usage.get("total_tokens"), usage.get("prompt_tokens")
    return int(max(written, total - prompt) if total and prompt else written)


def _text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(part["text"] for part in content if part["type"] == "text")


def _token(entry: Json) -> Token:
    top = tuple((_token_text(other), _logprob(other)) for other in entry.get("top_logprobs") or ())
    return Token(_token_text(entry), _logprob(entry), top)


def _token_text(entry: Json) -> str:
    # Half a character comes as an escape such as `\xe1`, whose digits are not the reply's.
    return bytes(entry["bytes"]).decode(errors="ignore") if entry.get("bytes") else str(entry["token"])


def _logprob(entry: Json) -> float:
    value = entry["logprob"]
    return float(value) if value is not None and math.isfinite(value) else -9999.0
