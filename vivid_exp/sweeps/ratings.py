"""What `agree` does to folders: it keeps ratings with their runs, and brings reports and leaderboards up to date."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vivid_exp.analysis.agree import Agreements, agree_in_runs, keep_ratings
from vivid_exp.analysis.rated_table import ScoreColumns, agree_in_table
from vivid_exp.config.settings import TrackingSettings
from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.core.files import from_here
from vivid_exp.core.progress import with_progress
from vivid_exp.data.sheets import find_sheets
from vivid_exp.data.tables import Layout
from vivid_exp.render.comparison import write_run_report
from vivid_exp.results.discovery import find_runs, run_folders
from vivid_exp.results.saved_run import load_runs
from vivid_exp.results.sweep_file import Sweep
from vivid_exp.stats.raters import USUAL_EPSILON
from vivid_exp.sweeps.comparison import compare_sweep
from vivid_exp.tracking import is_in_use, track_all

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AgreeOptions:
    judges: Sequence[str] = ()
    people: Sequence[str] = ()
    cluster: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    epsilon: float | None = None
    raters: Mapping[str, Sequence[str | Path]] = field(default_factory=dict)  # These are each rater's files.
    groups: Sequence[str] = ()


def agree(paths: Sequence[Path], options: AgreeOptions, tracking: TrackingSettings) -> Agreements:
    """`paths` are runs and their sheets, or one table whose columns the options name."""
    epsilon = USUAL_EPSILON if options.epsilon is None else options.epsilon
    if not 0 <= epsilon <= 1:
        raise ConfigError("--epsilon must be from 0 to 1: about 0.2 for experts, and 0.1 for a crowd.")
    of_runs = [path for path in paths if path.is_dir() and any(run_folders(path))]
    if not of_runs or options.judges or options.people or options.cluster:
        if not (options.judges and options.people and len(paths) == 1):
            raise ConfigError("Give a run's folder and its sheets; or one table, with --judge COLUMN --human COLUMN.")
        table = load_runs(of_runs)[0].folder / "items.jsonl" if of_runs else paths[0]
        layout = Layout.for_command([*options.judges, *options.people], options.encoding, options.sheet)
        columns = ScoreColumns(options.judges, options.people, options.cluster, options.groups)
        return agree_in_table(table, columns, layout, epsilon)
    runs = load_runs(of_runs)
    known = {group for run in runs for group in run.summary.groups}
    if unknown := [group for group in options.groups if group not in known]:
        raise ConfigError(f"These runs have no group {unknown[0]}. {suggest(unknown[0], sorted(known))}")
    notes: list[str] = []
    raters = {path.resolve(): name for name, files in options.raters.items() for path in find_sheets(files)}
    if sheets := find_sheets([*(path for path in paths if path not in of_runs), *raters]):
        runs, notes = keep_ratings(runs, sheets, Layout.for_command((), options.encoding), raters)
        for run in with_progress(runs, "Reports"):
            write_run_report(run)
        sweeps = {sweep.folder: sweep for run in runs if (sweep := Sweep.of_run(run.folder))}
        for sweep in sweeps.values():
            comparison, _ = compare_sweep(sweep, find_runs([from_here(sweep.folder)]))
            log.info("The leaderboard in %s now has the ratings. %s", from_here(sweep.folder), comparison.finding)
        if is_in_use(tracking):
            track_all([(run.folder, tracking) for run in runs])
    return agree_in_runs(runs, notes, epsilon)
