"""From a run's transcripts to its records and its summary."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import get_args

from vivid_exp.analysis.people import against_people, corrected_metrics, rated_records
from vivid_exp.core.transcripts import ANSWERED, NO_ANSWER, ReadAs, Scale, Status, Transcript
from vivid_exp.models.model import Models
from vivid_exp.results.record import Record
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.summary import Counts, Spending, Summary, Tally
from vivid_exp.running.cautions import cautions
from vivid_exp.running.provenance import provenance, run_name
from vivid_exp.scoring.scorer import Bounds, Scorer
from vivid_exp.tasks.task import Task


def summarise(
    task: Task, transcripts: Sequence[Transcript], models: Models, folder: Path, started: str, stopped: str | None
) -> SavedRun:
    scorer, first = task.scorer, transcripts[0].item
    for transcript in transcripts:
        if (
            transcript.status is Status.PENDING
            and transcript.answer
            and (transcript.is_scored or not scorer.gives_scores)
        ):
            transcript.status = transcript.answer.status
    whole, findings = tally(transcripts, scorer), scorer.findings(transcripts)
    whole.metrics |= findings.metrics
    ways = Counter(transcript.read_as for transcript in transcripts)
    summary = Summary(
        **dict(whole),
        **dict(scorer.declaration()),
        status="complete" if is_complete(transcripts) else "incomplete",
        name=run_name(task, transcripts),
        inputs=list(first.fields),
        group_names=list(first.groups),
        groups=tally_groups(transcripts, task),
        tables=findings.tables,
        read_as={way: ways[way] for way in get_args(ReadAs)} if any(own.verdicts for own in transcripts) else None,
        verdict=findings.verdict,
        stopped=stopped,
        errors=dict(Counter(transcript.error for transcript in transcripts if transcript.error).most_common(5)),
        warnings=[*task.warnings, *findings.warnings, *cautions(task.settings, transcripts, models)],
        usage={role: Spending(now=model.spent_now, total=model.spent_in_total) for role, model in models.items()},
        provenance=provenance(task, transcripts, models, started),
    )
    run = SavedRun(folder, summary, Record.of_all(transcripts))
    summary.agreement = against_people(rated_records(run.records))
    if summary.agreement:
        summary.metrics |= corrected_metrics(run)
    elif task.settings.task.ratings and scorer.scores_saved_answers:
        summary.warnings.append("No answer that the judge scored is rated in task.ratings.")
    return run


def is_complete(transcripts: Sequence[Transcript]) -> bool:
    return all(transcript.status in ANSWERED | NO_ANSWER for transcript in transcripts)


def tally(transcripts: Sequence[Transcript], scorer: Scorer) -> Tally:
    declared, scored = scorer.declaration(), [transcript for transcript in transcripts if transcript.is_scored]
    truncated = sum(bool(own.answer and own.answer.status is Status.TRUNCATED) for own in transcripts)
    found = Tally(
        counts=Counts(
            total=len(transcripts), scored=len(scored), unscored=len(transcripts) - len(scored), truncated=truncated
        ),
        statuses=dict(Counter(transcript.status.value for transcript in transcripts).most_common()),
        metrics=scorer.metrics(scored) if scored else {},
        distribution=distribution(scored, declared.scale) if declared.scale else {},
    )
    if declared.scale and declared.statistic == "mean" and not is_complete(transcripts):
        low, high = (
            declared.display_factor * fmean(end if own.score is None else own.score for own in transcripts)
            for end in (declared.scale.low, declared.scale.high)
        )
        found.mean_range = Bounds(low=low, high=high)
    return found


def distribution(scored: Sequence[Transcript], scale: Scale) -> dict[str, int]:
    """Each score counts at its nearest point, and a scale to 100 is counted in tens."""
    points = sorted({*scale.points[:: math.ceil((scale.high - scale.low) / 10)], scale.high})
    counts = Counter[int]()
    for score, count in Counter(own.score for own in scored if own.score is not None).items():
        counts[min(points, key=lambda point: (abs(point - score), -point))] += count
    return {str(point): counts[point] for point in points}


def tally_groups(transcripts: Sequence[Transcript], task: Task) -> dict[str, dict[str, Tally]]:
    """An item counts in every group that it has a label of."""
    import pandas as pd

    found = {}
    for group in transcripts[0].item.groups:
        labels = pd.Series([transcript.item.groups[group] for transcript in transcripts]).explode().dropna()
        if places := labels.groupby(labels).groups:
            found[group] = {
                label: tally([transcripts[place] for place in places[label]], task.scorer).model_copy(
                    update={"n": len(places[label])}
                )
                for label in task.in_order(group, list(places))
            }
    return found
