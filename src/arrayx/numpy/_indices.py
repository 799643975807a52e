"""Making indices and grids."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dtypes import (
    int64,
)
from arrayx._operands.arguments import (
    as_int,
    as_ints,
    require_choice,
)
from arrayx._operands.conversion import (
    as_indices,
    as_scalar,
    asarray,
)
from arrayx._standard.manipulation import broadcast_arrays, moveaxis
from arrayx._standard.searching import nonzero
from arrayx.numpy import _creation
from arrayx.numpy._arguments import (
    at_least,
    cast,
    device_among,
    in_range,
    integers,
    promoted,
)

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array, DTypeLike
    from arrayx.devices import Device

__all__ = [
    "c_", "diag_indices", "diag_indices_from", "fromfunction", "index_exp", "indices", "ix_", "mask_indices", "mgrid",
    "ogrid", "r_", "ravel_multi_index", "s_", "tril_indices", "tril_indices_from", "triu_indices", "triu_indices_from",
    "unravel_index",
]  # fmt: skip


def ix_(*args: Any) -> tuple[Array, ...]:
    """Return an open mesh of vectors of indices or truths, by which an index selects all their combinations."""
    device = device_among(args)
    vectors = [as_indices(each, device) for each in args]
    if any(x.ndim != 1 for x in vectors):
        raise error(ValueError, "each index must be a vector")
    return _creation.meshgrid(
        *[nonzero(x)[0] if x.dtype.kind == "b" else x for x in vectors], sparse=True, indexing="ij"
    )


def _grid(vectors: Sequence[Array], sparse: bool, dtype: DTypeLike) -> Any:
    mesh = _creation.meshgrid(*vectors, copy=False, sparse=True, indexing="ij")
    return mesh if sparse else ops.stack(broadcast_arrays(*mesh)) if mesh else ops.empty(0, dtype=dtype)


def indices(dimensions: Any, dtype: DTypeLike = int, sparse: bool = False) -> Any:
    """Return each element's index along each axis, stacked, or if `sparse`, as arrays that broadcast."""
    return _grid([cast(ops.arange(length), dtype) for length in as_ints(dimensions)], sparse, dtype)


def fromfunction(
    function: Callable[..., Any], shape: Any, *, dtype: DTypeLike = float, like: Any = None, **kwargs: Any
) -> Any:
    """Return what a function gives for the `indices` of a shape."""
    return function(*_creation.asarray(indices(shape, dtype), like=like), **kwargs)


def diag_indices(n: int, ndim: int = 2) -> tuple[Array, ...]:
    """Return the indices of the main diagonal."""
    return (ops.arange(as_int(n)),) * ndim


def _matrix(arr: Any, is_cube: bool = False) -> Array:
    x = asarray(arr)
    if x.ndim < 2 or (len(set(x.shape)) > 1 if is_cube else x.ndim > 2):
        raise error(ValueError, f"needs {'axes of one length' if is_cube else 'a matrix'}, not shape {x.shape}")
    return x


def diag_indices_from(arr: Any) -> tuple[Array, ...]:
    """Return the indices of an array's main diagonal."""
    x = _matrix(arr, True)
    return (ops.arange(len(x), device=x.device),) * x.ndim


def _triangle(rows: int, cols: int, k: int, is_lower: bool, like: Any = None) -> tuple[Array, ...]:
    mask = _creation.tri(rows, cols, k - (not is_lower), bool, like=like)
    return nonzero(mask if is_lower else ~mask)


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """Return the indices on and below the `k`th diagonal."""
    return _triangle(n, n if m is None else m, k, True)


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """Return the indices on and above the `k`th diagonal."""
    return _triangle(n, n if m is None else m, k, False)


def tril_indices_from(arr: Any, k: int = 0) -> tuple[Array, ...]:
    """Return the `tril_indices` of a matrix."""
    return _triangle(len(x := _matrix(arr)), x.shape[1], k, True, x)


def triu_indices_from(arr: Any, k: int = 0) -> tuple[Array, ...]:
    """Return the `triu_indices` of a matrix."""
    return _triangle(len(x := _matrix(arr)), x.shape[1], k, False, x)


def mask_indices(n: int, mask_func: Callable[[Array, int], Any], k: int = 0) -> tuple[Array, ...]:
    """Return the indices that a function such as `triu` leaves of a square."""
    return nonzero(mask_func(ops.ones((n, n), dtype=int64), k))


def _from_the_fastest(shape: Any, order: str) -> list[tuple[int, int]]:
    require_choice("order", order, ("C", "F"))
    return list(enumerate(as_ints(shape)))[:: -1 if order == "C" else 1]


def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Array, ...]:
    """Return the index along each axis of flat positions."""
    rest, axes = integers(indices, None), _from_the_fastest(shape, order)
    size = math.prod(length for _, length in axes)
    if rest.size and holds_anywhere((ops.min(rest) < 0) | (ops.max(rest) >= size)):
        raise error(ValueError, f"an index is out of bounds for an array of size {size}")
    found = {}
    for axis, length in axes[:-1]:
        rest, found[axis] = divmod(rest, length)
    found |= {axis: +rest for axis, _ in axes[-1:]}
    return tuple(found[axis] for axis in sorted(found))


def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Array:
    """Return the flat positions of indices. `mode` is `"raise"`, `"wrap"`, `"clip"`, or one of these for each axis."""
    axes = _from_the_fastest(dims, order)
    if len(multi_index) != len(axes):
        raise error(ValueError, f"needs one index for each of {len(axes)} axes, not {len(multi_index)}")
    if math.prod(length for _, length in axes) >= 2**63:
        raise error(ValueError, f"an array of shape {shown(dims)} is too big to address")
    total: Any = 0
    for axis, length in reversed(axes):
        index = in_range(
            integers(multi_index[axis], device_among(multi_index)),
            length,
            mode if isinstance(mode, str) else mode[axis],
        )
        if index.size and holds_anywhere((ops.min(index) < 0) | (ops.max(index) >= length)):
            raise error(ValueError, f"an index is out of bounds for axis {axis} with size {length}")
        total = total * length + index
    return asarray(total)


def _range_of(part: slice, device: Device | None = None) -> Array:
    """An imaginary step gives a number of points, and then the stop is one of them."""
    start, step = 0 if part.start is None else part.start, 1 if part.step is None else as_scalar(part.step)
    if isinstance(step, complex):
        return _creation.linspace(start, part.stop, int(abs(step)), device=device)  # type: ignore[no-any-return]
    return _creation.arange(start, part.stop, step, device=device)


class _Grid:
    """Indexing it by slices gives their grid: stacked from `mgrid`, and left to broadcast from `ogrid`."""

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return _range_of(key)
        return _grid(promoted(*map(_range_of, key)), self._sparse, int64)


class _Joiner:
    """Indexing it joins arrays, numbers and the ranges of slices: end to end in `r_`, and as columns in `c_`.

    Text before the items sets `"axis"`, `"axis,ndim"` or `"axis,ndim,place"`, where `place` is for the old axes.
    """

    def __init__(self, axis: int, ndim: int, place: int) -> None:
        self._settings = axis, ndim, place

    def __getitem__(self, key: Any) -> Array:
        items, settings = list(key) if isinstance(key, tuple) else [key], self._settings
        if items and isinstance(items[0], str):
            if items[0] in ("r", "c"):
                raise error(ValueError, "it does not make a matrix; call matrix() on the result")
            numbers = tuple(map(int, items.pop(0).split(",")))
            settings = (*numbers, *settings[len(numbers) :])  # type: ignore[assignment]
        axis, ndim, place = settings
        parts = []
        for x in promoted(
            *[_range_of(item, device_among(items)) if isinstance(item, slice) else item for item in items]
        ):
            first = place + ndim - x.ndim + 1 if place < 0 else place
            is_moved = 0 < x.ndim < ndim
            parts.append(
                moveaxis(at_least(x, ndim), range(-x.ndim, 0), range(first, first + x.ndim))
                if is_moved
                else at_least(x, ndim)
            )
        return ops.concat(parts, axis=axis)


class _Key:
    """Indexing it gives the index: as it is from `s_`, and always in a tuple from `index_exp`."""

    def __init__(self, as_tuple: bool) -> None:
        self._as_tuple = as_tuple

    def __getitem__(self, key: Any) -> Any:
        return (key,) if self._as_tuple and not isinstance(key, tuple) else key


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)
r_, c_ = _Joiner(0, 1, -1), _Joiner(-1, 2, 0)
s_, index_exp = _Key(as_tuple=False), _Key(as_tuple=True)
