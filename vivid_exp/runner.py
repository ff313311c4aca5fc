"""One run: check, generate, judge, summarise, write."""

import asyncio
import logging
from collections import Counter
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from vivid_exp.asking import Asker, sampling_for
from vivid_exp.backends import make_backend
from vivid_exp.backends.endpoints import find_endpoint
from vivid_exp.errors import RunStopped
from vivid_exp.files import cache_folder
from vivid_exp.judging.judge import Judge, judge_sampling
from vivid_exp.pipeline import INTERRUPTED, evaluate
from vivid_exp.provenance import provenance, run_name
from vivid_exp.report.cautions import cautions
from vivid_exp.report.folder import FORMAT, write_run
from vivid_exp.settings import Settings
from vivid_exp.stats.summary import is_complete, summarise
from vivid_exp.tasks import load_task
from vivid_exp.tasks.judged import JudgedTask
from vivid_exp.types import Record

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    folder: Path
    summary: dict[str, Any]  # as in summary.json

    @property
    def complete(self) -> bool:
        return bool(self.summary["status"] == "complete")

    @property
    def interrupted(self) -> bool:
        return bool(self.summary["stopped"] == INTERRUPTED)


def execute(settings: Settings, folder: Path) -> Result:
    started = _now()
    _check_keys(settings)
    task = load_task(settings)
    model, judge = _connect(settings, task, folder)

    records = [Record(item, repeat) for item in task.items for repeat in range(task.repeats)]
    stopped = asyncio.run(evaluate(task, records, model, judge))

    askers = {"model": model, "judge": judge.asker if judge else None}
    summary = {
        "format": FORMAT,
        "status": "complete" if is_complete(records) else "incomplete",
        "name": run_name(settings, records),
        **summarise(records, task.scale, task.group_labels),
        "stopped": stopped,
        "errors": dict(Counter(record.error for record in records if record.error).most_common(5)),
        "warnings": cautions(records, **askers),
        "usage": {
            role: {"now": asdict(asker.spent_now), "total": asdict(asker.spent_in_total)}
            for role, asker in askers.items()
            if asker
        },
        "provenance": {
            "started": started,
            "ended": _now(),
            **provenance(settings, task, records, model, judge),
        },
    }
    try:
        write_run(folder, records, summary)
    except OSError as error:
        raise RunStopped(
            f"Cannot write the results: {error}\nThe replies are saved. Fix that and run again."
        ) from error
    return Result(folder, summary)


def _check_keys(settings: Settings) -> None:
    """First, because it needs no download."""
    if settings.model.hosted and not settings.task.predictions:
        find_endpoint(settings.model, "model")
    if settings.judge.model.hosted:
        find_endpoint(settings.judge.model, "judge.model")


def _connect(settings: Settings, task: JudgedTask, folder: Path) -> tuple[Asker | None, Judge | None]:
    store_dir, cache = Path(settings.store_dir).expanduser(), cache_folder(settings.cache_dir)
    model = judge = backend = None
    if task.predictions and settings.model.chosen:
        log.warning("task.predictions is set, so %s is not asked.", settings.model.name)
    if not task.predictions:
        backend = make_backend(settings.model, "model", settings.hardware, cache, folder)
    if task.rubric:
        judging = make_backend(settings.judge.model, "judge.model", settings.hardware, cache, folder)
        if backend and backend.local and backend.identity == judging.identity:
            judging = backend  # one model in both roles loads once
        sampling = judge_sampling(settings.judge, task.rubric, settings.seed)
        judge = Judge(Asker(judging, sampling, store_dir), task.rubric, settings.judge)
    if backend:
        max_tokens = settings.task.max_tokens + (
            settings.prompt.reasoning_room if settings.prompt.strategy == "cot" else 0
        )
        sampling = sampling_for(settings.model, settings.task.temperature, max_tokens, settings.seed)
        model = Asker(backend, sampling, store_dir, check_first=judge.asker if judge else None)
    return model, judge


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
