"""Arguments as NumPy's functions take them."""

from __future__ import annotations

import sys
import warnings
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.callers import walk_out
from arrayx._base.errors import error
from arrayx._dispatch.events import listeners
from arrayx._dtypes import (
    DType,
    as_dtype,
    float64,
    floating_or_default,
    int64,
    promote,
    supported_on,
    uint64,
)
from arrayx._ffi import reads_directly
from arrayx._operands.arguments import (
    require_choice,
    resolve_axis,
)
from arrayx._operands.conversion import (
    as_indices,
    as_operand,
    asarray,
    is_array,
    is_numpy,
    is_weak,
    may_cast,
)
from arrayx._operands.export import require_untracked
from arrayx._standard.data_types import result_type
from arrayx.devices import common_device
from arrayx.numpy.exceptions import ComplexWarning

if TYPE_CHECKING:
    from collections.abc import Iterable

    from arrayx._base.typing import Array, DTypeLike
    from arrayx.devices import Device


class _Unset:
    def __repr__(self) -> str:
        return "<no value>"


UNSET: Any = _Unset()  # the default of an argument for which None means something else


def warn(message: str, kind: type[Warning]) -> None:
    listeners.on_warning()
    warnings.warn(message, kind, stacklevel=len(walk_out()) + 1)


def cast(x: Array, dtype: DTypeLike | None) -> Array:
    """Return `x` as `dtype`, if that is given. Unlike arrayx's own casts, this takes complex numbers to real ones."""
    if dtype is None or dtype is x.dtype or (wanted := as_dtype(dtype)) is x.dtype:
        return x
    if x.dtype.kind == "c" and wanted.kind in "iuf":
        warn("Casting complex values to real discards the imaginary part", ComplexWarning)
        x = ops.real(x)
    return ops.cast(x, dtype)


def is_byte_swapped(dtype: Any) -> bool:
    return (
        dtype.startswith({"little": ">", "big": "<"}[sys.byteorder])
        if isinstance(dtype, str)
        else not getattr(dtype, "isnative", True)
    )


def checked_cast(x: Any, dtype: DTypeLike, casting: str, device: Device | None = None) -> Array:
    """Cast if the rule allows it. A Python number goes by its kind alone."""
    dtype = as_dtype(dtype)
    if is_weak(x) and promote(dtype, x) is dtype:
        return asarray(x, dtype=dtype, device=device)
    values = as_operand(x, device)
    if not may_cast(values.dtype, dtype, casting):
        raise error(TypeError, f"cannot cast {values.dtype} to {dtype} with casting={casting!r}")
    return cast(values, dtype)


def device_among(given: Iterable[Any]) -> Device | None:
    return common_device([x for x in given if is_array(x)])


def operands(*given: Any) -> list[Any]:
    """Return arrays on one device, but leave Python numbers weak."""
    device = device_among(given)
    return [x if is_weak(x) else as_operand(x, device) for x in given]


def promoted(*given: Any, least: DType | None = None) -> list[Array]:
    """Return arrays of one dtype. Integers are promoted with `least`, and so are floats if that is float64."""
    values, device = operands(*given), device_among(given)
    dtype = result_type(*values)
    if least is not None and (dtype.kind not in "fc" or least is float64):
        dtype = supported_on(promote(dtype, least), device)
    return [asarray(x, dtype=dtype, device=None if is_array(x) else device) for x in values]


def inexact(a: Any) -> Array:
    x = asarray(a)
    return cast(x, floating_or_default(x.dtype, x.device))


def doubled(x: Array) -> Array:
    """Return `x` in double precision, if its device has that."""
    return cast(x, supported_on(promote(x.dtype, float64), x.device))


def flat(a: Any) -> Array:
    x = asarray(a)
    return x if x.ndim == 1 else ops.reshape(x, -1)


def on_axis(a: Any, axis: int | None) -> tuple[Array, int]:
    """Return an array and a resolved axis of it. For None, and for a 0-d array, that is its flattened form."""
    x = asarray(a)
    return (flat(x), resolve_axis(axis or 0, 1)) if axis is None or not x.ndim else (x, resolve_axis(axis, x.ndim))


def at_least(x: Array, ndim: int) -> Array:
    return x if x.ndim >= ndim else ops.reshape(x, (1,) * (ndim - x.ndim) + x.shape)


def vector(a: Any, name: str, device: Device | None = None) -> Array:
    x = at_least(as_operand(a, device), 1)
    if x.ndim != 1:
        raise error(ValueError, f"{name} must be a vector, not of shape {x.shape}")
    return x


def integers(given: Any, device: Device | None) -> Array:
    x = as_indices(given, device)
    if x.dtype.kind not in "biu":
        raise error(TypeError, f"expected integers, not {x.dtype}")
    return cast(x, int64)


def truths(given: Any, device: Device | None) -> Array:
    return cast(as_operand(given, device), bool)


def places(count: int, like: Array) -> Array:
    return ops.arange(count, dtype=int64, device=like.device)


def in_range(indices: Array, count: int, mode: str) -> Array:
    """Apply `"wrap"` or `"clip"`. `"raise"` leaves the check to the op that uses them."""
    require_choice("mode", mode, ("raise", "wrap", "clip"))
    if (
        mode == "wrap"
        and indices.size > 4096
        and reads_directly(indices, ...)
        and ops.max(ops.bitcast(indices, uint64)) < count
    ):
        return indices  # which spares a division of each
    return (
        indices
        if mode == "raise" or not count
        else indices % count
        if mode == "wrap"
        else ops.clamp(indices, 0, count - 1)
    )


def is_sequence(given: Any) -> bool:
    return hasattr(given, "__len__") and getattr(given, "ndim", 1) != 0


def as_target(a: Any, *values: Any) -> Array:
    """Return an array to write to. One of NumPy's is shared, and can take no value that has a gradient."""
    if is_array(a):
        return a
    if not is_numpy(a, "ndarray"):
        raise error(TypeError, f"the target of a write must be an array, not {type(a).__name__}")
    for value in filter(is_array, values):
        require_untracked(value)
    return asarray(a, device="cpu", copy=False)
