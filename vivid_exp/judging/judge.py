"""Asking the judge about one answer, and turning its replies into a score."""

import asyncio
import itertools
import re
from dataclasses import replace
from functools import lru_cache, partial
from statistics import fmean

from vivid_exp.answers import read_answer
from vivid_exp.asking import Asker, sampling_for
from vivid_exp.errors import ConfigError, RequestFailed, Unsupported
from vivid_exp.judging.probabilities import weighted_score
from vivid_exp.judging.rubric import Rubric
from vivid_exp.judging.totals import read_total
from vivid_exp.judging.verdicts import NoScore, Reading, Unreadable, read_aspects, read_score
from vivid_exp.settings import JudgeSettings
from vivid_exp.types import ANSWERED, TOP_LOGPROBS, Record, Reply, Request, Status, Verdict

_ASKS = 3  # for one verdict, in one run


def judge_sampling(settings: JudgeSettings, rubric: Rubric, seed: int, temperature: float | None = None) -> Request:
    if temperature is None:
        temperature = 1.0 if settings.aggregation == "sampling" else 0.0
    sampling = sampling_for(settings.model, temperature, rubric.max_tokens, seed)
    return replace(sampling, top_logprobs=TOP_LOGPROBS if settings.aggregation == "logprob" else 0)


class Judge:
    def __init__(self, asker: Asker, rubric: Rubric, settings: JudgeSettings, key: str = "judge") -> None:
        """`key` is where `settings` came from, for messages: `task`, where the tested model is the scorer."""
        self.asker, self.rubric, self._stop = asker, rubric, settings.model.stop
        self._model_key, backend = "judge.model" if key == "judge" else "model", asker.backend
        if asker.sampling.top_logprobs and "logprobs" not in backend.capabilities:
            raise Unsupported(backend.name, "logprobs")
        if settings.constrain and "constraints" not in backend.capabilities:
            raise Unsupported(backend.name, "constraints")
        if settings.aggregation == "sampling" and asker.sampling.temperature == 0:
            raise ConfigError(f"{key}.aggregation=sampling needs a {self._model_key}.temperature above 0.")
        # A constraint would forbid a reasoning model to think.
        by_default = "constraints" in backend.capabilities and not settings.model.reasoning_room
        self.constrained = by_default if settings.constrain is None else settings.constrain
        self._read_overall = lru_cache(1024)(partial(_read_overall, rubric=rubric))  # short verdicts repeat
        self._samples = settings.samples if settings.aggregation == "sampling" else 1

    async def grade(self, record: Record, prompt: str) -> None:
        """Fill in the record's verdicts and score."""
        asked: list[list[Verdict]] = [[] for _ in range(self._samples)]
        asks = [self._ask(prompt, record.repeat, draw, verdicts) for draw, verdicts in enumerate(asked)]
        outcomes = await asyncio.gather(*asks) if asks[1:] else [await asks[0]]
        record.verdicts = [verdict for verdicts in asked for verdict in verdicts]
        if failure := next(filter(None, outcomes), None):
            raise failure
        final = [verdicts[-1] for verdicts in asked]
        if problem := next((verdict.problem for verdict in final if verdict.problem), None):
            record.status, record.error = Status.UNREADABLE_VERDICT, f"The verdict is unreadable: {problem}."
        else:
            record.score = fmean(verdict.score for verdict in final if verdict.score is not None)

    async def _ask(self, prompt: str, repeat: int, draw: int, verdicts: list[Verdict]) -> RequestFailed | None:
        """Unreadable replies are stored too, so a rerun reads past them and then asks anew."""
        for attempt in itertools.count():
            # Reasons are limited in length only once the judge has failed to end them with a score.
            constrain = self.constrained and (attempt > 0 or not self.rubric.asks_for_reasons)
            pattern = self.rubric.pattern(self.asker.sampling.max_tokens or 0) if constrain else None
            text = f"{prompt}\n\n{self.rubric.reminder}" if attempt else prompt
            request = self.asker.request(text, (repeat, draw, attempt), pattern=pattern)
            try:  # Further asks go before new items, so that a useless judge shows early.
                verdicts.append(self._read(await self.asker.ask(request, urgent=attempt > 0), request))
            except RequestFailed as failure:
                return failure  # raised once the other samples, which are paid for, have arrived
            last_ask = (attempt + 1) % _ASKS == 0 and self.asker.asked_now(request)
            if verdicts[-1].score is not None or last_ask:
                break
        return None

    def _read(self, reply: Reply, request: Request) -> Verdict:
        answer, rubric = read_answer(reply, self._stop), self.rubric
        try:
            # A score in an unfinished reply may be a first thought.
            whole = request.pattern and re.fullmatch(request.pattern, answer.text)
            if answer.status in (Status.TRUNCATED, Status.CUT_IN_REASONING) and not whole:
                raise Unreadable(f"it was cut off, so raise {self._model_key}.max_tokens")
            if answer.status not in ANSWERED:
                raise Unreadable("it has no text")
            # A constrained reply's first line is free text, and may hold anything.
            text = answer.text.partition("\n")[2] if whole and rubric.asks_for_reasons else answer.text

            def weighed(reading: Reading) -> tuple[float, float | None]:
                if request.top_logprobs:
                    return weighted_score(reply.tokens, text, reading.span, rubric.scale)
                return reading.score, None

            if not rubric.verdict_line:
                parts = {name: weighed(part) for name, part in read_aspects(text, rubric.scale, rubric.aspects).items()}
                aspects = {name: score for name, (score, _) in parts.items()}
                least = min((mass for _, mass in parts.values() if mass is not None), default=None)
                return Verdict(reply, fmean(aspects.values()), aspects, least)
            reading = self._read_overall(text)
            score, mass = weighed(reading)
        except Unreadable as problem:
            return Verdict(reply, problem=str(problem))
        if rubric.decisive_aspect and reading.aspects.get(rubric.decisive_aspect) == rubric.scale.low:
            score = float(rubric.scale.low)
        return Verdict(reply, score, reading.aspects, mass)


def _read_overall(text: str, rubric: Rubric) -> Reading:
    if rubric.itemised:
        return read_total(text, rubric.scale)
    try:
        return read_score(text, rubric.scale, rubric.aspects)
    except NoScore:
        if not (alias := rubric.score_alias):
            raise
        return read_aspects(text, rubric.scale, {alias: [alias]})[alias]
