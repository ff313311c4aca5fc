"""The one way to execute: jobs and a launcher go in, and outcomes come out."""

import shlex
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from vivid_exp.core.errors import COMPLETE, ConfigError, RunStopped
from vivid_exp.core.files import command_name, with_our_command
from vivid_exp.core.text import printable
from vivid_exp.core.users_code import users_imports
from vivid_exp.render.console import Block, height, show
from vivid_exp.render.logs import complain, logging_to
from vivid_exp.render.summary import in_brief, print_summary
from vivid_exp.running.dry_run import Needs, estimate
from vivid_exp.running.resources import Resources
from vivid_exp.running.runner import Run
from vivid_exp.running.stages import INTERRUPTED
from vivid_exp.sweeps.early_stopping import check_stopping_rule, stop_early
from vivid_exp.sweeps.event_loop import EventLoop
from vivid_exp.sweeps.jobs import Job, Launcher, OnEnd, Outcome, Part, check_all
from vivid_exp.sweeps.schedule import advance_all
from vivid_exp.tasks.task import Task
from vivid_exp.tracking import track


def execute(
    jobs: Sequence[Job],
    launcher: Launcher,
    *,
    prints: bool = True,
    on_start: Callable[[], object] = lambda: None,
    on_end: OnEnd = lambda number, outcome: None,
) -> list[Outcome]:
    """Checks all the jobs, runs them whole or in rounds, and reports each one as it ends.

    `on_start` is called once all are checked. The outcomes are in the order of the jobs, whatever order they ran in.
    """
    outcomes: dict[int, Outcome] = {}

    def end(number: int, outcome: Outcome) -> None:
        on_end(number, outcome)  # This comes first, since Ctrl-C may follow.
        report(jobs[number], tasks[number], outcome, prints)
        outcomes[number] = outcome if len(jobs) == 1 else replace(outcome, run=None)

    with users_imports(), closing(launcher):
        tasks = launcher.check(jobs)
        if stops_early := any(job.settings.stops_early for job in jobs):
            check_stopping_rule(jobs, tasks)
        on_start()
        if stops_early:
            stop_early(jobs, tasks, launcher, end)
        else:
            launcher.run(jobs, dict.fromkeys(range(len(jobs)), Part()), end)
    return [outcomes[number] for number in range(len(jobs))]


def estimate_jobs(jobs: Sequence[Job]) -> list[dict[str, Needs]]:
    """What a dry run finds that each job would ask for, by role."""
    resources = Resources()
    with users_imports(), EventLoop() as loop:
        runs = check_all(jobs, lambda job: Run(job.settings, job.folder, resources))
        return loop.run(estimate(runs))


class ThisProcess:
    """The launcher that runs jobs here, so that they share their loaded models and their budget."""

    def __init__(self) -> None:
        self._resources = Resources()
        self._loop = EventLoop()  # There is one loop, because a running vLLM's client belongs to it.
        self._checked: dict[int, Run] = {}

    def check(self, jobs: Sequence[Job]) -> list[Task]:
        runs = check_all(jobs, lambda job: self._make_run(job, Part()))
        for job, run in zip(jobs, runs, strict=True):
            run.keep_inputs(job.settings)
        self._checked = dict(enumerate(runs))
        return [run.task for run in runs]

    def _make_run(self, job: Job, part: Part) -> Run:
        job.folder.mkdir(parents=True, exist_ok=True)
        with logging_to(job.folder / "run.log"):
            run = Run(part.of(job.settings), job.folder, self._resources, job.title)
        if job.only_rows is not None:
            run.trials = [run.trials[row] for row in job.only_rows]
            run.warnings.append("This run has only the rows that were still to fill, so MLflow does not get it.")
        return run

    def run(self, jobs: Sequence[Job], parts: Mapping[int, Part], on_end: OnEnd) -> None:
        numbers: dict[Run, int] = {}
        for number, part in parts.items():
            run = self._checked[number] if part == Part() and self._checked else self._make_run(jobs[number], part)
            if not self._checked:  # A cluster's worker runs its part at once, since the login node has checked it.
                run.keep_inputs(jobs[number].settings)
            numbers[run] = number
        has_rounds = any(job.settings.stops_early for job in jobs)
        with closing(advance_all(list(numbers), self._loop, keeps_model=has_rounds)) as ended:
            for run, saved in ended:
                if isinstance(saved, Exception):
                    on_end(numbers[run], Outcome.of_error(saved))
                    continue
                on_end(numbers[run], Outcome.of_run(saved, run.settings))
                if saved.summary.stopped == INTERRUPTED:
                    raise KeyboardInterrupt

    def close(self) -> None:
        with self._loop as loop:
            loop.run(self._resources.close())


def report(job: Job, task: Task | None, outcome: Outcome, prints: bool = True) -> None:
    """Prints a job's results, and logs them to MLflow."""
    error = outcome.error
    run = outcome.run
    settings = job.settings
    if error and prints:
        complain(error if isinstance(error, ConfigError | RunStopped) else "".join(traceback.format_exception(error)))
    if not run:
        return
    is_interrupted = run.summary.stopped == INTERRUPTED
    is_tracked = run.is_written and job.only_rows is None and not is_interrupted and bool(settings.tracking.uri)
    advice = [] if is_interrupted else _advice(job, task, outcome)
    try:
        if prints and job.title:  # The sweep's last screen has the rest.
            print(printable(f"{job.title}: {in_brief(run.summary)}"), file=sys.stderr, flush=True)
        elif prints:  # This comes before MLflow, which may be slow to answer.
            print_summary(run, lines_after=2 + is_tracked + height(advice))
            show(["", f"Results: {job.folder}"])
    finally:  # The run is logged also when its output's reader, such as `head`, has gone.
        page = track(run, settings.tracking) if is_tracked else None
    if prints and not job.title:
        show([*[f"MLflow:  {page}"] * bool(page), *advice])


def _advice(job: Job, task: Task | None, outcome: Outcome) -> Block:
    advice: Block = [f"\n{with_our_command(note)}" for note in (job.settings.note, outcome.notice) if note]
    if task and task.unjudged and outcome.status == COMPLETE:
        judge = "" if task.has_default_judge else " judge=PRESET"
        advice.append(
            f"To judge these answers: {command_name()} {shlex.quote(f'task.predictions={job.folder}')}{judge}"
        )
    return advice
