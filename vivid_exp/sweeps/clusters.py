"""Running jobs on a cluster.

Hydra's Slurm and Ray launchers get one job at a time. Given a whole sweep, they ask for the same GPUs for every job,
and lose all results when one job dies.
"""

import copy
import io
import logging
import os
import shutil
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, as_completed
from contextlib import closing, redirect_stderr
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from vivid_exp.config.composer import Composer, launcher_of, to_settings, without_hydras
from vivid_exp.config.settings import HardwareSettings, Settings
from vivid_exp.core.errors import COMPLETE, INCOMPLETE, ConfigError
from vivid_exp.core.files import command_name, from_here
from vivid_exp.core.users_code import users_imports
from vivid_exp.render.logs import show_messages
from vivid_exp.running.checks import check_on_login_node
from vivid_exp.sweeps.execution import ThisProcess, report
from vivid_exp.sweeps.jobs import Job, OnEnd, Outcome, Part, check_all
from vivid_exp.tasks.registry import find_task
from vivid_exp.tasks.task import Task

log = logging.getLogger(__name__)
_CPUS_PER_GPU, _MEMORY_GB_PER_GPU = 4, 48


@dataclass(frozen=True)
class Allocation:
    gpus: int
    hardware: HardwareSettings


@dataclass(frozen=True)
class Batch:
    configs: Composer
    master: DictConfig
    work: Callable[[DictConfig], Any]
    overrides: Mapping[int, Sequence[str]]  # These are the jobs to launch, by their numbers.
    requests: Sequence[Allocation]
    titles: Sequence[str]

    @property
    def context(self) -> HydraContext:
        return HydraContext(self.configs.app.config_loader, Callbacks(self.master))


class Cluster:
    """The launcher that hands each job to a process of its own, through Hydra."""

    def __init__(self, configs: Composer, overrides: list[str], listed: Sequence[Sequence[str]]) -> None:
        """`overrides` are the sweep's, and `listed` are each job's."""
        self._configs = configs
        self._overrides = overrides
        self._listed = listed
        self._master = configs.master(overrides)
        self._name = launcher_of(self._master)
        self._allocations: list[Allocation] = []
        self._spent_usd = 0.0

    def check(self, jobs: Sequence[Job]) -> list[Task]:
        self._allocations = check_all(jobs, lambda job: request_for(job.settings, self._name))
        return check_all(jobs, lambda job: check_on_login_node(job.settings))

    def run(self, jobs: Sequence[Job], parts: Mapping[int, Part], on_end: OnEnd) -> None:
        parts = {number: self._with_budget(part, jobs[number], len(parts)) for number, part in parts.items()}
        work = partial(_on_a_worker, Path.cwd(), parts)
        if self._name in LAUNCH:
            overrides = {number: without_hydras(self._listed[number]) for number in parts}
            batch = Batch(self._configs, self._master, work, overrides, self._allocations, [job.title for job in jobs])
            returns = dict(zip(parts, _launch(self._name, batch), strict=True))
        else:
            batches = self._configs.app.multirun("config", work, self._overrides)
            returns = dict(enumerate(returned for batch in batches for returned in batch))
        show_messages()  # A launcher resets logging.
        for number in parts:
            outcome = _outcome(returns[number])
            self._spent_usd += outcome.usd or 0
            on_end(number, outcome)

    def _with_budget(self, part: Part, job: Job, sharers: int) -> Part:
        """Jobs in separate processes cannot share a budget, so each gets an equal part of what is left."""
        if job.settings.budget_usd is None:
            return part
        return replace(part, budget_usd=max(0, job.settings.budget_usd - self._spent_usd) / sharers)

    def close(self) -> None:
        """Each worker has closed its own models."""


def job_folder() -> Path:
    """The folder of the job that Hydra is running."""
    return from_here(Path(HydraConfig.get().runtime.output_dir))


def _on_a_worker(working_directory: Path, parts: Mapping[int, Part], config: DictConfig) -> Outcome:
    """Runs one job. Only the launching process opens MLflow, whose SQLite file is not safe on a shared disk."""
    os.chdir(working_directory)
    show_messages()
    number = HydraConfig.get().job.num
    if number not in parts:  # This job is out of the race, and only a launcher that runs the whole grid starts it.
        return Outcome(COMPLETE)
    job = Job(to_settings(config, HydraConfig.get().overrides.task), job_folder())
    job.settings.tracking.uri = None
    outcomes: dict[int, Outcome] = {}
    try:
        with users_imports(), closing(ThisProcess()) as launcher:
            launcher.run([job], {0: parts[number]}, outcomes.__setitem__)
    except ConfigError as error:
        outcomes[0] = Outcome.of_error(error)
    is_a_round = job.settings.stops_early
    if outcomes[0].error or not is_a_round:
        report(job, None, outcomes[0])
    # A whole job's results are in its folder, and an exception may be impossible to pickle.
    return replace(outcomes[0], run=outcomes[0].run if is_a_round else None, error=None)


def value_of(ended: JobReturn) -> Any:
    """Raises the job's exception, if it had one, without the line that Hydra would print before it."""
    with redirect_stderr(io.StringIO()):
        return ended.return_value


def _outcome(returned: JobReturn | Exception) -> Outcome:
    try:
        if isinstance(returned, Exception):
            raise returned
        outcome: Outcome = value_of(returned)
    except Exception as error:
        return Outcome(INCOMPLETE, f"It ended without results. {str(error).strip() or repr(error)}")
    return outcome


def request_for(settings: Settings, launcher: str) -> Allocation:
    """Count a job's GPUs. A local model and a local judge run in turn, so the larger need counts."""
    hardware = settings.hardware
    if hardware.gpus is not None or launcher not in LAUNCH:
        return Allocation(hardware.gpus or 0, hardware)
    models = []
    if settings.asks_model:
        models.append(settings.model)
    if find_task(settings).needs_judge:
        models.append(settings.judge.model)
    local = [model for model in models if model.is_local and hardware.device != "cpu"]
    wanted = [model.gpus_wanted(hardware) for model in local]
    if None in wanted:
        raise ConfigError("On a cluster, hardware.tensor_parallel must be a number: it says how many GPUs to ask for.")
    return Allocation(max(filter(None, wanted), default=0) * hardware.data_parallel, hardware)


def _launch(launcher: str, batch: Batch) -> list[JobReturn | Exception]:
    folder = Path(batch.master.hydra.sweep.dir)
    OmegaConf.save(batch.master, folder / "multirun.yaml")
    futures = LAUNCH[launcher](batch)
    titles = [batch.titles[number] for number in batch.overrides]
    for number in batch.overrides:
        log.info("%s, on %s GPU(s)", batch.titles[number], batch.requests[number].gpus)
    log.info("Waiting for %d jobs. Each writes its run.log under %s.", len(futures), folder)
    try:
        for count, future in enumerate(as_completed(futures), start=1):
            log.info("Ended, %d of %d. %s", count, len(futures), titles[futures.index(future)])
    except KeyboardInterrupt:
        if launcher == "slurm":
            later = "\n".join(f"  {command_name()} {command} {folder}" for command in ("compare", "sync"))
            name = batch.master.hydra.launcher.name
            log.warning(
                "The jobs go on in Slurm; `scancel --me --name %s` ends them. When they have ended:\n%s", name, later
            )
        raise
    return [_result(future) for future in futures]


def _result(future: "Future[JobReturn]") -> JobReturn | Exception:
    try:
        return future.result()
    except Exception as error:
        return error


def _on_slurm(batch: Batch) -> "list[Future[JobReturn]]":
    from vivid_exp.sweeps.slurm_queue import watch_the_queue

    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise ConfigError("hardware=slurm needs Slurm's sbatch and srun. Run it on the cluster's login node.")
    watch_the_queue()
    futures = []
    for number, overrides in batch.overrides.items():
        config = copy.deepcopy(batch.master)
        hardware = batch.requests[number].hardware
        gpus = batch.requests[number].gpus
        options = config.hydra.launcher
        ours = {
            "partition": hardware.partition,
            "cpus_per_task": hardware.cpus or _CPUS_PER_GPU * gpus or None,
            "mem_gb": hardware.memory_gb or _MEMORY_GB_PER_GPU * gpus or None,
            "gres": ":".join(filter(None, ["gpu", hardware.gpu_type, str(gpus)])) if gpus else None,
        }
        # Slurm refuses two ways of asking for one thing, so an option that the user gave the launcher replaces ours.
        alternatives = {
            "cpus_per_task": ["cpus_per_gpu"],
            "mem_gb": ["mem_per_gpu", "mem_per_cpu"],
            "gres": ["gpus_per_node", "gpus_per_task"],
        }
        for key, value in ours.items():
            if all(options[name] is None for name in [key, *alternatives.get(key, [])]):
                options[key] = value
        options.timeout_min = hardware.time_min or options.timeout_min
        launcher = Plugins.instance().instantiate_launcher(batch.context, batch.work, config)
        futures.append(_launch_in_a_thread(launcher, overrides, number))
    return futures


def _launch_in_a_thread(launcher: Any, overrides: Sequence[str], number: int) -> "Future[JobReturn]":
    """Launch one job in a daemon thread, so that Ctrl-C does not wait for the cluster."""
    future: Future[JobReturn] = Future()

    def wait() -> None:
        try:
            future.set_result(launcher.launch([overrides], number)[0])
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=wait, daemon=True).start()
    return future


def _on_ray(batch: Batch) -> "list[Future[JobReturn]]":
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray
    from hydra_plugins.hydra_ray_launcher._launcher_util import launch_job_on_ray, start_ray

    ray_config = batch.master.hydra.launcher.ray
    try:
        start_ray(ray_config.init)
    except (ConnectionError, ValueError) as error:
        raise ConfigError(f"Cannot start or reach Ray: {error}") from error
    futures = []
    present = ray.cluster_resources()
    wanted: list[dict[str, Any]] = []
    for request in batch.requests:
        hardware = request.hardware
        ours = {"num_gpus": request.gpus, "num_cpus": hardware.cpus, "memory": (hardware.memory_gb or 0) * 2**30}
        wanted.append({key: value for key, value in (ours | {"accelerator_type": hardware.gpu_type}).items() if value})
    if _ray_was_started_here():
        for key, resource in {"num_gpus": "GPU", "num_cpus": "CPU", "memory": "memory"}.items():
            most = max(options.get(key, 0) for options in wanted)
            if most > present.get(resource, 0):
                raise ConfigError(
                    f"A job needs {resource} {most}, and this machine's Ray has {present.get(resource, 0):.0f}, so it "
                    "would wait for ever. Set RAY_ADDRESS to a cluster's, or ask for less: hardware.gpus=0 uses none."
                )
    for number, overrides in batch.overrides.items():
        config = batch.configs.job_config(batch.master, overrides, number)
        # Each job gets a worker of its own, so that its memory is freed.
        remote = OmegaConf.create({"max_calls": 1, **wanted[number], **ray_config.remote})
        futures.append(launch_job_on_ray(batch.context, remote, config, batch.work, Singleton.get_state()).future())
    return futures


def _ray_was_started_here() -> bool:
    """Whether this process started Ray. A cluster that was already there may grow on demand."""
    from ray._private.worker import _global_node

    return bool(_global_node and _global_node.head)


LAUNCH = {"slurm": _on_slurm, "ray": _on_ray}
