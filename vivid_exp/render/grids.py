"""A comparison as grids of cells, and the order in which every format shows them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from vivid_exp.analysis.finding import plural_of
from vivid_exp.core.text import digest
from vivid_exp.render.cells import FEW, INCOMPLETE, TIED, Cell, CellGrid, estimate_cell, p_cell
from vivid_exp.render.judge_grids import judge_grids
from vivid_exp.results.comparison import Comparison, Effect, Headline, Leaderboard, RankedRun, RunPair, System
from vivid_exp.results.numbers import number_text, rough_interval_notes
from vivid_exp.scoring.metrics import Bounds
from vivid_exp.stats.estimates import Estimate
from vivid_exp.stats.paired import ALPHA

FEW_ITEMS = 10
_MOST_PROMPTS = 4  # This many prompts stand side by side. With more, each run gets a row.
_MOST_CLAIMS = 15  # With more pairs than this, only the best's and those that people contradict are shown.
AGAINST = ("reversed", "refuted")


@dataclass(frozen=True)
class TableGrids:
    table: Leaderboard
    systems: Sequence[System]
    pairs: Sequence[RunPair]
    effects: Sequence[Effect]

    @classmethod
    def of(cls, table: Leaderboard, comparison: Comparison) -> "TableGrids":
        systems = [system for system in comparison.systems if system.table == table.table]
        pairs = [pair for pair in comparison.system_pairs if pair.table == table.table]
        return cls(table, systems, pairs, [effect for effect in comparison.effects if effect.table == table.table])

    @property
    def key(self) -> str:
        return f"{self.table.task}-{self.table.key}"

    @property
    def title(self) -> str:
        direction = "" if self.table.higher_is_better else " (lower is better)"
        return self._judged(f"{self.table.task}: {self.table.headline}{direction} and its 95% interval")

    @property
    def title_for_people(self) -> str:
        return self._judged(f"{self.table.task}: {self.table.headline} as people would give it, and its 95% interval")

    def _judged(self, title: str) -> str:
        return f"{title}, judged by {self.table.judge}" if self.table.judge else title

    @property
    def prompts(self) -> list[str]:
        """The prompts are in the order of the runs."""
        used = [system.prompt for system in self.systems]
        return list(dict.fromkeys([*(prompt for prompt in self.table.prompts if prompt in used), *used]))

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
        return [*filter(None, [table.apart_because]), *notes, *table.method_notes]

    @property
    def notes_for_people(self) -> list[str]:
        fewest = min((pair.corrected.rated for pair in self.pairs if pair.corrected), default=None)
        notes = rough_interval_notes(fewest, "rated answers")
        if any("corrected_mean" in system.metrics and not system.corrected_rank for system in self.systems):
            notes.append(
                "A corrected mean without a rank is from other raters or items, and cannot be set beside the rest."
            )
        return [*filter(None, [self.table.apart_because]), *notes]

    @property
    def _against_best(self) -> list[RunPair]:
        return [pair for pair in self.pairs if pair.a == self.systems[0].name and self.systems[0].rank]

    def in_order(self) -> list[CellGrid]:
        """Where people have rated, their ranking comes first."""
        grids = [
            *self._by_people(),
            self._ranking(),
            *(grid for grid, _ in self.by_setting()),
            *self.further(),
            *self._differences(),
            *self._by_group(),
        ]
        titled = (self.title, self.title_for_people)
        return [grid if grid.title in titled else replace(grid, title=self._judged(grid.title)) for grid in grids]

    def _by_people(self) -> Iterator[CellGrid]:
        corrected = [(pair, pair.corrected) for pair in self.pairs if pair.corrected]
        if not corrected:
            return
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
        header = ["run", "rank", "corrected", "judge's", "rated", "n"]
        yield CellGrid(f"{self.key}-corrected", self.title_for_people, header, lines, self.notes_for_people)
        shown = [
            (pair, for_people)
            for pair, for_people in corrected
            if len(corrected) <= _MOST_CLAIMS or pair.a == self.systems[0].name or for_people.claim in AGAINST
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
        prompts = self.prompts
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
        return CellGrid(self.key, self.title, header, lines, [*self.notes, *self.table.notes])

    def _score(self, run: RankedRun | None) -> tuple[Cell, Cell]:
        return (self.score_cell(run), _count(run)) if run else (Cell("-"), Cell("-"))

    def score_cell(self, run: RankedRun) -> Cell:
        if run.dropped_at:
            return Cell(f"dropped at {run.dropped_at:,}")
        mark = TIED if run.tied_with_best and self.is_contest else ""
        if not run.complete:
            mark += INCOMPLETE
        return estimate_cell(run.estimate, self.table.bounds, mark, run.rank == 1 and self.is_contest)

    def by_setting(self) -> Iterator[tuple[CellGrid, list[Estimate]]]:
        """Each grid comes with its rows' scores. With one setting alone, the ranking says it all."""
        table = self.table
        for effect in filter(lambda effect: effect.over, self.effects):
            for_people = all(value.corrected for value in effect.values)
            best, *others = effect.in_order(for_people, table.higher_is_better)
            lines = []
            scores = [value.score(for_people) for value in (best, *others)]
            for value, score in zip((best, *others), scores, strict=True):
                mean = estimate_cell(score, table.bounds, best=value is best)
                lines.append([Cell(value.name), mean, Cell(""), Cell(""), Cell("")])
                if lead := effect.lead(best.name, value.name, for_people):
                    gap = estimate_cell(lead.estimate, table.bounds)
                    lines[-1][2:] = [gap, Cell(f"{lead.holds_in} of {lead.of}"), p_cell(lead.p_adjusted)]
            over = plural_of(effect.over)
            title = f"{table.headline}{' for people' * for_people} by {effect.setting}, averaged over the {over}"
            header = [effect.setting, table.headline, "the best minus it", f"holds for {over}", "Holm p"]
            notes = [f"Left out, for want of a complete run: {'; '.join(effect.left_out)}."] * bool(effect.left_out)
            if not effect.pairs:
                notes.append(
                    "There is no test, since the runs differ in their items, or their means are clipped or untestable."
                )
            yield CellGrid(f"{self.key}-effect-of-{effect.setting}", title, header, lines, notes), scores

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
            yield from self.further_metrics()

    def further_metrics(self) -> Iterator[CellGrid]:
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

        def group_cell(headline: Headline | None) -> Cell:
            if not headline:
                return Cell("-")
            return estimate_cell(headline.estimate, table.bounds, FEW if headline.items < FEW_ITEMS else "")

        for group, labels in table.group_labels.items():
            found = [[run.groups.get(group, {}).get(label) for label in labels] for run in runs]
            lines = [
                [_name(run), *(group_cell(headline) for headline in line)]
                for run, line in zip(runs, found, strict=True)
            ]
            counts = []
            for column in zip(*found, strict=True):
                most = max((headline.items for headline in column if headline), default=0)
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
    of_race = [f"{comparison.finding} The same command without `until` pays only for the rest."]
    return [*of_race, *comparison.notes] if comparison.race else comparison.notes


def _judges_of(numbers: Iterable[int], comparison: Comparison) -> str:
    """The end of a title, which names the judges of these tables."""
    judges = dict.fromkeys(filter(None, (comparison.tables[number - 1].judge for number in numbers)))
    return f", judged by {'; '.join(judges)}" if judges else ""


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
        title += _judges_of(comparison.overall_tables.values(), comparison)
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
        yield CellGrid(key, title + _judges_of(tables, comparison), ["answers", "rank", "rating"], rows)
