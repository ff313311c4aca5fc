"""`sweep.json`, which makes a folder of runs one sweep."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from vivid_exp.files import to_json, write_atomically
from vivid_exp.text import digest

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

    def holds(self, run: Path) -> bool:
        """False for a job of an earlier, larger sweep in this folder."""
        return not run.name.isdecimal() or int(run.name) < len(self.content["jobs"])

    def sets_of_answers(self) -> list[Path]:
        """One run for each: runs that differ only in their judge have the same answers."""
        found: dict[str, Path] = {}
        for run in sorted(
            (path.parent for path in self.folder.glob("*/summary.json")), key=lambda run: run.name.zfill(9)
        ):
            own = json.loads((run / "summary.json").read_bytes())["provenance"]
            asked = [
                own.get(key) for key in ("task", "data", "predictions", "model", "prompt", "seed", "limit", "repeats")
            ]
            if self.holds(run):
                found.setdefault(digest([asked, own["settings"]["model"]["stop"]]), run)
        return list(found.values())

    def end(self, problems: Sequence[str | None]) -> None:
        for job, problem in zip(self.content["jobs"], problems, strict=True):
            job["problem"] = problem
        write_atomically(self.folder / _NAME, to_json(self.content, indent=2))
