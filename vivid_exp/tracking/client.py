"""Logging one run's folder to MLflow, once, under its sweep if it has one."""

import hashlib
import json
import os
import uuid
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from vivid_exp.comparing import FILES
from vivid_exp.comparing.runs import AGREEMENT_FILE, SavedRun
from vivid_exp.files import to_json
from vivid_exp.report.sweep_file import Sweep
from vivid_exp.text import printable
from vivid_exp.tracking import values
from vivid_exp.tracking.values import legal_name

_SQLITE = "sqlite:///"
_LONGEST_PARAMETER = 500


def load() -> Any:
    """MLflow's client class."""
    _set_defaults()
    from mlflow import MlflowClient

    return MlflowClient


def prepare(uri: str) -> None:
    """Do now what logging a run would have to do first."""
    if _database(uri):
        with _lock(uri):
            _connect(uri).get_experiment_by_name("Default")


def log_run(folder: str, uri: str, experiment: str | None) -> tuple[str, str | None]:
    """The experiment's id; and the run's, unless it was there already."""
    path = Path(folder)
    run = SavedRun.load(path)  # with any ratings that were added later
    summary = run.summary
    fingerprint = hashlib.sha256((path / "summary.json").read_bytes()).hexdigest()
    provenance = summary["provenance"]
    with _lock(uri):
        client = _connect(uri)
        name = experiment or provenance["settings"]["tracking"]["experiment"] or provenance["task"]
        found = client.get_experiment_by_name(name)
        experiment_id = str(found.experiment_id if found else client.create_experiment(name))
        tags = {"status": summary["status"], "folder": str(path.resolve()), "summary_sha256": fingerprint}
        if "verdict" in summary:
            tags["verdict"] = summary["verdict"]["text"]
        if sweep := Sweep.of_run(path):
            tags["mlflow.parentRunId"] = _parent(client, experiment_id, sweep)
        for earlier in client.search_runs([experiment_id], f"tags.summary_sha256 = '{fingerprint}'"):
            if "logged" in earlier.data.tags:
                _log_ratings(client, earlier, path, summary)
                return experiment_id, None
            client.delete_run(earlier.info.run_id)  # its logging was cut short
        return experiment_id, _log_new(client, experiment_id, run, tags)


def attach(uri: str, run_id: str, path: str) -> None:
    _connect(uri).log_artifact(run_id, path)


def _log_new(client: Any, experiment_id: str, run: SavedRun, tags: dict[str, str]) -> str:
    from mlflow.entities import Metric, Param

    summary = run.summary
    complete = summary["status"] == "complete"
    started, ended = (_milliseconds(summary["provenance"][moment]) for moment in ("started", "ended"))
    run_name = printable(summary["name"])[:200] + ("" if complete else " (incomplete)")
    run_id = client.create_run(experiment_id, started, tags, run_name).info.run_id
    finished = False
    try:
        params = []
        for key, value in values.parameters(summary).items():
            if len(value) > _LONGEST_PARAMETER:
                path = f"parameters/{legal_name(key)}.txt"
                client.log_text(run_id, value, path)
                value = f"{value[:200]}... (whole text in the artifact {path})"
            params.append(Param(legal_name(key), value))
        metrics = [Metric(legal_name(key), value, ended, step) for key, value, step in values.metrics(summary)]
        client.log_batch(run_id, metrics=metrics, params=params)
        _log_artifacts(client, run_id, run)
        client.set_tag(run_id, "logged", "true")
        finished = complete
    finally:
        client.set_terminated(run_id, "FINISHED" if finished else "FAILED", ended)
    return str(run_id)


def _log_ratings(client: Any, run: Any, folder: Path, summary: Mapping[str, Any]) -> None:
    """Those that came after the run was logged."""
    changed = [
        (key, value) for key, value, _ in values.of_ratings(summary) if run.data.metrics.get(legal_name(key)) != value
    ]
    for key, value in changed:
        client.log_metric(run.info.run_id, legal_name(key), value)
    for name in (AGREEMENT_FILE, "report.html") if changed else ():
        client.log_artifact(run.info.run_id, str(folder / name))


def _parent(client: Any, experiment_id: str, sweep: Sweep) -> str:
    """One for each experiment that the sweep's runs are in, since MLflow nests runs only within one."""
    about = sweep.content
    if found := client.search_runs([experiment_id], f"tags.sweep_id = '{about['id']}'"):
        parent = found[0]
    else:
        tags = {"sweep_id": about["id"], "folder": str(sweep.folder.resolve())}
        name = printable(f"sweep {about['name']}".strip())[:200]
        parent = client.create_run(experiment_id, _milliseconds(about["started"]), tags, name)
    present = [sweep.folder / name for name in ("sweep.json", *FILES) if (sweep.folder / name).exists()]
    state = hashlib.sha256(b"".join(path.read_bytes() for path in present if path.suffix == ".json")).hexdigest()
    run_id: str = parent.info.run_id
    if parent.data.tags.get("attached") != state:
        for path in present:
            client.log_artifact(run_id, str(path))
        client.set_tag(run_id, "attached", state)
        client.set_terminated(run_id, "FAILED" if any(job["problem"] for job in about["jobs"]) else "FINISHED")
    return run_id


def _milliseconds(moment: str) -> int:
    return int(datetime.fromisoformat(moment).timestamp() * 1000)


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
    return FileLock(f"{path}.lock", timeout=300) if (path := _database(uri)) else nullcontext()


def _database(uri: str) -> Path | None:
    return Path(uri.removeprefix(_SQLITE).partition("?")[0]) if uri.startswith(_SQLITE) else None


def _connect(uri: str) -> Any:
    """A new SQLite store is made under another name, because MLflow cannot open one that was left half made."""
    client_class = load()
    if (path := _database(uri)) and not path.exists() and path.name != ":memory:":
        for stale in path.parent.glob(f".{path.name}.*.partial*"):
            stale.unlink()
        partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial").resolve()
        store = client_class(f"{_SQLITE}{partial}")._tracking_client.store
        store.engine.dispose()
        partial.replace(path)
    return client_class(uri)


def _log_artifacts(client: Any, run_id: str, run: SavedRun) -> None:
    for name in ("summary.json", "items.jsonl", "report.html", AGREEMENT_FILE):
        if (run.folder / name).is_file():
            client.log_artifact(run_id, str(run.folder / name))
    # As `log_table` writes them, without the pandas that it would load.
    tables = dict(values.tables(run.summary, run.items))
    for name, table in tables.items():
        client.log_text(run_id, to_json(table).decode(), name)
    client.set_tag(run_id, "mlflow.loggedArtifacts", json.dumps([{"path": name, "type": "table"} for name in tables]))
