"""Turning the command's overrides into jobs, which run here or through one of Hydra's launchers."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, run_job
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from vivid_exp.config.composer import Composer, launcher_of, to_settings
from vivid_exp.config.quotes import quoted
from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import BAD_INPUT, COMPLETE, INCOMPLETE, ConfigError
from vivid_exp.core.files import from_here
from vivid_exp.render.logs import complain, show_messages
from vivid_exp.results.sweep_file import Sweep
from vivid_exp.running.checks import check_on_login_node
from vivid_exp.running.resources import Resources
from vivid_exp.sweeps import clusters
from vivid_exp.sweeps.archive import taking_folder
from vivid_exp.sweeps.comparison import end_sweep
from vivid_exp.sweeps.early_stopping import check_stopping_rule, stop_early
from vivid_exp.sweeps.jobs import Job, Outcome, Part, check_all, dry_run, prepare, rounds_here, run_here


def run_one(configs: Composer, settings: Settings, config: DictConfig) -> int:
    if settings.dry_run:
        return dry_run([Job(settings, Path())])
    # This follows Hydra's own `run`, but does not compose the config again.
    config.hydra.mode, callbacks = RunMode.RUN, Callbacks(config)
    callbacks.on_run_start(config=config, config_name="config")
    context = HydraContext(configs.app.config_loader, callbacks)

    def work(_: DictConfig) -> int:
        return carry_out([Job(settings, _job_folder())])[0].status

    HydraConfig.instance().set_config(config)  # The folder's name may refer to ${hydra:...}.
    with taking_folder(folder := Path(config.hydra.run.dir), {folder: settings}):
        ended = run_job(work, config, "hydra.run.dir", None, context)
        callbacks.on_run_end(config=config, config_name="config", job_return=ended)
        return int(ended.return_value)


def carry_out(jobs: Sequence[Job], start: Callable[[], Sweep | None] = lambda: None) -> list[Outcome]:
    """Runs jobs in this process. `start` is called once all of them are checked."""
    runs = prepare(jobs, resources := Resources())
    if stops_early := any(job.settings.until or job.settings.precision for job in jobs):
        check_stopping_rule(jobs, [run.task for run in runs])
    sweep = start()
    if stops_early:
        with rounds_here(jobs, resources) as run_round:
            return stop_early(jobs, [run.task for run in runs], run_round)

    def on_end(number: int, outcome: Outcome) -> None:
        if sweep:
            sweep.end_job(number, outcome.problem or None, outcome.folder)

    return run_here(runs, on_end)


def run_sweep(configs: Composer, overrides: list[str]) -> int:
    asked = configs.master(overrides)
    folder = Path(asked.hydra.sweep.dir)
    # The folder is fixed as an absolute path, because a worker may start in another directory and at another time.
    fixed = ["hydra.mode=MULTIRUN", f"hydra.sweep.dir={quoted(str(folder.resolve()))}"]
    master, listed = configs.master([*overrides, *fixed]), configs.jobs(overrides)
    composed = [configs.compose(own) for own in listed]
    launcher = launcher_of(master)
    if any(launcher_of(config) != launcher for _, config in composed):
        raise ConfigError("One sweep has one launcher, so it cannot sweep over hardware=slurm or ray.")
    job_folders = _check_hydra_settings(configs, asked, listed)
    apart = [[override for override in own if not all(override in other for other in listed)] for own in listed]
    titles = [f"Job {number}: {' '.join(own)}".rstrip(": ") for number, own in enumerate(apart)]
    name = " ".join(override for override in overrides if "," in override or override.startswith("experiment="))
    jobs = [Job(settings, folder, title) for (settings, _), title in zip(composed, titles, strict=True)]
    sources = (Path(job.settings.task.predictions).resolve() for job in jobs if job.settings.task.predictions)
    if any(source.is_dir() and source.is_relative_to(folder.resolve()) for source in sources):
        raise ConfigError(f"This sweep would overwrite the runs that it judges, in {folder}. Use another folder.")
    if any(job.settings.dry_run for job in jobs):
        return dry_run(jobs)

    start = cache(partial(Sweep.start, folder, name, listed, job_folders))
    with taking_folder(folder, {own: job.settings for own, job in zip(job_folders, jobs, strict=True)}):
        if launcher == "basic":  # Hydra only makes the folders, so that the schedule can order the work.
            batches = configs.app.multirun("config", lambda _: _job_folder(), [*overrides, *fixed])
            made = [returned.return_value for batch in batches for returned in batch]
            jobs = [replace(job, folder=job_folder) for job, job_folder in zip(jobs, made, strict=True)]
            configs.close()
            outcomes = carry_out(jobs, start)
        else:
            jobs = [replace(job, folder=from_here(own)) for job, own in zip(jobs, job_folders, strict=True)]
            outcomes = _carry_out_elsewhere(configs, [*overrides, *fixed], listed, jobs, start)
    return end_sweep(start(), jobs, outcomes)


def _carry_out_elsewhere(
    configs: Composer,
    overrides: list[str],
    listed: Sequence[Sequence[str]],
    jobs: Sequence[Job],
    start: Callable[[], Sweep],
) -> list[Outcome]:
    master = configs.master(overrides)
    launcher = launcher_of(master)
    allocations = check_all(jobs, lambda job: clusters.request_for(job.settings, launcher))
    tasks = check_all(jobs, lambda job: check_on_login_node(job.settings))
    if stops_early := any(job.settings.until or job.settings.precision for job in jobs):
        check_stopping_rule(jobs, tasks)
    start()

    def run_round(parts: Mapping[int, Part | None]) -> dict[int, Outcome]:
        work = partial(_on_a_worker, Path.cwd(), parts)
        if launcher in clusters.LAUNCH:
            # Hydra adds its own overrides from the master, and one with a plus sign cannot be given twice.
            own = {n: [text for text in listed[n] if not re.match(r"[+~]*hydra[./]", text)] for n in parts}
            batch = clusters.Batch(configs, master, work, own, allocations, [job.title for job in jobs])
            returns = dict(zip(parts, clusters.launch(launcher, batch), strict=True))
        else:
            returns = dict(enumerate(job for batch in configs.app.multirun("config", work, overrides) for job in batch))
        show_messages()  # A launcher resets logging.
        return {number: _outcome(returns[number]) for number in parts}

    if stops_early:
        return stop_early(jobs, tasks, run_round)
    return list(run_round(dict.fromkeys(range(len(jobs)))).values())


def _check_hydra_settings(configs: Composer, master: DictConfig, jobs: Sequence[Sequence[str]]) -> list[Path]:
    """Refuses those of Hydra's settings that a sweep could not honour, and returns the jobs' folders."""
    if not master.hydra.sweeper._target_.endswith(".BasicSweeper"):
        raise ConfigError("A sweep is a grid that is known before it starts, so hydra/sweeper cannot be changed.")
    folders: list[Path] = []
    for number, overrides in enumerate(jobs):
        own = configs.job_config(master, overrides, number).hydra
        if launcher_of(master) == "basic" and (own.callbacks or own.job.env_set):
            raise ConfigError(
                "On one machine, a sweep's jobs are interleaved so that each model loads once. So hydra.callbacks and "
                "hydra.job.env_set cannot apply to a job. Drop them, and set any variable in the shell."
            )
        if own.sweep.dir != master.hydra.sweep.dir:
            raise ConfigError("hydra.sweep.dir must be the same for all jobs. Use hydra.sweep.subdir instead.")
        folder = Path(own.sweep.dir, str(own.sweep.subdir)).resolve()
        if folder in folders or Path(own.sweep.dir).resolve() not in folder.parents:
            raise ConfigError(
                f"hydra.sweep.subdir must give each job a folder of its own inside the sweep's, and gives job {number} "
                f"{from_here(folder)}. Add '${{hydra.job.num}}' to it."
            )
        folders.append(folder)
    return folders


def _as_job(config: DictConfig) -> Job:
    return Job(to_settings(config, HydraConfig.get().overrides.task), _job_folder())


def _job_folder() -> Path:
    return from_here(Path(HydraConfig.get().runtime.output_dir))


def _on_a_worker(working_directory: Path, parts: Mapping[int, Part | None], config: DictConfig) -> Outcome:
    """Run one job. Only the launching process opens MLflow, whose SQLite file is not safe on a shared disk."""
    os.chdir(working_directory)
    show_messages()
    job, number = _as_job(config), HydraConfig.get().job.num
    if number not in parts:  # This job is out of the race, and only a launcher that runs the whole grid starts it.
        return Outcome(COMPLETE)
    job.settings.tracking.uri = None
    settings = replace(job.settings)
    if part := parts[number]:
        settings = replace(part.of(settings), budget_usd=part.budget_usd)
    elif settings.budget_usd:  # Jobs in separate processes cannot share a budget, so each gets an equal part.
        settings.budget_usd /= len(parts)
    try:
        runs = prepare([replace(job, settings=settings)])
        runs[0].keep_inputs(job.settings)
        return run_here(runs)[0]
    except ConfigError as error:
        complain(error)
        return Outcome(BAD_INPUT, str(error))


def _outcome(returned: JobReturn | Exception) -> Outcome:
    try:
        if isinstance(returned, Exception):
            raise returned
        outcome: Outcome = returned.return_value
    except Exception as error:
        return Outcome(INCOMPLETE, f"It ended without results. {str(error).strip() or repr(error)}")
    return outcome
