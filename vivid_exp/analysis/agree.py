"""A judge's agreement with people: from any table, or from runs and their filled sheets."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vivid_exp.analysis.labels import comparable_sets, judge_name
from vivid_exp.analysis.people import Rated, against_people, corrected_metrics, rated_answers, rated_records
from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.core.files import write_atomically
from vivid_exp.data.columns import find_column
from vivid_exp.data.ratings import Sheets, number_in, read_sheets, refuse_a_row_of_totals
from vivid_exp.data.tables import Layout, read_table
from vivid_exp.results.agreement import CorrectedRun, JudgeAgreement, KeptRatings, RatedAnswer
from vivid_exp.results.saved_run import AGREEMENT_FILE, SavedRun, as_json
from vivid_exp.stats.corrected import FEWEST_RATED


def agree_in_table(
    path: Path,
    judge: str,
    people: Sequence[str],
    cluster: str | None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> JudgeAgreement:
    table = read_table(path, Layout.for_command([judge, *people], encoding, sheet))

    def column(name: str) -> str:
        if not (found := find_column(table, name)):
            raise ConfigError(f"{path} has no column {name}. {suggest(name, table.columns)}")
        return found

    judge, people, cluster = column(judge), list(map(column, people)), cluster and column(cluster)
    if len({judge, *people}) <= len(people):
        raise ConfigError("--judge and each --human must name a different column.")
    refuse_a_row_of_totals(table)
    rated = []
    for row in table.rows:
        score, name = number_in(table, row, judge), f"line {row.line}"
        ratings = {rater: own for rater in people if (own := number_in(table, row, rater)) is not None}
        if ratings and score is not None:
            rated.append(
                Rated(RatedAnswer(id=name, score=score, ratings=ratings), row.cells.get(cluster or "") or name)
            )
    if not (found := against_people(rated)):
        raise ConfigError(f"No row of {path} has both a score in {judge} and one in {' or '.join(people)}.")
    skipped = len(table.rows) - found.n
    notes = [f"{skipped} of {len(table.rows)} rows lack one of the two scores, and are left out."] if skipped else []
    return JudgeAgreement(**dict(found), judge=judge, notes=notes)


def keep_ratings(
    runs: Sequence[SavedRun], sheets: Sequence[Path], encoding: str | None = None
) -> tuple[list[SavedRun], list[str]]:
    """Writes the sheets' ratings into each run's folder. Returns the runs with them, and notes on what is left out."""
    _require_scores(runs)
    scale, notes = runs[0].summary.scale, []
    if not scale or any(run.summary.scale != scale or run.summary.provenance.guide is None for run in runs):
        raise ConfigError("Sheets are for runs of one judged task. Pass the runs that they were drawn from.")
    filled = read_sheets(sheets, scale, Layout.for_command((), encoding))
    if not (ratings := filled.ratings):
        raise ConfigError(f"No score has been filled in yet, in {', '.join(map(str, sheets))}.")
    strays = ratings.keys() - {record.key for run in runs for record in run.records}
    if len(strays) == len(ratings):
        raise ConfigError("No rated answer is in these runs. Pass the runs that the sheet was drawn from.")
    if strays:
        notes.append(f"{len(strays)} of the {len(ratings)} rated answers are in none of these runs, and are left out.")
    runs = [_keep_with(run, filled) for run in runs]
    if unscored := sum(bool(record.ratings) and record.score is None for run in runs for record in run.records):
        notes.append(f"{unscored} rated answers have no score from the judge, and are left out. Finish the run first.")
    return runs, notes


def agree_in_runs(runs: Sequence[SavedRun], notes: Sequence[str] = ()) -> list[JudgeAgreement]:
    """One result for each judge, over all its runs."""
    _require_scores(runs)
    own_judges = [run for run in runs if run.summary.human_field]  # In such a run, the tested model is the judge.
    results = []
    for members in [*comparable_sets([run for run in runs if run not in own_judges]), *([run] for run in own_judges)]:
        if found := against_people(list(rated_answers(members).values())):
            corrected = [_corrected(run) for run in members if run not in own_judges]
            few = f"A corrected mean needs a complete run, and {FEWEST_RATED} ratings drawn from it."
            name = members[0].summary.name if members[0] in own_judges else judge_name(members[0])
            own_notes = [*notes, *([] if all(run.corrected_mean for run in corrected) else [few])]
            results.append(JudgeAgreement(**dict(found), judge=name, runs=corrected, notes=own_notes))
    if not results:
        raise ConfigError("These runs have no ratings by people. Pass their filled sheets too; `sheet` draws one.")
    return results


def _require_scores(runs: Sequence[SavedRun]) -> None:
    for run in runs:
        if not run.scores or not (run.summary.provenance.guide is not None or run.summary.human_field):
            raise ConfigError(f"{run.folder} has no scores from a judge to compare with people's.")


def _keep_with(run: SavedRun, sheets: Sheets) -> SavedRun:
    drawn = sheets.random_part({record.key for record in run.records if record.is_rateable})
    added = ({"ratings": sheets.ratings.get(own.key), "drawn_at_random": own.key in drawn} for own in run.records)
    records = [
        own.model_copy(update={"details": own.details | more}) for own, more in zip(run.records, added, strict=True)
    ]
    kept = KeptRatings(
        items_sha256=run.summary.provenance.items_sha256,
        agreement=against_people(rated_records(records)),
        metrics=corrected_metrics(replace(run, records=records)),
        ratings={record.key: record.ratings for record in records if record.ratings},
    )
    try:
        write_atomically(run.folder / AGREEMENT_FILE, as_json(kept))
    except OSError as error:
        raise ConfigError(f"Cannot write in {run.folder}: {error}. Pass a copy of the run.") from error
    return run.with_ratings(kept)


def _corrected(run: SavedRun) -> CorrectedRun:
    summary = run.summary
    return CorrectedRun(
        name=summary.name,
        folder=str(run.folder),
        rated=summary.agreement.n if summary.agreement else 0,
        mean=summary.estimate,
        corrected_mean=summary.metrics.get("corrected_mean"),
        rated_mean=summary.metrics.get("rated_mean"),
    )
