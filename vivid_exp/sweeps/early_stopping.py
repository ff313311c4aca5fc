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
from vivid_exp.core.errors import COMPLETE, INCOMPLETE, ConfigError
from vivid_exp.core.files import sha256_of
from vivid_exp.data.run_files import ITEMS_FILE
from vivid_exp.models.costs import Usage
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.summary import EarlyStop, Spending
from vivid_exp.running.publication import publish
from vivid_exp.stats.paired import Difference
from vivid_exp.stats.stopping_rules import half_width, is_shown_worse, next_size, race_rounds
from vivid_exp.sweeps.jobs import Job, Outcome, Part, announce
from vivid_exp.tasks.task import Task

log = logging.getLogger(__name__)

# This runs a part of some jobs, by their numbers, here or on a cluster.
RunRound = Callable[[dict[int, Part]], dict[int, Outcome]]


@dataclass
class _Entrant:
    job: Job
    total: int
    is_paid: bool
    n: int = 0
    rounds: int = 0
    run: SavedRun | None = None
    outcome: Outcome = field(default_factory=lambda: Outcome(INCOMPLETE, "It has not begun."))
    spent: dict[str, Usage] = field(default_factory=dict)
    probes: dict[str, Usage] = field(default_factory=dict)
    reason: Literal["dropped", "best", "precision", "items_spent"] | None = None

    @property
    def has_failed(self) -> bool:
        """A few unscored items end no race, but a spent budget or a refused key does."""
        return not (self.run and self.outcome.folder) or isinstance(self.run.summary.stopped, str)


def check_stopping_rule(jobs: Sequence[Job], tasks: Sequence[Task]) -> None:
    def shared(settings: Settings, task: Task) -> dict[str, object]:
        """A judge has a fingerprint only once it has been asked, so here its settings stand for that."""
        judge = without_neutral(asdict(replace(settings.judge, label=None)), "judge")
        judge |= {key: _content(judge.get(key)) for key in ("template", "baseline")}
        if task.judge and settings.judge.model.is_local:
            judge["hardware"] = without_neutral(asdict(settings.hardware), "hardware")
        return {
            "task": [_content(settings.task.source), settings.task.name, _content(settings.task.data)],
            "judge": judge,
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


def _content(name: str | None) -> str | None:
    """Files are told apart by what they hold, because each job of a `rerun` reads its own copies."""
    return name and (sha256_of(Path(name)) or sha256_of(Path(name, ITEMS_FILE)) or name)


def stop_early(jobs: Sequence[Job], tasks: Sequence[Task], run_round: RunRound) -> list[Outcome]:
    entrants = [
        _Entrant(job, len({item.id for item in task.dataset.items}), _is_paid(job.settings, task))
        for job, task in zip(jobs, tasks, strict=True)
    ]

    def play(parts: dict[int, Part]) -> None:
        if (budget := jobs[0].settings.budget_usd) is not None and parts:
            usages = [usage for entrant in entrants for usage in (*entrant.spent.values(), *entrant.probes.values())]
            left = budget - sum(usage.usd or 0 for usage in usages)
            parts = {number: replace(part, budget_usd=max(0, left) / len(parts)) for number, part in parts.items()}
        for number, outcome in (run_round(parts) if parts else {}).items():
            own = entrants[number]
            own.outcome, own.run = outcome, outcome.run
            for role, spending in own.run.summary.usage.items() if own.run else ():
                own.spent[role] = own.spent.get(role, Usage()) + spending.now
                if spending.probes:
                    own.probes[role] = own.probes.get(role, Usage()) + spending.probes

    (_race if jobs[0].settings.until else _sharpen)(entrants, play)
    return list(map(_concluded, entrants))


def _is_paid(settings: Settings, task: Task) -> bool:
    """A function counts as paid, since it may well call a service."""
    asks_service = settings.asks_model and not settings.model.is_local
    return asks_service or (bool(task.judge) and not settings.judge.model.is_local)


def _race(entrants: Sequence[_Entrant], play: Callable[[dict[int, Part]], None]) -> None:
    """A local model is loaded once, for all its answers. Only what is paid for is raced."""
    left, sizes = dict(enumerate(entrants)), race_rounds(min(own.total for own in entrants))
    is_local = {n: own.job.settings.asks_model and own.job.settings.model.is_local for n, own in left.items()}
    first = {n: Part(None, answers_only=own.is_paid) for n, own in left.items() if is_local[n] or not own.is_paid}
    play(first)
    if any(left[number].has_failed for number in first):
        return
    for round_number, size in enumerate(sizes, start=1):
        log.info("\nRound %d of at most %d: %d runs on %d items", round_number, len(sizes), len(left), size)
        play({number: Part(size) for number, own in left.items() if own.is_paid})
        if any(own.has_failed for own in left.values()):
            return
        for own in left.values():
            own.n, own.rounds = size, round_number
        for rival, own in permutations(left.values(), 2):
            if (gap := _lead(rival, own)) and is_shown_worse(gap, len(entrants), len(sizes)):
                own.reason = "dropped"
        for own in (own for own in left.values() if own.reason):
            log.info("Dropped at %d items. %s", size, own.job.title)
        if len(left := {number: own for number, own in left.items() if not own.reason}) < 2:
            break
    for own in left.values():
        own.reason = "best" if len(left) == 1 else "items_spent"


def _lead(rival: _Entrant, own: _Entrant) -> Difference | None:
    """How far the rival is ahead, if every missing score turns out as badly for it as it can."""
    assert rival.run and own.run
    if not are_comparable(rival.run, own.run):  # The judge's snapshot may have changed between the two.
        return None
    if not own.run.summary.higher_is_better:
        rival, own = own, rival
    runs = []
    for run, end in ((rival.run, "low"), (own.run, "high")):
        assert run
        if not run.summary.complete and not (run.summary.scale and run.summary.statistic == "mean"):
            return None
        score = getattr(run.summary.scale, end, None)
        filled = {"score": score, "metrics": {run.summary.headline: score}}
        records = [record if record.is_scored else record.model_copy(update=filled) for record in run.records]
        runs.append(run if run.summary.complete else replace(run, records=records))
    return difference(*runs)


def _sharpen(entrants: Sequence[_Entrant], play: Callable[[dict[int, Part]], None]) -> None:
    left = dict(enumerate(entrants))
    while left:
        for own in left.values():
            estimate = own.run.summary.estimate if own.run else None
            own.n, own.rounds = next_size(own.n, estimate, own.job.settings.precision or 0, own.total), own.rounds + 1
        play({number: Part(own.n) for number, own in left.items()})
        for own in (own for own in left.values() if own.run and not own.has_failed):
            width = half_width(own.run.summary.estimate if own.run else None)
            log.info("At %d items, the interval's half-width is %.3g. %s", own.n, width, own.job.title)
            own.reason = (
                "precision"
                if width <= (own.job.settings.precision or 0)
                else "items_spent"
                if own.n >= own.total
                else None
            )
        left = {number: own for number, own in left.items() if not (own.reason or own.has_failed)}


def _concluded(own: _Entrant) -> Outcome:
    """The last round's summary gets the reason for the stop, and what all the rounds have spent."""
    if not own.run:
        return own.outcome
    summary, settings = own.run.summary, own.job.settings
    for role, now in own.spent.items():
        total = summary.usage[role].total if role in summary.usage else now
        total = max(total, now, key=lambda usage: usage.requests)
        summary.usage[role] = Spending(now=now, total=total, probes=own.probes.get(role))
    if own.reason:
        rule: Literal["until", "precision"] = "until" if settings.until else "precision"
        paid = own.is_paid or rule == "precision"
        n = len({record.id for record in own.run.records}) if paid else own.n  # Whole clusters may exceed a limit.
        summary.stopped = EarlyStop(by=rule, reason=own.reason, n=n, of=own.total, rounds=own.rounds, paid=paid)
    outcome = announce(own.job, publish(own.run))
    if own.reason == "dropped":
        return replace(outcome, status=COMPLETE, problem="")
    return (
        outcome
        if own.reason or outcome.problem
        else replace(outcome, status=INCOMPLETE, problem="The race was not decided.")
    )
