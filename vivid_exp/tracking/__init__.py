"""Showing runs' folders in MLflow. The folder is the truth: a failure here loses nothing."""

import json
import logging
import re
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from vivid_exp.report.figure import draw_scores
from vivid_exp.settings import DEFAULT_TRACKING_URI, TrackingSettings
from vivid_exp.tracking.helper import Helper

log = logging.getLogger(__name__)
_helpers: list[Helper] = []


@contextmanager
def loading_meanwhile() -> Iterator[None]:
    """For a command, which would otherwise wait for MLflow to load once its run has ended."""
    _helpers.append(Helper())
    try:
        yield
    finally:
        _helpers.pop().stop()


def prepare_store(settings: TrackingSettings) -> None:
    if _helpers and settings.uri:
        _begin("prepare", settings.uri)


def track(folder: Path, settings: TrackingSettings) -> str | None:
    """How to see the run, or None if it was not logged."""
    logged = _try(folder, settings) if settings.uri else None
    return _page(str(settings.uri), logged[0]) if logged else None


def track_all(runs: Sequence[tuple[Path, TrackingSettings]], aside: bool = False) -> list[bool]:
    """Whether each run that reached MLflow was new to it. Says how to see them."""
    pages, new, failures = dict[str, None](), list[bool](), list[TrackingSettings]()
    for folder, settings in runs:
        if not settings.uri or failures.count(settings) >= 2:  # once may be the folder's fault
            continue
        if logged := _try(folder, settings):
            pages[_page(settings.uri, logged[0])] = None
            new.append(logged[1])
        else:
            failures.append(settings)
    for page in pages:
        print(f"MLflow:  {page}", file=sys.stderr if aside else sys.stdout)
    return new


def sync(folders: Sequence[Path], settings: TrackingSettings) -> bool:
    new = track_all([(folder, settings) for folder in folders])
    print(f"Of {len(folders)} runs, {sum(new)} were logged, and {len(new) - sum(new)} were there already.")
    return len(new) == len(folders)


def _try(folder: Path, settings: TrackingSettings) -> tuple[str, bool] | None:
    try:
        return _log(folder, str(settings.uri), settings.experiment)
    except Exception as error:  # MLflow passes on the errors of whatever store it uses
        cause = _without_password(str(error).strip().partition("\n")[0])[:300]
        remedy = "Check tracking.uri, then log it with `sync`."
        log.warning("MLflow did not get this run, whose results are safe in %s. %s %s", folder, remedy, cause)
        return None


def _log(folder: Path, uri: str, experiment: str | None) -> tuple[str, bool]:
    """The experiment's id, and whether the run was new to it."""
    logged = _begin("log_run", str(folder), uri, experiment)
    picture = draw_scores(json.loads((folder / "summary.json").read_bytes()))  # meanwhile
    experiment_id, run_id = logged()
    if run_id and picture:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "distribution.png").write_bytes(picture)
            _begin("attach", uri, run_id, str(Path(scratch, "distribution.png")))()
    return experiment_id, bool(run_id)


def _begin(function: str, *arguments: object) -> Callable[[], Any]:
    """One of `client`'s. Calling what is returned gives its result."""
    from_helper = _helpers[-1].begin(function, *arguments) if _helpers else None

    def result() -> Any:
        if from_helper:
            with suppress(EOFError):  # it has ended
                return from_helper()
        from vivid_exp.tracking import client

        return getattr(client, function)(*arguments)

    return result


def _page(uri: str, experiment_id: str) -> str:
    # The UI's start page is about traces. This one opens on a chart of each run's mean.
    page = f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning&compareRunsMode=CHART"
    if uri.startswith("sqlite:"):
        store = "" if uri == DEFAULT_TRACKING_URI else f" --backend-store-uri {shlex.quote(uri)}"
        return f"run `mlflow ui{store}`, then open http://127.0.0.1:5000{page}"
    return _without_password(uri).rstrip("/") + (page if uri.startswith("http") else "")


def _without_password(text: str) -> str:
    return re.sub(r"//[^/@\s]+@", "//", text)
