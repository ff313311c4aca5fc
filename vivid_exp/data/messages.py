"""A cell that holds a conversation, as a list of OpenAI-style messages."""

from collections.abc import Sequence
from typing import Any, Literal

from vivid_exp.core.requests import Message
from vivid_exp.core.text import compose

_ROLES: dict[object, Literal["system", "user", "assistant"]] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}


def looks_like_messages(entries: Any) -> bool:
    return bool(entries) and all(isinstance(entry, dict) and {"role", "content"} <= entry.keys() for entry in entries)


def to_messages(entries: Any) -> tuple[Message, ...]:
    """Raises ValueError, whose text ends the sentence "The messages ..."."""
    if not (isinstance(entries, list) and entries):
        raise ValueError('must be a list such as [{"role": "user", "content": "Hello"}]')
    messages = []
    for number, entry in enumerate(entries, start=1):
        role = entry.get("role") if isinstance(entry, dict) else None
        if not (isinstance(role, str) and role in _ROLES):
            raise ValueError(f"need the `role` system, user or assistant in entry {number}")
        text = _text_of(entry.get("content"))
        if entry.get("tool_calls") or not text:
            raise ValueError(f"need text, and nothing else, as the `content` of entry {number}")
        if _ROLES[role] == "system" and number > 1:
            raise ValueError(f"have a system message as entry {number}, and it may only come first")
        messages.append(Message(_ROLES[role], text))
    if messages[-1].role != "user":
        raise ValueError("must end with the user's turn, which the model is to answer")
    return tuple(messages)


def unsent_keys(entries: Sequence[Any]) -> set[str]:
    """The keys whose values `to_messages` drops, so that no model sees them. Empty values do not count."""
    unsent = set()
    for entry in entries:
        unsent |= _filled_keys(entry) - {"role", "content"}
        if isinstance(entry["content"], list):
            for part in entry["content"]:
                unsent |= _filled_keys(part) - {"type", "text"}
    return unsent


def _filled_keys(entry: dict[Any, Any]) -> set[str]:
    return {str(key) for key, value in entry.items() if value not in (None, "", [], {})}


def _is_text_part(part: Any) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)


def _text_of(content: Any) -> str:
    if isinstance(content, list) and all(map(_is_text_part, content)):
        content = "\n".join(part["text"] for part in content)
    return compose(content) if isinstance(content, str) else ""
