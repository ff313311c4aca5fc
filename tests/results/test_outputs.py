import csv
import json
import os
import pty
import sqlite3
import subprocess
import sys
import unicodedata
from contextlib import closing, suppress
from pathlib import Path

import pytest
from endpoint import error
from helpers import (
    RUN_PY,
    cli,
    column,
    finish,
    free_port,
    items,
    last_summary,
    mlflow_runs,
    start,
    task_file,
    write_csv,
)

from vivid_exp.core.text import CUT_MARK
from vivid_exp.tracking.values import legal_name

AWKWARD = [
    "None",
    "NA",
    "007",
    "=1+1",
    "-2",
    "@x",
    "http://e.test/" + "u" * 3000,
    "a\x00\x1b[31m\u2028b\ud800",
    "ệ" * 40_000,
]


def tracked(lab, *overrides):
    return lab.args(f"tracking.uri=sqlite:///{Path('mlflow.db').resolve()}", *overrides)


@pytest.mark.slow
def test_awkward_answers_stay_text_in_every_file(lab):
    lab.use_items(len(AWKWARD))
    lab.model.script = lambda call: AWKWARD[int(call.phrase[-1])]
    assert cli(*tracked(lab))[0] == 0
    result = lab.run()
    assert column(result, "prediction") == AWKWARD
    with (result.folder / "items.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [row["prediction"] for row in csv.DictReader(file)]
    assert cells[:8] == ["None", "NA", "007", "'=1+1", "'-2", "'@x", AWKWARD[6], "a\\x00\\x1b[31m\u2028b\\ud800"]
    assert cells[8] == "ệ" * 32_000 + CUT_MARK
    client, (run,) = mlflow_runs()
    table = json.loads(Path(client.download_artifacts(run.info.run_id, "items.json")).read_bytes())
    assert [row[table["columns"].index("prediction")] for row in table["data"]][:7] == AWKWARD[:7]


@pytest.mark.slow
def test_a_run_in_the_terminal_the_folder_and_mlflow(lab):
    lab.judge.script = lambda call: f"Điểm: {len(call.phrase) % 6}"
    long_value = "x" * 9000
    status, output = cli(*tracked(lab, "task.data=sample", "prompt=few_shot", f"+model.extra_body.user={long_value}"))
    summary = last_summary()
    mean = summary["metrics"]["mean"]
    assert status == 0
    assert f"Mean {mean['value']:.2f}, 95% interval {mean['low']:.2f} to {mean['high']:.2f}" in output
    for expected in ("Answers: 60/60", "/s", "left", "60 scored", "Median", "share of 5s", "report.html: by trait"):
        assert expected in output
    assert "\x1b" not in output
    assert (summary["format"], summary["status"]) == (1, "complete")
    assert {"data", "model", "prompt", "judge", "versions", "settings"} <= summary["provenance"].keys()

    client, (run,) = mlflow_runs()
    assert (run.info.run_name, run.info.status) == ("m, few_shot, judge j", "FINISHED")
    assert client.search_runs([run.info.experiment_id], "params.model = 'm' and params.prompt = 'few_shot'")
    metrics = run.data.metrics
    assert (metrics["mean"], metrics["mean_low"], metrics["mean_high"]) == (mean["value"], mean["low"], mean["high"])
    assert metrics["theme.love"] == summary["groups"]["theme"]["love"]["metrics"]["mean"]["value"]
    assert {str(n): metrics[f"score_distribution.{n}"] for n in range(6)} == summary["distribution"]
    assert sorted(m.step for m in client.get_metric_history(run.info.run_id, "share_by_score")) == list(range(6))
    artifacts = Path(client.download_artifacts(run.info.run_id, ""))
    assert (artifacts / "distribution.png").read_bytes().startswith(b"\x89PNG")
    assert long_value in (artifacts / "parameters/model.extra_body.txt").read_text()


@pytest.mark.slow
def test_an_incomplete_run_says_so_everywhere(lab):
    lab.model.script = lambda call: error(400, "[red]too long") if call.phrase == "câu số 0" else "Biết ơn."
    status, output = cli(*tracked(lab, "model.name='<script>$\\input{x}$[b]'"))
    assert status == 3
    for expected in ("incomplete", "could be from 2.67 to 4.33", "[red]too long", "<script>$\\input{x}$[b]"):
        assert expected in output
    client, (run,) = mlflow_runs()
    assert (run.info.status, run.info.run_name.endswith("(incomplete)")) == ("FAILED", True)
    assert "distribution.png" in [artifact.path for artifact in client.list_artifacts(run.info.run_id)]


@pytest.mark.slow
def test_mlflow_names_are_legal_and_distinct(tmp_path):
    from mlflow import MlflowClient

    composed = "theme/Tình yêu"
    names = ["acc,none", "acc_none", "acc;none", "pass@1", composed, unicodedata.normalize("NFD", composed)]
    names += ["a/../b", "/a", "a//b/", "x" * 300, "x" * 301]
    client = MlflowClient(f"sqlite:///{tmp_path / 'names.db'}")
    run_id = client.create_run("0").info.run_id
    for name in names:
        client.log_metric(run_id, legal_name(name), 1)
    assert len(client.get_run(run_id).data.metrics) == len(names)
    assert legal_name(composed) == composed


@pytest.mark.slow
def test_a_tracking_failure_loses_nothing(lab):
    status, output = cli(*lab.args(f"tracking.uri=http://127.0.0.1:{free_port()}"))
    assert (status, last_summary()["status"]) == (0, "complete")
    assert "MLflow did not get this run" in output


@pytest.mark.slow
def test_runs_that_start_together_on_a_new_store_each_get_a_folder_and_a_record(lab):
    processes = [start(*tracked(lab, f"seed={seed}")) for seed in range(3)]
    assert [finish(process)[0] for process in processes] == [0] * 3
    assert len(list(Path("outputs").glob("*/*/summary.json"))) == len(mlflow_runs()[1]) == 3


@pytest.mark.slow
def test_a_notebook_that_changes_folder_or_deletes_the_store_logs_where_it_is(lab, monkeypatch, tmp_path):
    def run_and_count():
        lab.run("tracking.uri=sqlite:///mlflow.db", f"task.data={tmp_path / 'data.csv'}")
        with closing(sqlite3.connect("mlflow.db")) as store:
            return store.execute("select count(*) from runs").fetchone()[0]

    assert run_and_count() == 1
    (other := tmp_path / "thành ngữ #2 50%").mkdir()
    monkeypatch.chdir(other)
    assert [run_and_count(), run_and_count()] == [1, 2]
    Path("mlflow.db").unlink()
    assert run_and_count() == 1


@pytest.mark.slow
def test_a_terminal_gets_a_bar(lab):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "PYTHONUTF8": "1"}
    process = subprocess.Popen([sys.executable, RUN_PY, *lab.args()], stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # Linux ends a closed terminal's output with an error
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert process.wait() == 0
    assert all(part in shown.decode() for part in ("Verdicts", "━━", "3/3", "/s", "left"))


@pytest.mark.parametrize("place", ["columns", "groups"])
def test_a_result_gives_way_to_a_role_of_its_name(lab, place):
    lab.judge.script = lambda call: "Verdict: yes"
    data = write_csv("t.csv", [("Why?", "many", "It is polite.")], ("q", "criteria_met", "list"))
    keys = {"columns": {"q": "q", "checklist": "list"}, "groups": []}
    keys[place] = keys["columns"] | {"criteria_met": "criteria_met"} if place == "columns" else ["criteria_met"]
    (record,) = items(lab.task(task_file(kind="checklist", data=data, prompt="{{ q }}", **keys)))
    assert (record["criteria_met"] in ("many", ["many"]), record["criteria_met (result)"][0]["met"]) == (True, True)
