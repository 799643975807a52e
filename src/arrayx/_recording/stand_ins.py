"""The arrays that a staged body gets, which have no memory, and the value that each stands for.

A stand-in is known by its storage and its layout. A view that is the same in every turn is a real view of its parent.
One that moves has a storage of its own, as no layout could tell it from others, and so has any array whose lengths or
strides vary. Those are arbitrary in its descriptor, and `answer` takes every read of them.
"""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING, Any

from arrayx._base.callers import walk_out
from arrayx._dispatch.events import Listener
from arrayx._dispatch.levels import differentiably, local, protect_saved
from arrayx._dispatch.modes import Mode
from arrayx._dtypes import int64
from arrayx._ffi import active, hollow, placeholder, separate, set_scalar
from arrayx._graph.buffers import key_of
from arrayx._graph.hosts import Unrolled
from arrayx._graph.layout_reads import watch_reads
from arrayx._graph.pending import Pending
from arrayx._observer.frames import users_line
from arrayx._procedures.statements import Value
from arrayx._recording.lengths import Shape, as_length
from arrayx._recording.numbers import Numbers
from arrayx._recording.writing import ENDED, StageWriter
from arrayx.backend import CORE
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import FrameType

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Block, Operand, Statement
    from arrayx._procedures.writer import Writer
    from arrayx.devices import Device

ANY_LENGTH = 2  # in a descriptor, for one that varies
_DOUBTFUL = "writes to an array while it holds what is a view of that only in some turns"
_PASSED = ("arrayx._recording", "arrayx._dispatch", "arrayx._generated", "arrayx.ops")
_NUMBERS: dict[str, Array] = {}


def number_form(dtype: DType) -> Array:
    if (form := _NUMBERS.get(dtype.name)) is None:
        form = _NUMBERS[dtype.name] = CORE.empty((), dtype, META)
    return form


def described(lengths: Sequence[Operand]) -> tuple[int, ...]:
    return tuple([ANY_LENGTH if type(n) is Value else n for n in lengths])


def memory_of(x: Value) -> Value:
    """Return the array that a value is a view of, or else itself."""
    while x.source is not None and x.source.kind in ("view", "alias"):
        x = x.source.args[0]
    return x


def asker() -> FrameType:
    """Return the frame that called the present row."""
    return walk_out(lambda frame: frame.f_globals.get("__name__", "").startswith(_PASSED))[-1]


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def is_new(x: Value) -> bool:
    return x.source is not None and x.source.kind == "row"


class Held:
    """What a stand-in stands for."""

    __slots__ = ("again", "form", "handle", "home", "is_dense", "is_fixed", "is_hollow", "lengths", "value", "varies")

    def __init__(self, handle: Array, value: Value, lengths: tuple[Operand, ...], home: Block) -> None:
        self.handle, self.form = separate(handle, False), hollow(handle)
        self.value, self.lengths, self.home = value, lengths, home
        self.varies = Value in map(type, lengths)
        self.is_hollow = handle._is_pending  # unlike an array that was made of Python's data
        self.is_dense = False  # it varies, and is row-major for any lengths
        self.is_fixed = False  # it is a number, and cannot become memory that is written
        self.again: Callable[[], Value] | None = None  # writes a real view or a constant anew, in another block


class Unreadable(Pending):
    """Answers the core, which asks before it would touch the memory of a stand-in."""

    def __init__(self, storages: dict[int, Any], refuse: Callable[[str], BaseException]) -> None:
        super().__init__(None)
        self.buffers, self._refuse = storages, refuse

    def serve(self, buffer: Any, caller: str) -> None:
        if not caller.endswith("_reshape"):  # which makes only views of them
            raise self._refuse("needs the values of an array")

    def close(self) -> None:
        self.buffers = {}
        super().close()


class StandIns(Mode, Listener):
    _only_observes = True
    is_mask = False

    def __init__(self, writer: Writer | None, device: Device, rank: int) -> None:
        self.writer = StageWriter(rank, self.refuse) if writer is None else writer
        self.device, self.rank, self.numbers = device, rank, Numbers(self)
        self.failure: Unrolled | None = None  # the first refusal, which whoever recovers from it takes away
        self.frozen: dict[Value, str] = {}  # memory that must not be written, with what such a write would do
        self.has_levels = self.is_watching = False  # a transform has run within it; some lengths vary
        self._held: dict[tuple[Any, ...], Held] = {}
        self._storages: dict[int, Held] = {}  # each with its root
        self._first: dict[Value, Held] = {}  # the first stand-in of each array
        self._doubtful: dict[Value, Value] = {}  # copies that eagerly may be views, each with its source
        self.first_stores: set[Statement] = set()  # which put a number in memory
        self.read_only: set[Value] = set()  # arrays that a loop may carry, to a stand-in that would take writes
        self.written: set[Value] = set()  # the memory that has been so far
        # The lists and dictionaries that paths have brought to joins, and those made there, each with its token.
        self.containers: dict[int, tuple[Any, Operand]] = {}
        # Pairs of kinds of number: those that one variable must not mix, and those for which a mixture may fail.
        self.avoided, self.doubted = set[tuple[int, int]](), set[tuple[int, int]]()
        self.splits = False  # arrayx's functions are to be called once for each kind in a mixture
        self.on_dtype: dict[Value, Callable[[], None]] = {}  # for numbers whose dtype is not the same in every turn
        self.top, self._state = self.writer.block, local.state
        self._kept: list[Any] = []  # whose identities are keys

    def refuse(self, reason: str) -> Unrolled:
        refusal = Unrolled(reason, users_line())
        self.failure = self.failure or refusal
        return refusal

    def varying_value(self, number: Any) -> Value | None:
        raise NotImplementedError

    def _close(self, x: Array) -> Held:
        """Learn an array from outside."""
        raise NotImplementedError

    def _within(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a function whose ops and reads of layouts are the stage's own work."""
        raise NotImplementedError

    def _as_body(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a function whose ops are recorded."""
        modes = active.modes
        try:
            active.modes = (self,)
            return function(*args)
        finally:
            active.modes = modes

    def watch(self) -> None:
        if not self.is_watching:
            self.is_watching = True
            watch_reads(self, True)

    # From values to stand-ins

    def adopt(self, x: Array, value: Value, lengths: tuple[Operand, ...]) -> Held:
        held = self._held[key_of(x)] = Held(x, value, lengths, self.writer.block)
        self._storages.setdefault(x._storage, held)
        if held.varies:
            self.watch()
        if value.shape is not None:
            self._first.setdefault(value, held)
        return held

    def stand_in(
        self, value: Value, form: Array, lengths: tuple[Operand, ...], is_dense: bool = True, read_only: bool = False
    ) -> Array:
        """Return a new array for a value. If it `is_dense`, its elements have no gaps, in the order of the form's."""
        x = placeholder(form, self.device)
        x = CORE.broadcast_to(x, x.shape) if read_only else x
        held = self.adopt(x, value, lengths)
        held.is_dense = held.varies and is_dense and CORE.is_contiguous(form)
        return x

    def for_number(self, number: Operand, dtype: DType) -> Array:
        return self.stand_in(self.writer.number(number, dtype), number_form(dtype), ())

    def array_for(self, value: Value, order: Sequence[int] | None = None) -> Array:
        """Return a stand-in: a scalar for a number. `order` is as `order_of` gives it."""
        return self._within(self._array_for, value, order)  # type: ignore[no-any-return]

    def _array_for(self, value: Value, order: Sequence[int] | None = None) -> Array:
        if value.shape is None:
            x = self.for_number(value, value.dtype)
            self._held[key_of(x)].is_fixed = True
            return x
        if (held := self._first.get(value)) is not None:
            return set_scalar(separate(held.handle, False), False)
        lengths = self.writer.lengths(value)
        form = CORE.empty(described([lengths[axis] for axis in order] if order else lengths), value.dtype, META)
        form = CORE.permute_dims(form, inverse(order)) if order else form
        return set_scalar(self.stand_in(value, form, lengths, is_new(value)), False)

    # From stand-ins to values

    def held(self, x: Array) -> Held:
        return (x._tracker is None and self._held.get(key_of(x))) or self._close(x)

    def order_of(self, x: Array) -> tuple[int, ...] | None:
        """Return an array's axes from the outermost in memory, unless that is the usual order or has no meaning."""
        form = self._within(self.held, x).form
        strides = [abs(stride) for stride, length in zip(form._strides, form.shape, strict=True) if length > 1]
        if 0 in strides or strides == sorted(strides, reverse=True):
            return None
        return tuple(sorted(range(form.ndim), key=lambda axis: -abs(form._strides[axis])))

    def _current(self, held: Held) -> Value:
        if held.again is not None and held.home is not self.writer.block:
            held.value, held.home = differentiably(held.again), self.writer.block
        elif isinstance(self.writer, StageWriter) and not self.writer.sees(held.value):
            raise self.refuse(ENDED)
        return held.value

    def _cell_for(self, held: Held, is_lasting: bool) -> Value:
        """Put a number in memory, in the block that made it, as a later turn of an inner loop must find it written."""
        writer, block = self.writer, self.writer.block

        def made() -> Value:
            cell = writer.new("empty", (), held.value.dtype, self.device)
            writer.store(cell, (), held.value)
            self.first_stores.add(writer.block.statements[-1])
            return cell

        try:
            writer.block = held.home if is_lasting and isinstance(writer, StageWriter) else block
            return differentiably(made)
        finally:
            writer.block = block

    def memory(self, held: Held, is_scalar: bool = False) -> Value:
        """Return an array that can be viewed."""
        if (value := self._current(held)).shape is not None:
            return value
        if not (is_scalar or held.is_fixed):
            held.value = self._cell_for(held, True)
            self._first[held.value] = held
            return held.value
        self.frozen[cell := self._cell_for(held, False)] = "writes to a scalar"
        return cell

    def operand(self, held: Held, is_scalar: bool) -> Value:
        """Return what a row reads: a number, if it has no axes."""
        value = self._current(held)
        if held.lengths or (value.shape is None and (is_scalar or held.is_fixed or held.home is self.writer.block)):
            return value
        return self.writer.load(self.memory(held), ())

    def value_of(self, x: Array) -> Value:
        """Return a number for a scalar, and otherwise an array."""
        return self._within(self._value_of, x)  # type: ignore[no-any-return]

    def _value_of(self, x: Array) -> Value:
        held = self.held(x)
        if (source := self._doubtful.get(memory_of(held.value))) is not None:  # a later turn may have it
            self.frozen[source] = _DOUBTFUL
        if x._read_only:
            self.read_only.add(self.memory(held, x._is_scalar))
        return self.operand(held, True) if x._is_scalar or held.is_fixed else self.memory(held)

    def integer(self, x: Array) -> Operand:
        """Return a 0-d array of integers as an int64."""
        number = self.writer.cast(given := self.operand(self.held(x), x._is_scalar), int64)
        if given.dtype.name == "uint64":
            self.writer.check(self.writer.compute("greater_equal", number, 0), "has an integer beyond int64")
        return number.low if number.low == number.high else number

    # Writes

    def doubt(self, source: Value, copy: Array) -> Array:
        """Learn of a copy that eagerly may be a view. That shows only if either is written while it lives."""
        memory = memory_of(self.memory(self.held(copy)))
        self.frozen[memory], self._doubtful[memory] = "writes to what is a view only in some turns", memory_of(source)
        return copy

    def is_held(self, memory: Value, but: int | None = None) -> bool:
        """Return whether the body still has a stand-in over some memory, apart from those with one storage."""
        own = Counter(held.handle._storage for held in self._held.values() if memory_of(held.value) is memory)
        return any(self._storages[key].handle._sharers > count for key, count in own.items() if key != but)

    def may_share(self, x: Value, y: Value) -> bool:
        """Both are memory. What a loop or a branch gives may be any."""
        raise NotImplementedError

    def target(self, x: Array) -> Value:
        """Return the array that is about to be written."""
        held = self.held(x)
        if x._is_scalar or held.is_fixed:
            raise self.refuse("writes to a scalar")
        memory = memory_of(value := self.memory(held))
        self.written.add(memory)
        for copy in [copy for copy, source in self._doubtful.items() if self.may_share(memory, source)]:
            if self.is_held(copy):
                raise self.refuse(_DOUBTFUL)
            del self._doubtful[copy]
        for other, first in list(self._first.items()) if self.has_levels else ():
            if self.may_share(memory, memory_of(other)):
                self._as_body(protect_saved, first.handle)
        return value

    # Reads of layouts

    def shape_of(self, held: Held) -> tuple[Any, ...]:
        return tuple([as_length(self.numbers, n) for n in held.lengths])

    def answer(self, x: Array, part: str, is_symbolic: bool) -> Any:
        if (held := self._held.get(key_of(x))) is None:
            if x._storage in self._storages and self._storages[x._storage].varies:
                raise self.refuse("takes a view behind the trace's back")
            return None
        if not held.varies or part == "_offset":
            return None
        if part not in ("shape", "size"):
            raise self.refuse("needs the layout of an array whose lengths vary")
        shape = self.shape_of(held)
        if part == "shape":
            return Shape(shape) if is_symbolic else shape
        size = math.prod(shape)
        return as_length(self.numbers, self.numbers.operand(size))
