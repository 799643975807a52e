"""NumPy's indexing, where the core cannot be given the array and the key as they are.

A key that holds arrays is split into a view and the integer arrays that index some axes of that view.
"""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._base.sizes import is_symbol, with_examples
from arrayx._dtypes import int64
from arrayx._ffi import active, backend_for_arrays, backend_for_write, key_kind, reads_directly, set_scalar
from arrayx._operands.conversion import as_indices, as_operand, is_array, is_numpy, is_weak, learn_numpy_scalars
from arrayx._operands.picks import as_pick
from arrayx._table.codes import Selection
from arrayx.devices import common_device

if TYPE_CHECKING:
    from arrayx._base.typing import Array

_WHOLE = slice(None)
_VALID = "an index is made of integers, slices, None, ... and arrays of integers or booleans"


class Selected(NamedTuple):
    """`indices` apply to consecutive axes of `view`, from `axis` on. They may include masks."""

    view: Array
    indices: list[Array]
    axis: int


def _is_integer(part: Any) -> bool:
    return type(part.value if is_symbol(part) else part) is int


def _read_part(part: Any, x: Array) -> Any:
    if part is None or part is ... or type(part) is slice or _is_integer(part):
        return part
    if not is_array(part):
        if isinstance(part, bool) or is_numpy(part, "bool_"):
            return bool(part)
        if hasattr(part, "__index__") and (is_numpy(part, "generic") or not hasattr(part, "shape")):
            learn_numpy_scalars()
            return operator.index(part)
        try:
            part = as_indices(part, x.device)
        except (TypeError, OverflowError):
            raise error(IndexError, f"{_VALID}, not {shown(part)}") from None
    if part.dtype.kind not in "biu":
        raise error(IndexError, f"{_VALID}, not {part.dtype} values")
    is_known = part._is_scalar and part.dtype.kind != "b" and part.device is x.device and reads_directly(part, ())
    return part.item() if is_known else part


def _read_key(x: Array, key: Any) -> tuple[Any, ...]:
    return tuple(_read_part(part, x) for part in (key if isinstance(key, tuple) else (key,)))


def _kind(x: Array, key: Any) -> int:
    """Like `key_kind`, where a symbol counts as an integer."""
    kind = key_kind(x, key)
    if kind != Selection.ADVANCED or not (is_symbol(key) or (type(key) is tuple and any(map(is_symbol, key)))):
        return kind
    return key_kind(x, with_examples(key))


def _is_mask(part: Any) -> bool:
    return is_array(part) and part.dtype.kind == "b"


def _axes_taken(part: Any) -> int:
    return 0 if part is None or part is ... or isinstance(part, bool) else part.ndim if _is_mask(part) else 1


def _select(x: Array, parts: tuple[Any, ...]) -> Selected:
    common_device([x, *filter(is_array, parts)])
    if len(parts) <= x.ndim and all(map(is_array, parts)) and not any(map(_is_mask, parts)):
        return Selected(x, list(parts), 0)
    taken = sum(map(_axes_taken, parts))
    if sum(part is ... for part in parts) > 1:
        raise error(IndexError, "an index can have only one ellipsis")
    if taken > x.ndim:
        raise error(IndexError, f"too many indices: {taken} for an array of shape {x.shape}")
    view_key: list[Any] = []
    axes: list[int] = []
    indices, places = [], []
    source = made = 0  # the next axis of `x`, and of the view
    for place, part in enumerate(parts):
        width = x.ndim - taken if part is ... else _axes_taken(part)
        if is_array(part):
            lengths = x.shape[source : source + width]
            if _is_mask(part) and any(own not in (length, 0) for own, length in zip(part.shape, lengths, strict=True)):
                raise error(IndexError, f"a mask of shape {part.shape} does not match axes {lengths} of {x.shape}")
            # A 0-d mask adds an axis, and then selects all or none of it.
            view_key += [_WHOLE] * width or [None]
            indices.append(part if width else ops.reshape(part, (1,)))
            axes += range(made, made + max(width, 1))
        elif isinstance(part, bool):  # the same, with a length that `meta` can know
            view_key.append(None)
            indices.append(ops.zeros(int(part), dtype=int64, device=x.device))
            axes.append(made)
        else:
            view_key.append(part)
        if is_array(part) or isinstance(part, int):
            places.append(place)
        source += width
        made += 0 if _is_integer(part) else width if part is ... else max(width, 1)
    view = ops.subview(x, tuple(view_key))
    if places[-1] - places[0] < len(places):
        return Selected(view, indices, axes[0])
    # Arrays and integers that stand apart put their axes first.
    return Selected(ops.permute_dims(view, axes + [i for i in range(view.ndim) if i not in axes]), indices, 0)


def _integers(indices: list[Array]) -> list[Array]:
    return [row for index in indices for row in (ops.coordinates(index) if _is_mask(index) else (index,))]


def read(x: Array, key: Any) -> Array:
    """Return `x[key]`."""
    modes: Any = active.modes
    if modes and modes[-1]._takes_keys and (staged := modes[-1].read(x, key)) is not None:
        return staged  # type: ignore[no-any-return]
    kind = key_kind(x, key)
    if kind == Selection.ADVANCED and not is_array(key):
        kind = _kind(x, key)
    if kind == Selection.ELEMENT:  # a copy, like NumPy's scalar, so that `x[0], x[1] = x[1], x[0]` swaps
        if x._tracker is not None and (element := x._tracker.level.element(x, key)) is not None:
            return element  # type: ignore[no-any-return]
        element = backend_for_arrays(x).subview(x, key)
        return set_scalar(backend_for_arrays(element).cast(element, x.dtype, False), True)
    if kind == Selection.ADVANCED and is_array(key) and key.ndim:
        if key.dtype.kind in "iu" and x.ndim:
            return backend_for_arrays(x, key).gather(x, (key,), 0)
        if key.dtype.kind == "b" and key.shape == x.shape:
            return backend_for_arrays(x, key).compress(x, key)
    if kind == Selection.VIEW:
        return backend_for_arrays(x).subview(x, key)
    if kind == Selection.VIEW_OF_SCALAR:  # NumPy makes an array of it first
        return ops.subview(set_scalar(ops.cast(x, x.dtype), False), key)
    parts = _read_key(x, key)
    if _kind(x, parts) != Selection.ADVANCED:
        return x[parts]
    view, indices, axis = _select(x, parts)
    if _is_mask(indices[0]) and len(indices) == 1 and indices[0].shape == view.shape:
        return ops.compress(view, indices[0])
    selected = ops.gather(view, _integers(indices), axis)
    if not selected.ndim and set_scalar(selected, not any(part is ... for part in parts))._is_scalar:
        return selected
    is_pick = all(index._is_scalar and not _is_mask(index) for index in indices)
    return as_pick(selected, view, tuple(indices), axis) if is_pick else selected


def select(x: Array, key: Any) -> Selected:
    """Return what any key selects, with integers in place of masks. For a view there are no indices."""
    parts = _read_key(x, key)
    if _kind(x, parts) != Selection.ADVANCED:
        return Selected(ops.subview(x, parts), [], 0)
    view, indices, axis = _select(x, parts)
    return Selected(view, _integers(indices), axis)


def write(x: Array, key: Any, value: Any) -> None:
    """Do `x[key] = value`."""
    if not (is_array(value) or is_weak(value)):
        value = as_operand(value, x.device, x.dtype)
    modes: Any = active.modes
    if modes and modes[-1]._takes_keys and modes[-1].write(x, key, value):
        return
    if is_array(key) and key.dtype.kind == "b" and key.ndim and key.shape == x.shape:
        if not getattr(value, "ndim", 0):
            ops.masked_fill(x, key, value)
            return
        if reads_directly(x, ...) and ops.is_contiguous(x):  # then one index for each element will do
            ops.place(ops.reshape(x, -1), (ops.coordinates(ops.reshape(key, -1))[0],), 0, value)
            return
    if key_kind(x, key) != Selection.ADVANCED or _kind(x, key := _read_key(x, key)) != Selection.ADVANCED:
        target = backend_for_arrays(x).subview(x, key)
        backend_for_write(target, value).assign(target, value)
        return
    view, indices, axis = _select(x, key)
    mask = indices[0]
    is_one_mask = len(indices) == 1 and _is_mask(mask) and mask.shape == view.shape[axis : axis + mask.ndim]
    if is_one_mask and (is_weak(value) or (is_array(value) and not value.ndim)):
        # One value for all needs no count of the selected elements.
        ops.masked_fill(view, ops.reshape(mask, mask.shape + (1,) * (view.ndim - axis - mask.ndim)), value)
    else:
        ops.place(view, _integers(indices), axis, value)


def unravel(position: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the index of the element at a position in row-major order."""
    flat, size = operator.index(position), math.prod(shape)
    if not -size <= flat < size:
        raise error(IndexError, f"index {flat} is out of bounds for size {size}")
    return tuple(flat // math.prod(shape[axis + 1 :]) % length for axis, length in enumerate(shape))
