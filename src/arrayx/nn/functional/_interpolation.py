"""Resizing images, one axis at a time.

Each tap is a gather. A product with a matrix of weights would carry one infinity or NaN along its whole line.
"""

from __future__ import annotations

import math
import sys
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._dispatch.modes import apart_from_modes, is_exporting
from arrayx._dtypes import DType, computed_as, float32, int64, uint8
from arrayx._ffi import lib
from arrayx._operands.arguments import as_int
from arrayx._operands.constant_settings import constant
from arrayx._operands.conversion import adapt
from arrayx.devices import CPU, META, Device
from arrayx.nn.functional import _taps
from arrayx.nn.functional._geometry import Lengths, Shape, remembered, require_elements
from arrayx.nn.functional._pooling import adaptive_average

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array

    Factors = float | Sequence[float]

_ANY = (1, 2, 3)
_SPATIAL_AXES = {
    "nearest": _ANY, "nearest-exact": _ANY, "area": _ANY,
    "linear": (1,), "bilinear": (2,), "bicubic": (2,), "lanczos": (2,), "trilinear": (3,),
}  # fmt: skip
_SMALL_IMAGE = 128  # the most height plus width that PyTorch gives to its kernel for small results
_MOST_REMEMBERED = 4096  # tables for longer axes are too large to keep


class _Pass(NamedTuple):
    axis: int  # among the spatial ones
    places: list[Array]  # for each tap
    weights: list[Array]  # likewise, or none for the nearest pixel


def _for_each_axis(name: str, given: Any, lengths: Shape) -> Sequence[Any]:
    if not isinstance(given, tuple | list):
        return [given] * len(lengths)
    if len(given) != len(lengths):
        raise error(ValueError, f"{name} needs one value, or one for each spatial length of {lengths}, not {given}")
    return given


def as_factors(given: Any) -> Factors | None:
    if isinstance(given, tuple | list):
        return tuple([constant("scale_factor", factor) for factor in given])
    return None if given is None else constant("scale_factor", given)


def _check_mode(shape: Shape, mode: str, align_corners: bool | None, antialias: bool) -> None:
    if align_corners is not None and _SPATIAL_AXES.get(mode) is _ANY:
        raise error(ValueError, f"mode {mode!r} does not interpolate, so align_corners must be None")
    if antialias and (_SPATIAL_AXES.get(mode) != (2,) or len(shape) != 4):
        raise error(ValueError, f"antialias needs a two-dimensional mode and (N, C, H, W), not {mode!r} and {shape}")
    suitable = [name for name, counts in _SPATIAL_AXES.items() if len(shape) - 2 in counts]
    if mode not in suitable:
        choice = f"use one of {', '.join(map(repr, suitable))}" if suitable else "the input needs 3, 4 or 5 axes"
        raise error(NotImplementedError, f"mode {shown(mode)} cannot resize shape {shape}; {choice}")
    if mode == "lanczos" and (align_corners or not antialias):
        raise error(ValueError, "mode 'lanczos' needs antialias=True, and cannot align corners")


@remembered
def _sizes(
    shape: Shape,
    size: Lengths | None,
    factors: Factors | None,
    mode: str,
    align_corners: bool | None,
    recompute: bool | None,
    antialias: bool,
) -> tuple[Shape, tuple[float, ...]]:
    """Return the spatial shape of the result, and the distance between its pixels in those of the input."""
    if (size is None) == (factors is None):
        raise error(ValueError, f"give exactly one of size and scale_factor, not {size} and {factors}")
    if recompute and size is not None:
        raise error(ValueError, "recompute_scale_factor needs a scale_factor in place of size")
    _check_mode(shape, mode, align_corners, antialias)
    lengths = shape[2:]
    if size is None:
        factors = list(_for_each_axis("scale_factor", factors, lengths))
        if not all(0 < factor < math.inf for factor in factors):
            raise error(RuntimeError, f"scale_factor must be positive and finite, not {factors}")
        size = [int(n * factor) for n, factor in zip(lengths, factors, strict=True)]
    size = tuple(map(as_int, _for_each_axis("size", size, lengths)))
    if mode == "area":
        return size, ()
    require_elements(shape, len(shape) - 1)
    if min(size) < 1:
        raise error(RuntimeError, f"the result's size must be positive, and for shape {shape} would be {size}")
    if align_corners:
        return size, tuple((n - 1) / (m - 1) if m > 1 else 0.0 for n, m in zip(lengths, size, strict=True))
    if isinstance(factors, list) and not recompute:
        return size, tuple(1 / factor for factor in factors)
    return size, tuple(n / m for n, m in zip(lengths, size, strict=True))


def _repeats(n: int, m: int, *how: Any) -> bool:
    return bool(ops.all(_taps.nearest_places(n, m, *how) == ops.arange(m, dtype=int64, device=CPU) // (m // n)))


def _plan(
    lengths: Shape,
    size: Shape,
    steps: tuple[float, ...],
    mode: str,
    corners: bool,
    antialias: bool,
    dtype: DType,
    device: Device,
) -> tuple[list[_Pass], bool]:
    """Return the passes, and whether they only repeat each pixel a whole number of times."""
    passes, only_repeats = [], mode.startswith("nearest")
    for axis in reversed(range(len(size))):  # PyTorch's order, which shows when bytes are clipped after each pass
        n, m, step = lengths[axis], size[axis], steps[axis]
        if mode.startswith("nearest"):
            how = step, mode != "nearest", dtype, len(size) == 2 and sum(size) <= _SMALL_IMAGE
            only_repeats = only_repeats and m % n == 0 and apart_from_modes(_repeats, n, m, *how)
            passes.append(_Pass(axis, [adapt(_taps.nearest_places(n, m, *how), None, device, None)], []))
        elif m != n or is_exporting() or (mode == "bicubic" and not antialias and not corners and step != 1):
            tables = (
                _taps.smoothing_taps(n, m, step, mode, dtype)
                if antialias
                else _taps.interpolating_taps(n, m, step, mode, corners, dtype)
            )
            passes.append(_Pass(axis, *(list(adapt(table, None, device, None)) for table in tables)))
    return passes, only_repeats


_remembered_plan = lru_cache(maxsize=32)(_plan)


def _resample(x: Array, passes: list[_Pass], first_axis: int) -> Array:
    original = x.dtype
    for axis, places, weights in passes:
        axis += first_axis
        if not weights:
            x = ops.gather(x, places, axis)
            continue
        shape = (-1, *[1] * (x.ndim - 1 - axis))
        terms = ((ops.gather(x, (p,), axis), ops.reshape(w, shape)) for p, w in zip(places, weights, strict=True))
        total = ops.multiply(*next(terms))
        for pixels, weight in terms:
            total = ops.multiply_add(pixels, weight, total)
        x = ops.clamp(ops.floor(total + 0.5), 0, 255) if original is uint8 else total
    return adapt(x, original if original.kind == "f" or original is uint8 else None, None, not passes or None)


def interpolate(
    input: Array,
    size: Lengths | None = None,
    scale_factor: Factors | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Array:
    """Resize the one to three spatial axes of `(N, C, ...)`, to `size` or by `scale_factor`.

    The modes "nearest", "nearest-exact" and "area" suit any of these. "linear" is for one axis, "bilinear", "bicubic"
    and "lanczos" for two, and "trilinear" for three. `align_corners` matches the centres of the corner pixels, and not
    their outer edges. `antialias` widens the filter when shrinking.

    >>> arrayx.nn.functional.interpolate(arrayx.asarray([[[0.0, 4.0]]]), scale_factor=2, mode="linear")
    Array([[[0., 1., 3., 4.]]])
    """
    factors = as_factors(scale_factor)
    size, steps = _sizes(input.shape, size, factors, mode, align_corners, recompute_scale_factor, antialias)
    lengths, ndim = input.shape[2:], len(size)
    if mode == "area":
        return adaptive_average(ndim, input, size)
    if input.dtype.kind == "c":
        raise error(TypeError, f"cannot resize {input.dtype}; resize the real and imaginary parts")
    dtype = float32 if input.dtype is uint8 else computed_as(input.dtype, input.device)
    is_long = max(*size, *lengths) > _MOST_REMEMBERED
    if is_long and input.device is not META:  # refuse an absurd size before filling memory with its tables
        lib.ax_require_memory(min(math.prod((*input.shape[:2], *size)) * input.dtype.itemsize, sys.maxsize))
    plan = _plan if is_long or is_exporting() else _remembered_plan
    passes, only_repeats = plan(lengths, size, steps, mode, bool(align_corners), antialias, dtype, input.device)
    if only_repeats and input.dtype.kind == "f":
        window = [m // n for n, m in zip(lengths, size, strict=True)]
        return ops.sum_unpool(input, size, window, window, (0,) * ndim)
    channels_last = ops.permute_dims(input, (0, *range(2, ndim + 2), 1))
    if input.shape[1] == 1 or not ops.is_contiguous(channels_last):
        return _resample(input, passes, 2)
    return ops.permute_dims(_resample(channels_last, passes, 1), (0, ndim + 1, *range(1, ndim + 1)))
