"""The public Python names, and the example notebook."""

import os
from pathlib import Path

import nbclient
import nbformat
import pandas
import pytest
from helpers import RUN_PY, SAMPLES, column, scored_run

import vivid_exp
from vivid_exp import vivid


def test_a_saved_run_opens_as_a_data_frame_and_shows_as_a_table(lab):
    run = scored_run(lab, "'<b>m'", [1, 2, ""], says="=1+1")
    loaded = vivid_exp.load(run.folder)
    assert (loaded.summary, list(loaded.items.score), loaded.items.prediction[0]) == (
        run.summary,
        [1, 2, 0],
        "=1+1 (1)",
    )
    assert list(loaded.items.prompt) == column(run, "prompt")
    assert ("<table>" in loaded._repr_html_(), "<b>m" in loaded._repr_html_().partition("<b>")[2]) == (True, False)


@pytest.mark.slow
def test_a_sweep_gives_its_results_and_its_comparison(lab):
    found = vivid_exp.sweep(*lab.args("model.name=m,j"), folder="grid")
    assert ([own.summary["name"][0] for own in found.results], found.complete, len(found.comparison["pairs"])) == (
        ["m", "j"],
        True,
        1,
    )
    assert ("<table>" in found._repr_html_(), found.folder) == (True, Path("grid"))
    with pytest.raises(vivid_exp.ConfigError, match="absent"):
        vivid_exp.sweep(*lab.args("seed=1,2", "task.data=absent.csv"))


def test_dir_lists_every_public_name():
    assert {"run", "sweep", "load", "compare", "sheet", "agree", "Result", "vivid"} <= set(dir(vivid_exp))
    assert all(getattr(vivid_exp, name) for name in dir(vivid_exp))


@pytest.mark.slow
def test_vivids_reference_names_run_its_pipeline(lab, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", lab.model.url)
    lab.model.script, lab.model.listing.status = (
        lambda call: "Điểm: 3" if "<bai_lam>" in call.prompt else "Lời giải",
        404,
    )
    flags = {"model": "gpt-4o", "dataset": "data.csv", "api_key": "sk-test", "max_tokens": 9}
    answers = vivid.run_generate(**flags)
    assert vivid.build_zero_shot_message("câu số 0") in [call.prompt for call in lab.model.take()]
    scores = vivid.run_judge(input=answers, model_col="gpt-4o_zero_shot_explanation", api_key="sk-test")
    assert vivid.build_judge_prompt("câu số 0", "nghĩa chuẩn 0", "Lời giải") in [
        call.prompt for call in lab.model.take()
    ]
    assert list(pandas.read_csv(scores)["gpt-4o_zero_shot_score"]) == [3] * 3
    assert (vivid.run_full_pipeline(**flags).read_bytes(), lab.model.calls, "OPENAI_API_KEY" in os.environ) == (
        scores.read_bytes(),
        [],
        False,
    )
    with pytest.raises(vivid_exp.ConfigError, match="--modle"):
        vivid.run_discriminate(model="gpt-4o", modle="x")


def test_its_helpers():
    assert [vivid.extract_number(text) for text in ("Điểm: 4", "3 hoặc 4", "<think>5</think>2")] == [4, None, 2]
    assert (vivid.safe_model_name("org/name"), len(vivid.timestamp())) == ("org_name", 15)
    assert "nghĩa A" in vivid.build_few_shot_message("x", [("câu A", "nghĩa A")])
    assert vivid.build_few_shot_message("x").count("Câu:") == 4


@pytest.mark.slow
def test_the_example_notebook_runs():
    Path("docs").mkdir()
    Path("data").symlink_to(SAMPLES)
    notebook = nbformat.read(RUN_PY.parent / "docs/tour.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, timeout=600, resources={"metadata": {"path": "docs"}}).execute()
    assert (
        sum("text/html" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())) >= 3
    )
