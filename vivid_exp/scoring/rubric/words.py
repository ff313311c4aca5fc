"""Reading a verdict that is a word: A, B or tie for a pair, and yes or no for a criterion."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from vivid_exp.core.requests import Token
from vivid_exp.core.text import normalise
from vivid_exp.core.transcripts import ReadAs
from vivid_exp.scoring.rubric.patterns import DOUBT_BEFORE
from vivid_exp.scoring.rubric.verdicts import Unreadable, last, own_words

_SYNONYMS = {
    "tie": ("a tie", "draw", "hòa", "hoà", "平局", "무승부", "a=b"),
    "A": ("a>b", "a>>b"),
    "B": ("b>a", "b>>a"),
    "yes": ("true", "met", "có", "是", "예", "네"),
    "no": ("false", "not met", "không", "否", "아니요", "아니오"),
}
_DECOR = r"[ \t*_`\"'\[\]()<>]{,20}+"
_SIDE = r"(?:(?:answer|output|response|assistant)[ _])"
_LABEL = re.compile(rf"(?<![a-z])verdict{_DECOR}[:=]{_DECOR}\n?{_DECOR}|\[\[(?=[^\]\n]{{1,5}}\]\])", re.IGNORECASE)
_BETTER = re.compile(rf"{_SIDE}{_DECOR}(?P<word>[ab]){_DECOR}is (?:the )?better", re.IGNORECASE)


def read_word(reply: str, words: Mapping[str, float]) -> tuple[str, ReadAs]:
    """The last labelled verdict counts. Without a label, the reply must say one thing and nothing against it."""
    known = {form.casefold(): word for word in words for form in (word, *_SYNONYMS.get(word, ()))}
    forms = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    word = rf"{_DECOR}{_SIDE}?{_DECOR}(?P<word>{forms})(?![^\W_])"
    # Reasons may follow the word. A second verdict or a question mark may not.
    ends = rf"(?![^\n]{{,12}}?(?<![^\W_])(?:or\b|/|(?:{forms}){_DECOR}[.,]?$)|{_DECOR}\?)"
    ends += rf"{_DECOR}(?:$|[.,;!。–—-]|(?<=\()|is better|because)"
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        given = json.loads(re.sub(r"\A```(?:json)?|```\Z", "", reply.strip()))
        return known[
            str(given.get("verdict", given.get("criteria_met")) if isinstance(given, dict) else 0).casefold()
        ], "form"
    for text in own_words(reply):
        if label := last(_LABEL.finditer(text)):
            if found := re.compile(word + ends, re.IGNORECASE | re.MULTILINE).match(text, label.end()):
                return known[found["word"].casefold()], "form"
            if text[label.end() :].strip():
                raise Unreadable(f"its verdict is not plainly one of {', '.join(words)}")
        elif alone := re.fullmatch(rf"{word}{_DECOR}[.!。]?", text.strip(), re.IGNORECASE):
            return known[alone["word"].casefold()], "prose"
        elif "A" in words and (said := list(_BETTER.finditer(text))):
            before, after = text[max(0, said[-1].start() - 80) : said[-1].start()], text[said[-1].end() :]
            closes = re.fullmatch(r"[*.!\s]*+", after) and not DOUBT_BEFORE.search(before)
            if closes and len({own["word"].upper() for own in said}) == 1:
                return said[-1]["word"].upper(), "prose"
    raise Unreadable("it gives no verdict")


def weighted_word(tokens: Sequence[Token], written: str, words: Mapping[str, float]) -> tuple[float, float]:
    """The expected score where the judge wrote its word, and the probability that fell on the valid ones."""

    def bare(text: str) -> str:
        return normalise(text).strip(' \n*_"[]().').casefold()

    closing = next((token for token in reversed(tokens) if re.search(r"[^\W_]", token.text)), None)
    scores = {word.casefold(): score for word, score in words.items()}
    top = closing.top if closing and bare(closing.text) == written.casefold() else ()
    weights = [(scores[bare(text)], math.exp(min(logprob, 0))) for text, logprob in top if bare(text) in scores]
    if not (mass := sum(weight for _, weight in weights)):
        raise Unreadable("its verdict is not its last token")
    return sum(score * weight for score, weight in weights) / mass, min(mass, 1.0)
