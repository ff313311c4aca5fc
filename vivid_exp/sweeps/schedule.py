"""Carrying out runs in an order that loads each local model once, and submits all batches together."""

import asyncio
import logging
from collections.abc import Generator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import takewhile

from vivid_exp.models.backend import Backend
from vivid_exp.render.logs import logging_to
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.running.runner import Run
from vivid_exp.running.stages import INTERRUPTED, stages_of
from vivid_exp.sweeps.event_loop import EventLoop

log = logging.getLogger(__name__)
_Outcome = SavedRun | Exception


@dataclass(frozen=True, eq=False)
class _Step:
    """One or both stages of a run."""

    run: Run
    stages: tuple[str, ...]
    backends: tuple[Backend, ...]
    is_first: bool = True
    is_last: bool = True

    @property
    def local(self) -> Backend | None:
        """The step needs this backend in memory."""
        return next((backend for backend in self.backends if backend.mode == "local"), None)

    @property
    def batched(self) -> bool:
        return any(backend.mode == "batch" for backend in self.backends)

    @property
    def resource(self) -> object:
        """Steps with one resource are taken in a row, or at the same time if they are batched."""
        return "batch" if self.batched else self.local


def advance_all(runs: Sequence[Run], loop: EventLoop, keeps_model: bool) -> Generator[tuple[Run, _Outcome], None, None]:
    """Gives each run as it ends. One that fails does not stop the others, but Ctrl-C does.

    With `keeps_model`, a local model that is the only one stays loaded, and the caller closes it.
    """
    steps = _ordered([step for run in runs for step in _steps(run)])
    half_done: list[Run] = []
    local = {step.local for step in steps} - {None}
    kept = local if keeps_model and len(local) == 1 else set()
    try:
        while steps:
            taken = list(takewhile(lambda step: step.batched and step.stages == steps[0].stages, steps)) or steps[:1]
            del steps[: len(taken)]
            for step, outcome in zip(taken, _run_together(taken, loop), strict=True):
                run = step.run
                if outcome is None:
                    half_done.append(run)
                else:
                    steps[:] = [later for later in steps if later.run is not run]
                    half_done = [other for other in half_done if other is not run]
                # A backend is closed after a failure too, so that an engine that has died is started anew.
                failed = isinstance(outcome, Exception) or run.stopped
                is_needed = step.local in kept or (steps and steps[0].local is step.local)
                if step.local and (failed or not is_needed):
                    loop.run(step.local.close())
                if run.stopped == INTERRUPTED:
                    steps.clear()
                    while half_done:
                        half_done[-1].stopped = INTERRUPTED
                        half_done.pop().finish()
                if outcome is not None:
                    yield run, outcome
    finally:
        for backend in {model.backend for run in runs for model in run.models.values()} - kept:
            loop.run(backend.close())


def _run_together(steps: Sequence[_Step], loop: EventLoop) -> list[_Outcome | None]:
    """Takes the steps at the same time. The outcome is None for a run that has another step to come."""

    async def advance() -> list[asyncio.Task[None]]:
        tasks = [asyncio.create_task(step.run.advance(step.stages, alone=len(steps) == 1)) for step in steps]
        with suppress(asyncio.CancelledError):  # Ctrl-C reaches each run, which then stops in order.
            await asyncio.gather(*tasks, return_exceptions=True)
        return tasks

    def finish(step: _Step, advancing: asyncio.Task[None]) -> _Outcome | None:
        try:
            advancing.result()
            return step.run.finish() if step.is_last or step.run.stopped else None
        except Exception as error:
            return error

    with ExitStack() as logs:
        for step in steps:
            logs.enter_context(logging_to(step.run.folder / "run.log"))
        for step in steps:
            if step.run.title:
                log.info("\n%s%s", step.run.title, "" if step.is_first else " (verdicts)")
        return list(map(finish, steps, loop.run(advance())))


def _steps(run: Run) -> list[_Step]:
    stages = stages_of(run.task, run.models)
    names = tuple(stage.name for stage in stages)
    backends = tuple(stage.model.backend for stage in stages if stage.model)
    modes = {backend.mode for backend in backends}
    # Two local models share a device, and a batch must wait for all its requests.
    if len(backends) > 1 and (modes == {"local"} or "batch" in modes):
        return [_Step(run, names[:1], backends[:1], is_last=False), _Step(run, names[1:], backends[1:], is_first=False)]
    return [_Step(run, names, backends)]


def _ordered(steps: list[_Step]) -> list[_Step]:
    """Orders the steps by model, with each judge after its answers. Only models that judge each other load twice."""
    ordered: list[_Step] = []
    while steps:
        answered_by = {step.run: step.resource for step in steps if step.is_first}
        later = [step for step in steps if not step.is_first and step.run in answered_by]
        waiting = [step for step in later if step.batched or answered_by[step.run] != step.resource]
        ready = [step for step in steps if step not in waiting]
        held_up = {step.resource for step in waiting}
        resource = next((step.resource for step in ready if step.resource not in held_up), ready[0].resource)
        ordered += [step for step in ready if step.resource == resource]
        steps = [step for step in steps if step not in ordered]
    return ordered
