"""A program on an accelerator: one generated kernel for each fused group, launched in turn."""

from __future__ import annotations

from array import array
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._accelerator.expressions import has_kernel
from arrayx._accelerator.folds import Launch
from arrayx._accelerator.maps import compute, copy_into
from arrayx._accelerator.memory import allocated, has_layout
from arrayx._accelerator.types import number_words
from arrayx._base.errors import error
from arrayx._compiler.control_lowering import IN_A_BODY, Callback
from arrayx._compiler.nests import Fused
from arrayx._compiler.placement import Emit, Placement, Runner
from arrayx._compiler.steps import Number, Ref, Step, Value
from arrayx._compiler.stretches import DRAWS, Action, Controlling, Slots, Stretches
from arrayx._ffi import in_block, new_form
from arrayx._loops.target import Target
from arrayx.backend import BACKENDS, driver_of

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._compiler.fusion import Group
    from arrayx.devices import Device

_MOST_STEPS = 127  # of one kernel. A longer one takes long to build, and runs short of registers.


class _Place:
    """As much of an array as a kernel needs."""

    __slots__ = ("_block", "_offset")

    def __init__(self, x: Array, offset: int) -> None:
        self._block, self._offset = x._block, x._offset + offset


def _getter(arg: Any, slot: int | None = None) -> Callable[[Slots], Any]:
    """Return the function that gives an argument its value when the program runs."""
    if type(arg) is list:
        getters = list(map(_getter, arg))
        return lambda slots: tuple([get(slots) for get in getters])
    if type(arg) is Number:
        return lambda slots: (slots[DRAWS][arg.place] + arg.added + 2**63) % 2**64 - 2**63
    if type(arg) is not Ref:
        return lambda slots: arg
    form, device, offset = new_form(arg.dtype, arg.shape, arg.strides), arg.value.device, arg.offset
    place = arg.value.slot if slot is None else slot
    return lambda slots: in_block(slots[place]._block, device, form, slots[place]._offset + offset)


class Launches(Placement):
    def __init__(self, inputs: list[Value], groups: list[Group]) -> None:
        self._actions: list[Action] = []
        super().__init__(inputs, groups)

    @staticmethod
    def target_for(device: Device) -> Target:
        return Target(
            has_loop=has_kernel,
            # A step may read three arrays and store one, and a kernel's arguments are limited.
            most_steps=min(_MOST_STEPS, driver_of(device).tuning.argument_bytes // (4 * 8) - 1),
            mixes_folds=False,
        )

    def finish(self, results: list[Value]) -> Runner:
        wanted, perform, count = self._slots_of(results), Stretches(self._actions), self.slots
        written = list(self._homes.values())

        def run(arrays: tuple[Array, ...], numbers: bytes) -> Any:
            slots: Slots = [*arrays, *[None] * (count - len(arrays)), array("Q", numbers)]
            for slot in written:
                slots[slot]._block.bounds = None
            failed = perform(slots)
            return tuple([slots[slot] for slot in wanted]) if failed is None else failed

        return run

    def _set(self, value: Value, make: Callable[[Slots], Any]) -> None:
        slot = value.slot
        self._actions.append(lambda slots: slots.__setitem__(slot, make(slots)))

    def _conform(self, value: Value) -> None:
        slot, form, device = value.slot, value.form, value.device
        if device._is_accelerator:  # another input is unused
            self._set(
                value, lambda s: s[slot] if has_layout(s[slot], form) else copy_into(allocated(form, device), s[slot])
            )

    def _reserve(self, value: Value) -> None:
        form, device = new_form(value.form.dtype, value.form.shape, value.form._strides), value.device
        self._set(value, lambda slots: allocated(form, device))

    def _free(self, value: Value) -> None:
        self._set(value, lambda slots: None)

    def _flush(self) -> None:
        pass

    def _launch(self, function: Callable[..., Any], *getters: Callable[[Slots], Any]) -> None:
        def action(slots: Slots) -> None:
            function(*[get(slots) for get in getters])

        self._actions.append(action)

    def _move(self, slot: int, to: Value) -> None:
        self._launch(copy_into, _getter(to.whole), _getter(to.whole, slot))

    def _guard(self, condition: Ref, outcome: bool, number: int) -> None:
        get, backend = _getter(condition), BACKENDS[condition.value.device.type]

        def action(slots: Slots) -> int | None:
            if bool(backend.item(get(slots))) == outcome:
                return None
            if number == IN_A_BODY:
                raise error(ValueError, "these values need another branch of an arrayx function than was compiled")
            return number

        self._actions.append(action)

    def _alias(self, to: Value, view: Ref) -> None:
        self._set(to, _getter(view))

    def _hand_over(self, source: int, to: int) -> None:
        def action(slots: Slots) -> None:
            slots[to], slots[source] = slots[source], None

        self._actions.append(action)

    def _nested(self, body: Emit) -> Action:
        around, self._actions = self._actions, []
        body()
        actions, self._actions = self._actions, around
        return Stretches(actions)

    def _scan(self, length: int, moving: Sequence[tuple[Value, int]], body: Emit) -> None:
        turn, moves = self._nested(body), [(x.slot, _getter(x.whole._replace(offset=step))) for x, step in moving]

        def action(slots: Slots) -> None:
            for count in range(length):
                for slot, get in moves if count else ():
                    slots[slot] = get(slots)
                turn(slots)

        self._actions.append(Controlling(action))

    def _repeat(self, condition: Ref, body: Emit) -> None:
        get, backend, turn = _getter(condition), BACKENDS[condition.value.device.type], self._nested(body)

        def action(slots: Slots) -> None:
            while backend.item(get(slots)):
                turn(slots)

        self._actions.append(Controlling(action))

    def _branch(self, index: Ref, bodies: Sequence[Emit]) -> None:
        get, backend, ways = _getter(index), BACKENDS[index.value.device.type], list(map(self._nested, bodies))
        last = len(ways) - 1
        self._actions.append(Controlling(lambda slots: ways[min(max(backend.item(get(slots)), 0), last)](slots)))

    def _call_back(self, step: Callback) -> None:
        """The function gets copies, which it may keep."""
        getters, function = list(map(_getter, step.args)), step.function
        for value in step.results:
            self._allocate(value)
        outs = [_getter(value.whole) for value in step.results]

        def action(slots: Slots) -> None:
            operands = [ops.cast(x := get(slots), x.dtype, row_major=True) for get in getters]
            for out, y in zip(outs, function(*operands), strict=True):
                copy_into(out(slots), y)

        self._actions.append(Controlling(action))

    def _call(self, name: str, args: Sequence[Any], results: Sequence[Value]) -> None:
        getters, backend = list(map(_getter, args)), BACKENDS[(results[0] if results else args[0].value).device.type]
        for value in results:
            self._new_slot(value)
        places = [value.slot for value in results]

        def action(slots: Slots) -> None:
            made = backend.run(name, tuple([get(slots) for get in getters]))
            for place, x in zip(places, made if type(made) is tuple else (made,), strict=False):
                slots[place] = x

        self._actions.append(action)
        for value in results:
            self._conform(value)

    def _fuse(self, group: Group, last: Step, donor: Value | None) -> None:
        target = self._target_of(last, group) if last.view else 0
        fused, totals = Fused(group), last.results * (last.kind == "total")
        self._house([*fused.stored, *totals], last, donor)
        if (reused := target if last.view else donor.slot if donor else None) is not None:
            self._actions.append(lambda slots: setattr(slots[reused]._block, "bounds", None))
        if len(group.steps) == 1 and last.kind not in ("fold", "total"):
            self._alone(last, target)
            return
        kernel, places = Launch(driver_of(last.args[0].value.device), fused.nest), fused.slots(target)
        numbers = _getter(b"".join(number_words(*value.number) for value in fused.numbers if value.number))
        outs = [_getter(value.whole) for value in totals]
        self._launch(kernel, lambda slots: [_Place(slots[slot], offset) for slot, offset in places], numbers, *outs)

    def _alone(self, step: Step, target: int) -> None:
        """One step needs no kernel of its own."""
        out = _getter(step.view, target) if step.view else _getter(step.results[0].whole)
        if step.loop is None:
            self._launch(copy_into, out, _getter(step.args[0]))
        else:
            self._launch(compute, out, _getter(step.loop.row), _getter(step.loop.common), _getter(list(step.args)))
