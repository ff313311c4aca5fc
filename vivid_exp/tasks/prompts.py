"""What the tested model is sent: the task's wording or the user's, with the examples that the strategy asks for."""

import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from pydantic import JsonValue

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.requests import Message
from vivid_exp.core.transcripts import Item
from vivid_exp.data.sampling import Examples
from vivid_exp.data.templates import Template, names_a_file, values_of
from vivid_exp.tasks.table import TaskTable

# This gives an item's values for a template, from the item and the variables that the template uses.
ShowItem = Callable[[Item, Collection[str]], Mapping[str, object]]


class SystemPrompt:
    """The user's system prompt, or the task's, or none."""

    def __init__(self, table: TaskTable) -> None:
        chosen = table.settings.prompt.system
        self._source = chosen or table.definition.system
        self._template = None
        if self._source:
            folder = Path() if chosen else table.folder
            self._template = Template.named(self._source, folder, "the system prompt", table.definition.inputs, [])

    @property
    def uses(self) -> Collection[str]:
        return self._template.uses if self._template else ()

    def messages(self, item: Item) -> list[Message]:
        text = self._template.render(**values_of(item)) if self._template else ""
        return [Message("system", text)] if text else []

    def provenance(self) -> dict[str, JsonValue]:
        if not self._template:
            return {}
        source = " ".join(str(self._source).split())
        name = Path(source).name if names_a_file(source) else f'"{textwrap.shorten(source, 32, placeholder="…")}"'
        return {"system": name, "system_sha256": self._template.sha256}


def input_variables(table: TaskTable, system: SystemPrompt) -> dict[str, bool]:
    """The inputs that a prompt may use, and whether it must. The first must be shown somewhere."""
    inputs = table.definition.inputs
    return {role: role == inputs[0] and role not in system.uses for role in inputs}


def _as_it_is(item: Item, used: Collection[str]) -> dict[str, object]:
    """An example keeps its whole reference, which shows the model the form that the answer is found by."""
    return values_of(item) | ({"reference": item.whole_reference} if item.whole_reference else {})


class Prompts:
    def __init__(
        self,
        table: TaskTable,
        items: Sequence[Item],
        variables: Mapping[str, bool],
        show: ShowItem = _as_it_is,
    ) -> None:
        """Each variable is required or not. The reference is never one, so no template can leak it."""
        self._settings, self._variables, self._show = table.settings.prompt, variables, show
        self._examples, self._about_examples = _choose_examples(table, items)
        self.template = self._load_template(table)
        if self._examples.shots and "reference" not in show(items[0], self.template.uses):
            raise ConfigError("Examples need their answers. Add a `reference` column, or use prompt=zero_shot.")
        self.first = self.render(items[0])  # A fault in the template shows before any request.

    def _load_template(self, table: TaskTable) -> Template:
        offered = [*self._variables, "examples", "cot"]
        required = [name for name, is_required in self._variables.items() if is_required]
        if users_file := self._settings.template:
            if self._examples.shots:
                required.append("examples")
            return Template(Path(users_file).expanduser(), offered, required)
        strategy, source = self._settings.strategy, table.definition.prompt
        by_strategy = {"zero_shot": source} if isinstance(source, str) else source
        text = by_strategy.get(strategy) or by_strategy.get("zero_shot")
        if not text:
            raise ConfigError(f"The task has no prompt for {strategy}. It has: {', '.join(by_strategy)}.")
        template = Template.named(text, table.folder, "the task's prompt", offered, required)
        if strategy == "cot" and "cot" not in {*by_strategy, *template.uses}:
            raise ConfigError("The task has no wording for prompt=cot. Give its `prompt` a `zero_shot` and a `cot`.")
        return template

    def render(self, item: Item, **changes: object) -> str:
        """A template that does not use `examples` is repeated for each of them, followed by its answer."""
        uses = self.template.uses
        examples = [self._show(example, uses) for example in self._examples.for_item(item)]
        prompt = self._fill({**self._show(item, uses), **changes}, examples)
        if "examples" in uses:
            return prompt
        return "\n\n".join([*(f"{self._fill(example, [])}\n{example['reference']}" for example in examples), prompt])

    def _fill(self, values: Mapping[str, object], examples: Sequence[Mapping[str, object]]) -> str:
        shown = {name: values[name] for name in self._variables}
        return self.template.render(**shown, examples=examples, cot=self._settings.strategy == "cot")

    def provenance(self) -> dict[str, JsonValue]:
        found: dict[str, JsonValue] = {
            "strategy": self._settings.strategy,
            "shots": self._examples.shots,
            "examples": [item.id for item in self._examples.chosen],
            "template_sha256": self.template.sha256,
        }
        if self._settings.template:
            found["template"] = Path(self._settings.template).name
        return found | self._about_examples


def _choose_examples(table: TaskTable, items: Sequence[Item]) -> tuple[Examples, dict[str, JsonValue]]:
    """The examples, and what the provenance says of where they came from."""
    settings, definition = table.settings, table.definition
    wanted, origin = _named_examples(table, items) if settings.prompt.examples or settings.prompt.shots else ([], {})
    shots = len(wanted) if wanted and settings.prompt.all_examples else settings.prompt.shots
    if wanted and len(wanted) < shots:
        raise ConfigError(f"prompt.shots is {shots}, but only {len(wanted)} examples are given. Drop prompt.shots.")
    if "image" in definition.columns and shots:
        raise ConfigError(f"{definition.name} has images, so it takes no examples. Use prompt=zero_shot.")
    return Examples(items, wanted, shots, settings.seed, table.copy_key, definition.inputs), origin


def _named_examples(table: TaskTable, items: Sequence[Item]) -> tuple[list[Item], dict[str, JsonValue]]:
    """The examples that the user chose: items by their ids, or the rows of another table."""
    chosen = table.settings.prompt.examples
    source = chosen or table.definition.examples
    if not source:
        return [], {}
    if isinstance(source, str):
        path = (Path() if chosen else table.folder) / Path(source).expanduser()
        examples, sha256 = table.read_examples(path)
        return examples, {"examples_from": path.name, "examples_sha256": sha256}
    by_id = {item.id: item for item in items}
    if unknown := [item_id for item_id in source if item_id not in by_id]:
        raise ConfigError(
            f"No item has the id {unknown[0]}, which is given as an example. Ids are in a run's items.csv."
        )
    return [by_id[item_id] for item_id in source], {"examples_from": ",".join(source)}
