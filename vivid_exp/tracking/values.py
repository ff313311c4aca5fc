"""A run's summary as MLflow's parameters and metrics."""

import json
import re
import unicodedata
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from vivid_exp.core.grader_view import CONVERSATION, messages_in
from vivid_exp.core.text import digest, printable
from vivid_exp.results.agreement import CORRECTED
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.summary import Summary
from vivid_exp.results.sweep_file import Sweep
from vivid_exp.scoring.record import Record, to_table
from vivid_exp.stats.estimates import Estimate, Metrics

if TYPE_CHECKING:
    from pandas import DataFrame

LONGEST_PARAMETER = 500
_LONGEST_NAME = 240
_ITEM, _REASONS = "item (id: input)", "judge's reasons"
_IN_THE_NAME = re.compile(
    r"(model|prompt|judge|experiment|task\.predictions|(judge\.)?model\.name|judge\.(strategy|aggregation)|.*\.label)="
)


def legal_name(name: str) -> str:
    """A name that MLflow takes on every system. Different names stay different."""
    parts = unicodedata.normalize("NFC", name).split("/")
    legal = "/".join(re.sub(r"[^\w. -]|^\.*$", "_", part) for part in parts)[:_LONGEST_NAME]
    return legal if legal == name else f"{legal}_{digest(name)[:6]}"


def milliseconds(moment: str) -> int:
    return int(datetime.fromisoformat(moment).timestamp() * 1000)


def step_of(summary: Summary) -> int | None:
    step: int | None = summary.provenance.settings["tracking"].get("step")
    return step


def dataset(summary: Summary) -> dict[str, str]:
    data = summary.provenance.data
    source = json.dumps({"uri": printable(data.path)})
    return {
        "name": printable(Path(data.path).name)[:_LONGEST_NAME],
        "digest": data.content_sha256[:12],
        "source_type": "local",
        "source": source,
        "profile": json.dumps({"num_rows": data.items}),
    }


def parameters(summary: Summary) -> dict[str, str]:
    """These are what a run is filtered by. Every setting is in the artifact summary.json."""
    provenance = summary.provenance
    params = provenance.model_dump(include={"task", "limit", "seed", "repeats"})
    params |= {"data": Path(provenance.data.path).name, "data.hash": provenance.data.content_sha256[:12]}
    params |= {f"task.{name}": value for name, value in provenance.options.items()}
    params |= {"judge": "none", "predictions": (provenance.predictions or {}).get("path")}
    for section, headline in (("model", "name"), ("prompt", "strategy"), ("judge", "name")):
        for name, value in (getattr(provenance, section) or {}).items():
            if name == "template_sha256":
                params[f"{section}.template"] = value[:12]
            elif name not in ("examples", "engine_versions"):
                params[section if name == headline else f"{section}.{name}"] = value
    params["judge.baseline"] = (provenance.baseline or {}).get("name")
    return {key: printable(_as_text(value)) for key, value in params.items() if value not in (None, [], "")}


def run_name(run: SavedRun, sweep: Sweep | None) -> str:
    """MLflow cuts long names. So in a sweep, the judge is named only where it varies, and so is any other setting."""
    asked, _, judge = run.summary.name.partition(", judge ")
    if judge and not judge.startswith("judge"):
        judge = f"judge {judge}"
    if not sweep:
        return ", ".join(filter(None, [asked, judge]))
    jobs = [job["overrides"] for job in sweep.content["jobs"]]
    overrides = jobs[[folder.resolve() for folder in sweep.job_folders()].index(run.folder.resolve())]
    apart = [override.lstrip("+") for override in overrides if not all(override in other for other in jobs)]
    names = [asked]
    names += [override.rpartition("/")[2] for override in apart if not _IN_THE_NAME.match(override)]
    if judge and any(override.startswith(("judge", "experiment")) for override in apart):
        names.append(judge)
    return ", ".join(names)


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(str, value))
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else str(value)


def metrics(summary: Summary) -> Iterator[tuple[str, float, int]]:
    """Each metric's name, value and step. A score of the user's gives way to any other metric of its name."""
    users = [name for name, metric in summary.definitions.items() if metric.code_sha256 and name in summary.metrics]
    found = list(_built_in_metrics(summary, {k: v for k, v in summary.metrics.items() if k not in users}))
    for name in users:
        taken = {key for key, _, _ in found}
        is_free = taken.isdisjoint([name, f"{name}_low", f"{name}_high"])
        found += _estimates("" if is_free else "scorer.", {name: summary.metrics[name]})
    if summary.estimate:  # The UI draws the metrics that have a folder before all the others.
        found.append((f"headline/{summary.headline}", summary.estimate.value, 0))
    for name, value, step in found:
        yield name, value, step if name == "share_by_score" else step_of(summary) or 0


def _built_in_metrics(summary: Summary, estimates: Metrics) -> Iterator[tuple[str, float, int]]:
    """The UI sorts by name, so the names are chosen to put the mean first."""
    yield from _estimates("", estimates)
    if summary.agreement:
        yield from _estimates("agreement.", summary.agreement.metrics)
        if summary.agreement.certifies is not None:
            yield "agreement.certifies", float(summary.agreement.certifies), 0
    yield from ((f"n_{name}", count, 0) for name, count in summary.counts)
    yield from ((f"n_{name}", count, 0) for name, count in summary.lapses.items() if name != "truncated")
    if summary.counts.scored:
        for point, count in summary.distribution.items():
            yield f"score_distribution.{point}", count, 0
            # With the score as the step, the UI draws several runs' distributions in one chart.
            yield "share_by_score", count / summary.counts.scored, round(float(point) * (100 if summary.step else 1))
    for group, members in summary.groups.items():
        for label, member in members.items():
            if headline := member.metrics.get(summary.headline):
                yield f"{group}.{label}", headline.value, 0
    for table, rows in summary.tables.items():
        for label, row in rows.items():
            for name, cell in row.items():
                if isinstance(cell, Estimate | float):  # Counts stay in the table's artifact.
                    yield f"{table}.{label}.{name}", cell.value if isinstance(cell, Estimate) else cell, 0
    for role, spending in summary.usage.items():
        yield f"usage.{role}_input_tokens", spending.total.input_tokens, 0
        yield f"usage.{role}_output_tokens", spending.total.output_tokens, 0
        for part, usage in spending:
            if usage and usage.usd is not None:
                yield f"usage.{role}_usd_{part}", usage.usd, 0


def of_ratings(summary: Summary) -> list[tuple[str, float, int]]:
    return [metric for metric in metrics(summary) if metric[0].startswith(("agreement.", *CORRECTED))]


def _estimates(prefix: str, given: Metrics) -> Iterator[tuple[str, float, int]]:
    for name, estimate in given.items():
        for part, value in estimate.model_dump().items():
            yield prefix + (name if part == "value" else f"{name}_{part}"), value, 0


def tables(run: SavedRun) -> Iterator[tuple[str, "DataFrame"]]:
    """Each table, with the name of its artifact."""
    import pandas as pd

    rows = [{k: printable(v) if isinstance(v, str) else v for k, v in row.items()} for row in to_table(run.records)]
    for row, record in zip(rows, run.whole_records(), strict=True):
        reasons = (
            f"[{verdict.about}]\n{verdict.reply}" if verdict.about else verdict.reply for verdict in record.verdicts
        )
        row |= {
            _ITEM: printable(_item_text(record, run)),
            _REASONS: printable("\n\n".join(reasons) or record.scorer_note or ""),
        }
    # Side by side, the UI makes one row of each text in the first column, and shows the second.
    columns = dict.fromkeys([_ITEM, "prediction", "score", _REASONS, *rows[0]])
    yield "items.json", pd.DataFrame(rows, columns=list(columns), dtype=object)
    for name, grid in run.summary.model_dump(include={"tables"})["tables"].items():
        yield f"{name}.json", pd.json_normalize([{name: printable(label), **row} for label, row in grid.items()])


def _item_text(record: Record, run: SavedRun) -> str:
    """A text that is the same in every run, and differs between items, turns and repeats."""
    repeat = f" (repeat {record.repeat + 1})" if record.repeat else ""
    asked = str(next(iter(run.data_of(record).values()), ""))
    if run.summary.spoken_inputs or record.turn:
        asked = messages_in(str(record.inputs[CONVERSATION]))[-1][1]
    return f"{record.unit}{repeat}: {asked}"
