"""The public Python names. docs/own_code.md describes them."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vivid_exp.analysis.sheet import draw_sheets
from vivid_exp.config.composer import composer
from vivid_exp.config.quotes import quoted
from vivid_exp.config.settings import TrackingSettings
from vivid_exp.core.errors import BAD_INPUT, FINISHED, ConfigError
from vivid_exp.core.transcripts import Item
from vivid_exp.core.users_code import Reference
from vivid_exp.data.templates import from_format
from vivid_exp.render.notebook import comparison_html, summary_html
from vivid_exp.render.rating_sheet import write_sheets
from vivid_exp.results.comparison import Comparison
from vivid_exp.results.discovery import find_runs
from vivid_exp.results.saved_run import SavedRun, load_runs
from vivid_exp.results.summary import Summary
from vivid_exp.results.sweep_file import Sweep
from vivid_exp.scoring.record import to_table
from vivid_exp.sweeps import ratings
from vivid_exp.sweeps.archive import taking_folder
from vivid_exp.sweeps.comparison import compare_folders
from vivid_exp.sweeps.execution import ThisProcess, estimate_jobs, execute
from vivid_exp.sweeps.hydra_jobs import run_sweep
from vivid_exp.sweeps.jobs import Job
from vivid_exp.sweeps.overrides import read_overrides
from vivid_exp.tasks.classes import ChoiceTask, JudgedTask, MultiLabelTask

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = [
    "ChoiceTask",
    "Item",
    "JudgedTask",
    "MultiLabelTask",
    "Result",
    "SweepResult",
    "agree",
    "compare",
    "from_format",
    "load",
    "run",
    "sheet",
    "sweep",
]
_ModelChoice = str | Callable[[list[dict[str, Any]]], str | Awaitable[str]]
_ScorerChoice = str | Callable[[Item, str], object]
_TaskChoice = str | Path | type[JudgedTask] | type[ChoiceTask]


@dataclass(frozen=True)
class Result:
    folder: Path
    summary: dict[str, Any] = field(repr=False)  # This is the content of summary.json.

    @property
    def complete(self) -> bool:
        return bool(self.summary["status"] == "complete")

    @cached_property
    def items(self) -> "DataFrame":
        """One row for each record, with the columns of items.csv and the `prompt`. No text is cut or escaped."""
        import pandas as pd

        records = list(SavedRun.load(self.folder).whole_records())
        return (
            pd.DataFrame(to_table(records))
            .assign(prompt=[record.prompt for record in records])
            .astype({"score": float})
        )

    def _repr_html_(self) -> str | None:
        return summary_html(Summary.model_validate(self.summary)) if "inputs" in self.summary else None


class _Comparison(dict[str, Any]):
    """The content of comparison.json, which a notebook shows as tables."""

    def _repr_html_(self) -> str:
        return comparison_html(Comparison.model_validate(self))


@dataclass(frozen=True)
class SweepResult:
    folder: Path
    results: list[Result]  # These are in the order of the jobs. A job that wrote no results has none.
    comparison: dict[str, Any] = field(repr=False)  # This is the content of comparison.json.
    complete: bool

    def _repr_html_(self) -> str | None:
        return _Comparison(self.comparison)._repr_html_() if self.comparison else None


def _as_overrides(
    model: object, judge: object, task: object, scorers: Sequence[_ScorerChoice] | None
) -> tuple[list[str], list[Reference]]:
    """The overrides that choose the given functions and classes, and the references that those overrides name."""
    overrides: list[str] = []
    references: list[Reference] = []
    for group, given, preset, key in (
        ("model", model, "function", "model.name"),
        ("judge", judge, "function", "judge.model.name"),
        ("task", task, "own", "task.source"),
    ):
        if given is None:
            continue
        values = list(given) if isinstance(given, list | tuple) else [given]
        if not values:
            continue
        if all(isinstance(value, str | Path) for value in values):
            overrides.append(f"{group}={','.join(map(str, values))}")
            continue
        if not all(map(callable, values)):
            raise ConfigError(f"{group}= takes names, or else {'classes' if group == 'task' else 'functions'}.")
        named = Reference.to_each(values, references)
        references += named
        overrides += [f"{group}={preset}", f"{key}={','.join(map(quoted, named))}"]
    if scorers is not None:
        if isinstance(scorers, str) or callable(scorers):
            scorers = [scorers]
        named = Reference.to_each(scorers)
        if odd := [scorer for scorer in named if not isinstance(scorer, str)]:
            raise ConfigError(f"scorers= takes functions, or their names as MODULE:NAME, and {odd[0]!r} is neither.")
        for scorer in named:
            if isinstance(scorer, Reference):
                scorer.is_scorer = True
                references.append(scorer)
        overrides.append(f"task.scorers=[{','.join(map(quoted, named))}]")
    return overrides, references


def _require_texts(overrides: Sequence[object]) -> None:
    for override in overrides:
        if not isinstance(override, str):
            raise ConfigError(
                f"An override is a text, and {override!r} is none. Pass it as model=, judge=, task= or scorers=."
            )


def run(
    *overrides: str,
    model: _ModelChoice | None = None,
    judge: _ModelChoice | None = None,
    task: _TaskChoice | None = None,
    scorers: Sequence[_ScorerChoice] | None = None,
    folder: str | Path | None = None,
    config_dir: str | Path | None = None,
) -> Result:
    """Does what the command does with these overrides, and logs the run to MLflow.

    Raises ConfigError where the command exits with 2. A run that a fault stops returns a Result that is not `complete`.
    """
    _require_texts(overrides)
    chosen, references = _as_overrides(model, judge, task, scorers)
    with composer(Path(config_dir) if config_dir else None, references) as configs:
        given, is_sweep = read_overrides(configs, [*chosen, *overrides])
        if is_sweep:
            raise ConfigError("These overrides make a sweep, and `run` does one run. Use `sweep`.")
        settings, config = configs.compose(given)
        path = Path(folder or config.hydra.run.dir)
    if settings.dry_run:
        (usage,) = estimate_jobs([Job(settings, path)])
        return Result(
            path,
            {"status": "dry_run", "stopped": None, "estimate": {role: asdict(needs) for role, needs in usage.items()}},
        )
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"Cannot make the run's folder: {error}") from error
    with taking_folder(path, {path: settings}):
        (outcome,) = execute([Job(settings, path)], ThisProcess(), prints=False)
        if not outcome.run:
            raise outcome.error or ConfigError(outcome.problem)
    return Result(path, outcome.run.summary.model_dump())


def sweep(
    *overrides: str,
    model: _ModelChoice | Sequence[_ModelChoice] | None = None,
    judge: _ModelChoice | Sequence[_ModelChoice] | None = None,
    task: _TaskChoice | Sequence[_TaskChoice] | None = None,
    scorers: Sequence[_ScorerChoice] | None = None,
    folder: str | Path | None = None,
    config_dir: str | Path | None = None,
) -> SweepResult:
    """Does what the command does with -m and these overrides, and prints what it prints."""
    _require_texts(overrides)
    chosen, references = _as_overrides(model, judge, task, scorers)
    with composer(Path(config_dir) if config_dir else None, references) as configs:
        given, _ = read_overrides(configs, [*chosen, *overrides], multirun=True)
        path = Path(folder or configs.master(given).hydra.sweep.dir)
        status = run_sweep(configs, [*given, f"hydra.sweep.dir={quoted(str(path))}"])
    ended = Sweep.at(path)
    if ended and status == BAD_INPUT:
        raise ConfigError(ended.content["jobs"][0]["problem"])
    results = []
    if ended:
        results = [load(job) for job in ended.job_folders() if (job / "summary.json").is_file()]
    written = path / "comparison.json"
    comparison = _Comparison(json.loads(written.read_bytes())) if written.is_file() else {}
    return SweepResult(path, results, comparison, complete=status in FINISHED)


def load(folder: str | Path) -> Result:
    """Opens a saved run, with any ratings that `agree` has kept beside it."""
    first, *others = find_runs([Path(folder)])
    if others:
        raise ConfigError(f"{folder} holds {len(others) + 1} runs, and `load` opens one, such as {first}.")
    return Result(first, SavedRun.load(first).summary.model_dump())


_Place = str | Path | Result | SweepResult


def _paths(places: Sequence[_Place]) -> list[Path]:
    return [place.folder if isinstance(place, Result | SweepResult) else Path(place) for place in places]


def compare(*folders: _Place, out: str | Path | None = None, shared_items: bool = False) -> dict[str, Any]:
    """Does what the `compare` command does, and returns the content of comparison.json."""
    return _Comparison(compare_folders(_paths(folders), Path(out) if out else None, None, shared_items).model_dump())


def sheet(
    *folders: _Place,
    out: str | Path = "ratings.xlsx",
    n: int = 200,
    seed: int = 0,
    exclude: str | Path | Sequence[str | Path] = (),
    raters: str | Sequence[str] = (),
) -> Any:
    """Does what the `sheet` command does. Returns the sheet's path, or with `raters` a list of their sheets' paths."""
    excluded = _paths([exclude] if isinstance(exclude, str | Path) else exclude)
    names = [name.strip() for name in (raters.split(",") if isinstance(raters, str) else raters)]
    paths, told = write_sheets(draw_sheets(load_runs(_paths(folders)), n, seed, excluded, names), Path(out))
    print(told)
    return paths if names else paths[0]


def agree(
    *paths: _Place,
    judge: str | Sequence[str] = (),
    human: str | Sequence[str] = (),
    cluster: str | None = None,
    epsilon: float | None = None,
    raters: Mapping[str, Sequence[str | Path]] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    by: str | Sequence[str] = (),
) -> dict[str, Any]:
    """Does what the `agree` command does, and returns what it prints with --json."""
    judges, people, groups = ([given] if isinstance(given, str) else given for given in (judge, human, by))
    options = ratings.AgreeOptions(judges, people, cluster, encoding, sheet, epsilon, raters or {}, groups)
    return ratings.agree(_paths(paths), options, TrackingSettings.from_environment()).to_json()
