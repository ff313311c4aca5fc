"""A judge's agreement with people, as summary.json, agreement.json and the `agree` command give it."""

from pydantic import BaseModel, Field

from vivid_exp.data.ratings import RatingsFile, Rounds
from vivid_exp.stats.agreement import Agreement
from vivid_exp.stats.estimates import Estimate, Metrics, omitted_if_none
from vivid_exp.stats.paired import Difference
from vivid_exp.stats.raters import AltTest

CORRECTED = ("corrected_mean", "rated_mean")  # People's ratings add these to a run's metrics.


class RatedAnswer(BaseModel):
    id: str
    score: float | str  # A text is an unordered label.
    ratings: dict[str, float | str]
    inputs: dict[str, str | float] | None = omitted_if_none()
    prediction: str | None = omitted_if_none()
    judge_first_reply: str | None = omitted_if_none()
    judge_reply: str | None = None
    comments: dict[str, str] | None = omitted_if_none()


class TwoRaters(BaseModel):
    a: str
    b: str
    n: int
    metrics: Metrics


class WorseGroup(Difference):
    """A group in which the judge is shown worse. The difference is its `measure` minus that of the other answers."""

    group: str
    label: str
    measure: str
    p_adjusted: float


class AgreementWithPeople(Agreement, Rounds):
    worst: list[RatedAnswer]
    raters: list[TwoRaters]
    alt_test: AltTest | None = omitted_if_none()
    by_criterion: Agreement | None = omitted_if_none()
    groups: dict[str, dict[str, Agreement]] = Field(default_factory=dict)
    worse_groups: list[WorseGroup] = Field(default_factory=list)
    # This says whether the answers were drawn and rated after the judge was made. It is None where that is not known.
    certifies: bool | None = None
    earlier: Agreement | None = omitted_if_none()  # This is on the other ratings, where some certify the judge.
    taught: int = 0  # This many rated answers are left out, because their items are among the judge's examples.
    warnings: list[str] = Field(default_factory=list)


class JudgeDifference(Difference):
    """The agreement of `a` with people minus that of `b`."""

    a: str
    b: str
    measure: str
    p_adjusted: float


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


class KeptRatings(RatingsFile):
    """The content of agreement.json, which stands beside summary.json so that the summary stays as the run wrote it."""

    format: int = 1
    items_sha256: str
    agreement: AgreementWithPeople | None = None
    metrics: Metrics
