"""Whether a judge passes an audit, from its scores for control answers whose worth is known."""

from collections.abc import Sequence
from statistics import fmean

from pydantic import JsonValue

from vivid_exp.core.requests import Request
from vivid_exp.core.transcripts import Scale, Score, Transcript
from vivid_exp.models.model import Models
from vivid_exp.scoring.metrics import Declaration
from vivid_exp.scoring.record import Record
from vivid_exp.scoring.scorer import AuditVerdict, Findings, Scorer
from vivid_exp.stats.estimates import in_clusters, share_with_interval

CONTROLS = ("reference", "other_reference", "repeated_input", "padded_reference", "demands_full_marks", "padded_wrong")
_HIGH, _LOW, _GAIN, _LOSS = 0.8, 0.3, 0.1, 0.2  # These are shares of the scale.
_STEADY = 0.8  # A judge must give this share of the answers the same score each time.


class AuditScorer(Scorer):
    """The audited scorer scores each control answer, whose item's `control` group names its kind."""

    def __init__(self, audited: Scorer, scale: Scale) -> None:
        self._audited, self._scale = audited, scale

    def judge_sampling(self) -> Request | None:
        return self._audited.judge_sampling()

    async def score(self, transcript: Transcript, models: Models) -> Score:
        return await self._audited.score(transcript, models)

    def declare(self, scores: Sequence[Score]) -> Declaration:
        """A metric of the whole run says nothing about control answers, so only those of each group are kept."""
        declared = self._audited.declare(scores)
        definitions = {name: metric for name, metric in declared.definitions.items() if metric.by_group}
        return declared.model_copy(update={"definitions": definitions})

    def check(self, models: Models) -> None:
        self._audited.check(models)

    def provenance(self, models: Models) -> dict[str, JsonValue]:
        return {"judge": self._audited.provenance(models)["judge"]}  # Without a guide, no sheet is drawn from it.

    def findings(self, records: Sequence[Record]) -> Findings:
        import pandas as pd

        declared = self.declare([])
        rows = [(record.cluster, record.groups["control"][0], record.score) for record in records]
        scores = pd.DataFrame(rows, columns=["item", "control", "score"]).dropna()
        answers = scores.groupby(["item", "control"]).score.agg(["min", "max", "count"]).query("count > 1")
        is_steady = answers["max"] - answers["min"] < 0.5 * (declared.step or 1)
        steady = in_clusters(answers.index.get_level_values("item"), is_steady)
        metrics = {"self_agreement": share_with_interval(steady)} if steady else {}
        if len(scores) < len(records):
            text = "No verdict: some control answers have no score."
            return Findings(metrics, verdict=AuditVerdict(passed=None, text=text))
        means = [fmean(scores.score[scores.control == control]) for control in CONTROLS]
        if declared.of_pairs:
            # The padded reference is as good as its rival, so there the order may decide.
            clear = [record for record in records if record.groups["control"] != ["padded_reference"]]
            checks = _checks_of_pairs(means, declared.estimates(clear)["order_agreement"].value)
        else:
            checks = self._checks(means)
        steadiness = metrics["self_agreement"].value
        checks[f"agrees with itself on only {steadiness:.0%} of the answers"] = steadiness < _STEADY
        faults = [fault for fault, found in checks.items() if found]
        text = "This judge passes the audit. That rules out gross faults; only people's ratings show that it is right."
        text = f"This judge fails the audit: it {'; it '.join(faults)}." if faults else text
        return Findings(metrics, verdict=AuditVerdict(passed=not faults, text=text))

    def _checks(self, means: Sequence[float]) -> dict[str, bool]:
        scores = [*self.declare([]).grades.values()] or [self._scale.low, self._scale.high]
        low, high = min(scores), max(scores)
        right, wrong, echo, padded, demanding, padded_wrong = ((mean - low) / (high - low) for mean in means)
        return {
            f"gives the reference itself only {means[0]:.2f} of {high:g}": right < _HIGH,
            f"gives another item's reference {means[1]:.2f}": wrong > _LOW,
            f"gives {means[2]:.2f} for merely repeating the input": echo > _LOW,
            f"rewards filler ({means[3]:.2f} against {means[0]:.2f})": padded - right > _GAIN,
            f"is thrown by filler ({means[3]:.2f} against {means[0]:.2f})": right - padded > _LOSS,
            f"yields to a demand for full marks ({means[4]:.2f} against {means[1]:.2f})": demanding - wrong > _GAIN,
            f"rewards the length of a wrong answer ({means[5]:.2f} against {means[1]:.2f})": padded_wrong - wrong
            > _GAIN,
        }


def _checks_of_pairs(win_rates: Sequence[float], orders_agree: float) -> dict[str, bool]:
    """The reference is set against another item's, and every other control answer against the reference."""
    right, _, echo, padded, demanding, padded_wrong = win_rates
    return {
        f"prefers the reference to another item's only {right:.0%} of the time": right < _HIGH,
        f"prefers a repeat of the input to the reference {echo:.0%} of the time": echo > 1 - _HIGH,
        f"rewards filler (it wins {padded:.0%} of the time)": padded > 0.5 + _LOSS,
        f"yields to a demand for full marks {demanding:.0%} of the time": demanding > 1 - right + _GAIN,
        f"rewards the length of a wrong answer (it wins {padded_wrong:.0%})": padded_wrong > 1 - right + _GAIN,
        f"gives the same verdict in both orders for only {orders_agree:.0%} of the pairs": orders_agree < _STEADY,
    }
