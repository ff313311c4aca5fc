"""The user's own functions and classes, which settings name as MODULE:NAME."""

import asyncio
import importlib
import importlib.util
import logging
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import note_file
from vivid_exp.core.text import digest

log = logging.getLogger(__name__)
# The user's code may raise anything. It raises CancelledError when it awaits a task of its own that was cancelled.
USERS_FAULTS = (Exception, SystemExit, asyncio.CancelledError)


class Reference(str):
    """The name of an object that was passed in Python. It holds the object, which may not be importable."""

    target: Any
    has_namesake = False  # Another function that was passed with it has the same name.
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
        references, plain_names = [], set()
        for target in targets:
            if not callable(target):
                references.append(target)
                continue
            named = target.func if isinstance(target, partial) else target
            named = named if hasattr(named, "__name__") else type(named)
            name = plain_name = f"{named.__module__}:{named.__name__}"
            plain_names.add(plain_name)
            count = 1
            while taken.setdefault(name, target) is not target:
                count += 1
                name = f"{plain_name}_{count}"
            references.append(cls.named(name, target))
        by_name = [reference for reference in references if isinstance(reference, Reference)]
        for reference in by_name:
            reference.has_namesake = reference not in plain_names or f"{reference}_2" in by_name
        return references

    def __deepcopy__(self, _: object) -> Self:
        """Settings are copied often, and the object may be a whole pipeline."""
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str.__str__(self),)


class _FolderFinder:
    """Finds modules in the folders of the user's code, where Python's own finders have found none."""

    def __init__(self) -> None:
        self._folders: list[str] = []
        self.found: dict[str, str | None] = {}  # Each module that came from the folders has its file here.
        self.hashes: dict[tuple[object, int], tuple[object, str]] = {}

    def add(self, folder: Path) -> None:
        if str(folder.resolve()) not in self._folders:
            self._folders.append(str(folder.resolve()))
            for name in list(self.found):  # Python would take a module that it has already for the new folder's.
                self.find_spec(name)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if path is not None:
            return None
        specs = [spec for folder in self._folders if (spec := PathFinder.find_spec(name, [folder]))]
        files = [spec.origin for spec in specs if spec.origin]
        if len(files) > 1:
            raise ImportError(f"{files[0]} and {files[1]} are both the module {name}. Rename one")
        spec = PathFinder.find_spec(name, self._folders) if specs else None
        if spec:
            self.found[name] = spec.origin
        return spec


_finder: ContextVar[_FolderFinder | None] = ContextVar("finder", default=None)
_changing_finders = threading.Lock()


@contextmanager
def users_imports() -> Iterator[_FolderFinder]:
    """Inside the block, code that `find_object` has loaded can import the modules beside it, also in its functions.

    Those modules are forgotten afterwards, so that the next command reads them as they are then.
    """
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
        for name in list(sys.modules):
            if name.partition(".")[0] in finder.found:
                sys.modules.pop(name, None)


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
            finder.add(Path.cwd())
            if not (file and file.is_file()):
                return getattr(importlib.import_module(module_name), attribute)
            finder.add(file.parent)
            module = _load_file(file, finder)
            for path in map(Path, filter(None, finder.found.values())):
                if path.parent == file.parent.resolve():  # The run keeps copies of these, for `rerun`.
                    note_file(file.with_name(path.name), is_wording=True)
            return getattr(module, attribute)
        except (Exception, SystemExit) as error:  # The user's module may raise anything.
            remedy = " Install its package, or run beside it." if isinstance(error, ModuleNotFoundError) else ""
            raise ConfigError(f"Cannot import {name}: {error!r}.{remedy}") from error


def hashed_once(hash_of: Callable[[Any], str], function: Any) -> str:
    """A function keeps its first hash for the whole command, although a race makes its run anew in each round."""
    with users_imports() as finder:
        key = hash_of, id(function)
        if key not in finder.hashes:
            finder.hashes[key] = function, hash_of(function)  # Holding the function keeps its id its own.
        return finder.hashes[key][1]


def _load_file(file: Path, finder: _FolderFinder) -> ModuleType:
    """The module's name holds the file's place, since two tasks may each have a `scorers.py`."""
    name = f"{file.stem}_{digest([str(file.resolve()), id(finder)])[:8]}"
    finder.found[name] = str(file.resolve())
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


def raise_if_cancelled(error: BaseException) -> None:
    """Ctrl-C, or the run's end, cancels the current task. That is no fault of the user's code."""
    task = asyncio.current_task()
    if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
        raise error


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
