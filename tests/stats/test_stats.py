import random

import numpy
import pytest
from helpers import write_csv
from scipy import stats
from statsmodels.emplike.descriptive import DescStat

from vivid_exp.stats import estimates
from vivid_exp.stats.paired import paired_means


def mean_with_interval(*arguments):
    return estimates.mean_with_interval(*arguments).model_dump()


def test_where_the_scales_ends_are_among_the_scores_it_is_owens_empirical_likelihood():
    scores = [1, 4, 2, 2, 3, 5, 0, 3, 0, 0, 1]
    low, high = DescStat(numpy.array(scores, float)).ci_mean(stats.chi2.sf(stats.t.ppf(0.975, 10) ** 2, 1))
    assert mean_with_interval([[s] for s in scores], 0, 5) == pytest.approx(
        {"value": 21 / 11, "low": low, "high": high}, abs=1e-4
    )


def test_without_bounds_it_is_students_interval():
    scores = [1, 4, 2, 2, 3, 5, 0, 3]
    low, high = stats.ttest_1samp(scores, 0).confidence_interval()
    found = mean_with_interval([[s] for s in scores], -numpy.inf, numpy.inf)
    assert found == pytest.approx({"value": 2.5, "low": low, "high": high})


def test_repeating_the_same_scores_does_not_narrow_the_interval():
    scores = [1, 4, 2, 2, 3, 5]
    once, often = (mean_with_interval([[s] * n for s in scores], 0, 5) for n in (1, 10))
    assert often == pytest.approx(once)


def test_equal_scores_give_no_false_certainty():
    exact = stats.binomtest(0, 12).proportion_ci()
    assert mean_with_interval([[0]] * 12, 0, 5) == pytest.approx({"value": 0, "low": 0, "high": 5 * exact.high})
    assert mean_with_interval([[4, 4]], 0, 5) == pytest.approx({"value": 4, "low": 0.1, "high": 4.975})


def test_a_few_differences_get_the_interval_of_a_sample_with_one_more_of_each_sign():
    found = paired_means([1, 1, 0], [0, 0, 0], width=5)
    padded = stats.ttest_1samp([1, 1, 0, 1, -1], 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(padded)


@pytest.mark.slow
def test_intervals_cover_the_true_mean_with_uneven_correlated_repeats():
    draw, covered = random.Random(0), 0
    for _ in range(2000):
        levels = draw.choices([0, 1, 2, 4], weights=[5, 2, 2, 1], k=100)
        clusters = [[level + draw.randint(0, 1) for _ in range(draw.randint(1, 4))] for level in levels]
        interval = mean_with_interval(clusters, 0, 5)
        covered += interval["low"] <= 1.5 <= interval["high"]
    assert 0.93 <= covered / 2000 <= 0.97


def test_a_runs_metrics(lab):
    rows = [("a", "x", 1, "1; 5"), ("b", "x", 1, "5"), ("c", "x", 2, ""), ("d", "x", "", "")]
    write_csv("data.csv", rows, ("phrase", "reference", "theme", "trait"))
    lab.judge.script = lambda call: {"a": "0", "b": "5", "c": "3,5", "d": "0"}[call.phrase]
    summary = lab.run("repeats=2").summary
    assert {name: metric["value"] for name, metric in summary["metrics"].items()} == {
        "mean": 2.125,
        "median": 1.75,
        "share_0": 0.5,
        "share_5": 0.25,
    }
    assert summary["metrics"]["mean"] == pytest.approx(mean_with_interval([[0], [5], [3.5], [0]], 0, 5))
    assert summary["distribution"] == {"0": 4, "1": 0, "2": 0, "3": 0, "4": 2, "5": 2}
    means = {
        label: (tally["n"], tally["metrics"]["mean"]["value"])
        for group in summary["groups"].values()
        for label, tally in group.items()
    }
    assert means == {"love": (4, 2.5), "virtues": (2, 3.5), "literal": (2, 0), "pragmatic": (4, 2.5)}
