"""A Jinja environment in which a template can neither run for ever nor fill the memory."""

from collections.abc import Callable, Iterable, Iterator, Sized
from functools import wraps
from typing import Any

from jinja2 import BaseLoader, StrictUndefined, TemplateError, nodes, pass_context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.visitor import NodeTransformer

from vivid_exp.data import limits


class Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset(("*", "**", "+"))

    def __init__(self, loader: BaseLoader) -> None:
        super().__init__(
            loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, auto_reload=False
        )
        self.steps = 0  # This counts the turns of loops and the calls in one rendering.
        self.concat = _joined  # type: ignore[method-assign]
        self.filters = {name: _guarded(function) for name, function in self.filters.items()}
        self.filters["counted"] = pass_context(lambda _, values: self._counted(values))

    def _counted(self, values: Iterable[Any]) -> Iterator[Any]:
        for value in values:
            self.steps += 1
            if self.steps > limits.TEMPLATE_STEPS:
                raise TemplateError(f"it takes more than the limit of {limits.TEMPLATE_STEPS:,} steps")
            yield value

    def call(self, /, *arguments: Any, **options: Any) -> Any:
        return _guarded(super().call)(*self._counted(arguments), **options)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" and isinstance(left, int) and isinstance(right, int):
            _refuse_beyond_limit(left.bit_length() * right * 100)
        elif operator == "*" and (isinstance(left, Sized) or isinstance(right, Sized)):
            _refuse_beyond_limit(_size(left) * _size(right))
        result = super().call_binop(context, operator, left, right)
        _refuse_beyond_limit(result.bit_length() * 100 if isinstance(result, int) else _size(result))
        return result

    def _parse(self, source: str, name: str | None, filename: str | None) -> nodes.Template:
        tree: nodes.Template = _Limited().visit(super()._parse(source, name, filename))
        tree.set_environment(self)
        return tree


class _Limited(NodeTransformer):
    """Sends loops and the operator `~` through filters, which keep the limits."""

    def visit_For(self, node: nodes.For) -> nodes.Node:
        node.iter = nodes.Filter(node.iter, "counted", [], [], None, None, lineno=node.lineno)
        return self.generic_visit(node)

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        return self.generic_visit(nodes.Filter(nodes.List(node.nodes), "join", [], [], None, None, lineno=node.lineno))


def _guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    """Limit the length of a function's result. Its integer arguments are limited too, since one may be a width."""

    @wraps(function)
    def guarded(*arguments: Any, **options: Any) -> Any:
        for argument in (*arguments[1:], *options.values()):
            if type(argument) is int:
                _refuse_beyond_limit(argument)
        result = function(*arguments, **options)
        if isinstance(result, str):
            _refuse_beyond_limit(len(result))
        return result

    return guarded


def _joined(parts: Iterable[str]) -> str:
    kept = []
    length = 0
    for part in parts:
        length += len(part)
        _refuse_beyond_limit(length)
        kept.append(part)
    return "".join(kept)


def _size(value: object) -> int:
    if isinstance(value, Sized):
        return len(value)
    return value if isinstance(value, int) else 0


def _refuse_beyond_limit(size: int) -> None:
    if size > limits.PROMPT_CHARACTERS:
        raise TemplateError(f"it makes more than the limit of {limits.PROMPT_CHARACTERS:,} characters")
