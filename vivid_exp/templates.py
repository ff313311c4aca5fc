"""Prompt templates. Data goes in as values, so braces in it are never evaluated."""

import hashlib
from collections.abc import Collection
from pathlib import Path

from jinja2 import FileSystemLoader, StrictUndefined, TemplateError, meta
from jinja2.sandbox import SandboxedEnvironment

from vivid_exp.errors import ConfigError, suggest
from vivid_exp.files import CONF_DIR


def bundled_template(task: str, name: str) -> Path:
    return CONF_DIR / "templates" / task / f"{name}.j2"


def _delimited(text: str, tag: str) -> str:
    """`text` unchanged, between tags that it cannot close."""
    while f"</{tag}" in text.casefold():
        tag += "_"
    return f"<{tag}>\n{text}\n</{tag}>"


class Template:
    def __init__(self, path: Path, offered: Collection[str], required: Collection[str]) -> None:
        self._path = path
        loader = FileSystemLoader(path.parent, encoding="utf-8-sig")
        environment = SandboxedEnvironment(
            loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        environment.filters["delimited"] = _delimited
        if not path.is_file():
            raise ConfigError(f"There is no template file {path}.")
        hasher, used, unread, seen = hashlib.sha256(), set[str](), [path.name], set[str]()
        try:
            while unread:  # the template and all that it includes
                seen.add(name := unread.pop())
                source = loader.get_source(environment, name)[0]
                hasher.update(source.encode())
                tree = environment.parse(source)
                used |= meta.find_undeclared_variables(tree)
                unread += [n for n in meta.find_referenced_templates(tree) if n and n not in seen]
            self._template = environment.get_template(path.name)
        except (TemplateError, OSError, UnicodeError) as error:
            line = f", line {error.lineno}" if hasattr(error, "lineno") else ""
            raise ConfigError(f"Cannot read the template {path}{line}: {error}") from error
        self.sha256 = hasher.hexdigest()
        if unknown := sorted(used - set(offered)):
            raise ConfigError(f"{path} uses the unknown variable {unknown[0]}. {suggest(unknown[0], offered)}")
        if unused := sorted(set(required) - used):
            raise ConfigError(f"{path} never uses {unused[0]}. Write {{{{ {unused[0]} }}}} where it belongs.")

    def render(self, **values: object) -> str:
        try:
            return self._template.render(values).strip()
        except (TemplateError, TypeError, ValueError, ArithmeticError) as error:
            raise ConfigError(f"Cannot fill the template {self._path}: {error}") from error
