"""Convolution, as products of unrolled patches, and pooling."""

from __future__ import annotations

import math
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._accelerator.checks import first_outside
from arrayx._accelerator.driver import Kernel, packed
from arrayx._accelerator.maps import as_type, compute, copy_into, dense
from arrayx._accelerator.memory import CORE, allocated, bounded, new_array
from arrayx._accelerator.sources import kernel_from
from arrayx._base.errors import error
from arrayx._dtypes import int64, supported_on
from arrayx._loops.rows import looped_as
from arrayx._operands.arguments import as_ints
from arrayx._operands.conversion import is_array

if TYPE_CHECKING:
    from collections.abc import Iterator

    from arrayx._accelerator.driver import Driver, Tuning
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType

_SCRATCH_BYTES = 32 << 20  # for the patches of some points, unless one point needs more


def _run(tuning: Tuning) -> int:
    """Return how many channels one work item unrolls. Where items run together, neighbours must write neighbours."""
    return 64 if tuning.is_serial else 1


@cache
def _kernel(driver: Driver, tuning: Tuning, name: str, dtype: DType) -> Kernel:
    return kernel_from(driver, "images.h", name, dtypes=(dtype,), PLACE=f"I{8 * dtype.itemsize}", RUN=_run(tuning))


def _launch(name: str, arrays: tuple[Array, ...], items: int, *words: int) -> None:
    driver = arrays[0]._block.driver
    _kernel(driver, driver.tuning, name, arrays[0].dtype)(
        items, [x._block.buffer for x in arrays], packed([items, *words])
    )


def _windows(x: Array, size: Any, window: Any, stride: Any, padding: Any, dilation: Any = None) -> list[int]:
    """Return the last words of the kernels' arguments: where the images are, and their three axes."""
    count = x.ndim - 2
    given = (size, 1), (window, 0), (stride, 1), (padding, 0), (dilation, 1)
    lists = [x.shape[2:], x._strides[2:], *[(fill,) * count if each is None else as_ints(each) for each, fill in given]]
    axes = [(1, 0, 1, 1, 1, 0, 1)] * (3 - count) + list(zip(*lists, strict=True))
    return [x._offset, *x._strides[:2], *[word for axis in axes for word in axis]]


def _channels_last(x: Array) -> Array:
    return CORE.permute_dims(x, (0, *range(2, x.ndim), 1))


def _by_group(images: Array, groups: int) -> Array:
    """Return a matrix for each group, with a row for each point. It is a view if the channels are innermost."""
    points = images.size // images.shape[1]
    return ops.permute_dims(ops.reshape(_channels_last(images), (points, groups, images.shape[1] // groups)), (1, 0, 2))


def _patches(
    x: Array, groups: int, is_transposed: bool, size: Any, window: Any, *windows: Any
) -> Iterator[tuple[slice, Array]]:
    """Yield some points at a time, and their patches as a matrix for each group."""
    points, terms = len(x) * math.prod(size), math.prod(window) * x.shape[1] // groups
    step = max(1, _SCRATCH_BYTES // (groups * terms * x.dtype.itemsize))
    geometry = x.shape[1], groups, is_transposed, *_windows(x, size, window, *windows)
    items = groups * math.prod(window) * -(-x.shape[1] // groups // _run(x._block.driver.tuning))  # for each point
    for first in range(0, points, step):
        patches = new_array((min(step, points - first), groups, terms), x.dtype, x.device)
        _launch("unroll", (patches, x), len(patches) * items, first, *geometry)
        yield slice(first, first + step), ops.permute_dims(patches, (1, 0, 2))


def _convolve(is_transposed: bool, x: Array, weight: Array, bias: Any, *options: Any) -> Array:
    plan = (CORE.convolve_transposed if is_transposed else CORE.convolve)(x, weight, bias, *options)
    out, groups = allocated(plan, x.device), int(options[-1])
    if not out.size:
        return out
    dtype, results, window = looped_as(out.dtype), _by_group(out, groups), weight.shape[2:]
    offsets = ops.reshape(as_type(bias, dtype), (groups, 1, -1)) if is_array(bias) and bias.ndim else bias
    if not weight.size:
        copy_into(results, offsets)
        return out
    grouped = ops.reshape(as_type(weight, dtype), (groups, len(weight) // groups, weight.shape[1], math.prod(window)))
    factors = ops.reshape(
        ops.permute_dims(grouped, (0, 3, 1, 2) if is_transposed else (0, 3, 2, 1)), (groups, -1, results.shape[2])
    )
    for points, patches in _patches(as_type(x, dtype), groups, is_transposed, out.shape[2:], window, *options[1:4]):
        compute(results[:, points], "add", dtype, (patches @ factors, offsets))
    return out


def convolve_weights(x: Array, g: Array, window: Any, stride: Any, padding: Any, dilation: Any, groups: int) -> Array:
    out = allocated(CORE.convolve_weights(x, g, window, stride, padding, dilation, groups), x.device)
    if not (out.size and g.size):
        return copy_into(out, 0)
    dtype, groups = looped_as(out.dtype), int(groups)
    changes, total = _by_group(as_type(g, dtype), groups), None
    for points, patches in _patches(
        as_type(x, dtype), groups, False, g.shape[2:], out.shape[2:], stride, padding, dilation
    ):
        part = changes[:, points].mT @ patches
        total = part if total is None else total + part
    copy_into(_channels_last(out), ops.reshape(total, _channels_last(out).shape))  # type: ignore[arg-type]
    return out


def _in_loop_dtype(plan: Array, x: Array) -> Array:
    """Return new images with the layout of a plan, in the dtype that is computed."""
    return allocated(CORE.cast(plan, looped_as(plan.dtype), False), x.device)


def _sum_pool(is_transposed: bool, x: Array, size: Any, *windows: Any) -> Array:
    plan = (CORE.sum_unpool if is_transposed else CORE.sum_pool)(x, size, *windows)
    sums = _in_loop_dtype(plan, x)
    images = as_type(x, sums.dtype)
    _launch("sum_pool", (sums, images), sums.size, 0, x.shape[1], 1, is_transposed, *_windows(images, size, *windows))
    return as_type(sums, supported_on(plan.dtype, x.device))


def _has_empty_window(
    length: int, pitch: int, size: int, window: int, stride: int, padding: int, dilation: int
) -> bool:
    starts = range(-padding, size * stride - padding, stride)
    firsts = ((start, start if start >= 0 else start % dilation) for start in starts)
    return not length or (
        window > 0 and any(first >= min(length, start + window * dilation) for start, first in firsts)
    )


def max_pool(x: Array, size: Any, *windows: Any) -> tuple[Array, Array]:
    plans = CORE.max_pool(x, size, *windows)
    values = _in_loop_dtype(plans[0], x)
    places, images = (
        allocated(CORE.cast(plans[1], f"int{8 * values.dtype.itemsize}", False), x.device),
        as_type(x, values.dtype),
    )
    words = _windows(images, size, *windows)
    if values.size and any(_has_empty_window(*words[i : i + 7]) for i in (3, 10, 17)):
        raise error(ValueError, f"a window holds no element of an input of shape {x.shape}")
    _launch("max_pool", (values, places, images), values.size, 0, x.shape[1], 1, False, *words)
    return as_type(values, supported_on(plans[0].dtype, x.device)), bounded(places, (0, math.prod(x.shape[2:]) - 1))


def unpool(x: Array, places: Array, size: Any) -> Array:
    plan = CORE.unpool(x, places, size)
    sums, positions = copy_into(_in_loop_dtype(plan, x), 0), math.prod(plan.shape[2:])
    if first_outside(places, 0, positions - 1) is not None:
        raise error(IndexError, f"a place is out of bounds for images of {positions} positions")
    values, targets = dense(_channels_last(x), sums.dtype), dense(_channels_last(places), int64)
    words = x.shape[1], math.prod(x.shape[2:]), positions, values._offset, targets._offset
    _launch("unpool", (sums, values, targets), len(x) * x.shape[1], *words)
    return as_type(sums, supported_on(plan.dtype, x.device))


ROWS = {
    **{row.__name__: row for row in (convolve_weights, max_pool, unpool)},
    **{name: partial(_convolve, flag) for name, flag in (("convolve", False), ("convolve_transposed", True))},
    **{name: partial(_sum_pool, flag) for name, flag in (("sum_pool", False), ("sum_unpool", True))},
}
