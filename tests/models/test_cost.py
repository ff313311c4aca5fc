import re
import time
from pathlib import Path

import pytest
from endpoint import DROP, completion, error
from genai_prices import Usage, calc_price
from helpers import cli, sweep_summaries, wait_for

from vivid_exp import ConfigError

PRICES = tuple(f"{key}.price_{side}" for key in ("model", "judge.model") for side in ("in=1", "out=10"))


def with_usage(text, **usage):
    return completion(text) | {"usage": usage}


def test_the_cost_now_and_in_total_from_a_maintained_list(lab, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    monkeypatch.setenv("OPENAI_BASE_URL", lab.model.url)
    lab.model.listing.status = 404
    usage = {
        "prompt_tokens": 900,
        "completion_tokens": 50,
        "total_tokens": 1000,
        "prompt_tokens_details": {"cached_tokens": 600},
    }
    lab.model.script = lambda call: with_usage("Biết ơn.", **usage)  # 50 more tokens are hidden thinking
    each = float(calc_price(Usage(input_tokens=900, cache_read_tokens=600, output_tokens=100), "gpt-4.1").total_price)
    lab.run("model=gpt_4_1", "limit=1")
    usage_now = lab.run("model=gpt_4_1").summary["usage"]
    assert [usage_now["model"][part]["usd"] for part in ("now", "total")] == pytest.approx([2 * each, 3 * each])
    assert usage_now["judge"]["total"]["usd"] is None


@pytest.mark.slow
def test_an_unknown_cost_is_never_shown_as_0(lab):
    lab.judge.script = lambda call: with_usage("Điểm: 4")
    output = cli(*lab.args(*PRICES))[1]
    assert re.search(r"Model: .*\$0\.0001 now, \$0\.0001 in all\nJudge: .*the cost is unknown", output, re.DOTALL)
    with pytest.raises(ConfigError, match=r"price of j is unknown.*judge\.model\.price_in"):
        lab.run("budget_usd=1", *PRICES[:2])


@pytest.mark.slow
def test_a_budget_holds_over_a_sweep_even_if_every_reply_is_as_dear_as_it_can_be(lab):
    def dearest(text):
        return lambda call: with_usage(
            text, prompt_tokens=len(call.prompt.encode()), completion_tokens=call.body["max_tokens"]
        )

    lab.use_items(10)
    lab.model.script, lab.judge.script = dearest("Biết ơn."), dearest("Điểm: 4")
    job, statuses, asked = ("-m", *lab.args("seed=0,1", "budget_usd=0.15", *PRICES)), [], 0
    for _ in range(2):
        status, output = cli(*job)
        calls = lab.model.take() + lab.judge.take()
        spent = sum(len(call.prompt.encode()) + 10 * call.body["max_tokens"] for call in calls) / 1e6
        assert 0.1 < spent <= 0.15
        assert sum(
            usage["now"]["usd"] for summary in sweep_summaries() for usage in summary["usage"].values()
        ) == pytest.approx(spent)
        statuses.append((status, "budget_usd=0.15 is reached" in output))
        asked += len(calls)
    assert (statuses, asked) == ([(3, True), (0, False)], 40)


@pytest.mark.slow
def test_a_dry_run_foresees_the_requests_of_a_sweep_and_sends_nothing(lab):
    lab.run("limit=1")
    lab.requests(), lab.model.listings.clear()
    job = ("-m", *lab.args("judge.strategy=aspect,cot", *PRICES))
    status, output = cli(*job, "dry_run=true")
    assert (status, lab.requests(), lab.model.listings, Path("multirun").exists()) == (0, (0, 0), [], False)
    counts = re.findall(r"(\d) requests needed, (\d) stored(?:, (\d) shared)?", output)
    assert counts == [("2", "1", ""), ("2", "1", ""), ("0", "1", "2"), ("3", "0", "")]
    assert all(part in output for part in ("| Câu: câu số 0", "| Nghĩa chuẩn: nghĩa chuẩn 0", "In all: 7 requests; $"))
    assert (cli(*job)[0], lab.requests()) == (0, (2, 5))
    assert "In all: 0 requests; $0.00" in cli(*job, "dry_run=true")[1]


@pytest.mark.parametrize(
    ("task", "reply", "overrides"),
    [
        ("koffvqa", "3", ["judge.aggregation=sampling", "judge.samples=2"]),
        ("summeval", "3", []),
        ("swordsman_imp", "A", ["task.rotations=true"]),
        ("vivid_topic", "3", ["repeats=2"]),
    ],
)
def test_a_dry_run_counts_what_each_task_then_sends(lab, task, reply, overrides):
    lab.model.script = lab.judge.script = lambda call: reply
    job = (task, "task.data=sample", "limit=2", *overrides)
    estimate = lab.task(*job, "dry_run=true").summary["estimate"]
    assert (lab.requests(), estimate["model"]["usd"]["high"]) == ((0, 0), None)
    lab.task(*job)
    assert lab.requests() == (estimate["model"]["needed"], estimate.get("judge", {"needed": 0})["needed"])


@pytest.mark.parametrize(
    ("body", "usage", "each"),
    [
        ({"service_tier": "default"}, {}, 1100e-6),
        ({"service_tier": "priority"}, {}, 2200e-6),
        ({"service_tier": "flex"}, {}, 550e-6),
        ({}, {"prompt_cache_hit_tokens": 900}, 290e-6),
        ({"provider": "Fireworks"}, {"cost": 0.25}, 0.25),
        ({}, {"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, 0.21),
    ],
)
def test_a_reply_costs_what_its_service_charges(lab, body, usage, each):
    lab.model.script = lambda call: with_usage("Biết ơn.", prompt_tokens=1000, completion_tokens=10, **usage) | body
    summary = lab.run(*PRICES, "model.price_cached=0.1").summary
    assert summary["usage"]["model"]["now"]["usd"] == pytest.approx(3 * each)
    assert summary["provenance"]["model"].get("providers") == (["Fireworks"] if "provider" in body else None)


def dearest_cost(calls):
    return sum(len(call.prompt.encode()) + 10 * call.body["max_tokens"] for call in calls) / 1e6


@pytest.mark.parametrize(
    "fate",
    [
        lambda: time.sleep(1) or "Muộn.",
        lambda: DROP,
        lambda: error(504),
        lambda: completion("Biết ơn.", "content_filter"),
        lambda: completion("Biết ơn.", "unheard_of"),
    ],
    ids=["timeout", "dropped", "gateway_timeout", "filtered", "unknown_finish"],
)
def test_requests_that_are_served_but_give_no_reply_count_at_their_highest_cost(lab, quick_retries, fate):
    lab.use_items(20)
    lab.model.script = lambda call: fate()
    summary = lab.run(*PRICES, "budget_usd=0.02", "model.timeout_s=0.6").summary
    spent, calls = summary["usage"]["model"]["now"], lab.model.take()
    assert 0 < dearest_cost(calls) <= spent["usd"] <= 0.02
    # On a busy machine, a request may time out before the endpoint has seen it.
    assert (spent["requests"], spent["lost_requests"] >= len(calls)) == (0, True)


def test_a_request_that_is_refused_costs_nothing(lab, quick_retries):
    lab.model.script = lambda call: error(500) if call.attempt < 2 else "Biết ơn."
    spent = lab.run(*PRICES).summary["usage"]["model"]["now"]
    assert (spent["lost_requests"], spent["usd"]) == (0, pytest.approx(3 * 40e-6))


def test_a_budget_holds_at_the_priority_tier(lab):
    def script(call):
        usage = {"prompt_tokens": len(call.prompt.encode()), "completion_tokens": call.body["max_tokens"]}
        return with_usage("Biết ơn.", **usage) | {"service_tier": "priority"}

    lab.use_items(20)
    lab.model.script = script
    assert not lab.run(*PRICES[:2], "judge=none", "budget_usd=0.02").complete
    assert 0.01 < 2 * dearest_cost(lab.model.take()) <= 0.02


def test_slow_answers_are_awaited_when_the_judges_quota_ends(lab):
    lab.use_items(12)

    def answer(call):
        wait_for(lambda: len(lab.model.calls) == 12)
        time.sleep(3 if call.number else 0)
        return "Biết ơn."

    lab.model.script = answer
    lab.judge.script = lambda call: error(429, "No credit.", code="insufficient_quota")
    assert "out of quota" in lab.run().summary["stopped"]
    assert lab.requests()[0] == 12
    lab.judge.script = lambda call: "Điểm: 4"
    assert (lab.run().complete, lab.requests()) == (True, (0, 12))


@pytest.mark.parametrize("asked_for", [True, False])
def test_a_budget_holds_when_the_tier_turns_to_priority(lab, asked_for):
    spent = []

    def script(call):
        is_priority = call.number >= 8
        usage = {"prompt_tokens": len(call.prompt.encode()), "completion_tokens": call.body["max_tokens"]}
        spent.append((1 + is_priority) * dearest_cost([call]))
        time.sleep(0.1)
        return with_usage("Biết ơn.", **usage) | {"service_tier": "priority" if is_priority else "default"}

    lab.use_items(60)
    lab.model.script = script
    lab.run(*PRICES[:2], "judge=none", "budget_usd=0.05", *["+model.extra_body.service_tier=priority"] * asked_for)
    assert 0.04 < sum(spent) <= 0.05
