"""Creation, views, joins, indexing and writes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dtypes import float16, float32, float64, int64, uint8
from arrayx._standard.manipulation import broadcast_arrays
from arrayx.onnx._writing.builder import Builder, Unexportable, Value
from arrayx.onnx._writing.translating import FORMULAS, WRITERS, formula, inline, writer

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx._graph.nodes import Views

_END = 2**63 - 1
_EXPONENT_BITS = {float16: 5, float32: 8}


def axes_of(axis: Any, ndim: int) -> list[int]:
    return list(range(ndim)) if axis is None else [each % ndim for each in (axis if type(axis) is tuple else (axis,))]


def _filled(b: Builder, y: Array, value: Any) -> Value:
    return b.op("Expand", b.cast(value, y.dtype), y.shape) if y.ndim else b.cast(value, y.dtype)


def _counting(b: Builder, count: int, dtype: DType) -> Value:
    return b.cast(b.op("Range", b.cast(0, int64), count, 1), dtype)


@writer("arange")
def _arange(b: Builder, y: Array, start: Any, stop: Any, step: Any, **_: Any) -> Value:
    start, dtype = 0 if stop is None else start, int64 if type(start) is type(step) is int else float64
    items = _counting(b, y.shape[0], dtype)
    return b.op("Add", b.op("Mul", items, step), start)


@writer("linspace")
def _linspace(b: Builder, y: Array, start: Any, stop: Any, num: int, *, endpoint: bool, **_: Any) -> Value:
    items, steps = _counting(b, num, float64), b.op("Max", b.cast(num - endpoint, float64), 1)
    spaced = b.op("Add", b.op("Mul", items, b.op("Div", b.op("Sub", b.cast(stop, float64), start), steps)), start)
    spaced = b.op("Where", b.op("Equal", items, steps), stop, spaced)
    return spaced if y.dtype.kind == "f" else b.op("Floor", spaced)


@writer("eye")
def _eye(b: Builder, y: Array, *_: Any, k: int, **__: Any) -> Value:
    rows, columns = (_counting(b, count, int64) for count in y.shape)
    return b.op("Equal", b.op("Unsqueeze", b.op("Add", rows, k), [1]), columns)


def _sliced(b: Builder, x: Value, parts: dict[int, slice]) -> Value:
    def bounds(part: slice) -> tuple[int, int, int]:
        first, last = (0, _END) if (part.step or 1) > 0 else (-1, -_END)
        given = first if part.start is None else part.start, last if part.stop is None else part.stop, part.step or 1
        start, stop, step = (max(-_END, min(each, _END - (i == 1 and last < 0))) for i, each in enumerate(given))
        return start, stop, step

    if not parts:
        return x
    starts, stops, steps = zip(*map(bounds, parts.values()), strict=True)
    return b.op("Slice", x, starts, stops, list(parts), steps)


@writer("subview")
def _subview(b: Builder, y: Array, x: Value, key: Any) -> Value:
    items = list(key) if type(key) is tuple else [key]
    spare = x.ndim - sum(item is not None and item is not ... for item in items)
    items = [each for item in items for each in ([slice(None)] * spare if item is ... else [item])]
    taking = list(enumerate(item for item in items if item is not None))
    result = _sliced(b, x, {axis: item for axis, item in taking if type(item) is slice and item != slice(None)})
    for axis, item in reversed(taking):
        result = result if type(item) is slice else b.op("Gather", result, item, axis=axis)
    added = [axis for axis, item in enumerate(i for i in items if i is None or type(i) is slice) if item is None]
    return b.op("Unsqueeze", result, added) if added else result


def permuted(b: Builder, x: Value, order: Sequence[int]) -> Value:
    return x if list(order) == sorted(order) else b.op("Transpose", x, perm=list(order))


def _with_axes(b: Builder, kind: str, x: Value, axes: list[int]) -> Value:
    return b.op(kind, x, axes) if axes else x


@writer("concat")
def _concat(b: Builder, y: Array, arrays: tuple[Value, ...], axis: int | None) -> Value:
    parts = [b.cast(x if axis is not None else b.reshape(x, [-1]), y.dtype) for x in arrays if all(x.shape)]
    return b.op("Concat", *parts, axis=axis or 0)


@writer("stack")
def _stack(b: Builder, y: Array, arrays: tuple[Value, ...], axis: int) -> Value:
    return b.op("Concat", *[b.op("Unsqueeze", b.cast(x, y.dtype), [axis % y.ndim]) for x in arrays], axis=axis)


def _coordinates(*indices: Array) -> Array:
    return ops.stack([ops.cast(each, int64) for each in broadcast_arrays(*indices)], axis=-1)


@writer("gather")
def _gather(b: Builder, y: Array, x: Value, indices: tuple[Value, ...], axis: int) -> Value:
    axis, count = axis % x.ndim, len(indices)
    if count == 1:
        return b.op("Gather", x, b.cast(indices[0], int64), axis=axis)
    front = permuted(b, x, [*range(axis, axis + count), *range(axis), *range(axis + count, x.ndim)])
    picked, new = b.op("GatherND", front, inline(b, _coordinates, *indices)), y.ndim - x.ndim + count
    return permuted(b, picked, [*range(new, new + axis), *range(new), *range(new + axis, y.ndim)])


@formula("diagonal")
def _diagonal(x: Array, offset: int) -> Array:
    square = x[..., max(-offset, 0) :, max(offset, 0) :]
    square = square[..., : square.shape[-1], : square.shape[-2]]
    return ops.reshape(square, (*x.shape[:-2], -1))[..., :: square.shape[-1] + 1]


@formula("strided")
def _strided(x: Array, shape: Any, strides: Any, offset: int) -> Array:
    places = ops.full((), offset, dtype=int64, device=x.device)
    for length, stride in zip(*[each if type(each) is tuple else (each,) for each in (shape, strides)], strict=True):
        places = places[..., None] + ops.arange(length, device=x.device) * stride
    return ops.gather(x, (places,), x.ndim - 1)


@formula("bitcast")
def _bitcast(x: Array, dtype: DType) -> Any:
    """Only what quantized weights need: bytes as floating numbers."""
    if x.dtype is dtype or (x.dtype.itemsize == dtype.itemsize and x.dtype.kind in "biu" and dtype.kind in "iu"):
        return ops.cast(x, dtype)
    if x.dtype is not uint8 or dtype not in _EXPONENT_BITS:
        raise Unexportable(f"views {x.dtype} as {dtype}, for which ONNX has no operator")
    size, exponents = dtype.itemsize, 1 << _EXPONENT_BITS[dtype]
    word = sum(ops.cast(x[..., i::size], int64) * 256**i for i in range(size))
    one = 256**size // 2 // exponents
    exponent, fraction = (
        ops.cast(each, float64) for each in (ops.trunc_divide(word, one) & (exponents - 1), word & (one - 1))
    )
    value = (fraction / one + (exponent > 0)) * 2.0 ** (ops.maximum(exponent, 1) - (exponents // 2 - 1))
    value = ops.where(exponent < exponents - 1, value, ops.where(fraction == 0, math.inf, math.nan))
    return value * (1 - 2 * (word >= one * exponents))


@writer("written")
def _written(
    b: Builder, y: Array, x: Value, layout: Any, views: Views, write: Callable[..., None], *args: Any
) -> Value:
    """The views, taken of the elements' own numbers, say which are written."""

    def flat(x: Array, *args: Any) -> tuple[Array, Array]:
        places = ops.reshape(ops.arange(x.size, device=x.device), x.shape)
        for op, rest, kwargs in views:
            places = op(places, *rest, **{} if op is ops.reshape else kwargs)
        places = places if write is ops.assign else ops.gather(places, *args[:-1])
        value = ops.cast(args[-1], x.dtype)[(0,) * (args[-1].ndim - places.ndim)]
        return ops.reshape(places, -1), ops.reshape(ops.broadcast_to(value, places.shape), -1)

    if any(op is ops.bitcast for op, _, _ in views):
        raise Unexportable("writes through a view of another dtype")
    if write is ops.assign and not views and args[0].ndim <= y.ndim:
        return b.op("Expand", b.cast(args[0], y.dtype), y.shape)
    reduction = "add" if write is ops.accumulate else "none"
    return b.reshape(
        b.op("ScatterElements", b.reshape(x, [-1]), *inline(b, flat, x, *args), reduction=reduction), y.shape
    )


WRITERS.update(
    empty=lambda b, y, *_, **__: _filled(b, y, 0),
    zeros=lambda b, y, *_, **__: _filled(b, y, 0),
    ones=lambda b, y, *_, **__: _filled(b, y, 1),
    full=lambda b, y, shape, value, **_: _filled(b, y, value),
    reshape=lambda b, y, x, shape, **_: b.reshape(x, shape if type(shape) is tuple else [shape]),
    permute_dims=lambda b, y, x, axes: permuted(b, x, axes_of(axes, x.ndim)),
    matrix_transpose=lambda b, y, x: permuted(b, x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]),
    broadcast_to=lambda b, y, x, shape: b.op("Expand", x, y.shape),
    expand_dims=lambda b, y, x, axis: _with_axes(b, "Unsqueeze", x, axes_of(axis, y.ndim)),
    squeeze=lambda b, y, x, axis: _with_axes(b, "Squeeze", x, [i for i in axes_of(axis, x.ndim) if x.shape[i] == 1]),
    flip=lambda b, y, x, axis: _sliced(b, x, dict.fromkeys(axes_of(axis, x.ndim), slice(None, None, -1))),
    **dict.fromkeys(("cast", "transfer", "real"), lambda b, y, x, *_, **__: x),
)
FORMULAS.update(imag=lambda x: ops.zeros(x.shape, dtype=x.dtype, device=x.device))
