"""A judge against people: how well they agree, in all and by group, and which ratings can certify it."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, compress
from statistics import fmean
from typing import TypeVar

from vivid_exp.core.progress import with_progress
from vivid_exp.core.transcripts import NO_ANSWER
from vivid_exp.data.checklists import CRITERION_WORDS
from vivid_exp.data.ratings import Rating, Rounds
from vivid_exp.results.agreement import AgreementWithPeople, RatedAnswer, TwoRaters, WorseGroup
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.scoring.record import Record
from vivid_exp.stats.agreement import Agreement, Row, agreement, gap_between_parts, why_not, with_each_left_out
from vivid_exp.stats.corrected import FEWEST_RATED
from vivid_exp.stats.estimates import Estimate, Metrics
from vivid_exp.stats.paired import ALPHA, Difference, holm, paired_jackknife
from vivid_exp.stats.raters import USUAL_EPSILON, alternative_annotator_test, krippendorffs_alpha, raters_to_test

_WORST = 10
_BETWEEN_RATERS = ("kappa", "kappa_quadratic", "spearman")
Judge = TypeVar("Judge")


@dataclass(frozen=True)
class Rated:
    answer: RatedAnswer
    row: Row  # Its people's scores are in the order of the answer's ratings.
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    criteria: Sequence[Row] = ()  # A checklist has a row for each criterion.
    is_fresh: bool | None = None  # This says whether the judge existed when the answer was drawn, if that is known.
    taught_judge: bool = False

    @property
    def by_rater(self) -> dict[str, float]:
        return dict(zip(self.answer.ratings, self.row.people, strict=True))


def is_judged(record: Record) -> bool:
    return record.is_scored and record.status not in NO_ANSWER and not record.is_pair_by_rule


def ratings_in(runs: Sequence[SavedRun]) -> dict[str, Rating]:
    return {record.key: record.rating for run in runs for record in run.records if record.ratings}


def rated_answers(runs: Sequence[SavedRun], more: Mapping[str, Rating] | None = None) -> dict[str, Rated]:
    """The scored answers that people have rated, by their keys. One that several runs or repeats gave counts once."""
    found: dict[str, Rated] = {}
    for run in runs:
        human_field = run.summary.human_field
        for record in filter(is_judged, run.records):
            if human_field:
                rating = Rating({"people": float(record.inputs[human_field])})
            elif more and record.key in more:
                rating = more[record.key]
            elif record.ratings:
                rating = record.rating
            else:
                continue
            if record.key not in found:
                found[record.key] = _rated(run, record, rating)
    return found


def _rated(run: SavedRun, record: Record, rating: Rating) -> Rated:
    cluster = run.cluster_of(record)
    answer = RatedAnswer(
        id=record.id,
        score=record.score or 0.0,
        ratings=dict(rating.scores),
        inputs={role: text for role, text in record.inputs.items() if role not in run.summary.spoken_inputs},
        prediction=record.prediction,
        judge_first_reply=record.judge_first_reply,
        judge_reply=record.judge_reply,
        comments=rating.comments or None,
    )
    criteria = [
        Row(cluster, float(criterion.met), tuple(CRITERION_WORDS[words[place]] for words in rating.labels.values()))
        for place, criterion in enumerate(record.criteria_met or ())
        if rating.labels
    ]
    is_fresh = None if rating.drawn_for is None else run.judge_stamp in rating.drawn_for
    row = Row(cluster, record.score or 0.0, tuple(rating.scores.values()))
    if names := tuple(run.summary.grades):
        given = {rater: words[0] for rater, words in rating.labels.items()}
        answer = answer.model_copy(update={"score": record.grade, "ratings": given})
        row = Row(cluster, names.index(str(record.grade)), tuple(map(names.index, given.values())), names)
    return Rated(answer, row, record.labels, criteria, is_fresh, bool(record.taught_judge))


def collected(runs: Sequence[SavedRun]) -> Rounds:
    """How the runs' ratings were collected, taken together."""
    known = [run.summary.agreement for run in runs if run.summary.agreement]
    return Rounds(
        rounds=max((found.rounds for found in known), default=0),
        named_raters=sorted({name for found in known for name in found.named_raters}),
    )


def agreement_warnings(runs: Sequence[SavedRun]) -> list[str]:
    """The warnings about the runs' ratings, each once."""
    warnings = []
    for run in runs:
        if run.summary.agreement:
            warnings += run.summary.agreement.warnings
    return list(dict.fromkeys(warnings))


def _whether_fresh(rated: Collection[Rated]) -> bool | None:
    kinds = {item.is_fresh for item in rated}
    if True in kinds:
        return True
    return False if False in kinds else None


def against_people(
    rated: Sequence[Rated], how: Rounds, display_factor: float = 1.0, epsilon: float = USUAL_EPSILON
) -> AgreementWithPeople | None:
    """A judge may have been tuned on ratings that are older than it, so those are never pooled with fresh ones."""
    untaught = [item for item in rated if not item.taught_judge]
    if not untaught:
        return None
    certifies = _whether_fresh(untaught)
    counted = [item for item in untaught if item.is_fresh or not certifies]
    earlier = [item for item in untaught if certifies and not item.is_fresh]
    found = AgreementWithPeople(
        **dict(_agreement(counted, display_factor)),
        **dict(how),
        worst=[item.answer for item in sorted(filter(_gap, counted), key=_gap, reverse=True)[:_WORST]],
        raters=_between_raters(counted),
        certifies=certifies,
        earlier=_agreement(earlier, display_factor) if earlier else None,
        taught=len(rated) - len(untaught),
    )
    if criteria := [row for item in counted for row in item.criteria]:
        found.by_criterion = agreement(criteria, ["kappa"])

    ratings = [item.by_rater for item in counted]
    if certifies is False:
        found.left_out["alt_test"] = "Only ratings that are newer than the judge can show that it may stand in."
    elif doubtful := _may_be_one_person(ratings, how.named_raters):
        found.left_out["alt_test"] = (
            f"It cannot be told whether {' and '.join(doubtful)} are one person. Say so with --rater NAME=FILE,FILE."
        )
    else:
        scores, are_labels = [item.row.judge for item in counted], bool(counted[0].row.labels)
        found.alt_test = alternative_annotator_test(scores, ratings, epsilon, are_labels)
    return found


def _gap(item: Rated) -> float:
    row = item.row
    return fmean(score != row.judge for score in row.people) if row.labels else abs(row.judge - fmean(row.people))


def _agreement(rated: Sequence[Rated], display_factor: float) -> Agreement:
    rows = [item.row for item in rated]
    found = agreement(rows)
    if "bias" in found.metrics:
        found.metrics["bias"] = found.metrics["bias"].times(display_factor)
    people, clusters = [row.people for row in rows], [row.cluster for row in rows]
    if alpha := krippendorffs_alpha(people, clusters, bool(rows[0].labels)):
        found.metrics |= _if_enough({"raters_alpha": alpha}, [row for row in rows if len(row.people) > 1])
    return found


def _if_enough(metrics: Metrics, rows: Sequence[Row]) -> Metrics:
    """Resamples of a few items would give intervals that are far too narrow, so those get none."""
    if len({row.cluster for row in rows}) >= FEWEST_RATED:
        return metrics
    return {name: Estimate(value=metric.value) for name, metric in metrics.items()}


def _may_be_one_person(ratings: Sequence[Mapping[str, float]], named: Collection[str]) -> tuple[str, str] | None:
    """Two files that rate the same answer are two people's. Of any others, only their raters' names can tell."""
    raters = raters_to_test(ratings)
    for a, b in combinations(raters if len(raters) > 2 else (), 2):
        if not (a in named and b in named) and not any(a in by_rater and b in by_rater for by_rater in ratings):
            return a, b
    return None


def _between_raters(rated: Sequence[Rated]) -> list[TwoRaters]:
    rows = defaultdict(list)
    order = list(dict.fromkeys(name for item in rated for name in item.answer.ratings))
    for item in rated:
        scores = item.by_rater
        for a, b in combinations(sorted(scores, key=order.index), 2):
            rows[a, b].append(Row(item.row.cluster, scores[a], (scores[b],), item.row.labels))
    return [
        TwoRaters(
            a=a, b=b, n=len(rows[a, b]), metrics=_if_enough(agreement(rows[a, b], _BETWEEN_RATERS).metrics, rows[a, b])
        )
        for a, b in combinations(order, 2)
        if (a, b) in rows
    ]


def add_groups(found: AgreementWithPeople, rated: Sequence[Rated], display_factor: float = 1.0) -> None:
    """Adds the agreement in each group, and names those in which the judge is shown worse than on the other answers."""
    counted = [item for item in rated if not item.taught_judge and (item.is_fresh or not found.certifies)]
    rows = [item.row for item in counted]
    gaps: dict[tuple[str, str, str], Difference] = {}
    is_worse = {}
    labels = sorted({(group, label) for item in counted for group in item.groups for label in item.groups[group]})
    for group, label in with_progress(labels, "Agreement by group"):
        inside = [label in item.groups.get(group, ()) for item in counted]
        in_group = _agreement(list(compress(counted, inside)), display_factor)
        in_group.metrics = _if_enough(in_group.metrics, list(compress(rows, inside)))
        found.groups.setdefault(group, {})[label] = in_group
        # Pearson's correlation may rest on a few extreme scores, which makes it a poor test.
        for measure in ("kappa",) if rows[0].labels else ("spearman", "bias"):
            if not (gap := gap_between_parts(measure, rows, inside, FEWEST_RATED)):
                continue
            if measure == "bias":
                gap = gap.times(display_factor)
                bias = in_group.metrics["bias"].value
                is_worse[group, label, measure] = abs(bias) > abs(bias - gap.difference)
            else:
                is_worse[group, label, measure] = gap.difference < 0
            gaps[group, label, measure] = gap
    # Only being worse is looked for, so the tests are one-sided.
    adjusted = holm([gap.p / 2 if is_worse[test] else 1.0 for test, gap in gaps.items()])
    found.worse_groups = [
        WorseGroup(**dict(gap), group=group, label=label, measure=measure, p_adjusted=p)
        for ((group, label, measure), gap), p in zip(gaps.items(), adjusted, strict=True)
        if p < ALPHA
    ]


def on_common_ground(by_judge: Mapping[Judge, Mapping[str, Rated]]) -> tuple[dict[Judge, dict[str, Row]], bool | None]:
    """The rows on which judges can be compared, and whether those certify them. The newest judge comes last.

    Answers that taught any judge are left out. Ratings that are fresh for the newest judge are so for all.
    """
    taught = {key for rated in by_judge.values() for key, item in rated.items() if item.taught_judge}
    newest = {key: item for key, item in list(by_judge.values())[-1].items() if key not in taught}
    certifies = _whether_fresh(newest.values())
    fresh = {key for key, item in newest.items() if item.is_fresh}
    rows = {
        judge: {key: item.row for key, item in rated.items() if key not in taught and (key in fresh or not certifies)}
        for judge, rated in by_judge.items()
    }
    return rows, certifies


def common_measure(by_judge: Mapping[Judge, Mapping[str, Row]]) -> str:
    """Kappa, or Kendall's tau where a judge's scores are fractional. A judge with only one score has neither."""
    lacking = [why_not(list(rows.values())) for rows in by_judge.values() if rows]
    return "kendall" if any("kappa" in reasons and "kendall" not in reasons for reasons in lacking) else "kappa"


def differences_of_judges(
    by_judge: Mapping[Judge, Mapping[str, Row]], measure: str
) -> dict[tuple[Judge, Judge], tuple[Difference, float]]:
    """For every two judges, the difference on the answers that both have scored, and its p after Holm's correction."""
    found = {}
    for a, b in combinations(by_judge, 2):
        shared = sorted(by_judge[a].keys() & by_judge[b].keys())
        one, other = (with_each_left_out(measure, [by_judge[judge][key] for key in shared]) for judge in (a, b))
        if one and other:
            found[a, b] = paired_jackknife(len(shared), one, other)
    adjusted = holm([gap.p for gap in found.values()])
    return {pair: (gap, p) for (pair, gap), p in zip(found.items(), adjusted, strict=True)}
