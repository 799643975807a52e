"""How `optim` tells `compile` of the numbers that change from step to step, so that they cost no new trace."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

_Function = TypeVar("_Function", bound="Callable[..., Any]")

FORMULAS: set[Callable[..., Any]] = set()


def formula(function: _Function) -> _Function:
    """Mark a pure function of numbers, or lists of them. A compiled call runs it afresh, and guards none of its
    branches. Its result should keep its type."""
    FORMULAS.add(function)
    return function


class Stepped:
    def _changing_numbers(self) -> Iterable[tuple[object, str]]:
        """Return the dict and the key of each number that is an input of a program even before it has changed."""
        return ()
