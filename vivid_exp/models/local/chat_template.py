"""The chat template that both local engines use, so that they send a model the same prompt."""

from dataclasses import dataclass
from typing import Any, Literal

# A template that fails on this conversation, or leaves out its first text, has no system role.
SYSTEM_PROBE = [{"role": "system", "content": "Zebra"}, {"role": "user", "content": "Hi"}]
_BOS = "{{- bos_token or '' -}}"
_PLAIN = _BOS + "{{- messages | map(attribute='content') | join('\\n\\n') -}}"


@dataclass(frozen=True)
class ChatTemplate:
    replacement: str | None  # None keeps the model's own template.
    format: Literal["chat", "plain"]


def choose_template(own: str | None, bos_token: str | None) -> ChatTemplate:
    """Prompts are tokenised with no special tokens added, so the template must write the one BOS."""
    if not own:
        return ChatTemplate(_PLAIN, "plain")
    lacks_bos = bos_token and "bos_token" not in own and bos_token not in own
    return ChatTemplate("{{- bos_token }}" + own if lacks_bos else None, "chat")


def special_token(tokenizer_settings: dict[str, Any], kind: Literal["bos", "eos"]) -> str | None:
    token = tokenizer_settings.get(f"{kind}_token")
    return token["content"] if isinstance(token, dict) else token
