"""One run: check, answer, score, summarise, write."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError, RunStopped
from vivid_exp.core.files import noting_files
from vivid_exp.core.transcripts import Failure, Status
from vivid_exp.data.ratings import AGREEMENT_FILE
from vivid_exp.data.run_files import RESULT_FILES, VLLM_FILES
from vivid_exp.models.limiter import MOST_IN_FLIGHT
from vivid_exp.models.snapshots import SnapshotChanged
from vivid_exp.models.versions import ChangedMeanwhile
from vivid_exp.render.page_items import THUMBNAILS_FILE, thumbnails
from vivid_exp.results.inputs import keep_inputs
from vivid_exp.results.manifest import Manifest
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.running.checks import checked_task
from vivid_exp.running.default_judge import replace_if_retired
from vivid_exp.running.identification import conclude, identify
from vivid_exp.running.preload import wait_for_preloading
from vivid_exp.running.provenance import versions
from vivid_exp.running.publication import publish
from vivid_exp.running.resources import Resources, describe_engines
from vivid_exp.running.stages import INTERRUPTED, run_stages, stages_of
from vivid_exp.running.summary import summarise
from vivid_exp.tasks.task import Trial

log = logging.getLogger(__name__)
_SPARE = 256  # This many further trials wait, so that a request is ready whenever one may leave.


class Run:
    def __init__(self, settings: Settings, folder: Path, resources: Resources, title: str = "") -> None:
        """Checks all that can be checked without loading a model or sending a request."""
        self.settings, self.folder, self.title, self._resources = settings, folder, title, resources
        with noting_files() as self._files:
            self.task = checked_task(settings)
        self.trials = [Trial(blank) for blank in self.task.dataset.blank_transcripts()]
        self.models = resources.connect(self.task, folder)
        self.started = ""
        self.stopped: str | None = None
        self.warnings: list[str] = []

    def keep_inputs(self, settings: Settings) -> None:
        """`settings` are the user's, since this run may be only one round of what they asked for."""
        manifest = Manifest(self.folder)
        manifest.require_free([*RESULT_FILES, AGREEMENT_FILE, *self.task.output.file_names])
        if any(item.images for item in self.task.dataset.items):
            manifest.require_free([THUMBNAILS_FILE])
        try:
            if any(model.backend.identity["engine"] == "vllm" for model in self.models.values()):
                manifest.claim(VLLM_FILES)
            keep_inputs(self.folder, settings, self._files, versions())
        except OSError as error:
            raise ConfigError(f"Cannot write the run's folder: {error}. Fix that, or set hydra.run.dir.") from error

    async def advance(self, stage_names: Sequence[str] = ("Answers", "Verdicts"), alone: bool = True) -> None:
        """Takes the trials through these stages at once. A sweep may take the stages one by one."""
        try:
            if not self.started:
                self.started = datetime.now(UTC).isoformat(timespec="milliseconds")
                await identify(self.models, self.settings)
                self.models = await replace_if_retired(
                    self.task, self.trials, self.models, self._resources, self.folder
                )
                describe_engines(self.models)
            await self._run_on_one_version(stage_names, alone)
        except asyncio.CancelledError:  # This is how asyncio passes on Ctrl-C.
            self.stopped = INTERRUPTED
        except (RunStopped, ConfigError) as stop:
            if isinstance(stop, ConfigError) and not any(model.spent_now.requests for model in self.models.values()):
                raise
            self.stopped = str(stop)

    @property
    def _window(self) -> int:
        """The number of requests that the models can have in flight. More trials than that would only hold memory."""
        return sum(self.settings.of_role(role)[1].concurrency or MOST_IN_FLIGHT for role in ("model", "judge")) + _SPARE

    async def _run_on_one_version(self, stage_names: Sequence[str], alone: bool) -> None:
        """The stages begin again if it turns out that they have used replies of a model that no longer answers."""
        while True:
            before = [replace(trial) for trial in self.trials]
            stages = [stage for stage in stages_of(self.task, self.models) if stage.name in stage_names]
            models = [stage.model for stage in stages if stage.model]
            try:
                await run_stages(self.trials, stages, alone, self._window)
                if not await conclude(models):
                    return
            except SnapshotChanged as change:
                log.warning("%s", change)
                self.warnings.append(str(change))
            except ChangedMeanwhile:
                self.trials = before
                raise
            self.trials = before
            for model in models:
                model.begin_again()

    def finish(self) -> SavedRun:
        wait_for_preloading()
        if problem := self.task.unfound_marker(self.trials):
            self.stopped = self.stopped if self.stopped == INTERRUPTED else problem
            # With the marker at fault, the lowest scores would say nothing about the model.
            self.trials = [
                Trial(replace(trial.transcript, failure=Failure(Status.PENDING, ""))) for trial in self.trials
            ]
        try:
            self.task.score_batches(self.trials, is_interrupted=self.stopped == INTERRUPTED)
        except KeyboardInterrupt:
            self.stopped = INTERRUPTED
        except RunStopped as stop:
            self.stopped = self.stopped or str(stop)
        saved = summarise(self.task, self.trials, self.models, self.folder, self.started, self.stopped, self.warnings)
        self.trials = []  # The records hold all that is needed now, and a sweep keeps its runs until it ends.
        further_files = self.task.output.files(saved.records) | thumbnails(self.task.dataset.items)
        saved = replace(saved, further_files=further_files, is_written=False)
        # A round of early stopping stays in memory, and only the last one is written.
        return saved if self.settings.stops_early else publish(saved)
