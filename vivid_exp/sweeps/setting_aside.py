"""Moving earlier results out of the way when their folder is used again with other settings."""

import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from vivid_exp.config.effects import without_neutral
from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import from_here
from vivid_exp.render.comparison import FILES
from vivid_exp.results.finding import EARLIER, INPUTS
from vivid_exp.results.inputs import Inputs, sha256_of, without_secrets
from vivid_exp.results.sweep_file import Sweep

log = logging.getLogger(__name__)

# The folder may hold the user's files too, even the reply store, so only what a run or a sweep writes is moved.
_OF_A_RUN = (
    *("summary.json", "items.jsonl", "items.csv", "agreement.json", "report.html", "thumbnails.json", "run.log"),
    *(".hydra", INPUTS, "vllm_*.log", "*_gen.xlsx", "*_eval.xlsx", "*_scores.csv", "seg.scores", "lm_eval"),
)
_OF_A_SWEEP = ("sweep.json", "multirun.yaml", ".submitit", *FILES)


@contextmanager
def earlier_results_set_aside(folder: Path, jobs: Mapping[Path, Settings]) -> Iterator[None]:
    """`jobs` are by their folders. If the new command turns out to be wrong, the earlier results go back."""
    sweep = Sweep.at(folder)
    runs = [*(sweep.job_folders() if sweep else []), *([folder] if (folder / "summary.json").is_file() else [])]
    new = {path.resolve(): settings for path, settings in jobs.items()}
    finished = [run for run in runs if (run / "summary.json").is_file()]
    if all(run.resolve() in new and _is_repeated(run, new[run.resolve()]) for run in finished):
        yield
        return
    aside, moved = folder / EARLIER / f"{datetime.now():%Y-%m-%d_%H-%M-%S-%f}", _results_in(folder, sweep)
    sources = (own for settings in jobs.values() for own in (settings.task.predictions, settings.judge.baseline) if own)
    needed = [Path(source).expanduser().resolve() for source in sources]
    if any(source == folder.resolve() or source.is_relative_to(path.resolve()) for source in needed for path in moved):
        raise ConfigError(f"This would overwrite the answers that it reads, in {folder}. Use another folder.")
    if any(Path(own).resolve().is_relative_to(path.resolve()) for own in _files_of(jobs.values()) for path in moved):
        raise ConfigError(f"This would overwrite the copies that it reads, in {folder}. Use another folder.")
    for path in moved:
        (target := aside / path.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)
    log.warning("%s held results from other settings. They are now in %s.", from_here(folder), from_here(aside))
    try:
        yield
    except ConfigError:
        if not any((job / "summary.json").is_file() for job in jobs):
            for path in moved:
                shutil.rmtree(path, ignore_errors=True)
                (aside / path.relative_to(folder)).replace(path)
            with suppress(OSError):
                aside.rmdir()
                aside.parent.rmdir()
            log.warning("The earlier results are back in %s.", from_here(folder))
        raise


def _files_of(jobs: Iterable[Settings]) -> Iterator[str]:
    for own in jobs:
        task = own.task
        yield from filter(None, (task.source, task.data, task.ratings, task.templates))
        yield from filter(None, (own.prompt.template, own.judge.template))


def _results_in(folder: Path, sweep: Sweep | None) -> list[Path]:
    names = [*(_OF_A_SWEEP if sweep else ()), *(_OF_A_RUN if (folder / "summary.json").is_file() else ())]
    jobs = [job for job in sweep.job_folders() if job.is_dir()] if sweep else []
    return list(dict.fromkeys([*jobs, *(path for name in names for path in folder.glob(name))]))


def _is_repeated(run: Path, settings: Settings) -> bool:
    with suppress(ConfigError):
        if earlier := Inputs.of_run(run):
            same_files = all(sha256_of(Path(own.path)) == own.sha256 for own in earlier.files)
            return same_files and without_neutral(earlier.settings) == without_neutral(without_secrets(settings))
    return False
