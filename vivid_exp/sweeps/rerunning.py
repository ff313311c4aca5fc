"""Turning a saved run or sweep back into presets, so that it runs again as any command does, with overrides."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import CONF_DIR, from_here, sha256_of
from vivid_exp.data.ratings import AGREEMENT_FILE
from vivid_exp.data.run_files import INPUTS, read_summary
from vivid_exp.results.inputs import Inputs
from vivid_exp.results.sweep_file import Sweep
from vivid_exp.running.provenance import versions

log = logging.getLogger(__name__)

_GROUPS = ("model", "prompt", "judge", "task", "hardware")
_PATHS = {
    "task": ("source", "data", "predictions", "ratings", "include_path", "templates"),
    "prompt": ("template", "system", "examples"),
    "judge": ("template", "baseline"),
}
_OF_A_CLUSTER = ("gpus", "gpu_type", "cpus", "memory_gb", "partition", "time_min")


@contextmanager
def as_presets(folder: Path) -> Iterator[tuple[Path, str, bool]]:
    """Gives a config folder, the override that chooses its presets, and whether they make a sweep."""
    sweep, remarks = Sweep.at(folder), list[str]()
    saved = [_settings_of(run, remarks) for run in (sweep.job_folders() if sweep else [folder])]
    for remark in dict.fromkeys(remarks):
        log.warning("%s", remark)
    # A cluster's workers read the presets too, so these lie in the working directory, which they share.
    with TemporaryDirectory(prefix=".rerun-", dir=Path.cwd()) as scratch:
        names = [_preset_name(number, settings) for number, settings in enumerate(saved)]
        for name, settings in zip(names, saved, strict=True):
            presets = {group: settings.pop(group) for group in _GROUPS}
            defaults = [{f"override /{group}": name} for group in _GROUPS]
            presets["experiment"] = {"defaults": defaults, **settings, **({} if sweep else {"until": None})}
            for group, content in presets.items():
                (path := Path(scratch, group, f"{name}.yaml")).parent.mkdir(exist_ok=True)
                package = "# @package _global_\n" * (group == "experiment")
                path.write_text(package + yaml.dump(content, Dumper=_Quoting), encoding="utf-8")
        yield Path(scratch), f"experiment={','.join(names)}", bool(sweep)


def _preset_name(number: int, settings: dict[str, Any]) -> str:
    """A job's title shows this name."""
    model = Path(settings["model"]["name"] or "saved").name
    return re.sub(r"[^A-Za-z0-9]+", "_", f"rerun_{number}_{model}_{settings['prompt']['strategy']}")


class _Quoting(yaml.SafeDumper):  # type: ignore[misc]
    """OmegaConf would read a bare `1e3` as a number."""


_Quoting.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, style='"'))


def _settings_of(run: Path, remarks: list[str]) -> dict[str, Any]:
    if not (inputs := Inputs.of_run(run)):
        raise ConfigError(f"{run} holds no run that has begun. Give its own command again.")
    settings = inputs.settings
    remarks += _differences(inputs, run)
    for group, key in ((group, key) for group, keys in _PATHS.items() for key in keys):
        if isinstance(name := settings[group].get(key), str) and name and "\n" not in name:
            is_a_name = name == "sample" or (key == "source" and "." not in name)
            with suppress(OSError):  # A system prompt's own text may be too long for a path.
                if not is_a_name and (found := inputs.copy_of(name, run) or inputs.path_of(name)).exists():
                    settings[group][key] = str(from_here(found.absolute()))
    _find_own_task(inputs, run)
    if (rated := run / AGREEMENT_FILE).is_file():
        settings["task"]["ratings"] = str(rated)
    if any(
        own.copied_to and own.copied_to.startswith("templates/") and _has_changed(own.copied_to, own.sha256)
        for own in inputs.files
    ):
        settings["task"]["templates"] = str(run / INPUTS / "templates" / settings["task"]["source"])
    if settings["task"].get("split") == "dev" and not inputs.files:  # The first release had this for every task.
        settings["task"]["split"] = None
    if not Path(settings["store_dir"]).expanduser().is_dir():
        earlier = inputs.path_of(settings["store_dir"])
        settings["store_dir"] = str(earlier) if earlier.is_dir() else Path(settings["store_dir"]).name
    with suppress(ConfigError):
        _pin_versions(settings, read_summary(run)["provenance"])
    settings["hardware"] |= dict.fromkeys(_OF_A_CLUSTER)
    escaped: dict[str, Any] = _escaped(settings | {"note": None})
    return escaped


def _find_own_task(inputs: Inputs, run: Path) -> None:
    """A task's class is imported from its copy. Data that was too large to copy is read where it was."""
    task = inputs.settings["task"]
    module, is_class, _ = task["source"].partition(":")
    for own in inputs.files:
        if is_class and own.copied_to and Path(own.path).name == f"{module}.py":
            sys.path.insert(0, str((run / INPUTS / own.copied_to).parent.absolute()))
    with suppress(ConfigError):
        path = read_summary(run)["provenance"]["data"]["path"]
        is_listed = any(Path(own.path) == inputs.path_of(path) for own in inputs.files)
        if is_listed and not (task["data"] or task["predictions"]) and task["source"].endswith((".yaml", ".yml")):
            given = yaml.load(Path(task["source"]).read_bytes(), yaml.BaseLoader)
            copy = inputs.copy_of(path, run)
            if not copy or Path(given["data"]).expanduser().is_absolute():
                task["data"], task["sheet"] = str(copy or inputs.path_of(path)), task["sheet"] or given.get("sheet")


def _has_changed(bundled: str, sha256: str) -> bool:
    return sha256_of(CONF_DIR / bundled) != sha256


def _differences(inputs: Inputs, run: Path) -> Iterator[str]:
    for own in inputs.files:
        copy = run / INPUTS / own.copied_to if own.copied_to else None
        is_bundled = str(own.copied_to).startswith("templates/")
        original = CONF_DIR / str(own.copied_to) if is_bundled else Path(own.path)
        if copy and sha256_of(copy) != (own.copy_sha256 or own.sha256):
            yield f"{copy} is not as the run left it."
        elif (now := sha256_of(original)) != own.sha256 and (now or not copy):
            remedy = "The run's own copy is used." if copy else "It was too large to copy, so the results may differ."
            yield f"{from_here(original)} {'differs from the one that the run read' if now else 'is gone'}. {remedy}"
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


def _escaped(value: Any) -> Any:
    """Only a header may still refer to the environment. Any other `${` is the user's text."""
    if isinstance(value, dict):
        return {key: own if key == "headers" else _escaped(own) for key, own in value.items()}
    if isinstance(value, list):
        return list(map(_escaped, value))
    return value.replace("${", "\\${") if isinstance(value, str) else value
