"""Comparing the runs in folders, and writing the result."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from vivid_exp.analysis.leaderboard import compare_runs
from vivid_exp.render.comparison import write_comparison
from vivid_exp.render.leaderboard import print_comparison
from vivid_exp.results.comparison import Comparison
from vivid_exp.results.saved_run import SavedRun, load_runs
from vivid_exp.results.sweep_file import Sweep


def compare_folders(folders: Sequence[Path], out: Path | None, show: bool) -> Comparison:
    runs = load_runs(folders)
    sweeps = {sweep.folder: sweep for folder in folders if (sweep := Sweep.at(folder.resolve()))}
    missing = sum(
        max(0, len(sweep.content["jobs"]) - sum(run.folder.resolve().is_relative_to(folder) for run in runs))
        for folder, sweep in sweeps.items()
    )
    return compare_into(out or Path("comparisons", f"{datetime.now():%Y-%m-%d/%H-%M-%S-%f}"), runs, missing, show)


def compare_into(out: Path, runs: Sequence[SavedRun], missing: int, show: bool) -> Comparison:
    write_comparison(comparison := compare_runs(runs, missing), runs, out)
    if show:
        print_comparison(comparison)
        print(f"\nComparison: {out}, with report.html, leaderboard.csv, .md and .tex, and figures/", flush=True)
    return comparison
