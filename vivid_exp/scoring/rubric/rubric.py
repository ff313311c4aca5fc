"""What a task tells the judge, and the form that its verdict takes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from vivid_exp.core.transcripts import Scale
from vivid_exp.data.templates import Template


@dataclass(frozen=True)
class Rubric:
    template: Template
    strategy: str
    scale: Scale
    verdict_line: str | None  # This has {} for the score. Without it, the score is the mean of the aspects.
    reminder: str  # This is added to the prompt after a verdict that could not be read.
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
        lines = [f"{names[0]}: {{}}" for names in self.aspects.values() if self.by_aspect]
        return [*lines, self.verdict_line] if self.verdict_line else lines

    @property
    def label(self) -> str:
        return (self.verdict_line or "").partition(":")[0]

    def schema(self) -> str:
        """The verdict's form as a JSON schema, in the strict dialect that OpenAI asks for."""
        names = [
            *(self.aspects if self.by_aspect else ()),
            *(["score"] if self.verdict_line and not self.words else ()),
        ]
        fields: dict[str, object] = {"reasons": {"type": "string"}} if self.asks_for_reasons else {}
        fields |= {name: {"type": "integer", "minimum": self.scale.low, "maximum": self.scale.high} for name in names}
        fields |= {"verdict": {"type": "string", "enum": [*self.words]}} if self.words else {}
        return json.dumps(
            {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}
        )

    def pattern(self, max_tokens: int) -> str:
        """A regular expression for a valid verdict that ends within `max_tokens`."""
        lines = [line.format(f"({'|'.join(map(str, self.words or self.scale.points))})") for line in self.lines()]
        if self.asks_for_reasons:
            # A small vocabulary spends up to three tokens on one Vietnamese letter.
            lines.insert(0, f"[^\\n<]{{1,{max(1, min(300, (max_tokens - 24 * len(lines)) // 3))}}}")
        return "\\n".join(lines)
