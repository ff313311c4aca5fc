"""Turning the overrides that a user typed into those that Hydra takes, and telling whether they make a sweep."""

import re
from collections.abc import Sequence
from pathlib import Path

from vivid_exp.config.composing import Composer
from vivid_exp.config.quoting import quoted, with_quotes_if_needed
from vivid_exp.core.errors import ConfigError
from vivid_exp.results.sweep_file import Sweep


def read_overrides(configs: Composer, given: Sequence[str], multirun: bool = False) -> tuple[list[str], bool]:
    """In a sweep, a comma parts values. Only the composed settings can tell a sweep, since a preset may make one."""
    if not multirun and not configs.implies_sweep(alone := expand(given, sweeping=False)):
        return alone, False
    return expand(given, sweeping=True), True


def expand(overrides: Sequence[str], sweeping: bool) -> list[str]:
    """Rewrite shorthand for Hydra: unquoted text, a user's own task, a sweep's saved answers, and new columns."""
    expanded = []
    for override in (with_quotes_if_needed(given, sweeping) for given in overrides):
        key, _, value = override.partition("=")
        own = [bool(re.search(r"\.ya?ml\W*$|:", part, re.IGNORECASE)) for part in value.split(",")]
        if key == "task" and any(own):
            if not all(own):
                raise ConfigError("One sweep cannot mix your own tasks with presets. Run them in two.")
            expanded += ["task=own", f"task.source={value}"]
        elif key == "task.predictions" and (sweep := Sweep.at(Path(value.strip("'\"")).expanduser())):
            runs = sweep.sets_of_answers() or [sweep.folder]
            expanded += ["hydra.mode=MULTIRUN", f"{key}={','.join(quoted(str(run)) for run in runs)}"]
        else:
            expanded.append(f"++{override}" if key.startswith("task.columns.") else override)
    return expanded
