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
        self.shots = shots
        self._copy_key = copy_key
        self._inputs = inputs
        distinct: dict[str, Item] = {}
        if shots:
            for item in [*wanted, *_shuffled(items, seed, "examples")]:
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
        item_key = self._copy_key(item)
        inputs, reference = self._words_of(item)

        def leaks(key: str, example_inputs: list[str], example_reference: str) -> bool:
            if key == item_key:
                return True
            if example_inputs == inputs:  # A question such as "Which is right?" may head many different items.
                return False
            example_text = "\n".join([*example_inputs, example_reference])
            return all(text in example_text for text in inputs) or all(text in reference for text in example_inputs)

        spares = (example for key, example, words in self._candidates[self.shots :] if not leaks(key, *words))
        examples = []
        for key, example, words in self._candidates[: self.shots]:
            if not leaks(key, *words):
                examples.append(example)
            elif spare := next(spares, None):
                examples.append(spare)
        return examples


def _as_words(text: str) -> str:
    """Chinese has no spaces, so there each character is a word."""
    return " ".join(["", *re.findall("[一-鿿]|[^ 一-鿿]+", fold(text)), ""])
