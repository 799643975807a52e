"""What the tracer of a compiled call does for Python numbers that come from the elements of arrays.

The function gets a real number, which is late: each call reads it from the program, and repeats the arithmetic on it.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._array import Array
from arrayx._base.sizes import is_symbol, with_examples
from arrayx._compiler.lengths import LengthTracer
from arrayx._dispatch.levels import concrete
from arrayx._dispatch.modes import apart_from_modes
from arrayx._dispatch.stand_ins import ABSENT
from arrayx._dtypes import bool as bool_
from arrayx._dtypes import float64, int64
from arrayx._ffi import set_scalar
from arrayx._graph.nodes import Node
from arrayx._graph.symbols import FROM_ELEMENTS
from arrayx._observer.known import Doubt
from arrayx._operands.conversion import is_array
from arrayx._rewriting.flags import WHOLE
from arrayx.devices import CPU, META

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._dtypes import DType
    from arrayx.devices import Device

_MOST_CONVERTED = 256  # elements in one trace, as each splits its program


def _nothing() -> None: ...


class NumberTracer(LengthTracer):
    _converted = 0

    @property
    def has_late_numbers(self) -> bool:  # type: ignore[override]
        return not self.is_speculating

    def _element(self, x: Array, may_guess: bool) -> Any:
        """Return the symbol for the only element of an array. A truth has none, as no object can stand for it."""
        if self.place_of(x).buffer.is_known:
            return ops.item(x)
        (found,) = self.pending.values_of([node := self._as_nodes(x)])
        node = self.symbols.element(node, value := ops.item(found), may_guess)
        if type(value) is bool:
            self.symbols.guess(node)
            self.truths.append(node)
        return value if type(value) is bool else self.symbols.atom(node)

    def late_number(self, x: Array) -> Any:
        """A count often is the same in each call. So a use that needs its value is checked, until that has failed."""
        with self.quietly():
            if self.gave_up is not None:
                return ops.item(concrete(x))
            if x.dtype.kind == "c" and not self.place_of(concrete(x)).buffer.is_known:
                self.doubt(FROM_ELEMENTS)
                return ops.item(concrete(x))
            symbol = apart_from_modes(self._element, concrete(x), self.symbols.guesses > 0)
            return self.state.varying.number_for(symbol)

    def with_flags(self, result: Any, flags: dict[int, Node]) -> Any:
        """Return the result with symbols for the truths that have no other use, which are then not checked."""
        items = dict(enumerate(result)) if type(result) is tuple else {WHOLE: result}
        for place, truth in flags.items():
            self.symbols.take_back(truth)
            items[place] = self.symbols.atom(truth)
        return result if not flags else items[WHOLE] if WHOLE in items else tuple(items.values())

    def varying_input(self, number: Any) -> Array | None:
        varying = self.state.varying
        if self.gave_up is not None or number not in varying:
            return None
        dtype = {int: int64, float: float64}.get(type(number))
        with self.quietly():
            if not varying.is_late(number):
                x = varying.as_scalar(number, dtype, CPU)
            elif dtype is not None and is_symbol(symbol := varying.symbol_of(number)):
                x = self.scalar_for(symbol, dtype, CPU) if dtype is float64 or abs(number) < 2**63 else None
            else:
                x = None
        return super().varying_input(number) if x is None else x

    def varies(self, thing: object) -> bool:
        return thing in self.state.varying

    def condition_of(self, test: Any) -> tuple[Array, Callable[[], None]] | None:
        symbols = self.symbols
        if type(test) is not bool:
            x = self.varying_input(test) if self.state.varying.is_taken(test) else None
            return None if x is None else (x, _nothing)
        if (truth := symbols.truth) is None or symbols.values[truth] is not test:
            return None
        with self.quietly():
            symbols.take_back(truth)
            return apart_from_modes(self._filled, truth, test, bool_, CPU), partial(self.hear, symbols.guess, truth)

    def _filled(self, number: Any, example: Any, dtype: DType, device: Device) -> Array:
        form = ops.full((), example, dtype=dtype, device=META)
        node = self.add(ops.full, ((), number), {"dtype": dtype, "device": device}, form, device)
        return set_scalar(self.result(node), True)

    def scalar_for(self, symbol: Any, dtype: DType, device: Device) -> Array:
        return apart_from_modes(self._scalar_for, symbol, dtype, device)

    def _scalar_for(self, symbol: Any, dtype: DType, device: Device) -> Array:
        """An element that goes straight back into an array need not leave the program."""
        node = self.symbols.as_nodes(symbol)
        while type(node) is Node and node.op is type(self.symbols.values.get(node.args[0])) and len(node.args) == 1:
            node = node.args[0]
        source = node.args[0] if type(node) is Node and node.op is ops.item else None
        is_exact = source is not None and (source.dtype is dtype or source.dtype.kind == dtype.kind == "f")
        if source is None or not is_exact or source.shape != () or source.device is not device:
            return self._filled(symbol, with_examples(symbol), dtype, device)
        node = self.add(ops.cast, (source, dtype), {"row_major": True}, ops.empty((), dtype=dtype, device=META), device)
        return set_scalar(self.result(node), True)

    # float(x), x.item() and the like

    def _record(self, name: str, given: tuple[Any, ...]) -> Any:
        if name == "item" and self.frames.calls.is_converting and self._can_convert(given[0]):
            self._converted += 1
            return ops.item(self.pending.values_of([self._as_nodes(given[0])])[0])
        return super()._record(name, given)

    def _can_convert(self, x: Array) -> bool:
        if x.device.type != "cpu" or x.dtype.kind == "c" or self.is_speculating or self._converted >= _MOST_CONVERTED:
            return False
        return x.size == 1 and not self._make_known(x)

    def converted(self, function: Callable[..., Any], operands: Sequence[Any], result: Any) -> Any:
        """Return what the function must get for the result of a call on some numbers and arrays of one element."""
        return apart_from_modes(self._follow, function, operands, result)

    def _follow(self, function: Callable[..., Any], operands: Sequence[Any], result: Any) -> Any:
        varying = self.state.varying
        arrays = [concrete(x) for x in operands if is_array(x)]
        if result is ABSENT and self._converted:
            self._note_failure()
        if result is ABSENT or not any(map(self._is_dynamic, arrays)):
            self.frames.uses.use(operands)
            return result
        given = [
            self._element(concrete(x), False) if is_array(x) else varying.symbol_of(x) if x in varying else x
            for x in operands
        ]
        made = given[0] if function is Array.item else self.symbols.compute(function, *given)
        if repr(with_examples(made)) != repr(result):
            raise Doubt(FROM_ELEMENTS)
        return varying.without_symbols(made)
