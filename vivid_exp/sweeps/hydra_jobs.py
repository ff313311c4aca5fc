"""Turning the command's overrides into jobs, in the folders that Hydra makes for them."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import run_job
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from vivid_exp.config.composer import Composer, launcher_of
from vivid_exp.config.quotes import quoted
from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import COMPLETE, ConfigError
from vivid_exp.core.files import from_here
from vivid_exp.results.sweep_file import Sweep
from vivid_exp.running.dry_run import print_estimates
from vivid_exp.sweeps.archive import taking_folder
from vivid_exp.sweeps.clusters import Cluster, job_folder, value_of
from vivid_exp.sweeps.comparison import end_sweep
from vivid_exp.sweeps.execution import ThisProcess, estimate_jobs, execute
from vivid_exp.sweeps.jobs import Job, Launcher, Outcome


def _dry_run(jobs: Sequence[Job]) -> int:
    print_estimates([job.title for job in jobs], estimate_jobs(jobs))
    if jobs[0].settings.stops_early:
        print("This is for all the items. Stopping early costs no more, and usually much less.")
    return COMPLETE


def run_one(configs: Composer, settings: Settings, config: DictConfig) -> int:
    if settings.dry_run:
        return _dry_run([Job(settings, Path())])
    # This follows Hydra's own `run`, but does not compose the config again.
    config.hydra.mode = RunMode.RUN
    callbacks = Callbacks(config)
    callbacks.on_run_start(config=config, config_name="config")
    context = HydraContext(configs.app.config_loader, callbacks)

    def work(_: DictConfig) -> int:
        return execute([Job(settings, job_folder())], ThisProcess())[0].status

    HydraConfig.instance().set_config(config)  # The folder's name may refer to ${hydra:...}.
    folder = Path(config.hydra.run.dir)
    with taking_folder(folder, {folder: settings}):
        ended = run_job(work, config, "hydra.run.dir", None, context)
        callbacks.on_run_end(config=config, config_name="config", job_return=ended)
        return int(value_of(ended))


def run_sweep(configs: Composer, overrides: list[str]) -> int:
    asked = configs.master(overrides)
    folder = Path(asked.hydra.sweep.dir)
    # The folder is fixed as an absolute path, because a worker may start in another directory and at another time.
    fixed = [*overrides, "hydra.mode=MULTIRUN", f"hydra.sweep.dir={quoted(str(folder.resolve()))}"]
    listed = configs.jobs(overrides)
    composed = [configs.compose(job) for job in listed]
    if any(launcher_of(config) != launcher_of(asked) for _, config in composed):
        raise ConfigError("One sweep has one launcher, so it cannot sweep over hardware=slurm or ray.")
    job_folders = _check_hydra_settings(configs, asked, listed)
    jobs = [
        Job(settings, from_here(job_folders[number]), _title(number, listed))
        for number, (settings, _) in enumerate(composed)
    ]
    _refuse_to_overwrite_answers(jobs, folder)
    if any(job.settings.dry_run for job in jobs):
        return _dry_run(jobs)

    name = " ".join(override for override in overrides if "," in override or override.startswith("experiment="))
    sweep = cache(partial(Sweep.start, folder, name, listed, job_folders))

    def on_end(number: int, outcome: Outcome) -> None:
        sweep().end_job(number, outcome.problem or None, outcome.folder)

    with taking_folder(folder, {place: job.settings for place, job in zip(job_folders, jobs, strict=True)}):
        launcher: Launcher
        if launcher_of(asked) == "basic":  # Hydra only makes the folders, so that the schedule can order the work.
            configs.app.multirun("config", lambda _: None, fixed)
            configs.close()
            launcher = ThisProcess()
        else:
            launcher = Cluster(configs, fixed, listed)
        outcomes = execute(jobs, launcher, on_start=sweep, on_end=on_end)
    return end_sweep(sweep(), jobs, outcomes)


def _title(number: int, listed: Sequence[Sequence[str]]) -> str:
    apart = [override for override in listed[number] if not all(override in job for job in listed)]
    return f"Job {number}: {' '.join(apart)}".rstrip(": ")


def _refuse_to_overwrite_answers(jobs: Sequence[Job], folder: Path) -> None:
    sources = [Path(job.settings.task.predictions).resolve() for job in jobs if job.settings.task.predictions]
    if any(source.is_dir() and source.is_relative_to(folder.resolve()) for source in sources):
        raise ConfigError(f"This sweep would overwrite the runs that it judges, in {folder}. Use another folder.")


def _check_hydra_settings(configs: Composer, master: DictConfig, jobs: Sequence[Sequence[str]]) -> list[Path]:
    """Refuses those of Hydra's settings that a sweep could not honour, and returns the jobs' folders."""
    if not master.hydra.sweeper._target_.endswith(".BasicSweeper"):
        raise ConfigError("A sweep is a grid that is known before it starts, so hydra/sweeper cannot be changed.")
    folders: list[Path] = []
    for number, overrides in enumerate(jobs):
        job = configs.job_config(master, overrides, number).hydra
        if launcher_of(master) == "basic" and (job.callbacks or job.job.env_set):
            raise ConfigError(
                "On one machine, a sweep's jobs are interleaved so that each model loads once. So hydra.callbacks and "
                "hydra.job.env_set cannot apply to a job. Drop them, and set any variable in the shell."
            )
        if job.sweep.dir != master.hydra.sweep.dir:
            raise ConfigError("hydra.sweep.dir must be the same for all jobs. Use hydra.sweep.subdir instead.")
        folder = Path(job.sweep.dir, str(job.sweep.subdir)).resolve()
        if folder in folders or Path(job.sweep.dir).resolve() not in folder.parents:
            raise ConfigError(
                f"hydra.sweep.subdir must give each job a folder of its own inside the sweep's, and gives job {number} "
                f"{from_here(folder)}. Add '${{hydra.job.num}}' to it."
            )
        folders.append(folder)
    return folders
