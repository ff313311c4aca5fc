"""A judge compares each answer with a baseline's, once in each order."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from pydantic import JsonValue

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.grader_view import BASELINE, shown_fields, shown_pair
from vivid_exp.core.text import compose
from vivid_exp.core.transcripts import ANSWERED, Item, Scale, Transcript
from vivid_exp.data.templates import Template
from vivid_exp.models.model import Models
from vivid_exp.scoring.rubric.judged import JudgedScorer, judge_values
from vivid_exp.scoring.rubric.rubric import Rubric
from vivid_exp.scoring.rubric.scorer import RubricScorer
from vivid_exp.scoring.scorer import Bounds, Declaration, Findings, by_cluster, share
from vivid_exp.stats.estimates import Metrics, mean_with_interval
from vivid_exp.stats.preferences import length_controlled_win_rate

_WORDS = {"A": 1.0, "B": 0.0, "tie": 0.5}  # These are the scores of the answer that is shown first.
_REMINDER = "Be brief. Your last line must be “Verdict: A”, “Verdict: B” or “Verdict: tie”."
_PLACES = ("answer_a", "answer_b")


class PairwiseScorer(JudgedScorer):
    def __init__(self, absolute: RubricScorer) -> None:
        """The task's own scorer says what a good answer is, and which answers lose by rule."""
        super().__init__(absolute.keys, absolute.task)
        self._absolute = absolute
        if not self.settings.judge.model.chosen:
            raise ConfigError("judge.baseline needs a judge to compare the answers. Add judge=PRESET.")
        if BASELINE in self.task.roles:
            raise ConfigError(f"judge.baseline uses the name {BASELINE} itself. In `columns`, choose another role.")

    def prepare(self, items: Sequence[Item], copy_key: Callable[[Item], str]) -> None:
        super().prepare(items, copy_key)
        variables, absolute = [*self.variables, *_PLACES], self._absolute
        guide = Template.named(
            absolute.criteria, self.task.folder, "the task's rubric", variables, [], constants=self._constants(False)
        )
        self._guide = guide.render(**{role: f"[{role}]" for role in variables})

    def _constants(self, cot: bool) -> dict[str, object]:
        scale, aspects = self._absolute.scale, self._absolute.keys.aspects
        # A rubric that was written for one answer may place it.
        return {"low": scale.low, "high": scale.high, "cot": cot, "aspects": aspects, "prediction": "[each answer]"}

    def load_rubric(self) -> Rubric:
        strategy = self.strategy_among(["zero_shot", "cot"])
        constants = self._constants(strategy == "cot")
        template = self.load_template(self._absolute.criteria, _PLACES, "pair_ending.j2", **constants)
        return Rubric(template, strategy, Scale(0, 1), "Verdict: {}", _REMINDER, words=_WORDS)

    def try_prompt(self, item: Item) -> None:
        self._prompts(replace(item, fields={**item.fields, BASELINE: ""}), "")

    def _prompts(self, item: Item, answer: str) -> list[tuple[str | None, str]]:
        assert self.rubric
        shared, own, rival = shown_pair(item.fields, answer)
        values, render = judge_values(item) | {"fields": shown_fields(shared, item.spoken)}, self.rubric.template.render
        return [
            ("the answer as A", render(**values, answer_a=own, answer_b=rival)),
            ("the answer as B", render(**values, answer_a=rival, answer_b=own)),
        ]

    async def score(self, transcript: Transcript, models: Models) -> None:
        assert transcript.answer
        item, answer, disqualifies = transcript.item, transcript.answer, self._absolute.disqualifies
        if status := answer.status in ANSWERED and disqualifies(answer.text):
            transcript.status = status
        loses = bool(status) or answer.status not in ANSWERED
        rival_loses = not item.fields[BASELINE] or bool(disqualifies(item.fields[BASELINE]))
        _, own, rival = shown_pair(item.fields, answer.text)
        if loses or rival_loses:
            transcript.score = (1 + rival_loses - loses) / 2
            transcript.note = "An answer that gets the lowest score by rule loses, unless both do."
        elif compose(own) == compose(rival):
            transcript.score, transcript.note = 0.5, "The two answers are identical."
        elif scores := await self.judge(models).ask_about(transcript, self._prompts(item, answer.text)):
            transcript.details["order_scores"] = orders = [scores[0], 1 - scores[1]]
            transcript.score = sum(orders) / 2
            transcript.note = "Shown first, the answer {}; shown second, it {}.".format(*map(_outcome, orders))

    def declaration(self) -> Declaration:
        return Declaration(
            headline="win_rate", bounds=Bounds(low=0, high=1), scale=Scale(0, 1), step=0.25, of_pairs=True
        )

    def metrics(self, scored: Sequence[Transcript]) -> Metrics:
        metrics = {"win_rate": mean_with_interval(by_cluster(scored, lambda transcript: transcript.score), 0, 1)}
        if judged := [transcript for transcript in scored if transcript.verdicts]:
            metrics["order_agreement"] = share(
                judged, lambda own: len({*map(_outcome, own.details["order_scores"])}) == 1
            )
        return metrics

    def findings(self, transcripts: Sequence[Transcript]) -> Findings:
        if not (scored := [own for own in transcripts if own.score is not None]):
            return Findings()
        gaps = [
            len(own.answer.text) - len(own.item.fields[BASELINE]) if own.answer and own.verdicts else None
            for own in scored
        ]
        judged, clusters = [gap for gap in gaps if gap is not None], [own.item.cluster or own.item.id for own in scored]
        rate = length_controlled_win_rate([own.score or 0 for own in scored], gaps, clusters)
        warning = "The answers are all longer than the baseline's, or all shorter, so the length control extrapolates."
        return Findings(
            {"win_rate_length_controlled": rate}, warnings=[warning] if judged and min(judged) * max(judged) > 0 else []
        )

    def provenance(self, models: Models) -> dict[str, JsonValue]:
        return {"guide": self._guide, **super().provenance(models)}


def _outcome(score: float) -> str:
    return "ties" if score == 0.5 else "wins" if score > 0.5 else "loses"
