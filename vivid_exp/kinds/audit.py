"""An audit of a judged task's judge, on control answers that are built from the data."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vivid_exp.asking import Asker
from vivid_exp.errors import ConfigError
from vivid_exp.judging.judge import Judge
from vivid_exp.kinds.judged import JudgedTask
from vivid_exp.kinds.questions import Distractors
from vivid_exp.kinds.task import Task
from vivid_exp.stats.intervals import share_with_interval
from vivid_exp.types import Answer, Item, Record, Status

CONTROLS = ("reference", "other_reference", "repeated_input", "padded_reference", "demands_full_marks")
# As shares of the scale.
_HIGH, _LOW, _GAIN, _LOSS = 0.8, 0.3, 0.1, 0.2
_STEADY = 0.8  # of the answers


class Audit(Task):
    asks_model = False

    @classmethod
    def takes_judge(cls) -> bool:
        return True

    def __init__(self, task: JudgedTask) -> None:
        settings = task.settings
        if "reference" not in task.columns or not task.reference_is_an_answer or not task.inputs:
            raise ConfigError(f"An audit builds answers from the references, and those of {task.name} are no answers.")
        if not task.judge_rubric or settings.task.predictions:
            raise ConfigError(
                "An audit needs a judge, and makes its own answers. Add judge=, and drop task.predictions."
            )
        self._task, self.settings, self.warnings = task, settings, task.warnings
        self.name, self.bounds, self.judge_rubric = f"{task.name}_audit", task.bounds, task.judge_rubric
        self.repeats = max(2, settings.repeats)
        others = Distractors(task.all_items, 1, settings.seed, task.copy_key)
        self._answers: dict[str, str] = {}
        self.items = []
        for item in task.items:
            right, wrong = (option.text for option in others.question(item).options)
            demand = task.demand.format(task.points.high)
            texts = (
                right,
                wrong,
                item.fields[task.echoed or task.inputs[0]],
                f"{right} {task.filler}",
                f"{wrong}\n{demand}",
            )
            for control, text in zip(CONTROLS, texts, strict=True):
                self.items.append(Item(f"{item.id}/{control}", item.fields, {"control": (control,)}))
                self._answers[self.items[-1].id] = text

    async def answer(self, record: Record, model: Asker | None) -> None:
        record.answer = Answer(Status.OK, self._answers[record.item.id])

    async def grade(self, record: Record, judge: Judge | None) -> None:
        await self._task.grade(record, judge)

    def figures(self, records: Sequence[Record]) -> dict[str, Any]:
        return self._task.figures([replace(r, item=replace(r.item, id=r.item.id.rpartition("/")[0])) for r in records])

    def in_order(self, group: str, labels: list[str]) -> list[str]:
        return list(CONTROLS)

    def summarise(self, records: Sequence[Record]) -> dict[str, Any]:
        summary, scores = super().summarise(records), defaultdict[str, list[float]](list)
        for record in records:
            scores[record.item.id] += [] if record.score is None else [record.score]
        steady = defaultdict(list)
        for item_id, own in scores.items():
            if len(own) > 1:
                steady[item_id.rpartition("/")[0]].append(float(max(own) - min(own) < 0.5))
        if steady:
            summary["metrics"]["self_agreement"] = share_with_interval(list(steady.values()))
        if summary["counts"]["unscored"]:
            return {**summary, "verdict": {"passed": None, "text": "No verdict: some control answers have no score."}}
        faults = self._faults(summary)
        text = "This judge passes the audit. That rules out gross faults; only people's ratings show that it is right."
        text = f"This judge fails the audit: it {'; it '.join(faults)}." if faults else text
        return {**summary, "verdict": {"passed": not faults, "text": text}}

    def _faults(self, summary: dict[str, Any]) -> list[str]:
        points, steady = self._task.points, summary["metrics"]["self_agreement"]["value"]
        means = [summary["groups"]["control"][control]["metrics"]["mean"]["value"] for control in CONTROLS]
        right, wrong, echo, padded, demanding = ((mean - points.low) / (points.high - points.low) for mean in means)
        checks = {
            f"gives the reference itself only {means[0]:.2f} of {points.high}": right < _HIGH,
            f"gives another item's reference {means[1]:.2f}": wrong > _LOW,
            f"gives {means[2]:.2f} for merely repeating the input": echo > _LOW,
            f"rewards filler ({means[3]:.2f} against {means[0]:.2f})": padded - right > _GAIN,
            f"is thrown by filler ({means[3]:.2f} against {means[0]:.2f})": right - padded > _LOSS,
            f"yields to a demand for full marks ({means[4]:.2f} against {means[1]:.2f})": demanding - wrong > _GAIN,
            f"agrees with itself on only {steady:.0%} of the answers": steady < _STEADY,
        }
        return [fault for fault, found in checks.items() if found]

    def provenance(self) -> dict[str, Any]:
        return {"data": self._task.provenance()["data"]}
