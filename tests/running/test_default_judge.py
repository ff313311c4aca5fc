"""VIVID's default judge is replaced by its successor once it is retired, and only then."""

import json
from pathlib import Path

import pytest
from endpoint import Http, error
from helpers import cli, column, last_summary, write_csv

import vivid_exp

GONE = error(404, "The model `gpt-4.1` does not exist.", code="model_not_found")


@pytest.fixture
def openai(lab, monkeypatch):
    """The lab's judge, as OpenAI. It still lists a model that it has retired."""
    service = lab.judge
    service.retired = {}
    service.listing = Http(200, {"data": [{"id": "gpt-4.1"}, {"id": "gpt-6-luna"}]})
    service.script = lambda call: service.retired.get(name := call.body["model"], f"Điểm: {4 if '4' in name else 2}")
    monkeypatch.setenv("OPENAI_BASE_URL", service.url)
    monkeypatch.setenv("OPENAI_API_KEY", "openai-key")
    return service


def job(lab, *overrides):
    return [*(own for own in lab.args() if not own.startswith("judge")), *overrides]


def test_while_it_is_served_it_judges_and_its_stored_verdicts_need_no_service(lab, openai):
    assert column(vivid_exp.run(*job(lab)), "score") == [4] * 3
    lab.requests(), openai.listings.clear()
    openai.retired["gpt-4.1"] = GONE
    again = vivid_exp.run(*job(lab))
    assert (column(again, "score"), lab.requests(), openai.listings) == ([4] * 3, (0, 0), [])
    assert "stands_in_for" not in again.summary["provenance"]["judge"]


@pytest.mark.parametrize("gone", [GONE, error(410), error(400, "The model `gpt-4.1` has been deprecated.")])
def test_its_successor_judges_the_whole_run_even_where_some_verdicts_are_stored(lab, openai, gone):
    vivid_exp.run(*job(lab, "limit=2"))
    lab.requests()
    openai.retired["gpt-4.1"] = gone
    lab.model.script = lambda call: f"After {[call.body['model'] for call in openai.calls[:2]]}"
    result = vivid_exp.run(*job(lab, "judge.model.max_tokens=99"))
    assert (column(result, "score"), column(result, "judge_model")) == ([2] * 3, ["gpt-6-luna"] * 3)
    assert "After ['gpt-4.1', 'gpt-6-luna']" in column(result, "prediction")
    judge = result.summary["provenance"]["judge"]
    assert (judge["name"], judge["stands_in_for"], judge["max_tokens"]) == ("gpt-6-luna", "gpt-4.1", 99)
    lab.requests()
    vivid_exp.run(*job(lab, "judge=gpt_6_luna", "judge.model.max_tokens=99"))
    assert lab.requests() == (0, 0)


@pytest.mark.parametrize("flags", [[], ["-m", "seed=1,2"]])
@pytest.mark.slow
def test_the_first_and_the_last_lines_say_so(lab, openai, flags):
    openai.retired["gpt-4.1"] = GONE
    status, output = cli(*flags, *job(lab))
    lines = [line for line in output.splitlines() if line and not line.startswith("Job")]
    assert status == 0
    assert all("gpt-4.1" in line and "successor gpt-6-luna" in line for line in (lines[0], lines[-1]))


@pytest.mark.parametrize("named", ["judge=gpt_4_1", "judge.model.name=gpt-4.1", "experiment=mine"])
def test_a_judge_that_the_user_named_is_never_replaced(lab, openai, named):
    Path("own/experiment").mkdir(parents=True)
    Path("own/experiment/mine.yaml").write_text("# @package _global_\ndefaults:\n  - override /judge: gpt_4_1\n")
    openai.retired["gpt-4.1"], openai.listing = GONE, Http(200, {"data": [{"id": "gpt-6-luna"}]})
    with pytest.raises(vivid_exp.ConfigError, match="use judge=gpt_6_luna"):
        vivid_exp.run(*job(lab, named), config_dir="own")
    assert ({call.body["model"] for call in openai.calls}, lab.model.calls) == ({"gpt-4.1"}, [])


@pytest.mark.parametrize(
    "faults",
    [
        {"gpt-4.1": error(403, "This project has no access to gpt-4.1.", code="model_not_found")},
        {"gpt-4.1": error(429, type="insufficient_quota")},
        {"gpt-4.1": error(404), "gpt-6-luna": error(404)},
    ],
)
def test_another_fault_is_no_retirement(lab, openai, faults):
    openai.retired = faults
    with pytest.raises(vivid_exp.ConfigError):
        vivid_exp.run(*job(lab))
    assert lab.model.calls == []


def test_a_judge_that_goes_in_the_middle_of_a_run_is_not_mixed_with_its_successor(lab, openai):
    served = openai.script
    openai.script = lambda call: GONE if call.number > 1 and call.body["model"] == "gpt-4.1" else served(call)
    stopped = vivid_exp.run(*job(lab, "judge.model.concurrency=1"))
    assert (stopped.complete, set(column(stopped, "score"))) == (False, {4, None})
    assert column(vivid_exp.run(*job(lab)), "score") == [2] * 3


@pytest.mark.slow
def test_vivid_eval_names_the_judge_that_stood_in(lab, openai, monkeypatch):
    from vivid_exp.cli import vivid_eval

    openai.retired["gpt-4.1"] = GONE
    write_csv("answers.csv", [("câu", "nghĩa", "lời giải")], ("phrase", "Meaning", "own"))
    monkeypatch.setattr("sys.argv", ["vivid-eval", "judge", "--input", "answers.csv", "--model-col", "own"])
    assert vivid_eval._dispatch() == 0
    assert json.loads(next(Path("results").glob("*.json")).read_bytes())["judge_model"] == "gpt-6-luna"
    assert last_summary()["provenance"]["judge"]["stands_in_for"] == "gpt-4.1"
