"""Drawing a sample of answers for people to rate, blind to the model and to the judge."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vivid_exp.comparing.runs import SavedRun
from vivid_exp.data.ratings import place_in_draw, sheet_id
from vivid_exp.errors import ConfigError
from vivid_exp.files import write_atomically
from vivid_exp.report.sheets import fill_sheet, saved, to_csv
from vivid_exp.types import Scale


def write_sheet(runs: Sequence[SavedRun], out: Path, size: int, seed: int) -> str:
    """Returns what to tell the user."""
    if out.suffix.lower() not in (".xlsx", ".csv"):
        raise ConfigError(f"{out} must end in .xlsx or .csv.")
    if out.exists():
        raise ConfigError(f"{out} exists, and may hold ratings. Choose another name with --out.")
    if other := next((run for run in runs if "guide" not in run.provenance), None):
        raise ConfigError(
            f"{other.folder} is a run of {other.provenance['task']}, which has no answers for people to rate."
        )
    if len({(run.provenance["task"], run.scale, *run.fields) for run in runs}) > 1:
        raise ConfigError("One sheet has one task and one scale. Make a sheet for each task's runs.")
    rows = {
        (key := run.key_of(item)): {
            "id": sheet_id(key, seed),
            **{role: item[role] for role in run.fields},
            "prediction": item["prediction"],
        }
        for run in runs
        for item in run.rateable
    }
    if not rows:
        raise ConfigError("These runs have no answer to rate.")
    # In the order of the draw: the rows above any line are a random sample too.
    drawn = [
        {**rows[key], "score": None, "comment": None}
        for key in sorted(rows, key=lambda k: place_in_draw(k, seed))[:size]
    ]
    scale = runs[0].scale
    guide = (
        f"Give each prediction a whole number from {scale.low} to {scale.high}, in the column `score`. "
        f"Work from the top down, "
        f"skip no row for being hard, and leave `id` as it is.\n\n{runs[0].provenance['guide']}\n"
    )
    rubric_file = out.with_name(f"{out.stem}_rubric.txt")
    files = (
        {out: _workbook(drawn, guide, scale)}
        if out.suffix.lower() == ".xlsx"
        else {rubric_file: guide.encode(), out: to_csv(drawn)}
    )
    try:
        for path, content in files.items():
            write_atomically(path, content)
    except OSError as error:
        raise ConfigError(f"Cannot write {out}: {error}") from error
    where = f"in {rubric_file}" if rubric_file in files else "on its second sheet"
    return (
        f"{out} has {len(drawn)} of the {len(rows)} different answers; the rubric is {where}. Give each rater a copy."
    )


def _workbook(rows: Sequence[Mapping[str, Any]], guide: str, scale: Scale) -> bytes:
    import openpyxl
    from openpyxl.styles import Alignment, Font, PatternFill
    from openpyxl.worksheet.datavalidation import DataValidation

    workbook = openpyxl.Workbook()
    ratings, rubric = workbook.active, workbook.create_sheet("rubric")
    ratings.title, ratings.freeze_panes = "ratings", "A2"
    fill_sheet(ratings, [list(rows[0]), *(row.values() for row in rows)])
    fill_sheet(rubric, [[line] for line in guide.splitlines()])
    widths = {"id": 16, "prediction": 70, "score": 8, "comment": 24}
    for sheet in (ratings, rubric):
        for column in sheet.iter_cols():
            heading = column[0]
            sheet.column_dimensions[heading.column_letter].width = (
                120 if sheet is rubric else widths.get(heading.value, 36)
            )
            for cell in column:
                cell.alignment = Alignment(wrap_text=True, vertical="top")
            heading.font = Font(bold=True)
    scores = [row[-2] for row in ratings.iter_rows(min_row=2)]
    for cell in scores:
        cell.fill = PatternFill("solid", fgColor="FFF8DC")
    allowed = f"A whole number from {scale.low} to {scale.high}. See the sheet `rubric`."
    rule = DataValidation("whole", str(scale.low), str(scale.high), operator="between", allow_blank=True)
    rule.error, rule.prompt, rule.showErrorMessage, rule.showInputMessage = allowed, allowed, True, True
    rule.add(f"{scores[0].coordinate}:{scores[-1].coordinate}")
    ratings.add_data_validation(rule)
    return saved(workbook)
