"""The files of a comparison. docs/comparing.md describes them."""

from collections.abc import Sequence
from pathlib import Path

from vivid_exp.analysis.comparison import compare_runs
from vivid_exp.core.errors import ConfigError
from vivid_exp.render import leaderboard
from vivid_exp.render.page import to_page
from vivid_exp.results.comparison import Comparison
from vivid_exp.results.manifest import Manifest
from vivid_exp.results.saved_run import SavedRun, as_json

SUSPECTS_FILE = "suspect_items.csv"
FOLDERS = ("figures/", "tables/")
FILES = (
    "comparison.json",
    "leaderboard.csv",
    "leaderboard.md",
    "leaderboard.tex",
    "report.html",
    SUSPECTS_FILE,
)


def write_comparison(comparison: Comparison, runs: Sequence[SavedRun], out: Path) -> None:
    from vivid_exp.render.plots import comparison_plots

    files = {
        "leaderboard.csv": leaderboard.to_csv(comparison),
        **leaderboard.table_files(comparison),
        "report.html": to_page(comparison, runs),
        **comparison_plots(comparison),
    }
    if comparison.suspect_items:
        files[SUSPECTS_FILE] = leaderboard.suspects_to_csv(comparison)
    files["comparison.json"] = as_json(comparison)
    try:
        manifest = Manifest(out)
        manifest.write(files)
        earlier = (name for name in manifest.names if name.startswith(FOLDERS) or name == SUSPECTS_FILE)
        manifest.remove(name for name in earlier if name not in files)
    except OSError as error:
        raise ConfigError(f"Cannot write the comparison: {error}. Choose another folder with --out.") from error


def write_run_report(run: SavedRun) -> None:
    Manifest(run.folder).write({"report.html": to_page(compare_runs([run]), [run])})
