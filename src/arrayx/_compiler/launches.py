"""A program on an accelerator: one generated kernel for each fused group, launched in turn."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._accelerator import expressions
from arrayx._accelerator.elementwise import loop_for
from arrayx._accelerator.maps import compute, copy_into
from arrayx._accelerator.memory import allocated, has_layout
from arrayx._accelerator.reductions import add_reduction, ending_in
from arrayx._accelerator.sketches import Sketch
from arrayx._accelerator.types import looped_as, number_words
from arrayx._compiler.lowering import Loop, Lowering, Number, Ref, Step, Value
from arrayx._compiler.placement import Placement, Runner
from arrayx._dtypes import ALL, CODES
from arrayx._dtypes import bool as bool_
from arrayx._ffi import in_block, new_form
from arrayx._graph.nodes import Node
from arrayx.backend import BACKENDS, driver_of

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._accelerator.memory import Block, Shape
    from arrayx._base.typing import Array
    from arrayx._compiler.fusion import Group
    from arrayx.devices import Device

_Slots = list[Any]  # and after them, the words of the reserved draws
_Action = Callable[[_Slots], Any]  # only a guard that fails returns anything but None


def most_steps(device: Device) -> int:
    """A step may read three arrays and store one, and a kernel's arguments are limited."""
    return driver_of(device).tuning.argument_bytes // (4 * 8) - 1


class DeviceLowering(Lowering):
    def _map(self, node: Node, args: list[Any]) -> Step | None:
        assert node.device is not None
        loop = loop_for(node.name, [arg._form if type(arg) is Node else arg for arg in node.args], node.device)
        if loop is None:
            return None
        name, common, given = loop
        dtypes = [bool_ if name == "where" else common, common, common]
        refs = [
            self._operand(arg, dtype, dtype, node.device) for arg, dtype, _ in zip(args, dtypes, given, strict=False)
        ]
        cost = common.itemsize * (1 + expressions.is_slow(name, looped_as(common)))
        step = Step("map", name, refs, node._form.shape)
        step.loop = Loop((0, 0, 0), len(refs), (), cost, CODES[node._form.dtype.name], CODES[common.name], -1)
        return step


class _Address(NamedTuple):
    slot: int
    offset: int

    def within(self, slots: _Slots) -> _Place:
        return _Place(slots[self.slot]._block, slots[self.slot]._offset + self.offset)


class _Place:
    """As much of an array as a kernel needs."""

    __slots__ = ("_block", "_offset")

    def __init__(self, block: Block, offset: int) -> None:
        self._block, self._offset = block, offset


def _getter(arg: Any, slot: int | None = None) -> Callable[[_Slots], Any]:
    """Return the function that gives an argument its value when the program runs."""
    if type(arg) is list:
        getters = list(map(_getter, arg))
        return lambda slots: tuple([get(slots) for get in getters])
    if type(arg) is Number:
        return lambda slots: (slots[-1][arg.place] + arg.added + 2**63) % 2**64 - 2**63
    if type(arg) is not Ref:
        return lambda slots: arg
    form, device, offset = new_form(arg.dtype, arg.shape, arg.strides), arg.value.device, arg.offset
    place = arg.value.slot if slot is None else slot
    return lambda slots: in_block(slots[place]._block, device, form, slots[place]._offset + offset)


class _Fused:
    """The steps of a group as one sketch, with the places of its arrays and the words of its numbers."""

    def __init__(self, group: Group) -> None:
        last, rank = group.steps[0], len(group.lengths)
        has_folds = any(step.kind == "fold" for step in group.steps)
        folded = [i for i, flag in enumerate(last.folded) if flag] if last.kind == "total" else [rank - 1]
        self.group, self.sketch = group, Sketch(group.lengths, folded if has_folds or last.kind == "total" else None)
        self.addresses, self.numbers = list[_Address](), b""
        self._values: dict[Any, int] = {}

    def _strides(self, ref: Ref, domain: Shape, by_row: bool) -> Shape:
        return (*ref.steps_over(domain), *[0] * by_row)

    def operand(self, step: Step, ref: Ref) -> int:
        value = ref.value
        if value.step is not None and value.step.group is self.group:
            return self._values[value]
        key = value, ref.offset, ref.dtype.name, (strides := self._strides(ref, step.domain, step.by_row))
        if key not in self._values and value.number is not None and ref.dtype is value.form.dtype:
            self._values[key] = self.sketch.cast(self.sketch.number(ref.dtype), ref.dtype)
            self.numbers += number_words(value.number, ref.dtype)
        elif key not in self._values:
            self._values[key] = self.sketch.read(ref.dtype, strides)
            self.addresses.append(_Address(value.slot, ref.offset))
        return self._values[key]

    def store(self, value: int, ref: Ref, slot: int, by_row: bool) -> None:
        self.sketch.store(value, ref.dtype, self._strides(ref, ref.shape, by_row))
        self.addresses.append(_Address(slot, ref.offset))

    def add(self, step: Step, is_stored: bool) -> None:
        """Add a map or a fold."""
        (result,), sketch = step.results, self.sketch
        operands = [self.operand(step, ref) for ref in step.args]
        if step.kind == "fold":
            value, numbers = add_reduction(sketch, step.name, operands[0], result.form.dtype, result.device)
            self.numbers += numbers
        elif step.loop is None:
            value = operands[0]
        else:
            operands[0] = sketch.cast(operands[0], bool_) if step.name == "where" else operands[0]
            value = sketch.apply(step.name, ALL[step.loop.common], *operands)
        self._values[result] = sketch.cast(value, result.form.dtype)
        if is_stored:
            self.store(self._values[result], result.whole, result.slot, step.by_row or step.kind == "fold")


class Launches(Placement):
    def __init__(self, inputs: list[Value], groups: list[Group]) -> None:
        self._actions: list[_Action] = []
        super().__init__(inputs, groups)

    def finish(self, results: list[Value]) -> Runner:
        wanted, actions, count = self._slots_of(results), self._actions, self.slots
        written = list(self._homes.values())

        def run(arrays: tuple[Array, ...], numbers: bytes) -> Any:
            slots: _Slots = [*arrays, *[None] * (count - len(arrays)), array("Q", numbers)]
            for slot in written:
                slots[slot]._block.bounds = None
            for action in actions:
                if (failed := action(slots)) is not None:
                    return failed
            return tuple([slots[slot] for slot in wanted])

        return run

    def _set(self, value: Value, make: Callable[[_Slots], Any]) -> None:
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

    def _launch(self, function: Callable[..., Any], *getters: Callable[[_Slots], Any]) -> None:
        def action(slots: _Slots) -> None:
            function(*[get(slots) for get in getters])

        self._actions.append(action)

    def _move(self, slot: int, to: Value) -> None:
        self._launch(copy_into, _getter(to.whole), _getter(to.whole, slot))

    def _guard(self, condition: Ref, outcome: bool, number: int) -> None:
        get, backend = _getter(condition), BACKENDS[condition.value.device.type]
        self._actions.append(lambda slots: None if bool(backend.item(get(slots))) == outcome else number)

    def _call(self, name: str, args: Sequence[Any], results: Sequence[Value]) -> None:
        getters, backend = list(map(_getter, args)), BACKENDS[(results[0] if results else args[0].value).device.type]
        for value in results:
            self._new_slot(value)
        places = [value.slot for value in results]

        def action(slots: _Slots) -> None:
            made = backend.run(name, tuple([get(slots) for get in getters]))
            for place, x in zip(places, made if type(made) is tuple else (made,), strict=False):
                slots[place] = x

        self._actions.append(action)
        for value in results:
            self._conform(value)

    def _fuse(self, group: Group, last: Step, donor: Value | None) -> None:
        target = self._target_of(last, group) if last.view else 0
        computed = [step for step in reversed(group.steps) if step.kind in ("map", "fold")]
        stored = [
            value
            for step in group.steps
            for value in step.results * (step.view is None)
            if value.is_kept or any(user.group is not group for user, _ in value.uses)
        ]
        self._house(stored, last, donor)
        if (reused := target if last.view else donor.slot if donor else None) is not None:
            self._actions.append(lambda slots: setattr(slots[reused]._block, "bounds", None))
        if len(group.steps) == 1 and last.kind not in ("fold", "total"):
            self._alone(last, target)
            return
        fused, driver = _Fused(group), driver_of(last.args[0].value.device)
        for step in computed:
            fused.add(step, step.results[0] in stored)
        if last.view:
            fused.store(fused.operand(last, last.args[0]), last.view, target, False)
        if last.kind == "total":
            total, result = fused.operand(last, last.args[0]), last.results[0]
            kernel: Any = ending_in(driver, fused.sketch, last.name, total, result.form.dtype)
        else:
            kernel = fused.sketch.plan(driver)
        addresses, outs = fused.addresses, [_getter(last.results[0].whole)] if last.kind == "total" else []
        self._launch(kernel, lambda slots: [each.within(slots) for each in addresses], _getter(fused.numbers), *outs)

    def _alone(self, step: Step, target: int) -> None:
        """One step needs no kernel of its own."""
        out = _getter(step.view, target) if step.view else _getter(step.results[0].whole)
        if step.loop is None:
            self._launch(copy_into, out, _getter(step.args[0]))
        else:
            self._launch(compute, out, _getter(step.name), _getter(ALL[step.loop.common]), _getter(list(step.args)))
