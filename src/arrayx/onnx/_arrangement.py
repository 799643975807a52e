"""The operators that make arrays, or arrange their elements."""

from __future__ import annotations

import itertools
import math
from typing import Any

from arrayx import numpy as np
from arrayx import ops
from arrayx._operands.arguments import resolve_axis
from arrayx.onnx._operators import chosen, define, number, operator


def _listed(values: Any) -> tuple[int, ...]:
    return (values,) if type(values) is int else tuple(values)


define("Transpose", lambda x, *, perm=None: np.transpose(x, perm))
define("Concat", lambda *parts, axis: ops.concat(parts, axis=axis))
define("Squeeze", lambda x, axes=None: np.squeeze(x, None if axes is None else _listed(axes)), reads="axes")
define("Unsqueeze", lambda x, axes: np.expand_dims(x, _listed(axes)), reads="axes")
define("Expand", lambda x, shape: ops.broadcast_to(x, np.broadcast_shapes(x.shape, _listed(shape))), reads="shape")
define("Tile", lambda x, repeats: np.tile(x, repeats), reads="repeats")
define("Flatten", lambda x, *, axis=1: ops.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))))
define("EyeLike", lambda x, *, dtype=None, k=0: np.eye(x.shape[0], x.shape[1], k, dtype or x.dtype))
define("Trilu", lambda x, k=None, *, upper=1: (np.triu if upper else np.tril)(x, number(k) or 0), reads="k")


@operator("Reshape", reads="shape")
def _reshape(x: Any, shape: Any, *, allowzero: int = 0) -> Any:
    return ops.reshape(x, tuple(n if n or allowzero else x.shape[axis] for axis, n in enumerate(_listed(shape))))


@operator("ConstantOfShape", reads="shape")
def _filled(shape: Any, *, value: Any = None) -> Any:
    fill = np.zeros((), "float32") if value is None else ops.reshape(value, ()).to_device(np.zeros(0).device)
    return ops.broadcast_to(fill, _listed(shape))


@operator("Range")
def _range(start: Any, limit: Any, delta: Any, *, stash_type: int = 1) -> Any:
    first, last, step = (x.item() for x in (start, limit, delta))
    if start.dtype.kind != "f":
        return np.arange(first, last, step, start.dtype)
    wide = start.dtype if start.itemsize > 2 else "float32"
    count = math.ceil(((np.asarray(limit, wide) - start) / delta).item())
    return np.asarray(np.arange(max(count, 0), dtype=wide) * step + first, start.dtype)


@operator("Slice", reads="starts ends axes steps")
def _slice(x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    key = [slice(None)] * x.ndim
    for start, end, axis, step in zip(
        starts, ends, axes or range(len(starts)), steps or [1] * len(starts), strict=True
    ):
        key[resolve_axis(axis, x.ndim)] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(key)]


@operator("Split", reads="split")
def _split(x: Any, split: Any = None, *, axis: int = 0, num_outputs: int = 0, outputs: int) -> tuple[Any, ...]:
    if split and sum(split) != x.shape[axis]:
        raise ValueError(f"parts of lengths {split} do not make up an axis of {x.shape[axis]}")
    lengths = split or [-(-x.shape[axis] // outputs)] * outputs
    return tuple(np.split(x, list(itertools.accumulate(lengths[:-1])), axis))


@operator("Pad", reads="pads value axes")
def _pad(x: Any, pads: Any, value: Any = None, axes: Any = None, *, mode: str = "constant") -> Any:
    """A negative width crops."""
    widths, count = [(0, 0)] * x.ndim, len(pads) // 2
    for axis, before, after in zip(axes or range(x.ndim), pads[:count], pads[count:], strict=True):
        widths[resolve_axis(axis, x.ndim)] = before, after
    kept, added = (
        tuple(slice(max(-a, 0), min(b, 0) or None) for a, b in widths),
        [(max(a, 0), max(b, 0)) for a, b in widths],
    )
    if not x.ndim:
        return x
    if chosen("mode", mode, {"constant": True, "edge": False, "reflect": False, "wrap": False}):
        return np.pad(x, added, constant_values=number(value or 0))[kept]
    return np.pad(x[kept], added, mode)


@operator("DepthToSpace")
def _depth_to_space(x: Any, *, blocksize: int, mode: str = "DCR") -> Any:
    (n, channels, height, width), b = x.shape, blocksize
    layouts = {
        "DCR": ((b, b, channels // b**2), (0, 3, 4, 1, 5, 2)),
        "CRD": ((channels // b**2, b, b), (0, 1, 4, 2, 5, 3)),
    }
    depths, order = chosen("mode", mode, layouts)
    return x.reshape(n, *depths, height, width).transpose(order).reshape(n, channels // b**2, height * b, width * b)


@operator("SpaceToDepth")
def _space_to_depth(x: Any, *, blocksize: int, mode: str = "DCR") -> Any:
    (n, channels, height, width), b = x.shape, blocksize
    order = chosen("mode", mode, {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)})
    blocks = x.reshape(n, channels, height // b, b, width // b, b).transpose(order)
    return blocks.reshape(n, channels * b**2, height // b, width // b)
