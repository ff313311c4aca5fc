"""Letting a default judge's successor stand in, once the service has retired the default."""

import logging
from collections.abc import Sequence
from pathlib import Path

from vivid_exp.config.settings import JudgeSettings
from vivid_exp.core.errors import ModelGone
from vivid_exp.core.transcripts import Status
from vivid_exp.models.model import Models, OfflineModel
from vivid_exp.running.identification import identify
from vivid_exp.running.resources import Resources
from vivid_exp.tasks.task import Task, Trial

log = logging.getLogger(__name__)


async def replace_if_retired(
    task: Task, trials: Sequence[Trial], models: Models, resources: Resources, folder: Path
) -> Models:
    """The run's models. This comes before any is loaded or paid for, so that one judge has the whole run."""
    settings = task.settings
    if not ("judge" in models and settings.judge.successor and await _lacks_replies(task, trials, models)):
        return models
    try:
        await models["judge"].check_served()
    except ModelGone:
        settings.judge = settings.judge.with_successor()
        models = resources.connect(task, folder)
        await identify(models, settings)
        await models["judge"].check_served()
        log.warning("%s", stand_in_notice(settings.judge))
    return models


def stand_in_notice(judge: JudgeSettings) -> str | None:
    if not judge.stands_in:
        return None
    return (
        f"The default judge, {judge.default}, is no longer served, so its successor {judge.model.name} judges this "
        f"whole run. Its scores are not comparable with those of {judge.default}."
    )


async def _lacks_replies(task: Task, trials: Sequence[Trial], models: Models) -> bool:
    offline = {role: OfflineModel(model) for role, model in models.items()}
    for trial in trials:
        failure = (await task.rehearse(trial, offline)).failure
        if failure and failure.status in (Status.MODEL_FAILED, Status.JUDGE_FAILED):
            return True
    return False
