"""A user's own benchmark: a table and a YAML file, or a class."""

import re
import sys
from pathlib import Path

import pytest
from endpoint import completion, error, first_token
from helpers import SAMPLES, cli, column, items, last_summary, write_csv
from sklearn.metrics import f1_score

import vivid_exp
from vivid_exp import ConfigError

QUIZ = [("2+2?", "4", "5", "6", "A"), ("Sky?", "red", "blue", "", "b"), ("${x} {{ y }}?", "no", "yes", "007", "C")]
CHOICE = "kind: choice\ncolumns: {q: Question, reference: Key}\noptions: [a, b, c]\nprompt: '{{ q }} {{ options }}'\n"
JUDGED = "kind: judged\ncolumns: {q: Question, reference: a}\nprompt: 'Q: {{ q }}'\nrubric: Be fair.\n"


def define(text, rows=QUIZ, header=("Question", "a", "b", "c", "Key")):
    """In a folder of its own, so that paths are shown to be relative to the file."""
    Path("mine").mkdir(exist_ok=True)
    write_csv("mine/rows.csv", rows, header)
    Path("mine/quiz.yaml").write_text(f"data: rows.csv\n{text}", encoding="utf-8")
    return "mine/quiz.yaml"


def test_a_judged_task_with_its_own_rubric_scale_and_groups(lab):
    lab.model.script = lambda call: "An answer."
    lab.judge.script = lambda call: "Score: 7" if "Sky?" in call.prompt else "Score: 1"
    result = lab.task(define(JUDGED + "scale: [1, 7]\ngroups: Key\ntemperature: 0.3\nmax_tokens: 9"))
    assert column(result, "score") == [1, 7, 1]
    assert result.summary["groups"]["Key"]["b"]["metrics"]["mean"]["value"] == 7
    assert list(result.summary["distribution"]) == list("1234567")
    assert {(call.body["temperature"], call.body["max_tokens"]) for call in lab.model.calls} == {(0.3, 9)}
    assert "Q: ${x} {{ y }}?" in [call.prompt for call in lab.model.calls]
    judged = next(call.prompt for call in lab.judge.calls if "Sky?" in call.prompt)
    assert re.fullmatch(r"Be fair\..*from 1 to 7.*q: Sky\?\nreference: red\n<\w+>\nAn answer\.\n</\w+>", judged, re.S)


def test_templates_may_be_files_and_examples_need_none(lab):
    task = define(JUDGED.replace("Be fair.", "rubric.j2"))
    Path("mine/rubric.j2").write_text("Is {{ prediction }} like {{ reference }}?")
    lab.model.script = lambda call: "it"
    result = lab.task(task, "prompt=few_shot", "prompt.shots=1")
    assert "Is it like red?" in [call.prompt for call in lab.judge.calls]
    for item in items(result):
        example, own = item["prompt"].split("\n\n")
        assert own == f"Q: {item['q']}"
        assert example in [f"Q: {row[0]}\n{row[1]}" for row in QUIZ if row[0] != item["q"]]


@pytest.mark.slow
def test_answers_saved_without_a_judge_are_judged_by_the_printed_command(lab):
    task = define(JUDGED)
    lab.model.script = lambda call: "it"
    status, output = cli(*lab.args(f"task={task}", "task.data=mine/rows.csv", "judge=none"))
    hint = re.search(r"To judge these answers: python \S+ (.*) judge=PRESET", output)
    assert (status, lab.requests()) == (0, (3, 0))
    assert cli(*hint[1].split(), *(arg for arg in lab.args() if arg.startswith(("judge", "tracking"))))[0] == 0
    assert (last_summary()["counts"]["scored"], lab.requests()) == (3, (0, 3))


@pytest.mark.parametrize("keys", [("A", "b", "C"), ("1", "2", "3"), ("4", "Blue", "007")])
def test_the_right_option_is_a_letter_a_number_or_its_text(lab, keys):
    lab.model.script = lambda call: "B"
    result = lab.task(define(CHOICE, [(*row[:4], key) for row, key in zip(QUIZ, keys, strict=True)]))
    assert column(result, "reference") == ["4", "blue", "007"]
    assert column(result, "score") == [0, 1, 0]
    assert items(result)[1]["prompt"] == "Sky? A. red\nB. blue"
    assert result.summary["metrics"]["chance"]["value"] == pytest.approx((1 / 3 + 1 / 2 + 1 / 3) / 3)
    assert lab.requests() == (3, 0)


def test_a_key_that_could_be_read_two_ways_is_refused(lab):
    with pytest.raises(ConfigError, match="text or its number"):
        lab.task(define(CHOICE, [("1+1?", "2", "1", "3", "2")]))


@pytest.mark.parametrize(
    ("reply", "restated", "status", "score", "requests"),
    [
        ("B) oak : faux.\n\nRéponse : A", "A", "ok", 1, 2),
        ("A ist falsch.", "none", "no_option", 0, 2),
        ("A ist falsch.", "A ist falsch.", "no_option", 0, 2),
        ("A ist falsch.", error(400, "no"), "model_failed", None, 2),
        ("", "A", "empty", 0, 1),
        (completion("<think>It is A, or", "length"), "A", "cut_in_reasoning", 0, 1),
    ],
)
def test_a_choice_in_no_form_gets_one_follow_up(lab, reply, restated, status, score, requests):
    lab.model.script = lambda call: restated if call.is_follow_up else reply
    task = define(CHOICE, [("1+1?", "two", "one", "three", "A")])
    (item,) = items(result := lab.task(task))
    calls = lab.model.take()
    assert (item["status"], item["score"], len(calls)) == (status, score, requests)
    if requests == 2 and result.complete:
        assert calls[1].body["messages"][:2] == [*calls[0].body["messages"], {"role": "assistant", "content": reply}]
        assert (item["reply"], item["follow_up_reply"], item["read_as"]) == (reply, restated, "asked_again")
        assert (result.summary["read_as"]["asked_again"], result.summary["usage"]["model"]["now"]["requests"]) == (1, 2)
        assert (items(lab.task(task)), lab.requests()) == ([item], (0, 0))


@pytest.mark.parametrize(
    "row",
    [
        (
            "¿Cuál de estos animales vive en el agua durante toda su vida?",
            "El tiburón",
            "La ballena",
            "Todas las anteriores",
        ),
        ("次のうち、一生を水の中で過ごす動物はどれですか。", "海に住んでいるサメ", "とても大きなクジラ", "AとBの両方"),
    ],
)
def test_rotations_in_a_language_that_we_cannot_read_need_the_fixed_options(lab, row):
    lab.model.script = lambda call: "C"
    with pytest.raises(ConfigError, match="fixed_options"):
        lab.task(define(CHOICE, [(*row, "C")]), "task.rotations=true")
    result = lab.task(define(f"{CHOICE}\nfixed_options: [{row[3]}]", [(*row, "C")]), "task.rotations=true")
    assert (column(result, "right_key"), result.summary["metrics"]["kept_in_order"]["value"]) == (["C"], 1)


def test_no_option_is_wrong_and_a_lost_request_is_unscored(lab):
    replies = {"2": "A", "S": "A or B", "$": error(400, "too long")}
    lab.model.script = lambda call: replies[call.whole[0]]
    result = lab.task(define(CHOICE))
    assert column(result, "status") == ["ok", "no_option", "model_failed"]
    assert column(result, "score") == [1, 0, None]
    assert (result.complete, result.summary["metrics"]["accuracy"]["value"]) == (False, 0.5)
    assert result.summary["mean_range"] == pytest.approx({"low": 1 / 3, "high": 2 / 3})


def test_labels_that_yaml_would_convert_stay_text(lab):
    task = "kind: choice\ncolumns: {q: q, reference: y}\nlabels: [yes, no, null]\nprompt: '{{ q }}'"
    lab.model.script = lambda call: "No."
    result = lab.task(define(task, [("a", "Yes"), ("b", "no"), ("c", "3")], ("q", "y")))
    assert column(result, "reference") == ["yes", "no", "null"]
    assert result.summary["tables"]["confusion"]["yes"] == {"yes": 0, "no": 1, "null": 0, "(no answer)": 0}


def test_labels_that_are_numbers_are_not_renumbered(lab):
    task = "kind: choice\ncolumns: {q: q, reference: y}\nlabels: {0: bad, 1: good}\nprompt: '{{ q }} {{ options }}'"
    lab.model.script = lambda call: first_token({"1": 0.6, "0": 0.3})
    result = lab.task(define(task, [("a", "0"), ("b", "1.0")], ("q", "y")), "task.mode=logprob")
    assert (column(result, "score"), items(result)[0]["prompt"]) == ([0, 1], "a 0. bad\n1. good")


def test_multi_label_figures_are_scikit_learns(lab):
    lab.model.script = lambda call: ["1", "food and body", "3, 1", "none", "unsure"][len(call.prompt) % 5]
    result = lab.task(SAMPLES / "own/imagery.yaml")
    labels = ["animals", "body", "food"]
    right = [[name in item["reference"] for name in labels] for item in items(result)]
    chosen = [[name in (item["chosen"] or ()) for name in labels] for item in items(result)]
    metrics = result.summary["metrics"]
    for average in ("macro", "micro"):
        f1 = metrics[f"{average}_f1"]
        assert f1["low"] < f1["value"] == pytest.approx(f1_score(right, chosen, average=average))
    by_label = [row["f1"] for row in result.summary["tables"]["labels"].values()]
    assert by_label == pytest.approx(f1_score(right, chosen, average=None))
    assert column(result, "score") == [float(one == other) for one, other in zip(right, chosen, strict=True)]


def test_distractors_come_from_other_items_and_not_from_row_order(lab):
    task = "kind: choice\ncolumns: {q: q, reference: y}\ndistractors: 2\nprompt: '{{ q }} {{ options }}'"
    rows = [("bank", "shore"), ("Bank", "lender"), *((f"word {n}", f"sense {n}") for n in range(6))]
    lab.model.script = lambda call: "A"
    result = lab.task(define(task, rows, ("q", "y")))
    assert len(set(column(result, "right_key"))) > 1
    for item in items(result):
        assert f"{item['right_key']}. {item['reference']}" in item["prompt"]
        assert item["q"].lower() != "bank" or ("shore" in item["prompt"]) != ("lender" in item["prompt"])
    lab.requests()
    lab.task(define(task, rows[::-1], ("q", "y")))
    assert lab.requests() == (0, 0)


def test_both_real_idiom_files(lab, real_data):
    lab.model.script = lambda call: "verb"
    pos = "kind: choice\ncolumns: {q: idiom, reference: pos}\nlabels: [adj, intj, noun, phrase, proverb, verb]\n"
    metrics = lab.task(define(pos + "prompt: '{{ q }}'"), f"task.data={real_data}/idioms/vietnamese.csv").summary[
        "metrics"
    ]
    assert 0 < metrics["accuracy"]["value"] <= metrics["majority_baseline"]["value"]
    columns = ("task.columns.q=idiom", "task.columns.reference=definition")
    result = lab.task(define(JUDGED), f"task.data={real_data}/idioms/english.csv", *columns, "limit=5")
    assert (result.complete, result.summary["provenance"]["data"]["items"]) == (True, 1413)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CHOICE.replace("choice", "quiz"), "`kind` must be"),
        (CHOICE + "grups: [a]", "Did you mean groups?"),
        (CHOICE + "rubric: x", "a choice task has no key rubric"),
        (CHOICE + "labels: [x, y]", "one of `labels`, `options` and `distractors`"),
        (CHOICE.replace("{{ options }}", ""), "never uses options"),
        (CHOICE.replace("{{ q }}", "{{ q }} {{ reference }}"), "unknown variable reference"),
        (CHOICE.replace("Key", "Question"), "rows.csv, line 2: '2+2?' names none of this row's options"),
        (CHOICE.replace(", reference: Key", "") + "shuffle: false", "always be A"),
        (CHOICE.replace("Question", "Frage"), "has no column Frage"),
        (CHOICE + "groups: [topic]", "has no column topic"),
        (JUDGED.replace("q:", "score:"), "uses the name score itself"),
        (JUDGED.replace("'Q: {{ q }}'", "{{ q }}"), "Write a template after `|`"),
        (JUDGED.replace("Be fair.", "absent.j2"), "no template file mine/absent.j2"),
        (JUDGED.replace("rubric: Be fair.", ""), "`rubric` is missing"),
        (JUDGED + "scale: [5, 1]", "`scale` must be"),
        (JUDGED + "prompt: 'Other {{ q }}'", "prompt is given twice"),
    ],
)
def test_a_mistake_in_the_definition_is_named_before_any_request(lab, text, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        lab.task(define(text))
    assert lab.requests() == (0, 0)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("task.style=base", "task.style has no effect on quiz"),
        ("task.predictions=x.csv", "task.predictions has no effect"),
        ("task.mode=likelihood", "It takes: chat, logprob"),
        ("judge.aggregation=logprob", "quiz has no judge"),
        ("prompt=cot", "no wording for prompt=cot"),
        ("task.columns.referense=x", "Did you mean reference?"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(lab, override, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        lab.task(define(CHOICE), override)


def test_a_class_in_the_users_package_with_its_own_rows_and_scoring(lab, monkeypatch):
    Path("sums").mkdir()
    Path("sums/tasks.py").write_text(
        "import vivid_exp\n"
        "class Sums(vivid_exp.JudgedTask):\n"
        "    columns, prompt, scale = {'sum': 'sum', 'reference': 'total'}, '{{ sum }} =', (0, 1)\n"
        "    def read_rows(self): return [{'sum': f'{n}+{n}', 'total': 2 * n} for n in range(3)]\n"
        "    def score(self, item, prediction): return int(prediction) == int(item.fields['reference'])\n"
    )
    monkeypatch.setattr(sys, "path", list(sys.path))
    lab.model.script = lambda call: "2"
    result = lab.task("sums.tasks:Sums")
    assert (column(result, "score"), lab.requests()) == ([0, 1, 0], (3, 0))
    lab.model.script = lambda call: "two"
    assert "Sums.score, on item" in lab.task("sums.tasks:Sums", "seed=1").summary["stopped"]
    with pytest.raises(ConfigError, match=r"Cannot import sums\.tasks:Sum:"):
        lab.task("sums.tasks:Sum")


def test_a_prompt_that_shows_no_numbers_gets_examples_by_name_and_no_logprob(lab):
    text = "kind: choice\ncolumns: {q: q, reference: y}\nlabels: [odd, even]\nprompt: '{{ q }}'"
    task = define(text, [("1+1", "even"), ("1*1", "odd")], ("q", "y"))
    assert column(lab.task(task, "prompt=few_shot", "prompt.shots=1"), "prompt") == [
        "1*1\nodd\n\n1+1",
        "1+1\neven\n\n1*1",
    ]
    with pytest.raises(ConfigError, match="need a prompt that shows"):
        lab.task(task, "task.mode=logprob")


def test_items_under_one_question_keep_their_ids_and_serve_as_examples(lab):
    rows = [("Which?", "x", "y", "", "A"), ("Which?", "p", "q", "", "B")]
    before = column(lab.task(define(CHOICE, rows), "prompt=few_shot", "prompt.shots=1"), "id")
    assert column(lab.task(define(CHOICE, [(*rows[0][:4], "B"), (*rows[1][:4], "A")])), "id") == before


def test_consistency_counts_only_items_with_every_rotation(lab):
    lab.model.script = lambda call: "A" if "A. 4" in call.prompt or "Sky" in call.prompt else error(400, "no")
    assert lab.task(define(CHOICE), "task.rotations=true").summary["metrics"]["consistency"]["value"] == 0


@pytest.mark.parametrize(
    "last", ["Both A and B", "None of the above", "Cả A và B đều đúng", "Tất cả các ý trên", "以上都不对", "A와 B 모두"]
)
@pytest.mark.parametrize("moved", ["shuffle: true", "rotations"])
def test_options_that_refer_to_others_keep_their_order(lab, last, moved):
    task = define(CHOICE + moved * (":" in moved), [("One?", "x", "y", last, "C"), ("Two?", "x", "y", "z", "C")])
    lab.model.script = lambda call: "C"
    result = lab.task(task, "seed=3", *["task.rotations=true"] * (moved == "rotations"))
    asked = [call.prompt for call in lab.model.calls]
    assert [prompt for prompt in asked if "One?" in prompt] == [f"One? A. x\nB. y\nC. {last}"]
    assert any("Two?" in prompt and not prompt.endswith("A. x\nB. y\nC. z") for prompt in asked)
    assert result.summary["metrics"]["kept_in_order"] == {"value": 1}


def test_replies_that_name_no_option_are_shown(lab):
    lab.model.script = lambda call: "A" if "Sky" in call.prompt else "Perhaps\nneither."
    shown = [own for own in lab.task(define(CHOICE)).summary["warnings"] if "read as no_option" in own]
    assert [own.count(": Perhaps neither.") for own in shown] == [2]


@pytest.mark.slow
def test_a_group_that_is_an_input_too_opens_in_every_command(lab):
    lab.judge.script = lambda call: "Score: 4"
    task = define(JUDGED.replace("reference: a", "reference: a, kind: Key") + "groups: kind")
    first, second = lab.task(task), lab.task(task, "seed=1")
    assert (items(first)[1]["kind"], items(first)[1]["kind (text)"]) == (["b"], "b")
    assert vivid_exp.compare(first.folder, second.folder)["pairs"][0]["n"] == 3
    assert cli("sheet", first.folder, "--out", "sheet.csv")[0] == 0
    assert column(lab.task(task, f"task.predictions={first.folder}"), "score") == [4, 4, 4]
