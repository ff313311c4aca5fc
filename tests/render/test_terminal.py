"""A result in one screen."""

import os
import random
import subprocess
import sys

import pytest
from helpers import RUN_PY, cli, idioms, mlflow_runs, write_csv

import vivid_exp
from vivid_exp.cli import program
from vivid_exp.render.cells import shortened
from vivid_exp.render.screen import _attention

pytestmark = pytest.mark.usefixtures("quick_bootstrap")


def size(text):
    lines = text.splitlines()
    return len(lines), max(map(len, lines))


@pytest.fixture
def printed(monkeypatch, capsys):
    """Runs a command, and gives its standard output. The progress display goes to standard error."""

    def run(*words):
        monkeypatch.setattr("sys.argv", ["run.py", *words])
        assert program._dispatch() == 0
        return capsys.readouterr().out

    return run


@pytest.fixture(autouse=True)
def scores(lab):
    lab.model.listing.status = 404
    lab.model.script = lambda call: "" if call.phrase.endswith(" 3") else f"{call.body['model']} {call.phrase}"
    lab.judge.script = lambda call: f"Điểm: {random.Random(call.prompt).randrange(6)}"
    write_csv(
        "data.csv",
        [(*row, 1 + n % 2 + 2 * (n > 21)) for n, row in enumerate(idioms(24))],
        ("phrase", "Meaning", "theme"),
    )


@pytest.mark.slow
def test_sixteen_runs_with_long_names_take_40_lines_and_so_does_judging_them_again(lab, printed):
    names = ",".join(f"organisation/a-model-with-a-very-long-name-{n}-instruct-2026-preview" for n in range(16))
    first = printed("-m", *lab.args(f"model.name={names}", "hydra.sweep.dir=first"))
    again = printed("-m", *lab.judging("task.predictions=first", "judge.model.name=m"))
    for screen in (first, again):
        lines, columns = size(screen)
        assert (lines <= 40, columns <= 100) == (True, True), screen
        assert (screen.count("instruct-2026-preview  ") >= 16, "Empty answers: 16" in screen) == (True, True)
    assert "Table 1. vivid_explain: mean and its 95% interval, judged by m " in again


def test_a_run_takes_25_lines_without_empty_histograms_or_small_groups(lab, printed):
    varied = printed(*lab.args())
    lab.model.script = lambda call: ""
    zeros = printed(*lab.args("model.name=blank"))
    for screen in (varied, zeros):
        lines, columns = size(screen)
        assert (lines <= 25, columns <= 100, "work_nature" in screen) == (True, True, False), screen
    assert ("█" in varied, "█" in zeros, "virtues" in zeros) == (True, False, True)


def test_a_grid_that_is_too_wide_names_the_columns_that_it_leaves_out(capsys):
    names = [f"a_score_with_a_long_name_{n}" for n in range(6)]

    def lengths(item, prediction):
        return dict.fromkeys(names, len(prediction))

    vivid_exp.sweep(
        "task.data=data.csv",
        "tracking.uri=null",
        model=[lambda messages: "x", lambda messages: "xx"],
        judge=lambda messages: "Điểm: 3",
        scorers=[lengths],
    )
    screen = capsys.readouterr().out
    shown, left_out = screen.split("Further columns")
    assert (names[0] in shown, names[-1] in left_out, size(shown)[1] <= 100) == (True, True, True), screen
    assert [screen.count(name) for name in names] == [1] * 6


@pytest.mark.slow
def test_a_run_reaches_mlflow_though_nobody_reads_its_output(lab):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, RUN_PY, *lab.args("tracking.uri=sqlite:///mlflow.db")]
    ended = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writer)
    assert ("Traceback" in ended.stderr, len(mlflow_runs()[1])) == (False, 1), ended.stderr


def test_hydra_adds_nothing_to_an_error(lab):
    status, output = cli(*lab.args("task.data=absent.csv"))
    assert (status, output.startswith("Error: ")) == (2, True), output


def test_shortened_names_stay_apart():
    names = [f"Qwen2.5-7B-Instruct temperature={heat}, zero_shot template=wording.j2" for heat in (0.0, 0.7)]
    assert shortened(names, 44) == ["… temperature=0.0, … …", "… temperature=0.7, … …"]


def test_a_long_note_is_shortened_before_it_is_left_out():
    _, _, first, rest = map(str, _attention(["Many runs are incomplete. " * 12] * 3, room=6))
    assert (first.startswith("- Many runs"), "\n" in first, rest) == (True, False, "- And 2 more, in the report.")
    assert _attention(["One.", "Two."], room=4)[-1] == "- Notes in the report: 2."
