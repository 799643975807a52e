"""Whether one routine can do some steps, with their small values in registers and their large ones written in place."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import TYPE_CHECKING

from arrayx._compiler.control_steps import Body, Control, Passed
from arrayx._compiler.machine.elements import member, offsets, pitch
from arrayx._compiler.machine.small_indexing import broadcast
from arrayx._compiler.machine.small_matrices import FACTORIZATIONS
from arrayx._compiler.machine.small_rows import CALLS, RUNNING, can_reduce, operands_of, reduction
from arrayx._compiler.steps import Ref, Step, Value

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._dtypes import DType
    from arrayx._loops.nest import Shape

_WORK_PER_ELEMENT = 8  # of the limit, for a product or for the choices that an index makes


class Unfit(Exception):
    """The step needs the core."""


def _require(condition: object) -> None:
    if not condition:
        raise Unfit


def _has_same_bits(own: DType, dtype: DType) -> bool:
    """Return whether a view's elements are registers of its value."""
    if own.kind == "c":
        return dtype.kind == "f" and 2 * dtype.itemsize == own.itemsize
    return own.itemsize == dtype.itemsize >= 4 and dtype.kind != "c"


def _weight(step: Step) -> int:
    """Return about how many instructions take as long as one element."""
    row = step.loop.row if step.loop else ""
    return 8 if row in ("divide", "sqrt", "reciprocal") else 4 if row.startswith(("chain_", "marked")) else 1


@lru_cache(256)
def _member_size(shape: Shape, batch: int) -> int:
    _require(0 not in shape and shape.count(batch) < 2)
    return math.prod(member(shape, batch))


class Survey:
    """A value is small if one member of the `batch` has at most `limit` elements of it."""

    def __init__(self, batch: int, limit: int) -> None:
        self.batch, self._limit = batch, limit
        self.steps: list[Step] = []
        self.held: set[Value] = set()
        self.work = 0  # roughly, in instructions
        self.passed: list[Passed] = []  # the large values from outside that it writes to, and its memory for them
        self.roots: dict[Value, Value] = {}  # that memory, for each of their versions
        self.stale: set[Value] = set()  # the versions that have been overwritten
        self._writable: set[Value] | None = None  # within a body
        self._can_take: Callable[[Value], bool] = bool

    def add(self, step: Step, can_take: Callable[[Value], bool]) -> bool:
        """`can_take` says whether the step may overwrite a large value."""
        before = self.work, len(self.passed), self.roots.copy(), self.stale.copy()
        self._can_take, self._writable = can_take, None
        try:
            self._step(step)
        except Unfit:
            self.work, count, self.roots, self.stale = before
            del self.passed[count:]
            self.held.difference_update(step.results)
            return False
        self.steps.append(step)
        return True

    def _size(self, shape: Shape) -> int:
        return _member_size(shape, self.batch)

    def _is_small(self, shape: Shape) -> bool:
        return _member_size(shape, self.batch) <= self._limit

    def _usable(self, ref: Ref) -> None:
        _require(
            ref.value not in self.stale and 0 not in ref.shape and (ref.dtype.kind, ref.dtype.itemsize) != ("f", 2)
        )

    def _read(self, ref: Ref) -> None:
        self._usable(ref)
        _require(self._is_small(ref.shape))
        if ref.value in self.held:
            self._within(ref)

    def _within(self, ref: Ref) -> None:
        """Check that each member of a view is in the registers of that member."""
        whole, batch = ref.value.whole, self.batch
        _require(ref.dtype is whole.dtype or (not batch and _has_same_bits(whole.dtype, ref.dtype)))
        if batch and ref is not whole:
            own, seen = (offsets(member(each.shape, batch), each.strides) for each in (whole, ref))
            _require(pitch(ref, batch) == pitch(whole, batch) and set(own) >= {ref.offset + place for place in seen})

    def _hold(self, value: Value) -> None:
        self._read(value.whole)
        self.held.add(value)

    def _take(self, value: Value, step: Step, *, is_shared: bool = False) -> Value:
        """Return the memory of a large value that a step overwrites. One that is shared must be copied first."""
        self._usable(value.whole)
        _require(not self.batch)
        if self._writable is not None:
            _require(value in self._writable and not is_shared)
        else:
            _require(self._can_take(value) and not (is_shared and value in self.roots))
        if value in self.roots:
            return self.roots[value]
        self.passed.append(Passed(value, own := Value(value.form, value.device, step)))
        if not is_shared:
            self.roots[value] = own
        return own

    def _succeed(self, value: Value, root: Value) -> None:
        self.roots[value] = root
        if self._writable is not None:
            self._writable.add(value)

    def _step(self, step: Step) -> None:
        if type(step) is Control:
            return self._control(step)
        if step.kind == "guard":
            _require(self._writable is not None or step.args[2] < 0)  # a program must know which of its own fails
            return self._read(step.args[0])
        if step.kind in ("assign", "mutate"):
            return self._write(step)
        _require(step.kind in ("map", "fold", "total", "call"))
        shape = step.results[0].whole.shape
        if step.name == "gather":
            _require(step.kind == "call")
            self._indexed(step.args[0], step.args[1], step.args[2], step.args[0].value in self.held)
        for ref in operands_of(step):
            is_loaded = step.name == "matmul" and ref.value not in self.held  # whose work has a limit of its own
            self._usable(ref) if is_loaded else self._read(ref)
            _require(self.batch in shape or self.batch not in ref.shape)
            self.work += self._size(ref.shape) * (step.kind != "map")
        if step.name == "concat" or (step.kind == "call" and step.name != "gather"):
            self._call(step, shape)
        elif step.loop is not None:
            _require((step.loop.common.kind, step.loop.common.itemsize) != ("f", 2))
        for value in step.results:
            self._hold(value)
        self.work += self._size(shape) * _weight(step)
        return None

    def _call(self, step: Step, shape: Shape) -> None:
        name, args, batch = step.name, step.row_args, self.batch
        if name == "matmul":
            work = self._size(shape) * args[0].shape[-1]
            _require(args[0].shape[-1] != batch and work <= _WORK_PER_ELEMENT * self._limit)
            self.work += work
        elif name in FACTORIZATIONS:
            _require(all(x.dtype.kind in "biuf" for x in step.refs()) and step.results[0].whole.dtype.kind == "f")
            self.work += self._size(args[0].shape) * args[0].shape[-1]
        elif name in ("concat", "stack"):
            _require(not batch or (args[1] is not None and shape[args[1]] != batch))
        elif name == "reshape":
            leading = [math.prod(each[: each.index(batch)]) if batch in each else 0 for each in (shape, args[0].shape)]
            _require(leading[0] == leading[1])
        elif name in RUNNING:
            _require(args[0].shape and batch not in (shape[args[1] or 0], args[0].shape[args[1] or 0]))
            _require(args[0].dtype.kind != "c" or RUNNING[name] in ("add", "multiply"))
        elif name == "philox_at":
            _require(batch not in shape[len(args[0].shape) - 1 :] and self._size(shape) <= 16)
            self.work += 50 * self._size(shape)
        else:
            _require(name in CALLS and (CALLS[name] is not reduction or (args[0].shape and can_reduce(step))))

    def _indexed(self, x: Ref, indices: Sequence[Ref], axis: int, is_held: bool) -> None:
        """Among registers, an index chooses by masks."""
        self._usable(x)
        _require(indices and x.shape)
        axis, picked = axis % len(x.shape), broadcast(indices)
        count = self._size((*x.shape[:axis], *picked, *x.shape[axis + len(indices) :]))
        _require(count <= self._limit)
        if is_held:
            lengths = x.shape[axis : axis + len(indices)]
            _require(self._is_small(x.shape) and self.batch not in lengths and x.dtype is x.value.whole.dtype)
            _require((count := count * math.prod(lengths)) <= _WORK_PER_ELEMENT * self._limit)
            self._within(x)
        elif self.batch:
            _require(x.dtype.kind in "iuf" and x.dtype.itemsize >= 4)
        self.work += count

    def _write(self, step: Step) -> None:
        assert step.base is not None and step.view is not None
        base, view, is_small = step.base, step.view, self._is_small(step.base.whole.shape)
        _require(step.name in ("assign", "place", "accumulate"))
        for ref in step.refs():
            self._read(ref)
            _require(self.batch in view.shape or self.batch not in ref.shape)
        if step.kind == "mutate":
            self._indexed(view, step.args[0], step.args[1], is_small)
        else:
            self._usable(view)
            _require(self._is_small(view.shape))
        if is_small:
            _require(view.dtype is base.whole.dtype)
            self._read(base.whole)
            self._within(view)
            self._hold(step.results[0])
        else:
            self._succeed(step.results[0], self._take(base, step))
            self.stale.add(base)
        self.work += 1

    def _control(self, step: Control) -> None:
        counts, roots = [ref.value for ref in step.args], list[Value | None]()
        for outer, _ in step.bodies[0].passed:
            if is_small := self._is_small(outer.whole.shape):
                self._read(outer.whole)
            roots.append(None if is_small else self._take(outer, step, is_shared=counts.count(outer) > 1))
        for whole, _ in step.sliced:
            self._usable(whole)
            _require(whole.value not in self.held)
        if step.index is not None:
            self._read(step.index)
        ends = [self._body(body, roots) for body in step.bodies]
        count = len(step.results) if step.name == "branch" else len(roots)
        _require(all(each == ends[0] for each in ends) and (step.name == "branch" or ends[0][:count] == roots))
        large = [root for root in ends[0] if root]
        _require(len(set(large)) == len(large) and (count == len(step.results) or self._writable is None))
        for (outer, _), root in zip(step.bodies[0].passed, roots, strict=True):
            if root and self.roots.get(outer) is root:
                self.stale.add(outer)
        for value, root in zip(step.results[:count], ends[0], strict=False):
            self._succeed(value, root) if root else self._hold(value)

    def _body(self, body: Body, roots: Sequence[Value | None]) -> list[Value | None]:
        """Return the memory of each result, or None if it is in registers."""
        around, self._writable = self._writable, set()
        for (_, inner), root in zip(body.passed, roots, strict=True):
            self._succeed(inner, root) if root else self._hold(inner)
        for step in body.steps:
            self._step(step)
        ends = [None if self._is_small(value.whole.shape) else self.roots.get(value) for value in body.results]
        for value, root in zip(body.results, ends, strict=True):
            _require(value in self._writable and value not in self.stale) if root else self._read(value.whole)
        self.stale |= self._writable
        self._writable = around
        return ends
