"""Language benchmarks that need a judge. The names here are the Python API; the modules are internal."""

from typing import TYPE_CHECKING, Any

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.version import __version__

if TYPE_CHECKING:
    from vivid_exp.api import ChoiceTask, Item, JudgedTask, MultiLabelTask, Result, compare, run

__all__ = [
    "ChoiceTask",
    "ConfigError",
    "Item",
    "JudgedTask",
    "MultiLabelTask",
    "Result",
    "__version__",
    "compare",
    "run",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'vivid_exp' has no attribute {name!r}")
    from vivid_exp import api

    return getattr(api, name)
