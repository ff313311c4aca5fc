"""Logging one run's folder to MLflow, once, under its sweep if it has one."""

import hashlib
import os
import tempfile
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from vivid_exp.comparing import FILES
from vivid_exp.comparing.runs import AGREEMENT_FILE, SavedRun
from vivid_exp.report.figure import draw_scores
from vivid_exp.report.folder import flatten, read_items
from vivid_exp.report.sweep_file import Sweep
from vivid_exp.text import printable
from vivid_exp.tracking import values
from vivid_exp.tracking.values import legal_name

SQLITE = "sqlite:///"
_LONGEST_PARAMETER = 500


def log_run(folder: Path, uri: str, experiment: str | None) -> tuple[str, bool]:
    """The experiment's id, and whether the run is new to it."""
    _set_defaults()
    from mlflow import MlflowClient

    summary = SavedRun.load(folder).summary  # with any ratings that were added later
    fingerprint = hashlib.sha256((folder / "summary.json").read_bytes()).hexdigest()
    provenance = summary["provenance"]
    with _lock(uri):
        client = MlflowClient(uri)
        name = experiment or provenance["settings"]["tracking"]["experiment"] or provenance["task"]
        found = client.get_experiment_by_name(name)
        experiment_id = str(found.experiment_id if found else client.create_experiment(name))
        tags = {"status": summary["status"], "folder": str(folder.resolve()), "summary_sha256": fingerprint}
        if "verdict" in summary:
            tags["verdict"] = summary["verdict"]["text"]
        if sweep := Sweep.of_run(folder):
            tags["mlflow.parentRunId"] = _parent(client, experiment_id, sweep)
        for earlier in client.search_runs([experiment_id], f"tags.summary_sha256 = '{fingerprint}'"):
            if "logged" in earlier.data.tags:
                _log_ratings(client, earlier, folder, summary)
                return experiment_id, False
            client.delete_run(earlier.info.run_id)  # its logging was cut short
        _log_new(client, experiment_id, folder, summary, tags)
    return experiment_id, True


def _log_new(client: Any, experiment_id: str, folder: Path, summary: Mapping[str, Any], tags: dict[str, str]) -> None:
    from mlflow.entities import Metric, Param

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
        _log_artifacts(client, run_id, folder, summary)
        client.set_tag(run_id, "logged", "true")
        finished = complete
    finally:
        client.set_terminated(run_id, "FINISHED" if finished else "FAILED", ended)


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
    if not uri.startswith(SQLITE):
        return nullcontext()
    return FileLock(uri.removeprefix(SQLITE).partition("?")[0] + ".lock", timeout=300)


def _log_artifacts(client: Any, run_id: str, folder: Path, summary: Mapping[str, Any]) -> None:
    import pandas

    for name in ("summary.json", "items.jsonl", "report.html", AGREEMENT_FILE):
        if (folder / name).is_file():
            client.log_artifact(run_id, str(folder / name))
    rows = [
        {k: printable(v) if isinstance(v, str) else v for k, v in row.items()} for row in flatten(read_items(folder))
    ]
    table = pandas.DataFrame(rows)
    # The UI shows the first four columns, until the user picks others.
    first = [*table.loc[:, "score":"prediction"].columns[1:-1][:2], "prediction", "score"]
    client.log_table(run_id, table[list(dict.fromkeys([*first, *table.columns]))], "items.json")
    for name, figures in summary["tables"].items():
        flat = pandas.json_normalize([{name: label, **row} for label, row in figures.items()])
        client.log_table(run_id, flat, f"{name}.json")
    if summary["headline"] in summary["metrics"]:
        with tempfile.TemporaryDirectory() as scratch:
            picture = Path(scratch) / "distribution.png"
            picture.write_bytes(draw_scores(summary))
            client.log_artifact(run_id, str(picture))
