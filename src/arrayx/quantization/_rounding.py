"""From floats to the bytes of a format. The blocks are rounded as llama.cpp rounds them, so the bytes are the same."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._dispatch.levels import detach
from arrayx._dtypes import float16, float32, int8, uint8
from arrayx._rules.inference import passing_gradient, steps_of_rows
from arrayx._standard.indexing import take_along_axis
from arrayx._table.formats import FORMATS

if TYPE_CHECKING:
    from arrayx._base.typing import Array

_AT_ONCE = 1 << 20  # elements, whose temporaries stay small


def _as_bytes(x: Array) -> Array:
    return ops.bitcast(ops.cast(x, x.dtype, row_major=True), uint8)


def _reciprocal(scale: Array) -> Array:
    """A scale too small for this is 0 in float16."""
    return ops.where(ops.abs(scale) > 2.0**-100, 1 / scale, 0)


def _int8(rows: Array) -> tuple[Array, ...]:
    steps, scale = steps_of_rows(rows)
    return scale, _as_bytes(ops.cast(steps, int8)), _as_bytes(scale)


def _q8_0(blocks: Array) -> tuple[Array, ...]:
    scale = ops.max(ops.abs(blocks), axis=-1, keepdims=True) / 127
    ratios = blocks * _reciprocal(scale)
    whole = ops.trunc(ratios)
    steps, scale = whole + ops.trunc(2 * (ratios - whole)), ops.cast(scale, float16)  # halves go away from 0
    return scale, _as_bytes(scale), _as_bytes(ops.cast(steps, int8))


def _q4_0(blocks: Array) -> tuple[Array, ...]:
    scale = take_along_axis(blocks, ops.argmax(ops.abs(blocks), axis=-1, keepdims=True)) / -8
    steps, scale = ops.cast(ops.minimum(blocks * _reciprocal(scale) + 8.5, 15), uint8), ops.cast(scale, float16)
    return scale, _as_bytes(scale), steps[..., :16] | steps[..., 16:] << 4


# Each gives the scales, and then the parts of a block.
_ENCODERS = {"int8": _int8, "q8_0": _q8_0, "q4_0": _q4_0}


def require_writable(format: str) -> None:
    if not isinstance(format, str) or format not in _ENCODERS:
        raise error(ValueError, f"format must be one of {', '.join(map(repr, _ENCODERS))}, not {shown(format)}")


def padded(x: Array, length: int) -> Array:
    """Return an array with zeros after its last axis."""
    if x.shape[-1] == length:
        return x
    return ops.concat((x, ops.zeros((*x.shape[:-1], length - x.shape[-1]), dtype=x.dtype, device=x.device)), axis=-1)


def stored_columns(columns: int, format: str) -> int:
    return columns + -columns % (FORMATS[format].elements or 1)


def _encoded(x: Array, format: str) -> tuple[Array, Array]:
    """Return the bytes, and whether they could hold every value."""
    f, (*lead, columns) = FORMATS[format], x.shape
    values = padded(ops.cast(detach(x), float32), columns := stored_columns(columns, format))
    count = columns // f.elements if f.elements else 1
    scale, *parts = _ENCODERS[format](ops.reshape(values, (*lead, count, f.elements or columns)))
    blocks = ops.concat(parts, axis=-1)
    return ops.reshape(blocks, (*lead, count * blocks.shape[-1])), ops.all(ops.isfinite(scale))


def encoded(matrix: Array, format: str, name: str) -> Array:
    step, pieces = 1 + _AT_ONCE // (matrix.shape[1] + 1), []
    for start in range(0, max(len(matrix), 1), step):
        piece, is_held = _encoded(matrix[start : start + step], format)
        if piece.device != "meta" and not is_held:
            raise error(ValueError, f"{name} has values that are not finite, or too large for {format}")
        pieces.append(piece)
    return ops.concat(pieces)


def rounded(x: Array, format: str) -> Array:
    """Return the values that a format would hold, with the derivatives of `x`."""
    values = ops.dequantize(_encoded(x, format)[0], format)[..., : x.shape[-1]]
    return passing_gradient(ops.cast(values, x.dtype), x)
