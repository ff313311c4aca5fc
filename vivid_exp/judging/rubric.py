"""What a task tells the judge, and the form that its verdict takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from vivid_exp.templates import Template
from vivid_exp.types import Scale


@dataclass(frozen=True)
class Rubric:
    template: Template
    scale: Scale
    score_label: str
    reminder: str  # added to the prompt after a verdict that could not be read
    # By name, the labels that an aspect may be given under. The prompt asks for the first.
    aspects: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    decisive_aspect: str | None = None  # its lowest score is the overall score too
    asks_for_aspects: bool = False
    asks_for_reasons: bool = False
    max_tokens: int = 1024

    def pattern(self, max_tokens: int) -> str:
        """A regular expression for a valid verdict that ends within `max_tokens`."""
        score = f"({'|'.join(map(str, self.scale.points))})"
        labels = [names[0] for names in self.aspects.values()] if self.asks_for_aspects else []
        lines = [f"{label}: {score}" for label in [*labels, self.score_label]]
        if self.asks_for_reasons:
            # A small vocabulary spends up to three tokens on one Vietnamese letter.
            lines.insert(0, f"[^\\n<]{{1,{max(1, min(300, (max_tokens - 24) // 3))}}}")
        return "\\n".join(lines)
