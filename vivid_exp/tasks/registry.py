"""Finding a task by its name. A bundled task's module is imported only when it is chosen."""

import importlib
from pathlib import Path

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.core.files import SAMPLES_DIR
from vivid_exp.data.yaml_files import is_yaml
from vivid_exp.tasks.definition import define
from vivid_exp.tasks.task_type import TaskType

_BUNDLED = {
    "vivid_explain": "builtin.vivid:EXPLAIN",
    "vivid_topic": "builtin.vivid_labels:TOPIC",
    "vivid_pattern": "builtin.vivid_labels:PATTERN",
    "koffvqa": "builtin.koffvqa:KOFFVQA",
    "swordsman_imp": "builtin.swordsman_imp:CHOOSE",
    "swordsman_imp_explain": "builtin.swordsman_imp:EXPLAIN",
    "summeval": "builtin.summeval:SUMMEVAL",
    "lm_eval": "lm_eval.task:LM_EVAL",
}
# These are written as a user's own tasks are.
_BY_NAME = {
    "mt_bench": "vivid_exp.tasks.builtin.mt_bench:MtBench",
    "alpaca_eval": "vivid_exp.tasks.builtin.alpaca_eval:AlpacaEval",
    "simpleqa": str(Path(__file__).with_name("builtin") / "simpleqa.yaml"),
    "healthbench": str(Path(__file__).with_name("builtin") / "healthbench.yaml"),
}


def find_task(settings: Settings) -> TaskType:
    source = settings.task.source
    if source in _BY_NAME:
        return define(settings, _BY_NAME[source], SAMPLES_DIR / source)
    if source in _BUNDLED:
        module, name = _BUNDLED[source].split(":")
        task_type: TaskType = getattr(importlib.import_module(f"vivid_exp.tasks.{module}"), name)
        return task_type
    if ":" in source or is_yaml(source):
        return define(settings, source)
    hint = suggest(source, [*_BUNDLED, *_BY_NAME]) if source else ""
    raise ConfigError(f"Name a task: task=PRESET, task=FILE.yaml or task=module:Class. {hint}".strip())
