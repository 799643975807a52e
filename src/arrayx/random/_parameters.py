"""The parameters of a distribution, and the shape, dtype and device of its draws."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from arrayx._base.errors import error
from arrayx._base.sizes import is_symbol
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dtypes import (
    DType,
    as_dtype,
    computed_as,
    get_default_dtype,
    supported_on,
)
from arrayx._ffi import set_scalar
from arrayx._operands.arguments import (
    as_ints,
)
from arrayx._operands.conversion import (
    SCALAR_TYPES,
    asarray,
    is_array,
    is_weak,
)
from arrayx._standard.manipulation import broadcast_shapes
from arrayx.devices import Device, as_device, common_device

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array, DeviceLike, DTypeLike


Size: TypeAlias = "int | Sequence[int] | None"
_WEAK = frozenset(SCALAR_TYPES)


def arrange(
    parameters: Sequence[Any], size: Size, device: DeviceLike | None
) -> tuple[list[Any], tuple[int, ...], Device]:
    """Return the parameters as arrays or Python scalars, and the shape and device of the result."""
    if _WEAK.issuperset(map(type, parameters)):
        return list(parameters), () if size is None else as_ints(size), as_device(device)
    place = common_device(filter(is_array, parameters)) if device is None else Device(device)
    given = [p if is_weak(p) or is_array(p) else asarray(p, device=place) for p in parameters]
    shapes = [p.shape for p in given if is_array(p)]
    shape = broadcast_shapes(*shapes) if size is None else as_ints(size)
    if shapes and broadcast_shapes(shape, *shapes) != shape:
        raise error(ValueError, f"parameters of shapes {', '.join(map(str, shapes))} do not broadcast to size {shape}")
    return given, shape, as_device(place)


def real_dtype(dtype: DTypeLike | None, device: Device) -> DType:
    dtype = supported_on(get_default_dtype(), device) if dtype is None else as_dtype(dtype)
    if dtype.kind != "f":
        raise error(TypeError, f"dtype must be real floating, not {dtype}")
    return dtype


def _as_float(number: Any) -> Any:
    return number * 1.0 if is_symbol(number) else float(number)


def as_real(parameter: Any, dtype: DType) -> Any:
    return asarray(parameter, dtype=computed_as(dtype)) if is_array(parameter) else _as_float(parameter)


def finished(values: Array, dtype: DTypeLike | None, size: Size) -> Array:
    """A single draw is a scalar, unless the size `()` was asked for."""
    return set_scalar(values if values.dtype is dtype else asarray(values, dtype=dtype), size is None)


def refuse(is_wrong: Any, message: str) -> None:
    is_wrong = asarray(is_wrong) if is_symbol(is_wrong) else is_wrong
    if holds_anywhere(is_wrong) if is_array(is_wrong) else is_wrong:
        raise error(ValueError, message)
