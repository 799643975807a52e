"""The core's loops, for the rows and the casts that have no instructions of their own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._compiler.tiles.kernels import routine_of
from arrayx._dtypes import CODES
from arrayx._ffi import cast_loop

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._dtypes import DType


class Call(NamedTuple):
    """An `ax_loop` of `native/kernels/kernels.h`, which reads the first `inputs` operands."""

    address: int
    inputs: int
    cost: int


def call_for_row(name: str, dtypes: Sequence[DType], numbers: Sequence[Any]) -> Call:
    """An operand that is a Python number has that among `numbers`, and the others None."""
    operands = [
        (dtype.name, True) if number is None or k <= (name == "where") else number
        for k, (dtype, number) in enumerate(zip(dtypes, numbers, strict=True))
    ]
    routine = routine_of(name, *operands)
    return Call(routine.addresses[0], routine.inputs, routine.cost)


def call_for_cast(source: DType, dtype: DType) -> Call:
    return Call(cast_loop(CODES[source.name], CODES[dtype.name]), 1, dtype.itemsize)
