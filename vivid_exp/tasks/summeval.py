"""Prompt4LLM-Eval (Kim et al., 2023): the tested model scores summaries, and people's ratings are the truth."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from vivid_exp.answers import read_answer
from vivid_exp.asking import Asker, all_settled
from vivid_exp.errors import ConfigError
from vivid_exp.judging.judge import Judge, judge_sampling
from vivid_exp.judging.rubric import Rubric
from vivid_exp.settings import JudgeSettings, Settings
from vivid_exp.stats.correlations import Pair, correlation_figures
from vivid_exp.stats.summary import tally
from vivid_exp.tasks.summeval_data import ASPECTS, SummevalData
from vivid_exp.types import Answer, Item, Record, Request, Scale, Status


class Summeval(SummevalData):
    name = "summeval"
    headline, bounds = "kendall", (-1, 1)
    options_taken = ("split", "style", "scale", "joint", "aggregation", "samples", "constrain")
    prompt_variables = ("aspects", "style", "low", "high")

    def __init__(self, settings: Settings) -> None:
        task = settings.task
        self._scale = Scale(1, 5) if task.scale == 5 else Scale(0, 100)
        super().__init__(settings)
        self.load_prompts(required=["summary"])
        self._asks = [ASPECTS] if task.joint else [(aspect,) for aspect in ASPECTS]
        self._how = JudgeSettings(settings.model, None, task.aggregation, task.samples, task.constrain)
        if settings.prompt.shots and not all(1 <= float(item.fields["human"]) <= 5 for item in self.all_items):
            raise ConfigError("Examples need people's ratings on a scale of 1 to 5. Use prompt=zero_shot.")
        self.prompts.render(self.items[0])

    def show(self, item: Item) -> dict[str, Any]:
        """Where the data has only the mean of the aspects, an example shows that for each."""
        low, high = self._scale.low, self._scale.high
        ratings = {name: float(item.fields.get(f"human_{name}", item.fields["human"])) for name in ASPECTS}
        reference = {name: int(low + (rating - 1) / 4 * (high - low) + 0.5) for name, rating in ratings.items()}
        options = {"aspects": ASPECTS, "style": self.settings.task.style, "low": low, "high": high}
        return {**item.fields, **options, "reference": reference}

    def _rubric(self, aspects: Sequence[str]) -> Rubric:
        joint, scale, strategy = len(aspects) > 1, self._scale, self.settings.prompt.strategy
        labels = [aspect.capitalize() for aspect in aspects] if joint else ["Score"]
        form = ", ".join(f"“{label}: N”" for label in labels)
        reminder = f"Be brief, and end with {form}, each on its own line. N is from {scale.low} to {scale.high}."
        by_aspect = {aspect: (aspect.capitalize(),) for aspect in aspects if joint}
        max_tokens = (self.settings.task.max_tokens or self.max_tokens) + self.settings.prompt.extra_tokens
        rubric = Rubric(self.prompts.template, strategy, scale, None if joint else "Score: {}", reminder, by_aspect)
        return replace(rubric, max_tokens=max_tokens, score_alias=None if joint else aspects[0])

    def sampling(self) -> Request:
        return judge_sampling(self._how, self._rubric(ASPECTS), self.settings.seed, self.settings.task.temperature)

    def attach(self, model: Asker) -> None:
        self._scorers = [Judge(model, self._rubric(aspects), self._how, "task") for aspects in self._asks]

    def records(self) -> list[Record]:
        records = super().records()
        for record in records:  # as numbers, in place of the item's text
            record.details = {name: float(text) for name, text in record.item.fields.items() if name[:5] == "human"}
        return records

    async def answer(self, record: Record, model: Asker | None) -> None:
        prompts = [self.prompts.render(record.item, aspects=aspects) for aspects in self._asks]
        parts = [Record(record.item, record.repeat) for _ in prompts]
        record.details["prompts"] = prompts
        try:
            await all_settled(map(Judge.grade, self._scorers, parts, prompts))
        finally:
            for aspects, part in zip(self._asks, parts, strict=True):
                for verdict in part.verdicts:
                    named = verdict.aspects or ({} if verdict.score is None else {aspects[0]: verdict.score})
                    record.verdicts.append(replace(verdict, aspects=named))
        last = [read_answer(part.verdicts[-1].reply).text for part in parts]
        lines = (f"[{', '.join(aspects)}] {text}" for aspects, text in zip(self._asks, last, strict=True))
        record.reply, record.answer = record.verdicts[-1].reply, Answer(Status.OK, "\n".join(lines))
        if failed := next((part for part in parts if part.score is None), None):
            record.status, record.error = failed.status, failed.error
        else:
            record.status, record.score = Status.OK, fmean(part.score or 0.0 for part in parts)

    def figures(self, records: Sequence[Record]) -> dict[str, Any]:
        return tally(records, self._scale)

    def summarise(self, records: Sequence[Record]) -> dict[str, Any]:
        def pairs(aspect: str | None) -> list[Pair]:
            return [
                Pair(r.item.id, r.item.fields["article"], r.item.fields["system"], score, float(human))
                for r in records
                if (score := r.aspects[aspect] if aspect and r.score is not None else r.score) is not None
                and (human := r.item.fields.get(f"human_{aspect}" if aspect else "human"))
            ]

        summary = super().summarise(records)
        summary["metrics"], summary["tables"] = correlation_figures(
            pairs(None), {name: pairs(name) for name in ASPECTS}
        )
        if summary["counts"]["scored"] and "kendall" not in summary["metrics"]:
            self.warnings.append("There is no correlation: the model, or the people, gave every summary one score.")
        return summary

    def files(self, records: Sequence[Record], summary: dict[str, Any]) -> dict[str, bytes]:
        """One line for each row of the data, so that it lines up with people's even under `limit`."""
        scores: dict[str, list[float]] = {item.id: [] for item in self.all_items}
        for record in records:
            scores[record.item.id] += [] if record.score is None else [record.score]
        return {"seg.scores": "".join(f"{fmean(own) if own else 'nan'}\n" for own in scores.values()).encode()}
