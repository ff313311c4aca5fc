"""A rating sheet as a workbook, or as CSV with its rubric in a text file."""

from pathlib import Path

from vivid_exp.analysis.sheet import RatingSheet
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import write_atomically
from vivid_exp.core.transcripts import Scale
from vivid_exp.data.spreadsheets import Rows, fill_sheet, saved, to_csv


def write_sheet(sheet: RatingSheet, out: Path) -> str:
    """Returns what to tell the user."""
    if out.suffix.lower() not in (".xlsx", ".csv"):
        raise ConfigError(f"{out} must end in .xlsx or .csv.")
    if out.exists():
        raise ConfigError(f"{out} exists, and may hold ratings. Choose another name with --out.")
    task = "Choose the better answer of each pair. Write A, B or tie"
    if scale := sheet.scale:
        task = f"Give each prediction a whole number from {scale.low} to {scale.high},"
    guide = (
        f"{task} in the column `score`. Work from the top down, skip no row for being hard, and leave `id` as it is."
        f"\n\n{sheet.guide}\n"
    )
    rubric_file = out.with_name(f"{out.stem}_rubric.txt")
    if out.suffix.lower() == ".xlsx":
        files = {out: _workbook(sheet.rows, guide, sheet.scale)}
        where = "on its second sheet"
    else:
        files = {rubric_file: guide.encode(), out: to_csv(sheet.rows)}
        where = f"in {rubric_file}"
    try:
        for path, content in files.items():
            write_atomically(path, content)
    except OSError as error:
        raise ConfigError(f"Cannot write {out}: {error}") from error
    size = f"{len(sheet.rows)} of the {sheet.answers} different answers"
    return f"{out} has {size}; the rubric is {where}. Give each rater a copy.\n{sheet.outlook}"


def _workbook(rows: Rows, guide: str, scale: Scale | None) -> bytes:
    import openpyxl
    from openpyxl.styles import Alignment, Font, PatternFill
    from openpyxl.worksheet.datavalidation import DataValidation

    workbook = openpyxl.Workbook()
    ratings = workbook.active
    rubric = workbook.create_sheet("rubric")
    ratings.title = "ratings"
    ratings.freeze_panes = "A2"
    fill_sheet(ratings, [list(rows[0]), *(row.values() for row in rows)])
    fill_sheet(rubric, [[line] for line in guide.splitlines()])
    widths = {"id": 16, "prediction": 70, "answer_a": 60, "answer_b": 60, "score": 8, "comment": 24}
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
    allowed = "A, B or tie."
    rule = DataValidation("list", '"A,B,tie"', allow_blank=True)
    if scale:
        allowed = f"A whole number from {scale.low} to {scale.high}. See the sheet `rubric`."
        rule = DataValidation("whole", str(scale.low), str(scale.high), operator="between", allow_blank=True)
    rule.error = allowed
    rule.prompt = allowed
    rule.showErrorMessage = True
    rule.showInputMessage = True
    rule.add(f"{scores[0].coordinate}:{scores[-1].coordinate}")
    ratings.add_data_validation(rule)
    return saved(workbook)
