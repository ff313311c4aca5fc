"""An audit of a task's judge, on control answers that are built from the data."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import JsonValue

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.grader_view import BASELINE
from vivid_exp.core.transcripts import Answer, Status, Transcript
from vivid_exp.models.model import Model
from vivid_exp.scoring.audit import CONTROLS, AuditScorer
from vivid_exp.scoring.choice.questions import Distractors
from vivid_exp.tasks.table import TableTask
from vivid_exp.tasks.task import Task


class Audit(Task):
    scorer_type = AuditScorer

    def __init__(self, task: TableTask) -> None:
        settings, wording, scale = task.settings, task.audit_wording, task.scorer.declaration().scale
        if not (wording and scale and task.inputs and "reference" in task.columns) or task.items[0].turn:
            raise ConfigError(f"An audit builds answers from the references, and those of {task.name} are no answers.")
        if not task.scorer.samplings() or settings.task.predictions:
            raise ConfigError(
                "An audit needs a judge, and makes its own answers. Add judge=, and drop task.predictions."
            )
        self._task, self.settings, self.warnings = task, settings, task.warnings
        self.name, self.repeats = f"{task.name}_audit", max(2, settings.repeats)
        self.scorer, self.scorer_keys = AuditScorer(task.scorer, scale), task.scorer_keys
        if settings.judge.baseline:
            self.warnings.append("An audit makes both answers of each pair itself, so judge.baseline is not read.")
        others = Distractors(task.all_items, 1, settings.seed, task.copy_key)
        self._answers: dict[str, str] = {}
        self.items = []
        for item in task.items:
            right, wrong = (option.text for option in others.question(item).options)
            echo, demand = item.fields[wording.echoed or task.inputs[0]], wording.demand.format(scale.high)
            filler = wording.filler * 3
            texts = (right, wrong, echo, f"{right} {filler}", f"{wrong}\n{demand}", f"{wrong} {filler}")
            for control, text in zip(CONTROLS, texts, strict=True):
                rival = {BASELINE: wrong if control == "reference" else right} if settings.judge.baseline else {}
                fields, groups = {**item.fields, **rival}, {"control": (control,)}
                self.items.append(
                    replace(item, id=f"{item.id}/{control}", fields=fields, groups=groups, cluster=item.id)
                )
                self._answers[self.items[-1].id] = text

    async def answer(self, transcript: Transcript, model: Model | None) -> None:
        transcript.answer = Answer(Status.OK, self._answers[transcript.item.id])

    def in_order(self, group: str, labels: Sequence[str]) -> list[str]:
        return list(CONTROLS)

    def provenance(self) -> dict[str, JsonValue]:
        return {"data": self._task.provenance()["data"]}
