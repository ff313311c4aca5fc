"""What a service's error means: wait, give up one request, or stop."""

import json
import math
import re
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from vivid_exp.core.errors import RequestError

_QUOTA_CODES = re.compile(
    r"insufficient_quota|credit_balance_exhausted|(usage|spend)_limit_(exceeded|reached)|budget_exceeded|billing_error"
)
_SPENT = re.compile(
    r"credit balance|credits are depleted|insufficient (credit|balance)|usage limits?|spend(ing)? (limit|cap)"
    r"|(budget|key) limit exceeded|\blimit: 0\b",
    re.IGNORECASE,
)
_DAILY = re.compile(r"per[ _-]day|\bdaily\b|\b[RT]PD\b|after 86400 seconds", re.IGNORECASE)
_BY_THE_MINUTE = re.compile(r"per[ _-](min|sec)|\b[RT]PM\b", re.IGNORECASE)
_FILTER_CODES = {"content_filter", "content_policy_violation", "invalid_prompt"}
_FLAGGED = re.compile(r"\bflagged\b|moderation|content (management )?policy", re.IGNORECASE)
_BAD_KEY = re.compile(r"api.key.(is )?(not valid|invalid|expired)|valid api key", re.IGNORECASE)
_BAD_MODEL = re.compile(
    r"(invalid|unknown) model|not a valid model"
    r"|model\b.{,80}(not found|not exist|deprecated|decommissioned|retired|shut down|no longer (available|supported))",
    re.IGNORECASE,
)
TOO_LONG = re.compile(r"context.(length|window|size)|too long|request too large|input token", re.IGNORECASE)
_GATEWAY_TIMEOUTS = (504, 524)  # The model behind the gateway goes on, and may finish the request.


class Kind(Enum):
    UNREACHABLE = auto()
    TIMEOUT = auto()
    PASSING = auto()  # This is any other fault that may soon be over, such as HTTP 500.
    OVERLOADED = auto()
    RATE_LIMIT = auto()
    FILTERED = auto()
    THIS_REQUEST = auto()  # The service will never take this request, but may take others.
    QUOTA = auto()
    KEY = auto()
    UNKNOWN_MODEL = auto()
    PARAMETER = auto()


@dataclass
class Fault(RequestError):
    kind: Kind
    message: str
    wait_s: float = 0.0
    parameter: str | None = None
    status: int | None = None
    billed: bool = False

    @property
    def is_transient(self) -> bool:
        return self.kind in (Kind.UNREACHABLE, Kind.TIMEOUT, Kind.PASSING, Kind.OVERLOADED, Kind.RATE_LIMIT)


def classify(status: int, headers: Mapping[str, str], text: str, parameters: Collection[str]) -> Fault:
    """`text` is the response's body, and `parameters` are the optional ones that the request held."""
    error = _error_object(text)
    said = " ".join(f"{error.get('message') or text} {_upstream_cause(error)}".split())
    codes = {str(error.get("type")), str(error.get("code"))}
    named = [name for name in parameters if name == error.get("param")]
    named += [name for name in parameters if re.search(rf"\b{re.escape(name)}\b", said)]
    rejected = status in (400, 422)

    if status == 402 and ("retry-after" in headers or "in_flight_budget" in text):
        kind = Kind.RATE_LIMIT  # OpenRouter holds credit back for the requests in flight, and soon releases it.
    elif status == 402 or _QUOTA_CODES.search(text) or (status in (400, 403, 422, 429) and _SPENT.search(said)):
        kind = Kind.QUOTA
    elif status == 429 and ("PerDay" in text or (_DAILY.search(said) and not _BY_THE_MINUTE.search(said))):
        kind = Kind.QUOTA  # A daily quota often comes with a wait of seconds, which would be repeated until midnight.
    elif codes & _FILTER_CODES or (status in (400, 403) and _FLAGGED.search(said)):
        kind = Kind.FILTERED
    elif "model_not_found" in codes or status in (404, 405, 410, 501) or 300 <= status < 400:
        kind = Kind.UNKNOWN_MODEL
    elif status in (401, 403) or (rejected and _BAD_KEY.search(text)):
        kind = Kind.KEY
    elif status < 500 and TOO_LONG.search(said) and (status != 429 or "too large" in said):
        kind = Kind.THIS_REQUEST
    elif status == 429:
        kind = Kind.RATE_LIMIT
    elif status in (408, 409) or status >= 500:
        kind = Kind.OVERLOADED if status in (409, 503, 529) else Kind.PASSING
    elif rejected and named:
        kind = Kind.PARAMETER
    else:
        kind = Kind.UNKNOWN_MODEL if _BAD_MODEL.search(said) else Kind.THIS_REQUEST
    return Fault(
        kind,
        f"HTTP {status}: {said[:400]}",
        wait_s=_requested_wait(headers),
        parameter=named[0] if named else None,
        status=status,
        billed=status in _GATEWAY_TIMEOUTS,
    )


def error_inside(
    body: Any, headers: Mapping[str, str], parameters: Collection[str], redact: Callable[[str], str]
) -> Fault | None:
    """A gateway that has begun its response with 200 can report an error only in the body, or in its choice."""
    body = _first_of(body)
    if not isinstance(body, dict):
        return None
    for part in (body, _first_of(body.get("choices"))):
        error = part.get("error") if isinstance(part, dict) else None
        if error:
            code = str(error.get("code")) if isinstance(error, dict) else ""
            status = int(code) if re.fullmatch(r"[45]\d\d", code) else 500
            return classify(status, headers, redact(json.dumps({"error": error})), parameters)
    return None


def _first_of(value: Any) -> Any:
    return value[0] if isinstance(value, list) and value else value


def _error_object(text: str) -> dict[str, Any]:
    try:
        body = _first_of(json.loads(text))  # Gemini wraps its error in a list.
    except ValueError:
        return {}
    error = body.get("error", body) if isinstance(body, dict) else body
    return error if isinstance(error, dict) else {"message": error}


def _upstream_cause(error: dict[str, Any]) -> str:
    """OpenRouter's own message says only that a provider failed."""
    metadata = error.get("metadata")
    raw = metadata.get("raw") if isinstance(metadata, dict) else None
    if not raw:
        return ""
    text = raw if isinstance(raw, str) else json.dumps(raw)
    return f"({_error_object(text).get('message') or text})"


def _requested_wait(headers: Mapping[str, str]) -> float:
    for name, unit_s in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            wait_s = float(headers.get(name, "")) * unit_s
        except ValueError:
            continue
        if math.isfinite(wait_s):
            return wait_s
    try:
        return parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()
    except ValueError:
        return 0.0
