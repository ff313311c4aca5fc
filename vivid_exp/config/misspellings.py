"""Finding the setting that a user meant."""

from collections.abc import Iterator
from dataclasses import asdict
from difflib import SequenceMatcher
from typing import Any

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError


def unknown_key(key: str) -> ConfigError:
    keys = dict(_walk(asdict(Settings()), "")) | {"experiment": None}
    parent, _, leaf = key.rpartition(".")
    if leaf in ("api_key", "key", "token"):
        return ConfigError(
            f"{key} is not a setting, because settings are saved with the run. Put the key in an environment "
            f"variable, and pass that variable's name as {parent or 'model'}.api_key_env."
        )
    if any(key.startswith(f"{known}.") and value == {} for known, value in keys.items()):
        return ConfigError(f"{key} is a new entry, which takes a plus sign: +{key}=VALUE")

    def likeness(known: str) -> float:
        """Weigh the key's last part most, so that a right name in the wrong section is found too."""
        return 2 * _ratio(leaf, known.rpartition(".")[2]) + _ratio(key, known)

    nearest = max(keys, key=likeness)
    hint = f"Did you mean {nearest}?" if likeness(nearest) > 1.5 else "`--cfg job` lists them all."
    return ConfigError(f"There is no setting {key}. {hint}")


def _ratio(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other).ratio()


def _walk(section: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in section.items():
        yield prefix + name, value
        if isinstance(value, dict):
            yield from _walk(value, f"{prefix}{name}.")
