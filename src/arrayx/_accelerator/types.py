"""Dtypes as the kernels have them: their names, the conversions between them, and numbers as arguments."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Any

from arrayx._accelerator.driver import current
from arrayx._accelerator.memory import CORE
from arrayx._dtypes import (
    ALL,
    HALVES,
    complex128,
    float32,
    float64,
    int64,
    real_of,
    supported_on,
    uint64,
)
from arrayx._loops.rows import looped_as
from arrayx.devices import CPU

if TYPE_CHECKING:
    from arrayx._dtypes import DType
    from arrayx.devices import Device

_NAMES = {dtype.name: f"{dtype.kind.upper()}{8 * dtype.itemsize}" for dtype in ALL} | {
    "bool": "BOOL",
    "bfloat16": "BF16",
}
INFINITY_BITS = {"float16": 0x7C00, "bfloat16": 0x7F80, "float32": 0x7F80 << 16, "float64": 0x7FF0 << 48}
_NUMBERS = {"b": "q8x", "i": "q8x", "u": "Q8x", "f": "d8x", "c": "dd"}
_SINGLES = {"f": "f12x", "c": "f4xf4x"}
_PACKERS = {
    dtype.name: struct.Struct("<" + (_SINGLES if looped_as(real_of(dtype)) is float32 else _NUMBERS)[dtype.kind]).pack
    for dtype in ALL
}


def c_type(dtype: DType) -> str:
    return _NAMES[dtype.name]


def general(dtype: DType) -> DType:
    """Return the dtype of the general programs that serve this one. Integers wrap alike when they are stored."""
    return {"i": int64, "u": uint64}.get(dtype.kind) or looped_as(dtype)


def widest(dtype: DType, device: Device) -> DType:
    """Return the dtype of the most precise general programs for its kind. All but uint64 fit in int64."""
    wide = {"f": float64, "c": complex128}.get(dtype.kind, uint64 if dtype is uint64 else int64)
    return supported_on(wide, device)


def converted(x: str, source: DType, target: DType, has_float64: bool) -> str:
    """Return the C expression of a cast."""
    if source is target:
        return x
    if source in HALVES:
        return converted(f"widen_{c_type(source)}({x})", float32, target, has_float64)
    if target.kind == "c":
        parts = (f"({x}).re", f"({x}).im") if source.kind == "c" else (x, "0")
        real, imag = (converted(part, real_of(source), real_of(target), has_float64) for part in parts)
        return f"make_{c_type(target)}({real}, {imag})"
    if source.kind == "c":
        truth = f"(({x}).re != 0 || ({x}).im != 0)"
        return truth if target.kind == "b" else converted(f"({x}).re", real_of(source), target, has_float64)
    if target.kind == "b":
        return f"(({x}) != 0)"
    if target in HALVES:
        is_exact = source is float32 or source.itemsize < 4 or not has_float64
        return f"narrow_{c_type(target)}({f'(F32)({x})' if is_exact else f'odd_F32((F64)({x}))'})"
    if source.kind == "f" and target.kind in "iu":
        via = "U64" if target is uint64 else "I64" if target is int64 or target.name == "uint32" else "I32"
        x = f"{c_type(source)}_to_{via}({x})"
    return f"({c_type(target)})({x})"


def number_words(value: Any, dtype: DType) -> bytes:
    """Return a Python number, rounded to a dtype, as the two words from which a kernel reads its `looped_as` form."""
    is_direct = type(value) is float and (dtype is float64 or (dtype is float32 and -3e38 < value < 3e38))
    exact = value if is_direct else CORE.item(CORE.full((), value, dtype, CPU))
    pack = _PACKERS[dtype.name]
    words = pack(exact.real, exact.imag) if dtype.kind == "c" else pack(exact)
    return current.recording.marked(words, value, dtype) if current.recording else words
