"""NumPy's indexing, for keys that hold more than integers, slices, `None` and `...`.

Such a key is split into a view and the integer arrays that index some axes of that view.
"""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._dtypes import int64
from arrayx._ffi import key_kind, mark_picked, set_scalar
from arrayx._operands.conversion import as_indices, is_array, is_numpy, is_weak
from arrayx.devices import common_device

if TYPE_CHECKING:
    from arrayx._base.typing import Array

# What `key_kind` returns.
ADVANCED, VIEW, ELEMENT, VIEW_OF_SCALAR = range(4)

_WHOLE = slice(None)
_VALID = "an index is made of integers, slices, None, ... and arrays of integers or booleans"


class _Selection(NamedTuple):
    """`indices` apply to consecutive axes of `view`, from `axis` on. They may include masks."""

    view: Array
    indices: list[Array]
    axis: int


def _read_part(part: Any, x: Array) -> Any:
    if part is None or part is ... or type(part) in (int, slice):
        return part
    if not is_array(part):
        if isinstance(part, bool) or is_numpy(part, "bool_"):
            return bool(part)
        if hasattr(part, "__index__") and (is_numpy(part, "generic") or not hasattr(part, "shape")):
            return operator.index(part)
        try:
            part = as_indices(part, x.device)
        except (TypeError, OverflowError):
            raise error(IndexError, f"{_VALID}, not {shown(part)}") from None
    if part.dtype.kind not in "biu":
        raise error(IndexError, f"{_VALID}, not {part.dtype} values")
    return part


def _read_key(x: Array, key: Any) -> tuple[Any, ...]:
    return tuple(_read_part(part, x) for part in (key if isinstance(key, tuple) else (key,)))


def _is_mask(part: Any) -> bool:
    return is_array(part) and part.dtype.kind == "b"


def _axes_taken(part: Any) -> int:
    return 0 if part is None or part is ... or isinstance(part, bool) else part.ndim if _is_mask(part) else 1


def _select(x: Array, parts: tuple[Any, ...]) -> _Selection:
    common_device([x, *filter(is_array, parts)])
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
            if _is_mask(part) and any(own not in (0, length) for own, length in zip(part.shape, lengths, strict=True)):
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
        made += 0 if type(part) is int else width if part is ... else max(width, 1)
    view = ops.subview(x, tuple(view_key))
    if places[-1] - places[0] < len(places):
        return _Selection(view, indices, axes[0])
    # Arrays and integers that stand apart put their axes first.
    return _Selection(ops.permute_dims(view, axes + [i for i in range(view.ndim) if i not in axes]), indices, 0)


def _integers(indices: list[Array]) -> list[Array]:
    return [row for index in indices for row in (ops.coordinates(index) if _is_mask(index) else (index,))]


def read(x: Array, key: Any) -> Array:
    """Return `x[key]`."""
    if is_array(key) and key.ndim:
        if key.dtype.kind in "iu" and x.ndim:
            return ops.gather(x, (key,), 0)
        if key.dtype.kind == "b" and key.shape == x.shape:
            return ops.compress(x, key)
    parts = _read_key(x, key)
    if key_kind(x, parts) != ADVANCED:
        return x[parts]
    view, indices, axis = _select(x, parts)
    if _is_mask(indices[0]) and len(indices) == 1 and indices[0].shape == view.shape:
        return ops.compress(view, indices[0])
    selected = ops.gather(view, _integers(indices), axis)
    if not selected.ndim:
        return set_scalar(selected, not any(part is ... for part in parts))
    # NumPy takes a scalar for an integer, and gives a view. Under a transform there may be no one value to take, so
    # this is a copy, which refuses the writes that `x` would miss.
    return mark_picked(selected, x) if all(index._is_scalar for index in indices) else selected


def write(x: Array, key: Any, value: Array | complex) -> None:
    """Do `x[key] = value`."""
    parts = _read_key(x, key)
    if key_kind(x, parts) != ADVANCED:
        ops.assign(ops.subview(x, parts), value)
        return
    view, indices, axis = _select(x, parts)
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
