"""Logging one run's folder to MLflow, once, under its sweep if it has one."""

import hashlib
import os
import tempfile
import uuid
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock

from vivid_exp.core.text import printable
from vivid_exp.data.ratings import AGREEMENT_FILE
from vivid_exp.data.run_files import summary_to_pass_on
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.sweep_file import Sweep
from vivid_exp.tracking import values
from vivid_exp.tracking.parent import parent_run, signpost
from vivid_exp.tracking.values import LONGEST_PARAMETER, legal_name, milliseconds

_SQLITE = "sqlite:///"
_KIND = "mlflow.experimentKind"  # Some versions of the UI choose an experiment's first page by this tag.
_FOR_RUNS = "custom_model_development"


def prepare_store(uri: str | None) -> None:
    """Imports MLflow and makes a new SQLite store, which logging a run would otherwise have to do first."""
    if uri:
        with _lock(uri):
            _connect(uri)


def log_run(run: SavedRun, uri: str, experiment: str | None) -> tuple[str, bool]:
    """The experiment's id, and whether the run was new to it."""
    summary = run.summary
    provenance = run.summary.provenance
    fingerprint = hashlib.sha256((run.folder / "summary.json").read_bytes()).hexdigest()
    with _lock(uri):
        client = _connect(uri)
        name = experiment or provenance.settings["tracking"]["experiment"] or provenance.task
        found = client.get_experiment_by_name(name)
        experiment_id = str(found.experiment_id if found else client.create_experiment(name))
        if not found or _KIND not in found.tags:
            client.set_experiment_tag(experiment_id, _KIND, _FOR_RUNS)
        signpost(client, experiment_id, summary.headline)
        users_tags = {legal_name(k): str(v) for k, v in provenance.settings["tracking"].get("tags", {}).items()}
        tags = users_tags | {
            "status": summary.status,
            "folder": str(run.folder.resolve()),
            "summary_sha256": fingerprint,
        }
        if summary.verdict:
            tags["verdict"] = summary.verdict.text
        if sweep := Sweep.of_run(run.folder):
            tags["mlflow.parentRunId"] = parent_run(client, experiment_id, sweep, provenance.task, users_tags)
        for earlier in client.search_runs([experiment_id], f"tags.summary_sha256 = '{fingerprint}'"):
            if "logged" in earlier.data.tags:
                _log_later_ratings(client, earlier, run)
                return experiment_id, False
            client.delete_run(earlier.info.run_id)  # Its logging was cut short.
        _log_new(client, experiment_id, run, tags)
        return experiment_id, True


def _log_new(client: Any, experiment_id: str, run: SavedRun, tags: dict[str, str]) -> None:
    from mlflow.entities import Dataset, DatasetInput, Metric, Param

    summary = run.summary
    started = milliseconds(summary.provenance.started)
    ended = milliseconds(summary.provenance.ended)
    run_name = printable(values.run_name(run, Sweep.of_run(run.folder)))[:200]
    if not summary.complete:
        run_name += " (incomplete)"
    run_id = client.create_run(experiment_id, started, tags, run_name).info.run_id
    finished = False
    try:
        params = []
        for key, value in values.parameters(summary).items():
            if len(value) > LONGEST_PARAMETER:
                path = f"parameters/{legal_name(key)}.txt"
                client.log_text(run_id, value, path)
                value = f"{value[:200]}... (whole text in the artifact {path})"
            params.append(Param(legal_name(key), value))
        metrics = [Metric(legal_name(key), value, ended, step) for key, value, step in values.metrics(summary)]
        client.log_batch(run_id, metrics=metrics, params=params)
        client.log_inputs(run_id, [DatasetInput(Dataset(**values.dataset(summary)))])
        _log_artifacts(client, run_id, run)
        client.set_tag(run_id, "logged", "true")
        finished = summary.complete
    finally:
        client.set_terminated(run_id, "FINISHED" if finished else "FAILED", ended)


def _log_later_ratings(client: Any, logged: Any, run: SavedRun) -> None:
    of_ratings = {legal_name(key): value for key, value, _ in values.of_ratings(run.summary)}
    changed = {key: value for key, value in of_ratings.items() if logged.data.metrics.get(key) != value}
    for key, value in changed.items():
        client.log_metric(logged.info.run_id, key, value, step=values.step_of(run.summary))
    if changed:
        for name in (AGREEMENT_FILE, "report.html"):
            client.log_artifact(logged.info.run_id, str(run.folder / name))


def _set_defaults() -> None:
    if "DO_NOT_TRACK" not in os.environ:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    # By default, a server that is down holds a finished run up for minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")


def _lock(uri: str) -> AbstractContextManager[Any]:
    """Processes that create one SQLite store at the same time crash, and two might log one folder."""
    path = _database(uri)
    return FileLock(f"{path}.lock", timeout=300) if path else nullcontext()


def _database(uri: str) -> Path | None:
    return Path(uri.removeprefix(_SQLITE).partition("?")[0]) if uri.startswith(_SQLITE) else None


def _connect(uri: str) -> Any:
    """A new SQLite store is made under another name, because MLflow cannot open one that was left half made."""
    _set_defaults()
    from mlflow import MlflowClient

    path = _database(uri)
    if path is None or path.name == ":memory:":
        return MlflowClient(uri)
    if not path.exists():
        for stale in path.parent.glob(f".{path.name}.*.partial*"):
            stale.unlink()
        partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial").resolve()
        MlflowClient(f"{_SQLITE}{partial}")._tracking_client.store.engine.dispose()
        partial.replace(path)
    # MLflow keeps its connections by address, and a notebook may have changed folder or deleted the file since.
    client = MlflowClient(uri.replace(uri.partition("?")[0], f"{_SQLITE}{path.resolve()}", 1))
    client._tracking_client.store.engine.dispose()
    return client


def _log_artifacts(client: Any, run_id: str, run: SavedRun) -> None:
    from vivid_exp.render.plots import run_plot

    if picture := run_plot(run.summary):
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "distribution.png").write_bytes(picture)
            client.log_artifact(run_id, str(Path(scratch, "distribution.png")))
    client.log_text(run_id, summary_to_pass_on(run.folder).decode(), "summary.json")
    for name in ("items.jsonl", "report.html", AGREEMENT_FILE):
        if (run.folder / name).is_file():
            client.log_artifact(run_id, str(run.folder / name))
    for name, rows in values.tables(run):
        client.log_table(run_id, rows, name)
