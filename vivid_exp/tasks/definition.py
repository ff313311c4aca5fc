"""A user's own task, from a YAML file or a class. docs/own_benchmark.md describes both."""

import ast
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from vivid_exp.config.settings import Settings, TaskSettings
from vivid_exp.core.code_hashes import hash_of_function, hash_of_values, source_around
from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.core.files import note_file
from vivid_exp.core.text import digest
from vivid_exp.core.users_code import Reference, find_object
from vivid_exp.data.columns import AllOf
from vivid_exp.data.download import Downloads
from vivid_exp.data.tables import Layout, Table, table_of
from vivid_exp.data.templates import names_a_file
from vivid_exp.data.yaml_files import is_yaml, read_yaml
from vivid_exp.scoring.functions import ScoreMethod
from vivid_exp.tasks.choices import choice_task, multi_label_task
from vivid_exp.tasks.classes import ChoiceTask, JudgedTask, MultiLabelTask, TaskClass
from vivid_exp.tasks.free_answers import checklist_task, judged_task
from vivid_exp.tasks.keys import (
    ChecklistKeys,
    ChoiceKeys,
    DownloadKeys,
    FreeAnswerKeys,
    KindKeys,
    LabelKeys,
    RubricKeys,
    TaskKeys,
)
from vivid_exp.tasks.table import Definition
from vivid_exp.tasks.task_type import TaskType


class Kind(NamedTuple):
    keys: type[KindKeys]
    task_type: Callable[[Definition, Any], TaskType]  # This gets the definition, and the kind's keys.


KINDS = {
    "judged": Kind(RubricKeys, judged_task),
    "choice": Kind(ChoiceKeys, choice_task),
    "multi_label": Kind(LabelKeys, multi_label_task),
    "checklist": Kind(ChecklistKeys, checklist_task),
}
_Keys = TypeVar("_Keys", bound=BaseModel)
_CLASSES: dict[str, type[TaskClass]] = {"multi_label": MultiLabelTask, "choice": ChoiceTask, "judged": JudgedTask}
_SPECIAL_ROLES = ("id", "reference", "image")
# A column under one of these names would overwrite a result or a template's variable. Tasks that users have written
# must keep working, so a new result must take a name that no role can have, or give way to a role.
_TAKEN_NAMES = {
    *("id", "repeat", "status", "score", "reference", "prediction", "judge_reply", "aspects", "reasoning", "refusal"),
    *("answer_status", "error", "model", "judge_model", "prompt", "prompts", "reply", "verdicts"),
    *("rotation", "right_key", "chosen_key", "chosen", "probabilities", "option_mass"),
    *("rating", "ratings", "drawn_at_random", "comment", "examples", "options", "cot", "fields", "low", "high"),
}


def define(everything: Settings, source: str, sample: Path | None = None) -> TaskType:
    """A task from the file or the class that `source` names. Only a bundled one has a `sample`."""
    settings, users_object = everything.task, None
    if is_yaml(source):
        path = Path(source).expanduser()
        given = {"name": path.stem, **read_yaml(path, is_noted=not sample)}
        kind = given.pop("kind", None)
        if not isinstance(kind, str) or kind not in KINDS:
            raise ConfigError(f"{source}: `kind` must be one of {', '.join(KINDS)}.")
        downloads = _downloads(source, given.get("downloads", {}), everything, sample)
    else:
        users_object = _instantiate(source)
        path = _file_of(type(users_object), is_noted=not sample)
        if subset := _subset(users_object, settings):
            users_object.subset, sample = subset, sample and sample / subset
        downloads = users_object._downloads = _downloads(source, users_object.downloads, everything, sample)
        kind, given = _keys_of_object(users_object)
    messages, columns = settings.columns.get("messages"), given.get("columns")
    if messages and isinstance(columns, dict) and "messages" not in columns:
        given["columns"] = {**columns, "messages": messages}
        given.pop("prompt", None)

    method = _score_method(users_object)
    try:
        keys, kind_keys = _checked_keys(kind, given)
        definition = _definition(keys, kind_keys, path.parent, users_object)
        definition = replace(definition, downloads=downloads)
        if users_object and users_object.subsets:
            definition = replace(definition, subset=users_object.subset, has_subsets=True)
        has_scorers = method or keys.scorers or settings.scorers
        if isinstance(kind_keys, RubricKeys) and not (kind_keys.needs_judge or kind_keys.metrics or has_scorers):
            raise ValueError("`rubric` is missing. To score without a judge, give `metrics` or `scorers`.")
    except ValueError as problem:
        raise ConfigError(f"{source}: {problem}") from problem
    if method and isinstance(kind_keys, RubricKeys):
        if kind_keys.grades:
            raise ConfigError(f"{source}: only a judge gives `grades`. Move the `score` method to `scorers`.")
        return judged_task(definition, kind_keys, method=method)
    return KINDS[kind].task_type(definition, kind_keys)


def _subset(task: TaskClass, settings: TaskSettings) -> str | None:
    """Which of its own `subsets` a class is to read. The first is the default."""
    if settings.subset and task.subsets and settings.subset not in task.subsets:
        raise ConfigError(f"The task has no subset {settings.subset}. {suggest(settings.subset, task.subsets)}")
    return (settings.subset or task.subsets[0]) if task.subsets else None


def _downloads(source: str, given: object, settings: Settings, sample: Path | None) -> Downloads | None:
    try:
        sources = _validated(DownloadKeys, {"downloads": given}).downloads
    except ValueError as problem:
        raise ConfigError(f"{source}: {problem}") from problem
    return Downloads(sources, settings, sample) if sources else None


def _keys_of_object(task: TaskClass) -> tuple[str, dict[str, Any]]:
    """The class's kind, and the keys that it sets. A key may be a property."""
    task_class = type(task)
    kind = next(kind for kind, base in _CLASSES.items() if issubclass(task_class, base))
    given: dict[str, Any] = {"name": task_class.__name__}
    for key in (*TaskKeys.model_fields, *KINDS[kind].keys.model_fields):
        value = getattr(task_class, key, None)
        if isinstance(value, property):
            try:
                given[key] = getattr(task, key)
            except ConfigError:
                raise
            except Exception as error:  # The user's code may raise anything.
                raise ConfigError(f"{task_class.__name__}.{key} raised {error!r}.") from error
        elif value is not getattr(_CLASSES[kind], key, None):
            given[key] = value
    if isinstance(given.get("scorers"), list | tuple):
        given["scorers"] = Reference.to_each(given["scorers"])
    return kind, given


def _score_method(users_object: TaskClass | None) -> ScoreMethod | None:
    if not isinstance(users_object, JudgedTask) or type(users_object).score is JudgedTask.score:
        return None
    return ScoreMethod(users_object.score, f"{type(users_object).__name__}.score", _hash_of_scoring_code(users_object))


def _read_rows(users_object: TaskClass | None, home: Path) -> Table | None:
    if not users_object:
        return None
    method = f"{type(users_object).__name__}.read_rows()"
    try:
        rows = users_object.read_rows()
        return None if rows is None else table_of(rows, home / method)
    except ConfigError:
        raise
    except Exception as error:  # The user's code may raise anything.
        raise ConfigError(f"{method} must give a mapping for each row, but: {error!r}") from error


def _hash_of_scoring_code(task: JudgedTask) -> str:
    """The `score` method may use anything in its file. The task's keys, its rows, comments and layout are left out."""
    try:
        tree = ast.parse(source_around(task.score))
    except SyntaxError:  # A notebook's cell need not be plain Python.
        return hash_of_function(task.score)
    if not tree.body:  # A console keeps no source.
        return hash_of_function(task.score)

    def is_scoring(node: ast.stmt) -> bool:
        targets = getattr(node, "targets", [getattr(node, "target", None)])
        name = getattr(node, "name", getattr(targets[0], "id", ""))
        return name == "score" or name.startswith("_") or not hasattr(JudgedTask, name)

    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef):
            node.body = list(filter(is_scoring, node.body))
    return digest([ast.unparse(tree), hash_of_values(task.score)])


def _checked_keys(kind: str, given: Mapping[str, Any]) -> tuple[TaskKeys, KindKeys]:
    """Raises ValueError."""
    known = [*TaskKeys.model_fields, *KINDS[kind].keys.model_fields]
    if unknown := [key for key in given if key not in known]:
        raise ValueError(f"a {kind} task has no key {unknown[0]}. {suggest(unknown[0], known)}")
    keys, kind_keys = _validated(TaskKeys, given), _validated(KINDS[kind].keys, given)
    if isinstance(given.get("scorers"), list):  # Validation has made plain texts of any references to functions.
        keys.scorers = given["scorers"]
    _check_conversation(keys, kind_keys)
    return keys, kind_keys


def _definition(keys: TaskKeys, kind_keys: KindKeys, home: Path, users_object: TaskClass | None) -> Definition:
    """Raises ValueError for roles that cannot be."""
    special = [*_SPECIAL_ROLES, *kind_keys.roles]
    sources = [keys.prompt, *keys.turns, keys.system, getattr(kind_keys, "rubric", None)]
    if not _is_shown("cluster", sources, home):
        special.append("cluster")
    inputs = [role for role in keys.columns if role not in special]
    if not inputs and "image" not in keys.columns:
        raise ValueError("`columns` names no input for the prompt to show.")
    saved = kind_keys.roles if len(kind_keys.roles) > 1 else ()  # A column of lists is saved under other names.
    if taken := [role for role in (*inputs, *saved, *keys.groups) if role in _TAKEN_NAMES]:
        raise ValueError(f"the runner uses the name {taken[0]} itself. In `columns`, give that column another role.")
    if odd := [role for role in inputs if not role.isidentifier()]:
        raise ValueError(f"a template cannot name the role {odd[0]!r}. Use letters, digits and underscores.")
    if keys.reference_pattern and "reference" not in keys.columns:
        raise ValueError("`reference_pattern` needs a `reference` among the `columns`.")
    kind_keys.check(keys.columns)
    columns = {role: names if isinstance(names, str) else AllOf(names) for role, names in keys.columns.items()}
    return Definition(
        **{key: value for key, value in keys if key not in ("columns", "header", "downloads")},
        layout=Layout(header=keys.header),
        columns=columns,
        inputs=inputs,
        optional_inputs=inputs[1:],
        home=home,
        read_rows=partial(_read_rows, users_object, home),
    )


def _check_conversation(keys: TaskKeys, kind_keys: KindKeys) -> None:
    has_free_answers = isinstance(kind_keys, FreeAnswerKeys)
    if keys.turns and (keys.prompt or "messages" in keys.columns):
        raise ValueError("give only one of `prompt`, `turns` and a column of `messages`.")
    if not (keys.turns or keys.prompt or "messages" in keys.columns):
        raise ValueError("`prompt` is missing. A conversation has `turns` or a column of `messages` in its place.")
    if keys.turns and not has_free_answers:
        raise ValueError("`turns` are for answers in the model's own words, not for choices.")
    for role, names in keys.columns.items():
        if not isinstance(names, list):
            continue
        if not (has_free_answers and role in ("reference", *kind_keys.roles)):
            raise ValueError(f"`columns` must give one column for {role}.")
        if keys.turns and len(names) != len(keys.turns):
            raise ValueError(f"`columns` must give {role} one column, or one for each of the {len(keys.turns)} turns.")


def _is_shown(role: str, sources: list[Any], folder: Path) -> bool:
    """Whether a template uses the role. Each source is a template, a file's name, a mapping to those, or None."""
    for source in filter(None, sources):
        for text in source.values() if isinstance(source, dict) else [source]:
            if names_a_file(text) and (folder / text).is_file():
                text = (folder / text).read_text(encoding="utf-8", errors="replace")
            if re.search(rf"\{{[{{%][^}}]*\b{role}\b", text):
                return True
    return False


def _validated(model: type[_Keys], given: Mapping[str, object]) -> _Keys:
    try:
        return model.model_validate({key: value for key, value in given.items() if key in model.model_fields})
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        problem = f"must be {model.model_fields[key].description}" if key in given else "is missing"
        raise ValueError(f"`{key}` {problem}.") from None


def _instantiate(source: str) -> TaskClass:
    found = find_object(source)
    if not (isinstance(found, type) and issubclass(found, JudgedTask | ChoiceTask)):
        raise ConfigError(f"{source} must subclass vivid_exp.JudgedTask, ChoiceTask or MultiLabelTask.")
    try:
        return found()
    except Exception as error:  # The user's class may raise anything.
        raise ConfigError(f"Cannot make a {source}: {error!r}.") from error


def _file_of(task_class: type, is_noted: bool) -> Path:
    """The files that a class names lie beside this. A notebook has no file, so its working directory serves."""
    try:
        path = Path(inspect.getfile(task_class))
    except (OSError, TypeError):
        return Path.cwd() / task_class.__name__
    # A rerun can import only what has a name in its module. Any other file is not copied, and may hold a secret.
    if is_noted and getattr(inspect.getmodule(task_class), task_class.__name__, None) is task_class and path.is_file():
        note_file(path, is_wording=True)
    return path
