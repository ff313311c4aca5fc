"""Patterns, markers, numbers, and the metrics over several tries."""

import itertools
import re
from pathlib import Path
from statistics import fmean

import pytest
from helpers import column, items, read_jsonl, task_file, values, write_jsonl

import vivid_exp
from vivid_exp import ConfigError
from vivid_exp.scoring.text.numbers import are_equal, has_decimal_comma, read_number

DOCS = Path(__file__).parents[2] / "docs"


def match(reference, answer, language=None):
    wanted, given = (read_number(text, has_decimal_comma(language)) for text in (reference, answer))
    return given and are_equal(given, wanted)


@pytest.mark.parametrize(
    ("reference", "answer", "language"),
    [
        *(("9500", "9,500", None), ("18", "18.00", None), ("1200", "\\boxed{1200}", None), ("1200", "$1200", None)),
        *(("1/2", "½", None), ("0.5", "\\frac{1}{2}", None), ("25", "२५", None), ("-7", "−7", None)),
        *(("1200", "1.200", "vi"), ("1.2", "1.200", None), ("1.2", "1,2", "de"), ("100", "10²", None)),
        *(("1/3", "\\boxed{0.\\overline{3}}", None), ("-7/6", "-1.1\\bar{6}", None), ("1/6", "0,1(6)", "vi")),
        *(("18", "18 N", None), ("18", "\\boxed{18\\,\\text{J}}", None), ("18 N", "18 newtons", None)),
        *(("18 Ω", "$18\\,\\Omega$", None), ("18", "__18__", None), ("18000000000", "18 bn", None)),
        *(("14/11", "The answer is $1.\\overline{27}$.", None), ("1", "0.5(2)", None)),
        *(
            ("18", "She makes **$18** a day.", None),
            ("18", "9 times 2. The answer is 18.", None),
            ("2x+2", "2(x+1)", None),
        ),
    ],
)
def test_one_number_in_two_notations(reference, answer, language):
    assert match(reference, answer, language) is True


@pytest.mark.parametrize(
    ("reference", "answer", "language"),
    [
        *(("1200", "1.200", None), ("1200", "1,200", "vi"), ("7", "−7", None), ("102", "10²", None)),
        *(("0.0000001", "0.0000002", None), ("1/3", "0.33", None), ("5", "9^9^9^9", None)),
        *(("0.3", "0.\\overline{3}", None), ("2", "2A", None), ("18 J", "18 kJ", None)),
    ],
)
def test_two_numbers(reference, answer, language):
    assert match(reference, answer, language) is False


@pytest.mark.parametrize("answer", ["±18", "the square root of 18"])
def test_a_number_that_is_only_a_part_of_the_answer_is_not_read(answer):
    assert match("18", answer) is None


@pytest.mark.parametrize("loop", ["3", "11 "])
def test_a_reply_that_is_stuck_in_a_loop_holds_no_number(loop):
    assert read_number("0." + loop * 100_000, decimal_comma=False) is None


@pytest.mark.parametrize(
    ("reference", "answer", "is_equal"),
    [
        *(("18", answer, True) for answer in ["#### 18", "18°C", "18 m/s", "18 L", "18 m²", "≈18", "18 ✅", "18kg"]),
        *(("18", answer, False) for answer in ["18 million", "\\boxed{18\\text{ million}}", "18万", "18 triệu", "18π"]),
        *(("-18", answer, True) for answer in ["答案是-18。", "答えは-18です", "negative 18", "负18", "-$18", "$-18$"]),
        *((reference, "50%", True) for reference in ["50", "0.5", "1/2", "50 percent"]),
        *(("1200000", "1.2 million", True), ("18\\pi", "18π", True), ("1.5", "1 1/2", True), ("8", "2**3", True)),
        *(("0.001", "1e-3", True), ("300000000", "3 x 10^8", True), ("1.6e-19", "1.6\\times10^{-19}", True)),
        *(("5 kg", "5 kilograms", True), ("5 g", "5 kg", False), ("$50", "50 cents", False), ("5%", "50%", False)),
        *(
            ("3ab", "\\boxed{3xy}", False),
            ("4", "4t", False),
            ("1/2000", "5\\times10^{-4}", True),
            ("10^{-30}", "10^{-20}", False),
        ),
        *(("3.2\\times10^{-19}", "1.6\\times10^{-19}", False), ("1.6\\times10^{-19}", "0.0", False)),
    ],
)
def test_what_stands_beside_a_number_counts_where_it_changes_the_value(reference, answer, is_equal):
    assert match(reference, answer) is is_equal


@pytest.mark.parametrize(
    "answer",
    [
        *("18 or 20", "I do not know.", "\\boxed{18} \\boxed{20}", "First 9, and then 18.", "18 and a half", "1:18"),
        *("The answer is not 18.", "less than 18", "I cannot solve problem 18.", "\\boxed{18}\nNo, the answer is 20."),
    ],
)
def test_an_answer_without_one_number_is_not_guessed(answer):
    assert match("18", answer) is None


def sums(lab, replies, *overrides, references=None, **keys):
    """Runs a task whose model gives each item its replies in turn."""
    rows = [{"q": f"q{n}", "a": text} for n, text in enumerate(references or ["Sum.\n#### 1,200"] * len(replies))]
    turns = [itertools.cycle([texts] if isinstance(texts, str) else texts) for texts in replies]
    lab.model.script = lambda call: next(turns[int(re.findall(r"q(\d+)", call.prompt)[-1])])
    usual = {"reference_pattern": r"####\s*(.+)", "metrics": ["numeric_match"], "prompt": "{{ q }}"}
    given = {key: value for key, value in (usual | keys).items() if value is not None}
    task = task_file(data=write_jsonl("sums.jsonl", rows), columns={"q": "q", "reference": "a"}, **given)
    return lab.task(task, "judge=none", *overrides)


def test_a_model_that_is_right_on_all_of_gsm8k_scores_1_from_the_manuals_file(real_data):
    text = re.search(r"```yaml\n(kind: judged\ndata: test.jsonl.*?)```", (DOCS / "text_metrics.md").read_text(), re.S)[
        1
    ]
    Path("gsm8k.yaml").write_text(text)
    data = real_data / "gsm8k/test.jsonl"
    solutions = {"".join(row["question"].split()): row["answer"] for row in read_jsonl(data)}

    def model(messages):
        question = messages[-1]["content"].rpartition("\nWork it out")[0]
        steps, number = solutions["".join(question.split())].split("#### ")
        if len(steps) % 10 == 0:
            return f"{steps}### Final Answer:\n\\[\n\\boxed{{{number}}}\n\\]"
        return f"{steps}**Answer:** ${number.replace(',', '')}."

    result = vivid_exp.run("task=gsm8k.yaml", f"task.data={data}", "tracking.uri=null", model=model)
    assert len(text.splitlines()) <= 10
    assert (values(result)["numeric_match"], result.summary["counts"]["scored"]) == (1, 1319)


def test_the_last_match_is_scored_and_a_reply_without_one_has_no_answer(lab):
    result = sums(lab, ["A: 3\nNo. A: 1200", "A: 1200\nNo. A: 3", "1200"], answer_pattern=r"A: (.+)")
    assert [(row["prediction"], row["status"], row["score"]) for row in items(result)] == [
        ("1200", "ok", 1),
        ("3", "ok", 0),
        ("", "no_answer", 0),
    ]
    assert (column(result, "reference")[0], column(result, "reply")[2], result.complete) == ("1,200", "1200", True)


def test_a_reference_without_a_match_is_refused(lab):
    with pytest.raises(ConfigError, match=r"line 2.*`reference_pattern` finds nothing in the reference: It is 5"):
        sums(lab, ["1", "5"], references=["#### 1", "It is 5"])
    assert lab.requests() == (0, 0)


def test_a_typed_number_has_no_language(lab):
    result = sums(
        lab, ["2,375", "2375", "2375"], references=[2.375, 2.375, "2.375"], language="vi", reference_pattern=None
    )
    assert column(result, "score") == [1, 0, 1]


@pytest.mark.parametrize("name", ["", "items.csv"])
def test_saved_answers_are_not_cut_twice(lab, name):
    first = sums(lab, ["A: 1200", "A: 3", "1200"], answer_pattern=r"A: (.+)")
    again = vivid_exp.run("task=t.yaml", f"task.predictions={first.folder / name}", "tracking.uri=null")
    assert (column(again, "score"), column(again, "status")) == ([1, 0, 0], ["ok", "ok", "no_answer"])


def test_each_of_several_references_has_its_part(lab):
    result = sums(lab, ["2", "3"], references=[["#### 1", "#### 2"], ["1 #### 4"]])
    assert column(result, "score") == [1, 0]


def test_a_reference_that_is_a_worked_solution_is_refused_without_a_pattern(lab):
    with pytest.raises(ConfigError, match=r"not one number or expression.*\n.*reference_pattern"):
        sums(lab, ["4"], references=["She has 2 and 2, which makes 4."], reference_pattern=None)


@pytest.mark.parametrize("keys", [{"answer_pattern": "Result: (.+)"}, {"answer_marker": "Result:"}])
@pytest.mark.parametrize("count", [3, 600])
def test_a_marker_or_pattern_that_no_reply_has_stops_the_run_with_no_score(lab, keys, count):
    result = sums(lab, ["Final: 1200"] * count, "model.concurrency=4", **keys)
    assert "is found in none of the" in result.summary["stopped"]
    assert "Final: 1200" in result.summary["stopped"]
    assert (result.complete, result.summary["metrics"], lab.requests()[0] < 100) == (False, {}, True)


@pytest.mark.parametrize("strategy", ["zero_shot", "cot"])
def test_a_marker_applies_with_its_colon_and_without_cot(lab, strategy):
    prompt = "{{ q }}" if strategy == "zero_shot" else {"cot": "{{ q }}"}
    result = sums(
        lab, ["600 and 600.\nFinal answer: 1200"], f"prompt={strategy}", prompt=prompt, answer_marker="Final answer:"
    )
    assert [(row["prediction"], row["reasoning"], row["score"]) for row in items(result)] == [
        ("1200", "600 and 600.", 1)
    ]


def test_several_tries_give_pass_at_k_and_a_majority_vote(lab):
    tries = [
        ["1200", "1,200", "$1200", "5", "5"],
        ["1200", "7", "7.0", "8", "9"],
        ["1200", "1200.0", "6", "6", "I cannot say."],
        ["1", "2", "3", "4", "5"],
    ]
    found = values(sums(lab, tries, "repeats=5", temperature=1))

    def by_counting(k):
        """The share of all the draws of k answers that hold a right one."""
        rights = [[answer.strip("$").replace(",", "").startswith("1200") for answer in answers] for answers in tries]
        return fmean(any(draw) for flags in rights for draw in itertools.combinations(flags, k))

    expected = {f"pass_at.{k}": by_counting(k) for k in (2, 4, 5)}
    assert found == pytest.approx({"numeric_match": 6 / 20, **expected, "majority_vote": (1 + 0 + 0.5 + 0) / 4})


def test_scores_on_a_longer_scale_get_no_pass_at_k(lab):
    lab.judge.script = lambda call: "Điểm: 1"
    assert not [name for name in values(lab.run("repeats=2", "model.temperature=1")) if "pass_at" in name]
