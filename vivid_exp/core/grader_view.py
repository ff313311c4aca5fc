"""What a grader is shown of an item, whether that is a judge or a person."""

import re
from collections.abc import Collection, Mapping, Sequence

from vivid_exp.core.requests import Message
from vivid_exp.core.text import delimited

# A run adds these fields to an item.
CONVERSATION = "conversation"  # This holds the turns before the tested model's answer.
BASELINE = "baseline"  # This holds the baseline's answer.
BASELINE_CONVERSATION = "baseline_conversation"  # This holds the turns before the baseline's answer.
PAIR_WORDS = {"A": 1.0, "B": 0.0, "tie": 0.5}  # These are the scores of the answer that is shown first.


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
    baseline = shared.pop(BASELINE)
    baseline_turns = shared.pop(BASELINE_CONVERSATION, None)
    if baseline_turns in (None, shared.get(CONVERSATION)):
        return shared, answer, baseline
    # The two models gave different earlier answers, so each side is shown as a whole conversation.
    tested_side = f"{shared[CONVERSATION]}\n{delimited(answer, 'assistant')}"
    baseline_side = f"{baseline_turns}\n{delimited(baseline, 'assistant')}"
    shared[CONVERSATION] = ""
    return shared, tested_side, baseline_side
