"""Convolutions and pools."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from arrayx import numpy as np
from arrayx import ops
from arrayx.nn.functional._precision import widened
from arrayx.onnx._operators import chosen, operator

_Lengths = tuple[int, ...]
# How much of an odd total padding comes before.
_SHARES = {"NOTSET": None, "VALID": None, "SAME_UPPER": 0, "SAME_LOWER": 1}


class _Windows(NamedTuple):
    size: _Lengths  # of the result
    window: _Lengths
    stride: _Lengths
    before: _Lengths
    dilation: _Lengths
    after: _Lengths


def _steps(ndim: int, strides: Any, dilations: Any, pads: Any) -> tuple[_Lengths, ...]:
    pads = pads or [0] * 2 * ndim
    return tuple(strides or [1] * ndim), tuple(dilations or [1] * ndim), tuple(pads[:ndim]), tuple(pads[ndim:])


def _windows(
    lengths: _Lengths, window: Any, auto_pad: str, strides: Any, dilations: Any, pads: Any, ceil_mode: int = 0
) -> _Windows:
    share, axes = chosen("auto_pad", auto_pad, _SHARES), []
    steps = _steps(len(lengths), strides, dilations, pads if auto_pad == "NOTSET" else None)
    for n, k, stride, dilation, before, after in zip(lengths, window, *steps, strict=True):
        span = (k - 1) * dilation + 1
        if share is not None:
            total = max((-(-n // stride) - 1) * stride + span - n, 0)
            before, after = (total + share) // 2, (total + 1 - share) // 2
        last, rest = divmod(n + before + after - span, stride)
        last += bool(ceil_mode and rest)
        last -= bool(ceil_mode) and last * stride >= n + before  # the last window must start before the end
        if last < 0:
            raise ValueError(f"a window of {tuple(window)} does not fit in {lengths}")
        axes.append((last + 1, k, stride, before, dilation, after))
    return _Windows(*zip(*axes, strict=True))


@operator("Conv")
def convolve(
    x: Any, weight: Any, bias: Any = None, *, auto_pad: str = "NOTSET", dilations: Any = None, group: int = 1,
    kernel_shape: Any = None, pads: Any = None, strides: Any = None,
) -> Any:  # fmt: skip
    w = _windows(x.shape[2:], weight.shape[2:], auto_pad, strides, dilations, pads)
    return ops.convolve(x, weight, 0 if bias is None else bias, w.size, w.stride, w.before, w.dilation, group)


@operator("ConvTranspose")
def _convolve_transposed(
    x: Any, weight: Any, bias: Any = None, *, auto_pad: str = "NOTSET", dilations: Any = None, group: int = 1,
    kernel_shape: Any = None, output_padding: Any = None, output_shape: Any = None, pads: Any = None,
    strides: Any = None,
) -> Any:  # fmt: skip
    ndim, share = x.ndim - 2, chosen("auto_pad", auto_pad, _SHARES)
    stride, dilation, before, after = _steps(ndim, strides, dilations, pads if auto_pad == "NOTSET" else None)
    axes = zip(x.shape[2:], weight.shape[2:], stride, dilation, output_padding or [0] * ndim, strict=True)
    whole = [(n - 1) * s + (k - 1) * d + 1 + extra for n, k, s, d, extra in axes]
    if output_shape or share is not None:
        size = tuple(
            output_shape[-ndim:] if output_shape else [n * s for n, s in zip(x.shape[2:], stride, strict=True)]
        )
        before = tuple(max(n - m + (auto_pad != "SAME_UPPER"), 0) // 2 for n, m in zip(whole, size, strict=True))
    else:
        size = tuple(n - a - b for n, a, b in zip(whole, before, after, strict=True))
    return ops.convolve_transposed(x, weight, 0 if bias is None else bias, size, stride, before, dilation, group)


@operator("MaxPool")
def _max_pool(
    x: Any, *, kernel_shape: Any, auto_pad: str = "NOTSET", ceil_mode: int = 0, dilations: Any = None, pads: Any = None,
    storage_order: int = 0, strides: Any = None, outputs: int,
) -> Any:  # fmt: skip
    """The indices count through the whole array."""
    lengths = x.shape[2:]
    values, places = ops.max_pool(
        x, *_windows(lengths, kernel_shape, auto_pad, strides, dilations, pads, ceil_mode)[:5]
    )
    if outputs == 1:
        return np.asarray(values, x.dtype)
    if storage_order:
        places = np.ravel_multi_index(np.unravel_index(places, lengths), lengths, order="F")
    planes = np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * len(lengths))
    return np.asarray(values, x.dtype), planes * math.prod(lengths) + places


def _sums(x: Any, w: _Windows) -> Any:
    if set(w.dilation) == {1}:
        return ops.sum_pool(x, *w[:4])
    ones = np.ones((x.shape[1], 1, *w.window), x.dtype)
    return ops.convolve(x, ones, 0, w.size, w.stride, w.before, w.dilation, x.shape[1])


@operator("AveragePool")
def _average_pool(
    x: Any, *, kernel_shape: Any, auto_pad: str = "NOTSET", ceil_mode: int = 0, count_include_pad: int = 0,
    dilations: Any = None, pads: Any = None, strides: Any = None,
) -> Any:  # fmt: skip
    w = _windows(lengths := x.shape[2:], kernel_shape, auto_pad, strides, dilations, pads, ceil_mode)
    wide = widened(x)
    if count_include_pad:
        padded = [n + a + b for n, a, b in zip(lengths, w.before, w.after, strict=True)]
        ends = [(n - 1) * s + (k - 1) * d for n, s, k, d in zip(w.size, w.stride, w.window, w.dilation, strict=True)]
        if set(w.dilation) != {1} and any(end >= n for end, n in zip(ends, padded, strict=True)):
            raise ValueError(
                "ONNX's reference and ONNX Runtime divide by different counts where a dilated window reaches beyond "
                "the padding; set ceil_mode or count_include_pad to 0"
            )
        counts = _sums(np.ones((1, 1, *padded), wide.dtype), w._replace(before=(0,) * len(lengths)))
    else:
        counts = _sums(np.ones((1, 1, *lengths), wide.dtype), w)
    return np.asarray(_sums(wide, w) / counts, x.dtype)


@operator("LpPool")
def _norm_pool(
    x: Any, *, kernel_shape: Any, auto_pad: str = "NOTSET", ceil_mode: int = 0, dilations: Any = None, p: int = 2,
    pads: Any = None, strides: Any = None,
) -> Any:  # fmt: skip
    w = _windows(x.shape[2:], kernel_shape, auto_pad, strides, dilations, pads, ceil_mode)
    return np.asarray(_sums(ops.abs(widened(x)) ** p, w) ** (1 / p), x.dtype)


@operator("MaxUnpool", reads="shape")
def _unpool(x: Any, places: Any, shape: Any = None, *, kernel_shape: Any, pads: Any = None, strides: Any = None) -> Any:
    stride, _, before, after = _steps(x.ndim - 2, strides, None, pads)
    axes = zip(x.shape[2:], kernel_shape, stride, before, after, strict=True)
    shape = shape or (*x.shape[:2], *[(n - 1) * s + k - a - b for n, k, s, a, b in axes])
    ops.place(y := np.zeros(math.prod(shape), x.dtype), (places,), 0, x)
    return y.reshape(shape)


@operator("Col2Im", reads="size window")
def _fold(x: Any, size: Any, window: Any, *, dilations: Any = None, pads: Any = None, strides: Any = None) -> Any:
    """It is a transposed convolution that puts each channel at its own place in the window."""
    w, count = _windows(tuple(size), window, "NOTSET", strides, dilations, pads), math.prod(window)
    columns, places = x.reshape(-1, count, *w.size), np.eye(count, dtype=x.dtype).reshape(count, 1, *window)
    y = ops.convolve_transposed(columns, places, 0, tuple(size), w.stride, w.before, w.dilation, 1)
    return y.reshape(len(x), x.shape[1] // count, *size)
