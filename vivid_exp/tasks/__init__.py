"""The benchmarks. A module here holds only what is particular to its task, and is imported only when chosen."""

import importlib

from vivid_exp.errors import ConfigError, suggest
from vivid_exp.kinds.definition import define
from vivid_exp.kinds.task import Task

_BUNDLED = {
    "vivid_explain": ("vivid_explain", "VividExplain"),
    "vivid_topic": ("vivid_labels", "VividTopic"),
    "vivid_pattern": ("vivid_labels", "VividPattern"),
    "koffvqa": ("koffvqa", "Koffvqa"),
    "swordsman_imp": ("swordsman_imp", "SwordsmanImp"),
    "swordsman_imp_explain": ("swordsman_imp", "SwordsmanImpExplain"),
    "summeval": ("summeval", "Summeval"),
    "lm_eval": ("lm_eval_task", "LmEvalTask"),
}


def find_task(source: str) -> type[Task]:
    if source in _BUNDLED:
        module, name = _BUNDLED[source]
        task: type[Task] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
        return task
    if ":" in source or source.lower().endswith((".yaml", ".yml")):
        return define(source)
    hint = suggest(source, _BUNDLED) if source else ""
    raise ConfigError(f"Name a task: task=PRESET, task=FILE.yaml or task=module:Class. {hint}".strip())
