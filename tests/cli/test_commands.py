"""`check`, `export`, `runs` and `store`, and the suspect items of `compare`."""

import json
import shlex
from pathlib import Path

import jsonschema
import pytest
from endpoint import error
from helpers import SAMPLES, cli, read_jsonl, scored_run, stored_replies

import vivid_exp
from vivid_exp.cli.commands import run_command

OLD = [3, 4, 5, 4] * 6


@pytest.mark.parametrize(
    ("scores", "extra", "flags", "status", "said"),
    [
        ([own - 1 - n % 2 for n, own in enumerate(OLD)], [], [], 4, "4 to 2. câu số 1"),
        (
            [own - 1 - n % 2 for n, own in enumerate(OLD)],
            [],
            ["--margin", "1.5"],
            0,
            "not shown worse by more than 1.5",
        ),
        ([2, *OLD[1:]], [], [], 0, "Passed"),
        ([error(400, "no"), *OLD[1:]], [], [], 3, "is incomplete"),
        (OLD, ["judge.model.name=m"], [], 2, "another judge"),
        (OLD, ["limit=5"], [], 2, "same limit and seed"),
    ],
)
@pytest.mark.slow
def test_check_is_a_gate(lab, scores, extra, flags, status, said):
    old, new = scored_run(lab, "old", OLD), scored_run(lab, "new", scores, *extra)
    found, output = cli("check", new.folder, "--against", old.folder, *flags)
    assert (found, said in output) == (status, True), output


@pytest.mark.slow
def test_exported_files_are_valid_and_agree_with_each_other(lab, real_data):
    runs = [lab.run("repeats=2")]
    lab.model.script, lab.judge.script = lambda call: "A", lambda call: "Score: 2"
    runs += [lab.task(SAMPLES / f"own/{name}.yaml") for name in ("conversation", "choose", "translate")]
    assert cli("export", "outputs", "--out", "out")[0] == 0
    of_run, of_row = (
        json.loads((real_data / f"every_eval_ever/{name}.schema.json").read_bytes())
        for name in ("eval", "instance_level_eval")
    )
    exported = {
        own["evaluation_results"][0]["evaluation_name"]: own
        for own in (json.loads(path.read_bytes()) for path in Path("out").rglob("*.json"))
    }
    for run in runs:
        content = exported[run.summary["provenance"]["task"]]
        rows = read_jsonl(Path("out", content["detailed_evaluation_results"]["file_path"]))
        jsonschema.validate(content, of_run)
        jsonschema.validate(rows[0], of_row), jsonschema.validate(rows[-1], of_row)
        assert (
            content["evaluation_results"][0]["score_details"]["score"]
            == run.summary["metrics"][run.summary["headline"]]["value"]
        )
        assert [(row["evaluation_id"], row["model_id"]) for row in rows] == [
            (content["evaluation_id"], content["model_info"]["id"])
        ] * run.summary["counts"]["total"]


@pytest.mark.slow
def test_runs_lists_filters_and_gives_the_command_that_resumes(lab):
    scored_run(lab, "whole", [1, 2, 3])
    broken = scored_run(lab, "broken", [1, 2, error(400, "no")])
    listed = json.loads(cli("runs", "--json")[1])
    assert [(own["model"], own["judge"], own["value"], own["status"]) for own in listed] == [
        ("whole", "j", 2, "complete"),
        ("broken", "j", 1.5, "incomplete"),
    ]
    output = cli("runs", "--status", "incomplete", "--task", "VIVID")[1]
    assert ("whole" in output, listed[1]["resume"] in output) == (False, True)
    (broken.folder / "summary.json").unlink(), (broken.folder / "items.jsonl").unlink()
    assert json.loads(cli("runs", "--json", "--model", "brok")[1])[0]["status"] == "unfinished"
    lab.model.script, _ = lambda call: "(3)", lab.requests()
    assert (cli(*shlex.split(listed[1]["resume"])[2:], "tracking.uri=null")[0], lab.requests()) == (0, (1, 1))


@pytest.mark.slow
def test_store_says_what_would_go_before_it_removes_it(lab):
    lab.run()
    assert [(own["name"], own["replies"]) for own in json.loads(cli("store", "--json")[1])] == [("j", 3), ("m", 3)]
    assert ("Nothing was removed" in cli("store", "--remove", "m")[1], stored_replies()) == (True, 6)
    assert (cli("store", "--remove", "m", "--yes")[0], stored_replies(), cli("store", "--remove", "m")[0]) == (0, 3, 2)


@pytest.mark.slow
def test_items_on_which_all_agree_against_the_reference_are_suspect(lab):
    lab.model.script, lab.model.listing.status = lambda call: "2" if "cat" in call.prompt else "none of them", 404
    runs = [lab.task(SAMPLES / "own/imagery.yaml", f"model.name={name}") for name in "abcd"]
    found = vivid_exp.compare(*runs, out="out")["suspect_items"]
    assert "let the cat out of the bag" in Path("out/suspect_items.csv").read_text()
    assert (found[0]["reason"], found[0]["inputs"]["idiom"]) == (
        "all_agree_against_the_reference",
        "let the cat out of the bag",
    )


@pytest.mark.parametrize(
    "damage",
    [
        lambda summary: summary["provenance"].update(started="yesterday"),
        lambda summary: summary["provenance"].update(started=3),
        lambda summary: summary["metrics"]["mean"].update(value="high"),
        lambda summary: summary.update(stopped={"by": "until"}),
    ],
)
def test_one_bad_summary_is_named_and_the_other_runs_are_listed(lab, damage, capsys, caplog):
    good, bad = lab.run(), lab.run()
    damage(summary := json.loads((bad.folder / "summary.json").read_bytes()))
    (bad.folder / "summary.json").write_text(json.dumps(summary))
    assert run_command("runs", []) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [next(line for line in lines if str(run.folder) in line).split()[-3] for run in (good, bad)] == [
        "complete",
        "damaged",
    ]
    assert f"Cannot read the run in {bad.folder}" in caplog.text


@pytest.mark.parametrize("content", ["[]", "{", '{"name": 3}', "null"])
def test_one_bad_model_file_leaves_the_store_listed(lab, content, capsys):
    lab.run()
    next(Path("reply_store").glob("v1/m-*/model.json")).write_text(content)
    assert run_command("store", ["--json"]) == 0
    assert [model["replies"] for model in json.loads(capsys.readouterr().out)] == [3, 3]
