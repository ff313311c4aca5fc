"""Drawing a sample of answers for people to rate, blind to the model and to the judge."""

from collections.abc import Sequence
from dataclasses import dataclass

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.transcripts import Scale
from vivid_exp.data.ratings import place_in_draw, sheet_id
from vivid_exp.data.spreadsheets import Rows
from vivid_exp.results.saved_run import SavedRun


@dataclass(frozen=True)
class RatingSheet:
    rows: Rows
    answers: int  # The rows were drawn from this many different answers.
    scale: Scale
    guide: str


def draw_sheet(runs: Sequence[SavedRun], size: int, seed: int) -> RatingSheet:
    if other := next((run for run in runs if run.summary.provenance.guide is None), None):
        task = other.summary.provenance.task
        raise ConfigError(f"{other.folder} is a run of {task}, which has no answers for people to rate.")
    first = runs[0].summary
    if (
        not first.scale
        or len({(run.summary.provenance.task, run.summary.scale, *run.summary.inputs) for run in runs}) > 1
    ):
        raise ConfigError("One sheet has one task and one scale. Make a sheet for each task's runs.")
    answers = {record.key: record for run in runs for record in run.records if record.is_rateable}
    if not answers:
        raise ConfigError("These runs have no answer to rate.")
    # The rows stay in the order of the draw, so that those above any line are a random sample too.
    drawn = sorted(answers, key=lambda key: place_in_draw(key, seed))[:size]
    blanks = {"score": None, "comment": None}
    rows = [
        {"id": sheet_id(key, seed), **answers[key].inputs, "prediction": answers[key].prediction, **blanks}
        for key in drawn
    ]
    return RatingSheet(rows, len(answers), first.scale, str(first.provenance.guide))
