import csv
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from forking import run_forked

import vivid_exp
from vivid_exp.core.transcripts import Answer, Item, Score, Status, Transcript
from vivid_exp.scoring.record import Record, columns_of
from vivid_exp.stats.corrected import Answer as Rateable
from vivid_exp.stats.corrected import correct

RUN_PY = Path(__file__).parent.parent / "run.py"
SAMPLES = RUN_PY.parent / "data"
VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_csv(path, rows, header=("Idiom_Proverb", "Meaning")):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def idioms(count):
    return [(f"câu số {n}", f"nghĩa chuẩn {n}") for n in range(count)]


def items(run):
    """The records of a Result, or of a run's folder."""
    path = getattr(run, "folder", run) / "items.jsonl"
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def column(run, name):
    return [item[name] for item in items(run)]


def last_folder():
    return max(Path("outputs").glob("*/*"))


def last_summary():
    return json.loads((last_folder() / "summary.json").read_bytes())


def start(*args, **options):
    command = [sys.executable, RUN_PY, *args]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", **options)


def finish(process, timeout=600):
    """The exit status, and all that was printed."""
    try:
        output = process.communicate(timeout=timeout)[0]
    finally:
        process.kill()
    assert "Traceback" not in output, output
    return process.returncode, output


def cli(*args, **options):
    """With options, such as `env`, the command starts in a new interpreter."""
    if options:
        return finish(start(*args, **options))
    status, output = run_forked([RUN_PY, *args])
    assert "Traceback" not in output, output
    return status, output


def wait_for(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


def require(found, what):
    """.ci/run installs what the tests need and sets CI, so that there no test can be skipped for the want of it."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def program(name):
    return require(shutil.which(name), name)


def installed(command, what):
    """Requires that the command, which looks something up, prints anything."""
    require(subprocess.run([program(command[0]), *command[1:]], capture_output=True, check=False).stdout.strip(), what)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def stored_replies():
    return sum(path.read_bytes().count(b"\n") for path in Path("reply_store").rglob("*.jsonl"))


def ask_about_colours():
    """A task on two drawn pictures, of different sizes and with questions of different lengths."""
    from PIL import Image, ImageDraw

    for colour, size in {"red": 200, "blue": 320}.items():
        picture = Image.new("RGB", (size, 200), "white")
        ImageDraw.Draw(picture).ellipse((20, 20, 180, 180), fill=colour)
        picture.save(f"{size}.png")
    rows = [
        ("What colour is the circle?", "200.png", "red"),
        ("Name the colour of the circle here.", "320.png", "blue"),
    ]
    write_csv("colours.csv", rows, ("question", "picture", "colour"))
    Path("colours.yaml").write_text(
        "kind: choice\ndata: colours.csv\ncolumns: {question: question, image: picture, reference: colour}\n"
        "labels: [red, green, blue]\nprompt: '{{ question }}'\nmax_tokens: 10\n"
    )
    return "colours.yaml"


def last_sweep():
    return max(Path("multirun").glob("*/*"))


def sweep_summaries():
    return [json.loads(path.read_bytes()) for path in sorted(last_sweep().glob("*/summary.json"))]


def mlflow_runs(store="mlflow.db", experiment="vivid_explain"):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{Path(store).resolve()}")
    return client, client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def scored_run(lab, model, scores, *overrides, says="Lời giải"):
    """A run whose items, of two themes, get these scores. One that is not a number is the model's reply instead."""

    def answer(call):
        score = scores[int(call.phrase.split()[-1])]
        return f"{says} ({score})" if isinstance(score, int) else score

    write_csv(
        "data.csv", [(*row, 1 + n % 2) for n, row in enumerate(idioms(len(scores)))], ("phrase", "Meaning", "theme")
    )
    lab.model.script, lab.model.listing.status = answer, 404
    lab.judge.script = lambda call: f"Điểm: {call.prompt.rpartition('(')[2][0]}"
    return lab.run(f"model.name={model}", *overrides)


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_jsonl(path, rows):
    Path(path).write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").split("\n") if line]


def task_file(name="t.yaml", **keys):
    Path(name).write_text(
        yaml.safe_dump({"kind": "judged", **keys}, allow_unicode=True, sort_keys=False), encoding="utf-8"
    )
    return name


def between(tag, text):
    return re.findall(rf"<{tag}>\n(.*?)\n</{tag}>", text, re.DOTALL)[-1]


def values(result):
    return {name: metric["value"] for name, metric in result.summary["metrics"].items()}


def judged_answers(lab, name, scores, *overrides, people=None, **columns):
    """A run on saved answers that get these scores. `people` are their ratings, and `columns` go in the table too."""
    rows = [
        {"id": f"i{n}", "phrase": f"câu {n}", "reference": "nghĩa", "prediction": f"{name} ({score})"}
        | {key: own[n] for key, own in {**columns, **({"people": people} if people else {})}.items()}
        for n, score in enumerate(scores)
    ]
    lab.judge.script = lambda call: f"Điểm: {call.prompt.rpartition('(')[2].partition(')')[0]}"
    given = [f"task.predictions={write_jsonl(f'{name}.jsonl', rows)}", *["task.columns.rating=people"] * bool(people)]
    return vivid_exp.run(*lab.judging(*given, *overrides))


def filled(blank, name, rate):
    """A copy of a CSV sheet, in which `rate` has given each row its score, or a dict of cells."""
    rows = [row | (own if isinstance(own := rate(row), dict) else {"score": own}) for row in read_csv(blank)]
    return write_csv(name, [row.values() for row in rows], list(rows[0]))


def corrected_mean(judge, people, bounds):
    """For one run with one rater, whose ratings are of its first answers."""
    ratings = [{"rater": score} for score in people] + [{}] * (len(judge) - len(people))
    answers = [Rateable(n, n, score, rating) for n, (score, rating) in enumerate(zip(judge, ratings, strict=True))]
    return correct([answers], bounds).mean(0)


def record(item_id, score=None, answer="answer", cluster=None, fields=None, **named):
    """A record on values alone, with no run behind it."""
    transcript = Transcript(Item(item_id, fields or {}, cluster=cluster), 0, answer=Answer(Status.OK, answer))
    return Record(**columns_of(transcript, [Score(score, named)]))
