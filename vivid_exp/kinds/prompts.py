"""An item's prompt: the task's wording or the user's, with the examples that the strategy asks for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vivid_exp.data.sampling import Examples
from vivid_exp.errors import ConfigError
from vivid_exp.settings import Settings
from vivid_exp.templates import Template
from vivid_exp.types import Item


@dataclass(frozen=True)
class Wording:
    source: str | Mapping[str, str]  # a template or its file's name, for all strategies or by strategy
    folder: Path
    offered: Sequence[str]  # never the reference, so that no template can give the answer away
    required: Sequence[str]


class Prompts:
    def __init__(
        self,
        settings: Settings,
        wording: Wording,
        items: Sequence[Item],
        copy_key: Callable[[Item], str],
        show: Callable[[Item], dict[str, Any]],
    ) -> None:
        self._settings, self._show, self._offered = settings.prompt, show, wording.offered
        strategy, shots, source = settings.prompt.strategy, settings.prompt.shots, wording.source
        self._examples = Examples(items, shots, settings.seed, copy_key)
        offered = [*wording.offered, "examples", "cot"]
        if own := settings.prompt.template:
            required = [*wording.required, *(["examples"] if shots else [])]
            self.template = Template(Path(own).expanduser(), offered, required)
            return
        by_strategy = {"zero_shot": source} if isinstance(source, str) else source
        if not (text := by_strategy.get(strategy) or by_strategy.get("zero_shot")):
            raise ConfigError(f"The task has no prompt for {strategy}. It has: {', '.join(by_strategy)}.")
        self.template = Template.named(text, wording.folder, "the task's prompt", offered, wording.required)
        if strategy == "cot" and "cot" not in {*by_strategy, *self.template.uses}:
            raise ConfigError("The task has no wording for prompt=cot. Give its `prompt` a `zero_shot` and a `cot`.")

    def render(self, item: Item, **changes: Any) -> str:
        examples = [self._show(example) for example in self._examples.for_item(item)]
        own = self._fill(self._show(item) | changes, examples)
        if "examples" in self.template.uses:
            return own
        return "\n\n".join([*(f"{self._fill(example, [])}\n{example['reference']}" for example in examples), own])

    def _fill(self, values: Mapping[str, Any], examples: Sequence[Mapping[str, Any]]) -> str:
        shown = {name: values[name] for name in self._offered}
        return self.template.render(**shown, examples=examples, cot=self._settings.strategy == "cot")

    def provenance(self) -> dict[str, Any]:
        return {
            "strategy": self._settings.strategy,
            "shots": self._settings.shots,
            "examples": [item.id for item in self._examples.chosen],
            "template_sha256": self.template.sha256,
        }
