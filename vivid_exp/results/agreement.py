"""A judge's agreement with people, as summary.json, agreement.json and the `agree` command give it."""

from pydantic import BaseModel, Field

from vivid_exp.core.transcripts import Scale
from vivid_exp.stats.agreement import Agreement
from vivid_exp.stats.estimates import Estimate, Metrics, omitted_if_none
from vivid_exp.stats.paired import Difference
from vivid_exp.stats.raters import AltTest

CORRECTED = ("corrected_mean", "rated_mean")  # People's ratings add these to a run's metrics.


class RatedAnswer(BaseModel):
    id: str
    score: float
    ratings: dict[str, float]
    prediction: str | None = omitted_if_none()
    judge_reply: str | None = None
    comments: dict[str, str] | None = omitted_if_none()


class TwoRaters(BaseModel):
    a: str
    b: str
    n: int
    metrics: Metrics


class AgreementWithPeople(Agreement):
    worst: list[RatedAnswer]
    raters: list[TwoRaters]
    alt_test: AltTest | None = omitted_if_none()
    warnings: list[str] = Field(default_factory=list)


class CorrectedRun(BaseModel):
    name: str
    folder: str
    rated: int
    mean: Estimate | None
    corrected_mean: Estimate | None
    rated_mean: Estimate | None


class JudgeAgreement(AgreementWithPeople):
    """What `agree` finds for one judge."""

    judge: str | None
    runs: list[CorrectedRun] | None = omitted_if_none()
    notes: list[str]


class PanelRun(Estimate):
    name: str
    rank: int


class Panel(BaseModel):
    """The mean of several judges' scores, as a further judge."""

    task: str | None
    judges: list[str]
    runs: list[PanelRun] = []
    # The fields below need people's ratings.
    n: int = 0
    metrics: Metrics = {}
    best_judge: str | None = None
    against_best: Difference | None = None  # This is the panel's Pearson correlation minus that judge's.
    beats_best: bool | None = None


class KeptRatings(BaseModel):
    """The content of agreement.json, which stands beside summary.json so that the summary stays as the run wrote it."""

    format: int = 1
    items_sha256: str
    answers_sha256: str | None = None
    scale: Scale | None = None
    agreement: AgreementWithPeople | None
    metrics: Metrics
    ratings: dict[str, dict[str, float]]  # These are by the answer's key, then by rater.
    comments: dict[str, dict[str, str]] = {}
    drawn: list[int]  # These are the places of the records that were drawn at random.
