"""The numbers that shape a layer, such as a slope. Each may be a 0-d array, and so be learnt or mapped."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import holds_anywhere
from arrayx._operands.conversion import adapt, is_array

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def setting(name: str, value: Any, like: Array) -> Array | float:
    """Return a float, or a 0-d array that leaves the dtype of a floating `like` as a float would."""
    if type(value) is float:
        return value
    if not is_array(value):
        return float(value)
    if value.size != 1 or value.dtype.kind == "c":
        given = f"{value.dtype} of shape {value.shape}"
        raise error(TypeError, f"{name} must be a real number or an array of one, not {given}")
    if value._tracker is None and value.device is not like.device:
        return float(value.item())
    return adapt(ops.reshape(value, ()), like.dtype if like.dtype.kind == "f" else None, None, None)


def is_exactly(value: Array | float, number: float) -> bool:
    """Return whether a step can be skipped. An array never allows that, as it may have a derivative."""
    return type(value) is float and value == number


def fails(condition: Array | bool) -> bool:
    """Return whether a check of a setting is false, for any member of a batch."""
    return not condition if isinstance(condition, bool) else holds_anywhere(ops.logical_not(condition))
