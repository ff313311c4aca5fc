"""Running from Python."""

from pathlib import Path

from vivid_exp.config import composer, expand
from vivid_exp.errors import ConfigError
from vivid_exp.kinds.choice import ChoiceTask, MultiLabelTask
from vivid_exp.kinds.judged import JudgedTask
from vivid_exp.runner import Result, execute
from vivid_exp.tracking import track
from vivid_exp.types import Item

__all__ = ["ChoiceTask", "Item", "JudgedTask", "MultiLabelTask", "Result", "run"]


def run(*overrides: str, folder: str | Path | None = None) -> Result:
    """Do what the command does with these overrides, and log the run to MLflow.

    Raises ConfigError where the command exits with 2. A run that stops early returns a Result
    that is not `complete`.
    """
    with composer() as hydra:
        settings, config = hydra.compose(expand(overrides))
        path = Path(folder or config.hydra.run.dir)
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"Cannot make the run's folder: {error}") from error
    result = execute(settings, path)
    if result.interrupted:
        raise KeyboardInterrupt
    track(path, settings.tracking)
    return result
