import asyncio
import threading
import time
from email.utils import formatdate
from pathlib import Path

import pytest
from endpoint import DROP, Http, completion, error
from helpers import cli, column, free_port, wait_for

from vivid_exp import ConfigError
from vivid_exp.config.settings import ModelSettings
from vivid_exp.core.requests import Message, Request
from vivid_exp.models.faults import classify
from vivid_exp.models.http.hosted import HostedBackend
from vivid_exp.models.model import Model
from vivid_exp.models.store import Store

pytestmark = pytest.mark.usefixtures("quick_retries")


def gemini_429(quota):
    details = [{"violations": [{"quotaId": quota}]}]
    return Http(429, [{"error": {"code": 429, "message": "Check your plan and billing.", "details": details}}])


@pytest.mark.parametrize(
    "fault",
    [
        *(error(status) for status in (408, 409, 429, 500, 503, 529)),
        gemini_429("GenerateRequestsPerMinutePerProjectPerModel"),
        DROP,
        Http(200, "<html>Bad gateway</html>"),
        Http(502, "<html>Bad gateway</html>"),
        Http(200, {"choices": []}),
        Http(200, {"choices": [{}]}),
        Http(200, '{"choices": [', {"Content-Length": 500}),
        Http(200, {"error": {"code": 502, "message": "upstream"}}),
        completion("một nửa", "error"),
    ],
)
def test_a_passing_fault_is_waited_out(lab, fault):
    lab.model.script = lambda call: fault if call.attempt < 2 else "Biết ơn."
    result = lab.run()
    assert column(result, "prediction") == ["Biết ơn."] * 3
    assert lab.requests() == (9, 3)


def test_the_servers_wait_is_obeyed(lab):
    times = []

    def script(call):
        times.append(time.monotonic())
        return "Biết ơn." if call.attempt else error(429, headers={"retry-after-ms": 700, "Retry-After": 3600})

    lab.model.script = script
    assert lab.run("limit=1").complete
    assert times[1] - times[0] >= 0.7


def test_a_wait_may_be_seconds_a_date_or_nonsense():
    def wait(value):
        return classify(429, {"retry-after": value}, "", []).wait_s

    assert (wait("2"), wait("soon"), wait("nan")) == (2, 0, 0)
    assert wait(formatdate(time.time() + 500, usegmt=True)) == pytest.approx(500, abs=30)


@pytest.mark.slow
def test_rate_limits_do_not_use_up_attempts(lab):
    lab.model.script = lambda call: error(429) if call.attempt < 4 else "Biết ơn."
    assert lab.run("model.max_attempts=2").complete


def test_a_hanging_request_is_sent_again(lab):
    release = threading.Event()
    lab.model.script = lambda call: "Biết ơn." if call.attempt or release.wait(60) else ""
    assert lab.run("limit=1", "model.timeout_s=0.5").complete
    release.set()
    assert len(lab.model.calls) >= 2


@pytest.mark.slow
def test_an_outage_of_twenty_seconds_is_survived_with_default_settings(lab, serve):
    def go_down():
        wait_for(lambda: len(lab.model.calls) >= 2)
        lab.model.close()
        time.sleep(20)
        revived.append(serve(lambda call: "Biết ơn.", port=lab.model.port))

    revived = []
    lab.use_items(6)
    lab.model.script = lambda call: time.sleep(0.3) or "Biết ơn."
    threading.Thread(target=go_down, daemon=True).start()
    status, output = cli(*lab.args("model.concurrency=2"))
    assert status == 0
    assert "Waiting for m at" in output
    assert revived[0].calls


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        (error(429, type="insufficient_quota"), "Add credit"),
        (error(429, code="credit_balance_exhausted"), "Add credit"),
        (error(429, code="project_spend_limit_exceeded"), "Add credit"),
        (error(400, "You have reached your specified API usage limits."), "Add credit"),
        (gemini_429("GenerateRequestsPerDayPerProjectPerModel"), "limit to reset"),
        (error(429, headers={"Retry-After": 86400}), "Try again later"),
        (error(401, "Incorrect API key"), "model.api_key_env=NAME"),
        (Http(400, [{"error": {"message": "API key not valid."}}]), "model.api_key_env=NAME"),
        (error(404, code="model_not_found"), "Check model.name"),
        (error(400, "Unsupported value", param="temperature"), "model.rejects=[temperature]"),
        (error(400, "`temperature` is deprecated for this model."), "model.rejects=[temperature]"),
    ],
)
def test_a_final_fault_stops_at_once_and_keeps_what_it_has(lab, fault, remedy):
    lab.use_items(20)
    lab.model.script = lambda call: "Biết ơn." if call.number < 5 else fault
    result = lab.run("model.concurrency=1")
    assert not result.complete
    assert remedy in result.summary["stopped"]
    assert len(lab.model.take()) == 6
    lab.model.script = lambda call: "Biết ơn."
    assert lab.run().complete
    assert lab.requests() == (15, 20)


def test_replies_on_their_way_are_saved_when_a_run_stops(lab):
    def script(call):
        wait_for(lambda: len(lab.model.calls) == 3)
        return error(401) if call.phrase == "câu số 0" else time.sleep(0.3) or "Biết ơn."

    lab.model.script = script
    assert lab.run().summary["usage"]["model"]["now"]["requests"] == 2


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        (error(400, code="content_filter"), "filtered"),
        (completion("nửa", "content_filter"), "filtered"),
        (error(400, "This model's maximum context length is 99 tokens; lower max_tokens."), "model_failed"),
        (error(400, code="context_length_exceeded", param="messages"), "model_failed"),
        (error(403, "This model requires moderation. Your input was flagged."), "filtered"),
        (error(413), "model_failed"),
    ],
)
def test_one_rejected_item_gets_one_attempt_and_no_score(lab, fault, status):
    lab.model.script = lambda call: fault if call.phrase == "câu số 1" else "Biết ơn."
    result = lab.run()
    assert (column(result, "status"), column(result, "score")) == (["ok", status, "ok"], [4, None, 4])
    assert lab.requests() == (3, 2)
    assert not lab.run().complete
    assert lab.requests() == (1, 0)


def test_retries_end_for_one_item_and_for_a_dead_endpoint(lab):
    lab.use_items(50)
    lab.model.script = lambda call: error(500) if call.phrase == "câu số 1" else "Biết ơn."
    assert lab.run("model.max_attempts=3").summary["statuses"] == {"ok": 49, "model_failed": 1}
    assert lab.requests() == (49 + 3, 49)
    lab.model.script = lambda call: error(500)
    assert "in a row" in lab.run("seed=1", "model.max_attempts=3", "model.concurrency=1").summary["stopped"]
    assert lab.requests() == (5 * 3, 0)


@pytest.mark.parametrize(("reply", "asks"), [(error(400, "?"), 1), ("Khá tốt.", 3)])
def test_a_judge_that_fails_on_every_item_is_not_asked_about_them_all(lab, reply, asks):
    lab.use_items(120)
    lab.judge.script = lambda call: reply
    assert "first 50 items" in lab.run("judge.model.concurrency=1").summary["stopped"]
    assert 50 * asks <= len(lab.judge.calls) <= 51 * asks


def test_a_judges_address_without_v1_is_found_before_the_model_is_asked(lab):
    with pytest.raises(ConfigError, match="Add /v1"):
        lab.run(f"judge.model.base_url={lab.judge.url.removesuffix('/v1')}")
    assert lab.requests() == (0, 0)


def test_the_offered_overrides_drop_a_rejected_parameter(lab, monkeypatch):
    def script(call):
        rejected = next((name for name in ("reasoning_effort", "temperature") if name in call.body), None)
        return error(400, "Unsupported", param=rejected) if rejected else "Biết ơn."

    lab.model.script = script
    monkeypatch.setenv("OPENAI_BASE_URL", lab.model.url)
    monkeypatch.setenv("OPENAI_API_KEY", "openai-key")
    overrides = ["model=gpt_6_luna", "model.name=m"]
    for _ in range(2):
        overrides.append(lab.run(*overrides).summary["stopped"].split("'")[-2])
    result = lab.run(*overrides)
    assert result.complete
    assert "takes no temperature" in result.summary["warnings"][0]


def test_the_length_field_follows_the_server(lab):
    rejection = error(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.", param="max_tokens")
    lab.model.script = lambda call: rejection if "max_tokens" in call.body else "Biết ơn."
    assert lab.run().complete
    assert lab.model.calls[-1].body["max_completion_tokens"] == 150


@pytest.mark.parametrize(
    ("listing", "fault", "message"),
    [
        (error(401), error(401), "judge.model.api_key_env"),
        (Http(200, {"data": [{"id": "other"}]}), error(404), "If it is retired, use judge=gpt_6_luna"),
    ],
)
def test_a_bad_judge_is_found_before_the_model_is_asked(lab, listing, fault, message):
    lab.judge.listing, lab.judge.script = listing, lambda call: fault
    with pytest.raises(ConfigError, match=message):
        lab.run("judge=gpt_4_1", f"judge.model.base_url={lab.judge.url}")
    assert lab.requests() == (0, 1)


def test_an_unreachable_judge_is_found_before_the_model_is_asked(lab):
    with pytest.raises(ConfigError, match=r"(?s)Cannot reach j at .*judge\.model\.base_url"):
        lab.run(f"judge.model.base_url=http://127.0.0.1:{free_port()}/v1")
    assert lab.requests() == (0, 0)


@pytest.mark.parametrize("listing", [Http(404), Http(200, "ok"), error(403), Http(200, {"data": []})])
def test_a_missing_or_partial_model_list_is_no_obstacle(lab, listing):
    lab.judge.listing = listing
    assert lab.run().complete


def test_a_shutdown_date_is_passed_on(lab, caplog):
    lab.judge.listing = Http(200, {"data": [{"id": "j", "shutdown_date": "2027-01-14"}]})
    lab.run()
    assert "j shuts down on 2027-01-14" in caplog.text


@pytest.mark.parametrize(("reported", "warned"), [("m-2025-04-14", False), ("m-mini", True), ("other", True)])
def test_the_reported_model_is_recorded_and_a_substitute_is_warned_of(lab, reported, warned):
    lab.model.script = lambda call: completion("Biết ơn.", model=reported)
    result = lab.run()
    assert column(result, "model") == [reported] * 3
    assert any(reported in warning for warning in result.summary["warnings"]) == warned


def test_requests_are_concurrent_up_to_the_limit_and_stages_overlap(lab):
    lab.use_items(12)
    together = threading.Barrier(4, timeout=30)

    def script(call):
        if call.number >= 8:
            wait_for(lambda: lab.judge.calls)  # the last answers wait for the first verdict
        together.wait()
        return "Biết ơn."

    lab.model.script = script
    assert lab.run("model.concurrency=4", "model.max_attempts=1").complete
    assert lab.model.peak == 4


def authorizations(endpoint):
    headers = [call.headers for call in endpoint.calls] + endpoint.listings
    return {next((value for name, value in each.items() if name.lower() == "authorization"), None) for each in headers}


def test_each_endpoint_sees_only_its_own_key(lab, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", lab.judge.url)
    monkeypatch.setenv("OPENAI_API_KEY", "openai-key")
    monkeypatch.setenv("OPENAI_ORG_ID", "openai-org")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: openai-secret")
    monkeypatch.setenv("OWN_KEY", "own-key\n")
    assert lab.run("judge=gpt_4_1", "model.api_key_env=OWN_KEY", "+model.headers.X-Team=nlp").complete
    assert (authorizations(lab.model), authorizations(lab.judge)) == ({"Bearer own-key"}, {"Bearer openai-key"})
    assert "openai-" not in str([call.headers for call in lab.model.calls])
    assert lab.model.calls[0].headers["x-team"] == "nlp"
    assert lab.judge.calls[-1].headers["openai-organization"] == "openai-org"
    assert lab.judge.calls[-1].body["max_completion_tokens"] == 1024


@pytest.mark.parametrize("preset", ["api", "gpt_4o", "gemini_3_8_flash", "claude_haiku_5_5"])
def test_a_providers_key_goes_to_no_other_host_unless_named(lab, monkeypatch, preset):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "GEMINI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "provider-key")
    elsewhere = (f"model={preset}", "model.name=m", f"model.base_url={lab.model.url}")
    assert lab.run(*elsewhere).complete
    assert authorizations(lab.model) == authorizations(lab.judge) == {None}
    lab.run(*elsewhere, "seed=1", "model.api_key_env=OPENAI_API_KEY")
    assert "Bearer provider-key" in authorizations(lab.model)


def test_a_request_that_the_backend_cannot_serve_is_refused_unsent(lab):
    backend = HostedBackend(ModelSettings(name="m", base_url=lab.model.url, rejects=["images"]), "model")
    with_image = Request((Message("user", "Gì đây?", images=(b"picture",)),))
    with pytest.raises(ConfigError, match="takes no images"):
        asyncio.run(Model(backend, Request(), Store(Path("store"), {})).ask(with_image))
    assert lab.requests() == (0, 0)


def test_a_redirect_is_not_followed(lab):
    lab.model.script = lambda call: Http(307, headers={"Location": f"{lab.judge.url}/chat/completions"})
    assert "model.base_url" in lab.run().summary["stopped"]
    assert not lab.judge.calls


def test_a_missing_key_is_named_before_any_request(lab):
    with pytest.raises(ConfigError, match=r"OPENAI_API_KEY is not set, and the judge gpt-4\.1"):
        lab.run("judge=gpt_4_1")
    assert lab.requests() == (0, 0)


@pytest.mark.slow
def test_a_key_is_written_nowhere_even_when_the_service_echoes_it(lab, monkeypatch):
    secret = "sk-very-secret-0123456789"
    monkeypatch.setenv("OWN_KEY", secret)
    faults = {
        ("câu số 0", 0): error(500, f"Oops {secret} {secret[::-1]}"),
        ("câu số 1", 0): error(400, f"Bad {secret}"),
    }
    lab.model.script = lambda call: faults.get((call.phrase, call.attempt), "Biết ơn.")
    monkeypatch.setenv("OWN_TOKEN", secret[::-1])
    header = "+model.headers.X-Token='${oc.env:OWN_TOKEN}'"
    status, output = cli(*lab.args("model.api_key_env=OWN_KEY", header, "tracking.uri=sqlite:///mlflow.db"))
    assert (status, "Bad [key]" in output) == (3, True)
    for mistake in (f"+model.api_key={secret}", f"model.api_key_env={secret}", f"model.base_url=http://a:{secret}@b"):
        for flags in ([], ["-m"]):
            status, refusal = cli(*flags, *lab.args(mistake))
            assert status == 2
            output += refusal
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert {"mlflow.db", "run.log", "hydra.yaml", "items.jsonl"} <= {path.name for path in files}
    assert secret not in output
    assert secret[::-1] not in output
    assert not [path for path in files if secret.encode() in path.read_bytes()]


def test_a_model_that_only_the_responses_api_serves_is_named_as_such(lab):
    said = "This model is only supported in v1/responses and not in v1/chat/completions."
    lab.model.script = lambda call: error(404, said)
    stopped = lab.run().summary["stopped"]
    assert ("served only by the Responses API" in stopped, "Check model.name" in stopped) == (True, False)
