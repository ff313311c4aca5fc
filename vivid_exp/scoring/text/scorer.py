"""Text metrics beside a judge's score, or in place of it."""

from collections.abc import Sequence
from importlib import metadata

import numpy as np
from pydantic import JsonValue

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.text import compose
from vivid_exp.core.transcripts import Item, Scale, Score, Transcript
from vivid_exp.data.nested_values import as_text
from vivid_exp.models.model import Models
from vivid_exp.scoring.metrics import TEXT_METRICS, Declaration
from vivid_exp.scoring.record import Record
from vivid_exp.scoring.scorer import Findings, Scorer
from vivid_exp.scoring.text.metrics import CORPUS_METRICS, TextMetrics, corpus_statistic, needs_a_language


class TextScorer(Scorer):
    def __init__(self, names: Sequence[str], language: str | None, items: Sequence[Item]) -> None:
        if "reference" not in items[0].fields:
            raise ConfigError(f"{names[0]} compares answers with references. Add a `reference` to `columns`.")
        if blank := next((item for item in items if not _references(item)), None):
            raise ConfigError(f"The item {blank.id} lacks a reference, which {names[0]} needs.")
        self._lacks_language = not language and needs_a_language([item.fields["reference"] for item in items])
        if self._lacks_language and "bleu" in names:
            raise ConfigError(
                "BLEU cannot split these references at spaces. Give the task a `language`: zh or ko, say."
            )
        self._names = list(dict.fromkeys(names))
        self._language = language
        self._metrics = TextMetrics(language)

    async def score(self, transcript: Transcript, models: Models) -> Score:
        answer, references = compose(transcript.prediction), _references(transcript.item)
        named, counts = {}, {}
        for name in self._names:
            if name in CORPUS_METRICS:
                counts[name] = self._metrics.counts(name, answer, references)
                named[name] = corpus_statistic(name, [counts[name]], one_sentence=True)(np.ones(1, int))
            else:
                named[name] = self._metrics.score(name, answer, references)
        return Score(named=named, ngram_counts=counts)

    def declare(self, scores: Sequence[Score]) -> Declaration:
        headline = self._names[0]
        return Declaration(
            headline=headline,
            definitions={name: TEXT_METRICS[name] for name in self._names},
            scale=Scale(0, 100 if headline in CORPUS_METRICS else 1),
            step=0.1 if headline in ("f1", "rouge_l") else None,
        )

    def findings(self, records: Sequence[Record]) -> Findings:
        warning = "The task names no `language`, so any Korean was split at spaces, not into morphemes."
        return Findings(warnings=[warning] if self._lacks_language else [])

    def provenance(self, models: Models) -> dict[str, JsonValue]:
        versions = {package: metadata.version(package) for package in ("sacrebleu", "rouge-score")}
        return {"text_metrics": {"language": self._language, **versions}}


def _references(item: Item) -> list[str]:
    entries = item.lists.get("reference", [item.fields["reference"]])
    return [text for entry in entries if entry is not None and (text := compose(as_text(entry)))]
