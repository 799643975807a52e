"""How an elementwise row on numbers is computed, and the rows and casts on lanes, whether one or many."""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._compiler.machine.casts import can_cast, cast
from arrayx._compiler.machine.elements import Elements
from arrayx._compiler.machine.rows import can_inline, inlined
from arrayx._dtypes import as_dtype, uint16
from arrayx._dtypes import bool as bool_
from arrayx._ffi import new_form
from arrayx._loops.rows import loop_for, looped_as, looped_dtype, result_of
from arrayx._procedures.statements import Value
from arrayx.backend import BACKENDS
from arrayx.devices import CPU

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.machine.builder import Builder, Held
    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Operand
    from arrayx.devices import Device


class Plan(NamedTuple):
    row: str  # which may be a simpler one than was called
    dtypes: tuple[DType, ...]  # as which it takes the first operands
    common: DType  # to which Python's numbers are rounded first
    result: DType  # before it is rounded to 16 bits
    numbers: tuple[Any, ...]  # the operands that are Python's, and None for the others
    is_inline: bool

    def taken(self, x: Operand, dtype: DType) -> Operand:
        """Return an operand that is to get one of the `dtypes`."""
        is_ready = type(x) is Value or dtype is self.common or dtype is bool_
        return x if is_ready else _rounded(x, self.common, as_bits=False)


def _rounded(number: Any, dtype: DType, *, as_bits: bool) -> Any:
    cpu = BACKENDS["cpu"]
    x = cpu.full((), number, dtype, CPU)
    return cpu.item(cpu.bitcast(x, uint16) if as_bits else x)


@lru_cache(1024)
def _planned(name: str, device: Device, *operands: Any) -> Plan | None:
    """An operand is the name of a dtype, or a Python number beside its type."""
    forms = [new_form(as_dtype(x), (2,), (0,)) if type(x) is str else x[1] for x in operands]
    if (loop := loop_for(name, forms, device)) is None:
        return None
    row, inputs = ("square", 1) if name == "pow" and operands[1] in ((int, 2), (float, 2)) else loop[:2]
    dtype = looped_dtype(row, loop.common)
    dtypes = tuple([bool_ if row == "where" and not k else dtype for k in range(inputs)])
    numbers = tuple([None if type(x) is str else x[1] for x in operands[:inputs]])
    return Plan(row, dtypes, loop.common, result_of(row, dtype), numbers, can_inline(row, dtype, numbers[-1]))


def plan_for(name: str, operands: Sequence[Operand], device: Device) -> Plan | None:
    """Return None for an integer's power of a value, and for a comparison of integers that no dtype holds both of."""
    forms: list[Any] = [x.dtype.name if type(x) is Value else (type(x), x) for x in operands]
    return _planned(name, device, *forms)


class Rows:
    """Rows on as many lanes as the builder has."""

    def __init__(self, b: Builder, *, is_wide: bool) -> None:
        self._b, self._is_wide = b, is_wide

    @cached_property
    def _calls(self) -> Elements:
        return Elements(self._b, self._is_wide, {}, {})

    def cast(self, x: Held, source: DType, dtype: DType) -> Held:
        if can_cast(source, dtype):
            return cast(self._b, x, source, dtype)
        with self._calls.scope():
            return self._calls.cast([x], source, dtype)[0]

    def number(self, number: Any, dtype: DType) -> Held:
        return self._b.number(dtype, number if looped_as(dtype) is dtype else _rounded(number, dtype, as_bits=True))

    def apply(self, plan: Plan, xs: Sequence[Held], dtype: DType) -> Held:
        """The operands have the plan's dtypes."""
        if plan.is_inline:
            y = inlined(self._b, plan.row, plan.dtypes[-1], xs)
        else:
            with self._calls.scope():
                (y,) = self._calls.each(plan.row, plan.dtypes, [[x] for x in xs], plan.numbers)
        return y if plan.result is dtype else self.cast(y, plan.result, dtype)
