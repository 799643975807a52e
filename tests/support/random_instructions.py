"""Random instructions of `_table/machine.py`, and the memory that they work on.

CPUs differ in the bits of a NaN that they make, so floats are kept from whatever would show those, and have memory of
their own.
"""

import ctypes
import mmap
import random
from typing import NamedTuple

import numpy as np

from arrayx._compiler.machine.builder import ABSENT, BYTES, F32, F64, FRAME, I32, I64, SPREAD, WORD, Address, Builder
from arrayx._table.machine import Code, When

REGION = 1 << 16  # bytes, of which the second half of each is for the last values
MASK32, MASK64 = "mask32", "mask64"  # a value's sort is one of these, or its kind
MASKS, INTEGERS = {4: MASK32, 8: MASK64}, {4: I32, 8: I64}
REALS = [0.0, -0.0, 1.0, -1.0, 0.5, 1.5, 2.5, -2.5, 1e-40, 1e-310, 3e38, np.inf, -np.inf, np.nan]
NUMBERS = [
    0,
    1,
    -1,
    2,
    7,
    127,
    128,
    -129,
    255,
    256,
    -257,
    4095,
    4096,
    -4096,
    32768,
    65535,
    -65537,
    2**30 - 1,
    1 - 2**30,
]
WIDE_NUMBERS = [*NUMBERS, 2**31 - 1, -(2**31), 2**32, 2**63 - 1, -(2**63), 0x123456789ABCDEF]
BIT_CODES = Code.AND, Code.OR, Code.XOR, Code.AND_NOT


def guarded(size):
    """Return bytes between two pages that cannot be read. The size is a whole number of pages."""
    pages = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for start in (0, size + mmap.PAGESIZE):
        guard = ctypes.c_void_p(pages.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return pages[mmap.PAGESIZE : -mmap.PAGESIZE]


def contents(seed):
    """Return what the three regions begin with: floats of each kind, and integers."""
    rng, regions = np.random.default_rng(seed), []
    for dtype in (np.float32, np.float64):
        count = REGION // dtype().itemsize
        regions.append(
            np.where(rng.random(count) < 0.2, rng.choice(REALS, count), rng.normal(0, 4, count)).astype(dtype)
        )
    count = REGION // 8
    return [
        *regions,
        np.where(rng.random(count) < 0.3, rng.choice(WIDE_NUMBERS, count), rng.integers(-(2**63), 2**63, count)),
    ]


class Value(NamedTuple):
    register: int  # the first, if there are several copies
    sort: object
    lanes: int
    copies: int


def kind_of(sort):
    return {MASK32: I32, MASK64: I64}.get(sort, sort)


class RandomSteps:
    """Writes instructions that do not jump. The routine's arguments are the three regions."""

    def __init__(self, emitter, seed):
        self.builder = b = Builder(emitter)
        self._random = r = random.Random(seed)
        self._regions = [b.argument(place) for place in range(3)]
        self._values, self._most = [], r.choice([4, 12, 30, 60, 120])
        self._shapes = [(1, 1)] + [(emitter.vector_bytes // size, r.choice([1, 1, 2, 3])) for size in (4, 8)]
        self._shapes = r.sample(self._shapes, r.randint(1, 3))
        self._local = b.local(r.choice([64, 5000, 40000])) and b.local(256)
        for offset in range(0, 256, 8):
            b.store_word(Address(FRAME, self._local + offset), b.word(offset))
        self._steps = [self._arithmetic] * 12 + [self._load] * 4 + [self._on_words] * r.choice([1, 4, 12])
        self._steps += [self._store, self._store, self._convert, self._across, self._shift, self._test, self._select]
        self._steps += [self._gather, self._packed, self._reshape, self._rotate]
        self._reshape()

    # Values

    @property
    def shape(self):
        return self.builder.lanes, self.builder.copies

    def _shape(self, lanes, copies):
        self.builder.set_lanes(lanes, copies, I64)

    def _reshape(self):
        self._shape(*self._random.choice(self._shapes))

    def _kind(self, *kinds):
        b = self.builder
        return self._random.choice([k for k in kinds or range(4) if b.lanes * BYTES[k] <= b.emitter.vector_bytes])

    def _constant(self, sort):
        b, r, kind = self.builder, self._random, kind_of(sort)
        if sort in (I32, I64) and r.random() < 0.2:
            return b.places(sort, r.choice(NUMBERS))
        if sort in (F32, F64):
            return b.constant(sort, r.choice(REALS))
        return b.bits(kind, r.choice(WIDE_NUMBERS if sort == kind else [0, -1]))

    def _pick(self, sort, lanes=0):
        b, r = self.builder, self._random
        lanes, copies = (1, 1) if sort == WORD else (lanes or b.lanes, b.copies)
        found = [value for value in self._values if value.sort == sort and value.lanes >= lanes]
        if r.random() < 0.1 or (not found and (sort in (MASK32, MASK64) or lanes > b.lanes)):
            return self._constant(sort)
        if not found:
            return self._load(sort)
        value = r.choice(found[-3:] if r.random() < 0.4 else found)
        return value.register | SPREAD if value.copies >= copies > 1 else value.register + r.randrange(value.copies)

    def _keep(self, sort, register):
        """The last instruction gave this. It may set an older value again instead."""
        b, r = self.builder, self._random
        shape = (1, 1) if sort == WORD else (b.lanes, b.copies)
        read = [each for each in b.words[-5:-2] if each < SPREAD] if shape[1] > 1 else []  # by all copies
        older = [
            v for v in self._values if v[1:] == (sort, *shape) and all(not 0 <= x - v.register < v.copies for x in read)
        ]
        if older and r.random() < 0.3:
            register = r.choice(older).register | register & SPREAD
            b.reset_last(register)
            return register
        self._values.append(Value(register % SPREAD, sort, *shape))
        if len(self._values) > self._most:
            del self._values[r.randrange(len(self._values) - 1)]
        return register

    # Memory

    def _address(self, kind, size, lanes, *, is_read):
        """Often the elements end at a guard page, or begin at one."""
        b, r = self.builder, self._random
        stride = size * r.choice([1, 1, 1, 1, 2, 2, 3, -1, -2, 17, -70, 600, *[0] * is_read])
        stride = stride if abs(stride) * lanes < REGION // 2 else size
        span, room = abs(stride) * (lanes - 1) + size, REGION if is_read else REGION // 2
        unit = size if kind <= F64 else r.choice([1, size])
        start = r.choice([0, room - span, *[r.randrange(0, min(most, room - span) + 1, unit) for most in (600, room)]])
        base, offset, index, scale = self._regions[min(kind, 2)], start - min(0, stride * (lanes - 1)), ABSENT, 0
        if kind > F64 and span <= 128 and r.random() < 0.15:
            base, offset = FRAME, self._local + offset - start + start % 128
        if r.random() < 0.4:
            part = r.choice([offset, 8, -24]) if base != FRAME else -8
            scale = r.choice([0, 0, 1, 2, 3])
            index, offset = b.move_word(b.word(part >> scale)), offset - (part >> scale << scale)
        if base != FRAME and r.random() < 0.3:
            wanted = r.choice([*NUMBERS, 64, -64, 8128, 8192, -8192, -8256, 65520, 65536, 2**31 + 8])
            base, offset = b.plus(base, offset - wanted), wanted
        return Address(base, offset, index, stride, scale)

    def _size(self, kind):
        return self._random.choice([1, 2, 4]) if kind == I32 else BYTES[kind]

    def _load(self, kind=None):
        b = self.builder
        if kind == WORD:
            size, is_signed = self._random.choice([1, 2, 4, 8, 8, 8]), self._random.random() < 0.5
            return self._keep(WORD, b.load_word(self._address(WORD, size, 1, is_read=True), size, is_signed))
        kind = self._kind() if kind is None else kind
        size = self._size(kind)
        at = self._address(kind, size, b.lanes * b.copies, is_read=True)
        if self._random.random() < 0.1 and abs(at.offset) < 2**30:
            b.prefetch(at)
        x = b.load_bytes(kind, size, at)
        self._values.append(Value(x % SPREAD, kind, b.lanes, b.copies))
        return x

    def _store(self):
        b, kind = self.builder, self._kind()
        x, size = self._pick(kind), self._size(kind)
        x = b.op(Code.AND, I32, x, b.bits(I32, 256**size - 1)) if size < 4 else x
        b.store_bytes(kind, size, self._address(kind, size, b.lanes * b.copies, is_read=False), x)

    def _gather(self):
        b, r = self.builder, self._random
        if b.lanes * 8 <= b.emitter.vector_bytes:
            kind, below = self._kind(), r.choice([0, 4096])
            offsets = b.op(Code.AND, I64, self._pick(I64), b.bits(I64, REGION - BYTES[kind]))
            offsets = b.places(I64, 40) if r.random() < 0.2 else offsets
            offsets = b.op(Code.SUBTRACT, I64, offsets, b.bits(I64, below)) if below else offsets
            x = b.op(Code.GATHER, kind, b.plus(self._regions[min(kind, 2)], below), offsets)
            b.words[-7] |= BYTES[kind] << 32
            self._keep(kind, x)

    def _leave(self):
        b, shape, end = self.builder, self.shape, REGION
        result = self._pick(WORD)
        for x, sort, lanes, copies in self._values:
            kind = kind_of(sort)
            end -= -(-lanes * copies * BYTES[kind] // 8) * 8
            at = Address(self._regions[min(kind, 2)], end, stride=BYTES[kind])
            self._shape(lanes, copies)
            if kind == WORD:
                b.store_word(at, x)
            else:
                b.store_bytes(kind, BYTES[kind], at, x | SPREAD * (copies > 1))
        b.leave(result)
        self._shape(*shape)

    # Vectors

    def _arithmetic(self):
        b, r, kind = self.builder, self._random, self._kind()
        if r.random() < 0.15:
            sort = r.choice([INTEGERS[BYTES[kind]], MASKS[BYTES[kind]]])
            self._keep(sort, b.op(r.choice(BIT_CODES), kind, self._pick(sort), self._pick(sort)))
            return
        reals = [Code.MULTIPLY, Code.DIVIDE, Code.ROOT, Code.ROUND, Code.SMALLER, Code.LARGER, *[Code.MULTIPLY_ADD] * 3]
        own = {I32: [Code.MULTIPLY, Code.MULTIPLY_HIGH, Code.SMALLER, Code.LARGER], I64: [Code.MULTIPLY_HALVES]}
        code = r.choice([Code.MOVE, Code.ADD, Code.SUBTRACT, *own.get(kind, reals)])
        count = {Code.MOVE: 1, Code.ROOT: 1, Code.ROUND: 1, Code.MULTIPLY_ADD: 3}.get(code, 2)
        operands = [self._pick(kind) for _ in range(count)]
        if code == Code.MULTIPLY_HIGH:
            operands[1] = r.choice([b.bits(I32, r.getrandbits(32)), b.op(Code.SPLAT, I32, operands[1])])
        self._keep(kind, b.op(code, kind, *operands, number=r.randrange(4) * (code == Code.ROUND)))

    def _packed(self):
        b, r = self.builder, self._random
        if b.lanes * 4 == b.emitter.vector_bytes:
            size, codes = (
                r.randint(1, 2),
                [Code.ADD, Code.SUBTRACT, Code.SMALLER, Code.LARGER, Code.EQUAL, Code.GREATER],
            )
            x = b.op(r.choice(codes + [Code.MULTIPLY] * (size - 1)), I32, self._pick(I32), self._pick(I32))
            b.words[-7] |= size << 32
            self._keep(I32, x)

    def _shift(self):
        b, r, kind = self.builder, self._random, self._kind(I32, I64)
        code, most = (
            r.choice([Code.SHIFT_LEFT, Code.SHIFT_RIGHT, *[Code.SHIFT_SIGNED] * (kind == I32)]),
            8 * BYTES[kind] - 1,
        )
        if r.random() < 0.5:
            self._keep(kind, b.op(code, kind, self._pick(kind), number=r.choice([0, 1, most, r.randint(0, most)])))
        else:
            count = b.op(Code.AND, kind, self._pick(kind), b.bits(kind, most))
            self._keep(kind, b.op(code, kind, self._pick(kind), count))

    def _test(self):
        b, kind = self.builder, self._kind()
        code = self._random.randint(Code.EQUAL, Code.AT_LEAST if kind <= F64 else Code.GREATER)
        return kind, self._keep(MASKS[BYTES[kind]], b.op(code, kind, self._pick(kind), self._pick(kind)))

    def _select(self):
        kind, mask = self._test() if self._random.random() < 0.5 else (self._kind(), None)
        mask = self._pick(MASKS[BYTES[kind]]) if mask is None else mask
        self._keep(kind, self.builder.op(Code.SELECT, kind, self._pick(kind), self._pick(kind), mask))

    def _convert(self):
        b, r, source = self.builder, self._random, self._kind()
        kind = self._kind(*{F32: (F64, I32), F64: (F32, I32), I32: (F32, F64, I64), I64: (I32,)}[source])
        is_upper = (source, kind) == (F32, F64) and b.lanes > 1 and r.random() < 0.5
        x = self._pick(source, b.lanes * (1 + is_upper))
        if source <= F64 and kind == I32:
            x = b.op(
                Code.LARGER, source, b.op(Code.SMALLER, source, x, b.constant(source, 2e9)), b.constant(source, -2e9)
            )
        self._keep(kind, b.op(Code.CONVERT, kind, x, number=source, extra=int(is_upper)))

    def _across(self):
        b, r, kind = self.builder, self._random, self._kind()
        if b.lanes == 1 or r.random() < 0.4:
            self._keep(kind, b.op(Code.SPLAT, kind, self._pick(kind, 1)))
        else:
            distance = BYTES[kind] << r.randrange(b.lanes.bit_length() - 1)
            self._keep(kind, b.op(Code.EXCHANGE, kind, self._pick(kind), number=distance))

    def _rotate(self):
        """Moves are free, so at a label the registers must be shuffled."""
        b, r = self.builder, self._random
        if not self._values:
            return
        shape, (_, sort, lanes, copies) = (b.lanes, b.copies), r.choice(self._values)
        alike = [value.register | SPREAD * (copies > 1) for value in self._values if value[1:] == (sort, lanes, copies)]
        ring = r.sample(alike, min(len(alike), r.randint(2, 4)))
        self._shape(lanes, copies)
        first = b.op(Code.MOVE, kind_of(sort), ring[0])
        for to, source in zip(ring, [*ring[1:], first], strict=True):
            b.op(Code.MOVE, kind_of(sort), source)
            b.reset_last(to)
        self._shape(*shape)

    # Words

    def _condition(self):
        """Set it, and return a `When` that suits it."""
        b, r, shape = self.builder, self._random, self.shape
        self._shape(1, 1)
        kind, way = r.choice([F32, F64, WORD, WORD, WORD]), r.random()
        x = self._pick(kind)
        y = x if way < 0.15 else self._constant(kind) if way < 0.4 else self._pick(kind)
        self._shape(*shape)
        if kind == WORD and r.random() < 0.4:
            self._keep(WORD, b.word_op(r.randint(Code.ADD, Code.MULTIPLY), x, y, extra=1))
            return r.randint(When.OVERFLOWED, When.FITS)
        b.compare(x, y, kind)
        return r.randint(When.EQUAL, When.NOT_BELOW) if kind == WORD else r.randint(When.EXCEEDS, When.NOT_REACHES)

    def _word_arithmetic(self, x, y):
        b, r = self.builder, self._random
        shifts = range(Code.SHIFT_LEFT, Code.SHIFT_SIGNED + 1)
        code = r.choice([*range(Code.ADD, Code.XOR + 1), Code.DIVIDE, Code.DIVIDE, Code.MULTIPLY_HIGH, *shifts])
        if code in shifts:
            y = r.choice([b.word(r.choice([0, 1, 33, 63])), b.word_op(Code.AND, y, b.word(63))])
        elif code == Code.DIVIDE:  # it is neither 0 nor -1
            y = b.word_op(Code.OR, b.word_op(Code.AND, y, b.word(r.choice([-2, 254]))), b.word(2))
        return b.word_op(code, x, y, r.randrange(4) * (code == Code.DIVIDE))

    def _on_words(self):
        b, r, shape = self.builder, self._random, self.shape
        x, y = self._pick(WORD), self._pick(WORD)
        self._shape(1, 1)
        match r.randrange(17):
            case 0:
                self._keep(WORD, r.choice([b.plus, b.times])(x, r.choice(WIDE_NUMBERS)))
            case 1:
                self._keep(WORD, b.move_word(x))
            case 2:
                self._keep(WORD, b.to_word(self._pick(I64)))
            case 3:
                kind = self._kind(F32, F64, I64)
                self._keep(kind, b.from_word(x, kind))
            case 4:
                size = r.choice([1, 2, 4, 8])
                b.store_word(self._address(WORD, size, 1, is_read=False), x, size)
            case 5:
                self._load(WORD)
            case 6:
                self._keep(WORD, b.address_word(Address(x, r.choice(NUMBERS), y, scale=r.randrange(4))))
            case 7:
                self._keep(WORD, b.extended(x, r.choice([1, 2, 4]), r.random() < 0.5))
            case 8:
                kind = self._kind(F32, F64)
                self._keep(WORD, b.truncated(self._pick(kind), kind))
            case 9 | 10:
                when = self._condition()
                self._keep(WORD, b.select_word(when, x, y))
                self._keep(WORD, b.truth(when ^ r.randint(0, 1)))
            case 11:
                self._keep(WORD, b.on_words(r.randint(Code.ADD, Code.XOR), x, y))
            case _:
                self._keep(WORD, self._word_arithmetic(x, y))
        self._shape(*shape)
