"""The reference tool's commands: each is one of our runs, and then its files."""

import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from vivid_exp.cli.vivid_eval.flags import Flags, api_keys, as_overrides, for_data, for_model
from vivid_exp.config.composer import composer
from vivid_exp.core.errors import COMPLETE, INCOMPLETE, ConfigError, suggest
from vivid_exp.core.files import to_json, write_atomically
from vivid_exp.core.text import from_cell
from vivid_exp.core.transcripts import ANSWERED, Scale, Status
from vivid_exp.data.columns import find_column
from vivid_exp.data.ratings import number_in
from vivid_exp.data.spreadsheets import to_csv
from vivid_exp.data.tables import Layout, Table, read_table
from vivid_exp.models.http.providers import using_keys
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.summary import Tally
from vivid_exp.results.tallies import tally
from vivid_exp.running.checks import checked_task
from vivid_exp.scoring.metrics import Declaration, scale_metrics
from vivid_exp.scoring.record import Record
from vivid_exp.sweeps.execution import ThisProcess, execute
from vivid_exp.sweeps.jobs import Job, Outcome
from vivid_exp.tasks.builtin.vivid import COLUMNS

_Rows = list[dict[str, Any]]
_THEIR_NAMES = {"phrase": "phrase", "reference": "ground_truth_explanation"}
_SCALE = Scale(0, 5)


class Ending(NamedTuple):
    status: int
    path: Path  # This is the table, or the results, that the command saved last.


def carry_out(flags: Flags) -> Ending:
    try:
        flags.results_dir.mkdir(parents=True, exist_ok=True)
        with using_keys(api_keys(flags)):
            if flags.command == "judge":
                return _judge(flags, flags.input, flags.model_col)
            if flags.command == "discriminate":
                return _discriminate(flags)
            return _generate_and_judge(flags) if flags.command == "full-pipeline" else _generate(flags)
    except OSError as error:
        raise ConfigError(
            f"Cannot write the results: {error}. Any replies are saved. Fix that and run again."
        ) from error


def _generate_and_judge(flags: Flags) -> Ending:
    # The judge's key is checked before anything is paid for.
    checked_task(_job([*_for_generating(flags), *for_model(flags, "judge")]).settings)
    generated = _generate(flags)
    column = _explanation_column(flags)
    if not any(row.cells.get(column) for row in read_table(generated.path).rows):
        return generated
    judged = _judge(flags, generated.path, column)
    return Ending(max(generated.status, judged.status), judged.path)


def _for_generating(flags: Flags) -> list[str]:
    sampling = as_overrides({"task.max_tokens": flags.max_tokens, "task.temperature": flags.temperature})
    return [*for_model(flags, "model"), f"prompt={flags.prompt.replace('-', '_')}", *sampling, *for_data(flags)]


def _explanation_column(flags: Flags) -> str:
    return f"{safe_model_name(flags.model)}_{flags.prompt.replace('-', '_')}_explanation"


def _generate(flags: Flags) -> Ending:
    job = _job([*_for_generating(flags), "judge=none"])
    column = _explanation_column(flags)
    table = checked_task(job.settings).dataset.table
    assert table
    rows = _rows_of(table)
    due = [place for place, row in enumerate(rows) if _is_blank(row, column)]

    def save(records: Mapping[int, Record]) -> Path:
        for place in due:
            record = records.get(place)
            rows[place][column] = (record.prediction or "") if record else ""
            if record and record.answer_status and record.answer_status not in ANSWERED:
                rows[place][_status_column(column)] = record.answer_status.value
        return _write_rows(flags, f"generate_{safe_model_name(flags.model)}_{flags.prompt}", rows)

    return _fill(job, due, len(rows), len(rows) - len(due), save)


def _judge(flags: Flags, source: Path, name: str) -> Ending:
    layout = replace(Layout.for_command([name], flags.encoding), names=[name, *_THEIR_NAMES.values()])
    table = read_table(source, layout)
    column = find_column(table, name)
    if not column:
        raise ConfigError(f"{source} has no column {name}. {suggest(name, table.columns)}")
    rows = _rows_of(table)
    score_column = f"{column.removesuffix('_explanation')}_score"
    scores = [number_in(table, row, score_column, _SCALE) for row in table.rows]
    earlier = sum(score is not None for score in scores)
    # A blank is a row that `generate` has not reached, unless it noted that the model gave no answer.
    due = [
        place
        for place, row in enumerate(rows)
        if scores[place] is None and not (_is_blank(row, column) and _is_blank(row, _status_column(column)))
    ]
    judging = {"task.predictions": str(source), "+task.columns.prediction": column, "task.encoding": flags.encoding}
    job = _job([*for_model(flags, "judge"), *as_overrides(judging)])

    def save(records: Mapping[int, Record]) -> Path:
        for place, record in records.items():
            scores[place] = record.score
        for row, score in zip(rows, scores, strict=True):
            row[score_column] = None if score is None else f"{score:g}"
        found = tally(
            _records_of(scores), Declaration(headline="mean", definitions=scale_metrics(_SCALE), scale=_SCALE)
        )
        path = _write_rows(flags, f"judge_{safe_model_name(column)}", rows)
        about = {"model_col": column, "judge_model": job.settings.judge.model.name, "scored_earlier": earlier}
        _write(path.with_suffix(".json"), to_json(about | _their_summary(found), indent=2))
        counts = found.counts
        if len(due) < len(rows) and counts.scored:
            print(f"The whole file: {counts.scored} of {counts.total} scored, mean {found.metrics['mean'].value:.2f}")
        return path

    path = _fill(job, due, len(rows), earlier, save).path
    return Ending(INCOMPLETE if None in scores else COMPLETE, path)


def _fill(
    job: Job, due: Sequence[int], total: int, filled: int, save: Callable[[Mapping[int, Record]], Path]
) -> Ending:
    """Runs the job on the rows that are `due`. `save` gets their records by row, also after Ctrl-C."""
    if filled:
        print(f"{filled} rows are filled already, and are kept.")
    if not due:
        return Ending(COMPLETE, save({}))
    records: dict[int, Record] = {}

    def keep_records(_: int, outcome: Outcome) -> None:
        if outcome.run:
            records.update(zip(due, outcome.run.records, strict=True))

    job = replace(job, only_rows=due if len(due) < total else None)
    try:
        (outcome,) = execute([job], ThisProcess(), on_end=keep_records)
    except KeyboardInterrupt:
        save(records)
        raise
    return Ending(outcome.status, save(records))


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


def _discriminate(flags: Flags) -> Ending:
    shots = ["prompt=few_shot", f"prompt.shots={flags.num_fewshot}"] if flags.num_fewshot else ["prompt=zero_shot"]
    names = ["topic", "pattern"] if flags.task == "both" else [flags.task]
    jobs = [_job([f"task=vivid_{name}", *for_model(flags, "model"), *shots, *for_data(flags)]) for name in names]
    outcomes = execute(jobs, ThisProcess())
    results = {}
    path = _new_path(flags, f"discriminate_{safe_model_name(flags.model)}_{flags.task}", ".json")
    for name, outcome in zip(names, outcomes, strict=True):
        if outcome.folder:
            results[name] = SavedRun.load(outcome.folder).summary.model_dump()
            raw = outcome.folder / "lm_eval"
            if raw.is_dir():
                shutil.copytree(raw, path.with_suffix("") / name)
    about = {"model": flags.model, "task": flags.task, "num_fewshot": flags.num_fewshot}
    _write(path, to_json(about | {"results": results}, indent=2))
    return Ending(max(outcome.status for outcome in outcomes), path)


def _job(overrides: Sequence[str]) -> Job:
    with composer() as configs:
        settings, config = configs.compose(overrides)
        return Job(settings, Path(config.hydra.run.dir))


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


def _write_rows(flags: Flags, stem: str, rows: _Rows) -> Path:
    columns = dict.fromkeys(name for row in rows for name in row)
    path = _new_path(flags, stem, ".csv")
    _write(path, to_csv([columns | row for row in rows]))
    return path


def _new_path(flags: Flags, stem: str, suffix: str) -> Path:
    while (path := Path(flags.results_dir, f"{stem}_{timestamp()}{suffix}")).exists():
        time.sleep(0.2)
    return path


def _write(path: Path, content: bytes) -> None:
    write_atomically(path, content)
    print(f"Saved {path}")
