"""The content of summary.json. docs/results.md describes its fields."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, JsonValue

from vivid_exp.data.run_files import FORMAT
from vivid_exp.models.costs import Usage
from vivid_exp.results.agreement import AgreementWithPeople
from vivid_exp.results.fingerprints import Fingerprints
from vivid_exp.scoring.metrics import Bounds, Declaration
from vivid_exp.scoring.scorer import AuditVerdict
from vivid_exp.stats.estimates import Estimate, Grid, Metrics, omitted_if_none

_LAPSES = {
    **{
        name: name
        for name in ("empty", "truncated", "refused", "cut_in_reasoning", "no_option", "no_answer", "wrong_language")
    },
    "unreadable": "unreadable_verdict",
}


def are_many_unreadable(statuses: Mapping[str, int]) -> bool:
    tried = sum(statuses.values()) - statuses.get("pending", 0)
    return statuses.get("unreadable_verdict", 0) > 0.1 * tried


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


class EarlyStop(BaseModel):
    """Why `until` or `precision` ended a run, and at how many of its `of` items."""

    by: Literal["until", "precision"]
    reason: Literal["dropped", "best", "precision", "items_spent"]
    n: int
    of: int
    rounds: int
    paid: bool = True  # A run that costs nothing but this machine's time is done whole before the race.


class Spending(BaseModel):
    now: Usage
    total: Usage
    probes: Usage | None = omitted_if_none()  # These requests found out which model an address serves.

    @property
    def usd_now(self) -> float | None:
        """What this command spent, probes included."""
        return (self.now + (self.probes or Usage())).usd

    @property
    def tokens(self) -> int:
        return self.total.input_tokens + self.total.output_tokens


class DataSource(BaseModel):
    model_config = ConfigDict(extra="allow")

    path: str
    sha256: str | None = omitted_if_none()
    items: int
    content_sha256: str
    ids_sha256: str  # Unlike the content's hash, this tells which id each item has.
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
    baseline: Description | None = omitted_if_none()
    limit: int | None
    seed: int
    repeats: int
    model: Description | None = omitted_if_none()
    judge: Description | None = omitted_if_none()
    versions: dict[str, str]
    settings: Description
    fingerprints: Fingerprints
    table_key: str | None = omitted_if_none()  # An earlier release gave this to the run's table, and papers cite it.
    items_sha256: str = ""


class _Heading(BaseModel):
    format: int = FORMAT
    status: Literal["complete", "incomplete"]
    name: str


class Summary(Tally, Declaration, _Heading):
    inputs: list[str]  # These are the roles of the items' own fields.
    group_names: list[str]  # Unlike `groups`, this also names a group in which no item has a label.
    spoken_inputs: list[str] = []  # The input `conversation` holds these.
    groups: dict[str, dict[str, Tally]]
    tables: dict[str, Grid]
    read_as: dict[str, int] | None = omitted_if_none()  # This counts the scores by how their verdicts were read.
    verdict: AuditVerdict | None = omitted_if_none()
    agreement: AgreementWithPeople | None = omitted_if_none()
    stopped: str | EarlyStop | None  # A text gives the fault that ended the run.
    errors: dict[str, int]
    warnings: list[str]
    usage: dict[str, Spending]
    provenance: Provenance

    @property
    def roles_asked_anew(self) -> list[str]:
        """The roles that a function without a revision fills, whose replies no later command reuses."""
        described = {"model": self.provenance.model or {}, "judge": self.provenance.judge or {}}
        return [
            role for role, parts in described.items() if parts.get("engine") == "function" and "revision" not in parts
        ]

    @property
    def has_left_answers_out(self) -> bool:
        """A complete run may lack scores too, where a function of the user's has returned None."""
        return self.complete and bool(self.counts.unscored)

    @property
    def complete(self) -> bool:
        return self.status == "complete"

    @property
    def early_stop(self) -> EarlyStop | None:
        return self.stopped if isinstance(self.stopped, EarlyStop) else None

    @property
    def is_a_round(self) -> bool:
        """Whether a stopping rule has yet to end the run."""
        settings = self.provenance.settings
        return not self.early_stop and bool(settings.get("until") or settings.get("precision"))

    @property
    def is_cut_short(self) -> bool:
        stop = self.early_stop
        return self.is_a_round or bool(stop and stop.by == "until" and stop.paid and stop.n < stop.of)

    @property
    def has_many_unreadable(self) -> bool:
        """Whether so many verdicts stayed unreadable that running again is no remedy."""
        return are_many_unreadable(self.statuses)

    @property
    def lapses(self) -> dict[str, int]:
        """The counts of answers and verdicts that were not as they should be."""
        counts = {name: self.statuses.get(status, 0) for name, status in _LAPSES.items()}
        return counts | {"truncated": self.counts.truncated}

    @property
    def estimate(self) -> Estimate | None:
        """The headline metric, if anything is scored."""
        return self.metrics.get(self.headline)
