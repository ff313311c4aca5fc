"""A judge against people, from any table; and the corrected mean."""

import json
import re

import krippendorff
import numpy
import pandas
import pytest
from helpers import cli, corrected_mean, write_csv
from scipy import stats
from sklearn.metrics import cohen_kappa_score

import vivid_exp
from vivid_exp import ConfigError
from vivid_exp.stats.agreement import Row, agreement, agreement_statistics
from vivid_exp.stats.estimates import mean_with_interval

JUDGE, PEOPLE = [0, 1, 5, 5, 4, 0, 1, 4, 5, 0], [0, 0, 5, 4, 4, 1, 5, 4, 5, 0]  # no 2 or 3


def in_table(*columns):
    names = ["judge", *(f"rater {n}" for n in range(1, len(columns)))]
    return vivid_exp.agree(write_csv("t.csv", zip(*columns, strict=True), names), judge="judge", human=names[1:])


@pytest.mark.parametrize(
    ("aspect", "published"),
    [("naturalness", (0.443666, 0.513986, 0.373973)), ("overall", (0.632796, 0.662583, 0.487272))],
)
@pytest.mark.slow
def test_the_published_correlations(real_data, aspect, published):
    columns = ("--judge", f"predict_scores.{aspect}", "--human", f"scores.{aspect}")
    status, output = cli("agree", real_data / "unieval/topical_chat_result.json", *columns, "--json")
    found = json.loads(output)
    assert tuple(round(found["metrics"][name]["value"], 6) for name in ("pearson", "spearman", "kendall")) == published
    assert (status, "kappa" in found["metrics"], "not whole or half" in found["left_out"]["kappa"]) == (0, False, True)


def test_every_metric_with_its_interval():
    found = in_table(JUDGE, PEOPLE)
    assert {name: metric["value"] for name, metric in found["metrics"].items()} == pytest.approx(
        {
            "kappa": cohen_kappa_score(JUDGE, PEOPLE),
            "kappa_quadratic": cohen_kappa_score(JUDGE, PEOPLE, labels=range(6), weights="quadratic"),
            "pearson": stats.pearsonr(JUDGE, PEOPLE).statistic,
            "spearman": stats.spearmanr(JUDGE, PEOPLE).statistic,
            "kendall": stats.kendalltau(JUDGE, PEOPLE).statistic,
            "exact": 0.6,
            "within_one": 0.9,
            "bias": -0.3,
        }
    )
    assert all(metric["low"] < metric["value"] < metric["high"] for metric in found["metrics"].values())
    assert (found["confusion"]["5"], found["worst"][0]["id"]) == (
        dict(zip("012345", [0, 1, 0, 0, 0, 2], strict=True)),
        "line 8",
    )


def test_each_resample_has_the_libraries_values():
    random = numpy.random.default_rng(0)
    judge, people = random.choice([0, 1, 2, 5], (2, 60))
    rows = [Row("", score, (rating,)) for score, rating in zip(judge, people, strict=True)]
    resamples = random.integers(3, size=(5, 60))
    for name, reference in {
        "kappa": cohen_kappa_score,
        "kappa_quadratic": lambda x, y: cohen_kappa_score(x, y, labels=range(6), weights="quadratic"),
        "pearson": lambda x, y: stats.pearsonr(x, y).statistic,
        "spearman": lambda x, y: stats.spearmanr(x, y).statistic,
        "kendall": lambda x, y: stats.kendalltau(x, y).statistic,
    }.items():
        expected = [reference(judge.repeat(counts), people.repeat(counts)) for counts in resamples]
        assert agreement_statistics(name, rows)(resamples) == pytest.approx(expected)


def test_text_labels_are_unordered_categories():
    labels = numpy.array(["Correct", "incorrect", "not_attempted"])
    judge, first, second = labels[numpy.random.default_rng(0).choice(3, (3, 40), p=[0.6, 0.3, 0.1])]
    first[:20] = second[:20] = judge[:20]
    found = in_table(judge, [label.upper().replace("_", " ") for label in first])
    assert {name: metric["value"] for name, metric in found["metrics"].items()} == pytest.approx(
        {"kappa": cohen_kappa_score(judge, first), "exact": (judge == first).mean()}
    )
    assert (list(found["confusion"]), found["left_out"]["pearson"]) == (list(labels), "The labels have no order.")
    assert found["worst"][0]["score"] != found["worst"][0]["ratings"]["rater 1"] in labels
    codes = numpy.searchsorted(labels, [first, second])
    assert in_table(judge, first, second)["metrics"]["raters_alpha"]["value"] == pytest.approx(
        krippendorff.alpha(codes, level_of_measurement="nominal")
    )
    with pytest.raises(ConfigError, match="share no label"):
        in_table(["yes", "no"], ["có", "không"])


def test_on_basse_the_judge_is_shown_worse_in_spanish(real_data):
    rows = pandas.read_csv(real_data / "basse/scores.csv")
    rows[rows.criterion == "fluency"].to_csv("t.csv", index=False)
    found = vivid_exp.agree("t.csv", judge="gpt-4o", human="human", by="language")
    values = [
        [part["metrics"][name]["value"] for part in found["groups"]["language"].values()]
        for name in ("pearson", "bias")
    ]
    assert numpy.round(values, 6).tolist() == [[0.152232, 0.465994], [0.176665, 0.881111]]
    assert [(worse["label"], worse["measure"]) for worse in found["worse_groups"]] == [
        ("es", "spearman"),
        ("eu", "bias"),
    ]


def test_groups_that_are_alike_are_not_named():
    random = numpy.random.default_rng(0)
    people = random.integers(5, size=300)
    rows = zip(people + random.integers(2, size=300), people, random.choice(list("abcdef"), 300), strict=True)
    found = vivid_exp.agree(write_csv("t.csv", rows, ("judge", "human", "g")), judge="judge", human="human", by="g")
    assert (len(found["groups"]["g"]), found["worse_groups"]) == (6, [])
    few = write_csv("u.csv", [(n % 3, n % 4, n < 5) for n in range(30)], ("judge", "human", "g"))
    parts = vivid_exp.agree(few, judge="judge", human="human", by="g")["groups"]["g"]
    assert ["low" in part["metrics"]["kappa"] for part in parts.values()] == [True, False]


@pytest.mark.slow
def test_kappas_interval_covers_the_truth():
    random = numpy.random.default_rng(0)
    covered = 0
    for _ in range(60):  # a judge that copies 6 times in 10, and else guesses, has a kappa of 0.6
        people = random.integers(6, size=200)
        judge = numpy.where(random.random(200) < 0.6, people, random.integers(6, size=200))
        kappa = agreement([Row(str(n), judge[n], (people[n],)) for n in range(200)], ["kappa"]).metrics["kappa"]
        covered += kappa.low <= 0.6 <= kappa.high
        assert 0.1 < kappa.high - kappa.low < 0.2
    assert covered >= 53


@pytest.mark.slow
def test_several_raters_who_leave_blanks():
    found = in_table([*JUDGE, "", 3], [*PEOPLE, 2, ""], [*JUDGE[:6], *[""] * 6])
    (raters,) = found["raters"]
    assert (found["n"], raters["n"], found["metrics"]["exact"]["value"]) == (10, 6, 12 / 16)
    assert raters["metrics"]["kappa"]["value"] == pytest.approx(cohen_kappa_score(PEOPLE[:6], JUDGE[:6]))
    assert found["notes"] == ["2 of 12 rows lack one of the two scores, and are left out."]


@pytest.mark.slow
def test_a_constant_column_gets_a_message_and_no_nan():
    write_csv("t.csv", [(3, own) for own in PEOPLE], ("judge", "human"))
    status, output = cli("agree", "t.csv", "--judge", "JUDGE", "--human", "human")
    assert (status, "The judge's scores are all 3" in output, "nan" in output.lower()) == (0, True, False)
    assert in_table([3] * 3, [3] * 3)["metrics"].keys() == {"exact", "within_one", "bias"}


def test_a_cell_that_is_no_number_is_named():
    with pytest.raises(ConfigError, match=re.escape("t.csv, line 3: rater 1 is 'n/a', not a number")):
        in_table(["3,5", 2], [3, "n/a"])


def test_a_row_of_totals_is_no_rating():
    write_csv("t.csv", [("a", 1, 2), ("b", "３．５", 4), ("Tổng", 4.5, 6)], ("item", "judge", "person"))
    with pytest.raises(ConfigError, match=r"line 4: .* seems to sum up"):
        vivid_exp.agree("t.csv", judge="judge", human="person")


def test_the_corrected_mean_is_ppi_plus_plus():
    random = numpy.random.default_rng(0)
    judge = random.normal(size=500)
    people = 2 + 0.7 * judge + random.normal(size=500)
    rated, rest = judge[:100], judge[100:]
    power = numpy.cov(rated, people[:100])[0, 1] / ((1 + 100 / 400) * rated.var(ddof=1))
    expected = people[:100].mean() + power * (rest.mean() - rated.mean())
    found = corrected_mean(judge, people[:100], (-9, 9))
    error = numpy.sqrt((people[:100] - power * rated).var() / 100 + (power * rest).var() / 400)
    assert found.value == pytest.approx(expected)
    assert found.high - found.low == pytest.approx(2 * 1.96 * error, rel=0.05)


@pytest.mark.slow
def test_on_topical_chat_it_covers_the_truth_and_is_narrower_than_the_ratings_alone(real_data):
    rows = json.loads((real_data / "unieval/topical_chat_result.json").read_bytes())
    judge, people = (numpy.array([row[key]["overall"] for row in rows]) for key in ("predict_scores", "scores"))
    random, covered, widths = numpy.random.default_rng(0), 0, []
    for _ in range(500):
        drawn = random.integers(len(rows), size=1636)
        ratings = people[drawn[:200]].tolist()
        found = corrected_mean(judge[drawn], ratings, (1, 5))
        alone = mean_with_interval([[own] for own in ratings], 1, 5)
        covered += found.low <= people.mean() <= found.high
        widths.append((found.high - found.low) / (alone.high - alone.low))
    print(f"covers {covered / 5}%, and is {1 - numpy.mean(widths):.1%} narrower")
    assert 465 <= covered <= 485
    assert numpy.mean(widths) <= 0.85
