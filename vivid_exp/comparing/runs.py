"""Finding and reading run folders."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from vivid_exp.errors import ConfigError
from vivid_exp.report.folder import FORMAT, ONLY_IN_JSON, read_items

_COPIES = {"mlruns", "mlartifacts"}  # MLflow keeps a run's files there too


@dataclass(frozen=True, eq=False)
class SavedRun:
    folder: Path
    summary: Mapping[str, Any]
    items: Sequence[Mapping[str, Any]]

    @classmethod
    def load(cls, folder: Path) -> "SavedRun":
        try:
            summary = json.loads((folder / "summary.json").read_bytes())
            if summary["format"] > FORMAT:
                raise ConfigError(f"{folder} was written by a later vivid-exp. Upgrade this one.")
            items = [{key: item[key] for key in item if key not in ONLY_IN_JSON} for item in read_items(folder)]
            run = cls(folder, summary, items)
            if len(items) != summary["counts"]["total"]:
                raise ValueError(f"items.jsonl has {len(items)} of {summary['counts']['total']} records")
            _ = run.scores, run.provenance["data"], summary["headline"]
        except (OSError, ValueError, LookupError, TypeError) as error:
            remedy = "Its command will write it again, from the store."
            raise ConfigError(f"Cannot read the run in {folder}: {error!r}. {remedy}") from error
        return run

    @property
    def provenance(self) -> Mapping[str, Any]:
        found: Mapping[str, Any] = self.summary["provenance"]
        return found

    @cached_property
    def scores(self) -> dict[str, float]:
        """By item, the mean over its scored repeats, on the headline's scale."""
        own = defaultdict(list)
        for item in self.items:
            if item["score"] is not None:
                own[item["id"]].append(item["score"])
        factor = 1.0
        if self.summary["headline"] == "mean":  # KOFFVQA's items go to 10, and its mean to 100
            factor = self.summary["bounds"]["high"] / max(map(int, self.summary["distribution"]))
        return {item_id: factor * fmean(scores) for item_id, scores in own.items()}


def find_runs(folders: Sequence[Path]) -> list[Path]:
    found: dict[Path, Path] = {}
    for given in folders:
        folder = given.expanduser()
        if not folder.is_dir():
            raise ConfigError(f"There is no folder {given}.")
        summaries = (path for path in folder.rglob("summary.json") if path.with_name("items.jsonl").is_file())
        runs = [path.parent for path in summaries if not _COPIES & set(path.relative_to(folder).parts)]
        if not runs:
            raise ConfigError(f"{given} holds no run: no folder with both summary.json and items.jsonl.")
        for run in sorted(runs, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(12), str(path))):
            found.setdefault(run.resolve(), run)
    return list(found.values())
