"""A graph as a program of `native/programs/words.h`: the words that the core runs."""

from __future__ import annotations

import math
import struct
from array import array
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._compiler.fusion import Group
from arrayx._compiler.lowering import Number, Ref, Step, Value
from arrayx._compiler.placement import Placement, Runner
from arrayx._compiler.tiles.bands import Bands
from arrayx._compiler.tiles.kernels import Kernel
from arrayx._dtypes import CODES
from arrayx._dtypes import bool as bool_
from arrayx._ffi import run_program
from arrayx._table import ROWS
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._dtypes import DType
    from arrayx._table.rows import Param

END, CONFORM, ALLOCATE, FREE, COPY, GUARD, CALL, KERNEL, BANDED = range(9)
NULL, WORD, NUMBER, WORDS, FLAG, DTYPE, INTS, SCALAR, ARRAY, ARRAYS, SCALAR_OPERAND, ARRAY_OPERAND = range(12)
_PLACES = {name: place for place, name in enumerate(ROWS)}


def _bits(number: float) -> int:
    word: int = struct.unpack("q", struct.pack("d", number))[0]
    return word


def _saturated(number: int) -> int:
    return max(-(2**63), min(number, 2**63 - 1))


def _scalar(number: Any) -> list[int]:
    if not isinstance(number, int):
        return [2 + isinstance(number, complex), 0, 0, 0, _bits(number.real), _bits(number.imag)]
    real = float(number) if number.bit_length() < 1024 else math.inf if number > 0 else -math.inf
    is_huge = not -(2**63) <= number < 2**64
    return [not isinstance(number, bool), number < 0, is_huge, (number + 2**63) % 2**64 - 2**63, _bits(real), 0]


def _view(ref: Ref, slot: int | None = None) -> list[int]:
    place = ref.value.slot if slot is None else slot
    return [
        place,
        ref.value.device._number,
        CODES[ref.dtype.name],
        ref.offset,
        len(ref.shape),
        *ref.shape,
        *ref.strides,
    ]


def _argument(param: Param, arg: Any) -> list[int]:
    role, is_optional = param.role, param.default == "None" or param.role == "int | None"
    if arg is None:
        return [NULL]
    if type(arg) is Ref:
        return [ARRAY if role == "array" else ARRAY_OPERAND, *_view(arg)]
    if type(arg) is Number:
        return [NUMBER, *arg]
    match role:
        case "arrays":
            return [ARRAYS, len(arg), *[word for ref in arg for word in _view(ref)]]
        case "operand" | "scalar":
            return [SCALAR if role == "scalar" else SCALAR_OPERAND, *_scalar(arg)]
        case "ints":
            items = arg if type(arg) is tuple else (arg,)
            return [INTS, len(items), *map(_saturated, items)]
        case "bool":
            return [FLAG if is_optional else WORD, bool(arg)]
        case "dtype":
            return [DTYPE, CODES[ops.empty((), dtype=arg, device=META).dtype.name]]
        case "float" | "device":
            return [WORD, _bits(arg) if role == "float" else arg._number]
        case "str":
            text = array("q", arg.encode() + bytes(8 - len(arg.encode()) % 8))
            return [WORDS, len(text), *text]
    return [WORDS, 1, _saturated(arg)] if is_optional else [WORD, _saturated(arg)]


class Assembler(Placement):
    def __init__(self, inputs: list[Value], groups: list[Group]) -> None:
        self.code: list[int] = []
        self._bands: Bands | None = None  # kernels that are not in the code yet, as more may join them
        self._after_bands: list[int] = []
        super().__init__(inputs, groups)

    def finish(self, results: list[Value]) -> Runner:
        slots = self._slots_of(results)
        self._flush()
        return partial(run_program, array("q", [self.slots, len(slots), *slots, *self.code, END]).tobytes())

    def _flush(self) -> None:
        if self._bands is not None:
            is_one = len(self._bands.kernels) == 1
            words = self._bands.kernels[0] if is_one else self._bands.words()
            self.code += [KERNEL if is_one else BANDED, len(words), *words]
        self.code += self._after_bands
        self._bands, self._after_bands = None, []

    def _conform(self, value: Value) -> None:
        self.code += [CONFORM, *_view(value.whole)]

    def _reserve(self, value: Value) -> None:
        self.code += [ALLOCATE, *_view(value.whole)]

    def _free(self, value: Value) -> None:
        self._after_bands += [FREE, value.slot]

    def _move(self, slot: int, to: Value) -> None:
        self.code += [COPY, *_view(to.whole), *_view(to.whole, slot)]

    def _guard(self, condition: Ref, outcome: bool, number: int) -> None:
        self.code += [GUARD, *_view(condition), outcome, number]

    def _call(self, name: str, args: Sequence[Any], results: Sequence[Value]) -> None:
        self.code += [CALL, _PLACES[name], len(args)]
        for param, arg in zip(ROWS[name].params, args, strict=True):
            self.code += _argument(param, arg)
        for value in results:
            self._new_slot(value)
        self.code += [len(results), *[value.slot for value in results]]
        for value in results:
            self._conform(value)

    def _fuse(self, group: Group, last: Step, donor: Value | None) -> None:
        kernel = Kernel(group)
        target = self._target_of(last, group) if last.view else 0
        if self._bands is None or self._bands.slot != target:
            self._flush()
        self._house(kernel.stored, last, donor)
        if kernel.partials:
            self._allocate(kernel.partials)
        words = kernel.words(target)
        if last.kind in ("fold", "total"):
            self.code += [KERNEL, len(words), *words]
        else:
            view = last.view or last.results[0].whole
            if self._bands is None or not self._bands.take(kernel, view, words):
                self._flush()
                self._bands = Bands(target if last.view else view.value.slot, view.value.form)
                self._bands.take(kernel, view, words)
        if kernel.partials:
            self._finish_total(last, kernel.partials, kernel.divisor, last.results[0])

    def _finish_total(self, step: Step, partials: Value, divisor: int, result: Value) -> None:
        """The partials of a mean are divided by `divisor` already."""
        form, stages = ops.empty(result.form.size, dtype=partials.form.dtype, device=META), [partials]

        def staged(name: str, *args: Any, dtype: DType = form.dtype) -> Ref:
            stages.append(Value(ops.empty(form.shape, dtype=dtype, device=META), result.device))
            self._call(name, args, stages[-1:])
            return stages[-1].whole

        is_sum = step.name in ("sum", "mean", "count_nonzero")
        total = staged("sum" if is_sum else step.name, partials.whole, 0, *[None] * is_sum, False)
        if step.name == "mean":
            count = math.prod(step.domain) // form.size / divisor
            mean = staged("divide", total, count)
            if divisor > 1:  # the sum of the partials can overflow, and their mean cannot
                safe = staged("multiply", staged("mean", partials.whole, 0, False), len(partials.form) / count)
                staged("where", staged("isfinite", mean, dtype=bool_), mean, safe)
        self._allocate(result)
        shaped = ops.reshape(form, result.form.shape)
        self.code += [COPY, *_view(result.whole), *_view(Ref(stages[-1], 0, shaped.shape, shaped._strides, form.dtype))]
        for value in stages:
            self.code += [FREE, value.slot]
