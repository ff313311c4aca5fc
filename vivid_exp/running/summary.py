"""From a run's trials to its records and its summary."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from vivid_exp.analysis.draws import with_ratings
from vivid_exp.core.transcripts import ReadAs
from vivid_exp.data.ratings import AGREEMENT_FILE, read_kept_ratings
from vivid_exp.models.costs import Usage
from vivid_exp.models.model import Model, Models
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.summary import Spending, Summary
from vivid_exp.results.tallies import is_complete, tally, tally_groups
from vivid_exp.running.cautions import cautions
from vivid_exp.running.provenance import provenance, run_name
from vivid_exp.tasks.task import Task, Trial


def summarise(
    task: Task,
    trials: Sequence[Trial],
    models: Models,
    folder: Path,
    started: str,
    stopped: str | None,
    warnings: Sequence[str],
) -> SavedRun:
    results = task.results(trials)
    records, declared, findings = results.records, results.declaration, results.findings
    whole = tally(records, declared)
    whole.metrics |= findings.metrics
    groups = tally_groups(records, declared, task.dataset.label_order)
    for (group, label), metrics in findings.group_metrics.items():
        groups[group][label].metrics |= metrics
    ways = Counter(record.read_as for record in records)
    first = trials[0].transcript.item
    summary = Summary(
        **dict(whole),
        **dict(declared),
        status="complete" if is_complete(records) else "incomplete",
        name=run_name(task, trials),
        inputs=list(first.fields),
        group_names=list(first.groups),
        spoken_inputs=sorted(first.spoken),
        groups=groups,
        tables=findings.tables,
        read_as={way: ways[way] for way in get_args(ReadAs)}
        if any(record.verdicts or record.read_as for record in records)
        else None,
        verdict=findings.verdict,
        stopped=stopped,
        errors=dict(Counter(record.error for record in records if record.error).most_common(5)),
        warnings=[
            *task.dataset.warnings,
            *warnings,
            *findings.warnings,
            *cautions(task.settings, trials, records, models),
        ],
        usage={role: _spending(model) for role, model in models.items()},
        provenance=provenance(task, declared, trials, models, started),
    )
    return _with_ratings(SavedRun(folder, summary, records), task)


def _with_ratings(run: SavedRun, task: Task) -> SavedRun:
    sheets, scale = task.dataset.sheets, run.summary.scale
    if not (sheets and scale):
        return run
    if sheets.rated or any(record.ratings for record in run.records):
        (run,) = with_ratings([run], sheets)
    if (kept := run.folder / AGREEMENT_FILE).is_file():  # The run was rated, and then resumed.
        (run,) = with_ratings([run], read_kept_ratings(kept, scale))
    if run.summary.agreement:
        run.summary.warnings += run.summary.agreement.warnings
    elif task.settings.task.ratings:
        run.summary.warnings.append("No answer that the judge scored is rated in task.ratings.")
    return run


def _spending(model: Model) -> Spending:
    probes = None if model.spent_on_probes == Usage() else model.spent_on_probes
    return Spending(now=model.spent_now, total=model.spent_in_total, probes=probes)
