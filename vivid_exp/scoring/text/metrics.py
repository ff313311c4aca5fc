"""The text metrics themselves. docs/text_metrics.md says how each splits a text."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np
import regex
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics import BLEU, CHRF

from vivid_exp.core.text import normalise
from vivid_exp.stats.resampling import Statistic

CORPUS_METRICS = ("chrf", "bleu")
_WITHOUT_SPACES = r"\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_UNSPACED = rf"[\p{{Han}}{_WITHOUT_SPACES}]"
_SCRIPT_SHARE = 0.2  # A script that has this share of a reference's letters decides how it is split.
_DASHES = str.maketrans(dict.fromkeys("−–‐‑‒﹣－", "-") | {"⁄": "/"})
_RAISED = regex.compile("[⁰¹²³⁴-⁹⁺⁻ⁿⁱ]+")
_EMPHASIS = regex.compile(r"(?<![\w*])(\*{1,3}|_{1,3})(?=[^\s*_])([^*_\n]+)(?<=\S)\1(?![\w*])")
# Only these are dropped. Any other sign is kept as a token, since it may be an operator.
_PUNCTUATION = regex.compile(
    r"""
    [,;:?¿¡…。、،؛؟।॥་།"“”„«»‘’「」『』《》`·・] | \.
    | (?<![\d)])(?<!\b\p{Latin})!(?![=\p{Latin}])  # Any other exclamation mark is a factorial or a negation.
    | (?<!\d)'(?!\() | —(?!\d)
    | (?<=\p{L}{2})-(?=\p{L}) | (?<=\p{LC}{2})-(?=\d) | (?<=\p{L})-(?=\p{L}{2})  # This hyphen joins words.
    | (?<=^|\p{L}{2}\s)-(?=\s\p{L}{2})  # This dash begins a list's entry, or stands between words.
    """,
    regex.VERBOSE,
)
_TOKEN = regex.compile(
    rf"""
    (?P<word>
        (?:(?<![\p{{LC}}\d)])-)?(?:(?<![\w.])\.)?\d+(?:[.,:]\d+)*
      | (?=\p{{L}}){_UNSPACED}\p{{M}}*
      | (?:(?!{_UNSPACED})\p{{L}}\p{{M}}*)+
    ) | \S
    """,
    regex.VERBOSE,
)
_INTERVAL = regex.compile(r"[(\[] *-?[\d.]+ *[,;] *-?[\d.]+ *[)\]]")
_BRACKETS = set("()[]{}【】")


def _bleu_tokenizer(references: Sequence[str]) -> str:
    """The references' script decides, so that every model's answer to an item is split alike."""
    letters = "".join(regex.findall(r"\p{L}", "".join(references)))
    for script, tokenizer in ((_WITHOUT_SPACES, "char"), (r"\p{Hangul}", "ko-mecab"), (r"\p{Han}", "zh")):
        if len(regex.findall(f"[{script}]", letters)) > _SCRIPT_SHARE * len(letters):
            return tokenizer
    return "13a"


@cache
def _bleu(tokenizer: str) -> Any:
    return BLEU(tokenize=tokenizer)


@cache
def _chrf() -> Any:
    return CHRF()


def with_plain_signs(text: str) -> str:
    """The text in one Unicode form, in which an exponent or a fraction is still told from plain digits."""
    text = _RAISED.sub(lambda raised: f"^{normalise(raised[0])}", text)
    parts = (f" {sign} " if unicodedata.category(sign) == "No" else sign for sign in text)
    return normalise("".join(parts)).translate(_DASHES)


class TextMetrics:
    def __init__(self, language: str | None) -> None:
        self.has_dotless_i = (language or "")[:2] in ("tr", "az")

    def tokenize(self, text: str) -> list[str]:
        """Words, numbers and signs, without case or a sentence's punctuation. rouge-score calls this too."""
        text = _EMPHASIS.sub(r"\2", with_plain_signs(text)).replace("İ", "i")
        text = (text.replace("I", "ı") if self.has_dotless_i else text).casefold()
        tokens = [
            token for token in _TOKEN.finditer(text) if token["word"] or not _PUNCTUATION.match(text, token.start())
        ]
        # Brackets belong to a sentence, unless they enclose an interval or there is an operator for them to group.
        has_operator = any(not token["word"] and token[0] not in _BRACKETS for token in tokens)
        keeps_brackets = has_operator or bool(_INTERVAL.search(text))
        kept = [token[0] for token in tokens if keeps_brackets or token[0] not in _BRACKETS]
        split: list[str] = []
        for is_korean, run in groupby(kept, key=lambda word: bool(regex.match(r"\p{Hangul}", word))):
            words = list(run)
            # Korean joins particles to words.
            split += _bleu("ko-mecab").tokenizer(" ".join(words)).split() if is_korean else words
        return split

    def words(self, text: str) -> list[str]:
        """A text that is nothing but punctuation is compared as it stands."""
        return self.tokenize(text) or text.split()

    def score(self, name: str, answer: str, references: Sequence[str]) -> float:
        """The answer's score against the reference that suits it best."""
        if name == "rouge_l":
            return float(RougeScorer(["rougeL"], tokenizer=self).score_multi(references, answer)["rougeL"].fmeasure)
        given, wanted = self.words(answer), list(map(self.words, references))
        if name == "exact_match":
            return float(given in wanted)
        return max(2 * (Counter(given) & Counter(words)).total() / (len(given) + len(words)) for words in wanted)


def ngram_counts(name: str, answer: str, references: Sequence[str]) -> list[int]:
    """The counts whose sums give a corpus score. sacrebleu's own significance tests use these methods."""
    metric = _bleu(_bleu_tokenizer(references)) if name == "bleu" else _chrf()
    return list(metric._extract_corpus_statistics([answer], [[reference] for reference in references])[0])


def corpus_statistic(name: str, counts: Sequence[Sequence[int]], one_sentence: bool = False) -> Statistic:
    metric: Any = BLEU(effective_order=one_sentence) if name == "bleu" else _chrf()
    table = np.array(counts)
    return lambda weights: min(100.0, float(metric._compute_score_from_stats((weights @ table).tolist()).score))
