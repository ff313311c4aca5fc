"""Language benchmarks that need a judge. The names here are the Python API; the modules are internal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.version import __version__

if TYPE_CHECKING:
    from vivid_exp import vivid
    from vivid_exp.api import (
        ChoiceTask,
        Item,
        JudgedTask,
        MultiLabelTask,
        Result,
        SweepResult,
        agree,
        compare,
        from_format,
        load,
        run,
        sheet,
        sweep,
    )

__all__ = [
    "ChoiceTask",
    "ConfigError",
    "Item",
    "JudgedTask",
    "MultiLabelTask",
    "Result",
    "SweepResult",
    "__version__",
    "agree",
    "compare",
    "from_format",
    "load",
    "run",
    "sheet",
    "sweep",
    "vivid",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'vivid_exp' has no attribute {name!r}")
    return import_module("vivid_exp.vivid") if name == "vivid" else getattr(import_module("vivid_exp.api"), name)


def __dir__() -> list[str]:
    return __all__
