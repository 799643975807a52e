"""Writing the instructions of `_table/machine.py`: registers, memory, loops, branches and calls."""

from __future__ import annotations

import struct
from array import array
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._compiler.machine.routines import Emitter, Routine, routine_for
from arrayx._compiler.machine.routines import current_emitter as current_emitter
from arrayx._dtypes import ALL
from arrayx._table.machine import Code, Frame, Kind, Register

if TYPE_CHECKING:
    from collections.abc import Iterator

    from arrayx._dtypes import DType

F32, F64, I32, I64, WORD = Kind.F32, Kind.F64, Kind.I32, Kind.I64, Kind.WORD
ABSENT, FRAME, SPREAD = Register.ABSENT, Register.FRAME, Register.SPREAD
BYTES = 4, 8, 4, 8, 8  # of a lane of each kind
NEAR = 1 << 30  # an instruction's own number is smaller than this
# A register, or for a complex number a pair. Booleans are masks, and 16-bit floats their bits.
Held = Any

_ONE = 1 << 16 | 1 << 24
_WORDS = WORD << 8 | _ONE


def _kind_of(dtype: DType) -> int:
    size = dtype.itemsize // (1 + (dtype.kind == "c"))
    return (F32 if size == 4 else F64) if dtype.kind in "fc" and size > 2 else I64 if size == 8 else I32


KINDS = {dtype.name: _kind_of(dtype) for dtype in ALL}  # for a boolean, see `Builder.kind_of`


class Address(NamedTuple):
    """The memory at `base + (index << scale) + offset`, and `stride` bytes further for each lane."""

    base: int
    offset: int = 0
    index: int = ABSENT  # type: ignore[assignment]
    stride: int = 0
    scale: int = 0


class Builder:
    """An op on vectors has the `lanes` and the `copies` of the moment, which begin as 1."""

    def __init__(self, emitter: Emitter) -> None:
        self.emitter = emitter
        self.words: list[int] = []
        self.known: dict[int, Any] = {}  # the number in each register that is a constant
        self._constants: dict[tuple[int, int], int] = {}
        self._reals: dict[tuple[int, float], int] = {}
        self._registers = self._labels = self._local_bytes = 0
        self.set_lanes(1, 1, I64)

    def set_lanes(self, lanes: int, copies: int, mask: int) -> None:
        """`mask` is the kind of a boolean, which is best as wide as the widest value."""
        self.lanes, self.copies, self.mask = lanes, copies, mask
        self._form, self._spread = lanes << 16 | copies << 24, SPREAD * (copies > 1)

    def kind_of(self, dtype: DType) -> int:
        return self.mask if dtype.kind == "b" else KINDS[dtype.name]

    def finish(self, name: str) -> Routine:
        """Return the machine code, whose last instruction must return or jump. `name` is for profilers."""
        header = [len(self.words) // 7, self._registers, self._labels, self._local_bytes]
        return routine_for(array("q", header + self.words).tobytes(), self.emitter, name)

    def position(self) -> tuple[int, int, int]:
        """Return the numbers of words, registers and labels so far."""
        return len(self.words), self._registers, self._labels

    def extend(self, words: list[int], registers: int, labels: int) -> None:
        self.words += words
        self._registers, self._labels = self._registers + registers, self._labels + labels

    # Vectors

    def op(
        self, code: int, kind: int, a: int, b: int = ABSENT, c: int = ABSENT, number: int = 0, extra: int = 0
    ) -> int:
        out = self._registers | self._spread
        self._registers += self.copies
        self.words += code | kind << 8 | self._form, out, a, b, c, number, extra
        return out

    def reset_last(self, register: int) -> None:
        """Make the last op set a register that has been set before."""
        self.words[-6] = register

    def bits(self, kind: int, bits: int) -> int:
        """Return a constant, which serves any number of lanes."""
        bits = (bits + 2**63) % 2**64 - 2**63 if BYTES[kind] == 8 else (bits + 2**31) % 2**32 - 2**31
        if (found := self._constants.get(key := (kind, bits))) is None:
            found = self._constants[key] = self._registers
            self._registers += 1
            self.words += Code.CONSTANT | kind << 8 | _ONE, found, ABSENT, ABSENT, ABSENT, bits, 0
            self.known[found] = struct.unpack("fd"[kind], struct.pack("iq"[kind], bits))[0] if kind <= F64 else bits
        return found

    def constant(self, kind: int, number: Any) -> int:
        if kind > F64:
            return self.bits(kind, int(number))
        if not number or (found := self._reals.get((kind, number))) is None:  # the two zeros are equal
            found = self._reals[kind, number] = self.bits(kind, int.from_bytes(array("fd"[kind], [number]), "little"))
        return found

    def number(self, dtype: DType, number: Any) -> Held:
        """Return a number that the dtype holds, or the bits of a 16-bit float."""
        kind = self.kind_of(dtype)
        if dtype.kind == "c":
            return self.constant(kind, number.real), self.constant(kind, number.imag)
        return self.constant(kind, -bool(number) if dtype.kind == "b" else number)

    def places(self, kind: int, step: int) -> int:
        """Return each lane's number, across the copies, times `step`."""
        return self.op(Code.CONSTANT, kind, ABSENT, extra=step)

    def variable(self, dtype: DType, first: Held) -> Held:
        """Return a copy that `assign` can set again."""
        kind = self.kind_of(dtype)
        if type(first) is tuple:
            return tuple([self.op(Code.MOVE, kind, part) for part in first])
        return self.op(Code.MOVE, kind, first)

    def assign(self, dtype: DType, variable: Held, value: Held) -> None:
        head = Code.MOVE | self.kind_of(dtype) << 8 | self._form
        for to, part in zip(variable, value, strict=True) if type(value) is tuple else [(variable, value)]:
            self.words += head, to, part, ABSENT, ABSENT, 0, 0

    def resized(self, mask: int, kind: int, like: int) -> int:
        """Return a mask that is as wide as one kind, as wide as another."""
        if BYTES[kind] == BYTES[like]:
            return mask
        to, source = (I64, I32) if BYTES[like] == 8 else (I32, I64)
        return self.bits(to, self.known[mask]) if mask in self.known else self.op(Code.CONVERT, to, mask, number=source)

    # Memory

    def _near(self, at: Address) -> Address:
        return at if -NEAR < at.offset < NEAR else at._replace(base=self.plus(at.base, at.offset), offset=0)

    def load_bytes(self, kind: int, size: int, at: Address) -> int:
        base, offset, index, stride, scale = self._near(at)
        out = self.op(Code.LOAD, kind, base, index, ABSENT, offset, stride)
        self.words[-7] |= size << 32 | scale << 40
        return out

    def store_bytes(self, kind: int, size: int, at: Address, register: int) -> None:
        base, offset, index, stride, scale = self._near(at)
        head = Code.STORE | kind << 8 | self._form | size << 32 | scale << 40
        self.words += head, ABSENT, base, index, register, offset, stride

    def load(self, dtype: DType, at: Address) -> Held:
        kind, size = KINDS[dtype.name], dtype.itemsize
        if dtype.kind == "c":
            size //= 2
            return self.load_bytes(kind, size, at), self.load_bytes(kind, size, at._replace(offset=at.offset + size))
        x = self.load_bytes(kind, size, at)
        if dtype.kind == "b":
            return self.resized(self.op(Code.GREATER, I32, x, self.bits(I32, 0)), I32, self.mask)
        return self.wrapped(dtype, x) if dtype.kind == "i" else x

    def store(self, dtype: DType, at: Address, x: Held) -> None:
        kind, size = KINDS[dtype.name], dtype.itemsize
        if dtype.kind == "c":
            size //= 2
            self.store_bytes(kind, size, at, x[0])
            at, x = at._replace(offset=at.offset + size), x[1]
        elif dtype.kind == "b":
            x = self.op(Code.SHIFT_RIGHT, I32, self.resized(x, self.mask, I32), number=31)
        elif dtype.kind == "i" and size < 4:
            x = self.op(Code.AND, I32, x, self.bits(I32, 256**size - 1))
        self.store_bytes(kind, size, at, x)

    def gather(self, dtype: DType, base: int, offsets: int) -> int:
        """Load elements of 4 or 8 bytes."""
        out = self.op(Code.GATHER, KINDS[dtype.name], base, offsets)
        self.words[-7] |= dtype.itemsize << 32
        return out

    def wrapped(self, dtype: DType, x: int) -> int:
        """Return the integer of this dtype that has the low bits of a lane."""
        if dtype.itemsize >= 4:
            return x
        if dtype.kind == "u":
            return self.op(Code.AND, I32, x, self.bits(I32, 256**dtype.itemsize - 1))
        spare = 32 - 8 * dtype.itemsize
        return self.op(Code.SHIFT_SIGNED, I32, self.op(Code.SHIFT_LEFT, I32, x, number=spare), number=spare)

    def prefetch(self, at: Address) -> None:
        self.words += Code.PREFETCH | _WORDS | at.scale << 40, ABSENT, at.base, at.index, ABSENT, at.offset, 0

    def local(self, size: int) -> int:
        """Return the offset of so many new bytes in the frame. It is aligned to suit them."""
        unit = 64 if size >= 64 else 16
        start = -(-self._local_bytes // unit) * unit
        self._local_bytes = start + size
        return Frame.LOCALS + start

    # Words

    def _word(self, code: int, a: int, b: int = ABSENT, number: int = 0, extra: int = 0, out: int | None = None) -> int:
        if out is None:
            out, self._registers = self._registers, self._registers + 1
        self.words += code | _WORDS | 8 << 32, out, a, b, ABSENT, number, extra
        return out

    def word(self, number: int) -> int:
        return self.bits(WORD, number)

    def argument(self, place: int) -> int:
        return self.load_word(Address(FRAME, Frame.ARGUMENTS + 8 * place))

    def _sized(self, size: int, scale: int, out: int) -> int:
        """Give the last instruction a size and a scale."""
        self.words[-7] = self.words[-7] & 0xFFFFFFFF | size << 32 | scale << 40
        return out

    def load_word(self, at: Address, size: int = 8, is_signed: bool = False) -> int:
        at = self._near(at)
        return self._sized(size, at.scale, self._word(Code.LOAD, at.base, at.index, at.offset, is_signed))

    def store_word(self, at: Address, word: int, size: int = 8) -> None:
        at = self._near(at)
        self.words += Code.STORE | _WORDS | size << 32 | at.scale << 40, ABSENT, at.base, at.index, word, at.offset, 0

    def address_word(self, at: Address) -> int:
        at = self._near(at)
        return self._sized(8, at.scale, self._word(Code.ADD, at.base, at.index, at.offset))

    def extended(self, word: int, size: int, is_signed: bool) -> int:
        """Return the integer in the low bytes of a word."""
        return self._sized(size, 0, self._word(Code.CONVERT, word, ABSENT, WORD, is_signed))

    def move_word(self, word: int, out: int | None = None) -> int:
        """Here and below, `out` is a word to set again."""
        return self._word(Code.MOVE, word, out=out)

    def plus(self, word: int, number: int, out: int | None = None) -> int:
        """The word may be the frame."""
        if -NEAR < number < NEAR:
            return self._word(Code.ADD, word, number=number, out=out)
        return self._word(Code.ADD, word, self.word(number), out=out)

    def times(self, word: int, number: int) -> int:
        if -NEAR < number < NEAR:
            return self._word(Code.MULTIPLY, word, number=number)
        return self._word(Code.MULTIPLY, word, self.word(number))

    def on_words(self, code: int, a: int, b: int, out: int | None = None) -> int:
        return self._word(code, a, b, out=out)

    def word_op(self, code: int, a: int, b: int, extra: int = 0) -> int:
        """Arithmetic, bits or a shift, with a constant `b` as a number where that can be."""
        if code not in (Code.DIVIDE, Code.MULTIPLY_HIGH) and -NEAR < (number := self.known.get(b, NEAR)) < NEAR:
            return self._word(code, a, ABSENT, number, extra)
        return self._word(code, a, b, 0, extra)

    def compare(self, a: int, b: int, kind: int = WORD) -> None:
        """Set the condition, by two words or two floats."""
        if kind == WORD and -NEAR < (number := self.known.get(b, NEAR)) < NEAR:
            self._word(Code.COMPARE, a, ABSENT, number, out=ABSENT)
        else:
            self._word(Code.COMPARE, a, b, extra=0 if kind == WORD else BYTES[kind], out=ABSENT)

    def truth(self, when: int) -> int:
        return self._word(Code.TRUTH, ABSENT, extra=when)

    def select_word(self, when: int, chosen: int, other: int) -> int:
        return self._word(Code.SELECT, other, chosen, extra=when)

    def truncated(self, x: int, kind: int) -> int:
        """Return one float as a word, which is the lowest if that does not fit."""
        return self._word(Code.CONVERT, x, number=kind)

    def to_word(self, x: int) -> int:
        """Return the first lane of an I64."""
        self._registers += 1
        self.words += Code.TO_WORD | I64 << 8 | _ONE, self._registers - 1, x, ABSENT, ABSENT, 0, 0
        return self._registers - 1

    def any_lane(self, mask: int) -> int:
        """Return a word that is zero only if no lane of the first copy is set."""
        self._registers += 1
        head = Code.ANY_LANE | self.mask << 8 | self.lanes << 16 | 1 << 24
        self.words += head, self._registers - 1, mask % SPREAD, ABSENT, ABSENT, 0, 0
        return self._registers - 1

    def from_word(self, word: int, kind: int = I64) -> int:
        """Return an I64 of one lane, or the nearest float."""
        self._registers += 1
        self.words += Code.FROM_WORD | kind << 8 | _ONE, self._registers - 1, word, ABSENT, ABSENT, 0, 0
        return self._registers - 1

    # Control

    def new_label(self) -> int:
        self._labels += 1
        return self._labels - 1

    def label(self, label: int) -> None:
        self._word(Code.LABEL, ABSENT, extra=label, out=ABSENT)

    def jump(self, label: int) -> None:
        self._word(Code.JUMP, ABSENT, extra=label, out=ABSENT)

    def jump_if(self, a: int, when: int, b: int, label: int, *, is_usual: bool = False) -> None:
        """Without `a` and `b`, on the condition. What a usual jump skips is put out of the way."""
        is_near = b in self.known and -NEAR < self.known[b] < NEAR
        b, number = (ABSENT, self.known[b]) if is_near else (b, 0)
        self.words += Code.JUMP_IF | _WORDS | is_usual << 32, ABSENT, a, b, when, number, label

    @contextmanager
    def loop(self, a: int, when: int, b: int, *, may_skip: bool = True) -> Iterator[None]:
        """Repeat a block while two words compare so, which without `may_skip` they are known to do at first."""
        start, end = self.new_label(), self.new_label()
        if may_skip:
            self.jump_if(a, when ^ 1, b, end)
        self.label(start)
        yield
        self.jump_if(a, when, b, start)
        self.label(end)

    def call(self, address: int, *words: int) -> int:
        """Call a C function of up to five words, and return its result."""
        for place, word in enumerate(words):
            self.store_word(Address(FRAME, Frame.PASSED + 8 * place), word)
        return self._word(Code.CALL, ABSENT, number=address, extra=len(words))

    def leave(self, word: int) -> None:
        self._word(Code.RETURN, word, out=ABSENT)
