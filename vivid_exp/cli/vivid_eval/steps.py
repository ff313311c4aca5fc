"""The reference tool's commands: each is one of our runs, and then its files."""

import shutil
import time
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vivid_exp.cli.vivid_eval.overrides import as_overrides, for_data, for_model, place_keys
from vivid_exp.config.composer import composer
from vivid_exp.core.errors import COMPLETE, INCOMPLETE, ConfigError, suggest
from vivid_exp.core.files import to_json, write_atomically
from vivid_exp.core.text import from_cell
from vivid_exp.core.transcripts import Scale, Status
from vivid_exp.data.columns import find_column
from vivid_exp.data.ratings import number_in
from vivid_exp.data.spreadsheets import to_csv
from vivid_exp.data.tables import Layout, Table, read_table
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.summary import Tally
from vivid_exp.results.tallies import tally
from vivid_exp.running.resources import Resources
from vivid_exp.running.runner import Run
from vivid_exp.scoring.record import Record
from vivid_exp.sweeps.jobs import Job, prepare, run_here
from vivid_exp.tasks.builtin.vivid import COLUMNS

_Rows = list[dict[str, Any]]
_THEIR_NAMES = {"phrase": "phrase", "reference": "ground_truth_explanation"}
_SCALE = Scale(0, 5)


def carry_out(args: Namespace) -> int:
    place_keys(args)
    try:
        args.results_dir.mkdir(parents=True, exist_ok=True)
        if args.command == "judge":
            return _judge(args, args.input, args.model_col)
        if args.command == "discriminate":
            return _discriminate(args)
        status, path, column = _generate(args)
        if args.command == "generate" or not any(row.cells.get(column) for row in read_table(path).rows):
            return status
        return max(status, _judge(args, path, column))
    except OSError as error:
        raise ConfigError(
            f"Cannot write the results: {error}. Any replies are saved. Fix that and run again."
        ) from error


def _generate(args: Namespace) -> tuple[int, Path, str]:
    strategy = args.prompt.replace("-", "_")
    sampling = as_overrides({"task.max_tokens": args.max_tokens, "task.temperature": args.temperature})
    overrides = [*for_model(args, "model"), f"prompt={strategy}", *sampling, *for_data(args)]
    if args.command == "full-pipeline":  # Its judge's key is checked before anything is paid for.
        _prepare([*overrides, *for_model(args, "judge")], written=False)
    run, column = _prepare([*overrides, "judge=none"]), f"{safe_model_name(args.model)}_{strategy}_explanation"
    assert run.task.dataset.table
    rows = _rows_of(run.task.dataset.table)
    due = [place for place, row in enumerate(rows) if _is_blank(row, column)]
    run.trials = [run.trials[place] for place in due]
    try:
        status = _execute(run, len(rows) - len(due))
    finally:  # The file is written after Ctrl-C too.
        for place, trial in zip(due, run.trials, strict=True):
            rows[place][column] = trial.transcript.prediction
            if trial.transcript.answer and not trial.transcript.has_answered:
                rows[place][_status_column(column)] = trial.transcript.answer.status.value
        path = _write_rows(args, f"generate_{safe_model_name(args.model)}_{args.prompt}", rows)
    return status, path, column


def _judge(args: Namespace, source: Path, name: str) -> int:
    table = read_table(source, replace(Layout.for_command([name], args.encoding), names=[name, *_THEIR_NAMES.values()]))
    if not (column := find_column(table, name)):
        raise ConfigError(f"{source} has no column {name}. {suggest(name, table.columns)}")
    rows, scored = _rows_of(table), f"{column.removesuffix('_explanation')}_score"
    scores = [number_in(table, row, scored, _SCALE) for row in table.rows]
    # A blank is a row that `generate` has not reached, unless it noted that the model gave no answer.
    due = [
        place
        for place, row in enumerate(rows)
        if scores[place] is None and not (_is_blank(row, column) and _is_blank(row, _status_column(column)))
    ]
    judging = {"task.predictions": str(source), "+task.columns.prediction": column, "task.encoding": args.encoding}
    run = _prepare([*for_model(args, "judge"), *as_overrides(judging)])
    run.trials = [run.trials[place] for place in due]
    earlier = sum(score is not None for score in scores)
    try:
        _execute(run, earlier)
    finally:
        for place, trial in zip(due, run.trials, strict=True):
            scores[place] = next((score.value for score in trial.scores.values()), None)
        for row, score in zip(rows, scores, strict=True):
            row[scored] = None if score is None else f"{score:g}"
        found = tally(_records_of(scores), run.task.declare())
        path = _write_rows(args, f"judge_{safe_model_name(column)}", rows)
        about = {"model_col": column, "judge_model": run.settings.judge.model.name, "scored_earlier": earlier}
        _write(path.with_suffix(".json"), to_json(about | _their_summary(found), indent=2))
    counts = found.counts
    if len(due) < len(rows) and counts.scored:
        print(f"The whole file: {counts.scored} of {counts.total} scored, mean {found.metrics['mean'].value:.2f}")
    return INCOMPLETE if counts.unscored else COMPLETE


def _records_of(scores: Sequence[float | None]) -> list[Record]:
    """A record for each row of the file, also where an earlier command gave the score."""
    return [
        Record.model_construct(
            id=str(place), score=score, status=Status.PENDING if score is None else Status.OK, answer_status=None
        )
        for place, score in enumerate(scores)
    ]


def _their_summary(found: Tally) -> dict[str, object]:
    values = {
        name: getattr(found.metrics.get(name), "value", None) for name in ("mean", "median", "share_0", "share_5")
    }
    totals = {"total": found.counts.total, "scored": found.counts.scored, "errors": found.counts.unscored}
    return {**totals, **values, **found.model_dump(include={"distribution", "metrics"})}


def _discriminate(args: Namespace) -> int:
    shots = ["prompt=few_shot", f"prompt.shots={args.num_fewshot}"] if args.num_fewshot else ["prompt=zero_shot"]
    names = ["topic", "pattern"] if args.task == "both" else [args.task]
    runs = prepare([_job([f"task=vivid_{name}", *for_model(args, "model"), *shots, *for_data(args)]) for name in names])
    outcomes, results = run_here(runs), {}
    path = _new_path(args, f"discriminate_{safe_model_name(args.model)}_{args.task}", ".json")
    for name, outcome in zip(names, outcomes, strict=True):
        if outcome.folder:
            results[name] = SavedRun.load(outcome.folder).summary.model_dump()
            if (raw := outcome.folder / "lm_eval").is_dir():
                shutil.copytree(raw, path.with_suffix("") / name)
    about = {"model": args.model, "task": args.task, "num_fewshot": args.num_fewshot}
    _write(path, to_json(about | {"results": results}, indent=2))
    return max(outcome.status for outcome in outcomes)


def _job(overrides: Sequence[str], written: bool = True) -> Job:
    with composer() as configs:
        settings, config = configs.compose(overrides)
        folder = Path(config.hydra.run.dir)
    if written:
        folder.mkdir(parents=True, exist_ok=True)
    return Job(settings, folder)


def _prepare(overrides: Sequence[str], written: bool = True) -> Run:
    job = _job(overrides, written)
    return prepare([job])[0] if written else Run(job.settings, job.folder, Resources())


def _execute(run: Run, filled: int) -> int:
    if filled:
        print(f"{filled} rows are filled already, and are kept.")
    if not run.trials:
        return COMPLETE
    if len(run.trials) < len(run.task.dataset.items):
        run.settings.tracking.uri = None
        run.warnings.append("This run has only the rows that were still to fill, so MLflow does not get it.")
    return run_here([run])[0].status


def _rows_of(table: Table) -> _Rows:
    renamed = {find_column(table, *COLUMNS[role]): name for role, name in _THEIR_NAMES.items()}
    renamed = {old: new for old, new in renamed.items() if new not in table.columns}
    return [
        {renamed.get(name, name): from_cell(row.cells.get(name) or "") for name in table.columns} for row in table.rows
    ]


def _is_blank(row: dict[str, Any], column: str) -> bool:
    return not row.get(column, "").strip()


def _status_column(column: str) -> str:
    return f"{column.removesuffix('_explanation')}_status"


def timestamp() -> str:
    return time.strftime("%Y%m%d_%H%M%S")


def safe_model_name(name: str) -> str:
    return name.replace("/", "_")


def _write_rows(args: Namespace, stem: str, rows: _Rows) -> Path:
    columns, path = dict.fromkeys(name for row in rows for name in row), _new_path(args, stem, ".csv")
    _write(path, to_csv([columns | row for row in rows]))
    return path


def _new_path(args: Namespace, stem: str, suffix: str) -> Path:
    while (path := Path(args.results_dir, f"{stem}_{timestamp()}{suffix}")).exists():
        time.sleep(0.2)
    args.written.append(path)
    return path


def _write(path: Path, content: bytes) -> None:
    write_atomically(path, content)
    print(f"Saved {path}")
