"""Taking every trial through its stages, the answer and the score, until all are done or the run stops."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from vivid_exp.core.errors import RunStopped
from vivid_exp.core.transcripts import Status
from vivid_exp.models.limiter import AdaptiveLimiter
from vivid_exp.models.model import Model, Models
from vivid_exp.render.progress import StageProgress, show_progress
from vivid_exp.tasks.task import Task, Trial

INTERRUPTED = "Interrupted."
_HOPELESS = 50  # A stage that loses this many items before its first success stops the run.


@dataclass
class Stage:
    name: str
    work: Callable[[Trial], Awaitable[None]]
    model: Model | None  # The stage waits for this model's replies.
    is_scoring: bool = False
    remaining: int = 0  # This many trials have yet to pass the stage.
    failures: int = 0
    has_worked: bool = False

    async def take(self, trial: Trial, progress: StageProgress | None) -> None:
        if progress:
            progress.start()
        received = self._received
        is_due = trial.transcript.is_scorable or not self.is_scoring
        if is_due:
            await self.work(trial)
        failure = trial.failure if is_due else None
        has_failed = failure is not None and failure.status is not Status.MISSING
        self.remaining -= 1
        if self.model:
            self.model.expect(self.remaining)
        if progress:
            progress.advance(from_store=self._received == received and not has_failed)
        self.failures += has_failed
        # An answer that has its score by rule does not show that the judge works.
        self.has_worked |= not (trial.failure or (self.is_scoring and _is_scored_by_rule(trial)))
        if failure and self.failures >= _HOPELESS and not self.has_worked:
            who = self.model.backend.name if self.model and failure.status is not Status.SCORER_FAILED else "Scoring"
            raise RunStopped(f"{who} failed on all of the first {_HOPELESS} items. {failure.error}")

    @property
    def _received(self) -> int:
        return self.model.spent_now.requests if self.model else 0


def _is_scored_by_rule(trial: Trial) -> bool:
    return not trial.transcript.has_answered or any(score.status for score in trial.scores.values())


def stages_of(task: Task, models: Models) -> list[Stage]:
    first_solved: list[Trial] = []

    async def solve(trial: Trial) -> None:
        trial.transcript = await task.solve(trial.transcript, models.get("model"))
        if len(first_solved) < _HOPELESS and trial.transcript.answer and trial.transcript.answer.has_marker is not None:
            first_solved.append(trial)
            if len(first_solved) == _HOPELESS and (problem := task.unfound_marker(first_solved)):
                raise RunStopped(problem)

    async def score(trial: Trial) -> None:
        trial.scores = await task.score(trial.transcript, models)

    return [
        Stage("Answers", solve, models.get("model")),
        Stage("Verdicts", score, models.get("judge"), is_scoring=True),
    ]


async def run_stages(trials: Sequence[Trial], stages: Sequence[Stage], alone: bool, window: int) -> None:
    """An answer goes on to the next stage as soon as it arrives. `window` limits the trials that are in progress."""
    asking = {stage.name: stage.model for stage in stages if stage.model}
    for stage in stages:
        stage.remaining = len(trials)

    # A batch needs all its requests at once, and a local engine sorts them by length.
    is_all_live = all(model.backend.mode == "live" for model in asking.values())
    places = asyncio.Semaphore(window if is_all_live else len(trials))

    async def take(trial: Trial) -> None:
        for stage in stages:
            await stage.take(trial, shown.get(stage.name))
            if stage is stages[0] and len(asking) > 1 and not stage.remaining:
                _hand_over(*asking.values())
        places.release()

    interrupted = False
    with show_progress(list(asking), len(trials), alone) as shown:
        try:
            async with asyncio.TaskGroup() as group:
                for number, trial in enumerate(trials):
                    await places.acquire()
                    group.create_task(take(trial))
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
