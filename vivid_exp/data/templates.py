"""Prompt templates. Data goes in as values, so braces in it are never evaluated."""

import hashlib
import json
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from jinja2 import BaseLoader, ChoiceLoader, DictLoader, FileSystemLoader, TemplateError, meta, nodes

from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.core.files import note_file
from vivid_exp.core.text import delimited, digest
from vivid_exp.core.transcripts import Item
from vivid_exp.data.sandbox import Sandbox

_SUFFIXES = (".j2", ".jinja", ".jinja2", ".txt", ".md")


class _Listed(str):
    """A cell that holds a list. It shows as its text, and an index or a loop gives its entries."""

    entries: Sequence[Any]

    def __getitem__(self, place: Any) -> Any:
        return self.entries[place] if isinstance(place, int) else super().__getitem__(place)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.entries)


def values_of(item: Item) -> dict[str, object]:
    """An item's fields as a template gets them."""
    values: dict[str, object] = {**item.fields}
    for role, entries in item.lists.items():
        values[role] = listed = _Listed(item.fields[role])
        listed.entries = ["" if entry is None else entry for entry in entries]  # A null keeps its place.
    return values


def names_a_file(source: str) -> bool:
    return source.endswith(_SUFFIXES) and not {"\n", "{"} & set(source)


def from_format(text: str, **expressions: str) -> str:
    """A template from a text with places such as `{question}`. Each named place gets a Jinja expression."""
    places = "|".join(map(re.escape, expressions)) or "(?!)"
    parts = re.split(rf"\{{({places})\}}", text)
    # The text stands in string literals, so that nothing in it is taken for a template's syntax.
    written = (expressions[part] if n % 2 else json.dumps(part, ensure_ascii=False) for n, part in enumerate(parts))
    return "".join(f"{{{{ {expression} }}}}" for expression in written)


def _trimmed(prompt: str, values: Iterable[object]) -> str:
    """The prompt without the template's outer spaces. A value that opens it keeps its indentation."""
    prompt = prompt.rstrip()
    for value in values:
        if isinstance(value, str) and value[:1].isspace() and value.strip() and prompt.lstrip("\n").startswith(value):
            return prompt.lstrip("\n")
    return prompt.lstrip()


def _with_includes(path: Path, loader: BaseLoader, environment: Sandbox) -> Iterator[tuple[str, nodes.Template]]:
    """The source and the syntax tree of a template, and of everything that it includes."""
    unread = [path.name]
    seen = set()
    while unread:
        name = unread.pop()
        seen.add(name)
        source = loader.get_source(environment, name)[0]
        if (path.parent / name).is_file():
            note_file(path.parent / name, is_wording=True)
        tree = environment.parse(source)
        yield source, tree
        unread += [included for included in meta.find_referenced_templates(tree) if included and included not in seen]


class Template:
    def __init__(
        self,
        path: Path,
        offered: Collection[str],
        required: Collection[str],
        constants: Mapping[str, object] | None = None,
        text: str | None = None,
        ending: str = "",
    ) -> None:
        """If `text` is given, `path` only names the template and the folder that its includes come from."""
        self._name = path if text is None else path.name
        self._constants = constants or {}
        self.has_ending = bool(ending)
        if text is None and not path.is_file():
            raise ConfigError(f"There is no template file {path}.")
        hasher = hashlib.sha256()
        self.uses: set[str] = set()
        # Assigned names are tracked, because a loop's variable looks undeclared in a template that the loop includes.
        assigned: set[str] = set()
        try:
            if text is None:
                text = path.read_text(encoding="utf-8-sig")
            if ending:
                text = f"{text.rstrip()}\n\n{ending}"
            loader = ChoiceLoader([DictLoader({path.name: text}), FileSystemLoader(path.parent, encoding="utf-8-sig")])
            self._environment = Sandbox(loader)
            self._environment.filters["delimited"] = delimited
            for source, tree in _with_includes(path, loader, self._environment):
                hasher.update(source.encode())
                self.uses |= meta.find_undeclared_variables(tree)
                assigned |= {node.name for node in tree.find_all(nodes.Name) if node.ctx == "store"}
            self._template = self._environment.get_template(path.name)
        except (RecursionError, SyntaxError) as error:  # Python compiles only so many nested blocks.
            raise ConfigError(f"The template {self._name} is nested beyond Python's limit of 20 blocks.") from error
        except (TemplateError, OSError, UnicodeError) as error:
            line = f", line {error.lineno}" if hasattr(error, "lineno") else ""
            raise ConfigError(f"Cannot read the template {self._name}{line}: {error}") from error
        if used := {name: value for name, value in self._constants.items() if name in self.uses}:
            hasher.update(digest(used).encode())
        self.sha256 = hasher.hexdigest()
        if unknown := sorted(self.uses - {*offered, *self._constants, *assigned}):
            known = list(dict.fromkeys([*offered, *self._constants]))
            hint = suggest(unknown[0], known)
            if hint.endswith("?"):
                hint += f" It may use: {', '.join(known)}."
            raise ConfigError(f"{self._name} uses the unknown variable {unknown[0]}. {hint}")
        if unused := sorted(set(required) - self.uses):
            raise ConfigError(f"{self._name} never uses {unused[0]}. Write {{{{ {unused[0]} }}}} where it belongs.")

    @classmethod
    def named(
        cls, source: str, folder: Path, title: str, offered: Collection[str], required: Collection[str], **options: Any
    ) -> Self:
        """Load a task's template. `source` is the name of a file in `folder`, or the template's own text."""
        if names_a_file(source):
            return cls(folder / source, offered, required, **options)
        return cls(folder / title, offered, required, text=source, **options)

    def render(self, /, **values: object) -> str:
        return _trimmed(self.render_untrimmed(**values), values.values())

    def render_untrimmed(self, /, **values: object) -> str:
        self._environment.steps = 0
        try:
            return self._template.render({**self._constants, **values})
        except RecursionError as error:
            limit = f"the limit of {sys.getrecursionlimit():,} nested calls"
            raise ConfigError(f"The template {self._name} calls or includes itself beyond {limit}.") from error
        except (TemplateError, TypeError, ValueError, ArithmeticError, LookupError, MemoryError) as error:
            raise ConfigError(f"Cannot fill the template {self._name}: {error}") from error
