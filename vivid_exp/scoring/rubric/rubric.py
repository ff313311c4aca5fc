"""What a task tells the judge, and the form that its verdict takes."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from vivid_exp.core.transcripts import Scale
from vivid_exp.data.templates import Template
from vivid_exp.scoring.rubric.verdicts import Form

_FOLLOW_UP = (
    "Do not judge again. Restate the verdict that you reached above, or give it now if you had not reached one. "
    "Reply with only this, {values}:\n{lines}"
)


@dataclass(frozen=True)
class Rubric:
    template: Template
    strategy: str
    scale: Scale
    verdict_line: str | None  # This has {} for the score. Without it, the score is the mean of the aspects.
    # This asks for the verdict alone, after a reply that could not be read. It has {lines} for the verdict's form.
    follow_up_wording: str = _FOLLOW_UP
    # Each aspect has the labels that it may be given under. The prompt asks for the first.
    aspects: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    needs_aspects: bool = False  # A verdict that lacks an aspect is asked for again.
    decisive_aspect: str | None = None  # This aspect's lowest score is the overall score too.
    score_alias: str | None = None  # The one score may be given under this label too.
    itemised: bool = False  # The reasons hold points for single criteria, and only their total counts.
    words: Mapping[str, float] = field(default_factory=dict)  # The verdict is one of these words, not a number.
    max_tokens: int = 1024

    @property
    def asks_for_reasons(self) -> bool:
        return self.strategy == "cot"

    @property
    def by_aspect(self) -> bool:
        return self.needs_aspects or self.strategy == "aspect" or not self.verdict_line

    def lines(self) -> list[str]:
        """The verdict's form, with {} for each score."""
        lines = [f"{names[0]}: {{}}" for names in self.aspects.values()] if self.by_aspect else []
        return [*lines, self.verdict_line] if self.verdict_line else lines

    @cached_property
    def form(self) -> Form:
        return Form(
            scale=self.scale,
            label=self.verdict_line.partition(":")[0] if self.verdict_line else None,
            words=self.words,
            aspects=self.aspects if self.by_aspect else {},
            needed_aspects=list(self.aspects) if self.needs_aspects or not self.verdict_line else (),
            aliases=[self.score_alias] if self.score_alias else (),
            is_total=self.itemised,
        )

    @property
    def follow_up(self) -> str:
        if self.words:
            placeholder, values = "X", f"where X is one of {', '.join(self.words)}"
        else:
            placeholder, values = "N", f"where N is a whole number from {self.scale.low} to {self.scale.high}"
        lines = "\n".join(line.format(placeholder) for line in self.lines())
        if self.words and self.max_tokens == 1:
            lines = placeholder
        return self.follow_up_wording.format(values=values, lines=lines)

    def schema(self, with_reasons: bool) -> str:
        """The verdict's form as a JSON schema, in the strict dialect that OpenAI asks for."""
        number = {"type": "integer", "minimum": self.scale.low, "maximum": self.scale.high}
        fields: dict[str, object] = {"reasons": {"type": "string"}} if with_reasons else {}
        if self.by_aspect:
            fields |= dict.fromkeys(self.aspects, number)
        if self.words:
            fields["verdict"] = {"type": "string", "enum": [*self.words]}
        elif self.verdict_line:
            fields["score"] = number
        return json.dumps(
            {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}
        )

    def pattern(self) -> str:
        """A regular expression for a valid verdict with no reasons."""
        value = self.word_pattern() if self.words else f"({'|'.join(map(str, self.scale.points))})"
        return "\\n".join(line.format(value) for line in self.lines())

    def word_pattern(self) -> str:
        # Not every engine takes an escaped space or hyphen, as re.escape writes them.
        escaped = (re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", word) for word in self.words)
        return f"({'|'.join(escaped)})"
