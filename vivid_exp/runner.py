"""One run: check, generate, judge, summarise, write."""

import asyncio
import importlib
import logging
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from vivid_exp.asking import Asker
from vivid_exp.backends import capabilities_of
from vivid_exp.backends.providers import find_endpoint
from vivid_exp.comparing import write_run_report
from vivid_exp.comparing.runs import SavedRun
from vivid_exp.errors import ModelGone, RequestFailed, RunStopped, Unsupported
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
        self.retired_judge: str | None = None  # This is the default judge's name, if its successor stands in.
        self._resources = resources
        self._started = ""
        self._advancing: asyncio.Task[Any] | None = None
        self._interrupted = False

    async def advance(self, answer: bool, grade: bool, alone: bool = True) -> None:
        self._advancing = asyncio.current_task()
        try:
            if not self._started:
                self._started = _now()
                await self._replace_retired_judge()
                self.describe_engines()
        except asyncio.CancelledError:
            self._interrupted = True
        if self._interrupted:
            self.stopped = INTERRUPTED
        else:
            with _loading_meanwhile(self.model, self.judge.asker if self.judge else None):
                self.stopped = await evaluate(self.task, self.records, self.model, self.judge, answer, grade, alone)

    def describe_engines(self) -> None:
        askers = filter(None, (self.model, self.judge.asker if self.judge else None))
        for description in filter(None, dict.fromkeys(asker.backend.description for asker in askers)):
            log.info("%s", description)

    async def _replace_retired_judge(self) -> None:
        """This comes before any model is loaded or paid for, so that one judge has the whole run."""
        settings = self.settings
        if not (self.judge and settings.judge.successor and await self._lacks_verdicts(self.judge)):
            return
        backend = self.judge.asker.backend
        try:
            await self.judge.asker.check_served()
            return
        except ModelGone:
            self.retired_judge, settings.judge = backend.name, settings.judge.with_successor()
        finally:
            await backend.close()
        self.judge = _connect_judge(self.task, self._resources, self.folder)
        assert self.judge
        try:
            await self.judge.asker.check_served()
        finally:
            await self.judge.asker.backend.close()
        if self.model:
            self.model.check_first = self.judge.asker
        log.warning("%s", self.stand_in_notice)

    @property
    def stand_in_notice(self) -> str | None:
        successor = self.settings.judge.model.name
        return self.retired_judge and (
            f"The default judge, {self.retired_judge}, is no longer served, so its successor {successor} judges this "
            f"whole run. Its scores are not comparable with those of {self.retired_judge}."
        )

    async def _lacks_verdicts(self, judge: Judge) -> bool:
        model, offline = (
            self.model and self.model.offline(),
            Judge(judge.asker.offline(), judge.rubric, self.settings.judge),
        )
        for record in self.records:
            try:
                await self.task.answer(scratch := replace(record, details={}), model)
                await self.task.grade(scratch, offline)
            except RequestFailed:
                return True
        return False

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
        summary: dict[str, Any] = {
            "format": FORMAT,
            "status": "complete" if is_complete(records) else "incomplete",
            "name": run_name(task, records),
            **task.summarise(records),
            "stopped": self.stopped,
            "errors": dict(Counter(record.error for record in records if record.error).most_common(5)),
            "warnings": [*filter(None, [self.stand_in_notice]), *task.warnings, *cautions(records, **askers)],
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
        if self.retired_judge:
            summary["provenance"]["judge"]["stands_in_for"] = self.retired_judge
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
    idle = not any(asker and asker.backend.mode == "local" for asker in askers)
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
    settings, model = task.settings, None
    if settings.judge.model.chosen and not task.takes_judge():
        log.info("%s needs no judge, so none is asked.", task.name)
    if not task.asks_model and settings.model.chosen:
        log.warning("The answers are given already, so %s is not asked.", settings.model.name)
    backend = resources.backend(settings.model, "model", settings, folder) if task.asks_model else None
    judge = _connect_judge(task, resources, folder)
    if backend:
        model = resources.asker(backend, "model", task.sampling(), settings, judge.asker if judge else None)
        model.require(task.needs())
        task.attach(model)
    return model, judge


def _connect_judge(task: Task, resources: Resources, folder: Path) -> Judge | None:
    if not task.judge_rubric:
        return None
    settings = task.settings
    backend = resources.backend(settings.judge.model, "judge.model", settings, folder)
    sampling = judge_sampling(settings.judge, task.judge_rubric, settings.seed)
    return Judge(resources.asker(backend, "judge.model", sampling, settings), task.judge_rubric, settings.judge)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
