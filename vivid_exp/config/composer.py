"""Composing presets and overrides into checked settings, through Hydra."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, cast

import hydra
import yaml
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigNode, ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from vivid_exp.config.misspellings import unknown_key
from vivid_exp.config.secrets import mark_secrets, refuse_written_secrets
from vivid_exp.config.settings import Settings, TrackingSettings
from vivid_exp.config.validation import validate
from vivid_exp.core.errors import ConfigError, missing_extra, suggest
from vivid_exp.core.files import CONF_DIR
from vivid_exp.core.users_code import Reference

GROUPS = ("model", "prompt", "judge", "task", "hardware", "experiment")
_HYDRAS_TURN = threading.RLock()  # Hydra's state is global, so one thread composes at a time.


class Preset(NamedTuple):
    """A preset that is in memory, and in no file."""

    group: str
    name: str
    content: dict[str, Any]


def presets(group: str, config_dir: Path | None = None) -> list[str]:
    folders = [CONF_DIR, *([config_dir] if config_dir else [])]
    return sorted({path.stem for folder in folders for path in (folder / group).glob("[!_]*.yaml")})


def launcher_of(config: DictConfig) -> str:
    """The launcher's short name, such as `basic`, `slurm`, `ray` or `joblib`."""
    return str(config.hydra.launcher._target_).rpartition(".")[2].removesuffix("Launcher").lower()


def without_hydras(overrides: Sequence[str]) -> list[str]:
    """Hydra adds its own overrides to a job from the master, and one with a plus sign cannot be given twice."""
    return [override for override in overrides if not re.match(r"[+~]*hydra[./]", override)]


def _refuse_idle_cluster_settings(settings: Settings, launcher: str) -> None:
    either = ("slurm", "ray")
    needs = {"partition": either[:1], "time_min": either[:1]} | dict.fromkeys(
        ("gpus", "gpu_type", "cpus", "memory_gb"), either
    )
    for key, launchers in needs.items():
        if getattr(settings.hardware, key) is not None and launcher not in launchers:
            raise ConfigError(f"hardware.{key} has an effect only with hardware={' or '.join(launchers)}.")


@cache
def _schema() -> DictConfig:
    """Hydra and OmegaConf copy it before they change it."""
    return cast(DictConfig, OmegaConf.structured(Settings))


def register_schemas(config_dir: Path | None) -> None:
    store = ConfigStore.instance()
    store.repo["schema.yaml"] = ConfigNode("schema.yaml", _schema(), group=None, package=None, provider=None)
    # Any model preset can be a judge.
    for name in set(presets("model", config_dir)) - set(presets("judge", config_dir)):
        store.store(group="judge", name=name, node={"defaults": [{"/model@model": name}]})


class Composer:
    """Hydra, set up with our presets and the user's."""

    def __init__(
        self, app: Any, config_dir: Path | None, references: Sequence[Reference], close: Callable[[], None]
    ) -> None:
        """`references` are the objects that were passed in Python. `close` lets other threads have Hydra."""
        self.app, self._config_dir, self.close = app, config_dir, close
        self._references = {str(reference): reference for reference in references if not reference.is_scorer}
        self._scorers = {str(reference): reference for reference in references if reference.is_scorer}
        self._last: tuple[object, DictConfig] | None = None

    def _config(self, overrides: Sequence[str], mode: RunMode) -> DictConfig:
        """Keep the last config, because composing takes a tenth of a second and a run asks for it twice."""
        if not self._last or self._last[0] != ([*overrides], mode):
            with self._explained(overrides):
                self._last = ([*overrides], mode), self.app.compose_config("config", list(overrides), mode)
        return self._last[1]

    def master(self, overrides: Sequence[str]) -> DictConfig:
        """The config that the jobs of a sweep have in common."""
        return self._config(overrides, RunMode.MULTIRUN)

    def implies_sweep(self, overrides: Sequence[str]) -> bool:
        with self._explained(overrides):
            lists_values = any(
                override.is_sweep_override() for override in OverridesParser.create().parse_overrides([*overrides])
            )
        return self._config(overrides, RunMode.MULTIRUN if lists_values else RunMode.RUN).hydra.mode is RunMode.MULTIRUN

    def jobs(self, overrides: Sequence[str]) -> list[list[str]]:
        """The overrides of each job in a sweep."""
        from hydra._internal.core_plugins.basic_sweeper import BasicSweeper

        swept = self.master(overrides).hydra.sweeper.get("params")
        with self._explained(overrides):
            given = [*(f"{key}={values}" for key, values in (swept or {}).items()), *overrides]
            parsed = OverridesParser.create(self.app.config_loader).parse_overrides(given)
            return [list(job) for job in BasicSweeper.split_arguments(parsed, None)[0]]

    def job_config(self, master: DictConfig, overrides: Sequence[str], number: int) -> DictConfig:
        """One job's config, as a launcher would make it."""
        with self._explained(overrides):
            config: DictConfig = self.app.config_loader.load_sweep_config(master, without_hydras(overrides))
            with open_dict(config):
                config.hydra.job.id, config.hydra.job.num = str(number), number
            HydraConfig.instance().set_config(config)  # The folder's name may refer to ${hydra:...}.
            str(config.hydra.sweep.subdir)  # A fault in the name is explained here.
        return config

    def compose(self, overrides: Sequence[str]) -> tuple[Settings, DictConfig]:
        """Compose without writing a file, so that an API key passed by mistake is refused before Hydra saves it."""
        config = self._config(overrides, RunMode.RUN)
        with self._explained(overrides):
            settings = to_settings(config, overrides)
        for model in (settings.model, settings.judge.model):
            model.name = self._references.get(str(model.name), model.name)
        settings.task.source = self._references.get(settings.task.source, settings.task.source)
        if settings.task.scorers:
            settings.task.scorers = [self._scorers.get(name, name) for name in settings.task.scorers]
        _refuse_idle_cluster_settings(settings, launcher_of(config))
        if config.hydra.job.chdir:
            raise ConfigError(
                "hydra.job.chdir=true is not supported: relative paths, the reply store's among them, are relative to "
                "the working directory. Drop it. A run writes to its own folder anyway."
            )
        return settings, config

    @contextmanager
    def _explained(self, overrides: Sequence[str]) -> Iterator[None]:
        try:
            yield
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            raise self._explain(error, overrides) from error

    def _explain(self, error: Exception, overrides: Sequence[str]) -> ConfigError:
        if isinstance(error, OverrideParseException):
            key, equals, _ = error.override.partition("=")
            if not equals:
                return ConfigError(f"{key} is not of the form key=value. See --help.")
            return ConfigError(f"Cannot read the value of {key}. Put it in two pairs of quotes: \"{key}='VALUE'\"")
        if isinstance(error, MissingConfigException) and error.missing_cfg_file:
            group, _, name = error.missing_cfg_file.rpartition("/")
            if group == "hydra/launcher" and name.startswith(("submitit", "ray")):
                return missing_extra(f"The launcher {name}", "ray" if name.startswith("ray") else "slurm")
            known = [name for name in error.options or presets(group, self._config_dir) if not name.startswith("_")]
            hint = suggest(name, known)
            if "/" in group and not group.startswith("hydra"):
                given = next((text for text in overrides if text.endswith(f"/{name}")), "model")
                group, name = given.partition("=")[0], given.partition("=")[2]
                key = "judge.model" if group == "judge" else group
                hint = f"For a Hugging Face id or a folder, use {group}=local {key}.name={name}"
            return ConfigError(f"There is no {group} preset {name}. {hint}")
        cause: BaseException = error
        while not isinstance(cause, OmegaConfBaseException) and (earlier := cause.__cause__ or cause.__context__):
            cause = earlier
        first_line = str(cause).partition("\n")[0]
        key = str(getattr(cause, "full_key", None) or "")
        if typed := re.search(r"Could not override '([^']+)'", str(error)):
            return unknown_key(typed[1])
        if isinstance(cause, ConfigKeyError | ConfigAttributeError):
            return unknown_key(key)
        if "Ambiguous value" in first_line or "only supported in multirun" in str(error):
            return ConfigError(f"{first_line}. Add -m to sweep over several values, or quote the value.")
        return ConfigError(f"{key}: {first_line}" if key else str(error).strip())


@contextmanager
def composer(
    config_dir: Path | None = None, references: Sequence[Reference] = (), further_presets: Sequence[Preset] = ()
) -> Iterator[Composer]:
    if config_dir and not config_dir.is_dir():
        raise ConfigError(f"There is no config folder {config_dir}.")
    with ExitStack() as stack:
        stack.enter_context(_HYDRAS_TURN)
        stack.enter_context(_callers_hydra_set_aside())
        hydra.initialize_config_dir(str(CONF_DIR), job_name="run", version_base="1.3")
        register_schemas(config_dir)
        for group, name, content in further_presets:
            ConfigStore.instance().store(name, content, group, package="_global_" if group == "experiment" else group)
        app: Any = GlobalHydra.instance().hydra
        if config_dir:
            search_path = app.config_loader.get_search_path()
            search_path.prepend("user", f"file://{config_dir.resolve()}", SearchPathQuery(provider="main"))
            app.config_loader.repository.initialize_sources(search_path)
        yield Composer(app, config_dir, references, stack.close)


@contextmanager
def _callers_hydra_set_aside() -> Iterator[None]:
    """Hydra's state is global, and the program that calls us may be a Hydra application itself."""
    Plugins.instance()  # Plugins register their configs only once, so that must not happen in a copy of the store.
    app = GlobalHydra.instance().hydra
    config = HydraConfig.instance().cfg
    job_name = JobRuntime().get("name")
    version_base = VersionBase.instance().getbase()
    stored = ConfigStore.instance().repo
    GlobalHydra.instance().clear()
    HydraConfig.instance().cfg = None
    ConfigStore.instance().repo = {name: entry for name, entry in stored.items() if name not in GROUPS}
    try:
        yield
    finally:
        GlobalHydra.instance().hydra = app
        HydraConfig.instance().cfg = config
        JobRuntime().set("name", job_name)
        VersionBase.instance().version_base = version_base
        ConfigStore.instance().repo = stored


def _refuse_unknown_keys(given: Any, section: Any, prefix: str) -> None:
    """An override such as `+model.temprature=1` gets past the schema that Hydra composed with."""
    if not isinstance(given, dict):
        raise ConfigError(f"{prefix.rstrip('.')} is a group of settings. Give them one by one.")
    known = vars(section)
    for key, value in given.items():
        if key not in known:
            raise unknown_key(f"{prefix}{key}")
        if is_dataclass(known[key]):
            _refuse_unknown_keys(value, known[key], f"{prefix}{key}.")


def to_settings(config: DictConfig, overrides: Sequence[str]) -> Settings:
    keys = [str(key) for key in config if key != "hydra"]
    unresolved = {key: value for key, value in cast(Any, OmegaConf.to_container(config)).items() if key in keys}
    _refuse_unknown_keys(unresolved, Settings(), "")
    refuse_written_secrets(unresolved)
    values: dict[str, Any] = {}
    for key in keys:
        values[key] = OmegaConf.to_object(config[key]) if OmegaConf.is_config(config[key]) else config[key]
    settings = Settings(**values)
    for key in ("uri", "experiment"):  # An empty variable is an unset one, as it is for MLflow.
        if getattr(settings.tracking, key) == "" and OmegaConf.is_interpolation(config.tracking, key):
            setattr(settings.tracking, key, getattr(TrackingSettings(), key))
    mark_secrets(settings, unresolved)
    if isinstance(settings.prompt.examples, list):
        settings.prompt.examples = list(map(str, settings.prompt.examples))
    settings.prompt.all_examples &= not any(re.match(r"\+*prompt\.shots=", given) for given in overrides)
    judge = settings.judge
    if judge.model.name != judge.default or any(re.match(r"\+*judge\.model(\.name)?=", given) for given in overrides):
        judge.default, judge.successor = None, {}  # A judge that the user has named is never replaced.
    validate(settings)
    return settings
