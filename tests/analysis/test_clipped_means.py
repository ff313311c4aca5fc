"""A checklist's mean is clipped at 0, and its differences follow."""

import numpy
import pytest
from helpers import record, task_file, write_jsonl

from vivid_exp.analysis.derived_runs import recounted
from vivid_exp.analysis.gate import check
from vivid_exp.analysis.pairs import difference, find_pairs
from vivid_exp.analysis.systems import merged
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.stats.paired import between_clipped, paired_means


@pytest.fixture
def run_at(lab):
    """Makes a checklist's run of 60 items with this unclipped mean."""
    lab.judge.script = lambda call: "Verdict: yes"
    data = write_jsonl("t.jsonl", [{"q": "a", "list": ["good", {"criterion": "rude", "points": -1}]}])
    task = task_file(kind="checklist", data=data, columns={"q": "q", "checklist": "list"}, prompt="{{ q }}")
    like = SavedRun.load(lab.task(task).folder)
    random = numpy.random.default_rng(0)

    def make(mean, first=0):
        noise = random.uniform(-0.3, 0.3, 60)
        scores = (mean + noise - noise.mean()).tolist()
        return recounted(like, [record(str(n), score) for n, score in enumerate(scores, first)])

    return make


@pytest.mark.parametrize("first", [0, 20], ids=["paired", "partly paired"])
@pytest.mark.parametrize(
    ("a", "b", "shown", "differs"),
    [(0.5, 0.2, 0.3, True), (0.3, -0.4, 0.3, True), (0.01, -0.5, 0.01, False), (-0.1, -0.6, 0, False)],
)
def test_the_difference_is_that_of_the_shown_means(run_at, a, b, shown, differs, first):
    one, other = run_at(a), run_at(b, first)
    gap, back = difference(one, other), difference(other, one)
    assert (gap.difference, one.summary.estimate.value - other.summary.estimate.value) == pytest.approx((shown, shown))
    assert (gap.p < 0.05, gap.low > 0, gap.low <= gap.difference <= gap.high < shown + 0.1) == (differs, differs, True)
    assert (-back.difference, -back.high, -back.low, back.p) == pytest.approx(
        (gap.difference, gap.low, gap.high, gap.p)
    )


def test_far_above_0_the_test_is_the_usual_one(run_at):
    a, b = run_at(0.55), run_at(0.5)
    usual = paired_means([*a.scores.values()], [*b.scores.values()], 2)
    assert difference(a, b).model_dump() == pytest.approx(usual.model_dump())


def test_check_fails_only_for_a_fall_of_the_shown_mean(run_at):
    new = run_at(-0.6)
    found = [check(new, run_at(old), margin).is_worse for old, margin in ((-0.1, 0), (0.3, 0.4), (0.3, 0.1))]
    assert found == [False, False, True]


@pytest.mark.parametrize(
    ("a", "b", "shown", "differs"),
    [
        ((-0.2, -0.21, -0.19), (-0.6, -0.61, -0.59), 0, False),
        ((0.3, 0.31, 0.29), (-0.6, -0.61, -0.59), 0.3, True),
        ((0.3, -0.3, -0.3), (0.05, 0.05, 0.05), 0.05, False),
    ],
)
def test_so_it_is_for_systems_with_seeds(run_at, a, b, shown, differs):
    (one, of_one), (other, of_other) = (merged(list(map(run_at, means))) for means in (a, b))
    (pair,) = find_pairs(1, {"a": one, "b": other}, {"a": of_one, "b": of_other})
    assert (pair.difference, one.summary.estimate.value - other.summary.estimate.value) == pytest.approx((shown, shown))
    assert (pair.p < 0.05, pair.low > 0, pair.low <= shown <= pair.high) == (differs, differs, True)


@pytest.mark.parametrize(("a", "b"), [(0, -0.4), (0, 0), (0.05, -0.05), (0.2, -0.4)])
def test_the_interval_covers_the_clipped_difference(a, b):
    random, covered = numpy.random.default_rng(0), []
    for _ in range(300):
        one, other = random.normal([a, b], 0.3, (40, 2)).T + random.normal(0, 0.2, 40)
        heights = (paired_means(scores, 0 * scores, 4) for scores in (one, other))
        gap = between_clipped(paired_means(one, other, 4), *heights)
        covered.append(gap.low <= max(a, 0) - max(b, 0) <= gap.high)
    assert numpy.mean(covered) >= 0.93
