"""The length-controlled win rate, on AlpacaEval's recorded scores. VIVID_TEST_DATA names their folder."""

import os
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import report

from vivid_exp.stats.preferences import at_equal_length, why_no_length_control

DATA = Path(os.environ["VIVID_TEST_DATA"]) / "alpaca_eval"
RANDOM = np.random.default_rng(0)
# Each of these gives the length that an answer is cut to, from its own length and the baseline's.
CUTS = {
    "nothing": lambda own, rival: 0,
    "5 characters": lambda own, rival: 5,
    "a third": lambda own, rival: np.ceil(own / 3),
    "a half": lambda own, rival: np.ceil(own / 2),
    "three quarters": lambda own, rival: np.ceil(own * 0.75),
    "just over a third of the baseline's": lambda own, rival: rival // 3 + 1,
    "half of the baseline's": lambda own, rival: np.ceil(rival / 2),
    "the baseline's length": lambda own, rival: rival,
}
# Each of these chooses the answers to cut, from their scores and both lengths.
WHOLESALE = {
    "the losing answers": lambda score, own, rival: score < 0.5,
    "all but the winning answers": lambda score, own, rival: score <= 0.5,
}
SELECTIVE = {
    "a random half of the losing answers": lambda score, own, rival: (score < 0.5) & (RANDOM.random(len(score)) < 0.5),
    "the losing answers that are shorter": lambda score, own, rival: (score < 0.5) & (own < rival),
    "the losing answers but the five longest": lambda score, own, rival: (
        (score < 0.5) & (own / rival < np.sort((own / rival)[(score < 0.5) & (own <= 3 * rival)])[-5:].min())
    ),
}


def controlled(score, own, rival):
    """The figure in points, or NaN if there is none. As in a run, no judge decides a blank or an identical answer."""
    by_rule = (own == 0) | ((score == 0.5) & (own == rival))
    score, ratios = np.where(own == 0, 0, score), np.where(by_rule, None, own / rival)
    if why_no_length_control(score, ratios):
        return np.nan
    return 100 * at_equal_length(score, ratios)(np.ones(len(score), int))


def accuracy(name, figures, published):
    errors = (figures - published).abs().dropna()
    report(
        f"{name}, on {len(errors)} models",
        f"median error {errors.median():.1f}, largest {errors.max():.1f} ({errors.idxmax()}), "
        f"Kendall's tau {figures.corr(published, method='kendall'):.3f}",
        "2 and 10",
        errors.median() <= 2 and errors.max() <= 10,
    )


def gains(models, figures, choose, cut):
    """Each model's gain, first if the cut answers keep their scores and then if those fall to 0."""
    found = {}
    for (model, (score, own, rival)), kept in product(models.items(), (1, 0)):
        chosen = choose(score, own, rival)
        shortened = np.where(chosen, np.minimum(own, cut(own, rival)), own)
        found[model, kept] = controlled(np.where(chosen, kept * score, score), shortened, rival) - figures[model]
    return pd.Series(found)


def report_gains(what, found):
    given = found.dropna()
    text = f"a figure in {len(given)} of {len(found)} cases"
    if len(given):
        largest = given.groupby(level=0).max().nlargest(2)
        text += f", of which {sum(given >= 1)} gain a point; the largest gains are "
        text += " and ".join(f"{gain:.2f} ({model})" for model, gain in largest.items())
    report(what, text, "under 1", all(given < 1))


def length():
    rows = pd.read_csv(DATA / "preferences.csv").groupby("model")
    models = {model: own[["score", "length", "baseline_length"]].to_numpy().T for model, own in rows}
    published = pd.read_csv(DATA / "leaderboard.csv", index_col="model")["length_controlled"]
    raw = 100 * rows["score"].mean()
    figures = pd.Series({model: controlled(*columns) for model, columns in models.items()})
    report("Without a figure", ", ".join(figures.index[figures.isna()]) or "none")
    accuracy("Controlled", figures, published)
    accuracy("Raw", raw[figures.notna()], published)
    for model in ("gpt-3.5-turbo-1106", "claude-2.1", "alpaca-7b"):
        forms = figures.index.intersection([f"{model}_concise", model, f"{model}_verbose"])
        spreads = (np.ptp(rates[forms]) for rates in (figures, raw, published))
        report(f"Spread of {model}'s forms", "{:.1f} controlled, {:.1f} raw, {:.1f} published".format(*spreads))

    models = {model: models[model] for model in figures.dropna().index}
    for name, cut in CUTS.items():
        found = [gains(models, figures, choose, cut) for choose in WHOLESALE.values()]
        report_gains(f"Cutting {', or '.join(WHOLESALE)}, to {name}", pd.concat(found))
    for name, choose in SELECTIVE.items():
        report_gains(f"Cutting {name}", pd.concat([gains(models, figures, choose, cut) for cut in CUTS.values()]))
    # Any length control credits a shorter answer that still wins, so this has no target.
    halved = pd.Series({model: controlled(s, np.ceil(own / 2), rival) for model, (s, own, rival) in models.items()})
    gained = (halved - figures).dropna()
    report("Halving every answer, if no score fell", f"median gain {gained.median():.1f}, largest {gained.max():.1f}")


if __name__ == "__main__":
    length()
