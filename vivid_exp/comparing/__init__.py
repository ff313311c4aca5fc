"""Ranking saved runs and testing their differences. docs/comparing.md describes the files."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from vivid_exp.comparing import formats
from vivid_exp.comparing.figures import draw_figures
from vivid_exp.comparing.page import to_page
from vivid_exp.comparing.runs import SavedRun, find_runs
from vivid_exp.comparing.tables import make_comparison
from vivid_exp.errors import ConfigError
from vivid_exp.files import to_json, write_atomically
from vivid_exp.report.sweep_file import Sweep

FILES = ("comparison.json", "leaderboard.csv", "leaderboard.md", "leaderboard.tex", "report.html", "figures")


def compare(folders: Sequence[Path], out: Path | None, show: bool = False) -> dict[str, Any]:
    found = find_runs(folders)
    sweeps = {sweep.folder: sweep for folder in folders if (sweep := Sweep.at(folder.resolve()))}
    missing = sum(
        max(0, len(sweep.content["jobs"]) - sum(run.resolve().is_relative_to(folder) for run in found))
        for folder, sweep in sweeps.items()
    )
    return compare_runs(found, out or Path("comparisons", f"{datetime.now():%Y-%m-%d/%H-%M-%S-%f}"), missing, show)


def compare_runs(folders: Sequence[Path], out: Path, missing: int, show: bool) -> dict[str, Any]:
    """`missing` counts the jobs that left no results."""
    runs = [SavedRun.load(folder) for folder in folders]
    comparison = make_comparison(runs, missing)
    files = {
        "leaderboard.csv": formats.to_csv(comparison),
        "leaderboard.md": formats.to_markdown(comparison).encode(),
        "leaderboard.tex": formats.to_latex(comparison).encode(),
        "report.html": to_page(comparison, runs),
        **draw_figures(comparison),
        "comparison.json": to_json(comparison, indent=2) + b"\n",
    }
    try:
        for stale in out.glob("figures/table[0-9]*_*.p[dn][fg]"):
            stale.unlink()
        for name, content in files.items():
            write_atomically(out / name, content)
    except OSError as error:
        raise ConfigError(f"Cannot write the comparison: {error}. Choose another folder with --out.") from error
    if show:
        formats.print_comparison(comparison)
        print(f"\nComparison: {out}, with report.html, leaderboard.csv, .md and .tex, and figures/", flush=True)
    return comparison


def write_run_report(run: SavedRun) -> None:
    write_atomically(run.folder / "report.html", to_page(make_comparison([run]), [run]))
