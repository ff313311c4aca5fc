"""Data as it is published: on the Hub, with lists, and with nested fields."""

import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from helpers import cli, column, last_folder, last_summary, task_file, write_csv, write_jsonl

from vivid_exp import ConfigError

COMMIT = "a1" * 20


def choice_task(data, options="options", **keys):
    return task_file(
        kind="choice",
        data=data,
        columns={"q": "q", "reference": "answer"},
        options=options,
        prompt="{{ q }}\n{{ options }}",
        **keys,
    )


@pytest.mark.parametrize("answers", [["A", "C"], [0, 2], [1, 3], ["red", "grey"]])
@pytest.mark.parametrize("write", [None, json.dumps, repr])
def test_one_column_holds_the_options(lab, answers, write):
    rows = list(zip("xy", [["red", "a; b"], ["blue", "it's", "grey"]], answers, strict=True))
    data = write_jsonl("t.jsonl", [dict(zip(("q", "options", "answer"), row, strict=True)) for row in rows])
    data = (
        write_csv("t.csv", [(q, write(options), answer) for q, options, answer in rows], ("q", "options", "answer"))
        if write
        else data
    )
    lab.model.script = lambda call: "A"
    result = lab.task(choice_task(data))
    assert (column(result, "right_key"), column(result, "prompt")[0]) == (["A", "C"], "x\nA. red\nB. a; b")


@pytest.mark.parametrize(
    ("options", "problem"), [('["a", "b", "c"]', "could count from 0 or from 1"), ("['a' 'b' 'c']", "must hold a list")]
)
def test_what_could_be_read_two_ways_is_refused(lab, options, problem):
    with pytest.raises(ConfigError, match=problem):
        lab.task(choice_task(write_csv("t.csv", [("x", options, 1)], ("q", "options", "answer"))))


def keyed(*rows):
    return write_jsonl("t.jsonl", [{"q": f"q{n}", "options": row[0], "answer": row[1]} for n, row in enumerate(rows)])


def test_letters_and_numbers_mix_as_in_arc(lab):
    colours = ["red", "blue", "grey", "pink", "tan"]
    data = keyed((colours, "B"), (colours, "2"), (colours, "E"), (["2", "4", "6"], "2"))
    assert column(lab.task(choice_task(data)), "right_key") == ["B", "B", "E", "B"]
    with pytest.raises(ConfigError, match="line 2: the reference could be an option's text or its number"):
        lab.task(choice_task(keyed((colours, "B"), (["2", "4", "6"], "2"))))
    with pytest.raises(ConfigError, match="line 3: '0' names none"):
        lab.task(choice_task(keyed((colours, "B"), (colours, "2"), (colours, "0"))))


def test_the_labels_beside_the_options_say_what_a_key_names(lab):
    data = keyed(({"text": ["x", "y"], "label": ["B", "A"]}, "B"), ({"text": ["2", "4"], "label": ["1", "2"]}, "2"))
    assert column(lab.task(choice_task(data, "options.text")), "reference") == ["x", "4"]


def test_nested_fields_and_lists_reach_a_template(lab):
    write_jsonl("t.jsonl", [{"a": {"b": {"c": "deep"}}, "hints": ["one", "two"]}])
    prompt = "{{ q }} {{ hints[1] }} {% for hint in hints %}<{{ hint }}>{% endfor %} {{ hints }}"
    result = lab.task(
        task_file(data="t.jsonl", columns={"q": "a.b.c", "hints": "hints"}, prompt=prompt, rubric="x"), "judge=none"
    )
    assert column(result, "prompt") == ["deep two <one><two> one; two"]


@pytest.mark.slow
def test_a_local_data_set_names_its_labels_and_needs_its_split(lab):
    import datasets

    rows = {"q": ["x", "y"], "choices": [{"text": ["a", "b"]}] * 2, "answer": [1, 1]}
    split = datasets.Dataset.from_dict(rows).cast_column("answer", datasets.ClassLabel(names=["A", "B"]))
    datasets.DatasetDict({"train": split, "test": split}).save_to_disk("set")
    task = choice_task("hf:set", "choices.text")
    with pytest.raises(ConfigError, match=r"task\.split=NAME.*train, test"):
        lab.task(task)
    assert column(lab.task(task, "task.split=test"), "right_key") == ["B", "B"]


class Hub(BaseHTTPRequestHandler):
    """One data set, with one file, at one commit."""

    content = b'{"Idiom_Proverb": "1969-07-20", "Meaning": "b"}\n'

    def do_GET(self):
        file, path = (
            {"type": "file", "path": "test.jsonl", "size": len(self.content), "oid": "0"},
            self.path.partition("?")[0],
        )
        if path.endswith(f"/resolve/{COMMIT}/test.jsonl"):
            body = self.content
        elif path.endswith((f"/tree/{COMMIT}", f"/paths-info/{COMMIT}")):
            body = json.dumps([file]).encode()
        elif path.startswith("/api/datasets/org/set") and "/tree/" not in path:
            body = json.dumps({"id": "org/set", "sha": COMMIT, "siblings": [{"rfilename": "test.jsonl"}]}).encode()
        else:
            body = b""
        self.send_response(200 if body else 404)
        headers = {"Content-Length": len(body), "ETag": "0", "X-Repo-Commit": COMMIT} | (
            {} if body else {"X-Error-Code": "EntryNotFound"}
        )
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.mark.slow
def test_a_hub_data_set_records_its_commit_and_is_read_from_the_cache(lab):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        hub_variables = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(Path("hf").resolve()),
            "HF_HUB_ETAG_TIMEOUT": "10",
        }
        status, output = cli(*lab.args("task.data=hf:org/set", "task.revision=v1"), env=os.environ | hub_variables)
        load = "import datasets; datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False; datasets.load_dataset('org/set')"
        subprocess.run([sys.executable, "-c", load], env=os.environ | hub_variables | {"HF_HOME": "loaded"}, check=True)
        hub.shutdown()
    assert status == 0, output
    data = last_summary()["provenance"]["data"]
    assert (data["path"], data["revision"], data["split"], data["items"]) == ("hf:org/set", COMMIT, "test", 1)
    assert column(last_folder(), "phrase") == ["1969-07-20"]

    def offline(home):
        changed = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(Path(home).resolve())}
        return cli(
            *lab.args("task.data=hf:org/set", f"task.revision={COMMIT}"), env=os.environ | hub_variables | changed
        )

    for home in ("hf", "loaded"):
        status, output = offline(home)
        assert (status, column(last_folder(), "phrase")) == (0, ["1969-07-20"]), output
    shutil.rmtree("loaded/hub")
    assert "only as `datasets` converted it" in " ".join(offline("loaded")[1].split())
