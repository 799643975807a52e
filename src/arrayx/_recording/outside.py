"""What a staged body uses from outside, which become the parameters of its procedure."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.layouts import structure
from arrayx._dispatch.levels import concrete, detach, differentiably, is_batched, is_differentiated
from arrayx._ffi import overlap, root_of, set_scalar, span
from arrayx._graph.hosts import Unrolled
from arrayx._observer.frames import users_line
from arrayx._operands.conversion import is_array
from arrayx._procedures.aliasing import Aliasing, targets_of
from arrayx._procedures.statements import Block, Procedure, Value, free_in, walk
from arrayx._procedures.writer import Copier, Writer
from arrayx._recording.geometry import located, located_in_flat

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._graph.hosts import Host
    from arrayx.random._stream import Stream


@dataclass(slots=True, eq=False)
class Input:
    source: Any  # an array, a stream for its position, or None for the member of a `vmap`
    value: Value
    is_followed: bool = False  # it is written in a way that derivatives follow


def _bytes_of(x: Array) -> range:
    below, count = span(x)
    return range(x._offset - below, x._offset - below + count * bool(x.size))


def may_overlap(first: Array, second: Array) -> bool:
    if first._tracker is not None and first._tracker is second._tracker:
        x, y = first, second
    else:
        x, y = concrete(first), concrete(second)
    if x._storage == y._storage:
        return max(_bytes_of(x).start, _bytes_of(y).start) < min(_bytes_of(x).stop, _bytes_of(y).stop)
    return not (x._is_pending or y._is_pending) and overlap((x, y), (0,))


def _are_linked(first: Array, second: Array) -> bool:
    return any(x._origin is not None and y._picks for x, y in ((first, second), (second, first)))


def view_of(writer: Writer, whole: Array, value: Value, x: Array) -> Value | None:
    """Write the view of an array's value that another array over its memory is."""
    offset, size = x._offset - whole._offset, x.dtype.itemsize
    if x._storage != whole._storage or x._tracker is not whole._tracker or x.dtype is not whole.dtype:
        return None
    if (window := located((whole.shape, whole._strides), x.shape, x._strides, offset)) is not None:
        return writer.view(value, *window)
    if not ops.is_contiguous(whole) or any(n % size for n in (offset, *x._strides)):
        return None

    def reshaped(value: Value, shape: tuple[int, ...]) -> Value:
        return writer.add("alias", "reshape", (value, shape, False), [Value(x.dtype, shape)])[0]

    if ops.is_contiguous(x):
        flat = located(((whole.size,), (size,)), (x.size,), (size,), offset)
        return flat and reshaped(writer.view(reshaped(value, (whole.size,)), *flat), x.shape)
    found = located_in_flat(whole.size, x.shape, [stride // size for stride in x._strides], offset // size)
    return found and writer.view(reshaped(value, found[0]), *found[1])


class Inputs:
    """Its methods are called apart from all modes."""

    def __init__(
        self, knows: Callable[[Array], bool], outside: Callable[..., Any], refuse: Callable[[str], BaseException]
    ) -> None:
        """`knows` says whether the trace can take an array as an operand, and `outside` runs an op in it."""
        self._knows, self._outside, self._refuse = knows, outside, refuse
        self.all: dict[Value, Input] = {}

    def add(self, source: Any, value: Value) -> Value:
        self.all[value] = Input(source, value)
        return value

    def _groups(self, used: list[Input], written: frozenset[Value]) -> list[list[Input]]:
        """Return the arrays that share memory with one that is written, in groups."""
        groups = [[each] for each in used if is_array(each.source)]
        while True:
            changing = [group for group in groups if any(each.value in written for each in group)]
            pairs = [(x, y) for x in changing for y in groups if x is not y]
            if any(_are_linked(a.source, b.source) for x, y in pairs for a in x for b in y):
                raise self._refuse("writes to one of two arrays that a scalar index linked outside")
            met = next(((x, y) for x, y in pairs if any(may_overlap(a.source, b.source) for a in x for b in y)), None)
            if met is None:
                return [group for group in groups if len(group) > 1]
            met[0].extend(met[1])
            groups.remove(met[1])

    def _in_memory_order(self, x: Array) -> Array:
        order = structure(x.shape, x._strides).order
        return x if ops.is_contiguous(x) else self._outside(differentiably, ops.permute_dims, x, order)

    def _merge(self, writer: Copier, group: list[Input]) -> None:
        """Make the members of a group views of one parameter: of one of them if that will do, or else of their root."""
        members = sorted((each.source for each in group), key=lambda x: -x.size)
        for whole in (members[0], root_of(members[0])):
            if whole._read_only or not self._knows(whole) or any(each.value.shape is None for each in group):
                continue
            whole = self._in_memory_order(whole)
            value = Value(whole.dtype, whole.shape)
            if all(view_of(Writer(), whole, value, x) is not None for x in members):
                self.add(whole, value)
                writer.copies.update({each.value: view_of(writer, whole, value, each.source) for each in group})
                return
        raise self._refuse("writes to one of two arrays from outside that share memory")

    def _used(self, block: Block) -> list[Input]:
        free = free_in(block)
        if not self.all.keys() >= set(free):
            raise self._refuse("uses a value from a loop or a branch that has ended")
        return [self.all[value] for value in free]

    def procedure(self, block: Block, outputs: list[Value]) -> tuple[Procedure, list[Input]]:
        """Return a procedure whose parameters share no memory that it writes, and what to give for each."""
        used, aliasing = self._used(block), Aliasing(block)
        groups = self._groups(used, written := aliasing.written_in(block))
        # Its copy of what it writes is row-major, so only an array that is can be reshaped as it is eagerly.
        reshaped = {x for each in walk(block) if each.name == "reshape" for x in aliasing.roots(each.args[0])} & written
        alone = [each for each in used if each.value in reshaped and not any(each in group for group in groups)]
        if groups := groups + [[each] for each in alone if not ops.is_contiguous(each.source)]:
            writer = Copier()
            for group in groups:
                self._merge(writer, group)
            writer.block.yields = writer.inline(block, ())
            block = writer.block
            used, aliasing = self._used(block), Aliasing(block)
            if self._groups(used, aliasing.written_in(block)):
                raise self._refuse("writes to one of two arrays from outside that share memory")
        block.params, written = [each.value for each in used], aliasing.written_in(block)
        for x in [x for each in walk(block) if not each.is_cut for x in targets_of(each) if not _is_detached(x)]:
            for root in aliasing.roots(x) & self.all.keys():
                self.all[root].is_followed = True
        return Procedure(block, tuple(i for i, x in enumerate(block.params) if x in written), outputs), used


def _is_detached(x: Value) -> bool:
    while x.source is not None and x.source.kind in ("view", "alias"):
        if x.source.name == "detach":
            return True
        x = x.source.args[0]
    return False


def store(host: Host | None, changed: Sequence[Input], results: Sequence[Array]) -> Sequence[Array]:
    """Write back what a procedure has changed, and return its other results."""
    if any(is_batched(y) for each, y in zip(changed, results, strict=False) if not is_array(each.source)):
        raise Unrolled("draws random numbers in turns that differ between the members of a batch", users_line())
    for each, y in zip(changed, results, strict=False):
        if not is_array(x := each.source):
            _move(host, x, y)
        elif each.is_followed or not is_differentiated(x):
            ops.assign(x, y)
        else:
            ops.assign(set_scalar(detach(x), False), detach(y))
    return results[len(changed) :]


def _move(host: Host | None, stream: Stream, position: Array) -> None:
    if host is None:
        stream.reserve((position.tolist()[1] - stream.reserve(0)) % 2**64)
    else:
        host.move(stream, position)
