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
    return bool(entries) and all(isinstance(own, dict) and {"role", "content"} <= own.keys() for own in entries)


def to_messages(entries: Any) -> tuple[Message, ...]:
    """Raises ValueError, whose text ends the sentence "The messages ..."."""
    if not (isinstance(entries, list) and entries):
        raise ValueError('must be a list such as [{"role": "user", "content": "Hello"}]')
    messages = []
    for number, entry in enumerate(entries, start=1):
        if not (isinstance(entry, dict) and isinstance(role := entry.get("role"), str) and role in _ROLES):
            raise ValueError(f"need the `role` system, user or assistant in entry {number}")
        if entry.get("tool_calls") or not (text := _text_of(entry.get("content"))):
            raise ValueError(f"need text, and nothing else, as the `content` of entry {number}")
        if _ROLES[role] == "system" and number > 1:
            raise ValueError(f"have a system message as entry {number}, and it may only come first")
        messages.append(Message(_ROLES[role], text))
    if messages[-1].role != "user":
        raise ValueError("must end with the user's turn, which the model is to answer")
    return tuple(messages)


def unsent_keys(entries: Sequence[Any]) -> set[str]:
    """The keys that hold anything, in entries that `to_messages` takes, and that no model will see."""
    parts = [part for entry in entries if isinstance(entry["content"], list) for part in entry["content"]]
    return {
        str(key)
        for objects, sent in ((entries, ("role", "content")), (parts, ("type", "text")))
        for found in objects
        for key, value in found.items()
        if key not in sent and value not in (None, "", [], {})
    }


def _text_of(content: Any) -> str:
    if isinstance(content, list) and all(isinstance(own, dict) and isinstance(own.get("text"), str) for own in content):
        content = "\n".join(own["text"] for own in content)
    return compose(content) if isinstance(content, str) else ""
