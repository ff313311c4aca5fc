"""`sweep.json`, which makes a folder of runs one sweep."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from vivid_exp.files import to_json, write_atomically

_NAME = "sweep.json"


@dataclass(frozen=True)
class Sweep:
    folder: Path
    content: dict[str, Any]

    @classmethod
    def start(cls, folder: Path, name: str, jobs: Sequence[Sequence[str]]) -> "Sweep":
        content = {
            "format": 1,
            "id": uuid.uuid4().hex,
            "name": name,
            "started": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "jobs": [{"overrides": list(overrides), "problem": "It has not ended."} for overrides in jobs],
        }
        for stale in ("comparison.json", "report.html"):  # of an earlier sweep in this folder
            (folder / stale).unlink(missing_ok=True)
        write_atomically(folder / _NAME, to_json(content, indent=2))
        return cls(folder, content)

    @classmethod
    def at(cls, folder: Path) -> "Sweep | None":
        try:
            return cls(folder, json.loads((folder / _NAME).read_bytes()))
        except (OSError, ValueError):
            return None

    @classmethod
    def of_run(cls, folder: Path) -> "Sweep | None":
        return next(filter(None, map(cls.at, folder.resolve().parents[:3])), None)

    def end(self, problems: Sequence[str | None]) -> None:
        for job, problem in zip(self.content["jobs"], problems, strict=True):
            job["problem"] = problem
        write_atomically(self.folder / _NAME, to_json(self.content, indent=2))
