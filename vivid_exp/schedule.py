"""Carrying out runs in an order that loads each local model once."""

import asyncio
import logging
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from vivid_exp.pipeline import INTERRUPTED
from vivid_exp.report.logs import logging_to
from vivid_exp.resources import Resources
from vivid_exp.runner import Result, Run
from vivid_exp.settings import Settings
from vivid_exp.types import Backend

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _Step:
    run: Run
    backend: Backend | None  # the local one that it needs in memory
    answer: bool = True
    grade: bool = True


def execute(settings: Settings, folder: Path) -> Result:
    run = Run(settings, folder, Resources())
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # as in a notebook, whose thread cannot run a second loop
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(_execute, run).result()
            except KeyboardInterrupt:
                run.interrupt()
                raise
    return _execute(run)


def _execute(run: Run) -> Result:
    with closing(execute_all([run])) as outcomes:
        _, outcome = next(outcomes)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def execute_all(runs: Sequence[Run]) -> Generator[tuple[Run, Result | Exception], None, None]:
    """Each run as it ends. One that fails does not stop the others; Ctrl-C does."""
    steps = _ordered([step for run in runs for step in _steps(run)])
    half_done: list[Run] = []
    with asyncio.Runner() as loop:  # one loop, because a running vLLM's client belongs to it
        try:
            while steps:
                step = steps.pop(0)
                run, outcome = step.run, _take(step, loop)
                if outcome is None:
                    half_done.append(run)
                else:
                    steps = [later for later in steps if later.run is not run]
                    half_done = [other for other in half_done if other is not run]
                # After a failure too: an engine that has died is started anew for the next run.
                failed = isinstance(outcome, Exception) or run.stopped
                if step.backend and (failed or not steps or steps[0].backend is not step.backend):
                    loop.run(step.backend.close())
                if run.stopped == INTERRUPTED:
                    for other in half_done:
                        other.stopped = INTERRUPTED
                        other.finish()
                    steps = []
                if outcome is not None:
                    yield run, outcome
        finally:
            for backend in {step.backend for run in runs for step in _steps(run) if step.backend}:
                loop.run(backend.close())


def _take(step: _Step, loop: asyncio.Runner) -> Result | Exception | None:
    """None while the run has another step to come."""
    run = step.run
    with logging_to(run.folder / "run.log"):
        if run.title:
            log.info("\n%s%s", run.title, "" if step.answer else " (verdicts)")
        try:
            loop.run(run.advance(step.answer, step.grade))
            return run.finish() if step.grade or run.stopped else None
        except Exception as error:
            return error


def _steps(run: Run) -> list[_Step]:
    askers = (run.model, run.judge.asker if run.judge else None)
    model, judge = (asker.backend if asker and asker.backend.local else None for asker in askers)
    # Two local models share a device, and a batch must wait for all its requests.
    if (model and judge) or (run.model and run.judge and run.judge.asker.backend.batched):
        return [_Step(run, model, grade=False), _Step(run, judge, answer=False)]
    return [_Step(run, model or judge)]


def _ordered(steps: list[_Step]) -> list[_Step]:
    """A judge waits until all its answers exist. Only models that judge each other cannot all load once."""
    ordered: list[_Step] = []
    while steps:
        answered_by = {step.run: step.backend for step in steps if step.answer}
        waiting = [s for s in steps if not s.answer and answered_by.get(s.run, s.backend) is not s.backend]
        ready = [step for step in steps if step not in waiting]
        held_up = {step.backend for step in waiting}
        backend = next((step.backend for step in ready if step.backend not in held_up), ready[0].backend)
        ordered += [step for step in ready if step.backend is backend]
        steps = [step for step in steps if step not in ordered]
    return ordered
