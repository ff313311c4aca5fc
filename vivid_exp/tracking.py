"""Showing a run's folder in MLflow. The folder is the truth: a failure here loses nothing."""

import json
import logging
import os
import re
import shlex
import tempfile
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from vivid_exp.report.figure import draw_scores
from vivid_exp.report.folder import flatten, read_items
from vivid_exp.settings import TrackingSettings
from vivid_exp.text import digest, printable

log = logging.getLogger(__name__)
_LONGEST_PARAMETER = 500
_LONGEST_NAME = 240
_SQLITE = "sqlite:///"


def track(folder: Path, settings: TrackingSettings) -> str | None:
    """How to see the run, or None if it was not logged."""
    if not settings.uri:
        return None
    try:
        experiment_id = _log_run(folder, settings.uri, settings.experiment)
    except Exception as error:  # MLflow passes on the errors of whatever store it uses
        cause = _without_password(str(error).strip().partition("\n")[0])[:300]
        log.warning("MLflow did not get this run, whose results are safe in %s. Check tracking.uri. %s", folder, cause)
        return None
    # The UI's start page is about traces. This one opens on a chart of each run's mean.
    page = f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning&compareRunsMode=CHART"
    if settings.uri.startswith(_SQLITE):
        store = "" if settings.uri == TrackingSettings.uri else f" --backend-store-uri {shlex.quote(settings.uri)}"
        return f"run `mlflow ui{store}`, then open http://127.0.0.1:5000{page}"
    return _without_password(settings.uri).rstrip("/") + (page if settings.uri.startswith("http") else "")


def _without_password(text: str) -> str:
    return re.sub(r"//[^/@\s]+@", "//", text)


def _log_run(folder: Path, uri: str, experiment: str | None) -> str:
    """Returns the experiment's id."""
    _set_defaults()
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    summary = json.loads((folder / "summary.json").read_bytes())
    provenance, complete = summary["provenance"], summary["status"] == "complete"
    started, ended = (int(datetime.fromisoformat(provenance[t]).timestamp() * 1000) for t in ("started", "ended"))
    with _lock(uri):
        client = MlflowClient(uri)
        name = experiment or provenance["task"]
        found = client.get_experiment_by_name(name)
        kind = {"mlflow.experimentKind": "custom_model_development"}
        experiment_id = found.experiment_id if found else client.create_experiment(name, tags=kind)
    run_name = printable(summary["name"])[:200] + ("" if complete else " (incomplete)")
    tags = {"status": summary["status"], "folder": str(folder.resolve())}
    run_id: str = client.create_run(experiment_id, started, tags, run_name).info.run_id
    finished = False
    try:
        params = []
        for key, value in _parameters(summary).items():
            if len(value) > _LONGEST_PARAMETER:
                path = f"parameters/{legal_name(key)}.txt"
                client.log_text(run_id, value, path)
                value = f"{value[:200]}... (whole text in the artifact {path})"
            params.append(Param(legal_name(key), value))
        metrics = [Metric(legal_name(key), value, ended, step) for key, value, step in _metrics(summary)]
        client.log_batch(run_id, metrics=metrics, params=params)
        _log_artifacts(client, run_id, folder, summary)
        finished = complete
    finally:
        client.set_terminated(run_id, "FINISHED" if finished else "FAILED", ended)
    return str(experiment_id)


def legal_name(name: str) -> str:
    """A name that MLflow takes on every system. Different names stay different."""
    parts = unicodedata.normalize("NFC", name).split("/")
    legal = "/".join(re.sub(r"[^\w. -]|^\.*$", "_", part) for part in parts)[:_LONGEST_NAME]
    return legal if legal == name else f"{legal}_{digest(name)[:6]}"


def _set_defaults() -> None:
    if "DO_NOT_TRACK" not in os.environ:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    # By default, a server that is down holds a finished run up for minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")


def _lock(uri: str) -> AbstractContextManager[Any]:
    """Processes that create one SQLite store at the same time crash."""
    if not uri.startswith(_SQLITE):
        return nullcontext()
    return FileLock(uri.removeprefix(_SQLITE).partition("?")[0] + ".lock", timeout=300)


def _parameters(summary: Mapping[str, Any]) -> dict[str, str]:
    """What a run is filtered by. Every setting is in the artifact summary.json."""
    provenance = summary["provenance"]
    params = {name: provenance[name] for name in ("task", "limit", "seed", "repeats")}
    params |= {
        "data": Path(provenance["data"]["path"]).name,
        "data.hash": provenance["data"]["content_sha256"][:12],
    }
    params |= {f"task.{name}": value for name, value in provenance["options"].items()}
    params |= {"judge": "none", "predictions": provenance.get("predictions", {}).get("path")}
    for section, headline in (("model", "name"), ("prompt", "strategy"), ("judge", "name")):
        for name, value in provenance.get(section, {}).items():
            if name == "template_sha256":
                params[f"{section}.template"] = value[:12]
            elif name not in ("examples", "engine_versions"):
                params[section if name == headline else f"{section}.{name}"] = value
    return {key: printable(_as_text(value)) for key, value in params.items() if value not in (None, [], "")}


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(str, value))
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else str(value)


def _metrics(summary: Mapping[str, Any]) -> Iterator[tuple[str, float, int]]:
    """The UI sorts by name and makes sections at slashes, so these names put the mean first."""

    def figures(prefix: str, metrics: Mapping[str, Any]) -> Iterator[tuple[str, float, int]]:
        for name, metric in metrics.items():
            for part, value in metric.items():
                yield prefix + (name if part == "value" else f"{name}_{part}"), value, 0

    yield from figures("", summary["metrics"])
    yield from ((f"n_{name}", count, 0) for name, count in summary["counts"].items())
    if scored := summary["counts"]["scored"]:
        for point, count in summary["distribution"].items():
            yield f"score_distribution.{point}", count, 0
            # With the score as the step, the UI draws several runs' distributions in one chart.
            yield "share_by_score", count / scored, int(point)
    for group, members in summary["groups"].items():
        for label, member in members.items():
            if headline := member["metrics"].get(summary["headline"]):
                yield f"{group}.{label}", headline["value"], 0
    for table, rows in summary["tables"].items():
        for label, row in rows.items():
            for name, cell in row.items():
                if isinstance(cell, dict | float):  # counts stay in the table's artifact
                    yield f"{table}.{label}.{name}", cell["value"] if isinstance(cell, dict) else cell, 0
    for role, usage in summary["usage"].items():
        yield from ((f"usage.{role}_{name}", usage["total"][name], 0) for name in ("input_tokens", "output_tokens"))


def _log_artifacts(client: Any, run_id: str, folder: Path, summary: Mapping[str, Any]) -> None:
    import pandas

    for name in ("summary.json", "items.jsonl"):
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
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            picture = Path(scratch) / "distribution.png"
            picture.write_bytes(draw_scores(summary))
            client.log_artifact(run_id, str(picture))
