"""The chat template and the special tokens' names. Both local engines use these, so a model gets the same prompt."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

# A template that fails on this conversation, or leaves out its first text, has no system role.
SYSTEM_PROBE = [{"role": "system", "content": "Zebra"}, {"role": "user", "content": "Hi"}]
# A prompt is tokenised in pieces between these private-use characters, so the model sees none of them.
SHIELD = "\U000f0000"
# Where a prompt must be tokenised whole, this character breaks up a name instead, and the model sees it.
ZERO_WIDTH_SPACE = "\u200b"
_PLAIN = "{{- messages | map(attribute='content') | join('\\n\\n') -}}"


@dataclass(frozen=True)
class ChatTemplate:
    replacement: str | None  # None keeps the model's own template.
    format: Literal["chat", "plain"]


def choose_template(template: str | None, added_bos: str | None) -> ChatTemplate:
    """`added_bos` is the BOS token if the tokenizer starts each text with it.

    Prompts are tokenised with no special tokens added, so the template must write that one.
    """
    start = "{{- bos_token }}" if added_bos and not writes_bos(template, added_bos) else ""
    if not template:
        return ChatTemplate(start + _PLAIN, "plain")
    return ChatTemplate(start + template if start else None, "chat")


def writes_bos(template: str | None, bos_token: str) -> bool:
    return template is not None and ("bos_token" in template or bos_token in template)


def special_token(tokenizer_settings: dict[str, Any], kind: Literal["bos", "eos"]) -> str | None:
    token = tokenizer_settings.get(f"{kind}_token")
    return token["content"] if isinstance(token, dict) else token


def pattern_of(names: Iterable[str]) -> re.Pattern[str]:
    """A name of one character cannot be broken up, and is left out."""
    longest_first = sorted((name for name in names if len(name) > 1), key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")


def break_up(names: re.Pattern[str], text: str, separator: str) -> str:
    """Put the separator inside each name, so that no tokenizer reads it as a token."""
    return names.sub(lambda name: name[0][0] + separator + name[0][1:], text)
