"""A task whose conversation is a column of messages, or scripted turns that follow the model's own answers."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pydantic import JsonValue

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.grader_view import BASELINE_CONVERSATION, CONVERSATION, conversation_text
from vivid_exp.core.requests import Message
from vivid_exp.core.text import digest
from vivid_exp.core.transcripts import Item, Status, Transcript
from vivid_exp.data.columns import Columns
from vivid_exp.data.messages import looks_like_messages, to_messages, unsent_keys
from vivid_exp.data.nested_values import value_in
from vivid_exp.data.tables import Row
from vivid_exp.data.templates import Template, values_of
from vivid_exp.models.model import Model
from vivid_exp.scoring.answers import read_answer
from vivid_exp.tasks.saved_answers import as_answer
from vivid_exp.tasks.table import TableTask

log = logging.getLogger(__name__)

_NO_ANSWER = "(no answer)"  # Some services refuse a conversation that has an empty turn.


class ConversationTask(TableTask):
    """With neither `turns` nor a column of messages, this is a task with one prompt."""

    turns: Sequence[str] = ()
    _messages_role: str | None = None

    @property
    def _converses(self) -> bool:
        return bool(self.turns or self._messages_role)

    def needed_to_judge(self, from_a_sheet: bool) -> list[str]:
        """No table of answers has the role `turns`, so a script's items always come from its data."""
        return [*super().needed_to_judge(from_a_sheet), *(["turns"] if self.turns else [])]

    def with_answer_keys(self, items: Sequence[Item], columns: Columns, rows: Sequence[Row]) -> list[Item]:
        self._messages_role = None if self.turns else self._role_of_messages(items)
        added = {CONVERSATION, "turn"} if self.turns else {CONVERSATION} - {self._messages_role}
        if self._converses and (taken := added & {*self.columns, *self.groups}):
            raise ConfigError(f"A conversation uses the name {min(taken)} itself. Give that column another role.")
        if self.turns:
            return self._items_of_turns(items, columns, rows)
        if role := self._messages_role:
            items = [self._with_messages(item, role, columns, row) for item, row in zip(items, rows, strict=True)]
            if unsent := sorted({key for item in items for key in unsent_keys(item.lists[role])}):
                named = ", ".join(f"`{key}`" for key in unsent)
                self.warnings.append(f"Only a message's role and text are sent. These keys are not: {named}.")
                log.warning("%s", self.warnings[-1])
        return super().with_answer_keys(items, columns, rows)

    def _role_of_messages(self, items: Sequence[Item]) -> str | None:
        """A prompt that is nothing but a column of messages stands for those messages."""
        if not self.prompt:
            return "messages"
        bare = re.fullmatch(r"\s*\{\{\s*(\w+)\s*\}\}\s*", self.prompt) if isinstance(self.prompt, str) else None
        for role in (role for role in self.inputs if any(looks_like_messages(own.lists.get(role)) for own in items)):
            if bare and bare[1] == role:
                return role
            self.warnings.append(f"The {role} holds messages, and is given to `prompt`, not sent as a conversation.")
        return None

    def _with_messages(self, item: Item, role: str, columns: Columns, row: Row) -> Item:
        entries = columns.listed(row, role) or value_in(columns.cell(row, role))
        try:
            messages = to_messages(entries)
        except ValueError as problem:
            raise columns.table.error(row, f"the messages {problem}.") from None
        if messages[0].role == "system" and self.system_message(item):
            raise columns.table.error(row, "the messages have a system message, and so has the task. Keep one.")
        fields = {**item.fields, CONVERSATION: conversation_text(messages)}
        return replace(
            item, fields=fields, lists={**item.lists, role: entries}, spoken=frozenset({role} - {CONVERSATION})
        )

    def _items_of_turns(self, items: Sequence[Item], columns: Columns, rows: Sequence[Row]) -> list[Item]:
        """A conversation ends before a turn whose own inputs are all blank."""
        self._script = [
            Template.named(text, self.folder, f"turn {number}", self.inputs, [])
            for number, text in enumerate(self.turns, start=1)
        ]
        uses = [template.uses & set(self.inputs) for template in self._script]
        if not (spoken := frozenset().union(*uses)):
            raise ConfigError(f"No turn uses an input. Write {{{{ {self.inputs[0]} }}}} where it belongs.")
        by_id: dict[str, list[Item]] = {item.id: [] for item in items}
        for place, used in enumerate(uses):
            new = used.difference(*uses[:place])
            having = [n for n, item in enumerate(items) if not new or any(item.fields[role] for role in new)]
            if new and (gap := next((n for n in having if len(by_id[items[n].id]) < place), None)) is not None:
                raise columns.table.error(rows[gap], f"turn {place + 1} follows a turn that is blank.")
            if not place and len(having) < len(items):
                raise columns.table.error(rows[min({*range(len(items))} - {*having})], "the first turn is blank.")
            having = [n for n in having if len(by_id[items[n].id]) == place]
            view = columns.of_turn(place, self.scorer.answer_roles)
            for item in super().with_answer_keys([items[n] for n in having], view, [rows[n] for n in having]):
                fields = {CONVERSATION: "", **item.fields}
                by_id[item.id].append(replace(item, fields=fields, turn=place + 1, spoken=spoken))
        self._turns_of = by_id
        for own in by_id.values():  # A fault in any turn shows before the first request.
            self._scripted(own[-1], [""] * (len(own) - 1))
        return [item for own in by_id.values() for item in own]

    def load_prompts(self) -> None:
        if not self._converses:
            return super().load_prompts()
        if self.settings.prompt.strategy != "zero_shot" or self.settings.prompt.template:
            raise ConfigError(f"{self.name} is a conversation, so it takes only prompt=zero_shot, with no template.")
        if any(self.scorer.prompt_variables.values()):
            raise ConfigError("A column of messages cannot show a choice's options. Give the task a `prompt`.")
        self.scorer.check_prompt(())

    def conversation(self, transcript: Transcript) -> tuple[Message, ...]:
        return self._scripted(transcript.item, []) if self._converses else super().conversation(transcript)

    def _scripted(self, item: Item, answers: Sequence[str]) -> tuple[Message, ...]:
        """The conversation up to the user's turn that follows these answers. A picture goes with the first."""
        if self._messages_role:
            messages = list(to_messages(item.lists[self._messages_role]))
        else:
            values = values_of(item)
            messages = [Message("user", self._script[0].render(**values))]
            for answer, template in zip(answers, self._script[1:], strict=False):
                messages += [Message("assistant", answer or _NO_ANSWER), Message("user", template.render(**values))]
        first = next(place for place, message in enumerate(messages) if message.role == "user")
        messages[first] = replace(messages[first], images=item.images)
        return (*self.system_message(item), *messages)

    def _earlier(self, item: Item) -> list[Item]:
        return self._turns_of[item.id][: item.turn - 1] if item.turn else []

    def baseline_fields(self, item: Item, repeat: int) -> dict[str, str]:
        fields = super().baseline_fields(item, repeat)
        if self.baseline and item.turn:
            answers = [self.baseline.of(earlier, repeat) for earlier in self._earlier(item)]
            fields[BASELINE_CONVERSATION] = conversation_text(self._scripted(item, answers))
        return fields

    async def answer(self, transcript: Transcript, model: Model | None) -> None:
        """Each turn asks for the earlier ones too. Equal requests share one reply, so none is paid for twice."""
        if not self._converses:
            return await super().answer(transcript, model)
        item, answers = transcript.item, list[str]()
        for earlier in self._earlier(item):
            if model:
                reply = await model.recall(self.request(self._scripted(item, answers), transcript.repeat, model))
                answers.append(read_answer(reply, self.settings.model.stop).text or reply.refusal)
            elif saved := self.saved and self.saved.of(earlier, transcript.repeat):
                answers.append(as_answer(saved).text or saved.reply.refusal)
            else:
                transcript.status, transcript.error = Status.MISSING, "The saved answers lack an earlier turn."
                return
        messages = self._scripted(item, answers)
        transcript.item = replace(item, fields={**item.fields, CONVERSATION: conversation_text(messages)})
        await (self.ask(transcript, messages, model) if model else super().answer(transcript, None))

    def finish(self, transcripts: Sequence[Transcript]) -> None:
        """The turns that were scored are no fair sample of a conversation, so it is scored whole or not at all."""
        super().finish(transcripts)
        conversations = defaultdict(list)
        for transcript in transcripts if self.turns else ():
            conversations[transcript.item.id, transcript.repeat].append(transcript)
        for turns in conversations.values():
            scored = [turn for turn in turns if turn.is_scored]
            for turn in scored if len(scored) < len(turns) else ():
                turn.status, turn.score, turn.named_scores = Status.OTHER_TURN_UNSCORED, None, {}

    def in_order(self, group: str, labels: Sequence[str]) -> list[str]:
        return sorted(labels, key=int) if self.turns and group == "turn" else super().in_order(group, labels)

    def prompt_provenance(self) -> dict[str, JsonValue]:
        if not self._converses:
            return super().prompt_provenance()
        script = [template.sha256 for template in self._script] if self.turns else "messages"
        return {"strategy": "zero_shot", "shots": 0, "examples": [], "template_sha256": digest(script)}
