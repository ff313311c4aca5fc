"""Giving runs their ratings, and finding which of those are a random sample, as a correction needs."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from vivid_exp.analysis.conditions import comparable_sets
from vivid_exp.analysis.people import against_people, corrected_metrics, is_judged, rated_answers
from vivid_exp.core.text import digest
from vivid_exp.data.ratings import Draw, Sheets, text_key
from vivid_exp.results.agreement import CORRECTED
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.scoring.record import Record
from vivid_exp.stats.raters import p_skipped_at_random

_COVERED = 0.95  # A sheet needs only this share of its draw, because a rater may have deleted a few rows.
# Below these p values, rows were not left blank at random. A table's is lower, since the user has chosen its rows.
_SKIPPED_ON_A_SHEET, _SKIPPED_IN_A_TABLE = 0.03, 0.001


def place_in_draw(run: SavedRun, record: Record, draw: Draw) -> tuple[int, str]:
    """All runs' answers to one item have one place, and each item's first repeat comes before any second one."""
    if not draw.by_item:
        return 0, digest([draw.seed, record.key])
    return record.repeat, digest([draw.seed, text_key(map(str, run.data_of(record).values()), ""), record.turn])


def with_ratings(runs: Sequence[SavedRun], sheets: Sheets) -> list[SavedRun]:
    """A rating belongs to its answer in any run. An answer that the sheets do not list keeps its earlier ones."""
    listed = sheets.listed
    earlier = {
        record.key: record for run in runs for record in run.records if record.ratings and record.key not in listed
    }
    found: dict[SavedRun, SavedRun] = {}
    for members in comparable_sets(runs):
        rated = [_attach_ratings(run, sheets, listed, earlier) for run in members]
        on_sheets = bool(sheets.draws or sheets.drawn_by_answers)
        warning = _skipping_warning_of([record for run in rated for record in run.records], on_sheets)
        found |= {run: _with_agreement(rated_run, warning) for run, rated_run in zip(members, rated, strict=True)}
    return [found[run] for run in runs]


def _attach_ratings(run: SavedRun, sheets: Sheets, listed: set[str], earlier: dict[str, Record]) -> SavedRun:
    drawn = _drawn_places(run, sheets, listed | earlier.keys(), sheets.ratings.keys() | earlier.keys())
    records = []
    for place, record in enumerate(run.records):
        ratings = comments = None
        if record.key in earlier:
            source = record if record.ratings else earlier[record.key]
            ratings, comments = source.ratings, source.rater_comments
        ratings = sheets.ratings.get(record.key, ratings)
        comments = sheets.comments.get(record.key, comments)
        was_drawn = record.key not in listed and bool(record.drawn_at_random)
        records.append(record.rated(ratings if record.is_rateable else None, comments, was_drawn or place in drawn))
    return replace(run, records=records)


def _drawn_places(run: SavedRun, sheets: Sheets, listed: Collection[str], rated: Collection[str]) -> set[int]:
    """The places of the records that a sheet drew from this run, down to the last one that is rated.

    A sheet from another run holds only the answers that both gave, which are often the easy ones. A sheet from this
    run holds all its answers between two places in the draw.
    """
    found = set(sheets.drawn_by_answers.get(run.answers_in_order_hash, ()))
    keys = {number: record.key for number, record in enumerate(run.records) if record.is_rateable}
    for draw in {draw for draw, _ in sheets.draws}:
        places = {number: place_in_draw(run, run.records[number], draw) for number in keys}
        first = {keys[number]: places[number] for number in sorted(keys, key=places.__getitem__, reverse=True)}
        for sheets_draw, sheets_keys in sheets.draws:
            if sheets_draw != draw:
                continue
            on_sheet = sheets_keys & first.keys()
            filled = [first[key] for key in on_sheet if key in rated]
            if not filled:
                continue
            start, end = min(first[key] for key in on_sheet), max(filled)
            due = {number for number, place in places.items() if start <= place <= end}
            if sum(keys[number] in listed for number in due) >= _COVERED * len(due):
                found |= due
    return found


def _skipping_warning_of(records: Sequence[Record], on_sheets: bool) -> str | None:
    due = {record.key: record for record in records if is_judged(record) and (record.drawn_at_random or not on_sheets)}
    rated = [record.score or 0 for record in due.values() if record.ratings]
    skipped = [record.score or 0 for record in due.values() if not record.ratings]
    return skipping_warning(rated, skipped, on_sheets)


def skipping_warning(rated: Sequence[float], skipped: Sequence[float], on_sheets: bool) -> str | None:
    """The arguments are the judge's scores of the answers that people rated, and of those that they passed over."""
    p = p_skipped_at_random(rated, skipped)
    if p >= (_SKIPPED_ON_A_SHEET if on_sheets else _SKIPPED_IN_A_TABLE):
        return None
    return (
        f"The raters skipped {len(skipped)} answers, and not at random: the judge scored them unlike the {len(rated)} "
        f"that are rated (p = {p:.1g}). So the agreement may be flattered, and no correction is given. "
        "Have those rated."
    )


def _with_agreement(run: SavedRun, warning: str | None) -> SavedRun:
    if warning:  # The ratings are then no random sample.
        run = replace(
            run, records=[record.rated(record.ratings, record.rater_comments, False) for record in run.records]
        )
    summary = run.summary
    rated = rated_answers([run])
    if agreement := against_people(list(rated.values()), summary.display_factor):
        drawn = {record.key for record in run.records if record.drawn_at_random}
        strays = len(rated.keys() - drawn)
        if not warning and strays > len(rated) / 2:
            warning = (
                f"{strays} of the {len(rated)} rated answers correct nothing: they were not drawn at random from this "
                "run, or rows were deleted from their sheet."
            )
        agreement.warnings = [warning] if warning else []
    metrics = {name: metric for name, metric in summary.metrics.items() if name not in CORRECTED} | corrected_metrics(
        run
    )
    return replace(run, summary=summary.model_copy(update={"agreement": agreement, "metrics": metrics}))
