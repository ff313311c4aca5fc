"""Seeded choices of items. They rest on ids alone, so row order and the model never change them."""

from collections.abc import Callable, Sequence

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.text import digest
from vivid_exp.core.transcripts import Item


def _shuffled(items: Sequence[Item], seed: int, purpose: str) -> list[Item]:
    return sorted(items, key=lambda item: digest([purpose, seed, item.id]))


def draw_sample(items: Sequence[Item], limit: int | None, seed: int) -> list[Item]:
    """Draw `limit` items, and keep the data's order. A larger sample contains a smaller one."""
    drawn = {item.id for item in _shuffled(items, seed, "limit")[:limit]}
    return [item for item in items if item.id in drawn]


class Examples:
    """One set of few-shot examples for all items, and a spare for the items that are in it."""

    def __init__(self, items: Sequence[Item], shots: int, seed: int, copy_key: Callable[[Item], str]) -> None:
        self._copy_key = copy_key
        distinct: dict[str, Item] = {}
        for item in _shuffled(items, seed, "examples") if shots else ():
            distinct.setdefault(copy_key(item), item)
            if len(distinct) > shots:
                break
        if shots and len(distinct) <= shots:
            raise ConfigError(
                f"prompt.shots={shots} needs {shots + 1} different items, but the data has {len(distinct)}."
            )
        self._inputs, self.chosen = list(distinct)[:shots], list(distinct.values())

    def for_item(self, item: Item) -> list[Item]:
        own = self._copy_key(item)
        return [self.chosen[-1 if text == own else place] for place, text in enumerate(self._inputs)]
