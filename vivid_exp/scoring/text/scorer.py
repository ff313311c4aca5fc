"""Text metrics beside a judge's score, or in place of it."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import metadata

import numpy as np
from pydantic import JsonValue

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.requests import Request
from vivid_exp.core.text import compose
from vivid_exp.core.transcripts import Item, Scale, Transcript
from vivid_exp.data.nested_values import as_text
from vivid_exp.models.model import Models
from vivid_exp.scoring.scorer import Bounds, Declaration, Findings, Scorer, by_cluster, share
from vivid_exp.scoring.text.metrics import CORPUS_METRICS, TextMetrics, corpus_statistic, needs_a_language
from vivid_exp.stats.estimates import Estimate, Metrics, mean_with_interval, without_variation
from vivid_exp.stats.resampling import bootstrap

_RESAMPLES = 1000


class TextScorer(Scorer):
    """Adds the metrics to another scorer's. If that one gives no scores, the first of them is the headline."""

    scores_saved_answers = True

    def __init__(self, judged: Scorer, names: Sequence[str], language: str | None) -> None:
        self.task, self.settings, self._judged = judged.task, judged.settings, judged
        self._names, self._language, self._metrics = list(dict.fromkeys(names)), language, TextMetrics(language)
        if "reference" not in self.task.roles:
            raise ConfigError(f"{names[0]} compares answers with references. Add a `reference` to `columns`.")

    def prepare(self, items: Sequence[Item], copy_key: Callable[[Item], str]) -> None:
        self._judged.prepare(items, copy_key)
        if blank := next((item for item in items if not _references(item)), None):
            raise ConfigError(f"The item {blank.id} lacks a reference, which {self._names[0]} needs.")
        self._is_misread = not self._language and needs_a_language([item.fields["reference"] for item in items])
        if self._is_misread and "bleu" in self._names:
            raise ConfigError(
                "BLEU cannot split these references at spaces. Give the task a `language`: zh or ko, say."
            )

    def samplings(self) -> dict[str, Request]:
        return self._judged.samplings()

    def check(self, models: Models) -> None:
        self._judged.check(models)

    async def score(self, transcript: Transcript, models: Models) -> None:
        await self._judged.score(transcript, models)

    def finish(self, transcripts: Sequence[Transcript]) -> None:
        """An answer that lacks the judge's score gets none here either, so that all metrics cover the same items."""
        for own in transcripts:
            if own.answer and (own.is_scored or not self._judged.gives_scores):
                self._measure(own, compose(own.answer.text))

    def _measure(self, transcript: Transcript, answer: str) -> None:
        references, scores = _references(transcript.item), transcript.named_scores
        for name in self._names:
            if name in CORPUS_METRICS:
                transcript.details[f"{name}_counts"] = counts = self._metrics.counts(name, answer, references)
                scores[name] = corpus_statistic(name, [counts], one_sentence=True)(np.ones(1, int))
            else:
                scores[name] = self._metrics.score(name, answer, references)
        if not self._judged.gives_scores:
            transcript.score = scores[self._names[0]]

    def declaration(self) -> Declaration:
        if self._judged.gives_scores:
            return self._judged.declaration()
        if (name := self._names[0]) in CORPUS_METRICS:
            return Declaration(headline=name, bounds=Bounds(low=0, high=100), scale=Scale(0, 100), statistic=name)
        step = None if name == "exact_match" else 0.1
        return Declaration(headline=name, bounds=Bounds(low=0, high=1), scale=Scale(0, 1), step=step)

    def metrics(self, scored: Sequence[Transcript]) -> Metrics:
        judged = self._judged.metrics(scored) if self._judged.gives_scores else {}
        return judged | {name: _estimate(name, scored) for name in self._names}

    def findings(self, transcripts: Sequence[Transcript]) -> Findings:
        found = self._judged.findings(transcripts) if self._judged.gives_scores else Findings()
        if self._is_misread:
            found.warnings.append(
                "The task names no `language`, so any Korean was split at spaces, not into morphemes."
            )
        return found

    def provenance(self, models: Models) -> dict[str, JsonValue]:
        about: JsonValue = {
            "language": self._language,
            **{k: metadata.version(k) for k in ("sacrebleu", "rouge-score")},
        }
        return (self._judged.provenance(models) if self._judged.gives_scores else {}) | {"text_metrics": about}


def _references(item: Item) -> list[str]:
    entries = item.lists.get("reference", [item.fields["reference"]])
    return [text for entry in entries if entry is not None and (text := compose(as_text(entry)))]


def _estimate(name: str, scored: Sequence[Transcript]) -> Estimate:
    if name == "exact_match":
        return share(scored, lambda transcript: transcript.named_scores[name] == 1)
    if name not in CORPUS_METRICS:
        return mean_with_interval(by_cluster(scored, lambda transcript: transcript.named_scores[name]), 0, 1)
    statistic = corpus_statistic(name, [transcript.details[f"{name}_counts"] for transcript in scored])
    clusters = [transcript.item.cluster or transcript.item.id for transcript in scored]
    return bootstrap(statistic, clusters, _RESAMPLES, partial(without_variation, low=0, high=100))
