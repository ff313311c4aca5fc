"""Grades, temperatures by item, the judge's system message, a pair's own labels, and choosing rows."""

import math
import re
from pathlib import Path

import openpyxl
import pytest
from endpoint import completion
from helpers import RUN_PY, SAMPLES, between, cli, column, filled, items, task_file, values, write_csv
from sklearn.metrics import cohen_kappa_score

import vivid_exp
from vivid_exp import ConfigError

pytestmark = pytest.mark.usefixtures("quick_bootstrap")
GRADES = {"correct": 1, "incorrect": 0, "not_attempted": 0}
ROWS = [(f"q{n}", f"a{n}", ("math", "writing", "stem; math")[n % 3]) for n in range(12)]


@pytest.fixture(autouse=True)
def answering(lab):
    lab.model.script, lab.judge.script = (lambda call: f"On {call.prompt}"), (lambda call: "Score: 1")


def task(**keys):
    usual = {"data": write_csv("t.csv", ROWS, ("q", "a", "kind")), "prompt": "{{ q }}", "rubric": "Be fair."}
    given = usual | {"columns": {"q": "q", "reference": "a"}} | keys
    return task_file(**{key: value for key, value in given.items() if value is not None})


def number_in(text):
    return int(re.findall(r"On q(\d+)", text)[-1])


def test_people_rate_grades_by_name_and_two_with_one_score_stay_apart(lab):
    judged, given = ([[*GRADES][n * step // 4 % 3] for n in range(12)] for step in (4, 5))
    lab.judge.script = lambda call: f"Verdict: {judged[number_in(call.prompt)]}"
    run = lab.task(task(grades=GRADES))
    assert column(run, "grade") == judged
    (rule,) = openpyxl.load_workbook(vivid_exp.sheet(run)).active.data_validations.dataValidation
    assert rule.formula1 == '"correct,incorrect,not_attempted"'
    blank = vivid_exp.sheet(run, out="s.csv")
    sheet = filled(blank, "r.csv", lambda row: given[number_in(row["prediction"])].replace("_", " ").title())
    found = vivid_exp.agree(run, sheet)
    assert found["metrics"]["kappa"]["value"] == pytest.approx(cohen_kappa_score(judged, given))
    assert (list(found["confusion"]), "pearson" in found["metrics"]) == (list(GRADES), False)
    assert found["runs"][0]["corrected_mean"]["value"] == pytest.approx(given.count("correct") / 12)
    (judges,) = vivid_exp.compare(run)["judges"]
    assert judges["judges"][0]["mean"] == pytest.approx(1 / 3)
    with pytest.raises(ConfigError, match="'1', not correct, incorrect or not_attempted"):
        vivid_exp.agree(run, filled(blank, "bad.csv", lambda row: 1))

    write_csv(
        "a.csv", [(*row[:2], f"On {row[0]}", given[n]) for n, row in enumerate(ROWS)], ("q", "a", "prediction", "by")
    )
    saved = vivid_exp.run(*lab.judging("task=t.yaml", "task.predictions=a.csv", "task.columns.rating=by"))
    assert saved.summary["agreement"]["confusion"] == found["confusion"]


def tokens(*steps):
    def entry(token, top):
        return {
            "token": token,
            "logprob": 0,
            "top_logprobs": [{"token": t, "logprob": math.log(p)} for t, p in top.items()],
        }

    entries = [entry(next(iter(top)), top) for top in steps]
    return completion("".join(entry["token"] for entry in entries), logprobs=entries)


def test_token_probabilities_weigh_grades_that_take_several_tokens_and_share_a_start(lab):
    grades = {"correct": 1, "unclear": 0.5, "unanswered": 0}
    steps = (
        {"Verdict:": 1},
        {" un": 0.5, " correct": 0.3, " maybe": 0.2},
        {"ans": 0.6, "cl": 0.4},
        {"wered": 1},
        {".": 1},
    )
    lab.judge.script = lambda call: tokens(*steps)
    (item,) = items(lab.task(task(grades=grades), "limit=1", "judge.aggregation=logprob"))
    shares = {"grade.correct": 0.3 / 0.8, "grade.unclear": 0.2 / 0.8, "grade.unanswered": 0.3 / 0.8}
    assert (item["metrics"], item["score"]) == (pytest.approx(shares), pytest.approx(0.5))


def test_a_token_that_could_begin_two_grades_gives_no_score(lab):
    lab.judge.script = lambda call: tokens({"Verdict:": 1}, {" correct": 0.55, " un": 0.45})
    (item,) = items(
        lab.task(task(grades={"correct": 1, "unclear": 0.5, "unanswered": 0}), "limit=1", "judge.aggregation=logprob")
    )
    assert (item["score"], "begins both unclear and unanswered" in item["error"]) == (None, True)
    with pytest.raises(ConfigError, match="Several verdicts begin with 'partly'"):
        lab.task(task(grades={"right": 1, "partly_right": 0.7, "partly_wrong": 0.3}), "judge.aggregation=logprob")


def test_a_constrained_judge_gets_the_grades_and_an_unknown_one_is_asked_again(lab):
    lab.judge.script = lambda call: '{"verdict": "incorrect"}' if call.is_follow_up else "Verdict: partly correct"
    (item,) = items(lab.task(task(grades=GRADES), "limit=1", "judge.constrain=true"))
    schema = lab.judge.calls[0].body["response_format"]["json_schema"]["schema"]
    assert (schema["properties"]["verdict"]["enum"], item["grade"], item["read_as"]) == (
        [*GRADES],
        "incorrect",
        "asked_again",
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"grades": {"a": 1, "b": 1}}, "`grades` must be"),
        ({"grades": {"not ok": 0, "Not_OK": 1}}, "`grades` must be"),
        ({"grades": GRADES, "scale": [0, 5]}, "take the place of `scale`"),
        ({"grades": GRADES, "formulas": {"f": "corect / 2"}}, "uses corect, which is no grade"),
        ({"grades": GRADES, "formulas": {"f": "open('x')"}}, "only names, numbers"),
        ({"temperature": "{{ q }}"}, "The temperature of the item .* is 'q0'"),
        ({"temperature": "warm"}, "a number from 0, or a template"),
        ({"where": {"kind": "maths"}}, "No row of .* has maths as its kind.*Did you mean math"),
        ({"where": {"knd": "math"}}, "no column knd"),
        (
            {"rubric": "{{ referense }}"},
            r"Did you mean reference\? It may use: fields, q, reference, prediction, low, high",
        ),
        ({"judge_system": "{{ prediction }}"}, "unknown variable prediction"),
        ({"downloads": {"a.csv": {"url": "file:///a.csv"}}}, "`downloads` must be"),
        ({"baseline": "t.csv", "pair_labels": ["m", "M"]}, "places {{ answer_a }}"),
    ],
)
def test_a_mistake_is_named_before_any_request(lab, keys, message):
    with pytest.raises(ConfigError, match=message):
        lab.task(task(**keys))
    assert lab.requests() == (0, 0)


def test_other_scores_for_the_grades_make_another_table(lab):
    lab.judge.script = lambda call: "Verdict: incorrect"
    runs = [lab.task(task(grades=GRADES | {"incorrect": score}), "limit=2") for score in (0, 0.5)]
    assert ([values(run)["mean"] for run in runs], lab.requests()) == ([0, 0.5], (2, 2))
    assert len(vivid_exp.compare(*runs)["tables"]) == 2


def test_each_item_has_its_temperature_unless_the_user_sets_one(lab):
    name = task(groups=["kind"], temperature="{{ 0.7 if kind == 'writing' else 0 }}")
    by_item = lab.task(name)
    assert {call.prompt: call.body["temperature"] for call in lab.model.take()} == {
        q: 0.7 * (kind == "writing") for q, _, kind in ROWS
    }
    assert by_item.summary["provenance"]["prompt"]["temperatures"] == [0, 0.7]
    fixed = lab.task(name, "task.temperature=0")
    assert [call.body["temperature"] for call in lab.model.take()] == [0] * 4
    assert len(vivid_exp.compare(by_item, fixed)["systems"]) == 2


def test_the_judges_system_message_opens_its_follow_ups_too_and_splits_a_table(lab):
    lab.judge.script = lambda call: "Score: 1" if call.is_follow_up else "Hmm."
    name = task(judge_system="You check {{ q }}.")
    runs = [lab.task(name, "limit=1", *more) for more in ([], ["judge.system=Be strict."])]
    openings = [call.body["messages"][0] for call in lab.judge.take()]
    assert [message["role"] for message in openings] == ["system"] * 4
    assert [message["content"] for message in openings[:4:2]] == [f"You check {column(runs[0], 'q')[0]}.", "Be strict."]
    assert len(vivid_exp.compare(*runs)["tables"]) == 2
    lab.task(name, "limit=1", "judge.model.rejects=[system]")
    assert lab.judge.calls[0].body["messages"][0]["content"].startswith("You check")


@pytest.mark.parametrize("labels", [["Output (a)", "Output (b)"], ["m", "M"], ["1", "2", "0"]])
def test_a_pairs_labels_can_be_the_prompts_own(lab, labels):
    lab.judge.script = lambda call: labels[not call.prompt.startswith("On")]
    write_csv("base.csv", [(q, "Theirs.") for q, _, _ in ROWS], ("q", "output"))
    result = lab.task(
        task(rubric="{{ answer_a }} or {{ answer_b }}", pair_labels=labels, baseline="base.csv"), "limit=2"
    )
    assert (column(result, "score"), column(result, "read_as")) == ([1, 1], ["form"] * 2)


def test_a_rubric_for_pairs_asks_for_reasons_only_by_its_own_cot_wording(lab):
    lab.judge.script = lambda call: "Verdict: A"
    write_csv("base.csv", [(q, "Theirs.") for q, _, _ in ROWS], ("q", "output"))
    wordings = {"zero_shot": "{{ answer_a }} or {{ answer_b }}", "cot": "Explain: {{ answer_a }} or {{ answer_b }}"}
    lab.task(task(rubric=wordings, baseline="base.csv"), "limit=1", "judge.strategy=cot")
    assert [call.prompt.startswith("Explain: ") for call in lab.judge.calls] == [True, True]
    with pytest.raises(ConfigError, match=r"has no judge\.strategy=cot"):
        lab.task(task(rubric={"zero_shot": wordings["zero_shot"]}, baseline="base.csv"), "judge.strategy=cot")


def test_where_keeps_rows_by_their_values_also_of_saved_answers(lab):
    name = task(where={"kind": ["math"]})
    assert column(lab.task(name, "judge=none"), "q") == [q for q, _, kind in ROWS if "math" in kind]
    assert column(lab.task(name, "judge=none", "task.where={kind:[writing],q:[q1,q2]}"), "q") == ["q1"]
    assert len(items(lab.task(name, "judge=none", "task.where.kind=null"))) == 12
    write_csv("all.csv", [(q, "Mine.") for q, _, _ in ROWS], ("q", "prediction"))
    saved = vivid_exp.run(*lab.judging(f"task={name}", "task.predictions=all.csv", "task.where.kind=writing"))
    assert (saved.complete, len(items(saved))) == (True, 4)


@pytest.mark.parametrize(
    "text", ["one, two\t1\nthree, four\t2\n", '"one, two",1\r\n"three, four",2\r\n', "Q;a\none, two;1\nthree, four;2"]
)
def test_a_file_without_a_header_loses_no_row(lab, text):
    Path(name := "bare.tsv" if "\t" in text else "bare.csv").write_text(text)
    result = lab.task(task(data=name, header=["q", "a"]), "judge=none")
    assert [(item["q"], item["reference"]) for item in items(result)] == [("one, two", "1"), ("three, four", "2")]


def test_a_file_without_a_header_that_two_delimiters_fit_is_refused(lab):
    Path("bare.csv").write_text("1,5;a\n2,5;b\n")
    with pytest.raises(ConfigError, match="could be split at ',' or at ';'"):
        lab.task(task(data="bare.csv", header=["q", "a"]), "judge=none")


def test_the_manual_has_every_variable_of_a_rubric(lab):
    manual = (RUN_PY.parent / "docs/judging.md").read_text()
    write_csv("base.csv", [(q, "Theirs.") for q, _, _ in ROWS], ("q", "output"))
    for keys in ({"grades": GRADES}, {"aspects": {"x": "y"}}, {"baseline": "base.csv"}):
        given = {"data": "t.csv", "columns": {"q": "q", "reference": "a"}, "turns": ["{{ q }}", "Go on."]}
        task()
        with pytest.raises(ConfigError, match="Choose from") as error:
            lab.task(task_file(rubric="{{ zzz }}", **given, **keys))
        names = str(error.value).rpartition(": ")[2].rstrip(".").split(", ")
        assert [name for name in names if name != "q" and f"`{name}`" not in manual] == []


def test_an_audit_of_grades_passes_and_a_failed_one_exits_with_4(lab):
    def careful(call):
        reference = re.search("reference: (.*)", call.prompt)[1]
        return (
            f"Verdict: {'correct' if between('answer_to_grade', call.prompt).split()[0] == reference else 'incorrect'}"
        )

    lab.judge.script, audit = careful, lab.judging(f"task={task(grades=GRADES)}", "experiment=audit", "limit=3")
    assert cli(*audit)[0] == 0
    assert any("is right. Verdict: correct" in call.prompt for call in lab.judge.calls)
    lab.judge.script = lambda call: "Verdict: correct"
    assert cli(*audit, "judge.model.name=m")[0] == cli("-m", *audit, "judge.model.name=j,m")[0] == 4


def test_the_audit_for_pairs_has_a_setting(lab):
    lab.judge.script = lambda call: "Verdict: A"
    given = lab.judging(f"task={SAMPLES / 'own/explain.yaml'}", "judge.audit_pairs=true", "limit=2")
    assert (
        "same verdict in both orders for only 0%"
        in vivid_exp.run(*given, "experiment=audit").summary["verdict"]["text"]
    )
    with pytest.raises(ConfigError, match="is for an audit"):
        lab.task(SAMPLES / "own/explain.yaml", "judge.audit_pairs=true")


def test_a_format_text_is_never_a_template():
    from jinja2 import Template

    text = 'Say {{ 1 }} {% x %} "é\\n" {name}\n\n{other} 😀'
    assert Template(vivid_exp.from_format(text, name="a | upper")).render(a="b") == text.replace("{name}", "B")


def test_a_formula_takes_a_grade_that_is_a_word_of_pythons_and_needs_no_judge(lab):
    name = task(grades={"pass": 1, "fail": 0}, formulas={"rate": "pass / (pass + fail) * 1e2"})
    lab.judge.script = lambda call: "Verdict: pass" if number_in(call.prompt) < 3 else "Verdict: fail"
    assert values(lab.task(name))["rate"] == 25
    assert not vivid_exp.run(
        *(o for o in lab.args(f"task={name}") if not o.startswith(("judge", "task.data"))), "judge=none"
    ).summary["warnings"]


def test_a_temperature_sees_a_column_of_numbers_as_numbers(lab):
    write_csv("levels.csv", [("q0", "a", 1), ("q1", "a", 2)], ("q", "a", "level"))
    lab.task(task(data="levels.csv", groups=["level"], temperature="{{ 0.7 if level == 1 else level / 2 }}"))
    assert {call.prompt: call.body["temperature"] for call in lab.model.take()} == {"q0": 0.7, "q1": 1}


def test_where_never_guesses_how_a_number_is_written(lab):
    name = task()
    write_csv("t.csv", [(f"q{part}", "x", part) for part in ("1.1", "1.10", "2", "2.0")], ("q", "a", "part"))
    assert column(lab.task(name, "judge=none", "task.where.part='1.10'"), "q") == ["q1.10"]
    for value, message in (("1.10", "1.1 cannot be told from 1.10"), ("2", "both '2' and '2.0'")):
        with pytest.raises(ConfigError, match=message):
            lab.task(name, "judge=none", f"task.where.part={value}")


def test_where_notices_a_value_that_ends_in_several_full_stops(lab):
    name = task()
    write_csv("t.csv", [("q0", "x", "math"), ("q1", "x", "math..")], ("q", "a", "part"))
    with pytest.raises(ConfigError, match=r"both 'math' and 'math\.\.'"):
        lab.task(name, "judge=none", "task.where.part=math")


def test_where_is_never_dropped_for_a_saved_run(lab):
    whole = lab.task(task())
    name = task(where={"kind": "writing"})
    with pytest.raises(ConfigError, match=r"no column kind, which `where` names\. Name the data too"):
        vivid_exp.run(*lab.judging(f"task={name}", f"task.predictions={whole.folder}"))
    for more in (
        [f"task.predictions={whole.folder}", "task.data=t.csv"],
        [f"task.predictions={lab.task(name).folder}"],
    ):
        assert len(items(vivid_exp.run(*lab.judging(f"task={name}", *more)))) == 4
    assert len(items(lab.task(name, "task.where.KIND=stem"))) == 4


def test_a_pairs_rubric_never_shows_one_sides_earlier_answers_as_shared(lab):
    turns = {"turns": ["{{ q }}", "More."], "prompt": None}
    lab.model.script = lambda call: "The baseline's."
    baseline = lab.task(task(**turns), "limit=1")
    lab.model.script, lab.judge.script = (lambda call: "The tested one's."), (lambda call: "Verdict: A")
    lab.judge.take()
    more = ("limit=1", "model.name=other", f"judge.baseline={baseline.folder}")
    lab.task(task(**turns, rubric="{{ conversation }} | {{ answer_a }} | {{ answer_b }}"), *more)
    counts = [(call.prompt.count("tested one's"), call.prompt.count("baseline's")) for call in lab.judge.take()]
    assert sorted(counts) == [(1, 1), (1, 1), (2, 2), (2, 2)]
    with pytest.raises(ConfigError, match="places `earlier_answers`"):
        lab.task(task(**turns, rubric="{{ earlier_answers }}"), *more)


@pytest.mark.parametrize("typed", ["math.", "ｍａｔｈ"])
def test_where_refuses_a_value_that_may_be_a_slip_for_the_one_it_keeps(lab, typed):
    write_csv("slip.csv", [("q0", "a", "math"), ("q1", "a", typed)], ("q", "a", "kind"))
    with pytest.raises(ConfigError, match="has both 'math' and"):
        lab.task(task(data="slip.csv", where={"kind": "math"}))
