"""The benchmarks. A module here holds only what is particular to its task."""

from vivid_exp.errors import ConfigError, suggest
from vivid_exp.settings import Settings
from vivid_exp.tasks.judged import JudgedTask
from vivid_exp.tasks.vivid_explain import VividExplain

_TASKS: dict[str, type[JudgedTask]] = {"vivid_explain": VividExplain}


def load_task(settings: Settings) -> JudgedTask:
    """Read and check the task's data and templates."""
    if settings.task.name not in _TASKS:
        raise ConfigError(f"There is no task {settings.task.name}. {suggest(settings.task.name, _TASKS)}")
    return _TASKS[settings.task.name](settings)
