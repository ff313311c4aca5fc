"""Telling whether an address still serves the model that it served before. docs/resume.md gives the method."""

import math
from collections.abc import Sequence
from enum import IntEnum
from itertools import combinations, product
from statistics import fmean

from pydantic import BaseModel

from vivid_exp.core.requests import Message, Reply, Request
from vivid_exp.core.text import digest

# Open prompts leave many tokens likely, so that a small change of the weights shows. Stored evidence rests on these
# words, so they must never change.
PROBES = tuple(
    Request((Message("user", text),), temperature=0.0, max_tokens=32, top_logprobs=5)
    for text in (
        "Invent a proverb about a heron and a lantern, and say what it means.",
        "List twelve unrelated words, with a number after each.",
    )
)
MOST_PROBES = 4
# These are distances between token probabilities, in nats.
_SURELY_SAME = 0.02
_SURELY_CHANGED = 0.1
_MOST_NOISE = 0.2
_LOWEST_LOGPROB = -15.0


class Likeness(IntEnum):
    CHANGED = 0
    UNKNOWN = 1
    SAME_WORDS = 2  # Only the probe's text could be compared, which is the weakest evidence.
    SAME = 3


class Sample(BaseModel):
    """One reply to a probe."""

    text: str
    tokens: list[str] = []
    likeliest: list[dict[str, float]] = []  # Each token has the log probabilities of its likeliest rivals.
    provider: str | None = None

    @classmethod
    def of(cls, reply: Reply) -> "Sample":
        tokens = [token for token in reply.tokens if token.top]
        return cls(
            text=(reply.reasoning + reply.text).encode(errors="replace").decode(),
            tokens=[token.text for token in tokens],
            likeliest=[{text: max(logprob, _LOWEST_LOGPROB) for text, logprob in token.top} for token in tokens],
            provider=reply.provider,
        )


class Evidence(BaseModel):
    """What one command has learnt about the model at an address. It is empty if the server was down.

    The store saves these fields by name, so none may be renamed.
    """

    server: str | None = None
    weights: str | None = None  # The server has hashed its own weights and template, which settles the matter.
    statement: dict[str, str] = {}  # These are hashes of what else the server says, such as the path of its weights.
    samples: list[list[Sample]] = []  # Each of the PROBES has its replies.
    short_count: int | None = None  # This is the most prompt tokens that the server has counted in a probe.
    noise: float = 0.0  # Token probabilities have been seen to differ by this much between two equal requests.
    wavers: bool = False  # Two equal requests have been seen to get different texts.

    def add_replies(self, replies: list[list[Reply]]) -> None:
        """Takes the replies to each of the PROBES."""
        if not replies:
            return
        every = [reply for of_probe in replies for reply in of_probe]
        if every[0].model and all(reply.model == every[0].model for reply in every):
            self.statement["name"] = digest(every[0].model)[:16]
        self.short_count = max(reply.input_tokens or 0 for reply in every)
        self.samples = [list(map(Sample.of, of_probe)) for of_probe in replies]
        self._measure_noise()

    def add_repeat(self, reply: Reply) -> None:
        """Takes another reply to the last of the PROBES."""
        self.samples[-1].append(Sample.of(reply))
        self._measure_noise()

    def _measure_noise(self) -> None:
        twins = [pair for samples in self.samples for pair in combinations(samples, 2)]
        self.noise = max((_distance(*pair) for pair in twins), default=0.0)
        self.wavers = any(one.text != other.text for one, other in twins)

    @property
    def has_probabilities(self) -> bool:
        return bool(self.samples) and all(sample.tokens for samples in self.samples for sample in samples)

    @property
    def is_blank(self) -> bool:
        """Whether a probe got no text to compare, as when hidden reasoning takes all of its tokens."""
        return not self.has_probabilities and any(not sample.text for samples in self.samples for sample in samples)

    def is_contradicted_by(self, later: "Evidence") -> bool:
        """Whether the server now says something else of its weights."""
        if self.weights and later.weights:
            return self.weights != later.weights
        return any(later.statement.get(key, said) != said for key, said in self.statement.items())

    def is_unlike(self, reply: Reply) -> bool:
        """Whether a later reply to the last probe differs by more than noise. One prompt cannot prove a change."""
        later = Sample.of(reply)
        earlier = self.samples[-1]
        if later.provider != earlier[0].provider:
            return False
        if later.tokens and self.has_probabilities:
            return _shows_change(min(_distance(later, sample) for sample in earlier), self.noise)
        return not (self.wavers or self.is_blank) and later.text != earlier[0].text

    @property
    def is_empty(self) -> bool:
        return not (self.weights or self.samples)

    @property
    def name(self) -> str:
        """A name for the version. It rests on the weights or on repeatable texts, so that all stores agree on it."""
        words = [] if self.wavers else [replies[0].text for replies in self.samples]
        return digest(self.weights or words)[:8]


def compare(old: Evidence, new: Evidence, at_one_address: bool) -> Likeness:
    if old.weights and new.weights:
        return Likeness.SAME if old.weights == new.weights else Likeness.CHANGED
    probed = _compare_samples(old, new) if old.samples and new.samples else Likeness.UNKNOWN
    contradicts = at_one_address and old.is_contradicted_by(new)
    # Equal probabilities outweigh what the server says, since its weights may only have been moved or renamed.
    return Likeness.CHANGED if contradicts and probed is not Likeness.SAME else probed


def _compare_samples(old: Evidence, new: Evidence) -> Likeness:
    by_prompt = [list(product(before, after)) for before, after in zip(old.samples, new.samples, strict=True)]
    samples = [sample for evidence in (old, new) for replies in evidence.samples for sample in replies]
    if old.has_probabilities and new.has_probabilities:
        likeness = _by_probabilities([min(_distance(*pair) for pair in pairs) for pairs in by_prompt], old, new)
    else:
        likeness = _by_words(by_prompt, old, new)
    # A gateway spreads requests over providers, whose copies of one model differ a little.
    providers = {sample.provider for sample in samples}
    is_repeated = all(any(len(replies) > 1 for replies in evidence.samples) for evidence in (old, new))
    can_show_change = len(providers) == 1 and is_repeated
    return Likeness.UNKNOWN if likeness is Likeness.CHANGED and not can_show_change else likeness


def _by_probabilities(distances: Sequence[float], old: Evidence, new: Evidence) -> Likeness:
    noise = max(old.noise, new.noise)
    if _shows_change(min(distances), noise):
        return Likeness.CHANGED
    if noise <= _MOST_NOISE and max(distances) <= max(_SURELY_SAME, 2 * noise):
        return Likeness.SAME
    return Likeness.UNKNOWN


def _shows_change(distance: float, noise: float) -> bool:
    return distance >= max(_SURELY_CHANGED, 3 * noise)


def _by_words(by_prompt: Sequence[Sequence[tuple[Sample, Sample]]], old: Evidence, new: Evidence) -> Likeness:
    texts = [(before.text, after.text) for pairs in by_prompt for before, after in pairs]
    if not all(before and after for before, after in texts):
        return Likeness.UNKNOWN
    if all(before == after for before, after in texts):
        return Likeness.SAME_WORDS
    if all(before != after for before, after in texts) and not (old.wavers or new.wavers):
        return Likeness.CHANGED
    return Likeness.UNKNOWN


def _distance(one: Sample, other: Sample) -> float:
    """The root mean square difference of the log probabilities, for as long as the two replies have one context."""
    gaps = []
    for token, other_token, ours, theirs in zip(one.tokens, other.tokens, one.likeliest, other.likeliest, strict=False):
        for rival in ours.keys() | theirs.keys():
            if rival in ours and rival in theirs:
                gaps.append(ours[rival] - theirs[rival])
            else:  # A token that is not listed is at most as likely as the last one that is.
                listed, lacking = (ours, theirs) if rival in ours else (theirs, ours)
                gaps.append(max(0.0, listed[rival] - min(lacking.values())))
        if token != other_token:
            if ours.keys().isdisjoint(theirs):
                return -_LOWEST_LOGPROB
            break
    return math.sqrt(fmean(gap**2 for gap in gaps)) if gaps else 0.0
