"""The benchmarks that run by name, against their authors' figures."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from endpoint import Http, completion, first_token
from helpers import SAMPLES, between, cli, column, items, read_jsonl, task_file, values, write_csv, write_jsonl

import vivid_exp
from vivid_exp import ConfigError

TEMPERATURES = {"writing": 0.7, "roleplay": 0.7, "stem": 0.1, "humanities": 0.1}
BUILTIN = Path(vivid_exp.__file__).parent / "tasks/builtin"


def by_turn(result):
    return [turn["metrics"]["mean"]["value"] for turn in result.summary["groups"]["turn"].values()]


def texts(call):
    return tuple(message["content"] for message in call.body["messages"])


def authors_prompts(folder, references, answers):
    """What FastChat sends its judge for each question and turn, which `answers` are by."""
    prompts = {prompt["name"]: prompt for prompt in read_jsonl(folder / "judge_prompts.jsonl")}
    by_id = {row["question_id"]: row["choices"][0]["turns"] for row in read_jsonl(folder / references)}
    found = {}
    for row in read_jsonl(folder / "question.jsonl"):
        number, needs_reference = row["question_id"], row["category"] in ("math", "reasoning", "coding")
        places = {"question": row["turns"][0], "answer": answers[number, 1]}
        for turn in (1, 2):
            places |= {f"question_{turn}": row["turns"][turn - 1], f"answer_{turn}": answers[number, turn]}
            places[f"ref_answer_{turn}"] = by_id[number][turn - 1] if needs_reference else None
        for turn in (1, 2):
            prompt = prompts[f"single{'-math' * needs_reference}-v1{'-multi-turn' * (turn - 1)}"]
            found[prompt["system_prompt"], prompt["prompt_template"].format(**places)] = number, turn
    return found


@pytest.mark.parametrize(
    ("subset", "folder", "references"), [("en", "published", "gpt-4.jsonl"), ("vi", "published_vi", "gpt-4o.jsonl")]
)
def test_mt_bench_follows_its_protocol_and_gives_the_recorded_figures(lab, real_data, subset, folder, references):
    folder = real_data / "mt_bench" / folder
    rows = [row for row in read_jsonl(real_data / "mt_bench/judge_replies.jsonl") if row["model"] == "mistral-orpo-trl"]
    recorded = {(row["question_id"], row["turn"]): row for row in rows}
    questions = {row["turns"][0]: row for row in read_jsonl(folder / "question.jsonl")}
    expected = authors_prompts(folder, references, {key: row["answer"] for key, row in recorded.items()})
    lab.model.script = lambda call: recorded[questions[texts(call)[0]]["question_id"], 1 + call.is_follow_up]["answer"]
    lab.judge.script = lambda call: (
        recorded[expected[texts(call)]]["judge_reply"] if texts(call) in expected else Http(400)
    )

    result = lab.task("mt_bench", f"task.data={folder}", f"task.subset={subset}")
    assert [*by_turn(result), values(result)["mean"]] == pytest.approx([7.73125, 6.6, 7.165625])
    assert (lab.judge.calls[0].body["max_tokens"], len(lab.judge.calls), len(lab.model.calls)) == (2048, 160, 160)
    for call in lab.model.calls:
        temperature = TEMPERATURES.get(questions[texts(call)[0]]["category"], 0)
        assert (call.body["temperature"], call.body["max_tokens"]) == (temperature, 1024)
    assert not [warning for warning in result.summary["warnings"] if "published" in warning or "pinned" in warning]

    lab.requests()
    published = [
        {"question_id": n, "model_id": "theirs", "choices": [{"turns": [recorded[n, t]["answer"] for t in (1, 2)]}]}
        for n in range(81, 161)
    ]
    given = ["task=mt_bench", f"task.data={folder}", f"task.subset={subset}"]
    for overrides in (
        [f"task.predictions={result.folder}"],
        [*given, f"task.predictions={write_jsonl('a.jsonl', published)}"],
    ):
        again = vivid_exp.run(*lab.judging(*overrides))
        assert (values(again), lab.requests()) == (values(result), (0, 0))
    assert again.summary["name"].startswith("theirs, saved answers")


def test_alpaca_eval_gives_the_recorded_win_rate_from_the_token_probabilities(lab, real_data):
    folder = real_data / "alpaca_eval"
    rows = json.loads((folder / "gpt-3.5-turbo-1106_annotations.json").read_bytes())
    _, system, user = (
        part.partition("\n")[2].partition("<|im_end|>")[0].strip()
        for part in (folder / "alpaca_eval_clf.txt").read_text().split("<|im_start|>")
    )

    def prompt(row, first, second):
        filled = user.replace("{instruction}", row["instruction"]).replace("{output_1}", row[first])
        return "".join(filled.replace("{output_2}", row[second]).split())

    def swapped(reply):
        """The recorded reply, as if the two answers had changed places."""
        (token,) = reply["logprobs"]["content"]
        other = {"m": "M", "M": "m"}
        top = [
            {"token": other.get(entry["token"], entry["token"]), "logprob": entry["logprob"]}
            for entry in token["top_logprobs"]
        ]
        return completion(top[0]["token"], "length", logprobs=[top[0] | {"top_logprobs": top}])

    replies = {}
    for row in (row for row in rows if row["raw_completion"]):
        raw = row["raw_completion"]
        as_recorded = completion(raw["text"], "length", logprobs=raw["logprobs"]["content"])
        chances = {entry["token"]: entry["logprob"] for entry in raw["logprobs"]["content"][0]["top_logprobs"]}
        # The authors shuffled the order, and the recorded preference shows which one they asked in.
        was_second = (chances.get("M", -99) > chances.get("m", -99)) == (row["preference"] > 1.5)
        replies[prompt(row, "output_1", "output_2")] = as_recorded if was_second else swapped(raw)
        replies[prompt(row, "output_2", "output_1")] = swapped(raw) if was_second else as_recorded
    lab.judge.script = lambda call: replies["".join(call.prompt.split())]
    outputs = [
        {"instruction": row["instruction"], "output": row["output_2"], "generator": row["generator_2"]} for row in rows
    ]
    Path("model_outputs.json").write_text(json.dumps(outputs))

    result = vivid_exp.run(
        *lab.judging("task=alpaca_eval", f"task.data={folder}", "task.predictions=model_outputs.json")
    )
    assert 100 * values(result)["win_rate"] == pytest.approx(9.177965, abs=1e-6)
    body = lab.judge.calls[0].body
    assert (len(lab.judge.calls), body["max_tokens"], body["messages"][0]) == (
        2 * 801,
        1,
        {"role": "system", "content": system},
    )
    assert result.summary["name"] == "gpt-3.5-turbo-1106, saved answers, judge j logprob, against gpt4_1106_preview"


def test_logickor_from_a_users_file_and_its_published_answers(lab, real_data):
    answers = real_data / "logickor/gukbap_evaluated.jsonl"
    scores = {
        (row["questions"][0].strip(), turn): row[name]["judge_score"]
        for row in read_jsonl(answers)
        for turn, name in enumerate(("query_single", "query_multi"), start=1)
    }
    lab.judge.script = lambda call: f"점수: {scores[between('q', call.prompt), int(call.prompt[0])]:g}"
    task = task_file(
        data=str(real_data / "logickor/questions.jsonl"),
        columns={"id": "id", "first": "questions.0", "second": "questions.1", "reference": "references"},
        groups=["category"],
        turns=["{{ first }}", "{{ second }}"],
        scale=[0, 10],
        rubric="{{ turn }} {{ first | delimited('q') }} {{ prediction }}",
    )
    result = vivid_exp.run(*lab.judging(f"task={task}", f"task.predictions={answers}"))
    assert by_turn(result) == pytest.approx([8.928571, 8.619048], abs=1e-6)


def test_simpleqa_gives_the_three_shares_and_their_f_score(lab):
    answers = {"Which": "correct", "What ": "correct", "In wh": "incorrect", "How m": "NOT ATTEMPTED", "Who w": ""}
    lab.model.script = lambda call: answers[call.prompt[:5]]
    lab.judge.script = lambda call: f"Verdict: {between('answer_to_grade', call.prompt)}"
    result = lab.task("simpleqa", "task.data=sample")
    shares = {"grade.correct": 3 / 6, "grade.incorrect": 1 / 6, "grade.not_attempted": 2 / 6}
    harmonic_mean = 2 / (1 / (3 / 6) + 1 / (3 / 4))
    assert values(result) == pytest.approx(
        {"mean": 0.5, **shares, "correct_given_attempted": 3 / 4, "f_score": harmonic_mean}
    )
    assert (column(result, "grade")[-1], lab.requests()) == ("not_attempted", (6, 5))
    assert all(metric["low"] < metric["value"] < metric["high"] for metric in result.summary["metrics"].values())


def test_healthbench_grades_each_criterion_of_a_conversation(lab):
    lab.model.script, lab.judge.script = (lambda call: "Call now."), (lambda call: "Verdict: yes")
    result = lab.task("healthbench", "task.data=sample")
    assert (column(result, "score"), lab.requests()) == ([0.2, 1, 0.25], (3, 6))
    assert list(result.summary["groups"]["example_tags"]) == ["theme:advice", "theme:emergencies"]


@pytest.mark.parametrize("name", ["mt_bench.py", "alpaca_eval.py", "simpleqa.yaml", "healthbench.yaml"])
def test_each_is_short_and_runs_as_a_users_own_task(lab, name):
    stem, text = name.partition(".")[0], (BUILTIN / name).read_text()
    assert len(text.splitlines()) <= 75
    for internal in ("vivid_exp.data.templates", "vivid_exp.tasks.classes"):
        text = text.replace(internal, "vivid_exp")
    assert "vivid_exp." not in text
    Path(f"my_{name}").write_text(text)
    source = f"my_{name}" if name.endswith("yaml") else f"my_{stem}:{stem.title().replace('_', '')}"
    folder = SAMPLES / stem / ("en" if stem == "mt_bench" else "")
    lab.model.script = lambda call: "An answer."
    result = lab.task(source, f"task.data={folder}", "judge=none")
    assert (
        result.complete,
        any("is not the published file" in w or "not pinned" in w for w in result.summary["warnings"]),
    ) == (True, True)


def test_downloads_are_checked_cached_and_copied_for_a_rerun(lab, serve):
    content, host = "q\nfirst\nsecond\n", serve(lambda call: "")
    host.routes["/rows.csv"] = lambda _: Http(200, content)
    lab.model.script, lab.judge.script = (lambda call: "An answer."), (lambda call: "Score: 1")

    def run(pin, *overrides):
        source = {"url": host.url.replace("/v1", "/rows.csv"), "sha256": pin}
        task = task_file(
            downloads={"rows.csv": source}, data="rows.csv", columns={"q": "q"}, prompt="{{ q }}", rubric="Fair."
        )
        return lab.task(task, "cache_dir=cache", *overrides)

    with pytest.raises(ConfigError, match=r"(?s)does not match its pinned hash.*task\.data=FOLDER"):
        run("0" * 64)
    pin = hashlib.sha256(content.encode()).hexdigest()
    assert run(pin).summary["provenance"]["data"]["downloads"] == {"rows.csv": pin}
    host.routes.clear()
    assert column(run(pin), "q") == ["first", "second"]
    Path("empty").mkdir()
    with pytest.raises(ConfigError, match=r"empty has no rows\.csv\. Get it from http"):
        run(pin, "task.data=empty")


@pytest.mark.slow
def test_a_run_on_a_folder_is_repeated_from_its_own_copies(lab):
    shutil.copytree(SAMPLES / "mt_bench/vi", "published")
    lab.model.script, lab.judge.script = (lambda call: "Trả lời."), (lambda call: "Rating: [[7]]")
    result = lab.task("mt_bench", "task.subset=vi", "task.data=published")
    shutil.rmtree("published")
    lab.requests()
    status, output = cli("rerun", result.folder, "tracking.uri=null")
    assert (status, lab.requests()) == (0, (0, 0)), output


def test_an_unknown_subset_is_refused(lab):
    with pytest.raises(ConfigError, match=r"no subset fr\. Choose from: en, vi"):
        lab.task("mt_bench", "task.subset=fr")


def test_answers_that_lack_some_of_a_benchmarks_items_are_incomplete(lab):
    rows = json.loads((SAMPLES / "alpaca_eval/model_outputs.json").read_bytes())
    lab.judge.script = lambda call: first_token({"m": 0.6, "M": 0.2})
    write_csv(
        "some.csv",
        [(row["instruction"], row["dataset"], "Mine.") for row in rows[:3]],
        ("instruction", "dataset", "output"),
    )
    result = vivid_exp.run(*lab.judging("task=alpaca_eval", "task.data=sample", "task.predictions=some.csv"))
    assert (column(result, "status")[3], items(result)[0]["order_scores"]) == ("missing", pytest.approx([0.75, 0.25]))


def test_fastchats_mark_for_a_failed_request_is_no_answer(lab):
    questions = read_jsonl(SAMPLES / "mt_bench/en/question.jsonl")
    write_jsonl(
        "a.jsonl", [{"question_id": q["question_id"], "choices": [{"turns": ["$ERROR$"] * 2}]} for q in questions]
    )
    run = vivid_exp.run(*lab.judging("task=mt_bench", "task.data=sample", "task.predictions=a.jsonl"))
    assert (run.summary["counts"]["scored"], lab.judge.calls) == (0, [])
    assert run.summary["provenance"]["data"]["path"] == "mt_bench_en"


def test_a_file_under_the_published_name_is_checked_too(lab):
    run = lab.task("simpleqa", f"task.data={SAMPLES / 'simpleqa/simple_qa_test_set.csv'}", "limit=1")
    assert any("is not the published file" in warning for warning in run.summary["warnings"])
