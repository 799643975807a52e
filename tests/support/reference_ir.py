"""What the instructions of `_table/machine.py` mean, one at a time, with no choice of registers and no encoding."""

import ctypes
import ctypes.util
import operator

import numpy as np

from arrayx._table.machine import Code, Division, Frame, Kind, Register, Rounding, When

DTYPES = {Kind.F32: np.float32, Kind.F64: np.float64, Kind.I32: np.int32, Kind.I64: np.int64}
DTYPES = {kind: np.dtype(dtype) for kind, dtype in DTYPES.items()}
_LIBM = ctypes.CDLL(ctypes.util.find_library("m"))


def from_libm(name, kind, count):
    real, suffix = (ctypes.c_float, "f") if kind == Kind.F32 else (ctypes.c_double, "")
    return ctypes.CFUNCTYPE(*[real] * (1 + count))((name + suffix, _LIBM))


_FMA = {kind: from_libm("fma", kind, 3) for kind in (Kind.F32, Kind.F64)}
_ARITHMETIC = {
    Code.MOVE: lambda a: a,
    Code.ADD: operator.add,
    Code.SUBTRACT: operator.sub,
    Code.MULTIPLY: operator.mul,
    Code.DIVIDE: operator.truediv,
    Code.ROOT: np.sqrt,
    Code.SMALLER: lambda a, b: np.where(a < b, a, b),
    Code.LARGER: lambda a, b: np.where(a > b, a, b),
}
_ON_UNSIGNED = {
    Code.AND: operator.and_,
    Code.OR: operator.or_,
    Code.XOR: operator.xor,
    Code.AND_NOT: lambda a, b: ~a & b,
    Code.SELECT: lambda a, b, c: np.where(c, b, a),
    Code.MULTIPLY_HALVES: lambda a, b: (a & 0xFFFFFFFF) * (b & 0xFFFFFFFF),
    Code.MULTIPLY_HIGH: lambda a, b: (a.astype(np.uint64) * b >> 32).astype(np.uint32),
}
_SHIFTS = {Code.SHIFT_LEFT: operator.lshift, Code.SHIFT_RIGHT: operator.rshift, Code.SHIFT_SIGNED: operator.rshift}
_TESTS = {Code.EQUAL: np.equal, Code.UNEQUAL: np.not_equal, Code.LESS: np.less, Code.AT_MOST: np.less_equal}
_TESTS |= {Code.GREATER: np.greater, Code.AT_LEAST: np.greater_equal}
_ROUNDINGS = {Rounding.NEAREST: np.rint, Rounding.DOWN: np.floor, Rounding.UP: np.ceil, Rounding.TOWARDS_ZERO: np.trunc}
_WHEN = {When.EQUAL: operator.eq, When.UNEQUAL: operator.ne, When.LESS: operator.lt, When.AT_LEAST: operator.ge}
_WHEN |= {When.BELOW: lambda a, b: a % 2**64 < b % 2**64, When.NOT_BELOW: lambda a, b: a % 2**64 >= b % 2**64}
_WHEN |= {When.OVERFLOWED: operator.ne, When.FITS: operator.eq}  # a true result, and the word
_WHEN |= {When.EXCEEDS: operator.gt, When.NOT_EXCEEDS: lambda a, b: not a > b}
_WHEN |= {When.REACHES: operator.ge, When.NOT_REACHES: lambda a, b: not a >= b}


def as_word(number):
    return (number + 2**63) % 2**64 - 2**63


def _orders(words):
    """Yield each copy of each instruction."""
    for start in range(0, len(words), 7):
        head, *registers, number, extra = words[start : start + 7]
        code, kind, lanes, copies, size, scale = head.to_bytes(6, "little")
        for copy in range(copies):
            named = [r - Register.SPREAD + copy if r >= Register.SPREAD else r for r in registers]
            further = copy * lanes * extra if code in (Code.CONSTANT, Code.LOAD, Code.STORE) else 0
            yield code, kind, lanes, size, scale, *named, number + further, extra


class Reference:
    """A word is an int, and a vector the bytes of the lanes that were set, so that no others can be read.

    `functions` has the meaning of each address that is called with words.
    """

    def __init__(self, words, functions, local_bytes=1 << 16):
        self._orders, self._functions = list(_orders(words)), functions
        self._labels = {order[-1]: place for place, order in enumerate(self._orders) if order[0] == Code.LABEL}
        self._frame = np.zeros((Frame.LOCALS + local_bytes) // 8, np.int64)
        self._values, self._compared = {Register.FRAME: self._frame.ctypes.data}, None
        for code, kind, _, _, _, out, *_, number, extra in self._orders:
            if code == Code.CONSTANT and kind == Kind.WORD:
                self._values[out] = number
            elif code == Code.CONSTANT:
                self._values[out] = (number + extra * np.arange(16)).astype(f"i{DTYPES[kind].itemsize}").tobytes()

    def run(self, *arguments):
        self._frame[Frame.ARGUMENTS // 8 :][:3] = arguments
        values, place = self._values, 0
        with np.errstate(all="ignore"):
            while True:
                code, kind, lanes, size, scale, out, a, b, c, number, extra = self._orders[place]
                place += 1
                if code in (Code.LOAD, Code.STORE) or (code, kind, extra) == (Code.ADD, Kind.WORD, 0):
                    b, number = Register.ABSENT, as_word(number + (values.get(b, 0) << scale))
                if code == Code.JUMP_IF and a != Register.ABSENT:
                    self._compared = values[a], values.get(b, number)
                if code == Code.RETURN:
                    return values[a]
                if code == Code.JUMP or (code == Code.JUMP_IF and _WHEN[c](*self._compared)):
                    place = self._labels[extra]
                elif code == Code.STORE:
                    self._store(kind, lanes, size, as_word(values[a] + number), extra, values[c])
                elif code in (Code.CONSTANT, Code.LABEL, Code.JUMP_IF, Code.PREFETCH):
                    pass
                elif code == Code.COMPARE:
                    reals = [np.frombuffer(values[r], f"f{extra}", 1)[0] for r in (a, b) if extra]
                    self._compared = reals or (values[a], values.get(b, number))
                elif kind == Kind.WORD:
                    values[out] = as_word(self._word(code, size, a, b, number, extra))
                else:
                    result = self._vector(code, kind, lanes, size, a, b, c, number, extra)
                    values[out] = result if type(result) in (int, bytes) else result.tobytes()

    @staticmethod
    def _store(kind, lanes, size, address, stride, value):
        value, width = (
            (value.to_bytes(8, "little", signed=True), 8) if kind == Kind.WORD else (value, DTYPES[kind].itemsize)
        )
        assert len(value) >= lanes * width
        for lane in range(lanes):
            ctypes.memmove(address + lane * stride, value[lane * width :], size)

    def _word(self, code, size, a, b, number, extra):
        values = self._values
        if code == Code.CALL:
            return self._functions[number](*self._frame[Frame.PASSED // 8 :][:extra].tolist(), *[0] * (5 - extra))
        if code == Code.LOAD:
            return int.from_bytes(ctypes.string_at(as_word(values[a] + number), size), "little", signed=bool(extra))
        x, y = values.get(a), values.get(b, number)
        match code:
            case Code.MOVE:
                return x
            case Code.TRUTH:
                return int(_WHEN[extra](*self._compared))
            case Code.SELECT:
                return y if _WHEN[extra](*self._compared) else x
            case Code.CONVERT if number == Kind.WORD:
                return int.from_bytes((x % 256**size).to_bytes(size, "little"), "little", signed=bool(extra))
            case Code.CONVERT:
                real = np.frombuffer(x, DTYPES[number], 1).item()
                return int(real) if abs(real) < 2**63 else -(2**63)
            case Code.DIVIDE:
                x, y = (x % 2**64, y % 2**64) if extra & Division.UNSIGNED else (x, y)
                quotient = abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)
                return x - quotient * y if extra & Division.REMAINDER else quotient
            case Code.MULTIPLY_HIGH:
                return x % 2**64 * (y % 2**64) >> 64
        result = (_ARITHMETIC | _ON_UNSIGNED | _SHIFTS)[code](x % 2**64 if code == Code.SHIFT_RIGHT else x, y)
        self._compared = (result, as_word(result)) if extra else None
        return result

    def _vector(self, code, kind, lanes, size, a, b, c, number, extra):
        values, dtype = self._values, DTYPES[kind]
        width = dtype.itemsize

        def operands(dtype):
            count = lanes * width // np.dtype(dtype).itemsize
            return [np.frombuffer(values[r], dtype, count) for r in (a, b, c) if r != Register.ABSENT]

        if code in (Code.LOAD, Code.GATHER):
            if code == Code.GATHER:
                offsets = np.frombuffer(values[b], np.int64, lanes).tolist()
            else:
                offsets = [number + lane * extra for lane in range(lanes)]
            return b"".join(
                [ctypes.string_at(as_word(values[a] + offset), size).ljust(width, b"\0") for offset in offsets]
            )
        if size:
            dtype = np.dtype(f"i{size}")
        if code in _ARITHMETIC:
            return _ARITHMETIC[code](*operands(dtype))
        if code in _ON_UNSIGNED:
            return _ON_UNSIGNED[code](*operands(f"u{width}"))
        if code in _TESTS:
            return -_TESTS[code](*operands(dtype)).astype(f"i{dtype.itemsize}")
        if code in _SHIFTS:
            x, *count = operands(dtype if code == Code.SHIFT_SIGNED else f"u{width}")
            return _SHIFTS[code](x, count[0] if count else number)
        match code:
            case Code.MULTIPLY_ADD:
                return np.array(list(map(_FMA[kind], *[x.tolist() for x in operands(dtype)])), dtype)
            case Code.CALL:
                reals = [x.item() for x in operands(dtype)]
                return dtype.type(
                    ctypes.CFUNCTYPE(*[np.ctypeslib.as_ctypes_type(dtype)] * (1 + len(reals)))(number)(*reals)
                )
            case Code.ROUND:
                return _ROUNDINGS[number](*operands(dtype))
            case Code.CONVERT:
                return np.frombuffer(values[a], DTYPES[number], lanes, 4 * lanes * extra).astype(dtype)
            case Code.SPLAT:
                return values[a][:width] * lanes
            case Code.EXCHANGE:
                return operands(dtype)[0][np.arange(lanes) ^ number // width]
            case Code.TO_WORD:
                return int(operands(np.int64)[0][0])
            case Code.FROM_WORD:
                return np.array([values[a]], np.int64).astype(dtype)
            case Code.ANY_LANE:
                return int(operands(dtype)[0].any())
        raise NotImplementedError(code)
