"""What people's ratings make of the runs' means, and of the judge's claims about their differences."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from vivid_exp.analysis.people import is_judged
from vivid_exp.results.comparison import Claim, Corrected, RunPair
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.stats.corrected import Answer, Correction, correct, linked_runs, rated_needed, share_of_round
from vivid_exp.stats.estimates import Metrics
from vivid_exp.stats.paired import ALPHA, Difference, by_students_t, holm
from vivid_exp.stats.seeds import SeedSpread, difference_with_seeds


@dataclass(frozen=True)
class Fit:
    """Runs whose answers the same people have rated on the same items, and the one fit that corrects them all."""

    runs: Sequence[SavedRun]
    answers: Sequence[Sequence[Answer]]
    correction: Correction
    without_judge: Correction

    def metrics(self, run: SavedRun) -> Metrics:
        place = self.runs.index(run)
        return {"corrected_mean": self.correction.mean(place), "rated_mean": self.without_judge.mean(place)}

    def averaged(self, groups: Sequence[Sequence[SavedRun]]) -> "Fit":
        """The fit of each group's mean, for which the group's first run stands."""
        places = [list(map(self.runs.index, runs)) for runs in groups]
        answers = [[answer for place in members for answer in self.answers[place]] for members in places]
        firsts = [runs[0] for runs in groups]
        return Fit(firsts, answers, self.correction.averaged(places), self.without_judge.averaged(places))


def fits_of(runs: Sequence[SavedRun]) -> Iterator[Fit]:
    """The runs must be comparable. The largest fit comes first. An incomplete run is in none."""
    rated = [run for run in runs if _can_be_corrected(run)]
    answers = list(map(_answers, rated))
    for places in linked_runs(answers):
        bounds = rated[places[0]].summary.bounds
        assert bounds
        linked, ends = [answers[place] for place in places], (bounds.low, bounds.high)
        yield Fit([rated[place] for place in places], linked, correct(linked, ends), correct(linked, ends, False))


def _can_be_corrected(run: SavedRun) -> bool:
    summary = run.summary
    is_a_mean = summary.statistic == "mean" and summary.bounds is not None
    return summary.complete and is_a_mean and any(record.ratings for record in run.records)


def _answers(run: SavedRun) -> list[Answer]:
    """The judge's examples were chosen and not drawn, so their ratings are left out."""
    factor = run.summary.display_factor
    answers = []
    for record in run.records:
        is_sampled = record.drawn_at_random and is_judged(record) and not record.taught_judge
        ratings = {rater: factor * score for rater, score in record.ratings.items()} if is_sampled else {}
        score = factor * (record.score or 0)
        answers.append(Answer(record.unit, run.clusters[record.unit], score, ratings, not is_judged(record)))
    return answers


def add_corrections(
    pairs: Sequence[RunPair],
    runs: Mapping[str, SavedRun],
    fits: Sequence[Fit],
    spreads: Mapping[str, Sequence[SeedSpread]],
    rounds: int,
) -> None:
    """Users rate on until a pair is settled, so each round of ratings may take only its share of the risk."""
    rounds = max(1, rounds)
    place_of = {run: (fit, place) for fit in fits for place, run in enumerate(fit.runs)}
    found: list[tuple[RunPair, Difference, int, float]] = []
    for pair in pairs:
        if runs[pair.a] not in place_of or runs[pair.b] not in place_of:
            continue
        (fit, a), (other_fit, b) = place_of[runs[pair.a]], place_of[runs[pair.b]]
        if fit is other_fit:
            of_seeds = [*spreads.get(pair.a, ()), *spreads.get(pair.b, ())]
            gap = difference_with_seeds(fit.correction.difference(a, b, pair.n), of_seeds)
            items = [{answer.item for answer in fit.answers[place] if answer.ratings} for place in (a, b)]
            found.append((pair, gap, len(items[0] & items[1]), abs(fit.correction.slope) * pair.error))

    def adjusted(p_values: Sequence[float]) -> list[float]:
        return [min(1.0, p / share_of_round(rounds)) for p in holm(p_values)]

    of_gaps = adjusted([gap.p for _, gap, _, _ in found])
    of_overstating = adjusted([_p_overstated(pair, gap, rated) for pair, gap, rated, _ in found])
    next_alpha = ALPHA * share_of_round(rounds + 1) / max(1, sum(p >= ALPHA for p in of_gaps))
    for (pair, gap, rated, of_items), p, p_overstated in zip(found, of_gaps, of_overstating, strict=True):
        claim = _claim(pair, gap, p < ALPHA, p_overstated < ALPHA)
        needed = rated_needed(gap, rated, of_items, next_alpha) if claim == "not_shown" and rated else None
        pair.corrected = Corrected(
            **dict(gap),
            p_adjusted=p,
            rated=rated,
            claim=claim,
            ratings_needed=2 * (needed - rated) if needed else None,
            rounds=rounds,
        )


def _p_overstated(pair: RunPair, for_people: Difference, rated: int) -> float:
    """Tests whether people find less of a gap than the judge. The two errors are added, which is on the safe side."""
    excess = pair.difference - for_people.difference
    is_in_interval = (for_people.low or 0) <= pair.difference <= (for_people.high or 0)
    if excess * pair.difference <= 0 or is_in_interval:
        return 1.0
    error = max(math.hypot(pair.error, for_people.error), 1e-12)
    return by_students_t(pair.n, excess, error, max(1, rated - 1), "").p


def _claim(pair: RunPair, for_people: Difference, people_tell_apart: bool, is_overstated: bool) -> Claim:
    if pair.p_adjusted >= ALPHA:  # The judge has made no claim.
        return "people_only" if people_tell_apart else "not_shown"
    if people_tell_apart:
        return "holds" if for_people.difference * pair.difference > 0 else "reversed"
    return "refuted" if is_overstated else "not_shown"
