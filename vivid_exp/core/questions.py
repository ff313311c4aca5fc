"""A question with options, in the order that they are shown in."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Option:
    name: str  # This is the label, or the column's role.
    text: str
    right: bool
    aliases: tuple[str, ...] = ()  # A reply may name the option by these words too.


@dataclass(frozen=True)
class Question:
    keys: tuple[str, ...]
    options: tuple[Option, ...]
    has_labels: bool = False  # The options are the same labels for every item.
    takes_several: bool = False  # The answer is any number of the options, and not just one.
    rotation: int | None = None  # With `task.rotations`, the options have been moved by this many places.
    is_kept_in_order: bool = False  # The options were not moved as the run asked, because one refers to the others.

    @property
    def right(self) -> frozenset[int]:
        return frozenset(place for place, option in enumerate(self.options) if option.right)

    @property
    def names(self) -> list[tuple[str, ...]]:
        return [(option.text, *option.aliases) for option in self.options]

    @property
    def listing(self) -> str:
        pairs = zip(self.keys, self.options, strict=True)
        return "\n".join(key if key == option.text else f"{key}. {option.text}" for key, option in pairs)

    def keys_of(self, places: Iterable[int]) -> str:
        return ", ".join(self.keys[place] for place in sorted(places)) or "none"

    def names_of(self, places: Iterable[int]) -> list[str]:
        return [self.options[place].name for place in sorted(places)]
