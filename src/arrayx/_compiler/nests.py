"""A group of steps as a loop nest, with the values that its arrays and its numbers stand for."""

from __future__ import annotations

from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._compiler.steps import Value
from arrayx._dtypes import int64
from arrayx._loops.nest import Nest
from arrayx.devices import CPU, META

if TYPE_CHECKING:
    from arrayx._compiler.fusion import Group
    from arrayx._compiler.steps import Ref, Step

# A power by a number may take a cheaper loop, which would change the bits. A part of a join may become an exponent.
_BY_ARRAYS = "pow", "concat"


class Fused:
    def __init__(self, group: Group) -> None:
        self.nest = nest = Nest(group.lengths, has_rows=group.has_rows, order=group.order)
        self.arrays: list[tuple[Value | None, int]] = []  # with their offsets. None is the target of a write.
        self.numbers: list[Value] = []
        self.read: set[Value] = set()
        self.stored: list[Value] = []
        self._places: dict[Any, int] = {}  # in the nest, of the values made and of the views read
        places = self._places
        for step in reversed(group.steps):
            operands = [
                places[ref.value] if ref.value in places else self._operand(step, ref)
                for ref in step.args[step.name == "gather" :]
            ]
            if step.view is not None:
                self._store(operands[0], step.view, None, False)
                continue
            (result,) = step.results
            dtype = result.whole.dtype
            if step.fold:
                place = nest.add(step.fold, dtype, *operands, axes=step.axes)
            elif step.name == "gather":
                place = self._gather(step, operands)
            elif step.name == "concat":
                place = nest.add("join", dtype, *[nest.cast(each, dtype) for each in operands])
                nest.joins[place] = step.detail
            else:
                loop = step.loop
                place = nest.cast(nest.apply(loop.row, loop.common, *operands) if loop else operands[0], dtype)
            places[result] = place
            is_stored = result.is_kept
            for user, _ in result.uses:
                is_stored |= user.group is not group
            if is_stored and step.kind != "total":
                self.stored.append(result)
                self._store(place, result.whole, result, step.by_row or step.kind == "fold")

    def slots(self, target: int) -> list[tuple[int, int]]:
        """Return each array's slot and offset, once the values have theirs and a write has its target."""
        return [(target if value is None else value.slot, offset) for value, offset in self.arrays]

    def _operand(self, step: Step, ref: Ref) -> int:
        value, places = ref.value, self._places
        if value.number or (
            value.uniform is not None and ref.dtype is value.form.dtype and step.name not in _BY_ARRAYS
        ):
            if (number := (value, None)) not in places:
                self.numbers.append(value)
                places[number] = self.nest.number(ref.dtype)
            return places[number]
        strides = ref.steps_over(step.domain) + (0,) * step.by_row
        if (key := (value, ref.offset, ref.dtype.name, strides)) not in places:
            places[key] = self.nest.read(ref.dtype, strides)
            self.arrays.append((value, ref.offset))
            self.read.add(value)
        return places[key]

    def _integer(self, number: int) -> int:
        self.numbers.append(value := Value(ops.empty((), dtype=int64, device=META), CPU))
        value.uniform = number
        return self.nest.number(int64)

    def _gather(self, step: Step, indices: list[int]) -> int:
        """The indices have been checked, and are clamped in case another thread has changed them since."""
        nest, x, offsets = self.nest, step.args[0], list[int]()
        for index, (length, stride) in zip(indices, step.detail, strict=True):
            index, zero, size = nest.cast(index, int64), self._integer(0), self._integer(length)
            index = nest.apply(
                "where", int64, nest.apply("less", int64, index, zero), nest.add("add", int64, index, size), index
            )
            index = nest.add("clamp", int64, index, zero, self._integer(length - 1))
            offsets.append(nest.add("multiply", int64, index, self._integer(stride)))
        nest.strides.append(x.steps_over(step.domain) + (0,) * step.by_row)
        self.arrays.append((x.value, x.offset))
        return nest.add("gather", x.dtype, reduce(partial(nest.add, "add", int64), offsets), len(nest.strides) - 1)

    def _store(self, place: int, ref: Ref, value: Value | None, by_row: bool) -> None:
        self.nest.store(place, ref.dtype, ref.steps_over(ref.shape) + (0,) * by_row)
        self.arrays.append((value, ref.offset))
