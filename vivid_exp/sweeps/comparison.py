"""Comparing the runs in folders or in a sweep, and writing the result."""

import logging
import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from vivid_exp.analysis.comparison import compare_runs
from vivid_exp.analysis.derived_runs import on_shared_items
from vivid_exp.core.errors import BAD_INPUT, FINISHED, INCOMPLETE, ConfigError
from vivid_exp.core.files import with_our_command
from vivid_exp.data.run_files import SUMMARY_FILE
from vivid_exp.models.costs import dollars
from vivid_exp.render.comparison import write_comparison
from vivid_exp.render.console import Block, height, paragraph, print_grid, show
from vivid_exp.render.grids import sections
from vivid_exp.render.screen import print_screen
from vivid_exp.results.comparison import Comparison
from vivid_exp.results.saved_run import SavedRun, load_runs
from vivid_exp.results.sweep_file import SWEEP_FILE, Sweep
from vivid_exp.sweeps.jobs import Job, Outcome, total_cost
from vivid_exp.tracking import track_all

log = logging.getLogger(__name__)
_MOST_FAILURES = 2


def compare_folders(
    folders: Sequence[Path], out: Path | None, prints: Literal["screen", "all"] | None, shared_items: bool = False
) -> Comparison:
    runs = load_runs(folders)
    sweeps = {sweep.folder: sweep for folder in folders if (sweep := Sweep.at(folder.resolve()))}
    missing = sum(
        max(0, len(sweep.content["jobs"]) - sum(run.folder.resolve().is_relative_to(folder) for run in runs))
        for folder, sweep in sweeps.items()
    )
    notes: list[str] = []
    if shared_items:
        runs, notes = on_shared_items(runs)
    out = out or Path("comparisons", f"{datetime.now():%Y-%m-%d/%H-%M-%S-%f}")
    comparison = compare_runs(runs, [*notes, *_missing_jobs_notes(missing)])
    write_comparison(comparison, runs, out)
    if prints == "screen":
        print_screen(comparison, runs, height(_where_the_rest_is(out)))
    elif prints == "all":
        show([paragraph(comparison.finding, "bold")])
        for label, grid in sections(comparison):
            print_grid(replace(grid, title=f"Table {label}. {grid.title}"))
        print()
    if prints:
        show(_where_the_rest_is(out))
    return comparison


def _where_the_rest_is(folder: Path) -> Block:
    return [
        f"Comparison: {folder}",
        "            Open report.html there. For a paper, it has leaderboard.tex, tables/ and figures/.",
    ]


def compare_sweep(sweep: Sweep, folders: Sequence[Path]) -> tuple[Comparison, list[SavedRun]]:
    """The runs whose answers the sweep has judged anew are compared too, so that both judges are shown."""
    runs = list(map(SavedRun.load, folders))
    earlier = []
    saved_answers = [run.summary.provenance.predictions for run in runs]
    for path in dict.fromkeys(answers["path"] for answers in saved_answers if answers):
        if Path(path).name != "items.jsonl":
            continue
        with suppress(ConfigError):
            source = SavedRun.load(Path(path).parent)
            if source.scores:
                earlier.append(source)
    comparison = compare_runs([*earlier, *runs], _missing_jobs_notes(len(sweep.content["jobs"]) - len(runs)))
    write_comparison(comparison, [*earlier, *runs], sweep.folder)
    return comparison, [*earlier, *runs]


def _missing_jobs_notes(jobs: int) -> list[str]:
    return [f"{jobs} of the sweep's jobs left no results, and are not shown."] if jobs else []


def end_sweep(sweep: Sweep, jobs: Sequence[Job], outcomes: Sequence[Outcome]) -> int:
    """Compare what there is, log it, list the failures, and give the exit status."""
    ended = list(zip(jobs, outcomes, strict=True))
    # A job that has failed today keeps the results that an earlier command gave it.
    with_results = [job for job, outcome in ended if outcome.folder or (job.folder / SUMMARY_FILE).is_file()]
    written = [(job.folder, job.settings.tracking) for job in with_results]
    compared = None
    try:
        compared = compare_sweep(sweep, [folder for folder, _ in written]) if written else None
    except (ConfigError, OSError) as error:
        log.warning("The runs were not compared. %s", error)
    closing = _where_the_rest_is(sweep.folder) if compared else []
    # Runs that are already logged get the comparison attached to their parent.
    closing += [f"MLflow:     {page}" for page in dict.fromkeys(page for page, _ in track_all(written))]
    closing.append(f"The sweep's new requests cost: {dollars(total_cost([outcome.usd for outcome in outcomes]))}")
    notes = [*(outcome.notice for outcome in outcomes), *(job.settings.note for job in jobs)]
    closing += map(with_our_command, filter(None, dict.fromkeys(notes)))
    failures = _failures([(job, outcome) for job, outcome in ended if outcome.status not in FINISHED], len(jobs))
    if compared:
        print_screen(*compared, height([*closing, *failures]))
    show(closing)
    if not failures:
        return max(outcome.status for outcome in outcomes)
    print(*failures, sep="\n", file=sys.stderr)
    return BAD_INPUT if all(outcome.status == BAD_INPUT for outcome in outcomes) else INCOMPLETE


def _failures(failed: Sequence[tuple[Job, Outcome]], of_jobs: int) -> list[str]:
    """Jobs that failed in the same way are listed together."""
    if not failed:
        return []
    titles_by_problem = defaultdict(list)
    for job, outcome in failed:
        titles_by_problem[outcome.problem].append(job.title)
    lines = ["", f"{len(failed)} of {of_jobs} jobs are not complete:"]
    for problem, titles in list(titles_by_problem.items())[:_MOST_FAILURES]:
        more = f", and {len(titles) - 1} more" * (len(titles) > 1)
        lines.append(str(paragraph(f"{titles[0]}{more}. {problem}", bullet="- ", most_lines=3)))
    if len(titles_by_problem) > _MOST_FAILURES:
        lines.append(f"- The others are in {SWEEP_FILE}.")
    if any(outcome.is_worth_repeating for _, outcome in failed):
        lines.append("Run the same command again: it asks only for what is missing.")
    return lines
