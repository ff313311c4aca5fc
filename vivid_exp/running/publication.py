"""Writing a run's results into its folder, without losing what the folder holds already."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path

from vivid_exp.core.errors import ConfigError, RunStopped
from vivid_exp.core.files import from_here
from vivid_exp.data.run_files import SUMMARY_FILE
from vivid_exp.render.comparison import write_run_report
from vivid_exp.results.fingerprints import differences
from vivid_exp.results.manifest import Manifest, place_for_earlier_results
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.summary import Summary

log = logging.getLogger(__name__)


def publish(run: SavedRun) -> SavedRun:
    """Writes the run, unless its folder holds more of the same results. Finished results that differ are kept aside."""
    earlier = _earlier_run(run)
    if earlier and _is_less(run, earlier):
        if not run.summary.is_a_round:
            run.summary.warnings.append(f"{from_here(run.folder)} holds fuller results of this run, and keeps them.")
        return replace(run, is_written=False)
    try:
        if earlier and not earlier.summary.is_a_round and _is_worth_keeping(earlier, run):
            _copy_aside(earlier)
        run.write()
        write_run_report(run)
    except (OSError, ConfigError) as error:
        raise RunStopped(
            f"Cannot write the results: {error}\nThe replies are saved. Fix that and run again."
        ) from error
    return replace(run, is_written=True)


def _earlier_run(run: SavedRun) -> SavedRun | None:
    try:
        return SavedRun.load(run.folder) if (run.folder / SUMMARY_FILE).is_file() else None
    except ConfigError:  # A damaged run is written again.
        return None


def _progress(summary: Summary) -> tuple[bool, int]:
    return summary.complete and not summary.is_a_round, summary.counts.scored


def _is_less(run: SavedRun, earlier: SavedRun) -> bool:
    """A round of early stopping is only a step towards the results, so its fingerprints may not be theirs yet."""
    is_finished = _progress(run.summary)[0]
    is_same = run.summary.is_a_round or _have_same_fingerprints(run, earlier)
    return not is_finished and is_same and _progress(run.summary) < _progress(earlier.summary)


def _have_same_fingerprints(one: SavedRun, other: SavedRun) -> bool:
    return not any(differences(parts, getattr(other.fingerprints, name)) for name, parts in one.fingerprints)


def _is_worth_keeping(earlier: SavedRun, run: SavedRun) -> bool:
    def results(saved: SavedRun) -> list[object]:
        return [(record.id, record.prediction, record.score, record.metrics) for record in saved.records]

    return not _have_same_fingerprints(run, earlier) or (earlier.summary.complete and results(earlier) != results(run))


def _copy_aside(earlier: SavedRun) -> None:
    """The files are copied and not moved, since the new run has the same inputs and keeps the ratings."""
    aside = place_for_earlier_results(earlier.folder)
    for path in filter(Path.is_file, Manifest(earlier.folder).paths):
        (target := aside / path.relative_to(earlier.folder)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
    log.warning(
        "%s held other results of these settings. They are now in %s.", *map(from_here, (earlier.folder, aside))
    )
