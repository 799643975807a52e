"""The loops, branches and callbacks of a graph, when it is called under a transform or within a trace."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx._control import flow
from arrayx._control.callbacks import Callback
from arrayx._control.carries import Results

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array
    from arrayx._control.closures import Flat
    from arrayx._control.operations import Arrays


def scan(body: Flat, length: int, reverse: bool, carried: Arrays, sliced: Arrays, fixed: Arrays) -> Arrays:
    return flow.scan(lambda *arrays: body(*arrays, *fixed), length, reverse, carried, sliced, [])


def repeat(body: Flat, carried: Arrays, fixed: Arrays) -> Arrays:
    def flag(first: Array, *rest: Array) -> Array:
        return first

    return flow.repeat(flag, lambda *arrays: body(*arrays, *fixed), carried, [])


def branch(bodies: Sequence[Flat], index: Array) -> Arrays:
    return flow.branch(index, bodies, Results("the result of one branch", "that of another"), [])


def callback(function: Any, forms: Arrays, operands: Arrays) -> Arrays:
    return Callback(function, forms, function.device)(operands)
