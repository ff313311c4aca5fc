"""The length-controlled win rate, on simulated judges and on AlpacaEval's recorded scores."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from vivid_exp.stats.preferences import at_equal_length, length_controlled_win_rate, why_no_length_control


def figure(scores, ratios):
    """The estimate without its interval, or NaN if there is none."""
    if why_no_length_control(scores, ratios):
        return np.nan
    return at_equal_length(scores, ratios)(np.ones(len(scores), int))


def judged(slope, usual_ratio, n):
    """The scores and ratios of a model whose log odds at equal length are 0.5."""
    random = np.random.default_rng(0)
    ratios = usual_ratio * np.exp(random.uniform(-0.6, 0.6, n))
    return (random.random(n) < expit(0.5 + slope * np.log(ratios))).astype(float), ratios


@pytest.mark.parametrize("slope", [0, 0.5, 1])
@pytest.mark.parametrize("usual_ratio", [0.65, 1.5])
def test_it_removes_what_length_explains_and_no_more(slope, usual_ratio):
    assert figure(*judged(slope, usual_ratio, 50_000)) == pytest.approx(expit(0.5), abs=0.01)


def test_a_steeper_judge_is_corrected_in_part():
    scores, ratios = judged(2, 1.5, 1500)
    found = length_controlled_win_rate(scores, ratios, list(map(str, range(1500))))
    assert expit(0.5) < found.low < found.value < found.high < scores.mean()


def test_pairs_that_a_rule_decided_keep_their_scores():
    scores, ratios = judged(1, 0.65, 200)
    assert figure([*scores, *[0] * 200], [*ratios, *[None] * 200]) == pytest.approx(figure(scores, ratios) / 2)


def test_equal_lengths_leave_the_win_rate_as_it_is():
    assert figure([1, 0, 0.5, 0] * 5, [1] * 20) == pytest.approx(0.375)


@pytest.mark.parametrize(
    ("scores", "ratios", "reason"),
    [
        ([0, 1], [None, None], "the run has 0"),
        ([0, 1, 0, 1], [0.5, 2, 0.3, 3.1], "the run has 12"),
        ([0, 1, 0, 1, 0], [1.1, 2, 2, 1.1, 0.1], "all longer"),
        ([0, 1, 0, 1, 0], [0.9, 0.5, 0.5, 0.9, 10], "all shorter"),
        ([1, 1, 1, 1, 0], [0.5, 2, 0.5, 2, 0.1], "won, so"),
        ([0, 1, 0.5, 1], [0.4, 2, 0.4, 0.9], "only shorter ones lost"),
        ([0, 1, 0.5, 1], [1.5, 2, 1.5, 0.9], "only longer ones lost"),
    ],
)
def test_there_is_a_reason_in_place_of_an_extrapolation(scores, ratios, reason):
    scores, ratios = scores * 6, ratios * 6
    assert reason in why_no_length_control(scores, ratios)
    assert length_controlled_win_rate(scores, ratios, list(map(str, range(len(scores))))) is None


@pytest.fixture
def models(real_data):
    """Each model's scores, its answers' lengths, and the baseline's."""
    rows = pd.read_csv(real_data / "alpaca_eval/preferences.csv").groupby("model")
    return {model: own[["score", "length", "baseline_length"]].to_numpy().T for model, own in rows}


def replayed(scores, own, rival):
    are_identical = (scores == 0.5) & (own == rival)
    return figure(scores, np.where(are_identical, None, own / rival))


def test_it_comes_close_to_alpaca_evals_figures(models, real_data):
    published = pd.read_csv(real_data / "alpaca_eval/leaderboard.csv", index_col="model")["length_controlled"]
    figures = 100 * pd.Series({model: replayed(*columns) for model, columns in models.items()})
    errors = (figures - published).abs()
    assert list(figures.index[figures.isna()]) == ["gpt4_gamed"]
    assert errors.median() <= 2
    assert errors.max() <= 10
    for model in ("gpt-3.5-turbo-1106", "claude-2.1"):
        forms = figures.index[figures.index.str.startswith(model)]
        assert np.ptp(figures[forms]) < np.ptp(published[forms]) / 2


CUTS = {
    "a few characters": lambda own, rival: 5,
    "a third": lambda own, rival: np.ceil(own / 3),
    "a half": lambda own, rival: np.ceil(own / 2),
    "just comparable": lambda own, rival: rival // 3 + 1,
    "the baseline's length": lambda own, rival: rival,
}


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("is_below", [np.less, np.less_equal], ids=["losses", "ties too"])
def test_cutting_the_losing_answers_gains_no_point(models, cut, is_below):
    del models["gpt4_gamed"]
    for model, (scores, own, rival) in models.items():
        chosen = is_below(scores, 0.5)
        shortened = np.where(chosen, np.minimum(own, CUTS[cut](own, rival)), own)
        for new_scores in (scores, np.where(chosen, 0, scores)):
            gain = replayed(new_scores, shortened, rival) - replayed(scores, own, rival)
            assert np.isnan(gain) or gain < 0.01, model
