"""The user's own functions and classes, which settings name as MODULE:NAME."""

import importlib
import inspect
import linecache
import sys
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any, Self

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.text import digest


class Reference(str):
    """The name of an object that was passed in Python. It holds the object, which may not be importable."""

    target: Any

    @classmethod
    def to(cls, target: Any, ending: str = "") -> Self:
        named = target.func if isinstance(target, partial) else target
        named = named if hasattr(named, "__name__") else type(named)
        reference = cls(f"{named.__module__}:{named.__name__}{ending}")
        reference.target = target
        return reference

    def __deepcopy__(self, _: object) -> Self:
        """Settings are copied often, and the object may be a whole pipeline."""
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str.__str__(self),)


def find_object(name: str) -> Any:
    """A module is looked for among the installed ones, and then in the working directory."""
    if isinstance(name, Reference):
        return name.target
    module, _, attribute = name.partition(":")
    if not (module and attribute):
        raise ConfigError(f"{name} must have the form MODULE:NAME, as in my_pipeline:answer.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:  # The user's module may raise anything.
        raise ConfigError(f"Cannot import {name}: {error!r}. Install its package, or run beside it.") from error


def source_around(function: Any) -> str:
    """The text of the file or the notebook's cell that defines a function. It is empty if Python has kept none."""
    if not (code := getattr(inspect.unwrap(function), "__code__", None)):
        return ""
    linecache.checkcache(code.co_filename)
    return "".join(linecache.getlines(code.co_filename))


def hash_of_function(function: Any) -> str:
    """A hash of a function's code, of its file, and of the plain values that it was made with.

    It cannot take in what else the function reads, so equal hashes do not promise equal results.
    """
    values: list[Any] = []
    while isinstance(function, partial):
        values += [function.args, function.keywords]
        function = function.func
    if not inspect.isroutine(function):
        function = function.__call__
    values.append(getattr(getattr(function, "__self__", None), "__dict__", None))
    function = inspect.unwrap(function)
    if not (code := getattr(function, "__code__", None)):
        return digest([repr(getattr(function, "__qualname__", None)), _plain(values)])
    values += [function.__defaults__, function.__kwdefaults__, inspect.getclosurevars(function).nonlocals]
    return digest([source_around(function), _instructions(code), _plain(values)])


def _instructions(code: CodeType) -> list[Any]:
    constants = [_instructions(value) if isinstance(value, CodeType) else _plain(value) for value in code.co_consts]
    return [code.co_code.hex(), code.co_names, constants]


def _plain(value: Any, depth: int = 2) -> Any:
    """Texts and numbers, near the surface. A list inside may be a record of calls, which would change the hash."""
    if depth and isinstance(value, dict):
        return {str(key): _plain(inner, depth - 1) for key, inner in value.items()}
    if depth and isinstance(value, list | tuple):
        return [_plain(inner, depth - 1) for inner in value]
    return repr(value) if isinstance(value, str | int | float) else None
