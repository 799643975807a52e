"""The elements of small arrays as registers, and the rows on those.

A routine may serve a `batch` of members, one in each lane. Any axis of that length is then the batch's, and each op
sees it as an axis of length 1.
"""

from __future__ import annotations

from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._compiler.machine.builder import ABSENT, FRAME, I64, SPREAD, Address, Builder, Held
from arrayx._compiler.machine.calls import Call, call_for_cast, call_for_row
from arrayx._compiler.machine.casts import can_cast, cast
from arrayx._compiler.machine.rows import can_inline, inlined
from arrayx._ffi import single_for
from arrayx._loops.nest import strides_over
from arrayx._loops.rows import result_of
from arrayx._table.machine import Code, When

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping, Sequence

    from arrayx._base.typing import Array
    from arrayx._compiler.steps import Ref, Value
    from arrayx._dtypes import DType
    from arrayx._loops.nest import Shape

_MOST_IMMEDIATE = 64  # elements of a constant
_MOST_SINGLES = 2
_CALL_COST = 40  # instructions


@lru_cache(1024)
def offsets(shape: Shape, strides: Shape) -> Shape:
    """Return where each element lies, in row-major order."""
    found = [0]
    for length, stride in zip(shape, strides, strict=True):
        found = [start + i * stride for start in found for i in range(length)]
    return tuple(found)


def member(shape: Shape, batch: int) -> Shape:
    return tuple([1 if n == batch else n for n in shape]) if batch in shape else shape


def pitch(ref: Ref, batch: int) -> int:
    """Return the bytes from one member to the next."""
    return ref.strides[ref.shape.index(batch)] if batch in ref.shape else 0


class Elements:
    """Lists of registers are in row-major order. `roots` says whose memory a large value that is written has."""

    def __init__(self, b: Builder, batch: int, constants: Mapping[Value, Array], roots: Mapping[Value, Value]) -> None:
        self.b, self.batch, self._constants, self._roots = b, batch, constants, roots
        self._lanes, self._copies = b.lanes, b.copies
        self.held: dict[Value, dict[int, Held]] = {}  # by offset
        self.items: dict[Value, tuple[Ref, int]] = {}  # of what each slice is, and the word that counts the turns
        self.pointers: dict[Value, int] = {}  # the place of each in the table that is the routine's first argument
        self.first_member = ABSENT  # a word
        self.failure, self.can_give_up = b.new_label(), False
        self.extra_cost = 0  # in instructions, of calls and of further turns
        self._table = b.argument(0)
        self._known: dict[Any, Any] = {}  # what has been computed on every way to here
        self._buffers: dict[tuple[int, int], int] = {}

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Bracket instructions that may not run."""
        count = len(self._known)
        yield
        while len(self._known) > count:
            self._known.popitem()

    def once(self, emit: Callable[..., int], *args: int) -> int:
        """Return `emit(self, *args)`, or the register that it gave before."""
        if (found := self._known.get(key := (emit, args))) is None:
            found = self._known[key] = emit(self, *args)
        return found

    def spread_for(self, shape: Shape) -> None:
        """What is the same for all members needs no copies."""
        if self._copies > 1:
            self.b.set_lanes(self._lanes, self._copies if self.batch in shape else 1, I64)

    # Memory

    def _product(self, word: int, number: int) -> int:
        return self.b.times(word, number)

    def _sum(self, word: int, other: int) -> int:
        return self.b.on_words(Code.ADD, word, other)

    def further(self, at: Address, word: int, stride: int) -> Address:
        if not stride:
            return at
        base = at.base if at.index == ABSENT else self.once(Elements._sum, at.base, at.index)
        return Address(base, at.offset, self.once(Elements._product, word, stride), at.stride)

    def start_of(self, value: Value) -> Address:
        if value in self.items:
            whole, turn = self.items[value]
            at = self.further(self.start_of(whole.value), turn, whole.strides[0])
            return at._replace(offset=at.offset + whole.offset)
        place = self.pointers.setdefault(self._roots.get(value, value), len(self.pointers))
        if (base := self._known.get(place)) is None:
            base = self._known[place] = self.b.load_word(Address(self._table, 8 * place))
        return Address(base)

    def address(self, ref: Ref) -> Address:
        base, offset, index, *_ = self.further(self.start_of(ref.value), self.first_member, pitch(ref, self.batch))
        return Address(base, offset + ref.offset, index, pitch(ref, self.batch))

    def _loaded(self, ref: Ref, places: Shape) -> list[Held]:
        loaded, at = list[Held](), None
        common = ref.value, ref.dtype.name, pitch(ref, self.batch)
        for place in places:
            if (x := self._known.get(key := (common, ref.offset + place))) is None:
                at = at or self.address(ref)
                x = self._known[key] = self.b.load(ref.dtype, Address(at.base, at.offset + place, at.index, at.stride))
            loaded.append(x)
        return loaded

    def store(self, ref: Ref, xs: Sequence[Held]) -> None:
        b, at, is_batched = self.b, self.address(ref), self.batch in ref.shape
        before = b.lanes, b.copies, b.mask
        b.set_lanes(*((self._lanes, self._copies) if is_batched else (1, 1)), I64)
        for place, x in zip(offsets(member(ref.shape, self.batch), ref.strides), xs, strict=True):
            b.store(ref.dtype, Address(at.base, at.offset + place, at.index, at.stride), x)
        b.set_lanes(*before)

    # Values

    def _immediates(self, ref: Ref) -> dict[int, Held] | None:
        value, whole = ref.value, ref.value.whole
        x = self._constants.get(value)
        if x is None or x.size > _MOST_IMMEDIATE or ref.dtype is not whole.dtype or pitch(ref, self.batch):
            return None
        if (table := self._known.get(value)) is None:
            numbers = [self.b.number(x.dtype, number) for number in ops.reshape(x, -1).tolist()]
            table = self._known[value] = dict(zip(offsets(whole.shape, whole.strides), numbers, strict=True))
        return table

    def read(self, ref: Ref, shape: Shape | None = None) -> list[Held]:
        """Return the elements of a view, which is broadcast to any `shape`."""
        if shape is None or shape == ref.shape:
            places = offsets(member(ref.shape, self.batch), ref.strides)
        else:
            places = offsets(member(shape, self.batch), strides_over(ref.shape, ref.strides, len(shape)))
        table, start, own = self.held.get(ref.value) or self._immediates(ref), ref.offset, ref.value.whole.dtype
        if table is None:
            return self._loaded(ref, places)
        if ref.dtype is own:
            return [table[start + place] for place in places]
        if own.kind == "c":
            parts = [(start + place) % own.itemsize for place in places]
            return [table[start + place - part][part > 0] for place, part in zip(places, parts, strict=True)]
        return [self.b.variable(ref.dtype, table[start + place]) for place in places]  # the same bits

    def read_as(self, dtype: DType, ref: Ref, shape: Shape | None = None) -> list[Held]:
        return self.cast(self.read(ref, shape), ref.dtype, dtype)

    def define(self, value: Value, xs: Sequence[Held]) -> None:
        whole = value.whole
        self.held[value] = dict(zip(offsets(member(whole.shape, self.batch), whole.strides), xs, strict=True))

    # Rows

    def one(self, name: str, dtype: DType, *operands: Held) -> Held:
        """Apply a row that has instructions."""
        if (y := self._known.get(key := (name, dtype.name, operands))) is None:
            y = self._known[key] = inlined(self.b, name, dtype, operands)
        return y

    def _buffer(self, place: int, size: int) -> int:
        if (key := (place, 1 << (size - 1).bit_length())) not in self._buffers:
            self._buffers[key] = self.b.local(key[1])
        return self._buffers[key]

    def _called(self, call: Call, dtypes: Sequence[DType], result: DType, columns: Sequence[list[Held]]) -> list[Held]:
        """A few operands are passed in registers, as the way through memory would delay a recurrence."""
        b, keys = self.b, [(call.address, *operands) for operands in zip(*columns[: call.inputs], strict=True)]
        new, width = [key for key in dict.fromkeys(keys) if key not in self._known], b.lanes * b.copies
        if not self.batch and len(new) <= _MOST_SINGLES and (single := single_for(call.address)):
            for key in new:
                self._known[key] = b.op(Code.CALL, b.kind_of(result), key[1], key[-1], number=single)
        elif new:
            dtypes = [result, *dtypes[: call.inputs]]
            starts = [self._buffer(k, len(new) * width * dtype.itemsize) for k, dtype in enumerate(dtypes)]

            def at(k: int, i: int) -> Address:
                return Address(FRAME, starts[k] + i * width * dtypes[k].itemsize, stride=dtypes[k].itemsize)

            for i, key in enumerate(new):
                for k in range(1, len(dtypes)):
                    b.store(dtypes[k], at(k, i), key[k])
            b.call(call.address, b.word(len(new) * width), *[b.plus(FRAME, start) for start in starts])
            self._known.update((key, b.load(result, at(0, i))) for i, key in enumerate(new))
        self.extra_cost += _CALL_COST * bool(new) + len(new) * width * call.cost // 8
        return [self._known[key] for key in keys]

    def each(
        self, name: str, dtypes: Sequence[DType], columns: Sequence[list[Held]], numbers: Sequence[Any] = ()
    ) -> list[Held]:
        """Apply any elementwise row. `numbers` has the operands that were Python's, and None for the others."""
        dtype, numbers = dtypes[-1], numbers or [None] * len(columns)
        if can_inline(name, dtype, numbers[-1]):
            return [self.one(name, dtype, *operands) for operands in zip(*columns, strict=True)]
        return self._called(call_for_row(name, dtypes, numbers), dtypes, result_of(name, dtype), columns)

    def cast(self, xs: list[Held], source: DType, dtype: DType) -> list[Held]:
        if source is dtype:
            return xs
        if not can_cast(source, dtype):
            return self._called(call_for_cast(source, dtype), [source], dtype, [xs])
        for x in xs:
            if (key := (source.name, dtype.name, x)) not in self._known:
                self._known[key] = cast(self.b, x, source, dtype)
        return [self._known[source.name, dtype.name, x] for x in xs]

    def _jump_if_any(self, mask: int, when: int, label: int) -> None:
        b, copies, first = self.b, self.b.copies, mask
        b.set_lanes(b.lanes, 1, I64)
        for copy in range(1, copies) if first & SPREAD else ():
            mask = b.op(Code.OR, I64, mask, first - SPREAD + copy)
        b.jump_if(b.any_lane(mask) if self.batch else b.to_word(mask), when, b.word(0), label)
        b.set_lanes(b.lanes, copies, I64)

    def give_up_if(self, mask: int) -> None:
        """Leave the routine if a mask is set in any lane. A program without routines then does the whole call."""
        if self.b.known.get(mask) != 0 and (key := ("unless", mask)) not in self._known:
            self._known[key], self.can_give_up = None, True
            self._jump_if_any(mask, When.UNEQUAL, self.failure)

    def seldom(self, mask: int, dtype: DType, compute: Callable[[], int], usual: int) -> int:
        """Return `compute()` where a mask is set, and `usual` elsewhere, which does not wait for the mask."""
        b, y, done = self.b, self.b.variable(dtype, usual), self.b.new_label()
        self._jump_if_any(mask, When.EQUAL, done)
        with self.scope():
            b.assign(dtype, y, self.one("where", dtype, mask, compute(), y))
        b.label(done)
        return y  # type: ignore[no-any-return]
