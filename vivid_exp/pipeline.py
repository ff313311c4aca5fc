"""Taking every record through its two stages, answer and verdict, until done or stopped."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from vivid_exp.asking import Asker
from vivid_exp.backends.limiter import AdaptiveLimiter
from vivid_exp.errors import ConfigError, Filtered, RequestFailed, RunStopped
from vivid_exp.judging.judge import Judge
from vivid_exp.kinds.task import Task
from vivid_exp.report.progress import Stage, show_progress
from vivid_exp.types import NO_ANSWER, Record, Status

INTERRUPTED = "Interrupted."
_HOPELESS = 50  # items lost in a stage that has yet to succeed


@dataclass
class _Step:
    work: Callable[[Record], Awaitable[None]]
    asker: Asker | None
    on_failure: Status
    stage: Stage | None
    heir: Asker | None = None  # It is at the same address, and gets this step's share of the capacity at the end.
    failures: int = 0
    has_worked: bool = False

    async def __call__(self, record: Record) -> None:
        if self.stage:
            self.stage.start()
        received_before, failed_before = self.asker and self.asker.spent_now.requests, bool(record.error)
        try:
            await self.work(record)
        except RequestFailed as failure:
            record.status = Status.FILTERED if isinstance(failure, Filtered) else self.on_failure
            record.error = str(failure)
        if not (self.stage and self.asker):
            return
        failed = bool(record.error) and not failed_before
        self.stage.advance(from_store=self.asker.spent_now.requests == received_before and not failed)
        limiter = self.asker.backend.retries.limiter
        limiter.remaining = self.stage.remaining
        if not self.stage.remaining and self.heir and isinstance(limiter, AdaptiveLimiter):
            limiter.hand_over(self.heir.backend.retries.limiter)
        self.failures += failed
        skipped = self.on_failure is Status.JUDGE_FAILED and record.status in NO_ANSWER
        self.has_worked |= not record.error and not skipped
        if self.failures >= _HOPELESS and not self.has_worked:
            raise RunStopped(f"{self.asker.backend.name} failed on all of the first {_HOPELESS} items. {record.error}")


async def evaluate(
    task: Task,
    records: Sequence[Record],
    model: Asker | None,
    judge: Judge | None,
    answer: bool,
    grade: bool,
    alone: bool = True,
) -> str | None:
    """Fill in `records`, by either stage or by both at once. Returns why the run stopped early, if it did."""
    judging = judge.asker if judge else None
    stages = (("Answers", model, answer), ("Verdicts", judging, grade))
    askers = {name: asker for name, asker, wanted in stages if asker and wanted}
    with show_progress(list(askers), len(records), alone) as shown:
        addresses = {asker.backend.identity.get("base_url") for asker in askers.values()}
        heir = judging if len(addresses) == 1 else None
        first = _Step(lambda r: task.answer(r, model), model, Status.MODEL_FAILED, shown.get("Answers"), heir)
        steps = [first] * answer
        steps += [_Step(lambda r: task.grade(r, judge), judging, Status.JUDGE_FAILED, shown.get("Verdicts"))] * grade
        try:
            await _run_all(records, steps)
        except asyncio.CancelledError:  # which is how asyncio passes on Ctrl-C
            return INTERRUPTED
        except (RunStopped, ConfigError) as stop:
            if isinstance(stop, ConfigError) and not any(a and a.spent_now.requests for a in (model, judging)):
                raise
            return str(stop)
        finally:
            await asyncio.gather(*(asker.finish() for asker in askers.values()))
            for asker in askers.values():
                if asker.backend.mode == "live":  # The others are shared between runs.
                    await asker.backend.close()
    return None


async def _run_all(records: Sequence[Record], steps: Sequence[_Step]) -> None:
    async def run_one(record: Record) -> None:
        for step in steps:
            await step(record)

    try:
        async with asyncio.TaskGroup() as group:
            for number, record in enumerate(records):
                group.create_task(run_one(record))
                if not number % 16:  # the first requests leave while later prompts are still being written
                    await asyncio.sleep(0)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from failures.exceptions[0].__cause__
