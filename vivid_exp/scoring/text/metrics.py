"""The text metrics themselves. docs/text_metrics.md says how each splits a text."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import regex
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics import BLEU, CHRF

from vivid_exp.core.text import normalise
from vivid_exp.stats.resampling import Statistic

CORPUS_METRICS = ("chrf", "bleu")
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = rf"{_UNSPACED}\p{{M}}*|(?:(?!{_UNSPACED})[\p{{L}}\p{{M}}\p{{N}}])+"
# To be equal or to overlap, two short answers must agree in signs, decimal points and symbols too.
_WORD_OR_SIGN = rf"(?:(?<!\w)[-−])?\.?\d+(?:[.,:/]\d+)*(?![a-z])|{_WORD}|(?!`)[\p{{S}}#%]"
_BLEU_TOKENIZERS = {"zh": "zh", "ko": "ko-mecab", **dict.fromkeys(("ja", "th", "lo", "km", "my"), "char")}


def needs_a_language(texts: Sequence[str]) -> bool:
    """Whether much of the text is in a script that spaces do not split into words."""
    letters = "".join(regex.findall(r"\p{L}", "".join(texts)))
    return len(regex.findall(rf"{_UNSPACED}|\p{{Hangul}}", letters)) > 0.2 * len(letters)


class TextMetrics:
    def __init__(self, language: str | None) -> None:
        self._language = (language or "")[:2]

    @cached_property
    def _corpus(self) -> dict[str, Any]:
        return {"chrf": CHRF(), "bleu": BLEU(tokenize=_BLEU_TOKENIZERS.get(self._language, "13a"))}

    def tokenize(self, text: str, pattern: str = _WORD) -> list[str]:
        """rouge-score calls this, in place of its own tokenizer, which keeps only a to z and digits."""
        tokens: list[str] = regex.findall(pattern, normalise(text).casefold())
        if self._language != "ko":
            return tokens
        spaced = self._corpus["bleu"].tokenizer(" ".join(tokens))  # Korean joins particles to words.
        return list(regex.findall(pattern, spaced))

    def score(self, name: str, answer: str, references: Sequence[str]) -> float:
        """The answer's score against the reference that suits it best."""
        if name == "rouge_l":
            return float(RougeScorer(["rougeL"], tokenizer=self).score_multi(references, answer)["rougeL"].fmeasure)
        given, *wanted = (self.tokenize(text, _WORD_OR_SIGN) or text.split() for text in (answer, *references))
        if name == "exact_match":
            return float(given in wanted)
        return max(2 * (Counter(given) & Counter(own)).total() / (len(given) + len(own)) for own in wanted)

    def counts(self, name: str, answer: str, references: Sequence[str]) -> list[int]:
        """The n-gram counts whose sums give a corpus score. sacrebleu's own significance tests use these methods."""
        return list(self._corpus[name]._extract_corpus_statistics([answer], [[own] for own in references])[0])


def corpus_statistic(name: str, counts: Sequence[Sequence[int]], one_sentence: bool = False) -> Statistic:
    metric: Any = BLEU(effective_order=one_sentence) if name == "bleu" else CHRF()
    table = np.array(counts)
    return lambda weights: min(100.0, float(metric._compute_score_from_stats((weights @ table).tolist()).score))
