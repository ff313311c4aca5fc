"""Asking the judge about one answer, and turning its replies into a score."""

import asyncio
import itertools
import re
from dataclasses import replace
from statistics import fmean

from vivid_exp.answers import read_answer
from vivid_exp.asking import Asker, sampling_for
from vivid_exp.errors import ConfigError, RequestFailed
from vivid_exp.judging.probabilities import weighted_score
from vivid_exp.judging.rubric import Rubric
from vivid_exp.judging.verdicts import Unreadable, read_score
from vivid_exp.settings import JudgeSettings
from vivid_exp.types import ANSWERED, Record, Reply, Request, Status, Verdict

_ASKS = 3  # for one verdict, in one run
_TOP_LOGPROBS = 20  # the most that OpenAI and vLLM give


def judge_sampling(settings: JudgeSettings, rubric: Rubric, seed: int) -> Request:
    temperature = 1.0 if settings.aggregation == "sampling" else 0.0
    sampling = sampling_for(settings.model, temperature, rubric.max_tokens, seed)
    return replace(sampling, top_logprobs=_TOP_LOGPROBS if settings.aggregation == "logprob" else 0)


class Judge:
    def __init__(self, asker: Asker, rubric: Rubric, settings: JudgeSettings) -> None:
        self.asker, self.rubric, self._stop = asker, rubric, settings.model.stop
        backend = asker.backend
        if asker.sampling.top_logprobs and "logprobs" not in backend.capabilities:
            raise ConfigError(f"{backend.name} gives no token probabilities. Use judge.aggregation=direct or sampling.")
        if settings.constrain and "constraints" not in backend.capabilities:
            raise ConfigError(f"judge.constrain needs a local judge, and {backend.name} is hosted. Drop it.")
        if settings.aggregation == "sampling" and asker.sampling.temperature == 0:
            raise ConfigError("judge.aggregation=sampling needs a judge.model.temperature above 0.")
        # A constraint would forbid a reasoning model to think.
        by_default = "constraints" in backend.capabilities and not settings.model.reasoning_room
        self.constrained = by_default if settings.constrain is None else settings.constrain
        # Further asks go before new items, so that a useless judge shows early.
        self._turns = asyncio.Semaphore(backend.concurrency)
        self._samples = settings.samples if settings.aggregation == "sampling" else 1

    async def grade(self, record: Record, **values: object) -> None:
        """Fill in the record's verdicts and score. `values` go into the rubric's template."""
        prompt = self.rubric.template.render(**values)
        asked: list[list[Verdict]] = [[] for _ in range(self._samples)]
        async with self._turns:
            outcomes = await asyncio.gather(
                *(self._ask(prompt, record.repeat, draw, verdicts) for draw, verdicts in enumerate(asked))
            )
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
            try:
                verdicts.append(self._read(await self.asker.ask(request), request))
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
                raise Unreadable("it was cut off, so raise judge.model.max_tokens")
            if answer.status not in ANSWERED:
                raise Unreadable("the judge gave no text")
            # A constrained reply's free text may hold anything; its last line is the verdict.
            text = answer.text.rpartition("\n")[2] if whole and rubric.asks_for_reasons else answer.text
            reading = read_score(text, rubric.scale, rubric.aspects)
            score, mass = reading.score, None
            if request.top_logprobs:
                score, mass = weighted_score(reply.tokens, text, reading.span, rubric.scale)
        except Unreadable as problem:
            return Verdict(reply, problem=str(problem))
        if rubric.decisive_aspect and reading.aspects.get(rubric.decisive_aspect) == rubric.scale.low:
            score = float(rubric.scale.low)
        return Verdict(reply, score, reading.aspects, mass)
