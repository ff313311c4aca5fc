"""Writing, finding and reading run folders."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, ValidationError

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import to_json, write_atomically
from vivid_exp.core.text import digest
from vivid_exp.data.spreadsheets import to_csv
from vivid_exp.results.agreement import CORRECTED, KeptRatings
from vivid_exp.results.migration import migrate
from vivid_exp.results.record import ONLY_IN_JSON, Record, to_table
from vivid_exp.results.summary import FORMAT, Summary
from vivid_exp.results.sweep_file import Sweep

AGREEMENT_FILE = "agreement.json"
_COPIES = {"mlruns", "mlartifacts"}  # MLflow keeps a run's files in these folders too.


def as_json(content: BaseModel) -> bytes:
    return to_json(content.model_dump(), indent=2) + b"\n"


@dataclass(frozen=True, eq=False)
class SavedRun:
    folder: Path
    summary: Summary
    records: Sequence[Record]

    def write(self, further_files: Mapping[str, bytes]) -> None:
        (self.folder / "summary.json").unlink(missing_ok=True)  # An older summary must never describe these records.
        lines = b"".join(to_json(record.to_line()) + b"\n" for record in self.records)
        self.summary.provenance.items_sha256 = hashlib.sha256(lines).hexdigest()
        write_atomically(self.folder / "items.jsonl", lines)
        write_atomically(self.folder / "items.csv", to_csv(to_table(self.records)))
        for name, content in further_files.items():
            write_atomically(self.folder / name, content)
        write_atomically(self.folder / "summary.json", as_json(self.summary))

    @classmethod
    def load(cls, folder: Path) -> "SavedRun":
        """The run, with any ratings that `agree` has kept beside it."""
        try:
            written = json.loads((folder / "summary.json").read_bytes())
            if written["format"] > FORMAT:
                raise ConfigError(f"{folder} was written by a later vivid-exp. Upgrade this one.")
            with (folder / "items.jsonl").open("rb") as file:
                lines = [{k: v for k, v in json.loads(line).items() if k not in ONLY_IN_JSON} for line in file]
            if len(lines) != written["counts"]["total"]:
                raise ValueError(f"items.jsonl has {len(lines)} of {written['counts']['total']} records")
            migrate(written, lines)
            summary = Summary.model_validate(written)
            run = cls(folder, summary, [Record.from_line(line, summary.inputs, summary.group_names) for line in lines])
            if (kept := folder / AGREEMENT_FILE).is_file():
                run = run.with_ratings(KeptRatings.model_validate(json.loads(kept.read_bytes())))
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            remedy = "Its command will write it again, from the store."
            raise ConfigError(f"Cannot read the run in {folder}: {_cause(error)}. {remedy}") from error
        return run

    def with_ratings(self, kept: KeptRatings) -> "SavedRun":
        if kept.items_sha256 != self.summary.provenance.items_sha256:  # They are an earlier run's, in this folder.
            return self
        own = {name: metric for name, metric in self.summary.metrics.items() if name not in CORRECTED}
        summary = self.summary.model_copy(update={"agreement": kept.agreement, "metrics": own | kept.metrics})
        records = [
            record.model_copy(update={"details": record.details | {"ratings": kept.ratings.get(record.key)}})
            for record in self.records
        ]
        return SavedRun(self.folder, summary, records)

    def cluster_of(self, record: Record) -> str:
        """This is equal for one item in any run, also where a rating sheet has given the item another id."""
        field = self.summary.cluster_field
        return str(record.inputs[field]) if field else digest(list(record.inputs.values()))

    @cached_property
    def answers_hash(self) -> str:
        return digest(sorted(record.key for record in self.records))

    @cached_property
    def scores(self) -> dict[str, float]:
        """Each item's mean over its scored repeats, on the headline's scale."""
        import pandas as pd

        scores = pd.Series([own.score for own in self.records], [own.id for own in self.records], float).dropna()
        return dict((self.summary.display_factor * scores.groupby(level=0, sort=False).mean()).items())


def _cause(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return repr(error)
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}"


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


def load_runs(folders: Sequence[Path]) -> list[SavedRun]:
    return list(map(SavedRun.load, find_runs(folders)))
