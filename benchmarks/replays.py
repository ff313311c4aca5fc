"""Races, suspect items and corrected claims, replayed on real scores. VIVID_TEST_DATA names their folder."""

import os
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import report

from vivid_exp.stats.corrected import Answer, correct, share_of_round
from vivid_exp.stats.item_analysis import choices_beyond_chance
from vivid_exp.stats.paired import ALPHA, holm, paired_means
from vivid_exp.stats.stopping_rules import is_shown_worse, race_rounds

DATA = Path(os.environ["VIVID_TEST_DATA"])
RANDOM = np.random.default_rng(0)


def wildbench(name):
    """The scores of the items that all models have, with a column for each model."""
    rows = pd.read_csv(DATA / "wildbench" / name, dtype={"item_id": str})
    return rows.pivot(index="item_id", columns="model", values="score").dropna().to_numpy()


def race(scores):
    """The share of the full cost, and the runs that are left."""
    runs = scores.shape[1]
    left = set(range(runs))
    spent = 0
    sizes = race_rounds(len(scores))
    for before, size in zip([0, *sizes], sizes, strict=False):
        spent += len(left) * (size - before)
        ranked = sorted(left, key=lambda run: -scores[:size, run].mean())
        for rival, run in combinations(ranked, 2):
            if run in left and is_shown_worse(
                paired_means(scores[:size, rival], scores[:size, run], 9), runs, len(sizes)
            ):
                left.remove(run)
        if len(left) == 1:
            break
    return spent / scores.size, left


def races(draws=300):
    for name, target in (("scores.csv", 0.10), ("scores_gpt4o.csv", 0.35)):
        scores = wildbench(name)
        ends = [race(RANDOM.permutation(scores)) for _ in range(draws)]
        share = np.mean([cost for cost, _ in ends])
        kept = np.mean([scores.mean(axis=0).argmax() in left for _, left in ends])
        report(name, f"{share:.1%} of the full cost; the best is kept in {kept:.1%}", f"{target:.0%}", share <= target)
    # The risk is highest where no run is better than another: here each item's scores are dealt out at random.
    scores = wildbench("scores.csv")
    for runs, items in ((2, 1010), (6, 1010), (12, 100)):
        ends = [race(RANDOM.permuted(scores, axis=1)[:items, :runs]) for _ in range(draws)]
        dropped = np.mean([len(left) < runs for _, left in ends])
        report(f"Any of {runs} equal runs on {items} items is dropped in", f"{dropped:.1%}", "5%", dropped <= ALPHA)
    # These two runs have equal means, but an early round may hold none of the first one's rare failures.
    ends = [race(RANDOM.choice([[10, 9], [9, 9], [1, 10]], 1010, p=[0.45, 0.5, 0.05])) for _ in range(draws)]
    report(
        "An equal run is dropped for one that fails rarely in", f"{np.mean([len(left) < 2 for _, left in ends]):.1%}"
    )


def suspects(draws=200):
    """A model knows an item or else guesses, so some items are too hard for all. One in 20 gets a wrong reference."""

    def listed(chosen, right):
        agreed = np.flatnonzero((chosen == chosen[:, :1]).all(axis=1) & (chosen[:, 0] != right))
        return choices_beyond_chance(chosen.tolist(), [[key] * chosen.shape[1] for key in right], agreed.tolist())

    for options in (4, 2):
        for models in (4, 8, 12):
            sound, found = [], []
            for _ in range(draws):
                right = RANDOM.integers(options, size=200)
                knows = RANDOM.logistic(size=(200, models)) < RANDOM.normal(0.5, 1, models) - RANDOM.normal(
                    0, 1.5, (200, 1)
                )
                chosen = np.where(knows, right[:, None], RANDOM.integers(options, size=(200, models)))
                sound.append(len(listed(chosen, right)) / 200)
                right[:10] = (right[:10] + 1) % options
                found.append(np.isin(range(10), listed(chosen, right)).mean())
            figures = f"{np.mean(sound):.2%} of the sound items are listed, and {np.mean(found):.0%} of the faults"
            report(f"{models} models, {options} options", figures)
    # Most of LLMBar's pairs were made to mislead, so here the models' errors are far from independent.
    rows = pd.read_csv(DATA / "llmbar/winners.csv")
    chosen = rows.pivot(index="id", columns="judge", values="winner_when_output_1_first").dropna()
    right = rows.groupby("id")["human_label"].first()[chosen.index]
    report(
        "LLMBar's sound pairs, six judges",
        f"{len(listed(chosen.to_numpy(), right.to_numpy()))} of {len(right)} are listed",
    )


def differences(fit, runs, items):
    return [fit.difference(a, b, items) for a, b in combinations(range(runs), 2)]


def signs_of(found, truths, alpha):
    """For each pair: 1 if it is told apart rightly, -1 if the wrong way, and 0 if not at all."""
    adjusted = holm([gap.p for gap in found])
    return [
        np.sign(gap.difference * truth) * (p < alpha) for gap, p, truth in zip(found, adjusted, truths, strict=True)
    ]


def sheets(draws=25):
    """Three of SummEval's experts each rate 200 answers of 16 systems. The truth is the mean of all their ratings."""
    rows = pd.read_csv(DATA / "summeval/raters_and_judges.csv")
    for name, shared, uses_judge, target in (
        ("copies of one sheet", 13, True, None),
        ("--raters, without the judge", 1, False, None),
        ("--raters", 1, True, "35%"),
    ):
        signs, differs = [], []
        for _, aspect in rows.groupby("aspect"):
            columns = ("gpt-4o", "expert_1", "expert_2", "expert_3")
            judge, *experts = (aspect.pivot(index="article", columns="system", values=c).to_numpy() for c in columns)
            people = np.mean(experts, axis=0)
            truths = [paired_means(people[:, a], people[:, b], 4) for a, b in combinations(range(16), 2)]
            for _ in range(draws):
                order, ratings = RANDOM.permutation(100), defaultdict(dict)
                for rater, scores in enumerate(experts):
                    items = [*order[:shared], *order[shared + rater * (13 - shared) :][: 13 - shared]]
                    for item, run in [(item, run) for item in items for run in RANDOM.permutation(16)][:200]:
                        ratings[item, run][rater] = scores[item, run]
                answers = [[Answer(i, i, judge[i, run], ratings[i, run]) for i in range(100)] for run in range(16)]
                found = differences(correct(answers, (1, 5), uses_judge), 16, 100)
                signs += signs_of(found, [truth.difference for truth in truths], ALPHA * share_of_round(1))
                differs += [p < ALPHA for p in holm([truth.p for truth in truths])]
        share = np.mean(np.array(signs)[differs] == 1)
        wrong = f"{signs.count(-1)} of {np.count_nonzero(signs):,} claims have the wrong sign"
        report(f"SummEval, {name}", f"{share:.1%} of the true differences are found; {wrong}", target, share >= 0.35)


def claims(draws=10, rated=40):
    """HANNA's judges rank 11 systems on 96 prompts. The truth is the mean of all the people's ratings."""
    rows = pd.read_csv(DATA / "hanna/ratings.csv")
    outcomes = {"the judge": [], f"corrected by {rated} items": []}
    for column in rows.filter(regex="_(beluga|orca|mistral|llama|chatgpt)"):
        both = rows.assign(people=rows.filter(like=f"{column.partition('_')[0]}_human").mean(axis=1))
        judge, people = (
            both.pivot(index="prompt_id", columns="system", values=values).to_numpy() for values in (column, "people")
        )
        gaps = [(judge[:, a] - judge[:, b], people[:, a] - people[:, b]) for a, b in combinations(range(11), 2)]
        tested = [("the judge", [paired_means(gap, 0 * gap, 6) for gap, _ in gaps])]
        for _ in range(draws):
            is_rated = RANDOM.permutation(96) < rated
            answers = [
                [Answer(i, i, judge[i, run], {"people": people[i, run]} if is_rated[i] else {}) for i in range(96)]
                for run in range(11)
            ]
            tested.append((f"corrected by {rated} items", differences(correct(answers, (1, 5)), 11, 96)))
        for name, found in tested:
            alpha = ALPHA if name == "the judge" else ALPHA * share_of_round(1)
            outcomes[name] += signs_of(found, [truth.mean() for _, truth in gaps], alpha)
    for name, signs in outcomes.items():
        claimed = np.count_nonzero(signs)
        report(
            f"HANNA, {name}",
            f"{claimed / len(signs):.0%} of the pairs differ; {signs.count(-1) / claimed:.2%} of those the wrong way",
        )


if __name__ == "__main__":
    races()
    suspects()
    claims()
    sheets()
