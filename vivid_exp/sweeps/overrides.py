"""Turning the overrides that a user typed into those that Hydra takes, and telling whether they make a sweep."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from vivid_exp.config.composer import Composer
from vivid_exp.config.quotes import quoted, with_quotes_if_needed
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import from_here
from vivid_exp.core.text import digest
from vivid_exp.data.run_files import INPUTS
from vivid_exp.data.yaml_files import is_yaml
from vivid_exp.results.sweep_file import Sweep
from vivid_exp.sweeps.trust import scorers_named_in

log = logging.getLogger(__name__)


def read_overrides(configs: Composer, given: Sequence[str], multirun: bool = False) -> tuple[list[str], bool]:
    """In a sweep, a comma parts values. Only the composed settings can tell a sweep, since a preset may make one."""
    if not multirun:
        alone = expand(given, sweeping=False)
        if not configs.implies_sweep(alone):
            return alone, False
    return expand(given, sweeping=True), True


def _sets_of_answers(sweep: Sweep) -> list[Path]:
    """One run for each set of answers. Runs that differ only in their judge have the same answers."""
    from vivid_exp.results.saved_run import load_summary

    found: dict[str, Path] = {}
    for folder in sweep.job_folders():
        if not (folder / "summary.json").is_file():
            continue
        provenance = load_summary(folder).provenance
        sample = [provenance.seed, provenance.limit, provenance.repeats, provenance.predictions]
        found.setdefault(digest([provenance.fingerprints.model_dump(exclude={"judge"}), sample]), folder)
    return list(found.values())


def _task_of_saved_answers(overrides: Sequence[str]) -> list[str]:
    """The overrides that give `task.predictions=RUN` that run's task, unless the user has named one."""
    given = dict(override.lstrip("+").partition("=")[::2] for override in overrides)
    if "task.predictions" not in given or given.keys() & {"task", "task.source", "experiment"}:
        return []
    path = Path(given["task.predictions"].strip("'\"")).expanduser()
    if not path.exists():  # The value may list several runs.
        path = Path(str(path).split(",")[0].strip("'\""))
    if sweep := Sweep.at(path):
        runs = _sets_of_answers(sweep)
    elif path.name in ("items.jsonl", "items.csv"):
        runs = [path.parent]
    else:
        runs = [path]
    runs = [run for run in runs if (run / "summary.json").is_file()]
    if not runs:
        return []
    from vivid_exp.data.run_files import read_summary
    from vivid_exp.results.inputs import Inputs

    saved = [(run, inputs) for run in runs if (inputs := Inputs.of_run(run))]
    sources = {inputs.settings["task"]["source"] for _, inputs in saved}
    if len(sources) > 1:
        raise ConfigError(f"{path} holds runs of several tasks: {', '.join(sorted(sources))}. Judge each run's folder.")
    run, inputs = saved[0]
    source = sources.pop()
    is_from_here = (run / INPUTS).is_dir() and Path(inputs.directory) == Path.cwd()
    runs_code = ":" in source
    if is_yaml(source):
        # The file as it is now comes first, since its rubric may have been revised for this very run.
        places = (inputs.path_of(source), Path(source), inputs.copy_of(source, run))
        source = str(from_here(next((place for place in places if place and place.is_file()), Path(source))))
        runs_code = bool(scorers_named_in(Path(source)))
    if runs_code and not is_from_here:
        what = f"{source}, whose scorers are Python code" if is_yaml(source) else f"the Python class {source}"
        raise ConfigError(
            f"The task of these answers is {what}, and {path} was not made in this directory. "
            f"If you trust that code, name it yourself: task={source}"
        )
    log.info("The task is that of the saved answers: %s.", source)
    chosen = ["task=own", f"task.source={quoted(source)}"] if re.search("[.:]", source) else [f"task={source}"]
    task = inputs.settings["task"]
    if "downloads" in read_summary(run)["provenance"]["data"]:  # Such a task reads its files again, for its judge.
        chosen += [
            f"task.{key}={quoted(task[key])}" for key in ("subset", "data") if task[key] and f"task.{key}" not in given
        ]
    return chosen


def expand(overrides: Sequence[str], sweeping: bool) -> list[str]:
    """Rewrite shorthand for Hydra: unquoted text, a user's own task, a sweep's saved answers, and new columns."""
    expanded = _task_of_saved_answers(overrides)
    for given in overrides:
        override = with_quotes_if_needed(given, sweeping)
        key, _, value = override.partition("=")
        is_users = [bool(re.search(r"\.ya?ml\W*$|:", part, re.IGNORECASE)) for part in value.split(",")]
        if key == "task" and any(is_users):
            if not all(is_users):
                raise ConfigError("One sweep cannot mix your own tasks with presets. Run them in two.")
            expanded += ["task=own", f"task.source={value}"]
        elif key == "task.predictions" and (sweep := Sweep.at(Path(value.strip("'\"")).expanduser())):
            runs = _sets_of_answers(sweep) or [sweep.folder]
            expanded += ["hydra.mode=MULTIRUN", f"{key}={','.join(quoted(str(run)) for run in runs)}"]
        elif key in ("task.metrics", "task.scorers") and re.fullmatch(r"(?!null$)[\w.:]+", value):
            expanded.append(f"{key}=[{value}]")
        else:
            expanded.append(
                f"++{override}" if key.startswith(("task.columns.", "task.where", "tracking.tags")) else override
            )
    return expanded
