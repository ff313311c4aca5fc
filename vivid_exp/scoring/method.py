"""A user's own `score` method scores each answer, and may leave some to a judge."""

from collections.abc import Callable
from typing import SupportsFloat

from pydantic import JsonValue

from vivid_exp.core.errors import RunStopped
from vivid_exp.core.transcripts import ANSWERED, Item, Transcript
from vivid_exp.models.model import Models
from vivid_exp.scoring.rubric.scorer import RubricKeys, RubricScorer
from vivid_exp.scoring.scorer import TaskContext


class MethodScorer(RubricScorer):
    def __init__(
        self, keys: RubricKeys, task: TaskContext, method: Callable[[Item, str], object], name: str, code_hash: str
    ) -> None:
        super().__init__(keys, task)
        self._code_hash = code_hash
        self._method, self._name, self._may_defer = method, name, keys.needs_judge

    @property
    def gives_scores(self) -> bool:
        """With judge=none, to score only the answers that need no judge would bias the mean."""
        return bool(self.rubric) or not self._may_defer

    def provenance(self, models: Models) -> dict[str, JsonValue]:
        return super().provenance(models) | {"score_method_sha256": self._code_hash}

    async def score(self, transcript: Transcript, models: Models) -> None:
        assert transcript.answer
        if not self.gives_scores:
            return
        if transcript.answer.status not in ANSWERED:
            transcript.score = float(self.scale.low)
        elif (score := self._call(transcript.item, transcript.answer.text)) is not None:
            transcript.score = score
        else:
            await super().score(transcript, models)

    def _call(self, item: Item, prediction: str) -> float | None:
        """A fault in the user's code stops the run in order, so that it keeps its results."""
        where = f"{self._name}, on item {item.id},"
        try:
            score = self._method(item, prediction)
        except Exception as error:
            raise RunStopped(f"{where} raised {error!r}.") from error
        if score is None and self._may_defer:
            return None
        if not isinstance(score, SupportsFloat) or float(score) not in self.scale:
            raise RunStopped(f"{where} gave {score!r}, not a number from {self.scale.low} to {self.scale.high}.")
        return float(score)
