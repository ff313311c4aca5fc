"""A judge's agreement with people, from runs and their filled sheets."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vivid_exp.analysis.conditions import comparable_sets, on_one_subject
from vivid_exp.analysis.draws import with_ratings
from vivid_exp.analysis.labels import judge_names
from vivid_exp.analysis.panels import panel_of_runs
from vivid_exp.analysis.people import (
    add_groups,
    against_people,
    agreement_warnings,
    collected,
    common_measure,
    differences_of_judges,
    on_common_ground,
    rated_answers,
    ratings_in,
)
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.progress import with_progress
from vivid_exp.data.ratings import AGREEMENT_FILE
from vivid_exp.data.sheets import judges_on, read_sheets
from vivid_exp.data.tables import Layout
from vivid_exp.results.agreement import (
    CORRECTED,
    CorrectedRun,
    JudgeAgreement,
    JudgeDifference,
    KeptRatings,
    Panel,
)
from vivid_exp.results.manifest import Manifest
from vivid_exp.results.saved_run import SavedRun, as_json
from vivid_exp.stats.agreement import Row
from vivid_exp.stats.corrected import FEWEST_RATED


@dataclass(frozen=True)
class Agreements:
    judges: list[JudgeAgreement]
    panels: list[Panel]
    pairs: list[JudgeDifference]

    def to_json(self) -> dict[str, Any]:
        if len(self.judges) == 1:
            return self.judges[0].model_dump()
        return {name: [entry.model_dump() for entry in entries] for name, entries in vars(self).items()}


def judge_differences(rows: Mapping[str, Mapping[str, Row]]) -> list[JudgeDifference]:
    measure = common_measure(rows)
    return [
        JudgeDifference(**dict(gap), a=a, b=b, measure=measure, p_adjusted=p)
        for (a, b), (gap, p) in differences_of_judges(rows, measure).items()
    ]


def keep_ratings(
    runs: Sequence[SavedRun], sheets: Sequence[Path], layout: Layout, raters: Mapping[Path, str]
) -> tuple[list[SavedRun], list[str]]:
    """Writes the sheets' ratings into each run's folder. Returns the runs with them, and notes on what is left out."""
    _require_scores(runs)
    by_task = defaultdict(list)
    for run in runs:
        by_task[run.summary.provenance.task].append(run)
    tasks_of = {path: _tasks_of_sheet(path, by_task, layout) for path in sheets}
    # Nothing is written until every sheet has been read.
    updated: dict[SavedRun, SavedRun] = {}
    notes = []
    for task, members in by_task.items():
        if paths := [path for path in sheets if task in tasks_of[path]]:
            rated, more_notes = _with_sheets(members, paths, layout, raters)
            updated |= zip(members, rated, strict=True)
            notes += more_notes
    for run in updated.values():
        _write_ratings(run)
    return [updated.get(run, run) for run in runs], notes


def _tasks_of_sheet(path: Path, by_task: Mapping[str, Sequence[SavedRun]], layout: Layout) -> list[str]:
    """Two tasks may rate the same answers for different things, so a sheet stays with the task that it is from."""
    if len(by_task) == 1:
        return list(by_task)
    stamps = judges_on(path, layout)
    own = [task for task, runs in by_task.items() if any(run.judge_stamp in stamps for run in runs)]
    return own or list(by_task)


def _with_sheets(
    runs: Sequence[SavedRun], sheets: Sequence[Path], layout: Layout, raters: Mapping[Path, str]
) -> tuple[list[SavedRun], list[str]]:
    def ratings_of(members: Sequence[SavedRun]) -> int:
        return sum(len(rating.scores) for rating in ratings_in(members).values())

    form = runs[0].summary.rating_form
    notes = []
    if not form or any(run.summary.rating_form != form or run.summary.provenance.guide is None for run in runs):
        raise ConfigError("Sheets are for runs of one judged task. Pass the runs that they were drawn from.")
    filled = read_sheets(sheets, form, layout, raters, collected(runs).named_raters)
    ratings = filled.rated
    if not ratings:
        raise ConfigError(f"No score has been filled in yet, in {', '.join(map(str, sheets))}.")
    strays = ratings - {record.key for run in runs for record in run.records}
    if len(strays) == len(ratings):
        raise ConfigError("No rated answer is in these runs. Pass the runs that the sheet was drawn from.")
    if strays:
        notes.append(f"{len(strays)} of the {len(ratings)} rated answers are in none of these runs, and are left out.")
    rated = with_ratings(runs, filled)
    if (removed := ratings_of(runs) - ratings_of(rated)) > 0:
        notes.append(f"These sheets have replaced earlier ones, so there are {removed} ratings fewer than before.")
    if earlier := ratings_in(rated).keys() - ratings:
        notes.append(f"{len(earlier)} answers that these sheets do not rate keep their earlier ratings.")
    if unscored := sum(bool(record.ratings) and record.score is None for run in rated for record in run.records):
        notes.append(f"{unscored} rated answers have no score from the judge, and are left out. Finish the run first.")
    return rated, notes


def agree_in_runs(runs: Sequence[SavedRun], notes: Sequence[str], epsilon: float) -> Agreements:
    """One result for each judge, over all its runs."""
    _require_scores(runs)
    of_judges = [run for run in runs if run.summary.human_field]  # In such a run, the tested model is the judge.
    judged = [run for run in runs if run not in of_judges]
    sets = comparable_sets(judged)
    first_runs = [members[0] for members in sets]
    name_of = dict(zip(first_runs, judge_names(first_runs), strict=True))
    subjects = on_one_subject(sets, lambda members: members)
    results = []
    for members in with_progress([*sets, *([run] for run in of_judges)], "Agreement by judge"):
        summary = members[0].summary
        # A rubric that has no ratings of its own is measured by those of the rubrics that it is compared with.
        rivals = next(([run for table in tables for run in table] for tables in subjects if members in tables), [])
        rated = list(rated_answers(members, ratings_in(members) or ratings_in(rivals)).values())
        found = against_people(rated, collected(members), summary.display_factor, epsilon)
        if not found:
            continue
        add_groups(found, rated, summary.display_factor)
        found.warnings = agreement_warnings(members)
        corrected = [_corrected_run(run) for run in members if run in judged]
        judge_notes = list(notes)
        if not found.warnings and not all(run.corrected_mean for run in corrected):
            judge_notes.append(
                f"A corrected mean needs a complete run, and {FEWEST_RATED} items drawn from it and rated."
            )
        name = name_of.get(members[0]) or summary.name
        results.append(JudgeAgreement(**dict(found), judge=name, runs=corrected, notes=judge_notes))
    if not results and any(record.ratings and record.taught_judge for run in runs for record in run.records):
        raise ConfigError("All the rated items are among the judge's examples. Have a new sheet rated.")
    if not results:
        raise ConfigError("These runs have no ratings by people. Pass their filled sheets too; `sheet` draws one.")
    panels, pairs = [], []
    for tables in subjects:
        by_judge = {str(name_of[members[0]]): members for members in tables}
        on_subject = [run for members in tables for run in members]
        if len(by_judge) > 1 and len({run.summary.scale for run in on_subject}) == 1:
            panels.append(panel_of_runs(by_judge, {run: str(run.folder) for run in on_subject}))
            ratings = ratings_in(on_subject)
            rows, _ = on_common_ground({judge: rated_answers(members, ratings) for judge, members in by_judge.items()})
            pairs += judge_differences(rows)
    return Agreements(results, list(filter(None, panels)), pairs)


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
        labels={record.key: record.rater_labels for record in records if record.rater_labels},
        drawn_for={record.key: record.drawn_for for record in records if record.drawn_for is not None},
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
        rated=len(
            {record.key for record in run.records if record.ratings and record.is_scored and not record.taught_judge}
        ),
        mean=summary.estimate,
        corrected_mean=summary.metrics.get("corrected_mean"),
        rated_mean=summary.metrics.get("rated_mean"),
    )
