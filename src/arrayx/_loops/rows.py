"""How one loop computes an elementwise row, on any device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._dtypes import ALL, float32, real_of, supported_on
from arrayx._dtypes import bool as bool_
from arrayx._ffi import Handle, plan_loop
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._dtypes import DType
    from arrayx._table.rows import Formula
    from arrayx.devices import Device

_SIMPLE_POWERS = {2: "square", 1: "positive", -1: "reciprocal"}


class Loop(NamedTuple):
    row: str  # which may be a simpler one than was called
    inputs: int  # it takes so many of the operands
    common: DType  # to which they promote
    cost: int  # of the arithmetic on one element, in bytes of memory traffic


def loop_for(name: str, operands: Sequence[Any], device: Device) -> Loop | None:
    """Return None if it takes more than one loop, such as a look at the values."""
    if (planned := plan_loop(name, *operands)) is None:
        return None
    common, cost = supported_on(ALL[planned[0]], device), planned[1]
    if name == "pow" and common.kind != "c" and not isinstance(operands[1], Handle) and operands[1] in _SIMPLE_POWERS:
        return Loop(_SIMPLE_POWERS[operands[1]], 1, common, cost)
    return Loop(name, len(operands), common, cost)


def formula_of(name: str) -> Formula:
    formula = ROWS[name].formula
    assert formula is not None
    return formula


def looped_as(dtype: DType) -> DType:
    return float32 if dtype.kind == "f" and dtype.itemsize == 2 else dtype


def takes_bits(name: str, dtype: DType) -> bool:
    """Return whether a row works on a 16-bit float as that is stored."""
    return looped_as(dtype) is not dtype and "h" in formula_of(name).overrides


def looped_dtype(name: str, common: DType) -> DType:
    return common if common.itemsize != 2 or takes_bits(name, common) else looped_as(common)


def result_of(name: str, dtype: DType) -> DType:
    result = formula_of(name).category.result
    return dtype if result == "same" else bool_ if result == "bool" else real_of(dtype)
