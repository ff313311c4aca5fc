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

from vivid_exp.data.ratings import Ratings, answer_key
from vivid_exp.errors import ConfigError
from vivid_exp.report.folder import FORMAT, ONLY_IN_JSON, read_items
from vivid_exp.report.sweep_file import Sweep
from vivid_exp.stats.rated import CORRECTED, is_rated, score_factor
from vivid_exp.text import digest
from vivid_exp.types import ANSWERED, NO_ANSWER, Scale

AGREEMENT_FILE = "agreement.json"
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
            if (folder / AGREEMENT_FILE).is_file():
                run = run._with_ratings(json.loads((folder / AGREEMENT_FILE).read_bytes()))
        except (OSError, ValueError, LookupError, TypeError) as error:
            remedy = "Its command will write it again, from the store."
            raise ConfigError(f"Cannot read the run in {folder}: {error!r}. {remedy}") from error
        return run

    def _with_ratings(self, kept: Mapping[str, Any]) -> "SavedRun":
        if kept["items_sha256"] != self.provenance["items_sha256"]:  # of an earlier run in this folder
            return self
        own = {name: metric for name, metric in self.summary["metrics"].items() if name not in CORRECTED}
        summary = {**self.summary, "agreement": kept["agreement"], "metrics": own | kept["metrics"]}
        items = [{**item, "ratings": kept["ratings"].get(self.key_of(item))} for item in self.items]
        return SavedRun(self.folder, summary, items)

    @cached_property
    def fields(self) -> list[str]:
        """The roles of the items' own texts."""
        keys = list(self.items[0])
        return keys[keys.index("score") + 1 : keys.index("prediction")]

    @property
    def scale(self) -> Scale:
        points = list(map(int, self.summary["distribution"]))
        return Scale(min(points), max(points))

    @property
    def rateable(self) -> list[Mapping[str, Any]]:
        """Not those that get the lowest score by rule."""
        return [item for item in self.items if item["answer_status"] in ANSWERED and item["status"] not in NO_ANSWER]

    def key_of(self, item: Mapping[str, Any]) -> str:
        return answer_key(item["id"], (item[role] for role in self.fields), item["prediction"] or "")

    def cluster_of(self, item: Mapping[str, Any]) -> str:
        """Equal for one item in any run, also where a sheet has given it another id."""
        return str(
            item["article"] if self.summary["headline"] == "kendall" else digest([item[role] for role in self.fields])
        )

    @cached_property
    def answers_hash(self) -> str:
        return digest(sorted(map(self.key_of, self.items)))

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
        factor = score_factor(self.summary)
        return {item_id: factor * fmean(scores) for item_id, scores in own.items()}


def rated_answers(runs: Sequence[SavedRun], more: Ratings | None = None) -> list[dict[str, Any]]:
    """The scored records that people have rated, with an answer that several runs gave counted once."""
    found: dict[str, dict[str, Any]] = {}
    for run in runs:
        for item in run.items:
            own = {"people": item["human"]} if run.summary["headline"] == "kendall" else item.get("ratings")
            if own or more:
                key = run.key_of(item)
                record = {**item, "key": key, "cluster": run.cluster_of(item), "ratings": (more or {}).get(key, own)}
                if is_rated(record):
                    found.setdefault(key, record)
    return list(found.values())


def find_runs(folders: Sequence[Path]) -> list[Path]:
    found: dict[Path, Path] = {}
    for given in folders:
        folder = given.expanduser()
        if not folder.is_dir():
            raise ConfigError(f"There is no folder {given}.")
        summaries = (path for path in folder.rglob("summary.json") if path.with_name("items.jsonl").is_file())
        runs = [path.parent for path in summaries if not _COPIES & set(path.relative_to(folder).parts)]
        runs = [run for run in runs if not (sweep := Sweep.at(run.parent)) or sweep.holds(run)]
        if not runs:
            raise ConfigError(f"{given} holds no run: no folder with both summary.json and items.jsonl.")
        for run in sorted(runs, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(12), str(path))):
            found.setdefault(run.resolve(), run)
    return list(found.values())
