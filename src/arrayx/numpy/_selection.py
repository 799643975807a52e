"""Reading and writing the elements that indices or conditions choose."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._base.naming import SPELLINGS
from arrayx._dispatch.levels import holds_anywhere
from arrayx._ffi import set_scalar
from arrayx._numpy import scattering
from arrayx._numpy.results import deliver
from arrayx._operands.conversion import (
    as_arrays,
    as_operand,
    asarray,
    is_array,
)
from arrayx._standard import indexing
from arrayx._standard.manipulation import broadcast_arrays, broadcast_shapes, tile
from arrayx._standard.searching import nonzero as _nonzero
from arrayx.numpy._arguments import (
    UNSET,
    as_target,
    cast,
    checked_cast,
    device_among,
    flat,
    in_range,
    integers,
    on_axis,
    places,
    promoted,
    truths,
    vector,
)

if TYPE_CHECKING:
    from arrayx._base.typing import Array

__all__ = [
    "argwhere", "choose", "compress", "copyto", "extract", "fill_diagonal", "flatnonzero", "nonzero", "place", "put",
    "put_along_axis", "putmask", "select", "take", "take_along_axis", "where",
]  # fmt: skip


def nonzero(a: Any) -> tuple[Array, ...]:
    """Return the indices of the nonzero elements, as one array for each axis."""
    return _nonzero(a)


def flatnonzero(a: Any) -> Array:
    """Return the indices of the nonzero elements of the flattened array."""
    return ops.coordinates(flat(a))[0]


def argwhere(a: Any) -> Array:
    """Return the indices of the nonzero elements, with one row for each."""
    x = asarray(a)
    return ops.coordinates(x).mT if x.ndim else argwhere(flat(x))[:, :0]


def where(condition: Any, x: Any = UNSET, y: Any = UNSET, /) -> Any:
    """Return `x` where `condition` is true and `y` elsewhere; or given only a condition, its `nonzero`."""
    if x is UNSET:
        return _nonzero(condition)
    if y is UNSET:
        raise error(ValueError, "give both x and y, or neither")
    return set_scalar(ops.where(condition, x, y), False)


SPELLINGS[where] = ops.where, 3


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    """Return, for each element, the choice of the first condition that is true, or `default`."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise error(ValueError, f"needs one choice for each condition, not {len(choicelist)} for {len(condlist)}")
    device = device_among([*condlist, *choicelist])
    conditions = [as_operand(each, device) for each in condlist]
    if any(each.dtype.kind != "b" for each in conditions):
        raise error(TypeError, "the conditions must be boolean")
    *choices, result = promoted(conditions[0], *choicelist, default)[1:]
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = ops.where(condition, choice, result)
    return result


def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Array:
    """Return, for each element, that of the choice which `a` numbers."""
    device = device_among([a, choices, *([] if is_array(choices) else choices)])
    numbers = in_range(integers(a, device), len(choices), mode)
    if mode == "raise" and holds_anywhere((numbers < 0) | (numbers >= len(choices))):
        raise error(ValueError, f"an index is not one of the {len(choices)} choices")
    table = choices if is_array(choices) else ops.stack(broadcast_arrays(*promoted(numbers[...] > 0, *choices)[1:]))
    shape = broadcast_shapes(numbers.shape, table.shape[1:])
    table = ops.reshape(table, (len(table), *(1,) * (len(shape) - table.ndim + 1), *table.shape[1:]))
    return deliver(indexing.take_along_axis(table, ops.broadcast_to(numbers, (1, *shape)), axis=0)[0], out)


def take(a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise") -> Array:
    """Return the elements at `indices` along an axis, or of the flattened array."""
    x, axis = on_axis(a, axis)
    return deliver(ops.gather(x, (in_range(integers(indices, x.device), x.shape[axis], mode),), axis), out)


def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Array:
    """Return, from each line along an axis, the elements that the matching line of `indices` names."""
    return indexing.take_along_axis(arr, indices, axis=axis)


def compress(condition: Any, a: Any, axis: int | None = None, out: Any = None) -> Array:
    """Return the positions along an axis, or of the flattened array, where a vector is true."""
    x, axis = on_axis(a, axis)
    mask = vector(condition, "the condition", x.device)
    if x.ndim == 1 and mask.shape == x.shape:
        return deliver(ops.compress(x, cast(mask, bool)), out)
    return deliver(ops.gather(x, tuple(ops.coordinates(mask)), axis), out)


def extract(condition: Any, arr: Any) -> Array:
    """Return the elements of the flattened array where the flattened condition is true."""
    mask, x = as_arrays(condition, arr)
    return compress(flat(mask), x)


def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    """Write `v`, repeated as needed, at flat positions of `a`. `mode` may also `"wrap"` or `"clip"` the positions."""
    target = as_target(a, v)
    scattering.put(target, integers(ind, target.device), cast(as_operand(v, target.device), target.dtype), mode)


def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    """Write `values` into `arr` where `take_along_axis` would read."""
    scattering.put_along_axis(as_target(arr, values), indices, values, axis)


def _masked(a: Any, mask: Any, values: Any) -> tuple[Array, Array, Array]:
    target = as_target(a, values)
    chosen = truths(mask, target.device)
    if chosen.size != target.size:
        raise error(ValueError, f"a mask of shape {chosen.shape} does not match shape {target.shape}")
    return target, ops.reshape(chosen, target.shape), flat(cast(as_operand(values, target.device), target.dtype))


def _cycled(values: Array, count: int) -> Array:
    return (
        values
        if values.size == 1
        else values[:count]
        if values.size >= count
        else tile(values, -(-count // values.size))[:count]
    )


def place(arr: Any, mask: Any, vals: Any) -> None:
    """Write the values in turn, over and over, to the elements where `mask` is true."""
    target, chosen, values = _masked(arr, mask, vals)
    if values.size == 1:
        ops.masked_fill(target, chosen, values[0])
    elif count := int(ops.count_nonzero(chosen)):
        if not values.size:
            raise error(ValueError, "cannot insert from an empty array")
        target[chosen] = _cycled(values, count)


def putmask(a: Any, /, mask: Any, values: Any) -> None:
    """Where `mask` is true, write the value at the same flat position, counting round them."""
    target, chosen, given = _masked(a, mask, values)
    if given.size:
        ops.masked_fill(
            target, chosen, given[0] if given.size == 1 else ops.reshape(_cycled(given, target.size), target.shape)
        )


def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    """Write `src`, broadcast and cast, into `dst`, where `where` is true."""
    target = as_target(dst, src)
    values = checked_cast(src, target.dtype, casting, target.device)
    ops.assign(target, values) if where is True else ops.masked_fill(target, truths(where, target.device), values)


def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    """Write `val`, repeated as needed, along the main diagonal. With `wrap`, that of a tall matrix starts again."""
    x = as_target(a, val)
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise error(ValueError, f"needs a matrix, or more axes of one length, not shape {x.shape}")
    if wrap and x.ndim == 2:
        put(x, ops.arange(0, x.size, x.shape[1] + 1, device=x.device), val)
    elif (values := flat(cast(as_operand(val, x.device), x.dtype))).size:
        ops.place(x, (places(min(x.shape), x),) * x.ndim, 0, _cycled(values, min(x.shape)))
