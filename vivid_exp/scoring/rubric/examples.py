"""Answers that people have rated, shown to the judge before its prompt."""

from collections.abc import Mapping
from dataclasses import asdict

from pydantic import JsonValue

from vivid_exp.config.settings import Settings
from vivid_exp.core.files import CONF_DIR
from vivid_exp.core.grader_view import BASELINE, BASELINE_CONVERSATION, CONVERSATION, messages_in, shown_fields
from vivid_exp.core.text import digest
from vivid_exp.core.transcripts import Item
from vivid_exp.data.ratings import text_key
from vivid_exp.data.sheets import RatingForm, find_sheets, read_examples
from vivid_exp.data.tables import Layout
from vivid_exp.data.templates import Template


class JudgeExamples:
    def __init__(self, settings: Settings, form: RatingForm, example: Item) -> None:
        """`example` is any of the task's items."""
        unseen = (BASELINE, BASELINE_CONVERSATION, *(["checklist"] if form.of_criteria else []))
        fields = [role for role in shown_fields(example.fields, example.spoken) if role not in unseen]
        answers = ["answer_a", "answer_b"] if form.of_pairs else ["prediction"]
        columns = [*fields, *answers, *(["criterion"] if form.of_criteria else [])]
        layout = Layout.for_command((), settings.task.encoding)
        self._examples = read_examples(find_sheets([str(settings.judge.examples)]), form, columns, layout)
        self._roles, self._is_scripted = fields, bool(example.turn)
        self._keys = [self._key_of(rated.texts) for rated in self._examples]
        self._template = Template(CONF_DIR / "templates/judge_examples.j2", ["examples"], [])
        self._all_shown = self._shown(None)

    def _key_of(self, fields: Mapping[str, str]) -> str:
        if self._is_scripted:  # Later turns hold one model's own answers, so the first question tells the item.
            return text_key([text for role, text in messages_in(fields[CONVERSATION]) if role == "user"][:1], "")
        return text_key([fields[role] for role in self._roles], "")

    def are_about(self, item: Item) -> bool:
        return self._key_of(item.fields) in self._keys

    def shown_for(self, item: Item) -> str:
        """An item is never its own example, since the judge would copy its rating."""
        return self._shown(self._key_of(item.fields)) if self.are_about(item) else self._all_shown

    def _shown(self, left_out: str | None) -> str:
        examples = [asdict(rated) for rated, key in zip(self._examples, self._keys, strict=True) if key != left_out]
        return self._template.render(examples=examples) + "\n\n" if examples else ""

    def provenance(self) -> dict[str, JsonValue]:
        return {"examples": len(self._examples), "examples_sha256": digest(self._all_shown)}
