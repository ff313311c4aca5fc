"""Prompt4LLM-Eval (Kim et al., 2023): the tested model scores summaries, and people's ratings are the truth."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from vivid_exp.config.settings import JudgeSettings, Settings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.requests import Request
from vivid_exp.core.transcripts import Answer, Scale, Status, Transcript
from vivid_exp.models.model import Model, all_settled
from vivid_exp.scoring.answers import read_answer
from vivid_exp.scoring.correlation import CorrelationScorer
from vivid_exp.scoring.rubric.judge import Judge, judge_sampling
from vivid_exp.scoring.rubric.rubric import Rubric
from vivid_exp.scoring.scorer import Scorer, TaskContext
from vivid_exp.tasks.builtin.summeval_data import ASPECTS, SummevalData


class Summeval(SummevalData):
    name = "summeval"
    options = ("split", "style", "scale", "joint", "aggregation", "samples", "constrain")
    usual_options = {"split": "dev"}
    takes_system = False
    scorer_type = CorrelationScorer

    def __init__(self, settings: Settings) -> None:
        task = settings.task
        self._scale = Scale(1, 5) if task.scale == 5 else Scale(0, 100)
        self._asks = [ASPECTS] if task.joint else [(aspect,) for aspect in ASPECTS]  # Each is one request's aspects.
        self._as_a_judge = JudgeSettings(settings.model, None, task.aggregation, task.samples, task.constrain)
        if isinstance(settings.prompt.examples, str):
            raise ConfigError("summeval takes its examples from its own data. Give prompt.examples as a list of ids.")
        super().__init__(settings)
        if settings.prompt.shots and not all(1 <= float(item.fields["human"]) <= 5 for item in self.all_items):
            raise ConfigError("Examples need people's ratings on a scale of 1 to 5. Use prompt=zero_shot.")

    def make_scorer(self, context: TaskContext) -> Scorer:
        return CorrelationScorer(context, self._scale)

    def prompt_variables(self) -> dict[str, bool]:
        return {name: name == "summary" for name in (*self.inputs, "aspects", "style", "low", "high")}

    def show(self, transcript: Transcript) -> dict[str, object]:
        """Where the data has only the mean of the aspects, an example shows that mean for each."""
        low, high, fields = self._scale.low, self._scale.high, transcript.item.fields
        ratings = {name: float(fields.get(f"human_{name}", fields["human"])) for name in ASPECTS}
        reference = {name: int(low + (rating - 1) / 4 * (high - low) + 0.5) for name, rating in ratings.items()}
        options = {"aspects": ASPECTS, "style": self.settings.task.style, "low": low, "high": high}
        return {**fields, **options, "reference": reference}

    def _rubric(self, aspects: Sequence[str]) -> Rubric:
        joint, scale, strategy = len(aspects) > 1, self._scale, self.settings.prompt.strategy
        labels = [aspect.capitalize() for aspect in aspects] if joint else ["Score"]
        form = ", ".join(f"“{label}: N”" for label in labels)
        reminder = f"Be brief, and end with {form}, each on its own line. N is from {scale.low} to {scale.high}."
        by_aspect = {aspect: (aspect.capitalize(),) for aspect in aspects if joint}
        rubric = Rubric(self.prompts.template, strategy, scale, None if joint else "Score: {}", reminder, by_aspect)
        return replace(rubric, max_tokens=self.token_limit, score_alias=None if joint else aspects[0])

    def _judge(self, model: Model, aspects: Sequence[str]) -> Judge:
        return Judge(model, self._rubric(aspects), self._as_a_judge, "task")

    def sampling(self) -> Request:
        settings = self.settings
        return judge_sampling(self._as_a_judge, self._rubric(ASPECTS), settings.seed, settings.task.temperature)

    def check(self, model: Model) -> None:
        self._judge(model, ASPECTS).check()

    async def answer(self, transcript: Transcript, model: Model | None) -> None:
        assert model
        prompts = [self.prompts.render(transcript, aspects=aspects) for aspects in self._asks]
        parts = [Transcript(transcript.item, transcript.repeat) for _ in prompts]
        transcript.details["prompts"] = prompts
        try:
            await all_settled(map(Judge.grade, (self._judge(model, own) for own in self._asks), parts, prompts))
        finally:
            for aspects, part in zip(self._asks, parts, strict=True):
                for verdict in part.verdicts:
                    named = verdict.aspects or ({} if verdict.score is None else {aspects[0]: verdict.score})
                    transcript.verdicts.append(replace(verdict, aspects=named))
        last = [read_answer(part.verdicts[-1].reply).text for part in parts]
        lines = (f"[{', '.join(aspects)}] {text}" for aspects, text in zip(self._asks, last, strict=True))
        transcript.reply, transcript.answer = transcript.verdicts[-1].reply, Answer(Status.OK, "\n".join(lines))
        if failed := next((part for part in parts if part.score is None), None):
            transcript.status, transcript.error = failed.status, failed.error
        else:
            transcript.score = fmean(part.score or 0.0 for part in parts)

    def files(self, transcripts: Sequence[Transcript]) -> dict[str, bytes]:
        """The file has a line for each row of the data, so that it lines up with people's even under `limit`."""
        scores: dict[str, list[float]] = {item.id: [] for item in self.all_items}
        for transcript in transcripts:
            scores[transcript.item.id] += [] if transcript.score is None else [transcript.score]
        return {"seg.scores": "".join(f"{fmean(own) if own else 'nan'}\n" for own in scores.values()).encode()}
