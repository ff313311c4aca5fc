"""Comparing answers with a baseline's."""

import csv
import json
import math
import re
from pathlib import Path

import pytest
from endpoint import completion
from helpers import between, column, filled, idioms, read_jsonl, task_file, values, write_csv, write_jsonl

import vivid_exp
from vivid_exp import ConfigError
from vivid_exp.core.transcripts import Scale
from vivid_exp.scoring.rubric.verdicts import Form, Unreadable, read_verdict
from vivid_exp.stats.preferences import bradley_terry

PAIR, YES_OR_NO = {"A": 1, "B": 0, "tie": 0.5}, {"yes": 1, "no": 0}


def read_word(reply, words):
    score = read_verdict(reply, Form(Scale(0, 1), "Verdict", words)).overall.score
    return next(word for word in words if words[word] == score)


def both(call):
    return between("answer_a", call.prompt), between("answer_b", call.prompt)


def by_last_digit(call):
    a, b = (text[-1] for text in both(call))
    return f"Verdict: {'tie' if a == b else 'A' if a > b else 'B'}"


def answers(name, texts):
    rows = [(*row, text) for row, text in zip(idioms(len(texts)), texts, strict=True)]
    return write_csv(f"{name}.csv", rows, ("phrase", "reference", "prediction"))


def paired(lab, ours, theirs, *overrides):
    return vivid_exp.run(*lab.judging(f"task.predictions={ours}", f"judge.baseline={theirs}", *overrides))


@pytest.mark.parametrize(
    ("reply", "word"),
    [
        ("Verdict: A", "A"),
        ("**Verdict:** b.", "B"),
        ("Verdict: A\nNo, wait.\nFinal verdict: tie", "tie"),
        ("Verdict: A tie", "tie"),
        ("Verdict: Answer B is better, being right.", None),
        ('Answer A says "Verdict: A".\nVerdict: B', "B"),
        ("Verdict:\u200b Ｂ", "B"),
        ('{"reasons": "Verdict: A", "verdict": "B"}', "B"),
        ("[[B>>A]]", "B"),
        ("Verdict: A or B", None),
        ("Verdict: A/B", None),
        ("Verdict: A, B or tie", None),
        ("Verdict: A close call", None),
        ("Verdict: A?", None),
        ("Verdict: A\nVerdict: unsure", None),
        ("I do not think that answer A is better.", None),
        ("Answer A is better at first. Answer B is better.", None),
        ("Verdict: no", "no"),
        ("Verdict: Not met", "no"),
        ("Yes.", "yes"),
        ('{"explanation": "x", "criteria_met": true}', "yes"),
        ("Verdict: no doubt it is met", None),
        ("Verdict: yes and no", None),
        ("Verdict: yes/no", None),
    ],
)
def test_a_word_is_read_or_asked_for_again(reply, word):
    words = YES_OR_NO if re.search(r"(?i)\byes|: no|met\b", reply) and "Verdict: A" not in reply else PAIR
    if word:
        assert read_word(reply, words) == word
    else:
        with pytest.raises(Unreadable):
            read_word(reply, words)


def test_real_replies_are_never_misread(real_data):
    read = 0
    for row in (rows := read_jsonl(real_data / "llmbar/replies.jsonl")):
        try:
            word = read_word(row["reply"], PAIR)
        except Unreadable:
            continue
        assert (1 if (word == "A") == (row["shown_first"] == "output_1") else 2) == row["recorded_winner"], row["reply"]
        read += 1
    assert read >= sum(row["reply"].strip() in ("Output (a)", "Output (b)") for row in rows) > 1000


def test_both_orders_count_and_identical_or_blank_answers_need_no_request(lab):
    lab.judge.script = lambda call: "Verdict: A" if "first" in call.prompt else by_last_digit(call)
    result = paired(
        lab,
        answers("ours", ["x 2", "x 0", "x 1", "same", "", "first"]),
        answers("theirs", ["y 1"] * 3 + ["same", "y", "y"]),
    )
    assert (column(result, "score"), lab.requests()) == ([1, 0, 0.5, 0.5, 0, 0.5], (0, 8))
    assert (result.summary["headline"], values(result)["win_rate"], values(result)["order_agreement"]) == (
        "win_rate",
        2.5 / 6,
        0.75,
    )
    assert all({"low", "high"} <= metric.keys() for metric in result.summary["metrics"].values())
    assert result.summary["distribution"] == {"0": 2, "0.25": 0, "0.5": 3, "0.75": 0, "1": 1}


def test_one_unreadable_order_leaves_the_item_unscored(lab):
    lab.judge.script = lambda call: "Hmm" if both(call)[0] == "y 1" else "Verdict: A"
    result = paired(lab, answers("ours", ["x", "x"]), answers("theirs", ["y 0", "y 1"]))
    assert (column(result, "score"), result.complete) == ([0.5, None], False)


def test_token_probabilities_weigh_the_word(lab):
    top = [{"token": token, "logprob": math.log(p)} for token, p in {" A": 0.6, " B": 0.2, " tie": 0.2}.items()]
    tokens = [{"token": "Verdict:", "logprob": 0, "top_logprobs": []}, {**top[0], "top_logprobs": top}]
    lab.judge.script = lambda call: completion("Verdict: A", logprobs=tokens)
    result = paired(lab, answers("ours", ["x"]), answers("theirs", ["y"]), "judge.aggregation=logprob")
    assert column(result, "order_scores") == [pytest.approx([0.7, 0.3])]


@pytest.mark.parametrize("blank", ["", " \n"])
def test_a_blank_in_the_baseline_loses(lab, caplog, blank):
    result = paired(lab, answers("ours", ["x", "", "z"]), answers("theirs", [blank, blank, "z"]))
    assert (column(result, "score"), lab.requests()) == ([1, 0.5, 0.5], (0, 0))
    assert "2 of the baseline's 3 answers are blank" in caplog.text


@pytest.mark.parametrize("theirs", [["a", "b"], ["a", "b", None]])
def test_a_missing_baseline_answer_is_refused_before_anything_is_paid_for(lab, theirs):
    write_jsonl("theirs.jsonl", [{"phrase": f"câu số {n}", "prediction": text} for n, text in enumerate(theirs)])
    with pytest.raises(ConfigError, match=r"no answer for 1 of the 3 items.*câu số 2"):
        lab.run("judge.baseline=theirs.jsonl")
    assert lab.requests() == (0, 0)


def test_a_run_is_a_baseline_and_a_dry_run_counts_both_orders(lab):
    baseline = lab.run("judge=none", "model.name=j").folder
    lab.requests()
    assert lab.run(f"judge.baseline={baseline}", "dry_run=true").summary["estimate"]["judge"]["needed"] == 6
    result = lab.run(f"judge.baseline={baseline}")
    assert (values(result)["win_rate"], lab.requests(), result.summary["name"]) == (
        0.5,
        (3, 0),
        "m, zero_shot, judge j, against j",
    )


def test_a_run_without_a_length_controlled_figure_says_why_and_stays_on_the_leaderboard(lab):
    lab.judge.script = by_last_digit
    theirs = answers("theirs", ["y" * 20 + "1"] * 24)
    varied = paired(lab, answers("varied", ["x" * (10 + n) + str(n % 3) for n in range(24)]), theirs)
    terse = paired(lab, answers("terse", [f"x{n % 3}" for n in range(24)]), theirs)
    name = "win_rate_length_controlled"
    assert (name in values(varied), name in values(terse)) == (True, False)
    assert not any("length-controlled" in warning for warning in varied.summary["warnings"])
    assert any("no length-controlled win rate: it needs 20" in warning for warning in terse.summary["warnings"])
    vivid_exp.compare(varied, terse, out="out")
    with Path("out/leaderboard.csv").open(encoding="utf-8-sig") as file:
        assert sorted(bool(row[name]) for row in csv.DictReader(file)) == [False, True]


def test_bradley_terry_gives_400_points_for_odds_of_ten():
    found = bradley_terry(
        [(0, 1)] * 1100 + [(1, 2)] * 100, [1] * 1000 + [0] * 100 + [0.5] * 100, list(map(str, range(1200)))
    )
    assert [own.value for own in found] == pytest.approx([1266.7, 866.7, 866.7], abs=0.5)


@pytest.mark.slow
def test_runs_with_different_baselines_link_up(lab):
    lab.judge.script = by_last_digit
    a, b, c = (
        answers(name, [f"{name} {(n * step) % 5 + level}" for n in range(20)])
        for name, step, level in (("a", 1, 2), ("b", 2, 1), ("c", 3, 0))
    )
    comparison = vivid_exp.compare(paired(lab, a, b), paired(lab, b, c), out="out")
    assert [own["name"] for own in comparison["ratings"]] == ["a, saved answers", "b, saved answers", "c"]
    assert "another baseline (c.csv, not b.csv)" in comparison["tables"][1]["apart_because"]
    assert "Bradley–Terry" in Path("out/leaderboard.md").read_text()


@pytest.mark.slow
def test_people_rate_pairs_blind_to_the_order(lab):
    lab.judge.script = by_last_digit
    result = paired(lab, answers("ours", [f"x {n % 3}" for n in range(30)]), answers("theirs", ["y 1"] * 30))
    firsts = []

    def rate(row):
        firsts.append(row["answer_a"][0])
        a, b = row["answer_a"][-1], row["answer_b"][-1]
        return "Tie" if a == b else "a" if a > b else "B"

    found = vivid_exp.agree(result, filled(vivid_exp.sheet(result, out="s.csv"), "r.csv", rate))
    assert (set(firsts), found["metrics"]["kappa"]["value"], found["runs"][0]["corrected_mean"]["value"]) == (
        {"x", "y"},
        1,
        pytest.approx(0.5),
    )


@pytest.mark.parametrize(
    ("rule", "fault"), [("careful", "passes"), ("first", "in both orders"), ("longer", "length of a wrong answer")]
)
def test_the_audit_tries_pairs(lab, rule, fault):
    def verdict(call):
        reference = re.search("reference: (.*)", call.prompt)[1]
        a, b = (len(own) if rule == "longer" else own.startswith(reference) for own in both(call))
        return f"Verdict: {'A' if rule == 'first' or a > b else 'B' if b > a else 'tie'}"

    lab.judge.script = verdict
    result = vivid_exp.run(*lab.judging("experiment=audit", "task.data=sample", "limit=4", "judge.baseline=any"))
    assert fault in result.summary["verdict"]["text"]


def test_each_side_of_a_later_turn_is_shown_with_its_own_history(lab):
    write_csv("t.csv", [("opening", "follow-up")], ("a", "b"))
    task = task_file(data="t.csv", columns={"a": "a", "b": "b"}, turns=["{{ a }}", "{{ b }}"], rubric="Be fair.")
    lab.model.script, lab.judge.script = (
        lambda call: f"{call.body['model']} on {call.prompt}",
        lambda call: "Verdict: tie",
    )
    lab.task(task, f"judge.baseline={lab.task(task, 'judge=none', 'model.name=j').folder}")
    sides = sorted(next(both(call) for call in lab.judge.calls if "follow-up" in call.prompt))
    assert [re.findall(r"(\w) on", side) for side in sides] == [["j", "j"], ["m", "m"]]


def test_llmbar_natural_gives_gpt_4s_published_figures(lab, real_data):
    pairs = [row for row in read_jsonl(real_data / "llmbar/pairs.jsonl") if row["subset"] == "Natural"]
    rows = [
        row | {"better": row[f"output_{row['human_label']}"], "worse": row[f"output_{3 - row['human_label']}"]}
        for row in pairs
    ]
    replies = {
        (own["id"], own["shown_first"]): own["reply"]
        for own in read_jsonl(real_data / "llmbar/replies.jsonl")
        if (own["judge"], own["evaluator"]) == ("GPT-4", "Vanilla")
    }
    order = {
        (row[a].strip(), row[b].strip()): (row["id"], a)
        for row in pairs
        for a, b in (("output_1", "output_2"), ("output_2", "output_1"))
    }
    lab.judge.script = lambda call: replies[order[both(call)]]
    task = task_file(
        data=write_jsonl("t.jsonl", rows),
        columns={"instruction": "instruction"},
        prompt="{{ instruction }}",
        rubric="Which follows it?",
    )
    result = paired(
        lab, "t.jsonl", "t.jsonl", f"task={task}", "task.columns.prediction=better", "task.columns.baseline=worse"
    )
    assert (values(result)["win_rate"], values(result)["order_agreement"]) == pytest.approx((0.955, 0.95))
    assert json.loads((result.folder / "summary.json").read_bytes())["provenance"]["baseline"]["name"] == "worse"
