"""Running from Python."""

from pathlib import Path

from vivid_exp.config import composer
from vivid_exp.errors import ConfigError
from vivid_exp.runner import Result, execute
from vivid_exp.tracking import track

__all__ = ["Result", "run"]


def run(*overrides: str, folder: str | Path | None = None) -> Result:
    """Do what the command does with these overrides, and log the run to MLflow.

    Raises ConfigError where the command exits with 2. A run that stops early returns a Result
    that is not `complete`.
    """
    with composer() as hydra:
        settings, config = hydra.compose(overrides)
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
