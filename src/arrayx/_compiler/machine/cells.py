"""Kernels whose formula differs from one box of the grid to the next, as a plain kernel for each box.

A join, as of `roll`, reads another array in each box. Writes to overlapping parts of one array, as the gradients of
slices are, become one write in each, so the array passes through memory once.
"""

from __future__ import annotations

import itertools
import math
from bisect import bisect_right
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._loops.nest import Nest

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from arrayx._compiler.steps import Ref
    from arrayx._loops.nest import Shape

MOST_CELLS = 9  # as each takes its time to generate
_LEAST_SIZE = 1 << 14


class Launch(NamedTuple):
    nest: Nest
    arrays: list[tuple[int, int]]  # a slot and an offset for each
    numbers: list[Any]


class _Member(NamedTuple):
    launch: Launch
    axes: Shape  # of the whole grid, for each of the nest's
    box: list[range]


def _cuts(members: Sequence[_Member], shape: Shape) -> list[list[int]]:
    cuts = [{0, length} for length in shape]
    for launch, axes, box in members:
        for found, span in zip(cuts, box, strict=True):
            found.update((span.start, span.stop))
        for axis, starts in launch.nest.joins.values():
            cuts[axes[axis]].update(box[axes[axis]].start + start for start in starts)
    return list(map(sorted, cuts))


class _Cell:
    """The members' ops within one box. With a `target`, a value stored there stays in a register until the end."""

    def __init__(self, box: Sequence[range], order: Shape, target: int | None) -> None:
        self._box, self._target = box, target
        self._kept = [axis for axis, span in enumerate(box) if len(span) > 1]
        nest = Nest(tuple([len(box[axis]) for axis in self._kept]), order=tuple([order[axis] for axis in self._kept]))
        self._launch = Launch(nest, [], [])
        self._latest: tuple[int, Shape, tuple[int, int]] | None = None  # the value for the target, and where it goes

    def add(self, member: _Member) -> None:
        (nest, arrays, numbers), (to, to_arrays, to_numbers) = member.launch, self._launch
        shifts = [self._box[axis].start - member.box[axis].start for axis in member.axes]
        kept, places = [member.axes.index(axis) for axis in self._kept], list[int]()

        def located(array: int) -> tuple[Shape, tuple[int, int]]:
            (slot, offset), strides = arrays[array], nest.strides[array]
            return tuple([strides[axis] for axis in kept]), (slot, offset + sum(map(int.__mul__, shifts, strides)))

        for place, (name, dtype, args, _) in enumerate(nest.ops):
            if name == "number":
                to_numbers.append(numbers[args[0]])
                places.append(to.number(dtype))
            elif name == "join":
                axis, starts = nest.joins[place]
                places.append(places[args[bisect_right(starts, shifts[axis]) - 1]])
            elif name not in ("read", "gather", "store"):
                places.append(to.add(name, dtype, *[places[arg] for arg in args]))
            elif arrays[args[-1]][0] == self._target and name == "store":
                self._latest = places[args[0]], *located(args[-1])
                places.append(-1)
            elif arrays[args[-1]][0] == self._target and self._latest:
                places.append(self._latest[0])
            else:
                strides, array = located(args[-1])
                to.strides.append(strides)
                to_arrays.append(array)
                places.append(to.add(name, dtype, *[places[arg] for arg in args[:-1]], len(to_arrays) - 1))

    def finished(self) -> Launch:
        if self._latest:
            value, strides, array = self._latest
            self._launch.nest.store(value, self._launch.nest.ops[value].dtype, strides)
            self._launch.arrays.append(array)
        return self._launch


def _launches(members: Sequence[_Member], shape: Shape, order: Shape, target: int | None) -> Iterator[Launch]:
    for box in itertools.product(
        *[itertools.starmap(range, itertools.pairwise(each)) for each in _cuts(members, shape)]
    ):
        within = [m for m in members if all(span.start in whole for span, whole in zip(box, m.box, strict=True))]
        if within:
            cell = _Cell(box, order, target)
            for member in within:
                cell.add(member)
            yield cell.finished()


def without_joins(launch: Launch) -> Iterator[Launch]:
    shape = launch.nest.shape
    if not launch.nest.joins:
        return iter([launch])
    member = _Member(launch, tuple(range(len(shape))), list(map(range, shape)))
    return _launches([member], shape, launch.nest.order, None)


class Writes:
    """The kernels so far that write to the array in a slot, and read at most the elements of it that they write."""

    def __init__(self, slot: int, whole: Ref) -> None:
        self.slot, self._dtype, self._members = slot, whole.dtype, list[_Member]()
        axes = [(length, step) for length, step in zip(whole.shape, whole.strides, strict=True) if length != 1]
        self._shape, self._strides = tuple([n for n, _ in axes]), tuple([step for _, step in axes])
        self._met: set[int] = set()  # the other slots,
        self._stored: set[int] = set()  # and those of them that are written
        self._ops = 0

    def _member(self, launch: Launch, view: Ref) -> _Member | None:
        """Return None unless the view is a box of the array."""
        steps, nest = view.steps_over(view.shape), launch.nest
        is_box = view.dtype is self._dtype and len(set(steps)) == len(steps) and set(steps) <= set(self._strides)
        if not is_box or nest.has_rows or min(self._strides, default=0) <= 0:
            return None
        axes, box, rest = tuple(map(self._strides.index, steps)), [range(0)] * len(self._shape), view.offset
        for axis in sorted(range(len(box)), key=lambda axis: -self._strides[axis]):
            start, rest = divmod(rest, self._strides[axis])
            box[axis] = range(start, start + (nest.shape[axes.index(axis)] if axis in axes else 1))
        fits = not rest and all(span.start >= 0 and span.stop <= n for span, n in zip(box, self._shape, strict=True))
        is_gathered = any(op.name == "gather" and launch.arrays[op.args[1]][0] == self.slot for op in nest.ops)
        return _Member(launch, axes, box) if fits and not is_gathered else None

    def take(self, launch: Launch, view: Ref, most_ops: int) -> bool:
        """Add a kernel, if most of the array is then in one cell with all of them."""
        size, slots = math.prod(self._shape), {slot for slot, _ in launch.arrays} - {self.slot}
        stored = {launch.arrays[op.args[1]][0] for op in launch.nest.ops if op.name == "store"} - {self.slot}
        is_apart = slots.isdisjoint(self._stored) and stored.isdisjoint(self._met)
        member = self._member(launch, view) if size >= _LEAST_SIZE and is_apart else None
        if member is None or self._ops + len(launch.nest.ops) > most_ops:
            return False
        members = [*self._members, member]
        spans = zip(*[each.box for each in members], strict=True)
        shared = math.prod(max(0, min(s.stop for s in each) - max(s.start for s in each)) for each in spans)
        if 2 * shared < size or math.prod(len(each) - 1 for each in _cuts(members, self._shape)) > MOST_CELLS:
            return False
        self._members, self._ops = members, self._ops + len(launch.nest.ops)
        self._met, self._stored = self._met | slots, self._stored | stored
        return True

    def launches(self) -> Iterator[Launch]:
        if len(self._members) == 1:
            return without_joins(self._members[0].launch)
        return _launches(self._members, self._shape, self._strides, self.slot)
