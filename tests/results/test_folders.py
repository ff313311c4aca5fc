"""A command moves and replaces only the files that it wrote, and never complete results with less."""

import json
import shutil
from pathlib import Path

import pytest
from endpoint import error
from helpers import cli, column, idioms, write_csv

import vivid_exp
from vivid_exp import ConfigError

USERS_FILES = (
    "human_scores.csv",
    "inputs/notes.txt",
    "figures/mine.pdf",
    "figures/table1_mine.pdf",
    "lm_eval/notes.md",
)


def run_in(lab, *overrides, folder="study"):
    return vivid_exp.run(*lab.args(*overrides), folder=folder)


def put(folder, names):
    for name in names:
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text("mine")


def contents(folder, *left_out):
    paths = (path for path in Path(folder).rglob("*") if path.is_file() and path.name not in left_out)
    return {str(path): path.read_bytes() for path in paths}


def test_a_run_does_not_overwrite_its_data(lab):
    Path("study").mkdir()
    write_csv("study/items.csv", idioms(3))
    before = contents("study")
    with pytest.raises(ConfigError, match=r"study/items\.csv is not a file that vivid-exp wrote"):
        run_in(lab, "task.data=study/items.csv")
    assert (contents("study"), lab.requests(), lab.model.probes) == (before, (0, 0), [])


@pytest.mark.parametrize("name", ["summary.json", "report.html", "inputs/files/data.csv", ".hydra/config.yaml"])
def test_nor_any_other_file_of_the_users(lab, name):
    put("study", [name])
    with pytest.raises(ConfigError, match="would overwrite it"):
        run_in(lab)
    assert (Path("study", name).read_text(), lab.requests()) == ("mine", (0, 0))


def test_a_tasks_own_files_are_checked_before_anything_is_paid_for(lab):
    put("study", ["m_scores.csv"])
    with pytest.raises(ConfigError, match=r"m_scores\.csv is not a file"):
        run_in(lab, "task=koffvqa", "task.data=sample")
    assert lab.requests() == (0, 0)


@pytest.mark.parametrize("has_manifest", [True, False])
def test_only_our_files_are_moved_aside(lab, has_manifest):
    run_in(lab)
    if not has_manifest:  # An earlier release wrote none.
        Path("study/.written.json").unlink()
    put("study", USERS_FILES)
    run_in(lab, "seed=1")
    (aside,) = Path("study/earlier_results").iterdir()
    assert [Path("study", name).read_text() for name in USERS_FILES] == ["mine"] * len(USERS_FILES)
    assert (vivid_exp.load(aside).summary["provenance"]["seed"], (aside / "inputs/files/data.csv").is_file()) == (
        0,
        True,
    )


@pytest.mark.slow
def test_a_sweep_moves_only_our_files_too(lab):
    assert cli("-m", *lab.args("seed=1,2,3", "hydra.sweep.dir=grid"))[0] == 0
    put("grid", mine := [*USERS_FILES, "0/notes.txt", "2/notes.txt"])
    assert cli("-m", *lab.args("seed=4,5", "hydra.sweep.dir=grid"))[0] == 0
    assert [Path("grid", name).read_text() for name in mine] == ["mine"] * len(mine)
    assert sorted(path.name for path in Path("grid/2").iterdir()) == ["notes.txt"]
    (aside,) = Path("grid/earlier_results").iterdir()
    assert (len(vivid_exp.compare(aside)["tables"][0]["runs"]), any(aside.glob("figures/*.png"))) == (3, True)


def test_complete_results_are_not_replaced_by_pending_items(lab):
    run_in(lab)
    before = contents("study", "run.log")
    shutil.rmtree(next(Path("reply_store").glob("v1/j-*")))
    lab.judge.script = lab.judge.probe_script = lambda call: error(401, "Bad key.")
    failed = run_in(lab)
    assert (failed.complete, "holds fuller results" in failed.summary["warnings"][-1]) == (False, True)
    assert contents("study", "run.log") == before


def test_the_results_of_an_earlier_checkpoint_go_aside_and_do_not_pass_for_the_new_ones(lab):
    run_in(lab)
    lab.model.probe_script = lambda call: "Another model."
    lab.model.script = lambda call: error(400, "No.") if call.phrase == "câu số 1" else "Khác."
    run_in(lab)
    (aside,) = Path("study/earlier_results").iterdir()
    assert (vivid_exp.load("study").complete, column(aside, "score")) == (False, [4, 4, 4])


def test_a_round_of_early_stopping_does_not_replace_finished_results(lab):
    lab.use_items(60)
    lab.judge.script = lambda call: f"Điểm: {call.number % 5}"
    assert run_in(lab, "precision=0.01").summary["stopped"]["n"] == 60
    for path in Path("reply_store").glob("v1/j-*/*.jsonl"):
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:30]))
    lab.judge.script = lambda call: error(401, "Bad key.")
    assert not run_in(lab, "precision=0.01").complete
    assert vivid_exp.load("study").summary["stopped"]["n"] == 60


def test_a_file_that_the_user_has_edited_is_kept(lab):
    run_in(lab)
    Path("study/items.csv").write_text("my notes")
    run_in(lab)
    assert [path.read_text() for path in Path("study/earlier_results").rglob("*.*") if path.is_file()] == ["my notes"]


@pytest.mark.slow
def test_a_comparison_keeps_to_its_own_files(lab):
    run = lab.run()
    put("paper", ["leaderboard.tex"])
    with pytest.raises(ConfigError, match=r"leaderboard\.tex is not a file"):
        vivid_exp.compare(run, out="paper")
    Path("paper/leaderboard.tex").unlink()
    put("paper", USERS_FILES)
    for _ in range(2):
        vivid_exp.compare(run, out="paper")
    assert (Path("paper/figures/table1_mine.pdf").read_text(), Path("paper/earlier_results").exists()) == (
        "mine",
        False,
    )


def test_a_list_of_files_cannot_reach_outside_its_folder(lab):
    run_in(lab)
    put("private", ["a.txt"])
    Path("study/link").symlink_to(Path("private").resolve())
    listing = json.loads(Path("study/.written.json").read_bytes())
    listing["files"] |= dict.fromkeys(["../private/a.txt", str(Path("private/a.txt").resolve()), "link/a.txt"])
    Path("study/.written.json").write_text(json.dumps(listing))
    run_in(lab, "seed=1")
    assert Path("private/a.txt").read_text() == "mine"


@pytest.mark.slow
def test_a_sweep_whose_job_cannot_begin_keeps_its_whole_comparison(lab):
    job = ("-m", *lab.args("model.name=m,j", "hydra.sweep.dir=grid"))
    assert cli(*job)[0] == 0
    shutil.rmtree(next(Path("reply_store").glob("v1/m-*")))
    lab.model.listing = error(401, "Bad key.")
    lab.model.script = lambda call: error(401, "Bad key.")
    assert cli(*job)[0] == 3
    (table,) = json.loads(Path("grid/comparison.json").read_bytes())["tables"]
    assert [(run["model"], run["complete"]) for run in table["runs"]] == [("m", True), ("j", True)]
