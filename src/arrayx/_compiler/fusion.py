"""Which steps share a kernel.

A group runs where its last step stood. Going backwards, a step joins the earliest group that uses it, if that reads it
element for element, or one element for each row. Its other users run later, and find it stored, or compute it again if
that is cheaper.
"""

from __future__ import annotations

import math
from operator import attrgetter
from typing import TYPE_CHECKING

from arrayx._compiler.machine.cells import MOST_CELLS
from arrayx._compiler.steps import Ref, Step, Value, lengths

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._loops.nest import Shape
    from arrayx._loops.target import Target

_MOST_QUICK_STEPS = 6
_IN_KERNELS = "map", "fold", "total", "assign", "commit"
_POSITION = attrgetter("position")


class Group:
    """Steps over one grid of `lengths`. If it `has_rows`, a tile holds whole rows, and some steps run once for each."""

    __slots__ = ("cuts", "has_rows", "lengths", "position", "steps", "target")

    def __init__(self, last: Step, position: int, target: Target) -> None:
        self.target = target
        self.steps, self.position = [last], position  # from the last to the first, until the groups are final
        self.lengths, self.has_rows = lengths(last.domain), last.kind == "fold"
        self.cuts: dict[int, set[int]] = {}  # where its joins cut each axis

    @property
    def order(self) -> Shape:
        """The strides by which the last step meets memory."""
        last = self.steps[0]
        ref = last.view or (last.results[0].whole if last.kind == "map" else last.args[0])
        return tuple(map(abs, ref.steps_over(last.domain)))

    def _can_have_rows(self) -> bool:
        order = self.order
        return self.has_rows or (
            self.lengths[-1] <= self.target.longest_row and not any(0 < step < order[-1] for step in order)
        )

    @property
    def is_open(self) -> bool:
        return self.steps[0].kind in _IN_KERNELS and len(self.steps) < self.target.most_steps

    def reads_by_row(self, value: Value) -> bool | None:
        """Return whether the group reads a value once for each row, or None if its reads cannot fuse."""
        whole, by_row = value.whole, set()
        user, ref = value.uses[0]
        if len(value.uses) == 1 and ref is whole and user.domain == whole.shape and user.loop and user.group is self:
            return user.by_row  # the commonest case
        own, steps = lengths(whole.shape), whole.steps_over(whole.shape)
        for user, ref in value.uses:
            if user.group is not self:
                continue
            domain, met = lengths(user.domain), ref.steps_over(user.domain)
            is_from_memory = user.name == "concat" or (user.name == "gather" and ref is user.args[0])
            if ref.offset or ref.dtype is not whole.dtype or is_from_memory:
                return None
            if (domain, met) == (own, steps):
                by_row.add(user.by_row)
            elif not user.by_row and domain and (domain[:-1], met) == (own, (*steps, 0)) and self._can_have_rows():
                by_row.add(True)
            else:
                return None
        return by_row.pop() if len(by_row) == 1 else None

    def can_repeat(self, value: Value) -> bool:
        return self.is_open and (by_row := self.reads_by_row(value)) is not None and not (by_row and self.cuts)

    def _can_cut(self, step: Step, by_row: bool) -> bool:
        """Joins cut the grid into boxes, which must be few, and which no fold can span."""
        if step.name != "concat":
            return not (self.cuts and (by_row or step.kind == "fold"))
        axis, starts = step.detail
        cuts = self.cuts | {axis: {*self.cuts.get(axis, ()), *starts}}
        if by_row or self.has_rows or self.steps[0].kind == "total" or math.prod(map(len, cuts.values())) > MOST_CELLS:
            return False
        self.cuts = cuts
        return True

    def take(self, step: Step) -> bool:
        if not self.is_open or (by_row := self.reads_by_row(step.results[0])) is None:
            return False
        if (self.cuts or step.name == "concat") and not self._can_cut(step, by_row):
            return False
        if step.kind == "fold" and self.steps[0].kind == "total" and not self.target.mixes_folds:
            return False
        if step.kind == "fold" and not by_row:  # all that the group does so far is then done for each row
            if self.has_rows or self.steps[0].kind != "map":
                return False
            for each in self.steps:
                each.by_row = True
            self.lengths = lengths(step.domain)
        elif step.kind == "fold" and lengths(step.domain) != self.lengths:
            return False
        step.by_row = step.kind == "map" and by_row
        self.has_rows |= step.kind == "fold" or step.by_row
        self.steps.append(step)
        step.group = self
        return True


def _bytes(value: Value) -> int:
    return value.form.size * value.form.dtype.itemsize


def _quick(steps: Sequence[Step], least_bytes: int) -> set[Step]:
    """Return the steps that take a few quick loops, from no more memory than their result has, which nothing writes."""
    written = {step.base for step in steps}
    recipes: dict[Value, tuple[set[Step], set[Value]]] = {}
    for step in steps:
        if step.kind != "map" or step.detail or (size := _bytes(value := step.results[0])) < least_bytes:
            continue
        parts = [recipes.get(ref.value, (set[Step](), {ref.value})) for ref in step.args]
        loops, sources = {step}.union(*[part[0] for part in parts]), set[Value]().union(*[part[1] for part in parts])
        is_quick = len(loops) <= _MOST_QUICK_STEPS and (
            step.loop is None or step.loop.cost <= value.form.dtype.itemsize
        )
        if is_quick and sum(map(_bytes, sources)) <= size * 9 // 8 and written.isdisjoint(sources):
            recipes[value] = loops, sources
    return {value.step for value in recipes if value.step}


def _repeat_in(group: Group, step: Step) -> None:
    """Give the group a step and a result of its own."""
    (value,), twin = step.results, Step(step.kind, step.name, step.args, step.domain)
    own = Value(value.form, value.device, twin)
    twin.loop, twin.results = step.loop, [own]
    for user, ref in value.uses:
        if user.group is group:
            own.uses.append((user, ref._replace(value=own)))
            user.args = [
                arg._replace(value=own) if type(arg) is Ref and arg.value is value else arg for arg in user.args
            ]
    value.uses = [use for use in value.uses if use[0].group is not group]
    for ref in twin.args:
        ref.value.uses.append((twin, ref))
    group.take(twin)


def _forces_copy(step: Step, group: Group, writes: dict[Value, int]) -> bool:
    """Return whether a step that joined a group would need a large array's old values, for a small part of them."""
    view = group.steps[0].view
    for ref in step.refs():
        if (position := writes.get(ref.value, math.inf)) <= group.position and ref.is_small_part:
            is_in_step = position == group.position and step.kind == "map" and view is not None and ref.is_like(view)
            if not is_in_step:
                return True
    return False


def fuse(steps: Sequence[Step], target: Target) -> list[Group]:
    """Return the groups in the order in which they run. A step that cannot fuse is a group of its own."""
    groups, quick = list[Group](), _quick(steps, target.least_recomputed)
    backwards = list(enumerate(steps))[::-1]
    writes = {step.base: position for position, step in backwards if step.base}  # the first to each value
    for position, step in backwards:
        users = [user.group for user, _ in step.results[0].uses] if step.kind in ("map", "fold") else []
        if len(users) > 1:
            users = sorted(set(users), key=_POSITION)
        if not users or (writes and _forces_copy(step, users[0], writes)) or not users[0].take(step):
            step.group = Group(step, position, target)
            groups.append(step.group)
        elif step in quick and not step.results[0].is_kept:
            can_repeat = all(later.can_repeat(step.results[0]) for later in users[1:])
            for later in users[1:] if can_repeat else ():
                _repeat_in(later, step)
    return groups[::-1]
