"""The operators that read or write at indices."""

from __future__ import annotations

import math
from typing import Any

from arrayx import numpy as np
from arrayx import ops
from arrayx._operands.arguments import resolve_axis
from arrayx.onnx._operators import chosen, define, number, operator

define("Gather", lambda x, indices, *, axis=0: ops.gather(x, (indices,), resolve_axis(axis, x.ndim)))
define("Compress", lambda x, condition, *, axis=None: np.compress(condition, x, axis))
define("NonZero", lambda x: np.argwhere(x).T)


def _along(indices: Any, axis: int) -> tuple[Any, ...]:
    key = list(np.indices(indices.shape, sparse=True))
    key[resolve_axis(axis, indices.ndim)] = indices
    return tuple(key)


define("GatherElements", lambda x, indices, *, axis=0: ops.gather(x, _along(indices, axis), 0))


@operator("GatherND")
def _gather_points(x: Any, indices: Any, *, batch_dims: int = 0) -> Any:
    batches = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return ops.gather(x, (*batches, *np.moveaxis(indices, -1, 0)), 0)


def _scattered(x: Any, key: tuple[Any, ...], updates: Any, reduction: str) -> Any:
    if reduction == "mean":  # of an element and all its updates
        counts = _scattered(np.ones(x.shape, "int64"), key, 1, "add")
        sums = _scattered(
            np.asarray(x, np.promote_types(x.dtype, "float32") if x.dtype.kind == "f" else "int64"), key, updates, "add"
        )
        return np.asarray(sums / counts if x.dtype.kind == "f" else sums // counts, x.dtype)
    y = ops.cast(x, x.dtype)
    if reduction in ("none", "add"):
        (ops.place if reduction == "none" else ops.accumulate)(y, key, 0, updates)
    else:
        folds = {"mul": np.multiply, "max": np.maximum, "min": np.minimum, "sub": np.subtract}
        chosen("reduction", reduction, folds).at(y, key, updates)
    return y


@operator("Scatter")
@operator("ScatterElements")
def _scatter(x: Any, indices: Any, updates: Any, *, axis: int = 0, reduction: str = "none") -> Any:
    return _scattered(x, _along(indices, axis), updates, reduction)


@operator("ScatterND")
def _scatter_points(x: Any, indices: Any, updates: Any, *, reduction: str = "none") -> Any:
    return _scattered(x, tuple(np.moveaxis(indices, -1, 0)), updates, reduction)


@operator("TensorScatter")
def _write_to_cache(cache: Any, update: Any, starts: Any = None, *, axis: int = -2, mode: str = "linear") -> Any:
    axis = resolve_axis(axis, cache.ndim)
    places = np.arange(update.shape[axis]) + (0 if starts is None else starts[:, None])
    places = places % cache.shape[axis] if chosen("mode", mode, {"linear": False, "circular": True}) else places
    key = np.arange(len(cache))[:, None], places
    return np.moveaxis(_scattered(np.moveaxis(cache, axis, 1), key, np.moveaxis(update, axis, 1), "none"), 1, axis)


@operator("OneHot", reads="depth")
def _one_hot(indices: Any, depth: Any, values: Any, *, axis: int = -1, opset: int) -> Any:
    count, indices = int(number(depth)), np.asarray(indices, "int64")
    places = ops.where(indices < 0, indices + count, indices) if opset >= 11 else indices
    return np.moveaxis(ops.where(places[..., None] == np.arange(count), values[1], values[0]), -1, axis)


def reversed_within(x: Any, lengths: Any) -> Any:
    """Reverse the first `lengths` steps of each column of an array of `(steps, batch, ...)`."""
    steps = np.arange(len(x))[:, None]
    return ops.gather(x, (ops.where(steps < lengths, lengths - 1 - steps, steps), np.arange(x.shape[1])), 0)


@operator("ReverseSequence")
def _reverse_sequence(x: Any, lengths: Any, *, batch_axis: int = 1, time_axis: int = 0) -> Any:
    return np.swapaxes(reversed_within(np.swapaxes(x, 0, time_axis), lengths), 0, time_axis)


def _overlaps(boxes: Any) -> Any:
    """Return the intersection over the union of the first box with each. A box is its lowest and highest corner."""
    areas = ops.prod(boxes[:, 1] - boxes[:, 0], axis=1)
    sides = ops.minimum(boxes[0, 1], boxes[:, 1]) - ops.maximum(boxes[0, 0], boxes[:, 0])
    shared = ops.prod(ops.maximum(sides, 0), axis=1)
    return shared / (areas[0] + areas - shared)


@operator("NonMaxSuppression", reads="most overlap least")
def _suppress(
    boxes: Any, scores: Any, most: Any = None, overlap: Any = None, least: Any = None, *, center_point_box: int = 0
) -> Any:
    first, second = boxes[..., :2], boxes[..., 2:]
    corners = ops.sort(
        ops.stack((first - second / 2, first + second / 2) if center_point_box else (first, second), axis=2), axis=2
    )
    kept: list[tuple[int, ...]] = []
    for image, kind in np.ndindex(scores.shape[:2]):
        order = ops.argsort(own := scores[image, kind], descending=True)
        order, start = order[own[order] > (-math.inf if least is None else number(least))], len(kept)
        while order.size and len(kept) - start < (number(most) or 0):
            kept.append((image, kind, int(order[0])))
            order = order[1:][~(_overlaps(corners[image][order])[1:] > (number(overlap) or 0))]
    return np.asarray(kept, "int64").reshape(-1, 3)
