"""A judge says of each criterion on an item's checklist whether the answer meets it. The score is HealthBench's."""

import math
from collections.abc import Sequence

from vivid_exp.core.transcripts import Item, Scale, Score, Transcript
from vivid_exp.data.checklists import CRITERION_WORDS, Criterion, checklist_score, criteria_in
from vivid_exp.data.templates import Template
from vivid_exp.models.model import Models
from vivid_exp.scoring.metrics import UNIT, Declaration, Mean
from vivid_exp.scoring.rubric.judged import JudgeContext, JudgedScorer, judge_values
from vivid_exp.scoring.rubric.rubric import Rubric


def checklist_declaration(items: Sequence[Item]) -> Declaration:
    """An item's score may be below 0, and only the mean is clipped."""
    checklists = [criteria_in(item.fields["checklist"]) for item in items]
    worst = min(_score(criteria, [points < 0 for _, points in criteria]) for criteria in checklists)
    scale = Scale(math.floor(worst), 1)
    mean = Mean(scale=scale, bounds=UNIT)
    return Declaration(
        headline="mean", definitions={"mean": mean}, scale=scale, step=(1 - scale.low) / 10, of_criteria=True
    )


def checklist_guide(context: JudgeContext, source: str) -> str:
    variables = [*context.variables, "prediction", "criterion"]
    rubric = Template.named(source, context.folder, "the task's rubric", variables, [], constants={"cot": False})
    return rubric.render(**context.placeholders("prediction", "criterion"))


class ChecklistScorer(JudgedScorer):
    def __init__(self, context: JudgeContext, source: str, declaration: Declaration) -> None:
        """`source` is the task's rubric, which may be empty."""
        strategy = context.strategy_among(["zero_shot", "cot"])
        places = ["prediction", "criterion"]
        template = context.load_template(source, places, "checklist_ending.j2", cot=strategy == "cot")
        rubric = Rubric(template, strategy, Scale(0, 1), "Verdict: {}", words=CRITERION_WORDS)
        super().__init__(context, rubric, checklist_guide(context, source), declaration)
        self._declaration = declaration
        self._prompts(context.example, "")

    def _prompts(self, item: Item, answer: str) -> list[tuple[str | None, str]]:
        values = judge_values(item) | {"prediction": answer}
        criteria = criteria_in(item.fields["checklist"])
        return [(text, self._rubric.template.render(**values | {"criterion": text})) for text, _ in criteria]

    async def score(self, transcript: Transcript, models: Models) -> Score:
        if not transcript.has_answered:
            return Score(0.0)  # An empty answer or a refusal meets none of the criteria.
        item = transcript.item
        judgement = await self._judge(models, transcript.item).ask_about(
            transcript, self._prompts(item, transcript.prediction)
        )
        if judgement.failure:
            return Score(failure=judgement.failure, verdicts=judgement.verdicts)
        criteria = criteria_in(item.fields["checklist"])
        results = tuple((text, points, met) for (text, points), met in zip(criteria, judgement.scores, strict=True))
        return Score(
            _score(criteria, judgement.scores),
            note="\n".join(f"{_in_words(met)} ({points:+g}): {text}" for text, points, met in results),
            verdicts=judgement.verdicts,
            criteria_met=results,
        )

    def declare(self, scores: Sequence[Score]) -> Declaration:
        return self._declaration


def _in_words(met: float) -> str:
    return next((word for word, value in CRITERION_WORDS.items() if value == met), f"{met:.2f}")


def _score(criteria: Sequence[Criterion], met: Sequence[float]) -> float:
    return checklist_score([points for _, points in criteria], met)
