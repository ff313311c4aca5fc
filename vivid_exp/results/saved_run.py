"""Writing, finding and reading run folders."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel, ValidationError

from vivid_exp.core.files import to_json
from vivid_exp.core.grader_view import BASELINE, BASELINE_CONVERSATION, CONVERSATION
from vivid_exp.core.text import digest
from vivid_exp.data.ratings import AGREEMENT_FILE, STAMP_LENGTH
from vivid_exp.data.run_files import ITEMS_FILE, SUMMARY_FILE, damaged, read_run
from vivid_exp.data.spreadsheets import to_csv
from vivid_exp.results.agreement import CORRECTED, KeptRatings
from vivid_exp.results.discovery import find_runs
from vivid_exp.results.fingerprints import Fingerprints, without
from vivid_exp.results.manifest import Manifest
from vivid_exp.results.migration import migrate, migrate_ratings, needs_migration
from vivid_exp.results.summary import Summary
from vivid_exp.scoring.record import ONLY_IN_JSON, Record, SavedVerdict, to_table


def as_json(content: BaseModel) -> bytes:
    return to_json(content.model_dump(), indent=2) + b"\n"


@dataclass(frozen=True, eq=False)
class SavedRun:
    folder: Path
    summary: Summary
    records: Sequence[Record]
    # A run that was loaded from its folder leaves these files on the disk.
    further_files: Mapping[str, bytes] = field(default_factory=dict)
    is_written: bool = True

    def write(self) -> None:
        lines = b"".join(to_json(record.to_line()) + b"\n" for record in self.records)
        self.summary.provenance.items_sha256 = hashlib.sha256(lines).hexdigest()
        files = {ITEMS_FILE: lines, "items.csv": to_csv(to_table(self.records)), **self.further_files}
        manifest = Manifest(self.folder)
        manifest.require_free([*files, SUMMARY_FILE])
        manifest.remove([SUMMARY_FILE])  # An older summary must never describe these records.
        manifest.write(files | {SUMMARY_FILE: as_json(self.summary)})

    @classmethod
    def load(cls, folder: Path) -> "SavedRun":
        """The run, with any ratings that `agree` has kept beside it."""
        written, texts = read_run(folder)
        try:
            lines = [{k: v for k, v in json.loads(line).items() if k not in ONLY_IN_JSON} for line in texts]
            migrate(folder, written, lines)
            summary = Summary.model_validate(written)
            run = cls(folder, summary, [Record.from_line(line, summary.inputs, summary.group_names) for line in lines])
            kept = folder / AGREEMENT_FILE
            if kept.is_file():
                ratings = json.loads(kept.read_bytes())
                migrate_ratings(ratings, run.records)
                run = run.with_ratings(KeptRatings.model_validate(ratings))
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise damaged(folder, _cause(error)) from error
        return run

    def whole_records(self) -> Iterator[Record]:
        """The records with their prompts and all their verdicts, which `load` leaves on the disk."""
        lines = map(json.loads, read_run(self.folder)[1])
        for record in self.records:  # These may be only some of the file's, but they are in its order.
            line = next(line for line in lines if line["id"] == record.id)
            changes = {name: line[name] for name in ONLY_IN_JSON if name in line and name not in record.inputs}
            changes["verdicts"] = list(map(SavedVerdict.model_validate, line["verdicts"]))
            yield record.model_copy(update=changes)

    def with_ratings(self, kept: KeptRatings) -> "SavedRun":
        if (
            kept.items_sha256 != self.summary.provenance.items_sha256
        ):  # The ratings are of an earlier run in this folder.
            return self
        metrics = {name: metric for name, metric in self.summary.metrics.items() if name not in CORRECTED}
        summary = self.summary.model_copy(update={"agreement": kept.agreement, "metrics": metrics | kept.metrics})
        drawn = set(kept.drawn)
        records = [record.rated(kept.of(record.key), place in drawn) for place, record in enumerate(self.records)]
        return SavedRun(self.folder, summary, records)

    def on_metric(self, name: str) -> "SavedRun":
        """The run as if this metric were its headline, so that it is tested in the same way."""
        if name == self.summary.headline:
            return self
        return SavedRun(self.folder, self.summary.model_copy(update={"headline": name}), self.records)

    @property
    def fingerprints(self) -> Fingerprints:
        return self.summary.provenance.fingerprints

    @cached_property
    def judge_stamp(self) -> str:
        """A short name for the judge, which a sheet's ids carry. Where and when it was served is no part of it."""
        parts = without(self.fingerprints.judge, ("model.base_url", "model.version", "model.snapshot"))
        return digest(parts)[:STAMP_LENGTH]

    def cluster_of(self, record: Record) -> str:
        """The record's cluster, under a name that is the same in every run, even if the item's id is not."""
        if role := self.summary.cluster_field:
            return str(record.inputs[role])
        if declared := record.cluster or (record.id if record.turn else None):
            return str(declared)
        return digest(list(self.data_of(record).values()))

    def data_of(self, record: Record) -> dict[str, str | float]:
        """The record's inputs without those that its run has added."""
        added = []
        if self.summary.spoken_inputs or record.turn:
            added.append(CONVERSATION)
        if self.summary.of_pairs:
            added += [BASELINE, BASELINE_CONVERSATION]
        return {role: text for role, text in record.inputs.items() if role not in added}

    @cached_property
    def answers_hash(self) -> str:
        return digest(sorted(record.key for record in self.records))

    @property
    def answers_in_order_hash(self) -> str:
        return digest([record.key for record in self.records])

    @cached_property
    def clusters(self) -> dict[str, str]:
        """Each unit's cluster. Units that are alike but have ids of their own are independent draws."""
        return {record.unit: self.summary.cluster_of(record) for record in self.records}

    @property
    def left_out(self) -> set[str]:
        """The units to which a function of the user's has given None as the headline."""
        if not self.summary.has_left_answers_out:
            return set()
        return self.clusters.keys() - self.scores.keys()

    @cached_property
    def scored_items(self) -> int:
        """An item's repeats and turns count once."""
        return len({record.id for record in self.records if record.is_scored or record.metrics})

    @cached_property
    def scored_items_by_label(self) -> Counter[tuple[str, str]]:
        """The keys are a group and one of its labels."""
        scored = (record for record in self.records if record.is_scored or record.metrics)
        members = {
            (group, label, record.id)
            for record in scored
            for group, labels in record.labels.items()
            for label in labels
        }
        return Counter((group, label) for group, label, _ in members)

    @cached_property
    def scores(self) -> dict[str, float]:
        """Each unit's mean over its scored repeats, on the headline's scale."""
        metric = self.summary.definitions[self.summary.headline]
        factor = self.summary.display_factor
        by_unit = defaultdict(list)
        for record in self.records:
            value = metric.value(record)
            if value is not None:
                by_unit[record.unit].append(value)
        return {unit: factor * fmean(values) for unit, values in by_unit.items()}


def _cause(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return repr(error)
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}"


def load_summary(folder: Path) -> Summary:
    """A run's summary. The records are checked against their hash, but parsed only for a migration."""
    written, _ = read_run(folder)
    if needs_migration(written):
        return SavedRun.load(folder).summary
    try:
        return Summary.model_validate(written)
    except ValidationError as error:
        raise damaged(folder, _cause(error)) from error


def load_runs(folders: Sequence[Path]) -> list[SavedRun]:
    return list(map(SavedRun.load, find_runs(folders)))
