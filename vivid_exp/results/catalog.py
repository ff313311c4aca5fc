"""One line about each past run, from its summary alone."""

import json
import logging
import shlex
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path, PurePath
from typing import Any

import yaml

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import command_name, from_here
from vivid_exp.data.run_files import INPUTS, ITEMS_FILE, SUMMARY_FILE, damaged, read_summary
from vivid_exp.results.discovery import run_folders
from vivid_exp.results.sweep_file import Sweep

log = logging.getLogger(__name__)
_FIELDS = (
    *("date", "task", "model", "model_name", "prompt", "judge"),
    *("headline", "value", "low", "high", "status", "stopped", "cost"),
)


def list_runs(folders: Sequence[Path]) -> list[dict[str, Any]]:
    """The oldest comes first. A run that was killed, or is still going, has the status `unfinished`."""
    if absent := [folder for folder in folders if not folder.is_dir()]:
        raise ConfigError(f"There is no folder {absent[0]}.")
    rows = []
    for folder in dict.fromkeys(run for root in folders for run in run_folders(root)):
        try:
            row = _row_from_summary(read_summary(folder))
            if not (folder / ITEMS_FILE).is_file():
                row["status"] = "damaged"
        except (ConfigError, LookupError, TypeError, AttributeError, ValueError) as error:
            is_damaged = (folder / SUMMARY_FILE).exists() or (folder / ITEMS_FILE).exists()
            if is_damaged:
                log.warning("%s", error if isinstance(error, ConfigError) else damaged(folder, repr(error)))
            row = _row_from_settings(folder) | {"status": "damaged" if is_damaged else "unfinished"}
        resume = None if row["status"] == "complete" else _resume_command(folder)
        rows.append(dict.fromkeys(_FIELDS) | row | {"folder": str(folder), "resume": resume})
    return sorted(rows, key=lambda row: row["date"])


def _row_from_summary(summary: dict[str, Any]) -> dict[str, Any]:
    provenance = summary["provenance"]
    origin = {**provenance, **provenance.get("predictions", {})}
    costs = [spending[part]["usd"] for spending in summary["usage"].values() for part in spending if part != "total"]
    # A run with a stopping rule is unfinished until the rule ends it, even if its last round is complete.
    is_cut_short = _stops_early(provenance["settings"]) and not summary.get("stopped")
    datetime.fromisoformat(provenance["started"])  # This raises ValueError for a damaged date.
    estimate = summary["metrics"].get(summary["headline"], {})
    stop = summary.get("stopped")
    if isinstance(stop, dict):
        stop = stop | {"n": int(stop["n"]), "of": int(stop["of"]), "reason": str(stop["reason"])}
    return {
        "date": provenance["started"],
        "task": str(provenance["task"]),
        "model": _name(origin.get("model")) or (PurePath(origin["path"]).name if "path" in origin else None),
        "model_name": (origin.get("model") or {}).get("name"),
        "prompt": _name(origin.get("prompt"), "strategy"),
        "judge": _name(provenance.get("judge")),
        "headline": summary["headline"],
        **{key: float(number) for key, number in estimate.items() if number is not None},
        "status": "unfinished" if is_cut_short else str(summary["status"]),
        "stopped": stop,
        "cost": None if None in costs else sum(costs),
    }


def _stops_early(settings: dict[str, Any]) -> bool:
    return bool(settings.get("until") or settings.get("precision"))


def _row_from_settings(folder: Path) -> dict[str, Any]:
    row = {"date": datetime.fromtimestamp(folder.stat().st_mtime, UTC).isoformat(timespec="milliseconds")}
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        settings = json.loads((folder / INPUTS / "settings.json").read_bytes())["settings"]
        return row | {
            "task": PurePath(settings["task"]["source"]).stem,
            "model": _name(settings["model"]),
            "model_name": settings["model"]["name"],
            "prompt": _name(settings["prompt"], "strategy"),
            "judge": _name(settings["judge"]["model"]),
        }
    return row


def _name(description: dict[str, Any] | None, key: str = "name") -> str | None:
    name = description and (description.get("label") or description.get(key))
    return str(name) if name else None


def _resume_command(folder: Path) -> str:
    """The run's own command where Hydra has kept it, and otherwise `rerun`."""
    with suppress(OSError, yaml.YAMLError, TypeError):
        given = yaml.safe_load((folder / ".hydra" / "overrides.yaml").read_bytes())
        if not (folder / INPUTS).is_dir():
            return f"{command_name()} {shlex.join(given)}"
    with suppress(OSError, ValueError, LookupError, TypeError):
        is_raced = json.loads((folder / INPUTS / "settings.json").read_bytes())["settings"]["until"]
        if is_raced and (sweep := Sweep.of_run(folder)):
            folder = from_here(sweep.folder)
    return f"{command_name()} rerun {shlex.quote(str(folder))}"
