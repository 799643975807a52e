"""Convolutions and their transposes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dtypes import int64
from arrayx._operands.arguments import as_int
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
from arrayx.nn.functional._precision import exact_integers

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array

    _Plan = tuple[bool, tuple[Any, ...]]  # whether there is a batch axis, and the row's arguments from `size` on


def margins(
    padding: str | Lengths, extent: Shape, stride: Shape, kind: type[Exception] = RuntimeError
) -> list[tuple[int, int]]:
    """Return the padding before and after each axis. Where "same" is uneven, the extra place comes after."""
    if not isinstance(padding, str):
        return [(width, width) for width in per_axis("padding", padding, len(extent), 0)]
    if padding not in ("same", "valid"):
        raise error(kind, f"padding must be 'same', 'valid' or integers, not {shown(padding)}")
    if padding == "same" and set(stride) != {1}:
        raise error(kind, f"padding='same' needs a stride of 1, not {stride}; give the padding as integers")
    return [((span - 1) // 2, span // 2) if padding == "same" else (0, 0) for span in extent]


def _check_operands(ndim: int, shape: Shape, weight: Shape, bias: Shape | None, groups: int, transposed: bool) -> None:
    if len(weight) != ndim + 2 or not weight[0] or 0 in weight[2:]:
        raise error(RuntimeError, f"the weight needs two axes of channels and a {ndim}-d kernel, not shape {weight}")
    if as_int(groups) < 1 or weight[0] % groups:
        raise error(RuntimeError, f"groups must be a positive divisor of {weight[0]}, not {groups}")
    inputs, outputs = (weight[0], weight[1] * groups) if transposed else (weight[1] * groups, weight[0])
    if shape[-ndim - 1] != inputs:
        raise error(
            RuntimeError,
            f"a weight of shape {weight} with groups={groups} takes {inputs} channels, "
            f"and the input of shape {shape} has {shape[-ndim - 1]}",
        )
    if bias not in (None, (outputs,)):
        raise error(RuntimeError, f"a weight of shape {weight} needs a bias of shape {(outputs,)}, not {bias}")
    if 0 not in shape[:-ndim]:
        require_elements(shape, ndim)


@remembered
def _plan(
    ndim: int,
    shape: Shape,
    weight: Shape,
    bias: Shape | None,
    stride: Lengths,
    padding: str | Lengths,
    dilation: Lengths,
    groups: int,
) -> _Plan:
    is_batch, lengths = has_batch(shape, ndim), shape[-ndim:]
    _check_operands(ndim, shape, weight, bias, groups, False)
    stride, dilation = per_axis("stride", stride, ndim, 1), per_axis("dilation", dilation, ndim, 1)
    extent = spans(weight[2:], dilation)
    pairs = margins(padding, extent, stride)
    size = tuple((n + sum(p) - e) // s + 1 for n, p, e, s in zip(lengths, pairs, extent, stride, strict=True))
    require_fit(size, lengths, extent, padding)
    return is_batch, (size, stride, tuple(before for before, _ in pairs), dilation, as_int(groups))


def transposed_size(lengths: Shape, window: Shape, stride: Shape, padding: Shape, dilation: Shape) -> Shape:
    """Return the least size that a convolution takes to `lengths`."""
    axes = zip(lengths, stride, spans(window, dilation), padding, strict=True)
    return tuple((n - 1) * s + span - 2 * p for n, s, span, p in axes)


@remembered
def _plan_transposed(
    ndim: int,
    shape: Shape,
    weight: Shape,
    bias: Shape | None,
    stride: Lengths,
    padding: Lengths,
    extra: Lengths,
    groups: int,
    dilation: Lengths,
) -> _Plan:
    is_batch = has_batch(shape, ndim)
    _check_operands(ndim, shape, weight, bias, groups, True)
    stride, dilation = per_axis("stride", stride, ndim, 1), per_axis("dilation", dilation, ndim, 1)
    padding, extra = per_axis("padding", padding, ndim, 0), per_axis("output_padding", extra, ndim, 0)
    if any(e >= max(s, d) for e, s, d in zip(extra, stride, dilation, strict=True)):
        raise error(RuntimeError, f"output_padding {extra} must be less than stride {stride} or dilation {dilation}")
    least = transposed_size(shape[-ndim:], weight[2:], stride, padding, dilation)
    size = tuple(n + e for n, e in zip(least, extra, strict=True))
    if min(size) < 1:
        raise error(RuntimeError, f"padding {padding} crops the result for an input of shape {shape} to size {size}")
    return is_batch, (size, stride, padding, dilation, as_int(groups))


def _convolve(
    row: Callable[..., Array],
    plan: Callable[..., _Plan],
    ndim: int,
    input: Array,
    weight: Array,
    bias: Array | None,
    *options: Any,
) -> Array:
    is_batch, geometry = plan(ndim, input.shape, weight.shape, None if bias is None else bias.shape, *options)
    operands = input if is_batch else ops.expand_dims(input), weight, 0 if bias is None else bias
    result = row(*operands, *geometry)
    if input.dtype.kind == "i" and weight.dtype is input.dtype and (bias is None or bias.dtype is input.dtype):
        limit = exact_integers(result.dtype)  # the rows compute in floating point
        sizes = [x if isinstance(x, int) else ops.abs(ops.cast(x, result.dtype)) for x in operands]
        if holds_anywhere(row(*sizes, *geometry) >= limit):
            raise error(OverflowError, f"sums of integers are exact only below {limit:.0f}; convert them with astype()")
        result = ops.cast(ops.cast(result, int64), input.dtype)
    return result if is_batch else ops.squeeze(result, 0)


def conv1d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Lengths = 1,
    padding: str | Lengths = 0,
    dilation: Lengths = 1,
    groups: int = 1,
) -> Array:
    """Correlate `(N, C, L)` or `(C, L)` with a weight of shape `(outputs, C / groups, kL)`.

    `padding` is a number of zeros for both ends, "valid" for none, or "same" to keep the length.

    >>> x, weight = arrayx.asarray([[1.0, 2.0, 4.0]]), arrayx.asarray([[[-1.0, 1.0]]])
    >>> arrayx.nn.functional.conv1d(x, weight, padding="same")
    Array([[ 1.,  2., -4.]])
    """
    return _convolve(ops.convolve, _plan, 1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Lengths = 1,
    padding: str | Lengths = 0,
    dilation: Lengths = 1,
    groups: int = 1,
) -> Array:
    """Correlate `(N, C, H, W)` or `(C, H, W)` with a weight of shape `(outputs, C / groups, kH, kW)`."""
    return _convolve(ops.convolve, _plan, 2, input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Lengths = 1,
    padding: str | Lengths = 0,
    dilation: Lengths = 1,
    groups: int = 1,
) -> Array:
    """Correlate `(N, C, D, H, W)` or `(C, D, H, W)` with a weight of shape `(outputs, C / groups, kD, kH, kW)`."""
    return _convolve(ops.convolve, _plan, 3, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Lengths = 1,
    padding: Lengths = 0,
    output_padding: Lengths = 0,
    groups: int = 1,
    dilation: Lengths = 1,
) -> Array:
    """Apply the transpose of `conv1d`, with a weight of shape `(C, outputs / groups, kL)`."""
    options = stride, padding, output_padding, groups, dilation
    return _convolve(ops.convolve_transposed, _plan_transposed, 1, input, weight, bias, *options)


def conv_transpose2d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Lengths = 1,
    padding: Lengths = 0,
    output_padding: Lengths = 0,
    groups: int = 1,
    dilation: Lengths = 1,
) -> Array:
    """Apply the transpose of `conv2d`, with a weight of shape `(C, outputs / groups, kH, kW)`."""
    options = stride, padding, output_padding, groups, dilation
    return _convolve(ops.convolve_transposed, _plan_transposed, 2, input, weight, bias, *options)


def conv_transpose3d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Lengths = 1,
    padding: Lengths = 0,
    output_padding: Lengths = 0,
    groups: int = 1,
    dilation: Lengths = 1,
) -> Array:
    """Apply the transpose of `conv3d`, with a weight of shape `(C, outputs / groups, kD, kH, kW)`."""
    options = stride, padding, output_padding, groups, dilation
    return _convolve(ops.convolve_transposed, _plan_transposed, 3, input, weight, bias, *options)
