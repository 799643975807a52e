"""A graph as a program of `native/programs/program.h`: its steps in order, and where each value lives and dies."""

from __future__ import annotations

import gc
import math
import struct
from array import array
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._compiler import nodes
from arrayx._compiler.bands import Bands
from arrayx._compiler.fusion import Group, fuse
from arrayx._compiler.kernels import CODES, Kernel
from arrayx._compiler.lowering import Lowering, Number, Ref, Step, Value
from arrayx._compiler.nodes import Node, evaluate, needed_for
from arrayx._compiler.slicing import push_slices
from arrayx._ffi import active, run_program
from arrayx._table import ROWS
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from arrayx._array import Array
    from arrayx._table.rows import Param

END, CONFORM, ALLOCATE, FREE, COPY, GUARD, CALL, KERNEL, BANDED = range(9)
NULL, WORD, NUMBER, WORDS, FLAG, DTYPE, INTS, SCALAR, ARRAY, ARRAYS, SCALAR_OPERAND, ARRAY_OPERAND = range(12)
# The rows that raise for some values.
_CHECKING = {"gather", "embedding", "cross_entropy", "cross_entropy_backward", "unpool", "ranked", "row_order", "pow"}
_CHECKING |= {"cholesky", "solve", "triangular_solve", "inv", "svd", "svdvals", "eigh", "eigvalsh", "eig", "eigvals"}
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


def _can_fail(step: Step) -> bool:
    """Return whether the values can stop a program here. Until the last such step, no input is written."""
    return step.kind in ("guard", "mutate") or (step.kind == "call" and step.name in _CHECKING)


def _are_in_step(reads: Sequence[tuple[Step, Ref]], view: Ref) -> bool:
    """Return whether a kernel that stores each element of `view` reads only that element of the same memory."""
    met = view.dtype, view.offset, view.steps_over(view.shape)
    return all(not step.by_row and (ref.dtype, ref.offset, ref.steps_over(step.domain)) == met for step, ref in reads)


class _Assembler:
    def __init__(self, inputs: list[Value], groups: list[Group]) -> None:
        self.code: list[int] = []
        self.slots = self.inputs = len(inputs)
        self._occupants = dict(enumerate(inputs))
        self._bands: Bands | None = None  # kernels that are not in the code yet, as more may join them
        self._after_bands: list[int] = []
        last_risk = max((group.position for group in groups if _can_fail(group.steps[0])), default=-1)
        committed = {step.base for group in groups if (step := group.steps[0]).kind == "commit"}
        self._homes = {value: slot for slot, value in enumerate(inputs) if value in committed}
        for slot, value in enumerate(inputs):
            value.slot = slot
            self.code += [CONFORM, *_view(value.whole)]
        for group in groups:
            self._may_write_inputs = group.position >= last_risk
            self._run(group)
            self._free_after(group)
        self._end_bands()

    def _end_bands(self) -> None:
        if self._bands is not None:
            is_one = len(self._bands.kernels) == 1
            words = self._bands.kernels[0] if is_one else self._bands.words()
            self.code += [KERNEL if is_one else BANDED, len(words), *words]
        self.code += self._after_bands
        self._bands, self._after_bands = None, []

    def _free_after(self, group: Group) -> None:
        used = [ref.value for step in group.steps for ref in step.refs()]
        for value in [*used, group.steps[0].base, *[value for step in group.steps for value in step.results]]:
            if value and value.slot >= self.inputs and self._has_died(value, group):
                self._after_bands += [FREE, value.slot]
                del self._occupants[value.slot]

    def _has_died(self, value: Value, group: Group) -> bool:
        return self._occupants.get(value.slot) is value and not self._is_needed_after(value, group)

    @staticmethod
    def _is_needed_after(value: Value, group: Group) -> bool:
        return value.is_kept or any(user.group.position > group.position for user, _ in value.uses)

    def _new_slot(self, value: Value) -> None:
        value.slot, self.slots = self.slots, self.slots + 1
        self._occupants[value.slot] = value

    def _allocate(self, value: Value) -> None:
        self._new_slot(value)
        self.code += [ALLOCATE, *_view(value.whole)]

    def copy(self, source: Value, to: Value) -> None:
        self._end_bands()
        words = _view(source.whole)
        self._allocate(to)
        self.code += [COPY, *_view(to.whole), *words]

    def _call(self, name: str, args: Sequence[Any], results: Sequence[Value]) -> None:
        self.code += [CALL, _PLACES[name], len(args)]
        for param, arg in zip(ROWS[name].params, args, strict=True):
            self.code += _argument(param, arg)
        for value in results:
            self._new_slot(value)
        self.code += [len(results), *[value.slot for value in results]]
        for value in results:
            self.code += [CONFORM, *_view(value.whole)]

    def _target_of(self, step: Step, group: Group) -> int:
        """Return the slot to write to. It holds the base, and no value that is still to be read."""
        assert step.base is not None and step.view is not None
        slot = self._homes[step.base] if step.kind == "commit" else step.base.slot
        base, view = self._occupants[slot], step.view
        reads = [(each, ref) for each in group.steps for ref in each.refs() if ref.value is base]
        is_in_step = step.kind != "mutate" and _are_in_step(reads, view)
        is_read = self._is_needed_after(base, group) or (reads and not is_in_step)
        is_ours = slot >= self.inputs or (self._may_write_inputs and slot in self._homes.values())
        if step.kind != "commit" and (not is_ours or (is_read and slot >= self.inputs)):
            self.copy(base, step.results[0])
            return step.results[0].slot
        if is_read:
            self.copy(base, base)  # the old values move out of the input
        self._occupants[slot] = step.results[0] if step.results else Value(base.form, base.device)
        self._occupants[slot].slot = slot
        return slot

    def _donor(self, group: Group) -> Value | None:
        """Return a value that dies in this group, and whose memory the last step's result can take."""
        last = group.steps[0]
        if last.kind != "map" or last.by_row:
            return None
        view = last.results[0].whole
        for value in dict.fromkeys(ref.value for step in group.steps for ref in step.refs()):
            is_free = value.slot >= self.inputs and value.whole[1:] == view[1:] and self._has_died(value, group)
            if is_free and _are_in_step([use for use in value.uses if use[0].group is group], view):
                return value
        return None

    def _run(self, group: Group) -> None:
        last, donor = group.steps[0], self._donor(group)
        is_alone = len(group.steps) == 1
        if last.kind not in ("assign", "commit"):
            self._end_bands()
        if last.kind == "guard":
            self.code += [GUARD, *_view(last.args[0]), *last.args[1:]]
        elif last.kind == "commit" and last.base and is_alone and last.args[0].value.slot == self._homes[last.base]:
            pass  # it was written there
        elif last.kind == "mutate" and last.view:
            target = Value(last.view.value.form, last.view.value.device)
            target.slot = self._target_of(last, group)
            self._call(last.name, (last.view._replace(value=target), *last.args), ())
        elif last.kind == "call" or (is_alone and not donor and self._is_plain(last)):
            self._call(last.name, last.row_args, last.results)
        else:
            self._fuse(group, last, donor)

    @staticmethod
    def _is_plain(step: Step) -> bool:
        """Return whether it is a row whose own arguments are in memory, which a broadcast that it fused is not."""
        return step.row_args is not step.args and not any(type(arg) is Ref and arg.value.same for arg in step.row_args)

    def _fuse(self, group: Group, last: Step, donor: Value | None) -> None:
        kernel = Kernel(group)
        target = self._target_of(last, group) if last.view else 0
        if self._bands is None or self._bands.slot != target:
            self._end_bands()
        for value in kernel.stored:
            if donor and value.step is last:
                value.slot, self._occupants[donor.slot] = donor.slot, value
            else:
                self._allocate(value)
        if kernel.partials:
            self._allocate(kernel.partials)
        words = kernel.words(target)
        if last.kind in ("fold", "total"):
            self.code += [KERNEL, len(words), *words]
        else:
            view = last.view or last.results[0].whole
            if self._bands is None or not self._bands.take(kernel, view, words):
                self._end_bands()
                self._bands = Bands(target if last.view else view.value.slot, view.value.form)
                self._bands.take(kernel, view, words)
        if kernel.partials:
            self._finish_total(last, kernel.partials, last.results[0])

    def _finish_total(self, step: Step, partials: Value, result: Value) -> None:
        form = ops.empty(result.form.size, dtype=partials.form.dtype, device=META)
        stages = [partials, Value(form, result.device)]
        is_sum = step.name in ("sum", "mean", "count_nonzero")
        self._call("sum" if is_sum else step.name, (partials.whole, 0, *[None] * is_sum, False), stages[1:])
        if step.name == "mean":
            stages.append(Value(form, result.device))
            self._call("divide", (stages[1].whole, math.prod(step.domain) // form.size), stages[2:])
        self._allocate(result)
        shaped = ops.reshape(form, result.form.shape)
        self.code += [COPY, *_view(result.whole), *_view(Ref(stages[-1], 0, shaped.shape, shaped._strides, form.dtype))]
        for value in stages:
            self.code += [FREE, value.slot]


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Keep modes from the ops that plan a program. Planning makes many small objects and no garbage, so the cycle
    collector pauses too, which would take much of the time."""
    was_enabled, modes = gc.isenabled(), active.modes
    try:
        gc.disable()
        active.modes = ()
        yield
    finally:
        active.modes = modes
        if was_enabled:
            gc.enable()


class Program:
    """Computes some nodes from the given ones, and then writes to those."""

    @_undisturbed()
    def __init__(
        self,
        name: str,
        graph: Sequence[Node],
        inputs: Sequence[Node],
        results: Sequence[Node],
        writes: Sequence[tuple[Node, Node]] = (),
    ) -> None:
        self.name, self._inputs, self._results = name, inputs, results
        reservations = [node for node in graph if node.op is nodes.reserve]
        wanted = [*results, *[source for _, source in writes], *[node for node in graph if node.op is nodes.assume]]
        self._nodes = push_slices(needed_for(graph, wanted, [*inputs, *reservations]), wanted)
        lowering = Lowering(self._nodes, inputs, reservations)
        self.groups = fuse(lowering.finish(results, writes))
        constants = {value: x for value, x in lowering.constants.items() if value.uses or value.is_kept}
        self._constants = tuple(constants.values())
        assembler = _Assembler([*lowering.inputs, *constants], self.groups)
        slots: list[int] = []
        for node in results:
            value = lowering.refs[node].value
            if value.slot < assembler.inputs or value.slot in slots:  # each result has memory of its own
                assembler.copy(value, value := Value(value.form, value.device))
            slots.append(value.slot)
        self._code = array("q", [assembler.slots, len(slots), *slots, *assembler.code, END]).tobytes()

    def run(self, arrays: tuple[Array, ...], numbers: bytes = b"") -> Any:
        """Return the results, or the number of a guard that failed. Any active modes see this as one op."""
        modes = active.modes
        if not modes:
            return run_program(self._code, arrays + self._constants, numbers)

        def op(*given: Array) -> Any:
            return self.run(given, numbers)

        op.__name__ = self.name
        try:
            active.modes = modes[:-1]
            return modes[-1].dispatch(op, arrays, {})
        finally:
            active.modes = modes

    def interpret(self, arrays: Sequence[Array]) -> list[Array]:
        """Run op by op, so that levels and modes can follow. The program must not write or draw."""
        return evaluate(self._nodes, dict(zip(self._inputs, arrays, strict=True)), self._results)
