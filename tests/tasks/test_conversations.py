"""System prompts, columns of messages, and scripted turns."""

import json
from pathlib import Path

import pytest
from endpoint import error
from helpers import SAMPLES, between, column, filled, items, read_jsonl, task_file, values, write_csv, write_jsonl

import vivid_exp
from vivid_exp import ConfigError

CHAT = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
    {"role": "user", "content": "Bye"},
]


@pytest.fixture
def turns(lab):
    write_csv(
        "t.csv", [(f"first {n}", f"second {n}", "" if n else "R1", "R2") for n in range(4)], ("a", "b", "r1", "r2")
    )
    lab.model.script = lambda call: f"to {call.prompt}"
    lab.judge.script = lambda call: (
        f"Score: {int(between('answer_to_grade', call.prompt)[-1]) + ('second' in call.prompt)}"
    )
    columns = {"a": "a", "b": "b", "reference": ["r1", "r2"]}
    return task_file(data="t.csv", columns=columns, turns=["{{ a }}", "{{ b }}"], system="Be kind.", rubric="Grade it.")


def roles_and_texts(call):
    return [(message["role"], message["content"]) for message in call.body["messages"]]


def test_each_turn_follows_the_models_own_answer_and_is_judged_with_what_came_before(lab, turns):
    result = lab.task(turns)
    sent = [("system", "Be kind."), ("user", "first 0"), ("assistant", "to first 0"), ("user", "second 0")]
    assert sent in map(roles_and_texts, lab.model.calls)
    first, second = sorted((call.prompt for call in lab.judge.calls if "first 0" in call.prompt), key=len)
    assert ("second" in first, "R1" in first, "R2" in first) == (False, True, False)
    assert ("<assistant>\nto first 0\n</assistant>" in second, "R2" in second) == (True, True)
    assert lab.requests() == (8, 8)
    assert (column(result, "turn"), column(result, "score")) == ([1, 2] * 4, [0, 1, 1, 2, 2, 3, 3, 4])
    assert {turn: own["metrics"]["mean"]["value"] for turn, own in result.summary["groups"]["turn"].items()} == {
        "1": 1.5,
        "2": 2.5,
    }
    assert (len(set(column(lab.task(turns, "limit=3"), "id"))), lab.requests()) == (3, (0, 0))


def test_a_conversation_is_one_draw(lab, turns):
    from vivid_exp.stats.estimates import mean_with_interval

    first = lab.task(turns)
    assert first.summary["metrics"]["mean"] == mean_with_interval([[0, 1], [1, 2], [2, 3], [3, 4]], 0, 5).model_dump()
    lab.model.script = lambda call: "worse 0"
    (pair,) = vivid_exp.compare(first, lab.task(turns, "model.name=j"))["pairs"]
    assert (pair["n"], pair["difference"], pair["p"]) == (4, 1.5, 0.25)


@pytest.mark.parametrize("failing", ["model", "judge"])
def test_a_lost_turn_leaves_its_whole_conversation_unscored_and_is_asked_again_alone(lab, turns, failing):
    endpoint = getattr(lab, failing)
    usual = endpoint.script
    endpoint.script = lambda call: error(400, "no") if "second 2" in call.prompt else usual(call)
    result = lab.task(turns)
    assert (result.complete, column(result, "score")[4:6]) == (False, [None, None])
    assert column(result, "status")[4:6] == ["other_turn_unscored", f"{failing}_failed"]
    endpoint.script, _ = usual, lab.requests()
    assert (lab.task(turns).complete, lab.requests()) == (True, (int(failing == "model"), 1))


def test_a_dry_run_counts_every_turn(lab, turns):
    estimate = lab.task(turns, "dry_run=true").summary["estimate"]
    assert (estimate["model"]["needed"], estimate["judge"]["needed"], lab.requests()) == (8, 8, (0, 0))


@pytest.mark.slow
def test_saved_conversations_are_judged_later_and_rated_with_their_history(lab, turns):
    whole, saved = lab.task(turns, "limit=3"), lab.task(turns, "limit=3", "judge=none")
    lab.requests()
    later = vivid_exp.run(*lab.judging(f"task.predictions={saved.folder}"))
    assert (column(later, "score"), lab.requests()) == (column(whole, "score"), (0, 0))
    rows = []
    filled(vivid_exp.sheet(later, out="s.csv"), "r.csv", lambda row: rows.append(row) or 3)
    assert list(rows[0]) == ["id", "conversation", "reference", "prediction", "score", "comment"]
    assert vivid_exp.agree(later, "r.csv")["n"] == 6


def test_turns_from_a_list_may_end_early(lab):
    write_jsonl("t.jsonl", [{"turns": ["a", "b"], "refs": ["x", "y"]}, {"turns": ["c"]}])
    lab.model.script, lab.judge.script = lambda call: "ok", lambda call: "Score: 1"
    columns = {"one": "turns.0", "two": "turns[1]", "reference": "refs"}
    result = lab.task(
        task_file(data="t.jsonl", columns=columns, turns=["{{ one }}", "Then: {{ two }}"], rubric="Grade.")
    )
    assert (column(result, "turn"), column(result, "reference")) == ([1, 2, 1], ["x", "y", ""])


@pytest.mark.parametrize("form", ["jsonl", "json in csv", "pandas in csv", "as the prompt"])
def test_a_column_of_messages_is_a_conversation(lab, form):
    data = write_jsonl("t.jsonl", [{"chat": CHAT}])
    if "csv" in form:
        data = write_csv("t.csv", [(json.dumps(CHAT) if "json" in form else repr(CHAT), "")], ("chat", "note"))
    keys = {"columns": {"q": "chat"}, "prompt": "{{ q }}"} if "prompt" in form else {"columns": {"messages": "chat"}}
    lab.judge.script = lambda call: "Score: 2"
    result = lab.task(task_file(data=data, rubric="Grade.", **keys))
    assert (lab.model.calls[0].body["messages"], items(result)[0]["prompt_messages"]) == (CHAT, CHAT)
    assert ("<assistant>\nHello" in lab.judge.calls[0].prompt, "role" in lab.judge.calls[0].prompt) == (True, False)
    lab.requests()
    assert vivid_exp.run(*lab.judging(f"task.predictions={result.folder}")).complete
    assert lab.requests() == (0, 0)


@pytest.mark.parametrize(
    ("messages", "problem"),
    [
        ("Hello", "must be a list"),
        ([{"role": "robot", "content": "x"}], "need the `role`"),
        ([{"role": "user"}], "need text"),
        (CHAT[:2], "must end with the user's turn"),
        ([CHAT[0], {"role": "system", "content": "x"}, CHAT[0]], "have a system message as entry 2"),
    ],
)
def test_malformed_messages_are_refused_with_their_row(lab, messages, problem):
    write_jsonl("t.jsonl", [{"messages": CHAT}, {"messages": messages}])
    with pytest.raises(ConfigError, match=f"line 2: the messages {problem}"):
        lab.task(task_file(data="t.jsonl", columns={"messages": "messages"}, rubric="Grade."))
    assert lab.requests() == (0, 0)


def test_a_messages_other_keys_are_named(lab):
    content = [{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}]
    write_jsonl("t.jsonl", [{"messages": [{"role": "user", "content": content, "name": "An", "tool_calls": None}]}])
    result = lab.task(task_file(data="t.jsonl", columns={"messages": "messages"}, rubric="Grade."), "judge=none")
    assert lab.model.calls[0].body["messages"] == CHAT[:1]
    assert any(warning.endswith("are not: `cache_control`, `name`.") for warning in result.summary["warnings"])


@pytest.mark.parametrize("told", [False, True])
def test_a_model_without_a_system_role_gets_the_text_merged_and_the_run_says_so(lab, told):
    lab.model.script = lambda call: error(400, "System role not supported") if call.body["messages"][1:] else "ok"
    result = lab.run("prompt.system=Explain {{ phrase }} kindly.", *["model.rejects=[system]"] * told)
    assert any(call.prompt.startswith("Explain câu số 1 kindly.\n\n") for call in lab.model.calls)
    assert (result.complete, result.summary["provenance"]["model"]["system_merged"]) == (True, True)
    assert any("no system role" in warning for warning in result.summary["warnings"])


@pytest.mark.slow
@pytest.mark.parametrize("template", ["{{ raise_exception('no') if messages[0].role == 'system' }}", ""])
def test_so_does_a_local_model_whose_template_refuses_or_drops_it(variant, template):
    folder = variant(
        chat_template=template + "{% for m in messages if m.role != 'system' %}{{ m.content }}{% endfor %}"
    )
    task = f"task={SAMPLES / 'own/conversation.yaml'}"
    result = vivid_exp.run(
        task, "model=local", f"model.name={folder}", "limit=1", "model.max_tokens=2", "tracking.uri=null"
    )
    assert result.summary["provenance"]["model"]["system_merged"]


def test_mt_benchs_recorded_run_gives_its_published_scores(lab, real_data):
    questions = read_jsonl(real_data / "mt_bench/questions.jsonl")
    recorded = {
        (own["question_id"], own["turn"]): own
        for own in read_jsonl(real_data / "mt_bench/judge_replies.jsonl")
        if own["model"] == "mistral-orpo-trl"
    }
    numbers = {own["turn_1"].strip()[:150]: own["question_id"] for own in questions}

    def reply(first_turn, turn, key):
        return recorded[
            next(
                n
                for text, n in numbers.items()
                if first_turn.replace("\xa0", " ").startswith(text.replace("\xa0", " "))
            ),
            turn,
        ][key]

    lab.model.script = lambda call: reply(
        call.body["messages"][0]["content"], 1 + len(call.body["messages"]) // 2, "answer"
    )
    lab.judge.script = lambda call: reply(
        call.prompt.partition("<user>\n")[2], call.prompt.count("<user>\n"), "judge_reply"
    )
    columns = {
        "id": "question_id",
        "one": "turn_1",
        "two": "turn_2",
        "reference": ["gpt4_reference_1", "gpt4_reference_2"],
    }
    data = str(real_data / "mt_bench/questions.jsonl")
    result = lab.task(
        task_file(
            data=data,
            columns=columns,
            turns=["{{ one }}", "{{ two }}"],
            scale=[1, 10],
            rubric="Rate it.",
            groups=["category"],
        )
    )
    by_turn = [own["metrics"]["mean"]["value"] for own in result.summary["groups"]["turn"].values()]
    assert [*by_turn, values(result)["mean"]] == pytest.approx([7.73125, 6.6, 7.165625])
    assert sum("\nreference: " in call.prompt for call in lab.judge.calls) == 60


def test_a_judge_sees_the_picture_only_when_asked_to(lab):
    lab.model.script, lab.judge.script, task = (
        lambda call: "A shape.",
        lambda call: "Score: 1",
        SAMPLES / "own/describe.yaml",
    )
    seeing, blind = lab.task(task), lab.task(task, "judge.images=false")
    assert [isinstance(call.body["messages"][0]["content"], list) for call in lab.judge.take()] == [
        True,
        True,
        False,
        False,
    ]
    assert "judge.images is true, not false" in vivid_exp.compare(seeing, blind)["tables"][1]["apart_because"]
    assert (vivid_exp.run(*lab.judging(f"task.predictions={seeing.folder}")).complete, lab.judge.calls) == (True, [])
    assert len(json.loads(Path(seeing.folder, "thumbnails.json").read_bytes())) == 2
