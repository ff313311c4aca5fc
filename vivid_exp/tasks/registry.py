"""Finding a task by its name. A bundled task's module is imported only when it is chosen."""

import importlib

from vivid_exp.config.settings import Settings, TaskSettings
from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.data.yaml_files import is_yaml
from vivid_exp.tasks.audit import Audit
from vivid_exp.tasks.definition import define
from vivid_exp.tasks.table import TableTask
from vivid_exp.tasks.task import Task

_BUNDLED = {
    "vivid_explain": "builtin.vivid_explain:VividExplain",
    "vivid_topic": "builtin.vivid_labels:VividTopic",
    "vivid_pattern": "builtin.vivid_labels:VividPattern",
    "koffvqa": "builtin.koffvqa:Koffvqa",
    "swordsman_imp": "builtin.swordsman_imp:SwordsmanImp",
    "swordsman_imp_explain": "builtin.swordsman_imp:SwordsmanImpExplain",
    "summeval": "builtin.summeval:Summeval",
    "lm_eval": "lm_eval.task:LmEvalTask",
}


def find_task(settings: TaskSettings) -> type[Task]:
    source = settings.source
    if source in _BUNDLED:
        module, name = _BUNDLED[source].split(":")
        task: type[Task] = getattr(importlib.import_module(f"vivid_exp.tasks.{module}"), name)
        return task
    if ":" in source or is_yaml(source):
        return define(source, settings.columns)
    hint = suggest(source, _BUNDLED) if source else ""
    raise ConfigError(f"Name a task: task=PRESET, task=FILE.yaml or task=module:Class. {hint}".strip())


def load_task(kind: type[Task], settings: Settings) -> Task:
    task = kind(settings)
    return Audit(task) if settings.judge.audit and isinstance(task, TableTask) else task
