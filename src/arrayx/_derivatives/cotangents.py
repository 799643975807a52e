"""The sums of cotangents in a reverse sweep.

A *part* is a value that broadcasts to the shape of the one whose cotangent it adds to. The parts of a number, and of an
array that is only used whole, are added up as values. Any other array has a *shadow*, which is added to in place, so
that an element or a slice costs only its own size. Sums for half precision are kept in float32.
"""

from __future__ import annotations

from contextlib import contextmanager
from typing import TYPE_CHECKING

from arrayx._control.bodies import STEEP
from arrayx._derivatives.composing import Composer, is_array, sum_dtype, unit_steps
from arrayx._derivatives.stencils import Addition, add_all
from arrayx._derivatives.timeline import base_of, inputs_of, is_reference, is_select, is_severed, roots_of
from arrayx._procedures.statements import Value
from arrayx._rules.zeros import mark_of

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from arrayx._derivatives.activity import Tracking
    from arrayx._derivatives.composing import Extents
    from arrayx._derivatives.references import Separated
    from arrayx._derivatives.timeline import Timeline
    from arrayx._procedures.statements import Block, Operand
    from arrayx.devices import Device


def _is_root(x: Value) -> bool:
    return not is_reference(x.source) or is_severed(x.source)


def _used_by_columns(timeline: Timeline) -> set[Value]:
    """Return the matrices of which the innermost loops take only columns. Their shadows are column-major."""
    depths: dict[Value, list[int]] = {}  # of the deepest uses by columns, and of any other kind
    for statement in timeline.order:
        depth = len(timeline.loops[timeline.homes[statement]])
        for x in filter(is_array, statement.operands if statement.kind in ("row", "write") else ()):
            is_view = x.source is not None and x.source.kind == "view"
            moves = [step for step in x.source.args[2] if any(step)] if is_view and x.source is not None else []
            own = depths.setdefault(base_of(x), [0, 0])
            own[moves != [(1, 0)]] = max(own[moves != [(1, 0)]], depth)
    reshaped = {
        x for each in timeline.order if each.kind == "alias" and is_array(each.args[0]) for x in roots_of(each.args[0])
    }
    return {x for x, (by_columns, otherwise) in depths.items() if by_columns > max(otherwise, 1)} - reshaped


class Cotangents(Composer):
    def __init__(self, separated: Separated, tracking: Tracking, device: Device) -> None:
        super().__init__((), device)
        self.extents, self.timeline = dict(separated.extents), separated.timeline
        self.marks, self.is_followed, self.roots = tracking.marks, tracking.is_followed, tracking.marks.roots
        self._home = separated.procedure.block  # the block that the present one goes back through
        self._by_columns = _used_by_columns(self.timeline)
        self._parts: dict[Value, Value] = {}
        self._shadows: dict[Value, Value] = {}  # of roots
        self._chosen: dict[Value, Value] = {}  # and those of selects
        self._additions: dict[Value, list[Addition]] = {}  # to slices, which wait for others of the same stencil
        self._cleared: tuple[Value, Sequence[Operand] | None] | None = (
            None  # an array or an element, still to be zeroed
        )

    @contextmanager
    def within(self, home: Block) -> Iterator[None]:
        before = self._home, self._parts
        self._home, self._parts = home, {}
        yield
        self._home, self._parts = before

    def zero(self, x: Value) -> complex:
        return mark_of(x.dtype) if self.marks(x) == STEEP else 0.0

    # Parts

    def send(self, x: Operand, part: Value) -> None:
        if not self.is_followed(x):
            return
        part = self.converted(part, sum_dtype(x))
        part = self.as_kind_of(part, x, ()) if x.shape is None or part.shape == () else part
        if x.shape is not None and len(part.shape or ()) > len(x.shape):
            part = self._last_axes(part, len(x.shape))
        self._parts[x] = self.apply("add", self._parts[x], part) if x in self._parts else part

    def take(self, x: Value) -> Value | None:
        """Return the sum of a value's parts, once all of them are known."""
        if x in self._shadows:
            self.pass_to_memory(x)
            self._settle(x)
            self._add_waiting(x)
            return self._shadows[x]
        return self._parts.pop(x, None)

    def whole(self, x: Value) -> Value:
        """Like `take`, but in the value's own shape."""
        if (g := self.take(x)) is not None:
            return self.as_kind_of(g, x, self.shape_of(x))
        zero, dtype = self.zero(x), sum_dtype(x)
        return self.number(zero, dtype) if x.shape is None else self.filled(self.lengths(x), zero, dtype)

    def _last_axes(self, x: Value, count: int) -> Value:
        ndim = len(x.shape or ())
        if not count:
            return self.load(x, [0] * ndim)
        return self.view(x, [0] * ndim, unit_steps(range(ndim - count, ndim), ndim), self.lengths(x)[-count:])

    def fitted(self, part: Value, lengths: Extents, x: Value) -> Value:
        """Undo the broadcasting of `x` to these lengths."""
        own = (*[1] * len(lengths), *(x.shape or ()))[len(x.shape or ()) :]
        axes = [axis for axis, n in enumerate(lengths) if own[axis] == 1 != n]
        return self.summed(part, lengths, axes, self.marks(x) == STEEP)

    # Shadows

    def _is_own(self, x: Value) -> bool:
        return _is_root(x) and self.timeline.homes[x] is self._home

    def prepare(self, x: Value) -> None:
        """Make the shadows that an array needs, of those that belong to the present block."""
        if x in self._shadows or x in self._chosen:
            return
        if x.source is not None and not _is_root(x):
            for each in filter(is_array, inputs_of(x.source)):
                self.prepare(each)
            if is_select(x.source) and self.timeline.homes[x] is self._home:
                self._chosen[x] = self.shadow(x, False)
        elif self._is_own(x) and x in self._by_columns:
            columns = self.filled(self.lengths(x)[::-1], self.zero(x), sum_dtype(x))
            self._shadows[x] = self.view(columns, (0, 0), unit_steps((1, 0), 2), self.lengths(x))
            if x in self._parts:
                self.write("assign", self._shadows[x], self._parts.pop(x))
        elif self._is_own(x) and (part := self._parts.pop(x, None)) is not None:
            self._shadows[x] = self.copy_of(self.expanded(part, self.lengths(x)))
        elif self._is_own(x):
            self._shadows[x] = self.filled(self.lengths(x), self.zero(x), sum_dtype(x))

    def shadow(self, x: Value, prepares: bool = True) -> Value:
        if prepares:
            self._add_waiting(x)
            self.prepare(x)
        if (y := self._shadows.get(x) or self._chosen.get(x)) is None:
            assert x.source is not None and not _is_root(x)
            shadows = {each: self.shadow(each, False) for each in inputs_of(x.source) if is_array(each)}
            y = self.again(x.source, shadows, sum_dtype(x))
            self.extents[y] = self.lengths(x)
        return y

    def shadow_for_adding(self, x: Value) -> Value:
        self._settle(x)
        return self.shadow(x)

    def clear(self, x: Value, indices: Sequence[Operand] | None) -> None:
        """This waits, as a part for the same place often comes next, which then need only be stored."""
        self._add_waiting(x)
        self.prepare(x)
        self._cleared = x, indices

    def _settle(self, x: Value | None = None) -> None:
        if self._cleared is not None and (x is None or self.roots(x) & self.roots(self._cleared[0])):
            (target, indices), self._cleared = self._cleared, None
            zero = self.number(self.zero(target), sum_dtype(target))
            if indices is None:
                self.write("assign", self.shadow(target), zero)
            else:
                self.store(self.shadow(target), indices, zero)

    def _is_cleared(self, x: Value, indices: Sequence[Operand] | None) -> bool:
        """If so, the caller must set it."""
        if is_same := self._cleared == (x, indices):
            self._cleared = None
        return is_same

    def add_to_element(self, x: Value, indices: Sequence[Operand], part: Value) -> None:
        if self.is_followed(x):
            if not self._is_cleared(x, indices):
                part = self.compute("add", self.load(self.shadow_for_adding(x), indices), part)
            self.store(self.shadow(x), indices, part)

    def pass_to_memory(self, x: Value) -> None:
        """Add the parts of an array to its shadow."""
        if self._cleared is not None and self._cleared[0] is x and x not in self._parts:
            self._settle()
        if x in self._parts and self._is_own(x):
            self.prepare(x)
        if (part := self._parts.pop(x, None)) is None:
            return
        if self._is_cleared(x, None):
            self.write("assign", self.shadow(x), part)
        elif _is_root(x) or x.source is None or x.source.kind != "view":
            self.write("update", self.shadow_for_adding(x), "add", part)
        else:
            self._pass_through_view(x, part, *x.source.args)

    def _pass_through_view(
        self, x: Value, part: Value, base: Value, starts: Extents, steps: Sequence[Sequence[int]], lengths: Extents
    ) -> None:
        repeated = [axis for axis, n in enumerate(lengths) if n != 1 and not any(steps[axis])]
        part = self.summed(part, lengths, repeated, self.marks(x) == STEEP)
        lengths = tuple([1 if axis in repeated else n for axis, n in enumerate(lengths)])
        if self._is_own(base) and base not in self._shadows and (axes := self._covering(base, starts, steps, lengths)):
            self.send(base, self._rearranged(part, len(lengths), axes))
        else:
            self._settle(base)
            self.prepare(base)
            self._additions.setdefault(base, []).append(Addition(part, starts, steps, lengths))

    def _add_waiting(self, x: Value | None = None) -> None:
        for base in [base for base in self._additions if x is None or self.roots(x) & self.roots(base)]:
            if additions := self._additions.pop(base, None):
                add_all(self, self.shadow(base), additions)

    def _covering(
        self, base: Value, starts: Extents, steps: Sequence[Sequence[int]], lengths: Extents
    ) -> list[int] | None:
        """If a view only rearranges the axes of its base, return its own axis for each of those."""
        units = list(map(tuple, unit_steps(range(len(starts)), len(starts))))
        if any(start != 0 for start in starts) or not all(unit in steps for unit in units):
            return None
        axes = list(map(steps.index, units))
        return axes if tuple([lengths[axis] for axis in axes]) == self.lengths(base) else None

    def _rearranged(self, part: Value, ndim: int, axes: list[int]) -> Value:
        if part.shape is None:
            return part
        count = len(part.shape)
        own = [axis + count - ndim if axis + count >= ndim else None for axis in axes]
        lengths = [1 if axis is None else self.length(part, axis) for axis in own]
        return self.view(part, [0] * count, unit_steps(own, count), lengths)

    def flush(self) -> None:
        """Bring the shadows up to date."""
        if self._cleared is not None:
            self.pass_to_memory(self._cleared[0])
        self._settle()
        while due := [x for x in self._parts if is_array(x) and (x in self._shadows or not self._is_own(x))]:
            for x in due:
                self.pass_to_memory(x)
        self._add_waiting()
