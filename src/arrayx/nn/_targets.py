"""The arguments of the `to` methods."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import _dtypes
from arrayx._base.errors import error, shown
from arrayx._operands.conversion import is_array
from arrayx.devices import Device

if TYPE_CHECKING:
    from arrayx._dtypes import DType


def device_and_dtype(first: Any, second: Any) -> tuple[Device | None, DType | None]:
    """Read a device and a dtype, a dtype alone, or an array that has both. None leaves either as it is."""
    is_device = isinstance(first, str | Device | None) and first not in [each.name for each in _dtypes.ALL]
    if is_device:
        return None if first is None else Device(first), None if second is None else _dtypes.as_dtype(second)
    if not isinstance(second, bool | None):  # a flag here is `non_blocking`
        raise error(TypeError, f"the first argument already gives the dtype; leave out {shown(second)}")
    return (first.device, first.dtype) if is_array(first) else (None, _dtypes.as_dtype(first))
