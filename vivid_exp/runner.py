"""One run: check, generate, judge, summarise, write."""

import asyncio
import importlib
import logging
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from vivid_exp.asking import Asker
from vivid_exp.backends import capabilities_of
from vivid_exp.backends.endpoints import find_endpoint
from vivid_exp.comparing import write_run_report
from vivid_exp.comparing.runs import SavedRun
from vivid_exp.errors import RunStopped, Unsupported
from vivid_exp.files import cache_folder
from vivid_exp.judging.judge import Judge, judge_sampling
from vivid_exp.kinds.audit import Audit
from vivid_exp.kinds.judged import JudgedTask
from vivid_exp.kinds.task import Task
from vivid_exp.pipeline import INTERRUPTED, evaluate
from vivid_exp.provenance import provenance, run_name
from vivid_exp.report.cautions import cautions
from vivid_exp.report.folder import FORMAT, to_items, write_run
from vivid_exp.resources import Resources
from vivid_exp.settings import Settings
from vivid_exp.stats.rated import against_people, corrected_metrics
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


class Run:
    def __init__(self, settings: Settings, folder: Path, resources: Resources, title: str = "") -> None:
        """Checks all that can be checked without loading a model or sending a request."""
        self.settings, self.folder, self.title = settings, folder, title
        self.task = _load_task(settings)
        self.records = self.task.records()
        self.model, self.judge = _connect(self.task, resources, folder)
        self.stopped: str | None = None
        self._started = ""
        self._advancing: asyncio.Task[Any] | None = None
        self._interrupted = False

    async def advance(self, answer: bool, grade: bool) -> None:
        self._started = self._started or _now()
        self._advancing = asyncio.current_task()
        if self._interrupted:
            self.stopped = INTERRUPTED
        else:
            with _loading_meanwhile(self.model, self.judge.asker if self.judge else None):
                self.stopped = await evaluate(self.task, self.records, self.model, self.judge, answer, grade)

    def interrupt(self) -> None:
        """Ctrl-C, from another thread."""
        self._interrupted = True
        if (task := self._advancing) and not task.done():
            task.get_loop().call_soon_threadsafe(task.cancel)

    def finish(self) -> Result:
        task, records = self.task, self.records
        try:
            task.conclude(records)
        except RunStopped as stop:
            self.stopped = self.stopped or str(stop)
        askers = {"model": self.model, "judge": self.judge.asker if self.judge else None}
        summary = {
            "format": FORMAT,
            "status": "complete" if is_complete(records) else "incomplete",
            "name": run_name(task, records),
            **task.summarise(records),
            "stopped": self.stopped,
            "errors": dict(Counter(record.error for record in records if record.error).most_common(5)),
            "warnings": [*task.warnings, *cautions(records, **askers)],
            "usage": {
                role: {"now": asdict(asker.spent_now), "total": asdict(asker.spent_in_total)}
                for role, asker in askers.items()
                if asker
            },
            "provenance": {
                "started": self._started,
                "ended": _now(),
                **provenance(task, records, self.model, self.judge),
            },
        }
        items = to_items(records)
        _add_agreement(summary, items, wanted=bool(self.settings.task.ratings) and task.takes_judge())
        try:
            write_run(self.folder, items, summary, task.files(records, summary))
            write_run_report(SavedRun(self.folder, summary, items))
        except OSError as error:
            remedy = "The replies are saved. Fix that and run again."
            raise RunStopped(f"Cannot write the results: {error}\n{remedy}") from error
        return Result(self.folder, summary)


@contextmanager
def _loading_meanwhile(*askers: Asker | None) -> Iterator[None]:
    """What the run's end needs, once its first requests have left. Not beside an engine's own imports."""
    idle = not any(asker and asker.backend.local for asker in askers)
    loading = threading.Timer(1.5, lambda: idle and importlib.import_module("scipy.special"))
    loading.start()
    try:
        yield
    finally:
        loading.cancel()
        loading.join()


def _add_agreement(summary: dict[str, Any], items: list[dict[str, Any]], wanted: bool) -> None:
    if found := against_people(items):
        summary["agreement"] = found
        summary["metrics"] |= corrected_metrics(items, summary)
    elif wanted:
        summary["warnings"].append("No answer that the judge scored is rated in task.ratings.")


def check_from_afar(settings: Settings) -> None:
    """What a login node can check of a job for another machine. It also fetches the data, once for all jobs."""
    task = _load_task(settings)
    task.records()
    used = {"model": task.asks_model and settings.model, "judge.model": task.judge_rubric and settings.judge.model}
    for key, model in used.items():
        if model:
            needs = task.needs() if key == "model" else set()
            if lacking := sorted(needs - capabilities_of(model, key, cache_folder(settings.cache_dir))):
                raise Unsupported(str(model.name), lacking[0])


def _load_task(settings: Settings) -> Task:
    kind = find_task(settings.task.source)
    _check_keys(settings, kind)
    task = kind(settings)
    return Audit(task) if settings.judge.audit and isinstance(task, JudgedTask) else task


def _check_keys(settings: Settings, kind: type[Task]) -> None:
    """First, because it needs no download."""
    if settings.model.hosted and settings.asks_model:
        find_endpoint(settings.model, "model")
    if settings.judge.model.hosted and kind.takes_judge():
        find_endpoint(settings.judge.model, "judge.model")


def _connect(task: Task, resources: Resources, folder: Path) -> tuple[Asker | None, Judge | None]:
    settings, model, judge = task.settings, None, None
    if settings.judge.model.chosen and not task.takes_judge():
        log.info("%s needs no judge, so none is asked.", task.name)
    if not task.asks_model and settings.model.chosen:
        log.warning("The answers are given already, so %s is not asked.", settings.model.name)
    backend = resources.backend(settings.model, "model", settings, folder) if task.asks_model else None
    if task.judge_rubric:
        judging = resources.backend(settings.judge.model, "judge.model", settings, folder)
        sampling = judge_sampling(settings.judge, task.judge_rubric, settings.seed)
        judge = Judge(resources.asker(judging, "judge.model", sampling, settings), task.judge_rubric, settings.judge)
    if backend:
        model = resources.asker(backend, "model", task.sampling(), settings, judge.asker if judge else None)
        model.require(task.needs())
        task.attach(model)
    return model, judge


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
