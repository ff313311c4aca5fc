"""A task is three parts: a dataset gives items, a solver turns each into a transcript, and scorers score that."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic import JsonValue

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import RequestFailed, RunStopped
from vivid_exp.core.requests import Capability, Reply, Request
from vivid_exp.core.text import shortened
from vivid_exp.core.transcripts import Failure, Item, Score, Status, Transcript
from vivid_exp.data.ratings import Sheets
from vivid_exp.data.tables import Table
from vivid_exp.models.model import Model, Models
from vivid_exp.scoring.metrics import Declaration, Mean, Metric, with_repeat_metrics
from vivid_exp.scoring.record import Record, columns_of, to_records
from vivid_exp.scoring.rubric.judge import FOLLOW_UPS
from vivid_exp.scoring.scorer import AnyScorer, BaseScorer, BatchScorer, Findings, Scorer

Provenance = Mapping[str, JsonValue]
# These metrics come from people's ratings and from a leaderboard, so no scorer may give them.
_RESERVED_NAMES = ("corrected_mean", "rated_mean", "majority_baseline")


@dataclass(frozen=True)
class Dataset:
    items: Sequence[Item]  # These are the sample that the run asks about.
    provenance: Provenance  # This has the run's `data`.
    repeats: int
    label_order: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Other groups' labels are sorted.
    warnings: Sequence[str] = ()
    table: Table | None = None
    sheets: Sheets | None = None  # These hold the ratings that people have given to answers.
    # An item may differ between its repeats, as it does when it holds a baseline's answer.
    in_repeat: Callable[[Item, int], Item] = lambda item, repeat: item

    def blank_transcripts(self) -> list[Transcript]:
        repeats = range(self.repeats)
        return [Transcript(self.in_repeat(item, repeat), repeat) for item in self.items for repeat in repeats]


class Solver(ABC):
    sampling: Request | None = None  # A solver that asks the tested model has here what its requests have in common.
    provenance: Provenance = {}  # This has the run's `prompt` or `predictions`.
    follow_ups = 0  # Each of its requests may be followed by this many more, where a reply cannot be read.
    draws_anew = True  # Each repeat has an answer of its own.
    marker: str | None = None  # This names what the user says every reply has, such as an `answer_pattern`.

    @abstractmethod
    async def solve(self, blank: Transcript, model: Model | None) -> Transcript:
        """The transcript with its answer, or with its failure."""

    def needs(self) -> set[Capability]:
        """A tested model that lacks one of these is refused before any request."""
        return self.sampling.needs() if self.sampling else set()

    def check(self, model: Model) -> None:  # noqa: B027
        """Raises ConfigError, before any request, if the model does not fit in some other way."""


class BenchmarkOutput:
    """The columns and files that a benchmark's reference tool writes. No result is computed from them."""

    file_names: Sequence[str] = ()  # These names must be free before anything is paid for.

    def columns(self, transcript: Transcript) -> dict[str, Any]:
        return {}

    def files(self, records: Sequence[Record]) -> dict[str, bytes]:
        return {}


@dataclass(frozen=True)
class Unjudged:
    """What a run under judge=none says of the scores that its answers are to get later."""

    declaration: Declaration
    provenance: Provenance = field(default_factory=dict)


@dataclass
class Trial:
    """How far one item has come in one repeat."""

    transcript: Transcript
    scores: Mapping[BaseScorer, Score] = field(default_factory=dict)

    @property
    def failure(self) -> Failure | None:
        return self.transcript.failure or next((score.failure for score in self.scores.values() if score.failure), None)

    def replies(self, role: str) -> list[Reply]:
        if role == "model":
            choice = self.transcript.choice
            return list(filter(None, [self.transcript.reply, choice.follow_up if choice else None]))
        return [verdict.reply for score in self.scores.values() for verdict in score.verdicts]


@dataclass(frozen=True)
class Results:
    records: list[Record]
    declaration: Declaration
    findings: Findings


@dataclass(frozen=True)
class Task:
    """Making one reads and checks its data and templates, and sends nothing."""

    name: str
    settings: Settings
    dataset: Dataset
    solver: Solver
    scorers: Sequence[AnyScorer]  # The first gives the headline.
    unjudged: Unjudged | None = None  # A task without scorers has this.
    output: BenchmarkOutput = field(default_factory=BenchmarkOutput)
    options: Mapping[str, JsonValue] = field(default_factory=dict)  # These `task.*` settings change how it is asked.
    unusual_options: Sequence[str] = ()  # The run's name shows these options.
    has_default_judge: bool = True

    @property
    def judge(self) -> BaseScorer | None:
        """The scorer that asks the judge."""
        return next((scorer for scorer in self.scorers if scorer.judge_sampling()), None)

    def samplings(self) -> dict[str, Request]:
        """The roles that are asked, each with what its requests have in common."""
        samplings = {"model": self.solver.sampling, "judge": self.judge.judge_sampling() if self.judge else None}
        return {role: sampling for role, sampling in samplings.items() if sampling}

    def follow_ups(self, role: str) -> int:
        """The most follow-ups that one request of this role can have."""
        return self.solver.follow_ups if role == "model" else FOLLOW_UPS

    def needs(self) -> set[Capability]:
        """What the tested model must be able to do."""
        needs = self.solver.needs()
        if any(item.images for item in self.dataset.items):
            needs.add("images")
        return needs

    def check(self, models: Models) -> None:
        for scorer in self.scorers:
            scorer.check(models)
        if "model" in models:
            self.solver.check(models["model"])
            models["model"].require(self.needs())

    async def solve(self, blank: Transcript, model: Model | None) -> Transcript:
        try:
            return await self.solver.solve(blank, model)
        except RequestFailed as error:
            return Transcript(blank.item, blank.repeat, failure=Failure.of_request(error, Status.MODEL_FAILED))

    async def score(self, transcript: Transcript, models: Models) -> dict[BaseScorer, Score]:
        """A failure ends the scoring, so that all the metrics cover the same items."""
        scores: dict[BaseScorer, Score] = {}
        for scorer in self.scorers:
            if isinstance(scorer, Scorer):
                scores[scorer] = await scorer.score(transcript, models)
                self._claim_names(scorer, scores[scorer])
                if scores[scorer].failure:
                    break
        return scores

    @cached_property
    def name_owners(self) -> dict[str, BaseScorer | None]:
        """For each metric's name, the user's scorer that gives it, or None if the name is ours."""
        names = [*_RESERVED_NAMES, *(name for scorer in self.scorers for name in scorer.reserved_names())]
        return dict.fromkeys(names)

    def _claim_names(self, scorer: BaseScorer, score: Score) -> None:
        if not scorer.source:
            return
        for name in score.named:
            owner = self.name_owners.setdefault(name, scorer)
            if owner is not scorer:
                other = owner.source if owner else "the task"
                raise RunStopped(f"{scorer.source} gives a score named {name}, and so does {other}. Rename it.")
        if scorer is self.scorers[0] and score.named and not scorer.judge_sampling():
            # Otherwise the headline would depend on the first answer, and so on the model.
            leading = next(name for name, owner in self.name_owners.items() if owner is scorer)
            if (first := next(iter(score.named))) != leading:
                raise RunStopped(
                    f"The first name that {scorer.source} gives is the headline, and it is {leading} for one answer "
                    f"and {first} for another. Always give the same one first."
                )

    async def rehearse(self, trial: Trial, models: Models) -> Trial:
        """Takes a trial through the stages that ask a model. No other scorer runs, since it may be slow or paid for."""
        transcript = (
            trial.transcript if trial.transcript.answer else await self.solve(trial.transcript, models.get("model"))
        )
        if not (transcript.is_scorable and isinstance(self.judge, Scorer)):
            return Trial(transcript)
        return Trial(transcript, {self.judge: await self.judge.score(transcript, models)})

    def unfound_marker(self, trials: Sequence[Trial]) -> str | None:
        """Why the run must stop, if the user's marker or pattern is in none of the replies so far."""
        answers = [trial.transcript.answer for trial in trials]
        searched = [answer.has_marker for answer in answers if answer and answer.has_marker is not None]
        if not (self.solver.marker and searched) or any(searched):
            return None
        reply = next(trial.transcript.reply for trial in trials if trial.transcript.answer and trial.transcript.reply)
        return (
            f"The {self.solver.marker} is found in none of the {len(searched)} replies, so nothing is scored. Mend it, "
            f"or have the prompt ask for it. One reply was: {shortened(reply.text)}"
        )

    def score_batches(self, trials: Sequence[Trial], is_interrupted: bool) -> None:
        """Gives the trials the scores that can be found only once nothing more will be asked."""
        earlier = [scorer for scorer in self.scorers if isinstance(scorer, Scorer)]
        for scorer in self.scorers:
            # After Ctrl-C, the user's code is not begun, since it may be slow.
            if not isinstance(scorer, BatchScorer) or (is_interrupted and scorer.source):
                continue
            due = [
                trial
                for trial in trials
                if trial.transcript.is_scorable
                and not trial.failure
                and all(other in trial.scores for other in earlier)
            ]
            for trial, score in zip(due, scorer.score_all([trial.transcript for trial in due]), strict=True):
                self._claim_names(scorer, score)
                trial.scores = {**trial.scores, scorer: score}

    def declare(self, trials: Sequence[Trial] = ()) -> Declaration:
        """The first scorer's declaration, with every scorer's metrics."""
        if self.unjudged:
            return self.unjudged.declaration
        declarations = [
            scorer.declare([trial.scores[scorer] for trial in trials if scorer in trial.scores and not trial.failure])
            for scorer in self.scorers
        ]
        definitions: dict[str, Metric] = {}
        for declared in declarations:
            definitions |= {name: metric for name, metric in declared.definitions.items() if name not in definitions}
        return declarations[0].model_copy(update={"definitions": definitions})

    def results(self, trials: Sequence[Trial]) -> Results:
        declaration = self.declare(trials)
        rows = [self._columns(trial, declaration.headline) for trial in trials]
        _unscore_partial_conversations(rows)
        records = to_records(rows)
        if self.solver.draws_anew:
            declaration = with_repeat_metrics(declaration, records, self.dataset.repeats)
        findings = Findings()
        for scorer in self.scorers:
            findings.add(scorer.findings(records))
        findings.warnings += _about_partial_scores(declaration, records)
        return Results(records, declaration, findings)

    def _columns(self, trial: Trial, headline: str) -> dict[str, Any]:
        scores = [trial.scores[scorer] for scorer in self.scorers if scorer in trial.scores]
        if self.unjudged:
            scores = [Score()]  # The answer is all that is wanted, so its record is not pending.
        elif len(scores) < len(self.scorers) and not trial.failure:
            scores = []
        columns = columns_of(trial.transcript, scores)
        if columns["score"] is None:
            columns["score"] = columns.get("metrics", {}).get(headline)
        if self.judge and self.judge.has_learnt_from(trial.transcript.item):
            columns["taught_judge"] = True
        return columns | {"benchmark_columns": self.output.columns(trial.transcript)}

    def provenance(self, models: Models) -> dict[str, JsonValue]:
        found = {"options": dict(self.options), **self.dataset.provenance, **self.solver.provenance}
        if self.unjudged:
            found |= self.unjudged.provenance
        for scorer in self.scorers:
            found |= scorer.provenance(models)
        return found


def _unscore_partial_conversations(rows: Sequence[dict[str, Any]]) -> None:
    """The turns that were scored are no fair sample of a conversation, so it is scored whole or not at all."""
    conversations = defaultdict(list)
    for row in rows:
        if row.get("turn"):
            conversations[row["id"], row["repeat"]].append(row)
    for turns in conversations.values():
        finished = [turn for turn in turns if turn["status"].is_final]
        if len(finished) == len(turns):
            continue
        for turn in finished:
            if turn["score"] is not None or turn.get("metrics"):
                turn.update(status=Status.OTHER_TURN_UNSCORED, score=None)
                turn.pop("metrics", None)
                turn.pop("read_as", None)


def _about_partial_scores(declaration: Declaration, records: Sequence[Record]) -> list[str]:
    """A function of the user's may return None, and its mean then leaves those answers out."""
    finished = [record for record in records if record.status.is_final]
    warnings = []
    for name, metric in declaration.definitions.items():
        given = sum(metric.value(record) is not None for record in finished)
        if isinstance(metric, Mean) and metric.code_sha256 and given < len(finished):
            warnings.append(f"{name} rests on the {given} of {len(finished)} answers that its scorer gave a value.")
    return warnings
