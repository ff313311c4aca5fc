"""Finding run folders. This imports little, so that listing them is quick."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from vivid_exp.core.errors import ConfigError
from vivid_exp.data.run_files import EARLIER, INPUTS, ITEMS_FILE, SUMMARY_FILE, damaged
from vivid_exp.results.sweep_file import Sweep

log = logging.getLogger(__name__)

_COPIES = {"mlruns", "mlartifacts", EARLIER}  # These hold copies of runs, and are searched only if the user names them.


def run_folders(root: Path) -> Iterator[Path]:
    """Every folder in which a run was begun, in the order of their names and numbers."""
    sweep_at = cache(Sweep.at)
    for place, folders, files in os.walk(root):
        folder = Path(place)
        is_run = (
            ITEMS_FILE in files
            or ".hydra" in folders
            or (INPUTS in folders and (folder / INPUTS / "settings.json").is_file())
        )
        is_run |= SUMMARY_FILE in files and "items.csv" in files
        if is_run:
            sweep = sweep_at(folder.parent)
            if not sweep or sweep.holds(folder):
                yield folder
        passed_over = _COPIES | ({INPUTS} if is_run else set())
        kept = (name for name in folders if name not in passed_over and not name.startswith("."))
        folders[:] = sorted(kept, key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(12), name))


def find_runs(folders: Sequence[Path]) -> list[Path]:
    """The runs that have results. A run that has lost its summary gets a warning, or an error if it is the only one."""
    found: dict[Path, Path] = {}
    for given in folders:
        folder = given.expanduser()
        if not folder.is_dir():
            raise ConfigError(f"There is no folder {given}.")
        runs = [run for run in run_folders(folder) if (run / ITEMS_FILE).is_file() or (run / SUMMARY_FILE).is_file()]
        if not runs:
            raise ConfigError(f"{given} holds no run: no folder with both summary.json and items.jsonl.")
        for run in runs:
            if (run / SUMMARY_FILE).is_file():
                found.setdefault(run.resolve(), run)
            elif len(runs) > 1:
                log.warning("%s It is left out.", damaged(run, f"it has no {SUMMARY_FILE}"))
            else:
                raise damaged(run, f"it has no {SUMMARY_FILE}")
    return list(found.values())
