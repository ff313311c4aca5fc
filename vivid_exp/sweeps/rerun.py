"""Turning a saved run or sweep back into presets, so that it runs again as any command does, with overrides."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vivid_exp.config.composer import Preset
from vivid_exp.config.quotes import escaped
from vivid_exp.config.secrets import Place
from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import CONF_DIR, from_here, sha256_of
from vivid_exp.core.users_code import Reference, find_object
from vivid_exp.data import hub
from vivid_exp.data.ratings import AGREEMENT_FILE
from vivid_exp.data.run_files import INPUTS, read_summary
from vivid_exp.data.yaml_files import is_yaml, read_yaml
from vivid_exp.models.store import has_replies_of
from vivid_exp.results.inputs import InputFile, Inputs
from vivid_exp.results.sweep_file import Sweep
from vivid_exp.running.provenance import versions
from vivid_exp.sweeps.trust import demands, scorers_named_in

log = logging.getLogger(__name__)

_GROUPS = ("model", "prompt", "judge", "task", "hardware")
_PATHS = {
    "task": ("source", "data", "predictions", "ratings", "include_path", "templates"),
    "prompt": ("template", "system", "examples"),
    "judge": ("template", "system", "examples", "baseline"),
}
_OF_A_CLUSTER = ("gpus", "gpu_type", "cpus", "memory_gb", "partition", "time_min")


@dataclass(frozen=True)
class Rerun:
    """The saved settings as presets in memory, so that an override can replace a whole group of them."""

    presets: list[Preset]
    choice: str  # This override chooses the presets.
    references: list[Reference]  # These are the task classes, loaded from the runs' copies.
    is_sweep: bool


def plan_rerun(folder: Path, overrides: Sequence[str], trusted: bool) -> Rerun:
    sweep = Sweep.at(folder)
    runs = {run: _inputs_of(run) for run in (sweep.job_folders() if sweep else [folder])}
    if not trusted:
        _refuse_without_trust(folder, runs, overrides)
    remarks = [remark for run, inputs in runs.items() for remark in _changes_since_the_run(inputs, run)]
    for remark in dict.fromkeys(remarks):
        log.warning("%s", remark)
    references = _classes_from_copies(runs) if trusted else []
    presets = []
    names = []
    for number, (run, inputs) in enumerate(runs.items()):
        settings = _settings_of(inputs, run)
        name = _preset_name(number, settings)
        presets += [Preset(group, name, settings.pop(group)) for group in _GROUPS]
        if not sweep:
            settings["until"] = None
        defaults = [{f"override /{group}": name} for group in _GROUPS]
        presets.append(Preset("experiment", name, {"defaults": defaults, **settings}))
        names.append(name)
    return Rerun(presets, f"experiment={','.join(names)}", references, bool(sweep))


def _preset_name(number: int, settings: dict[str, Any]) -> str:
    """A job's title shows this name."""
    model = Path(settings["model"]["name"] or "saved").name
    return re.sub(r"[^A-Za-z0-9]+", "_", f"rerun_{number}_{model}_{settings['prompt']['strategy']}")


def _inputs_of(run: Path) -> Inputs:
    inputs = Inputs.of_run(run)
    if not inputs:
        raise ConfigError(f"{run} holds no run that has begun. Give its own command again.")
    return inputs


def _refuse_without_trust(folder: Path, runs: Mapping[Path, Inputs], overrides: Sequence[str]) -> None:
    found = []
    for run, inputs in runs.items():
        source = inputs.settings["task"]["source"]
        named_in_file = scorers_named_in(Path(_place_of(source, inputs, run))) if is_yaml(source) else []
        found += demands(inputs.settings, set(map(tuple, inputs.from_environment)), overrides, named_in_file)
    if listed := "".join(f"\n  - {' '.join(demand.split())}" for demand in dict.fromkeys(found)):
        raise ConfigError(
            f"A rerun of {folder} would:{listed}\nNothing was run or sent. If you trust the folder, add --trust."
        )


def _settings_of(inputs: Inputs, run: Path) -> dict[str, Any]:
    """The run's settings, changed to read its copies."""
    settings = inputs.settings
    task = inputs.settings["task"]
    task_file = inputs.path_of(task["source"])
    for group, keys in _PATHS.items():
        for key in keys:
            name = settings[group][key]
            if isinstance(name, str) and name not in ("", "sample") and (key != "source" or is_yaml(name)):
                with suppress(OSError, ValueError, RuntimeError):  # A system prompt's text may be no possible path.
                    settings[group][key] = _place_of(name, inputs, run)
    _find_task_files_data(inputs, run, task_file)
    rated = run / AGREEMENT_FILE
    if rated.is_file():
        task["ratings"] = str(rated)
    if any(map(_is_changed_template, inputs.files)):
        task["templates"] = str(run / INPUTS / "templates" / task["source"])
    settings["store_dir"] = _find_store(inputs, run)
    if settings["cache_dir"] and not Path(settings["cache_dir"]).expanduser().is_dir():
        settings["cache_dir"] = None
    with suppress(ConfigError, LookupError, TypeError, AttributeError):  # A rerun mends a damaged summary.
        _pin_versions(settings, read_summary(run)["provenance"])
    settings["hardware"] |= dict.fromkeys(_OF_A_CLUSTER)
    return dict(_escaped(settings | {"note": None}, set(map(tuple, inputs.from_environment))))


def _place_of(name: str, inputs: Inputs, run: Path) -> str:
    """Where to read what a setting names: in the run's copy, or else where it was."""
    prefix = hub.PREFIX if name.startswith(hub.PREFIX) else ""
    original = inputs.path_of(name.removeprefix(prefix))
    found = inputs.copy_of(str(original), run) or original
    if prefix:  # The path is absolute, so that a folder that is gone is never taken for a name on the Hub.
        was_read = any(Path(file.path).is_relative_to(original) for file in inputs.files)
        return f"{prefix}{found.absolute()}" if was_read or found.is_dir() else name
    return str(from_here(found.absolute())) if found.exists() else name


def _find_store(inputs: Inputs, run: Path) -> str:
    """A store that was handed over with the run lies beside it, or beside a folder above it."""
    given = Path(inputs.settings["store_dir"]).expanduser()
    models = (inputs.settings["model"], inputs.settings["judge"]["model"])
    names = [model["name"] for model in models if model["name"]]
    if not (given.is_absolute() and given.is_dir()):
        for folder in run.resolve().parents:
            for name in dict.fromkeys([given.name, Settings.store_dir]):
                if has_replies_of(folder / name, names):
                    return str(from_here(folder / name))
    if given.is_dir():
        return str(given)
    earlier = inputs.path_of(str(given))
    return str(earlier) if earlier.is_dir() else given.name


def _classes_from_copies(runs: Mapping[Path, Inputs]) -> list[Reference]:
    references = {}
    for run, inputs in runs.items():
        source = inputs.settings["task"]["source"]
        module, is_class, _ = source.partition(":")
        for file in inputs.files:
            if is_class and file.copied_to and Path(file.path).name == f"{module}.py" and source not in references:
                references[source] = Reference.named(
                    source, find_object(source, (run / INPUTS / file.copied_to).parent)
                )
    return list(references.values())


def _find_task_files_data(inputs: Inputs, run: Path, task_file: Path) -> None:
    """Data that the copy of `task_file` would not find beside it is named as `task.data`."""
    task = inputs.settings["task"]
    if task["data"] or task["predictions"] or not is_yaml(task["source"]):
        return
    with suppress(ConfigError, LookupError, AttributeError):
        given: dict[str, Any] = read_yaml(Path(task["source"]))
        prefix = hub.PREFIX if given["data"].startswith(hub.PREFIX) else ""
        named = Path(given["data"].removeprefix(prefix)).expanduser()
        original = inputs.path_of(str(task_file.parent / named))
        was_read = any(Path(file.path).is_relative_to(original) for file in inputs.files)
        if was_read and (named.is_absolute() or not inputs.copy_of(str(original), run)):
            task["data"] = _place_of(f"{prefix}{original}", inputs, run)
            task |= {key: task[key] or given.get(key) for key in ("sheet", "subset", "split")}


def _is_changed_template(file: InputFile) -> bool:
    """Whether the file is a bundled template that has changed since the run."""
    return str(file.copied_to).startswith("templates/") and sha256_of(CONF_DIR / str(file.copied_to)) != file.sha256


def _changes_since_the_run(inputs: Inputs, run: Path) -> Iterator[str]:
    for file in inputs.files:
        copy = run / INPUTS / file.copied_to if file.copied_to else None
        is_bundled = str(file.copied_to).startswith("templates/")
        original = CONF_DIR / str(file.copied_to) if is_bundled else Path(file.path)
        if copy and not copy.is_file():
            state = "as it is now" if original.is_file() else "gone too"
            yield f"The copy {copy} is gone, and {from_here(original)} is {state}."
        elif copy and sha256_of(copy) != (file.copy_sha256 or file.sha256):
            yield f"{copy} is not as the run left it."
        else:
            now = sha256_of(original)
            if now != file.sha256 and (now or not copy):
                state = "differs from the one that the run read" if now else "is gone"
                remedy = (
                    "The run's own copy is used." if copy else "It was too large to copy, so the results may differ."
                )
                yield f"{from_here(original)} {state}. {remedy}"
    if not inputs.files and not (run / INPUTS).is_dir():
        yield "This run kept no copies, so its files are read as they are now."
    for package, version in versions().items():
        if inputs.versions.get(package, version) != version:
            yield f"The run had {package} {inputs.versions[package]}, and this is {version}."


def _pin_versions(settings: dict[str, Any], provenance: dict[str, Any]) -> None:
    """A name on the Hub may have moved on to a newer commit."""
    for model, role in ((settings["model"], "model"), (settings["judge"]["model"], "judge")):
        revision = provenance.get(role, {}).get("revision", "")
        if len(revision) == 40 and not Path(model["name"]).is_dir():
            model["revision"] = revision
    settings["task"]["revision"] = provenance["data"].get("revision")


def _escaped(value: Any, interpolated: set[Place], place: Place = ()) -> Any:
    """Any `${` outside the settings that are `interpolated` is the user's text."""
    if isinstance(value, dict):
        return {key: _escaped(inner, interpolated, (*place, key)) for key, inner in value.items()}
    if isinstance(value, list):
        return [_escaped(inner, interpolated, (*place, index)) for index, inner in enumerate(value)]
    return escaped(value) if isinstance(value, str) and place not in interpolated else value
