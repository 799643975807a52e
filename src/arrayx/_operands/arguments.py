"""Axes and shapes as the arguments of compositions."""

from __future__ import annotations

import operator
from numbers import Real
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import AxisError, error, shown
from arrayx._base.sizes import is_symbol, with_examples
from arrayx._dispatch.events import listeners
from arrayx._ffi import active, lib

if TYPE_CHECKING:
    from arrayx._base.typing import Array

_MANY_OBJECTS, _OBJECT_BYTES = 1 << 16, 64


def require_objects(count: int) -> None:
    """Raise `MemoryError` now if so many Python objects could not be made, rather than after making most of them."""
    if count > _MANY_OBJECTS:
        lib.ax_require_memory(count * _OBJECT_BYTES)


def as_int(value: Any) -> int:
    if not hasattr(value, "__index__"):
        raise error(TypeError, f"expected an integer, not {type(value).__name__}")
    return value if is_symbol(value) and type(value.value) is int else operator.index(value)


def smaller(first: int, second: int) -> int:
    """Like `min`, which for a length that varies within a loop would have to guess."""
    found = listeners.on_extreme("minimum", first, second) if is_symbol(first) or is_symbol(second) else None
    return min(first, second) if found is None else found


def larger(first: int, second: int) -> int:
    found = listeners.on_extreme("maximum", first, second) if is_symbol(first) or is_symbol(second) else None
    return max(first, second) if found is None else found


def surely(comparison: object) -> bool:
    """For a shortcut that is not needed. Of lengths that vary within a loop, a comparison is no plain `bool`."""
    return comparison is True


def as_tuple(items: Any) -> tuple[Any, ...]:
    """Return the items of a sequence. One that only claims a huge length, as a range can, fails at once."""
    if not isinstance(items, tuple | list):
        require_objects(len(items))
    return tuple(items)


def as_ints(values: Any) -> tuple[int, ...]:
    """Return one integer, or a sequence of them, as a tuple."""
    if type(values) is int:
        return (values,)
    if (ndim := getattr(values, "ndim", 1)) not in (0, 1):
        raise error(TypeError, f"expected an integer or a sequence of them, not {type(values).__name__} of more axes")
    is_sequence = hasattr(values, "__len__") and ndim != 0
    return tuple(map(as_int, as_tuple(values))) if is_sequence else (as_int(values),)


def as_shape(shape: Any) -> tuple[int, ...]:
    """Return one length, or a sequence of them, as the core would take it."""
    shape = tuple(shape) if isinstance(shape, tuple) else shape
    if active.modes and with_examples(shape) is not shape and all(n >= 0 for n in as_ints(shape)):
        return as_ints(shape)
    return ops.empty(shape, device="meta").shape


def resolve_axis(axis: Any, ndim: int) -> int:
    index = axis if type(axis) is int else operator.index(as_int(axis))
    if not -ndim <= index < ndim:
        raise error(AxisError, f"axis {index} is out of bounds for array of dimension {ndim}")
    return index % ndim


def resolve_axes(axes: Any, ndim: int) -> tuple[int, ...]:
    resolved = tuple(resolve_axis(axis, ndim) for axis in as_ints(axes))
    if len(set(resolved)) < len(resolved):
        raise error(ValueError, f"an axis is repeated in {as_ints(axes)}")
    return resolved


def along(x: Array, axis: int, part: int | slice | None) -> Array:
    """Return the view that indexes one resolved axis."""
    return ops.subview(x, (*[slice(None)] * axis, part))


def with_length(shape: tuple[int, ...], axis: int, *lengths: int) -> tuple[int, ...]:
    """Return a shape with one resolved axis replaced by any number of others."""
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def require_matrices(x: Array) -> None:
    if x.ndim < 2:
        raise error(ValueError, f"needs at least 2 dimensions, not shape {x.shape}")


def require_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if not isinstance(value, str | Real | None) or value not in choices:
        raise error(ValueError, f"{name} must be one of {', '.join(map(repr, choices))}, not {shown(value)}")
