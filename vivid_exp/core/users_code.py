"""The user's own functions and classes, which settings name as MODULE:NAME."""

import ast
import importlib
import importlib.util
import inspect
import linecache
import logging
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, Self

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import note_file, sha256_of
from vivid_exp.core.text import digest

log = logging.getLogger(__name__)


class Reference(str):
    """The name of an object that was passed in Python. It holds the object, which may not be importable."""

    target: Any
    is_scorer = False  # A scorer may have the name of a model, as two lambdas do.

    @classmethod
    def named(cls, name: str, target: Any) -> Self:
        reference = cls(name)
        reference.target = target
        return reference

    @classmethod
    def to_each(cls, targets: Iterable[Any], earlier: Sequence["Reference"] = ()) -> list[Any]:
        """A reference for each function or class. Of several with one name, the later ones are numbered."""
        taken = {str(reference): reference.target for reference in earlier}
        references = []
        for target in targets:
            if not callable(target):
                references.append(target)
                continue
            named = target.func if isinstance(target, partial) else target
            named = named if hasattr(named, "__name__") else type(named)
            name = plain_name = f"{named.__module__}:{named.__name__}"
            count = 1
            while taken.setdefault(name, target) is not target:
                count += 1
                name = f"{plain_name}_{count}"
            references.append(cls.named(name, target))
        return references

    def __deepcopy__(self, _: object) -> Self:
        """Settings are copied often, and the object may be a whole pipeline."""
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str.__str__(self),)


class _FolderFinder:
    """Finds modules in the folders of the user's code, where Python's own finders have found none."""

    def __init__(self) -> None:
        self.folders: list[str] = []

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, self.folders) if path is None else None


_finder: ContextVar[_FolderFinder | None] = ContextVar("finder", default=None)
_changing_finders = threading.Lock()


@contextmanager
def users_imports() -> Iterator[_FolderFinder]:
    """Inside the block, code that `find_object` has loaded can import the modules beside it, also in its functions."""
    if finder := _finder.get():
        yield finder
        return
    finder = _FolderFinder()
    token = _finder.set(finder)
    # The list is replaced and not edited, because another thread may be going through it.
    with _changing_finders:
        sys.meta_path = [*sys.meta_path, finder]
    try:
        yield finder
    finally:
        with _changing_finders:
            sys.meta_path = [other for other in sys.meta_path if other is not finder]
        _finder.reset(token)


def find_object(name: str, beside: Path | None = None) -> Any:
    """A module is looked for in the folder `beside`, then among the installed ones, then in the working directory."""
    if isinstance(name, Reference):
        return name.target
    module_name, _, attribute = name.partition(":")
    if not (module_name and attribute):
        raise ConfigError(f"{name} must have the form MODULE:NAME, as in my_pipeline:answer.")
    file = beside / f"{module_name}.py" if beside else None
    with users_imports() as finder:
        try:
            if file and file.is_file():
                note_file(file, is_wording=True)
                finder.folders = list(dict.fromkeys([*finder.folders, str(file.parent.absolute()), str(Path.cwd())]))
                return getattr(_load_file(file), attribute)
            finder.folders = list(dict.fromkeys([str(Path.cwd()), *finder.folders]))
            return getattr(importlib.import_module(module_name), attribute)
        except (Exception, SystemExit) as error:  # The user's module may raise anything.
            raise ConfigError(f"Cannot import {name}: {error!r}. Install its package, or run beside it.") from error


def _load_file(file: Path) -> ModuleType:
    """The module's name holds the file's place and content, since two tasks may each have a `scorers.py`."""
    name = f"{file.stem}_{digest([str(file.resolve()), sha256_of(file)])[:8]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file.absolute())
        assert spec
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            # The source is compiled here, so that no bytecode is written into a run's folder, or read from one.
            exec(compile(file.read_bytes(), str(file.absolute()), "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


class FaultLog:
    """Shows the traceback of each different fault in one of the user's functions, once."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._shown: set[tuple[type, str, int | None]] = set()

    def show_once(self, error: BaseException) -> None:
        place = traceback.extract_tb(error.__traceback__)[-1]
        fault = type(error), place.filename, place.lineno
        if fault not in self._shown:
            self._shown.add(fault)
            lines = "".join(traceback.format_exception(error)).rstrip()
            log.warning("%s failed, so its item is unscored. This fault is shown only once:\n%s", self._name, lines)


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
    function, values = _unwrapped(function)
    if not (code := getattr(function, "__code__", None)):
        return digest([repr(getattr(function, "__qualname__", None)), _plain(values)])
    return digest([source_around(function), _instructions(code), _plain(values)])


def hash_of_scorer(function: Any) -> str:
    """Like `hash_of_function`, but of the file it takes only the statements that the function depends on.

    So a script can be edited to run another model, and its scores still belong in one table with the earlier ones.
    """
    function, values = _unwrapped(function)
    if not (code := getattr(function, "__code__", None)):
        return digest([repr(getattr(function, "__qualname__", None)), _plain(values)])
    statements: list[str] = []
    with suppress(SyntaxError):  # A notebook's cell need not be plain Python.
        names = {function.__qualname__.partition(".")[0], *_names_in(code)}
        statements = _statements_behind(names, ast.parse(source_around(function)))
    return digest([statements, _instructions(code), _plain(values)])


def _unwrapped(function: Any) -> tuple[Any, list[Any]]:
    """The Python function behind a callable, and the values that the callable was made with."""
    values: list[Any] = []
    while isinstance(function, partial):
        values += [function.args, function.keywords]
        function = function.func
    if not inspect.isroutine(function):
        function = function.__call__
    values.append(getattr(getattr(function, "__self__", None), "__dict__", None))
    function = inspect.unwrap(function)
    if hasattr(function, "__code__"):
        values += [function.__defaults__, function.__kwdefaults__, inspect.getclosurevars(function).nonlocals]
    return function, values


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _statements_behind(names: set[str], module: ast.Module) -> list[str]:
    """The module's statements that set or change these names, and those that such statements need in turn."""
    needed: list[ast.stmt] = []
    while found := [node for node in module.body if node not in needed and _names_set_by(node) & names]:
        needed += found
        names = names | {inner.id for node in found for inner in ast.walk(node) if isinstance(inner, ast.Name)}
    return [ast.unparse(node) for node in module.body if node in needed]


def _names_set_by(node: ast.AST) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.alias):
        return {node.asname or node.name.partition(".")[0]}
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
        return {ast.unparse(node).replace("[", ".").partition(".")[0]}
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and isinstance(node.value.func, ast.Attribute):
        receiver = node.value.func.value  # A call such as `WORDS.update(...)` changes its receiver.
        return {receiver.id} if isinstance(receiver, ast.Name) and receiver.id != "vivid_exp" else set()
    return set[str]().union(*map(_names_set_by, ast.iter_child_nodes(node)))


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
