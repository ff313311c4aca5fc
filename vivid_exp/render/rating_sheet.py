"""A rating sheet as a workbook, or as CSV with its rubric in a text file."""

from pathlib import Path

from vivid_exp.analysis.sheet import RatingSheets
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import write_atomically
from vivid_exp.data.sheets import RatingForm
from vivid_exp.data.spreadsheets import Rows, fill_sheet, saved, to_csv


def write_sheets(sheets: RatingSheets, out: Path) -> tuple[list[Path], str]:
    """Returns the sheets' paths, and what to tell the user."""
    if out.suffix.lower() not in (".xlsx", ".csv"):
        raise ConfigError(f"{out} must end in .xlsx or .csv.")
    rows = {out.with_stem(f"{out.stem}_{rater}") if rater else out: of_rater for rater, of_rater in sheets.rows.items()}
    if taken := [path for path in rows if path.exists()]:
        raise ConfigError(f"{taken[0]} exists, and may hold ratings. Choose another name with --out.")
    guide = (
        f"{_task(sheets.form)} in the column `score`. Work from the top down, skip no row for being hard, and leave "
        f"`id` as it is.\n\n{sheets.guide}\n"
    )
    rubric_file = out.with_name(f"{out.stem}_rubric.txt")
    if out.suffix.lower() == ".xlsx":
        files = {path: _workbook(of_rater, guide, sheets.form) for path, of_rater in rows.items()}
        where = "on the second sheet"
    else:
        files = {rubric_file: guide.encode(), **{path: to_csv(of_rater) for path, of_rater in rows.items()}}
        where = f"in {rubric_file}"
    try:
        for path, content in files.items():
            write_atomically(path, content)
    except OSError as error:
        raise ConfigError(f"Cannot write {out}: {error}") from error
    size = f"{'have' if len(rows) > 1 else 'has'} {sheets.drawn} of the {sheets.answers} different answers"
    told = f"{', '.join(map(str, rows))} {size}; the rubric is {where}."
    if None in sheets.rows:
        told += " For several raters, use --raters a,b,c: sheets of their own show far more than copies of one."
    return list(rows), f"{told}\n{sheets.outlook}"


def _task(form: RatingForm) -> str:
    if form.of_pairs:
        return f"Choose the better answer of each pair. Write {form.allowed}"
    if form.of_criteria:
        return (
            "Say whether each prediction meets the row's criterion. One that describes a fault is met if the answer "
            f"has that fault. Write {form.allowed}"
        )
    return f"Give each prediction {'one of ' if form.words else ''}{form.allowed},"


def _workbook(rows: Rows, guide: str, form: RatingForm) -> bytes:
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
    scores = [row[list(rows[0]).index("score")] for row in ratings.iter_rows(min_row=2)]
    for cell in scores:
        cell.fill = PatternFill("solid", fgColor="FFF8DC")
    allowed = f"Write {form.allowed}. See the sheet `rubric`."[:255]  # Excel allows no longer message.
    if form.words:
        rule = DataValidation("list", f'"{",".join(form.words)}"', allow_blank=True)
    else:
        rule = DataValidation("whole", str(form.scale.low), str(form.scale.high), operator="between", allow_blank=True)
    rule.error = allowed
    rule.prompt = allowed
    rule.showErrorMessage = True
    rule.showInputMessage = True
    rule.add(f"{scores[0].coordinate}:{scores[-1].coordinate}")
    ratings.add_data_validation(rule)
    return saved(workbook)
