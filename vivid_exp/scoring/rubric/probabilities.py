"""A score weighted by the judge's token probabilities, read where it wrote its verdict."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

from vivid_exp.core.requests import Token
from vivid_exp.core.text import normalise_verdict
from vivid_exp.core.transcripts import Scale
from vivid_exp.scoring.rubric.verdicts import Form, Unreadable

_NEGLIGIBLE = 0.01
_NUMBER = re.compile(r"\D*?(-?\d+(?:[.,]\d+)?)(\D*)", re.DOTALL)


def weighted_score(tokens: Sequence[Token], text: str, span: tuple[int, int], scale: Scale) -> tuple[float, float]:
    """The expected score, and the probability that fell on valid scores.

    `text` is the visible reply, and `span` is where its score stands once normalised.
    """
    text = normalise_verdict(text)
    written = text[span[0] : span[1]]
    first = _first_token(tokens, re.findall(r"\d", text[span[0] :]), written)
    # Where a vocabulary spells 10 as two tokens, an unchosen `1` may be 1 or 10, and is left out.
    splits_digits = not any(re.search(r"\d\d", other) for other, _ in tokens[first].top)
    weights: dict[float, float] = defaultdict(float)
    prefix, reach = "", 1.0  # the part of the written score so far, and its probability
    for token in tokens[first:]:
        complete = written in prefix
        if complete and not (splits_digits and _may_grow(written, scale)):
            break
        chosen = normalise_verdict(token.text)
        chosen_weight = 0.0
        for other, logprob in token.top:
            other, weight = normalise_verdict(other), reach * math.exp(min(logprob, 0))
            if other == chosen and not complete and not chosen_weight:
                chosen_weight = weight
            elif (match := _NUMBER.fullmatch(prefix + other)) and not re.search(r"[a-z]", other, re.IGNORECASE):
                score = float(match[1].replace(",", "."))
                if score in scale and (match[2] or not splits_digits or not _may_grow(match[1], scale)):
                    weights[score] += weight
        prefix, reach = prefix + chosen, chosen_weight
        if complete or re.search(rf"{re.escape(written)}\D", prefix):
            break
    weights[float(written.replace(",", "."))] += reach
    if not (mass := sum(weights.values())):
        raise Unreadable("no score is among the likeliest tokens")
    return sum(score * weight for score, weight in weights.items()) / mass, min(mass, 1.0)


def _first_token(tokens: Sequence[Token], digits_from_score_on: list[str], written: str) -> int:
    """Counted from the end by digits: tokens may cover the reasoning too, and may split other letters."""
    digits = [
        (digit, n) for n, token in enumerate(tokens) for digit in re.findall(r"\d", normalise_verdict(token.text))
    ]
    tail = digits[-len(digits_from_score_on) :]
    if not written[0].isdigit() or [digit for digit, _ in tail] != digits_from_score_on:
        raise Unreadable("its score is not among the tokens that came with it")
    return tail[0][1]


def _may_grow(number: str, scale: Scale) -> bool:
    return number.isdigit() and 0 < int(number) * 10 <= scale.high


def first_token_weights(tokens: Sequence[Token], form: Form) -> dict[str, float]:
    """Each word's probability as the reply's first token, whichever token was written."""
    weights: dict[str, float] = defaultdict(float)
    for text, logprob in tokens[0].top if tokens else ():
        if (word := normalise_verdict(text).strip()) in form.words:
            weights[word] += math.exp(min(logprob, 0))
    return weights


def word_weights(tokens: Sequence[Token], written: str, form: Form) -> dict[str, float]:
    """Each word's probability where the judge wrote its own, which must end the reply.

    A word may take several tokens. A token that only one word begins with counts for that word.
    """
    words = {form.spelling(word): word for word in form.words}
    weights: dict[str, float] = defaultdict(float)
    prefix, reach = "", 1.0  # This is the part of the written word so far, and its probability.
    for token in _tokens_of_last_word(tokens, form.spelling(written), form):
        chosen, chosen_weight = form.spelling(token.text), 0.0
        for text, logprob in token.top:
            start, weight = prefix + form.spelling(text), reach * math.exp(min(logprob, 0))
            begun = [word for spelling, word in words.items() if spelling.startswith(start)]
            if start == prefix + chosen and len(begun) > 1 and start != form.spelling(written):
                chosen_weight += weight
            elif start in words:
                weights[words[start]] += weight
            elif len(begun) == 1 and (len(start) > 1 or start == prefix + chosen):
                weights[begun[0]] += weight
            elif len(begun) > 1 and len(start) > 1 and weight > _NEGLIGIBLE:
                raise Unreadable(f"a likely token begins both {begun[0]} and {begun[1]}, so rename one of the grades")
        prefix, reach = prefix + chosen, chosen_weight
    return weights


def _tokens_of_last_word(tokens: Sequence[Token], word: str, form: Form) -> Sequence[Token]:
    end = max((place + 1 for place, token in enumerate(tokens) if re.search(r"[^\W_]", token.text)), default=0)
    for start in reversed(range(max(0, end - len(word) - 1), end)):
        if form.spelling("".join(token.text for token in tokens[start:end])) == word:
            return tokens[start:end]
    raise Unreadable("its verdict is not its last word")
