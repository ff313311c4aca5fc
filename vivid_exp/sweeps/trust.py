"""What a saved run would run on this machine, or send from it. Its folder may be someone else's."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from vivid_exp.config.secrets import VARIABLE, Place, dotted, leaves
from vivid_exp.config.settings import HardwareSettings
from vivid_exp.core.errors import ConfigError
from vivid_exp.data.yaml_files import is_yaml, read_yaml
from vivid_exp.models.http.providers import PROVIDERS

Json = Mapping[str, Any]
Demand = tuple[str, str]  # A demand is the setting that makes it, and a sentence about it.


def scorers_named_in(task_file: Path) -> list[str]:
    """The functions that a task file would run. A file that cannot be read runs none, and is refused later."""
    try:
        scorers = read_yaml(task_file).get("scorers") or []
    except ConfigError:
        return []
    return list(map(str, scorers)) if isinstance(scorers, list) else [str(scorers)]


def demands(
    settings: Json, interpolated: Collection[Place], overrides: Sequence[str], task_files_scorers: Sequence[str]
) -> list[str]:
    """A sentence for each thing that needs trust. A setting that the user's `overrides` replace needs none."""
    given = dict(override.lstrip("+~").partition("=")[::2] for override in overrides)
    judge = settings["judge"]
    models = {"model": settings["model"], "judge.model": judge["model"]}
    if judge["successor"]:
        models["judge.successor"] = judge["model"] | judge["successor"]
    found = [*_of_task(settings["task"]), *_of_hardware(settings["hardware"])]
    scorers = task_files_scorers if settings["task"]["scorers"] is None else settings["task"]["scorers"]
    if given.get("task.scorers") == "null":  # That override brings back the task file's.
        found += [("scorers", f"run the Python function {name}") for name in task_files_scorers]
    found += [("task.scorers", f"run the Python function {name}") for name in scorers]
    if address := judge["successor"].get("base_url"):
        found.append(("judge.successor", f"send the judge's key and headers to {address}, if the judge is retired"))
    for key, model in models.items():
        found += _of_model(key, model, given.get(f"{key}.base_url"))
    for place, text in leaves(settings):
        if place in interpolated:
            key = next((key for key in models if dotted(place).startswith(f"{key}.")), "")
            address = _address(models[key], given.get(f"{key}.base_url")) if key else "vLLM"
            variables = VARIABLE.findall(text)
            what = f"the variable {', '.join(variables)}" if len(variables) == text.count("${") else text
            found.append((dotted(place), f"send {what} to {address} ({dotted(place)})"))

    def is_replaced(setting: str) -> bool:
        # Hydra merges a mapping into the saved one, so only a whole group or the setting itself is replaced.
        group = setting.partition(".")[0]
        return group in given or re.sub(r"\.\d+$", "", setting) in given

    return list(dict.fromkeys(sentence for setting, sentence in found if not is_replaced(setting)))


def _of_task(task: Json) -> Iterator[Demand]:
    if ":" in task["source"] and not is_yaml(task["source"]):
        yield "task.source", f"run the Python class {task['source']}"
    if task["include_path"]:
        yield "task.include_path", f"load lm-eval's tasks in {task['include_path']}, which may run Python code"
    if task["run_unsafe_code"]:
        yield "task.run_unsafe_code", "let lm-eval run the code that the model writes"


def _of_hardware(hardware: Json) -> Iterator[Demand]:
    if hardware["vllm_command"] != HardwareSettings.vllm_command:
        yield "hardware.vllm_command", f"run the command `{hardware['vllm_command']}`"
    if hardware["vllm_args"]:
        yield "hardware.vllm_args", _about_vllm_args(hardware["vllm_args"])


def _about_vllm_args(arguments: Sequence[str]) -> str:
    return f"start vLLM with `{' '.join(map(str, arguments))}`, and its arguments can load code"


def _of_model(key: str, model: Json, users_address: str | None) -> Iterator[Demand]:
    if model["engine"] == "function":
        yield f"{key}.name", f"run the Python function {model['name']}"
    if model["trust_remote_code"]:
        yield f"{key}.trust_remote_code", f"run the Python code that comes with {model['name']}"
    if model["vllm_args"]:
        yield f"{key}.vllm_args", _about_vllm_args(model["vllm_args"])
    variable = model["api_key_env"]
    if variable and not _goes_to_its_provider(model, users_address or model["base_url"]):
        yield f"{key}.api_key_env", f"send the variable {variable} to {_address(model, users_address)}"


def _goes_to_its_provider(model: Json, url: str | None) -> bool:
    for name, provider in PROVIDERS.items():
        if provider.key_variable == model["api_key_env"]:
            return url.startswith(f"https://{urlsplit(provider.url).netloc}/") if url else model["provider"] == name
    return False


def _address(model: Json, users_address: str | None) -> str:
    return str(users_address or model["base_url"] or model["provider"] or model["name"])
