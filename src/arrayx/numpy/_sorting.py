"""Sorting, searching and sets."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dtypes import (
    complex64,
    complex128,
    int64,
    supported_on,
)
from arrayx._ffi import set_scalar
from arrayx._operands.arguments import (
    as_ints,
    require_choice,
    resolve_axis,
)
from arrayx._operands.conversion import (
    as_arrays,
    asarray,
    is_array,
)
from arrayx._standard import searching, sets
from arrayx._standard.indexing import take_along_axis
from arrayx._standard.manipulation import moveaxis
from arrayx._standard.sets import unique_all, unique_counts, unique_inverse, unique_values
from arrayx.numpy._arguments import flat, on_axis, vector, warn

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array

__all__ = [
    "argpartition", "argsort", "digitize", "intersect1d", "isin", "lexsort", "partition", "searchsorted", "setdiff1d",
    "setxor1d", "sort", "sort_complex", "union1d", "unique", "unique_all", "unique_counts", "unique_inverse",
    "unique_values",
]  # fmt: skip


def _check(kind: str | None, order: Any, stable: bool | None = None) -> None:
    if order is not None:
        raise error(ValueError, "order names the fields of records, which arrayx lacks: keep that data in NumPy")
    if kind is not None and not isinstance(kind, str):
        raise error(TypeError, f"kind must be a string, not {type(kind).__name__}")
    if kind is not None and (stable is not None or kind[:1].lower() not in ("q", "m", "h", "s", "i")):
        raise error(ValueError, f"give stable, or a kind such as 'quicksort' or 'stable', not {shown(kind)}")


def sort(
    a: Any, axis: int | None = -1, kind: str | None = None, order: Any = None, *, stable: bool | None = None
) -> Array:
    """Return a copy sorted along an axis, or flattened. NaN is last, and every kind is stable."""
    _check(kind, order, stable)
    return ops.sort(flat(a)) if axis is None else ops.sort(a, axis=axis)


def argsort(
    a: Any, axis: int | None = -1, kind: str | None = None, order: Any = None, *, stable: bool | None = None
) -> Array:
    """Return the indices that sort along an axis, or the flattened array. Ties keep their order."""
    _check(kind, order, stable)
    x, axis = on_axis(a, axis)
    return ops.argsort(x, axis=axis)


def sort_complex(a: Any) -> Array:
    """Return a sorted copy as complex numbers."""
    x = ops.sort(a)
    is_narrow = x.dtype.kind in "iu" and x.itemsize <= 2
    return x if x.dtype.kind == "c" else ops.cast(x, supported_on(complex64 if is_narrow else complex128, x.device))


def lexsort(keys: Any, axis: int = -1) -> Array:
    """Return the indices that sort by the last key, then among ties by the one before, and so on."""
    arrays = list(keys) if is_array(keys) else as_arrays(*keys)
    if not arrays:
        raise error(TypeError, "needs at least one key")
    if len({x.shape for x in arrays}) > 1:
        raise error(ValueError, "all the keys must have one shape")
    if not arrays[0].ndim:
        return set_scalar(ops.zeros((), dtype=int64, device=arrays[0].device), True)
    order = ops.argsort(arrays[0], axis=axis)
    for key in arrays[1:]:
        order = take_along_axis(order, ops.argsort(take_along_axis(key, order, axis=axis), axis=axis), axis=axis)
    return order


def _partitioned(row: Callable[..., Array], whole: Callable[..., Array], x: Array, kth: Any, axis: int) -> Array:
    length, ranks = x.shape[axis], as_ints(kth)
    if not x.size or not ranks:
        return whole(x, axis=axis)
    if not all(-length <= k < length for k in ranks):
        raise error(ValueError, f"kth {kth} is out of bounds for an axis of length {length}")
    ranks = tuple(k % length for k in ranks)
    return moveaxis(row(moveaxis(x, axis, -1), min(ranks), max(ranks)), -1, axis)


def argpartition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: Any = None) -> Array:
    """Return indices that put each rank in `kth` in its sorted place, with nothing larger before it."""
    _check(kind, order)
    x, axis = on_axis(a, axis)
    return _partitioned(ops.argpartition, ops.argsort, x.detach(), kth, axis)


def partition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: Any = None) -> Array:
    """Return a copy that has each rank in `kth` in its sorted place, with nothing larger before it."""
    _check(kind, order)
    x = flat(a) if axis is None else asarray(a)
    return _partitioned(ops.partition, ops.sort, x, kth, resolve_axis(axis or 0, x.ndim))


def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Array:
    """Return where each value would go in the ascending vector `a`, to the given side of its equals."""
    return searching.searchsorted(*as_arrays(a, v), side=side, sorter=sorter)


def digitize(x: Any, bins: Any, right: bool = False) -> Array:
    """Return the number of the bin of each value, for ascending or descending edges."""
    values, given = as_arrays(x, bins)
    edges = vector(given, "bins")
    if "c" in (values.dtype.kind, edges.dtype.kind):
        raise error(TypeError, "needs real numbers")
    if not holds_anywhere(edges[1:] < edges[:-1]):
        return ops.bisect(edges, values, not right)
    if holds_anywhere(edges[1:] > edges[:-1]):
        raise error(ValueError, "bins must be monotonically increasing or decreasing")
    return edges.size - ops.bisect(ops.flip(edges), values, not right)


def _unique_rows(x: Array, axis: int) -> list[Array]:
    lines = moveaxis(x, axis, 0)
    rows = ops.reshape(lines, (len(lines), math.prod(lines.shape[1:])))
    order = lexsort(ops.flip(rows, axis=1).mT) if rows.shape[1] else ops.arange(len(rows), device=x.device)
    ordered = rows[order]
    first = ops.ones(min(len(rows), 1), dtype=bool, device=x.device)
    firsts, inverse, counts = sets.runs(order, ops.concat((first, ops.any(ordered[1:] != ordered[:-1], axis=1))))
    return [moveaxis(lines[firsts], 0, axis), firsts, inverse, counts]


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """Return the distinct elements in order, or the distinct positions along an axis, and what else is asked for."""
    x = asarray(ar)
    found: list[Any]
    if axis is not None and resolve_axis(axis, x.ndim) >= 0 and x.ndim > 1:
        found = _unique_rows(x, axis)
    else:
        if return_index or return_inverse:
            found = list(unique_all(x))
        else:
            values, counts = unique_counts(x) if return_counts else (unique_values(x), None)
            found = [values, None, None, counts]
        if equal_nan and x.dtype.kind in "fc" and (extra := int(ops.count_nonzero(ops.isnan(found[0]))) - 1) > 0:
            found = [
                each if each is None else ops.minimum(each, len(found[0]) - extra - 1) if i == 2 else each[:-extra]
                for i, each in enumerate(found)
            ]
            if return_counts:
                found[3][-1] += extra
    wanted = tuple(itertools.compress(found, (True, return_index, return_inverse, return_counts)))
    return wanted if len(wanted) > 1 else wanted[0]


def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, *, kind: str | None = None
) -> Array:
    """Return whether each element equals one of `test_elements`, or with `invert`, whether it equals none."""
    require_choice("kind", kind, (None, "sort", "table"))
    if isinstance(test_elements, set | frozenset):
        warn("as in NumPy, a set counts as one object, which equals no number; pass list(the_set)", UserWarning)
        test_elements = []
    return sets.isin(*as_arrays(element, test_elements), invert=invert)


def union1d(ar1: Any, ar2: Any) -> Array:
    """Return the distinct values that are in either array, in order."""
    return unique(ops.concat(as_arrays(ar1, ar2), axis=None))  # type: ignore[no-any-return]


def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    """Return the distinct values that are in both arrays, in order, and if asked, where each first is in them."""
    first, second = as_arrays(ar1, ar2)
    if not return_indices:
        both = ops.sort(ops.concat([x if assume_unique else unique(x) for x in (first, second)], axis=None))
        return both[:-1][both[1:] == both[:-1]]
    (first, first_places), (second, second_places) = unique(first, True), unique(second, True)
    order = ops.argsort(both := ops.concat((first, second)))
    is_pair = (both := both[order])[1:] == both[:-1]
    return both[:-1][is_pair], first_places[order[:-1][is_pair]], second_places[order[1:][is_pair] - first.size]


def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Array:
    """Return the distinct values of `ar1` that are not in `ar2`."""
    first, second = as_arrays(ar1, ar2)
    values: Array = flat(first) if assume_unique else unique(first)
    return values[isin(values, second, invert=True)]


def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Array:
    """Return the distinct values that are in just one of the arrays, in order."""
    values, counts = unique_counts(
        ops.concat([x if assume_unique else unique(x) for x in as_arrays(ar1, ar2)], axis=None)
    )
    return values[counts == 1]
