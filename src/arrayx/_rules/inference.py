"""What the rows for quantized weights, and the products with a finish, are in terms of other rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.levels import detach
from arrayx._dtypes import float16, float32, int8, int32
from arrayx._operands.conversion import is_array
from arrayx._table import ROWS
from arrayx._table.formats import FORMATS, Bits, Format

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType

_EXACT_TERMS = 256  # products of two bytes, whose sum float32 holds


def _numbers(blocks: Array, at: int, count: int, dtype: DType) -> Array:
    """Return some numbers of each block as float32."""
    own = ops.cast(blocks[..., at : at + count * dtype.itemsize], blocks.dtype, row_major=True)
    return ops.cast(ops.bitcast(own, dtype), float32)


def _field(blocks: Array, bits: Bits, elements: int) -> Array:
    *lead, _ = blocks.shape
    count = elements * bits.width // 8
    runs = ops.reshape(blocks[..., bits.at : bits.at + count], (*lead, count // bits.run, 1, bits.run))
    shifts = ops.arange(0, 8, bits.width, dtype=blocks.dtype, device=blocks.device)[:, None]
    return ops.reshape((runs >> shifts) & ((1 << bits.width) - 1), (*lead, elements))


def _packed_factors(blocks: Array, at: int, half: int) -> Array:
    first, last = blocks[..., at + 4 * half : at + 4 * half + 4], blocks[..., at + 8 : at + 12]
    return ops.concat((first & 63, (last >> 4 * half) & 15 | (first >> 6) << 4), axis=-1)


def _values(blocks: Array, f: Format) -> Array:
    scale = _numbers(blocks, f.scale, 1, float16)
    if f.low.width == 8:
        return _numbers(blocks, f.low.at, f.elements, int8) * scale
    integers = _field(blocks, f.low, f.elements)
    integers = integers if f.high is None else integers | _field(blocks, f.high, f.elements) << 4
    steps = ops.cast(integers, float32) - f.zero
    minimum = None if f.minimum is None else _numbers(blocks, f.minimum, 1, float16)
    if f.group:
        count = f.elements // f.group
        steps = ops.reshape(steps, (*steps.shape[:-1], count, f.group))
        if minimum is None:
            return steps * (scale * _numbers(blocks, f.factors, count, int8))[..., None]
        scale, minimum = (
            (each * _packed_factors(blocks, f.factors, half))[..., None] for half, each in enumerate((scale, -minimum))
        )
    return steps * scale if minimum is None else steps * scale + minimum


def _dequantize(weight: Array, format: str) -> Array:
    f, (*lead, nbytes) = FORMATS[format], weight.shape
    if not f.elements:
        return _numbers(weight, 0, nbytes - f.nbytes, int8) * _numbers(weight, nbytes - f.nbytes, 1, float32)
    values = _values(ops.reshape(weight, (*lead, nbytes // f.nbytes, f.nbytes)), f)
    return ops.reshape(values, (*lead, nbytes // f.nbytes * f.elements))


def steps_of_rows(x: Array) -> tuple[Array, Array]:
    """Return the integers and the scales of "int8", for float32."""
    scale = ops.max(ops.abs(x), axis=-1, keepdims=True) / 127 if x.shape[-1] else ops.sum(x, axis=-1, keepdims=True)
    return ops.clamp(ops.round(x / ops.where(scale > 0, scale, 1)), -127, 127), scale


def passing_gradient(values: Array, x: Array) -> Array:
    """Return some values with the derivatives of `x`."""
    return values if x._tracker is None else values + (x - detach(x))


def rounded_tokens(x: Array) -> Array:
    """Return float32 as a product with an "int8" weight reads it."""
    return passing_gradient(ops.multiply(*steps_of_rows(detach(x))), x)


def _linear(x: Array, weight: Array, bias: Any, format: str) -> Array:
    x = rounded_tokens(x) if format == "int8" else x
    return ops.linear(x, ops.dequantize(weight, format) if format else weight, bias)


def integer_product(a: Array, b: Array) -> Array:
    """Return the exact product, as int32, of float32 that hold differences of bytes."""
    pieces = [slice(start, start + _EXACT_TERMS) for start in range(0, max(a.shape[-1], 1), _EXACT_TERMS)]
    parts = (ops.cast(a[..., piece] @ (b[piece] if b.ndim == 1 else b[..., piece, :]), int32) for piece in pieces)
    return sum(parts, next(parts))


def _integer_linear(x: Array, weight: Array, x_zero: Any, weight_zero: Any) -> Array:
    x_zero = ops.reshape(x_zero, ()) if is_array(x_zero) else x_zero
    return integer_product(ops.cast(x - x_zero, float32), ops.cast(weight.mT - weight_zero, float32))


def _finished(y: Array, axis: int, finish: str, operands: tuple[Array, ...]) -> Array:
    spread = (x if x.shape == y.shape else ops.reshape(x, (-1, *[1] * (y.ndim - 1 - axis % y.ndim))) for x in operands)
    for name in finish.split():
        y = getattr(ops, name)(y, *[next(spread) for _ in ROWS[name].params[1:]])
    return y


COMPOSITIONS: dict[str, Callable[..., Any]] = {
    "dequantize": _dequantize,
    "quantized_linear": _linear,
    "integer_linear": _integer_linear,
    "window_maxima": lambda *args: ops.max_pool(*args)[0],
    "finished_linear": lambda *args: _finished(_linear(*args[:-2]), -1, *args[-2:]),
    "finished_integer_linear": lambda *args: _finished(ops.cast(_integer_linear(*args[:-2]), float32), -1, *args[-2:]),
    "finished_convolve": lambda *args: _finished(ops.convolve(*args[:-2]), 1, *args[-2:]),
}
