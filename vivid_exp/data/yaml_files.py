"""Reading a user's YAML file, with limits on what it may expand to."""

from collections import Counter
from pathlib import Path

import yaml

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import note_file
from vivid_exp.data import limits


def is_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def read_yaml(path: Path, is_noted: bool = True) -> dict[str, object]:
    """Every value is read as text, because labels such as `no` and `007` must not become False and 7."""
    try:
        limits.refuse_beyond(limits.YAML_BYTES, path.stat().st_size, "bytes", path)
        text = path.read_bytes()
        _refuse_beyond_limits(path, text)
        if is_noted:
            note_file(path, is_wording=True)
        given = yaml.load(text, yaml.BaseLoader)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error
    except yaml.YAMLError as error:
        raise ConfigError(f"Cannot read {path}: {error}\nWrite a template after `|`, on lines of its own.") from error
    if not isinstance(given, dict):
        raise ConfigError(f"{path} must hold keys such as `kind`, `data` and `prompt`.")
    _refuse_repeated_keys(path, yaml.compose(text, yaml.BaseLoader))
    return given


def _refuse_repeated_keys(path: Path, node: yaml.Node) -> None:
    if isinstance(node, yaml.MappingNode):
        if twice := [key for key, count in Counter(key.value for key, _ in node.value).items() if count > 1]:
            raise ConfigError(f"{path}: {twice[0]} is given twice. Remove one.")
        for _, value in node.value:
            _refuse_repeated_keys(path, value)


def _refuse_beyond_limits(path: Path, text: bytes) -> None:
    """An alias counts for all the values that it stands for."""
    values = 0
    sizes: dict[str, int] = {}  # This holds the number of values under each anchor.
    opened: list[tuple[str, int]] = []  # Each open list or mapping has its anchor, and the count of values before it.
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before + 1
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        limits.refuse_beyond(limits.YAML_DEPTH, len(opened), "levels of nesting", path)
        limits.refuse_beyond(limits.YAML_VALUES, values, "values, with its aliases written out", path)
