"""What providers and gateways are reported to do, each played by a scripted endpoint."""

import json
import shutil
import threading
import time
from pathlib import Path

import pytest
from endpoint import completion, error, first_token
from helpers import column

from vivid_exp.config.settings import ModelSettings
from vivid_exp.core.requests import Message, Request
from vivid_exp.models.costs import find_price, highest_cost
from vivid_exp.models.faults import Kind, classify

pytestmark = pytest.mark.usefixtures("quick_retries")
LOGPROB = ("swordsman_imp", "task.data=sample", "task.mode=logprob", "limit=4")


@pytest.mark.parametrize(
    "too_short",
    [
        error(400, "Could not finish the message because max_tokens or model output limit was reached."),
        error(400, "Invalid 'max_output_tokens': expected 16 or more, and got 1.", param="max_output_tokens"),
    ],
)
@pytest.mark.parametrize(
    "too_many",
    [
        error(400, "Invalid value for 'top_logprobs': must be less than or equal to 5.", param="top_logprobs"),
        error(400, "gpt-5.4 takes logprobs in the range [0, 5], not 20."),
    ],
)
def test_token_probabilities_are_asked_for_within_the_services_limits(lab, too_short, too_many):
    def script(call):
        if call.body["top_logprobs"] > 5:
            return too_many
        return too_short if call.body["max_tokens"] < 16 else first_token({"B": 0.6, "A": 0.2})

    lab.model.script = script
    result = lab.task(*LOGPROB)
    assert column(result, "distribution") == [pytest.approx([0.25, 0.75, 0, 0])] * 4
    assert (lab.model.calls[-1].body["top_logprobs"], lab.requests()) == (5, (4 + 2, 0))
    assert (lab.task(*LOGPROB).complete, lab.requests()) == (True, (0, 0))


def test_openai_is_never_sent_a_limit_of_one_token(lab, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", lab.model.url)
    monkeypatch.setenv("OPENAI_API_KEY", "openai-key")
    lab.model.script = lambda call: first_token({"B": 0.6})
    assert lab.task(*LOGPROB, "model=gpt_6_luna").complete
    assert {call.body["max_completion_tokens"] for call in lab.model.calls} == {16}


def test_a_token_limit_of_the_users_own_is_never_raised(lab):
    lab.model.script = lambda call: error(400, "max_tokens must be at least 16.")
    assert "Change model.max_tokens" in lab.run("model.max_tokens=1").summary["stopped"]


def with_error(status, message):
    body = completion("Biết ơn.")
    body["choices"][0]["error"] = {"code": status, "message": message}
    return body


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        *((completion("Biết ơn.", reason), "ok") for reason in ("eos", "end_turn", "STOP", None)),
        *((completion("Biết", reason), "truncated") for reason in ("model_length", "repetition", "MAX_TOKENS")),
        *((completion("Biết", reason), "filtered") for reason in ("sensitive", "SAFETY", "content_filter: RECITATION")),
        *((completion("Biết", reason), "model_failed") for reason in ("network_error", "abort", "tool_calls", "odd")),
        (with_error(502, "The provider disconnected."), "model_failed"),
        (with_error("403", "The input was flagged."), "filtered"),
        ({**completion("Biết ơn."), "error": "upstream failed"}, "model_failed"),
    ],
)
def test_only_a_whole_reply_is_a_good_answer(lab, reply, status):
    lab.model.script = lambda call: reply
    result = lab.run("limit=1", "model.max_attempts=2")
    assert (column(result, "status"), result.complete) == ([status], status in ("ok", "truncated"))


def test_an_unknown_finish_reason_is_named_and_the_user_can_say_what_it_means(lab):
    lab.model.script = lambda call: completion("Biết ơn.", "done_writing")
    (message,) = lab.run().summary["errors"]
    assert lab.requests() == (3, 0)
    assert column(lab.run(message.split("'")[1]), "status") == ["ok"] * 3


@pytest.mark.parametrize(
    ("status", "said", "headers", "kind"),
    [
        (429, {"message": "Your project has exceeded its monthly spending cap."}, {}, Kind.QUOTA),
        (429, {"message": "Your prepayment credits are depleted."}, {}, Kind.QUOTA),
        (429, {"message": "Quota exceeded for metric: free_tier_requests, limit: 0, model: x"}, {}, Kind.QUOTA),
        (429, {"message": "Stop.", "details": {"error_code": "enforced_spend_limit_reached"}}, {}, Kind.QUOTA),
        (
            429,
            {"message": "Rate limit reached on requests per day (RPD). Try in 8s."},
            {"retry-after": "8"},
            Kind.QUOTA,
        ),
        (429, {"message": "Rate limit exceeded: free-models-per-day"}, {}, Kind.QUOTA),
        (403, {"message": "Budget limit exceeded"}, {}, Kind.QUOTA),
        (402, {"message": "Insufficient credits"}, {}, Kind.QUOTA),
        (402, {"message": "Insufficient credits"}, {"retry-after": "2"}, Kind.RATE_LIMIT),
        (429, {"message": "Rate limit reached on tokens per min (TPM). Daily limits are higher."}, {}, Kind.RATE_LIMIT),
        (
            429,
            {"message": "You exceeded your current quota. Metric: input token count, limit: 10"},
            {},
            Kind.RATE_LIMIT,
        ),
        (400, {"message": "Provider error", "metadata": {"raw": "Your credit balance is too low."}}, {}, Kind.QUOTA),
    ],
)
def test_a_spent_quota_is_told_from_a_rate_limit(status, said, headers, kind):
    assert classify(status, headers, json.dumps({"error": said}), []).kind is kind


def test_a_gateway_shows_its_providers_cause(lab):
    raw = json.dumps({"error": {"message": "The image is too small."}})
    lab.model.script = lambda call: error(400, "Provider returned error", metadata={"raw": raw})
    assert list(lab.run().summary["errors"]) == ["HTTP 400: Provider returned error (The image is too small.)"]


@pytest.mark.parametrize(
    "busy", [error(429), error(429, headers={"Retry-After": 1}), error(503, "The server is busy.")]
)
@pytest.mark.slow
def test_a_server_that_takes_one_request_at_a_time_gets_few_more_than_it_serves(lab, busy, monkeypatch):
    monkeypatch.setattr("vivid_exp.models.retries.FIRST_WAIT_S", 0.5)  # The waits are the real ones.
    place, served, late_refusals = threading.Lock(), [], []

    def script(call):
        if not place.acquire(blocking=False):
            if len(served) > 90:
                late_refusals.append(call)
            return busy
        served.append(call)
        time.sleep(0.02)
        place.release()
        return "Biết ơn."

    lab.use_items(120)
    lab.model.script = script
    assert lab.run("judge=none", "model.max_attempts=20").complete
    # The refusals at the start depend on the machine's load, so test_limiter.py counts them on a simulated clock.
    assert len(late_refusals) < 15


def test_writing_the_prompt_cache_is_paid_for(lab):
    details = {"cached_tokens": 200, "cache_write_tokens": 500}
    usage = {"prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": details}
    lab.model.script = lambda call: {**completion("Biết ơn."), "usage": usage}
    prices = ("model.price_in=2", "model.price_out=9", "model.price_cached=1", "model.price_cache_write=4")
    assert lab.run("limit=1", *prices).summary["usage"]["model"]["now"]["usd"] == pytest.approx(2800e-6)
    price = find_price(ModelSettings(name="gpt-6-luna"), "openai")
    assert price.cache_write == pytest.approx(1.25 * price.input)
    assert highest_cost(Request((Message("user", "x" * 10**6),), max_tokens=1), price, False) > price.cache_write


def test_a_temperature_that_the_model_ignores_is_not_recorded_as_used(lab):
    gemini = ("model=gemini_3_8_flash", "model.name=gemini-3.8-flash", f"model.base_url={lab.model.url}")
    summary = lab.run(*gemini).summary
    assert summary["provenance"]["model"]["temperature"] is None
    assert "ignore the temperature" in summary["warnings"][0]
    lab.requests()
    summary = lab.run(*gemini, "model.ignores_temperature=false").summary
    assert (summary["provenance"]["model"]["temperature"], lab.requests()) == (0.7, (0, 0))


def test_a_server_that_ignores_the_thinking_switch_is_named_with_ollamas_own(lab):
    lab.model.script = lambda call: completion("Biết ơn.", reasoning="" if "reasoning_effort" in call.body else "Hừm.")
    (warning,) = lab.run(off := "+model.chat_template_kwargs.enable_thinking=false").summary["warnings"]
    assert lab.run(off, warning.split()[-1].rstrip(".")).summary["warnings"] == []


@pytest.mark.slow
def test_a_header_that_routes_gets_replies_of_its_own(lab, monkeypatch):
    lab.model.script = lambda call: call.headers.get("x-portkey-provider", "direct")
    for route, new in (("a", 3), ("b", 3), (None, 3), ("a", 0), (None, 0)):
        result = lab.run(*[f"+model.headers.X-Portkey-Provider={route}"] * bool(route))
        assert (column(result, "prediction"), lab.requests()[0]) == ([route or "direct"] * 3, new)
    monkeypatch.setenv("TOKEN", "rotated")
    neutral = ["+model.headers.X-Token='${oc.env:TOKEN}'", "+model.headers.X-Request-Id=7", "+model.headers.X-Lab=nlp"]
    lab.run("+model.headers.x-portkey-provider=b", *neutral, "model.neutral_headers=[x-lab]")
    assert lab.requests()[0] == 0


@pytest.mark.parametrize("first", [["+model.headers.X-Route=a"], []])
def test_replies_from_before_headers_were_recorded_stay_with_the_first_to_use_them(lab, first):
    lab.run()
    for path in Path("reply_store").rglob("*.jsonl"):
        shutil.move(path, path.with_name(f"{path.name.rpartition('-')[0]}.jsonl"))
    lab.requests()
    lab.run("+model.headers.X-Route=b", "dry_run=true")
    for headers, new in ((first, 0), (["+model.headers.X-Route=b"], 3), (first, 0)):
        lab.run(*headers)
        assert lab.requests()[0] == new
