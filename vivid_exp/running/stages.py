"""Taking every transcript through its stages, the answer and the score, until all are done or the run stops."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from vivid_exp.core.errors import Filtered, RequestFailed, RunStopped
from vivid_exp.core.transcripts import NO_ANSWER, Status, Transcript
from vivid_exp.models.limiter import AdaptiveLimiter
from vivid_exp.models.model import Model, Models
from vivid_exp.render.progress import StageProgress, show_progress
from vivid_exp.tasks.task import Task

INTERRUPTED = "Interrupted."
_HOPELESS = 50  # A stage that loses this many items before its first success stops the run.


@dataclass
class Stage:
    name: str
    work: Callable[[Transcript], Awaitable[None]]
    model: Model | None  # The stage waits for this model's replies.
    on_failure: Status
    needs_answer: bool = False
    remaining: int = 0  # This many transcripts have yet to pass the stage.
    failures: int = 0
    has_worked: bool = False

    async def take(self, transcript: Transcript, progress: StageProgress | None) -> None:
        if progress:
            progress.start()
        received, skipped = self._received, self.needs_answer and not transcript.answer
        had_failed = bool(transcript.error)
        try:
            if not skipped:
                await self.work(transcript)
        except RequestFailed as failure:
            transcript.status = Status.FILTERED if isinstance(failure, Filtered) else self.on_failure
            transcript.error = str(failure)
        failed = bool(transcript.error) and not had_failed and transcript.status is not Status.MISSING
        self.remaining -= 1
        if self.model:
            self.model.expect(self.remaining)
        if progress:
            progress.advance(from_store=self._received == received and not failed)
        by_rule = self.needs_answer and {transcript.status, transcript.answer and transcript.answer.status} & NO_ANSWER
        self.failures += failed
        self.has_worked |= not (transcript.error or by_rule)
        if self.failures >= _HOPELESS and not self.has_worked:
            who = self.model.backend.name if self.model else "Scoring"
            raise RunStopped(f"{who} failed on all of the first {_HOPELESS} items. {transcript.error}")

    @property
    def _received(self) -> int:
        return self.model.spent_now.requests if self.model else 0


def stages_of(task: Task, models: Models) -> list[Stage]:
    tested, judge = models.get("model"), next((own for role, own in models.items() if role != "model"), None)
    on_failure = Status.JUDGE_FAILED if judge else Status.MODEL_FAILED
    return [
        Stage("Answers", lambda own: task.answer(own, tested), tested, Status.MODEL_FAILED),
        Stage("Verdicts", lambda own: task.scorer.score(own, models), judge, on_failure, needs_answer=True),
    ]


async def run_stages(transcripts: Sequence[Transcript], stages: Sequence[Stage], alone: bool) -> None:
    """An answer goes on to the next stage as soon as it arrives."""
    asking = {stage.name: stage.model for stage in stages if stage.model}
    for stage in stages:
        stage.remaining = len(transcripts)

    async def take(transcript: Transcript) -> None:
        for stage in stages:
            await stage.take(transcript, shown.get(stage.name))
            if stage is stages[0] and len(asking) > 1 and not stage.remaining:
                _hand_over(*asking.values())

    interrupted = False
    with show_progress(list(asking), len(transcripts), alone) as shown:
        try:
            async with asyncio.TaskGroup() as group:
                for number, transcript in enumerate(transcripts):
                    group.create_task(take(transcript))
                    if not number % 16:  # The first requests leave while later prompts are still being written.
                        await asyncio.sleep(0)
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from failures.exceptions[0].__cause__
        except asyncio.CancelledError:
            interrupted = True
            raise
        finally:
            await asyncio.gather(*(model.finish(interrupted) for model in asking.values()))


def _hand_over(done: Model, heir: Model) -> None:
    """Two models at one address may share its capacity, and the first needs its part no longer."""
    limiter, same_address = (
        done.backend.retries.limiter,
        done.backend.identity.get("base_url") == heir.backend.identity.get("base_url"),
    )
    if same_address and isinstance(limiter, AdaptiveLimiter):
        limiter.hand_over(heir.backend.retries.limiter)
