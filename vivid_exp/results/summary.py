"""The content of summary.json. docs/results.md describes its fields."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, JsonValue

from vivid_exp.models.model import Usage
from vivid_exp.results.agreement import AgreementWithPeople
from vivid_exp.scoring.scorer import AuditVerdict, Bounds, Declaration
from vivid_exp.stats.estimates import Estimate, Grid, Metrics, omitted_if_none

FORMAT = 1


class Counts(BaseModel):
    total: int
    scored: int
    unscored: int
    truncated: int


class Tally(BaseModel):
    """The results of a whole run, or of one group of its items."""

    n: int | None = omitted_if_none()  # Only a group has this.
    counts: Counts
    statuses: dict[str, int]
    metrics: Metrics
    distribution: dict[str, int]
    mean_range: Bounds | None = omitted_if_none()  # The headline of an incomplete run could still end within these.


class Spending(BaseModel):
    now: Usage
    total: Usage

    @property
    def tokens(self) -> int:
        return self.total.input_tokens + self.total.output_tokens


class DataSource(BaseModel):
    model_config = ConfigDict(extra="allow")

    path: str
    sha256: str | None = omitted_if_none()
    items: int
    content_sha256: str
    images_sha256: str | None = omitted_if_none()


Description = dict[str, Any]  # The keys of a description depend on the backend or the task.


class Provenance(BaseModel):
    """What a reader needs to repeat the run. A task or a scorer may add entries."""

    model_config = ConfigDict(extra="allow")

    started: str
    ended: str
    task: str
    options: dict[str, JsonValue]
    data: DataSource
    prompt: Description | None = omitted_if_none()
    choices: str | None = omitted_if_none()
    guide: str | None = omitted_if_none()  # This is the rubric for people. Only answers that they can rate have one.
    predictions: Description | None = omitted_if_none()
    limit: int | None
    seed: int
    repeats: int
    model: Description | None = omitted_if_none()
    judge: Description | None = omitted_if_none()
    versions: dict[str, str]
    settings: Description
    items_sha256: str = ""


class _Heading(BaseModel):
    format: int = FORMAT
    status: Literal["complete", "incomplete"]
    name: str


class Summary(Tally, Declaration, _Heading):
    inputs: list[str]  # These are the roles of the items' own fields.
    group_names: list[str]  # Unlike `groups`, this also names a group in which no item has a label.
    groups: dict[str, dict[str, Tally]]
    tables: dict[str, Grid]
    read_as: dict[str, int] | None = omitted_if_none()  # This counts the scores by how their verdicts were read.
    verdict: AuditVerdict | None = omitted_if_none()
    agreement: AgreementWithPeople | None = omitted_if_none()
    stopped: str | None
    errors: dict[str, int]
    warnings: list[str]
    usage: dict[str, Spending]
    provenance: Provenance

    @property
    def complete(self) -> bool:
        return self.status == "complete"

    @property
    def estimate(self) -> Estimate | None:
        """The headline metric, if anything is scored."""
        return self.metrics.get(self.headline)
