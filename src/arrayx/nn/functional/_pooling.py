"""Maxima and averages over windows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dtypes import int64
from arrayx._operands.arguments import as_int, as_ints
from arrayx._operands.conversion import adapt
from arrayx._operands.scaling import divided_sum
from arrayx._standard.searching import searchsorted
from arrayx.nn.functional._geometry import (
    Lengths,
    Shape,
    has_batch,
    per_axis,
    remembered,
    require_elements,
    require_fit,
    spans,
)
from arrayx.nn.functional._precision import exact_integers, narrowed, widened

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array

    OutputSize = int | Sequence[int | None]


class _Windows(NamedTuple):
    is_batch: bool
    geometry: tuple[Shape, ...]  # the size, then unless they are fitted, the window, stride, padding and dilation
    divisor: int | None = None  # that of an average, if it is the same for all


@remembered
def _sliding(
    ndim: int,
    shape: Shape,
    window: Lengths,
    stride: Lengths | None,
    padding: Lengths,
    dilation: Lengths,
    ceil_mode: bool,
) -> _Windows:
    is_batch, lengths = has_batch(shape, ndim), shape[-ndim:]
    require_elements(shape, ndim + 1)
    window = per_axis("kernel_size", window, ndim, 1)
    stride = window if stride is None or not as_ints(stride) else per_axis("stride", stride, ndim, 1)
    padding, dilation = per_axis("padding", padding, ndim, 0), per_axis("dilation", dilation, ndim, 1)
    if any(2 * p > k for p, k in zip(padding, window, strict=True)):
        raise error(RuntimeError, f"padding {padding} must be at most half of kernel_size {window}")

    def fitting(length: int, span: int, step: int, margin: int) -> int:
        steps, rest = divmod(length + 2 * margin - span, step)
        if not ceil_mode:
            return steps + 1
        steps += rest > 0
        return steps + (steps * step < length + margin)  # the last window must start before the end

    extent = spans(window, dilation)
    size = tuple(map(fitting, lengths, extent, stride, padding))
    require_fit(size, lengths, extent, padding)
    return _Windows(is_batch, (size, window, stride, padding, dilation))


@remembered
def _averaging(
    ndim: int,
    shape: Shape,
    kernel: Lengths,
    steps: Lengths | None,
    margins: Lengths,
    ceil_mode: bool,
    with_padding: bool,
) -> _Windows:
    is_batch, (size, window, stride, padding, _), _ = _sliding(ndim, shape, kernel, steps, margins, 1, ceil_mode)
    axes = list(zip(shape[-ndim:], size, window, stride, padding, strict=True))
    if ndim == 3 and any(n < k for n, _, k, _, _ in axes):
        raise error(RuntimeError, f"kernel_size {window} must be no larger than the volume, which is {shape[-3:]}")
    are_whole = all((with_padding or not p) and (m - 1) * s + k <= n + 2 * p for n, m, k, s, p in axes)
    return _Windows(is_batch, (size, window, stride, padding), math.prod(window) if are_whole else None)


@remembered
def _fitted(ndim: int, shape: Shape, output_size: OutputSize) -> _Windows:
    is_batch, lengths = has_batch(shape, ndim, ValueError if 1 < ndim >= len(shape) else RuntimeError), shape[-ndim:]
    require_elements(shape, ndim)
    given: Any = output_size
    if isinstance(given, tuple | list):
        if len(given) != ndim:
            raise error(RuntimeError, f"output_size must be an integer or have length {ndim}, not {given}")
        given = [n if m is None else m for n, m in zip(lengths, given, strict=True)]
    size = per_axis("output_size", given, ndim, 0)
    are_equal = all(m and n % m == 0 for n, m in zip(lengths, size, strict=True))
    return _Windows(is_batch, (size,), math.prod(lengths) // math.prod(size) if are_equal else None)


def _maxima(input: Array, windows: _Windows, return_indices: bool) -> Any:
    x = input if windows.is_batch else ops.expand_dims(input)
    values, places = ops.max_pool(x, *windows.geometry)
    if values.dtype is not input.dtype:  # the row computes in floating point
        if input.dtype.itemsize > 2 and holds_anywhere(ops.abs(values) >= exact_integers(values.dtype)):
            ordered = ops.sort(ops.reshape(x, -1))  # ranks are small enough
            ranks, places = ops.max_pool(searchsorted(ordered, x), *windows.geometry)
            values = ops.gather(ordered, (ops.cast(ranks, int64),), 0)
        values = ops.cast(values, input.dtype)
    if not windows.is_batch:
        values, places = ops.squeeze(values, 0), ops.squeeze(places, 0)
    return (values, adapt(places, int64, None, None)) if return_indices else values


def _averages(input: Array, windows: _Windows, with_padding: bool = False, divisor: int | None = None) -> Array:
    is_batch, geometry, count = windows
    if divisor is not None and not (count := as_int(divisor)):
        raise error(RuntimeError, "divisor_override must not be 0; pass None to divide by the size of each window")
    x = input if is_batch else ops.expand_dims(input)
    terms = widened(x)
    counts: Array | int | None = count
    if count is None:  # the same windows over ones count their places
        lengths, counted = x.shape[2:], geometry
        if with_padding:
            lengths = tuple(n + 2 * p for n, p in zip(lengths, geometry[3], strict=True))
            counted = (*geometry[:3], (0,) * len(lengths))
        counts = ops.sum_pool(ops.ones((1, 1, *lengths), dtype=terms.dtype, device=x.device), *counted)
    result = narrowed(divided_sum(lambda values: ops.sum_pool(values, *geometry), terms, counts), x)
    return result if is_batch else ops.squeeze(result, 0)


def adaptive_average(ndim: int, input: Array, output_size: OutputSize) -> Array:
    windows = _fitted(ndim, input.shape, output_size)
    if windows.geometry[0] == (1,) * ndim:
        return ops.mean(input, axis=(-3, -2, -1)[-ndim:], keepdims=True)
    return _averages(input, windows)


def max_pool1d(
    input: Array,
    kernel_size: Lengths,
    stride: Lengths | None = None,
    padding: Lengths = 0,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Return the maximum of each window of `(N, C, L)` or `(C, L)`, and if asked, its index.

    Of equal maxima the first is chosen, and takes the whole gradient. The stride defaults to the window.

    >>> arrayx.nn.functional.max_pool1d(arrayx.asarray([[1.0, 3.0, 2.0, 2.0]]), 2, return_indices=True)
    (Array([[3., 2.]]), Array([[1, 2]]))
    """
    return _maxima(input, _sliding(1, input.shape, kernel_size, stride, padding, dilation, ceil_mode), return_indices)


def max_pool2d(
    input: Array,
    kernel_size: Lengths,
    stride: Lengths | None = None,
    padding: Lengths = 0,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Return the maximum of each window of `(N, C, H, W)` or `(C, H, W)`, and if asked, its flat index."""
    return _maxima(input, _sliding(2, input.shape, kernel_size, stride, padding, dilation, ceil_mode), return_indices)


def max_pool3d(
    input: Array,
    kernel_size: Lengths,
    stride: Lengths | None = None,
    padding: Lengths = 0,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Return the maximum of each window of `(N, C, D, H, W)` or `(C, D, H, W)`, and if asked, its flat index."""
    return _maxima(input, _sliding(3, input.shape, kernel_size, stride, padding, dilation, ceil_mode), return_indices)


def avg_pool1d(
    input: Array,
    kernel_size: Lengths,
    stride: Lengths | None = None,
    padding: Lengths = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:
    """Return the mean of each window of `(N, C, L)` or `(C, L)`."""
    windows = _averaging(1, input.shape, kernel_size, stride, padding, ceil_mode, count_include_pad)
    return _averages(input, windows, count_include_pad)


def avg_pool2d(
    input: Array,
    kernel_size: Lengths,
    stride: Lengths | None = None,
    padding: Lengths = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """Return the mean of each window of `(N, C, H, W)` or `(C, H, W)`."""
    windows = _averaging(2, input.shape, kernel_size, stride, padding, ceil_mode, count_include_pad)
    return _averages(input, windows, count_include_pad, divisor_override)


def avg_pool3d(
    input: Array,
    kernel_size: Lengths,
    stride: Lengths | None = None,
    padding: Lengths = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """Return the mean of each window of `(N, C, D, H, W)` or `(C, D, H, W)`."""
    windows = _averaging(3, input.shape, kernel_size, stride, padding, ceil_mode, count_include_pad)
    return _averages(input, windows, count_include_pad, divisor_override)


def adaptive_max_pool1d(input: Array, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Apply `max_pool1d` with the windows that give `output_size`, in which None keeps a length."""
    return _maxima(input, _fitted(1, input.shape, output_size), return_indices)


def adaptive_max_pool2d(input: Array, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Apply `max_pool2d` with the windows that give `output_size`, in which None keeps a length."""
    return _maxima(input, _fitted(2, input.shape, output_size), return_indices)


def adaptive_max_pool3d(input: Array, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Apply `max_pool3d` with the windows that give `output_size`, in which None keeps a length."""
    return _maxima(input, _fitted(3, input.shape, output_size), return_indices)


def adaptive_avg_pool1d(input: Array, output_size: OutputSize) -> Array:
    """Apply `avg_pool1d` with the windows that give `output_size`, in which None keeps a length."""
    return adaptive_average(1, input, output_size)


def adaptive_avg_pool2d(input: Array, output_size: OutputSize) -> Array:
    """Apply `avg_pool2d` with the windows that give `output_size`, in which None keeps a length."""
    return adaptive_average(2, input, output_size)


def adaptive_avg_pool3d(input: Array, output_size: OutputSize) -> Array:
    """Apply `avg_pool3d` with the windows that give `output_size`, in which None keeps a length."""
    return adaptive_average(3, input, output_size)
