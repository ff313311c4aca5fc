"""What a sweep found: the effects of its settings, and the sentences that say so."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import filled, idioms, judged_answers, write_csv
from scipy.stats import ttest_rel

import vivid_exp

pytestmark = pytest.mark.usefixtures("quick_bootstrap")
ITEMS = 40


def drawn(mean, seed):
    return np.random.default_rng(seed).binomial(5, mean / 5, ITEMS).tolist()


def grid(lab, scores, *overrides):
    """A run for each model and wording in `scores`, whose items get the scores that it lists."""
    write_csv("data.csv", idioms(ITEMS))
    lab.model.listing.status = 404
    lab.judge.script = lambda call: f"Điểm: {call.prompt.rpartition('(')[2][0]}"
    runs = []
    for (model, wording), given in scores.items():
        Path(f"{wording}.j2").write_text(f"{wording}: {{{{ phrase }}}}")
        lab.model.script = lambda call, given=given, model=model: (
            f"{model} {call.prompt} ({given[int(call.prompt.split()[-1])]})"
        )
        runs.append(lab.run(f"model.name={model}", f"prompt.template={wording}.j2", *overrides))
    return runs


def by_setting(comparison):
    return {effect["setting"]: effect for effect in comparison["effects"]}


def test_each_setting_is_averaged_over_the_others_and_tested_on_paired_items(lab):
    means = {("a", "x"): 4.2, ("a", "y"): 3.4, ("b", "x"): 2.9, ("b", "y"): 1.7, ("c", "x"): 1.0, ("c", "y"): 1.3}
    scores = {key: drawn(mean, seed) for seed, (key, mean) in enumerate(means.items())}
    found = vivid_exp.compare(*grid(lab, scores), out="out")
    models, wordings = by_setting(found).values()
    x, y = (np.mean([scores[model, wording] for model in "abc"], axis=0) for wording in "xy")
    test = ttest_rel(x, y)
    (pair,) = wordings["pairs"]
    assert [pair[key] for key in ("difference", "p", "low", "high")] == pytest.approx(
        [np.mean(x - y), test.pvalue, *test.confidence_interval()]
    )
    assert (wordings["setting"], pair["a"], pair["holds_in"], pair["of"]) == ("prompt.template", "x.j2", 2, 3)
    assert [(value["name"], value["value"]) for value in models["values"]] == [
        (model, pytest.approx(np.mean([scores[model, "x"], scores[model, "y"]]))) for model in "abc"
    ]
    figure = r"\d\.\d\d \(\d\.\d\d to \d\.\d\d\)"
    assert re.fullmatch(
        rf"a is the best of 3 models: {figure} above b, for 2 of 2 wordings\. "
        rf"x\.j2 is {figure} above y\.j2, for 2 of 3 models\.",
        found["finding"],
    )
    assert json.loads(Path("out/comparison.json").read_bytes())["finding"] == found["finding"]
    tables = list(Path("out/tables").glob("*.tex"))
    assert len(tables) == Path("out/leaderboard.tex").read_text().count(r"\caption") == 4
    assert all("judged by j " in path.read_text() for path in tables)


def test_one_lucky_wording_does_not_make_the_best_model(lab):
    means = {("lucky", "x"): 4.6, ("lucky", "y"): 1.5, ("lucky", "z"): 1.5} | {("steady", own): 3.6 for own in "xyz"}
    found = vivid_exp.compare(*grid(lab, {key: drawn(mean, n) for n, (key, mean) in enumerate(means.items())}))
    assert found["systems"][0]["model"] == "lucky"
    assert re.match(
        r"steady is [^,]+ above lucky, for 2 of 3 wordings, and the order differs between wordings\.", found["finding"]
    )


def test_a_gap_that_no_test_shows_is_not_claimed_and_a_missing_run_favours_nobody(lab):
    scores = {("a", "x"): drawn(2.5, 1), ("b", "x"): drawn(2.5, 2), ("a", "easy"): [5] * ITEMS}
    found = vivid_exp.compare(*grid(lab, scores))
    models = by_setting(found)["model"]
    assert sorted(value["value"] for value in models["values"]) == pytest.approx(
        sorted(np.mean(scores[model, "x"]) for model in "ab")
    )
    assert re.match(r"\w and \w are not told apart: [^;]*left out, for want of a complete run: easy", found["finding"])


def test_people_correct_the_finding_and_the_effects(lab):
    means = {("a", "x"): 4.4, ("a", "y"): 4.2, ("b", "x"): 3.1, ("b", "y"): 3.0}
    runs = grid(lab, {key: drawn(mean, n) for n, (key, mean) in enumerate(means.items())})
    assert vivid_exp.compare(*runs)["finding"].startswith("a is ")

    def rate(row):
        return max(0, int(row["prediction"][-2]) - 3 * row["prediction"].startswith("a "))

    vivid_exp.agree(*runs, filled(vivid_exp.sheet(*runs, out="s.csv", n=4 * ITEMS), "r.csv", rate))
    found = vivid_exp.compare(*runs)
    assert re.match(r"For people, b is [^,]+ above a, for 2 of 2 wordings", found["finding"])
    corrected = [system["metrics"]["corrected_mean"]["value"] for system in found["systems"] if system["model"] == "a"]
    models = by_setting(found)["model"]
    assert models["values"][0]["corrected"]["value"] == pytest.approx(np.mean(corrected))
    assert models["pairs"][0]["corrected"]["claim"] == "reversed"


def test_the_newest_judge_comes_first_and_repeats_are_no_further_items(lab):
    old = judged_answers(lab, "a", [3] * 8, theme=[1] * 8)
    new = judged_answers(lab, "a", [3] * 8, "judge.model.name=m", theme=[1] * 8)
    assert [table["judge"][0] for table in vivid_exp.compare(old, new)["tables"]] == ["m", "j"]
    write_csv("data.csv", [(*row, 1) for row in idioms(8)], ("phrase", "Meaning", "theme"))
    lab.judge.script = lambda call: "Điểm: 3"
    vivid_exp.compare(lab.run("repeats=2", "model.temperature=1"), out="out")
    assert re.search(r"3\.00\? .*\n\| n \| 8 \|", Path("out/leaderboard.md").read_text())


def test_one_more_run_displaces_no_grid_and_one_failed_item_costs_no_test(lab):
    means = {("a", "x"): 4.5, ("a", "y"): 3.5, ("b", "x"): 1.0, ("b", "y"): 2.2, ("c", "y"): 2.8}
    scores = {key: drawn(mean, n) for n, (key, mean) in enumerate(means.items())}
    scores["a", "x"][7] = "?"
    found = vivid_exp.compare(*grid(lab, scores))
    assert re.match(
        r"a is [^,]+ above b, for 2 of 2 wordings \(left out, for want of a complete run: c\)", found["finding"]
    )
    (pair,) = by_setting(found)["model"]["pairs"]
    a, b = (np.mean([scores[model, own][:7] + scores[model, own][8:] for own in "xy"]) for model in "ab")
    assert (pair["n"], pair["difference"]) == (ITEMS - 1, pytest.approx(a - b))


def test_an_equal_score_is_no_lead(lab):
    best = drawn(4.5, 0)
    runs = grid(lab, {("a", "x"): best, ("b", "x"): best[::-1], ("c", "x"): drawn(1, 1)})
    assert vivid_exp.compare(*runs)["finding"].startswith("a shares the lead of the 3 models with ")
