"""The means that people would have given to several runs, from their ratings of a random part of the answers.

One fit gives every mean and every difference, so none can contradict another. docs/statistics.md gives the method.
A block is one rater's ratings of the answers to one item. The fit has two steps:

1. Within the blocks, the ratings are regressed on the run and on the judge's score. So a rater's strictness and an
   item's difficulty cannot favour a run.
2. What is left of each block is regressed on its rater, and on the judge's mean score for its item.

A run's mean is that of the fit's predictions for all its answers. For one run and one rater, this is
prediction-powered inference with power tuning (PPI++; Angelopoulos, Duchi and Zrnic, 2023).
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from vivid_exp.stats.estimates import Estimate, t_quantile, without_variation
from vivid_exp.stats.paired import ALPHA, POWER, Difference, by_students_t
from vivid_exp.stats.resampling import MOST_BLOCKS, Counts, Numbers, jackknife_error, ratio, sums_by

FEWEST_RATED = 10


class Answer(NamedTuple):
    item: Hashable
    cluster: Hashable
    judge: float
    ratings: Mapping[str, float]  # These are by rater. Only an answer that was drawn at random has any.
    by_rule: bool = False  # People would not dispute its score, as for a blank.


def share_of_round(number: int) -> float:
    """The share of the risk that a round of ratings may take. The shares of all the rounds add up to under 1."""
    return 0.6 / number**2


def linked_runs(runs: Sequence[Sequence[Answer]]) -> list[list[int]]:
    """The places of the runs that can share a fit, the largest set first. A run with few ratings is in none."""
    blocks = [{(answer.cluster, answer.item, rater) for answer in run for rater in answer.ratings} for run in runs]

    def are_linked(one: int, other: int) -> bool:
        return len({cluster for cluster, _, _ in blocks[one] & blocks[other]}) >= FEWEST_RATED

    sets: list[list[int]] = []
    for place in range(len(runs)):
        if are_linked(place, place):
            joined = [members for members in sets if any(are_linked(place, other) for other in members)]
            sets = [members for members in sets if members not in joined]
            sets.append(sorted([place, *(other for members in joined for other in members)]))
    return sorted(sets, key=len, reverse=True)


@dataclass(frozen=True)
class Correction:
    means: Numbers  # Each run has a column. The first row is the fit's, and each further one leaves some clusters out.
    rated: Sequence[int]  # For each run, this many of its clusters are rated.
    bounds: tuple[float, float]
    slope: float  # Within a block, people's rating rises by this much with each point of the judge's.
    exact_means: bool  # The fit matches every rating. Seeing no disagreement is no proof that there is none.
    exact_differences: bool

    def mean(self, run: int) -> Estimate:
        value, *each_left_out = self.means[:, run].tolist()
        margin = t_quantile(max(1, self.rated[run] - 2)) * jackknife_error(each_left_out)
        found = Estimate(value=value, low=value - margin, high=value + margin).within(*self.bounds)
        if self.exact_means:
            unseen = without_variation(found.value, self.rated[run], *self.bounds)
            found = found.spanning(unseen.low, unseen.high)
        return found

    def averaged(self, groups: Sequence[Sequence[int]]) -> "Correction":
        """The correction of each group's mean over its runs."""
        means = np.stack([self.means[:, list(runs)].mean(axis=1) for runs in groups], axis=1)
        return replace(self, means=means, rated=[min(self.rated[run] for run in runs) for runs in groups])

    def difference(self, a: int, b: int, n: int) -> Difference:
        """The mean of `a` minus that of `b`, as those two are shown. The runs share `n` items."""
        rated = min(self.rated[a], self.rated[b])
        value = self.mean(a).value - self.mean(b).value
        error = jackknife_error((self.means[1:, a] - self.means[1:, b]).tolist())
        gap = by_students_t(n, value, max(error, 1e-12), rated - 1, "prediction-powered")
        if abs(value) < 1e-9:
            gap.p = 1.0
        if self.exact_differences or error < 1e-9:
            width = self.bounds[1] - self.bounds[0]
            unseen = without_variation(value, rated, -width, width)
            ends = gap.estimate.spanning(unseen.low, unseen.high)
            gap.low, gap.high = ends.low, ends.high
            if (ends.low or 0) <= 0 <= (ends.high or 0):  # The test must follow the wider interval.
                gap.p = max(gap.p, ALPHA)
        return gap


def rated_needed(gap: Difference, rated: int, of_items: float, alpha: float) -> int | None:
    """How many rated items would tell a true difference of this size from 0, 4 times in 5.

    `of_items` is the part of the error that no rating removes. None if all the items are too few.
    """
    allowed_variance = (gap.difference / (t_quantile(1000, 1 - alpha / 2) + t_quantile(1000, POWER))) ** 2
    if allowed_variance <= of_items**2:
        return None
    needed = max(math.ceil(rated * (gap.error**2 - of_items**2) / (allowed_variance - of_items**2)), rated + 1)
    return needed if needed <= gap.n else None


def correct(runs: Sequence[Sequence[Answer]], bounds: tuple[float, float], uses_judge: bool = True) -> Correction:
    """The runs must be one of the sets that `linked_runs` gives."""
    table = _Table(runs, uses_judge)
    within, unexplained_blocks, within_residuals = _fit_within_blocks(table)
    intercept, slope, block_residuals = _fit_between_blocks(table, unexplained_blocks)

    rateable = table.totals(table.is_rateable)
    predicted = (
        table.totals(table.judge * ~table.is_rateable)
        + (intercept[:, None] + within[:, :-1]) * rateable
        + within[:, -1:] * table.totals(table.predictor * table.is_rateable)
        + slope[:, None] * table.totals(table.item_predictor[table.item] * table.is_rateable)
    )
    # The items that a run has answered may be easier than the others, in a way that the judge does not see.
    weights = table.block_weights
    predicted += rateable * ratio((weights * block_residuals) @ table.answered, weights @ table.answered, 0)

    exact_differences = bool(np.abs(within_residuals).max() < 1e-5)
    return Correction(
        means=ratio(predicted, table.totals(np.ones(len(table.run))), 0),
        rated=[len({answer.cluster for answer in run if answer.ratings}) for run in runs],
        bounds=bounds,
        slope=float(within[0, -1]),
        exact_means=exact_differences and bool(np.abs(block_residuals[0]).max() < 1e-5),
        exact_differences=exact_differences,
    )


def _numbered(names: Iterable[Hashable]) -> Counts:
    numbers: dict[Hashable, int] = defaultdict(lambda: len(numbers))
    return np.array([numbers[name] for name in names])


class _Table:
    """The answers, their ratings and the ratings' blocks, as arrays.

    The errors come from a jackknife over parts of the clusters, and all its fits are made at once. So an array of
    results has a row for the whole fit, and then one for each part that is left out.
    """

    def __init__(self, runs: Sequence[Sequence[Answer]], uses_judge: bool) -> None:
        answers = [answer for run in runs for answer in run]
        self.runs = len(runs)
        self.run = np.repeat(np.arange(len(runs)), [len(run) for run in runs])
        self.item = _numbered(answer.item for answer in answers)
        self.judge = np.array([answer.judge for answer in answers], float)
        self.predictor = self.judge * uses_judge
        self.is_rateable = np.array([not answer.by_rule for answer in answers])
        sizes = np.bincount(self.item, self.is_rateable).astype(float)
        self.item_predictor = ratio(np.bincount(self.item, self.predictor * self.is_rateable).astype(float), sizes, 0)

        # The rated clusters come first, so that they are spread evenly over the parts.
        rated = {answer.cluster for answer in answers if answer.ratings}
        in_order = sorted({answer.cluster for answer in answers}, key=lambda name: (name not in rated, str(name)))
        part_of = {cluster: place % MOST_BLOCKS for place, cluster in enumerate(in_order)}
        self.part = np.array([part_of[answer.cluster] for answer in answers])
        self.parts = int(self.part.max()) + 1

        ratings = [(place, *rating) for place, answer in enumerate(answers) for rating in answer.ratings.items()]
        self.rated_answer = np.array([place for place, _, _ in ratings])
        self.rating = np.array([score for _, _, score in ratings], float)
        self.block = _numbered((self.item[place], rater) for place, rater, _ in ratings)
        first_rating = np.unique(self.block, return_index=True)[1]
        self.block_rater = _numbered(rater for _, rater, _ in ratings)[first_rating]
        self.block_item = self.item[self.rated_answer[first_rating]]
        # An item counts once, however many people have rated it.
        self.block_weight = 1 / np.bincount(self.block_item)[self.block_item]
        is_kept = self.part[self.rated_answer[first_rating]] != np.arange(-1, self.parts)[:, None]
        self.block_weights = is_kept * self.block_weight

        answered = np.zeros((len(sizes), self.runs))
        answered[self.item[self.is_rateable], self.run[self.is_rateable]] = 1
        self.answered = answered[self.block_item]  # This says, for each block, which runs have answered its item.

    def totals(self, values: Numbers) -> Numbers:
        """Each run's sum of its answers' values."""
        by_part = np.bincount(self.part * self.runs + self.run, values, self.parts * self.runs)
        return _with_each_part_left_out(by_part.reshape(self.parts, self.runs).astype(float))


def _with_each_part_left_out(by_part: Numbers) -> Numbers:
    total = by_part.sum(axis=0)
    return np.array([total, *(total - by_part)])


def _fit_within_blocks(table: _Table) -> tuple[Numbers, Numbers, Numbers]:
    """The runs' effects and then the judge's slope; each block's mean rating without those; and the residuals."""
    answers = table.rated_answer
    columns = np.column_stack([np.eye(table.runs)[table.run[answers]], table.predictor[answers], table.rating])
    sizes = np.bincount(table.block)
    block_means = (sums_by(table.block, columns.T, len(sizes)) / sizes).T
    centred = columns - block_means[table.block]
    weighted = centred * table.block_weight[table.block, None]
    parts = table.part[answers]
    products = _with_each_part_left_out(
        np.array([weighted[parts == part].T @ centred[parts == part] for part in range(table.parts)])
    )
    # The runs' effects are made to sum to 0. Where the judge's scores only tell the runs apart, the slope gives way.
    constraints = np.diag([*[1e-9] * table.runs, 1e-6])
    constraints[:-1, :-1] += 1
    effects = np.linalg.solve(products[:, :-1, :-1] + constraints, products[:, :-1, -1:])[:, :, 0].astype(float)
    return effects, block_means[:, -1] - effects @ block_means[:, :-1].T, centred[:, -1] - centred[:, :-1] @ effects[0]


def _fit_between_blocks(table: _Table, levels: Numbers) -> tuple[Numbers, Numbers, Numbers]:
    """The intercept of the raters together, the slope on the judge's mean for the item, and the residuals."""
    weights, raters = table.block_weights, table.block_rater
    sizes = sums_by(raters, weights, raters.max() + 1)
    predictor = np.broadcast_to(table.item_predictor[table.block_item], levels.shape)
    mean_level, mean_predictor = (
        ratio(sums_by(raters, weights * values, sizes.shape[1]), sizes, 0) for values in (levels, predictor)
    )
    y, x = levels - mean_level[:, raters], predictor - mean_predictor[:, raters]
    slope = ratio((weights * x * y).sum(axis=1), (weights * x * x).sum(axis=1), 0)
    shares = sizes[0] * (sizes > 0)  # Each rater counts by the items rated, and that stays so when a part is left out.
    intercept = ratio((shares * (mean_level - slope[:, None] * mean_predictor)).sum(axis=1), shares.sum(axis=1), 0)
    return intercept, slope, y - slope[:, None] * x
