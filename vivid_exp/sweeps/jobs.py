"""The command's jobs: checking them, running them in this process, and telling the user how they ended."""

import shlex
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from vivid_exp.config.settings import JudgeSettings, Settings
from vivid_exp.core.errors import BAD_INPUT, COMPLETE, INCOMPLETE, ConfigError, RunStopped
from vivid_exp.core.files import command_name
from vivid_exp.render.logs import complain, logging_to
from vivid_exp.render.summary import print_summary
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.running.default_judge import stand_in_notice
from vivid_exp.running.dry_run import estimate, print_estimates
from vivid_exp.running.resources import Resources
from vivid_exp.running.runner import Run
from vivid_exp.running.stages import INTERRUPTED
from vivid_exp.sweeps.event_loop import EventLoop
from vivid_exp.sweeps.schedule import execute_all
from vivid_exp.tracking import track

T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    settings: Settings
    folder: Path
    title: str = ""  # In a sweep, the title gives the job's number and the overrides that set it apart.


@dataclass(frozen=True)
class Part:
    """What one round of early stopping asks of a job."""

    limit: int | None
    answers_only: bool = False
    budget_usd: float | None = None  # This is for a job in a process of its own, which cannot share the sweep's.

    def of(self, settings: Settings) -> Settings:
        judge, task = (
            (JudgeSettings(), replace(settings.task, ratings=None))
            if self.answers_only
            else (settings.judge, settings.task)
        )
        return replace(settings, limit=self.limit or settings.limit, judge=judge, task=task)


@dataclass(frozen=True)
class Outcome:
    status: int
    problem: str = ""
    folder: Path | None = None  # The folder is None if the job wrote no results.
    usd: float | None = 0.0  # This is the cost of the job's new requests.
    notice: str | None = None  # The sweep's last lines repeat this.
    run: SavedRun | None = None  # Only a round of early stopping has this, since its folder may hold a later one.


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


def prepare(jobs: Sequence[Job], resources: Resources | None = None) -> list[Run]:
    shared = resources or Resources()

    def make_run(job: Job) -> Run:
        with logging_to(job.folder / "run.log"):
            return Run(job.settings, job.folder, shared, job.title)

    runs = check_all(jobs, make_run)
    for run in runs:
        run.keep_inputs()
    return runs


def dry_run(jobs: Sequence[Job]) -> int:
    resources = Resources()
    runs = check_all(jobs, lambda job: Run(job.settings, job.folder, resources))
    with EventLoop() as loop:
        print_estimates([job.title for job in jobs], loop.run(estimate(runs)))
    if jobs[0].settings.until or jobs[0].settings.precision:
        print("This is for all the items. Stopping early costs no more, and usually much less.")
    return COMPLETE


def run_here(runs: Sequence[Run], on_end: Callable[[int, Outcome], None] = lambda *_: None) -> list[Outcome]:
    """The outcomes are in the order of the runs, whatever order they ran in."""
    outcomes = {}
    with closing(execute_all(runs)) as ended:
        for run, saved in ended:
            on_end(runs.index(run), outcome_of(run.settings, saved))  # This comes first, since Ctrl-C may follow.
            outcomes[run] = _report(run, saved)
    return [outcomes[run] for run in runs]


@contextmanager
def rounds_here(jobs: Sequence[Job], resources: Resources) -> Iterator[Callable[[dict[int, Part]], dict[int, Outcome]]]:
    """Gives a function that runs one round, quietly. A local model stays loaded from one round to the next."""
    with EventLoop() as loop:

        def run_round(parts: dict[int, Part]) -> dict[int, Outcome]:
            runs = {
                Run(part.of(jobs[n].settings), jobs[n].folder, resources, jobs[n].title): n for n, part in parts.items()
            }
            outcomes = {}
            with closing(execute_all(list(runs), loop)) as ended:
                for run, saved in ended:
                    outcomes[runs[run]] = outcome_of(run.settings, saved)
                    if isinstance(saved, Exception):
                        _report(run, saved)
                    elif saved.summary.stopped == INTERRUPTED:
                        raise KeyboardInterrupt
            return outcomes

        try:
            yield run_round
        finally:
            loop.run(resources.close())


def _report(run: Run, saved: SavedRun | Exception) -> Outcome:
    if isinstance(saved, Exception):
        complain(saved if isinstance(saved, ConfigError | RunStopped) else "".join(traceback.format_exception(saved)))
        return outcome_of(run.settings, saved)
    outcome = announce(Job(run.settings, run.folder, run.title), saved)
    if saved.summary.complete and run.task.unjudged:
        judge = "" if run.task.has_default_judge else " judge=PRESET"
        print(f"To judge these answers: {command_name()} {shlex.quote(f'task.predictions={run.folder}')}{judge}")
    return outcome


def announce(job: Job, saved: SavedRun) -> Outcome:
    """Prints a run's results, and logs them to MLflow."""
    settings = job.settings
    print_summary(saved.summary, brief=bool(job.title))
    print(f"\nResults: {job.folder}", flush=True)
    if saved.summary.stopped == INTERRUPTED:
        raise KeyboardInterrupt
    if saved.is_written and (where := track(saved, settings.tracking)) and not job.title:
        print(f"MLflow:  {where}")
    if settings.note and not job.title:
        print(f"\n{settings.note.strip().replace('python run.py', command_name())}")
    if notice := stand_in_notice(settings.judge):
        print(f"\n{notice}")
    return outcome_of(settings, saved)


def outcome_of(settings: Settings, saved: SavedRun | Exception) -> Outcome:
    if isinstance(saved, Exception):
        return Outcome(BAD_INPUT if isinstance(saved, ConfigError) else INCOMPLETE, str(saved) or repr(saved))
    summary, notice = saved.summary, stand_in_notice(settings.judge)
    usd = total_cost([spending.usd_now for spending in summary.usage.values()])
    run = saved if summary.is_a_round else None
    if summary.complete:
        return Outcome(COMPLETE, "", saved.folder, usd, notice, run)
    cause = summary.stopped if isinstance(summary.stopped, str) else next(iter(summary.errors), "")
    return Outcome(
        INCOMPLETE, f"{summary.counts.scored} of {summary.counts.total} scored. {cause}", saved.folder, usd, notice, run
    )


def total_cost(amounts: Sequence[float | None]) -> float | None:
    return None if None in amounts else sum(filter(None, amounts))
