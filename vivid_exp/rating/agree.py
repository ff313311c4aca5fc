"""A judge's agreement with people: from any table, or from runs and their filled sheets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vivid_exp.comparing import write_run_report
from vivid_exp.comparing.labels import comparable_sets, judge_name
from vivid_exp.comparing.runs import AGREEMENT_FILE, SavedRun, rated_answers
from vivid_exp.data.columns import find_column
from vivid_exp.data.ratings import Sheets, number_in, read_sheets
from vivid_exp.data.tables import Layout, read_table
from vivid_exp.errors import ConfigError, suggest
from vivid_exp.files import to_json, write_atomically
from vivid_exp.stats.corrected import FEWEST_RATED
from vivid_exp.stats.rated import against_people, corrected_metrics
from vivid_exp.text import fold

_ENCODING_FLAG = "--encoding "
_SUMS = {"total", "sum", "mean", "average", "tổng", "tổng cộng", "trung bình", "합계", "평균", "合计", "总计", "平均"}


def agree_in_table(
    path: Path, judge: str, people: Sequence[str], cluster: str | None, encoding: str | None = None
) -> dict[str, Any]:
    table = read_table(path, Layout([judge, *people], encoding, _ENCODING_FLAG))

    def column(name: str) -> str:
        if not (found := find_column(table, name)):
            raise ConfigError(f"{path} has no column {name}. {suggest(name, table.columns)}")
        return found

    judge, people, cluster = column(judge), list(map(column, people)), cluster and column(cluster)
    if len({judge, *people}) <= len(people):
        raise ConfigError("--judge and each --human must name a different column.")
    last = table.rows[-1]
    if (label := fold(next(iter(last.cells.values()), None) or "")) in _SUMS:
        raise table.error(last, f"this row, {label!r}, seems to sum up the others. Remove it, or rename it.")
    records = [
        {
            "id": f"line {row.line}",
            "cluster": (cluster and row.cells.get(cluster)) or f"line {row.line}",
            "score": number_in(table, row, judge),
            "ratings": {name: own for name in people if (own := number_in(table, row, name)) is not None},
        }
        for row in table.rows
    ]
    if not (found := against_people(records)):
        raise ConfigError(f"No row of {path} has both a score in {judge} and one in {' or '.join(people)}.")
    skipped = len(records) - found["n"]
    notes = [f"{skipped} of {len(records)} rows lack one of the two scores, and are left out."] if skipped else []
    return {"judge": judge, **found, "notes": notes}


def agree_in_runs(
    runs: Sequence[SavedRun], sheets: Sequence[Path], encoding: str | None = None
) -> list[dict[str, Any]]:
    """One result for each judge, over all its runs. With sheets, each run's folder keeps its own."""
    if unjudged := next((run for run in runs if not run.scores or run.summary["headline"] == "accuracy"), None):
        raise ConfigError(f"{unjudged.folder} has no scores from a judge to compare with people's.")
    notes = []
    if sheets:
        if len({run.scale for run in runs}) > 1 or not all("guide" in run.provenance for run in runs):
            raise ConfigError("Sheets are for runs of one judged task. Pass the runs that they were drawn from.")
        filled = read_sheets(sheets, runs[0].scale, Layout((), encoding, _ENCODING_FLAG))
        if not (ratings := filled.ratings):
            raise ConfigError(f"No score has been filled in yet, in {', '.join(map(str, sheets))}.")
        strays = ratings.keys() - {run.key_of(item) for run in runs for item in run.items}
        if len(strays) == len(ratings):
            raise ConfigError("No rated answer is in these runs. Pass the runs that the sheet was drawn from.")
        if strays:
            notes.append(
                f"{len(strays)} of the {len(ratings)} rated answers are in none of these runs, and are left out."
            )
        runs = [_keep_with(run, filled) for run in runs]
        if unscored := sum(bool(item["ratings"]) and item["score"] is None for run in runs for item in run.items):
            notes.append(
                f"{unscored} rated answers have no score from the judge, and are left out. Finish the run first."
            )
    scorers = [run for run in runs if run.summary["headline"] == "kendall"]  # each is a judge of its own
    results = []
    for members in [*comparable_sets([run for run in runs if run not in scorers]), *([run] for run in scorers)]:
        if found := against_people(rated_answers(members)):
            own = [_corrected(run) for run in members if run not in scorers]
            few = [f"A corrected mean needs a complete run, and {FEWEST_RATED} ratings drawn from it."] * any(
                not run["corrected_mean"] for run in own
            )
            name = members[0].summary["name"] if members[0] in scorers else judge_name(members[0])
            results.append({"judge": name, **found, "runs": own, "notes": [*notes, *few]})
    if not results:
        raise ConfigError("These runs have no ratings by people. Pass their filled sheets too; `sheet` draws one.")
    return results


def _keep_with(run: SavedRun, sheets: Sheets) -> SavedRun:
    """Beside summary.json, which stays as the run wrote it."""
    drawn = sheets.random_part({run.key_of(item) for item in run.rateable})
    keyed = ((item, run.key_of(item)) for item in run.items)
    items = [{**item, "ratings": sheets.ratings.get(key), "drawn_at_random": key in drawn} for item, key in keyed]
    kept = {
        "format": 1,
        "items_sha256": run.provenance["items_sha256"],
        "agreement": against_people(items),
        "metrics": corrected_metrics(items, run.summary),
        "ratings": {run.key_of(item): item["ratings"] for item in items if item["ratings"]},
    }
    try:
        write_atomically(run.folder / AGREEMENT_FILE, to_json(kept, indent=2))
        rated = SavedRun.load(run.folder)
        write_run_report(rated)
    except OSError as error:
        raise ConfigError(f"Cannot write in {run.folder}: {error}. Pass a copy of the run.") from error
    return rated


def _corrected(run: SavedRun) -> dict[str, Any]:
    metrics = {name: run.summary["metrics"].get(name) for name in ("mean", "corrected_mean", "rated_mean")}
    rated = (run.summary.get("agreement") or {}).get("n", 0)
    return {"name": run.summary["name"], "folder": str(run.folder), "rated": rated, **metrics}
