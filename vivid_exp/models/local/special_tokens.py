"""Special tokens' names in a message and in a reply. Both local engines treat them alike."""

import re
from collections.abc import Iterable

# The text is tokenised in pieces between these private-use characters, so the model sees none of them.
SHIELD = "\U000f0000"
# Where the text must be tokenised whole, this stays in it.
ZERO_WIDTH_SPACE = "\u200b"


def pattern_of(names: Iterable[str]) -> re.Pattern[str]:
    """A name of one character cannot be broken up, and is left out."""
    longest_first = sorted((name for name in names if name[1:]), key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")


def break_up(names: re.Pattern[str], text: str, separator: str) -> str:
    """Put the separator inside each name, so that no tokenizer reads it as a token."""
    return names.sub(lambda name: name[0][0] + separator + name[0][1:], text)
