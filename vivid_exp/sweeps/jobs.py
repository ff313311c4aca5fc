"""A command's jobs, what a launcher is asked to do with them, and how each one ends."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, Self, TypeVar

from vivid_exp.config.settings import JudgeSettings, Settings
from vivid_exp.core.errors import BAD_INPUT, COMPLETE, INCOMPLETE, WORSE, ConfigError
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.running.default_judge import stand_in_notice
from vivid_exp.tasks.task import Task

T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    settings: Settings
    folder: Path
    title: str = ""  # In a sweep, the title gives the job's number and the overrides that set it apart.
    only_rows: Sequence[int] | None = None  # A job that fills a half-finished file asks only about these rows.


@dataclass(frozen=True)
class Part:
    """What one round of early stopping asks of a job. By default, it is the whole job."""

    limit: int | None = None
    answers_only: bool = False
    budget_usd: float | None = None  # This is for a job in a process of its own, which cannot share the sweep's.

    def of(self, settings: Settings) -> Settings:
        if self == Part():
            return settings
        settings = replace(settings, limit=self.limit or settings.limit)
        if self.answers_only:
            settings = replace(settings, judge=JudgeSettings(), task=replace(settings.task, ratings=None, scorers=[]))
        return settings if self.budget_usd is None else replace(settings, budget_usd=self.budget_usd)


@dataclass(frozen=True)
class Outcome:
    status: int
    problem: str = ""
    folder: Path | None = None  # The folder is None if the job has no results.
    usd: float | None = 0.0  # This is the cost of the job's new requests.
    notice: str | None = None  # The sweep's last lines repeat this.
    is_worth_repeating: bool = True  # The same command would not mend a job whose verdicts stay unreadable.
    run: SavedRun | None = None  # A sweep drops this once it has reported the job, to free the memory.
    error: Exception | None = None  # This has ended a job in this process, before it had results.

    @classmethod
    def of_error(cls, error: Exception) -> Self:
        status = BAD_INPUT if isinstance(error, ConfigError) else INCOMPLETE
        return cls(status, str(error) or repr(error), error=error)

    @classmethod
    def of_run(cls, run: SavedRun, settings: Settings) -> Self:
        summary = run.summary
        usd = total_cost([spending.usd_now for spending in summary.usage.values()])
        problem = ""
        if not summary.complete:
            cause = summary.stopped if isinstance(summary.stopped, str) else next(iter(summary.errors), "")
            problem = f"{summary.counts.scored} of {summary.counts.total} scored. {cause}"
        status = COMPLETE if summary.complete else INCOMPLETE
        if summary.complete and summary.verdict and summary.verdict.passed is False:
            status = WORSE
        return cls(
            status, problem, run.folder, usd, stand_in_notice(settings.judge), not summary.has_many_unreadable, run
        )


OnEnd = Callable[[int, Outcome], None]  # This gets a job's number and its outcome.


class Launcher(Protocol):
    """Where jobs are run: in this process, or on a cluster."""

    def check(self, jobs: Sequence[Job]) -> list[Task]:
        """Raises ConfigError if any job cannot run. Nothing is loaded or sent."""

    def run(self, jobs: Sequence[Job], parts: Mapping[int, Part], on_end: OnEnd) -> None:
        """Runs the parts, which are by their jobs' numbers. Ctrl-C raises KeyboardInterrupt."""

    def close(self) -> None: ...


def check_all(jobs: Sequence[Job], check: Callable[[Job], T]) -> list[T]:
    """Checks every job, and raises one ConfigError that lists all the bad ones."""
    checked = []
    titles_by_problem: dict[str, list[str]] = {}
    for job in jobs:
        try:
            checked.append(check(job))
        except ConfigError as error:
            titles_by_problem.setdefault(str(error), []).append(job.title)
    if not titles_by_problem:
        return checked
    if len(jobs) == 1:
        raise ConfigError(*titles_by_problem)
    reports = [f"{len(jobs) - len(checked)} of {len(jobs)} jobs cannot run, so none was started."]
    for problem, titles in titles_by_problem.items():
        shown = titles if len(titles) <= 4 else [*titles[:4], f"and {len(titles) - 4} more"]
        reports.append("\n".join([*shown, problem]))
    raise ConfigError("\n\n".join(reports))


def total_cost(amounts: Sequence[float | None]) -> float | None:
    return None if None in amounts else sum(filter(None, amounts))
