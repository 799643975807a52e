"""A graph as a program of `native/programs/words.h`: the words that the core runs."""

from __future__ import annotations

import math
from array import array
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._compiler.fusion import Group
from arrayx._compiler.nests import Fused
from arrayx._compiler.placement import Emit, Placement, Runner
from arrayx._compiler.steps import Ref, Step, Value
from arrayx._compiler.tiles.arguments import ROW_PLACES, argument_words, view_words
from arrayx._compiler.tiles.bands import Bands
from arrayx._compiler.tiles.kernels import Kernel
from arrayx._dtypes import bool as bool_
from arrayx._ffi import run_program
from arrayx._loops.target import Target
from arrayx._table import PLAIN_FOLDS, ROWS
from arrayx._table.codes import Next
from arrayx.devices import META, Device

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.control_lowering import Callback, Perform
    from arrayx._compiler.control_steps import Region
    from arrayx._dtypes import DType

_COST_PER_INSTRUCTION = 8
TARGET = Target(
    has_loop=lambda name, dtype: True,
    most_steps=1024,  # which bounds a kernel's registers
    mixes_folds=True,
)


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
        self.code += [word for slot in self._homes.values() for word in (Next.WRITTEN, slot)]
        return partial(run_program, array("q", [self.slots, len(slots), *slots, *self.code, Next.END]).tobytes())

    def _flush(self) -> None:
        if self._bands is not None:
            is_one = len(self._bands.kernels) == 1
            words = self._bands.kernels[0] if is_one else self._bands.words()
            self.code += [Next.KERNEL if is_one else Next.BANDED, len(words), *words]
        self.code += self._after_bands
        self._bands, self._after_bands = None, []

    def _conform(self, value: Value) -> None:
        self.code += [Next.CONFORM, *view_words(value.whole)]

    def _reserve(self, value: Value) -> None:
        self.code += [Next.ALLOCATE, *view_words(value.whole)]

    def _free(self, value: Value) -> None:
        self._after_bands += [Next.FREE, value.slot]

    def _move(self, slot: int, to: Value) -> None:
        self.code += [Next.COPY, *view_words(to.whole), *view_words(to.whole, slot)]

    def _guard(self, condition: Ref, outcome: bool, number: int) -> None:
        self.code += [Next.GUARD, *view_words(condition), outcome, number]

    def _call(self, name: str, args: Sequence[Any], results: Sequence[Value]) -> None:
        self.code += [Next.CALL, ROW_PLACES[name], len(args)]
        for param, arg in zip(ROWS[name].params, args, strict=True):
            self.code += argument_words(param, arg)
        for value in results:
            self._new_slot(value)
        self.code += [len(results), *[value.slot for value in results]]
        for value in results:
            self._conform(value)

    def _alias(self, to: Value, view: Ref) -> None:
        self.code += [Next.ALIAS, to.slot, *view_words(view)]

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
        self.code += [Next.BRANCH, *view_words(index), len(bodies)]
        for body in bodies:
            self._nested(body)

    def _enter(self, region: Region) -> None:
        words = [region.routine.address, region.chunks, min(region.cost * _COST_PER_INSTRUCTION, 2**62)]
        words += [len(region.pointers), *[value.slot for value in region.pointers]]
        self.code += [Next.ROUTINE, len(words), *words]

    def _run_procedure(self, step: Perform, operands: Sequence[Ref], undoings: Sequence[int]) -> None:
        """The program's steps keep the code alive."""
        code, made = step.code, step.results[len(step.passed) :]
        for value in made:
            self._new_slot(value)
        words = [id(code.fail), code.routine.address, code.cells, code.journal.entries, code.memo, step.is_trial]
        words += [len(operands), len(step.passed), len(made), *[word for ref in operands for word in view_words(ref)]]
        words += [word for pair in zip(step.passed, undoings, strict=True) for word in pair]
        words += [value.slot for value in made]
        self.code += [Next.PROCEDURE, len(words), *words]

    def _settle(self) -> None:
        self.code.append(Next.SETTLE)

    def _call_back(self, step: Callback) -> None:
        """The program's steps keep the function alive."""
        self.code += [
            Next.CALLBACK,
            id(step.function),
            len(step.args),
            *[w for ref in step.args for w in view_words(ref)],
        ]
        for value in step.results:
            self._new_slot(value)
        self.code += [len(step.results), *[word for value in step.results for word in view_words(value.whole)]]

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
            *view_words(result.whole),
            *view_words(Ref(stages[-1], 0, shaped.shape, shaped._strides, form.dtype)),
        ]
        for value in stages:
            self.code += [Next.FREE, value.slot]
