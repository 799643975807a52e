"""A graph as a program of `native/programs/words.h`: the words that the core runs."""

from __future__ import annotations

import math
import struct
from array import array
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._compiler.fusion import Group
from arrayx._compiler.nests import Fused
from arrayx._compiler.placement import Emit, Placement, Runner
from arrayx._compiler.steps import Number, Ref, Step, Value
from arrayx._compiler.tiles.bands import Bands
from arrayx._compiler.tiles.kernels import Kernel
from arrayx._dtypes import CODES
from arrayx._dtypes import bool as bool_
from arrayx._ffi import run_program
from arrayx._loops.target import Target
from arrayx._table import PLAIN_FOLDS, ROWS
from arrayx._table.codes import Given, Next
from arrayx.devices import META, Device

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.control_lowering import Callback
    from arrayx._compiler.control_steps import Region
    from arrayx._dtypes import DType
    from arrayx._table.rows import Param

_COST_PER_INSTRUCTION = 8
_PLACES = {name: place for place, name in enumerate(ROWS)}
TARGET = Target(
    has_loop=lambda name, dtype: True,
    most_steps=1024,  # which bounds a kernel's registers
    mixes_folds=True,
)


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
        return [Given.NULL]
    if type(arg) is Ref:
        return [Given.ARRAY if role == "array" else Given.ARRAY_OPERAND, *_view(arg)]
    if type(arg) is Number:
        return [Given.NUMBER, *arg]
    match role:
        case "arrays":
            return [Given.ARRAYS, len(arg), *[word for ref in arg for word in _view(ref)]]
        case "operand" | "scalar":
            return [Given.SCALAR if role == "scalar" else Given.SCALAR_OPERAND, *_scalar(arg)]
        case "ints":
            items = arg if type(arg) is tuple else (arg,)
            return [Given.INTS, len(items), *map(_saturated, items)]
        case "bool":
            return [Given.FLAG if is_optional else Given.WORD, bool(arg)]
        case "dtype":
            return [Given.DTYPE, CODES[ops.empty((), dtype=arg, device=META).dtype.name]]
        case "float" | "device":
            return [Given.WORD, _bits(arg) if role == "float" else arg._number]
        case "str":
            text = array("q", arg.encode() + bytes(8 - len(arg.encode()) % 8))
            return [Given.WORDS, len(text), *text]
    return [Given.WORDS, 1, _saturated(arg)] if is_optional else [Given.WORD, _saturated(arg)]


class Assembler(Placement):
    def __init__(self, inputs: list[Value], groups: list[Group]) -> None:
        self.code: list[int] = []
        self._bands: Bands | None = None  # kernels that are not in the code yet, as more may join them
        self._after_bands: list[int] = []
        super().__init__(inputs, groups)

    @staticmethod
    def target_for(device: Device) -> Target:
        return TARGET

    def finish(self, results: list[Value]) -> Runner:
        slots = self._slots_of(results)
        self._flush()
        return partial(run_program, array("q", [self.slots, len(slots), *slots, *self.code, Next.END]).tobytes())

    def _flush(self) -> None:
        if self._bands is not None:
            is_one = len(self._bands.kernels) == 1
            words = self._bands.kernels[0] if is_one else self._bands.words()
            self.code += [Next.KERNEL if is_one else Next.BANDED, len(words), *words]
        self.code += self._after_bands
        self._bands, self._after_bands = None, []

    def _conform(self, value: Value) -> None:
        self.code += [Next.CONFORM, *_view(value.whole)]

    def _reserve(self, value: Value) -> None:
        self.code += [Next.ALLOCATE, *_view(value.whole)]

    def _free(self, value: Value) -> None:
        self._after_bands += [Next.FREE, value.slot]

    def _move(self, slot: int, to: Value) -> None:
        self.code += [Next.COPY, *_view(to.whole), *_view(to.whole, slot)]

    def _guard(self, condition: Ref, outcome: bool, number: int) -> None:
        self.code += [Next.GUARD, *_view(condition), outcome, number]

    def _call(self, name: str, args: Sequence[Any], results: Sequence[Value]) -> None:
        self.code += [Next.CALL, _PLACES[name], len(args)]
        for param, arg in zip(ROWS[name].params, args, strict=True):
            self.code += _argument(param, arg)
        for value in results:
            self._new_slot(value)
        self.code += [len(results), *[value.slot for value in results]]
        for value in results:
            self._conform(value)

    def _alias(self, to: Value, view: Ref) -> None:
        self.code += [Next.ALIAS, to.slot, *_view(view)]

    def _hand_over(self, source: int, to: int) -> None:
        self.code += [Next.MOVE, source, to]

    def _nested(self, body: Emit) -> None:
        self.code.append(0)
        start = len(self.code)
        body()
        self.code.append(Next.END)
        self.code[start - 1] = len(self.code) - start

    def _scan(self, length: int, moving: Sequence[tuple[Value, int]], body: Emit) -> None:
        self.code += [Next.SCAN, length, len(moving), *[word for item, step in moving for word in (item.slot, step)]]
        self._nested(body)

    def _repeat(self, condition: Ref, body: Emit) -> None:
        self.code += [Next.REPEAT, condition.value.slot]
        self._nested(body)

    def _branch(self, index: Ref, bodies: Sequence[Emit]) -> None:
        self.code += [Next.BRANCH, *_view(index), len(bodies)]
        for body in bodies:
            self._nested(body)

    def _enter(self, region: Region) -> None:
        words = [region.routine.address, region.chunks, min(region.cost * _COST_PER_INSTRUCTION, 2**62)]
        words += [len(region.pointers), *[value.slot for value in region.pointers]]
        self.code += [Next.ROUTINE, len(words), *words]

    def _call_back(self, step: Callback) -> None:
        """The program's steps keep the function alive."""
        self.code += [Next.CALLBACK, id(step.function), len(step.args), *[w for ref in step.args for w in _view(ref)]]
        for value in step.results:
            self._new_slot(value)
        self.code += [len(step.results), *[word for value in step.results for word in _view(value.whole)]]

    def _fuse(self, group: Group, last: Step, donor: Value | None) -> None:
        fused, partials = Fused(group), list[Value]()
        kernel = Kernel(fused.nest, [value.number[0] for value in fused.numbers if value.number])
        target = self._target_of(last, group) if last.view else 0
        if self._bands is None or self._bands.slot != target:
            self._flush()
        self._house(fused.stored, last, donor)
        if kernel.partials:
            shape, dtype = kernel.partials
            partials.append(Value(ops.empty(shape, dtype=dtype, device=META), last.results[0].device))
            self._allocate(partials[0])
        words = kernel.words([*fused.slots(target), *[(value.slot, 0) for value in (*fused.numbers, *partials)]])
        if last.kind in ("fold", "total"):
            self.code += [Next.KERNEL, len(words), *words]
        else:
            view = last.view or last.results[0].whole
            if self._bands is None or not self._bands.take(fused, kernel, view, words):
                self._flush()
                self._bands = Bands(target if last.view else view.value.slot, view.value.form)
                self._bands.take(fused, kernel, view, words)
        if partials:
            self._finish_total(last, partials[0], kernel.divisor, last.results[0])

    def _finish_total(self, step: Step, partials: Value, divisor: int, result: Value) -> None:
        """The partials of a mean are divided by `divisor` already."""
        form, stages = ops.empty(result.form.size, dtype=partials.form.dtype, device=META), [partials]

        def staged(name: str, *args: Any, dtype: DType = form.dtype) -> Ref:
            stages.append(Value(ops.empty(form.shape, dtype=dtype, device=META), result.device))
            self._call(name, args, stages[-1:])
            return stages[-1].whole

        row = PLAIN_FOLDS["sum" if step.fold == "mean" else step.fold]
        total = staged(row, partials.whole, 0, *[None] * (len(ROWS[row].params) - 3), False)
        if step.fold == "mean":
            count = math.prod(step.domain) // form.size / divisor
            mean = staged("divide", total, count)
            if divisor > 1:  # the sum of the partials can overflow, and their mean cannot
                safe = staged("multiply", staged("mean", partials.whole, 0, False), len(partials.form) / count)
                staged("where", staged("isfinite", mean, dtype=bool_), mean, safe)
        self._allocate(result)
        shaped = ops.reshape(form, result.form.shape)
        self.code += [
            Next.COPY,
            *_view(result.whole),
            *_view(Ref(stages[-1], 0, shaped.shape, shaped._strides, form.dtype)),
        ]
        for value in stages:
            self.code += [Next.FREE, value.slot]
