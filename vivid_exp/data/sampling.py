"""Seeded choices of items. They rest on ids alone, so row order and the model never change them."""

import re
from collections.abc import Callable, Sequence

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.text import digest, fold
from vivid_exp.core.transcripts import Item

_SPARES = 20


def _shuffled(items: Sequence[Item], seed: int, purpose: str) -> list[Item]:
    return sorted(items, key=lambda item: digest([purpose, seed, item.id]))


def draw_sample(items: Sequence[Item], limit: int | None, seed: int) -> list[Item]:
    """Draw whole clusters until there are `limit` items, in the data's order. A larger sample holds a smaller one."""
    clusters: dict[str, set[str]] = {}
    for item in items:
        clusters.setdefault(item.cluster or item.id, set()).add(item.id)
    drawn: set[str] = set()
    for name in sorted(clusters, key=lambda name: digest(["limit", seed, name])):
        if limit is None or len(drawn) < limit:
            drawn |= clusters[name]
    return [item for item in items if item.id in drawn]


class Examples:
    """One set of few-shot examples for all items. Where one would give an item's answer away, a spare stands in."""

    def __init__(
        self,
        items: Sequence[Item],
        wanted: Sequence[Item],
        shots: int,
        seed: int,
        copy_key: Callable[[Item], str],
        inputs: Sequence[str],
    ) -> None:
        """`wanted` are the user's examples. They come first, and the seed orders the items after them."""
        self.shots, self._copy_key, self._inputs = shots, copy_key, inputs
        distinct: dict[str, Item] = {}
        for item in [*wanted, *_shuffled(items, seed, "examples")] if shots else ():
            distinct.setdefault(copy_key(item), item)
            if len(distinct) >= shots + _SPARES:
                break
        if len({copy_key(item) for item in wanted}) < len(wanted):
            raise ConfigError("Two of the examples have the same input. Remove one.")
        if shots and len(distinct) <= shots:
            raise ConfigError(
                f"prompt.shots={shots} needs {shots + 1} different items, but the data has {len(distinct)}."
            )
        self._candidates = [(key, item, self._words_of(item)) for key, item in distinct.items()]
        self.chosen = list(distinct.values())[: shots + 1]

    def _words_of(self, item: Item) -> tuple[list[str], str]:
        """The item's inputs and its reference, in a form in which one is found inside another only as whole words."""
        inputs = [_as_words(item.fields[role]) for role in self._inputs if item.fields[role]]
        return inputs, _as_words(item.fields.get("reference", ""))

    def for_item(self, item: Item) -> list[Item]:
        if not self.shots:
            return []
        own_key, (inputs, reference) = self._copy_key(item), self._words_of(item)

        def leaks(key: str, their_inputs: list[str], their_reference: str) -> bool:
            if key == own_key or their_inputs == inputs:  # A question such as "Which is right?" may head many items.
                return key == own_key
            theirs = "\n".join([*their_inputs, their_reference])
            return all(text in theirs for text in inputs) or all(text in reference for text in their_inputs)

        spares = (example for key, example, words in self._candidates[self.shots :] if not leaks(key, *words))
        found = (
            next(spares, None) if leaks(key, *words) else own for key, own, words in self._candidates[: self.shots]
        )
        return list(filter(None, found))


def _as_words(text: str) -> str:
    """Chinese has no spaces, so there each character is a word."""
    return " ".join(["", *re.findall("[一-鿿]|[^ 一-鿿]+", fold(text)), ""])
