"""Taking a folder for a command's results. Those of other settings are archived, and the user's files stay."""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from vivid_exp.config.effects import without_neutral
from vivid_exp.config.secrets import as_written
from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import from_here, sha256_of
from vivid_exp.data import hub
from vivid_exp.data.run_files import HYDRAS_FILES, INPUTS, RESULT_FILES, RUN_LOG, SUMMARY_FILE
from vivid_exp.render.comparison import FILES
from vivid_exp.results.inputs import Inputs
from vivid_exp.results.manifest import Manifest, move, place_for_earlier_results, remove_empty_folders
from vivid_exp.results.sweep_file import SWEEP_FILE, Sweep

log = logging.getLogger(__name__)


@contextmanager
def taking_folder(folder: Path, jobs: Mapping[Path, Settings]) -> Iterator[None]:
    """`jobs` are by their folders. If the new command turns out to be wrong, the earlier results go back."""
    folder = folder.resolve()
    jobs = {path.resolve(): settings for path, settings in jobs.items()}
    is_sweep = folder not in jobs
    if is_sweep:
        Manifest(folder).require_free([SWEEP_FILE, "multirun.yaml", *FILES])
    for job in jobs:
        Manifest(job).require_free([*RESULT_FILES, *HYDRAS_FILES])

    sweep = Sweep.at(folder)
    earlier_jobs = [job.resolve() for job in sweep.job_folders()] if sweep else []
    places = [place for place in dict.fromkeys([folder, *earlier_jobs, *jobs]) if place.is_relative_to(folder)]
    finished = [place for place in places if SUMMARY_FILE in Manifest(place).names]
    moved = []
    aside = place_for_earlier_results(folder)
    if not all(place in jobs and _is_repeated(place, jobs[place]) for place in finished):
        moved = [path for place in places for path in Manifest(place).paths]
        _refuse_to_move_inputs(moved, folder, list(jobs.values()))
        for path in moved:
            move(path, aside / path.relative_to(folder))
        remove_empty_folders(moved, folder)
        log.warning("%s held results from other settings. They are now in %s.", from_here(folder), from_here(aside))

    if is_sweep:
        _claim(folder, ["multirun.yaml"], unless_there=".submitit")
    for job in jobs:
        _claim(job, HYDRAS_FILES, unless_there=RUN_LOG)
    try:
        yield
    except ConfigError:
        if moved and not any((job / SUMMARY_FILE).is_file() for job in jobs):
            _put_back(moved, aside, folder, [*dict.fromkeys([folder, *jobs])])
        raise


def _claim(folder: Path, names: Sequence[str], unless_there: str) -> None:
    """Claims the names, and a log unless it exists. An existing log may be the user's, and is only appended to."""
    if not (folder / unless_there).exists():
        names = [*names, unless_there]
    Manifest(folder).claim(names)


def _is_repeated(run: Path, settings: Settings) -> bool:
    with suppress(ConfigError):
        if earlier := Inputs.of_run(run):
            same_files = all(sha256_of(Path(file.path)) == file.sha256 for file in earlier.files)
            return same_files and without_neutral(earlier.settings) == without_neutral(as_written(settings))
    return False


def _refuse_to_move_inputs(moved: Sequence[Path], folder: Path, jobs: Sequence[Settings]) -> None:
    for settings in jobs:
        task = settings.task
        prompt = settings.prompt
        judge = settings.judge
        inputs = {
            "answers": (task.predictions, judge.baseline),
            "copies": (
                task.source,
                task.data,
                task.ratings,
                task.templates,
                prompt.template,
                judge.template,
                judge.examples,
            ),
        }
        for kind, names in inputs.items():
            for name in filter(None, names):
                source = Path(name.removeprefix(hub.PREFIX)).expanduser().resolve()
                holds_copies = INPUTS in source.parts and any(source in path.parents for path in moved)
                if source in moved or source / SUMMARY_FILE in moved or holds_copies:
                    raise ConfigError(
                        f"This would overwrite the {kind} that it reads, in {from_here(folder)}. Use another folder."
                    )


def _put_back(moved: Sequence[Path], aside: Path, folder: Path, written_to: Sequence[Path]) -> None:
    begun = [path for place in written_to for path in Manifest(place).paths]
    for path in begun:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    archived = [aside / path.relative_to(folder) for path in moved]
    for source, path in zip(archived, moved, strict=True):
        move(source, path)
    remove_empty_folders([*begun, *archived], folder)
    log.warning("The earlier results are back in %s.", from_here(folder))
