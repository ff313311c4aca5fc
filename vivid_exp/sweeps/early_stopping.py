"""Running jobs in rounds of growing `limit`, until the best is known or each interval is narrow enough."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import permutations
from pathlib import Path
from typing import Literal

from vivid_exp.analysis.conditions import are_comparable
from vivid_exp.analysis.pairs import difference
from vivid_exp.config.effects import without_neutral
from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import COMPLETE, INCOMPLETE, ConfigError, RunStopped
from vivid_exp.core.files import sha256_of
from vivid_exp.data.run_files import ITEMS_FILE
from vivid_exp.models.costs import Usage
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.summary import EarlyStop, Spending
from vivid_exp.running.publication import publish
from vivid_exp.stats.estimates import Estimate
from vivid_exp.stats.paired import Difference
from vivid_exp.stats.stopping_rules import half_width, is_shown_worse, next_size, race_rounds
from vivid_exp.sweeps.jobs import Job, Launcher, OnEnd, Outcome, Part
from vivid_exp.tasks.task import Task

log = logging.getLogger(__name__)

_Play = Callable[[dict[int, Part]], None]  # This runs one round, and gives each entrant its outcome.


@dataclass
class _Entrant:
    job: Job
    total: int
    is_paid: bool
    n: int = 0
    rounds: int = 0
    run: SavedRun | None = None  # These are the results of its latest round that has any.
    outcome: Outcome = field(default_factory=lambda: Outcome(INCOMPLETE, "It has not begun."))
    spent: dict[str, Usage] = field(default_factory=dict)
    probes: dict[str, Usage] = field(default_factory=dict)
    reason: Literal["dropped", "best", "precision", "items_spent"] | None = None

    @property
    def has_failed(self) -> bool:
        """A spent budget or a refused key is a failure, and a few unscored items are not."""
        return not self.outcome.run or isinstance(self.outcome.run.summary.stopped, str)

    def end_round(self, outcome: Outcome) -> None:
        self.outcome = outcome
        if not outcome.run:
            return
        self.run = outcome.run
        for role, spending in outcome.run.summary.usage.items():
            self.spent[role] = self.spent.get(role, Usage()) + spending.now
            if spending.probes:
                self.probes[role] = self.probes.get(role, Usage()) + spending.probes


def check_stopping_rule(jobs: Sequence[Job], tasks: Sequence[Task]) -> None:
    def shared(settings: Settings, task: Task) -> dict[str, object]:
        """What the jobs must share. A judge has no fingerprint before it is asked, so its settings are compared."""
        judge = without_neutral(asdict(replace(settings.judge, label=None)), "judge")
        judge |= {key: _hash_or_name(judge.get(key)) for key in ("template", "system", "examples", "baseline")}
        if task.judge and settings.judge.model.is_local:
            judge["hardware"] = without_neutral(asdict(settings.hardware), "hardware")
        declared = task.declare()
        return {
            "task": [_hash_or_name(settings.task.source), settings.task.name, _hash_or_name(settings.task.data)],
            "judge": judge,
            "metric": [declared.headline, declared.definitions[declared.headline].code_sha256],
            "seed": settings.seed,
            "limit": settings.limit,
        }

    first = jobs[0].settings
    if len({(job.settings.until, job.settings.precision is None) for job in jobs}) > 1:
        raise ConfigError("until and precision are for the whole sweep, so they cannot be null for some of its jobs.")
    if any(task.unjudged for task in tasks):
        raise ConfigError("To stop early, a run needs scores. Choose a judge.")
    if first.until and len(jobs) < 2:
        raise ConfigError("until=best is for a sweep of two runs or more. For one run, use precision=X.")
    if not first.until:
        return
    terms = [shared(job.settings, task) for job, task in zip(jobs, tasks, strict=True)]
    for key in terms[0]:
        if any(of_job[key] != terms[0][key] for of_job in terms):
            raise ConfigError(
                f"until=best compares the runs on the same items and scale, so they must share one {key}."
            )


def _hash_or_name(name: str | None) -> str | None:
    """Files are told apart by what they hold, because each job of a `rerun` reads its own copies."""
    return name and (sha256_of(Path(name)) or sha256_of(Path(name, ITEMS_FILE)) or name)


def stop_early(jobs: Sequence[Job], tasks: Sequence[Task], launcher: Launcher, on_end: OnEnd) -> None:
    entrants = [
        _Entrant(job, len({item.id for item in task.dataset.items}), _is_paid(job.settings, task))
        for job, task in zip(jobs, tasks, strict=True)
    ]

    def play(parts: dict[int, Part]) -> None:
        if parts:
            launcher.run(jobs, parts, lambda number, outcome: entrants[number].end_round(outcome))

    try:
        if jobs[0].settings.until:
            _race(entrants, play)
        else:
            _run_until_precise(entrants, play)
    except KeyboardInterrupt:
        for entrant in entrants:
            if entrant.run:
                publish(entrant.run)
        raise
    for number, entrant in enumerate(entrants):
        try:
            outcome = _conclude(entrant)
        except RunStopped as error:  # One folder that cannot be written must not cost the others their results.
            outcome = Outcome.of_error(error)
        on_end(number, outcome)


def _is_paid(settings: Settings, task: Task) -> bool:
    """A function counts as paid, since it may well call a service."""
    asks_service = settings.asks_model and not settings.model.is_local
    return asks_service or (bool(task.judge) and not settings.judge.model.is_local)


def _race(entrants: Sequence[_Entrant], play: _Play) -> None:
    """A local model is loaded once, for all its answers. Only what is paid for is raced."""
    left = dict(enumerate(entrants))
    sizes = race_rounds(min(entrant.total for entrant in entrants))
    beforehand = {}
    for number, entrant in left.items():
        settings = entrant.job.settings
        if not entrant.is_paid or (settings.asks_model and settings.model.is_local):
            beforehand[number] = Part(answers_only=entrant.is_paid)
    play(beforehand)
    if any(left[number].has_failed for number in beforehand):
        return
    for round_number, size in enumerate(sizes, start=1):
        log.info("\nRound %d of at most %d: %d runs on %d items", round_number, len(sizes), len(left), size)
        play({number: Part(size) for number, entrant in left.items() if entrant.is_paid})
        if any(entrant.has_failed for entrant in left.values()):
            return
        for entrant in left.values():
            entrant.n = size
            entrant.rounds = round_number
        for rival, entrant in permutations(left.values(), 2):
            gap = _lead(rival, entrant)
            if gap and is_shown_worse(gap, len(entrants), len(sizes)):
                entrant.reason = "dropped"
        for entrant in left.values():
            if entrant.reason:
                log.info("Dropped at %d items. %s", size, entrant.job.title)
        left = {number: entrant for number, entrant in left.items() if not entrant.reason}
        if len(left) < 2:
            break
    for entrant in left.values():
        entrant.reason = "best" if len(left) == 1 else "items_spent"


def _lead(rival: _Entrant, entrant: _Entrant) -> Difference | None:
    """How far the rival is ahead, if every missing score turns out as badly for it as it can."""
    assert rival.run and entrant.run
    if not are_comparable(rival.run, entrant.run):  # The judge's snapshot may have changed between the two.
        return None
    if rival.run.left_out & entrant.run.scores.keys():  # The rival may lead only by passing over the hard items.
        return None
    higher, lower = (rival.run, entrant.run) if entrant.run.summary.higher_is_better else (entrant.run, rival.run)
    at_its_lowest = _with_missing_scores_at(higher, "low")
    at_its_highest = _with_missing_scores_at(lower, "high")
    return difference(at_its_lowest, at_its_highest) if at_its_lowest and at_its_highest else None


def _with_missing_scores_at(run: SavedRun, end: Literal["low", "high"]) -> SavedRun | None:
    """The run with one end of the scale for each missing score. None if the headline has no such end."""
    summary = run.summary
    if summary.complete:
        return run
    if not (summary.scale and summary.statistic == "mean"):
        return None
    score = getattr(summary.scale, end)
    filled = {"score": score, "metrics": {summary.headline: score}}
    return replace(
        run, records=[record if record.is_scored else record.model_copy(update=filled) for record in run.records]
    )


def _trusted_estimate(run: SavedRun) -> Estimate | None:
    """Scores with no known range that are all equal so far could still be anything."""
    return run.summary.estimate if run.summary.bounds or len(set(run.scores.values())) != 1 else None


def _run_until_precise(entrants: Sequence[_Entrant], play: _Play) -> None:
    left = dict(enumerate(entrants))
    while left:
        for entrant in left.values():
            estimate = _trusted_estimate(entrant.run) if entrant.run else None
            entrant.n = next_size(entrant.n, estimate, entrant.job.settings.precision or 0, entrant.total)
            entrant.rounds += 1
        play({number: Part(entrant.n) for number, entrant in left.items()})
        for entrant in left.values():
            if entrant.has_failed or not entrant.run:
                continue
            width = half_width(_trusted_estimate(entrant.run))
            log.info("At %d items, the interval's half-width is %.3g. %s", entrant.n, width, entrant.job.title)
            if width <= (entrant.job.settings.precision or 0):
                entrant.reason = "precision"
            elif entrant.n >= entrant.total:
                entrant.reason = "items_spent"
        left = {number: entrant for number, entrant in left.items() if not (entrant.reason or entrant.has_failed)}


def _conclude(entrant: _Entrant) -> Outcome:
    """Writes the last round, with the reason for the stop and what all the rounds have spent."""
    run = entrant.run
    settings = entrant.job.settings
    if not run:
        return entrant.outcome
    summary = run.summary
    for role, now in entrant.spent.items():
        total = summary.usage[role].total if role in summary.usage else now
        total = max(total, now, key=lambda usage: usage.requests)
        summary.usage[role] = Spending(now=now, total=total, probes=entrant.probes.get(role))
    if entrant.reason:
        rule: Literal["until", "precision"] = "until" if settings.until else "precision"
        paid = entrant.is_paid or rule == "precision"
        n = len({record.id for record in run.records}) if paid else entrant.n  # Whole clusters may exceed a limit.
        summary.stopped = EarlyStop(
            by=rule, reason=entrant.reason, n=n, of=entrant.total, rounds=entrant.rounds, paid=paid
        )
    outcome = replace(Outcome.of_run(publish(run), settings), notice=entrant.outcome.notice)
    if not entrant.outcome.run:  # A later round has ended without results.
        return replace(entrant.outcome, usd=outcome.usd)
    if entrant.reason == "dropped":
        return replace(outcome, status=COMPLETE, problem="")
    if entrant.reason or outcome.problem:
        return outcome
    return replace(outcome, status=INCOMPLETE, problem="The race was not decided.")
