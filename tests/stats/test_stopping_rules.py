import numpy
import pytest

from vivid_exp.stats.paired import by_students_t, paired_means
from vivid_exp.stats.stopping_rules import is_shown_worse, race_rounds


def drops_a_run(scores):
    """An item is a row. The first run to be dropped is nearly always the last of a round, and by its leader."""
    sizes = race_rounds(len(scores))
    for size in sizes:
        so_far = scores[:size]
        means = so_far.mean(axis=0)
        gap = paired_means(so_far[:, means.argmax()], so_far[:, means.argmin()], 9)
        if is_shown_worse(gap, scores.shape[1], len(sizes)):
            return True
    return False


def test_among_many_equal_runs_none_is_shown_worse_19_times_in_20():
    draws = numpy.random.default_rng(0).integers(1, 11, (300, 100, 12))
    assert numpy.mean(list(map(drops_a_run, draws))) <= 0.05


@pytest.mark.parametrize(("p", "is_worse"), [(0.00016, True), (0.00017, False)])
def test_six_runs_in_twenty_rounds_share_the_risk_among_600_one_sided_tests(p, is_worse):
    gap = by_students_t(20, 1, 0.2, 19, "paired t").model_copy(update={"p": p})
    assert is_shown_worse(gap, runs=6, rounds=20) is is_worse


@pytest.mark.parametrize("scores", [[0] * 50, [1, 5, 2, 4, 3] * 10])
@pytest.mark.parametrize("rounding_error", [0, 1e-14])
def test_identical_scores_are_never_shown_worse(scores, rounding_error):
    assert not is_shown_worse(paired_means(numpy.add(scores, rounding_error), scores, 5), runs=2, rounds=1)
