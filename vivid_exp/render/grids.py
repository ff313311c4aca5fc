"""A comparison as grids of cells, and the order in which every format shows them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from vivid_exp.core.text import digest
from vivid_exp.render.cells import FEW, INCOMPLETE, TIED, Cell, CellGrid, estimate_cell, p_cell
from vivid_exp.render.judge_grids import judge_grids
from vivid_exp.results.comparison import Comparison, Headline, Leaderboard, RankedRun, RunPair, System
from vivid_exp.results.numbers import number_text, rough_interval_notes
from vivid_exp.scoring.metrics import Bounds
from vivid_exp.stats.paired import ALPHA

FEW_ITEMS = 10
_MOST_PROMPTS = 4  # This many prompts stand side by side. With more, each run gets a row.
_MOST_CLAIMS = 15  # With more pairs than this, only the best's and those that people contradict are shown.
_AGAINST = ("reversed", "refuted")


@dataclass(frozen=True)
class TableGrids:
    table: Leaderboard
    systems: Sequence[System]
    pairs: Sequence[RunPair]

    @classmethod
    def of(cls, table: Leaderboard, comparison: Comparison) -> "TableGrids":
        systems = [system for system in comparison.systems if system.table == table.table]
        return cls(table, systems, [pair for pair in comparison.system_pairs if pair.table == table.table])

    @property
    def key(self) -> str:
        return f"{self.table.task}-{self.table.key}"

    @property
    def title(self) -> str:
        table = self.table
        return (
            f"{table.task}: {table.headline} and its 95% interval{f', judged by {table.judge}' if table.judge else ''}"
        )

    @property
    def is_contest(self) -> bool:
        return sum(bool(system.rank) for system in self.systems) > 1

    @property
    def notes(self) -> list[str]:
        table = self.table
        systems = self.systems
        notes = []
        if self.is_contest:
            notes += [
                f"{TIED} The best, or not told apart from it (paired test with Holm's correction, p of 0.05 or more)."
            ]
        if close := [pair.b for pair in self._against_best if pair.p < ALPHA <= pair.p_adjusted]:
            notes += [
                f"Starred although the interval of the difference excludes 0: {'; '.join(close)}. An interval is for "
                f"one pair alone, and the star allows for all {len(self.pairs)} pairs being tested."
            ]
        if any(not system.complete and not system.dropped_at for system in systems):
            notes += [f"{INCOMPLETE} Incomplete."]
        if any(system.dropped_at for system in systems):
            notes += ["A dropped run was shown worse than another at that many items. Dropped runs are in no order."]
        if seed_counts := [len(system.runs) for system in systems if len(system.runs) > 1]:
            notes += ["Runs that differ only by seed are one system, whose interval holds the spread between them."]
            notes += rough_interval_notes(min(seed_counts), "seeds")
        notes += rough_interval_notes(min((pair.n for pair in self.pairs), default=None), "items")
        return [*filter(None, [table.apart_because]), *notes, *table.notes]

    @property
    def _against_best(self) -> list[RunPair]:
        return [pair for pair in self.pairs if pair.a == self.systems[0].name and self.systems[0].rank]

    def in_order(self) -> list[CellGrid]:
        """Where people have rated, their ranking comes first."""
        return [*self.by_people(), self._ranking(), *self.further(), *self._differences(), *self._by_group()]

    def by_people(self) -> Iterator[CellGrid]:
        corrected = [(pair, pair.corrected) for pair in self.pairs if pair.corrected]
        if not corrected:
            return
        table = self.table
        bounds = self.table.bounds
        lines = [
            [
                Cell(system.name),
                Cell(str(system.corrected_rank or "-")),
                estimate_cell(system.metrics.get("corrected_mean"), bounds, best=system.corrected_rank == 1),
                estimate_cell(system.estimate, bounds),
                Cell(f"{system.rated:,}"),
                _count(system),
            ]
            for system in sorted(self.systems, key=lambda system: system.corrected_rank or len(self.systems) + 1)
        ]
        title = f"{table.task}: {table.headline} as people would give it, and its 95% interval"
        header = ["run", "rank", "corrected", "judge's", "rated", "n"]
        rough = rough_interval_notes(min(for_people.rated for _, for_people in corrected), "rated answers")
        if any("corrected_mean" in system.metrics and not system.corrected_rank for system in self.systems):
            rough.append(
                "A corrected mean without a rank is from other raters or items, and cannot be set beside the rest."
            )
        yield CellGrid(f"{self.key}-corrected", title, header, lines, rough)
        shown = [
            (pair, for_people)
            for pair, for_people in corrected
            if len(corrected) <= _MOST_CLAIMS or pair.a == self.systems[0].name or for_people.claim in _AGAINST
        ]
        lines = [
            [
                Cell(f"{pair.a} minus {pair.b}"),
                estimate_cell(pair.estimate, bounds),
                estimate_cell(for_people.estimate, bounds),
                Cell(f"{for_people.rated:,}"),
                p_cell(for_people.p_adjusted),
                Cell(claim_text(pair)),
            ]
            for pair, for_people in shown
        ]
        rounds = corrected[0][1].rounds
        notes = [f"Holm p allows for all the pairs, and for rating on after round {rounds}."]
        if len(shown) < len(corrected):
            notes.append(f"The other {len(corrected) - len(shown)} pairs are in comparison.json.")
        header = ["pair", "by the judge", "for people", "rated items", "Holm p", "finding"]
        yield CellGrid(
            f"{self.key}-claims", "The judge's differences, and whether they hold for people", header, lines, notes
        )

    def _ranking(self) -> CellGrid:
        prompts = [prompt for prompt in self.table.prompts if any(system.prompt == prompt for system in self.systems)]
        prompts = list(dict.fromkeys([*prompts, *(system.prompt for system in self.systems)]))
        if len(prompts) > _MOST_PROMPTS:
            header = ["run", self.table.headline, "n"]
            lines = [[Cell(system.name), *self._score(system)] for system in self.systems]
        else:
            by_place = {(system.model, system.prompt): system for system in self.systems}
            header = ["model", *(text for prompt in prompts for text in (prompt, "n"))]
            lines = [
                [Cell(model), *(cell for prompt in prompts for cell in self._score(by_place.get((model, prompt))))]
                for model in dict.fromkeys(system.model for system in self.systems)
            ]
        return CellGrid(self.key, self.title, header, lines, self.notes)

    def _score(self, run: RankedRun | None) -> tuple[Cell, Cell]:
        if not run:
            return Cell("-"), Cell("-")
        if run.dropped_at:
            return Cell(f"dropped at {run.dropped_at:,}"), _count(run)
        mark = TIED if run.tied_with_best and self.is_contest else ""
        if not run.complete:
            mark += INCOMPLETE
        return estimate_cell(run.estimate, self.table.bounds, mark, run.rank == 1 and self.is_contest), _count(run)

    def further(self) -> Iterator[CellGrid]:
        """Each seed's own result, corrected means that have no ranking, and the metrics beside the headline."""
        counted = {name for system in self.systems if not system.dropped_at for name in system.runs}
        table = self.table
        runs = [run for run in self.table.runs if run.name in counted]

        def cells(run: RankedRun, *names: str) -> list[Cell]:
            scales = (table.bounds if name in (table.headline, "mean", "corrected_mean") else None for name in names)
            return [_name(run), *map(estimate_cell, map(run.metrics.get, names), scales)]

        if merged := [system for system in self.systems if system.seed_sd is not None]:
            values = {
                run.name: "-" if run.value is None else number_text(run.value, table.bounds) for run in table.runs
            }
            lines = [
                [
                    _name(system),
                    Cell(", ".join(values[name] for name in system.runs)),
                    Cell(number_text(system.seed_sd or 0, table.bounds)),
                ]
                for system in merged
            ]
            yield CellGrid(
                f"{self.key}-seeds", f"{table.headline} by seed", ["system", "runs", "standard deviation"], lines
            )
        if any("corrected_mean" in run.metrics for run in runs) and not any(pair.corrected for pair in self.pairs):
            lines = [[*cells(run, table.headline, "corrected_mean"), Cell(f"{run.rated:,}")] for run in runs]
            header = ["run", "judge's mean", "corrected", "rated"]
            yield CellGrid(f"{self.key}-corrected", "The mean, corrected by people's ratings", header, lines)
        if table.scores_like_people:
            names = ["mean", "kendall", "spearman", "pearson"]
            lines = [[*cells(run, *names), Cell(f"{run.tokens['model']:,}")] for run in runs]
            yield CellGrid(f"{self.key}-scorers", "Scorers against people", ["run", *names, "tokens"], lines)
        if table.further_metrics:
            yield from self._further_metrics()

    def _further_metrics(self) -> Iterator[CellGrid]:
        metrics = self.table.further_metrics
        lines = [
            [_name(system), *(estimate_cell(system.metrics.get(name), bounds) for name, bounds in metrics.items())]
            for system in self.systems
            if not system.dropped_at
        ]
        yield CellGrid(f"{self.key}-metrics", "Further metrics", ["run", *metrics], lines)
        tested = [name for name in metrics if any(name in pair.metrics for pair in self._against_best)]
        if not tested:
            return
        lines = []
        for pair in self._against_best:
            lines.append([Cell(pair.b)])
            for name in tested:
                if gap := pair.metrics.get(name):
                    lines[-1] += [estimate_cell(gap.estimate, metrics[name]), p_cell(gap.p_adjusted)]
                else:
                    lines[-1] += [Cell("-"), Cell("-")]
        title = f"The best ({self.systems[0].name}) minus each other run, on the further metrics"
        header = ["run", *(heading for name in tested for heading in (name, "Holm p"))]
        yield CellGrid(f"{self.key}-metric-differences", title, header, lines)

    def _differences(self) -> Iterator[CellGrid]:
        names = {system.name: _name(system) for system in self.systems}
        bounds = self.table.bounds
        lines = [
            [names[pair.b], estimate_cell(pair.estimate, bounds), Cell(f"{pair.n:,}"), p_cell(pair.p_adjusted)]
            for pair in self._against_best
        ]
        if lines:
            title = f"The best ({self.systems[0].name}) minus each other run"
            yield CellGrid(f"{self.key}-differences", title, ["run", "difference", "n", "Holm p"], lines)

    def _by_group(self) -> Iterator[CellGrid]:
        table = self.table
        runs = [system for system in self.systems if not system.dropped_at]
        if not runs or runs[0].value is None:
            return

        def group_cell(run: System, headline: Headline | None) -> Cell:
            if not headline:
                return Cell("-")
            has_few = headline.scored < FEW_ITEMS * len(run.runs)
            return estimate_cell(headline.estimate, table.bounds, FEW if has_few else "")

        for group, labels in table.group_labels.items():
            found = [[run.groups.get(group, {}).get(label) for label in labels] for run in runs]
            lines = [
                [_name(run), *(group_cell(run, headline) for headline in line)]
                for run, line in zip(runs, found, strict=True)
            ]
            counts = []
            for column in zip(*found, strict=True):
                most = max((headline.total for headline in column if headline), default=0)
                counts.append(Cell(f"{most:,}"))
            notes = []
            if any(cell.mark == FEW for line in lines for cell in line):
                notes.append(f"{FEW} Fewer than {FEW_ITEMS} items.")
            title = f"{table.headline} by {group}"
            yield CellGrid(f"{self.key}-by-{group}", title, ["run", *labels], [*lines, [Cell("n"), *counts]], notes)


def claim_text(pair: RunPair) -> str:
    assert pair.corrected
    needed = pair.corrected.ratings_needed
    return {
        "holds": "holds for people",
        "reversed": "reversed for people",
        "refuted": "people refute a gap this large",
        "people_only": f"only people tell them apart: {pair.a if pair.corrected.difference > 0 else pair.b} leads",
        "not_shown": "not yet shown" + (f"; about {needed:,} more ratings" if needed else ""),
    }[pair.corrected.claim]


def _name(run: RankedRun) -> Cell:
    return Cell(run.name, "" if run.complete else INCOMPLETE)


def _count(run: RankedRun) -> Cell:
    lapses = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in run.lapses.items())
    return Cell(
        f"{run.scored:,}" + ("" if run.scored == run.total else f"/{run.total:,}"), detail=lapses and f"({lapses})"
    )


def sections(comparison: Comparison) -> list[tuple[str, CellGrid]]:
    """Each grid comes with its number."""
    found = [(f"O{number}", grid) for number, grid in enumerate(across_tables(comparison), start=1)]
    # In a sweep over judges, each judge has a table of one run, which the table of judges makes redundant.
    judged: set[int] = set()
    for subject in comparison.judges:
        if len(subject.judges) > 1:
            judged.update(judge.table for judge in subject.judges)
    for table in comparison.tables:
        first = table.runs[0]
        if table.table in judged and len(table.runs) == 1 and first.rated == first.total and not first.lapses:
            continue
        for place, grid in enumerate(TableGrids.of(table, comparison).in_order()):
            letter = chr(ord("a") + place - 1) if place else ""
            found.append((f"{table.table}{letter}", grid))
    found += [(f"J{number}", grid) for number, grid in enumerate(judge_grids(comparison), start=1)]
    label, opening = found[0]
    found[0] = (label, replace(opening, notes=[*opening.notes, *general_notes(comparison)]))
    return found


def general_notes(comparison: Comparison) -> list[str]:
    race = comparison.race
    if not race:
        return comparison.notes
    outcome = f"leads, and is not told apart from {'; '.join(race.undecided)}" if race.undecided else "is the best"
    told = (
        f"After {race.rounds} rounds, {race.best} {outcome}. The race paid for {race.spent_share:.0%} of the items, "
        f"and saved {1 - race.spent_share:.0%}. The same command without `until` pays only for the rest."
    )
    return [told, *comparison.notes]


def across_tables(comparison: Comparison) -> Iterator[CellGrid]:
    if overall := comparison.overall:
        tasks = list(overall[0].tasks)
        rows = [
            [
                Cell(system.name),
                Cell(str(system.rank)),
                estimate_cell(system, None),
                *(Cell(f"{system.tasks[task]:.3f}") for task in tasks),
            ]
            for system in overall
        ]
        title = f"Overall: the mean over {len(tasks)} tasks, each scaled from 0 to 1, and its 95% interval"
        is_rated = any(system.corrected_rank for system in comparison.systems)
        notes = (
            ["This is by the judges alone. People's ratings correct only each task's own table."] if is_rated else []
        )
        yield CellGrid(
            f"overall-{digest(sorted(tasks))[:6]}", title, ["system", "rank", "overall", *tasks], rows, notes
        )
    by_tables = defaultdict(list)
    keys = {table.table: table.key for table in comparison.tables}
    for rating in comparison.ratings:
        by_tables[tuple(rating.tables)].append(rating)
    for tables, ratings in by_tables.items():
        rows = [
            [Cell(rating.name), Cell(str(rating.rank)), estimate_cell(rating, Bounds(low=0, high=2000))]
            for rating in ratings
        ]
        key = f"{ratings[0].task}-{digest(sorted(keys[table] for table in tables))[:6]}-ratings"
        title = (
            f"{ratings[0].task}: Bradley–Terry ratings from tables {', '.join(map(str, tables))}, with 95% intervals"
        )
        yield CellGrid(key, title, ["answers", "rank", "rating"], rows)
