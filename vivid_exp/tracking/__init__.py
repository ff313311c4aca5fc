"""Showing runs' folders in MLflow. The folder is the truth, so a failure here loses nothing."""

import logging
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from vivid_exp.config.settings import DEFAULT_TRACKING_URI, TrackingSettings
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.tracking.client import log_run, prepare_store

__all__ = ["is_in_use", "prepare_store", "sync", "track", "track_all"]
log = logging.getLogger(__name__)


def is_in_use(settings: TrackingSettings) -> bool:
    """The usual store is not in use until a run has made it."""
    return settings.uri != DEFAULT_TRACKING_URI or Path(DEFAULT_TRACKING_URI.removeprefix("sqlite:///")).exists()


def track(run: SavedRun, settings: TrackingSettings) -> str | None:
    """Logs a run, and returns how to see it in MLflow, or None if it was not logged."""
    logged = _try_to_log(run, settings) if settings.uri else None
    return logged[0] if logged else None


def track_all(runs: Sequence[tuple[Path, TrackingSettings]]) -> list[tuple[str, bool]]:
    """For each run that reached MLflow, this returns how to see it, and whether it was new."""
    found = []
    failures: list[TrackingSettings] = []
    for folder, settings in runs:
        # One failure may be the folder's fault, but after two the store is given up on.
        if not settings.uri or failures.count(settings) >= 2:
            continue
        if logged := _try_to_log(folder, settings):
            found.append(logged)
        else:
            failures.append(settings)
    return found


def sync(folders: Sequence[Path], settings: TrackingSettings) -> bool:
    logged = track_all([(folder, settings) for folder in folders])
    for page in dict.fromkeys(page for page, _ in logged):
        print(f"MLflow:  {page}")
    new = [is_new for _, is_new in logged]
    print(f"Of {len(folders)} runs, {sum(new)} were logged, and {len(new) - sum(new)} were there already.")
    return len(new) == len(folders)


def _try_to_log(run: SavedRun | Path, settings: TrackingSettings) -> tuple[str, bool] | None:
    try:
        saved = SavedRun.load(run) if isinstance(run, Path) else run
        experiment_id, is_new = log_run(saved, str(settings.uri), settings.experiment)
        return _how_to_view(str(settings.uri), experiment_id), is_new
    except Exception as error:  # MLflow passes on the errors of whatever store it uses.
        cause = _without_password(str(error).strip().partition("\n")[0])[:300]
        folder = run if isinstance(run, Path) else run.folder
        remedy = "Check tracking.uri, then log it with `sync`."
        log.warning("MLflow did not get this run, whose results are safe in %s. %s %s", folder, remedy, cause)
        return None


def _how_to_view(uri: str, experiment_id: str) -> str:
    page = f"/#/experiments/{experiment_id}/runs"
    if uri.startswith("sqlite:"):
        store = "" if uri == DEFAULT_TRACKING_URI else f" --backend-store-uri {shlex.quote(uri)}"
        return f"run `mlflow ui{store}`, then open http://127.0.0.1:5000{page}"
    return _without_password(uri).rstrip("/") + (page if uri.startswith("http") else "")


def _without_password(text: str) -> str:
    return re.sub(r"//[^/@\s]+@", "//", text)
