"""Hashes that tell apart versions of the user's code. They cannot take in other files, or what the code reads."""

import ast
import dis
import inspect
import linecache
import re
from contextlib import suppress
from functools import partial
from itertools import pairwise
from types import CodeType
from typing import Any

from vivid_exp.core.text import digest

_DEPTH = 4  # Values are followed this far into containers and objects.
_MOST_ENTRIES = 10_000  # A larger container is known only by its size.
_MUTATORS = {"append", "appendleft", "add", "extend", "update", "setdefault", "insert", "pop", "put"}


def source_around(function: Any) -> str:
    """The text of the file or the notebook's cell that defines a function. It is empty if Python has kept none."""
    if not (code := getattr(inspect.unwrap(function), "__code__", None)):
        return ""
    linecache.checkcache(code.co_filename)
    return "".join(linecache.getlines(code.co_filename))


def hash_of_function(function: Any) -> str:
    """A hash of a function's code, of the values that it uses, and of its whole file."""
    return digest([source_around(_python_function(function)), _described(function, set())])


def hash_of_scorer(function: Any) -> str:
    """Like `hash_of_function`, but of the file it takes only the classes that the function may use.

    So a script can be edited to run another model, and its scores still belong in one table with the earlier ones.
    """
    inner = _python_function(function)
    classes: list[str] = []
    if code := getattr(inner, "__code__", None):
        names = {inner.__qualname__.partition(".")[0], *_names_in(code)}
        with suppress(SyntaxError):  # A notebook's cell need not be plain Python.
            body = ast.parse(source_around(inner)).body
            classes = [ast.unparse(node) for node in body if isinstance(node, ast.ClassDef) and node.name in names]
    return digest([classes, _described(function, set())])


def hash_of_values(function: Any) -> str:
    """A hash of the function's own code, and of the values and helpers that it uses."""
    return digest(_described(function, set()))


def _python_function(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    return inspect.unwrap(function if inspect.isroutine(function) else function.__call__)


def _described(function: Any, seen: set[CodeType]) -> list[Any]:
    """A callable as plain values. `seen` has the functions that are described already."""
    inner = _python_function(function)
    arguments: list[Any] = []
    while isinstance(function, partial):
        arguments += [*function.args, list(function.keywords), *function.keywords.values()]
        function = function.func
    code = getattr(inner, "__code__", None)
    if code is None or code in seen:
        return [getattr(inner, "__qualname__", None), _Values(None, seen).plain(arguments)]
    seen.add(code)
    owner = getattr(function, "__self__", None) if inspect.isroutine(function) else function
    values = dict(getattr(owner, "__dict__", {}))
    values |= {name: inner.__globals__[name] for name in sorted(_names_in(code)) if name in inner.__globals__}
    for name, cell in zip(code.co_freevars, inner.__closure__ or (), strict=True):
        with suppress(ValueError):  # A variable may have no value yet.
            values[name] = cell.cell_contents
    # What the function changes itself, such as a count of its calls or a cache, is its state and not its version.
    instructions = _all_instructions(code)
    assigned = {step.argval for step in instructions if step.opname in ("STORE_DEREF", "STORE_GLOBAL", "STORE_ATTR")}
    changed = _changed_containers(instructions)
    given = {name: value for name, value in values.items() if name not in assigned | changed}
    return [
        _bytecode(code),
        _Values(inner.__module__, seen).plain([*arguments, inner.__defaults__, inner.__kwdefaults__]),
        _Values(inner.__module__, seen).plain(given),
    ]


def _changed_containers(instructions: list[dis.Instruction]) -> set[str]:
    """The names in `NAME.append(...)` and its like, and in `NAME[key] = ...`."""
    changed = {earlier.argval for earlier, step in pairwise(instructions) if _calls_mutator(step)}
    lines = {step.positions.lineno for step in instructions if step.opname == "STORE_SUBSCR" and step.positions}
    for step, later in zip(instructions, instructions[2:], strict=False):
        is_subscripted = later.opname in ("STORE_SUBSCR", "COPY")
        if is_subscripted and step.positions and step.positions.lineno in lines:
            changed.add(step.argval)
    return {name for name in changed if isinstance(name, str)}


def _calls_mutator(step: dis.Instruction) -> bool:
    return step.opname in ("LOAD_METHOD", "LOAD_ATTR") and step.argval in _MUTATORS


class _Values:
    def __init__(self, module: str | None, seen: set[CodeType]) -> None:
        """Only the functions of this `module` are followed."""
        self._module, self._seen = module, seen

    def plain(self, value: Any, depth: int = _DEPTH) -> Any:
        if value is None or isinstance(value, str | bytes | int | float):
            return repr(value)
        if isinstance(value, re.Pattern):
            return [repr(value.pattern), value.flags]
        if inspect.isroutine(value) or isinstance(value, partial):
            is_users = isinstance(value, partial) or getattr(value, "__module__", None) == self._module
            return _described(value, self._seen) if is_users else getattr(value, "__qualname__", None)
        if inspect.ismodule(value) or isinstance(value, type):
            return value.__name__
        if type(value).__name__ == "ndarray" and value.size <= _MOST_ENTRIES:
            return repr(value.tolist())
        if not depth:
            return None
        if isinstance(value, list | tuple | dict | set | frozenset):
            return self._entries(value, depth)
        # Another package's object, such as a client or a lock, has state that says nothing about a version.
        is_settings = type(value).__module__ in (self._module, "types", "argparse", "__main__")
        return self._entries(vars(value), depth) if is_settings and hasattr(value, "__dict__") else type(value).__name__

    def _entries(self, container: Any, depth: int) -> Any:
        if len(container) > _MOST_ENTRIES:
            return len(container)
        if isinstance(container, dict):
            return {str(key): self.plain(inner, depth - 1) for key, inner in container.items()}
        entries = [self.plain(inner, depth - 1) for inner in container]
        return sorted(entries, key=str) if isinstance(container, set | frozenset) else entries


def _inner_code(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*map(_names_in, _inner_code(code)))


def _all_instructions(code: CodeType) -> list[dis.Instruction]:
    return [*dis.get_instructions(code), *(step for inner in _inner_code(code) for step in _all_instructions(inner))]


def _bytecode(code: CodeType) -> list[Any]:
    reader = _Values(None, set())
    constants = [_bytecode(value) if isinstance(value, CodeType) else reader.plain(value) for value in code.co_consts]
    return [code.co_code.hex(), code.co_names, constants]
