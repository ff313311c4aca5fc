"""Giving runs their ratings, and finding which of those are a random sample, as a correction needs."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from vivid_exp.analysis.conditions import comparable_sets
from vivid_exp.analysis.corrections import fits_of
from vivid_exp.analysis.people import against_people, collected, is_judged, rated_answers, ratings_in
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.progress import with_progress
from vivid_exp.core.text import digest
from vivid_exp.data.ratings import Draw, Rating, Rounds, Sheets, text_key
from vivid_exp.results.agreement import CORRECTED
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.scoring.record import Record
from vivid_exp.stats.corrected import FEWEST_RATED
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
    earlier, listed = ratings_in(runs), sheets.listed
    kept = {key: rating for key, rating in earlier.items() if key not in listed}
    before = collected(runs)
    how = Rounds(
        rounds=max(1, max(before.rounds, sheets.collected.rounds) + _new_rounds(sheets, earlier)),
        named_raters=sorted({*before.named_raters, *sheets.collected.named_raters}),
    )
    _refuse_shuffled_rows(runs, sheets)
    staying = _staying_raters(sheets, earlier, before.named_raters)
    joined = {key: sheets.ratings[key].joined_by(earlier[key], staying) for key in listed & earlier.keys()}
    sheets = replace(sheets, ratings=sheets.ratings | joined)
    found: dict[SavedRun, SavedRun] = {}
    for members in comparable_sets(runs):
        rated = [_attach_ratings(run, sheets, kept) for run in members]
        on_sheets = bool(sheets.draws or sheets.drawn_by_answers)
        warning = _skipping_warning_of([record for run in rated for record in run.records], on_sheets)
        rated = [_with_agreement(run, how, warning) for run in with_progress(rated, "Agreement by run")]
        for fit in fits_of(rated):
            for run in fit.runs:
                run.summary.metrics |= fit.metrics(run)
        found |= zip(members, rated, strict=True)
    return [found[run] for run in runs]


def _refuse_shuffled_rows(runs: Sequence[SavedRun], sheets: Sheets) -> None:
    """A rater who sorts one column alone rates other answers than the ids name. Garbled text is no sign of that."""
    answers = {record.key: text_key((), record.prediction or "") for run in runs for record in run.records}
    known, rated = set(answers.values()), sheets.rated & answers.keys()
    shown = {key: text_key((), text) for key, text in sheets.shown.items() if text and key in rated}
    moved = [key for key, text in shown.items() if text != answers[key] and text in known]
    if len(moved) > 2:
        raise ConfigError(
            f"{len(moved)} rated rows show another answer than their id names, as {moved[0]} does. One column may have "
            "been sorted without the others. Put each id back beside its answer."
        )


def _staying_raters(sheets: Sheets, earlier: Mapping[str, Rating], named: Collection[str]) -> set[str]:
    """The raters whose earlier ratings stay, where the sheets list the same answers and give none of theirs.

    Sheets come back one by one. But an unnamed one may be any unnamed rater's, and a rater may have been renamed.
    """
    scores: dict[str, dict[str, float]] = defaultdict(dict)
    for key, rating in earlier.items():
        for rater, score in rating.scores.items():
            scores[rater][key] = score

    def is_renamed(rater: str) -> bool:
        return len(scores[rater]) >= FEWEST_RATED and any(
            all(
                key in sheets.ratings and sheets.ratings[key].scores.get(name) == score
                for key, score in scores[rater].items()
            )
            for name in sheets.raters - scores.keys()
        )

    all_are_named = sheets.raters <= set(sheets.collected.named_raters)
    return {rater for rater in scores if (rater in named or all_are_named) and not is_renamed(rater)}


def _new_rounds(sheets: Sheets, earlier: Mapping[str, Rating]) -> int:
    """A draw is a round when it is first rated, and again each time that one of its raters has gone on."""

    def pairs(ratings: Mapping[str, Rating], keys: Collection[str]) -> set[tuple[str, str]]:
        return {(key, rater) for key in keys if key in ratings for rater in ratings[key].scores}

    count = 0
    for keys in sheets.rounds:
        old = pairs(earlier, keys)
        adding = {rater for _, rater in pairs(sheets.ratings, keys) - old}
        count += bool(adding & {rater for _, rater in old} if old else adding)
    return count


def _attach_ratings(run: SavedRun, sheets: Sheets, kept: Mapping[str, Rating]) -> SavedRun:
    listed = sheets.listed
    drawn = _drawn_places(run, sheets, listed | kept.keys(), sheets.rated | kept.keys())
    records = []
    for place, record in enumerate(run.records):
        rating = Rating()
        if record.key in sheets.ratings:
            rating = sheets.ratings[record.key]
        elif record.key in kept:
            rating = record.rating if record.ratings else kept[record.key]
        was_drawn = record.key not in listed and bool(record.drawn_at_random)
        records.append(record.rated(rating if record.is_rateable else Rating(), was_drawn or place in drawn))
    return replace(run, records=records)


def _drawn_places(run: SavedRun, sheets: Sheets, listed: Collection[str], rated: Collection[str]) -> set[int]:
    """The places of the records that a sheet drew from this run, down to the last one that is rated.

    A sheet from another run holds only the answers that both gave, which are often the easy ones. A sheet from this
    run holds all its answers between two places in the draw.
    """
    found = set(sheets.drawn_by_answers.get(run.answers_in_order_hash, ()))
    keys = {number: record.key for number, record in enumerate(run.records) if record.is_rateable}
    for draw in {replace(draw, part=0) for draw, _ in sheets.draws}:
        places = {number: place_in_draw(run, run.records[number], draw) for number in keys}
        first = {keys[number]: places[number] for number in sorted(keys, key=places.__getitem__, reverse=True)}
        for sheets_draw, sheets_keys in sheets.draws:
            if replace(sheets_draw, part=0) != draw:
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


def _with_agreement(run: SavedRun, how: Rounds, warning: str | None) -> SavedRun:
    """The run with its agreement, and without any earlier corrected means."""
    if warning:  # The ratings are then no random sample.
        run = replace(run, records=[record.rated(record.rating, drawn=False) for record in run.records])
    summary = run.summary
    rated = rated_answers([run])
    if agreement := against_people(list(rated.values()), how, summary.display_factor):
        drawn = {record.key for record in run.records if record.drawn_at_random}
        strays = len(rated.keys() - drawn)
        if not warning and strays > len(rated) / 2:
            warning = (
                f"{strays} of the {len(rated)} rated answers correct nothing: they were not drawn at random from this "
                "run, or rows were deleted from their sheet."
            )
        agreement.warnings = [warning] if warning else []
    metrics = {name: metric for name, metric in summary.metrics.items() if name not in CORRECTED}
    return replace(run, summary=summary.model_copy(update={"agreement": agreement, "metrics": metrics}))
