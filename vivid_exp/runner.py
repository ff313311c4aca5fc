"""One run: check, generate, judge, summarise, write."""

import asyncio
import logging
from collections import Counter
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from vivid_exp.asking import Asker
from vivid_exp.backends import make_backend
from vivid_exp.backends.endpoints import find_endpoint
from vivid_exp.errors import RunStopped
from vivid_exp.files import cache_folder
from vivid_exp.judging.judge import Judge, judge_sampling
from vivid_exp.kinds.task import Task
from vivid_exp.pipeline import INTERRUPTED, evaluate
from vivid_exp.provenance import provenance, run_name
from vivid_exp.report.cautions import cautions
from vivid_exp.report.folder import FORMAT, write_run
from vivid_exp.settings import Settings
from vivid_exp.stats.summary import is_complete
from vivid_exp.tasks import find_task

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
    kind = find_task(settings.task.source)
    _check_keys(settings, kind)
    task = kind(settings)
    records = task.records()
    model, judge = _connect(settings, task, folder)

    stopped = asyncio.run(evaluate(task, records, model, judge))
    try:
        task.conclude(records)
    except RunStopped as stop:
        stopped = stopped or str(stop)

    askers = {"model": model, "judge": judge.asker if judge else None}
    summary = {
        "format": FORMAT,
        "status": "complete" if is_complete(records) else "incomplete",
        "name": run_name(task, records),
        **task.summarise(records),
        "stopped": stopped,
        "errors": dict(Counter(record.error for record in records if record.error).most_common(5)),
        "warnings": [*task.warnings, *cautions(records, **askers)],
        "usage": {
            role: {"now": asdict(asker.spent_now), "total": asdict(asker.spent_in_total)}
            for role, asker in askers.items()
            if asker
        },
        "provenance": {
            "started": started,
            "ended": _now(),
            **provenance(task, records, model, judge),
        },
    }
    try:
        write_run(folder, records, summary, task.files(records, summary))
    except OSError as error:
        raise RunStopped(
            f"Cannot write the results: {error}\nThe replies are saved. Fix that and run again."
        ) from error
    return Result(folder, summary)


def _check_keys(settings: Settings, kind: type[Task]) -> None:
    """First, because it needs no download."""
    if settings.model.hosted and not settings.task.predictions:
        find_endpoint(settings.model, "model")
    if settings.judge.model.hosted and kind.takes_judge():
        find_endpoint(settings.judge.model, "judge.model")


def _connect(settings: Settings, task: Task, folder: Path) -> tuple[Asker | None, Judge | None]:
    store_dir, cache = Path(settings.store_dir).expanduser(), cache_folder(settings.cache_dir)
    model = judge = backend = None
    if settings.judge.model.chosen and not task.takes_judge():
        log.info("%s needs no judge, so none is asked.", task.name)
    if not task.asks_model and settings.model.chosen:
        log.warning("task.predictions is set, so %s is not asked.", settings.model.name)
    if task.asks_model:
        backend = make_backend(settings.model, "model", settings.hardware, cache, folder)
    if task.judge_rubric:
        judging = make_backend(settings.judge.model, "judge.model", settings.hardware, cache, folder)
        if backend and backend.local and backend.identity == judging.identity:
            judging = backend  # one model in both roles loads once
        sampling = judge_sampling(settings.judge, task.judge_rubric, settings.seed)
        judge = Judge(Asker(judging, sampling, store_dir), task.judge_rubric, settings.judge)
    if backend:
        model = Asker(backend, task.sampling(), store_dir, check_first=judge.asker if judge else None)
        task.attach(model)
    return model, judge


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
