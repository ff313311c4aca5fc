"""A judge's agreement with people: from any table, or from runs and their filled sheets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vivid_exp.analysis.conditions import comparable_sets, subject
from vivid_exp.analysis.draws import skipping_warning, with_ratings
from vivid_exp.analysis.labels import judge_names
from vivid_exp.analysis.panels import panel_against_people, panel_of_runs
from vivid_exp.analysis.people import Rated, against_people, agreement_warnings, rated_answers
from vivid_exp.core.errors import ConfigError, suggest
from vivid_exp.data.columns import find_column
from vivid_exp.data.ratings import AGREEMENT_FILE, number_in, read_sheets, refuse_a_row_of_totals
from vivid_exp.data.tables import Layout, Table, read_table
from vivid_exp.results.agreement import CORRECTED, CorrectedRun, JudgeAgreement, KeptRatings, Panel, RatedAnswer
from vivid_exp.results.fingerprints import alike
from vivid_exp.results.manifest import Manifest
from vivid_exp.results.saved_run import SavedRun, as_json
from vivid_exp.stats.corrected import FEWEST_RATED


@dataclass(frozen=True)
class Agreements:
    judges: list[JudgeAgreement]
    panels: list[Panel]

    def to_json(self) -> dict[str, Any]:
        judges = [judge.model_dump() for judge in self.judges]
        if len(judges) == 1:
            return judges[0]
        return {"judges": judges, "panels": [panel.model_dump() for panel in self.panels]}


def agree_in_table(
    path: Path, judges: Sequence[str], people: Sequence[str], cluster: str | None, layout: Layout, epsilon: float
) -> Agreements:
    table = read_table(path, layout)

    def column(name: str) -> str:
        found = find_column(table, name)
        if not found:
            raise ConfigError(f"{path} has no column {name}. {suggest(name, table.columns)}")
        return found

    judges = [column(name) for name in judges]
    people = [column(name) for name in people]
    if cluster:
        cluster = column(cluster)
    if len({*judges, *people}) < len(judges) + len(people):
        raise ConfigError("Each --judge and each --human must name a different column.")
    refuse_a_row_of_totals(table)
    results = []
    by_judge = {}
    for judge in judges:
        by_judge[judge], skipped = _rated_rows(table, judge, people, cluster)
        rated = list(by_judge[judge].values())
        found = against_people(rated, epsilon=epsilon)
        if not found:
            raise ConfigError(f"No row of {path} has both a score in {judge} and one in {' or '.join(people)}.")
        warning = skipping_warning([row.answer.score for row in rated], skipped, on_sheets=False)
        found.warnings = [warning] if warning else []
        notes = []
        if left_out := len(table.rows) - found.n:
            notes.append(f"{left_out} of {len(table.rows)} rows lack one of the two scores, and are left out.")
        results.append(JudgeAgreement(**dict(found), judge=judge, notes=notes))
    return Agreements(results, [panel_against_people(by_judge)] if len(judges) > 1 else [])


def _rated_rows(
    table: Table, judge: str, people: Sequence[str], cluster: str | None
) -> tuple[dict[str, Rated], list[float]]:
    """The rows that have both scores, and the judge's scores of those that people left blank."""
    rated: dict[str, Rated] = {}
    skipped = []
    for row in table.rows:
        score = number_in(table, row, judge)
        name = f"line {row.line}"
        ratings = {rater: rating for rater in people if (rating := number_in(table, row, rater)) is not None}
        if ratings and score is not None:
            # Resampling orders the clusters by name, so a name must not depend on the skipped lines above its row.
            cluster_name = row.get(cluster or "") or f"row {len(rated):09}"
            rated[name] = Rated(RatedAnswer(id=name, score=score, ratings=ratings), cluster_name)
        elif score is not None:
            skipped.append(score)
    return rated, skipped


def keep_ratings(
    runs: Sequence[SavedRun], sheets: Sequence[Path], layout: Layout, raters: Mapping[Path, str]
) -> tuple[list[SavedRun], list[str]]:
    """Writes the sheets' ratings into each run's folder. Returns the runs with them, and notes on what is left out."""
    _require_scores(runs)
    first = runs[0].summary
    notes = []
    kinds = {(run.summary.scale, run.summary.of_pairs, run.summary.provenance.guide is None) for run in runs}
    if not first.scale or kinds != {(first.scale, first.of_pairs, False)}:
        raise ConfigError("Sheets are for runs of one judged task. Pass the runs that they were drawn from.")
    filled = read_sheets(sheets, first.scale, layout, first.of_pairs, raters)
    ratings = filled.ratings
    if not ratings:
        raise ConfigError(f"No score has been filled in yet, in {', '.join(map(str, sheets))}.")
    strays = ratings.keys() - {record.key for run in runs for record in run.records}
    if len(strays) == len(ratings):
        raise ConfigError("No rated answer is in these runs. Pass the runs that the sheet was drawn from.")
    if strays:
        notes.append(f"{len(strays)} of the {len(ratings)} rated answers are in none of these runs, and are left out.")
    runs = with_ratings(runs, filled)
    for run in runs:
        _write_ratings(run)
    if earlier := {record.key for run in runs for record in run.records if record.ratings} - ratings.keys():
        notes.append(f"{len(earlier)} answers that these sheets do not list keep their earlier ratings.")
    if unscored := sum(bool(record.ratings) and record.score is None for run in runs for record in run.records):
        notes.append(f"{unscored} rated answers have no score from the judge, and are left out. Finish the run first.")
    return runs, notes


def agree_in_runs(runs: Sequence[SavedRun], notes: Sequence[str], epsilon: float) -> Agreements:
    """One result for each judge, over all its runs."""
    _require_scores(runs)
    of_judges = [run for run in runs if run.summary.human_field]  # In such a run, the tested model is the judge.
    judged = [run for run in runs if run not in of_judges]
    sets = comparable_sets(judged)
    first_runs = [members[0] for members in sets]
    name_of = dict(zip(first_runs, judge_names(first_runs), strict=True))
    results = []
    for members in [*sets, *([run] for run in of_judges)]:
        summary = members[0].summary
        found = against_people(list(rated_answers(members).values()), summary.display_factor, epsilon)
        if not found:
            continue
        found.warnings = agreement_warnings(members)
        corrected = [_corrected_run(run) for run in members if run in judged]
        judge_notes = list(notes)
        if not found.warnings and not all(run.corrected_mean for run in corrected):
            judge_notes.append(
                f"A corrected mean needs a complete run, and {FEWEST_RATED} items drawn from it and rated."
            )
        name = name_of.get(members[0]) or summary.name
        results.append(JudgeAgreement(**dict(found), judge=name, runs=corrected, notes=judge_notes))
    if not results:
        raise ConfigError("These runs have no ratings by people. Pass their filled sheets too; `sheet` draws one.")
    panels = []
    for tables in alike(sets, lambda members: subject(members[0])):
        by_judge = {str(name_of[members[0]]): members for members in tables}
        on_subject = [run for members in tables for run in members]
        if len(by_judge) > 1 and len({run.summary.scale for run in on_subject}) == 1:
            panels.append(panel_of_runs(by_judge, {run: str(run.folder) for run in on_subject}))
    return Agreements(results, list(filter(None, panels)))


def _require_scores(runs: Sequence[SavedRun]) -> None:
    for run in runs:
        if not run.scores or not (run.summary.provenance.guide is not None or run.summary.human_field):
            raise ConfigError(f"{run.folder} has no scores from a judge to compare with people's.")


def _write_ratings(run: SavedRun) -> None:
    records = run.records
    summary = run.summary
    kept = KeptRatings(
        items_sha256=summary.provenance.items_sha256,
        answers_sha256=run.answers_in_order_hash,
        scale=summary.scale,
        agreement=summary.agreement,
        metrics={name: metric for name, metric in summary.metrics.items() if name in CORRECTED},
        ratings={record.key: record.ratings for record in records if record.ratings},
        comments={record.key: record.rater_comments for record in records if record.rater_comments},
        drawn=[place for place, record in enumerate(records) if record.drawn_at_random],
    )
    try:
        Manifest(run.folder).write({AGREEMENT_FILE: as_json(kept)})
    except OSError as error:
        raise ConfigError(f"Cannot write in {run.folder}: {error}. Pass a copy of the run.") from error


def _corrected_run(run: SavedRun) -> CorrectedRun:
    summary = run.summary
    return CorrectedRun(
        name=summary.name,
        folder=str(run.folder),
        rated=summary.agreement.n if summary.agreement else 0,
        mean=summary.estimate,
        corrected_mean=summary.metrics.get("corrected_mean"),
        rated_mean=summary.metrics.get("rated_mean"),
    )
