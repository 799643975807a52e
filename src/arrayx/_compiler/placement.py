"""Where each value of a program lives and dies. A subclass turns that into work for the core or for an accelerator."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx._compiler.control_lowering import Callback, Perform
from arrayx._compiler.control_steps import Body, Control, Region
from arrayx._compiler.steps import Ref, Step, Value
from arrayx._table.codes import Undo

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from arrayx._compiler.fusion import Group
    from arrayx._loops.target import Target
    from arrayx.devices import Device

# Takes the inputs and the reserved draws, and returns the results, or the number of a guard that failed, or
# None if a routine gave up.
Runner = Callable[[tuple[Any, ...], bytes], Any]
Emit = Callable[[], None]  # places a body


def _are_in_step(reads: Sequence[tuple[Step, Ref]], view: Ref) -> bool:
    """Return whether a kernel that stores each element of `view` reads only that element of the same memory."""
    met = view.dtype, view.offset, view.steps_over(view.shape)
    return all(not step.by_row and (ref.dtype, ref.offset, ref.steps_over(step.domain)) == met for step, ref in reads)


class Placement(ABC):
    """Values are kept in numbered slots, of which the first are the inputs'. A body has slots of its own after those
    around it, which count as its inputs."""

    def __init__(self, inputs: list[Value], groups: list[Group]) -> None:
        self.slots = self.inputs = len(inputs)
        self._occupants = dict(enumerate(inputs))
        last_risk = max((group.position for group in groups if group.steps[0].can_fail), default=-1)
        committed = {step.base for group in groups if (step := group.steps[0]).kind == "commit"}
        self._homes = {value: slot for slot, value in enumerate(inputs) if value in committed}
        self._home_slots = set(self._homes.values())
        self._copied_homes: set[int] = set()  # whose first values the core holds
        self._can_undo = False
        self._items: dict[Value, int] = {}  # what a turn can compute in its place in a stack, by the slot of that
        for slot, value in enumerate(inputs):
            value.slot = slot
            self._conform(value)
        for group in groups:
            self._may_write_inputs = group.position >= last_risk
            self._run(group)
            self._free_after(group)
            if self._may_write_inputs and self._can_undo:
                self._settle()
                self._copied_homes, self._can_undo = set(), False

    @staticmethod
    @abstractmethod
    def target_for(device: Device) -> Target: ...

    @abstractmethod
    def finish(self, results: list[Value]) -> Runner: ...

    @abstractmethod
    def _conform(self, value: Value) -> None:
        """Copy the array in a value's slot, unless it has the planned layout."""

    @abstractmethod
    def _reserve(self, value: Value) -> None: ...

    @abstractmethod
    def _free(self, value: Value) -> None: ...

    @abstractmethod
    def _move(self, slot: int, to: Value) -> None: ...

    @abstractmethod
    def _guard(self, condition: Ref, outcome: bool, number: int) -> None: ...

    @abstractmethod
    def _call(self, name: str, args: Sequence[Any], results: Sequence[Value]) -> None: ...

    @abstractmethod
    def _fuse(self, group: Group, last: Step, donor: Value | None) -> None: ...

    @abstractmethod
    def _flush(self) -> None:
        """Emit the kernels that were held back in case more would join them."""

    @abstractmethod
    def _alias(self, to: Value, view: Ref) -> None:
        """Put a view in a value's slot."""

    @abstractmethod
    def _hand_over(self, source: int, to: int) -> None:
        """Move an array to an empty slot."""

    @abstractmethod
    def _scan(self, length: int, moving: Sequence[tuple[Value, int]], body: Emit) -> None:
        """After each turn, some views move on by so many bytes."""

    @abstractmethod
    def _repeat(self, condition: Ref, body: Emit) -> None: ...

    @abstractmethod
    def _branch(self, index: Ref, bodies: Sequence[Emit]) -> None: ...

    @abstractmethod
    def _call_back(self, step: Callback) -> None: ...

    def _enter(self, region: Region) -> None:
        """Only a target that has routines is given regions."""
        raise NotImplementedError

    def _run_procedure(self, step: Perform, operands: Sequence[Ref], undoings: Sequence[int]) -> None:
        """Only a target that has routines is given these."""
        raise NotImplementedError

    def _settle(self) -> None:
        """Let go of what would undo the procedures so far."""
        raise NotImplementedError

    def _free_after(self, group: Group) -> None:
        used = [ref.value for step in group.steps for ref in step.refs()]
        for value in [*used, group.steps[0].base, *[value for step in group.steps for value in step.results]]:
            if value and value.slot >= self.inputs and self._has_died(value, group):
                self._free(value)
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
        if value in self._items:
            value.slot = self._items.pop(value)
            self._occupants[value.slot] = value
        else:
            self._new_slot(value)
            self._reserve(value)

    def _house(self, stored: Iterable[Value], last: Step, donor: Value | None) -> None:
        """Give memory to the values that a kernel stores."""
        for value in stored:
            if donor and value.step is last:
                value.slot, self._occupants[donor.slot] = donor.slot, value
            elif last.kind == "commit" and (home := self._home_for(value, last.group)) is not None:
                self._flush()
                value.slot, self._occupants[home] = home, value
            else:
                self._allocate(value)

    def _home_for(self, value: Value, group: Group) -> int | None:
        """Return the slot of the input that a value is committed to later, if its kernel can store it there at once.
        So one pass updates a parameter and its moments."""
        commit = next((user for user, ref in value.uses if user.kind == "commit" and ref == value.whole), None)
        if commit is None or commit.base is None or commit.group is group or group.has_rows:
            return None
        old = self._occupants[slot := self._homes[commit.base]]
        if value.whole[1:] != commit.base.whole[1:] or self._is_needed_after(old, group):
            return None
        # A cast may leave its operand in memory, to be read after the store.
        earlier = [step for step in group.steps[group.steps.index(value.step) :] if step.loop]  # type: ignore[arg-type]
        reads = [use for use in old.uses if use[0].group is group]
        return slot if all(step in earlier for step, _ in reads) and _are_in_step(reads, value.whole) else None

    def copy(self, source: Value, to: Value) -> None:
        self._flush()
        slot = source.slot
        self._allocate(to)
        self._move(slot, to)

    def _slots_of(self, results: list[Value]) -> list[int]:
        """Give each result memory of its own."""
        slots: dict[int, None] = {}
        for value in results:
            if value.slot < self.inputs or value.slot in slots:
                self.copy(value, value := Value(value.form, value.device))
            slots[value.slot] = None
        return list(slots)

    def _target_of(self, step: Step, group: Group) -> int:
        """Return the slot to write to. It holds the base, and no value that is still to be read."""
        assert step.base is not None and step.view is not None
        slot = self._homes[step.base] if step.kind == "commit" else step.base.slot
        base, view = self._occupants[slot], step.view
        reads = [(each, ref) for each in group.steps for ref in each.refs() if ref.value is base]
        is_in_step = step.kind != "mutate" and _are_in_step(reads, view)
        is_read = self._is_needed_after(base, group) or (reads and not is_in_step)
        is_ours = slot >= self.inputs or (self._may_write_inputs and slot in self._home_slots)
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
        if last.kind != "map" or last.by_row or last.results[0] in self._items:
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
            self._flush()
        if last.kind == "guard":
            self._guard(*last.args)
        elif type(last) is Control:
            (self._place_branch if last.name == "branch" else self._place_loop)(last, group)
        elif type(last) is Region:
            self._place_region(last, group)
        elif type(last) is Perform:
            self._place_procedure(last, group)
        elif type(last) is Callback:
            self._call_back(last)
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

    def _can_give(self, value: Value, group: Group) -> bool:
        """Return whether a step may take a value's memory."""
        return value.slot >= self.inputs and self._is_read_last(value, group)

    def _is_read_last(self, value: Value, group: Group) -> bool:
        return sum(ref.value is value for ref in group.steps[0].refs()) == 1 and self._has_died(value, group)

    def _give(self, value: Value, to: Value, group: Group) -> None:
        """Start a value in a new slot, with another's memory if that can be had, or else with a copy."""
        if self._can_give(value, group):
            self._new_slot(to)
            self._hand_over(value.slot, to.slot)
            del self._occupants[value.slot]
        else:
            self.copy(value, to)

    def _place_region(self, region: Region, group: Group) -> None:
        for outer, inner in region.passed:
            self._give(outer, inner, group)
        for value in region.results[: len(region.results) - len(region.passed)]:
            self._allocate(value)
        self._enter(region)

    def _place_procedure(self, step: Perform, group: Group) -> None:
        """It writes to an input itself, which the core puts back if the program fails or is stopped."""
        operands, undoings = list(step.args), list[int]()
        will_finish = self._may_write_inputs and not step.can_fail and step.code.is_brief
        for place, inner in zip(step.passed, step.results, strict=False):
            outer, undoing = step.args[place].value, Undo.NEVER
            if outer.slot in self._home_slots and self._is_read_last(outer, group):
                inner.slot, self._occupants[outer.slot] = outer.slot, inner
                if will_finish:
                    undoing = Undo.IMPOSSIBLE
                elif outer.slot not in self._copied_homes:
                    self._can_undo = True
                    undoing = Undo.BY_JOURNAL if place in step.code.journal.places else Undo.BY_COPY
                    self._copied_homes.update([outer.slot] * (undoing == Undo.BY_COPY))
            else:
                self._give(outer, inner, group)
            operands[place] = inner.whole
            undoings.append(undoing)
        self._run_procedure(step, operands, undoings)

    def _item(self, whole: Ref, item: Value, stride: int, loop: Control) -> tuple[Value, int]:
        first = whole.offset + stride * max(loop.length - 1, 0) * loop.reverse
        self._new_slot(item)
        self._alias(item, item.whole._replace(value=whole.value, offset=first))
        return item, -stride if loop.reverse else stride

    def _place_loop(self, loop: Control, group: Group) -> None:
        (body,), count = loop.bodies, len(loop.bodies[0].passed)
        stacks = list(zip(loop.results[count:], body.results[count:], strict=True))
        items = [(Value(y.form, y.device), y) for _, y in stacks]
        moving = [self._item(whole, item, whole.strides[0] * bool(item.form.size), loop) for whole, item in loop.sliced]
        for (stack, _), (item, _) in zip(stacks, items, strict=True):
            self._allocate(stack)
            moving.append(self._item(stack.whole, item, item.form.size * item.form.dtype.itemsize, loop))
        first = self.slots
        for outer, inner in body.passed:
            self._give(outer, inner, group)
        carried = [inner.slot for _, inner in body.passed]
        turn = partial(self._place_body, body, first, carried, items)
        if loop.name == "scan":
            self._scan(loop.length, moving, turn)
        else:
            self._repeat(body.passed[0].inner.whole, turn)
        for slot, result in zip(carried, loop.results, strict=False):
            result.slot, self._occupants[slot] = slot, result
        for item, _ in moving:
            self._free(item)
            del self._occupants[item.slot]

    def _place_branch(self, branch: Control, group: Group) -> None:
        assert branch.index is not None
        given = [outer for outer, _ in branch.bodies[0].passed if self._can_give(outer, group)]
        for value in branch.results:
            self._new_slot(value)

        def place(body: Body) -> None:
            first = self.slots
            for outer, inner in body.passed:
                inner.slot = outer.slot
                if outer in given:
                    self._new_slot(inner)
                    self._hand_over(outer.slot, inner.slot)
            self._place_body(body, first, [value.slot for value in branch.results], ())

        self._branch(branch.index, [partial(place, body) for body in branch.bodies])
        for value in given:
            del self._occupants[value.slot]

    def _place_body(self, body: Body, first: int, targets: list[int], items: Sequence[tuple[Value, Value]]) -> None:
        """It owns the slots from `first` on, and leaves its results in `targets` and in the items of the stacks."""
        around = self.inputs, self._home_slots, self._items
        results, given = body.results[: len(targets)], {inner for _, inner in body.passed}
        self.inputs, self._home_slots = first, set()
        self._items = {y: item.slot for item, y in items if y not in results}
        for item, y in items:
            if y in given:
                self._move(y.slot, item)
        for _, inner in body.passed:
            if inner.slot >= first and not (inner.uses or inner.is_kept):
                self._free(self._occupants.pop(inner.slot))
        for group in body.groups:
            self._run(group)
            self._free_after(group)
        self._flush()
        for item, y in items:
            if y not in given and y.slot != item.slot:
                self._move(y.slot, item)
        sources = self._slots_of(results)
        for slot in range(first, self.slots):
            if (value := self._occupants.pop(slot, None)) and slot not in sources:
                self._free(value)
        self._flush()
        self._hand_all_over([pair for pair in zip(sources, targets, strict=True) if pair[0] != pair[1]])
        self.inputs, self._home_slots, self._items = around

    def _hand_all_over(self, moves: list[tuple[int, int]]) -> None:
        targets = {to for _, to in moves}
        for place, (source, to) in enumerate(moves):
            if source in targets:
                self._hand_over(source, self.slots)
                moves[place], self.slots = (self.slots, to), self.slots + 1
        for source, to in moves:
            self._hand_over(source, to)
