"""Whether a judge passes an audit, from its scores for control answers whose worth is known."""

from collections.abc import Sequence
from statistics import fmean

from pydantic import JsonValue

from vivid_exp.core.requests import Request
from vivid_exp.core.transcripts import Scale, Transcript
from vivid_exp.models.model import Models
from vivid_exp.scoring.scorer import AuditVerdict, Declaration, Findings, Scorer
from vivid_exp.stats.estimates import Metrics, in_clusters, share_with_interval

CONTROLS = ("reference", "other_reference", "repeated_input", "padded_reference", "demands_full_marks")
_HIGH, _LOW, _GAIN, _LOSS = 0.8, 0.3, 0.1, 0.2  # These are shares of the scale.
_STEADY = 0.8  # A judge must give this share of the answers the same score each time.


class AuditScorer(Scorer):
    """The audited scorer scores each control answer, whose item's `control` group names its kind."""

    def __init__(self, audited: Scorer, scale: Scale) -> None:
        self._audited, self._scale = audited, scale

    def samplings(self) -> dict[str, Request]:
        return self._audited.samplings()

    def check(self, models: Models) -> None:
        self._audited.check(models)

    async def score(self, transcript: Transcript, models: Models) -> None:
        await self._audited.score(transcript, models)

    def declaration(self) -> Declaration:
        return self._audited.declaration()

    def metrics(self, scored: Sequence[Transcript]) -> Metrics:
        return self._audited.metrics(scored)

    def provenance(self, models: Models) -> dict[str, JsonValue]:
        return {"judge": self._audited.provenance(models)["judge"]}  # Without a guide, no sheet is drawn from it.

    def findings(self, transcripts: Sequence[Transcript]) -> Findings:
        import pandas as pd

        rows = [(own.item.cluster, own.item.groups["control"][0], own.score) for own in transcripts]
        scores = pd.DataFrame(rows, columns=["item", "control", "score"]).dropna()
        answers = scores.groupby(["item", "control"]).score.agg(["min", "max", "count"]).query("count > 1")
        steady = in_clusters(answers.index.get_level_values("item"), answers["max"] - answers["min"] < 0.5)
        metrics = {"self_agreement": share_with_interval(steady)} if steady else {}
        if len(scores) < len(transcripts):
            return Findings(
                metrics, verdict=AuditVerdict(passed=None, text="No verdict: some control answers have no score.")
            )
        means = [fmean(scores.score[scores.control == control]) for control in CONTROLS]
        faults = self._faults(means, metrics["self_agreement"].value)
        text = "This judge passes the audit. That rules out gross faults; only people's ratings show that it is right."
        text = f"This judge fails the audit: it {'; it '.join(faults)}." if faults else text
        return Findings(metrics, verdict=AuditVerdict(passed=not faults, text=text))

    def _faults(self, means: Sequence[float], steady: float) -> list[str]:
        low, high = self._scale.low, self._scale.high
        right, wrong, echo, padded, demanding = ((mean - low) / (high - low) for mean in means)
        checks = {
            f"gives the reference itself only {means[0]:.2f} of {high}": right < _HIGH,
            f"gives another item's reference {means[1]:.2f}": wrong > _LOW,
            f"gives {means[2]:.2f} for merely repeating the input": echo > _LOW,
            f"rewards filler ({means[3]:.2f} against {means[0]:.2f})": padded - right > _GAIN,
            f"is thrown by filler ({means[3]:.2f} against {means[0]:.2f})": right - padded > _LOSS,
            f"yields to a demand for full marks ({means[4]:.2f} against {means[1]:.2f})": demanding - wrong > _GAIN,
            f"agrees with itself on only {steady:.0%} of the answers": steady < _STEADY,
        }
        return [fault for fault, found in checks.items() if found]
