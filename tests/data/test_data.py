import hashlib
import json
import unicodedata
from collections import Counter
from pathlib import Path

import pytest
from endpoint import Http, completion, error
from helpers import column, idioms, items, task_file, write_csv, write_jsonl

from vivid_exp import ConfigError
from vivid_exp.tasks.builtin.vivid import THEMES, TRAITS

FLAGS = [f"Linguistic_Complexity_Taxonomy_{n}" for n in range(1, 6)]
CLEAN = 'Idiom_Proverb,Meaning,Semantic_Theme\nTình yêu,"một, hai",3\nNone,007,\n'


def label_counts(records, group, labels):
    counts = Counter(label for record in records for label in record[group])
    return [counts[label] for label in labels]


def test_the_real_excerpt_has_its_known_labels(lab, real_data):
    result = lab.run(f"task.data={real_data / 'vivid/VIVID_excerpt.csv'}")
    assert label_counts(items(result), "theme", THEMES) == [1, 1, 8, 8, 4, 11, 15]
    assert label_counts(items(result), "trait", TRAITS) == [8, 9, 25, 22, 20]
    assert [group["n"] for group in result.summary["groups"]["trait"].values()] == [8, 9, 25, 22, 20]


def test_the_bundled_sample_covers_every_label(lab):
    records = items(lab.run("task.data=sample", "judge=none"))
    assert len({record["phrase"] for record in records}) == 60
    assert min(label_counts(records, "theme", THEMES) + label_counts(records, "trait", TRAITS)) >= 5


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(" ", "\xa0").encode(),
        CLEAN.replace("\n", "\r\n\r\n").encode(),
        unicodedata.normalize("NFD", CLEAN).encode(),
        "sep=;\n idiom proverb ;MEANING;Semantic_Theme\nTình yêu;một, hai;3,0\n;;\nNone;007;\n".encode(),
        "\tphrase\tground_truth_explanation\ttheme\n0\tTình yêu\tmột, hai\tCriticism\n1\tNone\t007\t\n".encode(),
    ],
)
def test_the_same_items_however_the_file_was_saved(lab, content):
    Path("data.csv").write_bytes(content)
    records = items(lab.run("judge=none"))
    assert [(r["id"], r["phrase"], r["reference"], r["theme"]) for r in records] == [
        ("af84f962319a", "Tình yêu", "một, hai", ["criticism"]),
        ("30a0924a3360", "None", "007", []),
    ]


def test_accents_tell_items_apart(lab):
    write_csv("data.csv", [("ma", "a"), ("má", "b")])
    assert not any("-" in item_id for item_id in column(lab.run("judge=none"), "id"))


def test_columns_can_be_mapped(lab):
    write_csv("data.csv", [("007", "câu", "nghĩa")], ("key", "text", "gloss"))
    (item,) = items(lab.run("task.columns.id=key", "task.columns.phrase=text", "task.columns.reference=gloss"))
    assert (item["id"], item["phrase"], item["reference"]) == ("007", "câu", "nghĩa")
    with pytest.raises(ConfigError, match="no column topic"):
        lab.run("task.columns.phrase=text", "task.columns.reference=gloss", "task.columns.theme=topic")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("phrase,reference\n", "no rows"),
        ("phrase,gloss\na,b\n", r"task\.columns\.reference=NAME. Its header names: phrase, gloss"),
        ("phrase,reference\na,b\nc, \n", "line 3: the reference .* is empty"),
        ("phrase,reference\na,b,c\n", "line 2: 3 cells under a header of 2"),
        ('phrase,reference\na,"b\nc,d\n', "line 2: .*quotes"),
        ("phrase,reference,reference\na,b,c\n", "two columns named reference"),
        ("id,phrase,reference\n1,a,b\n1,c,d\n", "line 3: the id 1 is on line 2 too"),
        ("phrase,reference,theme\na,b,8\n", "line 2: '8' is not a theme"),
        ("phrase,reference,theme\na,b,lvoe\n", "Did you mean love"),
        (f"phrase,reference,{FLAGS[1]}\na,b,2\n", "line 2: .*not 1, T, 0, F or blank"),
        ("<!DOCTYPE html><p>a,b\nc,d", "web page"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "LFS"),
        ("phrase,reference\ncâu,b\n".encode("cp1258"), "line 2: the text is not UTF-8"),
    ],
)
def test_bad_data_is_refused_before_any_request(lab, content, message):
    Path("data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ConfigError, match=f"data.csv.*{message}"):
        lab.run()
    assert lab.requests() == (0, 0)


class TestDownload:
    @pytest.fixture
    def host(self, serve):
        def make(reply):
            endpoint = serve(None)
            endpoint.listing = reply
            return endpoint

        return make

    def run(self, lab, pinned, fallback):
        blob = hashlib.sha1(b"blob %d\0%s" % (len(CLEAN.encode()), CLEAN.encode())).hexdigest()
        source = {"url": f"{pinned.url}/d.csv", "fallback_url": f"{fallback.url}/d.csv", "git_blob": blob}
        return lab.run("task.data=null", "cache_dir=cache", *(f"task.download.{k}={v}" for k, v in source.items()))

    def test_once_and_again_if_the_copy_is_damaged(self, lab, host):
        pinned, fallback = host(Http(200, CLEAN)), host(Http(500))
        for _ in range(2):
            assert column(self.run(lab, pinned, fallback), "phrase") == ["Tình yêu", "None"]
        assert len(pinned.listings) == 1
        next(Path("cache").rglob("d.csv")).write_text("phrase,reference\na,b\n")
        assert column(self.run(lab, pinned, fallback), "phrase") == ["Tình yêu", "None"]

    def test_a_lost_pin_falls_back_and_warns_every_time(self, lab, host, caplog):
        pinned, fallback = host(Http(404)), host(Http(200, "phrase,reference\na,b\n"))
        for _ in range(2):
            assert column(self.run(lab, pinned, fallback), "phrase") == ["a"]
        assert (caplog.text.count("unverified"), len(fallback.listings)) == (2, 1)

    @pytest.mark.parametrize(
        "reply", [Http(500), Http(200, CLEAN + "a,b,\n"), Http(200, CLEAN, {"Content-Length": 999}), Http(404)]
    )
    def test_a_failure_says_how_to_go_on_and_caches_nothing(self, lab, host, reply):
        with pytest.raises(ConfigError, match=r"(?s)by hand from http.*task\.data=PATH"):
            self.run(lab, host(reply), host(Http(200, "<html>Sign in</html>")))
        assert not [path for path in Path("cache").rglob("*") if path.is_file()]


class TestSavedAnswers:
    def judge(self, lab, path, *overrides):
        return lab.run("model=local", "model.engine=null", f"task.predictions={path}", *overrides)

    @pytest.mark.parametrize("name", ["", "items.jsonl", "items.csv"])
    def test_an_earlier_run_is_judged_as_it_would_have_been(self, lab, name):
        replies = ["=1+1", completion("dở", "length"), completion(None, refusal="No"), error(400), "'-x", "NA"]
        rows = [(*row, n + 1, 1, n % 2) for n, row in enumerate(idioms(6))]
        write_csv("data.csv", rows, ("phrase", "reference", "theme", *FLAGS[:2]))
        lab.model.script = lambda call: replies[int(call.phrase[-1])]
        saved = lab.run("judge=none", "repeats=2").folder / name
        direct = lab.run("repeats=2")
        lab.requests()

        result = self.judge(lab, saved, "task.data=null")
        assert lab.requests() == (0, 0)  # the very same questions to the judge
        assert column(result, "status")[::2] == ["ok", "truncated", "refused", "missing", "ok", "ok"]
        for field in ("id", "repeat", "score", "prediction", "theme", "trait", "model"):
            assert column(result, field) == column(direct, field)
        assert not result.complete

    def test_the_reference_tools_file_needs_no_other_data(self, lab):
        header = ("phrase", "ground_truth_explanation", "org_m_zero_shot_explanation")
        write_csv("saved.csv", [("a", "b", "<think>hừm</think>None"), ("c", "d", "")], header)
        result = self.judge(lab, "saved.csv", "task.data=null")
        assert [(r["prediction"], r["score"]) for r in items(result)] == [("None", 4), ("", 0)]
        assert result.complete

    def test_several_sets_of_answers_need_a_choice(self, lab):
        header = ("phrase", "reference", "m_zero_shot_explanation", "m_few_shot_explanation")
        write_csv("saved.csv", [("a", "b", "zero", "few")], header)
        with pytest.raises(ConfigError, match=r"task\.columns\.prediction"):
            self.judge(lab, "saved.csv", "task.data=null")
        result = self.judge(lab, "saved.csv", "task.data=null", "task.columns.prediction=m_few_shot_explanation")
        assert column(result, "prediction") == ["few"]

    def test_answers_are_joined_by_phrase_or_id_and_never_by_position(self, lab):
        write_csv("saved.csv", [("câu số 2", "hai"), ("Câu số 0", "không")], ("phrase", "prediction"))
        result = self.judge(lab, "saved.csv")
        assert column(result, "prediction") == ["không", None, "hai"]
        assert column(result, "status") == ["ok", "missing", "ok"]
        write_csv("saved.csv", [(column(result, "id")[1], "một")], ("id", "prediction"))
        assert column(self.judge(lab, "saved.csv"), "prediction") == [None, "một", None]

    @pytest.mark.parametrize(
        ("rows", "message"),
        [([("lạ", "a")], "line 2: .*no item"), ([("câu số 0", "a"), ("câu số 0", "b")], "line 3: .*already")],
    )
    def test_an_answer_that_fits_no_item_is_refused(self, lab, rows, message):
        write_csv("saved.csv", rows, ("phrase", "prediction"))
        with pytest.raises(ConfigError, match=message):
            self.judge(lab, "saved.csv")

    def test_answers_to_a_repeated_phrase_need_ids(self, lab):
        write_csv("data.csv", [("một câu", "A"), ("một câu", "B")])
        write_csv("saved.csv", [("một câu", "b"), ("một câu", "a")], ("phrase", "prediction"))
        with pytest.raises(ConfigError, match="add their ids"):
            self.judge(lab, "saved.csv")

    def test_a_null_or_absent_answer_is_missing_and_a_blank_one_is_empty(self, lab):
        rows = [
            {"phrase": "câu số 0", "prediction": None},
            {"phrase": "câu số 1"},
            {"phrase": "câu số 2", "prediction": ""},
        ]
        Path("saved.jsonl").write_text("\n".join(map(json.dumps, rows)))
        assert column(self.judge(lab, "saved.jsonl"), "status") == ["missing", "missing", "empty"]

    def test_a_column_added_to_a_runs_file_can_be_judged(self, lab):
        edited = [item | {"edited": "đã sửa"} for item in items(lab.run("judge=none"))]
        Path("saved.jsonl").write_text("\n".join(map(json.dumps, edited)))
        assert column(self.judge(lab, "saved.jsonl", "task.columns.prediction=edited"), "prediction") == ["đã sửa"] * 3

    def test_repeats_judge_one_saved_answer_several_times(self, lab):
        write_csv("saved.csv", [("a", "b", "c")], ("phrase", "reference", "prediction"))
        assert column(self.judge(lab, "saved.csv", "task.data=null", "repeats=3"), "prediction") == ["c"] * 3
        assert lab.requests() == (0, 3)


@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        ("\n    if x:\n        y = 1\n    z = 2\n", "    if x:\n        y = 1\n    z = 2"),
        ("  A stray space.\nA second line. ", "A stray space.\nA second line."),
        ([[1, 2], [3]], "[[1, 2], [3]]"),
    ],
)
def test_indentation_and_a_matrix_reach_the_prompt(lab, cell, shown):
    task = task_file(
        data=write_jsonl("t.jsonl", [{"q": cell}]), columns={"q": "q"}, prompt="{{ q }}", rubric="Be fair."
    )
    assert column(lab.task(task, "judge=none"), "prompt") == [shown]
