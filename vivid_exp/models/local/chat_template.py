"""The chat template that both local engines use, so that they send a model the same prompt."""

from dataclasses import dataclass
from typing import Any, Literal

# A template that fails on this conversation, or leaves out its first text, has no system role.
SYSTEM_PROBE = [{"role": "system", "content": "Zebra"}, {"role": "user", "content": "Hi"}]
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
