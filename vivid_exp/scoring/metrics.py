"""How each metric follows from a run's records.

A run saves its metrics' definitions. So the run, each of its groups and any later comparison compute them alike.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, computed_field

from vivid_exp.core.grader_view import BASELINE, PAIR_WORDS
from vivid_exp.core.text import digest
from vivid_exp.core.transcripts import Scale
from vivid_exp.data.checklists import CRITERION_WORDS
from vivid_exp.data.sheets import RatingForm
from vivid_exp.scoring.record import Record
from vivid_exp.stats.classification import f1_statistic, label_flags
from vivid_exp.stats.correlations import correlation, with_jackknife_interval
from vivid_exp.stats.estimates import (
    Estimate,
    Metrics,
    in_clusters,
    mean_with_interval,
    median_with_interval,
    omitted_if_none,
    share_with_interval,
    without_variation,
)
from vivid_exp.stats.formulas import value_of
from vivid_exp.stats.preferences import length_controlled_win_rate
from vivid_exp.stats.resampling import Counts, Statistic, bootstrap


class Bounds(BaseModel):
    low: int | float
    high: int | float


UNIT = Bounds(low=0, high=1)


class _Metric(BaseModel):
    model_config = ConfigDict(frozen=True)

    bounds: Bounds | None = omitted_if_none()  # The metric lies within these.
    by_group: bool = True  # Each group of items gets the metric too.
    on_leaderboard: bool = True  # The metric gets a column there, and a paired test.
    # A scorer of the user's sets this, for each of its metrics. The headline's direction is in the Declaration.
    higher_is_better: bool = Field(default=True, exclude_if=bool)
    code_sha256: str | None = omitted_if_none()  # This changes with the code or the rules that give the scores.

    def value(self, record: Record) -> float | None:
        """The record's own part in the metric, or None if the metric leaves the record out."""
        return record.score

    def estimate(self, records: Sequence[Record], clusters: Sequence[str]) -> Estimate | None:
        """Gets the records that have a value, of which there is at least one, and each record's cluster."""
        raise NotImplementedError

    def statistic(self, records: Sequence[Record]) -> Statistic | None:
        """A metric that is no mean gives this, so that two runs can be tested."""
        return None

    def _values(self, records: Sequence[Record], clusters: Sequence[str]) -> list[list[float]]:
        return in_clusters(clusters, [self.value(record) or 0 for record in records])


class Mean(_Metric):
    """The mean of the records' `score`, or of one of their named scores."""

    kind: Literal["mean"] = "mean"
    of: str | None = omitted_if_none()
    scale: Scale | None = omitted_if_none()  # Each score lies on this. A checklist's reaches below the bounds.
    factor: float = 1.0  # The mean is multiplied by this.

    def value(self, record: Record) -> float | None:
        return record.score if self.of is None else record.metrics.get(self.of)

    def estimate(self, records: Sequence[Record], clusters: Sequence[str]) -> Estimate | None:
        values = self._values(records, clusters)
        if not self.scale:
            return _mean_of_unknown_scale(values)
        mean = mean_with_interval(values, self.scale.low, self.scale.high).times(self.factor)
        return mean.within(self.bounds.low, self.bounds.high) if self.bounds else mean


def _mean_of_unknown_scale(clusters: Sequence[Sequence[float]]) -> Estimate:
    distinct = {value for cluster in clusters for value in cluster}
    if distinct <= {0, 1}:
        return share_with_interval(clusters)
    mean = mean_with_interval(clusters, -math.inf, math.inf)
    # Without bounds, clusters that do not vary say nothing about how far off an unseen item could lie.
    return mean if math.isfinite(mean.high or 0) else Estimate(value=mean.value)


class AspectMean(Mean):
    kind: Literal["aspect_mean"] = "aspect_mean"  # type: ignore[assignment]
    by_group: bool = False

    def value(self, record: Record) -> float | None:
        """An answer that has its score by rule, without a verdict, has that score for every aspect."""
        if record.score is None or record.judge_reply is None:
            return record.score
        return record.aspects.get(str(self.of))


class Share(Mean):
    """The mean of scores that are 0 or 1."""

    kind: Literal["share"] = "share"  # type: ignore[assignment]
    bounds: Bounds | None = UNIT

    def estimate(self, records: Sequence[Record], clusters: Sequence[str]) -> Estimate | None:
        return share_with_interval(self._values(records, clusters))


class ShareAt(Share):
    """The share of the scores that round to one point of the scale."""

    kind: Literal["share_at"] = "share_at"  # type: ignore[assignment]
    on_leaderboard: bool = False
    point: int

    def value(self, record: Record) -> float | None:
        return None if record.score is None else float(math.floor(record.score + 0.5) == self.point)


class OrderAgreement(Share):
    """The share of the judged pairs that have the same outcome in both orders."""

    kind: Literal["order_agreement"] = "order_agreement"  # type: ignore[assignment]

    def value(self, record: Record) -> float | None:
        if record.score is None or not record.order_scores:
            return None
        first, second = map(outcome_of_pair, record.order_scores)
        return float(first == second)


def outcome_of_pair(score: float) -> str:
    if score == 0.5:
        return "ties"
    return "wins" if score > 0.5 else "loses"


class Median(_Metric):
    kind: Literal["median"] = "median"
    on_leaderboard: bool = False
    scale: Scale

    def estimate(self, records: Sequence[Record], clusters: Sequence[str]) -> Estimate | None:
        return median_with_interval(self._values(records, clusters), self.scale.low, self.scale.high)


class LengthControlledWinRate(_Metric):
    kind: Literal["length_controlled"] = "length_controlled"
    bounds: Bounds | None = UNIT
    by_group: bool = False

    def estimate(self, records: Sequence[Record], clusters: Sequence[str]) -> Estimate | None:
        scores = [record.score or 0 for record in records]
        return length_controlled_win_rate(scores, list(map(length_ratio, records)), clusters)


def length_ratio(record: Record) -> float | None:
    """The answer's length over the baseline's. None for a pair that no judge decided, such as one with a blank."""
    return len(record.prediction or "") / len(str(record.inputs[BASELINE])) if record.order_scores else None


class F1(_Metric):
    kind: Literal["f1"] = "f1"
    bounds: Bounds | None = UNIT
    by_group: bool = False
    average: Literal["macro", "micro"]
    labels: list[str]

    def statistic(self, records: Sequence[Record]) -> Statistic:
        right = label_flags([right_labels(record) for record in records], self.labels)
        chosen = label_flags([record.chosen or [] for record in records], self.labels)
        return f1_statistic(right, chosen, self.average)

    def estimate(self, records: Sequence[Record], clusters: Sequence[str]) -> Estimate | None:
        def as_an_accuracy(value: float, n: int) -> Estimate:
            share = share_with_interval([[value]] * n)
            return Estimate(value=value).spanning(share.low, share.high)

        return bootstrap(self.statistic(records), clusters, 2000, as_an_accuracy)


def right_labels(record: Record) -> list[str]:
    return str(record.inputs["reference"]).split("; ")


class CorpusScore(_Metric):
    """BLEU or chrF, from the n-gram counts of all the answers together."""

    kind: Literal["bleu", "chrf"]
    bounds: Bounds | None = Bounds(low=0, high=100)

    def value(self, record: Record) -> float | None:
        return record.metrics.get(self.kind)

    def statistic(self, records: Sequence[Record]) -> Statistic:
        from vivid_exp.scoring.text.metrics import corpus_statistic

        counts = [record.bleu_counts if self.kind == "bleu" else record.chrf_counts for record in records]
        return corpus_statistic(self.kind, [row or [] for row in counts])

    def estimate(self, records: Sequence[Record], clusters: Sequence[str]) -> Estimate | None:
        return bootstrap(self.statistic(records), clusters, 1000, partial(without_variation, low=0, high=100))


class Correlation(_Metric):
    """Between each item's mean score and people's rating of it, which is its input `human`."""

    kind: Literal["kendall", "spearman", "pearson"]
    bounds: Bounds | None = Bounds(low=-1, high=1)

    def statistic(self, records: Sequence[Record]) -> Statistic:
        scores = [record.score or 0 for record in records]
        ratings = [float(record.inputs["human"]) for record in records]
        return correlation(self.kind, scores, ratings, by=[record.id for record in records])

    def estimate(self, records: Sequence[Record], clusters: Sequence[str]) -> Estimate | None:
        return with_jackknife_interval(self.statistic(records), clusters)


class _OfRepeats(_Metric):
    """The mean over the items of a value that follows from an item's repeats, of which it needs at least `k`."""

    bounds: Bounds | None = UNIT
    k: int

    def _of_item(self, repeats: Sequence[Record]) -> float:
        raise NotImplementedError

    def _by_item(self, records: Sequence[Record]) -> dict[int, float]:
        """Each item's value, by the place of its first record."""
        places = defaultdict(list)
        for place, record in enumerate(records):
            places[record.unit, record.rotation].append(place)
        return {
            repeats[0]: self._of_item([records[place] for place in repeats])
            for repeats in places.values()
            if len(repeats) >= self.k
        }

    def estimate(self, records: Sequence[Record], clusters: Sequence[str]) -> Estimate | None:
        values = self._by_item(records)
        by_cluster = in_clusters([clusters[place] for place in values], list(values.values()))
        return mean_with_interval(by_cluster, 0, 1) if values else None

    def statistic(self, records: Sequence[Record]) -> Statistic:
        by_item = self._by_item(records)
        places, values = list(by_item), np.array(list(by_item.values()))
        return lambda counts: float(counts[places] @ values / total) if (total := counts[places].sum()) else math.nan


class PassAt(_OfRepeats):
    """The chance that one of `k` answers is right, by the unbiased estimator of Chen et al. (2021)."""

    kind: Literal["pass_at"] = "pass_at"

    def _of_item(self, repeats: Sequence[Record]) -> float:
        wrong = sum(record.score == 0 for record in repeats)
        return 1 - math.comb(wrong, self.k) / math.comb(len(repeats), self.k)


class MajorityVote(_OfRepeats):
    """Whether the commonest answer is right. A tie counts as the chance that a draw among the tied ones is."""

    kind: Literal["majority_vote"] = "majority_vote"

    def _of_item(self, repeats: Sequence[Record]) -> float:
        votes = Counter(record.vote for record in repeats if record.vote)
        most = max(votes.values(), default=0)
        winning = [record.score or 0 for record in repeats if record.vote and votes[record.vote] == most]
        return fmean(winning) if winning else 0.0


class Formula(_Metric):
    """Arithmetic on the grades' shares. The last of `formulas` is this metric's, and it may use those before it."""

    kind: Literal["formula"] = "formula"
    grades: list[str]
    formulas: dict[str, str]

    def statistic(self, records: Sequence[Record]) -> Statistic:
        shares = np.array([[record.metrics.get(f"grade.{grade}") or 0 for grade in self.grades] for record in records])

        def of_counts(counts: Counts) -> float:
            numbers = dict(zip(self.grades, (counts @ shares / counts.sum()).tolist(), strict=True))
            for name, formula in self.formulas.items():
                numbers[name] = value_of(formula, numbers)
            return float(numbers[name])

        return of_counts

    def estimate(self, records: Sequence[Record], clusters: Sequence[str]) -> Estimate | None:
        statistic = self.statistic(records)
        if math.isnan(statistic(np.ones(len(records), int))):
            return None
        return bootstrap(statistic, clusters, 1000, lambda value, _: Estimate(value=value))


class Reported(_Metric):
    """A metric that another tool computes, such as lm-eval's perplexity. It does not follow from the records."""

    kind: Literal["reported"] = "reported"

    def estimate(self, records: Sequence[Record], clusters: Sequence[str]) -> Estimate | None:
        return None


Metric = Annotated[
    Mean
    | AspectMean
    | Share
    | ShareAt
    | OrderAgreement
    | Median
    | LengthControlledWinRate
    | F1
    | CorpusScore
    | Correlation
    | PassAt
    | MajorityVote
    | Formula
    | Reported,
    Field(discriminator="kind"),
]


def mean_on(scale: Scale, factor: int = 1, of: str | None = None) -> Mean:
    return Mean(of=of, scale=scale, factor=factor, bounds=Bounds(low=factor * scale.low, high=factor * scale.high))


def aspect_mean(aspect: str, scale: Scale) -> AspectMean:
    return AspectMean(of=aspect, scale=scale, bounds=Bounds(low=scale.low, high=scale.high))


def scale_metrics(scale: Scale, factor: int = 1) -> dict[str, Metric]:
    """The mean, the median, and the shares of the scores at each end of the scale."""
    shares = {f"share_{end}": ShareAt(point=end) for end in (scale.low, scale.high)}
    return {"mean": mean_on(scale, factor), "median": Median(scale=scale), **shares}


def grade_metrics(scale: Scale, grades: list[str], formulas: Mapping[str, str]) -> dict[str, Metric]:
    metrics: dict[str, Metric] = {"mean": mean_on(scale)}
    metrics |= {f"grade.{grade}": Share(of=f"grade.{grade}") for grade in grades}
    so_far: dict[str, str] = {}
    for name, formula in formulas.items():
        so_far[name] = formula
        metrics[name] = Formula(grades=grades, formulas=dict(so_far), code_sha256=digest(so_far))
    return metrics


def pair_metrics() -> dict[str, Metric]:
    return {
        "win_rate": mean_on(Scale(0, 1)),
        "order_agreement": OrderAgreement(),
        "win_rate_length_controlled": LengthControlledWinRate(code_sha256=digest("wins weighed by length")),
    }


def label_metrics(labels: Sequence[str], several: bool) -> dict[str, Metric]:
    """With one label for each item, the micro F1 says little more than the accuracy."""
    metrics: dict[str, Metric] = {"macro_f1": F1(average="macro", labels=list(labels))}
    if several:
        metrics["micro_f1"] = F1(average="micro", labels=list(labels))
    return metrics


def correlation_metrics() -> dict[str, Metric]:
    return {
        "kendall": Correlation(kind="kendall"),
        "spearman": Correlation(kind="spearman", on_leaderboard=False),
        "pearson": Correlation(kind="pearson", on_leaderboard=False),
        "mean": Mean(on_leaderboard=False),
    }


TEXT_METRICS: Mapping[str, Metric] = {
    "exact_match": Share(of="exact_match"),
    "numeric_match": Share(of="numeric_match"),
    "f1": mean_on(Scale(0, 1), of="f1"),
    "rouge_l": mean_on(Scale(0, 1), of="rouge_l"),
    "chrf": CorpusScore(kind="chrf"),
    "bleu": CorpusScore(kind="bleu"),
}


class Declaration(BaseModel):
    """What a reader of a run's results must know about its scores. It is saved in summary.json."""

    headline: str
    definitions: dict[str, Metric]  # These are by the metrics' names, and the headline is among them.
    higher_is_better: bool = True
    scale: Scale | None = None  # Each record's `score` lies on this.
    step: float | None = omitted_if_none()  # Scores are counted in steps of this size, where that is less than 1.
    of_pairs: bool = False  # Each score says how the answer fared against the input `baseline`.
    of_criteria: bool = False  # Each score follows from the criteria in the input `checklist`.
    grades: dict[str, float] = Field(default={}, exclude_if=lambda grades: not grades)  # Each name has its score.
    cluster_field: str | None = None  # Records that share a value of this input are not independent.
    human_field: str | None = None  # This input holds people's score for the same thing as `score`.

    @computed_field  # type: ignore[prop-decorator]
    @property
    def bounds(self) -> Bounds | None:
        return self.definitions[self.headline].bounds

    @computed_field  # type: ignore[prop-decorator]
    @property
    def display_factor(self) -> float:
        """The headline is the mean of the scores times this."""
        metric = self.definitions[self.headline]
        return metric.factor if isinstance(metric, Mean) else 1.0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def statistic(self) -> str | None:
        """How the headline follows from the records. Where it does not, two runs cannot be tested."""
        metric = self.definitions[self.headline]
        if isinstance(metric, Reported):
            return None
        return "mean" if isinstance(metric, Mean) else metric.kind

    @property
    def rating_form(self) -> RatingForm | None:
        """What people write on a sheet. There is none where the scores have no scale."""
        if not self.scale:
            return None
        if self.of_criteria:
            return RatingForm(self.scale, CRITERION_WORDS, of_criteria=True)
        return (
            RatingForm(self.scale, PAIR_WORDS, of_pairs=True) if self.of_pairs else RatingForm(self.scale, self.grades)
        )

    def cluster_of(self, record: Record) -> str:
        """Records of one cluster are one draw in an interval or a test."""
        return str(record.inputs[self.cluster_field]) if self.cluster_field else record.cluster or record.id

    def estimates(self, records: Sequence[Record], of_a_group: bool = False) -> Metrics:
        estimates = {}
        for name, metric in self.definitions.items():
            if of_a_group and not metric.by_group:
                continue
            covered = [record for record in records if metric.value(record) is not None]
            if covered and (estimate := metric.estimate(covered, list(map(self.cluster_of, covered)))):
                estimates[name] = estimate
        return estimates


def with_repeat_metrics(declared: Declaration, records: Sequence[Record], repeats: int) -> Declaration:
    """Adds `pass_at.K` and `majority_vote`, where each of an item's several answers is right or wrong."""
    is_binary = declared.statistic == "mean" and declared.scale in (None, Scale(0, 1)) and not declared.step
    scores = {record.score for record in records} - {None}
    if repeats < 2 or not (is_binary and declared.higher_is_better and scores and scores <= {0, 1}):
        return declared
    sizes = [*(2**power for power in range(1, repeats.bit_length())), repeats]
    added: dict[str, Metric] = {f"pass_at.{k}": PassAt(k=k) for k in sizes}
    if any(record.vote for record in records):
        added["majority_vote"] = MajorityVote(k=repeats)
    return declared.model_copy(update={"definitions": {**declared.definitions, **added, **declared.definitions}})
