"""What every kind of scoring offers. The runner, the results and the report know a scorer only through this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, JsonValue

from vivid_exp.config.settings import JudgeSettings, Settings
from vivid_exp.core.requests import Request
from vivid_exp.core.transcripts import Item, Scale, Transcript
from vivid_exp.data.columns import Columns
from vivid_exp.data.tables import Row
from vivid_exp.models.model import Models
from vivid_exp.stats.estimates import Estimate, Grid, Metrics, in_clusters, omitted_if_none, share_with_interval


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is blank")
    return text


def _distinct(texts: list[str]) -> list[str]:
    if len(set(texts)) < len(texts):
        raise ValueError("it names one thing twice")
    return texts


Text = Annotated[str, AfterValidator(_not_blank)]
Texts = Annotated[list[Text], AfterValidator(_distinct)]
ColumnNames = Annotated[Texts, BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]


class Bounds(BaseModel):
    low: int | float
    high: int | float


class Declaration(BaseModel):
    """What a reader of a run's results must know about its scores. It is saved in summary.json."""

    headline: str
    higher_is_better: bool = True
    bounds: Bounds | None = None  # These limit the headline metric.
    scale: Scale | None = None  # Each record's `score` lies on this.
    step: float | None = omitted_if_none()  # Scores are counted in steps of this size, where that is less than 1.
    of_pairs: bool = False  # Each score says how the answer fared against the input `baseline`.
    display_factor: float = 1.0  # The headline is the mean of the scores times this.
    # This says how the headline follows from the records, so that two runs can be tested: as their `mean`, or as
    # one of `registry.STATISTICS`. Without it, they are not tested.
    statistic: str | None = "mean"
    cluster_field: str | None = None  # Records that share a value of this input are not independent.
    human_field: str | None = None  # This input holds people's score for the same thing as `score`.


class AuditVerdict(BaseModel):
    passed: bool | None
    text: str


@dataclass
class Findings:
    """What a scorer says about a whole run, beyond the metrics that each group of items gets too."""

    metrics: Metrics = field(default_factory=dict)
    tables: dict[str, Grid] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    verdict: AuditVerdict | None = None


class ScorerKeys(BaseModel):
    """The keys that a kind of scoring adds to a task file. A field's description says what form its value takes."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @property
    def roles(self) -> Sequence[str]:
        """The columns that these keys name. They are read by the scorer, and are no inputs of the prompt."""
        return ()

    @property
    def needs_judge(self) -> bool:
        return False

    def shows_images(self, judge: JudgeSettings) -> bool:
        """Whether the judge gets the item's picture."""
        return False

    def check(self, roles: Collection[str]) -> None:
        """Raises ValueError where the keys do not fit each other, or the `roles` of the task's columns."""


@dataclass(frozen=True)
class TaskContext:
    """What a scorer may know about its task."""

    name: str
    settings: Settings
    folder: Path = Path()  # The files that the task names are here.
    inputs: Sequence[str] = ()  # A prompt may show the columns with these roles.
    roles: Collection[str] = ()  # These are the roles of all the task's columns.


class Scorer(ABC):
    """Turns each transcript into a score, asking other models if it needs to, and the scores into metrics."""

    Keys: ClassVar[type[ScorerKeys]] = ScorerKeys
    options: ClassVar[tuple[str, ...]] = ()  # These `task.*` settings change how it scores.
    additions: ClassVar[tuple[str, ...]] = ()  # These `task.*` settings add metrics, and change no score.
    modes: ClassVar[tuple[str, ...]] = ("chat",)  # These are the values of `task.mode` that it takes.
    scores_saved_answers: ClassVar[bool] = False
    usual_max_tokens: ClassVar[int] = 512

    def __init__(self, keys: ScorerKeys, task: TaskContext) -> None:
        self.task, self.settings = task, task.settings

    # A scorer that needs more than a `reference` from the data overrides these.

    @property
    def answer_roles(self) -> Sequence[str]:
        """The columns that hold what is right, which a prompt may not show."""
        return ["reference"] if "reference" in self.task.roles else []

    def read_answer_keys(self, columns: Columns, rows: Sequence[Row]) -> list[dict[str, str]]:
        """For each row, the item's fields that hold what is right."""
        return [{role: columns.text(row, role) for role in self.answer_roles} for row in rows]

    def copy_key(self, item: Item, of_inputs: str) -> str:
        """A text that is equal for copies of one item. `of_inputs` is equal where their inputs are."""
        return of_inputs

    def prepare(self, items: Sequence[Item], copy_key: Callable[[Item], str]) -> None:  # noqa: B027
        """Gets all the items before any is asked, with a function that is equal for copies of one item."""

    # A scorer that changes how the tested model is asked overrides these.

    @property
    def prompt_variables(self) -> Mapping[str, bool]:
        """The variables that it offers to the prompt, and whether the prompt must use each."""
        return {}

    def check_prompt(self, used: Collection[str]) -> None:  # noqa: B027
        """Gets the variables that the prompt uses. Raises ConfigError if its answers could not be scored."""

    def prompt_values(self, transcript: Transcript) -> dict[str, object]:
        """The values of its variables. A `reference` among them is the answer that a few-shot example shows."""
        return {}

    def variants(self, item: Item) -> list[dict[str, JsonValue]]:
        """The item is asked once for each of these, which starts that transcript's `details`."""
        return [{}]

    def adapt_request(self, request: Request, transcript: Transcript | None = None) -> Request:
        """Without a transcript, the result is what all the tested model's requests have in common."""
        return request

    # A scorer that asks models of its own overrides these.

    def samplings(self) -> dict[str, Request]:
        """The roles that it asks, each with what its requests have in common."""
        return {}

    def check(self, models: Models) -> None:  # noqa: B027
        """Raises ConfigError, before any request, if the models cannot do what it needs."""

    @property
    def gives_scores(self) -> bool:
        """False where answers are only saved, so that a run is complete once it has them."""
        return True

    @abstractmethod
    async def score(self, transcript: Transcript, models: Models) -> None:
        """Fills in the score of a transcript that has its answer. Unless this sets a status, the answer's is used."""

    def finish(self, transcripts: Sequence[Transcript]) -> None:  # noqa: B027
        """Scores what can only be scored together. It is also called when the run has stopped early."""

    @abstractmethod
    def declaration(self) -> Declaration: ...

    @abstractmethod
    def metrics(self, scored: Sequence[Transcript]) -> Metrics:
        """The metrics of the run's scored transcripts, or of one group's. There is at least one."""

    def findings(self, transcripts: Sequence[Transcript]) -> Findings:
        """Gets all the run's transcripts, scored or not."""
        return Findings()

    def provenance(self, models: Models) -> dict[str, JsonValue]:
        """Further entries of the run's provenance. One under a role's name is added to that model's."""
        return {}


def by_cluster(transcripts: Sequence[Transcript], value: Callable[[Transcript], float | None]) -> list[list[float]]:
    """A value of each transcript that has one, with those that are not independent together."""
    found = [(own.item.cluster or own.item.id, number) for own in transcripts if (number := value(own)) is not None]
    return in_clusters([cluster for cluster, _ in found], [number for _, number in found])


def share(transcripts: Sequence[Transcript], holds: Callable[[Transcript], bool]) -> Estimate:
    return share_with_interval(by_cluster(transcripts, holds))
