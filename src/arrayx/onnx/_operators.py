"""The table of operators. Each is a function whose positional parameters are the inputs, and whose keywords are the
attributes. An attribute that later became an input has the same name in both forms."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    from collections.abc import Callable

_Function = TypeVar("_Function", bound="Callable[..., Any]")

NEWEST_OPSET = 29  # whose meanings the operators have


class Operator(NamedTuple):
    """It is also given `opset`, the number of its `outputs`, and its graph's `scope`, if it has such a parameter."""

    function: Callable[..., Any]
    signature: inspect.Signature
    read: frozenset[int]  # the inputs that it takes as Python's numbers and lists
    is_random: bool


OPERATORS: dict[str, Operator] = {}


def define(name: str, function: Callable[..., Any], reads: str = "", is_random: bool = False) -> None:
    signature = inspect.signature(function)
    places = frozenset(map(list(signature.parameters).index, reads.split()))
    OPERATORS[name] = Operator(function, signature, places, is_random)


def operator(name: str, reads: str = "", is_random: bool = False) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        define(name, function, reads, is_random)
        return function

    return register


def number(value: Any) -> Any:
    """Return a scalar input, which exporters often give as a list of one."""
    while type(value) is list:
        (value,) = value
    return value


def chosen(what: str, value: str, choices: dict[str, Any]) -> Any:
    if value not in choices:
        raise ValueError(f"{what} must be one of {', '.join(choices)}, not {value!r}")
    return choices[value]
