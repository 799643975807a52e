"""Reductions, scans, sorting and products. Runtimes give no rule for NaN, so it is handled apart."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._control.functions import scan, while_loop
from arrayx._dtypes import bool as bool_
from arrayx._dtypes import float32, float64, int64, uint64
from arrayx._loops.rows import looped_as
from arrayx._standard.indexing import take_along_axis
from arrayx.onnx._writing.builder import Builder, Value, widened
from arrayx.onnx._writing.structure import axes_of
from arrayx.onnx._writing.translating import FORMULAS, WRITERS, formula, inline, planned, writer

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array


def _reduced(b: Builder, kind: str, x: Value, axes: list[int], keepdims: bool) -> Value:
    return b.op(kind, x, axes, keepdims=int(keepdims)) if axes else x


def _fold(kind: str, b: Builder, y: Array, x: Value, axis: Any, keepdims: bool, dtype: Any = None) -> Value:
    if not all(x.shape):
        return b.op("Expand", b.cast({"ReduceSum": 0, "ReduceProd": 1}.get(kind, math.nan), y.dtype), y.shape)
    if y.dtype.kind in "iu" and x.dtype is not bool_:
        return inline(b, _exact_fold, x, kind == "ReduceSum", y.dtype, axes_of(axis, x.ndim), keepdims)  # type: ignore[no-any-return]
    return _reduced(b, kind, b.cast(x, y.dtype), axes_of(axis, x.ndim), keepdims)


def _exact_fold(x: Array, adds: bool, dtype: Any, axes: list[int], keepdims: bool) -> Array:
    """ONNX Runtime reduces integers in floating point."""
    x = ops.cast(x, dtype)
    for axis in axes:
        totals = (ops.cumulative_sum if adds else ops.cumulative_prod)(x, axis=axis, dtype=dtype)
        x = ops.gather(totals, (ops.full(1, -1, dtype=int64, device=x.device),), axis)
    return x if keepdims else ops.squeeze(x, tuple(axes))


def _ordered(b: Builder, x: Value) -> Value:
    """Return uint64 as int64 in the same order."""
    return b.op("BitwiseXor", b.cast(x, int64), -(2**63)) if x.dtype is uint64 else x


def _extreme(kind: str, b: Builder, y: Array, x: Value, axis: Any, keepdims: bool) -> Value:
    axes = axes_of(axis, x.ndim)
    result = _reduced(b, kind, _ordered(b, x), axes, keepdims)
    if x.dtype.kind == "f":
        return b.op("Where", _reduced(b, "ReduceMax", b.op("IsNaN", x), axes, keepdims), math.nan, result)
    return b.op("BitwiseXor", result, -(2**63)) if x.dtype is uint64 else result


def _place_of_extreme(kind: str, b: Builder, y: Array, x: Value, axis: int | None, keepdims: bool) -> Value:
    x, options = b.reshape(x, [-1]) if axis is None or not x.ndim else x, {"axis": axis or 0, "keepdims": 1}
    result = b.op(kind, _ordered(b, x), **options)
    if x.dtype.kind == "f":
        is_nan = b.op("IsNaN", x)
        result = b.op("Where", b.op("ReduceMax", is_nan, [axis or 0]), b.op("ArgMax", is_nan, **options), result)
    return b.reshape(result, y.shape)


def _floating(x: Array) -> Array:
    return ops.cast(x, looped_as(x.dtype) if x.dtype.kind == "f" else float64)


@formula("var")
def _var(x: Array, axis: Any, correction: float, keepdims: bool) -> Array:
    x = _floating(x)
    squares = ops.square(x - ops.mean(x, axis=axis, keepdims=True))
    count = ops.full((), math.prod(x.shape[i] for i in axes_of(axis, x.ndim)), dtype=x.dtype, device=x.device)
    return ops.sum(squares, axis=axis, keepdims=keepdims) / ops.maximum(count - correction, 0)


def _relative(name: str, x: Array, axis: Any, keepdims: bool) -> Array:
    """Take the largest element out first, unless it is infinite or no factor."""
    x, over = abs(_floating(x)) if name == "euclidean_norm" else _floating(x), {"axis": axis, "keepdims": True}
    top = ops.max(x, **over) if x.size else ops.sum(x, **over)
    top = ops.where(ops.isfinite(top) & ((top != 0) | (name == "logsumexp")), top, 1)
    if name == "logsumexp":
        y = top + ops.log(ops.sum(ops.exp(x - top), **over))
    else:
        y = top * ops.sqrt(ops.sum(ops.square(x / top), **over))
    return y if keepdims else ops.squeeze(y, tuple(axes_of(axis, x.ndim)))


def _with_initial(y: Array, axis: int, value: int) -> Array:
    shape = [1 if i == axis % y.ndim else length for i, length in enumerate(y.shape)]
    return ops.concat((ops.full(tuple(shape), value, dtype=y.dtype, device=y.device), y), axis=axis)


@writer("cumulative_sum")
def _cumulative_sum(b: Builder, y: Array, x: Value, axis: int | None, dtype: Any, include_initial: bool) -> Value:
    x = inline(b, lambda x: ops.cast(ops.reshape(x, -1) if axis is None or not x.ndim else x, y.dtype), x)
    x = inline(b, _with_initial, x, axis or 0, 0) if include_initial else x
    return b.op("CumSum", x, axis or 0)


def _running(op: Callable[..., Array], b: Builder, y: Array, x: Value, axis: int | None, **options: Any) -> Any:
    def run(x: Array) -> Array:
        x = ops.cast(ops.cast(ops.reshape(x, -1) if axis is None or not x.ndim else x, y.dtype), looped_as(y.dtype))
        x = _with_initial(x, axis or 0, 1) if options.get("include_initial") else x
        order = list(range(x.ndim))
        order[0], order[axis or 0] = order[axis or 0], 0
        items = ops.permute_dims(x, tuple(order))
        first = ops.ones(items.shape[1:], dtype=x.dtype, device=x.device) if op is ops.multiply else items[0]
        return ops.permute_dims(scan(lambda total, item: (op(total, item),) * 2, first, items)[1], tuple(order))

    return inline(b, run, x)


@writer("argsort")
def _argsort(b: Builder, y: Array, x: Value, axis: int, descending: bool, stable: bool) -> Value:
    """`TopK` keeps equal elements in their order."""

    def order(keys: Value) -> Value:
        keys = b.cast(keys, widened("TopK", keys.dtype))
        count = b.cast([x.shape[axis]], int64)
        return planned(b.add("TopK", (keys, count), keys.dtype, int64, axis=axis, largest=int(descending))[1], x.shape)

    if not x.ndim:
        return b.cast(0, int64)
    if x.dtype.kind != "f":
        return order(_ordered(b, x))
    is_nan = planned(b.op("IsNaN", x), x.shape)
    first, take = order(b.op("Where", is_nan, 0, x)), partial(take_along_axis, axis=axis)
    return inline(b, take, first, order(inline(b, take, is_nan, first)))  # type: ignore[no-any-return]


@formula("bisect")
def _bisect(ordered: Array, values: Array, right: bool) -> Array:
    def halved(bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bounds
        middle = (low + high) // 2
        item = ops.gather(ordered, (ops.minimum(middle, len(ordered) - 1),), 0)
        first, second = (values, item) if right else (item, values)
        is_after = ((first < second) | (ops.isnan(second) & ~ops.isnan(first))) != right
        return ops.where(is_after & (low < high), middle + 1, low), ops.where(is_after, high, middle)

    low = ops.zeros(values.shape, dtype=int64, device=values.device)
    return while_loop(lambda bounds: ops.any(bounds[0] < bounds[1]), halved, (low, low + len(ordered)))[0]  # type: ignore[no-any-return]


@writer("matmul")
def _matmul(b: Builder, y: Array, x1: Value, x2: Value) -> Value:
    if not x1.shape[-1]:
        return b.op("Expand", b.cast(0, y.dtype), y.shape)
    return b.op("MatMul", b.cast(x1, y.dtype), b.cast(x2, y.dtype))


WRITERS.update(
    sum=partial(_fold, "ReduceSum"),
    prod=partial(_fold, "ReduceProd"),
    mean=partial(_fold, "ReduceMean"),
    max=partial(_extreme, "ReduceMax"),
    min=partial(_extreme, "ReduceMin"),
    argmax=partial(_place_of_extreme, "ArgMax"),
    argmin=partial(_place_of_extreme, "ArgMin"),
    cumulative_prod=partial(_running, ops.multiply),
    cumulative_max=partial(_running, ops.maximum),
    cumulative_min=partial(_running, ops.minimum),
    det=lambda b, y, x: b.op("Det", b.cast(x, float32)) if y.dtype is float32 and all(x.shape) else None,
)
FORMULAS.update(
    count_nonzero=lambda x, **over: ops.sum(ops.cast(x, bool_), dtype=int64, **over),
    any=lambda x, **over: ops.count_nonzero(x, **over) != 0,
    all=lambda x, **over: ops.count_nonzero(ops.logical_not(x), **over) == 0,
    std=lambda x, **options: ops.sqrt(ops.var(ops.cast(x, float64), **options)),
    logsumexp=partial(_relative, "logsumexp"),
    euclidean_norm=partial(_relative, "euclidean_norm"),
    sort=lambda x, **how: take_along_axis(x, ops.argsort(x, **how), axis=how["axis"]) if x.ndim else x,
    argpartition=lambda x, first, last: ops.argsort(x),
    ranked=lambda x, ranks: take_along_axis(ops.sort(x), ranks[(None,) * (x.ndim - ranks.ndim)]),
)
