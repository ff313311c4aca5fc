"""A study that an earlier release ran gives the same results today, and asks only for the follow-ups that it lacks."""

import json
import re
import shutil
import socket
import tarfile
from pathlib import Path

import pytest
from helpers import items, mlflow_runs, read_csv

import vivid_exp
from vivid_exp.cli.commands import run_command

FIRST, SECOND = (Path(__file__).with_name("format_1") / name for name in ("study.tar.xz", "second_study.tar.xz"))


def jobs_in(path):
    with tarfile.open(path) as archive:
        return json.load(archive.extractfile("jobs.json"))


JOBS = jobs_in(SECOND)
# The first release's audit had one control fewer.
EVERY_JOB = [
    pytest.param(study, name, id=f"{study.name}-{name}", marks=[pytest.mark.slow] * name.startswith("local"))
    for study in (FIRST, SECOND)
    for name in jobs_in(study)
    if (study, name) != (FIRST, "audit")
]
# These describe one execution, not its results. No verdict is read as prose any more.
CIRCUMSTANCES = {"started", "ended", "versions", "now", "items_sha256", "warnings", "prose"}
# Intervals and the rated mean, with the records that count in it, have been corrected. Explanations are reworded.
# What people's ratings correct now comes from another fit.
CORRECTED = re.compile(
    r"\.(low|high|rated_mean|drawn_at_random|notes|apart_because|problem|corrected(_low|_high|_value)?)$"
)


@pytest.fixture(autouse=True, params=[FIRST, SECOND], ids=["first", "second"])
def study(isolated, request):
    shutil.unpack_archive(request.param, filter="data")
    return request.param


def read(path):
    return json.loads(Path(path).read_bytes())


def differences(old, new, place=""):
    if isinstance(old, dict):
        for key in old.keys() - CIRCUMSTANCES:
            if key not in new:
                yield f"{place}.{key} is gone"
            elif not CORRECTED.search(f"{place}.{key}"):
                yield from differences(old[key], new[key], f"{place}.{key}")
    elif isinstance(old, list) and len(old) == len(new):
        for number, (old_part, new_part) in enumerate(zip(old, new, strict=True)):
            yield from differences(old_part, new_part, f"{place}[{number}]")
    elif place == ".name" and "saved answers" in old:  # Saved answers are now named after their prompt.
        yield from differences(old.replace("saved answers", "zero_shot"), new.replace("saved answers", "zero_shot"))
    elif new != (pytest.approx(old, abs=1e-9) if isinstance(old, float) else old):
        yield f"{place} was {old!r:.200} and is {new!r:.200}"


def assert_kept(old, new):
    """Every field that the release wrote has its value still. There may be new fields."""
    assert not (found := list(differences(old, new))), "\n".join(found)


def unreadable_at_first(folder):
    return [item for item in items(folder) if any(verdict["problem"] for verdict in item["verdicts"])]


def serve_follow_ups(serve, monkeypatch, records):
    """At the study's address, a judge restates the verdict that each of these records ended with."""

    def restate(call):
        fitting = (item for item in records if f">\n{item['prediction']}\n<" in call.whole)
        record = next(item for item in fitting if item.get("reference", "") in call.whole)
        return record["verdicts"][-1]["reply"]

    endpoint, connect = serve(restate, ("m", "other", "j")), socket.socket.connect
    # The address is a part of the store's key, and tests that run at once cannot share its port.
    moved = {("127.0.0.1", 18741): ("127.0.0.1", endpoint.port)}
    monkeypatch.setattr(socket.socket, "connect", lambda self, address: connect(self, moved.get(address, address)))
    return endpoint


@pytest.mark.parametrize("study", [FIRST], indirect=True)
def test_an_audit_needs_new_requests_only_for_the_control_that_was_added():
    before = read("runs/audit/summary.json")["usage"]["judge"]["now"]["requests"]
    estimate = vivid_exp.run(*JOBS["audit"], "dry_run=true").summary["estimate"]["judge"]
    follow_ups = len(unreadable_at_first(Path("runs/audit")))
    # Each of the three items has two repeats.
    assert (estimate["needed"], estimate["stored"]) == (2 * 3 + follow_ups, before - follow_ups)


@pytest.mark.parametrize(("study", "name"), EVERY_JOB, indirect=["study"])
def test_the_store_serves_every_task_and_gives_the_same_run(study, name, serve, monkeypatch):
    pinned = read("runs/local_judge/summary.json")["provenance"]["model"]["revision"]
    revisions = [
        f"{key}.revision={pinned}"
        for key in ("model", "judge.model")[: name.startswith("local") + (name == "local_judge")]
    ]
    old = Path("runs", name)
    endpoint = serve_follow_ups(serve, monkeypatch, unreadable_at_first(old))
    new = vivid_exp.run(*JOBS[name], *revisions, "tracking.uri=null").folder
    summaries = [read(folder / "summary.json") for folder in (old, new)]
    assert all(call.is_follow_up for call in endpoint.calls)
    assert bool(endpoint.calls) == bool(unreadable_at_first(old))
    assert sum(usage["now"]["requests"] for usage in summaries[1]["usage"].values()) == len(endpoint.calls)
    for model in (
        summaries[1]["provenance"]["settings"]["model"],
        summaries[1]["provenance"]["settings"]["judge"]["model"],
    ):
        model["revision"] = None
    if study == FIRST and not name.startswith("summeval"):  # No other task had splits, but all recorded its default.
        del summaries[0]["provenance"]["settings"]["task"]["split"]
    if name == "own_class":  # A class's rows are named by its file's absolute path.
        del summaries[0]["provenance"]["data"]["path"]
    if name == "pairs":  # The release extrapolated this from too few pairs.
        del summaries[0]["metrics"]["win_rate_length_controlled"]
    assert_kept(*summaries)
    assert_kept(items(old), items(new))
    assert_kept(read_csv(old / "items.csv"), read_csv(new / "items.csv"))
    written = [{path.name for path in folder.rglob("*")} for folder in (old, new)]
    assert written[0] - {"agreement.json", "run.log"} <= written[1]


@pytest.mark.slow
def test_its_folders_give_the_same_comparison(monkeypatch):
    # The release kept the tables in the order of the runs, and every other field has their numbers.
    monkeypatch.setattr("vivid_exp.analysis.comparison._newest_judge_first", list)
    old, new = read("comparison/comparison.json"), vivid_exp.compare("runs", "sweep", out="again")
    for table in new["tables"]:  # The release had both kinds of note in one list.
        table["notes"] = [*table["method_notes"], *table["notes"]]
    # A rule that listed mostly sound items is gone.
    old["suspect_items"] = [own for own in old.get("suspect_items", []) if own["reason"] != "strong_runs_score_worse"]
    assert_kept(old, new | {"judge_changes": new["judge_changes"][: len(old["judge_changes"])]})  # More are found now.
    assert_kept(read_csv("comparison/leaderboard.csv"), read_csv("again/leaderboard.csv"))


@pytest.mark.slow
def test_its_sheets_give_the_same_agreement():
    runs, kept = ["runs/explain", "runs/few_shot"], read("runs/explain/agreement.json")
    Path("runs/explain/agreement.json").unlink()
    assert run_command("agree", [*runs, "rater1.csv", "rater2.csv", "tracking.uri=null"]) == 0
    assert_kept(kept, read("runs/explain/agreement.json"))


@pytest.mark.slow
def test_its_folders_are_logged_to_mlflow():
    assert run_command("sync", ["runs", "sweep", f"tracking.uri=sqlite:///{Path('mlflow.db').resolve()}"]) == 0
    (logged,) = mlflow_runs(experiment="koffvqa")[1]
    assert logged.data.metrics["mean"] == read("runs/koffvqa/summary.json")["metrics"]["mean"]["value"]
