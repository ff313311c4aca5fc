"""Running from Python."""

from pathlib import Path
from typing import Any

from vivid_exp import comparing
from vivid_exp.config import composer, expand
from vivid_exp.dry_run import estimate
from vivid_exp.errors import ConfigError
from vivid_exp.kinds.choice import ChoiceTask, MultiLabelTask
from vivid_exp.kinds.judged import JudgedTask
from vivid_exp.resources import Resources
from vivid_exp.runner import Result, Run
from vivid_exp.schedule import execute
from vivid_exp.tracking import track
from vivid_exp.types import Item

__all__ = ["ChoiceTask", "Item", "JudgedTask", "MultiLabelTask", "Result", "compare", "run"]


def run(*overrides: str, folder: str | Path | None = None, config_dir: str | Path | None = None) -> Result:
    """Do what the command does with these overrides, and log the run to MLflow.

    Raises ConfigError where the command exits with 2. A run that stops early returns a Result
    that is not `complete`.
    """
    with composer(Path(config_dir) if config_dir else None) as hydra:
        given = expand(overrides)
        if hydra.implies_sweep(given):
            raise ConfigError("These overrides make a sweep, and `run` does one run. Use the command.")
        settings, config = hydra.compose(given)
        path = Path(folder or config.hydra.run.dir)
    if settings.dry_run:
        (usage,) = estimate([Run(settings, path, Resources())])
        return Result(path, {"status": "dry_run", "stopped": None, "estimate": usage})
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"Cannot make the run's folder: {error}") from error
    result = execute(settings, path)
    if result.interrupted:
        raise KeyboardInterrupt
    track(path, settings.tracking)
    return result


def compare(*folders: str | Path, out: str | Path | None = None) -> dict[str, Any]:
    """Do what the `compare` command does, and return the content of comparison.json."""
    return comparing.compare([Path(folder) for folder in folders], Path(out) if out else None)
