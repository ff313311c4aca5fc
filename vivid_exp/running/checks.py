"""What can be checked of a run before any model is connected."""

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import Unsupported
from vivid_exp.core.files import cache_folder
from vivid_exp.models.backends import capabilities_of
from vivid_exp.models.http.providers import find_endpoint
from vivid_exp.tasks.registry import find_task
from vivid_exp.tasks.task import Task


def checked_task(settings: Settings) -> Task:
    """The keys are checked first, because that needs no download."""
    task_type = find_task(settings)
    for role, used in {"model": settings.asks_model, "judge": task_type.needs_judge}.items():
        key, model = settings.of_role(role)
        if used and model.hosted:
            find_endpoint(model, key)
    return task_type.load(settings)


def check_on_login_node(settings: Settings) -> Task:
    """Checks what a login node can of a job for another machine. This also fetches the data, once for all jobs."""
    task = checked_task(settings)
    for role, sampling in task.samplings().items():
        key, model = settings.of_role(role)
        needs = task.needs() if role == "model" else sampling.needs()
        if lacking := sorted(needs - capabilities_of(model, key, cache_folder(settings.cache_dir))):
            raise Unsupported(str(model.name), lacking[0])
    return task
