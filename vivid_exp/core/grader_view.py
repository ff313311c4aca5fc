"""What a grader is shown of an item, whether that is a judge or a person."""

import re
from collections.abc import Collection, Mapping, Sequence

from vivid_exp.core.requests import Message
from vivid_exp.core.text import delimited

# A run adds these fields to an item: the turns before the answer, the baseline's answer, and the turns before that.
CONVERSATION, BASELINE, BASELINE_CONVERSATION = "conversation", "baseline", "baseline_conversation"


def conversation_text(messages: Sequence[Message]) -> str:
    return "\n".join(delimited(message.text, message.role) for message in messages)


def messages_in(conversation: str) -> list[tuple[str, str]]:
    """The roles and texts that `conversation_text` was given."""
    found = re.findall(r"<(system|user|assistant)(_*)>\n(.*?)\n</\1\2>", conversation, re.DOTALL)
    return [(role, text) for role, _, text in found]


def shown_fields(fields: Mapping[str, str], spoken: Collection[str]) -> dict[str, str]:
    """The inputs that a conversation is made of are left out, since they would give away its later turns."""
    return {role: text for role, text in fields.items() if role not in spoken}


def shown_pair(fields: Mapping[str, str], answer: str) -> tuple[dict[str, str], str, str]:
    """The fields that both answers share, the tested model's answer, and the baseline's."""
    shared = dict(fields)
    rival, rivals_turns = shared.pop(BASELINE), shared.pop(BASELINE_CONVERSATION, None)
    if rivals_turns in (None, shared.get(CONVERSATION)):
        return shared, answer, rival
    # Each answer follows its own earlier ones, so each side is shown as a whole conversation.
    own_turns, shared[CONVERSATION] = shared[CONVERSATION], ""
    return shared, f"{own_turns}\n{delimited(answer, 'assistant')}", f"{rivals_turns}\n{delimited(rival, 'assistant')}"
