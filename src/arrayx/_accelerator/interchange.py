"""Memory that is lent to another library or borrowed from one, on the device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx._accelerator.elementwise import is_aligned
from arrayx._accelerator.memory import allocated
from arrayx._base.errors import error
from arrayx._dtypes import supported_on
from arrayx._ffi import from_capsule, in_block, span
from arrayx.backend import driver_of, kind_named

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx.devices import Device


def place_of(x: Array, stream: object) -> tuple[int, int, int, int]:
    """Return DLPack's handle, offset and device for an array, which is then ready for work on `stream`."""
    block = x._block
    handle, offset = driver_of(x.device).lend(block, x._offset, stream)
    block.is_shared, block.bounds = True, None
    return handle, offset, kind_named(x.device.type).DLPACK_TYPE, x.device.index


def borrowed(form: Array, device: Device, handle: int, offset: int, keeper: object) -> Array:
    """Return an array with the layout of `form`, whose first element is so many bytes on from a handle."""
    if supported_on(form.dtype, device) is not form.dtype:
        raise error(BufferError, f"'{device}' has no {form.dtype}")
    if not form.size:
        return allocated(form, device)
    below, nbytes = span(form)
    block, start = driver_of(device).borrow(handle, offset - below, offset - below + nbytes, keeper)
    if not is_aligned(form, start + offset):
        raise error(BufferError, f"the elements are not aligned for {form.dtype}")
    block.is_shared, block.bounds = True, None
    return in_block(block, device, form, start + offset)


def imported(capsule: Any, device: Device) -> tuple[Array, bool]:
    """Return an array over a capsule's memory, and whether that is a copy."""
    keeper, is_copy, handle, offset = from_capsule(capsule, device, kind_named(device.type).DLPACK_TYPE)
    return borrowed(keeper, device, handle, offset, keeper), is_copy
