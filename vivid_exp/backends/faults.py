"""What a service's error means: wait, give up one request, or stop."""

import json
import math
import re
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

_QUOTA_CODES = {
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_usage_limit_exceeded",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
}
_FILTER_CODES = {"content_filter", "content_policy_violation", "invalid_prompt"}
_FLAGGED = re.compile(r"\bflagged\b|moderation|content (management )?policy", re.IGNORECASE)
_SPENT = re.compile(r"credit balance|usage limits?|spend(ing)? limit", re.IGNORECASE)
_BAD_KEY = re.compile(r"api.key.(is )?(not valid|invalid|expired)|valid api key", re.IGNORECASE)
_BAD_MODEL = re.compile(r"(invalid|unknown) model|not a valid model|model\b.{,80}(not found|not exist)", re.I)
_TOO_LONG = re.compile(r"context.(length|window|size)|too long|request too large|input token", re.IGNORECASE)


class Kind(Enum):
    UNREACHABLE = auto()
    PASSING = auto()
    RATE_LIMIT = auto()
    FILTERED = auto()
    THIS_REQUEST = auto()
    QUOTA = auto()
    KEY = auto()
    UNKNOWN_MODEL = auto()
    PARAMETER = auto()


@dataclass
class Fault(Exception):
    kind: Kind
    message: str
    wait_s: float = 0.0
    parameter: str | None = None


def classify(status: int, headers: Mapping[str, str], text: str, parameters: Collection[str]) -> Fault:
    """`parameters` are the optional ones that the request held."""
    error = _error_object(text)
    said = " ".join(str(error.get("message") or text).split())
    codes = {str(error.get("type")), str(error.get("code"))}
    named = [name for name in parameters if name == error.get("param")]
    named += [name for name in parameters if re.search(rf"\b{re.escape(name)}\b", said)]
    rejected = status in (400, 422)
    daily_limit = status == 429 and "PerDay" in text  # Gemini names the quota in the details

    if status == 402 or codes & _QUOTA_CODES or daily_limit or (rejected and _SPENT.search(said)):
        kind = Kind.QUOTA
    elif codes & _FILTER_CODES or (status in (400, 403) and _FLAGGED.search(said)):
        kind = Kind.FILTERED
    elif "model_not_found" in codes or status in (404, 405, 410, 501) or 300 <= status < 400:
        kind = Kind.UNKNOWN_MODEL
    elif status in (401, 403) or (rejected and _BAD_KEY.search(text)):
        kind = Kind.KEY
    elif status < 500 and _TOO_LONG.search(said) and (status != 429 or "too large" in said):
        kind = Kind.THIS_REQUEST
    elif status == 429:
        kind = Kind.RATE_LIMIT
    elif status in (408, 409) or status >= 500:
        kind = Kind.PASSING
    elif rejected and named:
        kind = Kind.PARAMETER
    else:
        kind = Kind.UNKNOWN_MODEL if _BAD_MODEL.search(said) else Kind.THIS_REQUEST
    return Fault(kind, f"HTTP {status}: {said[:400]}", _requested_wait(headers), next(iter(named), None))


def _error_object(text: str) -> dict[str, Any]:
    try:
        body = json.loads(text)
    except ValueError:
        return {}
    if isinstance(body, list) and body:  # Gemini
        body = body[0]
    error = body.get("error", body) if isinstance(body, dict) else body
    return error if isinstance(error, dict) else {"message": error}


def _requested_wait(headers: Mapping[str, str]) -> float:
    for name, unit_s in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            if math.isfinite(wait := float(headers.get(name, "")) * unit_s):
                return wait
        except ValueError:
            continue
    try:
        return parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()
    except ValueError:
        return 0.0
