"""Comparing the runs in folders or in a sweep, and writing the result."""

import logging
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from vivid_exp.analysis.comparison import compare_runs
from vivid_exp.analysis.derived_runs import on_shared_items
from vivid_exp.core.errors import BAD_INPUT, FINISHED, INCOMPLETE, ConfigError
from vivid_exp.core.text import printable
from vivid_exp.data.run_files import SUMMARY_FILE
from vivid_exp.models.costs import dollars
from vivid_exp.render.comparison import SUSPECTS_FILE, write_comparison
from vivid_exp.render.leaderboard import print_comparison
from vivid_exp.results.comparison import Comparison
from vivid_exp.results.saved_run import SavedRun, load_runs
from vivid_exp.results.sweep_file import Sweep
from vivid_exp.sweeps.jobs import Job, Outcome, total_cost
from vivid_exp.tracking import track_all

log = logging.getLogger(__name__)


def compare_folders(folders: Sequence[Path], out: Path | None, show: bool, shared_items: bool = False) -> Comparison:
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
    return _compare_into(out, runs, [*notes, *_missing_jobs_notes(missing)], show)


def compare_sweep(sweep: Sweep, folders: Sequence[Path], show: bool) -> None:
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
    _compare_into(sweep.folder, [*earlier, *runs], _missing_jobs_notes(len(sweep.content["jobs"]) - len(runs)), show)


def _missing_jobs_notes(jobs: int) -> list[str]:
    return [f"{jobs} of the sweep's jobs left no results, and are not shown."] if jobs else []


def _compare_into(out: Path, runs: Sequence[SavedRun], notes: Sequence[str], show: bool) -> Comparison:
    comparison = compare_runs(runs, notes)
    write_comparison(comparison, runs, out)
    if show:
        print_comparison(comparison)
        if suspects := len(comparison.suspect_items):
            print(
                f"\n{suspects} items may have a wrong reference. They are leads to read, not findings: {SUSPECTS_FILE}"
            )
        print(f"\nComparison: {out}, with report.html, leaderboard.csv, .md and .tex, and figures/", flush=True)
    return comparison


def end_sweep(sweep: Sweep, jobs: Sequence[Job], outcomes: Sequence[Outcome]) -> int:
    """Compare what there is, log it, list the failures, and give the exit status."""
    ended = list(zip(jobs, outcomes, strict=True))
    # A job that has failed today keeps the results that an earlier command gave it.
    with_results = [job for job, outcome in ended if outcome.folder or (job.folder / SUMMARY_FILE).is_file()]
    written = [(job.folder, job.settings.tracking) for job in with_results]
    try:
        if written:
            compare_sweep(sweep, [folder for folder, _ in written], show=True)
    except (ConfigError, OSError) as error:
        log.warning("The runs were not compared. %s", error)
    track_all(written)  # Runs that are already logged get the comparison attached to their parent.
    print(f"The sweep's new requests cost: {dollars(total_cost([outcome.usd for outcome in outcomes]))}")
    for notice in filter(None, dict.fromkeys(outcome.notice for outcome in outcomes)):
        print(notice, flush=True)
    failures = [
        printable("\n    ".join([f"  {job.title}", *outcome.problem.splitlines()[:6]]))
        for job, outcome in ended
        if outcome.status not in FINISHED
    ]
    if not failures:
        return max(outcome.status for outcome in outcomes)
    print(f"\n{len(failures)} of {len(jobs)} jobs are not complete:", *failures, sep="\n", file=sys.stderr)
    if any(outcome.is_worth_repeating for outcome in outcomes if outcome.status not in FINISHED):
        print("Run the same command again: it asks only for what is missing.", file=sys.stderr)
    return BAD_INPUT if all(outcome.status == BAD_INPUT for outcome in outcomes) else INCOMPLETE
