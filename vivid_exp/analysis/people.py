"""A judge against people: how well they agree, and the mean that people would have given to a whole run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

from vivid_exp.core.transcripts import NO_ANSWER
from vivid_exp.data.ratings import Ratings
from vivid_exp.results.agreement import AgreementWithPeople, RatedAnswer, TwoRaters
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.scoring.record import Record
from vivid_exp.stats.agreement import Row, agreement
from vivid_exp.stats.corrected import FEWEST_RATED, correct
from vivid_exp.stats.estimates import Metrics
from vivid_exp.stats.raters import USUAL_EPSILON, alternative_annotator_test, krippendorffs_alpha

_WORST = 10


@dataclass(frozen=True)
class Rated:
    answer: RatedAnswer
    cluster: str

    @property
    def row(self) -> Row:
        return Row(self.cluster, self.answer.score, tuple(self.answer.ratings.values()))


def is_judged(record: Record) -> bool:
    return record.is_scored and record.status not in NO_ANSWER


def random_rating(record: Record) -> float | None:
    """People's mean rating of an answer that was drawn for them at random."""
    is_sampled = record.ratings and record.drawn_at_random and is_judged(record)
    return fmean(record.ratings.values()) if is_sampled else None


def rated_answers(runs: Sequence[SavedRun], more: Ratings | None = None) -> dict[str, Rated]:
    """The scored answers that people have rated, by their keys. One that several runs or repeats gave counts once."""
    found: dict[str, Rated] = {}
    for run in runs:
        field = run.summary.human_field
        for record in filter(is_judged, run.records):
            ratings: Mapping[str, float] = {"people": float(record.inputs[field])} if field else record.ratings
            if more:
                ratings = more.get(record.key, ratings)
            if ratings and record.key not in found:
                shown = record.model_dump(include={"id", "score", "prediction", "judge_reply"})
                answer = RatedAnswer(**shown, ratings=dict(ratings), comments=record.rater_comments)
                found[record.key] = Rated(answer, run.cluster_of(record))
    return found


def agreement_warnings(runs: Sequence[SavedRun]) -> list[str]:
    """The warnings about the runs' ratings, each once."""
    warnings = []
    for run in runs:
        if run.summary.agreement:
            warnings += run.summary.agreement.warnings
    return list(dict.fromkeys(warnings))


def against_people(
    rated: Sequence[Rated], display_factor: float = 1.0, epsilon: float = USUAL_EPSILON
) -> AgreementWithPeople | None:
    if not rated:
        return None

    def gap(answer: RatedAnswer) -> float:
        return abs(answer.score - fmean(answer.ratings.values()))

    found = agreement([item.row for item in rated])
    answers = [item.answer for item in rated]
    found.metrics["bias"] = found.metrics["bias"].times(display_factor)
    if alpha := krippendorffs_alpha([item.row.people for item in rated], [item.cluster for item in rated]):
        found.metrics["raters_alpha"] = alpha
    return AgreementWithPeople(
        **dict(found),
        worst=sorted(filter(gap, answers), key=gap, reverse=True)[:_WORST],
        raters=_between_raters(rated),
        alt_test=alternative_annotator_test(
            [answer.score for answer in answers], [answer.ratings for answer in answers], epsilon
        ),
    )


def _between_raters(rated: Sequence[Rated]) -> list[TwoRaters]:
    found = []
    for a, b in combinations(dict.fromkeys(name for item in rated for name in item.answer.ratings), 2):
        both = [item for item in rated if {a, b} <= item.answer.ratings.keys()]
        if rows := [Row(item.cluster, item.answer.ratings[a], (item.answer.ratings[b],)) for item in both]:
            metrics = agreement(rows, ("kappa", "kappa_quadratic", "spearman")).metrics
            found.append(TwoRaters(a=a, b=b, n=len(rows), metrics=metrics))
    return found


def corrected_metrics(run: SavedRun) -> Metrics:
    """The corrected means, on the headline's scale. An incomplete run has none, nor has one with few random ratings."""
    summary = run.summary
    records = run.records
    factor = run.summary.display_factor
    people = [None if (rating := random_rating(record)) is None else factor * rating for record in records]
    clusters = [run.clusters[record.unit] for record in records]
    rated = {cluster for cluster, rating in zip(clusters, people, strict=True) if rating is not None}
    if not (summary.complete and summary.bounds) or len(rated) < FEWEST_RATED:
        return {}
    judge = [factor * (record.score or 0) for record in records]
    by_rule = [record.status in NO_ANSWER for record in records]
    bounds = summary.bounds.low, summary.bounds.high
    return {
        "corrected_mean": correct(clusters, judge, people, by_rule, bounds).estimate,
        "rated_mean": correct(clusters, judge, people, by_rule, bounds, uses_judge=False).estimate,
    }
