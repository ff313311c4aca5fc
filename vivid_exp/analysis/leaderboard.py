"""The leaderboard of one set of comparable runs, by run and by system."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean, median

from vivid_exp.analysis.corrections import Fit, add_corrections, fits_of
from vivid_exp.analysis.labels import Name, data_name, name_runs, origin_of
from vivid_exp.analysis.pairs import Spreads, find_pairs
from vivid_exp.analysis.people import agreement_warnings, collected
from vivid_exp.analysis.systems import duplicates, merged, seeds_that_count, systems_of, widened
from vivid_exp.results.agreement import CORRECTED
from vivid_exp.results.comparison import Headline, Leaderboard, RankedRun, RunPair, System
from vivid_exp.results.numbers import interval_text, number_text
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.summary import Tally
from vivid_exp.scoring.metrics import Bounds, Metric
from vivid_exp.stats.paired import ALPHA
from vivid_exp.stats.seeds import SeedSpread


@dataclass(frozen=True)
class Ranking:
    rows: list[RankedRun]  # These are in order, from the best down.
    runs: dict[str, SavedRun]  # These are by the rows' names, in the same order.
    pairs: list[RunPair]
    names: dict[str, tuple[Name, Name]]  # Each row's name is made of its model's and its prompt's.
    spreads: dict[str, SeedSpread]  # Only a row with several seeds has a spread in its headline.
    fits: list[Fit]  # The rows with a corrected rank are in the first.


@dataclass(frozen=True)
class Board:
    table: Leaderboard
    by_run: Ranking
    by_system: Ranking
    systems: list[System]
    pairs: list[RunPair]  # Unlike those of `by_run`, these and the table take in duplicate runs.


def make_board(runs: Sequence[SavedRun], number: int, key: str, judge: str | None, apart_because: str | None) -> Board:
    originals = duplicates(runs)
    members = [run for run in runs if run not in originals]
    names = name_runs(members)
    first = members[0].summary
    further, mixed = _further_metrics(runs)
    by_run = _rank(number, members, names, {}, further)
    alike = systems_of(members)
    by_system, systems = _systems(number, alike, by_run, further)
    rows, pairs = _with_duplicates(number, by_run, originals)
    detectable = [pair.detectable for pair in by_system.pairs if pair.detectable]
    baseline = max(members, key=lambda run: run.summary.counts.scored).summary.metrics.get("majority_baseline")
    against = f" against {first.provenance.baseline['name']}" if first.provenance.baseline else ""
    table = Leaderboard(
        table=number,
        key=key,
        apart_because=apart_because,
        task=first.provenance.task,
        data=data_name(members[0]),
        judge=judge and judge + against,
        headline=first.headline,
        higher_is_better=first.higher_is_better,
        bounds=first.bounds,
        further_metrics=further,
        scores_like_people=bool(first.human_field),
        prompts=list(dict.fromkeys(str(prompt) for _, prompt in names)),
        detectable_difference=median(detectable) if detectable else None,
        majority_baseline=baseline.value if baseline else None,
        runs=rows,
    )
    table.method_notes = _method_notes(table, by_system.pairs)
    table.notes = _notes(table, by_system, members)
    if aside := [name for name in by_run.runs if not any(name in system.runs for system in systems)]:
        reason = "each is incomplete, or repeats a seed with other replies"
        table.notes.append(f"Not counted in their systems, since {reason}: {'; '.join(aside)}.")
    if unsure := _on_unknown_versions(alike, by_run):
        table.notes.append(
            f"Taken for one model, although it cannot be told whether its address served one: {'; '.join(unsure)}. "
            "model.revision=NAME tells versions apart."
        )
    if mixed:
        table.notes.append(
            f"Not shown, since the runs' scorers differ in their code or their repeats: {', '.join(mixed)}."
        )
    if originals:
        table.notes.append(
            f"Counted once, since other runs repeat them: {', '.join(str(run.folder) for run in originals)}."
        )
    return Board(table, by_run, by_system, systems, pairs)


def _further_metrics(runs: Sequence[SavedRun]) -> tuple[dict[str, Bounds | None], list[str]]:
    """The metrics that get a column, and those that cannot, because one name stands for different code."""
    found: dict[str, list[Metric]] = defaultdict(list)
    for run in runs:
        for name, metric in run.summary.definitions.items():
            if metric.on_leaderboard and name != run.summary.headline and name in run.summary.metrics:
                found[name].append(metric)
    mixed = [
        name
        for name, metrics in found.items()
        if len({(metric.code_sha256, getattr(metric, "k", None)) for metric in metrics}) > 1
    ]
    return {name: metrics[0].bounds for name, metrics in found.items() if name not in mixed}, mixed


def _on_unknown_versions(alike: Sequence[list[SavedRun]], by_run: Ranking) -> list[str]:
    """The runs that are one system only because a version is not known."""
    unsure = set()
    for runs in alike:
        models = [origin_of(run).get("model", {}) for run in runs]
        is_partly_known = len({"version" in model for model in models}) > 1
        is_unconfirmed = any("unconfirmed" in model for model in models)
        if len(runs) > 1 and (is_partly_known or is_unconfirmed):
            unsure.update(runs)
    return [name for name, run in by_run.runs.items() if run in unsure]


def _with_duplicates(
    number: int, ranking: Ranking, originals: Mapping[SavedRun, SavedRun]
) -> tuple[list[RankedRun], list[RunPair]]:
    """A duplicate is listed after its original, and takes over that one's rank and tests, so it changes neither."""
    rows = []
    twins = {}
    for row in ranking.rows:
        original = ranking.runs[row.name]
        rows.append(row)
        twins[row.name] = row.name
        repeats = [run for run in originals if originals[run] is original]
        for count, run in enumerate(repeats, start=2):
            duplicate = _row(run, f"{row.model} #{count}", row.prompt)
            rows.append(duplicate)
            if duplicate.scored == row.scored:
                duplicate.rank, duplicate.corrected_rank = row.rank, row.corrected_rank
                duplicate.metrics |= {name: row.metrics[name] for name in CORRECTED if name in row.metrics}
                duplicate.tied_with_best = row.tied_with_best
                twins[duplicate.name] = row.name
    tested = {(pair.a, pair.b): pair for pair in ranking.pairs}
    pairs = []
    for a, b in combinations(twins, 2):
        if pair := tested.get((twins[a], twins[b])):
            pairs.append(pair.model_copy(update={"a": a, "b": b}))
        elif twins[a] == twins[b]:
            pairs += find_pairs(number, dict.fromkeys((a, b), ranking.runs[twins[a]]), {})
    return rows, pairs


def _systems(
    number: int, alike: Sequence[list[SavedRun]], by_run: Ranking, further: Collection[str]
) -> tuple[Ranking, list[System]]:
    name_of = {run: name for name, run in by_run.runs.items()}
    seeds = {}
    spreads = {}
    for runs in map(seeds_that_count, alike):
        system, spread_by_metric = merged(runs)
        seeds[system] = runs
        spreads[system] = spread_by_metric
    ranking = by_run
    if any(len(runs) > 1 for runs in alike):
        ranking = _rank(number, list(seeds), name_runs(list(seeds), by_seed=False), spreads, further)
    systems = []
    for row in ranking.rows:
        system = ranking.runs[row.name]
        runs = seeds[system]
        spread = spreads[system].get(system.summary.headline)
        seed_sd = math.sqrt(spread.variance) if spread else None
        systems.append(System(**dict(row), table=number, runs=[name_of[run] for run in runs], seed_sd=seed_sd))
    tied = {name: system.tied_with_best for system in systems for name in system.runs}
    for row in by_run.rows:  # Seeds of one system do not compete, so a run is tied with the best if its system is.
        row.tied_with_best = tied.get(row.name, row.tied_with_best) if row.rank else None
    return ranking, systems


def _rank(
    number: int,
    members: Sequence[SavedRun],
    names: Sequence[tuple[Name, Name]],
    spreads: Mapping[SavedRun, Spreads],
    further: Collection[str],
) -> Ranking:
    rows = [_row(run, str(model), str(prompt)) for run, (model, prompt) in zip(members, names, strict=True)]
    parts_of_names = {row.name: parts for row, parts in zip(rows, names, strict=True)}
    runs = {row.name: run for row, run in zip(rows, members, strict=True)}
    sign = -1 if members[0].summary.higher_is_better else 1
    keys = {row.name: sign * (row.value or 0) for row in _rankable_rows(rows, runs)}
    # A race says nothing about the order among the runs that it dropped, so they are listed by name.
    rows.sort(
        key=lambda row: (
            row.name not in keys,
            row.name if row.dropped_at else "",
            row.value is None,
            sign * (row.value or 0),
        )
    )
    runs = {row.name: runs[row.name] for row in rows}
    tested = {row.name: runs[row.name] for row in rows if not row.dropped_at}
    spreads_by_name = {name: spreads[run] for name, run in runs.items() if run in spreads}
    pairs = find_pairs(number, tested, spreads_by_name, further)
    against_best = {pair.b: pair for pair in pairs if pair.a == rows[0].name}
    for row in rows[: len(keys)]:
        row.rank = 1 + sum(key < keys[row.name] - 1e-12 for key in keys.values())
        if row.rank == 1:
            row.tied_with_best = True
        elif pair := against_best.get(row.name):
            row.tied_with_best = pair.p_adjusted >= ALPHA or sign * pair.difference > 0
    headline = members[0].summary.headline
    of_seeds = {name: by_metric[headline] for name, by_metric in spreads_by_name.items() if headline in by_metric}
    ranking = Ranking(rows, runs, pairs, parts_of_names, of_seeds, list(fits_of(list(tested.values()))))
    _correct(ranking)
    return ranking


def _correct(ranking: Ranking) -> None:
    """Gives the rows their corrected means and ranks, and the pairs their corrected differences, from the same fits."""
    bounds = next(iter(ranking.runs.values())).summary.bounds
    fits = ranking.fits
    of_seeds = {name: [spread] for name, spread in ranking.spreads.items()}
    add_corrections(ranking.pairs, ranking.runs, fits, of_seeds, collected(list(ranking.runs.values())).rounds)
    fit_of = {run: fit for fit in fits for run in fit.runs}
    for row in ranking.rows:
        run = ranking.runs[row.name]
        row.metrics = {name: metric for name, metric in row.metrics.items() if name not in CORRECTED}
        for name, metric in (fit_of[run].metrics(run) if run in fit_of else {}).items():
            row.metrics[name] = widened(metric, of_seeds.get(row.name, ()), bounds)
    # Runs in other fits had other raters or other items, so their means cannot be ranked with these.
    ranked = [row for row in ranking.rows if fits and row.rank and ranking.runs[row.name] in fits[0].runs]
    means = [row.metrics["corrected_mean"].value for row in ranked]
    if len(ranked) > 1:
        for row, mean in zip(ranked, means, strict=True):
            row.corrected_rank = 1 + sum(other > mean + 1e-6 for other in means)


def _rankable_rows(rows: Sequence[RankedRun], runs: Mapping[str, SavedRun]) -> list[RankedRun]:
    """A mean over a small sample must not outrank one over all the data. Nor may missing scores decide a rank."""

    def size(row: RankedRun) -> int:
        run = runs[row.name]
        counts_all = not run.summary.has_left_answers_out
        items = len({record.id for record in run.records if counts_all or record.is_scored})
        return min(run.summary.provenance.limit or items, items)

    def possible_range(row: RankedRun) -> tuple[float, float]:
        return (row.mean_range.low, row.mean_range.high) if row.mean_range else (row.value or 0, row.value or 0)

    rivals = [row for row in rows if row.value is not None and not row.dropped_at and (row.complete or row.mean_range)]
    fullest = max(map(size, [row for row in rivals if row.complete] or rivals), default=0)
    rivals = [row for row in rivals if size(row) == fullest]
    # A run that has left out an item which a rival has scored may have left out its hardest ones.
    scored = {unit for row in rivals for unit in runs[row.name].scores}
    rivals = [row for row in rivals if scored.isdisjoint(runs[row.name].left_out)]

    def is_clear_of_rivals(row: RankedRun) -> bool:
        low, high = possible_range(row)
        others = [possible_range(other) for other in rivals if other is not row]
        return bool(others) and all(other_high < low or high < other_low for other_low, other_high in others)

    return [row for row in rivals if row.complete or is_clear_of_rivals(row)]


def _row(run: SavedRun, model: str, prompt: str) -> RankedRun:
    summary = run.summary
    stop = run.summary.early_stop

    def headline(tally: Tally, items: int) -> Headline:
        estimate = tally.metrics.get(summary.headline)
        value, low, high = (estimate.value, estimate.low, estimate.high) if estimate else (None, None, None)
        counts = tally.counts
        return Headline(value=value, low=low, high=high, scored=counts.scored, total=counts.total, items=items)

    return RankedRun(
        **dict(headline(summary, run.scored_items)),
        name=f"{model}, {prompt}",
        model=model,
        prompt=prompt,
        folder=str(run.folder),
        complete=summary.complete,
        metrics=summary.metrics,
        rated=len({record.key for record in run.records if record.ratings and record.is_scored}),
        tokens={role: spending.tokens for role, spending in summary.usage.items()},
        mean_range=summary.mean_range,
        distribution=summary.distribution,
        groups={
            group: {label: headline(tally, run.scored_items_by_label[group, label]) for label, tally in labels.items()}
            for group, labels in summary.groups.items()
        },
        lapses={name: count for name, count in summary.lapses.items() if count},
        dropped_at=stop.n if stop and stop.reason == "dropped" else None,
    )


def _was_edited(run: SavedRun) -> bool:
    summary = run.summary
    scores = [record.score for record in run.records if record.score is not None]
    if not (summary.statistic == "mean" and summary.estimate and summary.bounds and scores):
        return False
    mean = max(summary.bounds.low, summary.display_factor * fmean(scores))
    return not math.isclose(summary.estimate.value, mean, abs_tol=1e-6)


def _method_notes(table: Leaderboard, pairs: Sequence[RunPair]) -> list[str]:
    notes = []
    if smallest := table.detectable_difference:
        items = round(median(pair.n for pair in pairs))
        notes.append(
            f"With {items:,} shared items, a true difference of {number_text(smallest, table.bounds)} between two runs "
            f"would be found 4 times in 5 (one test at the 5% level; the median over pairs)."
        )
    if table.majority_baseline is not None:
        notes.append(
            f"The majority baseline, which always gives the commonest answer, is {table.majority_baseline:.3f}."
        )
    return notes


def _notes(table: Leaderboard, ranking: Ranking, runs: Sequence[SavedRun]) -> list[str]:
    notes = [run.summary.verdict.text for run in runs if run.summary.verdict]
    rows = ranking.rows
    pairs = ranking.pairs
    if len({frozenset(ranking.runs[row.name].clusters) for row in rows if not row.dropped_at}) > 1:
        notes.append("The runs cover different samples of the data. A test pairs the items that its two runs share.")
    majority = table.majority_baseline
    if majority is not None:
        below = sum(row.value is not None and row.value <= majority for row in rows)
        notes += [f"{below} of the {len(rows)} runs do no better than the majority baseline, {majority:.3f}."] * bool(
            below
        )
    if untested := [row.name for row in rows if row.rank and row.tied_with_best is None]:
        reason = "they share too few items with it, or the metric is not a mean over items"
        notes.append(f"Not tested against the best, since {reason}: {'; '.join(untested)}.")
    judges = {name for run in runs for name in (run.summary.provenance.judge or {}).get("reported_names", ())}
    if len(judges) > 1:
        notes.append(f"The judge's replies came under several names: {', '.join(sorted(judges))}.")
    for row in rows:
        if row.complete:
            continue
        possible = f"; it could end from {interval_text(row.mean_range, table.bounds)}" if row.mean_range else ""
        state = (
            "is incomplete, but no missing score could change its rank" if row.rank else "is incomplete and has no rank"
        )
        notes.append(f"{row.name} {state}: {row.scored} of {row.total} scored{possible}.")
    smaller = [row.name for row in rows if row.complete and row.value is not None and not (row.rank or row.dropped_at)]
    if smaller:
        notes.append(f"Without a rank, because they lack items that others cover: {'; '.join(smaller)}.")
    for run in filter(_was_edited, runs):
        notes.append(f"The headline in {run.folder} is not the mean of its scores. If it was edited, use `rerun`.")
    notes += agreement_warnings(runs)
    if pairs and sum(bool(row.rated) for row in rows) > 1 and not any(pair.corrected for pair in pairs):
        notes.append(
            "No two runs were rated by one person on enough of the same random items for a corrected difference. "
            "Draw one sheet from them all. If one person filled several files, say so with `agree --rater`."
        )
    if all(row.value is None for row in rows):
        notes.append("No run here has a score to rank.")
    return notes
