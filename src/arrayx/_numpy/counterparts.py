"""What NumPy's functions run on arrayx arrays, where the namespace lacks the name or gives it other arguments.

Most are here because Dask calls them on its chunks.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import linalg, ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import holds_anywhere
from arrayx._numpy import elementwise, quantiles, reductions
from arrayx._operands.arguments import as_ints, require_choice, resolve_axes, resolve_axis
from arrayx._operands.conversion import as_arrays, asarray, is_weak
from arrayx._standard.creation import full
from arrayx._standard.data_types import result_type
from arrayx._standard.elementwise import clip
from arrayx._standard.linear_algebra import tensordot
from arrayx._standard.manipulation import moveaxis
from arrayx._standard.searching import searchsorted
from arrayx._standard.sets import isin

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array


def _size(a: Array, axis: Any = None) -> int:
    return a.size if axis is None else math.prod(a.shape[i] for i in resolve_axes(axis, a.ndim))


def _clip(a: Any, a_min: Any = None, a_max: Any = None, min: Any = None, max: Any = None) -> Array:
    """NumPy's promotes with its bounds."""
    low, high = a_min if min is None else min, a_max if max is None else max
    x = asarray(a)
    strong = [asarray(bound) for bound in (low, high) if bound is not None and not is_weak(bound)]
    return clip(asarray(x, dtype=result_type(x, *strong)), low, high)


def _like(a: Any, dtype: Any, order: str | None, shape: Any, device: Any) -> dict[str, Any]:
    require_choice("order", order, (None, "K", "C"))
    x = asarray(a)
    return {
        "shape": x.shape if shape is None else shape,
        "dtype": x.dtype if dtype is None else dtype,
        "device": x.device if device is None else device,
    }


def _made_like(make: Callable[..., Array]) -> Callable[..., Array]:
    return lambda a, dtype=None, order=None, shape=None, device=None: make(**_like(a, dtype, order, shape, device))


def _full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str | None = None, shape: Any = None, device: Any = None
) -> Array:
    return full(fill_value=fill_value, **_like(a, dtype, order, shape, device))


def _skipping_nan(function: Callable[..., Array], identity: int) -> Callable[..., Array]:
    def skipping(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Array:
        x = asarray(a)
        filled = ops.where(x == x, x, identity) if x.dtype.kind in "fc" else x
        return function(filled, axis, dtype, **({"keepdims": True} if keepdims else {}))

    return skipping


def _place_skipping_nan(find: Callable[..., Array], worst: float) -> Callable[..., Array]:
    def place(a: Any, axis: int | None = None, keepdims: bool = False) -> Array:
        x = asarray(a)
        if x.dtype.kind in "fc":
            if holds_anywhere(ops.all(x != x, axis=axis)):
                raise error(ValueError, "a slice has only NaN")
            x = ops.where(x == x, x, worst)
        return find(x, axis=axis, keepdims=keepdims)

    return place


def _partitioning(order: Callable[..., Array]) -> Callable[..., Array]:
    """A sorted line is partitioned about every place."""

    def partition(a: Array, kth: Any, axis: int | None = -1) -> Array:
        x, axis = (ops.reshape(a, -1), 0) if axis is None else (a, resolve_axis(axis, a.ndim))
        if x.size and not all(-x.shape[axis] <= k < x.shape[axis] for k in as_ints(kth)):
            raise error(ValueError, f"kth {kth} is out of bounds for an axis of length {x.shape[axis]}")
        return order(x, axis=axis)

    return partition


def _by_percent(quantile: Callable[..., Array]) -> Callable[..., Array]:
    def percentile(a: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False) -> Array:
        fractions = q / 100 if is_weak(q) else as_arrays(a, q)[1] / 100
        return quantile(a, fractions, axis, method=method, keepdims=keepdims)

    return percentile


def _at_least(rank: int, arrays: Sequence[Any]) -> list[Array]:
    return [ops.reshape(x, (1,) * (rank - x.ndim) + x.shape) for x in as_arrays(*arrays)]


def _hstack(tup: Sequence[Any]) -> Array:
    arrays = _at_least(1, tup)
    return ops.concat(arrays, axis=int(arrays[0].ndim > 1))


def _dot(a: Any, b: Any) -> Array:
    x, y = as_arrays(a, b)
    return tensordot(x, y, axes=((-1,), (-min(y.ndim, 2),))) if x.ndim and y.ndim else x * y


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **elementwise.FUNCTIONS,
    **{f"{make.__name__}_like": _made_like(make) for make in (ops.empty, ops.zeros, ops.ones)},
    "full_like": _full_like,
    "clip": _clip,
    "nanprod": _skipping_nan(reductions.prod, 1),
    "nancumsum": _skipping_nan(reductions.cumsum, 0),
    "nancumprod": _skipping_nan(reductions.cumprod, 1),
    "nanargmax": _place_skipping_nan(ops.argmax, -math.inf),
    "nanargmin": _place_skipping_nan(ops.argmin, math.inf),
    "nanmedian": lambda a, axis=None, keepdims=False: quantiles.nanquantile(a, 0.5, axis, keepdims=keepdims),
    "percentile": _by_percent(quantiles.quantile),
    "nanpercentile": _by_percent(quantiles.nanquantile),
    "partition": _partitioning(ops.sort),
    "argpartition": _partitioning(ops.argsort),
    "diagonal": lambda a, offset=0, axis1=0, axis2=1: linalg.diagonal(
        moveaxis(a, (axis1, axis2), (-2, -1)), offset=offset
    ),
    "ascontiguousarray": lambda a, dtype=None: _at_least(1, [a])[0].astype(dtype or a.dtype, "C", copy=False),
    "vstack": lambda tup: ops.concat(_at_least(2, tup)),
    "hstack": _hstack,
    "dot": _dot,
    # In these two, NumPy makes a Python number an array, where the standard keeps it weak.
    "isin": lambda element, test_elements, invert=False: isin(*as_arrays(element, test_elements), invert=invert),
    "searchsorted": lambda a, v, side="left", sorter=None: searchsorted(*as_arrays(a, v), side=side, sorter=sorter),
    "outer": lambda a, b: linalg.outer(*[ops.reshape(x, -1) for x in as_arrays(a, b)]),
}
LINALG: dict[str, Callable[..., Any]] = {
    "pinv": lambda a, rcond=None, *, rtol=1e-15: linalg.pinv(a, rtol=rtol if rcond is None else rcond)
}
# These read only the shape and the dtype, so they work on any array.
DESCRIBING: dict[str, Callable[..., Any]] = {
    "shape": lambda a: a.shape,
    "ndim": lambda a: a.ndim,
    "size": _size,
    "iscomplexobj": lambda x: x.dtype.kind == "c",
    "isrealobj": lambda x: x.dtype.kind != "c",
}
