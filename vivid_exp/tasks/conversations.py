"""A conversation in place of one prompt: a column of messages, or scripted turns that follow the model's answers."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic import JsonValue

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.grader_view import CONVERSATION, conversation_text
from vivid_exp.core.requests import Message
from vivid_exp.core.text import digest
from vivid_exp.core.transcripts import Item
from vivid_exp.data.messages import looks_like_messages, to_messages, unsent_keys
from vivid_exp.data.nested_values import value_in
from vivid_exp.data.tables import Row
from vivid_exp.data.templates import Template, values_of
from vivid_exp.scoring.answers import NO_ANSWER_TEXT
from vivid_exp.tasks.prompts import SystemPrompt
from vivid_exp.tasks.table import TaskTable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Script:
    """What the user says in a conversation. It has either `turns` or a `messages_role`."""

    system: SystemPrompt
    turns: Sequence[Template] = ()
    messages_role: str | None = None

    def messages(self, item: Item, answers: Sequence[str]) -> tuple[Message, ...]:
        """The conversation up to the user's turn that follows these answers. A picture goes with the first."""
        if self.messages_role:
            messages = list(to_messages(item.lists[self.messages_role]))
        else:
            values = values_of(item)
            messages = [Message("user", self.turns[0].render(**values))]
            for answer, template in zip(answers, self.turns[1:], strict=False):
                messages += [Message("assistant", answer or NO_ANSWER_TEXT), Message("user", template.render(**values))]
        first = next(place for place, message in enumerate(messages) if message.role == "user")
        messages[first] = replace(messages[first], images=item.images)
        return (*self.system.messages(item), *messages)

    def provenance(self) -> dict[str, JsonValue]:
        script = [template.sha256 for template in self.turns] or "messages"
        return {"strategy": "zero_shot", "shots": 0, "examples": [], "template_sha256": digest(script)}


def earlier_turns(item: Item) -> list[Item]:
    return [replace(item, turn=turn) for turn in range(1, item.turn or 1)]


def with_conversation(item: Item, messages: Sequence[Message]) -> Item:
    """The item as a grader sees it, with the turns that came before the answer."""
    return replace(item, fields={**item.fields, CONVERSATION: conversation_text(messages)})


def read_items(table: TaskTable, system: SystemPrompt) -> tuple[list[Item], Script | None]:
    """The table's items, and the script if the task is a conversation."""
    definition, items = table.definition, table.items_without_key()
    if definition.turns:
        _refuse_taken_roles(table, {CONVERSATION, "turn"})
        templates = [
            Template.named(text, table.folder, f"turn {number}", definition.inputs, [])
            for number, text in enumerate(definition.turns, start=1)
        ]
        script = Script(system, turns=templates)
        return _items_of_turns(table, items, script), script
    role = _role_of_messages(table, items)
    if not role:
        return table.with_answer_key(items, table.columns, table.rows), None
    _refuse_taken_roles(table, {CONVERSATION} - {role})
    items = [_with_messages(table, system, item, role, row) for item, row in zip(items, table.rows, strict=True)]
    if unsent := sorted({key for item in items for key in unsent_keys(item.lists[role])}):
        named = ", ".join(f"`{key}`" for key in unsent)
        table.warnings.append(f"Only a message's role and text are sent. These keys are not: {named}.")
        log.warning("%s", table.warnings[-1])
    return table.with_answer_key(items, table.columns, table.rows), Script(system, messages_role=role)


def _refuse_taken_roles(table: TaskTable, added: set[str]) -> None:
    if taken := added & {*table.definition.columns, *table.definition.groups}:
        raise ConfigError(f"A conversation uses the name {min(taken)} itself. Give that column another role.")


def _role_of_messages(table: TaskTable, items: Sequence[Item]) -> str | None:
    """A prompt that is nothing but a column of messages stands for those messages."""
    prompt = table.definition.prompt
    if not prompt:
        return "messages"
    bare = re.fullmatch(r"\s*\{\{\s*(\w+)\s*\}\}\s*", prompt) if isinstance(prompt, str) else None
    for role in table.definition.inputs:
        if any(looks_like_messages(item.lists.get(role)) for item in items):
            if bare and bare[1] == role:
                return role
            table.warnings.append(f"The {role} holds messages, and is given to `prompt`, not sent as a conversation.")
    return None


def _with_messages(table: TaskTable, system: SystemPrompt, item: Item, role: str, row: Row) -> Item:
    columns = table.columns
    entries = columns.listed(row, role) or value_in(columns.cell(row, role))
    try:
        messages = to_messages(entries)
    except ValueError as problem:
        raise columns.table.error(row, f"the messages {problem}.") from None
    if messages[0].role == "system" and system.messages(item):
        raise columns.table.error(row, "the messages have a system message, and so has the task. Keep one.")
    item = with_conversation(item, messages)
    return replace(item, lists={**item.lists, role: entries}, spoken=frozenset({role} - {CONVERSATION}))


def _items_of_turns(table: TaskTable, items: Sequence[Item], script: Script) -> list[Item]:
    """One item for each turn. A conversation ends before a turn whose new inputs are all blank."""
    inputs = table.definition.inputs
    uses = [template.uses & set(inputs) for template in script.turns]
    spoken = frozenset[str]().union(*uses)
    if not spoken:
        raise ConfigError(f"No turn uses an input. Write {{{{ {inputs[0]} }}}} where it belongs.")
    conversations: dict[str, list[Item]] = {item.id: [] for item in items}
    for place, used in enumerate(uses):
        new_inputs = used.difference(*uses[:place])
        going_on, rows = [], []
        for item, row in zip(items, table.rows, strict=True):
            has_ended = len(conversations[item.id]) < place
            if new_inputs and not any(item.fields[role] for role in new_inputs):
                if not place:
                    raise table.columns.table.error(row, "the first turn is blank.")
            elif not has_ended:
                going_on.append(item)
                rows.append(row)
            elif new_inputs:
                raise table.columns.table.error(row, f"turn {place + 1} follows a turn that is blank.")
        for item in table.with_answer_key(going_on, table.columns.of_turn(place, table.key.roles), rows):
            fields = {CONVERSATION: "", **item.fields}
            references = tuple(turn.fields.get("reference", "") for turn in conversations[item.id])
            of_turn = replace(item, fields=fields, turn=place + 1, spoken=spoken, earlier_references=references)
            conversations[item.id].append(of_turn)
    for turns in conversations.values():  # A fault in any turn shows before the first request.
        script.messages(turns[-1], [""] * (len(turns) - 1))
    return [item for turns in conversations.values() for item in turns]
