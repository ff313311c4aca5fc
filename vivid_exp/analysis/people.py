"""A judge against people: how well they agree, and the mean that people would have given to a whole run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

from vivid_exp.core.transcripts import NO_ANSWER
from vivid_exp.data.ratings import Ratings
from vivid_exp.results.agreement import AgreementWithPeople, RatedAnswer, TwoRaters
from vivid_exp.results.record import Record
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.stats.agreement import Row, agreement
from vivid_exp.stats.corrected import FEWEST_RATED, corrected_mean
from vivid_exp.stats.estimates import Metrics, in_clusters, mean_with_interval

_WORST = 10


@dataclass(frozen=True)
class Rated:
    answer: RatedAnswer
    cluster: str

    @property
    def row(self) -> Row:
        return Row(self.cluster, self.answer.score, tuple(self.answer.ratings.values()))


def _as_rated(record: Record, ratings: Mapping[str, float], cluster: str) -> Rated | None:
    if not ratings or record.score is None or record.status in NO_ANSWER:
        return None
    shown = record.model_dump(include={"id", "score", "prediction", "judge_reply"})
    return Rated(RatedAnswer(**shown, ratings=dict(ratings)), cluster)


def rated_records(records: Sequence[Record]) -> list[Rated]:
    return [rated for record in records if (rated := _as_rated(record, record.ratings, record.id))]


def rated_answers(runs: Sequence[SavedRun], more: Ratings | None = None) -> dict[str, Rated]:
    """The scored answers that people have rated, by their keys. One that several runs gave is counted once."""
    found: dict[str, Rated] = {}
    for run in runs:
        for record in run.records:
            field = run.summary.human_field
            own = {"people": float(record.inputs[field])} if field else record.ratings
            if (own or more) and (
                rated := _as_rated(record, (more or {}).get(record.key, own), run.cluster_of(record))
            ):
                found.setdefault(record.key, rated)
    return found


def against_people(rated: Sequence[Rated]) -> AgreementWithPeople | None:
    if not rated:
        return None

    def gap(answer: RatedAnswer) -> float:
        return abs(answer.score - fmean(answer.ratings.values()))

    worst = sorted(filter(gap, (own.answer for own in rated)), key=gap, reverse=True)[:_WORST]
    return AgreementWithPeople(
        **dict(agreement([own.row for own in rated])), worst=worst, raters=_between_raters(rated)
    )


def _between_raters(rated: Sequence[Rated]) -> list[TwoRaters]:
    found = []
    for a, b in combinations(dict.fromkeys(name for own in rated for name in own.answer.ratings), 2):
        both = [own for own in rated if {a, b} <= own.answer.ratings.keys()]
        if rows := [Row(own.cluster, own.answer.ratings[a], (own.answer.ratings[b],)) for own in both]:
            metrics = agreement(rows, ("kappa", "kappa_quadratic", "spearman")).metrics
            found.append(TwoRaters(a=a, b=b, n=len(rows), metrics=metrics))
    return found


def corrected_metrics(run: SavedRun) -> Metrics:
    """These are on the headline's scale. There are none for an incomplete run, or one with too few random ratings."""
    summary, records, factor = run.summary, run.records, run.summary.display_factor
    people = [
        factor * fmean(own.ratings.values())
        if _as_rated(own, own.ratings, "") and own.details["drawn_at_random"]
        else None
        for own in records
    ]
    rated = [(record.id, rating) for record, rating in zip(records, people, strict=True) if rating is not None]
    if not (summary.complete and summary.bounds) or len(rated) < FEWEST_RATED:
        return {}
    ids, judge = [own.id for own in records], [factor * (own.score or 0) for own in records]
    bounds, by_rule = (summary.bounds.low, summary.bounds.high), [own.status in NO_ANSWER for own in records]
    return {
        "corrected_mean": corrected_mean(ids, judge, people, by_rule, bounds),
        "rated_mean": mean_with_interval(in_clusters(*zip(*rated, strict=True)), *bounds),
    }
