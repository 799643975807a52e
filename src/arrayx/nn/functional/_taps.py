"""The places that resizing reads along one axis, and their weights.

A `step` is the distance between outputs, in inputs. Positions are worked out in the precision that PyTorch uses, since
rounding decides which pixel is read. Tables have a row for each tap and a column for each output, and are on the CPU.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._dtypes import DType, float32, float64, int64
from arrayx.devices import CPU

if TYPE_CHECKING:
    from arrayx._base.typing import Array

_RADII = {"linear": 1, "bilinear": 1, "trilinear": 1, "bicubic": 2, "lanczos": 3}


def _counting(stop: int, dtype: DType) -> Array:
    return ops.cast(ops.arange(stop, dtype=int64, device=CPU), dtype)


def _places(positions: Array, length: int) -> Array:
    return ops.clamp(ops.cast(positions, int64), 0, length - 1)


def _centres(size: int, step: float, dtype: DType) -> Array:
    """Return `(i + 0.5) * step - 0.5`, which for float32 is rounded once."""
    rounded_step = ops.full((), step, dtype=dtype, device=CPU)
    return ops.cast((_counting(size, float64) + 0.5) * rounded_step - 0.5, dtype)


def nearest_places(length: int, size: int, step: float, exact: bool, dtype: DType, is_small_image: bool) -> Array:
    """PyTorch has a kernel for small images and one for the rest, and they settle ties differently."""
    if is_small_image:
        step = length / size if not exact and size in (length, 2 * length) else step
        return _places((_counting(size, float32) + 0.5 * exact) * step, length)
    positions = _centres(size, step, dtype) + 0.5 if exact else _counting(size, dtype) * step
    return _places(ops.cast(positions, float32), length)


def _response(mode: str, distance: Array, sharpness: float) -> Array:
    """Return the filter at a distance within its radius. `sharpness` is the slope of Keys's cubic at 1."""
    x = abs(distance)
    if mode == "bicubic":
        return ops.where(x < 1, ((sharpness + 2) * x * x - x - 1) * (x - 1), sharpness * (x - 1) * (x - 2) ** 2)
    if mode == "lanczos":
        angle = math.pi * x
        return ops.where(x == 0, 1, 3 * ops.sin(angle) * ops.sin(angle / 3) / (angle * angle))
    return 1 - x


def interpolating_taps(
    length: int, size: int, step: float, mode: str, corners: bool, dtype: DType
) -> tuple[Array, Array]:
    """The filter keeps its width, and the pixels at the edges repeat beyond them."""
    radius = _RADII[mode]
    positions = _counting(size, dtype) * step if corners else _centres(size, step, dtype)
    positions = ops.maximum(positions, 0) if radius == 1 else positions
    below, offsets = ops.floor(positions), _counting(2 * radius, dtype)[:, None] + (1 - radius)
    return _places(ops.cast(below, float64) + offsets, length), _response(mode, positions - below - offsets, -0.75)


def smoothing_taps(length: int, size: int, step: float, mode: str, dtype: DType) -> tuple[Array, Array]:
    """The filter widens with the step, and is scaled to a sum of 1 over the pixels that exist, as in Pillow."""
    width = max(step, 1)
    reach, centres = _RADII[mode] * width, (_counting(size, dtype) + 0.5) * step
    first = ops.maximum(ops.floor(centres - reach + 0.5), 0)
    stop = ops.minimum(ops.floor(centres + reach + 0.5), length)
    positions = first + _counting(int(ops.max(stop - first)), dtype)[:, None]
    distances = (positions + 0.5 - centres) / width
    weights = ops.where((positions < stop) & (abs(distances) < _RADII[mode]), _response(mode, distances, -0.5), 0)
    total = ops.sum(weights, axis=0)
    # A spare tap reads a pixel of its own window again, so that it cannot bring in a NaN from outside.
    return _places(ops.minimum(positions, stop - 1), length), weights / ops.where(total == 0, 1, total)
