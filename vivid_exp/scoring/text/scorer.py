"""Text metrics beside a judge's score, or in place of it."""

from collections.abc import Iterator, Sequence
from importlib import metadata

import numpy as np
from pydantic import JsonValue

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.text import compose, digest, shortened
from vivid_exp.core.transcripts import Item, Scale, Score, Status, Transcript
from vivid_exp.data.nested_values import as_text
from vivid_exp.models.model import Models
from vivid_exp.scoring.metrics import TEXT_METRICS, Declaration, Metric
from vivid_exp.scoring.record import Record
from vivid_exp.scoring.scorer import BatchScorer, Findings
from vivid_exp.scoring.text.metrics import CORPUS_METRICS, TextMetrics, corpus_statistic, ngram_counts
from vivid_exp.scoring.text.numbers import Number, are_equal, canonical, has_decimal_comma, read_number

_RULES = 2  # Raise this when a change to the splitting changes scores, so that old and new runs share no column.


class TextScorer(BatchScorer):
    """It runs after the requests, because algebra may take seconds."""

    def __init__(self, names: Sequence[str], language: str | None, items: Sequence[Item]) -> None:
        if "reference" not in items[0].fields:
            raise ConfigError(f"{names[0]} compares answers with references. Add a `reference` to `columns`.")
        if blank := next((item for item in items if not _references(item)), None):
            raise ConfigError(f"The item {blank.id} lacks a reference, which {names[0]} needs.")
        self._names = list(dict.fromkeys(names))
        self._language, self._metrics = language, TextMetrics(language)
        self._decimal_comma = "numeric_match" in names and has_decimal_comma(language)
        if "numeric_match" in names:
            for item in items:
                self._reference_numbers(item)

    def _reference_numbers(self, item: Item) -> list[Number]:
        numbers = []
        for text in _references(item):
            if not (number := read_number(text, self._decimal_comma)):
                raise ConfigError(
                    f"The reference of the item {item.id} is not one number or expression: {shortened(text)}\n"
                    "Say where the final answer stands, with `reference_pattern`, and in a reply with `answer_pattern`."
                )
            numbers.append(number)
        return numbers

    def score_all(self, transcripts: Sequence[Transcript]) -> Iterator[Score]:
        return map(self._score, transcripts)

    def _score(self, transcript: Transcript) -> Score:
        answer, references = compose(transcript.prediction), _references(transcript.item)
        number, wanted = None, []
        if "numeric_match" in self._names:
            number, wanted = read_number(answer, self._decimal_comma), self._reference_numbers(transcript.item)
        named, counts = {}, {}
        for name in self._names:
            if name in CORPUS_METRICS:
                counts[name] = ngram_counts(name, answer, references)
                named[name] = corpus_statistic(name, [counts[name]], one_sentence=True)(np.ones(1, int))
            elif name == "numeric_match":
                named[name] = float(bool(number and any(are_equal(number, reference) for reference in wanted)))
            else:
                named[name] = self._metrics.score(name, answer, references)
        vote, status = None, None
        if self._names[0] == "exact_match":
            vote = " ".join(self._metrics.words(answer))
        elif self._names[0] == "numeric_match" and number:
            # Right answers are one answer, however they are written.
            vote = canonical(wanted[0] if named["numeric_match"] else number)
        elif self._names[0] == "numeric_match" and transcript.has_answered:
            status = Status.NO_ANSWER
        return Score(named=named, status=status, vote=vote, ngram_counts=counts)

    def _definition(self, name: str) -> Metric:
        if name == "chrf":  # It has no tokenizer.
            return TEXT_METRICS[name]
        by_language = {"bleu": None, "numeric_match": self._decimal_comma}.get(name, self._metrics.has_dotless_i)
        return TEXT_METRICS[name].model_copy(update={"code_sha256": digest([name, _RULES, by_language])})

    def declare(self, scores: Sequence[Score]) -> Declaration:
        headline = self._names[0]
        return Declaration(
            headline=headline,
            definitions={name: self._definition(name) for name in self._names},
            scale=Scale(0, 100 if headline in CORPUS_METRICS else 1),
            step=0.1 if headline in ("f1", "rouge_l") else None,
        )

    def findings(self, records: Sequence[Record]) -> Findings:
        found = Findings()
        answered = [record for record in records if record.metrics and record.prediction]
        if "exact_match" in self._names and answered and not any(record.metrics["exact_match"] for record in answered):
            found.warnings.append(
                "No answer equals its reference. If the texts hold more than the final answer, set `answer_pattern` "
                "and `reference_pattern`. For numbers, use numeric_match."
            )
        if "numeric_match" in self._names:
            unclear = [record for record in answered if not read_number(record.prediction or "", self._decimal_comma)]
            if unclear:
                found.warnings.append(
                    f"{len(unclear)} of {len(answered)} answers hold no number, or several, and get 0 by "
                    "numeric_match. Say where the final one stands, with `answer_pattern`. "
                    f"One is: {shortened(unclear[0].prediction or '')}"
                )
        return found

    def provenance(self, models: Models) -> dict[str, JsonValue]:
        packages = ["sacrebleu", "rouge-score", "math-verify"]
        versions = {package: metadata.version(package) for package in packages}
        return {"text_metrics": {"language": self._language, **versions}}


def _references(item: Item) -> list[str]:
    entries = item.lists.get("reference", [item.fields["reference"]])
    return [text for entry in entries if entry is not None and (text := compose(as_text(entry)))]
