"""The content of comparison.json. docs/comparing.md describes its fields."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from vivid_exp.results.agreement import Panel
from vivid_exp.scoring.metrics import Bounds
from vivid_exp.stats.estimates import Estimate, Metrics, omitted_if_none
from vivid_exp.stats.paired import Difference

# This says what people's ratings make of the judge's finding about two runs. docs/choosing_a_judge.md has each one.
Claim = Literal["holds", "reversed", "refuted", "people_only", "not_shown"]


class Headline(BaseModel):
    """A run's headline metric, on all its items or on one group."""

    value: float | None
    low: float | None
    high: float | None
    scored: int
    total: int
    items: int = 0  # This many items are scored. Unlike in `scored`, an item's repeats and turns count once.

    @property
    def estimate(self) -> Estimate | None:
        return None if self.value is None else Estimate(value=self.value, low=self.low, high=self.high)


class RankedRun(Headline):
    name: str
    model: str
    prompt: str
    folder: str
    complete: bool
    rank: int | None = None
    tied_with_best: bool | None = None
    metrics: Metrics
    rated: int
    tokens: dict[str, int]
    mean_range: Bounds | None
    distribution: dict[str, int]
    groups: dict[str, dict[str, Headline]]
    lapses: dict[str, int]  # These count empty, truncated and unreadable replies and the like, where there are any.
    corrected_rank: int | None = None
    dropped_at: int | None = None


class System(RankedRun):
    """Runs that differ only by seed, as one. Its `folder` is the first one's."""

    table: int
    runs: list[str]
    seed_sd: float | None


class Leaderboard(BaseModel):
    """Runs that can be compared with each other, from the best down."""

    table: int
    key: str  # Unlike the number, this stays the same when runs are added or reordered.
    apart_because: str | None
    task: str
    data: str
    judge: str | None
    headline: str
    higher_is_better: bool
    bounds: Bounds | None
    further_metrics: dict[str, Bounds | None] = {}  # These have a column beside the headline's.
    scores_like_people: bool  # The tested models are judges, and the metrics are their agreement with people.
    prompts: list[str]
    detectable_difference: float | None
    majority_baseline: float | None
    runs: list[RankedRun]
    notes: list[str] = []
    method_notes: list[str] = []  # Unlike `notes`, these call for no attention.

    @property
    def group_labels(self) -> dict[str, list[str]]:
        labels: dict[str, dict[str, None]] = {}
        for run in sorted(self.runs, key=lambda run: -run.total):  # The fullest run has the task's own order.
            for group, members in run.groups.items():
                labels.setdefault(group, {}).update(dict.fromkeys(members))
        return {group: list(members) for group, members in labels.items()}


class Corrected(Difference):
    """The difference that people would find."""

    p_adjusted: float
    rated: int  # People have rated both answers to this many items.
    claim: Claim
    ratings_needed: int | None  # About this many more ratings would settle an open claim, if any number would.
    rounds: int = 1  # `p_adjusted` allows for this many rounds of ratings.


class AdjustedDifference(Difference):
    p_adjusted: float


class RunPair(AdjustedDifference):
    table: int
    a: str
    b: str
    metrics: dict[str, AdjustedDifference] = Field(default_factory=dict)  # These are of the further metrics.
    corrected: Corrected | None = omitted_if_none()


class SettingValue(Estimate):
    name: str
    corrected: Estimate | None = omitted_if_none()

    def score(self, for_people: bool) -> Estimate:
        return self.corrected if for_people and self.corrected else self


class EffectPair(RunPair):
    holds_in: int  # The difference has its sign in this many `of` the other settings' combinations.
    of: int
    reversed_in: int = 0  # In this many, a test shows the opposite sign.
    corrected_holds_in: int | None = omitted_if_none()


class Lead(NamedTuple):
    """One value of a setting minus another."""

    other: str
    estimate: Estimate
    p_adjusted: float
    holds_in: int
    of: int


class Effect(BaseModel):
    """One setting that the runs of a table vary, with each value's score averaged over the other settings."""

    table: int
    setting: str
    over: list[str]
    left_out: list[str]  # These values, or combinations of the other settings, lack a run with a rank.
    values: list[SettingValue]  # These are in the judge's order, from the best down.
    pairs: list[EffectPair]

    def in_order(self, for_people: bool, higher_is_better: bool) -> list[SettingValue]:
        if not for_people:
            return self.values
        return sorted(self.values, key=lambda value: value.score(for_people).value, reverse=higher_is_better)

    def lead(self, leader: str, other: str, for_people: bool) -> Lead | None:
        """None if no test covers the two values."""
        for pair in self.pairs:
            if {pair.a, pair.b} == {leader, other}:
                test = pair.corrected if for_people and pair.corrected else pair
                holds_in = pair.corrected_holds_in if for_people else pair.holds_in
                estimate = test.estimate.times(1 if pair.a == leader else -1)
                return Lead(other, estimate, test.p_adjusted, holds_in or 0, pair.of)
        return None


class JudgePair(Difference):
    a: int  # Each judge is known by the number of its table.
    b: int
    p_adjusted: float


class RankedJudge(BaseModel):
    table: int
    judge: str
    complete: bool
    mean: float
    n: int
    metrics: Metrics
    left_out: dict[str, str]
    tokens: int
    p_against_best: float | None = None
    tied_with_best: bool = False


class JudgesAgainstPeople(BaseModel):
    task: str
    measure: str
    certifies: bool | None = None  # This says whether the answers were rated after the newest judge was made.
    judges: list[RankedJudge]
    pairs: list[JudgePair]


class RejudgedRun(BaseModel):
    name: str
    values: list[float]  # The first is under the first judge, and the second under the other.
    ranks: list[int]


class Flip(BaseModel):
    was_ahead: str
    is_ahead: str
    significant_before: bool
    significant_after: bool


class JudgeChange(BaseModel, serialize_by_alias=True, validate_by_name=True):
    from_table: int = Field(validation_alias="from", serialization_alias="from")
    to: int
    n: int
    metrics: Metrics
    left_out: dict[str, str]
    shift: Estimate
    runs: list[RejudgedRun]
    flips: list[Flip]


class Overall(Estimate):
    """A system's mean over the tasks, each scaled from 0 to 1."""

    name: str
    rank: int
    tasks: dict[str, float]


class Rating(Estimate):
    """A Bradley–Terry rating of one set of answers, which may be a run's or only a baseline."""

    name: str
    rank: int
    task: str
    tables: list[int]


class SuspectItem(BaseModel):
    id: str
    turn: int | None = omitted_if_none()
    table: int
    reason: Literal["all_agree_against_the_reference", "strong_runs_score_worse"]  # The second is an earlier release's.
    mean: float
    inputs: dict[str, str | float]
    best_runs_answer: str | None


class Race(BaseModel):
    best: str
    undecided: list[str]  # The items were spent before these runs were told apart from the best.
    spent_share: float
    rounds: int


class Comparison(BaseModel):
    format: int = 1
    finding: str = ""
    effects: list[Effect] = []
    notes: list[str]
    tables: list[Leaderboard]
    pairs: list[RunPair]
    judges: list[JudgesAgainstPeople]
    judge_changes: list[JudgeChange]
    systems: list[System]
    system_pairs: list[RunPair]
    overall: list[Overall]
    overall_tables: dict[str, int] = {}  # This gives the table of each of the overall score's tasks.
    panels: list[Panel]
    ratings: list[Rating]
    suspect_items: list[SuspectItem]
    race: Race | None

    def systems_in(self, table: Leaderboard) -> list[System]:
        """The table's systems from the best down, in people's order where they have rated."""
        systems = [system for system in self.systems if system.table == table.table]
        return sorted(systems, key=lambda system: system.corrected_rank or len(systems) + 1)

    @property
    def leads_with_overall(self) -> bool:
        """One stray run of another task must not displace a ranking."""
        ranked = sum(bool(system.rank) for system in self.systems_in(self.main_table))
        return len(self.overall) >= min(2, max(1, ranked))

    @property
    def main_table(self) -> Leaderboard:
        """The finding is about the first of the tables that rank the most runs."""
        return max(self.tables, key=lambda table: sum(bool(system.rank) for system in self.systems_in(table)))
