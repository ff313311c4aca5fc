"""The reference tool's command line."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from endpoint import completion, error
from helpers import idioms, write_csv

from vivid_exp.cli.vivid_eval import _dispatch
from vivid_exp.cli.vivid_eval.flags import Flags, api_keys, for_model
from vivid_exp.config.composer import composer

KEY = "sk-never-written-0123"
ANSWERS, SCORES = "gpt-4o_zero_shot_explanation", "gpt-4o_zero_shot_score"
HEADER = ("phrase", "ground_truth_explanation", ANSWERS, SCORES)


@pytest.fixture
def service(serve, monkeypatch):
    def script(call):
        return "Điểm: 4" if call.body["model"] == "gpt-4.1" else f"- Nghĩa của {call.phrase}"

    endpoint = serve(script, models=("gpt-4o", "gpt-4.1"))
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-of-the-environment")
    return endpoint


@pytest.fixture
def vivid_eval(monkeypatch):
    def run(command):
        monkeypatch.setattr(sys, "argv", ["vivid-eval", *command.split()])
        return _dispatch()

    monkeypatch.setattr("vivid_exp.sweeps.execution.track", lambda *_: None)  # the first test has the real one
    return run


def asked(service):
    """The requests since the last time, without the one that finds out whether the default judge is still served."""
    return [call for call in service.take() if call.prompt != "Hi"]


def saved(pattern):
    with max(Path("results").glob(pattern)).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_the_full_pipeline_writes_the_reference_files_and_the_key_nowhere(service):
    Path("dataset").mkdir()
    write_csv("dataset/VIVID_Dataset.csv", idioms(3))
    command = [Path(sys.executable).with_name("vivid-eval"), "full-pipeline", "--model", "gpt-4o", "--api-key", KEY]
    done = subprocess.run([*command, "--max-tokens", "99", "--api-delay", "0.01"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    names = [re.sub(r"\d{8}_\d{6}", "TIME", path.name) for path in sorted(Path("results").iterdir())]
    assert names == ["generate_gpt-4o_zero-shot_TIME.csv", *(f"judge_{ANSWERS}_TIME.{s}" for s in ("csv", "json"))]
    assert [(tuple(row), row[SCORES]) for row in saved("judge*.csv")] == [(HEADER, "4")] * 3
    summary = json.loads(next(Path("results").glob("*.json")).read_bytes())
    assert (summary["total"], summary["scored"], summary["errors"], summary["mean"]) == (3, 3, 0, 4)
    assert (service.calls[0].body["max_completion_tokens"], service.calls[0].body["temperature"]) == (99, 0.7)
    assert "\n- Nghĩa của" in service.calls[-1].prompt
    assert {call.headers["authorization"] for call in service.calls} == {f"Bearer {KEY}"}
    assert Path("mlflow.db").exists()
    assert KEY not in done.stdout + done.stderr
    assert [path for path in Path().rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()] == []


@pytest.mark.slow
def test_half_finished_files_carry_on(service, vivid_eval):
    rows = [("a", "A", "cũ", "2.0"), ("b", "B", "cũ", ""), ("c", "C", "", ""), ("c", "D", "", "")]
    write_csv("half.csv", rows, HEADER)
    assert vivid_eval(f"judge --input half.csv --model-col {ANSWERS}") == 3
    assert ([row[SCORES] for row in saved("judge*.csv")], len(asked(service))) == (["2", "4", "", ""], 1)

    assert vivid_eval("full-pipeline --model gpt-4o --dataset half.csv") == 0
    assert [(row[ANSWERS][:2], row[SCORES]) for row in saved("judge*.csv")] == [
        ("cũ", "2"),
        ("cũ", "4"),
        *[("'-", "4")] * 2,
    ]
    assert [call.phrase for call in asked(service)] == ["c"] * 3
    assert json.loads(max(Path("results").glob("*.json")).read_bytes())["mean"] == 3.5

    finished = max(Path("results").glob("judge*.csv"))
    assert vivid_eval(f"judge --input {finished} --model-col {ANSWERS} --judge-model gpt-4o") == 0
    assert service.take() == []


def test_an_empty_answer_scores_0_and_a_failed_request_nothing(service, vivid_eval):
    replies = {"câu số 0": completion(""), "câu số 1": error(400), "câu số 2": "Biết ơn."}
    service.script = lambda call: "Điểm: 4" if call.body["model"] == "gpt-4.1" else replies[call.phrase]
    assert vivid_eval(f"full-pipeline --model gpt-4o --dataset {write_csv('data.csv', idioms(3))}") == 3
    assert [row[SCORES] for row in saved("judge*.csv")] == ["0", "", "4"]


@pytest.mark.slow
def test_discriminate_writes_both_tasks_and_lm_evals_output(service, vivid_eval):
    service.script = lambda call: "3"
    command = "discriminate --model gpt-4o --dataset sample --num-fewshot 2 --rebuild-eval-data --batch-size 4"
    assert vivid_eval(f"--results-dir out {command}") == 0
    (path,) = Path("out").glob("discriminate_gpt-4o_both_*.json")
    results = json.loads(path.read_bytes())["results"]
    assert 0 < results["topic"]["metrics"]["accuracy"]["value"] < 1
    assert results["pattern"]["provenance"]["prompt"]["shots"] == 2
    assert {own.parent.name for own in path.with_suffix("").glob("*/results.json")} == {"topic", "pattern"}


def test_a_local_model_gets_its_preset_and_the_vllm_flags():
    flags = {"dtype": "half", "tensor_parallel": 2, "max_model_len": 512, "gpu_memory_util": 0.5, "batch_size": 64}
    with composer() as configs:
        known, other = (
            configs.compose(for_model(Flags(command="generate", model=name, **flags), "model"))[0]
            for name in ("Qwen/Qwen3-14B", "openai/gpt-oss-20b")
        )
    assert (known.model.chat_template_kwargs, other.model.hosted) == ({"enable_thinking": False}, False)
    model = known.model
    assert (model.dtype, model.tensor_parallel, model.max_model_len, known.hardware.gpu_memory) == (
        "float16",
        2,
        512,
        0.5,
    )


@pytest.mark.parametrize(
    ("before", "flag", "after"),
    [
        ({"OPENAI_API_KEY": "AIza1"}, None, {"GEMINI_API_KEY": "AIza1"}),
        ({"OPENAI_API_KEY": "sk-1"}, None, {"OPENAI_API_KEY": "sk-1"}),
        ({"OPENAI_API_KEY": "sk-1"}, "AIza2", {"OPENAI_API_KEY": "sk-1", "GEMINI_API_KEY": "AIza2"}),
        ({"OPENAI_API_KEY": "AIza1"}, "sk-2", {"OPENAI_API_KEY": "sk-2", "GEMINI_API_KEY": "AIza1"}),
    ],
)
def test_each_key_goes_to_its_own_provider(monkeypatch, before, flag, after):
    monkeypatch.setattr("os.environ", environment := dict(before))
    keys = api_keys(Flags(command="full-pipeline", model="gemini-2.5-flash", judge_model="gpt-4.1", api_key=flag))
    assert ({name: key for name, key in (environment | keys).items() if key}, environment) == (after, before)
