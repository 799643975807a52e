"""Convolutions and pools. Those that runtimes lack, such as any in float64, gather their windows."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dtypes import float32, int64
from arrayx._loops.rows import looped_as
from arrayx._operands.conversion import is_array
from arrayx._standard.indexing import take_along_axis
from arrayx.onnx._writing.builder import Builder, OneOf, Value
from arrayx.onnx._writing.translating import formula, inline, writer

if TYPE_CHECKING:
    from arrayx._base.typing import Array

_Ints = tuple[int, ...]


def _each(count: int, *settings: Any) -> list[Any]:
    return [(each,) * count if type(each) is int else each for each in settings]


def _pads(x: Value, size: _Ints, window: _Ints, stride: _Ints, padding: _Ints, dilation: _Ints, most: Any) -> OneOf:
    """A row gives the size of its result, and ONNX the padding at the end, for which a stride leaves a choice."""
    choices = []
    for length, n, width, step, before, gap, limit in zip(
        x.shape[2:], size, window, stride, padding, dilation, most, strict=True
    ):
        least = (n - 1) * step + gap * (width - 1) + 1 - length - before
        ends = [end for end in range(least, least + step) if 0 <= end < limit and 0 <= before < limit]
        choices.append(sorted(ends, key=lambda end: (end != before, end != before + step - 1)))
    return OneOf([*padding, *ends] for ends in itertools.product(*choices))


def _is_native(y: Array, x: Value) -> bool:
    return looped_as(y.dtype) is float32 and x.ndim > 2 and all(x.shape)


def _operands(b: Builder, x: Value, weight: Value, bias: Any, channels: int) -> list[Value]:
    biases = [b.cast(bias, float32)] if type(bias) is Value else [b.op("Expand", b.cast(bias, float32), [channels])]
    return [b.cast(x, float32), b.cast(weight, float32), *biases * (bias != 0)]


@writer("convolve")
def _convolve(b: Builder, y: Array, x: Value, weight: Value, bias: Any, *settings: Any) -> Value | None:
    size, stride, padding, dilation = _each(x.ndim - 2, *settings[:4])
    pads = _pads(x, size, weight.shape[2:], stride, padding, dilation, [math.inf] * len(size))
    if not (pads and _is_native(y, x)):
        return None
    operands = _operands(b, x, weight, bias, y.shape[1])
    return b.op("Conv", *operands, pads=pads, strides=stride, dilations=dilation, group=settings[4])


@writer("convolve_transposed")
def _transposed(b: Builder, y: Array, x: Value, weight: Value, bias: Any, *settings: Any) -> Value | None:
    size, stride, padding, dilation = _each(x.ndim - 2, *settings[:4])
    axes = zip(x.shape[2:], weight.shape[2:], size, stride, padding, dilation, strict=True)
    ends = [(length - 1) * step + gap * (width - 1) + 1 - before - n for length, width, n, step, before, gap in axes]
    if not _is_native(y, x) or min(padding) < 0 or any(-end >= step for end, step in zip(ends, stride, strict=True)):
        return None
    options = {"pads": [*padding, *[max(end, 0) for end in ends]], "output_padding": [max(-end, 0) for end in ends]}
    operands = _operands(b, x, weight, bias, y.shape[1])
    return b.op("ConvTranspose", *operands, strides=stride, dilations=dilation, group=settings[4], **options)


def _places(x: Array, space: _Ints, size: Any, window: Any, stride: Any, padding: Any, dilation: Any = 1) -> Array:
    """Return the flat place of each element of each window, as `(windows, elements)`. Padding is one past the last."""
    size, window, stride, padding, dilation = _each(len(space), size, window, stride, padding, dilation or 1)
    places = ops.zeros((1, 1), dtype=int64, device=x.device)
    is_inside = places == 0
    for axis, (length, count) in enumerate(zip(space, size, strict=True)):
        turns = ops.arange(count, device=x.device)[:, None]
        if window is None:
            own = turns * length // count + ops.arange((length + count - 1) // count + 1, device=x.device)
            fits = own * count < (turns + 1) * length
        else:
            own = turns * stride[axis] - padding[axis] + ops.arange(window[axis], device=x.device) * dilation[axis]
            fits = (own >= 0) & (own < length)
        shape = (len(places) * count, places.shape[1] * own.shape[1])
        places = ops.reshape(places[:, None, :, None] * length + own[:, None], shape)
        is_inside = ops.reshape(is_inside[:, None, :, None] & fits[:, None], shape)
    return ops.where(is_inside, places, math.prod(space))


def _flat(x: Array) -> _Ints:
    return *x.shape[:2], math.prod(x.shape[2:])


def _windows(x: Array, places: Array, fill: float) -> Array:
    """Return `(batch, channels, windows, elements)`."""
    flat = ops.reshape(ops.cast(x, looped_as(x.dtype)), _flat(x))
    return ops.gather(
        ops.concat((flat, ops.full((*x.shape[:2], 1), fill, dtype=flat.dtype, device=x.device)), axis=2), (places,), 2
    )


def _spread(values: Array, places: Array, size: _Ints) -> Array:
    """Return the transpose of `_windows`."""
    y = ops.zeros((*values.shape[:2], math.prod(size) + 1), dtype=looped_as(values.dtype), device=values.device)
    ops.accumulate(y, (places,), 2, values)
    return ops.reshape(y[..., :-1], (*values.shape[:2], *size))


def _biased(y: Array, bias: Any) -> Array:
    return y + (ops.reshape(bias, (-1, *[1] * (y.ndim - 2))) if is_array(bias) else bias)


def _patches(x: Array, size: Any, window: Any, settings: Any, groups: int) -> Array:
    """Return `(batch, groups, a group's channels * elements, windows)`."""
    windows = _windows(x, _places(x, x.shape[2:], size, window, *settings), 0)
    return ops.reshape(windows.mT, (len(x), groups, x.shape[1] // groups * windows.shape[3], windows.shape[2]))


@formula("convolve")
def _gathering_convolve(x: Array, weight: Array, bias: Any, size: Any, *settings: Any) -> Array:
    groups = settings[3]
    y = ops.reshape(weight, (groups, len(weight) // groups, math.prod(weight.shape[1:]))) @ _patches(
        x, size, weight.shape[2:], settings[:3], groups
    )
    return _biased(ops.reshape(y, (len(x), len(weight), *_each(x.ndim - 2, size)[0])), bias)


@formula("convolve_transposed")
def _scattering_convolve(x: Array, weight: Array, bias: Any, size: Any, *settings: Any) -> Array:
    groups, (size,) = settings[3], _each(x.ndim - 2, size)
    places = _places(x, size, x.shape[2:], weight.shape[2:], *settings[:3])
    share = len(weight) // groups
    products = ops.reshape(weight, (groups, share, math.prod(weight.shape[1:]))).mT @ ops.reshape(
        x, (len(x), groups, share, len(places))
    )
    return _biased(
        _spread(ops.reshape(products, (len(x), groups * weight.shape[1], *places.shape[::-1])).mT, places, size), bias
    )


@formula("convolve_weights")
def _convolve_weights(x: Array, g: Array, window: Any, *settings: Any) -> Array:
    patches = _patches(x, g.shape[2:], window, settings[:3], groups := settings[3])
    y = ops.sum(ops.reshape(g, (len(g), groups, g.shape[1] // groups, _flat(g)[2])) @ patches.mT, axis=0)
    return ops.reshape(y, (g.shape[1], x.shape[1] // groups, *_each(x.ndim - 2, window)[0]))


@formula("max_pool")
def _gathering_maxima(x: Array, size: Any, *settings: Any) -> tuple[Array, Array]:
    places, shape = _places(x, x.shape[2:], size, *settings), (*x.shape[:2], *_each(x.ndim - 2, size)[0])
    windows = _windows(x, places, -math.inf)
    maxima = ops.max(windows, axis=3, keepdims=True)
    is_chosen = ((windows == maxima) | ops.isnan(windows)) & (places < math.prod(x.shape[2:]))
    chosen = take_along_axis(places[None, None], ops.argmax(is_chosen, axis=3, keepdims=True))
    return ops.reshape(maxima, shape), ops.reshape(chosen, shape)


@formula("sum_pool")
def _gathering_sums(x: Array, size: Any, *settings: Any) -> Array:
    (size,) = _each(x.ndim - 2, size)
    if settings[0] is None and math.prod(size) == 1:
        return ops.sum(x, axis=tuple(range(2, x.ndim)), keepdims=True)
    return ops.reshape(ops.sum(_windows(x, _places(x, x.shape[2:], size, *settings), 0), axis=3), (*x.shape[:2], *size))


@formula("sum_unpool")
def _sum_unpool(x: Array, size: Any, *settings: Any) -> Array:
    size, window, stride, padding = _each(x.ndim - 2, size, *settings)
    if window and window == stride and not any(padding) and size == tuple(map(int.__mul__, x.shape[2:], window)):
        tiles = x[(..., *(slice(None), None) * len(size))]
        return ops.reshape(
            ops.broadcast_to(tiles, (*x.shape[:2], *itertools.chain(*zip(x.shape[2:], window, strict=True)))),
            (*x.shape[:2], *size),
        )
    return _spread(ops.reshape(x, (*_flat(x), 1)), _places(x, size, x.shape[2:], *settings), size)


@formula("unpool")
def _unpool(x: Array, places: Array, size: Any) -> Array:
    (size,), count = _each(x.ndim - 2, size), x.shape[0] * x.shape[1]
    y = ops.zeros((count, math.prod(size)), dtype=x.dtype, device=x.device)
    rows = ops.arange(count, device=x.device)[:, None]
    ops.accumulate(y, (rows, ops.reshape(places, (count, -1))), 0, ops.reshape(x, (count, -1)))
    return ops.reshape(y, (*x.shape[:2], *size))


def _pooled(b: Builder, kind: str, y: Array, x: Value, *settings: Any, **options: Any) -> Value | None:
    """ONNX Runtime takes less padding than a window has elements, and at most three axes."""
    size, window, stride, padding, dilation = _each(x.ndim - 2, *settings[:4], settings[4] or 1)
    if (
        window is None
        or not _is_native(y, x)
        or x.ndim > 5
        or not (pads := _pads(x, size, window, stride, padding, dilation, window))
    ):
        return None
    return b.op(kind, b.cast(x, float32), kernel_shape=window, strides=stride, pads=pads, dilations=dilation, **options)


@writer("max_pool")
def _max_pool(b: Builder, y: tuple[Array, Array], x: Value, *settings: Any) -> tuple[Value, Value]:
    maxima, places = inline(b, _gathering_maxima, x, *settings)
    return _pooled(b, "MaxPool", y[0], x, *settings) or maxima, places


@writer("sum_pool")
def _sum_pool(b: Builder, y: Array, x: Value, *settings: Any) -> Value | None:
    means = _pooled(b, "AveragePool", y, x, *settings, 1, count_include_pad=1)
    return means and b.op("Mul", means, math.prod(_each(x.ndim - 2, settings[1])[0]))
