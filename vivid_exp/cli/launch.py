"""Starting a run or a sweep from the overrides that a user gave."""

from collections.abc import Sequence
from pathlib import Path

from vivid_exp.config.composer import Preset, composer
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.users_code import Reference
from vivid_exp.sweeps.overrides import read_overrides


def launch(
    given: Sequence[str],
    multirun: bool,
    config_dir: Path | None = None,
    references: Sequence[Reference] = (),
    presets: Sequence[Preset] = (),
) -> int:
    with composer(config_dir, references, presets) as configs:
        overrides, is_sweep = read_overrides(configs, given, multirun)
        alone = None if is_sweep else configs.compose(overrides)  # A mistake is reported before the slow imports.
        from vivid_exp.sweeps.hydra_jobs import run_one, run_sweep

        try:
            return run_one(configs, *alone) if alone else run_sweep(configs, overrides)
        except OSError as error:
            raise ConfigError(f"Cannot write the run's folder: {error}. Fix that, or set hydra.run.dir.") from error
