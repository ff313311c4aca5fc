"""Whether models agree on an item's answer beyond their habits and chance. An item is a row, and a model a column."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import combinations
from statistics import fmean

_FALSE_DISCOVERIES = 0.05
_STOCK = 0.05  # A word that a model uses in more than this share of its answers says nothing about one item.
_ALIKE = 0.5  # Answers agree where they share this much of their words.


def choices_beyond_chance(
    chosen: Sequence[Sequence[str | None]], right: Sequence[Sequence[str | None]], agreed: Collection[int]
) -> list[int]:
    """Those `agreed` items whose wrong choices are unlikely to coincide, by Benjamini and Hochberg's rule.

    The models are taken to err independently, each with its own liking for a key. So guessing explains an agreement,
    and so does always answering "A".
    """
    chances = dict.fromkeys(agreed, 1.0)
    for keys, right_keys in zip(zip(*chosen, strict=True), zip(*right, strict=True), strict=True):
        wrongly_chosen = Counter(key for key, right_key in zip(keys, right_keys, strict=True) if key != right_key)
        times_right = Counter(right_keys)
        for item in agreed:
            key = keys[item]
            chances[item] *= 1 if key == right_keys[item] else wrongly_chosen[key] / (len(keys) - times_right[key])
    ranked = sorted(agreed, key=chances.__getitem__)
    step = _FALSE_DISCOVERIES / len(chosen)
    return ranked[: max((rank for rank, item in enumerate(ranked, 1) if chances[item] <= rank * step), default=0)]


def texts_that_agree(
    answers: Sequence[Sequence[set[str]]], asked: Sequence[set[str]], candidates: Collection[int]
) -> list[int]:
    """Those `candidates` whose answers share their words, other than stock phrases and echoes of what was `asked`."""
    stock = list(map(_stock_words, zip(*answers, strict=True)))

    def likeness(item: int) -> float:
        own = [words - usual for words, usual in zip(answers[item], stock, strict=True)]
        telling = [words - asked[item] or words for words in own]  # An answer may be a quotation and no more.
        return fmean(len(a & b) / max(1, len(a | b)) for a, b in combinations(telling, 2))

    return [item for item in candidates if likeness(item) >= _ALIKE]


def _stock_words(answers: Sequence[set[str]]) -> set[str]:
    most = math.ceil(_STOCK * len(answers))
    return {word for word, count in Counter(word for words in answers for word in words).items() if count > most}
