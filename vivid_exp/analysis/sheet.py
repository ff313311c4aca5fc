"""Drawing a sample of answers for people to rate, blind to the model and to the judge."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from statistics import median, pstdev

from vivid_exp.analysis.draws import place_in_draw
from vivid_exp.analysis.labels import rubric_names
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.grader_view import shown_fields, shown_pair
from vivid_exp.core.transcripts import Scale
from vivid_exp.data.ratings import Draw, find_sheets, is_shown_first, read_sheets
from vivid_exp.data.spreadsheets import Rows
from vivid_exp.data.tables import Layout
from vivid_exp.results.numbers import number_text
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.summary import Summary
from vivid_exp.scoring.record import Record
from vivid_exp.stats.corrected import FEWEST_RATED

_MARGIN = 1.96  # A 95% interval reaches this many standard errors to each side.
_DETECTABLE = 2.8  # A difference of this many standard errors is found 4 times in 5.


@dataclass(frozen=True)
class RatingSheet:
    rows: Rows
    answers: int  # The rows were drawn from this many different answers.
    scale: Scale | None  # A sheet of pairs has none.
    guide: str
    outlook: str  # This says what the ratings will be able to show.


def draw_sheet(runs: Sequence[SavedRun], size: int, seed: int, exclude: Sequence[Path] = ()) -> RatingSheet:
    """Items are drawn, each with the answers of all the runs, so that the runs can be compared on the same ones."""
    if size < 1 or seed < 0:
        raise ConfigError("--n must be at least 1, and --seed at least 0.")
    first = runs[0].summary
    scale = _common_scale(runs)
    draw = Draw(seed)
    answers: dict[str, tuple[tuple[int, str], Record]] = {}
    for run in runs:
        for record in run.records:
            if not record.is_rateable:
                continue
            place = place_in_draw(run, record, draw)
            if record.key not in answers or place < answers[record.key][0]:
                answers[record.key] = (place, record)
    done = read_sheets(find_sheets(exclude), scale, Layout.for_command((), None), first.of_pairs).listed
    done |= {record.key for run in runs for record in run.records if record.ratings}
    # The rows stay in the order of the draw, so that those above any line are a random sample too.
    drawn = sorted(answers.keys() - done, key=lambda key: (answers[key][0], key))[:size]
    if not drawn:
        raise ConfigError(
            "These runs have no answer left to rate." if answers else "These runs have no answer to rate."
        )
    rows = [
        {"id": draw.id_of(key), **_columns_for_raters(answers[key][1], first), "score": None, "comment": None}
        for key in drawn
    ]
    reached = {record.unit for place, record in answers.values() if place <= answers[drawn[-1]][0]}
    outlook = _outlook(runs, len(reached), len(drawn))
    return RatingSheet(rows, len(answers), None if first.of_pairs else scale, str(first.provenance.guide), outlook)


def _common_scale(runs: Sequence[SavedRun]) -> Scale:
    if other := next((run for run in runs if run.summary.provenance.guide is None), None):
        task = other.summary.provenance.task
        raise ConfigError(f"{other.folder} is a run of {task}, which has no answers for people to rate.")
    scale = runs[0].summary.scale
    if not scale or len({(run.summary.provenance.task, run.summary.scale, *run.summary.inputs) for run in runs}) > 1:
        raise ConfigError("One sheet has one task and one scale. Make a sheet for each task's runs.")
    by_guide = {run.summary.provenance.guide: run for run in runs}
    if len(by_guide) > 1:
        examples = list(by_guide.values())
        found = "; ".join(f"{name} in {run.folder}" for name, run in zip(rubric_names(examples), examples, strict=True))
        raise ConfigError(
            f"These runs have {len(examples)} rubrics, and a sheet has one: {found}. Pass the runs of one."
        )
    return scale


def _columns_for_raters(record: Record, summary: Summary) -> dict[str, object]:
    fields = shown_fields({role: str(text) for role, text in record.inputs.items()}, summary.spoken_inputs)
    if not summary.of_pairs:
        return {**fields, "prediction": record.prediction}
    shared, first, second = shown_pair(fields, record.prediction or "")
    if not is_shown_first(record.key):
        first, second = second, first
    return {**shared, "answer_a": first, "answer_b": second}


def _outlook(runs: Sequence[SavedRun], items: int, rows: int) -> str:
    """What the ratings will be able to show. People's scores are taken to vary as much as the judge's."""
    scored = [run.scores for run in runs if run.scores]
    bounds = runs[0].summary.bounds
    reach = f"The ratings will cover {items} items"
    if len(runs) > 1:
        reach += f", each in all {len(runs)} runs"
    if items < FEWEST_RATED:
        return f"{reach}, and a correction needs {FEWEST_RATED}. For 30, draw -n {math.ceil(30 * rows / items)}."
    if not scored:
        return f"{reach}."
    margin = _MARGIN * median(pstdev(scores.values()) for scores in scored) / math.sqrt(items)
    shows = f"a mean to within about {number_text(margin, bounds)}"
    gaps = [[a[unit] - b[unit] for unit in a.keys() & b.keys()] for a, b in combinations(scored[:20], 2)]
    if spreads := [pstdev(of_pair) for of_pair in gaps if of_pair]:
        smallest = number_text(_DETECTABLE * median(spreads) / math.sqrt(items), bounds)
        shows += f", and a difference of about {smallest} between two runs"
    return f"{reach}. They can show {shows}; less where the judge agrees well. Four times the items halve that."
