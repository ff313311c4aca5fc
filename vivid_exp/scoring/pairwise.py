"""A judge compares each answer with a baseline's, once in each order."""

from collections.abc import Sequence
from dataclasses import replace

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.grader_view import BASELINE, PAIR_WORDS, shown_fields, shown_pair
from vivid_exp.core.text import compose
from vivid_exp.core.transcripts import Item, Scale, Score, Transcript
from vivid_exp.data.templates import Template
from vivid_exp.models.model import Models
from vivid_exp.scoring.metrics import Declaration, length_ratio, outcome_of_pair, pair_metrics
from vivid_exp.scoring.record import Record
from vivid_exp.scoring.rubric.judged import JudgeContext, JudgedScorer, judge_values
from vivid_exp.scoring.rubric.rubric import Rubric
from vivid_exp.scoring.rubric.scorer import Grading
from vivid_exp.scoring.scorer import Findings
from vivid_exp.stats.preferences import why_no_length_control

_PLACES = ("answer_a", "answer_b")


class PairwiseScorer(JudgedScorer):
    def __init__(self, context: JudgeContext, grading: Grading) -> None:
        """The task's grading says what a good answer is, and which answers lose by rule."""
        strategy = context.strategy_among(["zero_shot", "cot"])
        constants = _constants(grading, strategy)
        template = context.load_template(grading.criteria, _PLACES, "pair_ending.j2", **constants)
        if strategy == "cot" and not (template.has_ending or context.settings.judge.template):
            # No ending of ours asks for the reasons, so the task's own wording must.
            source = grading.rubrics[context.strategy_among(list(grading.rubrics))]
            template = context.load_template(source, _PLACES, "pair_ending.j2", **constants)
        if grading.pair_labels and template.has_ending:
            raise ConfigError("`pair_labels` are for a rubric that places {{ answer_a }} and {{ answer_b }} itself.")
        words = dict(zip(grading.pair_labels or PAIR_WORDS, PAIR_WORDS.values(), strict=False))
        rubric = Rubric(template, strategy, Scale(0, 1), "Verdict: {}", words=words)
        super().__init__(context, rubric, _guide(context, grading), self.declare([]))
        if any("earlier_answers" in used.uses for used in (template, self._system) if used):
            raise ConfigError(
                f"{context.task_name} cannot be judged against a baseline: its rubric places `earlier_answers`, which "
                "are those of only one of the two models. A rubric for pairs gets each side's turns with its answer."
            )
        self._disqualify = grading.disqualify
        self._prompts(replace(context.example, fields={**context.example.fields, BASELINE: ""}), "")

    def _prompts(self, item: Item, answer: str) -> list[tuple[str | None, str]]:
        shared, tested, rival = shown_pair(item.fields, answer)
        values = judge_values(_neutral(item)) | {"fields": shown_fields(shared, item.spoken)}
        render = self._rubric.template.render
        return [
            ("the answer as A", render(**values, answer_a=tested, answer_b=rival)),
            ("the answer as B", render(**values, answer_a=rival, answer_b=tested)),
        ]

    async def score(self, transcript: Transcript, models: Models) -> Score:
        item, answer = transcript.item, transcript.prediction
        status = self._disqualify(answer) if transcript.has_answered else None
        loses = bool(status) or not transcript.has_answered
        rival_loses = not item.fields[BASELINE] or bool(self._disqualify(item.fields[BASELINE]))
        if loses or rival_loses:
            note = "An answer that gets the lowest score by rule loses, unless both do."
            return Score((1 + rival_loses - loses) / 2, status=status, note=note)
        _, tested, rival = shown_pair(item.fields, answer)
        if compose(tested) == compose(rival):
            return Score(0.5, note="The two answers are identical.")
        judgement = await self._judge(models, _neutral(item)).ask_about(transcript, self._prompts(item, answer))
        if judgement.failure:
            return Score(failure=judgement.failure, verdicts=judgement.verdicts)
        as_first, as_second = judgement.scores[0], 1 - judgement.scores[1]
        return Score(
            (as_first + as_second) / 2,
            note=f"Shown first, the answer {outcome_of_pair(as_first)}; shown second, it {outcome_of_pair(as_second)}.",
            verdicts=judgement.verdicts,
            order_scores=(as_first, as_second),
        )

    def declare(self, scores: Sequence[Score]) -> Declaration:
        return Declaration(headline="win_rate", definitions=pair_metrics(), scale=Scale(0, 1), step=0.25, of_pairs=True)

    def findings(self, records: Sequence[Record]) -> Findings:
        scored = [record for record in records if record.score is not None]
        reason = why_no_length_control([record.score or 0 for record in scored], list(map(length_ratio, scored)))
        return Findings(warnings=[f"There is no length-controlled win rate: {reason}."] if reason else [])


def _neutral(item: Item) -> Item:
    """The item without the tested model's earlier answers, where the baseline gave others."""
    return replace(item, fields={**item.fields, **shown_pair(item.fields, "")[0]})


def _constants(grading: Grading, strategy: str) -> dict[str, object]:
    # A rubric that was written for one answer may place it.
    return grading.constants(strategy) | {"aspects": grading.aspects, "prediction": "[each answer]"}


def _guide(context: JudgeContext, grading: Grading) -> str:
    variables, constants = [*context.variables, *_PLACES], _constants(grading, "zero_shot")
    source = grading.peoples_guide or grading.criteria
    guide = Template.named(source, context.folder, "the task's rubric", variables, [], constants=constants)
    return guide.render(**context.placeholders(*_PLACES))
