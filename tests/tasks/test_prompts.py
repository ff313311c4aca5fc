import re
import unicodedata
from collections import Counter
from itertools import groupby
from pathlib import Path

import pytest
from helpers import column, idioms, items, write_csv

from vivid_exp import ConfigError


def examples_in(prompt):
    return tuple(re.findall(r"^Câu: (.*)$", prompt, re.MULTILINE)[:-1])


def test_all_items_share_one_set_of_examples_with_a_spare(lab):
    lab.use_items(12)
    records = items(lab.run("prompt=few_shot", "judge=none"))
    for record in records:
        assert len(set(examples_in(record["prompt"]))) == 3
        assert record["phrase"] not in examples_in(record["prompt"])
        assert record["reference"] + "\n" not in record["prompt"]
    assert sorted(Counter(examples_in(record["prompt"]) for record in records).values()) == [1, 1, 1, 9]


@pytest.mark.parametrize("seed", range(4))
def test_a_copy_under_another_id_is_never_an_example(lab, seed):
    spellings = ["Tình yêu", "tình  yêu.", unicodedata.normalize("NFD", "Tình yêu")]
    rows = [(phrase, "bí mật") for phrase in spellings] + idioms(3)
    write_csv("data.csv", [(n, *row) for n, row in enumerate(rows)], ("id", "phrase", "reference"))
    prompts = column(lab.run("prompt=few_shot", "judge=none", f"seed={seed}"), "prompt")
    assert not any("bí mật" in prompt for prompt in prompts[:3])


@pytest.mark.slow
def test_a_larger_limit_contains_a_smaller_one_with_the_same_prompts(lab):
    lab.use_items(30)
    small, large = (items(lab.run("prompt=few_shot", "judge=none", f"limit={n}")) for n in (5, 12))
    assert all(item in large for item in small)
    assert lab.requests() == (12, 0)
    numbers = [int(item["phrase"].split()[-1]) for item in large]
    assert numbers == sorted(numbers) != list(range(12))
    assert column(lab.run("judge=none", "limit=5", "model.name=j"), "id") == [item["id"] for item in small]
    assert column(lab.run("judge=none", "limit=5", "seed=1"), "id") != [item["id"] for item in small]


def test_template_syntax_in_the_data_stays_text(lab):
    text = "{x} ${x} {{ x }} {% raw %} ${oc.env:HOME} <b>&"
    write_csv("data.csv", [(text, text + "!")])
    lab.run()
    assert lab.model.calls[0].phrase == text
    assert f"Nghĩa chuẩn: {text}!" in lab.judge.calls[0].prompt


def test_a_users_template_is_used_and_hashed(lab):
    bundled = lab.run("limit=1").summary["provenance"]["prompt"]["template_sha256"]
    Path("own.j2").write_text("Explain {{ phrase }}", encoding="utf-8")
    result = lab.run("prompt.template=own.j2")
    assert column(result, "prompt")[0] == "Explain câu số 0"
    assert result.summary["provenance"]["prompt"]["template_sha256"] != bundled


@pytest.mark.parametrize(
    ("setting", "template", "message"),
    [
        ("prompt", "{{ phrse }}", "Did you mean phrase"),
        ("prompt", "{{ phrase }} {{ reference }}", "unknown variable reference"),
        ("prompt", "Explain {phrase}", "never uses phrase"),
        ("prompt", "{{ phrase }}\n{% if %}", "line 2"),
        ("judge", "{{ phrase }}", "never uses prediction"),
        ("judge", "{{ prediction }} {{ phrase.nope }}", "nope"),
    ],
)
def test_a_bad_template_is_refused_before_any_request(lab, setting, template, message):
    Path("own.j2").write_text(template)
    with pytest.raises(ConfigError, match=message):
        lab.run(f"{setting}.template=own.j2")
    assert lab.requests() == (0, 0)


def test_too_few_items_for_the_examples(lab):
    with pytest.raises(ConfigError, match="needs 4 different items, but the data has 3"):
        lab.run("prompt=few_shot")


def alike(texts):
    return next(place for place, letters in enumerate(zip(*texts, strict=False)) if len(set(letters)) > 1)


@pytest.mark.parametrize("task", ["vivid_explain", "vivid_topic", "vivid_pattern", "swordsman_imp_explain", "summeval"])
def test_what_all_prompts_share_comes_first_where_prefix_caches_find_it(lab, task):
    lab.model.script = lab.judge.script = lambda call: f"{call.number % 5 + 1}"
    assert lab.task(task, "task.data=sample", "limit=6", "prompt=zero_shot").complete
    for calls in filter(None, (lab.model.calls, lab.judge.calls)):
        by_instruction = groupby(sorted(call.prompt for call in calls), lambda prompt: prompt.partition("\n")[0])
        for prompts in (list(own) for _, own in by_instruction):
            assert len(prompts) >= 6
            assert alike(prompts) > 50
            assert alike([prompt[::-1] for prompt in prompts]) < 20
