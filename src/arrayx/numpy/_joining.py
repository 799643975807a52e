"""Joining arrays, splitting them, and adding or removing positions."""

from __future__ import annotations

from functools import reduce
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dtypes import (
    promote,
)
from arrayx._ffi import hollow, reads_directly
from arrayx._numpy import arrangement
from arrayx._numpy.results import deliver
from arrayx._operands.arguments import (
    along,
    require_objects,
    resolve_axis,
    with_length,
)
from arrayx._operands.conversion import (
    as_arrays,
    as_indices,
    as_operand,
    asarray,
    is_array,
)
from arrayx._standard.manipulation import moveaxis, unstack
from arrayx.numpy._arguments import as_target, at_least, cast, checked_cast, integers, is_sequence, on_axis, places

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from arrayx._base.typing import Array, DTypeLike

__all__ = [
    "append", "array_split", "block", "column_stack", "concat", "concatenate", "delete", "dsplit", "dstack", "hsplit",
    "hstack", "insert", "row_stack", "split", "stack", "unstack", "vsplit", "vstack",
]  # fmt: skip


_WORTH_A_SLICE = 512  # elements


def _listed(arrays: Any) -> tuple[Array, ...]:
    if not hasattr(arrays, "__getitem__"):
        raise error(TypeError, f"the arrays must be in a sequence, such as a list, not in a {type(arrays).__name__}")
    if is_array(arrays):
        require_objects(len(arrays))
    return tuple(arrays) if all(map(is_array, arrays)) else as_arrays(*arrays)


def _joined(
    join: Callable[..., Array],
    arrays: Sequence[Array],
    axis: int | None,
    out: Any,
    dtype: DTypeLike | None,
    casting: str,
) -> Array:
    if out is None and dtype is None and casting == "same_kind":
        return join(arrays, axis=axis)
    if out is not None and dtype is not None:
        raise error(TypeError, "give out or dtype, and not both")
    wanted = dtype or (reduce(promote, [x.dtype for x in arrays]) if out is None else as_target(out).dtype)
    return deliver(join([checked_cast(x, wanted, casting) for x in arrays], axis=axis), out)


def concatenate(
    arrays: Any, /, axis: int | None = 0, out: Any = None, *, dtype: DTypeLike | None = None, casting: str = "same_kind"
) -> Array:
    """Join arrays along an existing axis, or flattened if `axis` is None."""
    return _joined(ops.concat, _listed(arrays), axis, out, dtype, casting)


concat = concatenate


def stack(
    arrays: Any, axis: int = 0, out: Any = None, *, dtype: DTypeLike | None = None, casting: str = "same_kind"
) -> Array:
    """Join arrays of one shape along a new axis."""
    return _joined(ops.stack, _listed(arrays), axis, out, dtype, casting)


def hstack(tup: Any, *, dtype: DTypeLike | None = None, casting: str = "same_kind") -> Array:
    """Join vectors end to end, or other arrays along their second axis."""
    arrays = [at_least(x, 1) for x in _listed(tup)]
    return _joined(ops.concat, arrays, int(bool(arrays) and arrays[0].ndim > 1), None, dtype, casting)


def vstack(tup: Any, *, dtype: DTypeLike | None = None, casting: str = "same_kind") -> Array:
    """Join arrays along their first axis. A vector is a row."""
    return _joined(ops.concat, [at_least(x, 2) for x in _listed(tup)], 0, None, dtype, casting)


row_stack = vstack


def dstack(tup: Any) -> Array:
    """Join arrays along their third axis. A vector is a row, and a matrix one layer."""
    return ops.concat([x if x.ndim > 2 else at_least(x, 2)[..., None] for x in _listed(tup)], axis=2)


def column_stack(tup: Any) -> Array:
    """Join arrays along their second axis. A vector is a column."""
    return ops.concat([x if x.ndim > 1 else ops.reshape(x, (x.size, 1)) for x in _listed(tup)], axis=1)


def _leaves(nested: Any, depth: int) -> Iterator[tuple[Any, int]]:
    if isinstance(nested, tuple) or (type(nested) is list and not nested):
        raise error(
            TypeError if isinstance(nested, tuple) else ValueError, "blocks are arranged in lists that are not empty"
        )
    if type(nested) is not list:
        yield nested, depth
        return
    for item in nested:
        yield from _leaves(item, depth + 1)


def block(arrays: Any) -> Array:
    """Join nested lists of blocks: the innermost along the last axis, the next along the one before, and so on."""
    leaves, depths = zip(*_leaves(arrays, 0), strict=True)
    if len(set(depths)) > 1:
        raise error(ValueError, f"the lists are nested to different depths, {sorted(set(depths))}")
    blocks = as_arrays(*leaves)
    rank, remaining = max(depths[0], *[x.ndim for x in blocks]), iter(blocks)

    def placed(nested: Any, depth: int) -> tuple[Array, list[tuple[list[int], Array]]]:
        """Return the plan of a part, and each of its blocks with its corner."""
        if not depth:
            return hollow(x := at_least(next(remaining), rank)), [([0] * rank, x)]
        plans, contents = zip(*[placed(item, depth - 1) for item in nested], strict=True)
        for start, own in zip(accumulate([plan.shape[-depth] for plan in plans], initial=0), contents, strict=False):
            for corner, _ in own:
                corner[-depth] += start
        return ops.concat(plans, axis=-depth), [each for own in contents for each in own]

    plan, contents = placed(arrays, depths[0])
    out = ops.empty(plan.shape, dtype=plan.dtype, device=blocks[0].device)
    for corner, x in contents:
        out[tuple([slice(start, start + length) for start, length in zip(corner, x.shape, strict=True)])] = x
    return out


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Return views along an axis: so many of equal length, or those between the given positions."""
    is_whole = isinstance(indices_or_sections, float) and indices_or_sections.is_integer()
    return arrangement.split(ary, int(indices_or_sections) if is_whole else indices_or_sections, axis)


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Like `split`, but where the parts cannot be equal, the first are one longer."""
    x = asarray(ary)
    if is_sequence(indices_or_sections):
        return split(x, indices_or_sections, axis)
    if (count := int(indices_or_sections)) < 1:
        raise error(ValueError, f"the number of sections must be at least 1, not {count}")
    require_objects(count)
    each, longer = divmod(x.shape[resolve_axis(axis, x.ndim)], count)
    return split(x, [i * each + min(i, longer) for i in range(1, count)], axis)


def _split_along(ary: Any, cuts: Any, axis: int, least: int) -> list[Array]:
    if (x := asarray(ary)).ndim < least:
        raise error(ValueError, f"needs at least {least} dimensions, not shape {x.shape}")
    return split(x, cuts, min(axis, x.ndim - 1))


def hsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    """Split a vector, or any other array along its second axis."""
    return _split_along(ary, indices_or_sections, 1, 1)


def vsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    """Split along the first axis."""
    return _split_along(ary, indices_or_sections, 0, 2)


def dsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    """Split along the third axis."""
    return _split_along(ary, indices_or_sections, 2, 3)


def append(arr: Any, values: Any, axis: int | None = None) -> Array:
    """Return `arr` and then `values`, along an axis or flattened."""
    return ops.concat(as_arrays(arr, values), axis=axis)


def _checked(index: int, length: int, limit: int) -> int:
    if not -length <= index < limit:
        raise error(IndexError, f"index {index} is out of bounds for an axis with size {length}")
    return index + length * (index < 0)


def _without(x: Array, axis: int, is_kept: Array) -> Array:
    return ops.compress(x, is_kept) if x.ndim == 1 else ops.gather(x, tuple(ops.coordinates(is_kept)), axis)


def delete(arr: Any, obj: Any, axis: int | None = None) -> Array:
    """Return a copy without the positions that an integer, a slice, indices or a mask name."""
    x, axis = on_axis(arr, axis)
    length = x.shape[axis]
    if isinstance(obj, slice) and abs((span := range(length)[obj]).step) == 1:
        start = min(span[0], span[-1]) if span else 0
        return ops.concat((along(x, axis, slice(start)), along(x, axis, slice(start + len(span), None))), axis=axis)
    if type(obj) is int:
        return delete(x, slice(first := _checked(obj, length, length), first + 1), axis)
    is_kept = ops.ones(length, dtype=bool, device=x.device)
    key = obj if isinstance(obj, slice) else as_indices(obj, x.device)
    if is_array(key) and key.dtype.kind == "b" and key.shape != (length,):
        raise error(ValueError, f"a mask of shape {key.shape} does not match an axis of length {length}")
    is_kept[key] = False
    return _without(x, axis, is_kept)


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Array:
    """Return a copy with `values` before the positions that an integer, a slice, indices or a mask name."""
    x, axis = on_axis(arr, axis)
    length, added = x.shape[axis], cast(as_operand(values, x.device), x.dtype)
    where: Any = (
        obj if type(obj) is int else places(length, x)[obj] if isinstance(obj, slice) else as_indices(obj, x.device)
    )
    if is_array(where) and where.ndim > 1:
        raise error(ValueError, f"the positions must be a number or a vector, not of shape {where.shape}")
    if is_array(where):
        where = ops.coordinates(where)[0] if where.dtype.kind == "b" else integers(where, x.device)
    if not is_array(where) or where.size == 1:
        start = _checked(where.item() if is_array(where) else where, length, length + 1)
        added = (
            at_least(added, x.ndim) if is_array(where) and where.ndim else moveaxis(at_least(added, x.ndim), 0, axis)
        )
        middle = ops.broadcast_to(added, with_length(x.shape, axis, added.shape[axis]))
        return ops.concat((along(x, axis, slice(start)), middle, along(x, axis, slice(start, None))), axis=axis)
    if holds_anywhere((where < -length) | (where > length)):
        raise error(IndexError, f"an index is out of bounds for axis {axis} with size {length}")
    where = ops.where(where < 0, where + length, where)
    order = ops.argsort(where)
    cuts = where[order].tolist() if where.size * _WORTH_A_SLICE < length and reads_directly(where, ...) else None
    where[order] += places(where.size, x)
    if cuts is None:
        is_old = ops.ones(length + where.size, dtype=bool, device=x.device)
        is_old[where] = False
        out = ops.empty(with_length(x.shape, axis, is_old.size), dtype=x.dtype, device=x.device)
        ops.place(out, tuple(ops.coordinates(is_old)), axis, x)
    else:  # each part has one position too many, for the new value
        lines = moveaxis(x, axis, 0)
        parts = [lines[start : stop + 1] for start, stop in zip([0, *cuts], [*cuts, length], strict=True)]
        out = moveaxis(ops.concat([*parts, lines[: cuts.count(length)]]), 0, axis).astype(x.dtype, "C", copy=False)
    ops.place(out, (where,), axis, added)
    return out
