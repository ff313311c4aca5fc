"""The items whose reference may be wrong."""

from dataclasses import replace

import numpy
import pytest
from helpers import record

from vivid_exp.analysis.suspects import suspect_items
from vivid_exp.results.comparison import SuspectItem
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.stats.item_analysis import choices_beyond_chance, texts_that_agree


@pytest.fixture
def run_of(lab):
    """Makes a model's run on a scale from 0 to 5, from each item's score and answer."""
    like = SavedRun.load(lab.run().folder)

    def make(model, results, **parts):
        summary = like.summary.model_copy(deep=True)
        summary.provenance.fingerprints.model |= {"name": model, **parts}
        return replace(like, summary=summary, records=[record(str(n), *own) for n, own in enumerate(results)])

    return make


def test_a_model_counts_once_whatever_its_prompts_and_sampling(run_of):
    results = [(0, "Paris"), *((5, f"answer{n}") for n in range(39))]
    three = [run_of(model, results, max_tokens=tokens) for model in "abc" for tokens in (10, 20)]
    assert suspect_items(1, three) == []
    assert [item.id for item in suspect_items(1, [*three, run_of("d", results)])] == ["0"]


def test_sound_items_are_not_listed_for_their_noise(run_of):
    scores = numpy.random.default_rng(0).integers(0, 6, (4, 40)).tolist()
    runs = [run_of(model, [(score, model) for score in own]) for model, own in zip("abcd", scores, strict=True)]
    assert suspect_items(1, runs) == []


def test_where_lower_is_better_the_high_scores_go_against_the_reference(run_of):
    runs = [run_of(model, [(0, "Paris"), (5, "Rome"), (0, "Oslo")]) for model in "abcd"]
    for run in runs:
        run.summary.higher_is_better = False
    assert [item.id for item in suspect_items(1, runs)] == ["1"]


@pytest.mark.parametrize(
    ("answers", "agree"),
    [
        (["the answer is 12"] * 4, True),
        (["the answer is lima"] * 4, True),
        ([f"the answer is {n}" for n in range(4)], False),
        ([f"how far from lima {n}" for n in range(4)], False),
        (["no idea"] * 4, False),
    ],
)
def test_texts_agree_by_more_than_stock_phrases_and_echoes(answers, agree):
    others = [["no idea" if n < 5 else f"the answer is {100 + n}"] * 4 for n in range(39)]
    words = [[set(answer.split()) for answer in row] for row in (answers, *others)]
    assert texts_that_agree(words, [{"how", "far", "from", "lima"}] * 40, [0]) == [0] * agree


@pytest.mark.parametrize(
    ("known", "keys", "listed"), [(0.8, "ABCD", [0]), (0, "ABCD", []), (0, "AB", []), (0.3, "A", [])]
)
def test_a_shared_choice_counts_unless_guessing_or_a_habit_explains_it(known, keys, listed):
    random = numpy.random.default_rng(0)
    right = numpy.repeat(random.choice(list("ABCD"), (200, 1)), 4, axis=1)
    chosen = numpy.where(random.random((200, 4)) < known, right, random.choice(list(keys), (200, 4)))
    chosen[0], right[0] = "A", "B"
    agreed = [n for n in range(200) if len(set(chosen[n])) == 1 and chosen[n, 0] != right[n, 0]]
    assert choices_beyond_chance(chosen.tolist(), right.tolist(), agreed) == listed


def test_an_earlier_releases_item_still_loads():
    item = {"id": "a", "table": 1, "reason": "strong_runs_score_worse", "correlation": -0.7, "mean": 2.5}
    assert SuspectItem(**item, inputs={}, best_runs_answer=None).reason == "strong_runs_score_worse"
