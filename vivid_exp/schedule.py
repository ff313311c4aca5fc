"""Carrying out runs in an order that loads each local model once, and submits all batches together."""

import asyncio
import logging
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from vivid_exp.backends.base import Backend
from vivid_exp.pipeline import INTERRUPTED
from vivid_exp.report.logs import logging_to
from vivid_exp.resources import Resources
from vivid_exp.runner import Result, Run
from vivid_exp.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _Step:
    run: Run
    backend: Backend | None  # the local one that it needs in memory
    answer: bool = True
    grade: bool = True
    batched: bool = False

    @property
    def resource(self) -> object:
        """Steps with one resource are taken in a row, or at the same time if they are batched."""
        return "batch" if self.batched else self.backend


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
                taken = _next_steps(steps)
                del steps[: len(taken)]
                for step, outcome in zip(taken, _take(taken, loop), strict=True):
                    run = step.run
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
                        steps, half_done = [], []
                    if outcome is not None:
                        yield run, outcome
        finally:
            askers = (asker for run in runs for asker in (run.model, run.judge and run.judge.asker) if asker)
            for backend in {asker.backend for asker in askers}:
                loop.run(backend.close())


def _next_steps(steps: Sequence[_Step]) -> Sequence[_Step]:
    """The first step, and with a batched one all that can wait for their batches beside it."""
    together = takewhile(lambda step: step.batched and step.answer == steps[0].answer, steps)
    return list(together) or steps[:1]


def _take(steps: Sequence[_Step], loop: asyncio.Runner) -> list[Result | Exception | None]:
    """Takes the steps at the same time. The outcome is None for a run that has another step to come."""

    async def take(step: _Step) -> Result | Exception | None:
        run = step.run
        if run.title:
            log.info("\n%s%s", run.title, "" if step.answer else " (verdicts)")
        try:
            await run.advance(step.answer, step.grade, alone=len(steps) == 1)
            return run.finish() if step.grade or run.stopped else None
        except Exception as error:
            return error

    async def take_all() -> list[Result | Exception | None]:
        tasks = [asyncio.create_task(take(step)) for step in steps]
        with suppress(asyncio.CancelledError):  # Ctrl-C reaches each run, which then writes what it has.
            await asyncio.gather(*tasks, return_exceptions=True)
        return [task.result() for task in tasks]

    with ExitStack() as logs:
        for step in steps:
            logs.enter_context(logging_to(step.run.folder / "run.log"))
        return loop.run(take_all())


def _steps(run: Run) -> list[_Step]:
    model, judge = (asker and asker.backend for asker in (run.model, run.judge and run.judge.asker))
    local = [backend if backend and backend.mode == "local" else None for backend in (model, judge)]
    batched = [bool(backend and backend.mode == "batch") for backend in (model, judge)]
    # Two local models share a device, and a batch must wait for all its requests.
    if model and judge and (all(local) or any(batched)):
        return [_Step(run, local[0], grade=False, batched=batched[0]), _Step(run, local[1], False, True, batched[1])]
    return [_Step(run, local[0] or local[1], batched=any(batched))]


def _ordered(steps: list[_Step]) -> list[_Step]:
    """A judge waits until all its answers exist. Only models that judge each other cannot all load once."""
    ordered: list[_Step] = []
    while steps:
        answered_by = {step.run: step.resource for step in steps if step.answer}
        waiting = [
            step
            for step in steps
            if not step.answer and step.run in answered_by
            if step.batched or answered_by[step.run] != step.resource
        ]
        ready = [step for step in steps if step not in waiting]
        held_up = {step.resource for step in waiting}
        resource = next((step.resource for step in ready if step.resource not in held_up), ready[0].resource)
        ordered += [step for step in ready if step.resource == resource]
        steps = [step for step in steps if step not in ordered]
    return ordered
