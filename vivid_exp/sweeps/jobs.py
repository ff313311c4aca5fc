"""The command's jobs: checking them, running them in this process, and telling the user how they ended."""

import logging
import shlex
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import BAD_INPUT, COMPLETE, INCOMPLETE, ConfigError, RunStopped
from vivid_exp.core.files import command_name
from vivid_exp.core.text import printable
from vivid_exp.models.costs import dollars
from vivid_exp.render.logs import complain, logging_to
from vivid_exp.render.summary import print_summary
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.sweep_file import Sweep
from vivid_exp.running.default_judge import stand_in_notice
from vivid_exp.running.dry_run import estimate, print_estimates
from vivid_exp.running.resources import Resources
from vivid_exp.running.runner import Run
from vivid_exp.running.stages import INTERRUPTED
from vivid_exp.sweeps.comparing import compare_into
from vivid_exp.sweeps.event_loop import EventLoop
from vivid_exp.sweeps.schedule import execute_all
from vivid_exp.tracking import track, track_all

T = TypeVar("T")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    settings: Settings
    folder: Path
    title: str = ""  # In a sweep, the title gives the job's number and the overrides that set it apart.


@dataclass(frozen=True)
class Outcome:
    status: int
    problem: str = ""
    folder: Path | None = None  # The folder is None if the job wrote no results.
    usd: float | None = 0.0  # This is the cost of the job's new requests.
    notice: str | None = None  # The sweep's last lines repeat this.


def check_all(jobs: Sequence[Job], check: Callable[[Job], T]) -> list[T]:
    """Check every job, and raise one ConfigError that lists all the bad ones."""
    checked, titles = [], dict[str, list[str]]()
    for job in jobs:
        try:
            checked.append(check(job))
        except ConfigError as error:
            titles.setdefault(str(error), []).append(job.title)
    if not titles:
        return checked
    if len(jobs) == 1:
        raise ConfigError(*titles)
    reports = [
        "\n".join([*own[:4], *([f"and {len(own) - 4} more"] if own[4:] else []), why]) for why, own in titles.items()
    ]
    heading = f"{len(jobs) - len(checked)} of {len(jobs)} jobs cannot run, so none was started."
    raise ConfigError("\n\n".join([heading, *reports]))


def prepare(jobs: Sequence[Job]) -> list[Run]:
    resources = Resources()

    def make_run(job: Job) -> Run:
        with logging_to(job.folder / "run.log"):
            return Run(job.settings, job.folder, resources, job.title)

    return check_all(jobs, make_run)


def dry_run(jobs: Sequence[Job]) -> int:
    resources = Resources()
    runs = check_all(jobs, lambda job: Run(job.settings, job.folder, resources))
    with EventLoop() as loop:
        print_estimates([job.title for job in jobs], loop.run(estimate(runs)))
    return COMPLETE


def run_here(runs: Sequence[Run]) -> list[Outcome]:
    """The outcomes are in the order of the runs, whatever order they ran in."""
    with closing(execute_all(runs)) as ended:
        outcomes = {run: _report(run, saved) for run, saved in ended}
    return [outcomes[run] for run in runs]


def _report(run: Run, saved: SavedRun | Exception) -> Outcome:
    if isinstance(saved, Exception):
        expected = isinstance(saved, ConfigError | RunStopped)
        complain(saved if expected else "".join(traceback.format_exception(saved)))
        return Outcome(BAD_INPUT if isinstance(saved, ConfigError) else INCOMPLETE, str(saved) or repr(saved))
    summary, settings = saved.summary, run.settings
    print_summary(summary, brief=bool(run.title))
    print(f"\nResults: {run.folder}", flush=True)
    if summary.stopped == INTERRUPTED:
        raise KeyboardInterrupt
    if (where := track(saved, settings.tracking)) and not run.title:
        print(f"MLflow:  {where}")
    if summary.complete and not run.task.scorer.gives_scores:
        task = "" if settings.task.source == "vivid_explain" else f" {shlex.quote(f'task={settings.task.source}')}"
        judge = "" if run.task.has_default_judge else " judge=PRESET"
        print(f"To judge these answers: {command_name()}{task} task.predictions={run.folder}{judge}")
    if settings.note and not run.title:
        print(f"\n{settings.note.strip().replace('python run.py', command_name())}")
    if notice := stand_in_notice(settings.judge):
        print(f"\n{notice}")
    usd = _sum([spending.now.usd for spending in summary.usage.values()])
    if summary.complete:
        return Outcome(COMPLETE, "", run.folder, usd, notice)
    cause = summary.stopped or next(iter(summary.errors), "")
    return Outcome(
        INCOMPLETE, f"{summary.counts.scored} of {summary.counts.total} scored. {cause}", run.folder, usd, notice
    )


def end_sweep(sweep: Sweep, jobs: Sequence[Job], outcomes: Sequence[Outcome]) -> int:
    """Compare what there is, log it, list the failures, and give the exit status."""
    written = [
        (outcome.folder, job.settings.tracking) for job, outcome in zip(jobs, outcomes, strict=True) if outcome.folder
    ]
    failures = list(_failures(jobs, outcomes))
    try:
        sweep.end([(outcome.problem or None, outcome.folder) for outcome in outcomes])
        if written:
            runs = [*_judged_before(jobs), *(SavedRun.load(folder) for folder, _ in written)]
            compare_into(sweep.folder, runs, missing=len(jobs) - len(written), show=True)
    except (ConfigError, OSError) as error:
        log.warning("The runs were not compared. %s", error)
    track_all(written)  # Runs that are already logged get the comparison attached to their parent.
    print(f"The sweep's new requests cost: {dollars(_sum([outcome.usd for outcome in outcomes]))}")
    for notice in filter(None, dict.fromkeys(outcome.notice for outcome in outcomes)):
        print(notice, flush=True)
    if not failures:
        return COMPLETE
    print(f"\n{len(failures)} of {len(jobs)} jobs are not complete:", *failures, sep="\n", file=sys.stderr)
    print("Run the same command again: it asks only for what is missing.", file=sys.stderr)
    return BAD_INPUT if all(outcome.status == BAD_INPUT for outcome in outcomes) else INCOMPLETE


def _sum(amounts: Sequence[float | None]) -> float | None:
    return None if None in amounts else sum(filter(None, amounts))


def _judged_before(jobs: Sequence[Job]) -> list[SavedRun]:
    """The runs whose answers these jobs judge anew, so that the comparison shows both judges."""
    sources = dict.fromkeys(
        Path(job.settings.task.predictions).expanduser() for job in jobs if job.settings.task.predictions
    )
    return [run for path in sources if (path / "summary.json").is_file() and (run := SavedRun.load(path)).scores]


def _failures(jobs: Sequence[Job], outcomes: Sequence[Outcome]) -> Iterator[str]:
    for job, outcome in zip(jobs, outcomes, strict=True):
        if outcome.status != COMPLETE:
            yield printable(f"  {job.title}\n    " + "\n    ".join(outcome.problem.splitlines()[:6]))
