"""Scorers that are the user's own code: a function in `scorers`, or the `score` method of a task's class."""

import asyncio
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, SupportsFloat

from pydantic import JsonValue

from vivid_exp.core.errors import ConfigError, RunStopped
from vivid_exp.core.requests import Request
from vivid_exp.core.transcripts import Failure, Item, Score, Status, Transcript
from vivid_exp.core.users_code import FaultLog, hash_of_scorer
from vivid_exp.models.model import Models
from vivid_exp.scoring.metrics import Declaration, Mean, Metric
from vivid_exp.scoring.record import Record
from vivid_exp.scoring.rubric.scorer import Grading, RubricScorer
from vivid_exp.scoring.scorer import Findings, Scorer

ScoreFunction = Callable[[Item, str], Any]
_MOST_AT_ONCE = 16  # An async function may well call a service.


class FunctionScorer(Scorer):
    """A function gives a number, a truth value, a mapping from names to those, or None."""

    def __init__(self, function: ScoreFunction, source: str) -> None:
        """`source` is the function's MODULE:NAME. A bare number takes that NAME."""
        self._function, self.source = function, source
        self.name = source.rpartition(":")[2].replace("<lambda>", "lambda")
        _require_two_arguments(function, source)
        self._code_sha256 = hash_of_scorer(function)
        self._slots = asyncio.Semaphore(_MOST_AT_ONCE)
        self._faults = FaultLog(source)

    async def score(self, transcript: Transcript, models: Models) -> Score:
        """An empty answer is scored too, because only the function knows what it is worth."""
        try:
            async with self._slots:
                result = await _call(self._function, transcript)
        except (Exception, SystemExit) as error:  # The user's code may raise anything.
            self._faults.show_once(error)
            return Score(failure=Failure(Status.SCORER_FAILED, f"{self.source} raised {error!r}."[:500]))
        if result is None:
            return Score()
        try:
            return Score(named=_named_numbers(result if isinstance(result, Mapping) else {self.name: result}))
        except ValueError as problem:
            return Score(failure=Failure(Status.SCORER_FAILED, f"{self.source} {problem}."))

    def declare(self, scores: Sequence[Score]) -> Declaration:
        definitions = _means(_names_in(scores) or [self.name], self._code_sha256)
        return Declaration(headline=next(iter(definitions)), definitions=definitions)

    def reserved_names(self) -> list[str]:
        return []


@dataclass(frozen=True)
class ScoreMethod:
    function: ScoreFunction
    name: str
    code_sha256: str


class MethodScorer(Scorer):
    """The method gives a number on the task's scale, named scores, or None for an answer that the judge is to score."""

    def __init__(self, method: ScoreMethod, grading: Grading, judge: RubricScorer | None) -> None:
        self._method, self.source, self._code_sha256 = method.function, method.name, method.code_sha256
        self._grading, self._judge = grading, judge

    def judge_sampling(self) -> Request | None:
        return self._judge.judge_sampling() if self._judge else None

    async def score(self, transcript: Transcript, models: Models) -> Score:
        if not transcript.has_answered:
            named = await self._named_scores_of_no_answer(transcript)
            return Score(None if named and not self._judge else float(self._grading.scale.low), named)
        # A fault in the method stops the run in order, so that it keeps its results.
        where = f"{self.source}, on item {transcript.item.id},"
        try:
            result = await _call(self._method, transcript)
        except Exception as error:
            raise RunStopped(f"{where} raised {error!r}.") from error
        if isinstance(result, Mapping):
            try:
                named = _named_numbers(result)
            except ValueError as problem:
                raise RunStopped(f"{where} {problem}.") from None
            return replace(await self._judge.score(transcript, models) if self._judge else Score(), named=named)
        if result is None and self._judge:
            return await self._judge.score(transcript, models)
        scale = self._grading.scale
        if not isinstance(result, SupportsFloat) or float(result) not in scale:
            raise RunStopped(f"{where} gave {result!r}, not a number from {scale.low} to {scale.high}.")
        return Score(float(result))

    async def _named_scores_of_no_answer(self, transcript: Transcript) -> dict[str, float | None]:
        """A named score has no known lowest value, so the method is asked. It need not expect an empty answer."""
        try:
            result = await _call(self._method, transcript)
            return _named_numbers(result) if isinstance(result, Mapping) else {}
        except Exception:
            return {}

    def declare(self, scores: Sequence[Score]) -> Declaration:
        names = _names_in(scores)
        named = _means(names, self._code_sha256)
        if names and not self._judge:
            # The headline is the records' `score`, which an empty answer has even if the method could not take it.
            named[names[0]] = Mean(code_sha256=self._code_sha256)
            return Declaration(headline=names[0], definitions=named)
        declared = self._judge.declare(scores) if self._judge else self._grading.declaration()
        return declared.model_copy(update={"definitions": named | declared.definitions})

    def check(self, models: Models) -> None:
        if self._judge:
            self._judge.check(models)

    def findings(self, records: Sequence[Record]) -> Findings:
        return self._judge.findings(records) if self._judge else Findings()

    def provenance(self, models: Models) -> dict[str, JsonValue]:
        of_judge = self._judge.provenance(models) if self._judge else {}
        return {"guide": "", **of_judge, "score_method_sha256": self._code_sha256}


async def _call(function: ScoreFunction, transcript: Transcript) -> object:
    """A plain function runs in this thread, since scoring code often uses signals or is not thread-safe."""
    result = function(transcript.item, transcript.prediction)
    return await result if inspect.isawaitable(result) else result


def _require_two_arguments(function: Any, source: str) -> None:
    """A wrong signature would otherwise show only after the first answers are paid for."""
    if isinstance(function, type) or not callable(function):
        raise ConfigError(f"A scorer must be a function, and {source} is none.")
    try:
        inspect.signature(function).bind("item", "prediction")
    except TypeError as error:
        raise ConfigError(f"The scorer {source} must take (item, prediction), but: {error}.") from None
    except ValueError:  # A function that is written in C may have no signature to check.
        pass


def _named_numbers(result: Mapping[Any, Any]) -> dict[str, float | None]:
    """Raises ValueError, whose text follows the function's name."""
    named: dict[str, float | None] = {}
    for name, value in result.items():
        if not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise ValueError(f"gave a score the name {name!r}, which is no line of text")
        named[name] = None if value is None else _number(name, value)
    return named


def _number(name: str, value: Any) -> float:
    try:
        if isinstance(value, SupportsFloat) and not isinstance(value, str) and math.isfinite(value):
            return float(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):  # An array has a `__float__` that may raise these.
        pass
    given = repr(value) if isinstance(value, float) else f"a {type(value).__name__}"
    raise ValueError(f"gave {given} for {name}, and must give a finite number, a truth value or None")


def _names_in(scores: Sequence[Score]) -> list[str]:
    return list(dict.fromkeys(name for score in scores for name in score.named))


def _means(names: Sequence[str], code_sha256: str) -> dict[str, Metric]:
    return {name: Mean(of=name, code_sha256=code_sha256) for name in names}
