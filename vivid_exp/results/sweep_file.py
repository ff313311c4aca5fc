"""`sweep.json`, which makes a folder of runs one sweep."""

import json
import os
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from vivid_exp.core.files import to_json
from vivid_exp.results.manifest import Manifest

SWEEP_FILE = "sweep.json"


@dataclass(frozen=True)
class Sweep:
    folder: Path
    content: dict[str, Any]

    @classmethod
    def start(cls, folder: Path, name: str, jobs: Sequence[Sequence[str]], folders: Sequence[Path]) -> "Sweep":
        content = {
            "format": 1,
            "id": uuid.uuid4().hex,
            "name": name,
            "started": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "jobs": [
                {"overrides": list(overrides), "problem": "It has not ended.", "folder": _relative_path(folder, place)}
                for overrides, place in zip(jobs, folders, strict=True)
            ],
        }
        manifest = Manifest(folder)
        earlier = cls.at(folder)
        if not earlier or earlier.job_folders() != cls(folder, content).job_folders():
            manifest.remove(["comparison.json", "report.html"])  # These are of other jobs.
        manifest.write({SWEEP_FILE: to_json(content, indent=2)})
        return cls(folder, content)

    @classmethod
    def at(cls, folder: Path) -> "Sweep | None":
        try:
            sweep = cls(folder, json.loads((folder / SWEEP_FILE).read_bytes()))
            if not all("folder" in job for job in sweep.content["jobs"]):
                from vivid_exp.results.migration import migrate_sweep

                migrate_sweep(folder, sweep.content)
            return sweep if sweep.job_folders() else None
        except (OSError, ValueError, LookupError, TypeError, AttributeError):  # Another program may use this name.
            return None

    @classmethod
    def of_run(cls, folder: Path) -> "Sweep | None":
        for sweep in map(cls.at, folder.resolve().parents):
            if sweep and sweep.holds(folder):
                return sweep
        return None

    def holds(self, run: Path) -> bool:
        """Whether the run is a job of this sweep, and not of an earlier one in the same folder."""
        return _relative_path(self.folder, run) in [job["folder"] for job in self.content["jobs"]]

    def job_folders(self) -> list[Path]:
        return [self.folder / job["folder"] for job in self.content["jobs"]]

    def end_job(self, number: int, problem: str | None, folder: Path | None) -> None:
        """Record a job's problem, if any, and the folder that it wrote, if any."""
        job = self.content["jobs"][number]
        job["problem"] = problem
        if folder:
            job["folder"] = _relative_path(self.folder, folder)
        with suppress(OSError):  # The comparison reports a full disk.
            Manifest(self.folder).write({SWEEP_FILE: to_json(self.content, indent=2)})


def _relative_path(sweep: Path, run: Path) -> str:
    return os.path.relpath(run.resolve(), sweep.resolve())
