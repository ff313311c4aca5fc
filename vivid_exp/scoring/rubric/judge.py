"""Asking the judge about one answer, and turning its replies into a score."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from pydantic import JsonValue

from vivid_exp.config.settings import JudgeSettings
from vivid_exp.core.errors import ConfigError, RequestFailed
from vivid_exp.core.requests import TOP_LOGPROBS, Message, Reply, Request, without_system_role
from vivid_exp.core.transcripts import ANSWERED, Failure, Score, Status, Transcript, Verdict
from vivid_exp.models.model import Model, all_settled, sampling_for
from vivid_exp.scoring.answers import read_answer, shown_again
from vivid_exp.scoring.rubric.probabilities import first_token_weights, weighted_score, word_weights
from vivid_exp.scoring.rubric.rubric import Rubric
from vivid_exp.scoring.rubric.verdicts import Reading, Unreadable, read_verdict

FOLLOW_UPS = 2  # After a reply that cannot be read, the judge gets this many further turns.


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
    system: str = ""
    preface: str = ""  # This stands before each prompt.

    def check(self) -> None:
        self.model.require(self.model.sampling.needs())
        if self.sees_images:
            self.model.require(["images"])
        if self.settings.constrain and self.settings.model.hosted:
            self.model.require(["schemas"])
        if self.settings.aggregation == "sampling" and self.model.sampling.temperature == 0:
            raise ConfigError(f"{self.key}.aggregation=sampling needs a {self._model_key}.temperature above 0.")
        first_words = Counter(re.split(r"[\W_]", word.casefold())[0] for word in self.rubric.words if len(word) > 1)
        shared = [word for word, count in first_words.items() if 1 < count < len(self.rubric.words) and word]
        if shared and self.settings.aggregation == "logprob" and not self._wants_one_token(self.model.sampling):
            raise ConfigError(
                f"Several verdicts begin with '{shared[0]}', so token probabilities cannot tell them apart. "
                f"Rename them, or use {self.key}.aggregation=sampling."
            )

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
                self._ask(Message("user", self.preface + prompt, images), transcript.repeat, draw, verdicts)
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

    async def _ask(self, prompt: Message, repeat: int, draw: int, verdicts: list[Verdict]) -> None:
        """Unreadable replies are stored too, so a rerun reads past them and then begins a new conversation."""
        messages: tuple[Message, ...] = ()
        for attempt in itertools.count():
            turn = attempt % (FOLLOW_UPS + 1)
            if turn:
                shown = shown_again(verdicts[-1].reply, self.settings.model.stop)
                messages = (*messages, shown, Message("user", self.rubric.follow_up))
            else:
                messages = self._opening(prompt)
            request = self._request(messages, (repeat, draw, attempt))
            # Further asks go before new items, so that a useless judge shows early.
            verdict = self._read(await self.model.ask(request, urgent=attempt > 0), request)
            verdicts.append(replace(verdict, read_as="asked_again") if attempt else verdict)
            if verdict.score is not None or (turn == FOLLOW_UPS and self.model.asked_now(request)):
                return

    def _opening(self, prompt: Message) -> tuple[Message, ...]:
        if not self.system.strip():
            return (prompt,)
        messages = (Message("system", self.system), prompt)
        return without_system_role(messages) if "system" in self.settings.model.rejects else messages

    def _request(self, messages: tuple[Message, ...], sample: tuple[int, ...]) -> Request:
        request = self.model.request(messages, sample)
        with_reasons = self.rubric.asks_for_reasons and not any(message.role == "assistant" for message in messages)
        if self._wants_one_token(request):
            named = tuple(self.rubric.words) if request.reads_first_token else ()
            pattern = self.rubric.word_pattern() if self.constrained and not self.settings.model.hosted else None
            return replace(request, named_tokens=named, pattern=pattern)
        if self.constrained and self.settings.model.hosted:
            return replace(request, schema=self.rubric.schema(with_reasons))
        return replace(request, pattern=self.rubric.pattern()) if self.constrained and not with_reasons else request

    def _wants_one_token(self, request: Request) -> bool:
        """Whether the verdict is a word that is all of the reply's one token, as AlpacaEval's is."""
        return bool(self.rubric.words) and request.max_tokens == 1

    def _read(self, reply: Reply, request: Request) -> Verdict:
        answer, rubric = read_answer(reply, self.settings.model.stop), self.rubric

        def weighed(reading: Reading) -> tuple[float, float | None]:
            if not request.top_logprobs:
                return reading.score, None
            return weighted_score(reply.tokens, answer.text, reading.span, rubric.scale)

        try:
            if self._wants_one_token(request) and request.top_logprobs:
                return _of_words(reply, first_token_weights(reply.tokens, rubric.form), rubric, is_weighted=True)
            # A score in an unfinished reply may be a first thought.
            is_whole = self._wants_one_token(request) or (
                request.pattern and re.fullmatch(request.pattern, answer.text)
            )
            if answer.status in (Status.TRUNCATED, Status.CUT_IN_REASONING) and not is_whole:
                raise Unreadable(f"it was cut off, so raise {self._model_key}.max_tokens")
            if answer.status not in ANSWERED:
                raise Unreadable("it has no text")
            readings = read_verdict(answer.text, rubric.form)
            if readings.overall and (word := readings.overall.word):
                weights = word_weights(reply.tokens, word, rubric.form) if request.top_logprobs else {word: 1.0}
                return _of_words(reply, weights, rubric, bool(request.top_logprobs))
            if rubric.verdict_line and readings.overall:
                score, mass = weighed(readings.overall)
                aspects = {name: reading.score for name, reading in readings.aspects.items()}
            else:
                parts = {name: weighed(reading) for name, reading in readings.aspects.items()}
                aspects = {name: score for name, (score, _) in parts.items()}
                score = fmean(aspects.values())
                mass = min((mass for _, mass in parts.values() if mass is not None), default=None)
        except Unreadable as problem:
            return Verdict(reply, problem=str(problem))
        if rubric.decisive_aspect and aspects.get(rubric.decisive_aspect) == rubric.scale.low:
            score = float(rubric.scale.low)
        return Verdict(reply, score, aspects, mass, "form")


def _of_words(reply: Reply, weights: Mapping[str, float], rubric: Rubric, is_weighted: bool) -> Verdict:
    """`weights` are the probabilities of the rubric's words, before they are renormalised."""
    if not (mass := sum(weights.values())):
        raise Unreadable("no verdict is among the likeliest tokens")
    shares = {word: weight / mass for word, weight in weights.items()}
    score = sum(rubric.words[word] * share for word, share in shares.items())
    return Verdict(reply, score, score_mass=min(mass, 1.0) if is_weighted else None, read_as="form", words=shares)
