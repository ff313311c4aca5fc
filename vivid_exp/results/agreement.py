"""A judge's agreement with people, as summary.json, agreement.json and the `agree` command give it."""

from pydantic import BaseModel

from vivid_exp.stats.agreement import Agreement
from vivid_exp.stats.estimates import Estimate, Metrics, omitted_if_none

CORRECTED = ("corrected_mean", "rated_mean")  # People's ratings add these to a run's metrics.


class RatedAnswer(BaseModel):
    id: str
    score: float
    ratings: dict[str, float]
    prediction: str | None = omitted_if_none()
    judge_reply: str | None = None


class TwoRaters(BaseModel):
    a: str
    b: str
    n: int
    metrics: Metrics


class AgreementWithPeople(Agreement):
    worst: list[RatedAnswer]
    raters: list[TwoRaters]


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


class KeptRatings(BaseModel):
    """The content of agreement.json, which stands beside summary.json so that the summary stays as the run wrote it."""

    format: int = 1
    items_sha256: str
    agreement: AgreementWithPeople | None
    metrics: Metrics
    ratings: dict[str, dict[str, float]]  # These are by the answer's key, then by rater.
