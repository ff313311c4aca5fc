"""Coverage and false alarms of every interval and test, on seeded scores whose truth is known.

Name `means`, `raters`, `resampled` or `precision` to run only that part.
The aim is 93% to 97% coverage, and at most 6% false alarms.
"""

import sys
from collections import defaultdict
from itertools import combinations, product

import numpy as np
from scipy.special import expit

from vivid_exp.analysis.overall import mean_over_tasks
from vivid_exp.scoring.text.metrics import corpus_statistic, ngram_counts
from vivid_exp.stats.agreement import Row, agreement, with_each_left_out
from vivid_exp.stats.classification import f1_statistic
from vivid_exp.stats.corrected import Answer, correct, share_of_round
from vivid_exp.stats.correlations import correlation, with_jackknife_interval
from vivid_exp.stats.estimates import in_clusters, mean_with_interval, median_with_interval, share_with_interval
from vivid_exp.stats.paired import ALPHA, holm, paired_jackknife, paired_means, partly_paired_means
from vivid_exp.stats.preferences import bradley_terry, length_controlled_win_rate
from vivid_exp.stats.raters import krippendorffs_alpha, p_skipped_at_random
from vivid_exp.stats.resampling import bootstrap, jackknife
from vivid_exp.stats.seeds import SeedSpread, difference_with_seeds, estimate_with_seeds
from vivid_exp.stats.stopping_rules import half_width, next_size

RATED = {30: 20, 150: 50, 1636: 200}  # People rate this many of the items.
KINDS = ("skewed", "binary", "clustered")
RANDOM = np.random.default_rng(0)


class Items:
    """Items differ in ease, which skews the scores. In clusters of five, most of an item's ease is its cluster's."""

    def __init__(self, kind, n):
        self.top = 1 if kind == "binary" else 5
        self.n = n
        ease = RANDOM.beta(0.5, 1.8, n)
        clusters = np.arange(n) // 5 if kind == "clustered" else np.arange(n)
        self.ease = 0.8 * ease[clusters] + 0.2 * ease
        self.clusters = clusters.tolist()

    def scores(self, skill=1.0):
        return RANDOM.binomial(self.top, np.minimum(1, skill * self.ease)).astype(float)

    def judged(self, people, flattery=0.0):
        """The judge copies people 7 times in 10, and otherwise guesses. A share of the answers gets a point more."""
        guessed = np.where(RANDOM.random(self.n) < 0.7, people, self.scores())
        return np.minimum(self.top, guessed + (RANDOM.random(self.n) < flattery))

    def mean(self, scores, clusters=None):
        values = in_clusters(clusters or self.clusters, scores)
        return share_with_interval(values) if self.top == 1 else mean_with_interval(values, 0, self.top)

    def by_name(self, scores, part=slice(None)):
        return dict(list(enumerate(scores))[part])


def covers(estimate, truth):
    return estimate is not None and estimate.low is not None and estimate.low <= truth <= estimate.high


def of_means(kind, n, truth, median):
    items = Items(kind, n)
    a = items.scores()
    b = items.scores()
    c = items.scores()
    worse = items.scores(0.6)
    clusters = items.clusters
    top = items.top
    gaps = [paired_means(*pair, top, clusters) for pair in ((a, b), (a, c), (b, c), (a, worse))]
    yield "mean or accuracy", covers(items.mean(a), truth)
    if top > 1:
        yield "median", covers(median_with_interval(in_clusters(clusters, a), 0, top), median)
    yield "difference", covers(gaps[3].estimate, 0.4 * truth)
    yield "false alarms: one pair", gaps[0].p < ALPHA
    yield "false alarms: three runs, Holm", 3 * min(gap.p for gap in gaps[:3]) < ALPHA
    samples = items.by_name(a, slice(2 * n // 3)), items.by_name(b, slice(n // 3, n))
    yield "false alarms: different samples", partly_paired_means(*samples, dict(enumerate(clusters))).p < ALPHA
    tasks = []
    for _ in range(3):
        task = Items(kind, n)
        tasks.append(task.mean(task.scores()))
    yield "overall, three tasks", covers(mean_over_tasks(tasks, np.eye(3)), truth)
    errors = [[sum(cluster) for cluster in in_clusters(clusters, scores)] for scores in (a, b, c)]
    together = np.nan_to_num(np.corrcoef(errors)).clip(0) if np.ptp(errors, axis=1).all() else np.ones((3, 3))
    yield "overall, on the same items", covers(mean_over_tasks([*map(items.mean, (a, b, c))], together), truth)

    rated = np.isin(np.arange(n), RANDOM.choice(n, RATED[n], replace=False))

    def corrected(*runs, **options):
        """Each run is the judge's scores and people's."""
        answers = [
            [Answer(i, clusters[i], judge[i], {"rater": people[i]} if rated[i] else {}) for i in range(n)]
            for judge, people in runs
        ]
        return correct(answers, (0, top), **options)

    flattered = items.judged(a, flattery=0.3)
    yield "corrected mean", covers(corrected((flattered, a)).mean(0), truth)
    yield "rated mean", covers(corrected((flattered, a), uses_judge=False).mean(0), truth)
    fit = corrected((flattered, a), (items.judged(worse), worse), (items.judged(b), b))
    yield "corrected difference", covers(fit.difference(0, 1, n).estimate, 0.4 * truth)
    yield "false alarms: corrected", fit.difference(0, 2, n).p < ALPHA
    yield "(the biased judge alone)", paired_means(flattered, items.judged(b), top, clusters).p < ALPHA

    systems = [[items.scores(RANDOM.normal(1, 0.1)) for _ in range(3)] for _ in range(2)]
    spreads = [SeedSpread.of_means([items.by_name(run) for run in runs], dict(enumerate(clusters))) for runs in systems]
    yield (
        "system of three seeds",
        covers(estimate_with_seeds(items.mean(np.concatenate(systems[0]), clusters * 3), spreads[0]), truth),
    )
    gap = paired_means(*np.mean(systems, axis=1), top, clusters)
    yield "false alarms: two systems", difference_with_seeds(gap, spreads).p < ALPHA


def means(draws=1000):
    for kind in KINDS:
        many = Items(kind, 2_000_000)
        truth = many.top * 0.5 / 2.3
        median = np.median(many.scores())
        for n in RATED:
            yield f"{kind} {n}", (outcome for _ in range(draws) for outcome in of_means(kind, n, truth, median))


def of_raters(per_round):
    """Four runs are equally good, and the judge flatters the first. Each round brings further items."""
    items = Items("skewed", 300)
    people = [items.scores() for _ in range(4)]
    judge = [items.judged(scores, 0.3 * (run == 0)) for run, scores in enumerate(people)]
    ratings = defaultdict(dict)

    def rate(first, count, rater, runs=range(4)):
        leniency = {"strict": -0.7, "fair": 0, "lenient": 0.7}[rater]
        for item, run in product(range(first, first + count), runs):
            ratings[run, item][rater] = np.clip(round(people[run][item] + RANDOM.normal(leniency, 0.5)), 0, 5)

    def smallest_p():
        answers = [[Answer(i, i, judge[run][i], ratings.get((run, i), {})) for i in range(300)] for run in range(4)]
        fit = correct(answers, (0, 5))
        return min(holm([fit.difference(a, b, 300).p for a, b in combinations(range(4), 2)]))

    found = []
    for number in range(5):
        for place, rater in enumerate(("strict", "fair", "lenient")):
            rate((3 * number + place) * per_round // 3, per_round // 3, rater)
        found.append(smallest_p())
    yield "false alarms: unequal raters, one round", found[0] < ALPHA * share_of_round(1)
    yield "false alarms: over five rounds", any(p < ALPHA * share_of_round(n + 1) for n, p in enumerate(found))
    yield "(five rounds, each at 5%)", min(found) < ALPHA
    ratings = defaultdict(dict, {(run, item): scores for (run, item), scores in ratings.items() if item < per_round})
    rate(200, 50, "lenient", runs=(2, 3))
    yield "false alarms: a lenient rater's sheet on two runs", smallest_p() < ALPHA * share_of_round(2)


def raters(draws=1000):
    for per_round in (15, 36):
        yield f"{per_round} items a round", (outcome for _ in range(draws) for outcome in of_raters(per_round))


def sentences(count):
    """BLEU's counts for references of 15 words, and for two sets of answers that each get some of them wrong."""
    found = []
    for ease in RANDOM.beta(4, 2, count):
        words = RANDOM.integers(500, size=15).astype(str)
        answers = (" ".join(np.where(RANDOM.random(15) < ease, words, "x")) for _ in range(2))
        found.append([ngram_counts("bleu", answer, [" ".join(words)]) for answer in answers])
    return np.array(found)


def of_resampled(n, truths, texts):
    """With no `truths`, this gives each estimate itself."""
    items = Items("skewed", n)
    people = items.scores()
    names = list(map(str, range(n)))
    judge = items.judged(people, 0.3)
    other = items.judged(people, 0.3)
    rows, others = (
        [Row(name, score, (rating,)) for name, score, rating in zip(names, side, people, strict=True)]
        for side in (judge, other)
    )
    gaps = RANDOM.normal(50, 100, n).round()
    labels = RANDOM.integers(4, size=n)
    chosen = np.where(RANDOM.random(n) < 0.5, labels, RANDOM.integers(4, size=n))
    counts = texts[RANDOM.integers(len(texts), size=n)]
    won = [(RANDOM.random(n) < expit(0.3 + lead)).astype(float) for lead in (np.tanh(gaps / 100), 0, 0)]
    macro_f1 = f1_statistic(np.eye(4, dtype=bool)[labels], np.eye(4, dtype=bool)[chosen], "macro")
    bleu = [corpus_statistic("bleu", counts[:, side]) for side in range(2)]
    found = {
        **{
            name: metric
            for name, metric in agreement(rows, ("kappa", "kappa_quadratic", "kendall")).metrics.items()
            if name != "within_one"
        },
        "kendall, by jackknife": with_jackknife_interval(correlation("kendall", judge, people), names),
        "raters_alpha": krippendorffs_alpha(list(zip(people, items.scores(), strict=True)), names),
        "macro_f1": bootstrap(macro_f1, names, 2000, lambda value, _: None),
        "bleu": bootstrap(bleu[0], names, 1000, lambda value, _: None),
        "length-controlled win rate": length_controlled_win_rate(won[0], np.exp(gaps / 200).tolist(), names),
        "Bradley–Terry": bradley_terry([(0, 1)] * n + [(1, 2)] * n, np.concatenate(won[1:]), names * 2)[0],
    }
    if not truths:
        yield from ((name, estimate.value) for name, estimate in found.items())
        return
    yield from ((name, covers(estimate, truths[name])) for name, estimate in found.items())
    for name, sides in {
        "two judges": [with_each_left_out("kappa", side) for side in (rows, others)],
        "two BLEU scores": [jackknife(statistic, names) for statistic in bleu],
    }.items():
        yield f"false alarms: {name}", all(sides) and paired_jackknife(n, *sides).p < ALPHA
    yield "false alarms: skipped rows", p_skipped_at_random(judge[n // 4 :], judge[: n // 4]) < 0.03


def resampled(draws=200):
    texts = sentences(5000)
    texts = np.concatenate([texts, texts[:, ::-1]])  # The two sets of answers are then exactly as good.
    # These truths have no formula. One large sample alone may be off by enough to cost five points of coverage.
    large = [dict(of_resampled(60_000, None, texts)) for _ in range(8)]
    truths = {name: np.mean([sample[name] for sample in large]) for name in large[0]}
    for n in RATED:
        yield f"{n}", (outcome for _ in range(draws) for outcome in of_resampled(n, truths, texts))


def of_precision(kind, skill):
    items = Items(kind, 1636)
    scores = items.scores(skill)
    truth = skill * items.top * 0.5 / 2.3
    wide = 0.04 if items.top > 1 else 0.08
    for name, share in {"a wide interval": wide, "half as wide": wide / 2}.items():
        n = 0
        estimate = None
        while half_width(estimate) > share * items.top and n < items.n:
            n = next_size(n, estimate, share * items.top, items.n)
            estimate = items.mean(scores[:n], items.clusters[:n])
        yield name, covers(estimate, truth)


def precision(draws=1000):
    """Where high scores are rare, the first round is often all zeros."""
    for kind, skill in [*((kind, 1) for kind in KINDS), ("skewed", 0.02), ("binary", 0.1)]:
        yield (
            kind + (", rare" if skill < 1 else ""),
            (outcome for _ in range(draws) for outcome in of_precision(kind, skill)),
        )


def print_table(part):
    table = defaultdict(dict)
    for column, outcomes in part():
        seen = defaultdict(list)
        for name, outcome in outcomes:
            seen[name].append(outcome)
        for name, values in seen.items():
            rate = 100 * np.mean(values)
            met = rate <= 6 if name.startswith("false") else name.startswith("(") or 93 <= rate <= 97
            table[name][column] = f"{rate:.1f}" if met else f"**{rate:.1f}**"
    columns = list(dict.fromkeys(column for row in table.values() for column in row))
    for line in [
        [f"{part.__name__}, %", *columns],
        ["---"] * (len(columns) + 1),
        *([name, *(row.get(column, "") for column in columns)] for name, row in table.items()),
    ]:
        print(f"| {' | '.join(line)} |", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (means, raters, resampled, precision)}
    for chosen in sys.argv[1:] or parts:
        RANDOM = np.random.default_rng(0)
        print_table(parts[chosen])
