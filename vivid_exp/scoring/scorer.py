"""What a scorer is. The runner, the results and the report know one only through this."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel, JsonValue

from vivid_exp.core.requests import Request
from vivid_exp.core.transcripts import Item, Score, Transcript
from vivid_exp.models.model import Models
from vivid_exp.scoring.metrics import Declaration, Mean, Metric
from vivid_exp.scoring.record import Record
from vivid_exp.stats.estimates import Grid, Metrics


class AuditVerdict(BaseModel):
    passed: bool | None
    text: str


@dataclass
class Findings:
    """What a scorer says about a whole run, beyond the metrics that it has declared."""

    metrics: Metrics = field(default_factory=dict)
    group_metrics: dict[tuple[str, str], Metrics] = field(default_factory=dict)  # These are by group and label.
    tables: dict[str, Grid] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    verdict: AuditVerdict | None = None

    def add(self, other: "Findings") -> None:
        self.metrics |= other.metrics
        self.group_metrics |= other.group_metrics
        self.tables |= other.tables
        self.warnings += other.warnings
        self.verdict = self.verdict or other.verdict


class BaseScorer:
    """What any scorer may say beside its scores."""

    source: str | None = None  # A scorer that runs the user's code has that code's name here.

    def judge_sampling(self) -> Request | None:
        """A scorer that asks the judge gives what its requests have in common."""
        return None

    def declare(self, scores: Sequence[Score]) -> Declaration:
        """Gets the scores that it has given, if any. By default, each named score has a mean, and the first leads."""
        definitions: dict[str, Metric] = {name: Mean(of=name) for score in scores for name in score.named}
        definitions = definitions or {"mean": Mean()}
        return Declaration(headline=next(iter(definitions)), definitions=definitions)

    def reserved_names(self) -> list[str]:
        """The names of its metrics, which the user's code may not give to a score."""
        return list(self.declare([]).definitions)

    def has_learnt_from(self, item: Item) -> bool:
        """Whether people's ratings of this item are among its judge's examples."""
        return False

    def check(self, models: Models) -> None:
        """Raises ConfigError, before any request, if the judge cannot do what is needed."""

    def findings(self, records: Sequence[Record]) -> Findings:
        """Gets all the run's records, scored or not."""
        return Findings()

    def provenance(self, models: Models) -> dict[str, JsonValue]:
        """Further entries of the run's provenance. One under `judge` is added to that model's."""
        return {}


class Scorer(BaseScorer, ABC):
    @abstractmethod
    async def score(self, transcript: Transcript, models: Models) -> Score:
        """Gets each transcript that has an answer, as soon as it has one."""


class BatchScorer(BaseScorer, ABC):
    """A scorer that takes all the answers at once, as lm-eval does."""

    @abstractmethod
    def score_all(self, transcripts: Sequence[Transcript]) -> Iterable[Score]:
        """Gets the transcripts that have an answer, once nothing more will be asked."""


AnyScorer = Scorer | BatchScorer
