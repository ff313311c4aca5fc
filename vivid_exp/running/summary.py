"""From a run's transcripts to its records and its summary."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from vivid_exp.analysis.draws import with_ratings
from vivid_exp.core.transcripts import ReadAs, Status, Transcript
from vivid_exp.data.ratings import AGREEMENT_FILE, read_kept_ratings
from vivid_exp.models.costs import Usage
from vivid_exp.models.model import Model, Models
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.summary import Spending, Summary
from vivid_exp.results.tallies import is_complete, tally, tally_groups
from vivid_exp.running.cautions import cautions
from vivid_exp.running.provenance import provenance, run_name
from vivid_exp.scoring.record import Record
from vivid_exp.tasks.task import Task


def summarise(
    task: Task, transcripts: Sequence[Transcript], models: Models, folder: Path, started: str, stopped: str | None
) -> SavedRun:
    scorer, declared, first = task.scorer, task.scorer.declaration(), transcripts[0].item
    for transcript in transcripts:
        if (
            transcript.status is Status.PENDING
            and transcript.answer
            and (transcript.is_scored or not scorer.gives_scores)
        ):
            transcript.status = transcript.answer.status
    whole, findings = tally(transcripts, declared, scorer.metrics), scorer.findings(transcripts)
    whole.metrics |= findings.metrics
    ways = Counter(transcript.read_as for transcript in transcripts)
    summary = Summary(
        **dict(whole),
        **dict(declared),
        status="complete" if is_complete(transcripts) else "incomplete",
        name=run_name(task, transcripts),
        inputs=list(first.fields),
        group_names=list(first.groups),
        spoken_inputs=sorted(first.spoken),
        groups=tally_groups(transcripts, declared, scorer.metrics, task.in_order),
        tables=findings.tables,
        read_as={way: ways[way] for way in get_args(ReadAs)} if any(own.verdicts for own in transcripts) else None,
        verdict=findings.verdict,
        stopped=stopped,
        errors=dict(Counter(transcript.error for transcript in transcripts if transcript.error).most_common(5)),
        warnings=[*task.warnings, *findings.warnings, *cautions(task.settings, transcripts, models)],
        usage={role: _spending(model) for role, model in models.items()},
        provenance=provenance(task, transcripts, models, started),
    )
    run = SavedRun(folder, summary, Record.of_all(transcripts))
    if task.sheets and (task.sheets.ratings or any(record.ratings for record in run.records)):
        (run,) = with_ratings([run], task.sheets)
    if task.sheets and declared.scale and (kept := folder / AGREEMENT_FILE).is_file():  # It was rated, then resumed.
        (run,) = with_ratings([run], read_kept_ratings(kept, declared.scale))
    run.summary.warnings += run.summary.agreement.warnings if run.summary.agreement else []
    if task.settings.task.ratings and scorer.scores_saved_answers and not run.summary.agreement:
        run.summary.warnings.append("No answer that the judge scored is rated in task.ratings.")
    return run


def _spending(model: Model) -> Spending:
    probes = None if model.spent_on_probes == Usage() else model.spent_on_probes
    return Spending(now=model.spent_now, total=model.spent_in_total, probes=probes)
