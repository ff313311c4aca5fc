"""Asking the judge about one answer, and turning its replies into a score."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from pydantic import JsonValue

from vivid_exp.config.settings import JudgeSettings
from vivid_exp.core.errors import ConfigError, RequestFailed
from vivid_exp.core.requests import TOP_LOGPROBS, Message, Reply, Request
from vivid_exp.core.transcripts import ANSWERED, Failure, Score, Status, Transcript, Verdict
from vivid_exp.models.model import Model, all_settled, sampling_for
from vivid_exp.scoring.answers import read_answer
from vivid_exp.scoring.rubric.probabilities import weighted_score
from vivid_exp.scoring.rubric.rubric import Rubric
from vivid_exp.scoring.rubric.totals import read_total
from vivid_exp.scoring.rubric.verdicts import NoScore, Reading, Unreadable, read_aspects, read_score
from vivid_exp.scoring.rubric.words import read_word, weighted_word

_ASKS = 3  # One run asks this many times for a verdict that it can read.


def judge_sampling(settings: JudgeSettings, rubric: Rubric, seed: int, temperature: float | None = None) -> Request:
    if temperature is None:
        temperature = 1.0 if settings.aggregation == "sampling" else 0.0
    sampling = sampling_for(settings.model, temperature, rubric.max_tokens, seed)
    return replace(sampling, top_logprobs=TOP_LOGPROBS if settings.aggregation == "logprob" else 0)


@dataclass(frozen=True)
class Judgement:
    """All that the judge said about one answer. With a failure, there are no scores."""

    verdicts: tuple[Verdict, ...]
    scores: Sequence[float] = ()  # There is one for each prompt.
    failure: Failure | None = None


@dataclass(frozen=True)
class Judge:
    model: Model
    rubric: Rubric
    settings: JudgeSettings
    key: str = "judge"  # Messages name the settings by this. It is `task` where the tested model is the judge.
    sees_images: bool = False

    def check(self) -> None:
        self.model.require(self.model.sampling.needs())
        if self.sees_images:
            self.model.require(["images"])
        if self.settings.constrain and self.settings.model.hosted:
            self.model.require(["schemas"])
        if self.settings.aggregation == "sampling" and self.model.sampling.temperature == 0:
            raise ConfigError(f"{self.key}.aggregation=sampling needs a {self._model_key}.temperature above 0.")

    @property
    def _model_key(self) -> str:
        return "judge.model" if self.key == "judge" else "model"

    @property
    def constrained(self) -> bool:
        # A constraint would forbid a reasoning model to think.
        by_default = "constraints" in self.model.backend.capabilities and not self.settings.model.reasoning_room
        return by_default if self.settings.constrain is None else self.settings.constrain

    async def grade(self, transcript: Transcript, prompt: str) -> Score:
        judgement = await self.ask_about(transcript, [(None, prompt)])
        value = None if judgement.failure else judgement.scores[0]
        return Score(value, failure=judgement.failure, verdicts=judgement.verdicts)

    async def ask_about(self, transcript: Transcript, prompts: Sequence[tuple[str | None, str]]) -> Judgement:
        """Each prompt comes with what it is about."""
        samples = self.settings.samples if self.settings.aggregation == "sampling" else 1
        images = transcript.item.images if self.sees_images else ()
        attempts = [[list[Verdict]() for _ in range(samples)] for _ in prompts]  # These are by prompt, then by draw.
        failure = None
        try:
            await all_settled(
                self._ask(Message("user", prompt, images), transcript.repeat, draw, verdicts)
                for (_, prompt), draws in zip(prompts, attempts, strict=True)
                for draw, verdicts in enumerate(draws)
            )
        except RequestFailed as error:
            failure = Failure.of_request(error, Status.JUDGE_FAILED if self.key == "judge" else Status.MODEL_FAILED)
        verdicts = tuple(
            replace(verdict, about=about) if about else verdict
            for (about, _), draws in zip(prompts, attempts, strict=True)
            for verdict in itertools.chain(*draws)
        )
        if failure:
            return Judgement(verdicts, failure=failure)
        final = [[draw[-1] for draw in draws] for draws in attempts]
        if problem := next((verdict.problem for verdict in itertools.chain(*final) if verdict.problem), None):
            failure = Failure(Status.UNREADABLE_VERDICT, f"The verdict is unreadable: {problem}.")
            return Judgement(verdicts, failure=failure)
        return Judgement(verdicts, [fmean(verdict.score or 0 for verdict in draws) for draws in final])

    def provenance(self) -> dict[str, JsonValue]:
        settings = self.settings
        return {
            "strategy": self.rubric.strategy,
            "aggregation": settings.aggregation,
            "samples": settings.samples if settings.aggregation == "sampling" else None,
            "constrained": self.constrained,
            "template_sha256": self.rubric.template.sha256,
            **({"images": True} if self.sees_images else {}),
        }

    async def _ask(self, message: Message, repeat: int, draw: int, verdicts: list[Verdict]) -> None:
        """Unreadable replies are stored too, so a rerun reads past them and then asks anew."""
        for attempt in itertools.count():
            # Reasons are limited in length only once the judge has failed to end them with a score.
            constrain = self.constrained and (attempt > 0 or not self.rubric.asks_for_reasons)
            text = f"{message.text}\n\n{self.rubric.reminder}" if attempt else message.text
            request = self.model.request((replace(message, text=text),), (repeat, draw, attempt))
            if self.constrained and self.settings.model.hosted:
                request = replace(request, schema=self.rubric.schema())
            elif constrain:
                request = replace(request, pattern=self.rubric.pattern(self.model.sampling.max_tokens or 0))
            # Further asks go before new items, so that a useless judge shows early.
            verdict = self._read(await self.model.ask(request, urgent=attempt > 0), request)
            verdicts.append(replace(verdict, read_as="asked_again") if attempt else verdict)
            if verdicts[-1].score is not None or ((attempt + 1) % _ASKS == 0 and self.model.asked_now(request)):
                return

    def _read(self, reply: Reply, request: Request) -> Verdict:
        answer, rubric = read_answer(reply, self.settings.model.stop), self.rubric
        try:
            # A score in an unfinished reply may be a first thought.
            whole = request.pattern and re.fullmatch(request.pattern, answer.text)
            if answer.status in (Status.TRUNCATED, Status.CUT_IN_REASONING) and not whole:
                raise Unreadable(f"it was cut off, so raise {self._model_key}.max_tokens")
            if answer.status not in ANSWERED:
                raise Unreadable("it has no text")
            # A constrained reply's first line is free text, and may hold anything.
            text = answer.text.partition("\n")[2] if whole and rubric.asks_for_reasons else answer.text
            if rubric.words:
                word, read_as = read_word(text, rubric.words)
                score, mass = rubric.words[word], None
                if request.top_logprobs:
                    score, mass = weighted_word(reply.tokens, word, rubric.words)
                return Verdict(reply, score, {}, mass, read_as)

            def weighed(reading: Reading) -> tuple[float, float | None]:
                if request.top_logprobs:
                    return weighted_score(reply.tokens, text, reading.span, rubric.scale)
                return reading.score, None

            if not rubric.verdict_line:
                readings = read_aspects(text, rubric.scale, rubric.aspects)
                parts = {name: weighed(part) for name, part in readings.items()}
                aspects = {name: score for name, (score, _) in parts.items()}
                least = min((mass for _, mass in parts.values() if mass is not None), default=None)
                in_prose = any(part.read_as == "prose" for part in readings.values())
                return Verdict(reply, fmean(aspects.values()), aspects, least, "prose" if in_prose else "form")
            reading = _read_overall(text, rubric, as_json=bool(request.schema) and text.startswith("{"))
            if rubric.needs_aspects and (absent := [name for name in rubric.aspects if name not in reading.aspects]):
                raise Unreadable(f"it gives no score for {absent[0]}")
            score, mass = weighed(reading)
        except Unreadable as problem:
            return Verdict(reply, problem=str(problem))
        aspects = {name: part.score for name, part in reading.aspects.items()}
        if rubric.decisive_aspect and aspects.get(rubric.decisive_aspect) == rubric.scale.low:
            score = float(rubric.scale.low)
        return Verdict(reply, score, aspects, mass, reading.read_as)


def _read_overall(text: str, rubric: Rubric, as_json: bool) -> Reading:
    if rubric.itemised and not as_json:
        return read_total(text, rubric.scale)
    try:
        return read_score(text, rubric.scale, rubric.aspects, rubric.label)
    except NoScore:
        if not (alias := rubric.score_alias):
            raise
        return read_aspects(text, rubric.scale, {alias: [alias]})[alias]
