"""The public Python names."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vivid_exp.config.composing import composer
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.transcripts import Item
from vivid_exp.running.dry_run import estimate
from vivid_exp.running.resources import Resources
from vivid_exp.running.runner import Run
from vivid_exp.running.stages import INTERRUPTED
from vivid_exp.sweeps.comparing import compare_folders
from vivid_exp.sweeps.event_loop import EventLoop
from vivid_exp.sweeps.overrides import read_overrides
from vivid_exp.sweeps.schedule import execute_all
from vivid_exp.tasks.classes import ChoiceTask, JudgedTask, MultiLabelTask
from vivid_exp.tracking import track

__all__ = ["ChoiceTask", "Item", "JudgedTask", "MultiLabelTask", "Result", "compare", "run"]


@dataclass(frozen=True)
class Result:
    folder: Path
    summary: dict[str, Any]  # This is the content of summary.json.

    @property
    def complete(self) -> bool:
        return bool(self.summary["status"] == "complete")

    @property
    def interrupted(self) -> bool:
        return bool(self.summary["stopped"] == INTERRUPTED)


def run(*overrides: str, folder: str | Path | None = None, config_dir: str | Path | None = None) -> Result:
    """Does what the command does with these overrides, and logs the run to MLflow.

    Raises ConfigError where the command exits with 2. A run that stops early returns a Result that is not `complete`.
    """
    with composer(Path(config_dir) if config_dir else None) as configs:
        given, is_sweep = read_overrides(configs, overrides)
        if is_sweep:
            raise ConfigError("These overrides make a sweep, and `run` does one run. Use the command.")
        settings, config = configs.compose(given)
        path = Path(folder or config.hydra.run.dir)
    if settings.dry_run:
        with EventLoop() as loop:
            (usage,) = loop.run(estimate([Run(settings, path, Resources())]))
        return Result(path, {"status": "dry_run", "stopped": None, "estimate": usage})
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"Cannot make the run's folder: {error}") from error
    with closing(execute_all([Run(settings, path, Resources())])) as outcomes:
        _, saved = next(outcomes)
    if isinstance(saved, Exception):
        raise saved
    if saved.summary.stopped == INTERRUPTED:
        raise KeyboardInterrupt
    track(saved, settings.tracking)
    return Result(path, saved.summary.model_dump())


def compare(*folders: str | Path, out: str | Path | None = None) -> dict[str, Any]:
    """Does what the `compare` command does, and returns the content of comparison.json."""
    return compare_folders([Path(folder) for folder in folders], Path(out) if out else None, show=False).model_dump()
