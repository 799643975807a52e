"""A group of steps as a loop nest, with the values that its arrays and its numbers stand for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx._loops.nest import Nest

if TYPE_CHECKING:
    from arrayx._compiler.fusion import Group
    from arrayx._compiler.steps import Ref, Step, Value


class Fused:
    def __init__(self, group: Group) -> None:
        self.nest = nest = Nest(group.lengths, has_rows=group.has_rows, order=group.order)
        self.arrays: list[tuple[Value | None, int]] = []  # with their offsets. None is the target of a write.
        self.numbers: list[Value] = []
        self.read: set[Value] = set()
        self.stored: list[Value] = []
        self._places: dict[Any, int] = {}  # in the nest, of the values made and of the views read
        for step in reversed(group.steps):
            operands = [self._operand(step, ref) for ref in step.args]
            if step.view is not None:
                self._store(operands[0], step.view, None, False)
                continue
            (result,) = step.results
            dtype = result.whole.dtype
            if step.fold:
                place = nest.add(step.fold, dtype, *operands, axes=step.axes)
            else:
                loop = step.loop
                place = nest.cast(nest.apply(loop.row, loop.common, *operands) if loop else operands[0], dtype)
            self._places[result] = place
            if step.kind != "total" and (result.is_kept or any(user.group is not group for user, _ in result.uses)):
                self.stored.append(result)
                self._store(place, result.whole, result, step.by_row or step.kind == "fold")

    def slots(self, target: int) -> list[tuple[int, int]]:
        """Return each array's slot and offset, once the values have theirs and a write has its target."""
        return [(target if value is None else value.slot, offset) for value, offset in self.arrays]

    def _operand(self, step: Step, ref: Ref) -> int:
        value, places = ref.value, self._places
        if value in places:
            return places[value]
        if value.number is not None:
            self.numbers.append(value)
            places[value] = self.nest.number(ref.dtype)
            return places[value]
        strides = ref.steps_over(step.domain) + (0,) * step.by_row
        if (key := (value, ref.offset, ref.dtype.name, strides)) not in places:
            places[key] = self.nest.read(ref.dtype, strides)
            self.arrays.append((value, ref.offset))
            self.read.add(value)
        return places[key]

    def _store(self, place: int, ref: Ref, value: Value | None, by_row: bool) -> None:
        self.nest.store(place, ref.dtype, ref.steps_over(ref.shape) + (0,) * by_row)
        self.arrays.append((value, ref.offset))
