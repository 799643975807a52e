"""The operators that read an image between its pixels."""

from __future__ import annotations

import itertools
import math
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from arrayx import numpy as np
from arrayx import ops
from arrayx.onnx._graphs import fixed
from arrayx.onnx._operators import chosen, operator

if TYPE_CHECKING:
    from collections.abc import Callable

_ROUNDINGS: dict[str, Callable[[Any], Any]] = {
    "round_prefer_floor": lambda x: ops.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: ops.floor(x + 0.5),
    "floor": ops.floor,
    "ceil": ops.ceil,
}


def _tent(distance: Any) -> Any:
    return ops.maximum(1 - distance, 0)


def _cubic(distance: Any, a: float = -0.75) -> Any:
    near, far = ((a + 2) * distance - (a + 3)) * distance**2 + 1, (((distance - 5) * distance + 8) * distance - 4) * a
    return ops.where(distance <= 1, near, ops.where(distance < 2, far, 0))


def _sources(mode: str, n: int, m: int, scale: float, start: float, end: float) -> Any:
    """Return where in an axis of length `n` each of `m` results lies."""
    places, exact = np.arange(m, dtype="float64"), n * scale
    centred = (places + 0.5) / scale - 0.5
    modes: dict[str, Callable[[], Any]] = {
        "half_pixel": lambda: centred,
        "half_pixel_symmetric": lambda: centred + n / 2 * (1 - m / exact),
        "pytorch_half_pixel": lambda: centred * (m > 1),
        "tf_half_pixel_for_nn": lambda: centred + 0.5,
        "asymmetric": lambda: places / scale,
        "align_corners": lambda: places * (n - 1) / (m - 1 or 1),
        "tf_crop_and_resize": lambda: ((places / (m - 1) if m > 1 else places + 0.5) * (end - start) + start) * (n - 1),
    }
    return chosen("coordinate_transformation_mode", mode, modes)()


def _taps(sources: Any, n: int, kernel: Callable[[Any], Any], radius: int, shrinking: float, excludes: int) -> Any:
    """Return the pixels that each result mixes, and their weights."""
    reach = math.ceil(radius / shrinking)
    pixels = ops.floor(sources) + np.arange(1 - reach, reach + 1)[:, None]
    weights = kernel(ops.abs(pixels - sources) * shrinking) * (((pixels >= 0) & (pixels < n)) if excludes else 1)
    return ops.cast(np.clip(pixels, 0, n - 1), "int64"), weights / ops.sum(weights, axis=0)


def _targets(lengths: list[int], scales: Any, sizes: Any, policy: str) -> tuple[list[int], list[float]]:
    if not sizes:
        return [math.floor(float(np.float32(n * s))) for n, s in zip(lengths, scales, strict=True)], scales
    ratios = [m / n for n, m in zip(lengths, sizes, strict=True)]
    if (
        pick := chosen("keep_aspect_ratio_policy", policy, {"stretch": None, "not_larger": min, "not_smaller": max})
    ) is None:
        return sizes, ratios
    return [math.floor(pick(ratios) * n + 0.5) for n in lengths], [pick(ratios)] * len(lengths)


@operator("Resize", reads="roi scales sizes")
def _resize(
    x: Any, roi: Any = None, scales: Any = None, sizes: Any = None, *, antialias: int = 0, axes: Any = None,
    coordinate_transformation_mode: str = "half_pixel", cubic_coeff_a: float = -0.75, exclude_outside: int = 0,
    extrapolation_value: float = 0, keep_aspect_ratio_policy: str = "stretch", mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor", opset: int,
) -> Any:  # fmt: skip
    if opset < 11:
        return _upsample(x, roi, mode=mode)
    axes, dtype = [axis % x.ndim for axis in axes or range(x.ndim)], x.dtype
    is_cropped = coordinate_transformation_mode == "tf_crop_and_resize"
    roi = roi if is_cropped else [0] * len(axes) + [1] * len(axes)
    kernel = chosen(
        "mode", mode, {"nearest": None, "linear": (_tent, 1), "cubic": (partial(_cubic, a=cubic_coeff_a), 2)}
    )
    x = np.asarray(x, np.promote_types(dtype, "float32")) if kernel else x
    (sizes, scales), outside = (
        fixed(_targets, [x.shape[axis] for axis in axes], scales, sizes, keep_aspect_ratio_policy),
        [],
    )
    for axis, m, scale, start, end in zip(axes, sizes, scales, roi, roi[len(axes) :], strict=False):
        n, column = x.shape[axis], (-1, *[1] * (x.ndim - 1 - axis))
        if (m, scale, start, end) == (n, 1, 0, 1):
            continue
        sources = _sources(coordinate_transformation_mode, n, m, scale, start, end)
        outside += [((sources < 0) | (sources > n - 1)).reshape(column)] * is_cropped
        if kernel:
            pixels, weights = _taps(
                sources, n, kernel[0], kernel[1], min(scale, 1) if antialias else 1, exclude_outside
            )
            taps = zip(pixels, ops.cast(weights, x.dtype), strict=True)
            x = reduce(ops.add, [ops.gather(x, (each,), axis) * weight.reshape(column) for each, weight in taps])
        else:
            pixels = np.clip(chosen("nearest_mode", nearest_mode, _ROUNDINGS)(sources), 0, n - 1)
            x = ops.gather(x, (ops.cast(pixels, "int64"),), axis)
    for each in outside:
        x = ops.where(each, extrapolation_value, x)
    if kernel and dtype.kind != "f":
        x = np.clip(np.round(x), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(x, dtype)


@operator("Upsample", reads="scales")
def _upsample(x: Any, scales: Any, *, mode: str = "nearest") -> Any:
    return _resize(
        x, None, scales, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode="floor", opset=11
    )


def _reflected(places: Any, low: float, high: float) -> Any:
    width = high - low
    return low + width - ops.abs(ops.remainder(places - low, 2 * width) - width) if width else places * 0


def _neighbours(grid: Any, n: int, mode: str, padding: str, align_corners: int) -> list[tuple[Any, Any]]:
    """Return the pixels along one axis that each sample mixes, with their weights."""

    def padded(places: Any) -> Any:
        places = _reflected(places, -margin, n - 1 + margin) if padding == "reflection" else places
        return places if padding == "zeros" else np.clip(places, 0, n - 1)

    margin = 0 if align_corners else 0.5
    places = (grid + 1) / 2 * (n - 1 + 2 * margin) - margin
    if mode == "nearest":
        taps = [(np.round(padded(places)), ops.cast(places == places, places.dtype))]
    elif mode == "linear":
        low = ops.floor(places := padded(places))
        taps = [(low, low + 1 - places), (low + 1, places - low)]
    else:
        taps = [(padded(ops.floor(places) + k), _cubic(ops.abs(ops.floor(places) + k - places))) for k in range(-1, 3)]
    return [(ops.cast(np.clip(np.nan_to_num(p), 0, n - 1), "int64"), w * ((p >= 0) & (p < n))) for p, w in taps]


@operator("GridSample")
def _sample(x: Any, grid: Any, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros") -> Any:
    mode = chosen("mode", mode.removeprefix("bi"), {name: name for name in ("nearest", "linear", "cubic")})
    padding = chosen("padding_mode", padding_mode, {name: name for name in ("zeros", "border", "reflection")})
    axes = [_neighbours(grid[..., -1 - k], n, mode, padding, align_corners) for k, n in enumerate(x.shape[2:])]
    pixels, images = np.moveaxis(x, 1, -1), np.arange(len(x)).reshape(-1, *[1] * (x.ndim - 2))
    terms = []
    for corner in itertools.product(*axes):
        places, weights = zip(*corner, strict=True)
        terms.append(ops.gather(pixels, (images, *places), 0) * reduce(ops.multiply, weights)[..., None])
    return np.asarray(np.moveaxis(reduce(ops.add, terms), -1, 1), x.dtype)
