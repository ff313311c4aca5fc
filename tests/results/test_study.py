"""A study from its definition to its table, and what keeps its results safe on the way."""

import json
import re
import shutil
from pathlib import Path

import pytest
from endpoint import error
from helpers import (
    SAMPLES,
    between,
    cli,
    column,
    filled,
    items,
    last_folder,
    last_summary,
    last_sweep,
    scored_run,
    task_file,
    write_csv,
)

import vivid_exp
from vivid_exp import ConfigError

pytestmark = pytest.mark.usefixtures("quick_bootstrap")
ROWS = [(f"saying {n}", f"meaning {n}") for n in range(24)]


def define(rubric="Be fair.", rows=ROWS):
    write_csv("sayings.csv", rows, ("saying", "meaning"))
    Path("ask.j2").write_text("Explain {{ saying }}")
    return task_file(
        "study.yaml",
        data="sayings.csv",
        columns={"saying": "saying", "reference": "meaning"},
        prompt="ask.j2",
        rubric=rubric,
    )


def answer(call):
    name = call.body["model"]
    return f"{name} {(int(call.prompt.split()[-1]) + ord(name)) % 3 + 'abc'.find(name) + 1}"


def verdict(call):
    return f"Score: {max(0, int(between('answer_to_grade', call.prompt)[-1]) - ('strict' in call.prompt))}"


@pytest.fixture
def study(lab):
    lab.model.script, lab.judge.script, lab.model.listing.status = answer, verdict, 404

    def arguments(*overrides):
        given = lab.args(f"task={define()}", *overrides, *["model.name=a"] * ("model.name" not in str(overrides)))
        return [own for own in given if own != "task.data=data.csv"]

    return arguments


@pytest.mark.slow
def test_the_whole_story_repeats_no_request(lab, study, serve, monkeypatch):
    Path("first").mkdir()
    monkeypatch.chdir("first")
    arguments = study("model.name=a,b")
    assert (cli("-m", *arguments, "hydra.sweep.dir=draft")[0], lab.requests()) == (0, (48, 48))

    define("Be strict.")
    status, output = cli("-m", *arguments, "hydra.sweep.dir=final")
    assert (status, lab.requests()) == (0, (0, 48))
    both = vivid_exp.compare("final", "draft")
    assert re.search(r"another rubric \(study.yaml v1 of [\d-]+, not study.yaml v2", both["tables"][1]["apart_because"])
    assert (both["judge_changes"][0]["from"], both["judge_changes"][0]["shift"]["value"]) == (2, -1)

    sheet = vivid_exp.sheet("final", out="sheet.csv", n=30)
    vivid_exp.agree("final", filled(sheet, "rater.csv", lambda row: row["prediction"][-1]))
    assert "as people would give it" in Path("final/leaderboard.tex").read_text()

    for name in ("final", "reply_store"):
        shutil.copytree(name, Path("../second", name))
    monkeypatch.chdir("../second")
    shutil.rmtree("../first")
    model, judge = serve(answer, models="abc"), serve(verdict)
    moved = [f"model.base_url={model.url}", f"judge.model.base_url={judge.url}", "tracking.uri=null"]
    assert f"add judge.model.same_as={lab.judge.url}" in cli("rerun", "final", *moved, "dry_run=true")[1]
    moved += [f"model.same_as={lab.model.url}", f"judge.model.same_as={lab.judge.url}"]
    assert (cli("rerun", "final", *moved)[0], model.calls, judge.calls) == (0, [], [])

    status, output = cli("rerun", "final/0", *moved, "model.name=c", "model.label=Ours", "hydra.run.dir=added")
    assert (status, len(model.calls), len(judge.calls), lab.requests()) == (0, 24, 24, (0, 0)), output
    (table,) = vivid_exp.compare("final", "added", last_sweep(), out="paper")["tables"]
    assert [run["model"] for run in table["runs"] if "#" not in run["model"]] == ["Ours", "b", "a"]
    labels = [
        re.findall(r"\\label\{(.*)\}", Path(folder, "leaderboard.tex").read_text()) for folder in ("final", "paper")
    ]
    assert (set(labels[0]) <= set(labels[1]), len(set(labels[1]))) == (True, len(labels[1]))


@pytest.mark.slow
def test_a_rerun_uses_its_own_copies_and_says_what_has_changed(lab, study, monkeypatch):
    monkeypatch.setenv("GATE", "hunter2")
    first = vivid_exp.run(
        *study("+model.headers.X-Api-Key='${oc.env:GATE}'", r"prompt.system='Cost: \${x} 1e3'", "limit=5")
    )
    assert not any(b"hunter2" in path.read_bytes() for path in first.folder.rglob("*") if path.is_file())
    Path("ask.j2").write_text("Changed {{ saying }}")
    Path("sayings.csv").unlink()
    saved = first.folder / "inputs/settings.json"
    saved.write_text(re.sub(r'"scipy": "[^"]*"', '"scipy": "0.1"', saved.read_text()))
    lab.requests()
    status, output = cli("rerun", first.folder, "limit=6", "--trust", "tracking.uri=null")
    assert (status, "ask.j2 differs" in output, "had scipy 0.1" in output) == (0, True, True), output
    (call,) = lab.model.calls
    assert (call.headers["x-api-key"], call.body["messages"][0]["content"], call.prompt[:7]) == (
        "hunter2",
        "Cost: ${x} 1e3",
        "Explain",
    )


def test_saved_answers_bring_their_task(lab, study):
    saved = vivid_exp.run(*study("judge=none"))
    Path("study.yaml").unlink()
    assert vivid_exp.run(*lab.judging(f"task.predictions={saved.folder}")).summary["provenance"]["task"] == "study"


@pytest.mark.slow
def test_one_corrected_reference_is_named_and_the_rest_can_be_compared(study):
    arguments = study()
    before = vivid_exp.run(*arguments)
    define(rows=[("saying 0", "mended"), *ROWS[1:]])
    after = vivid_exp.run(*arguments, "model.name=b")
    assert (
        f"Changed: {items(after)[0]['id']} (saying 0: reference)."
        in vivid_exp.compare(before, after)["tables"][1]["apart_because"]
    )
    found = vivid_exp.compare(before, after, shared_items=True)
    (table,) = found["tables"]
    assert (table["runs"][0]["value"], found["pairs"][0]["n"]) == (
        pytest.approx(sum(column(after, "score")[1:]) / 23),
        23,
    )
    with_a_sample = vivid_exp.compare(before, after, vivid_exp.run(*arguments, "limit=4"), shared_items=True)
    assert [run["total"] for run in with_a_sample["tables"][0]["runs"] if run["rank"]] == [23, 23]


@pytest.mark.slow
def test_ratings_go_with_a_run_that_is_finished_or_repeated(lab, study):
    arguments = study()
    lab.judge.script = lambda call: error(400, "no") if "saying 7" in call.prompt else verdict(call)
    cli(*arguments, "hydra.run.dir=r")
    vivid_exp.agree("r", filled(vivid_exp.sheet("r", out="s.csv", n=24), "f.csv", lambda row: 1))
    lab.judge.script = verdict
    assert cli(*arguments, "hydra.run.dir=r")[0] == 0
    assert (cli("rerun", "r", "hydra.run.dir=r")[0], cli("rerun", "r", "hydra.run.dir=second")[0]) == (2, 0)
    finished = vivid_exp.load("r").summary["metrics"]
    shutil.rmtree("r")
    assert cli("rerun", "second", "hydra.run.dir=third")[0] == 0
    assert (finished["corrected_mean"]["value"], vivid_exp.load("third").summary["metrics"]) == (
        pytest.approx(1),
        finished,
    )


@pytest.mark.parametrize("content", ["[]", '{"jobs": 3}', '{"jobs": [1]}'])
def test_another_programs_sweep_file_is_no_sweep(lab, content):
    run = lab.run("model.label=Ours")
    (run.folder.parent / "sweep.json").write_text(content)
    assert len(vivid_exp.compare(run.folder.parent)["tables"]) == 1


@pytest.mark.slow
def test_prompts_are_named_by_file_or_label_and_another_address_by_both_values(lab, serve):
    for name in ("terse", "kind"):
        Path(f"{name}.j2").write_text(name + " {{ phrase }}")
    runs = [lab.run("prompt.template=terse.j2"), lab.run("prompt.template=kind.j2"), lab.run("prompt.label=Paper's")]
    elsewhere = serve(lambda call: "Điểm: 4")
    _, second = vivid_exp.compare(*runs, lab.run(f"judge.model.base_url={elsewhere.url}"))["tables"]
    assert second["prompts"] == ["zero_shot template=terse.j2", "zero_shot template=kind.j2", "Paper's"]
    assert f"judge.model.base_url is {lab.judge.url}, not {elsewhere.url}" in second["apart_because"]


def test_a_choice_table_shows_the_majority_baseline(lab):
    lab.model.script = lambda call: "7"
    run = lab.task("vivid_topic", "task.data=sample")
    vivid_exp.compare(run, out="out")
    baseline = f"{run.summary['metrics']['majority_baseline']['value']:.3f}"[:4]
    assert all(
        baseline in Path("out", name).read_text()
        for name in ("leaderboard.md", "leaderboard.tex", "leaderboard.csv", "report.html")
    )


def test_users_choose_the_examples(lab):
    lab.use_items(6)
    ids = column(lab.run(), "id")
    write_csv("shots.csv", [("mẫu một", "nghĩa một"), ("mẫu hai", "nghĩa hai")])
    by_file, by_id = (
        column(lab.run("prompt=few_shot", f"prompt.examples={own}"), "prompt")
        for own in ("shots.csv", f"['{ids[4]}','{ids[2]}']")
    )
    assert re.findall("mẫu .*|câu số .", by_file[0]) == ["mẫu một", "mẫu hai", "câu số 0"]
    assert (re.findall("số (.)", by_id[0]), re.findall("số (.)", by_id[4]).count("4")) == (list("420"), 1)
    with pytest.raises(ConfigError, match="No item has the id nope"):
        lab.run("prompt=few_shot", "prompt.examples=[nope]")


def test_an_example_that_gives_an_answer_away_is_swapped_for_that_item_alone(lab):
    write_csv("data.csv", [("ăn vóc", "lớn lên"), ("học hay", "như Mẫu Hai"), ("ăn v", "x"), ("a", "b"), ("c", "d")])
    write_csv("shots.csv", [("mẫu một", "giống ăn vóc."), ("mẫu hai", "nghĩa hai")])
    prompts = column(lab.run("prompt=few_shot", "prompt.examples=shots.csv"), "prompt")
    assert [("mẫu một" in own, "mẫu hai" in own) for own in prompts[:3]] == [(False, True), (True, False), (True, True)]


@pytest.mark.slow
def test_a_folder_that_is_used_again_keeps_its_earlier_results_aside(lab):
    Path("here").mkdir()
    Path("here/notes.txt").write_text("mine")
    first = vivid_exp.run(*lab.args(), folder="here")
    vivid_exp.agree("here", filled(vivid_exp.sheet(first, out="s.csv"), "r.csv", lambda row: 1))
    vivid_exp.run(*lab.args("budget_usd=null"), folder="here")
    assert cli(*lab.args("hydra.run.dir=here", "task.data=absent.csv"))[0] == 2
    assert (Path("here/agreement.json").exists(), Path("here/earlier_results").exists()) == (True, False)
    status, output = cli(*lab.args("hydra.run.dir=here", "model.name=j"))
    (aside,) = Path("here/earlier_results").iterdir()
    assert (status, str(aside) in output, Path("here/agreement.json").exists(), Path("here/notes.txt").exists()) == (
        0,
        True,
        False,
        True,
    )
    assert (vivid_exp.load(aside).summary["agreement"]["n"], vivid_exp.load("here").summary["name"][0]) == (3, "j")


@pytest.mark.slow
def test_so_does_a_sweep(lab):
    assert [cli("-m", *lab.args(seeds, "hydra.sweep.dir=grid"))[0] for seeds in ("seed=1,2,3", "seed=4,5")] == [0, 0]
    (aside,) = Path("grid/earlier_results").iterdir()
    assert [len(vivid_exp.compare(folder)["tables"][0]["runs"]) for folder in (aside, "grid")] == [3, 2]


def without_metrics(path):
    path.write_text(json.dumps({key: own for key, own in json.loads(path.read_bytes()).items() if key != "metrics"}))


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("items.jsonl", lambda path: path.write_bytes(path.read_bytes().split(b"\n", 1)[1]), "has 2 of 3 records"),
        (
            "items.jsonl",
            lambda path: path.write_bytes(path.read_bytes().replace(b'"score": 1', b'"score": 5')),
            "was changed after the run",
        ),
        ("summary.json", Path.unlink, "no summary.json"),
        ("summary.json", without_metrics, "has no `metrics`"),
    ],
)
def test_every_command_refuses_a_damaged_folder(lab, name, damage, cause):
    run = scored_run(lab, "m", [1, 2, 3])
    damage(run.folder / name)
    for use in (
        vivid_exp.compare,
        vivid_exp.sheet,
        vivid_exp.agree,
        vivid_exp.load,
        lambda folder: lab.run(f"task.predictions={folder}"),
    ):
        with pytest.raises(ConfigError, match=cause):
            use(run.folder)


@pytest.mark.slow
def test_line_ends_do_not_damage_it_and_one_lost_summary_among_many_is_named(lab):
    kept, lost = scored_run(lab, "m", [1, 2, 3]), scored_run(lab, "j", [1, 2, 3])
    (kept.folder / "items.jsonl").write_bytes((kept.folder / "items.jsonl").read_bytes().replace(b"\n", b"\r\n"))
    (lost.folder / "summary.json").unlink()
    status, output = cli("compare", "outputs")
    assert (status, f"{lost.folder}: it has no summary.json" in output) == (0, True)


@pytest.mark.slow
def test_a_task_with_pictures_is_rerun_from_its_copies(lab):
    lab.model.script, lab.judge.script = lambda call: "A shape.", lambda call: "Score: 1"
    shutil.copytree(SAMPLES, "data")
    first = lab.task("data/own/describe.yaml")
    shutil.rmtree("data")
    lab.requests()
    assert (cli("rerun", first.folder, "tracking.uri=null")[0], lab.requests()) == (0, (0, 0))
    assert (last_folder() != first.folder, last_summary()["metrics"]) == (True, first.summary["metrics"])
