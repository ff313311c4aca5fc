"""A judge scores each answer on a scale, by a rubric."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

from vivid_exp.core.transcripts import Scale, Score, Status, Transcript
from vivid_exp.data.templates import Template
from vivid_exp.models.model import Models
from vivid_exp.scoring.metrics import Declaration, aspect_mean, grade_metrics, scale_metrics
from vivid_exp.scoring.record import Record
from vivid_exp.scoring.rubric.judged import JudgeContext, JudgedScorer, judge_values
from vivid_exp.scoring.rubric.rubric import Rubric
from vivid_exp.scoring.scorer import Findings


@dataclass(frozen=True)
class Grading:
    """What a task says about grading its answers, whether a judge or a person does it."""

    rubrics: Mapping[str, str]  # These are templates, or their files' names, by strategy. The first is the default.
    scale: Scale
    aspects: Mapping[str, str] = field(default_factory=dict)
    grades: Mapping[str, float] = field(default_factory=dict)  # The verdict is one of these names, each with its score.
    formulas: Mapping[str, str] = field(default_factory=dict)  # These metrics follow from the grades' shares.
    pair_labels: Sequence[str] = ()  # A rubric for pairs may have its own for the first answer, the second and a tie.
    display_factor: int = 1
    guide_file: str | None = None  # People get this file as their rubric, in place of the judge's.
    peoples_guide: str | None = None  # A user's task may give people a text of their own, whoever judges.
    # A task in another language gives its verdict's form, from the rubric's template, the strategy and the scale.
    make_rubric: Callable[[Template, str, Scale], Rubric] | None = None
    # A benchmark may give some answers its lowest score by rule. The status says which rule.
    disqualify: Callable[[str], Status | None] = lambda answer: None

    @property
    def criteria(self) -> str:
        """The source of a template that says what a good answer is."""
        return self.guide_file or next(iter(self.rubrics.values()))

    def constants(self, strategy: str) -> dict[str, object]:
        aspects = {"aspects": self.aspects} if self.aspects else {}
        grades = {"grades": list(self.grades)} if self.grades else {}
        return {"low": self.scale.low, "high": self.scale.high, "cot": strategy == "cot", **aspects, **grades}

    def guide(self, context: JudgeContext) -> str:
        """The rubric as people get it, with each variable's name in its place."""
        variables, constants = [*context.variables, "prediction"], self.constants("zero_shot")
        users_file = context.settings.judge.template
        if users_file and not self.peoples_guide:
            guide = Template(Path(users_file).expanduser(), variables, ["prediction"], constants)
        else:
            source = self.peoples_guide or self.criteria
            guide = Template.named(source, context.folder, "the task's rubric", variables, [], constants=constants)
        aspects = "".join(f"\n{name}: {text}" for name, text in self.aspects.items())
        return (guide.render(**context.placeholders("prediction")) + aspects).strip()

    def declaration(self, aspects: Sequence[str] = ()) -> Declaration:
        if self.grades:
            step = None if all(score == round(score) for score in self.grades.values()) else 0.1
            definitions = grade_metrics(self.scale, list(self.grades), self.formulas)
            return Declaration(
                headline="mean", definitions=definitions, scale=self.scale, step=step, grades=dict(self.grades)
            )
        definitions = scale_metrics(self.scale, self.display_factor)
        definitions |= {f"aspect.{name}": aspect_mean(name, self.scale) for name in aspects}
        return Declaration(headline="mean", definitions=definitions, scale=self.scale)


class RubricScorer(JudgedScorer):
    def __init__(self, context: JudgeContext, grading: Grading) -> None:
        strategy = context.strategy_among(list(grading.rubrics))
        ending = "aspects_ending.j2" if grading.aspects else "rubric_ending.j2"
        if grading.grades:
            ending = "grades_ending.j2"
        template = context.load_template(
            grading.rubrics[strategy], ["prediction"], ending, **grading.constants(strategy)
        )
        template.render(**judge_values(context.example), prediction="")
        if grading.make_rubric:
            rubric = grading.make_rubric(template, strategy, grading.scale)
        else:
            rubric = _english_rubric(template, strategy, grading)
        super().__init__(context, rubric, grading.guide(context), grading.declaration())
        self._grading = grading
        self._aspects = list(rubric.aspects) if rubric.by_aspect else []

    async def score(self, transcript: Transcript, models: Models) -> Score:
        grades = self._grading.grades
        status = self._grading.disqualify(transcript.prediction) if transcript.has_answered else None
        if status or not transcript.has_answered:
            if not grades:
                return Score(float(self._grading.scale.low), status=status)
            lowest = min(reversed(list(grades)), key=grades.__getitem__)
            return self._with_grade(Score(grades[lowest], status=status), [{lowest: 1.0}])
        prompt = self._rubric.template.render(**judge_values(transcript.item), prediction=transcript.prediction)
        score = await self._judge(models, transcript.item).grade(transcript, prompt)
        if not grades or score.failure:
            return score
        return self._with_grade(score, [verdict.words for verdict in score.verdicts if verdict.words])

    def _with_grade(self, score: Score, verdicts: Sequence[Mapping[str, float]]) -> Score:
        """Where verdicts are weighted or sampled, each grade gets its share, and the largest names the answer's."""
        shares = {grade: fmean(words.get(grade, 0) for words in verdicts) for grade in self._grading.grades}
        named = {f"grade.{grade}": share for grade, share in shares.items()}
        return replace(score, named=named, grade=max(shares, key=shares.__getitem__))

    def declare(self, scores: Sequence[Score]) -> Declaration:
        given = {name for score in scores for verdict in score.verdicts for name in verdict.aspects}
        return self._grading.declaration([name for name in self._aspects if name in given])

    def reserved_names(self) -> list[str]:
        return list(self._grading.declaration(self._aspects).definitions)

    def findings(self, records: Sequence[Record]) -> Findings:
        scored = [record for record in records if record.is_scored]
        warnings = []
        for name in self._aspects:
            metric = aspect_mean(name, self._grading.scale)
            given = sum(metric.value(record) is not None for record in scored)
            if given < len(scored) and any(name in record.aspects for record in scored):
                warnings.append(f"aspect.{name} rests on the {given} of {len(scored)} verdicts that give it.")
        return Findings(warnings=warnings)


def _english_rubric(template: Template, strategy: str, grading: Grading) -> Rubric:
    if grading.grades:
        return Rubric(template, strategy, grading.scale, "Verdict: {}", words=grading.grades)
    aspects = {name: (name,) for name in grading.aspects}
    return Rubric(template, strategy, grading.scale, "Score: {}", aspects=aspects, needs_aspects=bool(aspects))
