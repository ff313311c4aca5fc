"""Scorers that are the user's own code: a function in `scorers`, or the `score` method of a task's class."""

import asyncio
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, SupportsFloat

from pydantic import JsonValue

from vivid_exp.core.code_hashes import hash_of_scorer
from vivid_exp.core.errors import ConfigError, RunStopped
from vivid_exp.core.requests import Request
from vivid_exp.core.text import digest
from vivid_exp.core.transcripts import Failure, Item, Score, Status, Transcript
from vivid_exp.core.users_code import USERS_FAULTS, FaultLog, hashed_once, raise_if_cancelled
from vivid_exp.models.model import Models
from vivid_exp.scoring.metrics import Declaration, Mean, Metric
from vivid_exp.scoring.record import Record
from vivid_exp.scoring.rubric.scorer import Grading, RubricScorer
from vivid_exp.scoring.scorer import BaseScorer, BatchScorer, Findings, Scorer

ScoreFunction = Callable[[Item, str], Any]
_LARGEST = 1e100  # The squares of larger numbers could overflow in an interval.
_MOST_AT_ONCE = 16  # An async function may well call a service.


class _UsersFunction(BaseScorer):
    """A function gives a number, a truth value, a mapping from names to those, or None.

    An empty answer is scored too, because only the function knows what it is worth.
    """

    source: str

    def __init__(self, function: ScoreFunction, source: str) -> None:
        """`source` is the function's MODULE:NAME. A bare number takes that NAME."""
        self._function, self.source = function, str(source)
        self.name = source.rpartition(":")[2].replace("<lambda>", "lambda")
        self._code_sha256 = hashed_once(hash_of_scorer, function)
        inherited = getattr(function.func, "higher_is_better", True) if isinstance(function, partial) else True
        self._higher_is_better = getattr(function, "higher_is_better", inherited)
        if not isinstance(self._higher_is_better, bool):
            raise ConfigError(f"The `higher_is_better` of the scorer {source} must be True or False.")
        if not self._higher_is_better:  # Runs that would be ranked in opposite ways must not share a table.
            self._code_sha256 = digest([self._code_sha256, "lower is better"])
        self._faults = FaultLog(source)
        self._gives_mappings: bool | None = None

    def _failed(self, error: BaseException) -> Score:
        self._faults.show_once(error)
        return Score(failure=Failure(Status.SCORER_FAILED, f"{self.source} raised {error!r}."[:500]))

    def _score_of(self, result: object) -> Score:
        if result is None:
            return Score()
        try:
            named = _named_numbers(result if isinstance(result, Mapping) else {self.name: result})
        except ValueError as problem:
            return Score(failure=Failure(Status.SCORER_FAILED, f"{self.source} {problem}."))
        if self._gives_mappings not in (None, isinstance(result, Mapping)):
            # Each name's mean would leave out the answers that got the other form, which are often the wrong ones.
            raise RunStopped(f"{self.source} gives a dict for some answers, and a bare number for others. Give one.")
        self._gives_mappings = isinstance(result, Mapping)
        return Score(named=named)

    def declare(self, scores: Sequence[Score]) -> Declaration:
        definitions = _means(_names_in(scores) or [self.name], self._code_sha256, self._higher_is_better)
        headline = next(iter(definitions))
        return Declaration(headline=headline, definitions=definitions, higher_is_better=self._higher_is_better)

    def reserved_names(self) -> list[str]:
        return []


class PlainFunctionScorer(_UsersFunction, BatchScorer):
    """It runs after the requests, so that its time cannot make them time out, and it may use signals or asyncio."""

    def score_all(self, transcripts: Sequence[Transcript]) -> Iterator[Score]:
        for transcript in transcripts:
            try:
                result = _call(self._function, transcript)
                if inspect.iscoroutine(result):  # A lambda may hand on an async function's coroutine.
                    with ThreadPoolExecutor(1) as thread:
                        result = thread.submit(asyncio.run, result).result()
            except USERS_FAULTS as error:
                yield self._failed(error)
            else:
                yield self._score_of(result)


class AsyncFunctionScorer(_UsersFunction, Scorer):
    @cached_property
    def _slots(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(_MOST_AT_ONCE)

    async def score(self, transcript: Transcript, models: Models) -> Score:
        try:
            async with self._slots:
                result = await _call(self._function, transcript)
        except USERS_FAULTS as error:
            raise_if_cancelled(error)
            return self._failed(error)
        return self._score_of(result)


def function_scorer(function: Any, source: str) -> PlainFunctionScorer | AsyncFunctionScorer:
    _require_two_arguments(function, source)
    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    return AsyncFunctionScorer(function, source) if is_async else PlainFunctionScorer(function, source)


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
            result = await _call_method(self._method, transcript)
        except USERS_FAULTS as error:
            raise_if_cancelled(error)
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
            result = await _call_method(self._method, transcript)
            return _named_numbers(result) if isinstance(result, Mapping) else {}
        except USERS_FAULTS as error:
            raise_if_cancelled(error)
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

    def has_learnt_from(self, item: Item) -> bool:
        return bool(self._judge and self._judge.has_learnt_from(item))

    def check(self, models: Models) -> None:
        if self._judge:
            self._judge.check(models)

    def findings(self, records: Sequence[Record]) -> Findings:
        return self._judge.findings(records) if self._judge else Findings()

    def provenance(self, models: Models) -> dict[str, JsonValue]:
        of_judge = self._judge.provenance(models) if self._judge else {}
        return {"guide": "", **of_judge, "score_method_sha256": self._code_sha256}


def _call(function: ScoreFunction, transcript: Transcript) -> Any:
    """The function gets a copy of the item, so that it cannot change what the others and the record get."""
    item = transcript.item
    copy = replace(item, fields=dict(item.fields), groups=dict(item.groups), lists=deepcopy(item.lists))
    return function(copy, transcript.prediction)


async def _call_method(method: ScoreFunction, transcript: Transcript) -> object:
    result = _call(method, transcript)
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
        if isinstance(value, SupportsFloat) and not isinstance(value, str) and abs(float(value)) < _LARGEST:
            return float(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):  # An array has a `__float__` that may raise these.
        pass
    given = repr(value) if isinstance(value, float) else f"a value of the type {type(value).__name__}"
    raise ValueError(f"gave {given} for {name}, and must give a number below {_LARGEST:g}, a truth value or None")


def _names_in(scores: Sequence[Score]) -> list[str]:
    return list(dict.fromkeys(name for score in scores for name in score.named))


def _means(names: Sequence[str], code_sha256: str, higher_is_better: bool = True) -> dict[str, Metric]:
    return {name: Mean(of=name, code_sha256=code_sha256, higher_is_better=higher_is_better) for name in names}
