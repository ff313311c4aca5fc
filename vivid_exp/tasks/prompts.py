"""An item's prompt: the task's wording or the user's, with the examples that the strategy asks for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.transcripts import Transcript
from vivid_exp.data.sampling import Examples
from vivid_exp.data.templates import Template


@dataclass(frozen=True)
class Wording:
    source: str | Mapping[str, str]  # This is a template or its file's name, for all strategies or by strategy.
    folder: Path
    variables: Mapping[str, bool]  # Each is required or not. The reference is never one, so no template can leak it.


class Prompts:
    def __init__(
        self,
        settings: Settings,
        wording: Wording,
        examples: Examples,
        show: Callable[[Transcript], dict[str, object]],
    ) -> None:
        self._settings, self._show, self._offered = settings.prompt, show, list(wording.variables)
        strategy, shots, source = settings.prompt.strategy, examples.shots, wording.source
        self._examples = examples
        offered = [*wording.variables, "examples", "cot"]
        required = [name for name, is_required in wording.variables.items() if is_required]
        if own := settings.prompt.template:
            required += ["examples"] if shots else []
            self.template = Template(Path(own).expanduser(), offered, required)
            return
        by_strategy = {"zero_shot": source} if isinstance(source, str) else source
        if not (text := by_strategy.get(strategy) or by_strategy.get("zero_shot")):
            raise ConfigError(f"The task has no prompt for {strategy}. It has: {', '.join(by_strategy)}.")
        self.template = Template.named(text, wording.folder, "the task's prompt", offered, required)
        if strategy == "cot" and "cot" not in {*by_strategy, *self.template.uses}:
            raise ConfigError("The task has no wording for prompt=cot. Give its `prompt` a `zero_shot` and a `cot`.")

    def render(self, transcript: Transcript, **changes: object) -> str:
        examples = [self._show(Transcript(example, 0)) for example in self._examples.for_item(transcript.item)]
        own = self._fill(self._show(transcript) | changes, examples)
        if "examples" in self.template.uses:
            return own
        return "\n\n".join([*(f"{self._fill(example, [])}\n{example['reference']}" for example in examples), own])

    def _fill(self, values: Mapping[str, object], examples: Sequence[Mapping[str, object]]) -> str:
        shown = {name: values[name] for name in self._offered}
        return self.template.render(**shown, examples=examples, cot=self._settings.strategy == "cot")

    def provenance(self) -> dict[str, JsonValue]:
        return {
            "strategy": self._settings.strategy,
            "shots": self._examples.shots,
            "examples": [item.id for item in self._examples.chosen],
            "template_sha256": self.template.sha256,
            **({"template": Path(own).name} if (own := self._settings.template) else {}),
        }
