"""The user's functions as scorers: first on values, then in whole runs."""

import asyncio
import csv
import json
import re
import shutil
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy
import pytest
from helpers import cli, column, last_folder, mlflow_runs, read_jsonl, task_file, values, write_csv
from scipy import stats
from sklearn.metrics import f1_score

import vivid_exp
from vivid_exp import ConfigError
from vivid_exp.cli.commands import run_command
from vivid_exp.core.code_hashes import hash_of_scorer
from vivid_exp.core.transcripts import Answer, Item, Status, Transcript
from vivid_exp.core.users_code import find_object
from vivid_exp.results.summary import Summary
from vivid_exp.scoring.functions import PlainFunctionScorer, function_scorer
from vivid_exp.tracking.values import metrics as tracked_metrics


def scored(function):
    transcript = Transcript(Item("a", {}), 0, answer=Answer(Status.OK, "text"))
    scorer = function_scorer(function, "mine:check")
    if isinstance(scorer, PlainFunctionScorer):
        return next(scorer.score_all([transcript]))
    return asyncio.run(scorer.score(transcript, {}))


@pytest.mark.parametrize(
    ("result", "named"),
    [
        (2, {"check": 2}),
        (True, {"check": 1}),
        (numpy.bool_(False), {"check": 0}),
        (numpy.float32(0.5), {"check": 0.5}),
        ({"a": 1, "b": False, "c": None}, {"a": 1, "b": 0, "c": None}),
        (None, {}),
    ],
)
def test_what_a_scorer_may_return(result, named):
    async def later(item, prediction):
        return result

    for score in (scored(lambda item, prediction: result), scored(later), scored(lambda *given: later(*given))):
        assert (score.named, score.failure) == (named, None)


@pytest.mark.parametrize(
    "result",
    ["3", float("nan"), float("inf"), [1], (1, 2), {"a": "x"}, {1: 1}, {"": 1}, numpy.ones(2), 1j, 10**400, 1e308],
)
def test_anything_else_is_no_score(result):
    score = scored(lambda item, prediction: result)
    assert (score.named, score.failure.status, "mine:check gave" in score.failure.error) == ({}, "scorer_failed", True)


def test_a_cancelled_task_inside_a_scorer_is_its_fault():
    async def check(item, prediction):
        (lookup := asyncio.create_task(asyncio.sleep(30))).cancel()
        await lookup

    for function in (check, lambda *given: check(*given)):
        assert scored(function).failure.error == "mine:check raised CancelledError()."


def test_a_failed_task_group_inside_a_scorer_is_its_fault():
    async def check(item, prediction):
        async with asyncio.TaskGroup() as group:
            group.create_task(asyncio.to_thread(divmod, 1, 0))

    assert "ZeroDivisionError" in scored(check).failure.error


def test_a_scorer_that_is_cancelled_from_outside_has_not_failed():
    async def wait(item, prediction):
        await asyncio.sleep(30)

    transcript = Transcript(Item("a", {}), 0, answer=Answer(Status.OK, "text"))
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(function_scorer(wait, "mine:wait").score(transcript, {}), 0.01))


def hash_in(source, name):
    Path(f"{name}.py").write_text(source)
    return hash_of_scorer(find_object(f"{name}:check", Path()))


SOURCE = """WORDS = {"a"}
WORDS.add("b")
def helper(text): return text in WORDS
def check(item, prediction): return helper(prediction)
model = "first"
"""


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ('"first"', '"second"  # Another model.', True),
        ('{"a"}', '{"c"}', False),
        ('"b"', '"c"', False),
        ("text in", "text not in", False),
        ("helper(prediction)", "helper(prediction[0])", False),
    ],
)
def test_a_scorers_hash_follows_what_it_uses_in_its_file(old, new, is_same):
    assert (hash_in(SOURCE, "before") == hash_in(SOURCE.replace(old, new), "after")) == is_same


def length(item, prediction):
    return len(prediction)


def parts(item, prediction):
    return {"has_x": "x" in prediction, "share_of_x": prediction.count("x") / 10}


def xs(count):
    """A model whose answer to item n has n times this many letters."""
    return lambda messages: "x" * count * int(messages[0]["content"].split("câu số ")[1].split()[0])


def run(*overrides, **choices):
    return vivid_exp.run("task.data=data.csv", "tracking.uri=null", *overrides, **{"model": xs(1), **choices})


def test_without_a_judge_the_first_is_the_headline_and_an_empty_answer_is_scored(lab):
    lab.use_items(6)
    result = run("judge=none", scorers=[length, parts])
    assert (result.complete, result.summary["headline"], column(result, "score")) == (True, "length", [*range(6)])
    assert column(result, "metrics")[0] == {"length": 0, "has_x": 0, "share_of_x": 0}
    metrics = result.summary["metrics"]
    expected = stats.ttest_1samp(range(6), 0).confidence_interval()
    assert (metrics["length"]["low"], metrics["length"]["high"]) == pytest.approx(tuple(expected))
    wilson = stats.binomtest(5, 6).proportion_ci(method="wilson")
    assert (metrics["has_x"]["low"], metrics["has_x"]["high"]) == pytest.approx(tuple(wilson))


def test_beside_a_judge_each_name_has_a_column_a_test_and_an_mlflow_metric(lab, capsys):
    lab.use_items(20)
    overrides = ("task.data=data.csv", "model.revision=1")
    sweep = vivid_exp.sweep(*overrides, model=[xs(1), xs(2)], judge=lambda _: "Điểm: 3", scorers=[length, parts])
    (table,), (pair,) = sweep.comparison["tables"], sweep.comparison["pairs"]
    assert (table["headline"], list(table["further_metrics"])) == ("mean", ["length", "has_x", "share_of_x"])
    expected = stats.ttest_rel(range(20), range(0, 40, 2))
    assert (abs(pair["metrics"]["length"]["difference"]), pair["metrics"]["length"]["p"]) == pytest.approx(
        (9.5, expected.pvalue)
    )
    with (sweep.folder / "leaderboard.csv").open(encoding="utf-8-sig") as file:
        assert sorted(float(row["length"]) for row in csv.DictReader(file)) == [9.5, 19]
    assert "share_of_x" in (sweep.folder / "leaderboard.tex").read_text().replace("\\_", "_")
    assert capsys.readouterr().out.count("share_of_x") == 1
    logged = [run.data.metrics for run in mlflow_runs()[1] if "length" in run.data.metrics]
    assert sorted((metrics["length"], metrics["length_low"] > 0) for metrics in logged) == [(9.5, True), (19, True)]


def test_macro_f1_has_a_column_and_a_paired_test():
    truth = ["a", "b", "c"] * 8
    write_csv("rows.csv", list(enumerate(truth)), ("n", "y"))
    keys = {"data": "rows.csv", "columns": {"n": "n", "reference": "y"}, "labels": ["a", "b", "c"]}
    task = task_file(kind="choice", prompt="{{ n }} {{ options }}", **keys)
    answers = [["a"] * 24, [*truth[:20], "a", "a", "a", "a"]]

    def saying(labels):
        return lambda messages: str(1 + "abc".index(labels[int(messages[0]["content"].split()[0])]))

    runs = [vivid_exp.run("tracking.uri=null", task=task, model=saying(labels)) for labels in answers]
    (pair,) = vivid_exp.compare(*runs)["pairs"]
    low, high = (f1_score(truth, labels, average="macro") for labels in answers)
    assert (pair["metrics"]["macro_f1"]["difference"], pair["metrics"]["macro_f1"]["p"] < 0.01) == (
        pytest.approx(high - low),
        True,
    )


def test_seeds_widen_a_named_scores_interval(lab):
    lab.use_items(12)
    lab.model.script = lambda call: "x" * (20 * (len(lab.model.calls) > 12) + int(call.phrase.split()[-1]) + 1)
    runs = [vivid_exp.run(*lab.args(f"seed={seed}"), scorers=[length]) for seed in (0, 1)]
    (system,) = vivid_exp.compare(*runs)["systems"]
    assert (system["metrics"]["length"]["value"], system["metrics"]["length"]["high"] > 60) == (16.5, True)


def test_one_name_for_other_code_is_never_one_column(lab):
    def other(item, prediction):
        return {"length": len(prediction.split())}

    scorers = [(xs(1), length), (xs(2), other)]
    beside = [run(model=model, judge=lambda _: "Điểm: 3", scorers=[scorer]) for model, scorer in scorers]
    (table,) = vivid_exp.compare(*beside)["tables"]
    assert (table["further_metrics"], "differ in their code or their repeats: length" in table["notes"][-1]) == (
        {},
        True,
    )
    alone = [run("judge=none", model=model, scorers=[scorer]) for model, scorer in scorers]
    assert len(vivid_exp.compare(*alone)["tables"]) == 2


def test_an_exception_leaves_its_item_unscored_and_is_shown_once(lab, caplog):
    def inverse(item, prediction):
        return 1 / (len(prediction) // 2)

    result = run(judge=lambda _: "Điểm: 3", scorers=[inverse])
    assert column(result, "status") == ["scorer_failed", "scorer_failed", "ok"]
    assert (column(result, "score"), result.complete, caplog.text.count("Traceback")) == ([None, None, 3], False, 1)


def test_a_scorer_may_say_that_lower_is_better(lab):
    def errors(item, prediction):
        return len(prediction)

    lab.use_items(20)
    undeclared = run("judge=none", "model.label=few", scorers=[errors])
    errors.higher_is_better = False
    few, many = (run("judge=none", f"model.label={n}x", model=xs(n), scorers=[errors]) for n in (1, 2))
    assert re.match(r"1x is 9\.500 \(.*\) below 2x", vivid_exp.compare(many, few)["finding"])
    assert run_command("check", [str(many.folder), "--against", str(few.folder)]) == 4
    assert len(vivid_exp.compare(undeclared, many, out="out")["tables"]) == 2
    assert Path("out/leaderboard.md").read_text().count("errors (lower is better) and its") == 1
    assert run("judge=none", scorers=[partial(errors)]).summary["higher_is_better"] is False
    errors.higher_is_better = "no"
    with pytest.raises(ConfigError, match="must be True or False"):
        run("judge=none", scorers=[errors])


def test_an_export_keeps_each_direction_and_makes_no_zero_of_none(lab):
    def is_wrong(item, prediction):
        return {0: 0, 1: 1}.get(len(prediction))

    def seconds(item, prediction):
        return 2

    is_wrong.higher_is_better = seconds.higher_is_better = False
    result = run("judge=none", scorers=[is_wrong, seconds, length])
    assert cli("export", result.folder, "--out", "out")[0] == 0
    rows = read_jsonl(next(Path("out").rglob("*.jsonl")))
    assert [row["evaluation"] for row in rows] == [{"score": 0, "is_correct": True}, {"score": 1, "is_correct": False}]
    results = json.loads(next(Path("out").rglob("*.json")).read_bytes())["evaluation_results"]
    assert [found["metric_config"]["lower_is_better"] for found in results] == [True, True, False]


def test_a_tiny_score_is_not_shown_as_zero(lab):
    def dollars(item, prediction):
        return len(prediction) * 2e-6

    lab.use_items(20)
    runs = [run("judge=none", f"model.label={n}x", model=xs(n), scorers=[dollars]) for n in (1, 2)]
    assert "2x is 0.000019 (0.000013 to 0.000025) above 1x" in vivid_exp.compare(*runs, out="out")["finding"]
    assert "0.000038" in Path("out/leaderboard.tex").read_text()


def test_none_leaves_an_answer_out_and_the_run_says_so(lab):
    result = run("judge=none", scorers=[lambda item, prediction: len(prediction) or None])
    assert (result.complete, values(result), result.summary["counts"]["scored"]) == (True, {"lambda": 1.5}, 2)
    assert "lambda rests on the 2 of 3 answers" in result.summary["warnings"][0]


def test_a_mistake_is_named_before_any_request(lab):
    def median(item, prediction):
        return 1

    for scorer, message in (
        (median, "has a metric named median"),
        (lambda prediction: 1, r"must take \(item, prediction\)"),
        ("absent:check", "Cannot import absent:check"),
        ("check", "MODULE:NAME"),
        (3, "takes functions"),
    ):
        with pytest.raises(ConfigError, match=message):
            vivid_exp.run(*lab.args(), scorers=[scorer])
    assert lab.requests() == (0, 0)


def test_a_name_that_two_scorers_give_stops_the_run(lab):
    result = run("judge=none", scorers=[length, lambda item, prediction: {"length": 0}])
    assert ("gives a score named length, and so does" in result.summary["stopped"], result.complete) == (True, False)


def test_a_dry_run_calls_no_scorer(lab):
    estimate = vivid_exp.run(*lab.args("dry_run=true"), scorers=[lambda item, prediction: pytest.fail("It ran.")])
    assert estimate.summary["estimate"]["judge"]["needed"] == 3


def test_a_score_method_may_give_named_scores_with_or_without_a_judge(lab):
    class Named(vivid_exp.JudgedTask):
        data, columns, prompt = str(Path("data.csv").resolve()), {"phrase": "Idiom_Proverb"}, "{{ phrase }}"
        scorers = [parts]

        def score(self, item, prediction):
            return {"letters": len(prediction) + 10}

    class Judged(Named):
        rubric = "Be fair."

    alone, beside = run(task=Named), run(task=Judged, judge=lambda _: "Score: 3")
    assert (alone.summary["headline"], values(alone)["letters"], values(alone)["has_x"]) == ("letters", 11, 2 / 3)
    assert (beside.summary["headline"], values(beside)["mean"], values(beside)["letters"]) == ("mean", 2, 11)


def task_with_a_module(folder, factor):
    Path(folder).mkdir()
    Path(folder, "scorers.py").write_text(f"def size(item, prediction):\n    return {factor} * len(prediction)\n")
    write_csv(f"{folder}/rows.csv", [("Why?",), ("How?",)], ("q",))
    return task_file(
        f"{folder}/t.yaml", data="rows.csv", columns={"q": "q"}, prompt="{{ q }}", scorers=["scorers:size"]
    )


def test_each_task_file_gets_the_module_beside_it_and_a_rerun_needs_trust(lab, monkeypatch):
    lab.model.script = lambda call: "abc"
    first, second = (lab.task(task_with_a_module(name, factor)) for name, factor in (("one", 1), ("two", 2)))
    assert (values(first), values(second)) == ({"size": 3}, {"size": 6})
    shutil.rmtree("two")
    with pytest.raises(ConfigError, match="run the Python function scorers:size"):
        run_command("rerun", [str(second.folder)])
    assert run_command("rerun", [str(second.folder), "--trust", "tracking.uri=null"]) == 0
    assert column(last_folder(), "score") == [6, 6]
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    with pytest.raises(ConfigError, match="whose scorers are Python code"):
        vivid_exp.run(f"task.predictions=../{second.folder}")


def test_a_module_in_the_working_directory_imports_its_neighbours_and_nothing_global_changes(lab):
    Path("lazy_helper.py").write_text("VALUE = 7\n")
    Path("lazy_scorers.py").write_text(
        "def seven(item, prediction):\n    import lazy_helper\n    return lazy_helper.VALUE\n"
    )
    before = [*sys.path], [*sys.meta_path], sys.getswitchinterval()
    assert values(lab.run("judge=none", "task.scorers=lazy_scorers:seven")) == {"seven": 7}
    ours = [finder for finder in sys.meta_path if finder not in before[1] and "vivid" in type(finder).__module__]
    assert (sys.path, ours, sys.getswitchinterval()) == (before[0], [], before[2])


@pytest.mark.parametrize(
    "values",
    [
        (re.compile("1"), re.compile("2")),
        (numpy.zeros(2), numpy.ones(2)),
        (SimpleNamespace(k=1), SimpleNamespace(k=2)),
        (["a"], ["b"]),
        ({"k": {"a"}}, {"k": {"b"}}),
        (lambda text: text.lower(), lambda text: text.upper()),
    ],
)
def test_a_scorers_hash_follows_its_values_and_not_its_state(values):
    def made_with(value):
        calls, count, cache = [], 0, {}

        def check(item, prediction):
            nonlocal count
            count += 1
            calls.append(prediction)
            cache[prediction] = bool(value is not None)
            return cache[prediction]

        return check

    used = made_with(values[0])
    used(None, "text")
    assert hash_of_scorer(used) == hash_of_scorer(made_with(values[0])) != hash_of_scorer(made_with(values[1]))
    assert hash_of_scorer(partial(length, values[0])) != hash_of_scorer(partial(length, values[1]))


@pytest.mark.parametrize(
    ("scorer", "message"),
    [
        (lambda item, text: {"right": 1, "size": len(text)} if text else 0, "a bare number for others"),
        (lambda item, text: {"right": 1, "wrong": 0} if text else {"wrong": 1, "right": 0}, "the same one first"),
    ],
)
def test_results_whose_form_varies_give_no_complete_run(lab, scorer, message):
    result = run("judge=none", scorers=[scorer])
    assert (result.complete, message in result.summary["stopped"]) == (False, True)


def test_a_scorer_cannot_change_the_item_or_hold_up_the_requests(lab):
    def meddler(item, prediction):
        item.fields["reference"] = prediction
        return asyncio.run(asyncio.sleep(0, len(lab.judge.calls)))

    result = vivid_exp.run(*lab.args(), scorers=[meddler, lambda item, text: text == item.fields["reference"]])
    assert (values(result)["meddler"], values(result)["lambda"], column(result, "reference")[0]) == (
        3,
        0,
        "nghĩa chuẩn 0",
    )


def test_modules_of_one_name_are_never_mixed_up_and_an_edit_is_read(lab):
    tasks = []
    for name, factor in (("one", 1), ("two", 2)):
        tasks.append(task_with_a_module(name, "helper.FACTOR"))
        Path(name, "scorers.py").write_text("import helper\n" + Path(name, "scorers.py").read_text())
        Path(name, "helper.py").write_text(f"FACTOR = {factor}\n")
    lab.model.script = lambda call: "abc"
    assert [values(lab.task(task))["size"] for task in tasks] == [3, 6]
    with pytest.raises(ConfigError, match="are both the module helper"):
        vivid_exp.sweep(*lab.args("judge=none", "task.data=null"), task=tasks)
    Path("one/helper.py").write_text("FACTOR = 100\n")
    edited = lab.task(tasks[0])
    shutil.rmtree("one")
    assert (values(edited)["size"], run_command("rerun", [str(edited.folder), "--trust", "tracking.uri=null"])) == (
        300,
        0,
    )


def test_under_one_revision_other_arguments_or_another_lambda_get_their_own_replies(lab):
    def pipeline(messages, size):
        return "x" * size

    models = [partial(pipeline, size=1), partial(pipeline, size=2), lambda _: "abc", lambda _: "abcd"]
    found = [run("judge=none", "model.revision=v1", model=model, scorers=[length]) for model in [*models, models[0]]]
    assert [values(result)["length"] for result in found] == [1, 2, 3, 4, 1]
    assert found[-1].summary["usage"]["model"]["now"]["requests"] == 0


def test_a_run_that_leaves_answers_out_has_no_rank_and_passes_no_check(lab):
    def if_long(item, prediction):
        return len(prediction) if prediction else None

    lab.use_items(6)
    whole = run("judge=none", model=lambda messages: "xx" + xs(1)(messages), scorers=[if_long])
    picky = run("judge=none", model=lambda messages: "x" * 50 * (len(xs(1)(messages)) > 3), scorers=[if_long])
    assert [row["rank"] for row in vivid_exp.compare(whole, picky)["tables"][0]["runs"]] == [1, None]
    with pytest.raises(ConfigError, match="no score for 4 of"):
        run_command("check", [str(picky.folder), "--against", str(whole.folder)])


def test_runs_that_leave_out_different_items_have_no_rank(lab):
    def but_for_six(item, prediction):
        return None if len(prediction) == 6 else len(prediction)

    lab.use_items(10)
    one, other, like_one = (
        run("judge=none", f"model.label={label}", model=xs(count), scorers=[but_for_six])
        for label, count in (("a", 1), ("b", 2), ("c", 1))
    )
    found = vivid_exp.compare(one, other)
    assert ([row["rank"] for row in found["systems"]], "no ranking" in found["finding"]) == ([None, None], True)
    assert {row["rank"] for row in vivid_exp.compare(one, like_one)["systems"]} == {1}


def test_a_run_cannot_win_a_race_by_leaving_items_out(lab):
    def answers_all(messages):
        return "right" if len(xs(1)(messages)) % 2 else "wrong"

    def abstains(messages):
        return "best" if len(xs(1)(messages)) % 2 else "no idea"

    def points(item, prediction):
        return {"wrong": 0, "right": 1, "best": 2}.get(prediction)

    lab.use_items(60)
    overrides = ("task.data=data.csv", "judge=none", "until=best", "tracking.uri=null")
    race = vivid_exp.sweep(*overrides, model=[answers_all, abstains], scorers=[points]).comparison["race"]
    assert ("answers_all" in race["best"], race["spent_share"]) == (True, 1)


def test_a_race_promises_no_saving_for_a_function_without_a_revision(lab, capsys):
    lab.use_items(120)
    overrides = ("task.data=data.csv", "judge=none", "until=best", "tracking.uri=null")
    for revision, is_saved in (("null", False), ("v1", True)):
        vivid_exp.sweep(*overrides, f"model.revision={revision}", model=[xs(1), xs(2)], scorers=[length])
        printed = " ".join(capsys.readouterr().out.split())
        assert ("pays only for the rest" in printed, "for every item again" in printed) == (is_saved, not is_saved)


def test_precision_does_not_stop_on_equal_scores_of_an_unknown_range(lab):
    lab.use_items(60)
    assert run("judge=none", "precision=0.2", scorers=[lambda item, text: 0]).summary["stopped"]["n"] == 60


def test_no_name_replaces_another_metric_in_mlflow(lab):
    result = run(judge=lambda _: "Điểm: 3", scorers=[lambda item, text: {"mean_low": 7, "n_scored": 9}])
    logged = {name: value for name, value, _ in tracked_metrics(Summary.model_validate(result.summary))}
    assert (logged["mean_low"] < 3, logged["n_scored"], logged["scorer.n_scored"]) == (True, 3, 9)
