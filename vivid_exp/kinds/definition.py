"""A user's own task, from a YAML file or a class. docs/own_benchmark.md describes both."""

import importlib
import inspect
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from vivid_exp.errors import ConfigError, suggest
from vivid_exp.kinds.choice import ChoiceTask, MultiLabelTask
from vivid_exp.kinds.judged import JudgedTask
from vivid_exp.kinds.table import TableTask
from vivid_exp.report.folder import RESERVED_NAMES

_KINDS: dict[str, type[TableTask]] = {"judged": JudgedTask, "choice": ChoiceTask, "multi_label": MultiLabelTask}
_COMMON_KEYS = ("name", "data", "columns", "groups", "prompt", "answer_marker", "temperature", "max_tokens")
_OWN_KEYS = {
    "judged": ("rubric", "scale"),
    "choice": ("labels", "options", "distractors", "shuffle"),
    "multi_label": ("labels",),
}
_SPECIAL_ROLES = ("id", "reference", "image")
_TAKEN_NAMES = {*RESERVED_NAMES, "examples", "options", "cot", "fields", "low", "high"}


def define(source: str) -> type[TableTask]:
    """A checked subclass of one of the kinds."""
    if source.lower().endswith((".yaml", ".yml")):
        path = Path(source).expanduser()
        given = _read_yaml(path)
        kind = given.pop("kind", None)
        if not isinstance(kind, str) or kind not in _KINDS:
            raise ConfigError(f"{source}: `kind` must be judged, choice or multi_label.")
        base, defaults = _KINDS[kind], {"name": path.stem, "home": path.parent}
        keys = (*_COMMON_KEYS, *_OWN_KEYS[kind])
        if unknown := [key for key in given if key not in keys]:
            raise ConfigError(f"{source}: a {kind} task has no key {unknown[0]}. {suggest(unknown[0], keys)}")
    else:
        base = _import_class(source)
        kind = next(kind for kind in reversed(_KINDS) if issubclass(base, _KINDS[kind]))
        defaults = {"name": base.__name__, "home": Path(inspect.getfile(base)).parent}
        keys = (*_COMMON_KEYS, *_OWN_KEYS[kind])
        given = {key: getattr(base, key) for key in keys if getattr(base, key) is not getattr(_KINDS[kind], key)}
    try:
        values = {key: _converted(key, value) for key, value in given.items()}
        task: type[TableTask] = type(base.__name__, (base,), defaults | values)
        _complete(task, set(values))
    except ValueError as problem:
        raise ConfigError(f"{source}: {problem}") from problem
    return task


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        # Every value as text: labels such as `no` and `007` must not become False and 7.
        given = yaml.load(text := path.read_bytes(), yaml.BaseLoader)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error
    except yaml.YAMLError as error:
        raise ConfigError(f"Cannot read {path}: {error}\nWrite a template after `|`, on lines of its own.") from error
    if not isinstance(given, dict):
        raise ConfigError(f"{path} must hold keys such as `kind`, `data` and `prompt`.")
    keys = [key.value for key, _ in yaml.compose(text, yaml.BaseLoader).value]
    if twice := [key for key in given if keys.count(key) > 1]:
        raise ConfigError(f"{path}: {twice[0]} is given twice. Remove one.")
    return given


def _import_class(source: str) -> type[TableTask]:
    module, _, name = source.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = getattr(importlib.import_module(module), name)
    except Exception as error:  # the user's module may raise anything
        raise ConfigError(f"Cannot import {source}: {error!r}. Install its package, or run beside it.") from error
    if not (isinstance(found, type) and issubclass(found, JudgedTask | ChoiceTask)):
        raise ConfigError(f"{source} must subclass vivid_exp.JudgedTask, ChoiceTask or MultiLabelTask.")
    return found


def _converted(key: str, value: Any) -> Any:
    def is_text(part: object) -> bool:
        return isinstance(part, str) and bool(part.strip())

    is_list = isinstance(value, list | tuple) and all(map(is_text, value)) and len(set(value)) == len(value)
    is_mapping = isinstance(value, Mapping) and all(map(is_text, [*value, *value.values()]))
    match key:
        case "columns" if is_mapping:
            return value
        case "groups" | "options" if is_list or is_text(value):
            return [value] if is_text(value) else value
        case "labels" if (is_list or is_mapping) and len(value) > 1 and not any(";" in name for name in value):
            return value
        case "prompt" | "rubric" if is_text(value) or (is_mapping and set(value) <= _strategies(key)):
            return value
        case "name" | "data" | "answer_marker" if is_text(value) or isinstance(value, Path):
            return str(value)
        case "shuffle" if str(value).lower() in ("true", "false"):
            return str(value).lower() == "true"
        case "temperature" if re.fullmatch(r"\d+(\.\d*)?", str(value)):
            return float(value)
        case "max_tokens" | "distractors" if re.fullmatch(r"[1-9]\d*", str(value)):
            return int(value)
        case "scale" if isinstance(value, list | tuple) and re.fullmatch(r"\d+ \d+", " ".join(map(str, value))):
            if int(value[0]) < int(value[1]) <= 100:
                return int(value[0]), int(value[1])
    forms = {
        "columns": "a mapping from roles to the table's column names",
        "labels": "two or more different names without `;`, as a list or as a mapping to their descriptions",
        "prompt": "a template, a .j2 file's name, or a mapping from zero_shot, few_shot and cot to those",
        "rubric": "a template, a .j2 file's name, or a mapping from zero_shot, demonstration and cot to those",
        "scale": "the lowest and the highest score, whole numbers from 0 to 100, as in [1, 5]",
        "shuffle": "true or false",
        "temperature": "a number from 0",
        **dict.fromkeys(("groups", "options"), "a list of different columns"),
        **dict.fromkeys(("max_tokens", "distractors"), "a whole number from 1"),
    }
    raise ValueError(f"`{key}` must be {forms.get(key, 'text')}.")


def _strategies(key: str) -> set[str]:
    return {"zero_shot", "cot", "few_shot" if key == "prompt" else "demonstration"}


def _complete(task: type[TableTask], given: set[str]) -> None:
    """Check the keys against each other, and find the inputs. Raises ValueError."""
    if missing := [key for key in ("columns", "prompt") if key not in given]:
        raise ValueError(f"`{missing[0]}` is missing.")
    options = getattr(task, "options", ())
    task.inputs = [role for role in task.columns if role not in (*_SPECIAL_ROLES, *options)]
    if not task.inputs and "image" not in task.columns:
        raise ValueError("`columns` names no input for the prompt to show.")
    if taken := [role for role in (*task.inputs, *options, *task.groups) if role in _TAKEN_NAMES]:
        raise ValueError(f"the runner uses the name {taken[0]} itself. In `columns`, give that column another role.")
    if odd := [role for role in task.inputs if not role.isidentifier()]:
        raise ValueError(f"a template cannot name the role {odd[0]!r}. Use letters, digits and underscores.")
    if issubclass(task, JudgedTask):
        if not task.rubric and task.score is JudgedTask.score:
            raise ValueError("`rubric` is missing.")
    elif issubclass(task, ChoiceTask):
        if len(given & {"labels", "options", "distractors"}) != 1:
            raise ValueError("give `labels`." if task.several else "give one of `labels`, `options` and `distractors`.")
        if not options and "reference" not in task.columns:
            raise ValueError("`columns` needs a `reference`, the column that holds the right answer.")
        if max(len(options), task.distractors + 1) > 26:
            raise ValueError("there are letters for at most 26 options.")
        if task.shuffle is False and (task.distractors or "reference" not in task.columns):
            raise ValueError("without `shuffle`, the right option would always be A.")
        if task.shuffle and task.labels:
            raise ValueError("labels keep their order, so drop `shuffle`.")
