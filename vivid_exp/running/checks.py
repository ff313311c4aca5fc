"""What can be checked of a run before any model is connected."""

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import Unsupported
from vivid_exp.core.files import cache_folder
from vivid_exp.models.backends import capabilities_of
from vivid_exp.models.http.providers import find_endpoint
from vivid_exp.tasks.registry import find_task, load_task
from vivid_exp.tasks.task import Task


def checked_task(settings: Settings) -> Task:
    """The keys are checked first, because that needs no download."""
    kind = find_task(settings.task)
    for role, used in {"model": settings.asks_model, "judge": kind.scorer_keys.needs_judge}.items():
        key, model = settings.of_role(role)
        if used and model.hosted:
            find_endpoint(model, key)
    return load_task(kind, settings)


def check_on_login_node(settings: Settings) -> Task:
    """Checks what a login node can of a job for another machine. This also fetches the data, once for all jobs."""
    task = checked_task(settings)
    needs = {"model": task.needs()} if settings.asks_model else {}
    for role, own in (needs | {role: sampling.needs() for role, sampling in task.scorer.samplings().items()}).items():
        key, model = settings.of_role(role)
        if lacking := sorted(own - capabilities_of(model, key, cache_folder(settings.cache_dir))):
            raise Unsupported(str(model.name), lacking[0])
    return task
