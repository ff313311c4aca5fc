import re
from collections import Counter

import pytest
from endpoint import completion, error, first_token
from helpers import column, items

from vivid_exp import ConfigError

SAMPLE = ("swordsman_imp", "task.data=sample")


@pytest.mark.slow
def test_the_released_zip(lab, real_data):
    lab.model.script = lambda call: "答案是C。"
    result = lab.task("swordsman_imp", f"task.data={real_data}/swordsman_imp/data.zip", "prompt=few_shot")
    maxims = {name: group["n"] for name, group in result.summary["groups"]["maxim"].items()}
    assert maxims == {"quantity": 33, "quality": 76, "relevance": 71, "manner": 62}
    assert (len(items(result)), column(result, "maxim").count([])) == (200, 14)
    assert all(35 < count < 65 for count in Counter(column(result, "correct_aft_rand")).values())
    for item in items(result):
        order = item["choices_aft_rand"].split("##")
        assert "\n".join(f"{key}. {item[kind]}" for key, kind in zip("ABCD", order, strict=True)) in item["prompt"]
        assert item["score"] == (order[2] == "implicature") == (item["correct_aft_rand"] == item["model_answer"])
        assert item["prompt"].count(item["dialogue"]) == 1
        assert item["condition"] == "##".join(item["maxim"])
    metrics = {name: metric["value"] for name, metric in result.summary["metrics"].items()}
    assert metrics["chose_implicature"] == metrics["accuracy"]
    assert metrics["accuracy"] + metrics["chose_literal"] + metrics["chose_distractor"] == pytest.approx(1)


def test_the_seed_decides_the_shuffle(lab):
    orders = [column(lab.task(*SAMPLE, f"seed={seed}"), "choices_aft_rand") for seed in (0, 0, 1)]
    assert orders[0] == orders[1] != orders[2]


def test_logprob_renormalises_and_records_the_mass(lab):
    lab.model.script = lambda call: first_token({" A": 0.5, "B": 0.2, "A": 0.05})
    result = lab.task(*SAMPLE, "task.mode=logprob")
    item = items(result)[0]
    assert (item["model_answer"], item["status"], item["option_mass"]) == ("A", "ok", pytest.approx(0.75))
    assert item["distribution"] == pytest.approx([0.55 / 0.75, 0.2 / 0.75, 0, 0])
    assert lab.model.calls[0].body["max_tokens"] == 1
    assert result.summary["counts"]["truncated"] == 0


@pytest.mark.parametrize("top", [{"我": 0.9}, {"A": 0.4, "B": 0.4}])
def test_logprob_never_guesses(lab, top):
    lab.model.script = lambda call: first_token(top)
    result = lab.task(*SAMPLE, "task.mode=logprob")
    assert (result.summary["statuses"], result.summary["metrics"]["chose_none"]["value"]) == ({"no_option": 8}, 1)


@pytest.mark.parametrize(
    ("override", "message"),
    [("model.rejects=[logprobs]", "task.mode=chat"), ("prompt=cot", "has no answer yet")],
)
def test_logprob_where_it_cannot_work_is_refused_unsent(lab, override, message):
    with pytest.raises(ConfigError, match=message):
        lab.task(*SAMPLE, "task.mode=logprob", override)
    assert lab.requests() == (0, 0)


@pytest.mark.parametrize("reply", ["A", error(400, "logprobs is not supported")])
def test_an_endpoint_that_turns_out_to_lack_probabilities_gets_one_request(lab, reply):
    lab.model.script = lambda call: reply
    with pytest.raises(ConfigError, match=r"no token probabilities[\s\S]*task\.mode=chat"):
        lab.task(*SAMPLE, "task.mode=logprob")
    assert lab.requests() == (1, 0)


def test_chain_of_thought_reads_the_conclusion_alone(lab):
    lab.model.script = lambda call: "A只是字面意思，答案可能是B。\n答案：D"
    assert set(column(lab.task(*SAMPLE, "prompt=cot"), "model_answer")) == {"D"}
    lab.model.script = lambda call: completion("先看选项A，它是", "length")
    assert lab.task(*SAMPLE, "prompt=cot", "seed=1").summary["statuses"] == {"cut_in_reasoning": 8}


def test_rotations_tell_a_favourite_letter_from_knowledge(lab):
    lab.model.script = lambda call: "B"
    biased = lab.task(*SAMPLE, "task.rotations=true")
    metrics, positions = biased.summary["metrics"], biased.summary["tables"]["positions"]
    assert [metrics[name]["value"] for name in ("accuracy", "position_bias", "consistency")] == [0.25, 1, 0]
    assert [row["chosen"]["value"] for row in positions.values()] == [0, 1, 0, 0]
    assert sorted(column(biased, "right_key")[:4]) == list("ABCD")
    lab.requests()
    lab.task(*SAMPLE)
    assert lab.requests() == (0, 0)

    right = "|".join(column(biased, "reference"))
    lab.model.script = lambda call: re.search(rf"(\w)\. ({right})", call.prompt)[1]
    metrics = lab.task(*SAMPLE, "task.rotations=true", "model.name=j").summary["metrics"]
    assert [metrics[name]["value"] for name in ("accuracy", "position_bias", "consistency")] == [1, 0, 1]


def test_the_explanation_is_judged_against_the_implied_meaning(lab):
    lab.model.script = lambda call: "他另有所指。"
    lab.judge.script = lambda call: "得分：4"
    result = lab.task("swordsman_imp_explain", "task.data=sample", "limit=1")
    (item,) = items(result)
    assert (item["score"], list(result.summary["groups"])) == (4, ["maxim"])
    assert item["reference"] in lab.judge.calls[0].prompt
    assert item["reference"] not in item["prompt"]
