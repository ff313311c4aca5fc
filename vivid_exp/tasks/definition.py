"""A user's own task, from a YAML file or a class. docs/own_benchmark.md describes both."""

import ast
import inspect
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.core.files import note_file
from vivid_exp.core.text import digest
from vivid_exp.core.users_code import find_object, hash_of_function, source_around
from vivid_exp.data.columns import AllOf
from vivid_exp.data.tables import Table, table_of
from vivid_exp.data.templates import names_a_file
from vivid_exp.data.yaml_files import is_yaml, read_yaml
from vivid_exp.scoring.method import MethodScorer
from vivid_exp.scoring.registry import SCORERS
from vivid_exp.scoring.rubric.scorer import RubricKeys
from vivid_exp.scoring.scorer import ColumnNames, Scorer, TaskContext, Text, Texts
from vivid_exp.tasks.classes import ChoiceTask, JudgedTask, MultiLabelTask, TaskClass
from vivid_exp.tasks.conversations import ConversationTask
from vivid_exp.tasks.table import TableTask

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


class TaskKeys(BaseModel):
    """The keys that a task of any kind has. A field's description says what form its value takes."""

    name: Text = Field(description="text")
    data: Annotated[Text | None, BeforeValidator(lambda path: str(path) if isinstance(path, Path) else path)] = Field(
        default=None, description="text"
    )
    sheet: Text | None = Field(default=None, description="text")
    subset: Text | None = Field(default=None, description="text")
    split: Text | None = Field(default=None, description="text")
    revision: Text | None = Field(default=None, description="text")
    columns: dict[Text, Text | Annotated[Texts, Field(min_length=1)]] = Field(
        description="a mapping from roles to the table's column names"
    )
    groups: ColumnNames = Field(default=[], description="a list of different columns")
    prompt: Text | dict[Literal["zero_shot", "few_shot", "cot"], Text] = Field(
        default="", description="a template, a .j2 file's name, or a mapping from zero_shot, few_shot and cot to those"
    )
    turns: list[Text] = Field(default=[], description="a list of templates, one for each of the user's turns")
    system: Text | None = Field(default=None, description="a template, or a .j2 file's name")
    examples: Text | Texts | None = Field(default=None, description="a table's name, or a list of different ids")
    answer_marker: Text | None = Field(default=None, description="text")
    temperature: float = Field(default=0.0, ge=0, allow_inf_nan=False, description="a number from 0")
    max_tokens: int | None = Field(default=None, ge=1, description="a whole number from 1")


class DefinedTask(ConversationTask):
    """`define` makes a subclass of this for each definition."""

    has_default_judge = False
    home: Path
    data: str | None
    users_object: TaskClass  # This has the user's methods, if the task is a class.

    @property
    def folder(self) -> Path:
        return Path(self.settings.task.templates or self.home)

    def make_scorer(self, context: TaskContext) -> Scorer:
        own = self.users_object
        if isinstance(own, JudgedTask) and _scores_itself(own) and isinstance(self.scorer_keys, RubricKeys):
            name = f"{type(own).__name__}.score"
            return MethodScorer(self.scorer_keys, context, own.score, name, _hash_of_scoring_code(own))
        return super().make_scorer(context)

    def required_roles(self) -> list[str]:
        return [*super().required_roles(), *([*self.columns, *self.groups] if self.settings.asks_model else [])]

    def needed_to_judge(self, from_a_sheet: bool) -> list[str]:
        return [*super().needed_to_judge(from_a_sheet), *([] if from_a_sheet else self.groups)]

    def read_data(self) -> Table:
        if self.settings.task.data:
            return super().read_data()
        method = f"{type(self.users_object).__name__}.read_rows()"
        try:
            if (rows := self.users_object.read_rows()) is not None:
                return table_of(rows, self.home / method)
        except ConfigError:
            raise
        except Exception as error:  # The user's code may raise anything.
            raise ConfigError(f"{method} must give a mapping for each row, but: {error!r}") from error
        return self.read_named(self.data, self.home) if self.data else super().read_data()


def define(source: str, chosen: Mapping[str, str | None]) -> type[TableTask]:
    """`chosen` are the settings `task.columns`."""
    if is_yaml(source):
        path, users_object = Path(source).expanduser(), TaskClass()
        given = {"name": path.stem, **read_yaml(path)}
        if not isinstance(kind := given.pop("kind", None), str) or kind not in SCORERS:
            raise ConfigError(f"{source}: `kind` must be one of {', '.join(SCORERS)}.")
    else:
        users_object = _instantiate(source)
        own, path = type(users_object), _file_of(type(users_object))
        kind = next(kind for kind, base in _CLASSES.items() if issubclass(own, base))
        base, keys = _CLASSES[kind], [*TaskKeys.model_fields, *SCORERS[kind].Keys.model_fields]
        changed = (key for key in keys if getattr(own, key, None) is not getattr(base, key, None))
        given = {"name": own.__name__, **{key: getattr(own, key) for key in changed}}
    try:
        if chosen.get("messages") and isinstance(columns := given.get("columns"), dict) and "messages" not in columns:
            given |= {"columns": {**columns, "messages": chosen["messages"]}}
            given.pop("prompt", None)
        attributes = _attributes(kind, given, path.parent, _scores_itself(users_object))
    except ValueError as problem:
        raise ConfigError(f"{source}: {problem}") from problem
    return type("UsersTask", (DefinedTask,), {**attributes, "home": path.parent, "users_object": users_object})


def _scores_itself(users_object: TaskClass) -> bool:
    return getattr(type(users_object), "score", JudgedTask.score) is not JudgedTask.score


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
    return digest(ast.unparse(tree))


def _attributes(kind: str, given: Mapping[str, object], folder: Path, scores_itself: bool) -> dict[str, object]:
    """Checks the keys, also against each other. Raises ValueError."""
    scorer = SCORERS[kind]
    known = [*TaskKeys.model_fields, *scorer.Keys.model_fields]
    if unknown := [key for key in given if key not in known]:
        raise ValueError(f"a {kind} task has no key {unknown[0]}. {suggest(unknown[0], known)}")
    keys, scorer_keys = _validated(TaskKeys, given), _validated(scorer.Keys, given)
    _check_conversation(keys, scorer, scorer_keys.roles)
    special = [*_SPECIAL_ROLES, *scorer_keys.roles, *([] if _shows("cluster", given, folder) else ["cluster"])]
    inputs = [role for role in keys.columns if role not in special]
    if not inputs and "image" not in keys.columns:
        raise ValueError("`columns` names no input for the prompt to show.")
    saved = scorer_keys.roles if scorer_keys.roles[1:] else ()  # A column of lists is saved under other names.
    if taken := [role for role in (*inputs, *saved, *keys.groups) if role in _TAKEN_NAMES]:
        raise ValueError(f"the runner uses the name {taken[0]} itself. In `columns`, give that column another role.")
    if odd := [role for role in inputs if not role.isidentifier()]:
        raise ValueError(f"a template cannot name the role {odd[0]!r}. Use letters, digits and underscores.")
    if not scores_itself:
        scorer_keys.check(keys.columns)
    return {
        **dict(keys),
        "columns": {role: own if isinstance(own, str) else AllOf(own) for role, own in keys.columns.items()},
        "inputs": inputs,
        "optional_inputs": inputs[1:],
        "scorer_type": scorer,
        "scorer_keys": scorer_keys,
    }


def _check_conversation(keys: TaskKeys, scorer: type[Scorer], scorers_roles: Collection[str]) -> None:
    if keys.turns and (keys.prompt or "messages" in keys.columns):
        raise ValueError("give only one of `prompt`, `turns` and a column of `messages`.")
    if not (keys.turns or keys.prompt or "messages" in keys.columns):
        raise ValueError("`prompt` is missing. A conversation has `turns` or a column of `messages` in its place.")
    if keys.turns and not scorer.scores_saved_answers:
        raise ValueError("`turns` are for answers in the model's own words, not for choices.")
    for role, names in keys.columns.items():
        if isinstance(names, list) and not (role in ("reference", *scorers_roles) and scorer.scores_saved_answers):
            raise ValueError(f"`columns` must give one column for {role}.")
        if isinstance(names, list) and keys.turns and len(names) != len(keys.turns):
            raise ValueError(f"`columns` must give {role} one column, or one for each of the {len(keys.turns)} turns.")


def _shows(role: str, given: Mapping[str, object], folder: Path) -> bool:
    """Whether one of the task's templates uses the role."""
    sources = [given.get(key) for key in ("prompt", "turns", "system", "rubric")]
    for source in (text for own in sources for text in (own.values() if isinstance(own, dict) else [own])):
        is_file = isinstance(source, str) and names_a_file(source) and (folder / source).is_file()
        text = (folder / str(source)).read_text(encoding="utf-8", errors="replace") if is_file else str(source)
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


def _file_of(task_class: type) -> Path:
    """The files that a class names lie beside this. A notebook has no file, so its working directory serves."""
    try:
        path = Path(inspect.getfile(task_class))
    except (OSError, TypeError):
        return Path.cwd() / task_class.__name__
    # A rerun can import only what has a name in its module. Any other file is not copied, and may hold a secret.
    if getattr(inspect.getmodule(task_class), task_class.__name__, None) is task_class and path.is_file():
        note_file(path, is_wording=True)
    return path
